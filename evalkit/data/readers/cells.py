"""The columns of a sheet as numbers, in one decimal mark for the whole file."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit.data.readers.numbers import (
    MARKS,
    MISSING,
    AmbiguousNumber,
    decimal_mark,
    marks_shown,
    plain_numbers,
    read_number,
    split_unit,
    to_number,
)
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import is_bookkeeping, names_work
from evalkit.data.readers.units import Unit, is_time_unit, parse_unit, squeezed
from evalkit.hardware.precisions import is_precision

_SAMPLE = 2000  # cells of a column that are asked for its decimal mark
_DOTTED_ANYWHERE = ("computecapability", "cc", "version", "cuda", "driver")  # 8.9 in every locale
_NO_SIGN_OF_LOCALE = (*_DOTTED_ANYWHERE, "config", "shape", "kernel")
_BOOLEANS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
_MARK_NAMES = {".": "point", ",": "comma"}


class Cells:
    """A sheet's columns as numbers.

    ``decimal`` is the spec's mark. Without it, a column's own cells decide, then the other
    columns, and then the kind of file.
    """

    def __init__(self, sheet: Sheet, decimal: str | None = None) -> None:
        self.sheet = sheet
        self.decimal = decimal

    def is_numeric(self, title: str) -> bool:
        """Whether every cell is a number, a percentage or blank."""
        column = self.sheet.cells[title]
        if pd.api.types.is_numeric_dtype(column):
            return True
        odd = column[column.notna() & plain_numbers(column, ".").isna()].unique()
        return all(map(_could_be_number, odd))

    def has_units(self, title: str, kind: str | None = None) -> bool:
        """Whether every cell states its own unit, of this ``kind`` if one is given."""
        spelt = {split_unit(cell)[1] for cell in self._sample(title) if cell.lower() not in MISSING}
        if not spelt or "" in spelt:
            return False
        return kind is None or all(unit and unit.kind == kind for unit in map(parse_unit, spelt))

    def booleans(self, title: str) -> pd.Series | None:
        """Read a text column of True and False, or yes and no, as 1 and 0. Else return None."""
        column = self.sheet.cells[title]
        if pd.api.types.is_numeric_dtype(column):
            return None
        if not all(
            cell.lower() in _BOOLEANS or cell.lower() in MISSING
            for cell in column.dropna().unique()
        ):
            return None
        return column.str.lower().map(_BOOLEANS).astype(float)

    def may_name_kernels(self, title: str) -> bool:
        """Whether a column is text on every row, and not booleans, quantities, units or formats."""
        column = self.sheet.cells[title]
        if column.isna().any() or self.is_numeric(title) or self.has_units(title, "time"):
            return False
        is_descriptive = (
            names_work(title) or is_bookkeeping(title) or squeezed(title).endswith("unit")
        )
        holds_formats = any(map(is_precision, column.unique()))
        return not (is_descriptive or holds_formats) and self.booleans(title) is None

    def units_of_rows(self, title: str) -> pd.Series | None:
        """Find a column such as ``time_unit``, which gives each row's unit for ``title``."""
        candidates = [
            other
            for other, column in self.sheet.cells.items()
            if squeezed(other).endswith(("unit", "units"))
            if any(is_time_unit(str(cell)) for cell in column.dropna().unique())
        ]
        if len(candidates) > 1:
            candidates = [other for other in candidates if squeezed(title) in squeezed(other)]
        return self.sheet.cells[candidates[0]] if len(candidates) == 1 else None

    def numbers(self, title: str, unit: Unit | None = None, base: Unit | None = None) -> pd.Series:
        """The column in the unit ``base``, from ``unit`` or each cell's own. Text is refused."""
        column = self.sheet.cells[title]
        if pd.api.types.is_numeric_dtype(column):
            infinite = np.isinf(column)
            if infinite.any():
                raise self._not_a_number(title, infinite.idxmax())
            return _converted(column, unit, base)
        mark = self.decimal or self._mark(title)
        numbers = _converted(plain_numbers(column, mark), unit, base)
        odd = column[numbers.isna()].dropna()
        if len(odd):
            read = {
                cell: self._number(title, line, mark, unit, base)
                for line, cell in odd.drop_duplicates().items()
            }
            numbers[odd.index] = odd.map(read).astype(float)
        return numbers

    def _number(
        self, title: str, line: int, mark: str | None, unit: Unit | None, base: Unit | None
    ) -> float:
        cell = self.sheet.cells.at[line, title]
        if cell.lower() in MISSING:
            return np.nan
        text, spelt = split_unit(cell)
        try:
            number = read_number(text, mark)
        except AmbiguousNumber as error:
            raise InputError(f"{self.sheet.place(line)}: {error} It is in `{title}`.") from None
        if number is None:
            raise self._not_a_number(title, line)
        if mark and to_number(text, mark) is None and not _mentions(title, _DOTTED_ANYWHERE):
            raise InputError(
                f'{self.sheet.place(line)}: "{cell}" in `{title}` does not use the decimal '
                f"{_MARK_NAMES[mark]}, as the rest is taken to. Use one mark throughout, and check "
                "`decimal` in the spec's `data`."
            )
        if spelt:
            unit = parse_unit(spelt)
            if unit is None or unit.kind != (base.kind if base else "share"):
                raise self._not_a_number(title, line)
        return _converted(number, unit, base)

    def _not_a_number(self, title: str, line: int) -> InputError:
        cell = str(self.sheet.cells.at[line, title])[:60]
        return InputError(
            f'{self.sheet.place(line)}: "{cell}" in `{title}` is not a number. '
            "Correct it or blank it."
        )

    def _sample(self, title: str) -> list[str]:
        column = self.sheet.cells[title].dropna()
        if pd.api.types.is_numeric_dtype(column):
            return []
        return column.iloc[:: len(column) // _SAMPLE + 1].tolist()

    def _mark(self, title: str) -> str | None:
        cells = self._sample(title)
        if mark := decimal_mark(cells):
            return mark
        has_comma = any("," in cell for cell in cells)
        if not has_comma and not any("." in cell for cell in cells):
            return self.sheet.usual_mark
        if len(self._marks_in_file) == 1:
            return next(iter(self._marks_in_file))
        return None if has_comma else self.sheet.usual_mark

    @cached_property
    def _marks_in_file(self) -> Counter[str]:
        shown: Counter[str] = Counter()
        for title in self.sheet.titles:
            if _mentions(title, _NO_SIGN_OF_LOCALE):
                continue
            if self.is_numeric(title) or self.has_units(title):
                shown += marks_shown(self._sample(title))
        return shown


def _could_be_number(cell: str) -> bool:
    text = cell.removesuffix("%").strip()
    return cell.lower() in MISSING or any(to_number(text, mark) is not None for mark in MARKS)


def _mentions(title: str, words: tuple[str, ...]) -> bool:
    return any(word in squeezed(title) for word in words)


def _converted(value: Any, unit: Unit | None, base: Unit | None) -> Any:
    if unit is None or unit == base:
        return value
    if base is None:
        return unit.to_base(value)
    return unit.to_base(value) * base.per / base.times
