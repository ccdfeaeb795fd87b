"""TensorRT's time for each layer: ``trtexec --exportProfile`` (JSON) or ``--dumpProfile`` (log).

A row is a layer with its mean time in one inference, so the rows add up to one inference.
"""

import re
from collections.abc import Iterator

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import (
    MS_PER_S,
    Export,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
    bus_bandwidth_gb_s,
    summary_launches,
)
from evalkit.data.profilers._json import Document, is_json, number, text

_LOG_PREFIX = re.compile(r"^.{0,80}?\[[IWEV]\] ")
_TIME_TITLES = (
    r"Time ?\(ms\)\s+Avg\.(?: Time)? ?\(ms\)\s+(?P<median>Median(?: Time)? ?\(ms\)\s+)?"
    r"Time ?(?:%|\(%\))"
)
# The layer is the first column up to TensorRT 8.5, and the last one since.
_HEADER = re.compile(rf"(?P<first>Layer\s+)?{_TIME_TITLES}(?(first)|\s+Layer)")
_NUMBER = r"\d{1,15}\.\d+"
_BANNER = "&&&& RUNNING TensorRT.trtexec"
_PROFILER_OUTPUT = re.compile(r"==(?:PROF|\d+)== |Total Time \(ns\)|Duration \(ns\)")
_DEVICE_FACT = re.compile(
    r"(?:Application )?(Selected Device|Compute Capability|SMs|Compute Clock Rate|"
    r"Device Global Memory|Memory Bus Width|Memory Clock Rate): (.+)"
)
# Jetson modules share the host's memory, and report the GPU's clock as the memory's.
_SHARED_MEMORY_CAPABILITIES = (5.3, 6.2, 7.2, 8.7, 10.1, 11.0)
_MHZ_PER_GHZ = 1e3
_HZ_PER_GHZ = 1e9
_MIB_PER_GIB = 1024
_ADVICE = "Run trtexec with `--dumpProfile --separateProfileRun`, or `--exportProfile=FILE`."

_Layers = list[tuple[str, float | None]]  # each layer's name, and its mean time in ms


def _read_json(export: Export) -> Iterator[ProfiledLaunch]:
    if not is_json(export, "averageMs"):
        raise InputError(
            f"{export.path}: has trtexec's times for whole inferences, not for layers. {_ADVICE}"
        )
    entries = (entry for entry in Document(export).entries("") if "name" in entry)
    layers = [(text(entry["name"]) or "", number(entry.get("averageMs"))) for entry in entries]
    return summary_launches([_launches(layers, ReportedGpu(vendor="NVIDIA"), export)], export)


def _read_log(export: Export) -> Iterator[ProfiledLaunch]:
    facts: dict[str, str] = {}
    profiles: list[tuple[_Layers, ReportedGpu]] = []
    row_pattern = None
    for _, whole_line in export.lines():
        line = _LOG_PREFIX.sub("", whole_line).strip()
        if header := _HEADER.search(line):
            row_pattern = _row_pattern(header)
            profiles.append(([], _gpu(facts)))
        elif fact := _DEVICE_FACT.fullmatch(line):
            facts[fact[1]] = fact[2]
        elif row_pattern and (row := row_pattern.fullmatch(line)):
            if row["name"] == "Total":
                row_pattern = None
            else:
                profiles[-1][0].append((row["name"], float(row["mean"])))
    if not profiles:
        raise InputError(f"{export.path}: is a log of trtexec with no time for layers. {_ADVICE}")
    if row_pattern:
        wording = "the table ends before its `Total` row, so layers may be missing."
        export.note("cut-short", wording, "warning")
    return summary_launches([_launches(*profile, export) for profile in profiles], export)


def _row_pattern(header: re.Match[str]) -> re.Pattern[str]:
    median = rf"{_NUMBER}\s+" if header["median"] else ""
    times = rf"{_NUMBER}\s+(?P<mean>{_NUMBER})\s+{median}{_NUMBER}"
    return re.compile(
        rf"(?P<name>.*?\S)\s+{times}" if header["first"] else rf"{times}\s+(?P<name>.+)"
    )


def _launches(layers: _Layers, gpu: ReportedGpu, export: Export) -> list[ProfiledLaunch]:
    launches = []
    for name, mean_ms in layers:
        if mean_ms:
            values = {"launches": 1, "time_s": mean_ms / MS_PER_S}
            launches.append(ProfiledLaunch(name, gpu, LaunchShape(), values))
        else:
            export.skipped["layers that took no time"] += 1
    return launches


def _gpu(facts: dict[str, str]) -> ReportedGpu:
    """Describe the GPU from the log's section "Device Information"."""

    def figure(name: str) -> float:
        return number(facts.get(name, "").partition(" ")[0]) or 0

    capability = figure("Compute Capability")
    bandwidth_gb_s = bus_bandwidth_gb_s(
        figure("Memory Clock Rate") * _HZ_PER_GHZ, figure("Memory Bus Width")
    )
    return ReportedGpu(
        name=facts.get("Selected Device"),
        vendor="NVIDIA",
        compute_capability=capability or None,
        sm_count=figure("SMs") or None,
        clock_mhz=figure("Compute Clock Rate") * _MHZ_PER_GHZ or None,
        bandwidth_gb_s=None if capability in _SHARED_MEMORY_CAPABILITIES else bandwidth_gb_s,
        memory_gib=figure("Device Global Memory") / _MIB_PER_GIB or None,
    )


def _is_json(export: Export) -> bool:
    return is_json(export, "name", "timeMs", "averageMs") or is_json(export, "startEnqMs")


def _is_log(export: Export) -> bool:
    """Accept the banner alone, as the log of a build is long, unless a profiler ran trtexec."""
    if "Avg." in export.start and _HEADER.search(export.start):
        return True
    return _BANNER in export.start and not _PROFILER_OUTPUT.search(export.start)


LAYOUTS = (
    Layout("trtexec", "trtexec profile", _is_json, _read_json, has_symbols=False),
    Layout("trtexec", "trtexec log", _is_log, _read_log, has_symbols=False),
)
