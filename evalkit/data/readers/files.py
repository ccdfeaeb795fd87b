"""Open a user's file, gzipped or not, and read its bytes or lines within size limits."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from evalkit._support.charset import NAMES, SAMPLE_BYTES, UTF_8, encoding_of
from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit.data.findings import Finding

MAX_BYTES = 64 * 2**30
MAX_LINE = 16 * 2**20
MAX_EXPANSION = 500  # times the compressed size, once past FREE_EXPANSION
FREE_EXPANSION = 32 * 2**20
SEPARATORS = ",;\t|"

_GZIP_MAGIC = b"\x1f\x8b"
_BLOCK_BYTES = 2**16
_LARGE_FILE_BYTES = 32 * 2**20  # a larger file gets a progress bar
_PROGRESS_STEP = 4 * 2**20

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))


def check_expansion(path: Path, packed: int, unpacked: int) -> None:
    """Refuse a file that is too large once unpacked. Both sizes are in bytes."""
    if unpacked > MAX_BYTES:
        raise InputError(
            f"{path}: is larger than the limit of {MAX_BYTES >> 30} GiB. Split it, or profile less."
        )
    if unpacked > max(FREE_EXPANSION, MAX_EXPANSION * packed):
        raise InputError(
            f"{path}: expands to more than {MAX_EXPANSION} times its size, which is unusual for "
            "measurements. If it is the right file, unpack it first."
        )


class _LimitedReader(io.RawIOBase):
    """Read a file's bytes, unpacked, while enforcing the size limits and reporting progress."""

    def __init__(self, path: Path, file: BinaryIO, progress: bool) -> None:
        self.path = path
        self.file = file
        self.size = path.stat().st_size
        self.unpacked = 0
        self.progress = progress and self.size > _LARGE_FILE_BYTES
        check_expansion(path, self.size, self.size)
        is_packed = file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
        file.seek(0)
        self.source = gzip.GzipFile(fileobj=file) if is_packed else file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self.source.read(len(buffer))
        buffer[: len(chunk)] = chunk
        step_before = self.unpacked // _PROGRESS_STEP
        self.unpacked += len(chunk)
        check_expansion(self.path, self.file.tell(), self.unpacked)
        if self.progress and not chunk:
            self._report(self.size)
            self.progress = False
        elif self.progress and self.unpacked // _PROGRESS_STEP > step_before:
            self._report(min(self.file.tell(), self.size - 1))
        return len(chunk)

    def _report(self, done: int) -> None:
        listener().progress(f"Reading {self.path.name}", done, self.size)


@contextmanager
def open_bytes(path: Path, *, progress: bool = False) -> Iterator[io.BufferedReader]:
    """Open a file's bytes, unpacked if it is gzipped. An OS error becomes an ``InputError``."""
    try:
        with path.open("rb") as file:
            yield io.BufferedReader(_LimitedReader(path, file, progress), _BLOCK_BYTES)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path.") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{path}: the gzip file is damaged or cut short ({error}). Copy it again."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read: {error.strerror or error}. Give a readable file."
        ) from None


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, *, progress: bool = False
) -> Iterator[TextIO]:
    """Open a file as text, after any byte order mark. Without an ``encoding``, it is detected."""
    codec = encoding or _file_encoding(path)
    with open_bytes(path, progress=progress) as raw:
        try:
            text = io.TextIOWrapper(
                raw, "utf-8-sig" if codec == UTF_8 else codec, "strict" if encoding else "replace"
            )
        except LookupError:
            raise InputError(
                f'unknown encoding "{encoding}". Give one such as cp1251.', ("encoding",)
            ) from None
        try:
            yield text
        except UnicodeError:
            raise InputError(
                f"{path}: is not {codec} text. Correct `encoding`, or remove it."
            ) from None


def _file_encoding(path: Path) -> str:
    with open_bytes(path) as raw:
        return encoding_of(raw.read(SAMPLE_BYTES))


def encoding_findings(path: Path) -> list[Finding]:
    """Report the encoding that was detected for a file, unless it is UTF-8."""
    name = NAMES[_file_encoding(path)]
    wording = "{path} is not UTF-8, and was read as {encoding}."
    if name == "UTF-8":
        return []
    if name == "UTF-16":
        return [Finding.of("encoding", wording, path=path, encoding=name)]
    advice = (
        "If its names look wrong, save it as UTF-8, or give its `encoding`, such as cp1251, in "
        "the spec's `data`."
    )
    return [Finding.of("encoding", wording, "warning", advice=advice, path=path, encoding=name)]


def lines_of(text: TextIO, path: Path) -> Iterator[str]:
    """Yield each line with its ending. An overlong line is refused before it is read whole."""
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE and not line.endswith("\n"):
            raise InputError(
                f"{path}: has a line of more than {MAX_LINE >> 20} MiB, so it is not a table."
            )
        yield line


def split_line(line: str, separator: str) -> list[str]:
    """Split a CSV line into unquoted, stripped cells. A last cell with an open quote is dropped."""
    ended = line.rstrip("\r\n") + "\n"
    cells = next(csv.reader((ended,), delimiter=separator, skipinitialspace=True), [])
    if cells and cells[-1].endswith("\n"):
        cells.pop()
    return [cell.strip() for cell in cells]
