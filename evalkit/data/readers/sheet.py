"""Load a table's cells from text, a workbook, Parquet, a plug-in's format or a DataFrame."""

import warnings
import zipfile
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, describe, listing, unknown
from evalkit._support.events import listener
from evalkit.data.findings import Finding
from evalkit.data.readers.files import check_expansion, encoding_findings, open_bytes
from evalkit.data.readers.layout import (
    HEAD_LINES,
    Layout,
    TitleTest,
    clean_table,
    drop_duplicate_columns,
    empty_file_error,
    read_text_table,
)
from evalkit.data.readers.quantities import (
    MISSING,
    AmbiguousNumber,
    Unit,
    convert,
    count_decimal_marks,
    decimal_mark,
    parse_unit,
    plain_numbers,
    read_number,
    split_unit,
    to_number,
    valid_marks,
)
from evalkit.data.readers.titles import match_title, title_key
from evalkit.plugins import Registry
from evalkit.spec.schema import DataSpec, FrameSource

MAX_PARQUET_CELLS = 2 * 10**9
IMPORTERS = Registry(
    "importer",
    accepts=callable,
    expected="a function of a path that gives a DataFrame, or None for a file of another kind",
)
"""File formats that other packages add, by the entry point ``evalkit.importers``."""

_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\3\4"
_OLD_OFFICE_MAGIC = b"\xd0\xcf\x11\xe0"
_ENOUGH_KNOWN_TITLES = 2  # a worksheet with more is no likelier to be the one that is meant
_SAMPLED_CELLS = 2000  # of a column, to find its decimal mark and its units
# Columns with these words in their titles write 8.9 with a point in every locale.
_VERSION_WORDS = ("computecapability", "cc", "version", "cuda", "driver")
_LOCALE_FREE_WORDS = (*_VERSION_WORDS, "config", "shape", "kernel")
_MARK_NAMES = {".": "point", ",": "comma"}
_BOOLEANS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}

Source = Path | FrameSource


@dataclass
class Sheet:
    """A table as the user wrote it, with methods that read its columns as numbers.

    Attributes
    ----------
    cells : DataFrame
        The cells under their titles, with blank ones missing. Those of a text file or a workbook
        are text. The index is each row's line in the file, or its position in a DataFrame.
    decimal : str, optional
        The decimal mark that the spec states. Without it, a column's own cells decide, then the
        other columns, and then ``default_decimal``.
    default_decimal : str, optional
        The decimal mark that this kind of file usually has, if any.
    preamble : list of str
        The lines above the header.
    """

    path: Path | str
    cells: pd.DataFrame
    decimal: str | None = None
    default_decimal: str | None = "."
    findings: list[Finding] = field(default_factory=list)
    preamble: list[str] = field(default_factory=list)

    @property
    def titles(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def row_noun(self) -> str:
        return "row" if isinstance(self.path, FrameSource) else "line"

    def place(self, line: int) -> str:
        """Name a row for a message, as in ``timings.csv, line 4``."""
        return f"{self.path}, {self.row_noun} {line}"

    def refuse(self, is_wrong: pd.Series, message: str) -> None:
        """Raise an ``InputError`` that names the first wrong row, if there is one."""
        if is_wrong.any():
            raise InputError(f"{self.place(is_wrong.idxmax())}: {message}")

    def select(self, keep: pd.Series) -> Self:
        """Return a sheet with only these rows."""
        return replace(self, cells=self.cells[keep])

    def is_numeric(self, title: str) -> bool:
        """Whether every cell of a column is a number, a percentage or blank."""
        column = self.cells[title]
        if pd.api.types.is_numeric_dtype(column):
            return True
        unusual = column[column.notna() & plain_numbers(column, ".").isna()].unique()
        return all(
            cell.lower() in MISSING or valid_marks(cell.removesuffix("%").strip())
            for cell in unusual
        )

    def has_units(self, title: str, kind: str | None = None) -> bool:
        """Whether every cell of a column states its own unit, of this ``kind`` if one is given."""
        units = {split_unit(cell)[1] for cell in self._sample(title) if cell.lower() not in MISSING}
        if not units or "" in units:
            return False
        return kind is None or all(unit and unit.kind == kind for unit in map(parse_unit, units))

    def booleans(self, title: str) -> pd.Series | None:
        """Read a text column of True and False, or yes and no, as 1 and 0. Else return None."""
        column = self.cells[title]
        if pd.api.types.is_numeric_dtype(column):
            return None
        words = (cell.lower() for cell in column.dropna().unique())
        if not all(word in _BOOLEANS or word in MISSING for word in words):
            return None
        return column.str.lower().map(_BOOLEANS).astype(float)

    def numbers(
        self, title: str, unit: Unit | None = None, target: Unit | None = None
    ) -> pd.Series:
        """Read a column as numbers in the unit ``target``, and refuse any cell that is not one.

        A cell is in ``unit`` unless it states its own.
        """
        column = self.cells[title]
        if pd.api.types.is_numeric_dtype(column):
            is_infinite = np.isinf(column)
            if is_infinite.any():
                raise self._not_a_number_error(title, is_infinite.idxmax())
            return convert(column, unit, target)
        mark = self.decimal or self._infer_decimal(title)
        numbers = convert(plain_numbers(column, mark), unit, target)
        unusual = column[numbers.isna()].dropna()
        if len(unusual):
            parsed = {
                cell: self._parse_cell(title, line, mark, unit, target)
                for line, cell in unusual.drop_duplicates().items()
            }
            numbers[unusual.index] = unusual.map(parsed).astype(float)
        return numbers

    def _parse_cell(
        self, title: str, line: int, mark: str | None, unit: Unit | None, target: Unit | None
    ) -> float:
        cell = self.cells.at[line, title]
        if cell.lower() in MISSING:
            return np.nan
        text, own_unit = split_unit(cell)
        try:
            number = read_number(text, mark)
        except AmbiguousNumber as error:
            raise InputError(f"{self.place(line)}: {error} It is in `{title}`.") from None
        if number is None:
            raise self._not_a_number_error(title, line)
        if mark and to_number(text, mark) is None and not _mentions(title, _VERSION_WORDS):
            raise InputError(
                f'{self.place(line)}: "{cell}" in `{title}` does not use the decimal '
                f"{_MARK_NAMES[mark]}, as the other numbers do. Use one mark throughout, and check "
                "`decimal` in the spec's `data`."
            )
        if own_unit:
            unit = parse_unit(own_unit)
            if unit is None or unit.kind != (target.kind if target else "share"):
                raise self._not_a_number_error(title, line)
        return convert(number, unit, target)

    def _not_a_number_error(self, title: str, line: int) -> InputError:
        cell = str(self.cells.at[line, title])[:60]
        return InputError(
            f'{self.place(line)}: "{cell}" in `{title}` is not a number. Correct it or blank it.'
        )

    def _sample(self, title: str) -> list[str]:
        column = self.cells[title].dropna()
        if pd.api.types.is_numeric_dtype(column):
            return []
        return column.iloc[:: len(column) // _SAMPLED_CELLS + 1].tolist()

    def _infer_decimal(self, title: str) -> str | None:
        cells = self._sample(title)
        if mark := decimal_mark(cells):
            return mark
        has_comma = any("," in cell for cell in cells)
        if not has_comma and not any("." in cell for cell in cells):
            return self.default_decimal
        if len(self._decimal_marks) == 1:
            return next(iter(self._decimal_marks))
        return None if has_comma else self.default_decimal

    @cached_property
    def _decimal_marks(self) -> Counter[str]:
        """Count the cells, in all the numeric columns, that require each decimal mark."""
        counts: Counter[str] = Counter()
        for title in self.titles:
            if _mentions(title, _LOCALE_FREE_WORDS):
                continue
            if self.is_numeric(title) or self.has_units(title):
                counts += count_decimal_marks(self._sample(title))
        return counts


def _mentions(title: str, words: tuple[str, ...]) -> bool:
    return any(word in title_key(title) for word in words)


def read_sheet(source: Source, is_known: TitleTest, spec: DataSpec | None = None) -> Sheet:
    """Read a table of any format. The header is the row with most titles that ``is_known``."""
    spec = spec or DataSpec(source=[str(source)])
    if isinstance(source, FrameSource):
        return Sheet(source, _floats_and_text(source.frame, source), spec.decimal)
    with open_bytes(source) as file:
        magic = file.read(4)
    frame = _read_with_plugin(source)
    if frame is None and magic == _PARQUET_MAGIC:
        frame = _read_parquet(source)
    if frame is not None:
        cells = _floats_and_text(frame, source)
        return Sheet(source, cells.set_axis(np.arange(len(cells)) + 1), spec.decimal)
    if magic == _OLD_OFFICE_MAGIC:
        raise InputError(f"{source}: is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if magic == _ZIP_MAGIC:
        cells, findings = clean_table(_read_workbook(source, is_known, spec.sheet), source)
        return Sheet(source, cells, spec.decimal, findings=findings)
    raw, separator, preamble = read_text_table(source, is_known, spec.separator, spec.encoding)
    cells, findings = clean_table(raw, source)
    if not spec.encoding:
        findings += encoding_findings(source)
    return Sheet(source, cells, spec.decimal, None if separator == ";" else ".", findings, preamble)


def read_table(path: Path) -> pd.DataFrame:
    """Read a side table, such as another tool's predictions, indexed by line number.

    Cells stay text, except in Parquet. ``to_numbers`` converts a column.
    """
    return read_sheet(path, lambda title: match_title(title) is not None).cells


def to_numbers(cells: pd.Series, path: Path) -> pd.Series:
    """Convert a column of ``read_table`` to floats, and refuse other cells with their line."""
    title = str(cells.name)
    column = cells if pd.api.types.is_numeric_dtype(cells) else cells.astype("str")
    return Sheet(path, column.to_frame(title)).numbers(title).astype(float)


def _read_with_plugin(path: Path) -> pd.DataFrame | None:
    """Return the table from the first plug-in importer that recognises this file, if any does.

    Every importer is asked about every file, so a failure is a warning and not an error.
    """
    for name, read in IMPORTERS.plug_ins().items():
        try:
            table = read(path)
            if table is not None:
                return pd.DataFrame(table)
        except (Exception, SystemExit) as error:
            message = f'{path}: the importer "{name}" failed, and is skipped: {describe(error)}.'
            listener().say(message, "warning")
    return None


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        metadata = pq.read_metadata(path)
        if metadata.num_rows * metadata.num_columns > MAX_PARQUET_CELLS:
            raise InputError(
                f"{path}: has more than {MAX_PARQUET_CELLS:,} cells. Give a part of it."
            )
        return pd.read_parquet(path)
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def _read_workbook(path: Path, is_known: TitleTest, wanted: str | None) -> pd.DataFrame:
    """Read the worksheet ``wanted``, or else the only one with a table, from its header down."""
    tables = {}
    scores = {}
    for name, worksheet in _read_worksheets(path).items():
        if len(worksheet):
            cells = worksheet.map(lambda cell: "" if pd.isna(cell) else str(cell)).astype("str")
            layout = Layout.find(cells.head(HEAD_LINES).to_numpy().tolist(), is_known)
            tables[name] = cells.set_axis(np.arange(len(cells)) + 1).iloc[layout.header_at :]
            scores[name] = min(layout.n_known, _ENOUGH_KNOWN_TITLES)
    if wanted is not None:
        if wanted not in tables:
            raise InputError(f"{path}: {unknown('sheet', wanted, tables)}", ("sheet",))
        return tables[wanted]
    if not tables:
        raise empty_file_error(path)
    best = [name for name in tables if scores[name] == max(scores.values())]
    if len(best) > 1:
        raise InputError(
            f"{path}: the sheets {listing(best)} each hold a table. "
            "Choose one with `sheet` in `data`."
        )
    return tables[best[0]]


def _read_worksheets(path: Path) -> dict[str, pd.DataFrame]:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        check_expansion(path, path.stat().st_size, unpacked)
        with warnings.catch_warnings(action="ignore"):
            return pd.read_excel(
                path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except InputError:
        raise
    except Exception as error:  # the zip, XML and cell layers each raise their own exceptions
        raise InputError(
            f"{path}: cannot be read as a workbook ({error}). Save it as .xlsx or CSV."
        ) from None


def _floats_and_text(table: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Convert a DataFrame's columns to floats or text.

    Named levels of the index become columns, and a timedelta becomes text such as ``1.5 s``.
    """
    levels = [name for name in table.index.names if name is not None and name not in table]
    if levels:
        table = table.reset_index(levels)
    table = table.reset_index(drop=True)
    table.attrs = {}
    table.columns = pd.Index([_flat_title(name) for name in table.columns], dtype="str")
    columns = {}
    for title, values in drop_duplicate_columns(table, source).infer_objects().items():
        if values.dtype.kind in "biuf":
            columns[title] = values.astype(float)
        elif values.dtype.kind == "m":
            columns[title] = (values / pd.Timedelta(seconds=1)).astype("str") + " s"
        else:
            columns[title] = values.astype("str").replace("", np.nan)
    return pd.DataFrame(columns, index=table.index)


def _flat_title(name: object) -> str:
    """Join the parts of a tuple, which is how pandas names a pivoted or aggregated column."""
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
