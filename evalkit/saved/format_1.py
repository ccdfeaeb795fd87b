"""Reading a saved model of format 1, whose pickle names evalkit's classes by their old modules."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

import evalkit
from evalkit._support.events import listener
from evalkit.data.columns import KEY
from evalkit.models.base import Model
from evalkit.models.hybrid.model import PARTS as HYBRID_PARTS
from evalkit.models.hybrid.model import Hybrid
from evalkit.models.learned.mangrove import Mangrove
from evalkit.models.registry import MODELS
from evalkit.models.regressor import BuiltInRegressor
from evalkit.models.search import Tuned
from evalkit.models.wrappers import PerKernel, Residual, Scaled
from evalkit.saved.estimators import PARTS, EstimatorReader, find_part

TABLE_FILES = {
    "gpus": "gpus.parquet",
    "reference_rows": "lenders.parquet",
    "sample": "sample.parquet",
}
_MODEL_PACKAGES = ("analytical", "learned", "published")


def inputs_of(manifest: dict[str, Any]) -> dict[str, Any]:
    """Gather the keys that later formats keep under ``inputs``."""
    inputs = {key: manifest[key] for key in ("roles", "titles", "config_columns")}
    return inputs | {"spec": manifest["reading"]}


class _Removed:
    """Stands in for an object whose class no longer exists, and holds its attributes."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls)


class Format1Reader(EstimatorReader):
    """Reads the pickle of format 1, and brings each model in it up to date."""

    def find_class(self, module: str, name: str) -> Any:
        path = module.split(".")
        if path[0] != "evalkit":
            return super().find_class(module, name)
        if name == "Hybrid":
            return Hybrid
        if module.startswith(("evalkit.models.hybrid.", "evalkit.results.")):
            return _Removed
        if name in ("Candidate", "Objective", "_mape"):
            return _Removed
        if name.lstrip("_") in PARTS:
            return find_part(name.lstrip("_"))
        if name in evalkit.__all__:
            return getattr(evalkit, name)
        if len(path) == 4 and path[2] in _MODEL_PACKAGES:
            return MODELS.find(path[3].replace("_", "-"))
        return super().find_class(module, name)

    def load(self) -> Any:
        estimators = super().load()
        models = [item for item in self.objects() if isinstance(item, Model)]
        for model in models:
            _update_parameters(model)
        if any(isinstance(model, Hybrid) for model in models):
            listener().say(
                "This saved hybrid is from an earlier evalkit, and has been fitted again to the "
                "rows that it holds. Its times can differ from those that it gave then.",
                "warning",
            )
        for model in models:
            _update_fitted_state(model)
        return estimators


def _update_parameters(model: Model) -> None:
    state = model.__dict__
    if isinstance(state.get("objective"), _Removed):
        state["objective"] = None  # only `fit` uses it
    if isinstance(model, Tuned):
        state["candidates"] = [(old.params, old.model) for old in state["candidates"]]
    if isinstance(model, BuiltInRegressor):
        model.params = model.params or {}
    if isinstance(model, Hybrid):
        names = [model.without] if isinstance(model.without, str) else model.without or ()
        model.without = [name for name in names if name in HYBRID_PARTS]
        # With a named protocol it would take itself to be in a comparison, and decline some GPUs.
        protocol = model.context.protocol.model_copy(update={"name": None})
        model.context = replace(model.context, protocol=protocol)


def _update_fitted_state(model: Model) -> None:
    """Finish the fits that format 1 put off until the first prediction, and refit a hybrid."""
    state = model.__dict__
    if isinstance(model, Hybrid) and "routes_" in state:
        rows, times = _training_rows(state.pop("routes_"))
        state.pop("_last", None)
        model.fit(rows, times)
    elif isinstance(model, PerKernel) and "rows_" in state:
        del state["members_"], state["reason_"]
        model.fit(state.pop("rows_"), state.pop("times_"))
    elif isinstance(model, Mangrove) and "rows_" in state:
        by_gpu = state.pop("rows_").groupby("gpu")
        model.forests_ = {gpu: model._grow_forest(rows) for gpu, rows in by_gpu}
    elif isinstance(model, Residual | Scaled):
        # These learned the errors of the earlier hybrid, so they are fitted again as well.
        inner = state.get("base_" if isinstance(model, Residual) else "model_")
        if isinstance(inner, Hybrid):
            model.fit(inner.training_rows_, pd.Series(inner.training_times_))


def _training_rows(routes: Any) -> tuple[pd.DataFrame, np.ndarray]:
    """Rebuild a hybrid's training table, which it held in two parts.

    ``counted`` has the rows with FLOPs or bytes. ``every`` has all the rows, without those columns.
    """
    counted = routes.counted.frame.assign(time_s=routes.counted.times)
    every = routes.every.frame.assign(time_s=routes.every.times)
    rows = pd.concat([counted, every]).drop_duplicates(list(KEY)).reset_index(drop=True)
    times = rows.pop("time_s").to_numpy()
    return rows, times
