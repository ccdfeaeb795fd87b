"""One table of an export: its columns, its numbers, and the traces and summaries that it holds."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalkit._support.errors import InputError
from evalkit.data.profilers._export import (
    COPIES,
    Export,
    LaunchBatch,
    LaunchShape,
    ProfiledLaunch,
    nvidia_gpu,
    sides,
    total_bytes,
)
from evalkit.data.profilers._scanner import RowBlock, TextRow, has_number
from evalkit.data.readers.quantities import (
    MISSING,
    AmbiguousNumber,
    Unit,
    decimal_mark,
    is_ambiguous,
    parse_unit,
    read_number,
    split_unit,
)
from evalkit.data.readers.titles import split_title, title_key

Cells = Sequence[str] | Mapping[int, str]  # a row, or some of its cells by position

_SAMPLE_CELLS = 40_000
_MOST_DIGITS = 30
_NOT_NUMBERS = {"cc", "hostname", "processname", "kernelname", "kerneltime", "name", "kernel"}
# These numbers say nothing about the locale: ncu's raw page prints six decimals after a point in
# every locale, and scripts write 12.0.
_ALWAYS_DOTTED = re.compile(r"\d+\.(?:\d{6}|0)")
_WITH_DECIMAL_POINT = r"^(?:[1-9]\d{0,2}(?:,\d{3}){1,8}|\d{1,29})(?:\.\d+)?$"
_LOST = ("<overflow>", "<invalid>", "inf", "-inf")
_NANOSECOND = parse_unit("ns")

_HELD_LAUNCHES = 2**19  # the most launches that are buffered before they are yielded

Value = TypeVar("Value")


class ExportTable:
    """One table of an export, with access to its columns by title and its numbers in base units.

    For each column, ``names`` has its title without the unit, ``units`` has that unit, and ``keys``
    has the title in lower case without spaces or punctuation. ``next_block`` is
    ``Scanner.next_block``, if the rows come from a scanner.
    """

    def __init__(
        self,
        export: Export,
        titles: list[str],
        rows: Iterator[TextRow],
        next_block: Callable[[Sequence[int], int, int], RowBlock | None] | None = None,
    ) -> None:
        titles = list(titles)
        while not titles[-1]:
            titles.pop()
        self.export = export
        self.names = [split_title(title)[0] for title in titles]
        self.units = [split_title(title)[1] for title in titles]
        self.keys = [title_key(name) for name in self.names]
        self.decimal = export.decimal
        self.binary = False  # whether a KB is 1,024 bytes
        self.line = 0  # of the row that is being read, for errors
        self.sample = list(islice(rows, _SAMPLE_CELLS // len(titles) + 1))
        self._rest = rows
        self._next_block = next_block
        while self.sample and not has_number(self.sample[0].cells):
            self._take_units(self.sample.pop(0).cells)

    def find(self, *keys: str) -> int | None:
        """Return the position of the first of these columns that the table has, or None."""
        return next((self.keys.index(key) for key in keys if key in self.keys), None)

    def require(self, *keys: str) -> int:
        """Return the position of a column that the layout's ``matches`` has guaranteed."""
        column = self.find(*keys)
        assert column is not None, "the layout matched without it"
        return column

    def positions(self, *keys: str) -> list[int]:
        """Return the positions of all of these columns that the table has."""
        return [self.keys.index(key) for key in keys if key in self.keys]

    def rows(self, least: int | None = None) -> Iterator[list[str]]:
        """Yield the rows, each as wide as the header or with at least ``least`` cells.

        A short last row is skipped with a warning. Any other row of the wrong width is an error.
        """
        width = len(self.keys)
        any_whole = False
        width_error = None
        for line, cells in chain(self.sample, self._rest):
            self.line = line
            if width_error:
                raise width_error
            if len(cells) >= (least or width) and not any(cells[width:]):
                any_whole = True
                yield cells
                continue
            width_error = self.error(
                f"the row has {len(cells)} cells under a header of {width}, so its columns cannot "
                "be told apart. Export it again, with a newer profiler if this one wrote it so."
            )
            if len(cells) > width or not any_whole:
                raise width_error
        if width_error:
            self.export.note_cut_short(self.line)

    def blocks(
        self, positions: Sequence[int], numeric: int, least: int | None = None
    ) -> Iterator[RowBlock]:
        """Yield the columns at ``positions`` for the same rows as ``rows``, thousands at a time.

        This is fast where the column ``numeric`` has a number in every row.
        """
        # ncu leaves out the empty cells for rules, at the end of each row that holds a metric.
        widths = (len(row.cells) for row in self.sample if len(row.cells) >= (least or math.inf))
        padding = max(0, len(self.keys) - min(widths, default=len(self.keys)))
        rows = (TextRow(self.line, cells) for cells in self.rows(least))
        while some := list(islice(rows, len(self.sample) + 1)):
            columns = {
                column: pa.array([row.cells[column] for row in some], pa.string())
                for column in positions
            }
            yield RowBlock(np.array([row.line for row in some]), columns)
            while self._next_block and (block := self._next_block(positions, numeric, padding)):
                yield block

    def settle_decimal_mark(self) -> None:
        """Read ``1.234`` as a fraction from now on, unless other cells show a decimal comma."""
        self.decimal = self.decimal or self._shown_mark or "."

    def error(self, message: str) -> InputError:
        """Build an error that names the file and the line being read."""
        return InputError(f"{self.export.path}, line {self.line}: {message}")

    def text(self, row: Cells, column: int | None) -> str:
        """Return a row's cell, or an empty string if ``column`` is None."""
        return "" if column is None else row[column]

    def value(
        self, row: Cells, column: int | None, kind: str | None = None, unit: str = ""
    ) -> float | None:
        """Return a row's number in base units, or None if ``column`` is None or the cell blank.

        ``unit`` is used if the column states none. ``kind`` is the kind of unit that it must have,
        such as ``time``.
        """
        if column is None:
            return None
        return self.number(row[column], self.units[column] or unit, self.names[column], kind)

    def numbers(
        self, cells: pa.Array, lines: np.ndarray, unit: str, name: str, kind: str | None = None
    ) -> np.ndarray:
        """Convert many cells as ``number`` does, with NaN for a blank. ``lines`` are for errors."""
        self.line = lines[0]
        if (whole := whole_numbers(cells)) is not None:
            return self._scale(unit, name, kind).to_base(whole.astype(float))
        is_plain = pc.all(pc.match_substring_regex(cells, _WITH_DECIMAL_POINT)).as_py()
        if is_plain and self._mark_of(name) == ".":
            plain = pc.replace_substring(cells, ",", "").cast(pa.float64()).to_numpy()
            return self._scale(unit, name, kind).to_base(plain)
        codes, firsts = distinct(cells)
        values = []
        for line, cell in zip(lines[firsts], cells.take(firsts).to_pylist(), strict=True):
            self.line = line
            values.append(self.number(cell.strip(), unit, name, kind))
        return np.array(values, float)[codes]

    def number(self, cell: str, unit: str, name: str, kind: str | None = None) -> float | None:
        """Convert a cell to base units, or to None if it is blank.

        ``name`` is the column or metric, for errors. If ``kind`` is given, such as ``time``, the
        unit must be of that kind.
        """
        if cell.isdecimal() and len(cell) < _MOST_DIGITS:
            return self._scale(unit, name, kind).to_base(float(cell))
        if cell.lower() in MISSING:
            return None
        if cell.lower() in _LOST:
            self.export.skipped["values that overflowed or are invalid"] += 1
            return None
        text, own_unit = split_unit(cell.partition(" (")[0])  # ncu adds "(3)" for instances
        unit = own_unit or unit
        number = self._read(text, unit, name)
        if number is None or number < 0:
            raise self.error(
                f'"{cell[:60]}" in `{name}` is not a number of zero or more. Export the file again.'
            )
        return self._scale(unit, name, kind).to_base(number)

    def _take_units(self, cells: list[str]) -> None:
        for column, unit in enumerate(cells[: len(self.units)]):
            if unit.lower() not in MISSING and not unit[0].isdigit():
                self.units[column] = unit

    def _scale(self, unit: str, name: str, kind: str | None) -> Unit:
        scale = parse_unit(unit, self.binary)
        if scale is None or (kind and scale.kind != kind):
            stated = f'the unit "{unit[:30]}", which does not fit' if unit else "no unit"
            raise self.error(f"`{name}` has {stated}. Export the file again, and keep its units.")
        return scale

    def _read(self, text: str, unit: str, name: str) -> float | None:
        mark = self._mark_of(name) if is_ambiguous(text) else None
        try:
            return read_number(text, mark, whole=_is_whole(parse_unit(unit)))
        except AmbiguousNumber as ambiguity:
            if "." in text:  # the profilers' default is a decimal point
                return read_number(text, ".")
            raise self.error(f"in `{name}`, {ambiguity} Or export with LC_ALL=C.") from None

    def _mark_of(self, name: str) -> str | None:
        """Choose a column's decimal mark. Its own cells count for more than the other columns'.

        A spreadsheet may have rewritten some columns and not others.
        """
        own = self._marks_of_columns.get(name)
        return self.export.decimal or own or self.decimal or self._shown_mark

    @cached_property
    def _marks_of_columns(self) -> dict[str, str | None]:
        return {name: self._mark_in([column]) for column, name in enumerate(self.names)}

    @cached_property
    def _shown_mark(self) -> str | None:
        return self._mark_in(
            [column for column, key in enumerate(self.keys) if key not in _NOT_NUMBERS]
        )

    def _mark_in(self, columns: list[int]) -> str | None:
        cells = (
            row.cells[column]
            for row in self.sample
            for column in columns
            if column < len(row.cells)
        )
        votes: Counter[str] = Counter()
        for cell, repeats in Counter(cells).items():
            if not _ALWAYS_DOTTED.fullmatch(cell) and (mark := decimal_mark([cell])):
                votes[mark] += repeats
        return max(votes, key=votes.__getitem__, default=None)


def _is_whole(unit: Unit | None) -> bool:
    """Return whether values in this unit are whole numbers, as counts, bytes and ns are."""
    if unit is None:
        return False
    return unit == _NANOSECOND or (unit.kind != "time" and unit.times == unit.per)


def whole_numbers(cells: pa.Array) -> np.ndarray | None:
    """Convert cells to 64-bit integers. Return None unless all are plain digits that fit."""
    if not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return None
    try:
        return cells.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def distinct(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct texts in order of appearance.

    Return each cell's number, and the position of the first cell with each number.
    """
    codes = cells.dictionary_encode().indices.to_numpy()
    return codes, np.unique(codes, return_index=True)[1]


def joined(columns: Iterable[pa.Array]) -> pa.Array:
    """Join several columns into one, with a line break between them, which no cell contains."""
    return pc.binary_join_element_wise(*columns, "\n")


def positions_by_code(codes: np.ndarray) -> list[np.ndarray]:
    """Group the positions of an array by their value, in the order of the values."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


class DistinctRows(Generic[Value]):
    """Numbers the distinct combinations of cells in some columns, and parses each only once.

    ``parsed`` holds the result of ``parse`` for each number.
    """

    def __init__(
        self, table: ExportTable, columns: Sequence[int], parse: Callable[[Cells], Value]
    ) -> None:
        self.parsed: list[Value] = []
        self._table = table
        self._columns = columns
        self._parse = parse
        self._codes: dict[str, int] = {}

    def codes(self, block: RowBlock) -> np.ndarray:
        """Return the position in ``parsed`` of each of the block's rows."""
        keys = joined(block.columns[column] for column in self._columns)
        local_codes, firsts = distinct(keys)
        codes = []
        for line, key in zip(block.lines[firsts], keys.take(firsts).to_pylist(), strict=True):
            if key not in self._codes:
                self._table.line = line
                self._codes[key] = len(self.parsed)
                cells = map(str.strip, key.split("\n"))
                self.parsed.append(self._parse(dict(zip(self._columns, cells, strict=True))))
            codes.append(self._codes[key])
        return np.array(codes)[local_codes]


def read_batches(
    table: ExportTable,
    static_columns: Sequence[int],
    describe: Callable[[Cells], ProfiledLaunch | None],
    time_columns: Sequence[int],
    measure: Callable[[RowBlock], tuple[np.ndarray, np.ndarray]],
) -> Iterator[LaunchBatch]:
    """Read a table that has a row for each launch, without a Python call for each row.

    Parameters
    ----------
    static_columns, describe
        ``describe`` is called once for each distinct combination of these columns' cells. It
        returns the launch without measurements, or None if the row is not a kernel.
    time_columns, measure
        ``measure`` is given these columns for a block of kernels, and returns their times in
        seconds and their launch order. The first of the columns must be a number in every row.
    """
    kinds = DistinctRows(table, static_columns, describe)
    held: list[tuple[np.ndarray, ...]] = []
    for block in table.blocks([*static_columns, *time_columns], time_columns[0]):
        codes = kinds.codes(block)
        present, local_codes = np.unique(codes, return_inverse=True)
        is_kernel = np.array([kinds.parsed[code] is not None for code in present])[local_codes]
        if not is_kernel.all():
            table.export.skipped[COPIES] += int((~is_kernel).sum())
        if is_kernel.any():
            columns = {column: block.columns[column].filter(is_kernel) for column in time_columns}
            held.append((codes[is_kernel], *measure(RowBlock(block.lines[is_kernel], columns))))
        if sum(len(part[0]) for part in held) > _HELD_LAUNCHES:
            yield from _batches(kinds.parsed, held)
            held = []
    if held:
        yield from _batches(kinds.parsed, held)


def _batches(
    kinds: list[ProfiledLaunch | None], held: list[tuple[np.ndarray, ...]]
) -> Iterator[LaunchBatch]:
    codes, times, order = map(np.concatenate, zip(*held, strict=True))
    for rows in positions_by_code(codes):
        if kind := kinds[codes[rows[0]]]:
            yield LaunchBatch(kind.symbol, kind.gpu, kind.shape, times[rows], order[rows])


class TraceColumns(NamedTuple):
    """The keys of the columns in which nsys or nvprof gives a launch's shape."""

    grid: tuple[str, ...]
    block: tuple[str, ...]
    registers: str
    shared_memory: tuple[str, ...]  # static and dynamic


def read_trace(
    table: ExportTable,
    titles: TraceColumns,
    shared_bytes: Callable[[Cells, int], float | None],
    time_unit: str = "",
) -> Iterator[LaunchBatch]:
    """Read a GPU trace of nsys or nvprof. ``time_unit`` is used if the durations state none."""
    name = table.require("name")
    duration = table.require("duration")
    device = table.find("device")
    grid = table.positions(*titles.grid)
    block = table.positions(*titles.block)
    registers = table.find(titles.registers)
    shared = table.positions(*titles.shared_memory)
    static_columns = [name, *grid, *block, *shared, *table.positions("device", titles.registers)]

    # Some scripts concatenate runs, and put each run's size in front of its lines and its header.
    has_size = table.names[0].isdecimal()
    if has_size:
        table.export.note("prefix", "the number in front of each line was taken as `problem_size`.")
        static_columns.append(0)

    def describe(row: Cells) -> ProfiledLaunch | None:
        grid_sides = sides(table.value(row, column) for column in grid)
        if not grid_sides or row[name].startswith("["):
            return None
        shared_parts = [shared_bytes(row, column) for column in shared]
        size = table.number(row[0], "", "the first column") if has_size else None
        shape = LaunchShape(
            grid_sides,
            sides(table.value(row, column) for column in block),
            table.value(row, registers),
            total_bytes(shared_parts),
            labels=(("problem_size", size),) if has_size else (),
        )
        return ProfiledLaunch(row[name], nvidia_gpu(table.text(row, device)), shape, {})

    def measure(rows: RowBlock) -> tuple[np.ndarray, np.ndarray]:
        unit = table.units[duration] or time_unit
        cells = rows.columns[duration]
        return table.numbers(cells, rows.lines, unit, table.names[duration], "time"), rows.lines

    return read_batches(table, static_columns, describe, [duration], measure)


def summary_values(
    table: ExportTable, row: Cells, calls: int, total: int, unit: str = ""
) -> dict[str, float]:
    """Return the launches and mean time of a row in a summary of kernels.

    The mean is computed from the total, which is printed with more digits.
    """
    launches = table.value(row, calls)
    total_s = table.value(row, total, "time", unit)
    if not launches or total_s is None:
        raise table.error(
            "the row has no count of launches, or no total time. Export the file again."
        )
    return {"launches": launches, "time_s": total_s / launches}


def total_column(table: ExportTable) -> int:
    """Find a summary's column of total times, as opposed to its ``Time (%)``."""
    times = [column for column, key in enumerate(table.keys) if key in ("time", "totaltime")]
    absolute = [column for column in times if parse_unit(table.units[column]) != parse_unit("%")]
    return (absolute or times)[-1]
