"""The reports of ``nsys stats``, as CSV or as printed: the GPU trace, and the kernel summaries."""

import re
from collections import Counter
from collections.abc import Iterator

from evalkit.data.kernel_names import CUT_MARK
from evalkit.data.profilers._export import (
    COPIES,
    Launches,
    LaunchShape,
    ProfiledLaunch,
    TableLayout,
    nvidia_gpu,
    sides,
)
from evalkit.data.profilers._table import (
    Cells,
    ExportTable,
    TraceColumns,
    read_trace,
    summary_values,
    total_column,
)

_TRACE = TraceColumns(
    grid=("grdx", "grdy", "grdz"),
    block=("blkx", "blky", "blkz"),
    registers="regtrd",
    shared_memory=("stcsmem", "dymsmem"),
)
_UNSTATED_UNIT = "ns"  # early versions give no unit for their times


def _read_trace(table: ExportTable) -> Launches:
    def shared_bytes(row: Cells, column: int) -> float | None:
        return table.value(row, column, "bytes", "B")

    return read_trace(table, _TRACE, shared_bytes, _UNSTATED_UNIT)


def _read_summary(table: ExportTable) -> Iterator[ProfiledLaunch]:
    name = table.require("name", "operation")
    calls = table.require("instances")
    total = total_column(table)
    category = table.find("category")
    grid = table.find("gridxyz")
    block = table.find("blockxyz")
    times_seen: Counter[tuple[str, LaunchShape]] = Counter()
    for row in table.rows():
        if category is not None and "kernel" not in row[category].lower():
            table.export.skipped[COPIES] += 1
            continue
        shape = LaunchShape(_sides(table.text(row, grid)), _sides(table.text(row, block)))
        times_seen[row[name], shape] += 1
        if row[name].endswith(CUT_MARK) and (variant := times_seen[row[name], shape]) > 1:
            # These rows are different kernels, whose names were cut to the same text.
            shape = shape._replace(labels=(("variant", float(variant)),))
        values = summary_values(table, row, calls, total, _UNSTATED_UNIT)
        yield ProfiledLaunch(row[name], nvidia_gpu(), shape, values)


def _sides(cell: str) -> tuple[int, ...]:
    return sides(map(int, re.findall(r"\d{1,12}", cell)[:3]))


def _is_trace(keys: set[str]) -> bool:
    return {"duration", "name", *_TRACE.grid, *_TRACE.block} <= keys


def _summary(label: str, *titles: str) -> TableLayout:
    required = {"totaltime", "instances", *titles}
    return TableLayout("nsys", f"Nsight Systems {label}", required.issubset, _read_summary)


LAYOUTS = (
    TableLayout("nsys", "Nsight Systems GPU trace", _is_trace, _read_trace),
    # One file may have all three summaries. As separate layouts they are joined, not added up.
    _summary("summary by shape", "name", "gridxyz"),
    _summary("kernel summary", "name"),
    _summary("GPU summary", "category", "operation"),
)
