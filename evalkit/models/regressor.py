"""Adapters that make a scikit-learn regressor a model: log features in, log time out."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import InputError, NotApplicable, unknown
from evalkit.models.base import Model, Times, clone_model, with_context
from evalkit.models.features import LogFeatures, usable_features


class LogRegressor(Model):
    """Fit the regressor that ``regressor()`` returns to ``LogFeatures`` and log2 of the time."""

    features: Sequence[str] | None
    matrix_type: type = np.float64
    standardise_time = False

    def regressor(self) -> Any:
        """Return a new, unfitted regressor."""
        raise NotImplementedError

    def check_params(self) -> None:
        """Fit a scikit-learn regressor to no rows, since it checks its parameters before its data.

        It reports a bad parameter as a ``TypeError``, and the missing data as a ``ValueError``.
        """
        regressor = self.regressor()
        if not type(regressor).__module__.startswith("sklearn."):
            return
        if any("__" in name for name in regressor.get_params()):
            return  # a pipeline, whose steps may be the user's code
        try:
            regressor.fit(np.empty((0, 1)), np.empty(0))
        except TypeError as error:
            raise InputError(str(error)) from None
        except ValueError:
            return

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        features = usable_features(X, self.features, self.context)
        self.encoder_ = LogFeatures(features, self.matrix_type).fit(X)
        if not self.encoder_.names_:
            raise NotApplicable("no feature that held-out rows show varies among the training rows")
        matrix = self.encoder_.transform(X)
        del X  # for a large table, this frees more memory than the matrix takes

        target = np.log2(np.asarray(y, float))
        self.centre_ = target.mean() if self.standardise_time else 0.0
        self.spread_ = (target.std() or 1.0) if self.standardise_time else 1.0
        self.regressor_ = with_context(self.regressor(), self.context)
        self.regressor_.fit(matrix, (target - self.centre_) / self.spread_)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        target = np.asarray(self.regressor_.predict(self.encoder_.transform(X)), float).ravel()
        with np.errstate(over="ignore"):
            return np.exp2(target * self.spread_ + self.centre_)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        for name, attribute in (("coefficient", "coef_"), ("importance", "feature_importances_")):
            values = np.ravel(getattr(self.regressor_, attribute, []))
            if len(values) == len(self.encoder_.names_):
                return {f"{name}s": pd.DataFrame({"feature": self.encoder_.names_, name: values})}
        return {}


class BuiltInRegressor(LogRegressor):
    """A regressor with evalkit's defaults, whose parameters are the model's own.

    ``RandomForest(max_depth=5)`` and ``set_params(max_depth=5)`` both reach the forest.
    ``get_params()`` lists every parameter, and ``get_params(deep=False)`` only those that were set.
    """

    # Parameters for a robust loss. ``Residual`` applies those that the user has not set.
    robust_params: Mapping[str, Any] = {}

    def __init__(self, *, features: Sequence[str] | None = None, **params: Any) -> None:
        self.features = features
        self.params = params

    def default_regressor(self) -> Any:
        """Return a new regressor with this model's default parameters."""
        raise NotImplementedError

    def regressor(self) -> Any:
        return self.default_regressor().set_params(**self.params)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        defaults = self.default_regressor().get_params() if deep else {}
        return {"features": self.features, **defaults, **self.params}

    def set_params(self, **params: Any) -> Self:
        known = self.get_params()
        for name in params:
            if name not in known:
                raise ValueError(unknown(f"parameter of {type(self).__name__},", name, known))
        self.features = params.pop("features", self.features)
        self.params = self.params | params
        return self


class AnyRegressor(LogRegressor):
    """Any regressor or pipeline, such as ``Ridge()``. A clone of ``estimator`` is fitted."""

    def __init__(self, estimator: Any, *, features: Sequence[str] | None = None) -> None:
        self.estimator = estimator
        self.features = features

    def regressor(self) -> Any:
        return clone_model(self.estimator)
