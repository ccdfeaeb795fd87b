"""The workloads to predict: those that were measured, and those that are only described."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.frames import column
from evalkit.data.checks.outliers import impossible_finding, impossible_rows, refuse_many_impossible
from evalkit.data.checks.spikes import isolated_spike_ratios
from evalkit.data.collectives import is_collective
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.load import load_measurements
from evalkit.data.preparing import is_measured
from evalkit.data.profilers import is_export
from evalkit.data.readers.user_table import read_user_sheet
from evalkit.data.table import ROLES_ATTRIBUTE, Measurements
from evalkit.data.timeline import Timeline
from evalkit.forecast.recovering import recover_work
from evalkit.forecast.shapes import check_shapes, read_shapes, with_operators
from evalkit.forecast.steps import per_rank
from evalkit.hardware.catalogue import Catalogue
from evalkit.operators.shapes import DIMENSIONS
from evalkit.saved.notes import note
from evalkit.saved.validation import (
    REQUIRED_SPECIFICATIONS,
    has_work,
    is_specified,
    refuse_unread_columns,
    shape_of,
)
from evalkit.spec.data import DataSpec, FrameSource, Role

# The loader's findings that are said here in other words, or that concern evaluation alone.
_UNSAID = ("no-peak", "unknown-gpu", "tensor-flops", "clock", "missing-values")
# For each reason in a spec's `drop`, the loader's warning about the rows that it keeps.
_OUTLIER_FINDINGS = {"spikes": "spikes", "impossible": "too-fast"}


@dataclass
class Workloads:
    """Rows as the model takes them, with ``assumed`` naming what was filled in for each.

    ``measured`` has a row for each workload on each GPU that ran it. ``described`` has the rows
    that have no time, in order. Either may be empty.
    """

    measured: pd.DataFrame
    described: pd.DataFrame
    roles: dict[str, Role]
    findings: list[Finding]
    timelines: list[Timeline]


def read_workloads(
    spec: DataSpec, folder: Path, catalogue: Catalogue, guessed_roles: Collection[str] = ()
) -> Workloads:
    """The workloads of ``spec``, whose paths start at ``folder``."""
    tables = _tables(spec, folder)
    for table in tables.values():
        carried = (
            table.frame.attrs.get(ROLES_ATTRIBUTE, {}) if isinstance(table, FrameSource) else {}
        )
        refuse_unread_columns(read_user_sheet(table, spec), spec, catalogue, carried, guessed_roles)
    untimed = [name for name, table in tables.items() if not _is_measured(table, spec)]
    timed = [name for name in spec.source if name not in untimed]
    data = Measurements(pd.DataFrame())
    if timed:
        # A rate beyond fp32's may show tensor cores, so outliers are left out after that is known.
        keeping_all = spec.model_copy(update={"source": timed, "drop": []})
        data = load_measurements(keeping_all, folder, labels=["operator", *DIMENSIONS])
    unsaid = [*_UNSAID, *(_OUTLIER_FINDINGS[reason] for reason in spec.drop)]
    findings = [found for found in data.findings if found.kind not in unsaid]
    roles = data.roles

    described = []
    for name, table in tables.items():
        blanks = [f for f in findings if f.kind == "no-time" and f.fields.get("path") == str(table)]
        if name not in untimed and (not blanks or spec.where):
            continue
        shapes = read_shapes(table, spec, catalogue)
        rows = shapes.frame[shapes.frame["time_s"].isna()]
        if name in untimed:
            findings += shapes.findings
        elif len(rows) < len(shapes.frame) and has_work(rows).all():
            findings.remove(blanks[0])
            rows = _unmeasured(rows, data.frame)
        else:
            continue
        findings += check_shapes(rows, table)
        described.append(rows)
        roles = shapes.roles | roles

    frames = pd.concat(described, ignore_index=True) if described else data.frame.iloc[:0]
    measured = _ready(frames.iloc[:0])
    if timed:
        measured, left_out = _on_known_gpus(data.frame)
        measured, recovered = _with_work(
            _ready(per_rank(measured, data.timelines)), roles, spec.drop, catalogue
        )
        findings += left_out + recovered
    if measured.empty and frames.empty:
        raise InputError(
            f"{listing(timed)}: every time is shorter than the GPU's peaks allow. Check the unit "
            "of time, the GPU, `precision`, `flops` and `bytes`."
        )
    return Workloads(measured, _ready(frames), roles, findings, data.timelines)


def _with_work(
    rows: pd.DataFrame, roles: dict[str, Role], drop: Collection[str], catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    """Fill in the measured rows' work, and leave out the outliers that ``drop`` names."""
    is_profiled = column(rows, "tool").notna()
    gives_work = has_work(rows)
    ratios = isolated_spike_ratios(rows[list(roles)], roles, np.arange(len(rows)))
    # A profiler does not mistype, and a slow launch is part of what the program costs.
    left_out = ~is_profiled & np.isfinite(ratios) & ("spikes" in drop)
    rows = with_operators(rows)
    findings = recover_work(rows, catalogue)
    findings += note(
        rows,
        left_out,
        "dropped",
        "Left out {workloads} as spikes: the measured time is far from those of all neighbours in "
        "size. Measure them again. `drop: []` in a spec keeps them.",
    )
    if "impossible" in drop:
        impossible = impossible_rows(rows, catalogue)
        refuse_many_impossible(rows, impossible & gives_work)
        findings += _forget_work(rows, impossible & (is_profiled | ~gives_work))
        impossible = impossible_rows(rows, catalogue)
        if impossible.any():
            findings.append(impossible_finding(rows, impossible))
        left_out |= impossible
    return rows[~left_out].reset_index(drop=True), findings


def _forget_work(rows: pd.DataFrame, chosen: pd.Series) -> list[Finding]:
    """Remove the FLOPs and bytes that evalkit inferred, where the measured time refutes them."""
    chosen = chosen & rows[["flops", "bytes"]].notna().any(axis=1)
    is_copied = chosen & (rows["counted_bytes"] == rows["bytes"])
    rows.loc[is_copied, "counted_bytes"] = np.nan
    rows.loc[chosen, ["operator", "flops", "bytes"]] = np.nan
    return note(
        rows,
        chosen,
        "work-ignored",
        "The work that evalkit inferred for {workloads} cannot be done in the measured time, so "
        "only the time is used.",
    )


def _tables(spec: DataSpec, folder: Path) -> dict[str, FrameSource | Path]:
    """The sources that are the user's own tables."""
    tables: dict[str, FrameSource | Path] = {}
    for source in spec.source:
        path = folder / Path(source).expanduser()
        if isinstance(source, FrameSource):
            tables[source] = source
        elif path.is_file() and not is_export(path, spec.encoding):
            tables[source] = path
    return tables


def _is_measured(table: FrameSource | Path, spec: DataSpec) -> bool:
    return is_measured(table.frame if isinstance(table, FrameSource) else table, spec)


def _unmeasured(rows: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """A blank time beside a measurement of the same workload asks for nothing more."""
    known = pd.MultiIndex.from_frame(measured[list(WORKLOAD)])
    return rows[~pd.MultiIndex.from_frame(rows[list(WORKLOAD)]).isin(known)]


def _on_known_gpus(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    usable = is_specified(rows)
    if usable.all():
        return rows, []
    gpus = listing(rows.loc[~usable, "gpu"].unique(), 4)
    advice = (
        f"Name the measured GPU with `--gpu`, or give its {REQUIRED_SPECIFICATIONS} in a table "
        "after `--gpus`."
    )
    if not usable.any():
        raise InputError(
            f"The specifications of {gpus} are not known, so its times cannot be moved to another "
            f"GPU. {advice}"
        )
    wording = "The specifications of {gpus} are not known, so {rows:,} rows are left out."
    left_out = Finding.of(
        "unknown-gpu", wording, "warning", advice=advice, gpus=gpus, rows=(~usable).sum()
    )
    return rows[usable], [left_out]


def _ready(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    by_name = rows["kernel"].map(is_collective).astype(float)
    text_dimensions = rows.columns.intersection(DIMENSIONS).difference(shape_of(rows).columns)
    return rows.assign(
        **dict.fromkeys(text_dimensions, np.nan),
        precision=column(rows, "precision").astype("str"),
        communication=column(rows, "communication").fillna(by_name),
        assumed=pd.Series("", index=rows.index, dtype="str"),
    )
