"""Feature and target handling shared by the regressions ``eiger``, ``karami`` and ``stargazer``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import NotApplicable
from evalkit.models.features import log_feature, usable_features
from evalkit.models.ties import first_lowest
from evalkit.protocols.views import Context


def adjusted_r2(r2: Any, n: int, p: int) -> Any:
    """Adjust R² for the use of ``p`` terms on ``n`` rows."""
    return 1 - (1 - r2) * (n - 1) / (n - p - 1)


class Numbers:
    """Extract the numeric features that vary in training, or their logs. NaN becomes the median."""

    def __init__(
        self, X: pd.DataFrame, chosen: Sequence[str] | None, context: Context, logs: bool
    ) -> None:
        numbers = X[usable_features(X, chosen, context)].select_dtypes("number")
        numbers = numbers.loc[:, numbers.max() > numbers.min()]
        if numbers.empty:
            raise NotApplicable(
                "no numeric feature that held-out rows show varies among the training rows"
            )
        self.names = list(numbers)
        self.logs = logs
        self.medians = numbers.median().to_numpy(float)
        self.smallest = numbers.min().to_numpy(float)

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        values = X[self.names].to_numpy(float)
        values = np.where(np.isnan(values), self.medians, values)
        return log_feature(values, self.smallest) if self.logs else values


def seconds(fitted: np.ndarray, logs: bool) -> np.ndarray:
    """Convert a regression's values to seconds, with NaN for any infinite or not positive."""
    with np.errstate(over="ignore"):
        times = np.exp2(fitted) if logs else fitted
    return np.where(np.isfinite(times) & (times > 0), times, np.nan)


def with_largest_positive(columns: np.ndarray) -> np.ndarray:
    """Fix the arbitrary sign of each principal component, so that its largest entry is positive."""
    largest = columns[
        [first_lowest(-sizes) for sizes in np.abs(columns).T], range(columns.shape[1])
    ]
    return columns * np.sign(largest)
