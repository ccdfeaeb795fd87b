"""Google Benchmark's JSON. A run's name holds its arguments: ``copy/1024/tile:8/manual_time``."""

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
    bus_bandwidth_gb_s,
    labels_of,
    own_column,
)
from evalkit.data.profilers._json import Document, is_json, mapping, number, quantity, text
from evalkit.data.readers.quantities import parse_unit
from evalkit.hardware.peaks import HZ_PER_MHZ

_STATISTICS = "statistics over repetitions"
_ARGUMENT = re.compile(r"(?:([^:]+):)?(-?\d+(?:\.\d+)?)")
_MANUAL_TIME = "manual_time"
_CLOCKS = (_MANUAL_TIME, "real_time", "process_time")
_SETTINGS = ("iterations", "repeats", "min_time", "min_warmup_time")
_NOT_RESULTS = {
    *("real_time", "cpu_time", "threads", "repetitions", "repetition_index"),
    *("family_index", "per_family_instance_index"),
}
_KHZ_PER_MHZ = 1e3
_OLD_STATISTIC = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")


def _read(export: Export) -> Iterator[ProfiledLaunch]:
    document = Document(export)
    gpu = _gpu(mapping(document.anywhere("context")))
    repeated = set()
    for run in document.entries("benchmarks"):
        name, statistic = _name_and_statistic(run)
        if statistic is None:
            repeated.add(name)
        elif statistic != "mean" or name in repeated:  # a mean is used only if its runs are absent
            export.skipped[_STATISTICS] += 1
            continue
        time = number(run.get("real_time"))
        if not time or run.get("error_occurred") or run.get("skipped"):
            export.skipped[FAILED] += 1
            continue
        if _MANUAL_TIME not in name.split("/"):
            export.note(
                "host-time",
                "some times are the host's, so they hold the launch, and hold the kernel only if "
                "the benchmark waits for it.",
                "warning",
                advice="Time with GPU events, through `UseManualTime`.",
            )
        kernel, arguments = _kernel_and_arguments(name)
        values = _results(run) | {"time_s": _seconds(time, run, export)}
        yield ProfiledLaunch(kernel, gpu, LaunchShape(labels=labels_of(arguments)), values)


def _gpu(context: dict[str, Any]) -> ReportedGpu:
    """Describe the GPU from the context that RAPIDS (``gpu_*``) and ROCm (``hdp_*``) add."""
    if "hdp_name" in context:
        return ReportedGpu(
            name=text(context["hdp_name"]),
            sm_count=quantity(context.get("hdp_multi_processor_count")),
            clock_mhz=quantity(context.get("hdp_clock_rate"), per=_KHZ_PER_MHZ),
            l2_mib=quantity(context.get("hdp_l2_cache_size"), per=MIB),
            memory_gib=quantity(context.get("hdp_total_global_mem"), per=GIB),
        )
    return ReportedGpu(
        name=text(context.get("gpu_name")),
        sm_count=quantity(context.get("gpu_sm_count")),
        clock_mhz=quantity(context.get("gpu_sm_freq"), per=HZ_PER_MHZ),
        bandwidth_gb_s=bus_bandwidth_gb_s(
            number(context.get("gpu_mem_freq")), number(context.get("gpu_mem_bus_width"))
        ),
        memory_gib=quantity(context.get("gpu_mem_global_size"), per=GIB),
    )


def _name_and_statistic(run: dict[str, Any]) -> tuple[str, str | None]:
    """Return a run's name, and its statistic if it is an aggregate such as ``mean``."""
    name = text(run.get("run_name")) or text(run.get("name")) or UNNAMED
    if run.get("run_type") == "aggregate":
        return name, str(run.get("aggregate_name"))
    if "run_type" not in run and (old := _OLD_STATISTIC.fullmatch(name)):
        return old[1], old[2]
    return name, None


def _kernel_and_arguments(name: str) -> tuple[str, dict[str, str]]:
    """Split a run's name. Unnamed arguments become ``arg0``, ``arg1`` and so on."""
    first, *parts = name.split("/")
    words = [first]
    arguments: dict[str, str] = {}
    for part in parts:
        argument = _ARGUMENT.fullmatch(part)
        if argument and argument[1] not in _SETTINGS:
            arguments[argument[1] or f"arg{len(arguments)}"] = argument[2]
        elif not argument and part not in _CLOCKS:
            words.append(part)
    return "/".join(words), arguments


def _results(run: dict[str, Any]) -> dict[str, float]:
    """Collect a run's repeats, rates and user counters. The file does not say which are rates."""
    results = {}
    for name, stated in run.items():
        value = None if isinstance(stated, str) else number(stated)
        if value is not None and name not in _NOT_RESULTS:
            results[own_column(name, "counter_")] = value
    return results


def _seconds(time: float, run: dict[str, Any], export: Export) -> float:
    spelling = text(run.get("time_unit")) or "ns"  # the only unit of early versions
    unit = parse_unit(spelling)
    if unit is None or unit.kind != "time":
        raise InputError(
            f'{export.path}: "{spelling}" is not a unit of time. Correct the run\'s `time_unit`.'
        )
    return unit.to_base(time)


def _matches(export: Export) -> bool:
    return is_json(export, "benchmarks", "real_time")


LAYOUTS = (Layout("google-benchmark", "Google Benchmark JSON", _matches, _read),)
