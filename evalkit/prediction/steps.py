"""Predict a traced program's step on other GPUs, and say what limits it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.formatting import count, seconds, share
from evalkit._support.frames import column
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.timeline import Timeline
from evalkit.prediction.replay import Run, replay, schedule_of
from evalkit.prediction.step_boundaries import atypical_steps, find_steps

_PARTS = ["compute_s", "communication_s", "idle_s", "overlap_s"]
_COLUMNS = [
    *("gpu", "step_s", "low_s", "high_s", *_PARTS, "steps"),
    *("limit", "compute_low_s", "compute_high_s"),
]
# If every step lost records, one that lost at most this share of its kernels can still be replayed.
_TOLERATED_LOSS = 0.05
# To find the critical path, each class of activity in turn is shortened by this share.
_NUDGE = 1e-3

LIMIT_PHRASES = {
    "compute": "compute limits",
    "communication": "communication limits",
    "copies": "memory copies limit",
    "host": "the host limits",
}
_HOW_FOUND = {
    "marks": "The trace marks {steps}",
    "repeats": "The trace marks no steps. From one repeat of its kernels to the next, it has "
    "{steps}",
    "whole": "The trace marks no steps (the profiler's `schedule` and `step()` do that), so all of "
    "it is taken as {steps}",
}
_WHY_SET_ASIDE = {
    "incomplete": "as incomplete: the profiler lost kernel records",
    "warm-up": "as warm-up: every later step is far shorter",
    "stall": "as a stall: the GPU waited, and in no other step",
    "fragment": "as a fragment: profiling ended within it",
}
_LIMIT_ADVICE = {
    "host": "Profiling slows the host too, most of all with `with_stack=True`.",
    "communication": "It includes waiting for other ranks, and another network will change it.",
    "copies": "Another link to the host will change them.",
}


def forecast_steps(
    timelines: Sequence[Timeline], measured: pd.DataFrame, table: pd.DataFrame
) -> tuple[pd.DataFrame | None, list[Finding]]:
    """Give the typical step on each traced GPU and on each GPU of ``table``.

    Parameters
    ----------
    timelines
        One for each trace. With none, there are no steps and the result is None.
    measured
        The measured time of each workload.
    table
        The predicted time and interval of each workload on each target. A target that was not
        traced gets the first traced GPU's steps, replayed with these times. If it lacks a time,
        it gets no step.
    """
    ranks_on = _ranks_by_gpu(timelines, measured)
    if not ranks_on:
        return None, []

    traced: dict[str, _Steps] = {}
    findings = []
    for gpu, ranks in ranks_on.items():
        candidates = {rank: _Steps(own) for rank, own in ranks.items()}
        # The other ranks' collectives include their wait for this one, which is not the network's.
        rank = min(candidates, key=lambda rank: candidates[rank].waiting())
        traced[gpu] = candidates[rank]
        findings += traced[gpu].findings(gpu)
        if len(ranks) > 1:
            findings.append(_ranks_finding(ranks, rank, traced[gpu].found))
    rows = [{"gpu": gpu, **steps.measured_row()} for gpu, steps in traced.items()]

    source, steps = next(iter(traced.items()))
    times = measured[measured["gpu"] == source].set_index(list(WORKLOAD))["time_s"]
    for target, predicted in table[~table["gpu"].isin(traced)].groupby("gpu", sort=False):
        by_workload = predicted.dropna(subset="source_s").set_index(list(WORKLOAD))
        ends = by_workload[["predicted_s", "low_s", "high_s"]]
        if steps.is_damaged or ends.isna().any(axis=None):
            rows.append({"gpu": target, "steps": steps.used})
        else:
            rows.append({"gpu": target, **steps.predicted_row(ends.div(times, axis=0))})
    result = pd.DataFrame(rows)
    if len(result) > len(traced) and not steps.is_damaged:
        wording = "Only compute is moved. Communication, copies and host time are kept as measured."
        findings.append(Finding.of("kept-as-measured", wording))
    return result.reindex(columns=_COLUMNS), _limit_findings(result) + findings


def per_rank(measured: pd.DataFrame, timelines: Sequence[Timeline]) -> pd.DataFrame:
    """Divide launch counts and total times by the number of ranks, so that they are one GPU's."""
    ranks = {gpu: len(own) for gpu, own in _ranks_by_gpu(timelines, measured).items()}
    if max(ranks.values(), default=1) == 1:
        return measured
    divisor = measured["gpu"].map(ranks).astype(float).fillna(1)
    sums = measured.columns.intersection(["launches", "total_time_s"])
    return measured.assign(**{name: measured[name] / divisor for name in sums})


def _ranks_by_gpu(
    timelines: Sequence[Timeline], measured: pd.DataFrame
) -> dict[str, dict[str, list[Timeline]]]:
    """Group the traces by their GPU's name and then by their process, each in order of time.

    Traces of one rank are successive parts of one run, unless they ran side by side on different
    devices, as the replicas of a server do.
    """
    by_rank: dict[tuple[str, int | None], list[tuple[str, Timeline]]] = defaultdict(list)
    for timeline in timelines:
        if timeline.kinds["gpu"].isin(measured["gpu"]).any():
            device, gpu = timeline.busiest_device()
            by_rank[gpu, timeline.rank].append((device, timeline))

    grouped: dict[str, dict[str, list[Timeline]]] = defaultdict(lambda: defaultdict(list))
    for (gpu, rank), traces in by_rank.items():
        traces.sort(key=lambda trace: trace[1].origin_s)
        is_concurrent = any(
            later.origin_s - earlier.origin_s < earlier.activities["end"].max()
            for (_, earlier), (_, later) in pairwise(traces)
        )
        for device, timeline in traces:
            names = [] if rank is None else [f"rank {rank}"]
            if is_concurrent and len({device for device, _ in traces}) > 1:
                names.append(f"device {device}")
            grouped[gpu][" on ".join(names) or "the trace without a rank"].append(timeline)
    return grouped


class _Trace:
    """One timeline, ready to replay. If it has several devices, the parts are the busiest one's.

    ``classes`` has a mask over the activities for compute, for communication and for copies.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._schedule = schedule_of(timeline)
        self._lost = timeline.lost.sort_index()
        self._activities = activities = self._schedule.activities
        self.boundaries = find_steps(activities, timeline.steps, timeline.lost)
        self.measured_durations = (activities["end"] - activities["start"]).to_numpy()

        is_kernel = activities["kernel"].notna().to_numpy()
        communicates = activities["communication"].to_numpy(bool)
        self.classes = {
            "compute": is_kernel & ~communicates,
            "communication": communicates,
            "copies": ~is_kernel,
        }
        self._is_shown = (activities["device"] == timeline.busiest_device()[0]).to_numpy()

    def measured_steps(self) -> pd.DataFrame:
        """Describe each step as measured: its times, its ``launches`` and their ``workloads``.

        ``lost`` is the ratio of its lost kernels to its recorded ones, at most 1.
        """
        activities = self._activities
        steps = self._times(Run(activities["start"].to_numpy(), activities["end"].to_numpy()))
        kernels = activities.dropna(subset="kernel").sort_values("launched")
        workloads = (kernels["kernel"] + " " + kernels["config"]).to_numpy()
        windows = self.boundaries.windows
        recorded = np.searchsorted(kernels["launched"], windows)
        launches = recorded[:, 1] - recorded[:, 0]
        lost = np.array(
            [self._lost.iloc[a:b].sum() for a, b in np.searchsorted(self._lost.index, windows)]
        )
        return steps.assign(
            launches=launches,
            workloads=[frozenset(workloads[a:b]) for a, b in recorded],
            lost=np.minimum(lost / np.maximum(launches, 1), 1),
        )

    def replayed_steps(self, durations: np.ndarray) -> pd.DataFrame:
        """Give the seconds of each step and of its parts, if the activities take ``durations``."""
        return self._times(replay(self._schedule, durations))

    def scaled_durations(self, factors: pd.Series) -> np.ndarray:
        """Multiply each compute kernel's duration by its workload's factor."""
        activities = self._activities
        exact = factors.reindex(pd.MultiIndex.from_frame(activities[list(WORKLOAD)])).to_numpy()
        # Counters from another file can split a workload, and so change its config.
        of_kernel = activities["kernel"].map(factors.groupby("kernel").median())
        each = pd.Series(exact).fillna(of_kernel.astype(float)).fillna(1.0)
        return self.measured_durations * np.where(self.classes["compute"], each, 1.0)

    def _times(self, run: Run) -> pd.DataFrame:
        spans = self.boundaries.spans(self._activities, run)

        def busy(chosen: np.ndarray) -> np.ndarray:
            chosen = chosen & self._is_shown
            return _busy_time(run.start[chosen], run.end[chosen], spans)

        step = spans[:, 1] - spans[:, 0]
        compute = busy(self.classes["compute"])
        communication = busy(self.classes["communication"])
        either = busy(~self.classes["copies"])
        parts = (compute, communication, step - either, compute + communication - either)
        return pd.DataFrame({"step_s": step, **dict(zip(_PARTS, parts, strict=True))}).clip(lower=0)


def _busy_time(starts: np.ndarray, ends: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the seconds of each span in which at least one of the activities runs."""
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


class _Steps:
    """The typical steps of one process, from one or more traces of it.

    Attributes
    ----------
    found, used
        How many steps the traces have, and how many remain once the others are set aside.
    is_damaged
        Whether every step lost so many kernel records that none can be replayed.
    """

    def __init__(self, timelines: list[Timeline]) -> None:
        traces = [_Trace(timeline) for timeline in timelines]
        self._found_by = traces[0].boundaries.found_by
        each = [trace.measured_steps().assign(trace=at) for at, trace in enumerate(traces)]
        steps = pd.concat(each, ignore_index=True)

        least_lost = steps["lost"].min()
        self.is_damaged = bool(least_lost > _TOLERATED_LOSS)
        is_complete = self.is_damaged | (steps["lost"] <= (_TOLERATED_LOSS if least_lost else 0))
        reason = atypical_steps(steps[is_complete]).reindex(steps.index)
        steps["reason"] = reason.where(is_complete, "incomplete")
        self._set_aside = steps.dropna(subset="reason")

        self._traces = []
        for trace, (_, own) in zip(traces, steps.groupby("trace"), strict=True):
            trace.boundaries = trace.boundaries.select(own["reason"].isna().to_numpy())
            if len(trace.boundaries.windows):
                self._traces.append(trace)
        self._measured = pd.concat([trace.measured_steps() for trace in self._traces])
        self.found = len(steps)
        self.used = len(self._measured)

    def waiting(self) -> tuple[bool, float, float]:
        """Give a sort key that puts first the slowest rank, which spends least in collectives."""
        mean = self._measured[_PARTS].mean().round(9)
        return self.is_damaged, mean["communication_s"], -mean["compute_s"]

    def measured_row(self) -> dict[str, object]:
        """Describe the mean step as it was measured."""
        mean = self._measured[["step_s", *_PARTS]].mean()
        row = {**mean, "low_s": mean["step_s"], "high_s": mean["step_s"], "steps": self.used}
        if self.is_damaged:
            return row | dict.fromkeys(_PARTS, np.nan)
        return row | self._limit([trace.measured_durations for trace in self._traces], mean)

    def predicted_row(self, factors: pd.DataFrame) -> dict[str, object]:
        """Describe the mean step with each workload's time multiplied by its factor.

        ``factors`` has a column for the prediction, then one for each end of its interval. The
        step gets an interval only where compute, which alone was predicted, limits it.
        """
        durations = [
            [trace.scaled_durations(factor) for trace in self._traces]
            for _, factor in factors.items()
        ]
        middle, low, high = map(self._mean_step, durations)
        row = {**middle, "steps": self.used, **self._limit(durations[0], middle)}
        row["compute_low_s"] = min(low["compute_s"], middle["compute_s"])
        row["compute_high_s"] = max(high["compute_s"], middle["compute_s"])
        if row["limit"] == "compute":
            row["low_s"] = min(low["step_s"], middle["step_s"])
            row["high_s"] = max(high["step_s"], middle["step_s"])
        return row

    def _mean_step(self, durations: list[np.ndarray]) -> pd.Series:
        pairs = zip(self._traces, durations, strict=True)
        return pd.concat([trace.replayed_steps(own) for trace, own in pairs]).mean()

    def _limit(self, durations: list[np.ndarray], mean: pd.Series) -> dict[str, Any]:
        """Find what takes the largest share of the step's critical path, and that share.

        A class of activity is on the path for as long as shortening it shortens the step. What no
        class explains is the host's own time and the gaps between launches.
        """
        on_path = {}
        for name in self._traces[0].classes:
            if any(trace.classes[name].any() for trace in self._traces):
                pairs = zip(self._traces, durations, strict=True)
                nudged = [own * (1 - _NUDGE * trace.classes[name]) for trace, own in pairs]
                on_path[name] = (mean["step_s"] - self._mean_step(nudged)["step_s"]) / _NUDGE
        on_path["host"] = mean["step_s"] - sum(on_path.values())
        limit = max(on_path, key=on_path.__getitem__)
        # A host that keeps pace with a GPU full of collectives is polling for them, as DeepEP's
        # does, and a trace records no call for that.
        exposed = mean["communication_s"] - mean["overlap_s"]
        if limit == "host" and exposed > mean["step_s"] / 2:
            limit, on_path["communication"] = "communication", exposed
        fraction = on_path[limit] / mean["step_s"] if mean["step_s"] else 1.0
        return {"limit": limit, "limit_share": min(round(fraction, 6), 1.0)}

    def findings(self, gpu: str) -> list[Finding]:
        """Say how the steps were found, and which were set aside."""
        times = _time_range(self._measured["step_s"])
        ending = (
            ". The table shows {used} of {times}." if self.found > self.used else " of {times}."
        )
        wording = _HOW_FOUND[self._found_by] + ending
        used = count(self.used, "step")
        steps = count(self.found, "step")
        findings = [Finding.of("steps", wording, gpu=gpu, steps=steps, used=used, times=times)]
        for reason, aside in self._set_aside.groupby("reason", sort=False):
            finding = Finding.of(
                f"{reason}-steps",
                "{steps} of {times} {verb} set aside {why}.",
                "warning",
                steps=count(len(aside), "step"),
                verb="is" if len(aside) == 1 else "are",
                times=_time_range(aside["step_s"]),
                why=_WHY_SET_ASIDE[str(reason)],
            )
            findings.append(finding)
        if self.is_damaged:
            wording = (
                "Every step on the {gpu} lost kernel records, whose time would pass for the "
                "host's, so no step is predicted from it. Profile again, with fewer steps."
            )
            findings.append(Finding.of("no-complete-step", wording, "warning", gpu=gpu))
        return findings


def _time_range(times: pd.Series) -> str:
    return " to ".join(dict.fromkeys(seconds(t, plain=True) for t in (times.min(), times.max())))


def _ranks_finding(ranks: dict[str, list[Timeline]], shown: str, steps: int) -> Finding:
    """Say how many ranks were traced, and that the step in the table is that of ``shown``."""
    kernel_times = [sum(timeline.kernel_time_s() for timeline in own) for own in ranks.values()]
    return Finding.of(
        "ranks",
        "The traces hold {steps} on {ranks} ranks, whose kernels take {times} per GPU. Totals are "
        "the mean for one GPU. The step is that of {shown}, which waits least for the others.",
        steps=count(steps, "step"),
        ranks=len(ranks),
        times=_time_range(pd.Series(kernel_times)),
        shown=shown,
    )


def _limit_findings(steps: pd.DataFrame) -> list[Finding]:
    """Warn of the GPUs on which something that is not predicted limits the step."""
    findings = []
    for limit, advice in _LIMIT_ADVICE.items():
        limited = steps[column(steps, "limit") == limit]
        if not limited.empty:
            finding = Finding.of(
                f"{limit}-limited",
                "On {gpus}, {subject} the step ({share} of its critical path on {gpu}). That time "
                "is kept as measured, so a faster GPU gains little.",
                "warning",
                advice=advice,
                gpus=list(limited["gpu"]),
                subject=LIMIT_PHRASES[limit],
                share=share(limited["limit_share"].iloc[0]),
                gpu=limited["gpu"].iloc[0],
            )
            findings.append(finding)
    return findings
