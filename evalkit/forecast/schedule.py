"""A timeline made ready to replay, with what a trace does not say outright about the host."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit.data.timeline import Span, Timeline

# CUDA holds about a thousand launches. With this many pending, a launch waits for room.
_FULL_QUEUE = 500
# Where no launch was recorded, the GPU waited for the host if it stood idle for longer than both
# this time and this share of its last activity.
_SHORTEST_PAUSE_S = 10e-6
_PAUSE_SHARE = 0.1
# Where no call was recorded, the host waited for the GPU if it had launched everything this share
# of a step before the step's end, and the GPU finished within that share of the end.
_END_OF_STEP = 0.1


@dataclass(frozen=True)
class Schedule:
    """A ``Timeline`` as one table, in order of ``start``, in which every activity was launched.

    ``waits`` are all that held up the whole host.
    """

    activities: pd.DataFrame
    waits: list[Span]
    stream_waits: list[float]
    steps: list[Span]


def schedule_of(timeline: Timeline) -> Schedule:
    """The timeline, with the launches and waits that it lacks filled in."""
    activities = timeline.activities.join(timeline.kinds, on="kind").join(timeline.calls)
    activities = _one_at_a_time(activities.sort_values("start", kind="stable"))
    waits = timeline.waits
    if timeline.calls.empty:
        activities["launched"] = _guessed_launches(activities, timeline.steps)
        waits = waits or _waits_at_ends_of_steps(activities, timeline.steps)
    else:
        activities["launched"] = _filled_launches(activities)
    waits = _of_the_whole_host(waits, activities) + _waits_for_room(activities)
    return Schedule(activities, waits, timeline.stream_waits, timeline.steps)


def _one_at_a_time(activities: pd.DataFrame) -> pd.DataFrame:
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
    """An activity without a call went with the one before it, or before the trace began."""
    launched = activities.groupby(["device", "stream"])["launched"].ffill()
    before_all = min(activities["launched"].min(), activities["start"].min()) - 1
    return launched.fillna(before_all)


def _guessed_launches(activities: pd.DataFrame, steps: list[Span]) -> pd.Series:
    """An activity was launched as it started if the GPU had paused, and with the last if not."""
    start = activities["start"]
    end = activities["end"]
    pause = start - end.cummax().shift()
    longest_delay = np.maximum(_SHORTEST_PAUSE_S, _PAUSE_SHARE * (end - start).shift())
    launched = start.where(~(pause <= longest_delay)).ffill()
    step_starts = np.array([-np.inf, *(step.start for step in steps)])
    return np.maximum(launched, step_starts[np.searchsorted(step_starts, start, "right") - 1])


def _waits_at_ends_of_steps(activities: pd.DataFrame, steps: list[Span]) -> list[Span]:
    waits = []
    for step in steps:
        own = activities[activities["launched"].between(step.start, step.end, inclusive="left")]
        last_launch = own["launched"].max()
        finish = own["end"].max()
        margin = _END_OF_STEP * (step.end - step.start)
        if last_launch < step.end - margin <= finish <= step.end + _SHORTEST_PAUSE_S:
            waits.append(Span(last_launch, step.end))
    return waits


def _of_the_whole_host(waits: list[Span], activities: pd.DataFrame) -> list[Span]:
    """The waits during which no other thread launched anything."""
    launches = np.sort(activities["launched"])
    return [
        wait
        for wait in waits
        if np.searchsorted(launches, wait.end) <= np.searchsorted(launches, wait.start, "right")
    ]


def _waits_for_room(activities: pd.DataFrame) -> list[Span]:
    """The launching calls that found the queue full."""
    calls = activities[["launched", "returned"]].dropna().drop_duplicates()
    launched_before = np.searchsorted(np.sort(activities["launched"]), calls["launched"])
    ended_before = np.searchsorted(np.sort(activities["end"]), calls["launched"])
    blocked = calls[launched_before - ended_before >= _FULL_QUEUE]
    return [Span(*call) for call in blocked.itertuples(index=False)]
