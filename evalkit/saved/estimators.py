"""Pickling fitted estimators without the module paths of evalkit's own classes.

An ordinary pickle names each class by its module, so moving a class would break saved models. This
one names a public class as ``evalkit.Model``, a built-in model as a spec does, and any other class
by its key in ``PARTS``. The keys, and those classes' fitted attributes, are part of the format.

The hybrid is saved as its parameters and training rows, and is fitted again when it is loaded. The
format therefore does not depend on how it works inside.
"""

import pickle
import pkgutil
from types import FunctionType
from typing import Any

from pydantic import BaseModel
from sklearn.base import clone

import evalkit
from evalkit._support.pickling import pickled
from evalkit.models.hybrid.model import Hybrid
from evalkit.models.registry import MODELS, built_in_models
from evalkit.results.scores import Score

PARTS = {
    "Adapted": "models.adaptation:Adapted",
    "AfterRidge": "models.search:AfterRidge",
    "AnyRegressor": "models.regressor:AnyRegressor",
    "Context": "protocols.views:Context",
    "Copy": "hardware.device_file:Copy",
    "Cost": "hardware.device_file:Cost",
    "Costs": "hardware.device_file:Costs",
    "FittedParameters": "models.parameter_fit:FittedParameters",
    "Levels": "models.learned._matrix:Levels",
    "LogFeatures": "models.features:LogFeatures",
    "Matrix": "models.learned._matrix:Matrix",
    "NearestGpu": "models.nearest_gpu:NearestGpu",
    "Networks": "models.learned._network:Networks",
    "NumberCoding": "models.features:_NumberCoding",
    "Numbers": "models.learned._least_squares:Numbers",
    "OnColumns": "models.wrappers:OnColumns",
    "OneKernel": "models.learned.stargazer:_OneKernel",
    "PerKernel": "models.wrappers:PerKernel",
    "Perceptrons": "models.learned.mlp:Perceptrons",
    "ProtocolSpec": "spec.schema:ProtocolSpec",
    "Residual": "models.wrappers:Residual",
    "ScaleFactors": "models.wrappers:ScaleFactors",
    "Scaled": "models.wrappers:Scaled",
    "SharedRoofline": "models.learned.xgboost_residual:_SharedRoofline",
    "Shrinkage": "models.parameter_fit:Shrinkage",
    "Spline": "models.learned.stargazer:Spline",
    "Sum": "models.learned.eiger:_Sum",
    "Target": "data.columns:Target",
    "Transfer": "models.transfer:Transfer",
    "Tuned": "models.search:Tuned",
    "UserCode": "_support.user_code:UserCode",
    "Weights": "models.learned._network:Weights",
    "member": "_support.pickling:_member",
}
"""Where each class or function that a fitted model can hold is now. Never change a key."""

_KEY_OF_PATH = {f"evalkit.{path}": key for key, path in PARTS.items()}


def dump_estimators(estimators: dict[str, Any]) -> bytes:
    """Pickle a fitted model's estimators, with any code of the user's that they need."""
    return pickled(estimators, persistent_id=_reference)


def _reference(item: Any) -> tuple[Any, ...] | None:
    """Return what is stored in place of an object, or None to pickle it in the ordinary way."""
    if isinstance(item, Score):
        return ("omitted",)  # a search's objective, which only `fit` uses
    if type(item) is Hybrid and hasattr(item, "training_rows_"):
        return "refit", clone(item), item.training_rows_, item.training_times_
    if not isinstance(item, type | FunctionType) or not str(item.__module__).startswith("evalkit."):
        return None
    if key := _KEY_OF_PATH.get(f"{item.__module__}:{item.__qualname__}"):
        return "part", key
    if item.__name__ in evalkit.__all__ and getattr(evalkit, item.__name__) is item:
        return "public", item.__name__
    for name, module in built_in_models().items():
        if module == item.__module__ and MODELS.find(name) is item:
            return "model", name
    return None


def find_part(key: str) -> Any:
    """Import the class or function that has this key in ``PARTS``."""
    return pkgutil.resolve_name(f"evalkit.{PARTS[key]}")


class EstimatorReader(pickle.Unpickler):
    """Reads what ``dump_estimators`` wrote."""

    def persistent_load(self, reference: Any) -> Any:
        match reference:
            case "part", key:
                return find_part(key)
            case "public", name:
                return getattr(evalkit, name)
            case "model", name:
                return MODELS.find(name)
            case "refit", model, rows, times:
                _fill_new_fields(model.context.protocol)
                return model.fit(rows, times)
            case ("omitted",):
                return None
        raise pickle.UnpicklingError(f"unknown reference {reference[0]!r}")

    def load(self) -> Any:
        estimators = super().load()
        for item in self.objects():
            if isinstance(item, BaseModel):
                _fill_new_fields(item)
        return estimators

    def objects(self) -> list[Any]:
        """List the objects that have been read, each before the object that first held it."""
        return [item for _, item in sorted(self.memo.copy().items(), reverse=True)]  # type: ignore[attr-defined]


def _fill_new_fields(section: BaseModel) -> None:
    """Give a section of a spec the default of each key that was added after it was saved."""
    for name, field in type(section).model_fields.items():
        vars(section).setdefault(name, field.get_default(call_default_factory=True))
