"""Scoring any model on whole steps: it predicts their workloads, and the times are added up."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from evalkit._support.errors import NotApplicable, listing
from evalkit.data.steps import STEP_PARTS, Parts, is_step, parts_of
from evalkit.models.base import Model, Times, call_optional, check_needs, predicted_times
from evalkit.protocols.views import FoldView


def for_steps(model: Any, view: FoldView) -> Any:
    """The model to ask about this fold: ``model`` itself, unless there are steps to add up."""
    if STEP_PARTS not in view.held_out or getattr(model, "predicts_steps", False):
        return model
    asked = parts_of(view.held_out).rows
    check_needs(model, asked, view.context)
    return SumOfParts(model, list(asked.columns))


class SumOfParts(Model):
    """A model of workloads, as a model of steps. It learns from the rows that are not steps.

    ``columns`` are those of the workloads that it will be asked about. As in any fold, it sees
    the same columns in training and when it predicts.
    """

    def __init__(self, model: Any, columns: list[str]) -> None:
        self.model = model
        self.columns = columns

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        timed_alone = ~is_step(X)
        if not timed_alone.any():
            raise NotApplicable("learns from single workloads, and every training row is a step")
        self.columns_ = X.columns.drop(STEP_PARTS).union(self.columns, sort=False)
        rows = X[timed_alone].reindex(columns=self.columns_).reset_index(drop=True)
        self.types_ = rows.dtypes[rows.columns.difference(self.columns)]
        self.model.fit(rows, pd.Series(np.asarray(y)[timed_alone], name="time_s"))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        parts = self._parts(X)
        seconds = predicted_times(self.model, parts.rows)
        if (seconds <= 0).any():  # a sum would hide it
            raise ValueError("predicted a time of zero or less for a workload")
        totals = parts.total(seconds)
        if np.isnan(totals).all():
            declined = parts.rows.loc[np.isnan(seconds), "kernel"].unique()
            raise NotApplicable(f"predicts no whole step, as it declines {listing(declined, 4)}")
        return totals

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        """The sums of the parts' ends: on one GPU, the parts' errors tend to go the same way."""
        parts = self._parts(X)
        ends = call_optional(self.model, "interval", parts.rows)
        if ends is None:
            return None
        low, high = (parts.total(np.asarray(end, float)) for end in ends)
        return low, high

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        parts = self._parts(X)
        causes = call_optional(self.model, "causes", parts.rows)
        if causes is None:
            return None
        return pd.DataFrame({name: parts.total(causes[name].to_numpy(float)) for name in causes})

    def tables(self) -> dict[str, pd.DataFrame]:
        return call_optional(self.model, "tables") or {}

    def _parts(self, X: pd.DataFrame) -> Parts:
        parts = parts_of(X)
        return replace(parts, rows=parts.rows.reindex(columns=self.columns_).astype(self.types_))
