"""Every built-in score. This folder is the only place where predictions meet measurements.

A score is a function of prediction rows, all of which have a ``measured_s`` and a ``predicted_s``.
To add one, write its function here, and give it a line in ``_ACCURACY`` or ``SCORES``. The scores
for choosing a config or a GPU are in ``regret.py``.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._support import formatting
from evalkit._support.errors import InputError, unknown
from evalkit.data.columns import TARGET
from evalkit.results.regret import fastest_gpu_hit, fastest_gpu_loss, rank_correlation, regret

RMSE = TARGET.named("rmse")
_LOW = TARGET.named("low")
_HIGH = TARGET.named("high")
_POOLED = "_pooled"
_EXPONENT_FROM = 1e6  # larger values are written with an exponent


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
        Computes it from rows that all have a prediction. It is None for the times to fit and
        predict, and for a user's score that was read from a run folder, which holds no code.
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
        return self.name in SCORES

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
        """Score the prediction rows that the model did not decline. NaN if it declined them all."""
        if self.function is None:
            raise InputError(f"`{self.name}` is known for whole folds only, and not for any rows.")
        declined = np.isnan(rows[TARGET.predicted].to_numpy())
        if declined.all():
            return np.nan
        with np.errstate(over="ignore"):  # a wild prediction scores infinity
            return float(self.function(rows[~declined] if declined.any() else rows))

    def number(self, value: float) -> str:
        """Format a value to about three figures, without its unit. NaN gives an empty text."""
        if self.unit == "%":
            return formatting.percent(value)
        return f"{value:.2e}" if abs(value) >= _EXPONENT_FROM else formatting.figures(value)

    def text(self, value: float) -> str:
        """Format a value with its unit, such as ``16.5%``. NaN gives an empty text."""
        if self.unit == "s" and abs(value) < _EXPONENT_FROM:
            return formatting.seconds(value)
        number = self.number(value)
        if not number or not self.unit:
            return number
        return f"{number}%" if self.unit == "%" else f"{number} {self.unit}"

    def pooled_twin(self) -> "Score":
        """Return the same score, taken over the rows of all folds at once."""
        return replace(self, name=self.name + _POOLED, label=f"pooled {self.label}", pooled=True)

    def as_json(self) -> dict[str, Any]:
        """Return every field but the function, as ``run.json`` holds them."""
        return {name: value for name, value in vars(self).items() if name != "function"}


def by_name(scores: Iterable[Score]) -> dict[str, Score]:
    """Return the scores by name, in the same order."""
    return {score.name: score for score in scores}


def mape(rows: pd.DataFrame) -> float:
    """Return the mean absolute error, in percent of the measured time."""
    return float(100 * _relative_errors(rows).mean())


def rmse(rows: pd.DataFrame) -> float:
    """Return the root mean squared error, in the target's unit."""
    errors = rows[TARGET.predicted].to_numpy() - rows[TARGET.measured].to_numpy()
    return float(np.sqrt(np.mean(errors**2)))


def log_error(rows: pd.DataFrame) -> float:
    """Return 100 × (exp(mean |ln(predicted / measured)|) − 1). Twice or half both score 100."""
    return float(100 * np.expm1(np.abs(_log_ratios(rows)).mean()))


def bias(rows: pd.DataFrame) -> float:
    """Return the geometric mean of predicted over measured time."""
    return float(np.exp(_log_ratios(rows).mean()))


def median_ape(rows: pd.DataFrame) -> float:
    """Return the median absolute error, in percent of the measured time."""
    return float(100 * np.median(_relative_errors(rows)))


def within_10(rows: pd.DataFrame) -> float:
    """Return the share of rows predicted to within 10%, from 0 to 1."""
    return float(np.mean(_relative_errors(rows) <= 0.10))


def within_25(rows: pd.DataFrame) -> float:
    """Return the share of rows predicted to within 25%, from 0 to 1."""
    return float(np.mean(_relative_errors(rows) <= 0.25))


def ratio(rows: pd.DataFrame) -> float:
    """Return the arithmetic mean of predicted over measured time."""
    return float(np.mean(rows[TARGET.predicted].to_numpy() / rows[TARGET.measured].to_numpy()))


def nmse(rows: pd.DataFrame) -> float:
    """Return the mean squared relative error (Amaris et al., 2016)."""
    return float(np.mean(_relative_errors(rows) ** 2))


def interval_coverage(rows: pd.DataFrame) -> float:
    """Return the share of rows whose interval holds the measured time, of those that have one."""
    rows = _with_intervals(rows)
    if rows.empty:
        return np.nan
    return float(rows[TARGET.measured].between(rows[_LOW], rows[_HIGH]).mean())


def interval_width(rows: pd.DataFrame) -> float:
    """Return the median of an interval's high end over its low end, which is infinite at 0."""
    rows = _with_intervals(rows)
    if rows.empty:
        return np.nan
    return float(np.median(rows[_HIGH] / rows[_LOW].clip(lower=0)))


def _relative_errors(rows: pd.DataFrame) -> np.ndarray:
    measured = rows[TARGET.measured].to_numpy()
    return np.abs(rows[TARGET.predicted].to_numpy() - measured) / measured


def _log_ratios(rows: pd.DataFrame) -> np.ndarray:
    return np.log(rows[TARGET.predicted].to_numpy()) - np.log(rows[TARGET.measured].to_numpy())


def _with_intervals(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.dropna(subset=[_LOW, _HIGH]) if _LOW in rows else rows.iloc[:0]


# Each of these also has a pooled twin, such as `mape_pooled`.
_ACCURACY = (
    Score("mape", "MAPE", "%", "lowest", mape),
    Score(RMSE, "RMSE", TARGET.unit, "lowest", rmse),
    Score("log_error", "log error", "%", "lowest", log_error),
    Score("bias", "bias", "", None, bias),
    Score("median_ape", "median error", "%", "lowest", median_ape),
    Score("within_10", "share within 10%", "", "highest", within_10),
    Score("within_25", "share within 25%", "", "highest", within_25),
    Score("ratio", "predicted / measured", "", None, ratio),
    Score("nmse", "NMSE", "", "lowest", nmse),
    Score("interval_coverage", "share inside the interval", "", None, interval_coverage),
    Score("interval_width", "interval width", "", None, interval_width),
)
SCORES = by_name(
    [
        *_ACCURACY,
        Score("rank_correlation", "rank correlation", "", "highest", rank_correlation),
        Score("regret", "regret", "%", "lowest", regret),
        Score("fit_s", "time to fit", "s"),
        Score("predict_s", "time to predict", "s"),
        *(score.pooled_twin() for score in _ACCURACY),
        Score("fastest_gpu_hit", "fastest GPU found", "", "highest", fastest_gpu_hit, pooled=True),
        Score(
            "fastest_gpu_loss", "time lost on a miss", "%", "lowest", fastest_gpu_loss, pooled=True
        ),
    ]
)


def fold_columns(scores: Mapping[str, Score]) -> list[str]:
    """Return the names of the scores that are taken on each fold."""
    return [name for name, score in scores.items() if not score.pooled]


def ranking_score(name: str, scores: Mapping[str, Score] = SCORES) -> Score:
    """Return the score that ``rank_by`` names. Raises ``InputError`` unless it can rank."""
    rankable = [score.name for score in scores.values() if score.best]
    if name in rankable:
        return scores[name]
    if name in scores:
        message = f"`{name}` is not better for being lower or higher, so it cannot rank models."
        raise InputError(f"{message} Try `log_error`.", ("rank_by",))
    raise InputError(unknown("score to rank by,", name, rankable), ("rank_by",))


def tuning_score(rank_by: Score) -> Score:
    """Return the score that models tune by in a run that ranks by ``rank_by``.

    The times to fit and predict say nothing about predictions, so log error stands in for them.
    """
    return rank_by if rank_by.function else SCORES["log_error"]
