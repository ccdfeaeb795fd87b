"""Wrappers that a spec can put around any model.

``OnColumns`` implements ``features``, ``PerKernel`` implements ``per_kernel``, ``Scaled``
implements ``fit_scale`` and ``Residual`` implements ``base``. ``tune`` is in ``search.py``. Each
fits a clone of the model that it is given.
"""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.models.base import (
    DATASET_COLUMN,
    Model,
    Times,
    call_optional,
    can_pretrain,
    clone_model,
    files_of,
    needs_of,
    predicted_times,
    pretrain_model,
    targets_of,
)
from evalkit.models.features import (
    GPU_FEATURES,
    default_features,
    refuse_timing_features,
    relative_features,
)
from evalkit.models.regressor import BuiltInRegressor, LogRegressor


class Wrapper(Model):
    """Base class of a model built around others. It forwards each call to the fitted ``model_``."""

    model: Any
    model_: Any

    def inner_models(self) -> Sequence[Any]:
        """List the unfitted models inside. The first gives the wrapper its needs and family."""
        return [self.model]

    def inner_rows(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the rows as they are passed to the inner model."""
        return X

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return needs_of(self.inner_models()[0])

    @property
    def targets(self) -> tuple[str, ...] | None:  # type: ignore[override]
        """The targets that every inner model takes, or None if they all take any."""
        lists = [names for names in map(targets_of, self.inner_models()) if names is not None]
        if not lists:
            return None
        return tuple(name for name in lists[0] if all(name in names for names in lists))

    @property
    def family(self) -> str:  # type: ignore[override]
        return getattr(self.inner_models()[0], "family", Model.family)

    @property
    def uses_pretraining(self) -> bool:
        return any(map(can_pretrain, self.inner_models()))

    def pretrain(self, X: pd.DataFrame, y: Times) -> Self:
        """Pretrain the models inside, in place. The clones that ``fit`` makes keep the result."""
        for model in self.inner_models():
            pretrain_model(model, X, y)
        return self

    def check_params(self) -> None:
        for model in self.inner_models():
            call_optional(model, "check_params")

    def files(self) -> list[Path] | None:
        return files_of(self.inner_models())

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        return predicted_times(self.model_, self.inner_rows(X))

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        check_is_fitted(self)
        return call_optional(self.model_, "causes", self.inner_rows(X))

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        check_is_fitted(self)
        return call_optional(self.model_, "interval", self.inner_rows(X))

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return call_optional(self.model_, "tables") or {}


class OnColumns(Wrapper):
    """Pass only the columns ``features`` to a model that has no such parameter of its own.

    A subclass of ``Model`` also gets ``kernel``, ``config`` and ``gpu``.
    """

    def __init__(self, model: Any, features: Sequence[str]) -> None:
        self.model = model
        self.features = features

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.features)

    def inner_rows(self, X: pd.DataFrame) -> pd.DataFrame:
        key = KEY if isinstance(self.model, Model) else ()
        return X[list(dict.fromkeys([*key, *self.features]))]

    def pretrain(self, X: pd.DataFrame, y: Times) -> Self:
        rows = self.inner_rows(X)
        return super().pretrain(rows.assign(**{DATASET_COLUMN: column(X, DATASET_COLUMN)}), y)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        refuse_timing_features(self.features, self.context)
        self.model_ = clone_model(self.model, self.context)
        self.model_.fit(self.inner_rows(X), y)
        return self


class PerKernel(Wrapper):
    """Fit a separate copy of the model to each kernel. A new kernel gets no prediction."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        times = np.asarray(y)
        self.models_: dict[str, Any] = {}
        self.declined_: dict[str, str] = {}  # the reason, for each kernel that has no model
        for kernel, rows in X.groupby("kernel").indices.items():
            model = clone_model(self.model, self.context)
            try:
                model.fit(
                    X.iloc[rows].reset_index(drop=True), pd.Series(times[rows], name="time_s")
                )
            except NotApplicable as reason:
                self.declined_[kernel] = str(reason)
            else:
                self.models_[kernel] = model
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        results, reason = self._call_each("predict", X)
        if not results:
            raise NotApplicable(reason)
        times = np.full(len(X), np.nan)
        for rows, predicted in results:
            times[rows] = predicted
        return times

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        results, _ = self._call_each("causes", X)
        parts = [causes.set_axis(rows) for rows, causes in results]
        return pd.concat(parts).reindex(range(len(X))) if parts else None

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        results, _ = self._call_each("interval", X)
        if not results:
            return None
        low = np.full(len(X), np.nan)
        high = np.full(len(X), np.nan)
        for rows, ends in results:
            low[rows], high[rows] = ends
        return low, high

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        parts: dict[str, list[pd.DataFrame]] = {}
        for kernel, model in self.models_.items():
            for name, table in (call_optional(model, "tables") or {}).items():
                parts.setdefault(name, []).append(table.assign(kernel=kernel))
        return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}

    def _call_each(self, method: str, X: pd.DataFrame) -> tuple[list[tuple[np.ndarray, Any]], str]:
        """Call a method of each kernel's model on that kernel's rows.

        Returns the row positions and the result for each model that gave one, and the reason why
        the last of the others did not.
        """
        check_is_fitted(self)
        results = []
        reason = "has one model for each kernel, and training has no row of the held-out kernels"
        for kernel, rows in X.groupby("kernel").indices.items():
            if kernel not in self.models_:
                reason = self.declined_.get(kernel, reason)
                continue
            try:
                result = call_optional(
                    self.models_[kernel], method, X.iloc[rows].reset_index(drop=True)
                )
            except NotApplicable as error:
                reason = str(error)
                continue
            if result is not None:
                results.append((rows, result))
        return results, reason


class ScaleFactors:
    """Median ratios of measured to modelled time, for each kernel and GPU.

    A row takes the factor of its kernel on its GPU, which calibration runs provide. Failing that it
    takes that of its kernel on its architecture, then on any GPU, and last the median kernel's.
    """

    def fit(self, X: pd.DataFrame, measured: Times, modelled: np.ndarray) -> Self:
        usable = np.isfinite(modelled) & (modelled > 0)
        if not usable.any():
            raise NotApplicable("no training row has what is needed to fit a scale factor")
        ratios = np.asarray(measured)[usable] / modelled[usable]
        rows = _scale_keys(X)[usable].assign(log=np.log(ratios))
        self.pairs_ = rows.groupby(["kernel", "architecture", "gpu"])["log"].median().reset_index()
        return self

    def __call__(self, X: pd.DataFrame) -> np.ndarray:
        """Return the factor for each row."""
        rows = _scale_keys(X)
        logs = np.full(len(X), self.pairs_.groupby("kernel")["log"].median().median())
        for keys in (["kernel"], ["kernel", "architecture"], ["kernel", "gpu"]):
            medians = self.pairs_.groupby(keys)["log"].median()
            closer = rows[keys].join(medians, on=keys)["log"].to_numpy()
            logs = np.where(np.isnan(closer), logs, closer)
        return np.exp(logs)

    def table(self) -> pd.DataFrame:
        """List the factor of each kernel on each training GPU."""
        return self.pairs_[["kernel", "gpu"]].assign(factor=np.exp(self.pairs_["log"]))


def _scale_keys(X: pd.DataFrame) -> pd.DataFrame:
    """Select the keys of ``ScaleFactors``. A GPU of unknown architecture counts as its own."""
    architecture = X["architecture"].fillna(X["gpu"]) if "architecture" in X else X["gpu"]
    return X[["kernel", "gpu"]].assign(architecture=architecture)


class Scaled(Wrapper):
    """Multiply a model's times by ``ScaleFactors`` fitted on the training rows."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.model_ = clone_model(self.model, self.context)
        self.model_.fit(X, y)
        self.scale_ = ScaleFactors().fit(X, y, super().predict(X))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return super().predict(X) * self.scale_(X)

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        causes = super().causes(X)
        return None if causes is None else causes.mul(self.scale_(X), axis=0)

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        ends = super().interval(X)
        if ends is None:
            return None
        low, high = ends
        factors = self.scale_(X)
        return low * factors, high * factors

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"scale": self.scale_.table()}


# ``Residual`` winsorises this share of the ratios at each end before the learner sees them.
_OUTLIER_SHARE = 0.002


class Residual(Wrapper):
    """Correct the time of ``base`` by a ratio that ``model`` learns: measured over base time.

    The learner gets ``relative_features`` as well as the columns that describe the work, and uses a
    robust loss if it has one. A row that the base cannot predict gets no prediction.
    """

    family = "hybrid"

    def __init__(self, model: Any, base: Any) -> None:
        self.model = model
        self.base = base

    def inner_models(self) -> Sequence[Any]:
        return [self.model, self.base]

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        learner, base = self.inner_models()
        added = relative_features(pd.DataFrame(), np.empty(0))
        names = dict.fromkeys([*needs_of(base), *needs_of(learner)])
        return tuple(name for name in names if name not in added)

    def pretrain(self, X: pd.DataFrame, y: Times) -> Self:
        """Pretrain the base on the times, and the learner on the ratios that the base leaves."""
        learner, base = self.inner_models()
        pretrain_model(base, X, y)
        if can_pretrain(learner):
            rows = X.assign(**{name: np.nan for name in needs_of(base) if name not in X})
            with suppress(NotApplicable):  # the base may apply to the task and not to these rows
                pretrain_model(learner, *clone_model(self)._fit_base(base, rows, y))
        return self

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        learner, base = self.inner_models()
        described, ratios = self._fit_base(base, X, y)
        self.model_ = clone_model(learner, self.context)
        if isinstance(self.model_, LogRegressor):
            self.model_.features = self.model_.features or self._portable_features(described)
        if isinstance(self.model_, BuiltInRegressor):
            self.model_.params = {**self.model_.robust_params, **self.model_.params}
        self.model_.fit(described, ratios)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        base_s = self._base_times(X)
        return base_s * self._ratios(X, base_s)

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        """Return the base's causes, all multiplied by the learned ratio."""
        check_is_fitted(self)
        causes = call_optional(self.base_, "causes", X.reset_index(drop=True))
        if causes is None:
            return None
        return causes.mul(self._ratios(X, self._base_times(X)), axis=0)

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        check_is_fitted(self)
        base_s = self._base_times(X)
        ends = call_optional(self.model_, "interval", self._with_ratios(X, base_s))
        if ends is None:
            return None
        low, high = ends
        return base_s * np.ravel(low), base_s * np.ravel(high)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return (call_optional(self.base_, "tables") or {}) | super().tables()

    def _fit_base(self, base: Any, X: pd.DataFrame, y: Times) -> tuple[pd.DataFrame, pd.Series]:
        """Fit ``base_``, and return the learner's rows with their measured over base times."""
        self.base_ = clone_model(base, self.context)
        self.base_.fit(X, y)
        base_s = self._base_times(X)
        known = ~np.isnan(base_s)
        if not known.any():
            raise NotApplicable("its base predicts none of the training rows")
        ratios = np.asarray(y, float)[known] / base_s[known]
        ratios = ratios.clip(*np.quantile(ratios, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE]))
        return self._with_ratios(X[known], base_s[known]), pd.Series(ratios, name="time_s")

    def _portable_features(self, described: pd.DataFrame) -> list[str]:
        """List the default features, without those that only identify a training GPU or kernel.

        The base already uses the GPU's specifications. The kernel's name is kept unless every row
        has an ``operator``, which says what the kernel does.
        """
        left_out = set(GPU_FEATURES)
        if column(described, "operator").notna().all():
            left_out.add("kernel")
        return [name for name in default_features(described, self.context) if name not in left_out]

    def _base_times(self, X: pd.DataFrame) -> np.ndarray:
        times = predicted_times(self.base_, X)
        return np.where(np.isfinite(times) & (times > 0), times, np.nan)

    def _ratios(self, X: pd.DataFrame, base_s: np.ndarray) -> np.ndarray:
        known = ~np.isnan(base_s)
        ratios = np.full(len(X), np.nan)
        if known.any():
            ratios[known] = predicted_times(self.model_, self._with_ratios(X[known], base_s[known]))
        return ratios

    def _with_ratios(self, X: pd.DataFrame, base_s: np.ndarray) -> pd.DataFrame:
        """Add ``relative_features`` to the rows, from the columns that held-out rows will have."""
        rows = X.reset_index(drop=True)
        shown = rows.drop(columns=list(self.context.hidden), errors="ignore")
        features = relative_features(shown, base_s)
        return pd.concat([rows, features.drop(columns=rows.columns, errors="ignore")], axis=1)
