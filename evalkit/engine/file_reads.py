"""Record the files that a fit opens, with Python's audit hook, so that the cache can check them."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from evalkit._support.fingerprint import remembered_digest
from evalkit._support.libraries import is_library_file

CHANGED = "changed while it was read"  # stands in the place of a file's hash

_STARTS_A_PROCESS = "starts another process"
_PROCESS_EVENTS = (
    *("os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.startfile"),
    *("os.system", "subprocess.Popen", "_winapi.CreateProcess"),
)
# The audit events after which a fit depends on more than its files, each with the reason.
_UNCACHEABLE_EVENTS = dict.fromkeys(_PROCESS_EVENTS, _STARTS_A_PROCESS) | {
    "socket.connect": "asks a server",
    "sqlite3.connect": "reads a database",
}
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/usr/share/", "/System/", "/dev/urandom")


class FileReads:
    """What a fit has read.

    Attributes
    ----------
    files
        The hash of each file, from when the fit first opened it.
    uncached_reason
        What else the fit depends on, such as another process. It completes "it ...".
    """

    def __init__(self, declared: Iterable[str]) -> None:
        self.files = {path: remembered_digest(Path(path)) for path in declared}
        self.uncached_reason = ""
        self._written: set[str] = set()
        self._created: set[str] = set()

    def add(self, path: str, flags: int) -> None:
        """Record a file that is opened with these ``os.open`` flags, unless the fit created it."""
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(path)
        if flags & (os.O_TRUNC | os.O_EXCL):
            self._created.add(path)
        if not flags & os.O_WRONLY and path not in self._created and path not in self.files:
            self.files[path] = remembered_digest(Path(path))

    def mark_changed(self) -> None:
        """Mark files that someone else changed meanwhile. One that the fit changed is dropped."""
        for path, before in list(self.files.items()):
            if remembered_digest(Path(path)) == before:
                continue
            if path in self._written or self.uncached_reason == _STARTS_A_PROCESS:
                del self.files[path]
                reason = f"changes {Path(path).name}, which it also reads"
                self.uncached_reason = self.uncached_reason or reason
            else:
                self.files[path] = CHANGED


_recording: list[FileReads] = []


@contextmanager
def recording_reads(declared: Iterable[str] = ()) -> Iterator[FileReads]:
    """Record the ``declared`` files and those that the block reads, other than libraries' own."""
    _install_hook()
    reads = FileReads(declared)
    _recording.append(reads)
    try:
        yield reads
    finally:
        _recording.clear()
        reads.mark_changed()


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _recording:
        return
    reads = _recording[0]
    if event in _UNCACHEABLE_EVENTS:
        reads.uncached_reason = _UNCACHEABLE_EVENTS[event]
    elif event == "open" and not isinstance(arguments[0], int):
        path = _user_path(os.fsdecode(arguments[0]))
        if path is not None and not _is_inside_hook():
            reads.add(path, arguments[2])


def _is_inside_hook() -> bool:
    """Return whether the hook itself caused this event, by opening a file to hash it."""
    frame = sys._getframe(2)
    while frame.f_back is not None:
        if frame.f_code is _on_audit_event.__code__:
            return True
        frame = frame.f_back
    return False


def _user_path(name: str) -> str | None:
    """Return the absolute path of a user's file, or None. A ``.pyc`` stands for its source."""
    path = os.path.join(os.getcwd(), name)  # noqa: PTH109, PTH118
    if name == os.devnull or is_library_file(path) or path.startswith(_SYSTEM_FOLDERS):
        return None
    if path.endswith(".pyc"):
        with contextlib.suppress(ValueError):
            path = importlib.util.source_from_cache(path)
    return None if is_library_file(path) else str(Path(path))
