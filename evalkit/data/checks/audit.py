"""Looking over a finished table for what would make a comparison wrong."""

import unicodedata
from collections import defaultdict
from itertools import combinations

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.checks.grid import Grid
from evalkit.data.checks.outliers import too_fast_findings
from evalkit.data.checks.ranges import range_findings
from evalkit.data.checks.time_units import unit_findings
from evalkit.data.columns import KEY
from evalkit.data.findings import Finding
from evalkit.data.table import Measurements
from evalkit.hardware.catalogue import Catalogue, built_in_catalogue

COPIED_SHARE = 0.9
# Rounded times can agree by chance, so a copy needs this many different ones, and a copied
# kernel this many rows.
_FEWEST_COPIED_TIMES = 4
_FEWEST_COPIED_ROWS = 8
_SAME_TIME = 1e-9
_OTHER_CLOCK = 0.05  # a share of the catalogue's
_FEW_LINE_UP = 0.1


def audit(data: Measurements, catalogue: Catalogue | None = None) -> list[Finding]:
    """What is odd about these measurements, which are in key order and have specifications."""
    catalogue = catalogue or built_in_catalogue()
    frame = data.frame
    grid = Grid(frame)
    return [
        *_copies(frame, grid),
        *unit_findings(frame, grid),
        *range_findings(frame),
        *too_fast_findings(frame, catalogue),
        *tool_findings(frame, catalogue),
        *_look_alikes(frame),
        *_line_up(grid),
        *_gaps(data),
    ]


def _copies(frame: pd.DataFrame, grid: Grid) -> list[Finding]:
    """By kernel as well as overall, since files are copied one at a time."""
    times = grid.of(frame["time_s"])
    kernel_of, kernels = pd.factorize(grid.kernels)
    findings = []
    for a, b in combinations(range(len(grid.gpus)), 2):
        both = np.isfinite(times[:, a] + times[:, b])
        same = np.abs(times[:, a] / times[:, b] - 1) < _SAME_TIME
        copied = np.zeros(len(kernels), bool)
        if same.sum() < COPIED_SHARE * both.sum():
            equal = np.bincount(kernel_of[same], minlength=len(kernels))
            compared = np.bincount(kernel_of[both], minlength=len(kernels))
            copied = (equal >= _FEWEST_COPIED_ROWS) & (equal >= COPIED_SHARE * compared)
            same &= copied[kernel_of]
            both &= copied[kernel_of]
        if len(np.unique(times[same, a])) < _FEWEST_COPIED_TIMES:
            continue
        which = " of {kernels:4}" if copied.any() else ""
        finding = Finding.of(
            "copied-gpu",
            "{gpu} and {other} have identical times on {workloads:,} of the {of:,} workloads "
            f"compared{which}, so one's rows are probably a copy of the other's. Holding one out "
            "would then test nothing.",
            "warning",
            advice="Remove the copy, or leave it out with `where`.",
            gpu=grid.gpus[a],
            other=grid.gpus[b],
            workloads=same.sum(),
            of=both.sum(),
            kernels=kernels[copied],
        )
        findings.append(finding)
    return findings


def tool_findings(frame: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """What the measuring tools did to the times."""
    if "tool" not in frame:
        return []
    findings = []
    needed = frame.columns.intersection(["tool", "gpu", "clock_mhz"])
    timed = frame.loc[frame["time_s"].notna(), needed]
    tools = timed["tool"].fillna("not stated").value_counts().sort_index()
    if "ncu" in tools:
        wording = (
            "Nsight Compute's times are cold-cache: by default it flushes the caches, runs one "
            "launch at a time and locks the clock. They can be well above the times of an "
            "ordinary run."
        )
        findings.append(Finding.of("cold-cache", wording, "warning"))
    if len(tools) > 1:
        wording = "The table mixes tools, whose times for one launch differ: {tools}."
        counts = [f"{tool} ({count:,} rows)" for tool, count in tools.items()]
        advice = "Time every GPU with one tool."
        findings.append(Finding.of("mixed-tools", wording, "warning", advice=advice, tools=counts))
    for gpu, clock in column(timed, "clock_mhz").groupby(timed["gpu"]).median().items():
        listed = catalogue.table["clock_mhz"].get(gpu, np.nan)
        if abs(clock / listed - 1) > _OTHER_CLOCK:
            wording = (
                "{gpu} ran at {clock_mhz:,.0f} MHz, not the catalogue's {listed_mhz:,.0f}. "
                "Its peaks follow that clock."
            )
            findings.append(
                Finding.of("clock", wording, gpu=gpu, clock_mhz=clock, listed_mhz=listed)
            )
    return findings


def _look_alikes(frame: pd.DataFrame) -> list[Finding]:
    findings = []
    for name in ("kernel", "gpu"):
        spellings = defaultdict(list)
        for spelt in frame[name].unique():
            words = unicodedata.normalize("NFKC", spelt).casefold().split()
            spellings[" ".join(words).rstrip(".")].append(f'"{spelt}"')
        alike = [" and ".join(some) for some in spellings.values() if len(some) > 1]
        if alike:
            wording = "These count as different values of `{column}`: {names:4}."
            advice = "If they are one, spell it one way."
            findings.append(
                Finding.of(
                    "look-alike", wording, "warning", advice=advice, column=name, names=alike
                )
            )
    return findings


def _line_up(grid: Grid) -> list[Finding]:
    if len(grid.gpus) < 2:
        return []
    shared = (grid.runs > 1).sum()
    are_few = shared < _FEW_LINE_UP * len(grid.runs)
    advice = (
        "Models that scale another GPU's time or counters need `kernel` and `config` to be the "
        "same on each."
    )
    finding = Finding.of(
        "line-up",
        "Of {of:,} workloads, {shared:,} line up across GPUs, and {on_all:,} ran on all {gpus}.",
        "warning" if are_few else "notice",
        advice=advice if are_few else "",
        of=len(grid.runs),
        shared=shared,
        on_all=(grid.runs == len(grid.gpus)).sum(),
        gpus=len(grid.gpus),
    )
    return [finding]


def _gaps(data: Measurements) -> list[Finding]:
    shown = [name for name in data.frame if name not in KEY and data.roles[name] != "timing"]
    partial = [name for name in shown if 0 < data.frame[name].count() < len(data.frame)]
    if not partial:
        return []
    wording = (
        "Missing on some rows: {columns:6}. Learned models fill a gap with the training rows' "
        "median and mark it. Analytical models leave the row unpredicted."
    )
    return [Finding.of("missing-values", wording, columns=partial)]
