"""The scores. This is the only place where a prediction meets its measured time.

A new score is a function in ``accuracy`` or ``choosing``, and a line in ``_BUILT_IN``.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._support import formatting
from evalkit._support.errors import InputError, unknown
from evalkit.results import accuracy, choosing

_POOLED = "_pooled"
_LONGEST_NUMBER = 1e6  # from here on, a value is written with an exponent


@dataclass(frozen=True)
class Score:
    """One way to judge predictions.

    Attributes
    ----------
    name
        Its column in ``summary.csv``.
    label
        Its name in a sentence, without the unit.
    unit
        ``%``, ``s``, or empty for a share or a ratio.
    best
        Which end is better, or None for a score that cannot rank models.
    function
        The score of rows that all have a prediction. It is None for the times to fit and predict,
        and for a user's score that was read back from a run folder, which holds no code.
    pooled
        Whether it is taken over the rows of all folds at once, and not as a mean over folds.
    """

    name: str
    label: str
    unit: str = ""
    best: Literal["lowest", "highest"] | None = "lowest"
    function: Callable[[pd.DataFrame], float] | None = None
    pooled: bool = False

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of evalkit's own scores."""
        return SCORES.get(self.name) is self

    @property
    def title(self) -> str:
        """The heading of a column or an axis, such as ``MAPE (%)``."""
        label = self.label[:1].upper() + self.label[1:]
        return f"{label} ({self.unit})" if self.unit else label

    @property
    def fold_column(self) -> str | None:
        """The column of ``metrics.csv`` that has its value on each fold, if it has one there."""
        if not self.pooled:
            return self.name
        return self.name.removesuffix(_POOLED) if self.name.endswith(_POOLED) else None

    @property
    def columns(self) -> list[str]:
        """The columns of ``summary.csv`` that have MAPE and this score, with their intervals."""
        names = ["mape", "mape_low", "mape_high", self.name]
        if not self.pooled:
            names += [f"{self.name}_low", f"{self.name}_high"]
        return list(dict.fromkeys(names))

    def of(self, rows: pd.DataFrame) -> float:
        """The score of those prediction rows that the model did not decline. NaN if it has none."""
        if self.function is None:
            raise InputError(f"`{self.name}` is known for whole folds only, and not for any rows.")
        declined = np.isnan(rows["predicted_s"].to_numpy())
        if declined.all():
            return np.nan
        with np.errstate(over="ignore"):  # a wild prediction scores infinity
            return float(self.function(rows[~declined] if declined.any() else rows))

    def number(self, value: float) -> str:
        """A value to about three figures, without its unit. Empty where there is none."""
        if self.unit == "%":
            return formatting.percent(value)
        return f"{value:.2e}" if abs(value) >= _LONGEST_NUMBER else formatting.figures(value)

    def text(self, value: float) -> str:
        """A value with its unit, such as ``16.5%``. Empty where there is none."""
        if self.unit == "s" and abs(value) < _LONGEST_NUMBER:
            return formatting.seconds(value)
        number = self.number(value)
        if not number or not self.unit:
            return number
        return f"{number}%" if self.unit == "%" else f"{number} {self.unit}"

    def over_all_rows(self) -> "Score":
        """The same score, taken over the rows of all folds at once."""
        return replace(self, name=self.name + _POOLED, label=f"pooled {self.label}", pooled=True)

    def described(self) -> dict[str, Any]:
        """Everything but the function, as ``run.json`` holds it."""
        return {name: value for name, value in vars(self).items() if name != "function"}


def by_name(scores: Iterable[Score]) -> dict[str, Score]:
    """The scores in their order, by name."""
    return {score.name: score for score in scores}


_OF_ANY_ROWS = (
    Score("mape", "MAPE", "%", "lowest", accuracy.mape),
    Score("rmse_s", "RMSE", "s", "lowest", accuracy.rmse_s),
    Score("log_error", "log error", "%", "lowest", accuracy.log_error),
    Score("bias", "bias", "", None, accuracy.bias),
    Score("median_ape", "median error", "%", "lowest", accuracy.median_ape),
    Score("within_10", "share within 10%", "", "highest", accuracy.within_10),
    Score("within_25", "share within 25%", "", "highest", accuracy.within_25),
    Score("ratio", "predicted / measured", "", None, accuracy.ratio),
    Score("nmse", "NMSE", "", "lowest", accuracy.nmse),
    Score("interval_coverage", "share inside the interval", "", None, accuracy.interval_coverage),
    Score("interval_width", "interval width", "", None, accuracy.interval_width),
)
_BUILT_IN = (
    *_OF_ANY_ROWS,
    Score("rank_correlation", "rank correlation", "", "highest", choosing.rank_correlation),
    Score("regret", "regret", "%", "lowest", choosing.regret),
    Score("fit_s", "time to fit", "s"),
    Score("predict_s", "time to predict", "s"),
    *(score.over_all_rows() for score in _OF_ANY_ROWS),
    Score("fastest_gpu_hit", "fastest GPU found", "", "highest", choosing.fastest_gpu_hit, True),
    Score(
        "fastest_gpu_loss", "time lost on a miss", "%", "lowest", choosing.fastest_gpu_loss, True
    ),
)
SCORES = by_name(_BUILT_IN)


def fold_columns(scores: Mapping[str, Score]) -> list[str]:
    """The names of the scores that each fold has."""
    return [name for name, score in scores.items() if not score.pooled]


def ranking_score(name: str, scores: Mapping[str, Score] = SCORES) -> Score:
    """The score that ``rank_by`` names."""
    rankable = [score.name for score in scores.values() if score.best]
    if name in rankable:
        return scores[name]
    if name in scores:
        message = f"`{name}` is not better for being lower or higher, so it cannot rank models."
        raise InputError(f"{message} Try `log_error`.", ("rank_by",))
    raise InputError(unknown("score to rank by,", name, rankable), ("rank_by",))
