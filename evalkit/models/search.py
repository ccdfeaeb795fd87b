"""Hyperparameter search on inner folds, which split the training rows as the outer folds do.

``Tuned`` implements a spec's ``tune``. ``RandomSearch`` is the base of the self-tuning tree models.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import ParameterSampler

from evalkit._support.errors import NotApplicable
from evalkit.data.columns import Target
from evalkit.models.base import Times, call_optional, check_numbers, clone_model, predicted_times
from evalkit.models.regressor import AnyRegressor
from evalkit.models.ties import first_lowest
from evalkit.models.wrappers import Wrapper
from evalkit.protocols.views import InnerFold

# A setting of the parameters, and an unfitted model that has it.
Candidate: TypeAlias = tuple[dict[str, Any], Any]

_RIDGE_PENALTY = 0.01  # for each row, on standardised features


class Scorer(Protocol):
    """What a search uses of a ``results`` score. A run hands in its ``rank_by``."""

    @property
    def name(self) -> str: ...

    @property
    def best(self) -> str | None:
        """Which end is better: ``lowest`` or ``highest``."""

    @property
    def pooled(self) -> bool:
        """Whether it is taken on all folds' rows at once, and not as a mean over folds."""

    @property
    def is_built_in(self) -> bool: ...

    def of(self, rows: pd.DataFrame) -> float:
        """Score rows that have a measured and a predicted value, and perhaps an interval."""


def search(
    candidates: Sequence[Candidate], folds: Iterable[InnerFold], objective: Scorer | None
) -> pd.DataFrame:
    """Cross-validate the candidates, and tabulate each one's setting, score and ``chosen`` flag.

    They are compared on the rows that all of them predict. If there are none, the table is empty.

    The lowest mean absolute error of ln(time) decides where ``objective`` cannot: outside a run,
    where it is None, or if it is undefined on these rows, as a rank correlation can be.
    """
    by_fold = []
    for fold in folds:
        try:
            predictions = [_fit_and_predict(model, fold) for _, model in candidates]
        except NotApplicable:
            continue
        target = fold.view.context.target
        common = np.all([rows[target.predicted].notna() for rows in predictions], axis=0)
        if common.any():
            by_fold.append([rows[common] for rows in predictions])
    if not by_fold:
        return pd.DataFrame()

    by_candidate = list(zip(*by_fold, strict=True))
    scores = [_score(objective, rows) for rows in by_candidate] if objective else [np.nan]
    if objective and not np.isnan(scores).all():
        name = objective.name
        best = first_lowest(np.negative(scores) if objective.best == "highest" else scores)
    else:
        name = "log_mae"
        scores = [
            float(np.mean([_log_mae(rows, target) for rows in each])) for each in by_candidate
        ]
        best = first_lowest(scores)
    table = pd.DataFrame([setting for setting, _ in candidates]).astype(str)
    table[f"inner_{name}"] = scores
    return table.assign(inner_folds=len(by_fold), chosen=table.index == best, chosen_by=name)


def _fit_and_predict(unfitted: Any, fold: InnerFold) -> pd.DataFrame:
    """Fit a clone to one inner fold, and return the held-out rows with its predictions."""
    view = fold.view
    model = clone_model(unfitted, view.context)
    model.fit(view.train.copy(), view.times.copy())
    target = view.context.target
    predicted = predicted_times(model, view.held_out)
    rows = view.held_out.assign(**{target.measured: fold.measured, target.predicted: predicted})
    ends = call_optional(model, "interval", view.held_out.copy())
    if ends is not None:
        rows[target.named("low")], rows[target.named("high")] = map(np.ravel, ends)
    return rows


def _score(objective: Scorer, folds: Sequence[pd.DataFrame]) -> float:
    """Score one candidate, given its predicted rows in each inner fold."""
    if objective.pooled:
        return float(objective.of(pd.concat(folds, ignore_index=True)))
    return float(pd.Series([objective.of(rows) for rows in folds], dtype=float).mean())


def _log_mae(rows: pd.DataFrame, target: Target) -> float:
    if not rows[target.predicted].between(0, np.inf, inclusive="neither").all():
        return np.inf
    return float(mean_absolute_error(np.log(rows[target.measured]), np.log(rows[target.predicted])))


class Tuned(Wrapper):
    """Choose the best candidate on inner folds, and fit it to all the training rows."""

    def __init__(self, candidates: Sequence[Candidate], objective: Scorer | None = None) -> None:
        self.candidates = candidates
        self.objective = objective

    def inner_models(self) -> Sequence[Any]:
        return [model for _, model in self.candidates]

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.search_ = search(self.candidates, self.context.inner_folds(X, y), self.objective)
        if self.search_.empty:
            split = self.context.protocol.split
            raise NotApplicable(f"cannot be tuned: the training rows give it no inner {split} fold")
        _, best = self.candidates[self.search_["chosen"].argmax()]
        self.model_ = clone_model(best, self.context)
        self.model_.fit(X, y)
        return self

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"tuning": self.search_}


class AfterRidge(RegressorMixin, BaseEstimator):
    """Fit trees to the residual of a ridge regression, which extrapolates where trees cannot."""

    def __init__(self, trees: Any) -> None:
        self.trees = trees

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.ridge_ = Ridge(alpha=_RIDGE_PENALTY * len(X)).fit(X.astype(float), y)
        # The ridge's last bits differ between processors, and would decide between splits that tie.
        residuals = (y - self.ridge_.predict(X)).astype(np.float32)
        self.trees_ = clone_model(self.trees).fit(X, residuals)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.ridge_.predict(X) + self.trees_.predict(X)


class RandomSearch(Wrapper):
    """Tune a tree ensemble by seeded random search, and fit the best setting to all rows.

    Parameters
    ----------
    features : list of str, optional
        The columns to learn from. By default, all that describe the work or the GPU.
    trials : int
        How many settings to try: ``first``, then random draws from ``space``.
    folds : int
        The most inner folds that each is scored on. If none can be cut, ``first`` is used.
    search_rows : int
        Each inner fold's training rows are subsampled to at most this many.
    objective : Scorer, optional
        The score that picks the best setting. A run sets it to its ``rank_by``.
    """

    family = "learned"
    needs = ()
    first: Mapping[str, Any]
    space: Mapping[str, Sequence[Any]]

    def __init__(
        self,
        *,
        features: Sequence[str] | None = None,
        trials: int = 12,
        folds: int = 3,
        search_rows: int = 1500,
        objective: Scorer | None = None,
    ) -> None:
        self.features = features
        self.trials = trials
        self.folds = folds
        self.search_rows = search_rows
        self.objective = objective

    def trees(self, setting: dict[str, Any], *, final: bool) -> Any:
        """Build the ensemble for one setting. The ``final`` one has more trees than a trial."""
        raise NotImplementedError

    def inner_models(self) -> Sequence[Any]:
        return []

    def check_params(self) -> None:
        check_numbers(self, trials=1, folds=1, search_rows=2)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        drawn = ParameterSampler(self.space, self.trials - 1, random_state=self.context.seed)
        settings = [dict(self.first), *drawn] if self.trials > 1 else [dict(self.first)]
        candidates = [(each, self._model(each, final=False)) for each in settings]
        folds = map(self._subsampled, self.context.inner_folds(X, y, self.folds))
        self.search_ = search(candidates, folds, self.objective)

        best = settings[self.search_["chosen"].argmax() if len(self.search_) else 0]
        self.model_ = clone_model(self._model(best, final=True), self.context)
        self.model_.fit(X, y)
        return self

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | ({"tuning": self.search_} if len(self.search_) else {})

    def _model(self, setting: dict[str, Any], *, final: bool) -> AnyRegressor:
        tree_params = dict(setting)
        start = tree_params.pop("start")
        trees = self.trees(tree_params, final=final)
        regressor = AfterRidge(trees) if start == "ridge" else trees
        return AnyRegressor(regressor, features=self.features)

    def _subsampled(self, fold: InnerFold) -> InnerFold:
        view = fold.view
        order = np.random.default_rng(self.context.seed).permutation(len(view.train))
        kept = np.sort(order[: self.search_rows])
        train = view.train.iloc[kept].reset_index(drop=True)
        times = view.times.iloc[kept].reset_index(drop=True)
        return replace(fold, view=replace(view, train=train, times=times))
