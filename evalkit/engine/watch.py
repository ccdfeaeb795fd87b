"""Seeing the files that a fit opens through Python, and whether it asks another program."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from evalkit._support.fingerprint import remembered_digest
from evalkit._support.libraries import is_library_file

CHANGED = "changed while it was read"  # in place of a file's hash

_ANOTHER_PROCESS = "starts another process"
# Python's audit events after which a fit depends on more than can be seen.
_UNSEEN = {
    "os.exec": _ANOTHER_PROCESS,
    "os.fork": _ANOTHER_PROCESS,
    "os.forkpty": _ANOTHER_PROCESS,
    "os.posix_spawn": _ANOTHER_PROCESS,
    "os.spawn": _ANOTHER_PROCESS,
    "os.startfile": _ANOTHER_PROCESS,
    "_winapi.CreateProcess": _ANOTHER_PROCESS,
    "os.system": _ANOTHER_PROCESS,
    "subprocess.Popen": _ANOTHER_PROCESS,
    "socket.connect": "asks a server",
    "sqlite3.connect": "reads a database",
}
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/usr/share/", "/System/", "/dev/null", "/dev/urandom")


@dataclass
class Seen:
    """``files`` has the hash of each file read. ``unseen`` says what else the fit depends on."""

    files: dict[str, str] = field(default_factory=dict)
    unseen: str = ""
    _written: set[str] = field(default_factory=set)
    _made: set[str] = field(default_factory=set)

    def _opened(self, path: str, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._made.add(path)
        if not flags & os.O_WRONLY and path not in self._made and path not in self.files:
            self.files[path] = remembered_digest(Path(path))

    def _settle(self) -> None:
        """Mark the files that are no longer as they were when they were first opened."""
        for path, before in list(self.files.items()):
            if remembered_digest(Path(path)) == before:
                continue
            if path in self._written or self.unseen == _ANOTHER_PROCESS:
                del self.files[path]
                self.unseen = self.unseen or f"changes {Path(path).name}, which it also reads"
            else:
                self.files[path] = CHANGED


_watching: list[Seen] = []


@contextmanager
def watching(declared: Iterable[str] = ()) -> Iterator[Seen]:
    """Record what the block reads, with the ``declared`` files. Libraries' own are left out."""
    _install_hook()
    seen = Seen({path: remembered_digest(Path(path)) for path in declared})
    _watching.append(seen)
    try:
        yield seen
    finally:
        _watching.clear()
        seen._settle()


@cache
def _install_hook() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watching:
        return
    seen = _watching[0]
    if event in _UNSEEN:
        seen.unseen = _UNSEEN[event]
    elif event == "open" and not isinstance(arguments[0], int):
        path = _local_path(os.fsdecode(arguments[0]))
        if path is not None and not _is_our_hashing():
            seen._opened(path, arguments[2])


def _is_our_hashing() -> bool:
    """Whether the file is being opened for its hash, which ``_hear`` itself asked for."""
    frame = sys._getframe(2)
    while frame.f_back is not None:
        if frame.f_code is _hear.__code__:
            return True
        frame = frame.f_back
    return False


def _local_path(name: str) -> str | None:
    """The absolute path of a file of the user's. Bytecode stands for its source."""
    path = os.path.join(os.getcwd(), name)  # noqa: PTH109, PTH118
    if name == os.devnull or is_library_file(path) or path.startswith(_SYSTEM_FOLDERS):
        return None
    if path.endswith(".pyc"):
        with contextlib.suppress(ValueError):
            path = importlib.util.source_from_cache(path)
    return None if is_library_file(path) else str(Path(path))
