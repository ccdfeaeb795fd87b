"""The statistics behind the leak guard: how well one column follows another, in logs.

Two terms are used here and in ``leakage.py``. A *relation* is a sum of log columns that would be
constant on each GPU if a column leaked, such as ``log(rate) + log(time) - log(count)``. A
*residual* is what remains of a value once its workload's level and its GPU's are subtracted.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit.data.columns import TARGET, WORKLOAD, Target

NOISY_MISFIT = 0.15  # counters from separate profiler passes fit to about 0.04
EXACT_MISFIT = 0.005  # the tolerance where there is too little evidence to allow for noise
MARGIN = 3  # a misfit must be this many times smaller than the spread that it explains
# Rows of evidence: all rows but one for each GPU, which goes to fit that GPU's constant.
FEWEST_ROWS = 4
ENOUGH_ROWS = 30

_MOST_ROWS = 2000
_NEGLIGIBLE = 1e-6  # a spread of logs that is only rounding
_POLISHES = 4
_TYPICAL_QUANTILE = 0.7  # above the median, since a median polish leaves many zeros


class Misfit(NamedTuple):
    """The median distance of log values from their GPU's median, and the rows that it is over."""

    size: float
    rows: int


class LogSample:
    """The logs of a table's columns, for a sample of its workloads. Values of 0 or less are NaN.

    Attributes
    ----------
    logs : dict
        The logs of each column.
    time : ndarray
        The log of each row's time, or of another outcome that is tested in its place.
    label : str
        What to call that outcome.
    gpus, workloads : ndarray
        A number for each row's GPU and workload.
    enough : int
        The rows of evidence from which a relation may be noisy.
    """

    def __init__(self, frame: pd.DataFrame, names: list[str], outcome: Target = TARGET) -> None:
        self.label = outcome.label
        workloads = frame.groupby(list(WORKLOAD)).ngroup().to_numpy()
        kept = _sampled_rows(workloads, frame["kernel"])
        values = frame.loc[kept, names].to_numpy(float).T
        self.logs = dict(zip(names, np.log(np.where(values > 0, values, np.nan)), strict=True))
        self.time = np.log(frame.loc[kept, outcome.column].to_numpy(float))
        self.gpus, _ = pd.factorize(frame.loc[kept, "gpu"])
        self.workloads, _ = pd.factorize(workloads[kept])
        self.rows_of_gpus = [np.flatnonzero(self.gpus == gpu) for gpu in np.unique(self.gpus)]
        self.enough = ENOUGH_ROWS
        self._time_residuals: dict[bytes, float] = {}

    def misfit(self, values: np.ndarray) -> Misfit:
        """Measure how far ``values`` are from being constant on each GPU."""
        distances = []
        for rows in self.rows_of_gpus:
            known = np.sort(values[rows])
            known = known[np.isfinite(known)]
            if len(known) > 1:
                middle = len(known) // 2  # this row is the median itself, and is no evidence
                distances += [known[middle] - known[:middle], known[middle + 1 :] - known[middle]]
        if not distances:
            return Misfit(np.nan, 0)
        distance = np.concatenate(distances)
        middle = len(distance) // 2
        return Misfit(float(np.partition(distance, middle)[middle]), len(distance))

    def explains(self, relation: np.ndarray, *parts: np.ndarray) -> bool:
        """Return whether ``relation`` is constant on each GPU, while its ``parts`` all vary."""
        misfit = self.misfit(relation)
        if misfit.rows < FEWEST_ROWS or misfit.size > (
            NOISY_MISFIT if misfit.rows >= self.enough else EXACT_MISFIT
        ):
            return False
        spreads = [self.misfit(np.where(np.isnan(relation), np.nan, part)).size for part in parts]
        return min(spreads) > max(MARGIN * misfit.size, _NEGLIGIBLE)

    def residual_share(self, relation: np.ndarray) -> float | None:
        """Return the size of the relation's residuals over that of the time's.

        It is near 0 if the relation cancels the time. It is None if too few workloads ran on
        several GPUs, or if the time has no residuals.
        """
        seen = np.isfinite(relation)
        runs = np.bincount(self.workloads[seen], minlength=self.workloads.max() + 1)
        seen &= runs[self.workloads] > 1
        gpus = len(np.unique(self.gpus[seen]))
        freedom = seen.sum() - (runs > 1).sum() - gpus + 1
        if gpus < 2 or freedom < FEWEST_ROWS - 1:
            return None
        key = seen.tobytes()
        if key not in self._time_residuals:
            self._time_residuals[key] = self._typical_residual(self.time, seen)
        of_time = self._time_residuals[key]
        return self._typical_residual(relation, seen) / of_time if of_time >= _NEGLIGIBLE else None

    def same_on_every_gpu(self, values: np.ndarray) -> bool:
        """Return whether nearly every workload has one value on all the GPUs that ran it."""
        rows = pd.DataFrame({"value": values, "gpu": self.gpus, "workload": self.workloads})
        by_workload = rows.dropna().groupby("workload")
        spans = by_workload["value"].max() - by_workload["value"].min()
        spans = spans[by_workload["gpu"].nunique() > 1]
        return len(spans) > 1 and bool(spans.quantile(0.9) < EXACT_MISFIT)

    def _typical_residual(self, values: np.ndarray, seen: np.ndarray) -> float:
        """Return the typical size of a residual, by Tukey's median polish.

        Unlike means, medians are not upset by counters that overflowed.
        """
        left = values[seen]
        for groups in [self.workloads[seen], self.gpus[seen]] * _POLISHES:
            left = left - _medians(left, groups)
        return float(np.quantile(np.abs(left), _TYPICAL_QUANTILE))


def _sampled_rows(workloads: np.ndarray, kernels: pd.Series) -> np.ndarray:
    """Choose the rows to test: whole workloads, from each kernel in turn.

    Taking turns keeps a relation that holds for one large kernel from looking general.
    """
    if len(workloads) <= _MOST_ROWS:
        return np.ones(len(workloads), bool)
    draw = pd.Series(np.random.default_rng(0).permutation(workloads.max() + 1)[workloads])
    turn = draw.groupby(pd.factorize(kernels)[0]).rank(method="dense")
    order = (turn + draw / len(workloads)).to_numpy()
    return order <= np.partition(order, _MOST_ROWS)[_MOST_ROWS]


def _medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the median of each row's group."""
    counts = np.bincount(groups)
    first = (counts.cumsum() - counts)[groups]
    size = counts[groups]
    ordered = values[np.lexsort((values, groups))]
    return (ordered[first + (size - 1) // 2] + ordered[first + size // 2]) / 2


_MOST_CANDIDATES = 6
_PAIRS = 96
_CLOSE = (
    2.5 * NOISY_MISFIT
)  # in logs. A relation that passes the full test has most differences inside
_FEWEST_CLOSE = 0.3  # as a share of the pairs
_MOST_LEFT = 0.9  # of the time's residuals; the full test allows 0.6
_WIDEST_RESIDUAL = 3  # times the time's typical one, beyond which a counter has overflowed


class CandidateCounts:
    """A quick filter for the columns that a rate, multiplied by the time, might give.

    The full test is too slow for every pair of hundreds of counters, so this one compares a few
    seeded pairs of rows. The difference between two rows of one GPU cancels that GPU's constant.
    The difference of two such differences, for the same workloads on two GPUs, leaves only
    residuals.
    """

    def __init__(self, sample: LogSample, names: list[str]) -> None:
        self.names = names
        self.position = {name: at for at, name in enumerate(names)}
        random = np.random.default_rng(0)
        logs = np.array([*(sample.logs[name] for name in names), sample.time], np.float32)
        first, second = _pairs_on_one_gpu(sample, random)
        self.steps = logs[:, first] - logs[:, second]
        a, b, c, d = _pairs_on_two_gpus(sample, random)
        self.residuals = (logs[:, a] - logs[:, b]) - (logs[:, c] - logs[:, d])

    def of(self, rate: str) -> list[str]:
        """Return the columns most likely to be ``rate`` times the time, the closest first."""
        at = self.position[rate]
        if len(self.names) <= _MOST_CANDIDATES + 1:
            candidates = np.arange(len(self.names))
        else:
            misses = np.abs(self.steps[at] + self.steps[-1] - self.steps[:-1])
            compared = np.isfinite(misses).sum(axis=1)
            close = (misses < _CLOSE).sum(axis=1) >= _FEWEST_CLOSE * compared
            candidates = np.flatnonzero(close)
            candidates = candidates[self._may_cancel(at, candidates)]
        candidates = candidates[candidates != at]
        misses = np.abs(self.steps[at] + self.steps[-1] - self.steps[candidates])
        # A pair that these rows say nothing of comes last, and is left to the full test.
        distance = _mean(np.minimum(misses, _CLOSE))
        return [self.names[other] for other in candidates[np.argsort(distance)[:_MOST_CANDIDATES]]]

    def _may_cancel(self, rate: int, candidates: np.ndarray) -> np.ndarray:
        """Return whether each candidate's relation removes part of the time's residuals."""
        of_time = self.residuals[-1]
        if len(of_time) < FEWEST_ROWS or np.median(np.abs(of_time)) == 0:
            return np.ones(len(candidates), bool)
        widest = _WIDEST_RESIDUAL * np.median(np.abs(of_time))
        left = np.abs(self.residuals[rate] + of_time - self.residuals[candidates])
        before = np.where(np.isnan(left), np.nan, np.abs(of_time))
        share = _mean(np.minimum(left, widest)) / (_mean(np.minimum(before, widest)) + 1e-12)
        return ~(share > _MOST_LEFT)


def _pairs_on_one_gpu(sample: LogSample, random: np.random.Generator) -> np.ndarray:
    shuffled = [random.permutation(rows) for rows in sample.rows_of_gpus]
    pairs = np.concatenate([np.column_stack([rows[:-1], rows[1:]]) for rows in shuffled])
    return random.permutation(pairs)[:_PAIRS].T


def _pairs_on_two_gpus(sample: LogSample, random: np.random.Generator) -> np.ndarray:
    """Draw sets of four rows: one workload on two GPUs, and another on the same two."""
    order = np.lexsort((sample.gpus, sample.workloads))
    alike = sample.workloads[order[:-1]] == sample.workloads[order[1:]]
    pairs = random.permutation(np.column_stack([order[:-1], order[1:]])[alike])
    pairs = pairs[np.lexsort(sample.gpus[pairs].T)]
    same_gpus = (sample.gpus[pairs[:-1]] == sample.gpus[pairs[1:]]).all(axis=1)
    return random.permutation(np.hstack([pairs[:-1], pairs[1:]])[same_gpus])[:_PAIRS].T


def _mean(values: np.ndarray) -> np.ndarray:
    """Return the mean of each row's finite values, or NaN where there are too few."""
    known = np.isfinite(values).sum(axis=1)
    return np.where(known >= FEWEST_ROWS, np.nansum(values, axis=1) / np.maximum(known, 1), np.nan)
