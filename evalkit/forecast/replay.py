"""Running a schedule again with other durations for its kernels.

An activity starts after its causes: its launch, the activity before it on its stream, and any
other stream that its own was told to wait for. The host does what it did, except that it waits
for the GPU for as long as it now must. With the measured durations, this gives the measured times.
"""

from bisect import bisect_right
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from evalkit.data.timeline import Span
from evalkit.forecast.schedule import Schedule

# The usual delays between a cause and what follows, as seen in traces of data-centre GPUs. They
# matter only where a cause that was hidden behind another becomes the last one.
_LAUNCH_DELAY_S = 10e-6
_STREAM_DELAY_S = 2e-6
_RETURN_DELAY_S = 5e-6  # from the end of the awaited work to the return of the call
_CLOCK_SKEW_S = 20e-6  # between the host's timestamps and the GPU's


class _Cause(NamedTuple):
    """A moment that something had to follow, as measured and as replayed."""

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
    """The times of a schedule's activities, and of its host, given the activities' durations."""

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
        self._shifted_at = [-np.inf]  # from each of these moments, the host is later by a shift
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
        """When the host now gets to what it did at that moment."""
        return measured + self._shifts[bisect_right(self._shifted_at, measured) - 1]

    def _new_start(self, at: int) -> float:
        start = self._start[at]
        launched = self._launched[at]
        causes = [_Cause(launched, self.host_time(launched), _LAUNCH_DELAY_S)]
        previous = self._last_started(self._stream[at])
        if previous is not None:
            causes.append(self._end_of(previous, _STREAM_DELAY_S))
        is_explained = any(start <= cause.measured + cause.delay for cause in causes)
        if not is_explained or self._was_told_to_wait(previous, at):
            for stream in self._queue.keys() - {self._stream[at]}:
                other = self._last_finished(stream, start, launched)
                if other is not None:
                    causes.append(self._end_of(other, _STREAM_DELAY_S))
        return _after(causes, start)

    def _was_told_to_wait(self, previous: int | None, at: int) -> bool:
        """Whether some stream was, between these two launches. A trace does not say which."""
        since = -np.inf if previous is None else self._launched[previous]
        waits = self._schedule.stream_waits
        return bisect_right(waits, self._launched[at]) > bisect_right(waits, since)

    def _wait(self, wait: Span) -> None:
        awaited = self._awaited(wait)
        causes = [self._end_of(at, _RETURN_DELAY_S) for at in awaited]
        was_blocked = any(self._end[at] > wait.start for at in awaited)
        own_time = _RETURN_DELAY_S if was_blocked else wait.end - wait.start
        causes.append(_Cause(wait.start, self.host_time(wait.start), own_time))
        self._shifted_at.append(wait.end)
        self._shifts.append(_after(causes, wait.end) - wait.end)

    def _awaited(self, wait: Span) -> list[int]:
        """The activities that a call may have waited for. A trace does not say which.

        They are the last of each stream that was empty when it returned. If none of those kept it
        waiting, it waited for an event or for room in a queue, and so for the last to end.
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

    def _last_finished(self, stream: Hashable, by: float, launched_by: float) -> int | None:
        """The last activity of a stream to end ``by`` one moment, of those launched by another."""
        queue = self._queue[stream]
        finished = bisect_right(queue, by, hi=self._started[stream], key=self._end.__getitem__)
        finished = bisect_right(queue, launched_by, hi=finished, key=self._launched.__getitem__)
        return queue[finished - 1] if finished else None

    def _end_of(self, at: int, delay: float) -> _Cause:
        return _Cause(self._end[at], self._new_end[at], delay)


def _after(causes: list[_Cause], measured: float) -> float:
    """The new time of what followed these causes at ``measured``.

    It keeps its distance from the cause that held it up, and the usual one from the others.
    """
    last = max(causes, key=lambda cause: cause.measured + cause.delay)
    time = last.replayed + (measured - last.measured)
    for cause in causes:
        time = max(time, cause.replayed + min(cause.delay, measured - cause.measured))
    return time
