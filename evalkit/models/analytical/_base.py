"""Writing a model as equations over the table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit.models.base import Model


@dataclass(frozen=True)
class Terms:
    """Seconds by cause, a column for each. Their sum is the time. Terms can be added, and multiplied by a factor."""

    parts: pd.DataFrame

    @property
    def time(self) -> pd.Series:
        return self.parts.sum(axis=1, skipna=False)

    def __add__(self, other: "Terms") -> "Terms":
        names = self.parts.columns.union(other.parts.columns, sort=False)
        mine, theirs = (terms.parts.reindex(columns=names, fill_value=0.0) for terms in (self, other))
        return Terms(mine + theirs)

    def __mul__(self, factor: "float | np.ndarray | pd.Series") -> "Terms":
        return Terms(self.parts.mul(factor, axis=0))


def added(**seconds: "pd.Series | float") -> Terms:
    """Costs that follow one another."""
    return Terms(pd.DataFrame(seconds).astype(float))


def slowest(**seconds: "pd.Series | float") -> Terms:
    """Costs that overlap fully. All of the time goes to the slowest."""
    parts = pd.DataFrame(seconds).astype(float)
    winner = np.arange(parts.shape[1]) == parts.to_numpy().argmax(axis=1)[:, None]
    return Terms(parts.where(winner | parts.isna().to_numpy(), 0.0))


class AnalyticalModel(Model):
    """A model given by ``terms``. A row with a missing input, or with no work to count, is left unpredicted."""

    family = "analytical"

    def terms(self, work: pd.DataFrame) -> Terms:
        """Each row's seconds by cause, from ``slowest`` and ``added``."""
        raise NotImplementedError(f"{type(self).__name__} has no terms method")

    def causes(self, X: pd.DataFrame) -> pd.DataFrame:
        terms = self.terms(X)
        return terms.parts.where(terms.time.fillna(0) != 0, axis=0)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return Terms(self.causes(X)).time.to_numpy()
