"""Convert a user's table to measurements, in evalkit's column names and units."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, Key, unknown
from evalkit.data.columns import BOOKKEEPING, KNOWN_ROLES, OUTCOMES, TARGET, TEXT, Target
from evalkit.data.derived import parse_formulas, with_derived, with_implied
from evalkit.data.findings import Finding
from evalkit.data.outcomes import with_outcomes
from evalkit.data.readers.columns import (
    find_unit_column,
    infer_wide,
    kernel_candidates,
    map_columns,
    no_gpu_error,
    no_kernel_error,
    no_outcome_error,
    no_time_error,
    no_unit_error,
    require_title,
)
from evalkit.data.readers.dimensions import SPELLINGS, with_dimension_names
from evalkit.data.readers.launch_shapes import with_launch_columns
from evalkit.data.readers.quantities import Unit, is_time_unit, parse_unit, title_unit
from evalkit.data.readers.sheet import Sheet, Source, read_sheet
from evalkit.data.readers.titles import (
    RATE_TITLES,
    base_unit,
    ending_unit,
    is_rate_title,
    is_time_title,
    match_title,
    stem_and_unit,
    timed_names,
    title_key,
    unit_kind,
)
from evalkit.data.table import Measurements, as_text, config_from
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.schema import ColumnSpec, DataSpec, Role, WideSpec

ONE_KERNEL = "kernel"  # the name of the kernel in a table that names none
UNFILLED = "FILL-IN"  # what `evalkit init` writes for a unit that the user must give

_NEVER_NEGATIVE = ("flops", "bytes", "problem_size", "threads_per_block", "blocks", "launches")
_DIMENSION_KEYS = frozenset(map(title_key, SPELLINGS))
# For each kind of rate, the work that it divides to give a time. People write FLOP/s as FLOPS too.
_WORK_OF_RATE = {"bytes/time": "bytes", "flops/time": "flops", "flops": "flops"}
_RATE_PREFIXES = {"m": 1e6, "g": 1e9, "t": 1e12}
_NOT_THE_MAIN_RATE = re.compile(
    r"peak|theor|max|min|std|rated|%|pct|percent|l1|l2|shared|pcie|link|read|write", re.IGNORECASE
)
_SUGGESTED_UNITS = {
    "time": "s ms us ns",
    "bytes": "B KB MB GB KiB MiB GiB",
    "flops": "FLOP MFLOP GFLOP TFLOP",
    "count/time": "MHz GHz",
    "bytes/time": "GB/s TB/s",
    "power": "W mW kW",
    "energy": "J mJ uJ kJ Wh kWh",
    "share": "%",
}


def read_user_sheet(source: Source, spec: DataSpec) -> Sheet:
    """Read a table's cells. Its header is the row with most of evalkit's titles and the spec's."""
    named = [*spec.roles, *(title for origin in spec.columns.values() for title in origin.source)]
    if spec.wide:
        named += [*spec.wide.kernel, *spec.wide.gpu]
    keys = set(map(title_key, named))

    def is_known(title: str) -> bool:
        return title_key(title) in keys or match_title(title) is not None or is_time_title(title)

    return with_launch_columns(read_sheet(source, is_known, spec))


def to_measurements(
    sheet: Sheet,
    spec: DataSpec,
    catalogue: Catalogue,
    labels: Sequence[str] = (),
    *,
    measured: bool = True,
    target: Target = TARGET,
) -> Measurements:
    """Convert a sheet's rows to evalkit's names and units.

    Repeats, rows with a blank time and columns without a role are all kept.

    Parameters
    ----------
    labels : sequence of str
        More columns that the spec names, such as a split's ``group``.
    measured : bool, default True
        Whether the rows must give the target and a GPU. If not, those columns may be blank.
    target : Target, default the time
        With any other, the table needs no time.
    """
    mapping, findings = map_columns(sheet, spec, labels)
    wide = None
    if measured:
        wide = spec.wide or (
            infer_wide(sheet, mapping, spec, catalogue) if target.is_time else None
        )
        if wide and not target.is_time:
            raise InputError(
                f"a wide table holds only times, and the target is `{target.column}`. Give a row "
                "to each kernel on each GPU.",
                ("wide",),
            )
        given = OUTCOMES.keys() & {*mapping, *spec.derive}
        if target.column in OUTCOMES.keys() - given and len(given) < 2 and not wide:
            raise (
                no_time_error(sheet, spec, catalogue)
                if target.is_time
                else no_outcome_error(sheet, target)
            )
        if "gpu" not in mapping and not (wide and wide.gpu):
            raise no_gpu_error(sheet)
        time_titles = mapping["time_s"].source if "time_s" in mapping else []
        if wide:
            time_titles = _wide_titles(sheet, wide)
        sheet, skipped = _drop_other_metrics(sheet, time_titles)
        findings += skipped

    frame = _read_columns(sheet, mapping, spec)
    for name in ("kernel", "gpu"):
        if name in mapping and (measured or name == "kernel"):
            sheet.refuse(frame[name].isna(), f"`{name}` is blank. Fill it in, or remove the row.")
    for name in frame.columns.intersection(_NEVER_NEGATIVE):
        sheet.refuse(frame[name] < 0, f"`{name}` is below zero. Correct it or blank it.")
    frame = _restore_achieved_bandwidth(frame, sheet, mapping, spec)
    frame, notices = _melt(frame, sheet, wide, spec) if wide else _add_achieved_rates(frame)
    findings += notices
    sheet.refuse(frame["time_s"] <= 0, "the time must be above zero. Remove the row.")
    if measured:
        _check_target(frame, sheet, mapping, target)
        frame = with_outcomes(frame, ["time_s"])
    if "kernel" not in frame:
        texts = kernel_candidates(sheet, spec) if measured else []
        if varying := [title for title in texts if sheet.cells[title].nunique() > 1]:
            raise no_kernel_error(sheet, varying)
        frame["kernel"] = ONE_KERNEL
        wording = "{path} has no `kernel`, so all its rows are taken to be of one kernel."
        findings.append(Finding.of("columns", wording, path=sheet.path))
    frame, renamed = with_dimension_names(frame, spec, labels)
    roles = _roles_of_aliases(frame, mapping, [*spec.where, *labels], spec)
    return Measurements(frame, roles, sheet.findings + findings + renamed)


def _check_target(
    frame: pd.DataFrame, sheet: Sheet, mapping: dict[str, ColumnSpec], target: Target
) -> None:
    """Refuse a cell of the target, or of an outcome that gives it, that is no positive number."""
    if target.is_time:
        return
    is_implied = target.column in OUTCOMES and target.column not in frame
    for name in frame.columns.intersection(list(OUTCOMES) if is_implied else [target.column]):
        values = frame[name]
        if not pd.api.types.is_numeric_dtype(values) and mapping[name].source:
            values = frame[name] = sheet.numbers(mapping[name].source[0])
        sheet.refuse(values <= 0, f"`{name}` must be above zero. Correct it or blank it.")


def _drop_other_metrics(sheet: Sheet, time_titles: list[str]) -> tuple[Sheet, list[Finding]]:
    """Leave out the rows for which a column of units says that the number is not a time."""
    units = find_unit_column(sheet, time_titles[0]) if time_titles else None
    if units is None:
        return sheet, []
    others = [unit for unit in units.dropna().unique() if not is_time_unit(unit)]
    if not others:
        return sheet, []
    is_other = units.isin(others)
    finding = Finding.of(
        "skipped-rows",
        "{path}: left out {rows:,} rows that hold no time, as `{column}` is {units}.",
        "notice" if all(map(parse_unit, others)) else "warning",  # it may be a misspelt time
        path=sheet.path,
        rows=is_other.sum(),
        column=units.name,
        units=others,
    )
    return sheet.select(~is_other), [finding]


def _read_columns(sheet: Sheet, mapping: dict[str, ColumnSpec], spec: DataSpec) -> pd.DataFrame:
    """Read every mapped column. The GPU comes first and the time last, as others depend on them."""

    def spec_key(name: str) -> Key | None:
        return ("columns", name) if name in spec.columns else None

    lines = sheet.cells.index
    gpus = pd.Series(np.nan, index=lines, dtype="str")
    if "gpu" in mapping:
        gpus = _read_column(sheet, "gpu", mapping["gpu"], gpus, spec_key("gpu"))
    always = {"gpu": gpus, "time_s": pd.Series(np.nan, index=lines)}
    columns = {
        name: always[name]
        if name in always
        else _read_column(sheet, name, origin, gpus, spec_key(name))
        for name, origin in mapping.items()
    }
    frame = pd.DataFrame(columns | always, index=lines)
    if "config" in frame:
        frame["config"] = frame["config"].fillna("default")
    if "operator" in frame:
        frame["operator"] = frame["operator"].str.lower()
    if "time_s" in mapping:
        frame["time_s"] = _read_times(sheet, mapping["time_s"], frame, spec, spec_key("time_s"))
    return frame


def _read_column(
    sheet: Sheet, name: str, origin: ColumnSpec, gpus: pd.Series, key: Key | None
) -> pd.Series:
    """Read the column ``name``. ``key`` is where the spec states its origin, if it does."""
    if origin.value is not None:
        cells = pd.DataFrame({name: str(origin.value)}, index=sheet.cells.index, dtype="str")
        origin = ColumnSpec(source=[name], unit=origin.unit)
        return _read_column(Sheet(sheet.path, cells), name, origin, gpus, key)
    if len(origin.source) > 1:
        return _join_columns(sheet, name, origin.source, gpus)
    (title,) = origin.source
    if name in TEXT:
        return as_text(sheet.cells[title])
    may_be_flag = title_key(name) in _DIMENSION_KEYS or name in BOOKKEEPING
    if may_be_flag and (flags := sheet.booleans(title)) is not None:
        return flags
    if name in KNOWN_ROLES or origin.unit:
        return sheet.numbers(title, _find_unit(sheet, name, origin, key), base_unit(name))
    return _read_own_column(sheet, title, gpus)


def _join_columns(sheet: Sheet, name: str, titles: list[str], gpus: pd.Series) -> pd.Series:
    """Build a label such as ``m=64 n=128`` from several columns."""
    if name not in ("config", "kernel"):
        raise InputError(
            f"`{name}` comes from one column. Only `config` and `kernel` join several.",
            ("columns", name),
        )
    label = title_key if name == "kernel" else str.lower
    parts = pd.DataFrame({label(title): _read_own_column(sheet, title, gpus) for title in titles})
    return config_from(parts, list(parts.columns))


def _read_own_column(sheet: Sheet, title: str, gpus: pd.Series) -> pd.Series:
    """Read a column that evalkit does not know: as numbers if possible, and otherwise as text."""
    column = sheet.cells[title]
    if sheet.is_numeric(title) and not _numbers_would_collide(column, gpus):
        return sheet.numbers(title)
    return as_text(column)


def _numbers_would_collide(column: pd.Series, gpus: pd.Series) -> bool:
    """Whether different labels, such as 1.1 and 1.10 or 1 and 001, would be equal as numbers.

    Only cells of the same GPU are compared, since separate runs may format a number differently.
    """
    if pd.api.types.is_numeric_dtype(column):
        return False
    if not column.str.fullmatch(r"0\d+|\d+\.\d*[1-9]0+").any():
        return False
    cells = column[column.str.fullmatch(r"\d+(?:\.\d+)?")].str.replace(r"\.0+$", "", regex=True)
    distinct = pd.DataFrame({"gpu": gpus[cells.index], "cell": cells}).drop_duplicates()
    return bool(distinct.astype({"cell": float}).duplicated().any())


def _find_unit(sheet: Sheet, name: str, origin: ColumnSpec, key: Key | None) -> Unit | None:
    """Return the unit that the spec gives for a column, or else the one in its title."""
    (title,) = origin.source
    is_renamed = name in KNOWN_ROLES and title != name
    in_title = title_unit(stem_and_unit(title)[1]) if is_renamed else None
    if is_renamed and name in ("power_w", "energy_j"):
        in_title = title_unit(ending_unit(title, unit_kind(name))[1])
    if in_title and in_title.kind != unit_kind(name):
        in_title = None
    if origin.unit is None:
        # A spec that maps a column to `time_s`, and gives no unit, says that it is in seconds.
        is_stated = in_title or title == name or (key and key[0] == "columns")
        if name == "time_s" and not is_stated and not sheet.has_units(title):
            raise no_unit_error(sheet, title)
        return in_title
    unit = parse_unit(origin.unit)
    if unit is None or (name in KNOWN_ROLES and unit.kind != unit_kind(name)):
        choices = _SUGGESTED_UNITS[unit_kind(name)].split()
        raise InputError(unknown(f"unit for `{name}`,", origin.unit, choices), key)
    if in_title and in_title != unit and title_key(title) != title_key(name):
        raise InputError(
            f'`unit` is {origin.unit}, but the column of {sheet.path} is called "{title}". '
            "Correct one of them.",
            key,
        )
    return unit


def _read_times(
    sheet: Sheet, origin: ColumnSpec, rows: pd.DataFrame, spec: DataSpec, key: Key | None
) -> pd.Series:
    """Read a column of times, in seconds. A rate is turned into a time by the work in ``rows``."""
    if len(origin.source) != 1:
        return _read_column(sheet, "time_s", origin, rows["gpu"], key)
    (title,) = origin.source
    if origin.unit == UNFILLED:
        raise InputError(
            f'the unit of "{title}" is not filled in. Replace {UNFILLED} with s, ms, us or ns, or '
            "for a rate with its unit, such as GB/s or TFLOP/s.",
            key,
        )
    spelling = (origin.unit or "").lower()
    unit = parse_unit(spelling)
    # TFLOPS and TFLOP/s are rates, but TFLOP is an amount of work.
    if unit and unit.kind in _WORK_OF_RATE and spelling.endswith(("s", "sec", "second")):
        work = _work_for_rate(rows, _WORK_OF_RATE[unit.kind], origin, spec, key)
        rates = sheet.numbers(title, unit, Unit(unit.kind))
        sheet.refuse(rates <= 0, f"`{title}` must be above zero. Correct it or blank it.")
        return work / rates
    units = find_unit_column(sheet, title)
    if units is None:
        return _read_column(sheet, "time_s", origin, rows["gpu"], key)
    seconds = pd.Series(np.nan, index=units.index)
    for name in filter(is_time_unit, units.dropna().unique()):
        if origin.unit and parse_unit(name) != unit:
            sheet.refuse(
                units == name,
                f"`{units.name}` contradicts the spec's `unit: {origin.unit}`. Remove `unit` from "
                "the spec, and each row's own is used.",
            )
        part = sheet.select(units == name)
        seconds[units == name] = part.numbers(title, parse_unit(name), base_unit("time_s"))
    return seconds


def _work_for_rate(
    rows: pd.DataFrame, name: str, rate: ColumnSpec, spec: DataSpec, key: Key | None
) -> pd.Series:
    """Return each row's ``bytes`` or ``flops``, from a column, its operator or a formula."""
    rows = with_derived(with_implied(rows, dict(KNOWN_ROLES)), parse_formulas(spec))
    if name not in rows or rows[name].isna().all():
        raise InputError(
            f'"{rate.source[0]}" is a rate in {rate.unit}, so its time needs each row\'s `{name}`. '
            "Add that column to the table, or a formula to the spec's `data`, such as "
            f"`derive: {{{name}: 8 * problem_size}}`.",
            key,
        )
    return rows[name]


def _wide_titles(sheet: Sheet, wide: WideSpec) -> list[str]:
    key = ("wide", "gpu" if wide.gpu else "kernel")
    return [require_title(sheet, wanted, key) for wanted in wide.gpu or wide.kernel]


def _melt(
    frame: pd.DataFrame, sheet: Sheet, wide: WideSpec, spec: DataSpec
) -> tuple[pd.DataFrame, list[Finding]]:
    """Repeat a wide table's rows for each column of times, whose title names a kernel or a GPU.

    If the rows name a kernel already, the title is appended to that name.
    """
    if frame["time_s"].notna().any():
        raise InputError(
            f"{sheet.path}: has one column for the time already. Remove `wide`.", ("wide",)
        )
    titles = _wide_titles(sheet, wide)
    rows = frame.drop(columns=titles, errors="ignore")
    parts = []
    for title, name in zip(titles, timed_names(titles), strict=True):
        origin = ColumnSpec(source=[title], unit=wide.unit)
        seconds = _read_times(sheet, origin, frame, spec, ("wide", "unit"))
        if wide.gpu:
            parts.append(rows.assign(gpu=name, time_s=seconds))
        else:
            kernel = rows["kernel"] + f" {name}" if "kernel" in rows else name
            parts.append(rows.assign(kernel=kernel, time_s=seconds))
    wording = "{path}: each of {titles} is taken to be the times of one {what}."
    what = "GPU" if wide.gpu else "kernel"
    finding = Finding.of("wide", wording, path=sheet.path, titles=titles, what=what)
    return pd.concat(parts), [finding]


def _is_gpu_rating(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column describes the GPU: it has one value on each, over several rows."""
    by_gpu = frame.groupby("gpu", dropna=False)[name]
    return bool(by_gpu.count().max() > 1 and by_gpu.nunique().max() == 1)


def _restore_achieved_bandwidth(
    frame: pd.DataFrame, sheet: Sheet, mapping: dict[str, ColumnSpec], spec: DataSpec
) -> pd.DataFrame:
    """Give ``Bandwidth (GB/s)`` its title back, unless its values show it is the GPU's rating."""
    name = "bandwidth_gb_s"
    if name not in mapping or name in spec.columns or mapping[name].source == [name]:
        return frame
    if _is_gpu_rating(frame, name):
        return frame
    (title,) = mapping[name].source
    return frame.drop(columns=name).assign(**{title: sheet.numbers(title)})


def _add_achieved_rates(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Copy an achieved bandwidth or FLOP rate to evalkit's ``timing`` column for it.

    ``predict`` then recovers the work, as the rate times the time.
    """
    achieved = [
        title
        for title in frame
        if title not in KNOWN_ROLES and pd.api.types.is_numeric_dtype(frame[title])
        if is_rate_title(title) and not _NOT_THE_MAIN_RATE.search(title)
        if not _is_gpu_rating(frame, title)
    ]
    copied = []
    for name, pattern in RATE_TITLES.items():
        matches = [match for match in map(pattern.search, achieved) if match]
        if len(matches) == 1 and name not in frame:
            title = matches[0].string
            frame = frame.assign(**{name: frame[title] * _RATE_PREFIXES[matches[0][1].lower()]})
            copied.append(f'"{title}"')
    wording = (
        "Read as achieved rates, not as the GPU's ratings: {titles}. In a comparison no model sees "
        "such a rate."
    )
    return frame, [Finding.of("achieved-rates", wording, titles=copied)] if copied else []


def _roles_of_aliases(
    frame: pd.DataFrame, mapping: dict[str, ColumnSpec], named: list[str], spec: DataSpec
) -> dict[str, Role]:
    """Find the roles of columns that the spec calls by the file's titles.

    With ``where: {time_ms: ...}``, for example, ``time_ms`` must be ``timing``, as ``time_s`` is.
    """
    role_of_title: dict[str, Role] = {
        origin.source[0]: KNOWN_ROLES[name]
        for name, origin in mapping.items()
        if name in KNOWN_ROLES and len(origin.source) == 1
    }
    roles: dict[str, Role] = {}
    for name in named:
        if name in (*KNOWN_ROLES, *spec.roles, *spec.columns) or name not in frame:
            continue
        (title,) = mapping[name].source if name in mapping else [name]
        if title in role_of_title:
            roles[name] = role_of_title[title]
        elif is_time_title(title) or (is_rate_title(title) and not _is_gpu_rating(frame, name)):
            roles[name] = "timing"
    return roles
