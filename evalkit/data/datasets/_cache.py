"""The local cache of public datasets: their downloaded files, and their parsed rows.

Files come from a pinned commit on GitHub, or from ``EVALKIT_DATA_MIRROR``, and are checked against
a SHA-256. The parsed rows are kept as Parquet, so that a dataset's files are parsed once.
"""

import contextlib
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from urllib.parse import quote
from urllib.request import url2pathname

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import file_digest
from evalkit._support.storage import atomic, cache_dir
from evalkit.data.findings import Finding

_ORIGIN = "https://raw.githubusercontent.com"


@cache
def _pinned() -> dict[str, dict[str, str]]:
    return json.loads(Path(__file__).with_name("checksums.json").read_text("utf-8"))


def pinned_files(dataset: str) -> dict[str, str]:
    """Return the SHA-256 of each file of a dataset, by ``<owner>/<repo>/<commit>/<path>``."""
    return _pinned().get(dataset, {})


def downloaded_files() -> list[Path]:
    """List the downloaded files that still match their checksums."""
    root = cache_dir("downloads")
    checksums = {name: checksum for files in _pinned().values() for name, checksum in files.items()}
    return [root / name for name in checksums if file_digest(root / name) == checksums[name]]


def fetch(label: str, files: dict[str, str]) -> list[Path]:
    """Return the local copy of each file, downloading those that are absent or damaged."""
    root = cache_dir("downloads")
    wanted = [name for name, checksum in files.items() if file_digest(root / name) != checksum]
    for done, name in enumerate(wanted):
        listener().progress(f"Downloading {label}", done, len(wanted), Path(name).name)
        _download(name, files[name], root / name)
    if wanted:
        listener().progress(f"Downloading {label}", len(wanted), len(wanted))
    return [root / name for name in files]


def _download(name: str, checksum: str, target: Path) -> None:
    try:
        with atomic(target) as temporary:
            address = _copy_from_source(name, temporary)
            if file_digest(temporary) != checksum:
                raise InputError(
                    f"{address}: the file does not match its checksum (SHA-256 {checksum:.12}...), "
                    "so it was not kept. Try again, or if it comes from EVALKIT_DATA_MIRROR, "
                    "replace that copy."
                )
    except OSError as error:
        raise InputError(
            f"{target}: cannot be written: {error.strerror}. Set EVALKIT_CACHE_DIR elsewhere."
        ) from None


def _copy_from_source(name: str, destination: Path) -> str:
    """Copy one file from the mirror, or else from GitHub, and return where it came from."""
    base = os.environ.get("EVALKIT_DATA_MIRROR") or _ORIGIN
    if base.startswith(("http://", "https://")):
        from evalkit.data.datasets._http import download  # `requests` is slow to import

        address = f"{base.rstrip('/')}/{quote(name)}"
        download(address, destination)
        return address

    folder = url2pathname(base.removeprefix("file://")) if base.startswith("file://") else base
    source = Path(folder).expanduser() / name
    if not source.is_file():
        raise InputError(
            f"{source}: not in the mirror. Complete the mirror, or unset EVALKIT_DATA_MIRROR."
        )
    shutil.copyfile(source, destination)
    return str(source)


# Parsed rows

Parsed = tuple[pd.DataFrame, list[Finding]]

_KEY_DIGITS = 32


def parsed_once(name: str, key: str, parse: Callable[[], Parsed]) -> Parsed:
    """Return the rows cached under the hexadecimal ``key``, or else call ``parse`` and cache."""
    path = cache_dir("datasets") / f"{name}.{key[:_KEY_DIGITS]}.parquet"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        return _load(path)
    frame, findings = parse()
    with contextlib.suppress(OSError):  # without a cache, it is only slower
        for outdated in parsed_files(name):
            outdated.unlink()
        _store(frame, findings, path)
    return frame, findings


def parsed_files(name: str = "*") -> list[Path]:
    """List the files that ``parsed_once`` wrote, recognised by their names and metadata."""
    paths = cache_dir("datasets").glob(f"{name}.{'[0-9a-f]' * _KEY_DIGITS}.parquet")
    return [path for path in paths if _has_findings(path)]


def _has_findings(path: Path) -> bool:
    try:
        return b"findings" in (pq.read_schema(path).metadata or {})
    except (OSError, pa.ArrowException):
        return False


def _load(path: Path) -> Parsed:
    table = pq.read_table(path, page_checksum_verification=True)
    findings = [Finding(**stored) for stored in json.loads(table.schema.metadata[b"findings"])]
    return table.to_pandas(), findings


def _store(frame: pd.DataFrame, findings: list[Finding], path: Path) -> None:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    notes = {b"findings": json.dumps([asdict(finding) for finding in findings]).encode()}
    table = table.replace_schema_metadata(table.schema.metadata | notes)
    with atomic(path) as temporary:
        pq.write_table(table, temporary, write_page_checksum=True)
