"""The cells of a text file, with any separator, or lined up with spaces."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.data.readers.files import lines_of, open_text
from evalkit.data.readers.header import (
    HEAD_LINES,
    Header,
    Recognise,
    find_header,
    holds_only_titles,
    is_number,
    refuse_numbers_as_titles,
)
from evalkit.data.readers.separators import SEPARATORS, split_line
from evalkit.data.readers.titles import holds_times, titles_meaning
from evalkit.spec.data import DataSpec

MAX_COLUMNS = 20_000
_SPACE = " "
_GAP = "  "  # two or more spaces, between cells that may each hold single ones
_LONGEST_HEAD_LINE = 2**17  # characters of each line that choose the separator
_LINES_AT_ONCE = 256


@dataclass(frozen=True)
class TextTable:
    """Cells under their line numbers, with the header first, and the lines above that."""

    cells: pd.DataFrame
    separator: str
    preamble: list[str]


@dataclass(frozen=True)
class _Layout:
    """The first lines, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    header: Header

    @classmethod
    def of(cls, head: list[str], separator: str, recognise: Recognise) -> "_Layout":
        rows = [_cells_of(line[:_LONGEST_HEAD_LINE], separator) for line in head]
        header = find_header(rows, recognise)
        if separator in (_SPACE, _GAP) and _has_row_numbers(rows[header.at :]):
            rows[header.at].insert(0, "")
        return cls(separator, rows, header)

    def fit(self) -> tuple[bool, int, float, int]:
        """A key that is greatest for the likeliest separator. Spaces are the last resort."""
        widths = [len(row) for row in self.rows[self.header.at :] if row]
        regular = widths.count(len(self.rows[self.header.at])) / max(len(widths), 1)
        delimited = self.header.titles > 1 and self.separator not in (_SPACE, _GAP)
        # Splitting "Kernel Name" at its space finds a title to recognise, but no table.
        recognised = self.header.recognised if delimited or regular > 0.5 else 0
        return delimited, recognised, regular, self.header.titles

    def first_stray_line(self, recognise: Recognise) -> int | None:
        """Return a line that shows the text to be no table, as with a log. Else return None."""
        header, *body = self.rows[self.header.at :]
        rows = dict(enumerate(body, self.header.at + 2))
        if len(header) < 2:  # one column can only be a table of times
            is_titled = any(map(recognise, header))
            strays = [at for at, row in rows.items() if any(row) and not is_number(row[0])]
            return strays[0] if strays and not is_titled else None
        widths = {at: len(row) for at, row in rows.items() if len(row) > 1}
        strays = [at for at, width in widths.items() if width != len(header)]
        if 2 * len(strays) <= len(widths):
            return None
        overflows = self.separator in (_SPACE, _GAP) and max(widths.values()) > len(header)
        return strays[0] if overflows or not self.header.recognised else None


def read_text_table(path: Path, recognise: Recognise, spec: DataSpec) -> TextTable:
    """The table in a text file."""
    with open_text(path, spec.encoding) as text:
        head = list(islice(lines_of(text, path), HEAD_LINES))
    _refuse_other_content(path, head)
    separators = [spec.separator] if spec.separator else [*SEPARATORS, _SPACE, _GAP]
    layout = max((_Layout.of(head, one, recognise) for one in separators), key=_Layout.fit)
    skipped = layout.header.at
    titles = layout.rows[skipped] if len(layout.rows[skipped]) > 1 else head[skipped].split()
    refuse_numbers_as_titles(titles, recognise, path, skipped + 1)
    if stray := layout.first_stray_line(recognise):
        raise InputError(
            f"{path}, line {stray}: no header lines up with this line, so the file is not a table, "
            "nor is it an export that evalkit knows. Record a trace with a profiler, such as "
            "PyTorch's or nsys, or save the times as CSV with a header."
        )
    with open_text(path, spec.encoding) as text:
        _refuse_several_tables(lines_of(text, path), path, layout, recognise)
    width = max(map(len, layout.rows[skipped:])) + 1  # one more shows a row that is too wide
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path}: has more than {MAX_COLUMNS:,} columns. Give a row for each measurement."
        )
    with open_text(path, spec.encoding, progress=True) as text:
        cells = _parsed(_table_lines(text, path, layout), path, layout, width)
    cells.index = pd.Index(np.arange(len(cells)) + skipped + 1)
    return TextTable(cells, layout.separator, [line.strip() for line in head[:skipped]])


def too_wide(path: Path | str, line: int) -> InputError:
    """The error for a row with more cells than the header."""
    return InputError(
        f"{path}, line {line}: the row has more cells than the header. Quote any name or number "
        "that holds the separator, or set `separator` in the spec's `data`."
    )


def no_table(path: Path) -> InputError:
    """The error for a file with nothing in it."""
    return InputError(
        f"{path}: is empty. Give a table with a header and a row for each measurement."
    )


def _refuse_other_content(path: Path, head: list[str]) -> None:
    if any("\0" in line for line in head):
        raise InputError(f"{path}: is not text. Give CSV, .xlsx, Parquet or a profiler's export.")
    if not any(line.strip() for line in head):
        raise no_table(path)
    if re.match(r'\s*(\{\s*"|\[\s*\{)', "".join(head[:3])):
        raise InputError(
            f"{path}: is JSON, but not from a profiler, tuner or benchmark that evalkit knows. "
            "Save the table as CSV."
        )
    if path.suffix.lower() == ".json":
        raise InputError(
            f'{path}: is not JSON: it starts with "{head[0].strip()[:20]}". '
            "Remove what is before the {."
        )


def _refuse_several_tables(
    lines: Iterator[str], path: Path, layout: _Layout, recognise: Recognise
) -> None:
    """Refuse a file with a second, different header. One above is ignored if it has no times."""
    header = [cell for cell in layout.rows[layout.header.at] if cell]
    starts = {layout.header.at + 1}
    for number, row, below in _rows_after_breaks(lines, layout.separator):
        if not holds_only_titles(row) or [cell for cell in row if cell] == header:
            continue
        if number <= layout.header.at:
            is_header = any(map(holds_times, row)) or bool(titles_meaning("time_s", row))
        else:
            is_ruled = "---" in "".join(below)
            is_wider = any(row[len(layout.rows[layout.header.at]) :])
            is_header = is_ruled or is_wider or any(map(recognise, filter(None, row)))
        if is_header and len(below) == len(row) and not holds_only_titles(below):
            starts.add(number)
    if len(starts) > 1:
        how_many = "two" if len(starts) == 2 else len(starts)
        raise InputError(
            f"{path}: has {how_many} tables, which start at line "
            f"{listing(sorted(starts)[:-1])} and line {max(starts)}. Keep the one with the times, "
            "or save each in a file of its own."
        )


def _rows_after_breaks(
    lines: Iterator[str], separator: str
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield the number and cells of each line that follows a blank line or a heading.

    The cells of the next line come with them.
    """
    padding = f"{separator} \t\r\n"
    is_spaced = separator in (_SPACE, _GAP)
    after_break = True
    for number, (line, below) in enumerate(pairwise(lines), 1):
        text = line.strip(padding)
        is_break = not text or text.startswith("# ") or not (is_spaced or separator in text)
        if after_break and not is_break:
            yield number, _cells_of(line, separator), _cells_of(below, separator)
        after_break = is_break


def _cells_of(line: str, separator: str) -> list[str]:
    if separator == _GAP:
        return re.split(r"\s{2,}|\t", line.strip()) if line.strip() else []
    if separator != _SPACE:
        return split_line(line, separator)
    cells: list[str] = []
    for word in split_line(line.strip(), _SPACE):
        if cells and re.fullmatch(r"\(\D*\)|\[\D*\]", word):  # the unit of "Min (sec)"
            cells[-1] += f" {word}"
        else:
            cells.append(word)
    return cells


def _has_row_numbers(rows: list[list[str]]) -> bool:
    """Whether the rows start with a number that has no title, as pandas and Triton print them."""
    header, *body = rows
    body = [row for row in body[:3] if row]
    return bool(body) and all(len(row) == len(header) + 1 and row[0].isdecimal() for row in body)


def _table_lines(text: TextIO, path: Path, layout: _Layout) -> Iterator[str]:
    """The lines from the header on. Cells that spaces line up are given tabs between them."""
    lines = islice(lines_of(text, path), layout.header.at, None)
    if layout.separator not in (_SPACE, _GAP):
        yield from lines
        return
    next(lines)
    yield "\t".join(layout.rows[layout.header.at]) + "\n"
    for line in lines:
        yield "\t".join(_cells_of(line, layout.separator)) + "\n"


class _Stream(io.TextIOBase):
    """Lines as the file that pandas wants."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines = lines

    def read(self, size: Any = None) -> str:
        return "".join(islice(self.lines, _LINES_AT_ONCE))


def _parsed(lines: Iterator[str], path: Path, layout: _Layout, width: int) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            return pd.read_csv(
                _Stream(lines),
                sep="\t" if layout.separator in (_SPACE, _GAP) else layout.separator,
                names=range(width),
                dtype="str",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        raise _unparsed(path, str(error), layout.header.at) from None


def _unparsed(path: Path, said: str, skipped: int) -> InputError:
    """pandas gives the place of a fault only in its message."""
    if found := re.search(r"fields in line (\d+)", said):
        return too_wide(path, int(found[1]) + skipped)
    if found := re.search(r"inside string starting at row (\d+)", said):
        line = int(found[1]) + skipped + 1
        return InputError(f"{path}, line {line}: a quote opens and never closes. Close it.")
    return InputError(f"{path}: cannot be read as a table: {said.strip()}")
