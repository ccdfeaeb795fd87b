"""T4, the JSON format in which auto-tuners exchange results. It is unrelated to the T4 GPU."""

from collections.abc import Iterator
from typing import Any

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import (
    FAILED,
    UNNAMED,
    Export,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
)
from evalkit.data.profilers._json import Document, is_json, mapping, number, sequence, text
from evalkit.data.profilers.kernel_tuner import mean_of, observed, tuned_shape
from evalkit.data.readers.quantities import Unit, parse_unit


def _read(export: Export) -> Iterator[ProfiledLaunch]:
    document = Document(export)
    metadata = mapping(document.anywhere("metadata"))
    kernel = text(metadata.get("kernel_name")) or UNNAMED
    gpu = ReportedGpu(text(metadata.get("device_name")))
    for result in document.entries("results"):
        measurement = _time_measurement(result)
        if "value" in measurement:
            time = number(measurement["value"])
        else:
            time = mean_of(mapping(result.get("times")).get("runtimes"))
        if not time or result.get("invalidity", "correct") != "correct":
            export.skipped[FAILED] += 1
            continue
        unit = _unit(text(measurement.get("unit")) or text(metadata.get("timeunit")), export)
        shape = tuned_shape(mapping(result.get("configuration")), metadata.get("problem_size"))
        measurements = map(mapping, sequence(result.get("measurements")))
        others = observed({str(one.get("name")): one.get("value") for one in measurements})
        yield ProfiledLaunch(kernel, gpu, shape, {"time_s": unit.to_base(time)} | others)


def _time_measurement(result: dict[str, Any]) -> dict[str, Any]:
    for measurement in map(mapping, sequence(result.get("measurements"))):
        if str(measurement.get("name")).lower() == "time":
            return measurement
    return {}


def _unit(spelling: str | None, export: Export) -> Unit:
    if spelling is None:
        wording = "it states no unit of time. Milliseconds, Kernel Tuner's unit, were assumed."
        export.note("unit", wording, "warning")
    unit = parse_unit(spelling or "ms")
    if unit is None or unit.kind != "time":
        raise InputError(
            f'{export.path}: "{spelling}" is not a unit of time. Correct `metadata.timeunit`.'
        )
    return unit


def _matches(export: Export) -> bool:
    return is_json(export, "results", "configuration")


LAYOUTS = (Layout("kernel-tuner", "T4 results", _matches, _read),)
