"""Nsight Systems' SQLite export. It is opened read-only, and its times are nanoseconds."""

import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import (
    BAD_TIMESTAMPS,
    GIB,
    MIB,
    NS_PER_S,
    SQLITE_MAGIC,
    Export,
    LaunchBatch,
    LaunchShape,
    Layout,
    ReportedGpu,
    nvidia_gpu,
    sides,
    total_bytes,
)
from evalkit.data.profilers._json import number, quantity, text
from evalkit.data.readers.files import open_bytes
from evalkit.hardware.peaks import HZ_PER_MHZ
from evalkit.hardware.precisions import GIGA

_KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
_GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
_NAMES = ("demangledName", "shortName", "mangledName")
_GRID = ("gridX", "gridY", "gridZ")
_BLOCK = ("blockX", "blockY", "blockZ")
_SHARED_MEMORY = ("staticSharedMemory", "dynamicSharedMemory")
_STATIC_COLUMNS = (*_NAMES, *_GRID, *_BLOCK, *_SHARED_MEMORY, "registersPerThread", "deviceId")
_ROWS_AT_ONCE = 2**16


class _Database:
    """The open database. Its tables and columns differ between versions of nsys."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self.tables = {name for (name,) in listed}

    def columns(self, table: str) -> list[str]:
        cursor = self.connection.execute(f"SELECT * FROM {table} LIMIT 0")
        return [description[0] for description in cursor.description]

    def records(self, table: str) -> Iterator[dict[str, Any]]:
        if table in self.tables:
            names = self.columns(table)
            for row in self.connection.execute(f"SELECT * FROM {table}"):
                yield dict(zip(names, row, strict=True))

    def string(self, key: Any) -> str | None:
        row = self.connection.execute("SELECT value FROM StringIds WHERE id = ?", (key,)).fetchone()
        return text(row[0]) if row else None


def _read(export: Export) -> Iterator[LaunchBatch]:
    try:
        with _opened(export) as database:
            _check_tables(database, export)
            yield from _launches(database, export)
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise InputError(
            f"{export.path}: the SQLite file cannot be read ({error}). If it was cut short, copy "
            "it again, or else run `nsys export --type sqlite` again."
        ) from None


@contextmanager
def _opened(export: Export) -> Iterator[_Database]:
    """Open the database, after decompressing it to a temporary file if necessary."""
    with ExitStack() as stack:
        path = export.path
        with path.open("rb") as file:
            is_packed = file.read(len(SQLITE_MAGIC)) != SQLITE_MAGIC
        if is_packed:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "unpacked.sqlite"
            with open_bytes(export.path) as packed, path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        # With `immutable`, SQLite writes no lock or journal beside the file.
        uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        yield _Database(stack.enter_context(closing(sqlite3.connect(uri, uri=True))))


def _check_tables(database: _Database, export: Export) -> None:
    if "StringIds" not in database.tables:
        raise InputError(
            f"{export.path}: is a SQLite database, but not one that Nsight Systems wrote. "
            "Save its table of times as CSV."
        )
    graphs_advice = "Profile with `--cuda-graph-trace=node`."
    has_graphs = any(database.records(_GRAPHS))
    if _KERNELS not in database.tables:
        advice = graphs_advice if has_graphs else "Profile with `--trace=cuda`, on a GPU."
        raise InputError(f"{export.path}: Nsight Systems traced no kernel. {advice}")
    if has_graphs:
        wording = "it timed CUDA graphs whole, so the kernels in them are missing."
        export.note("cuda-graphs", wording, "warning", advice=graphs_advice)


def _launches(database: _Database, export: Export) -> Iterator[LaunchBatch]:
    gpus = _gpus(database)
    only_gpu = next(iter(gpus.values())) if len(set(gpus.values())) == 1 else nvidia_gpu()
    present = database.columns(_KERNELS)
    static_columns = [name for name in _STATIC_COLUMNS if name in present]
    selected = ", ".join(["start", "end", *static_columns])
    cursor = database.connection.execute(f"SELECT {selected} FROM {_KERNELS}")
    symbols: dict[Any, str] = {}
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        timestamps = defaultdict(list)
        for row in rows:
            start, end = row[:2]
            if isinstance(start, int) and isinstance(end, int) and end >= start:
                timestamps[row[2:]].append((start, end - start))
            else:
                export.skipped[BAD_TIMESTAMPS] += 1
        for cells, pairs in timestamps.items():
            record = dict(zip(static_columns, cells, strict=True))
            key = next((record[name] for name in _NAMES if record.get(name) is not None), None)
            if key not in symbols:
                symbols[key] = database.string(key) or ""
            starts, durations = np.array(pairs, float).T
            gpu = gpus.get(record.get("deviceId"), only_gpu)
            yield LaunchBatch(symbols[key], gpu, _shape(record), durations / NS_PER_S, starts)


def _shape(record: dict[str, Any]) -> LaunchShape:
    return LaunchShape(
        sides(number(record.get(name)) for name in _GRID),
        sides(number(record.get(name)) for name in _BLOCK),
        number(record.get("registersPerThread")),
        total_bytes([number(record.get(name)) for name in _SHARED_MEMORY]),
    )


def _gpus(database: _Database) -> dict[Any, ReportedGpu]:
    """Read the GPUs, keyed by CUDA's device index, which ``CUDA_VISIBLE_DEVICES`` may renumber."""
    of_machine = {record.get("id"): _gpu(record) for record in database.records("TARGET_INFO_GPU")}
    of_cuda = {
        record.get("cudaId"): of_machine[record.get("gpuId")]
        for record in database.records("TARGET_INFO_CUDA_DEVICE")
        if record.get("gpuId") in of_machine
    }
    return of_cuda or of_machine


def _gpu(record: dict[str, Any]) -> ReportedGpu:
    major = number(record.get("computeMajor"))
    minor = number(record.get("computeMinor")) or 0
    return ReportedGpu(
        name=text(record.get("name")),
        vendor="NVIDIA",
        compute_capability=round(major + minor / 10, 1) if major else None,
        sm_count=quantity(record.get("smCount")),
        clock_mhz=quantity(record.get("clockRate"), per=HZ_PER_MHZ),
        bandwidth_gb_s=quantity(record.get("memoryBandwidth"), per=GIGA),
        l2_mib=quantity(record.get("l2CacheSize"), per=MIB),
        memory_gib=quantity(record.get("totalMemory"), per=GIB),
    )


def _matches(export: Export) -> bool:
    return export.first_bytes.startswith(SQLITE_MAGIC)


LAYOUTS = (Layout("nsys", "Nsight Systems SQLite export", _matches, _read),)
