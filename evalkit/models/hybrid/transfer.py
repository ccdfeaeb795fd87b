"""Predict a workload from its times on other GPUs.

The rule of thumb moves each of those times to the target GPU, and three small corrections adjust
it. Kriging over the GPUs then weighs the moved times against each other.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from evalkit.data.columns import WORKLOAD
from evalkit.models.analytical.rule_of_thumb import (
    FLOOR_SHARE_OF_TIME,
    RuleOfThumb,
    described_rows,
    moved_times,
)
from evalkit.models.gpu_pairs import GpuPairs
from evalkit.models.hybrid.physics import CAUSES, TERMS, Factors, combine, demands
from evalkit.models.hybrid.regression import grouped_ridge
from evalkit.models.hybrid.rows import Columns, RowFeatures, general_speed, take

CORRECTIONS = ("physics", "peak", "misfit")
# These take the place of `physics` and `misfit` for an operator that has pretrained factors.
LIBRARY_CORRECTIONS = ("library_physics", "library_misfit")

# The prior variance of the difference between two GPUs' errors, for each way in which they differ.
# Only the ratios matter. `distance` is between log specifications, and `balance` is the squared
# difference in log bandwidth per SM cycle.
VARIOGRAM = {"gpu": 0.1, "distance": 0.5, "architecture": 0.6, "vendor": 1.5, "balance": 0.1}
_VARIOGRAM_PENALTY = 0.5  # on the square of a log variance, where each GPU weighs 1
_LEAST_ERROR = 0.005  # in log time: even twin GPUs differ by this much
_LARGEST_ERROR = float(np.log(10))  # a larger one counts as this, so that it cannot set a constant
_FEWEST_COMMON_WORKLOADS = 3
_STEPS = 6

_EXPONENT_PENALTY = 15.0  # an exponent's prior standard deviation is about a quarter
_USUAL_ERROR = 0.3  # in log time, of a kernel's mean on another GPU
_LARGEST_MISFIT = 2.0  # in log time
_LARGEST_LIBRARY_MISFIT = 0.5  # any more belongs to the program, and is the same on every GPU
_LIBRARY_SLACK = 2.0  # a time within this factor of the library's is taken to be a library's
_ROWS_FOR_A_FLOOR = 5  # with this many rows on a GPU, its own floor and the usual one weigh alike
_USUAL_FLOOR_S = TERMS["floor"].usual * 1e-6
_MOST_LEARNED_ROWS = 700
_SAME_ON_EVERY_GPU = (
    "flops",
    "bytes",
    "footprint",
    "blocks",
    "block_warps",
    "element_bytes",
    "on_tensor_cores",
)


class Prediction(NamedTuple):
    """Each row's log time, and signs of its error, from which its interval's width follows."""

    log_time: np.ndarray
    signs: Columns


@dataclass(frozen=True)
class Moves:
    """Measured times moved to other GPUs. Each array has one entry for each of the ``pairs``.

    Attributes
    ----------
    targets, sources
        The features of the pairs' two tables.
    by_rule
        The log time that the rule of thumb gives.
    corrections
        The change in log time that each correction proposes, before its weight.
    trades
        The change if work of unknown limit followed bandwidth and not SM cycles, or the peak.
    explained
        The share of the measured time that the physical model accounts for.
    by_peak
        How much of the change in log time rests on the two listed peaks alone.
    """

    pairs: GpuPairs
    targets: RowFeatures
    sources: RowFeatures
    by_rule: np.ndarray
    corrections: Columns
    trades: np.ndarray
    explained: np.ndarray
    by_peak: np.ndarray


class Transfer:
    """Move measured times between GPUs, and learn from the table which GPUs to trust for which.

    Parameters
    ----------
    X, times
        Every measured row.
    learned
        The positions of the rows to learn from, in a random order.
    library_factors
        The pretrained factors, if they may be used. They say how a library runs an operator.
    factors, usual_misfits
        The physical model fitted to each kernel, and each kernel's median log error under it.
    weights
        The weight of each correction.
    has_own_counters
        Whether a row to predict shows the counters of its own run.
    by_nearness
        Whether near GPUs weigh more than far ones.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        times: np.ndarray,
        learned: np.ndarray,
        *,
        library_factors: Factors | None,
        factors: Factors,
        usual_misfits: pd.Series,
        weights: Mapping[str, float],
        has_own_counters: bool,
        by_nearness: bool,
    ) -> None:
        self.rows = X
        self.library_factors = library_factors
        self.factors = factors
        self.usual_misfits = usual_misfits
        self.weights = weights
        self.has_own_counters = has_own_counters
        self.by_nearness = by_nearness
        self.measured = _with_cautious_floors(RuleOfThumb().fit(X, times).measured_)
        workloads = X.groupby(list(WORKLOAD), sort=False, dropna=False)
        self.workloads = pd.MultiIndex.from_frame(workloads.head(1)[list(WORKLOAD)])
        self.workload_of_row = workloads.ngroup().to_numpy()

        self.shared_exponents = np.zeros(2)
        self.kernel_exponents = pd.DataFrame(np.zeros((0, 2)))
        self.variances = np.array(list(VARIOGRAM.values()))
        self.scale = 0.0  # of the variances, in squared log time
        self.n_gpus = 1
        sample = learned[:_MOST_LEARNED_ROWS]
        moves = self.moves(X.take(sample), among=learned)
        if len(moves.pairs):
            log_times = np.log(times[sample])[moves.pairs.target_rows]
            self._fit_exponents(moves, log_times - self._corrected(moves))
            self._fit_variogram(moves, log_times - self._corrected(moves))

    def applies_to(self, X: pd.DataFrame) -> np.ndarray:
        """Tell for each row whether its workload was measured on another GPU."""
        pairs = GpuPairs.of(X, self.measured.take(self._positions_of_workloads(X)))
        return np.bincount(pairs.target_rows, minlength=len(X)) > 0

    def predict(self, X: pd.DataFrame) -> Prediction:
        """Predict rows that this applies to. No time on a row's own GPU is moved."""
        moves = self.moves(X)
        pairs = moves.pairs
        log_times = self._corrected(moves)
        weights, variance = self._kriging(moves, ~_is_wild(pairs.target_rows, log_times))
        log_time = pairs.mean(log_times, weights)

        def mean(values: np.ndarray) -> np.ndarray:
            return pairs.mean(np.minimum(np.abs(values), _LARGEST_ERROR), weights)

        corrections = moves.corrections
        deviation = np.sqrt(variance)
        unproven = deviation / self.n_gpus
        signs = {
            "always": np.ones(len(X)),
            "deviation": np.sqrt(self.scale) * (deviation - unproven),
            "unproven": unproven,
            "unexplained": unproven * mean(1 - moves.explained),
            "other_vendor": mean(_differ(moves, "vendor")) / np.sqrt(self.n_gpus),
            "disagreement": mean(log_times - log_time[pairs.target_rows]),
            "by_peak": mean(moves.by_peak) / np.sqrt(self.n_gpus),
            "peak": mean(corrections["peak"]),
            "physics": mean(corrections["physics"] + corrections["library_physics"]),
            "misfit": mean(corrections["misfit"] + corrections["library_misfit"]),
        }
        return Prediction(log_time, signs)

    def moves(self, X: pd.DataFrame, among: np.ndarray | None = None) -> Moves:
        """Move each row's times from the other GPUs, using only the rows ``among`` if given."""
        positions = self._positions_of_workloads(X)
        if among is not None:
            positions = np.intersect1d(positions, among)
        pairs = GpuPairs.of(described_rows(X), self.measured.take(positions))
        targets = RowFeatures.of(X)
        sources = RowFeatures.of(self.rows.take(positions))
        there = take(sources.gpu, pairs.source_rows)
        here = take(targets.gpu, pairs.target_rows)
        is_counted = sources.is_counted[pairs.source_rows]

        time = pairs.source("time_s")
        by_rule = np.log(moved_times(pairs))
        work = take(sources.work, pairs.source_rows)
        demanded_there = demands(work, there)
        demanded_here = demands(self._work_on_target(work, targets, pairs), here)
        physical = combine(demanded_there)
        on_source = physical.seconds
        on_target = combine(demanded_here).seconds
        explained = is_counted * np.minimum(on_source / time, 1)

        usual = self.usual_misfits.reindex(sources.labels["kernel"]).to_numpy(float)
        fitted = (np.log(self.factors.estimate(sources).seconds) + usual)[pairs.source_rows]
        misfit = np.nan_to_num(np.log(time) - fitted).clip(-_LARGEST_MISFIT, _LARGEST_MISFIT)

        floor = np.minimum(pairs.source("floor_s"), FLOOR_SHARE_OF_TIME * time)
        unknown_work = ~is_counted * (1 - (floor / time + floor / np.exp(by_rule)) / 2)
        slower = {name: np.log(there[name] / here[name]) for name in ("bandwidth", "peak")}
        general = np.log(general_speed(there) / general_speed(here))
        trades = np.column_stack([2 * (slower["bandwidth"] - general), slower["peak"] - general])
        trades *= unknown_work[:, None]
        corrections = {
            "physics": explained * (np.log(time * on_target / on_source) - by_rule),
            "peak": trades[:, 1],
            # Another architecture runs other code, to which a workload's quirks carry over in part.
            "misfit": -misfit * is_counted * ~pairs.same_architecture(),
        }
        corrections |= dict.fromkeys(LIBRARY_CORRECTIONS, np.zeros(len(pairs)))
        if self.library_factors is not None:
            is_library = is_counted & sources.has_shape[pairs.source_rows]
            logs = self.library_factors.logs(sources)[pairs.source_rows]
            over_library = time / combine(demanded_there, logs).seconds
            by_library = np.log(over_library * combine(demanded_here, logs).seconds)
            quirk = np.log(over_library).clip(-_LARGEST_LIBRARY_MISFIT, _LARGEST_LIBRARY_MISFIT)
            trust = is_library * np.minimum(_LIBRARY_SLACK / over_library, 1)
            corrections |= {
                "physics": ~is_library * corrections["physics"],
                "misfit": ~is_library * corrections["misfit"],
                "library_physics": trust * (by_library - by_rule),
                "library_misfit": -quirk * is_library * ~pairs.same_architecture(),
            }
        computing = explained * physical.cause_shares[:, CAUSES.index("compute")]
        by_peak = computing * (slower["peak"] - general)
        return Moves(pairs, targets, sources, by_rule, corrections, trades, explained, by_peak)

    def _work_on_target(self, work: Columns, targets: RowFeatures, pairs: GpuPairs) -> Columns:
        """Replace the source's counts by the target's own, where both have them."""
        own = take(targets.work, pairs.target_rows)
        return work | {
            name: np.where(np.isnan(work[name]) | np.isnan(own[name]), work[name], own[name])
            for name in (work if self.has_own_counters else _SAME_ON_EVERY_GPU)
        }

    def _positions_of_workloads(self, X: pd.DataFrame) -> np.ndarray:
        asked = self.workloads.get_indexer(pd.MultiIndex.from_frame(X[list(WORKLOAD)]))
        return np.flatnonzero(np.isin(self.workload_of_row, asked))

    def _corrected(self, moves: Moves) -> np.ndarray:
        """Return each pair's log time on its target."""
        own = self.kernel_exponents.reindex(moves.targets.labels["kernel"], fill_value=0.0)
        exponents = self.shared_exponents + own.to_numpy()[moves.pairs.target_rows]
        corrections = sum(weight * moves.corrections[name] for name, weight in self.weights.items())
        return np.asarray(moves.by_rule + corrections + (moves.trades * exponents).sum(axis=1))

    def _fit_exponents(self, moves: Moves, errors: np.ndarray) -> None:
        """Learn which specifications the time follows, for work that has no counts.

        The evidence is each kernel's mean error on each pair of GPUs. It weighs as many
        observations as there are GPUs, however many rows there are.
        """
        is_unknown = moves.trades.any(axis=1)
        if not is_unknown.any():
            return
        values = pd.DataFrame(np.column_stack([moves.trades, errors]))
        labels = moves.targets.labels.take(moves.pairs.target_rows).reset_index(drop=True)
        source = moves.sources.labels["gpu"].to_numpy()[moves.pairs.source_rows]
        keys = [labels["kernel"], labels["gpu"], pd.Series(source)]
        means = values[is_unknown].groupby(keys).mean()
        trades = means.to_numpy()[:, :-1]
        errors = means.to_numpy()[:, -1]
        kernels, names = pd.factorize(means.index.get_level_values(0))
        n_gpus = means.index.get_level_values(1).nunique()
        spare_gpus = max(n_gpus - 1 - trades.shape[1], 0)

        penalties = np.full(trades.shape[1], _EXPONENT_PENALTY)
        left = errors
        for _ in range(_STEPS):
            variance = (spare_gpus * np.abs(left).mean() ** 2 + _USUAL_ERROR**2) / (spare_gpus + 1)
            weights = (n_gpus - 1) / len(errors) / np.sqrt(variance * (variance + left**2))
            shared, own = grouped_ridge(
                trades, errors, weights, kernels, penalties, penalties / len(names)
            )
            left = errors - (trades * (shared + own[kernels])).sum(axis=1)
        self.shared_exponents = shared
        self.kernel_exponents = pd.DataFrame(own, names)

    def _fit_variogram(self, moves: Moves, errors: np.ndarray) -> None:
        """Fit the ``VARIOGRAM`` to the mean error of a move between each two of the GPUs."""
        pairs = moves.pairs
        targets, sources = _describe_gpus(moves)
        gpus = [
            rows.labels["gpu"].to_numpy()[at]
            for rows, at in ((moves.targets, pairs.target_rows), (moves.sources, pairs.source_rows))
        ]
        differences = _differences(targets[pairs.target_rows], sources[pairs.source_rows])
        sizes = np.minimum(np.abs(errors), _LARGEST_ERROR)
        cells = pd.DataFrame(np.column_stack([differences * self.variances, sizes])).groupby(gpus)
        means = cells.mean()[cells.size() >= _FEWEST_COMMON_WORKLOADS]
        if means.empty:
            return
        self.n_gpus = len(means.index.levels[0].union(means.index.levels[1]))
        terms = means.to_numpy()[:, :-1]
        seen = 2 * np.log(means.to_numpy()[:, -1] + _LEAST_ERROR)

        # Gauss-Newton steps on the log of each variance, and last on the log of their scale.
        logs = np.zeros(len(VARIOGRAM) + 1)
        penalties = np.diag([*[_VARIOGRAM_PENALTY] * len(VARIOGRAM), 0])
        weight = (self.n_gpus - 1) / len(seen)
        for _ in range(_STEPS):
            parts = terms * np.exp(logs[:-1])
            total = parts.sum(axis=1)
            slopes = np.column_stack([parts / total[:, None], np.ones(len(seen))])
            linear = seen - np.log(total) - logs[-1] + slopes @ logs
            system = weight * slopes.T @ slopes + penalties
            logs = np.linalg.solve(system, weight * slopes.T @ linear)
        self.variances = self.variances * np.exp(logs[:-1])
        self.scale = float(np.exp(logs[-1]))

    def _kriging(self, moves: Moves, is_used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's weight, and each row's variance before ``scale``.

        This is ordinary kriging with no negative weight. So a sibling outweighs distant GPUs, twins
        share one weight, and the result lies between the moved times.
        """
        pairs = moves.pairs
        targets, sources = _describe_gpus(moves)
        gpus, gpu_of_row = np.unique(np.vstack([targets, sources]), axis=0, return_inverse=True)
        target_gpu, source_gpu = np.split(gpu_of_row.ravel(), [len(targets)])
        source_gpu = source_gpu[pairs.source_rows]
        present = np.zeros((len(targets), len(gpus)), int)
        np.add.at(present, (pairs.target_rows[is_used], source_gpu[is_used]), 1)
        # Rows with the same target and the same sources share one solution.
        cases, case_of_row = np.unique(
            np.column_stack([target_gpu, present]), axis=0, return_inverse=True
        )
        case_of_row = case_of_row.ravel()

        variogram = _differences(gpus[:, None], gpus[None, :]) @ self.variances
        weights = np.zeros((len(cases), len(gpus)))
        variances = np.zeros(len(cases))
        for case, (target, *counts) in enumerate(cases):
            at = np.repeat(np.arange(len(gpus)), counts)
            to_target = variogram[target, at]
            between = variogram[np.ix_(at, at)] * (1 - np.eye(len(at)))
            covariance = (to_target[:, None] + to_target - between) / 2
            solution = np.ones(len(at))
            if self.by_nearness:
                root = np.linalg.cholesky(covariance)
                solution = nnls(root.T, np.linalg.solve(root, solution))[0]
            solution /= solution.sum()
            weights[case, at] = solution
            variances[case] = solution @ covariance @ solution
        return is_used * weights[case_of_row[pairs.target_rows], source_gpu], variances[case_of_row]


def _with_cautious_floors(measured: pd.DataFrame) -> pd.DataFrame:
    """Lower a GPU's floor towards the usual one where it rests on few rows.

    The shortest of a few kernels is rarely one that does nothing.
    """
    rows = measured.groupby("gpu")["gpu"].transform("size")
    trust = rows / (rows + _ROWS_FOR_A_FLOOR)
    floors = measured["floor_s"]
    return measured.assign(floor_s=np.fmin(floors, floors**trust * _USUAL_FLOOR_S ** (1 - trust)))


def _describe_gpus(moves: Moves) -> list[np.ndarray]:
    """Describe the targets' and the sources' GPUs: architecture, vendor, log specifications."""
    both = (moves.targets, moves.sources)
    labels = pd.concat([rows.labels for rows in both])
    columns = [pd.factorize(labels[name])[0] for name in ("architecture", "vendor")]
    for name in ("bandwidth", "sms", "clock", "peak_fp32", "l2"):
        columns.append(np.log(np.concatenate([rows.gpu[name] for rows in both])))
    columns[-1] /= 2  # caches differ far more than the times that they cause
    return np.split(np.column_stack(columns), [len(moves.targets)])


def _differences(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """Measure how two GPUs of ``_describe_gpus`` differ, in each of the ways of ``VARIOGRAM``."""
    architecture, vendor, *specifications = np.moveaxis(these - those, -1, 0)
    bandwidth, sms, clock, *_ = specifications
    ways = {
        "gpu": np.ones_like(vendor),
        "distance": np.linalg.norm(specifications, axis=0),
        "architecture": architecture != 0,
        "vendor": vendor != 0,
        "balance": (bandwidth - sms - clock) ** 2,
    }
    return np.stack([ways[name] for name in VARIOGRAM], axis=-1)


def _differ(moves: Moves, label: str) -> np.ndarray:
    """Return 1 for each pair whose two rows both have this label, and differ in it."""
    codes = pd.factorize(pd.concat([moves.targets.labels[label], moves.sources.labels[label]]))[0]
    here = codes[moves.pairs.target_rows]
    there = codes[len(moves.targets) + moves.pairs.source_rows]
    return np.asarray((here != there) & (here >= 0) & (there >= 0), float)


def _is_wild(rows: np.ndarray, log_times: np.ndarray) -> np.ndarray:
    """Flag a moved time that is ten times from all its row's others, if two of those agree."""
    order = np.lexsort((log_times, rows))
    is_close = (np.diff(rows[order]) == 0) & (np.diff(log_times[order]) < _LARGEST_ERROR)
    is_supported = np.empty(len(rows), bool)
    is_supported[order] = np.append(is_close, False) | np.append(False, is_close)
    return np.asarray(~is_supported & (np.bincount(rows, is_supported)[rows] > 0))
