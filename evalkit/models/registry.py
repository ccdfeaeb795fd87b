"""Finding a model by name: built in, from a plug-in, by import path, or in the user's file."""

from functools import cache
from typing import Any

from evalkit.plugins import Registry, modules_of

_FAMILIES = ("evalkit.models.analytical", "evalkit.models.learned", "evalkit.models.published")
_SINGLE = {"hybrid": "evalkit.models.hybrid.model", "external": "evalkit.models.external.model"}


@cache
def built_in_models() -> dict[str, str]:
    """Map each built-in model's name to its module, without importing any of them."""
    modules: dict[str, str] = {}
    for package in _FAMILIES:
        modules |= modules_of(package)
    return modules | _SINGLE


def is_model(found: Any) -> bool:
    """Tell whether a class or an object has the methods ``fit`` and ``predict``."""
    return all(callable(getattr(found, method, None)) for method in ("fit", "predict"))


MODELS = Registry(
    kind="model",
    built_in=built_in_models,
    attribute="MODEL",
    accepts=is_model,
    expected="a class or object with the methods fit(X, y) and predict(X)",
)
find_class = MODELS.find
