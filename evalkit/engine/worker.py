"""What runs inside a worker process, and the files in the scratch folder that it reads.

Each table is one memory-mapped Arrow file, so all the workers of a machine share a single copy.
"""

import contextlib
import ctypes
import gc
import json
import operator
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from filelock import FileLock

from evalkit._support.errors import describe
from evalkit._support.fingerprint import digest
from evalkit._support.pickling import pickled
from evalkit._support.processes import serve
from evalkit._support.storage import atomic
from evalkit._support.user_code import forget_all, isolated_imports
from evalkit.data.columns import TARGET, Target
from evalkit.data.datasets import hiding_sources
from evalkit.engine.file_reads import recording_reads
from evalkit.engine.fit import (
    Outcome,
    PretrainingRows,
    build_pretrained,
    fit_and_predict,
    outcome_of,
    seeded,
)
from evalkit.models.entry import ModelEntry
from evalkit.protocols.folds import Fold
from evalkit.protocols.views import FoldView, make_view
from evalkit.spec.schema import ProtocolSpec, Role

_SMALL_TABLE_BYTES = 30_000_000  # up to this size, a fold's view is kept for the next model
_CACHED_VIEWS = 12
_PRETRAINED_SUFFIX = ".pretrained"


def run_fit(
    scratch: Path,
    *,
    data_id: int,
    code_hash: str,
    files: tuple[str, ...],
    protocol_json: str,
    fold: Fold,
    seed: int,
    target: Target = TARGET,
    sources: tuple[str, ...] = (),
    pretraining: PretrainingRows | None = None,
) -> Outcome:
    """Run one fit, and record the files that it reads, beside the ``files`` that it declares."""
    view, measured = _view_of(table_path(scratch, data_id), protocol_json, fold, seed, target)

    def fit(entry: ModelEntry, pretrained: Any = None) -> Outcome:
        for_importance = measured if entry.spec.importance else None
        told = replace(view, context=replace(view.context, sources=sources))
        return fit_and_predict(
            entry, told, in_worker=True, measured=for_importance, pretrained=pretrained
        )

    run = partial(_run_isolated, scratch=scratch, files=files, seed=seed, sources=sources)
    entry = entry_path(scratch, code_hash).read_bytes()
    if pretraining is None:
        return run(fit, [entry])

    # The first fold that needs a pretrained model leaves it in the scratch folder for the others.
    path = scratch / f"{digest(code_hash, pretraining.key, seed, sources)}{_PRETRAINED_SUFFIX}"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic(path) as temporary:
                result = _pretrain(
                    partial(run, pickles=[entry]), scratch, pretraining, seed, target
                )
                temporary.write_bytes(pickle.dumps(result))
    first, model = pickle.loads(path.read_bytes())
    if first.status != "ok":
        return first
    outcome = run(fit, [entry, model])
    return replace(
        outcome,
        fit_s=first.fit_s + outcome.fit_s,
        warnings=list(dict.fromkeys([*first.warnings, *outcome.warnings])),
        inputs=outcome.inputs | first.inputs,
        uncached_reason=first.uncached_reason or outcome.uncached_reason,
    )


def _pretrain(
    run: Callable[..., Outcome], scratch: Path, rows: PretrainingRows, seed: int, target: Target
) -> tuple[Outcome, bytes]:
    """Pretrain the entry that ``run`` loads. Return how that went, and the model's pickle."""
    X, y = rows.take({name: _cached_table(table_path(scratch, name))[0] for name, _ in rows.parts})
    model = bytearray()

    def pretrain(entry: ModelEntry) -> Outcome:
        started = time.perf_counter()
        model.extend(pickled(build_pretrained(entry, X, y, seed, target)))
        return Outcome("ok", fit_s=time.perf_counter() - started)

    outcome = run(lambda entry: outcome_of(partial(pretrain, entry), seed))
    return outcome, bytes(model)


def _run_isolated(
    action: Callable[..., Outcome],
    pickles: list[bytes],
    *,
    scratch: Path,
    files: tuple[str, ...],
    seed: int,
    sources: tuple[str, ...],
) -> Outcome:
    """Call ``action`` on the pickled objects, and add the files that it reads to its outcome."""
    # The user's modules are imported afresh for each fit. So every file that they read is seen
    # each time, and what they remember of one fold cannot reach another.
    forget_all()
    with (
        hiding_sources(sources),
        isolated_imports(),
        contextlib.chdir(Path.cwd()),
        recording_reads(files) as reads,
    ):
        sys.path.append(str(scratch))
        try:
            with seeded(seed):
                objects = list(map(pickle.loads, pickles))
        except (Exception, SystemExit) as error:
            return Outcome("failed", f"a worker cannot load it: {describe(error)}")
        outcome = action(*objects)
    return replace(outcome, inputs=reads.files, uncached_reason=reads.uncached_reason)


def forget_pretrained(scratch: Path) -> None:
    """Remove the pretrained models from the scratch folder."""
    for path in scratch.glob(f"*{_PRETRAINED_SUFFIX}"):
        path.unlink()


def table_path(scratch: Path, name: int | str) -> Path:
    """Return where the scratch folder holds a table, by its ``data_id`` or else its digest."""
    return scratch / f"{name}.arrow"


def entry_path(scratch: Path, code_hash: str) -> Path:
    """Return where the scratch folder holds a pickled ``ModelEntry``."""
    return scratch / f"{code_hash}.pickle"


def write_table(frame: pd.DataFrame, roles: dict[str, Role], path: Path) -> None:
    """Write a table for ``map_table``. NaN stays a value, as reading nulls would need a copy."""
    columns = {
        name: pa.array(column.to_numpy() if column.dtype.kind == "f" else column)
        for name, column in frame.items()
    }
    table = pa.table(columns, metadata={"roles": json.dumps(roles)}).combine_chunks()
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def map_table(path: Path) -> tuple[pd.DataFrame, dict[str, Role]]:
    """Map a table into memory without copying it, and return it with its columns' roles."""
    table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
    roles = json.loads(table.schema.metadata[b"roles"])
    return table.to_pandas(split_blocks=True, use_threads=False), roles


def release_memory() -> None:
    """Return freed memory to the system, which allocators otherwise keep for later use."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # only glibc has it


def _view_of(
    table: Path, protocol_json: str, fold: Fold, seed: int, target: Target
) -> tuple[FoldView, np.ndarray]:
    """Return a view whose training rows the model may change, and the held-out measurements."""
    if table.stat().st_size <= _SMALL_TABLE_BYTES:
        view, measured = _cached_view(table, protocol_json, fold, seed, target)
        # A model can write through a shallow copy, as scikit-learn's `copy=False` does.
        return replace(view, train=view.train.copy()), measured
    # With a large table, nothing else stays in memory while the model fits.
    _cached_view.cache_clear()
    release_memory()
    view, measured = _make_view(table, protocol_json, fold, seed, target)
    _cached_table.cache_clear()
    release_memory()
    return view, measured


def _make_view(
    table: Path, protocol_json: str, fold: Fold, seed: int, target: Target
) -> tuple[FoldView, np.ndarray]:
    frame, roles = _cached_table(table)
    view = make_view(
        frame, roles, ProtocolSpec.model_validate_json(protocol_json), fold, seed, target
    )
    return view, frame[target.column].to_numpy()[fold.scored.positions]


_cached_table = cache(map_table)
_cached_view = lru_cache(_CACHED_VIEWS)(_make_view)

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    serve(operator.call)
