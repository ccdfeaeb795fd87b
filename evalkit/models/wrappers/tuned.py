"""``tune``: choosing among settings on inner folds, which are cut as the outer split is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd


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

    is_built_in = False

    @property
    def best(self) -> str:
        return "highest" if self.higher_is_better else "lowest"

    def of(self, rows: pd.DataFrame) -> float:
        return self.score(rows)

    def over(self, folds: Sequence[pd.DataFrame]) -> float:
        """The score of one setting, from its rows in each inner fold."""
        if self.pooled:
            return float(self.score(pd.concat(folds, ignore_index=True)))
        return float(pd.Series([self.score(rows) for rows in folds], dtype=float).mean())


def _mape(rows: pd.DataFrame) -> float:
    return 100 * (rows["predicted_s"] / rows["measured_s"] - 1).abs().mean()


# For a model that is fitted outside a run. A run gives its `rank_by`.
MAPE = Objective("mape", _mape)
