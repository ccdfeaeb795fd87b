"""Scoring a model of single workloads on whole steps, by adding up its predictions."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable, listing
from evalkit.data.steps import STEP_PARTS, Parts, is_step, parts_of
from evalkit.models.base import (
    Model,
    Times,
    call_optional,
    check_needs,
    clone_model,
    predicted_times,
)
from evalkit.protocols.views import FoldView


def for_steps(model: Any, view: FoldView) -> Any:
    """Wrap the model in ``SumOfParts`` if the fold scores steps, and else return it."""
    if STEP_PARTS not in view.held_out or getattr(model, "predicts_steps", False):
        return model
    asked = parts_of(view.held_out).rows
    check_needs(model, asked, view.context)
    return SumOfParts(model, list(asked.columns))


class SumOfParts(Model):
    """Predict a step as the sum of its workloads. Only the rows that are not steps are fitted on.

    ``columns`` are those of the steps' workloads. They are added to the training rows, so that the
    model sees the same columns in ``fit`` and in ``predict``.
    """

    def __init__(self, model: Any, columns: list[str]) -> None:
        self.model = model
        self.columns = columns

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        is_workload = ~is_step(X)
        if not is_workload.any():
            raise NotApplicable("learns from single workloads, and every training row is a step")
        self.columns_ = X.columns.drop(STEP_PARTS).union(self.columns, sort=False)
        rows = X[is_workload].reindex(columns=self.columns_).reset_index(drop=True)
        self.types_ = rows.dtypes[rows.columns.difference(self.columns)]
        self.model_ = clone_model(self.model)
        self.model_.fit(rows, pd.Series(np.asarray(y)[is_workload], name="time_s"))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        parts = self._parts(X)
        seconds = predicted_times(self.model_, parts.rows)
        if (seconds <= 0).any():  # checked here, since the sum would hide it
            raise ValueError("predicted a time of zero or less for a workload")
        totals = parts.total(seconds)
        if np.isnan(totals).all():
            declined = parts.rows.loc[np.isnan(seconds), "kernel"].unique()
            raise NotApplicable(f"predicts no whole step, as it declines {listing(declined, 4)}")
        return totals

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        """Add up the ends of the workloads' intervals, since their errors are correlated."""
        parts = self._parts(X)
        ends = call_optional(self.model_, "interval", parts.rows)
        if ends is None:
            return None
        low, high = (parts.total(np.asarray(end, float)) for end in ends)
        return low, high

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        parts = self._parts(X)
        causes = call_optional(self.model_, "causes", parts.rows)
        if causes is None:
            return None
        return pd.DataFrame({name: parts.total(causes[name].to_numpy(float)) for name in causes})

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return call_optional(self.model_, "tables") or {}

    def _parts(self, X: pd.DataFrame) -> Parts:
        check_is_fitted(self)
        parts = parts_of(X)
        return replace(parts, rows=parts.rows.reindex(columns=self.columns_).astype(self.types_))
