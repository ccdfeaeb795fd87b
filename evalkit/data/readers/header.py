"""Finding a table's header among the lines that people put above it."""

import re
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from evalkit._support.errors import InputError
from evalkit.data.readers.numbers import MARKS, MISSING, split_unit, to_number
from evalkit.data.readers.units import parse_unit, title_unit

HEAD_LINES = 200  # the header is looked for in this many

Recognise = Callable[[str], bool]


class Header(NamedTuple):
    """The row of titles: its position, how many titles it has, and how many are recognised."""

    at: int
    titles: int
    recognised: int


def find_header(rows: list[list[str]], recognise: Recognise) -> Header:
    """The first row with the most titles that ``recognise`` accepts, and then the most titles."""
    headers = [_as_header(at, row, recognise) for at, row in enumerate(rows)]
    candidates = headers[:1] + [
        header
        for above, header in pairwise(headers)
        if header.titles > above.titles or not holds_only_units(rows[header.at])
    ]
    return max(candidates, key=lambda header: (header.recognised, header.titles))


def holds_only_units(row: Iterable[str]) -> bool:
    """Whether a row gives the units of the titles above it, as ``,ms,(MB)`` does."""
    units = [cell.strip(" ()[]") for cell in row]
    return any(units) and all(unit.lower() in MISSING or title_unit(unit) for unit in units)


def _as_header(at: int, row: list[str], recognise: Recognise) -> Header:
    titles = {cell.strip() for cell in row if _is_title(cell)}
    if len(titles) < 2:
        return Header(at, 0, 0)
    return Header(at, len(titles), sum(map(recognise, titles)))


def _is_title(cell: str) -> bool:
    has_letter = re.search(r"[^\W\d]", cell)
    return bool(has_letter) and not re.match(r"\s*[+-]?[\d.]", cell)


def refuse_numbers_as_titles(row: list[str], recognise: Recognise, path: Path, line: int) -> None:
    """Refuse a first row that holds a measurement, such as 0.04ms, and no recognised title."""
    numbers = [cell for cell in row if is_number(cell)]
    measured = [cell for cell in numbers if not cell.isdecimal()]
    words = [cell for cell in row if cell and cell not in numbers]
    is_recognised = any(recognise(cell) for cell in row if cell in words or not split_unit(cell)[1])
    if numbers and (measured or not words) and not is_recognised:
        raise no_header(path, line, (measured or numbers)[0])


def no_header(path: Path | str, line: int, number: str) -> InputError:
    """Make the error for a table that starts with its first measurement."""
    return InputError(
        f'{path}, line {line}: the table has no header: its first row holds "{number}". '
        "Add a line of titles above it, with the unit in the time's, such as `Time (ms)`."
    )


def holds_only_titles(row: list[str]) -> bool:
    """Whether a row has several cells, and all could be titles."""
    cells = [cell for cell in row if cell]
    is_text = all(_is_title(cell) and cell.lower() not in MISSING for cell in cells)
    return len(cells) > 1 and is_text and not holds_only_units(cells)


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with or without a unit."""
    text, unit = split_unit(cell)
    is_quantity = not unit or parse_unit(unit) is not None
    return is_quantity and any(to_number(text, mark) is not None for mark in MARKS)
