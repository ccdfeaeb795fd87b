"""Read the Chrome trace that PyTorch's profiler writes, and repair the records that it damaged.

CUPTI and roctracer drop records when their buffers fill, write zeros for timestamps that never
arrived, and now and then write a duration that runs far past the following kernels.

A trace's times are microseconds, whatever its ``displayTimeUnit`` says.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.formatting import count, share
from evalkit.data.collectives import is_collective
from evalkit.data.profilers._export import US_PER_S, Export, LaunchBatch, Layout, ReportedGpu
from evalkit.data.profilers._json import Document, is_json, mapping, number, sequence, text
from evalkit.data.profilers._torch_events import NO_ID, HostCall, TraceEvents
from evalkit.data.profilers._torch_work import assign_work
from evalkit.data.timeline import Span, Timeline

_AMD_WAVE = 64  # threads in a wavefront, where an NVIDIA warp has 32
# From this compute capability, a kernel may start before the one ahead of it on its stream ends.
_PROGRAMMATIC_LAUNCH = 9.0

_KERNEL_LAUNCH = re.compile(
    r"_*(?:cu|hip)\w*(?:Launch(?:Cooperative)?(?:Multi)?Kernel|GraphLaunch)"
)
_GPU_EVENT = re.compile(
    rf'"(?:cat"\s*:\s*"(?i:kernel|node)"|name"\s*:\s*"{_KERNEL_LAUNCH.pattern})'
)
_SEARCHED_CHARACTERS = 2**20
_LONGEST_MATCH = 200
# Older traces hold whole microseconds, so a kernel that never takes longer may show a real zero.
_SHORTEST_TIMED_US = 2.0
# A record that starts at zero, and this long before every other, has lost its start.
_LONGEST_SILENCE_US = 10e6
# Through rounding alone, a kernel may pass the start of the next by this time plus this share.
_ROUNDING_US = 1.0
_ROUNDING_SHARE = 0.05
_CLOCK_SKEW_US = 1000.0  # the most that the host's timestamps and the GPU's disagree


def _read(export: Export) -> Iterator[LaunchBatch]:
    """Yield a trace's kernel launches, and leave its timeline on ``export``."""
    document = Document(export)
    is_bare_list = export.start.lstrip().startswith("[")
    devices = [] if is_bare_list else sequence(document.anywhere("deviceProperties"))
    gpus = {
        str(properties.get("id", at)): _gpu(properties)
        for at, properties in enumerate(map(mapping, devices))
    }
    # A kernel whose device is not listed ran on the machine's only kind of GPU, if it has one.
    only_gpu = next(iter(gpus.values())) if len(set(gpus.values())) == 1 else ReportedGpu()
    events = TraceEvents(document.entries("" if is_bare_list else "traceEvents"), export)

    lost = _drop_lost_records(events, export)
    if not events.is_kernel().any():
        _refuse_without_kernels(events, export)
        return
    capability = max((gpu.compute_capability or 0 for gpu in gpus.values()), default=0)
    _cut_overlong_kernels(events, export, kernels_may_overlap=capability >= _PROGRAMMATIC_LAUNCH)
    assign_work(events)
    _note_understood(events, export)

    export.timeline = _timeline(
        events, lambda device: gpus.get(device, only_gpu), lost, _rank(document)
    )
    activities = events.activities
    for code, positions in activities.groupby("kind", sort=False).indices.items():
        kind = events.kinds[code]
        if kind.symbol is None:
            continue
        time_s = activities["duration"].to_numpy()[positions] / US_PER_S
        order = np.nan_to_num(activities["start"].to_numpy()[positions])
        yield LaunchBatch(kind.symbol, gpus.get(kind.device, only_gpu), kind.shape, time_s, order)


def _refuse_without_kernels(events: TraceEvents, export: Export) -> None:
    """Name the cause where a trace shows why it has no kernel."""
    if launches := len(_kernel_launch_calls(events)):
        raise InputError(
            f"{export.path}: {count(launches, 'launch call has', 'launch calls have')} no GPU "
            "record, so the program ran kernels and the profiler failed to record them. Check "
            "its log for errors of CUPTI or roctracer, run no other profiler beside it, and "
            "profile again with `ProfilerActivity.CUDA`."
        )
    if any(call.inputs for call in events.operator_calls()):
        raise InputError(
            f"{export.path}: has no kernel launch, so no GPU time to import. It has operators with "
            "their shapes: give it to `evalkit predict`, to predict their times on a GPU."
        )
    if "node" in events.categories:
        raise InputError(
            f"{export.path}: is an ONNX Runtime profile. Its Node events are host times, not "
            "times on the GPU. Record the kernels with `nsys profile --export=sqlite`."
        )


def _rank(document: Document) -> int | None:
    """Read the process's rank, which PyTorch writes in the header of a distributed job's trace."""
    if not is_json(document.export, "distributedInfo"):
        return None
    rank = number(mapping(document.anywhere("distributedInfo")).get("rank"))
    return None if rank is None else int(rank)


def _gpu(properties: dict[str, Any]) -> ReportedGpu:
    """Describe one entry of ``deviceProperties``."""
    name = text(properties.get("name"))
    sm_count = number(properties.get("numSms"))
    memory_bytes = number(properties.get("totalGlobalMem"))
    gpu = ReportedGpu(name, sm_count=sm_count, memory_gib=memory_bytes and memory_bytes / 2**30)
    has_amd_name = re.search("AMD|Radeon|Instinct", name or "")
    if has_amd_name or number(properties.get("warpSize")) == _AMD_WAVE:
        return gpu._replace(vendor="AMD")
    major = number(properties.get("computeMajor"))
    minor = number(properties.get("computeMinor")) or 0
    capability = round(major + minor / 10, 1) if major else None
    return gpu._replace(vendor="NVIDIA", compute_capability=capability)


def _note_understood(events: TraceEvents, export: Export) -> None:
    """Tell the user for what share of the compute time FLOPs and bytes are known."""
    duration = events.activities["duration"]
    computes = events.per_activity(
        lambda kind: kind.symbol is not None and not is_collective(kind.symbol)
    )
    understood = duration[computes & events.per_activity(lambda kind: kind.understood)].sum()
    if understood:
        export.note(
            "shapes",
            "FLOPs and bytes were counted from the operators' shapes for {share} of the time in "
            "compute kernels.",
            share=share(understood / duration[computes].sum()),
        )
    elif computes.any():
        export.note(
            "shapes",
            "the work of 0% of the kernel time is understood. For FLOPs and bytes, profile with "
            "`record_shapes=True` and CPU activity, outside CUDA graphs.",
        )


def is_host_only_trace(path: Path) -> bool:
    """Tell whether a file is the trace of a process that launched nothing on a GPU.

    The text is only searched, as a GPU's trace may have gigabytes before its first launch.
    """
    export = Export(path)
    if not _matches(export):
        return False
    with export.open() as file:
        tail = ""
        while chunk := file.read(_SEARCHED_CHARACTERS):
            if _GPU_EVENT.search(tail + chunk):
                return False
            tail = chunk[-_LONGEST_MATCH:]
    return True


def _drop_lost_records(events: TraceEvents, export: Export) -> pd.Series:
    """Remove the records that have no timestamps, and warn of them and of missing records.

    Returns
    -------
    Series
        The number of lost kernels, by the time of the call that launched them. It is infinite
        where a whole CUDA graph is missing.
    """
    activities = events.activities
    is_kernel = events.is_kernel()
    is_untimed = _is_untimed(events)
    untimed_calls = events.call_starts()[is_untimed & is_kernel]
    if len(untimed_calls):
        export.note(
            "no-timestamps",
            "{lost:,} of {launches:,} launches have no timestamps, and are left out. The totals "
            "cover only the others.",
            "warning",
            lost=len(untimed_calls),
            launches=int(is_kernel.sum()),
        )

    calls = _kernel_launch_calls(events)
    unrecorded = _calls_without_record(events, calls)
    if unrecorded:
        export.note(
            "lost-kernels",
            "{lost:,} of {calls:,} launch calls have no kernel: the profiler lost their records. "
            "The totals cover only the kernels that it kept. Profile fewer steps to lose none.",
            "warning",
            lost=len(unrecorded),
            calls=len(calls),
        )
    if is_untimed.any():
        events.activities = activities[~is_untimed].reset_index(drop=True)

    lost = [(start, 1.0) for start in untimed_calls.dropna()]
    lost += [(call.start, math.inf if "Graph" in call.name else 1.0) for call in unrecorded]
    return pd.DataFrame(lost, columns=["start", "lost"], dtype=float).set_index("start")["lost"]


def _is_untimed(events: TraceEvents) -> np.ndarray:
    """Tell for each activity whether the profiler lost its start or its end."""
    start = events.activities["start"]
    duration = events.activities["duration"]
    at_zero = start == 0
    lost_start = at_zero & (events.call_starts() > 0)
    lost_start |= at_zero & (start[start > 0].min() > _LONGEST_SILENCE_US)
    lost_start |= start.isna() & start.notna().any()
    longest = duration.groupby(events.activities["kind"]).transform("max")
    lost_end = (duration == 0) & (at_zero | (longest > _SHORTEST_TIMED_US))
    return (lost_start | lost_end).to_numpy()


def _kernel_launch_calls(events: TraceEvents) -> dict[int, HostCall]:
    """Return the calls that run kernels, by correlation id.

    A launch made while a CUDA graph is being captured runs nothing, and is left out.
    """
    captures = sorted((call.start, call.name) for call in events.calls if "Capture" in call.name)

    def is_captured(call: HostCall) -> bool:
        latest = bisect_right(captures, (call.start, ""))
        return latest > 0 and "Begin" in captures[latest - 1][1]

    return {
        correlation: call
        for correlation, call in events.call_of.items()
        if _KERNEL_LAUNCH.match(call.name) and not is_captured(call)
    }


def _calls_without_record(events: TraceEvents, calls: dict[int, HostCall]) -> list[HostCall]:
    """Select the launch calls whose kernel should be in the trace, and is not."""
    correlations = events.activities["correlation"]
    if (correlations == NO_ID).all():
        return []  # nothing ties this trace's kernels to their calls
    has_record = np.isin(np.fromiter(calls, np.int64, len(calls)), correlations)
    missing = [call for call, found in zip(calls.values(), has_record, strict=True) if not found]
    if not missing:
        return []

    # The runtime's call may wrap the driver's, and then only one of the two has the kernel.
    recorded = sorted(
        (call.thread, call.start, call.end)
        for call, found in zip(calls.values(), has_record, strict=True)
        if found
    )

    def wraps_another(call: HostCall) -> bool:
        latest = bisect_right(recorded, (call.thread, call.end, -math.inf))
        thread, _, end = recorded[latest - 1] if latest else (None, 0, 0)
        return thread == call.thread and end > call.start

    # Kernels that were still queued when the profiler stopped have not been lost.
    waits = [call.start for call in events.calls if "Synchronize" in call.name]
    last_known = max([*waits, *(start for _, start, _ in recorded)], default=-math.inf)
    gpu_end = (events.activities["start"] + events.activities["duration"]).max()
    return [
        call
        for call in missing
        if not wraps_another(call) and not last_known < call.start < gpu_end + _CLOCK_SKEW_US
    ]


def _cut_overlong_kernels(
    events: TraceEvents, export: Export, *, kernels_may_overlap: bool
) -> None:
    """Cut each kernel or copy whose recorded end is impossible at its stream's next kernel.

    A stream runs one launch at a time. The kernels of one CUDA graph may run side by side. With
    ``kernels_may_overlap`` (programmatic dependent launch), a kernel may also start early and wait,
    but it cannot end before the one ahead of it.
    """
    start = events.activities["start"].to_numpy()
    duration = events.activities["duration"].to_numpy(copy=True)
    correlation = events.activities["correlation"].to_numpy()
    end = start + duration
    synchronized = _device_synchronized(events)
    is_kernel = events.is_kernel()
    cut = 0
    for stream in events.streams():
        ids = correlation[stream]
        opens_launch = is_kernel[stream] & np.append(
            True, (ids[1:] != ids[:-1]) | (ids[1:] == NO_ID)
        )
        limit = (end if kernels_may_overlap else start)[stream]
        past_next = end[stream] - _next_where(opens_launch, limit)
        past_wait = end[stream] - synchronized[stream]

        latest_end = np.minimum(_next_where(is_kernel[stream], start[stream]), synchronized[stream])
        is_overlong = (latest_end > start[stream]) & (
            (past_next > _ROUNDING_US + _ROUNDING_SHARE * duration[stream])
            | (past_wait > _CLOCK_SKEW_US + duration[stream] / 2)
        )
        duration[stream[is_overlong]] = (latest_end - start[stream])[is_overlong]
        cut += int(is_overlong.sum())
    if cut:
        events.activities["duration"] = duration
        export.note(
            "overlap",
            "the recorded duration of {launches} runs past the next launch on the same stream, or "
            "past a device synchronization, so it was cut there. Some versions of ROCm do this.",
            "warning",
            launches=count(cut, "launch", "launches"),
        )


def _next_where(chosen: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return for each position the time at the next chosen one, or infinity after the last."""
    return np.append(times[chosen], np.inf)[np.cumsum(chosen)]


def _device_synchronized(events: TraceEvents) -> np.ndarray:
    """Return when the first device synchronization after each activity's launch returned.

    It is infinite where there is none, or where the trace has several devices to choose from.
    """
    waits = sorted((call.start, call.end) for call in events.calls if "DeviceSync" in call.name)
    if not waits or len({kind.device for kind in events.kinds}) > 1:
        return np.full(len(events.activities), np.inf)
    starts, ends = np.array(waits).T
    launched = events.call_starts().fillna(events.activities["start"])
    returned = np.append(ends, np.inf)[np.searchsorted(starts, launched)]
    return np.where(returned > events.activities["start"], returned, np.inf)


def _timeline(
    events: TraceEvents, gpu_of: Callable[[str], ReportedGpu], lost: pd.Series, rank: int | None
) -> Timeline | None:
    """Build the timeline, in seconds, or return None if the kernels have no start times.

    ``gpu_of`` gives a device's GPU. Kernels keep the file's symbols until ``with_names``.
    """
    recorded = events.activities
    if recorded["start"].isna().any():
        return None
    origin = recorded["start"].min()

    def span(start: float, end: float) -> Span:
        return Span((start - origin) / US_PER_S, (end - origin) / US_PER_S)

    calls = pd.DataFrame(
        [span(call.start, call.end) for call in events.call_of.values()],
        index=list(events.call_of),
        columns=["launched", "returned"],
        dtype=float,
    )
    called = recorded["correlation"][recorded["correlation"].isin(calls.index)]
    start = (recorded["start"] - origin) / US_PER_S
    activities = recorded[["kind"]].assign(start=start, end=start + recorded["duration"] / US_PER_S)
    kinds = pd.DataFrame(
        {
            "device": kind.device,
            "stream": kind.stream,
            "kernel": kind.symbol,
            "config": kind.symbol and (kind.shape.config or "default"),
            "gpu": kind.symbol and gpu_of(kind.device),
            "communication": is_collective(kind.symbol or ""),
        }
        for kind in events.kinds
    )
    stream_waits = [call for call in events.calls if "StreamWaitEvent" in call.name]
    return Timeline(
        activities,
        kinds,
        calls.loc[called].set_axis(called.index),
        waits=[span(call.start, call.end) for call in _blocking_calls(events)],
        stream_waits=sorted(span(call.start, call.end).start for call in stream_waits),
        steps=sorted(span(start, end) for start, end in events.steps),
        lost=lost.set_axis((lost.index - origin) / US_PER_S),
        rank=rank,
        origin_s=origin / US_PER_S,
    )


def _blocking_calls(events: TraceEvents) -> list[HostCall]:
    """Select the calls that blocked the host: synchronizations and synchronous copies."""
    waiting = [call for call in events.calls if "Synchronize" in call.name]
    copies = events.activities[events.per_activity(lambda kind: kind.symbol is None)]
    ends = copies["start"] + copies["duration"]
    for correlation, end in zip(copies["correlation"], ends, strict=True):
        call = events.call_of.get(correlation)
        if call and "Memcpy" in call.name and ("Async" not in call.name or end <= call.end):
            waiting.append(call)
    return waiting


def _matches(export: Export) -> bool:
    telling_keys = (("traceEvents",), ("deviceProperties",), ("ph", "ts"))
    return any(is_json(export, *keys) for keys in telling_keys)


LAYOUTS = (Layout("pytorch", "PyTorch trace", _matches, _read),)
