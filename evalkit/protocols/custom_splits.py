"""A split from outside evalkit: a scikit-learn splitter, or the user's own class or function.

It only chooses rows. What a model then sees of them is decided as for a built-in split.
"""

import copy
import inspect
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, describe, unknown
from evalkit.data.table import as_text
from evalkit.protocols.splits import Cut, Split, check_groups, get_split, pack_name
from evalkit.spec.schema import ProtocolSpec

# The protocol keys that set an argument of a splitter's class, with scikit-learn's name for it.
_ARGUMENTS = {"n_folds": "n_splits", "repeats": "n_repeats"}
# For each built-in split, the columns whose held-out values never occur in its training rows. A
# custom fold is tuned as the first split that it matches.
_UNSEEN_COLUMNS = {
    "leave-both-out": ("kernel", "gpu"),
    "leave-one-architecture-out": ("architecture",),
    "leave-one-gpu-out": ("gpu",),
    "leave-one-kernel-out": ("kernel",),
}
_MOST_FOLDS = 100_000  # leave-p-out can give more than could ever be fitted
_KEY = ("split",)


def is_splitter(found: Any) -> bool:
    """Return whether this is a class or object with a ``split`` method, or a function."""
    if isinstance(found, str | bytes):
        return False
    return callable(getattr(found, "split", None)) or inspect.isfunction(found)


def split_from(splitter: Any, label: str) -> Split:
    """Wrap a user's splitter as a ``Split``. ``label`` names it in messages and captions."""
    keys = ["group"]
    if inspect.isclass(splitter):
        taken = inspect.signature(splitter).parameters
        keys += ["params", *(key for key, argument in _ARGUMENTS.items() if argument in taken)]
    elif inspect.isfunction(splitter):
        keys.append("params")
    return Split(
        holds_out=inspect.cleandoc(splitter.__doc__ or label).partition("\n")[0],
        unseen=f"the rows that {label} held out",
        counters="none",  # what it holds out is not known, so the least is shown
        cuts=partial(_cuts, splitter, label),
        inner=("random-rows",),
        keys=tuple(keys),
        random=True,
    )


def _cuts(
    splitter: Any,
    label: str,
    rows: pd.DataFrame,
    protocol: ProtocolSpec,
    random: np.random.Generator,
) -> Iterator[Cut]:
    group = protocol.group
    if group is not None:
        if group not in rows:
            raise InputError(unknown("static column", group, rows.columns), ("group",))
        check_groups(rows, group, f"values of `{group}`")

    seed = int(random.integers(2**32))
    names: set[str] = set()
    for number, given in enumerate(_run_splitter(splitter, label, rows, protocol, seed), 1):
        where = f"fold {number} of {label}"
        if number > _MOST_FOLDS:
            raise InputError(f"{label} gives over {_MOST_FOLDS:,} folds. Ask for fewer.", _KEY)
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise InputError(f"{where} must be (train, test), or (name, train, test).", _KEY)
        train = _as_mask(given[-2], len(rows), f"the training rows of {where}")
        held_out = _as_mask(given[-1], len(rows), f"the scored rows of {where}")
        if (train & held_out).any():
            raise InputError(
                f"{where} trains on {(train & held_out).sum():,} of the rows that it scores. "
                "Keep the two apart.",
                _KEY,
            )

        unseen_group = group is not None and _are_unseen(rows[group], train, held_out)
        name = f"fold {number}"
        if len(given) == 3:
            name = str(given[0])
        elif unseen_group:
            name = pack_name(as_text(rows.loc[held_out, group].drop_duplicates()).tolist())
        if name in names:
            name = f"{name} (fold {number})"
        names.add(name)
        inner = _inner_splits(rows, train, held_out, group if unseen_group else None)
        yield Cut(name, held_out, train, inner=inner)


def _run_splitter(
    splitter: Any, label: str, rows: pd.DataFrame, protocol: ProtocolSpec, seed: int
) -> Iterator[Any]:
    """Yield the splitter's folds. It gets a copy of the static columns, and never the times."""
    try:
        if inspect.isfunction(splitter):
            yield from splitter(rows.copy(), **protocol.params)
            return
        instance = _seeded(splitter, protocol, seed)
        if protocol.group is None:
            yield from instance.split(rows.copy())
        else:
            yield from instance.split(rows.copy(), groups=rows[protocol.group].copy())
    except (Exception, SystemExit) as error:
        hint = "Correct it."
        if protocol.group is None and "groups" in str(error):
            hint = "Name the column of its groups with `group`."
        raise InputError(f"{label} failed: {describe(error)}. {hint}", _KEY) from None


def _seeded(splitter: Any, protocol: ProtocolSpec, seed: int) -> Any:
    """Build or copy the splitter. If it shuffles and has no ``random_state``, give it ``seed``."""
    if inspect.isclass(splitter):
        values = {argument: getattr(protocol, key) for key, argument in _ARGUMENTS.items()}
        given = {argument: value for argument, value in values.items() if value is not None}
        instance: Any = splitter(**given | protocol.params)
    else:
        instance = copy.deepcopy(splitter)
    if getattr(instance, "random_state", 0) is None and getattr(instance, "shuffle", True):
        instance.random_state = seed
    return instance


def _as_mask(chosen: Any, n_rows: int, what: str) -> np.ndarray:
    """Convert row positions to a boolean mask. A mask is accepted as it is."""
    values = np.asarray(chosen)
    if values.dtype.kind == "b" and values.shape == (n_rows,):
        return values.copy()
    mask = np.zeros(n_rows, bool)
    if values.size == 0:
        return mask
    are_positions = values.dtype.kind in "iu" and values.ndim == 1
    if not are_positions or values.min() < 0 or values.max() >= n_rows:
        raise InputError(
            f"{what} must be positions from 0 to {n_rows - 1:,}, or a true or false for each row.",
            _KEY,
        )
    mask[values] = True
    return mask


def _are_unseen(values: pd.Series, train: np.ndarray, held_out: np.ndarray) -> bool:
    return not values[held_out].isin(values[train]).any()


def _inner_splits(
    rows: pd.DataFrame, train: np.ndarray, held_out: np.ndarray, unseen_group: str | None
) -> tuple[str, ...]:
    """Choose the built-in splits most like this fold, so that tuning is as hard as scoring."""
    if unseen_group is not None:
        return ("leave-one-group-out",)
    for split, columns in _UNSEEN_COLUMNS.items():
        if all(name in rows and _are_unseen(rows[name], train, held_out) for name in columns):
            return get_split(split).inner
    return ("random-rows",)
