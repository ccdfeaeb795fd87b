"""One column of a user's table as text, or as numbers in evalkit's unit."""

from dataclasses import replace

import pandas as pd

from evalkit._support.errors import InputError, Key, unknown
from evalkit.data.columns import BOOKKEEPING, KNOWN_ROLES, TEXT
from evalkit.data.deriving import parse_formulas, with_derived, with_implied
from evalkit.data.readers.absent import no_unit
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.dimensions import SPELLINGS
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import base_unit, holds_times, unit_in, unit_kind
from evalkit.data.readers.units import Unit, is_time_unit, parse_unit, squeezed, title_unit
from evalkit.data.table import as_text, config_from
from evalkit.spec.data import ColumnSpec, DataSpec

UNFILLED = "FILL-IN"  # what `evalkit init` writes for a unit that the file does not state
# The column that a rate must be divided into to give a time. People write FLOP/s as FLOPS too.
WORK_OF_RATE = {"bytes/time": "bytes", "flops/time": "flops", "flops": "flops"}
_DIMENSION_KEYS = frozenset(map(squeezed, SPELLINGS))
_USUAL_UNITS = {
    "time": "s ms us ns",
    "bytes": "B KB MB GB KiB MiB GiB",
    "flops": "FLOP MFLOP GFLOP TFLOP",
    "count/time": "MHz GHz",
    "bytes/time": "GB/s TB/s",
    "power": "W mW",
    "share": "%",
}


def read_column(
    name: str, origin: ColumnSpec, cells: Cells, gpus: pd.Series, key: Key | None = None
) -> pd.Series:
    """evalkit's column ``name``. ``key`` is where the spec states its origin, if it does."""
    raw = cells.sheet.cells
    if origin.value is not None:
        constant = pd.DataFrame({name: str(origin.value)}, index=raw.index, dtype="str")
        fixed = Cells(Sheet(cells.sheet.path, constant))
        return read_column(name, ColumnSpec(source=[name], unit=origin.unit), fixed, gpus, key)
    if len(origin.source) > 1:
        return _joined(name, origin.source, cells, gpus)
    (title,) = origin.source
    if name in TEXT:
        return as_text(raw[title])
    is_flag = squeezed(name) in _DIMENSION_KEYS or name in BOOKKEEPING
    if is_flag and (flags := cells.booleans(title)) is not None:
        return flags
    if name in KNOWN_ROLES or origin.unit:
        return cells.numbers(title, _unit(name, title, origin.unit, cells, key), base_unit(name))
    return _as_it_is(title, cells, gpus)


def read_times(
    origin: ColumnSpec, cells: Cells, rows: pd.DataFrame, spec: DataSpec, key: Key | None
) -> pd.Series:
    """Read a column of times, in seconds. A rate is turned into a time by the work in ``rows``."""
    if origin.unit == UNFILLED:
        raise InputError(
            f'the unit of "{origin.source[0]}" is not filled in. Replace {UNFILLED} with s, ms, us '
            "or ns, or for a rate with its unit, such as GB/s or TFLOP/s.",
            key,
        )
    unit = parse_unit(origin.unit or "")
    if unit and len(origin.source) == 1 and _is_rate(unit, str(origin.unit)):
        return _times_from_rates(origin, unit, cells, rows, spec, key)
    units = row_units(origin.source, cells)
    if units is None:
        return read_column("time_s", origin, cells, rows["gpu"], key)
    per_row = {name: parse_unit(name) for name in units.dropna().unique() if is_time_unit(name)}
    if origin.unit:
        cells.sheet.refuse(
            units.isin([name for name, stated in per_row.items() if stated != unit]),
            f"`{units.name}` contradicts the spec's `unit: {origin.unit}`. Remove `unit` from the "
            "spec, and each row's own is used.",
        )
    seconds = pd.Series(float("nan"), index=units.index)
    for name, stated in per_row.items():
        part = Cells(replace(cells.sheet, cells=cells.sheet.cells[units == name]), cells.decimal)
        seconds[units == name] = part.numbers(origin.source[0], stated, base_unit("time_s"))
    return seconds


def row_units(titles: list[str], cells: Cells) -> pd.Series | None:
    """Return each row's unit from a column of units, unless the time's title or cells state it."""
    if len(titles) != 1:
        return None
    (title,) = titles
    if title == "time_s" or holds_times(title) or cells.has_units(title):
        return None
    return cells.units_of_rows(title)


def _is_rate(unit: Unit, spelling: str) -> bool:
    """TFLOP is an amount of work, while TFLOPS and TFLOP/s are rates."""
    return unit.kind in WORK_OF_RATE and spelling.lower().endswith(("s", "sec", "second"))


def _times_from_rates(
    origin: ColumnSpec,
    unit: Unit,
    cells: Cells,
    rows: pd.DataFrame,
    spec: DataSpec,
    key: Key | None,
) -> pd.Series:
    (title,) = origin.source
    name = WORK_OF_RATE[unit.kind]
    rows = with_derived(with_implied(rows, dict(KNOWN_ROLES)), parse_formulas(spec))
    if name not in rows or rows[name].isna().all():
        raise InputError(
            f'"{title}" is a rate in {origin.unit}, so its time needs each row\'s `{name}`. Add '
            f"that column to {cells.sheet.path}, or a formula to the spec's `data`, such as "
            f"`derive: {{{name}: 8 * problem_size}}`.",
            key,
        )
    rates = cells.numbers(title, unit, Unit(unit.kind))
    cells.sheet.refuse(rates <= 0, f"`{title}` must be above zero. Correct it or blank it.")
    return rows[name] / rates


def _joined(name: str, titles: list[str], cells: Cells, gpus: pd.Series) -> pd.Series:
    if name not in ("config", "kernel"):
        raise InputError(
            f"`{name}` comes from one column. Only `config` and `kernel` join several.",
            ("columns", name),
        )
    label = squeezed if name == "kernel" else str.lower
    parts = pd.DataFrame({label(title): _as_it_is(title, cells, gpus) for title in titles})
    return config_from(parts, list(parts.columns))


def _as_it_is(title: str, cells: Cells, gpus: pd.Series) -> pd.Series:
    column = cells.sheet.cells[title]
    if cells.is_numeric(title) and not _spells_names(column, gpus):
        return cells.numbers(title)
    return as_text(column)


def _spells_names(column: pd.Series, gpus: pd.Series) -> bool:
    """Whether cells such as 1.1 and 1.10, or 1 and 001, would become one if they were numbers.

    Only those of one GPU are compared, as different runs may well write one number two ways.
    """
    if pd.api.types.is_numeric_dtype(column):
        return False
    if not column.str.fullmatch(r"0\d+|\d+\.\d*[1-9]0+").any():
        return False
    spelt = column[column.str.fullmatch(r"\d+(?:\.\d+)?")].str.replace(r"\.0+$", "", regex=True)
    distinct = pd.DataFrame({"gpu": gpus[spelt.index], "cell": spelt}).drop_duplicates()
    return bool(distinct.astype({"cell": float}).duplicated().any())


def _unit(name: str, title: str, given: str | None, cells: Cells, key: Key | None) -> Unit | None:
    """The unit that the spec gives, or else the one in the title."""
    in_title = title_unit(unit_in(title)[1]) if name in KNOWN_ROLES and title != name else None
    if in_title and in_title.kind != unit_kind(name):
        in_title = None
    if given is None:
        # A spec that names the column of `time_s` and no unit says that it is in seconds.
        is_stated = in_title or title == name or (key and key[0] == "columns")
        if name == "time_s" and not is_stated and not cells.has_units(title):
            raise no_unit(cells, title)
        return in_title
    unit = parse_unit(given)
    if unit is None or (name in KNOWN_ROLES and unit.kind != unit_kind(name)):
        choices = _USUAL_UNITS[unit_kind(name)].split()
        raise InputError(unknown(f"unit for `{name}`,", given, choices), key)
    if in_title and in_title != unit and squeezed(title) != squeezed(name):
        raise InputError(
            f'`unit` is {given}, but the column of {cells.sheet.path} is called "{title}". '
            "Correct one of them.",
            key,
        )
    return unit
