"""Find the table in a text file or a worksheet: its separator, its header and its rows.

People put titles and notes above a table, and totals, comments and repeated headers inside it. All
of these are left out here. The cells stay text, and each row keeps its line number for messages.
"""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Self, TextIO

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.text import unprotect
from evalkit.data.findings import Finding
from evalkit.data.readers.files import SEPARATORS, lines_of, open_text, split_line
from evalkit.data.readers.quantities import MISSING, is_quantity, split_unit, title_unit
from evalkit.data.readers.titles import is_time_title, split_title, titles_for

HEAD_LINES = 200  # the header must be among this many first lines
MAX_COLUMNS = 20_000

_SPACE = " "
_GAP = "  "  # two or more spaces, between cells that may themselves hold single spaces
_MAX_SAMPLED_LINE = 2**17  # characters of each line that are used to choose the separator
_LINES_PER_READ = 256
_NEVER_A_KERNEL = r"(?:grand )?totals?:?|geomean"
_TOTAL = rf"{_NEVER_A_KERNEL}|sum|average|mean"
_MARKDOWN_RULE = ":?[-=]{3,}:?"
_MAX_TOTAL_ROWS = 5
_TITLES_COMPARED = 3  # a row that starts with this many of the header's titles repeats it

TitleTest = Callable[[str], bool]
"""Tells whether the caller expects a column with this title. It is used to find the header."""


@dataclass(frozen=True)
class Layout:
    """The first rows of a file, as one separator splits them, and which of them is the header.

    Attributes
    ----------
    header_at : int
        The header's position in ``rows``.
    n_titles, n_known : int
        How many titles the header has, and how many of them the caller expects.
    """

    rows: list[list[str]]
    header_at: int
    n_titles: int
    n_known: int
    separator: str = ""

    @classmethod
    def find(cls, rows: list[list[str]], is_known: TitleTest, separator: str = "") -> Self:
        """Take as the header the first row with the most known titles, and then the most titles."""
        titles = [{cell.strip() for cell in row if _is_title(cell)} for row in rows]
        titles = [some if len(some) > 1 else set() for some in titles]
        known = [sum(map(is_known, some)) for some in titles]
        candidates = [
            at
            for at, row in enumerate(rows)
            if at == 0 or len(titles[at]) > len(titles[at - 1]) or not _is_row_of_units(row)
        ]
        best = max(candidates, key=lambda at: (known[at], len(titles[at])))
        if separator in (_SPACE, _GAP) and _has_row_numbers(rows[best:]):
            rows[best].insert(0, "")
        return cls(rows, best, len(titles[best]), known[best], separator)

    @property
    def header(self) -> list[str]:
        return self.rows[self.header_at]

    @property
    def is_spaced(self) -> bool:
        return self.separator in (_SPACE, _GAP)

    def likelihood(self) -> tuple[bool, int, float, int]:
        """Make a sort key that is greatest for the likeliest separator. Spaces come last."""
        widths = [len(row) for row in self.rows[self.header_at :] if row]
        share_regular = widths.count(len(self.header)) / max(len(widths), 1)
        is_delimited = self.n_titles > 1 and not self.is_spaced
        # Splitting "Kernel Name" at its space gives a known title, but the rows do not line up.
        n_known = self.n_known if is_delimited or share_regular > 0.5 else 0
        return is_delimited, n_known, share_regular, self.n_titles

    def split(self, line: str) -> list[str]:
        return _split(line, self.separator)


def read_text_table(
    path: Path, is_known: TitleTest, separator: str | None, encoding: str | None
) -> tuple[pd.DataFrame, str, list[str]]:
    """Read a text file's cells, from its header down, indexed by line number.

    Return the cells, the separator that was given or found, and the lines above the header.
    """
    with open_text(path, encoding) as text:
        head = list(islice(lines_of(text, path), HEAD_LINES))
    _check_is_plain_text(head, path)
    layouts = (
        Layout.find([_split(line[:_MAX_SAMPLED_LINE], one) for line in head], is_known, one)
        for one in ([separator] if separator else [*SEPARATORS, _SPACE, _GAP])
    )
    layout = max(layouts, key=Layout.likelihood)
    _check_has_header(layout, head, is_known, path)
    _check_is_table(layout, is_known, path)
    with open_text(path, encoding) as text:
        _check_is_one_table(layout, lines_of(text, path), is_known, path)
    with open_text(path, encoding, progress=True) as text:
        cells = _parse(text, layout, path)
    return cells, layout.separator, [line.strip() for line in head[: layout.header_at]]


def empty_file_error(path: Path) -> InputError:
    return InputError(
        f"{path}: is empty. Give a table with a header and a row for each measurement."
    )


def no_header_error(path: Path | str, line: int, number: str) -> InputError:
    return InputError(
        f'{path}, line {line}: the table has no header: its first row holds "{number}". '
        "Add a line of titles above it, with the unit in the time's, such as `Time (ms)`."
    )


def _too_wide_error(path: Path, line: int) -> InputError:
    return InputError(
        f"{path}, line {line}: the row has more cells than the header. Quote any name or number "
        "that holds the separator, or set `separator` in the spec's `data`."
    )


def _split(line: str, separator: str) -> list[str]:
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


def _is_title(cell: str) -> bool:
    has_letter = re.search(r"[^\W\d]", cell)
    return bool(has_letter) and not re.match(r"\s*[+-]?[\d.]", cell)


def _is_row_of_units(row: Iterable[str]) -> bool:
    """Whether a row gives the units of the titles above it, as ``,ms,(MB)`` does."""
    units = [cell.strip(" ()[]") for cell in row]
    return any(units) and all(unit.lower() in MISSING or title_unit(unit) for unit in units)


def _is_row_of_titles(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    is_text = all(_is_title(cell) and cell.lower() not in MISSING for cell in cells)
    return len(cells) > 1 and is_text and not _is_row_of_units(cells)


def _has_row_numbers(rows: list[list[str]]) -> bool:
    """Whether the rows start with a number that has no title, as pandas and Triton print them."""
    header, *body = rows
    body = [row for row in body[:3] if row]
    return bool(body) and all(len(row) == len(header) + 1 and row[0].isdecimal() for row in body)


def _check_is_plain_text(head: list[str], path: Path) -> None:
    if any("\0" in line for line in head):
        raise InputError(
            f"{path}: is not text. Give CSV, .xlsx, Parquet or a profiler's export. For UTF-16 "
            "without a byte order mark, set `encoding: utf-16-le` in the spec's `data`."
        )
    if not any(line.strip() for line in head):
        raise empty_file_error(path)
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


def _check_has_header(layout: Layout, head: list[str], is_known: TitleTest, path: Path) -> None:
    """Refuse a header that has a measurement in it, such as 0.04ms, and no known title."""
    row = layout.header if len(layout.header) > 1 else head[layout.header_at].split()
    numbers = [cell for cell in row if is_quantity(cell)]
    measurements = [cell for cell in numbers if not cell.isdecimal()]
    words = [cell for cell in row if cell and cell not in numbers]
    has_known = any(is_known(cell) for cell in row if cell in words or not split_unit(cell)[1])
    if numbers and (measurements or not words) and not has_known:
        raise no_header_error(path, layout.header_at + 1, (measurements or numbers)[0])


def _check_is_table(layout: Layout, is_known: TitleTest, path: Path) -> None:
    """Refuse text, such as a log, in which most lines do not line up with the best header."""
    width = len(layout.header)
    rows = dict(enumerate(layout.rows[layout.header_at + 1 :], layout.header_at + 2))
    if width < 2:  # a single column is a table only if it holds numbers
        strays = [line for line, row in rows.items() if any(row) and not is_quantity(row[0])]
        is_table = not strays or any(map(is_known, layout.header))
    else:
        widths = {line: len(row) for line, row in rows.items() if len(row) > 1}
        strays = [line for line in widths if widths[line] != width]
        overflows = layout.is_spaced and any(widths[line] > width for line in strays)
        is_table = 2 * len(strays) <= len(widths) or (layout.n_known > 0 and not overflows)
    if not is_table:
        raise InputError(
            f"{path}, line {strays[0]}: no header lines up with this line, so the file is not a "
            "table, nor is it an export that evalkit knows. Record a trace with a profiler, such "
            "as PyTorch's or nsys, or save the times as CSV with a header."
        )


def _check_is_one_table(
    layout: Layout, lines: Iterator[str], is_known: TitleTest, path: Path
) -> None:
    """Refuse a file with a second, different header. A table above is ignored if it has no time."""
    titles = list(filter(None, layout.header))
    starts = [layout.header_at + 1]
    for number, row, next_row in _rows_after_breaks(lines, layout):
        if not _is_row_of_titles(row) or list(filter(None, row)) == titles:
            continue
        if number <= layout.header_at:
            is_header = any(map(is_time_title, row)) or bool(titles_for("time_s", row))
        else:
            is_ruled = "---" in "".join(next_row)
            is_wider = any(row[len(layout.header) :])
            is_header = is_ruled or is_wider or any(map(is_known, filter(None, row)))
        if is_header and len(next_row) == len(row) and not _is_row_of_titles(next_row):
            starts.append(number)
    *earlier, last = sorted(set(starts))
    if earlier:
        how_many = "two" if len(earlier) == 1 else len(earlier) + 1
        raise InputError(
            f"{path}: has {how_many} tables, which start at line {listing(earlier)} and line "
            f"{last}. Keep the one with the times, or save each in a file of its own."
        )


def _rows_after_breaks(
    lines: Iterator[str], layout: Layout
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each line after a blank line or a heading: its number, its cells and the next's."""
    separator = layout.separator
    padding = f"{separator} \t\r\n"
    is_spaced = layout.is_spaced
    is_after_break = True
    for number, (line, next_line) in enumerate(pairwise(lines), 1):
        text = line.strip(padding)
        is_break = not text or text.startswith("# ") or not (is_spaced or separator in text)
        if is_after_break and not is_break:
            yield number, layout.split(line), layout.split(next_line)
        is_after_break = is_break


class _LineStream(io.TextIOBase):
    """Present an iterator of lines as the file object that ``pandas.read_csv`` needs."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines = lines

    def read(self, size: Any = None) -> str:
        return "".join(islice(self.lines, _LINES_PER_READ))


def _table_lines(text: TextIO, layout: Layout, path: Path) -> Iterator[str]:
    """Yield the lines from the header on. Cells lined up with spaces get tabs between them."""
    lines = islice(lines_of(text, path), layout.header_at, None)
    if not layout.is_spaced:
        yield from lines
        return
    next(lines)
    yield "\t".join(layout.header) + "\n"
    for line in lines:
        yield "\t".join(layout.split(line)) + "\n"


def _parse(text: TextIO, layout: Layout, path: Path) -> pd.DataFrame:
    skipped = layout.header_at
    width = max(map(len, layout.rows[skipped:])) + 1  # the spare column shows a row that overflows
    if width > MAX_COLUMNS:
        raise InputError(
            f"{path}: has more than {MAX_COLUMNS:,} columns. Give a row for each measurement."
        )
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                _LineStream(_table_lines(text, layout, path)),
                sep="\t" if layout.is_spaced else layout.separator,
                names=range(width),
                dtype="str",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except pd.errors.ParserError as error:
        message = str(error).strip()  # pandas gives the line only in its message
        if found := re.search(r"fields in line (\d+)", message):
            raise _too_wide_error(path, int(found[1]) + skipped) from None
        if found := re.search(r"inside string starting at row (\d+)", message):
            place = f"{path}, line {int(found[1]) + skipped + 1}"
            raise InputError(f"{place}: a quote opens and never closes. Close it.") from None
        raise InputError(f"{path}: cannot be read as a table: {message}") from None
    return cells.set_axis(np.arange(len(cells)) + skipped + 1)


def clean_table(raw: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, list[Finding]]:
    """Make the first row the titles, and drop blank rows, notes, totals and repeated headers."""
    raw = pd.DataFrame({at: column.fillna("").str.strip() for at, column in raw.items()})
    header = raw.iloc[0]
    body = raw.iloc[1:]
    titles = [" ".join(str(unprotect(title)).lstrip("\ufeff#").split()) for title in header]
    titled = [at for at, title in enumerate(titles) if title]
    if not titled:
        raise InputError(f"{path}: has no header. Put the names of the columns above the rows.")

    is_filled = body != ""
    is_note = _find_notes(body, is_filled, titled)
    compared = titled[:_TITLES_COMPARED]
    is_header = (body.iloc[:, compared] == header.iloc[compared]).all(axis=1)
    starts_ruled = body.iloc[:, titled[0]].str.fullmatch(_MARKDOWN_RULE)
    is_rule = starts_ruled & body.iloc[:, titled[-1]].str.fullmatch(_MARKDOWN_RULE)
    keep = is_filled.any(axis=1) & ~(is_note | is_header | is_rule)
    overflows = keep & is_filled.iloc[:, titled[-1] + 1 :].any(axis=1)
    if overflows.any():
        raise _too_wide_error(path, overflows.idxmax())

    cells = body.loc[keep].iloc[:, titled].set_axis([titles[at] for at in titled], axis=1)
    cells = drop_duplicate_columns(_move_units_into_titles(cells), path)
    _check_markdown_tables_differ(cells, is_rule, path)
    cells = pd.DataFrame({title: _normalise_text(column) for title, column in cells.items()})
    if not is_note.any():
        return cells, []
    wording = "{path}: skipped as notes or totals: line {lines:6}."
    return cells, [Finding.of("skipped-rows", wording, path=path, lines=body.index[is_note])]


def drop_duplicate_columns(cells: pd.DataFrame, path: Path | str) -> pd.DataFrame:
    """Keep one copy of a repeated column, and refuse different columns that share a title."""
    for title in cells.columns[cells.columns.duplicated()]:
        first, *others = (column for _, column in cells[title].items())
        if not all(map(first.equals, others)):
            raise InputError(f'{path}: two different columns are called "{title}". Rename one.')
    return cells.loc[:, ~cells.columns.duplicated()]


def _find_notes(body: pd.DataFrame, is_filled: pd.DataFrame, titled: list[int]) -> pd.Series:
    """Mark the rows that are comments, totals, or a single cell at the left."""
    if len(titled) == 1:
        return pd.Series(False, index=body.index)
    first = body.iloc[:, titled[0]]
    is_comment = first.str.match("# ")
    is_total = first.str.fullmatch(_TOTAL, case=False) & _unlike_data(body, is_filled, titled[0])
    is_lone = (is_filled.sum(axis=1) == 1) & is_filled.iloc[:, : titled[0] + 1].any(axis=1)
    if len(body) and _is_row_of_units(body.iloc[0]):
        is_lone.iloc[0] = False
    return is_comment | is_total | is_lone


def _unlike_data(body: pd.DataFrame, is_filled: pd.DataFrame, first: int) -> pd.Series:
    """Mark the rows in which a first cell such as ``sum`` is a total, and not a kernel's name.

    A total puts a word in a first column of numbers, or leaves blank a text column that is
    otherwise full, such as the GPU. If the first column is the only text, the word alone decides.
    """
    n_rows = is_filled.any(axis=1).sum()
    if 2 * body.iloc[:, first].str.fullmatch(r"[\d.,]+").sum() > n_rows:
        return pd.Series(True, index=body.index)
    texts = [at for at in body if body[at].head().str.match(r"[^\W\d]").any()]
    if texts == [first]:
        return body.iloc[:, first].str.fullmatch(_NEVER_A_KERNEL, case=False)
    full = [at for at in texts if is_filled[at].sum() >= n_rows - _MAX_TOTAL_ROWS]
    return ~is_filled[full].all(axis=1)


def _move_units_into_titles(cells: pd.DataFrame) -> pd.DataFrame:
    """If the first row holds only units, add each to its title and drop the row."""
    if cells.empty or not _is_row_of_units(cells.iloc[0]):
        return cells
    units = [cell.strip("()[]") for cell in cells.iloc[0]]
    titles = [
        f"{title} ({unit})" if title_unit(unit) and split_title(title)[1] != unit else title
        for title, unit in zip(cells.columns, units, strict=True)
    ]
    return cells.iloc[1:].set_axis(titles, axis=1)


def _check_markdown_tables_differ(cells: pd.DataFrame, is_rule: pd.Series, path: Path) -> None:
    """Refuse Markdown tables that have the same header and list the same workloads.

    Their headings usually name different GPUs or precisions, so their rows are not repeats.
    """
    rules = is_rule.index[is_rule]
    if len(rules) < 2:
        return
    labels = [
        column
        for title, column in cells.items()
        if not is_time_title(title) and not column.str.fullmatch(r"[\d,]*\.\d+\D*").any()
    ]
    table_of_row = is_rule.cumsum()[cells.index]
    if labels and table_of_row.groupby(labels).nunique().max() > 1:
        raise InputError(
            f"{path}: the tables that start at line {listing(rules - 1)} list the same workloads. "
            "Join them, with a column for what differs, such as `gpu` or `precision`."
        )


def _normalise_text(column: pd.Series) -> pd.Series:
    """Undo evalkit's spreadsheet escaping, normalise the text, and make empty cells missing."""
    is_escaped = column.str.startswith("'")
    if is_escaped.any():
        column = column.mask(is_escaped, column[is_escaped].map(unprotect))
    if column.str.contains("\x1b", regex=False).any():  # a terminal's colour codes
        column = column.str.replace("\x1b\\[[0-9;]*m", "", regex=True)
    is_unicode = ~column.str.isascii()
    if is_unicode.any():  # macOS stores accents apart, and web pages bring no-break spaces
        composed = column[is_unicode].str.normalize("NFC").str.replace("\u00a0", " ")
        column = column.mask(is_unicode, composed)
    return column.mask(column == "")
