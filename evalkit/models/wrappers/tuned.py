"""``tune``: choosing among settings on inner folds, which are cut as the outer split is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from evalkit._support.errors import NotApplicable
from evalkit.models.base import Times, fresh_copy, optional, predicted_times
from evalkit.models.ties import first_lowest
from evalkit.models.wrappers.wrapper import Wrapper
from evalkit.protocols.views import InnerFold


@dataclass(frozen=True)
class Objective:
    """The score that a search goes by.

    ``score`` takes an inner fold's held-out rows, with ``measured_s`` and ``predicted_s``, and
    ``low_s`` and ``high_s`` if the model has an interval. Its mean over the folds counts, or with
    ``pooled`` its value on all their rows together.
    """

    name: str
    score: Callable[[pd.DataFrame], float]
    higher_is_better: bool = False
    pooled: bool = False

    def over(self, folds: Sequence[pd.DataFrame]) -> float:
        """The score of one setting, from its rows in each inner fold."""
        if self.pooled:
            return float(self.score(pd.concat(folds, ignore_index=True)))
        return float(pd.Series([self.score(rows) for rows in folds], dtype=float).mean())


def _mape(rows: pd.DataFrame) -> float:
    return 100 * (rows["predicted_s"] / rows["measured_s"] - 1).abs().mean()


# For a model that is fitted outside a run. A run gives its `rank_by`.
MAPE = Objective("mape", _mape)


@dataclass(frozen=True)
class Candidate:
    """One setting, and an unfitted model that has it."""

    params: dict[str, Any]
    model: Any


class Tuned(Wrapper):
    """The candidate with the best ``objective`` on inner folds, fitted to all the training rows."""

    def __init__(self, candidates: Sequence[Candidate], objective: Objective = MAPE) -> None:
        self.candidates = candidates
        self.objective = objective

    def inner_models(self) -> Sequence[Any]:
        return [candidate.model for candidate in self.candidates]

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.search_ = search(self.candidates, self.context.inner_folds(X, y), self.objective)
        if self.search_.empty:
            split = self.context.protocol.split
            raise NotApplicable(f"cannot be tuned: the training rows give it no inner {split} fold")
        best = self.candidates[self.search_["chosen"].argmax()]
        self.model_ = fresh_copy(best.model, self.context)
        self.model_.fit(X, y)
        return self

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"tuning": self.search_}


def search(
    candidates: Sequence[Candidate], folds: Iterable[InnerFold], objective: Objective
) -> pd.DataFrame:
    """A row for each candidate, with its setting, its score and whether it is ``chosen``.

    Candidates are compared on the rows that all of them predict. With no such row it is empty.
    """
    by_fold = []
    for fold in folds:
        try:
            tried = [_predictions(candidate.model, fold) for candidate in candidates]
        except NotApplicable:
            continue
        common = np.all([rows["predicted_s"].notna() for rows in tried], axis=0)
        if common.any():
            by_fold.append([rows[common] for rows in tried])
    if not by_fold:
        return pd.DataFrame()
    table = pd.DataFrame([candidate.params for candidate in candidates]).astype(str)
    for each in (MAPE, objective):
        table[f"inner_{each.name}"] = [each.over(rows) for rows in zip(*by_fold, strict=True)]
    if table[f"inner_{objective.name}"].isna().all():
        objective = MAPE  # as with a rank correlation, where each kernel has one config
    scores = table[f"inner_{objective.name}"]
    best = first_lowest(-scores if objective.higher_is_better else scores)
    table["inner_folds"] = len(by_fold)
    table["chosen"] = table.index == best
    table["chosen_by"] = objective.name
    return table


def _predictions(template: Any, fold: InnerFold) -> pd.DataFrame:
    view = fold.view
    model = fresh_copy(template, view.context)
    model.fit(view.train.copy(), view.times.copy())
    rows = view.held_out.assign(
        measured_s=fold.measured, predicted_s=predicted_times(model, view.held_out)
    )
    ends = optional(model, "interval", view.held_out.copy())
    if ends is not None:
        rows["low_s"], rows["high_s"] = map(np.ravel, ends)
    return rows
