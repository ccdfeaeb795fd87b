"""NVBench's JSON and CSV. The time is the mean of its cold measurement, or else of its batch."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit._support.errors import InputError
from evalkit.data.profilers._document import (
    Document,
    is_json,
    mapping,
    number,
    quantity,
    sequence,
    text,
)
from evalkit.data.profilers._export import Export, Layout, TableLayout
from evalkit.data.profilers._launch import GIB, MIB, LaunchShape, ProfiledLaunch, ReportedGpu
from evalkit.data.profilers._parameters import FAILED, UNNAMED, labels_of
from evalkit.data.profilers._table import ExportTable
from evalkit.data.profilers._trace import nvidia_gpu
from evalkit.data.readers.numbers import read_number
from evalkit.hardware.peaks import HZ_PER_MHZ
from evalkit.hardware.precisions import GIGA

_BATCH_TIME = "batch_time_s"
_BY_TAG = {
    "nv/cold/time/gpu/mean": "time_s",
    "nv/cold/time/gpu/stdev/relative": "time_noise",
    "nv/cold/sample_size": "samples",
    "nv/cold/bw/item_rate": "items_per_s",
    "nv/cold/bw/global/bytes_per_second": "dram_throughput_bytes_s",
    "nv/cold/bw/global/utilization": "dram_utilization",
    "nv/batch/time/gpu/mean": _BATCH_TIME,
}
_BY_TITLE = {
    "gputime": "time_s",
    "samples": "samples",
    "elemselemsec": "items_per_s",
    "globalmembw": "dram_throughput_bytes_s",
    "batchgpu": _BATCH_TIME,
}
_LEADING = ("benchmark", "device", "devicename", "skipped")
_TIMES = {"cputime", "gputime", "batchgpu"}
_RESULT_TITLE = re.compile(
    r"^(samples|noise|bwutil)$|/s|\(%\)|per.?sec|flops|throughput|bandwidth", re.IGNORECASE
)
_AXIS_DIGITS = 6  # a fraction with more was measured, not chosen


def _read_json(export: Export) -> Iterator[ProfiledLaunch]:
    document = Document(export)
    devices = map(mapping, sequence(document.anywhere("devices")))
    gpus = {str(device.get("id")): _gpu(device) for device in devices}
    for benchmark in document.entries("benchmarks"):
        kernel = text(benchmark.get("name")) or UNNAMED
        for state in map(mapping, sequence(benchmark.get("states"))):
            values = _with_time({} if state.get("is_skipped") else _summaries(state))
            if not values:
                export.skipped[FAILED] += 1
                continue
            axes = _named_values(state.get("axis_values"))
            gpu = gpus.get(str(state.get("device")), nvidia_gpu())
            yield ProfiledLaunch(kernel, gpu, LaunchShape(labels=labels_of(axes)), values)


def _summaries(state: dict[str, Any]) -> dict[str, float]:
    values = {}
    for summary in map(mapping, sequence(state.get("summaries"))):
        column = _BY_TAG.get(str(summary.get("tag")))
        value = number(_named_values(summary.get("data")).get("value"))
        if column and value is not None:
            values[column] = value
    return values


def _named_values(entries: Any) -> dict[str, Any]:
    return {str(one.get("name")): one.get("value") for one in map(mapping, sequence(entries))}


def _gpu(device: dict[str, Any]) -> ReportedGpu:
    return ReportedGpu(
        name=text(device.get("name")),
        vendor="NVIDIA",
        compute_capability=quantity(device.get("sm_version"), per=100),
        sm_count=quantity(device.get("number_of_sms")),
        clock_mhz=quantity(device.get("sm_default_clock_rate"), per=HZ_PER_MHZ),
        bandwidth_gb_s=quantity(device.get("global_memory_bus_bandwidth"), per=GIGA),
        l2_mib=quantity(device.get("l2_cache_size"), per=MIB),
        memory_gib=quantity(device.get("global_memory_size"), per=GIB),
    )


def _with_time(values: dict[str, float]) -> dict[str, float]:
    """The values with a time, or none of them if there is no time."""
    time_s = values.get("time_s") or values.get(_BATCH_TIME)
    return values | {"time_s": time_s} if time_s else {}


def _read_csv(table: ExportTable) -> Iterator[ProfiledLaunch]:
    table.settle_decimal_mark()
    kernel = table.need("benchmark")
    gpu = table.need("devicename")
    results = {at: name for key, name in _BY_TITLE.items() for at in table.positions(key)}
    rows = [(table.line, row) for row in table.rows()]
    axes = _axes(table, [row for _, row in rows])
    for line, row in rows:
        table.line = line
        values = {}
        for at, name in results.items():
            kind = "time" if name in ("time_s", _BATCH_TIME) else None
            if (value := table.value(row, at, kind)) is not None:
                values[name] = value
        values = _with_time(values)
        if not values:
            table.export.skipped[FAILED] += 1
            continue
        parameters = {table.names[at]: row[at] for at in axes if row[at]}
        shape = LaunchShape(labels=labels_of(parameters, mark=table.decimal or "."))
        yield ProfiledLaunch(row[kernel], nvidia_gpu(row[gpu]), shape, values)


def _axes(table: ExportTable, rows: list[list[str]]) -> list[int]:
    """The first benchmark's axes come before ``Skipped``. The others' lie among the results."""
    kernel = table.need("benchmark")
    skipped = table.need("skipped")
    if not _TIMES.isdisjoint(table.keys[:skipped]):
        raise InputError(
            f"{table.export.path}: the columns are not in NVBench's order, so its axes cannot be "
            "told from its results. Give the file as NVBench wrote it, or its JSON."
        )
    of_first = [row for row in rows if row[kernel] == rows[0][kernel]]
    axes = []
    for at, title in enumerate(table.names):
        if table.keys[at] in _LEADING or title.endswith("(pow2)"):  # beside its plain value
            continue
        is_later_axis = (
            not table.units[at]
            and table.keys[at] not in _BY_TITLE
            and not _RESULT_TITLE.search(title)
            and not any(row[at] for row in of_first)
            and all(_looks_chosen(row[at], table.decimal) for row in rows)
        )
        if at < skipped or is_later_axis:
            axes.append(at)
    return axes


def _looks_chosen(cell: str, mark: str | None) -> bool:
    value = read_number(cell, mark)
    return value is None or value.is_integer() or value == float(f"{value:.{_AXIS_DIGITS}g}")


def _is_json(export: Export) -> bool:
    return is_json(export, "benchmarks", "states")


LAYOUTS = (
    Layout("nvbench", "NVBench JSON", _is_json, _read_json),
    TableLayout("nvbench", "NVBench CSV", set(_LEADING).issubset, _read_csv),
)
