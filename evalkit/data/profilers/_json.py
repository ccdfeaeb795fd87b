"""Streaming access to a JSON export of any size, and tolerant conversion of its values."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TextIO

import ijson
import numpy as np

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import Export
from evalkit.data.readers.files import MAX_LINE

MAX_DEPTH = 100
_CHUNK = 2**16
_REST_OF_LINE = 4096  # characters read past a chunk, so that it ends between two values
_NOT_STRUCTURE = bytes(set(range(256)).difference(b'"[]{}'))
# Python's json module writes these words, which are not valid JSON.
_NOT_FINITE = re.compile(r"(?<=[:\[,\s])-?(?:NaN|Infinity)(?=\s*[,\]}])")
_DECIMAL_COMMA = re.compile(r'"[^"\n]{1,60}":\s*-?\d+,\d+')
_QUOTE_IN_NAME = re.compile(r'"name":\s*"[^"]*"[^,}]')
_PARSER_ERRORS = (ijson.JSONError, ValueError, ArithmeticError, SystemError)
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{)')


def is_json(export: Export, *keys: str) -> bool:
    """Return whether the file is JSON and has all of these keys in its first 4 MiB."""
    return bool(_JSON_START.match(export.start)) and all(f'"{k}"' in export.start for k in keys)


@dataclass
class Document:
    """A JSON file, streamed. A path is keys joined by dots, with ``item`` for a list's entries."""

    export: Export

    def anywhere(self, path: str) -> Any:
        """Return the value at ``path``, wherever in the file it is, or None."""
        return next(self._walk(ijson.items, path, progress=False), None)

    def entries(self, path: str) -> Iterator[dict[str, Any]]:
        """Yield the objects in the list at ``path``."""
        found = self._walk(ijson.items, f"{path}.item".lstrip("."), progress=True)
        return (entry for entry in found if isinstance(entry, dict))

    def values(self, path: str) -> Iterator[dict[str, Any]]:
        """Yield the objects among the values of the object at ``path``."""
        found = self._walk(ijson.kvitems, path, progress=True)
        return (entry for _, entry in found if isinstance(entry, dict))

    def _walk(self, walker: Any, path: str, progress: bool) -> Iterator[Any]:
        with self.export.open(progress) as file:
            source = _CheckedText(file, self.export)
            try:
                yield from walker(source, path, buf_size=_CHUNK)
            except _PARSER_ERRORS as error:
                if not source.ended:
                    raise self._invalid(error, source.lines_before_chunk) from None
                wording = "the file ends early. Its complete entries were read."
                self.export.note("cut-short", wording, "warning")

    def _invalid(self, error: Exception, valid_lines: int) -> InputError:
        """Build the error for invalid JSON, with its line and its likely cause."""
        line_number, line = self._invalid_line(valid_lines)
        said = error.args[0] if error.args else ""
        if isinstance(said, bytes):
            said = said.decode(errors="replace")
        reason = str(said).partition("\n")[0][:100].rstrip(".")
        cause = f" ({reason}). Export it again."
        if comma := _DECIMAL_COMMA.search(line):
            cause = (
                f", because the locale wrote a decimal comma: {comma[0]}. "
                "Profile again with LC_ALL=C."
            )
        elif '"python_function"' in line:
            cause = (
                ", because PyTorch did not escape a quote or a backslash in the name of a Python "
                "function. A new export would have the same fault, so profile with "
                "`with_stack=False`, or correct that name."
            )
        elif is_json(self.export, "ph") and _QUOTE_IN_NAME.search(line):
            cause = (
                ", because PyTorch did not escape a quote in a name. A new export would have the "
                "same fault, so correct that name, or profile without that range or operator."
            )
        return InputError(f"{self.export.path}, line {line_number}: not valid JSON{cause}")

    def _invalid_line(self, valid_lines: int) -> tuple[int, str]:
        """Find the line that the parser rejects, by feeding it one at a time past a known point."""
        with self.export.open() as file:
            source = _CheckedText(file, self.export, by_line_from=valid_lines)
            with suppress(*_PARSER_ERRORS):
                deque(ijson.basic_parse(source, buf_size=_CHUNK), maxlen=0)
        return source.lines_before_chunk + 1, source.chunk


class _CheckedText:
    """The parser's input. It refuses JSON that nests too deeply or has a huge value.

    After ``by_line_from`` lines, each read returns a single line.
    """

    def __init__(self, file: TextIO, export: Export, by_line_from: float = math.inf) -> None:
        self.ended = False
        self._by_line_from = by_line_from
        self._file = file
        self._path = export.path
        self._depth = 0
        self._in_string = 0
        self._bytes_in_value = 0
        self.chunk = ""
        self.lines_before_chunk = 0
        self._last_character = "{"

    def read(self, size: int) -> bytes:
        lines_read = self.lines_before_chunk + self.chunk.count("\n")
        by_line = lines_read >= self._by_line_from
        chunk = self._file.readline(size) if by_line else self._file.read(size)
        if not chunk:
            return self._closing_text() if size else b""
        if not chunk.endswith("\n"):
            chunk += self._file.readline(_REST_OF_LINE)
        while chunk.endswith("\\") and len(chunk) < MAX_LINE:
            more = self._file.read(_REST_OF_LINE + 1)
            if not more:
                break
            chunk += more
        self.lines_before_chunk = lines_read
        self.chunk = chunk
        self._last_character = chunk.rstrip()[-1:] or self._last_character
        if "NaN" in chunk or "Infinity" in chunk:
            chunk = _NOT_FINITE.sub("null", chunk)
        data = chunk.encode()
        self._check_structure(data)
        return data

    def _closing_text(self) -> bytes:
        """Return text that makes the parser yield the last entry of an interrupted tuner's cache.

        The parser holds an entry back until it sees the next key, so this is an empty key.
        """
        is_between_entries = not self.ended and self._depth == 2 and not self._in_string
        self.ended = True
        if not is_between_entries:
            return b""
        return {"}": b',"":', ",": b'"":'}.get(self._last_character, b"")

    def _check_structure(self, data: bytes) -> None:
        unescaped = data.replace(b"\\\\", b"").replace(b'\\"', b"")
        marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
        if not len(marks):
            self._bytes_in_value += len(data)
            if self._bytes_in_value > MAX_LINE:
                raise InputError(
                    f"{self._path}: has a value of more than {MAX_LINE >> 20} MiB, which no "
                    "export has."
                )
            return
        self._bytes_in_value = 0
        in_string = (self._in_string + np.cumsum(marks == ord('"'))) % 2
        steps = np.isin(marks, tuple(b"[{")).astype(int) - np.isin(marks, tuple(b"]}"))
        depths = self._depth + np.cumsum(steps * (1 - in_string))
        self._depth = int(depths[-1])
        self._in_string = int(in_string[-1])
        if depths.max() > MAX_DEPTH:
            raise InputError(
                f"{self._path}: nested more than {MAX_DEPTH} levels deep. An export needs ten."
            )


def number(value: Any) -> float | None:
    """Convert a JSON number, quoted or not, to a float. Return None unless finite and >= 0."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if 0 <= result < math.inf else None


def quantity(value: Any, per: float = 1) -> float | None:
    """Return a positive JSON number divided by ``per``, or None for any other value."""
    amount = number(value)
    return amount / per if amount else None


def mapping(value: Any) -> dict[str, Any]:
    """Return a JSON value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    """Return a JSON value if it is a list, and otherwise an empty one."""
    return value if isinstance(value, list) else []


def text(value: Any) -> str | None:
    """Return a JSON value, stripped, if it is a string that is not blank."""
    return (value.strip() or None) if isinstance(value, str) else None
