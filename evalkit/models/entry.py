"""A model's entry in a spec: checking it, expanding its sweep, and building its estimator."""

import inspect
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from evalkit._support.errors import InputError, describe, under, unknown
from evalkit._support.libraries import is_library_module
from evalkit._support.user_code import UserCode
from evalkit.models.adaptation import Adapted
from evalkit.models.base import Model, call_optional, clone_model, with_context
from evalkit.models.equations import AnalyticalModel
from evalkit.models.registry import MODELS, built_in_models, is_model
from evalkit.models.regressor import AnyRegressor, BuiltInRegressor
from evalkit.models.search import Scorer, Tuned
from evalkit.models.transfer import Transfer
from evalkit.models.wrappers import OnColumns, PerKernel, Residual, Scaled
from evalkit.plugins import read_code, short_name
from evalkit.protocols.views import Context
from evalkit.spec.schema import ModelSpec, as_json, as_list

MAX_POINTS = 10_000  # largest grid of one entry, counting `sweep` and `tune` together


@dataclass(frozen=True)
class ModelEntry:
    """One model of a run, as plain data from which any process can build the same estimator.

    Attributes
    ----------
    name
        Its name on the leaderboard.
    folder
        The folder that paths in the spec are relative to.
    swept
        The values of this entry's point of a ``sweep``. They are already applied to ``spec``.
    code
        The user's file that ``spec.model`` names, as it was when the run was planned.
    base
        The entry of ``spec.base``.
    objective
        The score for tuning and for permutation importance. It is None if the entry does neither,
        so that changing ``rank_by`` does not refit it.
    code_hash
        A hash of its settings, code and objects, for the cache's key. The engine fills this field
        and those below when it plans a run.
    files
        The files that the model declares, or that its ``params`` name.
    declares_files
        Whether the model states that it reads no other file.
    uncached_reason
        Why its fits cannot be cached, completing "it ...". Empty if they can.
    pickled
        The entry as it was when planned, which is what workers receive.
    """

    name: str
    spec: ModelSpec
    folder: Path = Path()
    swept: dict[str, Any] = field(default_factory=dict)
    code: UserCode | None = None
    base: "ModelEntry | None" = None
    objective: Scorer | None = None
    code_hash: str = ""
    files: tuple[str, ...] = ()
    declares_files: bool = False
    uncached_reason: str = ""
    pickled: bytes = field(default=b"", repr=False)

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.spec.model, str) and self.spec.model in built_in_models()

    def with_bases(self) -> list["ModelEntry"]:
        """List this entry, its base, and any base of that."""
        return [self, *self.base.with_bases()] if self.base else [self]

    def swept_as_json(self) -> dict[str, Any]:
        """Return ``swept``, with a label in place of each Python object."""
        return {key: as_json(value) for key, value in self.swept.items()}

    def found(self) -> Any:
        """Look up the class or the object that the entry names."""
        if isinstance(self.spec.model, str):
            return MODELS.find(self.spec.model, self.folder, self.code)
        return self.spec.model

    def default_params(self) -> dict[str, Any]:
        """Return the value of each parameter when the spec gives none, where that is plain data."""
        found = self.found()
        if issubclass(class_of(found), BuiltInRegressor):
            model = found() if isinstance(found, type) else found
            robust = model.robust_params if self.base or self.spec.transfer else {}
            params = {**model.regressor().get_params(deep=False), **robust}
        elif isinstance(found, type):
            signature = inspect.signature(found).parameters
            params = {name.removesuffix("_"): each.default for name, each in signature.items()}
        else:
            params = found.get_params(deep=False) if isinstance(found, BaseEstimator) else {}
        return {
            name: as_json(value)
            for name, value in params.items()
            if isinstance(value, int | str | tuple | list)
            or (isinstance(value, float) and math.isfinite(value))
        }

    def build(self, context: Context) -> Any:
        """Build a new, unfitted estimator, with every wrapper that the entry asks for."""
        found = self.found()
        if self.spec.tune:
            candidates = [
                (point, self._wrapped(found, _at_grid_point(self.spec, point), context))
                for point in _grid(self.spec.tune)
            ]
            model = with_context(Tuned(candidates, self.objective), context)
        else:
            model = self._wrapped(found, self.spec, context)
        return with_context(Adapted(model), context) if self.spec.adapt else model

    def _wrapped(self, found: Any, spec: ModelSpec, context: Context) -> Any:
        model = with_context(self._unwrapped(found, spec), context)
        if spec.transfer:
            model = Transfer(model)
        if self.base:
            model = Residual(model, self.base.build(context))
        if spec.fit_scale:
            model = Scaled(model)
        if spec.per_kernel:
            model = PerKernel(model)
        return with_context(model, context)

    def _unwrapped(self, found: Any, spec: ModelSpec) -> Any:
        if not self.takes_the_table(found):
            return _build_regressor(found, spec.params, spec.features)
        model = _build_model(found, spec.params, spec.features, self.folder)
        if _tunes_itself(found):
            model.objective = self.objective
        return model

    def takes_the_table(self, found: Any) -> bool:
        """Tell whether the model takes rows and seconds. A library's regressor takes their logs."""
        if issubclass(class_of(found), Model):
            return True
        if not isinstance(self.spec.model, str):
            return _is_user_class(found)
        if self.code:
            return isinstance(found, type) or _is_user_class(found)
        is_import_path = "." in self.spec.model or ":" in self.spec.model
        return not is_import_path and isinstance(found, type)


def entries_of(spec: ModelSpec, folder: Path, objective: Scorer | None = None) -> list[ModelEntry]:
    """Expand a model's spec into one entry for each point of its sweep, and check each.

    ``objective`` is the run's ``rank_by`` score. Only entries that tune or measure importance keep
    it.
    """
    _check_size(spec)
    name = spec.name or _default_name(spec)
    with under("model"):
        code = read_code(spec.model, folder) if isinstance(spec.model, str) else None
        entry = ModelEntry(name, spec.model_copy(update={"name": name}), folder, code=code)
        found = entry.found()
        if not is_model(found):
            raise InputError(f"{as_json(found)} is not a model: it must be {MODELS.expected}.", ())
    _check_keys(entry, found)
    if spec.base:
        with under("base"):
            entry = replace(entry, base=_base_entry(spec.base, folder, objective))
    if spec.tune or spec.importance or _tunes_itself(found):
        entry = replace(entry, objective=objective)
    entries = [_at_sweep_point(entry, point) for point in _grid(spec.sweep)]
    for each in entries:
        _check_params(each)
    return entries


def features_named(spec: ModelSpec) -> list[str]:
    """List every column that a model's spec names as a feature, in its grids and its base too."""
    names = list(spec.features or [])
    for choice in [*spec.sweep.get("features", []), *spec.tune.get("features", [])]:
        if _is_feature_list("features", choice):
            names += as_list(choice) or []
    return names + features_named(spec.base) if spec.base else names


def _base_entry(spec: ModelSpec, folder: Path, objective: Scorer | None) -> ModelEntry:
    if spec.sweep:
        raise InputError("a `base` cannot have a `sweep`. Give each base an entry.", ("sweep",))
    return entries_of(spec, folder, objective)[0]


def _default_name(spec: ModelSpec) -> str:
    if isinstance(spec.model, str):
        return short_name(spec.model)
    return class_of(spec.model).__name__


def _tunes_itself(found: Any) -> bool:
    """Tell whether it is a built-in model with a search of its own, such as ``xgboost-tuned``."""
    return _is_evalkit_class(found) and _has_parameter(found, "objective")


def _is_evalkit_class(found: Any) -> bool:
    return class_of(found).__module__.startswith("evalkit.")


def _grid(choices: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def _is_feature_list(key: str, value: Any) -> bool:
    """Tell whether a grid's value lists feature columns. A user's ``features`` may be a count."""
    return key == "features" and all(isinstance(name, str) for name in as_list(value) or [])


def _at_grid_point(spec: ModelSpec, point: dict[str, Any]) -> ModelSpec:
    """Apply one point of a ``tune`` or ``sweep`` grid to a model's spec."""
    params = dict(spec.params)
    features = spec.features
    for key, value in point.items():
        if _is_feature_list(key, value):
            features = as_list(value)
        else:
            params[key] = value
    return spec.model_copy(update={"params": params, "features": features, "sweep": {}})


def _at_sweep_point(entry: ModelEntry, point: dict[str, Any]) -> ModelEntry:
    if not point:
        return entry
    label = ", ".join(f"{key}={_sweep_label(key, value)}" for key, value in point.items())
    return replace(
        entry, name=f"{entry.name} ({label})", spec=_at_grid_point(entry.spec, point), swept=point
    )


def _sweep_label(key: str, value: Any) -> str:
    if _is_feature_list(key, value):
        return "+".join(as_list(value) or ["all"])
    return str(value if isinstance(value, tuple) else as_json(value))


def _check_size(spec: ModelSpec) -> None:
    points = math.prod(map(len, [*spec.sweep.values(), *spec.tune.values()]))
    if points > MAX_POINTS:
        raise InputError(
            f"the grid has {points:,} points, and the most is {MAX_POINTS:,}. Give fewer values.",
            ("sweep" if spec.sweep else "tune",),
        )


def _check_keys(entry: ModelEntry, found: Any) -> None:
    spec = entry.spec
    label = as_json(spec.model)
    has_grid_of_features = "features" in spec.sweep or "features" in spec.tune
    if (
        (spec.features or has_grid_of_features)
        and _is_evalkit_class(found)
        and not _has_parameter(found, "features")
    ):
        raise InputError(
            f"{label} has fixed inputs, so it takes no `features`. Remove them.", ("features",)
        )
    is_regressor = _has_parameter(found, "features") and not issubclass(class_of(found), Residual)
    is_equations = issubclass(class_of(found), AnalyticalModel)
    if spec.transfer and (is_equations or (_is_evalkit_class(found) and not is_regressor)):
        raise InputError(
            f"{label} is not a regressor, so it cannot learn a ratio of times. Remove `transfer`.",
            ("transfer",),
        )
    if spec.features and has_grid_of_features:
        raise InputError("`features` is given twice. Keep one.", ("features",))
    accepted = _parameter_names(found)
    section_of: dict[str, str] = {}
    for section in ("params", "tune", "sweep"):
        for key in getattr(spec, section):
            is_grid_of_features = key == "features" and section != "params"
            if accepted is not None and key not in accepted and not is_grid_of_features:
                raise InputError(unknown(f"parameter of {label},", key, accepted), (section, key))
            if section_of.setdefault(key, section) != section:
                raise InputError(
                    f"`{key}` is in both `{section_of[key]}` and `{section}`. Keep one.",
                    (section, key),
                )
    if any(choice == [] for choice in spec.sweep.get("features", spec.tune.get("features", []))):
        raise InputError("one list of `features` is empty. Name a column in it.", ("sweep",))


def _check_params(entry: ModelEntry) -> None:
    try:
        call_optional(entry.build(Context()), "check_params")
    except InputError as error:
        raise InputError(str(error), ("params",)) from None
    except Exception as error:
        raise InputError(
            f"{as_json(entry.spec.model)} cannot be built: {describe(error)}. Check its `params`.",
            (),
        ) from None


def class_of(found: Any) -> type:
    """Return ``found`` if it is a class, and otherwise its class."""
    return found if isinstance(found, type) else type(found)


def _is_user_class(found: Any) -> bool:
    """Tell whether a class, or an object's class, is from the user's code and not a library."""
    return not is_library_module(class_of(found).__module__)


def _parameter_names(found: Any) -> list[str] | None:
    """List the keys that ``params`` may have, or return None if any key is accepted."""
    if issubclass(class_of(found), BuiltInRegressor):
        model = found() if isinstance(found, type) else found
        return list(model.default_regressor().get_params())
    if not isinstance(found, type):
        return list(found.get_params() if hasattr(found, "get_params") else vars(found))
    signature = inspect.signature(found).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values()):
        return None
    # A parameter whose name is a keyword ends in an underscore, which a spec may leave out.
    return list(dict.fromkeys([*signature, *(name.removesuffix("_") for name in signature)]))


def _has_parameter(found: Any, parameter: str) -> bool:
    """Tell whether the constructor has this parameter."""
    return parameter in inspect.signature(class_of(found)).parameters


def _build_model(
    found: Any, params: dict[str, Any], features: list[str] | None, folder: Path
) -> Any:
    """Build a model that was written for evalkit, and so takes the table and seconds."""
    if features and _has_parameter(found, "features"):
        return _instantiate(found, params | {"features": features}, folder)
    return _on_features(_instantiate(found, params, folder), features)


def _build_regressor(found: Any, params: dict[str, Any], features: list[str] | None) -> Any:
    """Adapt a library's regressor or pipeline, such as ``Ridge``, to the table.

    It gets log features and log time, unless it prepares the columns or the target itself.
    """
    from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
    from sklearn.preprocessing import FunctionTransformer

    regressor = _instantiate(found, params, Path())
    parts = [regressor]
    if hasattr(regressor, "get_params"):
        parts += [part for part in regressor.get_params().values() if hasattr(part, "fit")]
    if any(isinstance(part, Model | TransformedTargetRegressor) for part in parts):
        return _on_features(regressor, features)  # it transforms the target itself
    prepares_columns = any(
        isinstance(part, ColumnTransformer | FunctionTransformer)
        or (part is not regressor and _is_user_class(part) and hasattr(part, "transform"))
        for part in parts
    )
    if prepares_columns:
        on_log_time = TransformedTargetRegressor(regressor, func=np.log2, inverse_func=np.exp2)
        return _on_features(on_log_time, features)
    return AnyRegressor(regressor, features=features)


def _on_features(model: Any, features: list[str] | None) -> Any:
    return OnColumns(model, features) if features else model


def _instantiate(found: Any, params: dict[str, Any], folder: Path) -> Any:
    """Create an estimator with these parameters, from a class or by cloning an object."""
    if isinstance(found, type):
        signature = inspect.signature(found).parameters
        given = {f"{key}_" if f"{key}_" in signature else key: params[key] for key in params}
        defaults = {name: parameter.default for name, parameter in signature.items()}
        return found(**given | _resolve_paths(found, defaults | given, folder))
    model = clone_model(found)
    given = params | _resolve_paths(found, vars(model) | params, folder)
    if hasattr(model, "set_params"):
        return model.set_params(**given)
    vars(model).update(given)
    return model


def _resolve_paths(found: Any, values: dict[str, Any], folder: Path) -> dict[str, str]:
    """Join ``folder`` to the value of each parameter that the model lists in ``paths``."""
    names = getattr(found, "paths", ())
    if not isinstance(names, tuple | list):
        return {}
    return {
        name: str(folder / values[name])
        for name in names
        if isinstance(values.get(name), str | Path) and values[name]
    }
