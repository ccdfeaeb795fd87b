"""Eiger: principal components, clusters, and a regression built from a pool of basis functions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Self

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.utils.validation import check_is_fitted

from evalkit.models.base import Model, Times, check_flag, check_numbers
from evalkit.models.learned._least_squares import (
    Numbers,
    adjusted_r2,
    seconds,
    with_largest_positive,
)
from evalkit.models.ties import first_lowest

_POWERS = (-2, -1, -0.5, 0.5, 1, 2)  # the paper's
_NEGLIGIBLE = 1e-9
_MOST_VARIMAX_SWEEPS = 100
_SETTLED_ANGLE = 1e-7  # radians


def varimax(loadings: np.ndarray) -> np.ndarray:
    """Rotate the components, a pair at a time, until each loads on few features."""
    rotated = loadings.astype(float)
    for _ in range(_MOST_VARIMAX_SWEEPS):
        largest_angle = 0.0
        for i, j in combinations(range(rotated.shape[1]), 2):
            pair = rotated[:, i] + 1j * rotated[:, j]
            spread = (pair**4).sum() - (pair**2).sum() ** 2 / len(pair)
            angle = float(np.angle(spread)) / 4 if abs(spread) > _NEGLIGIBLE else 0.0
            pair *= np.exp(-1j * angle)
            rotated[:, i] = pair.real
            rotated[:, j] = pair.imag
            largest_angle = max(largest_angle, abs(angle))
        if largest_angle < _SETTLED_ANGLE:
            break
    return rotated


def pool(scores: np.ndarray) -> dict[str, np.ndarray]:
    """Compute every candidate term, by name. Powers and logs use the magnitude, and are 1 at 0."""
    components = {f"PC{at + 1}": values for at, values in enumerate(scores.T)}
    terms = {"1": np.ones(len(scores))}
    for name, values in components.items():
        size = np.where(values == 0, 1, np.abs(values))
        for power in _POWERS:
            terms[f"{name}^{power}"] = size**power
        terms[f"log2 {name}"] = np.where(values == 0, 1, np.log2(size))
    for a, b in combinations(components, 2):
        terms[f"{a} * {b}"] = components[a] * components[b]
    for a, b in permutations(components, 2):
        terms[f"{a} / {b}"] = components[a] / np.where(components[b] == 0, 1, components[b])
    return terms


@dataclass(frozen=True)
class _Sum:
    """A weighted sum of terms of the pool."""

    terms: list[str]
    weights: np.ndarray

    def of(self, pooled: dict[str, np.ndarray]) -> np.ndarray:
        return self.weights @ np.array([pooled[name] for name in self.terms])


def select_forward(terms: dict[str, np.ndarray], target: np.ndarray, threshold: float) -> _Sum:
    """Add the best term for as long as it raises adjusted R² by more than ``threshold``."""
    columns = np.column_stack(list(terms.values()))
    norms = np.linalg.norm(columns, axis=0).clip(np.finfo(float).tiny)
    units = columns / norms
    total = ((target - target.mean()) ** 2).sum()
    can_choose = len(target) > 2 and total > 0
    chosen = _forward(units.copy(), target, total, threshold) if can_choose else [0]
    weights = np.linalg.lstsq(units[:, chosen], target)[0] / norms[chosen]
    return _Sum([list(terms)[at] for at in chosen], weights)


def _forward(
    candidates: np.ndarray, target: np.ndarray, total: float, threshold: float
) -> list[int]:
    """Select columns greedily. The rest are orthogonalised at each step, so no refit is needed."""
    residual = target.copy()
    chosen: list[int] = []
    score = -np.inf
    while len(chosen) < len(target) - 2:
        lengths = (candidates**2).sum(axis=0)
        gains = (residual @ candidates) ** 2 / lengths.clip(_NEGLIGIBLE)
        gains[lengths <= _NEGLIGIBLE] = -np.inf
        best = first_lowest(-gains)
        r2 = 1 - (residual @ residual - gains[best]) / total
        new_score = adjusted_r2(r2, len(target), len(chosen) + 1)
        if not new_score - score > threshold + _NEGLIGIBLE:
            break
        direction = candidates[:, best] / np.sqrt(lengths[best])
        residual -= direction * (direction @ residual)
        candidates -= np.outer(direction, direction @ candidates)
        chosen.append(best)
        score = new_score
    return chosen


class Eiger(Model):
    """Stepwise regression on functions of rotated principal components (Kerr et al., 2012).

    Faithful, down to projecting unstandardised columns and predicting a magnitude. Choices made
    here: the features are the table's, and a new row is placed in its cluster with the training
    statistics. Least squares on seconds all but ignores short runs, so ``logs``, which is not in
    the source, takes logs of the features and the time first.
    """

    fidelity = "faithful"
    fitted = "a rotation, cluster centres, and the terms and weights of a regression"
    bibtex = """@inproceedings{kerr2012,
  author    = {Kerr, Andrew and Anger, Eric and Hendry, Gilbert and Yalamanchili, Sudhakar},
  title     = {Eiger: A Framework for the Automated Synthesis of Statistical Performance Models},
  booktitle = {Workshop on Performance Engineering and Applications (WPEA)},
  year      = {2012}
}"""

    def __init__(
        self,
        *,
        features: Sequence[str] | None = None,
        components: int = 6,
        clusters: int = 1,
        threshold: float = 0.01,
        logs: bool = False,
    ) -> None:
        self.features = features
        self.components = components
        self.clusters = clusters
        self.threshold = threshold
        self.logs = logs

    def check_params(self) -> None:
        check_numbers(self, components=1, clusters=1, threshold=0.0)
        check_flag(self, "logs")

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        self.numbers_ = Numbers(X, self.features, self.context, self.logs)
        values = self.numbers_(X)
        variances, vectors = np.linalg.eigh(np.atleast_2d(np.corrcoef(values, rowvar=False)))
        largest_first = vectors[:, variances > _NEGLIGIBLE][:, ::-1]
        self.rotation_ = with_largest_positive(varimax(largest_first[:, : self.components]))

        scores = values @ self.rotation_
        self.centre_ = scores.mean(axis=0)
        self.spread_ = scores.std(axis=0, ddof=1)
        count = min(self.clusters, len(np.unique(scores, axis=0)))
        self.clusters_ = KMeans(count, random_state=self.context.seed)
        self.clusters_.fit((scores - self.centre_) / self.spread_)

        times = np.asarray(y, float)
        target = np.log2(times) if self.logs else times
        members = [self.clusters_.labels_ == label for label in range(count)]
        self.sums_ = [
            select_forward(pool(scores[rows]), target[rows], self.threshold) for rows in members
        ]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        scores = self.numbers_(X) @ self.rotation_
        labels = self.clusters_.predict((scores - self.centre_) / self.spread_)
        terms = pool(scores)
        by_cluster = np.array([each.of(terms) for each in self.sums_])
        fitted = by_cluster[labels, np.arange(len(X))]
        return seconds(fitted if self.logs else np.abs(fitted), self.logs)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        terms = [
            (cluster + 1, term, weight)
            for cluster, fit in enumerate(self.sums_)
            for term, weight in zip(fit.terms, fit.weights, strict=True)
        ]
        rotation = pd.DataFrame(self.rotation_).rename(columns=lambda at: f"PC{at + 1}")
        rotation.insert(0, "feature", self.numbers_.names)
        return {
            "terms": pd.DataFrame(terms, columns=["cluster", "term", "weight"]),
            "rotation": rotation,
        }


MODEL = Eiger
