"""NVBench's JSON and CSV. The time is the mean of its cold measurement, or else of its batch."""

import re
from collections.abc import Iterator
from typing import Any

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import (
    FAILED,
    GIB,
    MIB,
    UNNAMED,
    Export,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
    TableLayout,
    labels_of,
    nvidia_gpu,
)
from evalkit.data.profilers._json import (
    Document,
    is_json,
    mapping,
    number,
    quantity,
    sequence,
    text,
)
from evalkit.data.profilers._table import ExportTable
from evalkit.data.readers.quantities import read_number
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
_AXIS_DIGITS = 6  # a fraction with more significant digits is a result, not a parameter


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
    return {str(entry.get("name")): entry.get("value") for entry in map(mapping, sequence(entries))}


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
    """Set ``time_s`` from the cold or the batch time. Return {} if there is neither."""
    time_s = values.get("time_s") or values.get(_BATCH_TIME)
    return values | {"time_s": time_s} if time_s else {}


def _read_csv(table: ExportTable) -> Iterator[ProfiledLaunch]:
    table.settle_decimal_mark()
    kernel = table.require("benchmark")
    gpu = table.require("devicename")
    results = {column: name for key, name in _BY_TITLE.items() for column in table.positions(key)}
    rows = [(table.line, row) for row in table.rows()]
    axes = _axes(table, [row for _, row in rows])
    for line, row in rows:
        table.line = line
        values = {}
        for column, name in results.items():
            kind = "time" if name in ("time_s", _BATCH_TIME) else None
            if (value := table.value(row, column, kind)) is not None:
                values[name] = value
        values = _with_time(values)
        if not values:
            table.export.skipped[FAILED] += 1
            continue
        parameters = {table.names[column]: row[column] for column in axes if row[column]}
        shape = LaunchShape(labels=labels_of(parameters, mark=table.decimal or "."))
        yield ProfiledLaunch(row[kernel], nvidia_gpu(row[gpu]), shape, values)


def _axes(table: ExportTable, rows: list[list[str]]) -> list[int]:
    """Find the columns that hold the benchmarks' parameters.

    The first benchmark's axes come before ``Skipped``. Those of later benchmarks lie among the
    results, and are recognised by their titles and values.
    """
    kernel = table.require("benchmark")
    skipped = table.require("skipped")
    if not _TIMES.isdisjoint(table.keys[:skipped]):
        raise InputError(
            f"{table.export.path}: the columns are not in NVBench's order, so its axes cannot be "
            "told from its results. Give the file as NVBench wrote it, or its JSON."
        )
    of_first = [row for row in rows if row[kernel] == rows[0][kernel]]
    axes = []
    for column, title in enumerate(table.names):
        if table.keys[column] in _LEADING or title.endswith(
            "(pow2)"
        ):  # the same axis also has a plain column
            continue
        is_later_axis = (
            not table.units[column]
            and table.keys[column] not in _BY_TITLE
            and not _RESULT_TITLE.search(title)
            and not any(row[column] for row in of_first)
            and all(_looks_like_parameter(row[column], table.decimal) for row in rows)
        )
        if column < skipped or is_later_axis:
            axes.append(column)
    return axes


def _looks_like_parameter(cell: str, mark: str | None) -> bool:
    value = read_number(cell, mark)
    return value is None or value.is_integer() or value == float(f"{value:.{_AXIS_DIGITS}g}")


def _is_json(export: Export) -> bool:
    return is_json(export, "benchmarks", "states")


LAYOUTS = (
    Layout("nvbench", "NVBench JSON", _is_json, _read_json),
    TableLayout("nvbench", "NVBench CSV", set(_LEADING).issubset, _read_csv),
)
