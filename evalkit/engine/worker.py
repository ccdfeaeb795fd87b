"""The process in which fits run. It reads tasks from its input and writes outcomes to its output."""

import ctypes
import os
import pickle
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_SMALL_TABLE_BYTES = 30_000_000


def serve(parent: int) -> None:
    _die_with(parent)
    tasks, outcomes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a model prints must not mix with the outcomes
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.dont_write_bytecode = True
    import evalkit.engine.fit  # noqa: F401  # before "ready", so that a timeout counts the fit alone

    reply: Any = "ready"
    while True:
        pickle.dump(reply, outcomes, pickle.HIGHEST_PROTOCOL)
        outcomes.flush()
        try:
            request = pickle.load(tasks)
        except EOFError:
            return
        reply = _run(*request)


def _run(path: Path, protocol: Any, fold: Any, seed: int, recipe: Any) -> Any:
    from evalkit.engine.fit import fit_and_predict
    from evalkit.engine.watch import watching, with_imported_modules
    from evalkit.models.registry import built_in_models

    small = path.stat().st_size <= _SMALL_TABLE_BYTES
    view = (_copied_view if small else _lean_view)(path, protocol.model_dump_json(), fold, seed)
    with watching() as seen:
        outcome = fit_and_predict(recipe, view, hand_over=True)
    if recipe.spec.model not in built_in_models():
        seen = with_imported_modules(seen)
    outcome.inputs, outcome.repeatable = seen.files, not seen.went_outside
    return outcome


@cache
def _table(path: Path) -> Any:
    from evalkit.engine.shared_data import attach

    return attach(path)


@lru_cache(maxsize=12)
def _view(path: Path, protocol: str, fold: Any, seed: int) -> Any:
    from evalkit.protocols.views import make_view
    from evalkit.spec.schema import ProtocolSpec

    frame, roles = _table(path)
    return make_view(frame, roles, ProtocolSpec.model_validate_json(protocol), fold, seed)


def _copied_view(*request: Any) -> Any:
    """A model can write through a shallow copy, as scikit-learn's ``copy=False`` does, so each gets rows of its own."""
    view = _view(*request)
    return replace(view, train=view.train.copy())  # `run_model` copies the held-out rows


def _lean_view(*request: Any) -> Any:
    """A view of a large table. Nothing else stays in memory while the model fits, not even the table."""
    from evalkit.engine.shared_data import release_memory

    _view.cache_clear()
    release_memory()
    view = _view.__wrapped__(*request)
    _table.cache_clear()
    release_memory()
    return view


def _die_with(parent: int) -> None:
    """The kernel's signal works even when a model holds the interpreter's lock. The thread serves elsewhere."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        import psutil

        while psutil.pid_exists(parent):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


if __name__ == "__main__":
    serve(int(sys.argv[1]))
