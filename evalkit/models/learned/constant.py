"""The baseline that any useful model beats."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit.models.base import Model, Times


class Constant(Model):
    """The median training time, for every row."""

    family = "baseline"
    fitted = "one time"

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.time_ = float(np.median(y))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        return np.full(len(X), self.time_)


MODEL = Constant
