"""nvprof's CSV: the GPU trace, the summary of times, and metrics and events."""

import re
from collections import defaultdict
from collections.abc import Iterator

from evalkit.data.profilers._counters import SECTOR_BYTES, Counters, Source
from evalkit.data.profilers._export import (
    COPIES,
    Launches,
    LaunchShape,
    ProfiledLaunch,
    TableLayout,
    nvidia_gpu,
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
    grid=("gridx", "gridy", "gridz"),
    block=("blockx", "blocky", "blockz"),
    registers="registersperthread",
    shared_memory=("staticsmem", "dynamicsmem"),
)
_LEVEL = re.compile(r"[A-Za-z]+ \((\d\d?)\)")  # a utilisation, from "Idle (0)" to "Max (10)"
_TOP_LEVEL = 10
_API_CALL = re.compile(r"cu(da)?[A-Z]\w+")
_ROUNDING_BYTES = 0.01


def _sectors(*events: str) -> dict[str, float]:
    return dict.fromkeys(events, SECTOR_BYTES)


def _dram(way: str) -> list[Source]:
    events = _sectors(f"fb_subp0_{way}_sectors", f"fb_subp1_{way}_sectors")
    return [f"dram_{way}_bytes", _sectors(f"dram_{way}_transactions"), events]


def _accesses(word: str, short: str) -> dict[str, list[Source]]:
    return {
        f"global_{word}_requests": [
            f"{short}_request",
            f"global_{word}",
            f"inst_executed_global_{word}s",
            f"global_{word}_requests",
        ],
        f"global_{word}_transactions": [f"{short}_transactions"],
        f"global_{word}_efficiency": [f"{short}_efficiency"],
        f"shared_{word}_requests": [f"shared_{word}", f"inst_executed_shared_{word}s"],
        f"shared_{word}_transactions": [f"shared_{word}_transactions"],
    }


_COUNTERS = Counters(
    {
        "flops_fp16": ["flop_count_hp"],
        "flops_fp32": ["flop_count_sp", "flops_sp"],
        "flops_fp64": ["flop_count_dp", "flops_dp"],
        "flops_special": ["flop_count_sp_special", "flops_sp_special"],
        "warp_instructions": ["inst_executed"],
        "issued_instructions": ["inst_issued"],
        "thread_instructions": ["thread_inst_executed"],
        **{f"fp{bits}_instructions": [f"inst_fp_{bits}"] for bits in (16, 32, 64)},
        **{
            f"fp32_{kind}_instructions": [f"flop_count_sp_{kind}"] for kind in ("add", "mul", "fma")
        },
        **{
            f"fp64_{kind}_instructions": [f"flop_count_dp_{kind}"] for kind in ("add", "mul", "fma")
        },
        **{f"{kind}_instructions": [f"inst_{kind}"] for kind in ("integer", "control", "misc")},
        "load_store_instructions": ["inst_compute_ld_st"],
        **_accesses("load", "gld"),
        **_accesses("store", "gst"),
        "l2_read_bytes": [_sectors("l2_read_transactions")],
        "l2_write_bytes": [_sectors("l2_write_transactions")],
        "dram_read_bytes": _dram("read"),
        "dram_write_bytes": _dram("write"),
        "l1_hit_rate": ["l1_cache_global_hit_rate", "global_hit_rate"],
        "l2_hit_rate": ["l2_l1_read_hit_rate", "l2_tex_read_hit_rate", "l2_tex_hit_rate"],
        "warp_efficiency": ["warp_execution_efficiency"],
        "achieved_occupancy": ["achieved_occupancy"],
        "elapsed_cycles": ["elapsed_cycles_sm"],
        "active_cycles": ["active_cycles"],
        "ipc": ["ipc", "executed_ipc"],
        "dram_read_throughput_bytes_s": ["dram_read_throughput"],
        "dram_write_throughput_bytes_s": ["dram_write_throughput"],
        "dram_utilization": ["dram_utilization"],
        "tensor_utilization": ["tensor_precision_fu_utilization"],
        "flop_efficiency": ["flop_sp_efficiency"],
    }
)


def _read_trace(table: ExportTable) -> Launches:
    def shared_bytes(row: Cells, column: int) -> float | None:
        """Read a KB as 1,024 bytes, or as old versions' 1,000 if only that gives whole bytes."""
        table.binary = False
        decimal = table.value(row, column, "bytes", "B")
        table.binary = True
        binary = table.value(row, column, "bytes", "B")
        if decimal is None or binary is None:
            return None
        return decimal if _is_whole(decimal) and not _is_whole(binary) else binary

    return read_trace(table, _TRACE, shared_bytes)


def _is_whole(size_bytes: float) -> bool:
    return abs(size_bytes - round(size_bytes, 0)) < _ROUNDING_BYTES


def _read_summary(table: ExportTable) -> Iterator[ProfiledLaunch]:
    name = table.require("name")
    calls = table.require("calls")
    total = total_column(table)
    type_column = table.find("type")
    in_range = False  # the table of an NVTX range repeats launches of the main one
    for row in table.rows():
        kind = table.text(row, type_column).lower()
        in_range = in_range or kind.startswith("range")
        on_gpu = (
            not _API_CALL.fullmatch(row[name]) if type_column is None else kind == "gpu activities"
        )
        if on_gpu and not in_range and not row[name].startswith("["):
            values = summary_values(table, row, calls, total)
            yield ProfiledLaunch(row[name], nvidia_gpu(), LaunchShape(), values)
        else:
            table.export.skipped[COPIES] += 1


def _add_metric(
    metrics: dict[str, float], table: ExportTable, name: str, cell: str, unit: str
) -> None:
    if name not in _COUNTERS.metrics:
        table.export.unused_metrics.add(name)
    elif level := _LEVEL.fullmatch(cell):
        metrics[name] = int(level[1]) / _TOP_LEVEL
    elif (value := table.number(cell, unit, name)) is not None:
        metrics[name] = value


def _read_mean_counters(table: ExportTable) -> Iterator[ProfiledLaunch]:
    table.binary = True
    device = table.require("device")
    kernel = table.require("kernel")
    calls = table.require("invocations")
    name = table.require("metricname", "eventname")
    mean = table.require("avg")
    metrics: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    launches: dict[tuple[str, str], float] = {}
    for row in table.rows():
        key = row[kernel], row[device]
        launches[key] = max(launches.get(key, 1), table.value(row, calls) or 1)
        _add_metric(metrics[key], table, row[name].lower(), row[mean], "")
    for (symbol, gpu), count in launches.items():
        values = _COUNTERS.columns(metrics[symbol, gpu]) | {"launches": count}
        yield ProfiledLaunch(symbol, nvidia_gpu(gpu), LaunchShape(), values)


def _read_counters(table: ExportTable) -> Iterator[ProfiledLaunch]:
    table.binary = True
    device = table.require("device")
    kernel = table.require("kernel")
    leading = table.positions("device", "context", "stream", "kernel", "correlationid")
    for row in table.rows():
        metrics: dict[str, float] = {}
        for column, name in enumerate(table.names):
            if column not in leading:
                _add_metric(metrics, table, name.lower(), row[column], table.units[column])
        values = _COUNTERS.columns(metrics)
        yield ProfiledLaunch(row[kernel], nvidia_gpu(row[device]), LaunchShape(), values)


def _has_counters_by_launch(keys: set[str]) -> bool:
    return {"device", "context", "stream", "kernel"} <= keys and "duration" not in keys


_TRACE_TITLES = {"start", "duration", "name", *_TRACE.grid, *_TRACE.block}
_SUMMARY_TITLES = {"time", "calls", "avg", "min", "max", "name"}
_METRIC_TITLES = {"device", "kernel", "invocations", "avg", "metricname"}
_EVENT_TITLES = {"device", "kernel", "invocations", "avg", "eventname"}
LAYOUTS = (
    TableLayout("nvprof", "nvprof GPU trace", _TRACE_TITLES.issubset, _read_trace),
    TableLayout("nvprof", "nvprof summary", _SUMMARY_TITLES.issubset, _read_summary),
    TableLayout("nvprof", "nvprof metrics", _METRIC_TITLES.issubset, _read_mean_counters),
    TableLayout("nvprof", "nvprof events", _EVENT_TITLES.issubset, _read_mean_counters),
    TableLayout("nvprof", "nvprof counters by launch", _has_counters_by_launch, _read_counters),
)
