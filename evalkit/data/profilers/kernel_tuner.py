"""Kernel Tuner's cache file. Its times are milliseconds.

Each configuration counts as one launch with its mean time. The number of repeats depends on that
time, so it is never given as ``launches``, which models may see.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

from evalkit.data.profilers._export import (
    FAILED,
    MS_PER_S,
    UNNAMED,
    Export,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
    labels_of,
    sides,
)
from evalkit.data.profilers._json import Document, is_json, number, sequence, text

_FAILURE_MS = 1e20  # old versions mark a failure with this time

_BLOCK_PARAMETERS = ("block_size_x", "block_size_y", "block_size_z")  # by the tuners' convention
# The parameters that Kernel Tuner sets on the GPU, in MHz and watts.
_SETTINGS = {
    "nvml_gr_clock": "clock_mhz",
    "tegra_gr_clock": "clock_mhz",
    "nvml_mem_clock": "memory_clock_mhz",
    "nvml_pwr_limit": "power_limit_w",
}
# Its observers record `<meter>_power` in watts, and `<meter>_energy` in joules for one launch.
# A meter on the supply comes first, as it is more exact than the GPU's own sensor.
_METERS = ("ps", "powersensor3", "powersensor2", "nvml", "nvidia", "rocm")


def _read(export: Export) -> Iterator[ProfiledLaunch]:
    document = Document(export)
    gpu = ReportedGpu(text(document.anywhere("device_name")))
    kernel = text(document.anywhere("kernel_name")) or UNNAMED
    problem_size = document.anywhere("problem_size")
    names = [key for key in sequence(document.anywhere("tune_params_keys")) if isinstance(key, str)]
    for entry in document.values("cache"):
        time_ms = number(entry["time"]) if "time" in entry else mean_of(entry.get("times"))
        if not time_ms or time_ms >= _FAILURE_MS:
            export.skipped[FAILED] += 1
            continue
        shape = tuned_shape({name: entry[name] for name in names if name in entry}, problem_size)
        yield ProfiledLaunch(kernel, gpu, shape, {"time_s": time_ms / MS_PER_S} | observed(entry))


def observed(results: dict[str, Any]) -> dict[str, float]:
    """Return the power, energy and clock under load that the tuner's observers recorded."""
    values = {"loaded_clock_mhz": number(results.get("core_freq"))}
    for meter in _METERS:
        power_w = number(results.get(f"{meter}_power"))
        energy_j = number(results.get(f"{meter}_energy"))
        if power_w or energy_j:
            values |= {"power_w": power_w, "energy_j": energy_j}
            break
    return {name: value for name, value in values.items() if value and value > 0}


def mean_of(times: Any) -> float | None:
    """Return the mean of the numbers in a JSON list, or None if it has none."""
    numbers = [value for value in map(number, sequence(times)) if value is not None]
    return sum(numbers) / len(numbers) if numbers else None


def tuned_shape(parameters: dict[str, Any], problem_size: Any = None) -> LaunchShape:
    """Build the shape of a tuner's configuration. Tuners do not store the grid."""
    block: tuple[int, ...] = ()
    if parameters.keys() & _BLOCK_PARAMETERS:
        block = sides(number(parameters.get(name, 1)) for name in _BLOCK_PARAMETERS)
    labels = labels_of(dict(sorted(parameters.items())), "tuned_")
    lengths = problem_size if isinstance(problem_size, list) else [problem_size]
    if size := sides(map(number, lengths))[:3]:
        labels = (("problem_size", float(prod(size))), *labels)
    settings = {
        column: number(parameters[name]) for name, column in _SETTINGS.items() if name in parameters
    }
    details = tuple((column, value) for column, value in settings.items() if value)
    return LaunchShape(block=block, labels=labels, details=details)


def _matches(export: Export) -> bool:
    if is_json(export, "tune_params_keys"):
        return True
    is_another_format = is_json(export, "results") or is_json(export, "benchmarks")
    return is_json(export, "cache", "time") and not is_another_format


LAYOUTS = (Layout("kernel-tuner", "Kernel Tuner cache", _matches, _read),)
