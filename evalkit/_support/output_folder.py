"""A folder that evalkit writes: a run, a benchmark, a saved model or a report.

Each has a manifest, a JSON file such as ``run.json``, with the SHA-256 of every file that evalkit
wrote there. evalkit replaces or removes only files that still match it, so a user's own files and
edits are never lost. A write changes all the files or none, even if the process is killed.
"""

import contextlib
import hashlib
import io
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from evalkit._support.errors import InputError
from evalkit._support.fingerprint import file_digest
from evalkit._support.storage import atomic, is_read_only

Manifest = dict[str, Any]

# A write to an existing folder keeps the new files, the earlier ones and its journal in here.
_WORK = ".evalkit.partial"
_JOURNAL = "journal.json"


@dataclass(frozen=True)
class OutputFolder:
    """One output folder, which need not exist yet.

    Attributes
    ----------
    manifest_name
        The manifest's file name, such as ``run.json``.
    kind
        What messages call the folder, such as ``run folder``.
    option
        The command-line option with which the user can choose another folder.
    keys
        The keys, beside ``files``, that tell the manifest from another tool's file of that name.
    format
        The format that is written, and the newest that is read. None if it has no format number.
    shared
        Whether evalkit may write into a folder that has other files and no manifest.
    """

    path: Path
    manifest_name: str
    kind: str
    option: str
    keys: tuple[str, ...] = ()
    format: int | None = None
    shared: bool = False

    def manifest(self) -> Manifest | None:
        """Return the manifest, or None unless the folder has one that evalkit wrote.

        It first waits for a write that is under way, or undoes one that was killed. A manifest of
        a newer format raises ``InputError``.
        """
        if (self.path / _WORK).is_dir():
            with contextlib.suppress(OSError), folder_lock(self.path):  # it may be read-only
                pass
        try:
            manifest = json.loads((self.path / self.manifest_name).read_bytes())
        except (OSError, ValueError):
            return None
        if not isinstance(manifest, dict):
            return None
        if self.format is not None:
            stated = manifest.get("format")
            if not isinstance(stated, int):
                return None
            if stated > self.format:
                raise InputError(
                    f"{self.path}: written in format {stated} by a newer evalkit. This one reads "
                    f"up to format {self.format}. Upgrade evalkit to open it."
                )
        is_ours = isinstance(manifest.get("files"), dict) and manifest.keys() >= set(self.keys)
        return manifest if is_ours else None

    def open(self, command: str) -> Manifest:
        """Return the manifest of a complete folder, or raise ``InputError``.

        ``command`` is the one that writes such a folder, such as ``evalkit run``, for the message.
        """
        manifest = self.manifest()
        if manifest is None:
            if not self.path.exists():
                cause = "no such folder"
            elif (self.path / self.manifest_name).exists():
                cause = (
                    f"not a {self.kind}, as its {self.manifest_name} is damaged or not evalkit's"
                )
            else:
                cause = f"not a {self.kind}, having no {self.manifest_name}"
            raise InputError(f"{self.path}: {cause}. `{command}` writes one.")
        for name in manifest["files"]:
            if not (self.path / name).is_file():
                raise InputError(
                    f"{self.path}: incomplete, lacking {name}. "
                    f"Copy the whole folder, or run `{command}` again."
                )
        return manifest

    def read(self, name: str, manifest: Manifest) -> io.BytesIO:
        """Return a file's content. Raises ``InputError`` unless it matches ``manifest``."""
        with contextlib.suppress(OSError):
            content = (self.path / name).read_bytes()
            if hashlib.sha256(content).hexdigest() == manifest["files"].get(name):
                return io.BytesIO(content)
        raise InputError(
            f"{self.path / name}: missing, damaged or edited. "
            f"Restore it, or move it away and make the {self.kind} again."
        )

    def is_whole(self, manifest: Manifest) -> bool:
        """Return whether every file in ``manifest`` is present and unchanged."""
        files = manifest["files"]
        return all(_is_unchanged(self.path, name, files[name]) for name in files)

    def check(self, *new_names: str) -> None:
        """Raise ``InputError`` if a write here would fail, or would overwrite a user's work.

        Call it before slow work. ``new_names`` are files that the write is known to make.
        """
        written = self._written_files()
        try:
            self.path.resolve().parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"{self.path}: cannot be created: {error.strerror}. "
                f"Give another folder to `{self.option}`."
            ) from None
        names = [*new_names, *written, self.manifest_name]
        _check_replaceable(self.path, names, written, self.option)

    def write(self, fill: Callable[[Path], Mapping[str, Any] | None], advice: str = "") -> None:
        """Replace the files of the last write with new ones: all of them, or none.

        ``fill`` gets an empty folder to write into, and may return keys for the manifest, which
        also gets ``format``, ``files`` and ``id``, a hash of the rest. Earlier files that are not
        written again are removed, unless the user has changed them. ``advice`` is added to the
        message if the disk cannot be written.
        """
        try:
            with (
                folder_lock(self.path),
                _replacing(self.path, self._written_files(), self.option) as stage,
            ):
                manifest: Manifest = {} if self.format is None else {"format": self.format}
                manifest |= fill(stage) or {}
                manifest["files"] = _checksums(stage)
                write_json(manifest | {"id": _manifest_id(manifest)}, stage / self.manifest_name)
        except OSError as error:
            message = (
                f"{self.path}: cannot be written: {error.strerror or error}. Any earlier "
                f"{self.kind} there is untouched. Free some space, or give another folder to "
                f"`{self.option}`."
            )
            raise InputError(f"{message} {advice}".strip()) from None

    def _written_files(self) -> dict[str, str]:
        """Return the SHA-256 of each file of the last write, the manifest among them."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path}: is a file. Give a folder to `{self.option}`.")
        manifest = self.manifest()
        if manifest is None:
            if not self.shared and self.path.is_dir() and any(self.path.iterdir()):
                raise InputError(
                    f"{self.path}: has other files in it, and is not a {self.kind} of evalkit's. "
                    f"Give a new or empty folder to `{self.option}`."
                )
            return {}
        # Manifests of earlier releases may have no `id`, or one that was computed differently.
        has_hash = "id" in manifest and manifest.get("format") == self.format
        if has_hash and manifest["id"] != _manifest_id(manifest):
            raise InputError(
                f"{self.path / self.manifest_name}: has been changed since evalkit wrote it, and "
                f"would be overwritten. Move or delete the folder, or give another to "
                f"`{self.option}`."
            )
        return manifest["files"] | {self.manifest_name: file_digest(self.path / self.manifest_name)}


def write_json(content: Mapping[str, Any], path: Path) -> None:
    """Write readable JSON, with the same bytes on every system."""
    text = json.dumps(content, indent=1, ensure_ascii=False, default=str) + "\n"
    path.write_bytes(text.encode("utf-8", "backslashreplace"))


def _manifest_id(manifest: Manifest) -> str:
    """Hash a manifest's other keys, and so, through ``files``, the whole folder."""
    content = {key: value for key, value in manifest.items() if key != "id"}
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


@contextmanager
def folder_lock(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other processes from writing a folder or a file. One thread may take the lock twice.

    The lock file is beside the folder, so processes with different caches still share it. Taking
    the lock undoes a write that was killed. Without ``wait``, a lock that another process holds
    raises ``TimeoutError``.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    fits_beside = os.access(folder.parent, os.W_OK) and folder != folder.parent
    path = folder.with_name(f".{folder.name}.lock") if fits_beside else folder / ".evalkit.lock"
    lock = FileLock(path, is_singleton=True)
    with lock.acquire(timeout=-1 if wait else 0):
        if lock.lock_counter > 1:
            yield
            return
        try:
            _roll_back(folder)
            yield
        finally:
            # A waiting filelock starts again if the file that it has locked is gone.
            with contextlib.suppress(OSError):
                path.unlink()


def _checksums(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of each file beneath a folder, by its relative path."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def _check_replaceable(
    folder: Path, names: Iterable[str], written: Mapping[str, str], option: str
) -> None:
    """Raise ``InputError`` unless each named file is absent, or has its hash in ``written``."""
    for name in names:
        path = folder / name
        if not os.path.lexists(path):
            continue
        if name not in written:
            problem = "was not written by evalkit"
        elif not _is_unchanged(folder, name, written[name]):
            problem = "has been changed since evalkit wrote it"
        elif is_read_only(path):
            problem = "is read-only"
        else:
            continue
        raise InputError(
            f"{path}: {problem}, and would be overwritten. "
            f"Move or delete it, or give another folder to `{option}`."
        )


@contextmanager
def _replacing(folder: Path, written: Mapping[str, str], option: str) -> Iterator[Path]:
    """Yield an empty staging folder, whose files move into ``folder`` if the block succeeds.

    The caller holds ``folder_lock``. ``written`` has the hash of each file of the last write.
    """
    resolved = folder.resolve()
    is_new = not resolved.exists()
    stage = _stage_beside(resolved) if is_new else resolved / _WORK / "new"
    try:
        stage.mkdir(parents=True)
        yield stage
        if is_new:
            stage.rename(resolved)
        else:
            _move_in(folder, written, option)
    finally:
        _roll_back(resolved)


def _stage_beside(folder: Path) -> Path:
    return folder.parent / f".{folder.name}.partial"


def _move_in(folder: Path, written: Mapping[str, str], option: str) -> None:
    """Swap the staged files for the earlier ones, under a journal that lets it be undone."""
    work = folder / _WORK
    staged = _checksums(work / "new")
    arriving = {name: new for name, new in staged.items() if file_digest(folder / name) != new}
    _check_replaceable(folder, arriving, written, option)
    leaving = [
        name
        for name, checksum in written.items()
        if (name in arriving or name not in staged) and _is_unchanged(folder, name, checksum)
    ]
    with atomic(work / _JOURNAL) as journal:
        journal.write_text(json.dumps(arriving), "utf-8")
    for name in leaving:
        _move(folder / name, work / "earlier" / name)
    for name in arriving:
        _move(work / "new" / name, folder / name)
    (work / _JOURNAL).unlink()  # this commits the write
    _remove_empty_parents(folder, leaving)


def _roll_back(folder: Path) -> None:
    """Restore the earlier files if a journal shows an unfinished write, and remove the staging."""
    work = folder / _WORK
    if (work / _JOURNAL).is_file():
        arriving = json.loads((work / _JOURNAL).read_text("utf-8"))
        for name, checksum in arriving.items():
            if _is_unchanged(folder, name, checksum):
                (folder / name).unlink()
        _remove_empty_parents(folder, arriving)
        for name in _checksums(work / "earlier"):
            if not os.path.lexists(folder / name):
                _move(work / "earlier" / name, folder / name)
    shutil.rmtree(work, ignore_errors=True)
    shutil.rmtree(_stage_beside(folder), ignore_errors=True)


def _stays_inside(name: str) -> bool:
    """Return whether a path from a manifest, which anyone can edit, stays inside its folder."""
    return not Path(name).anchor and ".." not in Path(name).parts


def _is_unchanged(folder: Path, name: str, checksum: str) -> bool:
    path = folder / name
    is_regular_file = _stays_inside(name) and path.is_file() and not path.is_symlink()
    return is_regular_file and file_digest(path) == checksum


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _remove_empty_parents(folder: Path, names: Iterable[str]) -> None:
    for name in filter(_stays_inside, names):
        for parent in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):  # it holds other files
                (folder / parent).rmdir()
