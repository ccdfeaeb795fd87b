"""Find where a trace's steps begin and end, and which of them are not typical."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from evalkit.data.timeline import Span
from evalkit.prediction.replay import Run

# If the GPU falls behind by more than this share of the marked steps, the marks time only the host.
_FALLING_BEHIND = 0.2
# A first step is a warm-up if it takes this many times as long as every later step.
_WARM_UP_RATIO = 1.5
# Any other step is a stall if it takes this many times as long as every other.
_STALL_RATIO = 3.0
# A step repeats another's work if it runs this share of the other's workloads.
_SAME_WORK = 0.9
# A last step is a fragment if it has less than this share of the usual launches and time.
_FRAGMENT = 0.1


@dataclass(frozen=True)
class StepBoundaries:
    """The steps of one trace.

    Attributes
    ----------
    found_by
        ``marks`` for the profiler's own steps, ``repeats`` for the repeats of a sequence of
        kernels, and ``whole`` where all of the trace is one step.
    windows
        A row for each step, with the measured host times between which it launched its work.
    first_kernels
        For ``repeats``: a row for each step, with the positions of its first kernel and the next's.
    """

    found_by: Literal["marks", "repeats", "whole"]
    windows: np.ndarray
    first_kernels: np.ndarray | None = None

    def select(self, keep: np.ndarray) -> "StepBoundaries":
        """Keep only the steps for which ``keep`` is true."""
        first_kernels = None if self.first_kernels is None else self.first_kernels[keep]
        return replace(self, windows=self.windows[keep], first_kernels=first_kernels)

    def spans(self, activities: pd.DataFrame, run: Run) -> np.ndarray:
        """Return a row for each step, with its start and end in ``run``."""
        if self.first_kernels is not None:
            return run.start[self.first_kernels]
        if self.found_by == "whole":
            return np.array([[run.start.min(), run.end.max()]])
        return _marked_spans(self.windows, activities, run)


def find_steps(activities: pd.DataFrame, marks: list[Span], lost: pd.Series) -> StepBoundaries:
    """Take the steps that the program marked, or else the repeats of its kernels, or else all.

    A mark in which nothing was launched is no step. ``lost`` is the timeline's.
    """
    launches = np.sort(np.concatenate([activities["launched"], lost.index]))
    windows = np.array(marks).reshape(-1, 2)
    has_launches = np.diff(np.searchsorted(launches, windows))[:, 0] > 0
    if has_launches.any():
        return StepBoundaries("marks", windows[has_launches])

    kernels = activities.dropna(subset="kernel").sort_values("launched", kind="stable")
    sequence = kernels.groupby(["kernel", "config"], sort=False).ngroup().to_numpy()
    firsts = kernels.index[:: _period(sequence)].to_numpy()
    launched = activities["launched"].to_numpy()
    if len(firsts) == 1:
        window = [launched.min(), np.nextafter(launched.max(), np.inf)]
        return StepBoundaries("whole", np.array([window]))
    first_kernels = np.column_stack([firsts[:-1], firsts[1:]])
    return StepBoundaries("repeats", launched[first_kernels], first_kernels)


def _marked_spans(marks: np.ndarray, activities: pd.DataFrame, run: Run) -> np.ndarray:
    """Time each step from mark to mark on the host, plus any new backlog on the GPU."""
    by_launch = np.argsort(activities["launched"].to_numpy(), kind="stable")
    launched_before = np.searchsorted(activities["launched"].to_numpy()[by_launch], marks)

    def drained(ends: np.ndarray) -> np.ndarray:
        """Return for each mark when the GPU has finished all that was launched before it."""
        latest = np.concatenate([[-np.inf], np.maximum.accumulate(ends[by_launch])])
        return latest[launched_before]

    backlog = np.maximum(drained(activities["end"].to_numpy()) - marks, 0)
    if backlog[-1, 1] - backlog[0, 0] > _FALLING_BEHIND * np.diff(marks).sum():
        backlog[:] = 0
    return np.maximum(np.vectorize(run.host_time)(marks), drained(run.end) - backlog)


def _period(sequence: np.ndarray) -> int:
    """Return the length of the shortest part that makes the whole sequence when repeated.

    One kernel alone is no step: its launches may run side by side.
    """
    length = len(sequence)
    if sequence.max() == 0:
        return length
    for period in range(2, length // 2 + 1):
        if length % period == 0 and (sequence[period:] == sequence[:-period]).all():
            return period
    return length


def atypical_steps(steps: pd.DataFrame) -> pd.Series:
    """Give the reason, ``fragment``, ``warm-up`` or ``stall``, for each step to leave out.

    ``steps`` has each step's ``step_s``, ``compute_s``, ``launches`` and set of ``workloads``, in
    order. Slow steps that recur, such as those that wait for a data loader, are typical.
    """
    reasons = pd.Series(index=steps.index, dtype=object)
    rules = {"fragment": _fragment, "warm-up": _warm_ups, "stall": _stall}
    while len(remaining := steps[reasons.isna()]) > 1:
        found = ((reason, rule(remaining)) for reason, rule in rules.items())
        reason, labels = next(((reason, labels) for reason, labels in found if labels), ("", []))
        if not labels:
            break
        reasons[labels] = reason
    return reasons.dropna()


def _fragment(steps: pd.DataFrame) -> list[int]:
    """Find a last step that the end of profiling cut short."""
    amounts = steps[["launches", "step_s"]]
    is_small = (amounts.iloc[-1] < _FRAGMENT * amounts.iloc[:-1].median()).all()
    is_unfinished = steps["workloads"].iloc[-1] <= steps["workloads"].iloc[-2]
    return [steps.index[-1]] if is_small and is_unfinished else []


def _warm_ups(steps: pd.DataFrame) -> list[int]:
    """Find the first steps that compilation, autotuning or allocation slowed."""
    times = steps["step_s"].to_numpy()
    for first in range(len(steps) // 2, 0, -1):
        if times[:first].min() <= _WARM_UP_RATIO * times[first:].max():
            continue
        later = steps.iloc[first:]
        if len(later) == 1 and later["launches"].iloc[0] < steps["launches"].iloc[0] / 2:
            continue  # one short step shows nothing of what is typical
        usual = later["workloads"].iloc[len(later) // 2]
        if all(
            _is_mostly_waiting(step, later)
            or len(step["workloads"] & usual) >= _SAME_WORK * len(usual)
            for _, step in steps.iloc[:first].iterrows()
        ):
            return list(steps.index[:first])
    return []


def _stall(steps: pd.DataFrame) -> list[int]:
    """Find a lone step in which the GPU waited, as for a recompilation or a checkpoint."""
    slowest = int(steps["step_s"].idxmax())
    others = steps.drop(index=slowest)
    step = steps.loc[slowest]
    is_slow = len(others) > 1 and step["step_s"] > _STALL_RATIO * others["step_s"].max()
    return [slowest] if is_slow and _is_mostly_waiting(step, others) else []


def _is_mostly_waiting(step: pd.Series, others: pd.DataFrame) -> bool:
    """Tell whether less than half of a step's extra time is compute. A prefill's is more."""
    extra = step[["step_s", "compute_s"]] - others[["step_s", "compute_s"]].median()
    return bool(extra["compute_s"] < extra["step_s"] / 2)
