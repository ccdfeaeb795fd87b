"""AMD's CSV: rocprof's results and statistics, and the tables of rocprofv3 and rocprof-compute."""

import math
import re
from collections.abc import Iterator

import numpy as np

from evalkit.data.profilers._amd import add_count, counter_columns, is_wanted
from evalkit.data.profilers._batches import read_batches
from evalkit.data.profilers._counters import OpenLaunches
from evalkit.data.profilers._export import BAD_TIMESTAMPS, COPIES, TableLayout
from evalkit.data.profilers._launch import (
    NS_PER_S,
    ORDER,
    Launches,
    LaunchShape,
    ProfiledLaunch,
    ReportedGpu,
    grid_in_blocks,
    sides,
)
from evalkit.data.profilers._scanning import RowBlock
from evalkit.data.profilers._table import Cells, ExportTable, whole_numbers
from evalkit.data.profilers._trace import summary_values

_AMD = ReportedGpu(vendor="AMD")
_HARDWARE_COUNTER = re.compile("(SQC?|TC[A-Z]|T[AD]|GRBM|SPI|CP[CF])_")
_NOT_A_KERNEL = re.compile(
    r"(__)?hip[A-Z]\w+|hsa_\w+|MEMORY_COPY\w*|Copy\w+To\w+|[A-Z_]+_(API|DISPATCH)"
)
_TIMESTAMP = re.compile(r"[0-9]{1,29}")
_NOT_OF_THE_DIGITS = re.compile(r"[.,]0{1,2}$|[.,\s'](?=\d{3})")  # zero decimals, and thousands


class _Dispatches:
    """The columns that describe a dispatch, under the titles of any version."""

    def __init__(self, table: ExportTable) -> None:
        self.table = table
        self.name = table.need("kernelname")
        self.start = table.at("starttimestamp", "beginns")
        self.end = table.at("endtimestamp", "endns")
        self.duration = table.at("durationns")
        self.order = table.at("dispatchid", "index")
        self.grid = self._sides("gridsize", "grd")
        self.block = self._sides("workgroupsize", "wgr")
        self.registers = table.at("vgprcount", "archvgpr", "vgpr")
        self.shared = table.at("ldsblocksize", "groupsegmentsize", "ldsperworkgroup", "lds")

    def describe(self, row: Cells) -> ProfiledLaunch:
        """The launch without its values."""
        table = self.table
        threads = sides(table.value(row, at) for at in self.grid)
        block = sides(table.value(row, at) for at in self.block)
        shape = LaunchShape(
            grid_in_blocks(threads, block),
            block,
            table.value(row, self.registers),
            table.value(row, self.shared),
        )
        return ProfiledLaunch(row[self.name], _AMD, shape, {})

    def launch(self, row: Cells) -> ProfiledLaunch:
        launch = self.describe(row)
        if (time_s := self._time_s(row)) is not None:
            launch.values["time_s"] = time_s
        if (order := self.table.value(row, self.order)) is not None:
            launch.values[ORDER] = order
        return launch

    def batches(self, start: int, end: int) -> Launches:
        """All the launches of a table with timestamps and no counters."""
        optional = [at for at in (self.registers, self.shared) if at is not None]
        describing = [self.name, *self.grid, *self.block, *optional]
        measuring = [start, end] if self.order is None else [start, end, self.order]

        def measure(rows: RowBlock) -> tuple[np.ndarray, np.ndarray]:
            order = None if self.order is None else whole_numbers(rows.columns[self.order])
            return self._times_s(rows, start, end), rows.lines if order is None else order

        return read_batches(self.table, describing, self.describe, measuring, measure)

    def _sides(self, title: str, old_title: str) -> list[int]:
        three = self.table.positions(*(title + side for side in "xyz"))
        return three if len(three) == 3 else self.table.positions(title, old_title)[:1]

    def _times_s(self, rows: RowBlock, start: int, end: int) -> np.ndarray:
        starts = whole_numbers(rows.columns[start])
        ends = whole_numbers(rows.columns[end])
        if starts is not None and ends is not None and ((starts > 0) & (ends > starts)).all():
            return (ends - starts) / NS_PER_S
        times = []
        texts = (rows.columns[start].to_pylist(), rows.columns[end].to_pylist())
        for line, first, last in zip(rows.lines, *texts, strict=True):
            self.table.line = line
            times.append(self._time_s({start: first.strip(), end: last.strip()}) or math.nan)
        return np.array(times)

    def _time_s(self, row: Cells) -> float | None:
        if self.start is None or self.end is None:
            return self.table.value(row, self.duration, "time", "ns")
        start = self._timestamp(row, self.start)
        end = self._timestamp(row, self.end)
        if 0 < start < end:
            return (end - start) / NS_PER_S
        self.table.export.skipped[BAD_TIMESTAMPS] += 1
        return None

    def _timestamp(self, row: Cells, at: int) -> int:
        """As an integer, since a float would round away the nanoseconds. A blank is zero."""
        digits = _NOT_OF_THE_DIGITS.sub("", row[at] or "0")
        if not _TIMESTAMP.fullmatch(digits):
            raise self.table.error(
                f'"{row[at][:40]}" in `{self.table.names[at]}` is not a whole number of '
                "nanoseconds. A spreadsheet rounds these: give the file that the profiler wrote."
            )
        return int(digits)


def _read_wide(table: ExportTable) -> Launches:
    """A row for each dispatch, with a column for each counter if there are any."""
    table.settle_decimal_mark()
    dispatches = _Dispatches(table)
    counters = [at for at, name in enumerate(table.names) if is_wanted(name, table.export)]
    table.export.unused_metrics -= {
        name for name in table.names if not _HARDWARE_COUNTER.match(name)
    }
    if not counters and dispatches.start is not None and dispatches.end is not None:
        yield from dispatches.batches(dispatches.start, dispatches.end)
        return
    for row in table.rows():
        counts: dict[str, float] = {}
        for at in counters:
            add_count(counts, table.names[at], table.value(row, at))
        yield _with_counters(dispatches.launch(row), counts, table)


def _read_long(table: ExportTable) -> Iterator[ProfiledLaunch]:
    """A row for each counter of each dispatch."""
    table.settle_decimal_mark()
    dispatches = _Dispatches(table)
    name = table.need("countername")
    value = table.need("countervalue")
    identity = table.positions("dispatchid", "correlationid", "processid", "agentid")
    held = OpenLaunches[tuple[ProfiledLaunch, dict[str, float]]]()
    for row in table.rows():
        key = tuple(row[at] for at in identity)
        if key not in held:
            for launch, counts in held.take_oldest():
                yield _with_counters(launch, counts, table)
            held[key] = dispatches.launch(row), {}
        if is_wanted(row[name], table.export):
            _, counts = held[key]
            add_count(counts, row[name], table.number(row[value], "", row[name]))
    for launch, counts in held.values():
        yield _with_counters(launch, counts, table)


def _with_counters(
    launch: ProfiledLaunch, counts: dict[str, float], table: ExportTable
) -> ProfiledLaunch:
    return launch._replace(values=launch.values | counter_columns(counts, table.export))


def _read_statistics(table: ExportTable) -> Iterator[ProfiledLaunch]:
    name = table.need("name")
    calls = table.need("calls")
    total = table.need("totaldurationns")
    for row in table.rows():
        if _NOT_A_KERNEL.fullmatch(row[name]):
            table.export.skipped[COPIES] += 1
        else:
            values = summary_values(table, row, calls, total, "ns")
            yield ProfiledLaunch(row[name], _AMD, LaunchShape(), values)


def _read_agents(table: ExportTable) -> Launches:
    """The only one of rocprofv3's tables that names the GPU. It has no launches."""
    kind = table.need("agenttype")
    name = table.need("productname")
    for row in table.rows():
        if row[kind].upper() == "GPU":
            gpu = _AMD._replace(
                name=row[name] or None,
                sm_count=table.value(row, table.at("cucount")),
                clock_mhz=table.value(row, table.at("maxengineclkfcompute")),
            )
            table.export.listed_gpus.append(gpu)
    return []


def _is_long(keys: set[str]) -> bool:
    has_identity = not keys.isdisjoint({"dispatchid", "correlationid"})
    return has_identity and {"kernelname", "countername", "countervalue"} <= keys


def _is_wide(keys: set[str]) -> bool:
    telling = (
        {"grd", "wgr"},
        {"gridsize", "workgroupsize"},
        {"gridsizex", "workgroupsizex"},
        {"beginns", "endns"},
    )
    is_rocprof = any(pair <= keys for pair in telling)
    return is_rocprof and "kernelname" in keys and "countername" not in keys


_STATISTICS = {"name", "calls", "totaldurationns"}
LAYOUTS = (
    TableLayout("rocprof", "rocprof counters", _is_long, _read_long, replays=True),
    TableLayout("rocprof", "rocprof kernel trace", _is_wide, _read_wide),
    TableLayout("rocprof", "rocprof statistics", _STATISTICS.issubset, _read_statistics),
    TableLayout("rocprof", "rocprof agents", {"agenttype", "productname"}.issubset, _read_agents),
)
