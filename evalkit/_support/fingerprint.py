"""Hashes of code and files, for caches that must notice any change."""

import ast
import hashlib
import json
import platform
import time
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from evalkit import __version__

# The distributions whose versions can change a fit's result.
LIBRARIES = ("numpy", "pandas", "pyarrow", "scipy", "scikit-learn", "xgboost")
UNREADABLE = "unreadable"
_CLOCK_STEP_S = 2  # two writes this close together may leave a file with the same timestamps
_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE.parent


def digest(*parts: Any) -> str:
    """Return the SHA-256 of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or ``UNREADABLE``."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return UNREADABLE


def remembered_digest(path: Path) -> str:
    """Return a file's SHA-256, reading it again only if its size or timestamps have changed."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return UNREADABLE
    if not path.is_file():  # reading a pipe would empty it
        return UNREADABLE
    # On Windows `st_ctime` is when the file was created, and not when it last changed.
    if time.time() - max(status.st_ctime, status.st_mtime) < _CLOCK_STEP_S:
        return file_digest(path)
    return _cached_digest(
        path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    )


def source_digest(*modules: str) -> str:
    """Hash modules of evalkit, with the modules that they import and the data files they name."""
    files: set[Path] = set()
    waiting = [path for module in modules for path in _files_of(module)]
    while waiting:
        path = waiting.pop()
        if path not in files:
            files.add(path)
            if path.suffix == ".py":
                waiting += _used_by(path)
    return _digest_of(files)


def package_digest() -> str:
    """Hash all of evalkit's files."""
    files = {path for path in _PACKAGE.rglob("*.*") if "__pycache__" not in path.parts}
    return _digest_of(files)


@cache
def library_versions(*names: str) -> dict[str, str]:
    """Return the version of each of these distributions that is installed."""
    versions = {}
    for name in names:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def recorded_versions(*more: str) -> dict[str, str]:
    """Return the versions to store with a result: evalkit, Python, ``LIBRARIES`` and ``more``."""
    versions = {"evalkit": __version__, "python": platform.python_version()}
    return versions | library_versions(*LIBRARIES, *more)


def _digest_of(files: set[Path]) -> str:
    return digest({path.relative_to(_ROOT).as_posix(): remembered_digest(path) for path in files})


@cache
def _cached_digest(path: Path, *state: int) -> str:
    """Hash a file once for each ``state``, which serves only as the cache's key."""
    return file_digest(path)


@cache
def _data_files(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if file.suffix != ".py" and file.is_file()]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield every nested statement. It skips expressions, so it is quicker than ``ast.walk``."""
    for block in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, block, ()):
            yield child
            yield from _statements(child)


@cache
def _files_of(module: str) -> list[Path]:
    base = _ROOT.joinpath(*module.split("."))
    return [path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file()]


@cache
def _used_by(path: Path) -> list[Path]:
    """Return the files of evalkit that a module imports, and the data files that it names."""
    source = path.read_bytes()
    used = [file for file in _data_files(path.parent) if f'"{file.name}"'.encode() in source]
    package = path.parent.relative_to(_ROOT).parts
    for statement in _statements(ast.parse(source)):
        for name in _imported_by(statement, package):
            if name.startswith("evalkit."):
                used += _files_of(name)
    return used


def _imported_by(statement: ast.AST, package: tuple[str, ...]) -> list[str]:
    """Return the full name of each module that a statement might import."""
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    if not isinstance(statement, ast.ImportFrom):
        return []
    parts = list(package[: len(package) - statement.level + 1]) if statement.level else []
    if statement.module:
        parts.append(statement.module)
    base = ".".join(parts)
    return [base, *(f"{base}.{alias.name}" for alias in statement.names)]
