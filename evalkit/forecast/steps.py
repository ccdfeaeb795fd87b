"""A trace's steps on each GPU, split into compute, communication and idle time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalkit._support.formatting import count, seconds, share
from evalkit.data.collectives import is_collective
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.timeline import Timeline
from evalkit.forecast.boundaries import find_steps
from evalkit.forecast.replay import Replay
from evalkit.forecast.schedule import schedule_of

_PARTS = ["compute_s", "communication_s", "idle_s", "overlap_s"]
_MOSTLY_IDLE = 0.5
_HOW_FOUND = {
    "marks": "The trace marks {steps} of {times}.",
    "repeats": "The trace marks no steps. From one repeat of its kernels to the next, it has "
    "{steps} of {times}.",
    "whole": "The trace marks no steps, so all of it is taken as one, of {times}. To mark them, "
    "give the profiler a `schedule` and call its `step()`.",
}


def forecast_steps(
    timelines: Sequence[Timeline], measured: pd.DataFrame, table: pd.DataFrame
) -> tuple[pd.DataFrame | None, list[Finding]]:
    """The mean step on each traced GPU and on each GPU of ``table``, or None with no timeline.

    A GPU that was not traced gets the steps of the first that was, replayed with the table's times.
    """
    traces: dict[str, list[_Trace]] = {}
    for timeline in timelines:
        if timeline.kinds["gpu"].isin(measured["gpu"]).any():
            trace = _Trace(timeline)
            traces.setdefault(trace.gpu, []).append(trace)
    if not traces:
        return None, []

    rows = []
    findings = []
    for gpu, own in traces.items():
        steps = pd.concat([trace.steps() for trace in own])
        mean = steps["step_s"].mean()
        rows.append(_row(gpu, steps, mean, mean))
        findings.append(_found(gpu, own[0], steps["step_s"]))

    source, own = next(iter(traces.items()))
    times = measured[measured["gpu"] == source].set_index(list(WORKLOAD))["time_s"]
    for gpu, predicted in table.groupby("gpu", sort=False):
        if gpu in traces:
            continue
        by_workload = predicted.dropna(subset="source_s").set_index(list(WORKLOAD))
        middle, low, high = (
            pd.concat([trace.steps(by_workload[name] / times) for trace in own])
            for name in ("predicted_s", "low_s", "high_s")
        )
        rows.append(_row(str(gpu), middle, low["step_s"].mean(), high["step_s"].mean()))
    result = pd.DataFrame(rows)
    return result, findings + _limits(result, len(traces))


class _Trace:
    """A timeline that is ready to replay. Of several devices, it describes the busiest."""

    def __init__(self, timeline: Timeline) -> None:
        self._schedule = schedule_of(timeline)
        self.boundaries = find_steps(self._schedule)
        activities = self._schedule.activities
        self._durations = activities["end"] - activities["start"]

        is_kernel = activities["kernel"].notna()
        device = self._durations[is_kernel].groupby(activities["device"]).sum().idxmax()
        is_shown = is_kernel & (activities["device"] == device)
        collectives = list(filter(is_collective, activities["kernel"].dropna().unique()))
        self._communicates = (is_shown & activities["kernel"].isin(collectives)).to_numpy()
        self._computes = is_shown.to_numpy() & ~self._communicates
        self.gpu: str = activities.loc[is_shown, "gpu"].iloc[0]

    def steps(self, factors: pd.Series | None = None) -> pd.DataFrame:
        """The seconds of each step and of its parts, with each workload's time times its factor."""
        durations = self._durations if factors is None else self._durations * self._each(factors)
        replay = Replay(self._schedule, durations.to_numpy())
        spans = np.array(self.boundaries.spans(replay))

        def busy(chosen: np.ndarray) -> np.ndarray:
            return _busy_time(replay.start[chosen], replay.end[chosen], spans)

        step = spans[:, 1] - spans[:, 0]
        compute = busy(self._computes)
        communication = busy(self._communicates)
        either = busy(self._computes | self._communicates)
        parts = (compute, communication, step - either, compute + communication - either)
        return pd.DataFrame({"step_s": step, **dict(zip(_PARTS, parts, strict=True))}).clip(lower=0)

    def _each(self, factors: pd.Series) -> pd.Series:
        """Each activity's factor. A copy has 1, and so has a kernel that was not predicted."""
        activities = self._schedule.activities
        exact = factors.reindex(pd.MultiIndex.from_frame(activities[list(WORKLOAD)])).to_numpy()
        # Counters from another file can split a workload, and so change its config.
        of_kernel = activities["kernel"].map(factors.groupby("kernel").median())
        return pd.Series(exact).fillna(of_kernel.astype(float)).fillna(1.0)


def _busy_time(starts: np.ndarray, ends: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The seconds of each span in which at least one of the activities runs."""
    if not len(starts):
        return np.zeros(len(spans))
    order = np.argsort(starts)
    ends = np.maximum.accumulate(ends[order])
    # Each is cut to the part that no earlier one covers, so that the parts add up.
    starts = np.maximum(starts[order], np.concatenate([[-np.inf], ends[:-1]]))
    by_end = np.cumsum(ends - starts)
    moments = np.column_stack([starts, ends]).ravel()
    so_far = np.column_stack([by_end - (ends - starts), by_end]).ravel()
    return np.interp(spans[:, 1], moments, so_far) - np.interp(spans[:, 0], moments, so_far)


def _row(gpu: str, steps: pd.DataFrame, low_s: float, high_s: float) -> dict[str, object]:
    mean = steps.mean()
    step_s = mean["step_s"]
    ends = {"low_s": min(low_s, step_s), "high_s": max(high_s, step_s)}
    return {"gpu": gpu, "step_s": step_s, **ends, **mean[_PARTS], "steps": len(steps)}


def _found(gpu: str, trace: _Trace, times: pd.Series) -> Finding:
    extremes = dict.fromkeys(seconds(time, plain=True) for time in (times.min(), times.max()))
    return Finding.of(
        "steps",
        _HOW_FOUND[trace.boundaries.found_by],
        gpu=gpu,
        steps=count(len(times), "step"),
        times=" to ".join(extremes),
    )


def _limits(steps: pd.DataFrame, traced: int) -> list[Finding]:
    findings = []
    if len(steps) > traced:
        wording = "Only compute is moved. Communication, copies and host time are kept as measured."
        findings.append(Finding.of("kept-as-measured", wording))
    idle = steps["idle_s"][0] / steps["step_s"][0] if steps["step_s"][0] else 0.0
    if idle > _MOSTLY_IDLE:
        wording = (
            "The {gpu} is idle for {idle} of a step, so the host limits it, and a faster GPU gains "
            "little. Profiling slows the host too, most of all with `with_stack=True`."
        )
        gpu = steps["gpu"][0]
        findings.append(Finding.of("host-limited", wording, "warning", gpu=gpu, idle=share(idle)))
    return findings
