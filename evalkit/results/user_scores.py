"""Scores of the user's own: the functions that a spec's ``metrics`` names."""

import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, describe, under
from evalkit.data.columns import TARGET, Target
from evalkit.plugins import Registry, short_name
from evalkit.results.leaderboard import summary_columns
from evalkit.results.regret import GROUP_PREFIX
from evalkit.results.scores import Score, by_name, scores_for

# A score's name is a column, and a key in MLflow, which takes few other characters.
_VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,99}")
_OTHER_COLUMNS = ("seed", "fold", "n_held_out", "n_train", "source_gpu")


def _is_function(found: Any) -> bool:
    return callable(found) and not isinstance(found, type)


USER_SCORES = Registry("score", accepts=_is_function, expected="a function of prediction rows")


def find_scores(metrics: Sequence[Any], folder: Path, target: Target = TARGET) -> dict[str, Score]:
    """Return the built-in scores, then each of ``metrics`` and its pooled twin, by name."""
    scores = dict(scores_for(target))
    for position, entry in enumerate(metrics):
        if isinstance(entry, str) and entry in scores_for(target):
            continue  # every run has it
        with under("metrics", position):
            score = user_score(entry, folder, target)
            _refuse_taken(score.name, scores)
        scores |= by_name([score, score.pooled_twin()])
    return scores


def user_score(entry: Any, folder: Path, target: Target = TARGET) -> Score:
    """Make a score from one entry of ``metrics``: a function, or the name of one.

    The function's attributes ``higher_is_better``, ``label`` and ``unit`` describe it.
    """
    if isinstance(entry, str):
        function = USER_SCORES.find(entry, folder)
        name = short_name(entry)
    elif _is_function(entry):
        function = entry
        name = getattr(function, "__name__", "")
    else:
        raise InputError(f"{entry!r} is not a score: it must be {USER_SCORES.expected}.", ())
    if not _VALID_NAME.fullmatch(name):
        raise InputError(
            f"a score's name is its column, and {name or function!r} cannot be one. "
            "Define it with `def`, under a name of plain letters, digits and underscores.",
            (),
        )
    return Score(
        name=name,
        label=str(getattr(function, "label", name.replace("_", " "))),
        unit=str(getattr(function, "unit", "")),
        best="highest" if getattr(function, "higher_is_better", False) else "lowest",
        function=_UsersFunction(function),
        target=target,
    )


def _refuse_taken(name: str, scores: Mapping[str, Score]) -> None:
    taken = {*summary_columns(scores), *_OTHER_COLUMNS}
    own = [name, f"{name}_pooled", f"{name}_low", f"{name}_high"]
    if taken.intersection(own):
        raise InputError(f"the results already have a column `{name}`. Rename the score.", ())


@dataclass(frozen=True)
class _UsersFunction:
    """Calls a user's function on a copy of the rows, and checks that it returns one number."""

    function: Callable[[pd.DataFrame], Any]

    def __call__(self, rows: pd.DataFrame, _: Target) -> float:
        shown = [name for name in rows if not name.startswith(GROUP_PREFIX)]
        value = self.function(rows[shown].reset_index(drop=True))
        if not isinstance(value, numbers.Real | np.bool_):
            raise TypeError(f"it returned {type(value).__name__}, and must return one number")
        return float(value)


def catching_errors(scores: Mapping[str, Score], errors: dict[str, str]) -> dict[str, Score]:
    """Wrap the user's scores to give NaN where they raise, so that no finished fit is lost.

    ``errors`` gets the first error of each, with its file and line.
    """

    def guarded(score: Score) -> Score:
        def function(rows: pd.DataFrame, _: Target) -> float:
            try:
                return score.of(rows)
            except (Exception, SystemExit) as error:
                errors.setdefault(score.fold_column or score.name, describe(error))
                return np.nan

        return replace(score, function=function)

    return {name: score if score.is_built_in else guarded(score) for name, score in scores.items()}
