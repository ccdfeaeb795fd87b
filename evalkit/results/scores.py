"""Every built-in score. This folder is the only place where predictions meet measurements.

A score is a function of prediction rows, all of which have the target's measured and predicted
value, such as ``measured_s`` and ``predicted_s``. To add one, write its function here, and give it
a line in ``scores_for``. The scores for choosing a config or a GPU are in ``regret.py``.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from evalkit._support import formatting
from evalkit._support.errors import InputError, unknown
from evalkit.data.columns import TARGET, Target
from evalkit.results.regret import fastest_gpu_hit, fastest_gpu_loss, rank_correlation, regret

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
        ``%``, the target's unit, or empty for a share or a ratio.
    best
        Which end is better, or None for a score that cannot rank models.
    function
        Computes it from rows that all have a prediction. It is None for the times to fit and
        predict, and for a user's score that was read from a run folder, which holds no code.
    pooled
        Whether it is taken over the rows of all folds at once, and not as a mean over folds.
    target
        What the rows measure and predict.
    """

    name: str
    label: str
    unit: str = ""
    best: Literal["lowest", "highest"] | None = "lowest"
    function: Callable[[pd.DataFrame, Target], float] | None = None
    pooled: bool = False
    target: Target = TARGET

    @property
    def is_built_in(self) -> bool:
        """Whether it is one of evalkit's own scores."""
        return self.name in scores_for(self.target)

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
        declined = np.isnan(rows[self.target.predicted].to_numpy())
        if declined.all():
            return np.nan
        with np.errstate(over="ignore"):  # a wild prediction scores infinity
            return float(self.function(rows[~declined] if declined.any() else rows, self.target))

    def number(self, value: float) -> str:
        """Format a value to about three figures, without its unit. NaN gives an empty text."""
        if self.unit == "%":
            return formatting.percent(value)
        return f"{value:.2e}" if abs(value) >= _EXPONENT_FROM else formatting.figures(value)

    def text(self, value: float) -> str:
        """Format a value with its unit, such as ``16.5%``. NaN gives an empty text."""
        if self.unit == "s" and abs(value) < _EXPONENT_FROM:
            return formatting.seconds(value)
        if self.unit and self.unit == self.target.unit and not self.target.is_time:
            return self.target.text(value)
        number = self.number(value)
        if not number or not self.unit:
            return number
        return f"{number}%" if self.unit == "%" else f"{number} {self.unit}"

    def pooled_twin(self) -> "Score":
        """Return the same score, taken over the rows of all folds at once."""
        return replace(self, name=self.name + _POOLED, label=f"pooled {self.label}", pooled=True)

    def as_json(self) -> dict[str, Any]:
        """Return the fields that ``run.json`` holds."""
        return {name: getattr(self, name) for name in ("name", "label", "unit", "best", "pooled")}


def by_name(scores: Iterable[Score]) -> dict[str, Score]:
    """Return the scores by name, in the same order."""
    return {score.name: score for score in scores}


def mape(rows: pd.DataFrame, target: Target) -> float:
    """Return the mean absolute error, in percent of the measured value."""
    return float(100 * _relative_errors(rows, target).mean())


def rmse(rows: pd.DataFrame, target: Target) -> float:
    """Return the root mean squared error, in the target's unit."""
    errors = rows[target.predicted].to_numpy() - rows[target.measured].to_numpy()
    return float(np.sqrt(np.mean(errors**2)))


def log_error(rows: pd.DataFrame, target: Target) -> float:
    """Return 100 × (exp(mean |ln(predicted / measured)|) − 1). Twice or half both score 100."""
    return float(100 * np.expm1(np.abs(_log_ratios(rows, target)).mean()))


def bias(rows: pd.DataFrame, target: Target) -> float:
    """Return the geometric mean of predicted over measured value."""
    return float(np.exp(_log_ratios(rows, target).mean()))


def median_ape(rows: pd.DataFrame, target: Target) -> float:
    """Return the median absolute error, in percent of the measured value."""
    return float(100 * np.median(_relative_errors(rows, target)))


def within_10(rows: pd.DataFrame, target: Target) -> float:
    """Return the share of rows predicted to within 10%, from 0 to 1."""
    return float(np.mean(_relative_errors(rows, target) <= 0.10))


def within_25(rows: pd.DataFrame, target: Target) -> float:
    """Return the share of rows predicted to within 25%, from 0 to 1."""
    return float(np.mean(_relative_errors(rows, target) <= 0.25))


def ratio(rows: pd.DataFrame, target: Target) -> float:
    """Return the arithmetic mean of predicted over measured value."""
    return float(np.mean(rows[target.predicted].to_numpy() / rows[target.measured].to_numpy()))


def nmse(rows: pd.DataFrame, target: Target) -> float:
    """Return the mean squared relative error (Amaris et al., 2016)."""
    return float(np.mean(_relative_errors(rows, target) ** 2))


def interval_coverage(rows: pd.DataFrame, target: Target) -> float:
    """Return the share of rows whose interval holds the measured value, of those that have one."""
    rows = _with_intervals(rows, target)
    if rows.empty:
        return np.nan
    return float(
        rows[target.measured].between(rows[target.named("low")], rows[target.named("high")]).mean()
    )


def interval_width(rows: pd.DataFrame, target: Target) -> float:
    """Return the median of an interval's high end over its low end, which is infinite at 0."""
    rows = _with_intervals(rows, target)
    if rows.empty:
        return np.nan
    return float(np.median(rows[target.named("high")] / rows[target.named("low")].clip(lower=0)))


def _relative_errors(rows: pd.DataFrame, target: Target) -> np.ndarray:
    measured = rows[target.measured].to_numpy()
    return np.abs(rows[target.predicted].to_numpy() - measured) / measured


def _log_ratios(rows: pd.DataFrame, target: Target) -> np.ndarray:
    return np.log(rows[target.predicted].to_numpy()) - np.log(rows[target.measured].to_numpy())


def _with_intervals(rows: pd.DataFrame, target: Target) -> pd.DataFrame:
    return (
        rows.dropna(subset=[target.named("low"), target.named("high")])
        if target.named("low") in rows
        else rows.iloc[:0]
    )


@cache
def scores_for(target: Target) -> Mapping[str, Score]:
    """Return the built-in scores by name. RMSE takes its name and its unit from the target."""
    # Each of these also has a pooled twin, such as `mape_pooled`.
    accuracy = [
        Score("mape", "MAPE", "%", "lowest", mape),
        Score(target.named("rmse"), "RMSE", target.unit, "lowest", rmse),
        Score("log_error", "log error", "%", "lowest", log_error),
        Score("bias", "bias", "", None, bias),
        Score("median_ape", "median error", "%", "lowest", median_ape),
        Score("within_10", "share within 10%", "", "highest", within_10),
        Score("within_25", "share within 25%", "", "highest", within_25),
        Score("ratio", "predicted / measured", "", None, ratio),
        Score("nmse", "NMSE", "", "lowest", nmse),
        Score("interval_coverage", "share inside the interval", "", None, interval_coverage),
        Score("interval_width", "interval width", "", None, interval_width),
    ]
    found = "fastest GPU found" if target.is_time else f"GPU of least {target.label} found"
    lost = f"{target.label} lost on a miss"
    scores = [
        *accuracy,
        Score("rank_correlation", "rank correlation", "", "highest", rank_correlation),
        Score("regret", "regret", "%", "lowest", regret),
        Score("fit_s", "time to fit", "s"),
        Score("predict_s", "time to predict", "s"),
        *(score.pooled_twin() for score in accuracy),
        Score("fastest_gpu_hit", found, "", "highest", fastest_gpu_hit, pooled=True),
        Score("fastest_gpu_loss", lost, "%", "lowest", fastest_gpu_loss, pooled=True),
    ]
    return by_name(replace(score, target=target) for score in scores)


SCORES = dict(scores_for(TARGET))


def rmse_name(scores: Mapping[str, Score]) -> str:
    """Return the name that RMSE has among a run's scores, such as ``rmse_s`` or ``rmse_j``."""
    return scores["log_error"].target.named("rmse")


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
    return rank_by if rank_by.function else scores_for(rank_by.target)["log_error"]
