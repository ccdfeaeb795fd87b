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
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from evalkit._support.errors import describe
from evalkit._support.processes import serve
from evalkit._support.user_code import forget_all, isolated_imports
from evalkit.data.columns import TARGET
from evalkit.engine.file_reads import recording_reads
from evalkit.engine.fit import Outcome, fit_and_predict, seeded
from evalkit.protocols.folds import Fold
from evalkit.protocols.views import FoldView, make_view
from evalkit.spec.schema import ProtocolSpec, Role

_SMALL_TABLE_BYTES = 30_000_000  # up to this size, a fold's view is kept for the next model
_CACHED_VIEWS = 12


def run_fit(
    scratch: Path,
    *,
    data_id: int,
    code_hash: str,
    files: tuple[str, ...],
    protocol_json: str,
    fold: Fold,
    seed: int,
) -> Outcome:
    """Run one fit, and record the files that it reads, beside the ``files`` that it declares."""
    view, measured = _view_of(table_path(scratch, data_id), protocol_json, fold, seed)
    content = entry_path(scratch, code_hash).read_bytes()
    # The user's modules are imported afresh for each fit. So every file that they read is seen
    # each time, and what they remember of one fold cannot reach another.
    forget_all()
    with isolated_imports(), contextlib.chdir(Path.cwd()), recording_reads(files) as reads:
        sys.path.append(str(scratch))
        try:
            with seeded(seed):
                entry = pickle.loads(content)
        except (Exception, SystemExit) as error:
            return Outcome("failed", f"a worker cannot load it: {describe(error)}")
        for_importance = measured if entry.spec.importance else None
        outcome = fit_and_predict(entry, view, in_worker=True, measured=for_importance)
    return replace(outcome, inputs=reads.files, uncached_reason=reads.uncached_reason)


def table_path(scratch: Path, data_id: int) -> Path:
    """Return where the scratch folder holds one of a plan's tables."""
    return scratch / f"{data_id}.arrow"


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


def _view_of(table: Path, protocol_json: str, fold: Fold, seed: int) -> tuple[FoldView, np.ndarray]:
    """Return a view whose training rows the model may change, and the held-out measurements."""
    if table.stat().st_size <= _SMALL_TABLE_BYTES:
        view, measured = _cached_view(table, protocol_json, fold, seed)
        # A model can write through a shallow copy, as scikit-learn's `copy=False` does.
        return replace(view, train=view.train.copy()), measured
    # With a large table, nothing else stays in memory while the model fits.
    _cached_view.cache_clear()
    release_memory()
    view, measured = _make_view(table, protocol_json, fold, seed)
    _cached_table.cache_clear()
    release_memory()
    return view, measured


def _make_view(
    table: Path, protocol_json: str, fold: Fold, seed: int
) -> tuple[FoldView, np.ndarray]:
    frame, roles = _cached_table(table)
    view = make_view(frame, roles, ProtocolSpec.model_validate_json(protocol_json), fold, seed)
    return view, frame[TARGET.column].to_numpy()[fold.scored.positions]


_cached_table = cache(map_table)
_cached_view = lru_cache(_CACHED_VIEWS)(_make_view)

if __name__ == "__main__":
    sys.dont_write_bytecode = True
    serve(operator.call)
