"""The cache's location, and atomic writes of single files."""

import errno
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from evalkit._support.errors import InputError

# Names of files that the caller has open already, which must be written to and not replaced.
_OPEN_FILES = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def cache_dir(part: str) -> Path:
    """Return a folder of the cache, under ``EVALKIT_CACHE_DIR``, or the user's cache folder."""
    root = os.environ.get("EVALKIT_CACHE_DIR") or platformdirs.user_cache_dir("evalkit")
    return Path(root).absolute() / part


def is_read_only(path: Path) -> bool:
    """Return whether a file exists and is read-only. Its mode counts even for root."""
    if not path.exists():
        return False
    writable = path.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    return not writable or not os.access(path, os.W_OK)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces ``path`` if the block succeeds.

    A link is followed, and a file keeps its permissions. A read-only file raises ``OSError``.
    """
    path = Path(os.path.realpath(path))
    if is_read_only(path):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield temporary
        if path.is_file():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def output_file(path: Path, option: str = "-o") -> Iterator[Path]:
    """Yield a temporary path for the output file that the user named after ``option``.

    If the block succeeds, it replaces a regular file atomically, or is copied into a pipe or a
    device. Any failure is an ``InputError``.
    """
    try:
        if _is_stream(path):
            with tempfile.TemporaryDirectory() as folder:
                temporary = Path(folder, f"output{path.suffix}")
                yield temporary
                with temporary.open("rb") as content, path.open("ab") as stream:
                    shutil.copyfileobj(content, stream)
        else:
            with atomic(path) as temporary:
                yield temporary
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written: {error.strerror or error}. "
            f"Give another path after {option}."
        ) from None


def _is_stream(path: Path) -> bool:
    return str(path).startswith(_OPEN_FILES) or (path.exists() and not path.is_file())
