"""The process in which fits run. ``supervisor`` starts it and sends it requests."""

import contextlib
import pickle
import sys
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from evalkit._support.errors import describe
from evalkit._support.processes import serve
from evalkit._support.user_code import apart, forget_all
from evalkit.engine.fit import Outcome, fit_and_predict, seed_globals
from evalkit.engine.request import Request
from evalkit.engine.shared_data import attach, release_memory
from evalkit.engine.watch import watching
from evalkit.models.recipe import Recipe
from evalkit.protocols.folds import Fold
from evalkit.protocols.views import FoldView, make_view
from evalkit.spec.schema import ProtocolSpec

_SMALL_TABLE_BYTES = 30_000_000
_VIEWS_KEPT = 12

_table = cache(attach)


def _answer(message: tuple[Path, Request] | None) -> Outcome | None:
    """No message asks only whether the imports are done."""
    if message is None:
        return None
    scratch, request = message
    view, measured_s = _view_of(scratch / request.table, request)
    content = (scratch / request.recipe).read_bytes()
    # The user's modules run afresh for each fit. So all that they read is seen each time, and
    # what they remember of one fold cannot reach another.
    forget_all()
    with apart(), contextlib.chdir(Path.cwd()), watching(request.files) as seen:
        sys.path.append(str(scratch))
        seed_globals(request.seed)
        try:
            recipe: Recipe = pickle.loads(content)
        except (Exception, SystemExit) as error:
            return Outcome("failed", f"a worker cannot load it: {describe(error)}")
        scored = measured_s if recipe.spec.importance else None
        outcome = fit_and_predict(recipe, view, in_worker=True, measured=scored)
    outcome.inputs = seen.files
    outcome.unseen = seen.unseen
    return outcome


def _view_of(table: Path, request: Request) -> tuple[FoldView, np.ndarray]:
    """A view whose training rows are the model's own, and the held-out rows' times."""
    arguments = (table, request.protocol, request.fold, request.seed)
    if table.stat().st_size <= _SMALL_TABLE_BYTES:
        view, measured_s = _kept_view(*arguments)
        # A model can write through a shallow copy, as scikit-learn's `copy=False` does.
        return replace(view, train=view.train.copy()), measured_s
    # Nothing else stays in memory while the model fits, not even the table.
    _kept_view.cache_clear()
    release_memory()
    made = _make_view(*arguments)
    _table.cache_clear()
    release_memory()
    return made


def _make_view(table: Path, protocol: str, fold: Fold, seed: int) -> tuple[FoldView, np.ndarray]:
    frame, roles = _table(table)
    view = make_view(frame, roles, ProtocolSpec.model_validate_json(protocol), fold, seed)
    return view, frame["time_s"].to_numpy()[fold.scored.positions]


_kept_view = lru_cache(_VIEWS_KEPT)(_make_view)

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    serve(_answer)
