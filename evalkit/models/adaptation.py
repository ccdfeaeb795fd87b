"""Correct any model's predictions on a GPU by a few timed runs on that GPU.

``RunCorrection`` is Gaussian process regression of the model's log errors on those runs.
``Adapted`` puts it around a model, and implements the spec's ``adapt``.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit.models.base import Times, clone_model, predicted_times
from evalkit.models.wrappers import Wrapper
from evalkit.protocols.covariance import (
    NOISE_VARIANCES,
    VARIANCES,
    OtherGpus,
    Points,
    own_similarities,
    similarities,
    weighted_sum,
)
from evalkit.spec.schema import Role

# The prior variance of how far the truth follows the other GPUs' times where the model does not.
_DISAGREEMENT_VARIANCE = 0.2
# The runs may move the log of each variance by about so much, and of all together by so much.
_OWN_DEVIATION = 1.2
_SHARED_DEVIATION = 0.7
_SCORING_STEPS = 4
_LONGEST_STEP = 1.5

# A wild run is a typing mistake, or one that another program disturbed.
_WILD_ODDS = 0.04
_WILD_SCALE = 1.5  # its typical error, in ln(time)
_RUNS_FOR_EACH_WILD = 4
_PRIOR_FREEDOM = 12  # the prior's scale counts as much as so many runs
_MOST_CHANCE = 1 - 1e-6  # keeps a wild run's own miss computable

# A 90% interval's usual half-width, in standard deviations, is the first plus the second over the
# number of runs. It exceeds a normal distribution's, as the variances themselves are in doubt.
_USUAL_DEVIATIONS = 2.1
_DOUBT_DEVIATIONS = 1.0
_COVERAGE = 0.9
_RUNS_FOR_HALF_TRUST = 64

# More runs than this are cut into blocks of similar workloads, with one process for each.
_MOST_RUNS = 256
_SHARED_RUNS = 64  # spread over all blocks, and part of each. They also set the variances
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class _Predicted:
    """Workloads with a model's ``disagreement``: the log of their usual over its predicted time."""

    points: Points
    disagreement: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, at: np.ndarray | slice) -> "_Predicted":
        return _Predicted(self.points[at], self.disagreement[at])

    def terms(self, other: "_Predicted") -> dict[str, np.ndarray]:
        disagreement = np.outer(self.disagreement, other.disagreement)
        return similarities(self.points, other.points) | {"disagreement": disagreement}

    def own_terms(self) -> dict[str, np.ndarray]:
        return own_similarities(self.points) | {"disagreement": self.disagreement**2}

    def terms_with_noise(self) -> dict[str, np.ndarray]:
        own = self.own_terms()
        return self.terms(self) | {name: np.diag(own[name]) for name in NOISE_VARIANCES}


class RunCorrection:
    """The factors by which timed runs on one GPU correct a model's predictions for that GPU.

    Parameters
    ----------
    others, other_times
        The measured rows of the other GPUs, which may be none, and their times.
    roles
        The role of each of the user's own columns. By default they are static.
    """

    def __init__(
        self, others: pd.DataFrame, other_times: Times, roles: Mapping[str, Role] | None = None
    ) -> None:
        self._others = OtherGpus(others, np.asarray(other_times, float), roles)

    def fit(self, runs: pd.DataFrame, measured: Times, predicted: np.ndarray) -> Self:
        """Learn from the runs. ``predicted`` must come from a model that has not seen them."""
        usable = _is_time(predicted)
        predicted = np.asarray(predicted, float)[usable]
        points = self._others.describe(runs[usable], predicted)
        return self._fit_points(points, np.asarray(measured, float)[usable], predicted)

    @property
    def n_runs(self) -> int:
        """The number of runs that it has learned from."""
        return len(self._errors)

    def _fit_points(self, points: Points, measured: np.ndarray, predicted: np.ndarray) -> Self:
        order = np.lexsort((points.log_time, points.kernel))
        self._errors = np.log(measured / predicted)[order]
        if not len(order):
            return self
        disagreements = (points.log_time - np.log(predicted))[points.ran_elsewhere]
        self._usual_disagreement = np.median(disagreements) if len(disagreements) else np.nan
        self._runs = self._with_disagreement(points, predicted)[order]
        self._shared = np.unique(np.linspace(0, len(order) - 1, _SHARED_RUNS).round().astype(int))
        self._variances = _fitted_variances(
            self._runs[self._shared].terms_with_noise(), self._errors[self._shared]
        )
        return self

    def predict(self, rows: pd.DataFrame, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's log factor, and the half-width of its 90% interval in logs.

        They are 0 and NaN for a row with no prediction, and for all if no run had one.
        """
        log_factors = np.zeros(len(rows))
        half_widths = np.full(len(rows), np.nan)
        usable = _is_time(predicted)
        if self.n_runs and usable.any():
            predicted = np.asarray(predicted, float)[usable]
            points = self._others.describe(rows[usable], predicted)
            log_factors[usable], half_widths[usable] = self._predict_points(points, predicted)
        return log_factors, half_widths

    def _predict_points(
        self, points: Points, predicted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        asked = self._with_disagreement(points, predicted)
        means = np.empty(len(asked))
        half_widths = np.empty(len(asked))
        block_of_run, block_of_row = self._blocks(points)
        for block in np.unique(block_of_row):
            runs = np.union1d(np.flatnonzero(block_of_run == block), self._shared)
            rows = block_of_row == block
            means[rows], half_widths[rows] = _posterior(
                self._runs[runs], self._errors[runs], asked[rows], self._variances
            )
        return means, half_widths

    def _with_disagreement(self, points: Points, predicted: np.ndarray) -> _Predicted:
        """Add each workload's disagreement beyond the usual. One that ran nowhere else has none."""
        beyond_usual = points.log_time - np.log(predicted) - self._usual_disagreement
        return _Predicted(points, np.nan_to_num(beyond_usual) * points.ran_elsewhere)

    def _blocks(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Cut the runs into blocks by kernel and duration, and find the block of each point."""
        runs = self._runs.points
        n_blocks = -(-len(runs) // _MOST_RUNS)
        block_of_run = np.arange(len(runs)) * n_blocks // len(runs)
        key = [("kernel", np.uint64), ("log_time", float)]
        places = np.searchsorted(
            np.rec.fromarrays([runs.kernel, runs.log_time], dtype=key),
            np.rec.fromarrays([points.kernel, points.log_time], dtype=key),
        ).clip(max=len(runs) - 1)
        # A point beyond its kernel's longest run belongs with that run, not with the next kernel.
        places -= (runs.kernel[places] != points.kernel) & (places > 0)
        return block_of_run, block_of_run[places]


def _is_time(predicted: np.ndarray) -> np.ndarray:
    return np.isfinite(predicted) & (np.asarray(predicted) > 0)


def _posterior(
    runs: _Predicted, errors: np.ndarray, asked: _Predicted, variances: Mapping[str, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each asked workload's log error, and the half-width of its interval."""
    covariance = weighted_sum(runs.terms_with_noise(), variances)
    inverse = _robust_inverse(covariance, errors)
    means = np.empty(len(asked))
    left = weighted_sum(asked.own_terms(), variances)
    for start in range(0, len(asked), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        with_runs = weighted_sum(asked[rows].terms(runs), variances)
        weights = with_runs @ inverse
        means[rows] = weights @ errors
        left[rows] -= (weights * with_runs).sum(axis=1)

    left_out_errors = inverse @ errors / np.diag(inverse)
    surprises = np.abs(left_out_errors) * np.sqrt(np.diag(np.linalg.inv(covariance)))
    return means, _interval_deviations(surprises) * np.sqrt(left.clip(0))


def _interval_deviations(surprises: np.ndarray) -> float:
    """Return how many standard deviations hold 90% of the errors.

    ``surprises`` are the runs' own errors, in deviations, when each is predicted from the others.
    The more runs there are, the more those count.
    """
    usual = _USUAL_DEVIATIONS + _DOUBT_DEVIATIONS / len(surprises)
    seen = max(np.quantile(surprises, _COVERAGE), 1)
    trust = len(surprises) / (len(surprises) + _RUNS_FOR_HALF_TRUST)
    return float(seen**trust * usual ** (1 - trust))


def _robust_inverse(covariance: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Invert the runs' covariance, leaving each run out as far as it is likely to be wild.

    A pass weighs "no run is wild" against "this one is" for each run, since a wild run makes its
    neighbours look wrong too. If it finds one, another pass looks for the next.
    """
    inverse = np.linalg.inv(covariance)
    is_trusted = np.ones(len(errors), bool)
    for _ in range(len(errors) // _RUNS_FOR_EACH_WILD):
        log_odds = np.where(is_trusted, _wild_log_odds(inverse, errors, is_trusted.sum()), -np.inf)
        chances = np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=0)) * _MOST_CHANCE
        inverse = inverse - (inverse * chances / np.diag(inverse)) @ inverse
        if chances.max() < 0.5:
            break
        is_trusted[chances.argmax()] = False
    return inverse


def _wild_log_odds(inverse: np.ndarray, errors: np.ndarray, n_runs: int) -> np.ndarray:
    """Return the log odds that each run is wild, from how far the other runs mispredict it.

    Those misses follow from the inverse (Dubrule, 1983). A sound run's miss has a Student's t
    distribution, scaled by how well the others agree. A wild run's has a wide Cauchy one.
    """
    precisions = np.diag(inverse)
    misses = inverse @ errors / precisions
    squares = misses**2 * precisions
    freedom = _PRIOR_FREEDOM + n_runs - 1
    scatter = _PRIOR_FREEDOM + (errors @ inverse @ errors - squares).clip(0)
    log_sound = (
        math.lgamma((freedom + 1) / 2)
        - math.lgamma(freedom / 2)
        - np.log(np.pi * scatter / precisions) / 2
        - (freedom + 1) / 2 * np.log1p(squares / scatter)
    )
    log_wild = -np.log(np.pi * _WILD_SCALE * (1 + (misses / _WILD_SCALE) ** 2))
    return np.asarray(np.log(_WILD_ODDS) + log_wild - log_sound)


def _fitted_variances(terms: Mapping[str, np.ndarray], errors: np.ndarray) -> dict[str, float]:
    """Find the most probable variance of each term, by Fisher scoring under a log-normal prior."""
    prior = VARIANCES | NOISE_VARIANCES | {"disagreement": _DISAGREEMENT_VARIANCE}
    scaled = np.stack([variance * terms[name] for name, variance in prior.items()])
    precision = np.linalg.inv(_OWN_DEVIATION**2 * np.eye(len(prior)) + _SHARED_DEVIATION**2)
    log_ratios = np.zeros(len(prior))
    for _ in range(_SCORING_STEPS):
        parts = np.exp(log_ratios)[:, None, None] * scaled
        inverse = _robust_inverse(parts.sum(axis=0), errors)
        solved = inverse @ errors
        products = inverse @ parts
        gradient = (parts @ solved @ solved - np.einsum("jii->j", products)) / 2
        flat = products.reshape(len(prior), -1)
        information = flat @ products.transpose(0, 2, 1).reshape(len(prior), -1).T / 2
        step = np.linalg.solve(information + precision, gradient - precision @ log_ratios)
        log_ratios += step / max(1, np.abs(step).max() / _LONGEST_STEP)
    return {
        name: prior[name] * ratio for name, ratio in zip(prior, np.exp(log_ratios), strict=True)
    }


class Adapted(Wrapper):
    """Correct a model by the timed runs on each target GPU. With none, it is the model itself.

    The model is fitted without the runs, so that its errors on them are like those on any other row
    of that GPU. The intervals on such a GPU are the correction's.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        times = np.asarray(y, float)
        is_run = self.context.is_timed_run(X)
        self.model_ = clone_model(self.model, replace(self.context, timed_runs=frozenset()))
        self.runs_ = X.iloc[:0]
        if not is_run.any():
            self.model_.fit(X, y)
            return self
        if is_run.all():
            raise NotApplicable("needs training rows besides the timed runs")
        self.others_ = X[~is_run].reset_index(drop=True)
        self.other_times_ = times[~is_run]
        self.model_.fit(
            self.others_.copy(), pd.Series(self.other_times_, name=getattr(y, "name", None))
        )
        self.runs_ = self.context.as_held_out(X[is_run], self.others_)
        self.run_times_ = times[is_run]
        try:
            self.run_predictions_ = predicted_times(self.model_, self.runs_.copy())
        except NotApplicable:
            self.runs_ = X.iloc[:0]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        predicted, factors, _ = self._corrected(X)
        return predicted * factors

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        predicted, factors, half_widths = self._corrected(X)
        is_corrected = ~np.isnan(half_widths)
        own = None if is_corrected.all() else super().interval(X)
        if not is_corrected.any():
            return own
        low, high = (np.nan, np.nan) if own is None else map(np.ravel, own)
        return (
            np.where(is_corrected, predicted * factors / np.exp(half_widths), low),
            np.where(is_corrected, predicted * factors * np.exp(half_widths), high),
        )

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        causes = super().causes(X)
        return None if causes is None else causes.mul(self._corrected(X)[1], axis=0)

    def _corrected(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the model's predictions, their factors, and the half-widths of the intervals."""
        check_is_fitted(self)
        predicted = super().predict(X.copy())
        log_factors = np.zeros(len(X))
        half_widths = np.full(len(X), np.nan)
        for gpu, runs in self.runs_.groupby("gpu").indices.items():
            asked = (X["gpu"] == gpu).to_numpy()
            if not asked.any():
                continue
            elsewhere = (self.others_["gpu"] != gpu).to_numpy()
            correction = RunCorrection(
                self.others_[elsewhere], self.other_times_[elsewhere], self.context.roles
            ).fit(self.runs_.iloc[runs], self.run_times_[runs], self.run_predictions_[runs])
            log_factors[asked], half_widths[asked] = correction.predict(X[asked], predicted[asked])
        return predicted, np.exp(log_factors), half_widths
