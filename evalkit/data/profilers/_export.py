"""One exported file, and the layouts that it may have."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from evalkit.data.findings import Finding, Level
from evalkit.data.profilers._launch import Launches, ReportedGpu
from evalkit.data.readers.files import lines_of, open_bytes, open_text
from evalkit.data.timeline import Timeline

# Why a row was skipped.
COPIES = "copies and other rows that are not kernels"
BAD_TIMESTAMPS = "durations whose timestamps are missing or out of order"

SQLITE_MAGIC = b"SQLite format 3\0"
_NOT_TEXT = (b"PK\3\4", b"PAR1", SQLITE_MAGIC)  # a workbook, Parquet, a database
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_FIRST_BYTES = 2**16
_START_CHARACTERS = 4 * 2**20  # how much of the program's own output may come before a header


def plain_text(text: str) -> str:
    """Text from a web page has no-break spaces, and a terminal's log has colour codes."""
    return _COLOUR_CODE.sub("", text).replace("\u00a0", " ")


@dataclass(eq=False)
class Export:
    """A file, how to read it, and what its reader met in it apart from launches."""

    path: Path
    encoding: str | None = None
    decimal: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    unused_metrics: set[str] = field(default_factory=set)
    listed_gpus: list[ReportedGpu] = field(default_factory=list)  # named without any launch
    findings: dict[str, Finding] = field(default_factory=dict)
    timeline: Timeline | None = None

    @cached_property
    def first_bytes(self) -> bytes:
        with open_bytes(self.path) as file:
            return file.read(_FIRST_BYTES)

    @cached_property
    def start(self) -> str:
        """The beginning of the text. It is empty for a file that is not text."""
        if self.first_bytes.startswith(_NOT_TEXT):
            return ""
        with self.open() as text:
            return plain_text(text.read(_START_CHARACTERS))

    def open(self, progress: bool = False) -> AbstractContextManager[TextIO]:
        return open_text(self.path, self.encoding, progress=progress)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line of the text, with its number and its line ending."""
        with self.open(progress=True) as text:
            yield from enumerate(map(plain_text, lines_of(text, self.path)), 1)

    def note_cut_short(self, line: int) -> None:
        """Warn that the file ends in the middle of a row."""
        wording = "line {line} is cut short, and was skipped. Launches may be missing."
        self.note("cut-short", wording, "warning", line=line)

    def note(self, kind: str, wording: str, level: Level = "notice", /, **fields: Any) -> None:
        """Keep a finding about this file, unless it has one of that kind."""
        if kind not in self.findings:
            self.findings[kind] = Finding.of(
                kind, "{path}: " + wording, level, path=self.path, **fields
            )


@dataclass(frozen=True)
class Layout:
    """One kind of export. Each format's module lists its own as ``LAYOUTS``.

    ``matches`` and ``read`` get the ``Export``. ``replays`` is for a tool that runs each launch
    alone or again, so that its times are not those of an ordinary run.
    """

    tool: str
    label: str
    matches: Callable[[Any], bool]
    read: Callable[[Any], Launches]
    replays: bool = False
    has_symbols: bool = True  # whether its kernels have C++ names, as opposed to free text


class TableLayout(Layout):
    """A kind of table, of which one file may hold several.

    ``matches`` gets the set of a header's squeezed titles, and ``read`` gets an ``ExportTable``.
    """
