"""Find the simple conditions under which a model's predictions are most wrong.

A slice is the rows that meet one condition, or two. Slices are chosen on half of the workloads,
and each must then pass a rank test on the other half, so the size of the search cannot make noise
look like a cause.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

MOST_SLICES = 3
# Each round tests two slices at most, and the search ends when neither passes. So pure noise gives
# a slice with a chance of twice this, or less.
ALPHA = 0.005
FEWEST_WORKLOADS = 20
# Rows err one way if their bias is this share of their mean error, both as logs.
ONE_WAY = 0.7

_FEWEST_ROWS = 5  # on each side of a slice, among the rows that choose it
_SMALLEST_SHARE = 0.01  # of those rows
_MOST_CHOOSING_ROWS = 4000
_SMALLEST_EFFECT = np.log(1.1)
_SMALLEST_GAIN = 0.02  # as a share of the sum of squared errors
# A slice that is biased the other way from the rest must have this share of their error, or more.
_LEAST_ERROR_SHARE = 0.75
_TAIL = 0.005  # errors beyond this quantile are clipped, so that no single row chooses a slice
_QUANTILES = (0.02, *np.linspace(0.05, 0.95, 19), 0.98)
_FINE_QUANTILES = np.linspace(0, 1, 201)
_MOST_CATEGORIES = 40
_MOST_FIRST_CONDITIONS = 60
# A slice's gain is multiplied by these, so that the simplest of similar descriptions wins.
_SECOND_CONDITION = 0.9
_NEGATION = 0.9
_NO_NATURAL_LIMIT = 0.95

Relation = Literal["<", ">=", "==", "!="]


@dataclass(frozen=True)
class Feature:
    """A column to search.

    Attributes
    ----------
    is_ratio
        Whether it is a physical ratio, for which 1 is the natural limit.
    preference
        Up to 1. A lower value loses to another feature that picks about the same rows.
    """

    values: pd.Series
    is_ratio: bool = False
    preference: float = 1.0


@dataclass(frozen=True)
class Condition:
    """A comparison of a feature with a value. A row that lacks the feature does not meet it."""

    feature: str
    relation: Relation
    value: float | str

    def holds(self, values: np.ndarray) -> np.ndarray:
        match self.relation:
            case "<":
                return values < self.value
            case ">=":
                return values >= self.value
            case "==":
                return values == self.value
        return (values != self.value) & pd.notna(values)


@dataclass(frozen=True)
class Slice:
    """A confirmed slice. ``rows`` is a mask, without the rows of any earlier slice."""

    conditions: tuple[Condition, ...]
    rows: np.ndarray
    p_value: float


def confirming_half(workloads: np.ndarray) -> np.ndarray:
    """Pick the rows of a random half of the workloads, which are numbered from 0.

    A workload's rows stay together, since its errors on different GPUs are not independent.
    """
    return np.random.default_rng(0).permutation(workloads.max() + 1)[workloads] % 2 == 1


def find_slices(
    features: dict[str, Feature], log_ratios: np.ndarray, workloads: np.ndarray
) -> list[Slice]:
    """Return the confirmed slices, the one that explains most first.

    ``log_ratios`` has each row's log of predicted over measured, and ``workloads`` its workload's
    number.
    """
    confirms = confirming_half(workloads)
    choosing = np.random.default_rng(0).permutation(np.flatnonzero(~confirms))[:_MOST_CHOOSING_ROWS]
    errors = log_ratios[choosing]
    errors = errors.clip(*np.quantile(errors, [_TAIL, 1 - _TAIL]))
    search = _Search(features, choosing, errors)

    slices: list[Slice] = []
    is_left = np.ones(len(log_ratios), bool)
    for _ in range(MOST_SLICES):
        for conditions, direction in search.candidates(is_left[choosing]):
            holds = [each.holds(features[each.feature].values.to_numpy()) for each in conditions]
            rows = is_left & np.all(holds, axis=0)
            outcome = direction * log_ratios if direction else np.abs(log_ratios)
            p_value = _p_value(outcome, workloads, confirms & rows, confirms & is_left & ~rows)
            if p_value < ALPHA:
                slices.append(Slice(conditions, rows, p_value))
                is_left = is_left & ~rows
                break
        else:
            break
    return slices


def _p_value(
    outcome: np.ndarray, workloads: np.ndarray, inside: np.ndarray, outside: np.ndarray
) -> float:
    """Test whether the outcome is higher inside, by Mann and Whitney's test of workloads' means.

    A gap that is too small to matter gives 1.
    """
    from scipy.stats import mannwhitneyu

    if not inside.any() or not outside.any():
        return 1.0
    means = [pd.Series(outcome[rows]).groupby(workloads[rows]).mean() for rows in (inside, outside)]
    if means[0].mean() - means[1].mean() < _SMALLEST_EFFECT:
        return 1.0
    return float(mannwhitneyu(*means, alternative="greater", method="asymptotic").pvalue)


class _Search:
    """A beam search over conditions and their pairs, on the rows that choose the slices."""

    def __init__(self, features: dict[str, Feature], rows: np.ndarray, errors: np.ndarray) -> None:
        self.features = features
        self.values = {name: each.values.to_numpy()[rows] for name, each in features.items()}
        self.errors = errors
        self.fewest = max(_FEWEST_ROWS, _SMALLEST_SHARE * len(rows))
        self.conditions = [each for name in features for each in self._conditions(name, _QUANTILES)]
        self.masks = self._masks(self.conditions)
        self.weights = self._weights(self.conditions)

    def _conditions(
        self, name: str, quantiles: "tuple[float, ...] | np.ndarray"
    ) -> Iterator[Condition]:
        values = pd.Series(self.values[name]).dropna()
        counts = values.value_counts()
        feature = self.features[name]
        if values.empty or (len(counts) == 1 and len(values) == len(self.errors)):
            return
        if not is_numeric_dtype(feature.values) or (len(counts) <= 2 and not feature.is_ratio):
            for value in counts.index[counts >= self.fewest][:_MOST_CATEGORIES]:
                yield Condition(name, "==", value)
                yield Condition(name, "!=", value)
            return
        cuts = np.quantile(values, quantiles, method="higher").tolist()
        if feature.is_ratio or len(counts) > len(quantiles):
            cuts = [_rounded(cut) for cut in cuts]
        else:
            cuts = sorted(counts.index)
        for cut in dict.fromkeys([1.0, *cuts] if feature.is_ratio else cuts):
            yield Condition(name, "<", cut)
            yield Condition(name, ">=", cut)

    def _masks(self, conditions: list[Condition]) -> np.ndarray:
        """Return a matrix of 0 and 1, with a row for each condition."""
        masks = [each.holds(self.values[each.feature]) for each in conditions]
        return np.array(masks, np.float32).reshape(len(conditions), len(self.errors))

    def _weights(self, conditions: list[Condition]) -> np.ndarray:
        weights = []
        for each in conditions:
            feature = self.features[each.feature]
            is_natural = each.relation == "==" or (feature.is_ratio and each.value == 1)
            other = _NEGATION if each.relation == "!=" else _NO_NATURAL_LIMIT
            weights.append(feature.preference * (1.0 if is_natural else other))
        return np.array(weights)

    def _gains(
        self, within: np.ndarray, masks: np.ndarray, is_left: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score the slice of each mask of ``within`` combined with each of ``masks``.

        A gain is the sum of squares that splitting the rows explains, of the signed error or of its
        size, whichever is more. Its direction is the sign of the bias, or 0 for the size.
        """
        columns = np.array([is_left, is_left * self.errors, is_left * np.abs(self.errors)])
        inside = (columns[:, None] * within).astype(np.float32) @ masks.T
        outside = columns.sum(axis=1)[:, None, None] - inside
        n_inside, n_outside = inside[0], outside[0]
        bias, size = inside[1:] / np.maximum(n_inside, 1)
        other_bias, other_size = outside[1:] / np.maximum(n_outside, 1)

        shift = (np.sign(bias) * (bias - other_bias)).clip(min=0)
        shift *= (size >= _LEAST_ERROR_SHARE * other_size) & (np.abs(bias) >= ONE_WAY * size)
        gap = np.maximum(shift, size - other_size)
        gains = gap**2 * n_inside * n_outside / max(is_left.sum(), 1)
        gains *= (np.minimum(n_inside, n_outside) >= self.fewest) & (gap >= _SMALLEST_EFFECT)
        return gains, np.where(shift == gap, np.sign(bias), 0)

    def candidates(self, is_left: np.ndarray) -> Iterator[tuple[tuple[Condition, ...], int]]:
        """Yield the conditions and direction of the best pair, and then of the best one alone.

        Either is left out if it explains too little, and the pair if it explains no more.
        """
        if not self.conditions:
            return
        every_row = np.ones((1, len(is_left)), np.float32)
        alone = self._gains(every_row, self.masks, is_left)[0][0] * self.weights
        firsts = self._first_conditions(is_left)
        paired = self._gains(self.masks[firsts], self.masks, is_left)[0]
        paired *= _SECOND_CONDITION * np.outer(self.weights[firsts], self.weights)
        enough = _SMALLEST_GAIN * np.square(self.errors).sum()
        if paired.max() > max(enough, alone.max()):
            first, second = np.unravel_index(paired.argmax(), paired.shape)
            yield self._refined([self.conditions[firsts[first]], self.conditions[second]], is_left)
        if alone.max() > enough:
            yield self._refined([self.conditions[alone.argmax()]], is_left)

    def _refined(
        self, chosen: list[Condition], is_left: np.ndarray
    ) -> tuple[tuple[Condition, ...], int]:
        """Choose each limit again from a finer grid, given the other condition."""
        for position, condition in enumerate(chosen):
            others = self._masks(chosen[:position] + chosen[position + 1 :])
            finer = self._conditions(condition.feature, _FINE_QUANTILES)
            options = [condition, *(each for each in finer if each.relation == condition.relation)]
            within = others.prod(axis=0, keepdims=True)
            gains, directions = self._gains(within, self._masks(options), is_left)
            best = (gains[0] * self._weights(options)).argmax()
            chosen[position] = options[best]
        return tuple(chosen), int(directions[0, best])

    def _first_conditions(self, is_left: np.ndarray) -> np.ndarray:
        """Pick the conditions to pair with every other: each feature's most promising ones."""
        outcomes = np.array([self.errors, -self.errors, np.abs(self.errors)]).T
        centred = (outcomes - outcomes[is_left].mean(axis=0)) * is_left[:, None]
        sizes = np.maximum(self.masks @ is_left.astype(np.float32), 1)
        excess = self.masks @ centred.astype(np.float32) * (self.weights / np.sqrt(sizes))[:, None]
        by_feature = pd.DataFrame(excess).groupby([each.feature for each in self.conditions])
        candidates = np.unique(by_feature.idxmax().to_numpy())
        order = np.argsort(-excess[candidates].max(axis=1), kind="stable")
        natural = [
            position
            for position, each in enumerate(self.conditions)
            if self.features[each.feature].is_ratio and each.value == 1
        ]
        return np.union1d(candidates[order[:_MOST_FIRST_CONDITIONS]], natural).astype(int)


def _rounded(value: float) -> float:
    """Round a limit to two figures. A small whole number or a power of two is round already."""
    is_round = float(value).is_integer() and (abs(value) < 1000 or int(value).bit_count() == 1)
    return float(value if is_round else f"{value:.2g}")
