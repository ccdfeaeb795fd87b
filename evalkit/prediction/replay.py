"""Replay a trace with other durations for its kernels.

``schedule_of`` first fills in what a trace does not record about the host. ``replay`` then starts
each activity (a kernel or a copy) after its dependencies: its launch call, the activity ahead of
it on its stream, and any other stream that its own was told to wait for. The host keeps its own
pace, except that each of its blocking calls lasts as long as the GPU now needs. With the measured
durations, a replay gives the measured times.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit.data.timeline import Span, Timeline

# CUDA holds about a thousand launches. With this many pending, a launch waits for room.
_FULL_QUEUE = 500
# In a trace without runtime calls, the GPU is taken to have waited for a launch if it stood idle
# for longer than both this time and this share of its last activity.
_SHORTEST_PAUSE_S = 10e-6
_PAUSE_SHARE = 0.1
# In such a trace, the host is taken to have waited for the GPU at the end of a step if it launched
# nothing in this last share of the step, and the GPU finished within it.
_END_OF_STEP = 0.1

# Typical delays after a dependency, as seen in traces of data-centre GPUs. They matter only where
# a dependency that had slack in the trace becomes the binding one in the replay.
_LAUNCH_DELAY_S = 10e-6
_STREAM_DELAY_S = 2e-6
_RETURN_DELAY_S = 5e-6  # from the end of the awaited work to the return of the call
_CLOCK_SKEW_S = 20e-6  # between the host's timestamps and the GPU's


@dataclass(frozen=True)
class Schedule:
    """A timeline that is ready to replay.

    Attributes
    ----------
    activities
        The timeline's activities, kinds and calls as one table, in order of ``start``. Every row
        has a ``launched`` time, which is inferred where its call was not recorded.
    waits
        The spans in which the whole host was blocked by the GPU.
    stream_waits
        The times of the calls that made one stream wait for another.
    """

    activities: pd.DataFrame
    waits: list[Span]
    stream_waits: list[float]


def schedule_of(timeline: Timeline) -> Schedule:
    """Prepare a timeline for replay, inferring the launches and waits that it does not record."""
    activities = timeline.activities.join(timeline.kinds, on="kind").join(timeline.calls)
    activities = _without_stream_overlap(activities.sort_values("start", kind="stable"))
    waits = timeline.waits
    if timeline.calls.empty:
        activities["launched"] = _guessed_launches(activities, timeline.steps)
        waits = waits or _waits_at_ends_of_steps(activities, timeline.steps)
    else:
        activities["launched"] = _filled_launches(activities)
    waits = _whole_host_waits(waits, activities) + _full_queue_waits(activities)
    return Schedule(activities, waits, timeline.stream_waits)


def _without_stream_overlap(activities: pd.DataFrame) -> pd.DataFrame:
    """Start each activity no earlier than the end of those ahead of it on its stream.

    With programmatic dependent launch a kernel starts early and waits. That wait is the earlier
    kernel's time, and must not be scaled twice.
    """
    streams = [activities["device"], activities["stream"]]
    end = activities["end"].groupby(streams).cummax()
    start = np.fmax(activities["start"], end.groupby(streams).shift())
    trimmed = activities.assign(start=start, end=end)
    return trimmed.sort_values("start", kind="stable", ignore_index=True)


def _filled_launches(activities: pd.DataFrame) -> pd.Series:
    """Fill in the launch times that are missing from a trace that has runtime calls.

    An activity without a call was launched with the one ahead of it on its stream, or else before
    the trace began.
    """
    launched = activities.groupby(["device", "stream"])["launched"].ffill()
    before_all = min(activities["launched"].min(), activities["start"].min()) - 1
    return launched.fillna(before_all)


def _guessed_launches(activities: pd.DataFrame, steps: list[Span]) -> pd.Series:
    """Infer the launch times of a trace that has no runtime calls.

    An activity that follows a pause was launched as it started. One that follows another directly
    was already queued, so it is given that one's launch time.
    """
    start = activities["start"]
    end = activities["end"]
    pause = start - end.cummax().shift()
    longest_delay = np.maximum(_SHORTEST_PAUSE_S, _PAUSE_SHARE * (end - start).shift())
    launched = start.where(~(pause <= longest_delay)).ffill()
    step_starts = np.array([-np.inf, *(step.start for step in steps)])
    return np.maximum(launched, step_starts[np.searchsorted(step_starts, start, "right") - 1])


def _waits_at_ends_of_steps(activities: pd.DataFrame, steps: list[Span]) -> list[Span]:
    """Infer where the host synchronized at a step's end, in a trace that has no runtime calls."""
    waits = []
    for step in steps:
        own = activities[activities["launched"].between(step.start, step.end, inclusive="left")]
        last_launch = own["launched"].max()
        finish = own["end"].max()
        margin = _END_OF_STEP * (step.end - step.start)
        if last_launch < step.end - margin <= finish <= step.end + _SHORTEST_PAUSE_S:
            waits.append(Span(last_launch, step.end))
    return waits


def _whole_host_waits(waits: list[Span], activities: pd.DataFrame) -> list[Span]:
    """Keep the waits that blocked the whole host: no other thread launched anything meanwhile."""
    launches = np.sort(activities["launched"])
    return [
        wait
        for wait in waits
        if np.searchsorted(launches, wait.end) <= np.searchsorted(launches, wait.start, "right")
    ]


def _full_queue_waits(activities: pd.DataFrame) -> list[Span]:
    """Find the launch calls that blocked because the GPU's queue was full."""
    calls = activities[["launched", "returned"]].dropna().drop_duplicates()
    launched_before = np.searchsorted(np.sort(activities["launched"]), calls["launched"])
    ended_before = np.searchsorted(np.sort(activities["end"]), calls["launched"])
    blocked = calls[launched_before - ended_before >= _FULL_QUEUE]
    return [Span(*call) for call in blocked.itertuples(index=False)]


class _Dependency(NamedTuple):
    """A moment that an event had to wait for, as measured and as replayed.

    ``delay`` is the typical time from that moment to the event.
    """

    measured: float
    replayed: float
    delay: float


class Run(NamedTuple):
    """When each activity of a schedule starts and ends, as measured or as replayed.

    ``host_time`` maps a measured moment on the host to the same point of the program in this run.
    """

    start: np.ndarray
    end: np.ndarray
    host_time: Callable[[float], float] = float


def replay(schedule: Schedule, durations: np.ndarray) -> Run:
    """Run a schedule again, with these durations in seconds for its activities."""
    replayed = _Replay(schedule, durations)
    return Run(replayed.end - durations, replayed.end, replayed.host_time)


class _Replay:
    """The state of one replay. Activities are named by their position in the schedule."""

    def __init__(self, schedule: Schedule, durations: np.ndarray) -> None:
        activities = schedule.activities
        self._schedule = schedule
        self._start = activities["start"].tolist()
        self._end = activities["end"].tolist()
        self._launched = np.minimum(activities["launched"], activities["start"]).tolist()
        self._stream = list(zip(activities["device"], activities["stream"], strict=True))
        self._queue: dict[Hashable, list[int]] = {}
        for at, stream in enumerate(self._stream):
            self._queue.setdefault(stream, []).append(at)
        self._started = dict.fromkeys(self._queue, 0)  # how many of each stream's are replayed
        # From each moment in `_shifted_at`, the host runs later than measured by that shift.
        self._shifted_at = [-np.inf]
        self._shifts = [0.0]
        self._new_end = [np.nan] * len(activities)

        waits = sorted(schedule.waits, key=lambda wait: wait.end, reverse=True)
        for at, duration in enumerate(durations.tolist()):
            while waits and waits[-1].end <= self._start[at]:
                self._wait(waits.pop())
            self._new_end[at] = self._new_start(at) + duration
            self._started[self._stream[at]] += 1
        while waits:
            self._wait(waits.pop())
        self.end = np.array(self._new_end)

    def host_time(self, measured: float) -> float:
        """Return when the replayed host reaches the point at which it was at ``measured``."""
        return measured + self._shifts[bisect_right(self._shifted_at, measured) - 1]

    def _new_start(self, at: int) -> float:
        """Return when an activity starts, given that all earlier ones are replayed."""
        start = self._start[at]
        launched = self._launched[at]
        dependencies = [_Dependency(launched, self.host_time(launched), _LAUNCH_DELAY_S)]
        previous = self._last_started(self._stream[at])
        if previous is not None:
            dependencies.append(self._end_of(previous, _STREAM_DELAY_S))
        is_explained = any(
            start <= dependency.measured + dependency.delay for dependency in dependencies
        )
        if not is_explained or self._was_told_to_wait(previous, at):
            for stream in self._queue.keys() - {self._stream[at]}:
                other = self._last_finished(stream, start, launched)
                if other is not None:
                    dependencies.append(self._end_of(other, _STREAM_DELAY_S))
        return _replayed_time(dependencies, start)

    def _was_told_to_wait(self, previous: int | None, at: int) -> bool:
        """Tell whether a stream was made to wait between the launches of these two activities.

        A trace does not say which stream, so it may have been theirs.
        """
        since = -np.inf if previous is None else self._launched[previous]
        waits = self._schedule.stream_waits
        return bisect_right(waits, self._launched[at]) > bisect_right(waits, since)

    def _wait(self, wait: Span) -> None:
        """Replay a blocking call, and shift all that the host does after it."""
        awaited = self._awaited(wait)
        dependencies = [self._end_of(at, _RETURN_DELAY_S) for at in awaited]
        was_blocked = any(self._end[at] > wait.start for at in awaited)
        own_time = _RETURN_DELAY_S if was_blocked else wait.end - wait.start
        dependencies.append(_Dependency(wait.start, self.host_time(wait.start), own_time))
        self._shifted_at.append(wait.end)
        self._shifts.append(_replayed_time(dependencies, wait.end) - wait.end)

    def _awaited(self, wait: Span) -> list[int]:
        """Infer the activities that a blocking call waited for, which a trace does not record.

        They are the last activity of each stream that was empty when the call returned. If all of
        those had ended before the call began, it waited for an event or for room in a queue, and
        so for the last activity that ended while it was blocked.
        """
        drained: list[int] = []
        busy: list[int] = []
        for stream, queue in self._queue.items():
            last = self._last_finished(stream, wait.end + _CLOCK_SKEW_S, wait.end)
            if last is None:
                continue
            following = bisect_right(queue, last)
            is_busy = following < len(queue) and self._launched[queue[following]] < wait.start
            if is_busy:
                last = self._last_finished(stream, wait.end, wait.end)
            if last is not None:
                (busy if is_busy else drained).append(last)
        ended_meanwhile = [at for at in busy if self._end[at] > wait.start]
        if not ended_meanwhile or any(self._end[at] > wait.start for at in drained):
            return drained
        return [*drained, max(ended_meanwhile, key=self._end.__getitem__)]

    def _last_started(self, stream: Hashable) -> int | None:
        started = self._started[stream]
        return self._queue[stream][started - 1] if started else None

    def _last_finished(self, stream: Hashable, ended_by: float, launched_by: float) -> int | None:
        """Find a stream's last activity that was launched and ended by the given times."""
        queue = self._queue[stream]
        started = self._started[stream]
        finished = bisect_right(queue, ended_by, hi=started, key=self._end.__getitem__)
        finished = bisect_right(queue, launched_by, hi=finished, key=self._launched.__getitem__)
        return queue[finished - 1] if finished else None

    def _end_of(self, at: int, delay: float) -> _Dependency:
        return _Dependency(self._end[at], self._new_end[at], delay)


def _replayed_time(dependencies: list[_Dependency], measured: float) -> float:
    """Return the replayed time of an event that happened at ``measured``.

    It keeps its measured distance from the dependency that bound it, and stays at least the
    typical delay behind each of the others.
    """
    last = max(dependencies, key=lambda dependency: dependency.measured + dependency.delay)
    time = last.replayed + (measured - last.measured)
    for dependency in dependencies:
        time = max(
            time, dependency.replayed + min(dependency.delay, measured - dependency.measured)
        )
    return time
