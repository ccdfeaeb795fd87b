"""Finished fits on disk, one zip file of JSON and Arrow for each. Nothing is pickled."""

import json
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from evalkit._support.fingerprint import remembered_digest
from evalkit._support.storage import atomic, cache_dir
from evalkit.engine.fit import Outcome

_FACTS = "outcome.json"
_FRAMES = ("values", "causes")


class FitCache:
    """Outcomes by their key."""

    def __init__(self) -> None:
        self.folder = cache_dir("fits")

    def get(self, key: str) -> Outcome | None:
        """The stored outcome, unless it is absent, damaged, or a file that it read has changed."""
        try:
            with zipfile.ZipFile(self._path(key)) as archive:
                facts = json.loads(archive.read(_FACTS))
                if facts.pop("key") != key or not _reads_the_same(facts):
                    return None
                del facts["started_in"]
                frames = {name: _read(archive.read(name)) for name in facts.pop("frames")}
                tables = {
                    name: _read(archive.read(f"table{at}"))
                    for at, name in enumerate(facts.pop("tables"))
                }
                return Outcome(**facts, **frames, tables=tables)
        except Exception:  # damage can take any form, and the cure is always to fit again
            return None

    def put(self, key: str, outcome: Outcome) -> None:
        """Store an outcome, whole or not at all. Raises ``OSError`` if it cannot."""
        facts = {part.name: getattr(outcome, part.name) for part in fields(outcome)}
        frames = {name: facts.pop(name) for name in _FRAMES}
        frames = {name: frame for name, frame in frames.items() if frame is not None}
        facts["key"] = key
        facts["started_in"] = str(Path.cwd())
        facts["frames"] = list(frames)
        facts["tables"] = list(outcome.tables)
        frames |= {f"table{at}": table for at, table in enumerate(outcome.tables.values())}
        with atomic(self._path(key)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            archive.writestr(_FACTS, json.dumps(facts))
            for name, frame in frames.items():
                archive.writestr(name, _written(frame))

    def files(self) -> list[Path]:
        """The entries that are evalkit's by their own account, whichever version wrote them."""
        return [path for path in self.folder.glob("??/*.zip") if self._is_entry(path)]

    def _is_entry(self, path: Path) -> bool:
        try:
            with zipfile.ZipFile(path) as archive:
                return self._path(json.loads(archive.read(_FACTS))["key"]) == path
        except Exception:
            return False

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key[2:]}.zip"


def _reads_the_same(facts: dict[str, Any]) -> bool:
    """From another folder, a fit that read files might find others by the same relative path."""
    inputs = facts["inputs"]
    if inputs and facts["started_in"] != str(Path.cwd()):
        return False
    return all(remembered_digest(Path(path)) == checksum for path, checksum in inputs.items())


def _written(frame: pd.DataFrame) -> bytes:
    table = pa.table({name: pa.array(values) for name, values in frame.items()})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _read(content: bytes) -> pd.DataFrame:
    return pa.ipc.open_stream(content).read_all().to_pandas(use_threads=False)
