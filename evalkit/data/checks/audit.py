"""The audit: warnings about a loaded table that would make a comparison of models wrong."""

import unicodedata
from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.checks.outliers import too_fast_findings
from evalkit.data.columns import KEY, KNOWN_ROLES, SHARES
from evalkit.data.findings import Finding
from evalkit.data.table import Measurements, workload_numbers
from evalkit.hardware.catalogue import Catalogue, built_in_catalogue
from evalkit.hardware.precisions import PRECISIONS
from evalkit.hardware.roofline import roofline_time

COPIED_SHARE = 0.9
# Rounded times can agree by chance. So a copied GPU must match on this many distinct times, and a
# copied kernel on this many rows.
_FEWEST_COPIED_TIMES = 4
_FEWEST_COPIED_ROWS = 8
_SAME_TIME = 1e-9
_CLOCK_TOLERANCE = 0.05  # as a share of the catalogue's clock
_FEWEST_SHARED = 0.1  # the share of workloads that should have run on several GPUs
_MOST_WORKLOADS = 20_000  # compared across GPUs


class _WorkloadGrid:
    """A matrix of workloads by GPUs, over a sample of the workloads that ran on several GPUs.

    Attributes
    ----------
    gpus : Index
        The GPUs' names, sorted.
    gpu_of : ndarray
        For each row of the table, its GPU's position in ``gpus``.
    runs : ndarray
        For each workload of the table, how many GPUs ran it.
    kernels : Series
        The kernel of each workload of the sample.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        workloads = workload_numbers(frame)
        self.gpu_of, self.gpus = pd.factorize(frame["gpu"], sort=True)
        self.runs = np.bincount(workloads)
        shared = np.flatnonzero(self.runs > 1)
        shared = shared[:: len(shared) // _MOST_WORKLOADS + 1]
        self.kernels = frame["kernel"].take(np.searchsorted(workloads, shared))
        self._rows = np.flatnonzero(np.isin(workloads, shared))
        self._cells = (np.searchsorted(shared, workloads[self._rows]), self.gpu_of[self._rows])

    def of(self, values: pd.Series | np.ndarray) -> np.ndarray:
        """Lay out a column as the matrix, with NaN where a GPU did not run a workload."""
        matrix = np.full((len(self.kernels), len(self.gpus)), np.nan)
        matrix[self._cells] = np.asarray(values, float)[self._rows]
        return matrix


def audit(data: Measurements, catalogue: Catalogue | None = None) -> list[Finding]:
    """Run every check on measurements that are in key order and have their GPU specifications."""
    catalogue = catalogue or built_in_catalogue()
    frame = data.frame
    grid = _WorkloadGrid(frame)
    return [
        *_copied_gpu_findings(frame[data.target.column], grid),
        *_unit_findings(frame, grid),
        *_range_findings(frame),
        *too_fast_findings(frame, catalogue),
        *tool_findings(frame, catalogue),
        *_similar_name_findings(frame),
        *_shared_workload_findings(grid),
        *_missing_value_findings(data),
    ]


def _copied_gpu_findings(measured: pd.Series, grid: _WorkloadGrid) -> list[Finding]:
    """Warn of two GPUs with identical times, overall or for one kernel whose file was copied."""
    times = grid.of(measured)
    what = "times" if measured.name == "time_s" else "measurements"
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
            f"{{gpu}} and {{other}} have identical {what} on {{workloads:,}} of the {{of:,}} "
            f"workloads compared{which}, so one's rows are probably a copy of the other's. Holding "
            "one out would then test nothing.",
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
    """Report how the measuring tools affect the times: cold caches, mixed tools, other clocks."""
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
        if abs(clock / listed - 1) > _CLOCK_TOLERANCE:
            wording = (
                "{gpu} ran at {clock_mhz:,.0f} MHz, not the catalogue's {listed_mhz:,.0f}. "
                "Its peaks follow that clock."
            )
            findings.append(
                Finding.of("clock", wording, gpu=gpu, clock_mhz=clock, listed_mhz=listed)
            )
    return findings


def _similar_name_findings(frame: pd.DataFrame) -> list[Finding]:
    """Warn of kernels or GPUs whose names differ only in letter case or spacing."""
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


def _shared_workload_findings(grid: _WorkloadGrid) -> list[Finding]:
    """Count the workloads that ran on several GPUs, and warn if they are few."""
    if len(grid.gpus) < 2:
        return []
    shared = (grid.runs > 1).sum()
    are_few = shared < _FEWEST_SHARED * len(grid.runs)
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


def _missing_value_findings(data: Measurements) -> list[Finding]:
    """List the columns that models see and that only some rows have."""
    shown = [name for name in data.frame if name not in KEY and data.roles[name] != "timing"]
    partial = [name for name in shown if 0 < data.frame[name].count() < len(data.frame)]
    if not partial:
        return []
    wording = (
        "Missing on some rows: {columns:6}. Learned models fill a gap with the training rows' "
        "median and mark it. Analytical models leave the row unpredicted."
    )
    return [Finding.of("missing-values", wording, columns=partial)]


# Times in the wrong unit

UNIT_GAP = 40  # a wrong unit is a factor of 1,000, and this is about half way there in logs
_LAUNCH_S = 5e-6
_SHORTEST_LAUNCH_S = 1e-7
_FAR_TOO_SLOW = 300  # times the roofline, for the best tenth of a GPU's rows
_FEWEST_ROWS = 4
# Where the work is unknown, speed is taken to grow as bandwidth to this power. It would be 0 for a
# launch-bound kernel and 1 for a memory-bound one.
_BANDWIDTH_EXPONENT = 0.7
_UNITS_BY_THOUSANDS = {1: "ms", 2: "us", 3: "ns"}


def _unit_findings(frame: pd.DataFrame, grid: _WorkloadGrid) -> list[Finding]:
    """Warn of GPUs whose times are far from the other GPUs', or from their own roofline."""
    times = frame["time_s"].to_numpy()
    over_roofline = np.log(times / (roofline_time(frame).to_numpy() + _LAUNCH_S))
    # Both are logs of the factor by which a GPU's times are too long.
    relative = np.array(
        [_median(gaps) for gaps in _log_ratios_between_gpus(frame, grid, over_roofline)]
    )
    absolute = np.array(
        [
            _log_excess(times[grid.gpu_of == gpu], over_roofline[grid.gpu_of == gpu])
            for gpu in range(len(grid.gpus))
        ]
    )
    odd = np.abs(relative) > np.log(UNIT_GAP)
    if 2 * odd.sum() > np.isfinite(relative).sum():
        # There is no majority. Blame those that are implausible, or else the slower.
        implausible = odd & (absolute != 0)
        odd = implausible if implausible.any() else odd & (relative > 0)

    findings = []
    for gpu in np.flatnonzero(odd):
        side = "longer" if relative[gpu] > 0 else "shorter"
        evidence = f"are about {{factor:,.0f}} times {side} than the same workloads on the other "
        findings.append(_unit_finding([grid.gpus[gpu]], evidence + "GPUs suggest", relative[gpu]))
    for some, evidence in (
        (~odd & (absolute > 0), "are all far longer than their work needs"),
        (~odd & (absolute < 0), "are shorter than any launch can be"),
    ):
        if some.any():
            findings.append(_unit_finding(list(grid.gpus[some]), evidence, _median(absolute[some])))
    return findings


def _log_ratios_between_gpus(
    frame: pd.DataFrame, grid: _WorkloadGrid, over_roofline: np.ndarray
) -> np.ndarray:
    """Return each pair of GPUs' median log ratio of times, beyond what their peaks explain."""
    plain = grid.of(np.log(frame["time_s"]))
    modelled = grid.of(over_roofline)
    bandwidths = frame["bandwidth_bytes_s"].groupby(grid.gpu_of).first().to_numpy()
    speed = _BANDWIDTH_EXPONENT * np.log(np.where(bandwidths > 0, bandwidths, np.nan))
    gaps = np.full((len(speed), len(speed)), np.nan)
    for a, b in combinations(range(len(speed)), 2):
        gap = _median(modelled[:, a] - modelled[:, b])
        if np.isnan(gap):
            gap = _median(plain[:, a] - plain[:, b]) + np.nan_to_num(speed[a] - speed[b])
        gaps[a, b] = gap
        gaps[b, a] = -gap
    return gaps


def _log_excess(times: np.ndarray, over_roofline: np.ndarray) -> float:
    """Return the log of the factor by which one GPU's times are too long, or 0 if plausible.

    It is negative if they are shorter than any kernel launch.
    """
    typical = np.median(times)
    if typical < _SHORTEST_LAUNCH_S:
        return float(np.log(typical / _LAUNCH_S))
    known = over_roofline[np.isfinite(over_roofline)]
    if len(known) < _FEWEST_ROWS:
        return 0.0
    best = float(np.quantile(known, 0.1))
    return best if best > np.log(_FAR_TOO_SLOW) else 0.0


def _unit_finding(gpus: list[str], evidence: str, log_factor: float) -> Finding:
    if log_factor > 0:
        thousands = int(np.clip(round(log_factor / np.log(1000)), 1, 3))
        guess = f"They may be in {_UNITS_BY_THOUSANDS[thousands]}, not seconds."
    else:
        guess = "They may have been converted to seconds twice."
    return Finding.of(
        "unit",
        f"The times of {{gpus:6}} {evidence}. {guess}",
        "warning",
        advice="Check their unit, and `unit` under `columns`.",
        gpus=gpus,
        factor=np.exp(abs(log_factor)),
    )


def _median(values: np.ndarray) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) else np.nan


# Values out of range


class _Range(NamedTuple):
    """A column's plausible values, and the advice to give for a value outside them."""

    low: float
    high: float
    hint: str = "Check its unit."


# Each range is well beyond the GPUs of 2006 to 2026, but narrow enough to catch a wrong unit.
_ANY_AMOUNT = _Range(0, np.inf, "Blank a value that was not measured.")
_PERCENT = "It is a share, so if it is in percent, say so with `unit: '%'` under `columns`."
_SHARE = _Range(0, 1.05, _PERCENT)  # counters from separate passes can overshoot a little
# Threads that read one address share a transaction, so profilers report up to 3,200%.
_LOAD_EFFICIENCY = _Range(0, 32, _PERCENT)
_PEAK = _Range(1e8, 1e18, "It is in operations per second.")
_BLOCK = _Range(1, 8192, "It counts the threads of one block.")
_GRID = _Range(1, np.inf, "A launch has at least one block.")
_RANGES = {
    **dict.fromkeys(SHARES, _SHARE),
    **dict.fromkeys(("global_load_efficiency", "global_store_efficiency"), _LOAD_EFFICIENCY),
    **dict.fromkeys(("peak_flops", "peak_fp32_flops", "peak_fp64_flops"), _PEAK),
    **dict.fromkeys(("threads_per_block", "block_x", "block_y", "block_z"), _BLOCK),
    **dict.fromkeys(("blocks", "threads", "grid_x", "grid_y", "grid_z"), _GRID),
    **{
        precision.rating: _Range(_PEAK.low / precision.unit, _PEAK.high / precision.unit)
        for precision in PRECISIONS.values()
        if precision.rating
    },
    "clock_mhz": _Range(100, 10_000, "It is in MHz."),
    "memory_clock_mhz": _Range(100, 50_000, "It is in MHz."),
    "power_limit_w": _Range(5, 5000, "It is in watts."),
    "power_w": _Range(0.5, 5000, "It is in watts, for one GPU."),
    "bandwidth_gb_s": _Range(10, 100_000, "It is in GB/s."),
    "l2_mib": _Range(0, 1024, "It is in MiB."),
    "tdp_w": _Range(5, 5000, "It is the board's power limit, in watts."),
    "sm_count": _Range(1, 1024, "It counts multiprocessors, not cores."),
    "fp32_lanes_per_sm": _Range(1, 1024),
    "cores": _Range(1, 1e6),
    "year": _Range(2000, 2100, "It is the year of the GPU's release."),
    "compute_capability": _Range(1, 30, "It is written as 8.6."),
    "registers_per_thread": _Range(0, 1024, "It is for one thread, not a block."),
    "shared_bytes_per_block": _Range(0, 2**22, "It is in bytes, for one block."),
    "communication": _Range(0, 1, "It is 1 or 0."),
    "in_step": _Range(0, 1, "It is 1 or 0."),
}
_CHECKED_ELSEWHERE = ("time_s", "bandwidth_bytes_s")  # by the unit check, and as GB/s


def _range_findings(frame: pd.DataFrame) -> list[Finding]:
    """Warn of each known column that has values outside its plausible range."""
    findings = []
    for name, values in frame.items():
        if name not in KNOWN_ROLES or name in _CHECKED_ELSEWHERE:
            continue
        if not pd.api.types.is_numeric_dtype(values):
            continue
        low, high, hint = _RANGES.get(name, _ANY_AMOUNT)
        outside = values[(values < low) | (values > high)]
        if outside.empty:
            continue
        span = "below {low:g}" if high == np.inf else "outside {low:g} to {high:g}"
        example = "One is {example:g}."
        holds_time = KNOWN_ROLES[name] == "timing"
        finding = Finding.of(
            "out-of-range",
            "`{column}` is " + span + " on {rows:,} of {of:,} rows.",
            "warning",
            measured=example if holds_time else "",
            advice=hint if holds_time else f"{example} {hint}",
            column=name,
            low=low,
            high=None if high == np.inf else high,
            rows=len(outside),
            of=len(frame),
            example=outside.iloc[0],
        )
        findings.append(finding)
    return findings
