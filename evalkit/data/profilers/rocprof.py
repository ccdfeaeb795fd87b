"""AMD's CSV: rocprof's results and statistics, and the tables of rocprofv3 and rocprof-compute."""

import math
import re
from collections.abc import Iterator

import numpy as np

from evalkit.data.profilers._counters import Counters, Source
from evalkit.data.profilers._export import (
    BAD_TIMESTAMPS,
    COPIES,
    MATRIX_FLOPS,
    NS_PER_S,
    ORDER,
    Export,
    Launches,
    LaunchShape,
    ProfiledLaunch,
    ReportedGpu,
    TableLayout,
    grid_in_blocks,
    sides,
)
from evalkit.data.profilers._scanner import RowBlock
from evalkit.data.profilers._table import (
    Cells,
    ExportTable,
    read_batches,
    summary_values,
    whole_numbers,
)

_WAVE_THREADS = 64
_KIB = 1024
_PERCENT = 0.01
_MATRIX_OPERATIONS = 512  # in one count of SQ_INSTS_VALU_MFMA_MOPS_*
_MATRIX_COUNTERS = {
    "SQ_INSTS_VALU_MFMA_MOPS_F64": "fp64_matrix",
    "SQ_INSTS_VALU_MFMA_MOPS_F32": "fp32_matrix",
    "SQ_INSTS_VALU_MFMA_MOPS_XF32": "tf32",
    "SQ_INSTS_VALU_MFMA_MOPS_F16": "fp16",
    "SQ_INSTS_VALU_MFMA_MOPS_BF16": "bf16",
    "SQ_INSTS_VALU_MFMA_MOPS_F8": "fp8",
    "SQ_INSTS_VALU_MFMA_MOPS_I8": "int8",
    "SQ_INSTS_VALU_MFMA_MOPS_F6F4": "fp4",
}

# DRAM bytes from L2's requests. The total counts every request at the usual size, 64 bytes for a
# read and 32 for a write. The counter of each other size then adds only the difference.
_READS: list[Source] = [
    {"FETCH_SIZE": _KIB},
    {"FETCHSIZE": _KIB},
    # MI350
    {"TCC_EA0_RDREQ_128B_SUM": 128, "TCC_EA0_RDREQ_64B_SUM": 64, "TCC_EA0_RDREQ_32B_SUM": 32},
    # MI300, where a "bubble" is a read of 128 bytes
    {"TCC_EA0_RDREQ_SUM": 64, "TCC_EA0_RDREQ_32B_SUM": 32 - 64, "TCC_BUBBLE_SUM": 128 - 64},
    # MI100 and MI200
    {"TCC_EA_RDREQ_SUM": 64, "TCC_EA_RDREQ_32B_SUM": 32 - 64},
]
_WRITES: list[Source] = [
    {"WRITE_SIZE": _KIB},
    {"WRITESIZE": _KIB},
    {"TCC_EA0_WRREQ_SUM": 32, "TCC_EA0_WRREQ_64B_SUM": 64 - 32},
    {"TCC_EA_WRREQ_SUM": 32, "TCC_EA_WRREQ_64B_SUM": 64 - 32},
]

_AMD = ReportedGpu(vendor="AMD")
_HARDWARE_COUNTER = re.compile("(SQC?|TC[A-Z]|T[AD]|GRBM|SPI|CP[CF])_")
_NOT_A_KERNEL = re.compile(
    r"(__)?hip[A-Z]\w+|hsa_\w+|MEMORY_COPY\w*|Copy\w+To\w+|[A-Z_]+_(API|DISPATCH)"
)
_TIMESTAMP = re.compile(r"[0-9]{1,29}")
_NOT_OF_THE_DIGITS = re.compile(r"[.,]0{1,2}$|[.,\s'](?=\d{3})")  # zero decimals, and thousands

_MOST_OPEN_DISPATCHES = 20_000


def _flops(bits: int) -> list[Source]:
    weights = {"ADD": 1, "MUL": 1, "FMA": 2}
    return [{f"SQ_INSTS_VALU_{op}_F{bits}": _WAVE_THREADS * n for op, n in weights.items()}]


_COUNTERS = Counters(
    {
        "flops_fp16": _flops(16),
        "flops_fp32": _flops(32),
        "flops_fp64": _flops(64),
        "flops_special": [{"SQ_INSTS_VALU_TRANS_F32": _WAVE_THREADS}],
        "flops_tensor": [{"MATRIX COUNTS": _MATRIX_OPERATIONS}],
        **{
            MATRIX_FLOPS[precision]: [{counter: _MATRIX_OPERATIONS}]
            for counter, precision in _MATRIX_COUNTERS.items()
        },
        "warp_instructions": ["SQ_INSTS"],
        "tensor_instructions": ["SQ_INSTS_MFMA"],
        "global_load_requests": ["SQ_INSTS_VMEM_RD"],
        "global_store_requests": ["SQ_INSTS_VMEM_WR"],
        "dram_read_bytes": _READS,
        "dram_write_bytes": _WRITES,
        "l2_hit_rate": [{"L2CACHEHIT": _PERCENT}],
        "warp_efficiency": [{"VALUUTILIZATION": _PERCENT}],
        "achieved_occupancy": [{"OCCUPANCYPERCENT": _PERCENT}],
    }
)


def is_wanted(counter: str, export: Export) -> bool:
    """Return whether a counter is used for a column. If not, record it as unused."""
    if counter.upper() in _COUNTERS.metrics:
        return True
    export.unused_metrics.add(counter)
    return False


def add_count(counts: dict[str, float], counter: str, value: float | None) -> None:
    """Add a counter's value to ``counts``. Each hardware unit may report its own value."""
    if value is not None:
        counts[counter.upper()] = counts.get(counter.upper(), 0) + value


def counter_columns(counts: dict[str, float], export: Export) -> dict[str, float]:
    """Compute one dispatch's counter columns from the sums in ``counts``."""
    if matrix := [counts[counter] for counter in _MATRIX_COUNTERS if counter in counts]:
        counts = counts | {"MATRIX COUNTS": sum(matrix)}
    values = _COUNTERS.columns(counts)
    if "TCC_EA0_RDREQ_SUM" in counts and "dram_read_bytes" not in values:
        export.note(
            "read-sizes",
            "it counts reads from memory but not their sizes, so the bytes read are left blank.",
            "warning",
            advice="Collect TCC_BUBBLE_sum and TCC_EA0_RDREQ_32B_sum too, or FETCH_SIZE.",
        )
    return values


class _Dispatches:
    """Reads a dispatch's name, shape and time from a row, under the titles of any version."""

    def __init__(self, table: ExportTable) -> None:
        self.table = table
        self.name = table.require("kernelname")
        self.start = table.find("starttimestamp", "beginns")
        self.end = table.find("endtimestamp", "endns")
        self.duration = table.find("durationns")
        self.order = table.find("dispatchid", "index")
        self.grid = self._sides("gridsize", "grd")
        self.block = self._sides("workgroupsize", "wgr")
        self.registers = table.find("vgprcount", "archvgpr", "vgpr")
        self.shared = table.find("ldsblocksize", "groupsegmentsize", "ldsperworkgroup", "lds")

    def describe(self, row: Cells) -> ProfiledLaunch:
        """Return the launch without its measurements."""
        table = self.table
        threads = sides(table.value(row, column) for column in self.grid)
        block = sides(table.value(row, column) for column in self.block)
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
        """Read a whole table that has timestamps and no counters, by the block."""
        optional = [column for column in (self.registers, self.shared) if column is not None]
        static_columns = [self.name, *self.grid, *self.block, *optional]
        time_columns = [start, end] if self.order is None else [start, end, self.order]

        def measure(rows: RowBlock) -> tuple[np.ndarray, np.ndarray]:
            order = None if self.order is None else whole_numbers(rows.columns[self.order])
            return self._times_s(rows, start, end), rows.lines if order is None else order

        return read_batches(self.table, static_columns, self.describe, time_columns, measure)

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

    def _timestamp(self, row: Cells, column: int) -> int:
        """Parse a timestamp as an integer, as a float would lose nanoseconds. A blank is zero."""
        digits = _NOT_OF_THE_DIGITS.sub("", row[column] or "0")
        if not _TIMESTAMP.fullmatch(digits):
            raise self.table.error(
                f'"{row[column][:40]}" in `{self.table.names[column]}` is not a whole number of '
                "nanoseconds. A spreadsheet rounds these: give the file that the profiler wrote."
            )
        return int(digits)


def _read_wide(table: ExportTable) -> Launches:
    """Read a table with a row for each dispatch, and a column for each counter, if any."""
    table.settle_decimal_mark()
    dispatches = _Dispatches(table)
    counters = [column for column, name in enumerate(table.names) if is_wanted(name, table.export)]
    table.export.unused_metrics -= {
        name for name in table.names if not _HARDWARE_COUNTER.match(name)
    }
    if not counters and dispatches.start is not None and dispatches.end is not None:
        yield from dispatches.batches(dispatches.start, dispatches.end)
        return
    for row in table.rows():
        counts: dict[str, float] = {}
        for column in counters:
            add_count(counts, table.names[column], table.value(row, column))
        yield _with_counters(dispatches.launch(row), counts, table)


def _read_long(table: ExportTable) -> Iterator[ProfiledLaunch]:
    """Read a table with a row for each counter of each dispatch."""
    table.settle_decimal_mark()
    dispatches = _Dispatches(table)
    name = table.require("countername")
    value = table.require("countervalue")
    identity = table.positions("dispatchid", "correlationid", "processid", "agentid")
    held: dict[tuple[str, ...], tuple[ProfiledLaunch, dict[str, float]]] = {}
    for row in table.rows():
        key = tuple(row[column] for column in identity)
        if key not in held:
            if len(held) > _MOST_OPEN_DISPATCHES:  # the oldest have all their rows by now
                for oldest in list(held)[: _MOST_OPEN_DISPATCHES // 2]:
                    yield _with_counters(*held.pop(oldest), table)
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
    name = table.require("name")
    calls = table.require("calls")
    total = table.require("totaldurationns")
    for row in table.rows():
        if _NOT_A_KERNEL.fullmatch(row[name]):
            table.export.skipped[COPIES] += 1
        else:
            values = summary_values(table, row, calls, total, "ns")
            yield ProfiledLaunch(row[name], _AMD, LaunchShape(), values)


def _read_agents(table: ExportTable) -> Launches:
    """Record the GPUs in rocprofv3's table of agents, the only table that names them."""
    kind = table.require("agenttype")
    name = table.require("productname")
    for row in table.rows():
        if row[kind].upper() == "GPU":
            gpu = _AMD._replace(
                name=row[name] or None,
                sm_count=table.value(row, table.find("cucount")),
                clock_mhz=table.value(row, table.find("maxengineclkfcompute")),
            )
            table.export.listed_gpus.append(gpu)
    return []


def _is_long(keys: set[str]) -> bool:
    has_identity = not keys.isdisjoint({"dispatchid", "correlationid"})
    return has_identity and {"kernelname", "countername", "countervalue"} <= keys


def _is_wide(keys: set[str]) -> bool:
    title_pairs = (
        {"grd", "wgr"},
        {"gridsize", "workgroupsize"},
        {"gridsizex", "workgroupsizex"},
        {"beginns", "endns"},
    )
    is_rocprof = any(pair <= keys for pair in title_pairs)
    return is_rocprof and "kernelname" in keys and "countername" not in keys


_STATISTICS = {"name", "calls", "totaldurationns"}
LAYOUTS = (
    TableLayout("rocprof", "rocprof counters", _is_long, _read_long, replays=True),
    TableLayout("rocprof", "rocprof kernel trace", _is_wide, _read_wide),
    TableLayout("rocprof", "rocprof statistics", _STATISTICS.issubset, _read_statistics),
    TableLayout("rocprof", "rocprof agents", {"agenttype", "productname"}.issubset, _read_agents),
)
