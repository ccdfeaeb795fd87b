"""Find and repair the GPU records that PyTorch's profiler lost or damaged.

CUPTI and roctracer drop records when their buffers fill, write zeros for timestamps that never
arrived, and now and then write a duration that runs far past the following kernels. Every time
here is in microseconds.
"""

import math
import re
from bisect import bisect_right

import numpy as np
import pandas as pd

from evalkit._support.formatting import count
from evalkit.data.profilers._export import Export
from evalkit.data.profilers._torch_events import NO_ID, HostCall, TraceEvents

KERNEL_LAUNCH = re.compile(r"_*(?:cu|hip)\w*(?:Launch(?:Cooperative)?(?:Multi)?Kernel|GraphLaunch)")
# Older traces hold whole microseconds, so a kernel that never takes longer may show a real zero.
_SHORTEST_TIMED_US = 2.0
# A record that starts at zero, and this long before every other, has lost its start.
_LONGEST_SILENCE_US = 10e6
# Through rounding alone, a kernel may pass the start of the next by this time plus this share.
_ROUNDING_US = 1.0
_ROUNDING_SHARE = 0.05
_CLOCK_SKEW_US = 1000.0  # the most that the host's timestamps and the GPU's disagree


def drop_lost_records(events: TraceEvents, export: Export) -> pd.Series:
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

    calls = kernel_launch_calls(events)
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


def kernel_launch_calls(events: TraceEvents) -> dict[int, HostCall]:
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
        if KERNEL_LAUNCH.match(call.name) and not is_captured(call)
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


def cut_overlong_kernels(events: TraceEvents, export: Export, *, kernels_may_overlap: bool) -> None:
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
