"""The cache of fits: one zip file of JSON and Arrow for each outcome. Nothing is pickled.

A fit's key is a hash of everything that is known beforehand to change its result. The files that
it reads are known only afterwards, so their hashes are stored with it and checked on loading.
"""

import hashlib
import json
import platform
import sys
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from evalkit._support.events import listener
from evalkit._support.fingerprint import (
    LIBRARIES,
    digest,
    library_versions,
    remembered_digest,
    source_digest,
)
from evalkit._support.storage import atomic, cache_dir
from evalkit.engine.code_hash import has_only_built_in_code
from evalkit.engine.file_reads import CHANGED
from evalkit.engine.fit import Outcome
from evalkit.engine.plan import PENDING, Fit, Plan
from evalkit.models.entry import ModelEntry
from evalkit.models.registry import built_in_models

_HEADER = "outcome.json"  # all of an outcome but its DataFrames
_FRAMES = ("values", "causes")
_SCORES_MODULE = "evalkit.results.scores"


def load_cached(plan: Plan) -> int:
    """Give each fit its ``cache_key``, and its outcome if that is cached. Return how many are."""
    _assign_keys(plan)
    for fit in plan.fits:
        if not fit.entry.uncached_reason:
            fit.outcome = _read(fit.cache_key) or PENDING
    return sum(fit.outcome is not PENDING for fit in plan.fits)


class CacheWriter:
    """Stores the outcome of each fit that would give the same result if it ran again."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self._explained: set[str] = set()

    def store(self, fit: Fit) -> None:
        """Store a finished fit. If its model cannot be cached, tell the user why, once."""
        entry = fit.entry
        outcome = fit.outcome
        if not self._enabled or outcome.status == "failed" or CHANGED in outcome.inputs.values():
            return
        reason = entry.uncached_reason or ("" if entry.declares_files else outcome.uncached_reason)
        if reason:
            self._explain(entry, reason)
            return
        try:
            _write(fit.cache_key, outcome)
        except OSError as error:
            message = f"The cache cannot be written ({error}), so these fits will not be kept."
            listener().say(message, "warning")
            self._enabled = False

    def _explain(self, entry: ModelEntry, reason: str) -> None:
        if entry.name in self._explained:
            return
        self._explained.add(entry.name)
        message = f"{entry.name} is not cached, as it {reason}."
        if not entry.declares_files:
            message += " To cache it, give it a method `files()` that lists every file it reads."
        listener().say(message)


def cached_fit_files() -> list[Path]:
    """Return the files in the cache's folder that hold a fit, whichever release wrote them."""

    def holds_a_fit(path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive:
                return _path_of(json.loads(archive.read(_HEADER))["key"]) == path
        except Exception:
            return False

    return list(filter(holds_a_fit, cache_dir("fits").glob("??/*.zip")))


def engine_digest() -> str:
    """Hash the source of evalkit that every fit runs."""
    return source_digest("evalkit.engine.worker")


def models_digest() -> str:
    """Hash the source of every built-in model and score, any of which a user's model may call."""
    return source_digest(_SCORES_MODULE, *built_in_models().values())


def _assign_keys(plan: Plan) -> None:
    """Set each fit's ``cache_key``. Renaming a protocol or a model changes none of them."""
    engine = digest(engine_digest(), library_versions(*LIBRARIES), sys.version, platform.machine())
    built_in_code = cache(source_digest)
    any_code = cache(lambda: digest(models_digest(), _installed_distributions()))
    fold_keys: dict[int, str] = {}
    for fits in plan.fits_by_model().values():
        entry = fits[0].entry
        table = plan.data[fits[0].data_id].digest
        code = built_in_code(*_modules_of(entry)) if has_only_built_in_code(entry) else any_code()
        for fit in fits:
            if id(fit.fold) not in fold_keys:
                fold_keys[id(fit.fold)] = _fold_key(fit)
            fold = fold_keys[id(fit.fold)]
            pretraining = fit.pretraining.key if fit.pretraining else None
            given = [table, fit.target.column, fold, fit.sources, pretraining]
            fit.cache_key = digest(engine, given, entry.code_hash, code, fit.seed)


def _modules_of(entry: ModelEntry) -> list[str]:
    """Return the modules that define a built-in entry, its bases and any score that it tunes by."""
    parts = entry.with_bases()
    modules = [built_in_models()[part.spec.model] for part in parts]
    return [*modules, _SCORES_MODULE] if any(part.objective for part in parts) else modules


def _fold_key(fit: Fit) -> str:
    row_sets = (fit.fold.train, fit.fold.scored, fit.fold.donors)
    rows = [hashlib.sha256(row_set.bits).hexdigest() for row_set in row_sets]
    protocol = fit.protocol.model_dump(mode="json", exclude={"name", "folds"})
    return digest(rows, fit.fold.inner, protocol)


def _installed_distributions() -> list[tuple[str, int]]:
    """List each distribution with its time of installation, as a reinstall may keep its version."""
    folders = [Path(folder) for folder in sys.path if folder]
    records = {record for folder in folders for record in folder.glob("*.*-info")}
    return sorted((record.name, record.stat().st_mtime_ns) for record in records)


def _path_of(key: str) -> Path:
    return cache_dir("fits") / key[:2] / f"{key[2:]}.zip"


def _read(key: str) -> Outcome | None:
    """Return a stored outcome, unless it is absent or damaged, or a file that it read changed."""
    try:
        with zipfile.ZipFile(_path_of(key)) as archive:
            header = json.loads(archive.read(_HEADER))
            if header.pop("key") != key or not _inputs_are_unchanged(header):
                return None
            del header["working_directory"]
            frames = {name: _from_arrow(archive.read(name)) for name in header.pop("frames")}
            tables = {
                name: _from_arrow(archive.read(f"table{position}"))
                for position, name in enumerate(header.pop("tables"))
            }
            return Outcome(**header, **frames, tables=tables)
    except Exception:  # damage can take any form, and the cure is always to fit again
        return None


def _inputs_are_unchanged(header: dict[str, Any]) -> bool:
    inputs = header["inputs"]
    if inputs and header["working_directory"] != str(Path.cwd()):
        return False  # a relative path might name another file from here
    return all(remembered_digest(Path(path)) == checksum for path, checksum in inputs.items())


def _write(key: str, outcome: Outcome) -> None:
    """Store an outcome atomically. Raises ``OSError`` if it cannot."""
    header = dict(vars(outcome))
    frames = {name: frame for name in _FRAMES if (frame := header.pop(name)) is not None}
    header["key"] = key
    header["working_directory"] = str(Path.cwd())
    header["frames"] = list(frames)
    header["tables"] = list(outcome.tables)
    frames |= {f"table{position}": table for position, table in enumerate(outcome.tables.values())}
    with atomic(_path_of(key)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header))
        for name, frame in frames.items():
            archive.writestr(name, _to_arrow(frame))


def _to_arrow(frame: pd.DataFrame) -> bytes:
    table = pa.table({name: pa.array(values) for name, values in frame.items()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _from_arrow(content: bytes) -> pd.DataFrame:
    return pa.ipc.open_stream(content).read_all().to_pandas(use_threads=False)
