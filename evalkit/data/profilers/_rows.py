"""Workloads as the rows of a measurements table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from evalkit.data.collectives import is_collective
from evalkit.data.columns import COUNTERS, FULL_NAME, GPU, KEY, KNOWN_ROLES, TIMINGS, WORK
from evalkit.data.profilers._counters import with_totals
from evalkit.data.profilers._devices import GpuSpecification
from evalkit.data.profilers._launch import MATRIX_FLOPS, NOT_COLUMNS, LaunchShape
from evalkit.data.profilers._workloads import Workload
from evalkit.spec.data import Role

_FIRST_COLUMNS = (*KEY, "time_s", "launches", "total_time_s", "tool")
# The peak that each count runs against. Outside tensor cores, halves run on the fp32 lanes.
_PRECISION_OF = {
    **{count: precision for precision, count in MATRIX_FLOPS.items()},
    "flops_fp32": "fp32",
    "flops_fp16": "fp32",
    "flops_fp64": "fp64",
}


def row_of(
    kernel: str, gpu: str, workload: Workload, specification: GpuSpecification
) -> dict[str, Any]:
    """One workload's columns. What was measured overrides what the export says of the GPU."""
    values = with_totals(workload.values)
    row = specification.columns(values.get("clock_mhz"))
    row |= _shape_columns(workload.shape)
    row |= {name: value for name, value in values.items() if name not in NOT_COLUMNS}
    if precision := _main_precision(values):
        row["precision"] = precision
    if is_collective(workload.symbol):
        row.setdefault("communication", 1)
    row["time_s"] = values.get("time_s") or None
    row |= {"kernel": kernel, "config": workload.config, "gpu": gpu, "tool": workload.tool}
    row[FULL_NAME] = workload.symbol
    return row


def _shape_columns(shape: LaunchShape) -> dict[str, Any]:
    columns = dict(shape.labels) | dict(shape.details)
    columns["blocks"] = shape.blocks
    columns["threads_per_block"] = shape.threads_per_block
    columns["registers_per_thread"] = shape.registers
    columns["shared_bytes_per_block"] = shape.shared_bytes
    for what, sides in (("grid", shape.grid), ("block", shape.block)):
        if len(sides) == 3:
            columns |= {f"{what}_{axis}": side for axis, side in zip("xyz", sides, strict=True)}
    return columns


def _main_precision(values: dict[str, float]) -> str | None:
    """The precision of most of the counted FLOPs."""
    flops: dict[str, float] = {}
    for count, precision in _PRECISION_OF.items():
        if values.get(count, 0) > 0:
            flops[precision] = flops.get(precision, 0) + values[count]
    return max(flops, key=flops.__getitem__, default=None)


def table_of(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """The rows, with their columns in evalkit's order, and without those that are empty."""
    frame = pd.DataFrame(rows)
    order = dict.fromkeys((*_FIRST_COLUMNS, *WORK, *GPU, *COUNTERS, *TIMINGS, *frame))
    del order[FULL_NAME]
    filled = {"time_s", *frame.dropna(axis="columns", how="all")}
    frame = frame[[name for name in (*order, FULL_NAME) if name in filled]]
    has_text = {name: any(isinstance(value, str) for value in frame[name]) for name in frame}
    return frame.astype({name: "str" if has_text[name] else float for name in frame})


def own_roles(frame: pd.DataFrame, workloads: Sequence[Workload]) -> dict[str, Role]:
    """The roles of the columns that the files name.

    A parameter is static. Whatever else a harness reports, such as a rate or a count of repeats,
    follows from the time.
    """
    measured = {name for workload in workloads for name in workload.values}
    own = [name for name in frame if name not in KNOWN_ROLES and name != FULL_NAME]
    return {name: "timing" if name in measured else "static" for name in own}
