"""A scanner that finds the tables in an export, among log lines and the program's own output.

A table is either delimited, as CSV is, or printed in columns with a ruler of dashes under its
titles.
"""

import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import Export, Layout, plain_text
from evalkit.data.readers.files import SEPARATORS, lines_of, split_line
from evalkit.data.readers.titles import split_title, title_key

_BLOCK_CHARACTERS = 2**22
_LONGEST_UNIT = 20
_FEWEST_TITLES = 4  # a line with this many cells may be the header of an unknown table
_LOG_STARTS = ("==", '"==', "# ")
_ERROR = re.compile(r".{0,3}==ERROR==|=+\d*=+ Error")
# Splits titles whose gaps were shrunk to one space, as in "Time (%) Total Time (ns) Name".
_SPACED_TITLE = re.compile(r"(?:Total |Num )?\S+(?: \([^()]{1,9}\))?")
_FIGURE_OR_CATEGORY = re.compile(r"[\d.,]+|[A-Z]+_[A-Z]+")
_PRINTED_ROW = re.compile(r"\s*\d[\d.,]*\s+\d")
_RULER = re.compile(r"\s*-{2,}(?: +-{2,}){2,}\s*")


class TextRow(NamedTuple):
    """A row's line number in the file, and its cells."""

    line: int
    cells: list[str]


class RowBlock(NamedTuple):
    """Many rows at once: their line numbers, and the text of some columns by position."""

    lines: np.ndarray
    columns: dict[int, pa.Array]


class Ruler:
    """The dashes under the titles of a printed table, which show where its columns lie."""

    def __init__(self, line: str) -> None:
        self.starts = [dashes.start() for dashes in re.finditer("-+", line)]

    @classmethod
    def of(cls, line: str) -> "Ruler | None":
        return cls(line) if _RULER.fullmatch(line) else None

    def cells(self, line: str) -> list[str] | None:
        """Cut a line into cells at the runs of dashes. Return None if it is not aligned to them."""
        line = line.rstrip()
        cuts = self.starts[1:]
        if len(line) <= cuts[-1] or any(line[cut - 1].strip() for cut in cuts):
            return None
        spans = zip([0, *cuts], [*cuts, None], strict=True)
        return [line[start:end].strip() for start, end in spans]


class Header(NamedTuple):
    """A recognised header. ``separator`` is a character, or the ruler of a printed table."""

    layout: Layout
    titles: list[str]
    separator: str | Ruler


def find_header(line: str, line_before: str, layouts: Sequence[Layout]) -> Header | None:
    """Recognise a header: ``line`` itself, or ``line_before`` if ``line`` is a ruler under it."""
    for titles, separator in _possible_titles(line, line_before):
        keys = {title_key(split_title(title)[0]) for title in titles}
        if "gpu" in keys:  # no profiler writes that title, so this is a user's own table
            continue
        for layout in layouts:
            if layout.matches(keys):
                return Header(layout, titles, separator)
    return None


def _possible_titles(line: str, line_before: str) -> Iterator[tuple[list[str], str | Ruler]]:
    if ruler := Ruler.of(line):
        above = line_before.lstrip("\ufeff").strip()
        for titles in (re.split(r"\s{2,}", above), _SPACED_TITLE.findall(above)):
            if len(titles) == len(ruler.starts):
                yield titles, ruler
    for separator in SEPARATORS:
        if line.count(separator) >= 2:
            yield split_line(line.lstrip("\ufeff"), separator), separator


def has_number(cells: list[str]) -> bool:
    """Return whether a row holds data, as opposed to titles or units.

    The first cell is ignored, since some scripts put a number in front of every line.
    """
    return any(cell[:1].isdigit() for cell in cells[1:])


class Scanner:
    """Reads a file once, and yields each table of a known layout that it finds."""

    def __init__(self, text: TextIO, layouts: Sequence[Layout], export: Export) -> None:
        self._text = text
        self._layouts = layouts
        self._export = export
        self._unread_lines = lines_of(text, export.path)
        self._read_ahead = io.StringIO()
        self._line_number = 0
        self._line_before = ""
        self._header: Header | None = None  # of the table that is being read
        self._next_header: Header | None = None

    def tables(self) -> Iterator[tuple[Header, Iterator[TextRow]]]:
        """Yield each table's header and rows. Consume the rows before asking for the next table."""
        while True:
            while self._next_header is None:
                line = self._next_line()
                if not line:
                    return
                if not self._begins_table(line):
                    self._skip(line)
            header = self._header = self._next_header
            self._next_header = None
            yield header, self._rows(header)

    def next_block(self, positions: Sequence[int], numeric: int, padding: int) -> RowBlock | None:
        """Parse the next 4 MiB of the table with Arrow, and return the columns at ``positions``.

        Return None, and consume nothing, unless every line is a whole row with a number in the
        column ``numeric``. A line that ends in the separator first gets ``padding`` empty cells.
        """
        header = self._header
        if header is None or isinstance(header.separator, Ruler):
            return None
        text = self._read_ahead.read()
        text += self._text.read(max(0, _BLOCK_CHARACTERS - len(text)))
        if not text.endswith("\n"):
            text += next(self._unread_lines, "")
        separator = header.separator
        padded = (
            text.replace(separator + "\n", separator * (1 + padding) + "\n") if padding else text
        )
        columns = _parse_block(padded, separator, len(header.titles), positions)
        if columns is None or not _all_start_with_digits(columns[numeric]):
            self._read_ahead = io.StringIO(text)
            return None
        first = self._line_number + 1
        self._line_number += len(columns[numeric])
        return RowBlock(np.arange(first, self._line_number + 1), columns)

    def _next_line(self) -> str:
        self._line_number += 1
        return plain_text(self._read_ahead.readline() or next(self._unread_lines, ""))

    def _rows(self, header: Header) -> Iterator[TextRow]:
        if isinstance(header.separator, Ruler):
            yield from self._printed_rows(header.separator)
        else:
            yield from self._delimited_rows(header.separator, len(header.titles))
        self._header = None

    def _printed_rows(self, ruler: Ruler) -> Iterator[TextRow]:
        """Yield the lines that start with numbers, skipping others, until the next table begins."""
        while line := self._next_line():
            if _PRINTED_ROW.match(line):
                yield TextRow(self._line_number, ruler.cells(line) or self._by_words(line, ruler))
            elif self._begins_table(line):
                break
            else:
                self._skip(line)
                if Ruler.of(line):  # another table begins, of a kind that is not read
                    break

    def _by_words(self, line: str, ruler: Ruler) -> list[str]:
        """Split a misaligned row at its spaces, which is safe if only its last cell is text."""
        *figures, name = line.strip().split(maxsplit=len(ruler.starts) - 1)
        is_short = len(figures) + 1 < len(ruler.starts)
        if is_short or (all(map(_FIGURE_OR_CATEGORY.fullmatch, figures)) and not name[0].isdigit()):
            return [*figures, name]
        raise InputError(
            f"{self._export.path}, line {self._line_number}: the row is not in line with the "
            "dashes under its titles, so its columns cannot be told apart. Copy the text with all "
            "its spaces, or give `--format csv` to `nsys stats`."
        )

    def _delimited_rows(self, separator: str, width: int) -> Iterator[TextRow]:
        has_data = False
        while line := self._next_line():
            cells = [] if line.startswith(_LOG_STARTS) else split_line(line, separator)
            is_wide = 2 * len(cells) > width
            if has_number(cells):
                if is_wide or not line.endswith("\n"):
                    has_data = True
                    yield TextRow(self._line_number, cells)
                else:
                    self._skip(line)
            elif self._begins_table(line):
                break
            elif not has_data and is_wide and 0 < max(map(len, cells)) < _LONGEST_UNIT:
                yield TextRow(self._line_number, cells)  # the units
            else:
                self._skip(line)
                if sum(map(bool, cells)) >= _FEWEST_TITLES:
                    break

    def _begins_table(self, line: str) -> bool:
        self._next_header = find_header(line, self._line_before, self._layouts)
        return self._next_header is not None

    def _skip(self, line: str) -> None:
        if not line.isspace():
            self._line_before = line
        note_error(line, self._export)
        if line.strip(SEPARATORS + ' "\n'):
            self._export.skipped["lines outside a table of kernels"] += 1


def note_error(line: str, export: Export) -> None:
    """Record a warning if this line is an error message of the profiler."""
    if _ERROR.match(line):
        wording = "the profiler reported an error, so launches may be missing: {said:.160}"
        export.note("profiler-error", wording, "warning", said=line.strip().strip(",;"))


def _parse_block(
    text: str, separator: str, width: int, positions: Sequence[int]
) -> dict[int, pa.Array] | None:
    """Parse CSV with Arrow. Return None if it might split a line otherwise than ``split_line``."""
    if "\x1b" in text or not text.endswith("\n"):
        return None
    wanted = {str(column): pa.string() for column in (0, *positions)}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            pyarrow.csv.ReadOptions(
                column_names=[str(column) for column in range(width)],
                use_threads=False,
                block_size=4 * _BLOCK_CHARACTERS,
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(include_columns=list(wanted), column_types=wanted),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != text.count("\n"):  # a blank line, or a quote that never closes
        return None
    has_log_line = any(_any_starts_with(table["0"], start) for start in _LOG_STARTS)
    # Arrow does not see a quote that follows a space as a quote.
    if has_log_line or any(_any_starts_with(cells, ' "') for cells in table.columns):
        return None
    return {column: table[str(column)].combine_chunks() for column in positions}


def _any_starts_with(cells: pa.Array, start: str) -> bool:
    return pc.any(pc.starts_with(cells, start)).as_py()


def _all_start_with_digits(cells: pa.Array) -> bool:
    return pc.all(pc.ascii_is_decimal(pc.utf8_slice_codeunits(cells, 0, 1))).as_py()
