"""The ``Model`` base class, and functions that clone, call and check any model."""

import copy
from collections.abc import Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import Tags

from evalkit._support.errors import InputError, NotApplicable, listing, unknown
from evalkit.data.columns import TARGET
from evalkit.protocols.views import Context

Times: TypeAlias = pd.Series | np.ndarray
Estimator = TypeVar("Estimator")

_FAMILIES_OF_TIME = ("analytical", "hybrid", "external")

DATASET_COLUMN = "dataset"  # names the dataset of each row that ``pretrain`` gets
_PRETRAINED = "_is_pretrained"  # the attribute that marks a model after ``pretrain_model``


class Model(RegressorMixin, BaseEstimator):
    """A scikit-learn estimator that predicts seconds from rows of the measurements table.

    The constructor only stores its arguments, so that the model can be cloned. Only ``predict``
    must be written. It and ``fit`` may raise ``NotApplicable``, with the reason. A model may also
    have a method ``pretrain(X, y)``, which is called before ``fit`` with the rows of other datasets
    if the protocol has ``pretrain_on``.

    Attributes
    ----------
    needs : tuple of str
        The columns that the model requires. A fold that lacks one is marked not applicable.
    paths : tuple of str
        The constructor's parameters that name a file or a folder. In a spec they are relative to
        the spec's folder, and editing the files invalidates the model's cached fits.
    family : str
        ``baseline``, ``analytical``, ``learned``, ``collaborative``, ``hybrid`` or ``external``.
    targets : tuple of str, optional
        The columns that it can predict, such as ``("power_w", "energy_j")``. It declines any other.
        By default, an analytical, hybrid or external model predicts time, and the rest anything.
    fidelity : str
        ``faithful`` to its source, or ``in the style of`` it. Empty where none is published.
    fitted : str
        What it fits to the training rows, in a few words, for the report's effort table.
    bibtex : str
        The entry that a report cites for it.
    requires_fit : bool
        False for a pure formula, which can predict without ``fit``. It sets scikit-learn's tag of
        the same name, which ``check_is_fitted`` reads.
    context : Context
        The protocol, the columns' roles, the seed and inner folds. evalkit sets it before ``fit``.

    Examples
    --------
    >>> import numpy as np, pandas as pd, evalkit
    >>> class TimePerByte(evalkit.Model):
    ...     needs = ("bytes",)
    ...     def fit(self, X, y):
    ...         self.per_byte_s_ = np.median(y / X["bytes"])
    ...         return self
    ...     def predict(self, X):
    ...         return self.per_byte_s_ * X["bytes"].to_numpy()
    >>> rows = pd.DataFrame({"bytes": [1e6, 4e6]})
    >>> model = TimePerByte().fit(rows, np.array([0.001, 0.004]))
    >>> model.predict(pd.DataFrame({"bytes": [2e6]}))
    array([0.002])
    """

    needs: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    family = "learned"
    targets: tuple[str, ...] | None = None
    fidelity = ""
    fitted = ""
    bibtex = ""
    requires_fit = True
    context = Context()

    def check_params(self) -> None:
        """Raise ``InputError`` for a bad parameter. A run calls this before it fits anything."""

    def files(self) -> list[Path] | None:
        """List every file that the model reads. Return None if unknown, which turns off caching.

        The default is the files that ``paths`` names, and all files in any folder that it names.
        """
        found = []
        for name in self.paths:
            if value := getattr(self, name):
                path = Path(value)
                found += sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        return found

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        """Learn from the training rows ``X`` and their times ``y``, in seconds."""
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Return each row's time in seconds, or NaN for a row that the model cannot predict."""
        raise NotImplementedError(f"{type(self).__name__} has no predict method")

    def causes(self, X: pd.DataFrame) -> pd.DataFrame | None:
        """Split each row's predicted seconds by cause, with one column for each cause."""
        return None

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the low and high ends of each row's 90% interval, in seconds."""
        return None

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return small tables of what was learned, by name. A run calls this after ``predict``."""
        return {}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.requires_fit
        return tags

    def __sklearn_clone__(self) -> Self:
        unfitted: Self = super().__sklearn_clone__()
        unfitted.context = self.context
        return unfitted


# A user's model need not derive from ``Model``, so the functions below accept any estimator.


def clone_model(model: Estimator, context: Context | None = None) -> Estimator:
    """Return an unfitted copy of a model, set up for ``context`` if one is given.

    A pretrained model is deep-copied, so that it keeps what it has learned. So is an object that
    scikit-learn cannot clone, such as one with no ``get_params``.
    """
    try:
        unfitted = copy.deepcopy(model) if hasattr(model, _PRETRAINED) else clone(model)
    except (TypeError, RuntimeError):
        unfitted = copy.deepcopy(model)
    return unfitted if context is None else with_context(unfitted, context)


def with_context(model: Estimator, context: Context) -> Estimator:
    """Set a model's context in place, and give its seed to every ``random_state`` that is None."""
    if isinstance(model, Model):
        model.context = context
    if hasattr(model, "get_params") and hasattr(model, "set_params"):
        unseeded = [
            name
            for name, value in model.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, context.seed))
    return model


def can_pretrain(model: Any) -> bool:
    """Tell whether a model has ``pretrain``, and has not turned it off by ``uses_pretraining``."""
    return callable(getattr(model, "pretrain", None)) and getattr(model, "uses_pretraining", True)


def pretrain_model(model: Any, X: pd.DataFrame, y: Times) -> None:
    """Pretrain a model in place if it can, on a copy of the rows that has all its ``needs``."""
    if can_pretrain(model):
        rows = X.assign(**{name: np.nan for name in needs_of(model) if name not in X})
        times = pd.Series(np.array(y, float), name=getattr(y, "name", None))
        model.pretrain(rows.reset_index(drop=True).copy(), times)
        setattr(model, _PRETRAINED, True)


def needs_of(model: Any) -> tuple[str, ...]:
    """Return the columns that a model needs. Its ``needs`` may be a single name, or absent."""
    needs = getattr(model, "needs", ())
    return (needs,) if isinstance(needs, str) else tuple(needs)


def targets_of(model: Any) -> tuple[str, ...] | None:
    """Return the targets that a model can predict, or None if it takes any."""
    targets = getattr(model, "targets", None)
    if targets is not None:
        return (targets,) if isinstance(targets, str) else tuple(targets)
    is_for_time = getattr(model, "family", Model.family) in _FAMILIES_OF_TIME
    return (TARGET.column,) if is_for_time else None


def files_of(models: Sequence[Any]) -> list[Path] | None:
    """List the files that these models declare, or return None if one of them cannot tell."""
    found: list[Path] = []
    for model in models:
        files = model.files() if callable(getattr(model, "files", None)) else []
        if files is None:
            return None
        found += files
    return list(dict.fromkeys(found))


def call_optional(model: Any, method: str, *arguments: Any) -> Any:
    """Call an optional method such as ``interval``. Return None if the model does not have it."""
    found = getattr(model, method, None)
    return in_row_order(found(*arguments)) if callable(found) else None


def predicted_times(model: Any, X: pd.DataFrame) -> np.ndarray:
    """Return a model's predicted seconds as a flat array, in the order of ``X``."""
    answer = model.predict(X.reset_index(drop=True))
    return np.asarray(in_row_order(answer), float).ravel()


def in_row_order(answer: Any) -> Any:
    """Sort a returned Series or DataFrame by its index, if that is the row numbers shuffled.

    A model that groups its rows often returns them in another order. Anything else is returned
    unchanged, and a tuple is handled item by item.
    """
    if isinstance(answer, tuple):
        return tuple(map(in_row_order, answer))
    if not isinstance(answer, pd.Series | pd.DataFrame):
        return answer
    if not pd.api.types.is_integer_dtype(answer.index):
        return answer
    has_row_numbers = np.array_equal(np.sort(answer.index), np.arange(len(answer)))
    return answer.sort_index() if has_row_numbers else answer


def check_needs(model: Any, held_out: pd.DataFrame, context: Context) -> None:
    """Raise ``NotApplicable`` unless the model takes the target, and the rows have its needs."""
    targets = targets_of(model)
    if targets is not None and context.target.column not in targets:
        raise NotApplicable(f"predicts {listing(targets)}, and not {context.target.column}")
    needs = list(needs_of(model))
    absent = [name for name in needs if name not in held_out]
    if absent:
        raise NotApplicable(f"needs {listing(absent)}, which the data does not have")
    blank = [name for name in needs if not held_out[name].count()]
    withheld = [name for name in blank if name in context.hidden]
    counters = context.protocol.counters
    if withheld and counters != "own":
        raise NotApplicable(
            f"needs {listing(withheld)}, which held-out rows lack under `counters: {counters}`"
        )
    if blank:
        raise NotApplicable(f"needs {listing(blank)}, which the held-out rows do not have")
    if needs and not held_out[needs].notna().all(axis=1).any():
        raise NotApplicable(f"needs {listing(needs)}, and no held-out row has them all")


# Checks for use in ``check_params``.


def check_choice(model: Any, name: str, choices: tuple[str, ...]) -> None:
    """Raise ``InputError`` unless the model's parameter ``name`` is one of ``choices``."""
    value = getattr(model, name)
    if value not in choices:
        raise InputError(unknown(f"`{name}`,", value, choices))


def check_flag(model: Any, name: str) -> None:
    """Raise ``InputError`` unless the model's parameter ``name`` is true or false."""
    value = getattr(model, name)
    if value not in (True, False):
        raise InputError(f"`{name}` is {value!r}. Give true or false.")


def check_numbers(model: Any, **least: float) -> None:
    """Raise ``InputError`` unless each named parameter is a number of at least its bound.

    An ``int`` bound also requires a whole number.
    """
    for name, bound in least.items():
        value = getattr(model, name)
        whole = isinstance(bound, int)
        is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
        if not (is_number and value >= bound):
            kind = "a whole number" if whole else "a number"
            raise InputError(
                f"`{name.removesuffix('_')}` is {value!r}. Give {kind} of at least {bound:g}."
            )
