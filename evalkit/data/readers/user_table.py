"""The user's own table as measurements, through its titles and the spec's ``columns``."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.findings import Finding
from evalkit.data.readers.absent import no_gpu, no_kernel, no_time
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.dimensions import with_dimension_names
from evalkit.data.readers.origins import column_origins, stated_title
from evalkit.data.readers.rates import add_achieved_rates, is_rating, names_rate
from evalkit.data.readers.sheet import Sheet, Source, read_sheet
from evalkit.data.readers.titles import holds_times, meaning_of, title_for
from evalkit.data.readers.units import is_time_unit, squeezed
from evalkit.data.readers.values import read_column, read_times, row_units
from evalkit.data.readers.wide import evident_wide, lengthened
from evalkit.data.table import Measurements
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import ColumnSpec, DataSpec, Role, WideSpec

ONE_KERNEL = "kernel"  # the name of the kernel in a table that names none
_NEVER_NEGATIVE = ("flops", "bytes", "problem_size", "threads_per_block", "blocks", "launches")


def read_user_sheet(source: Source, spec: DataSpec) -> Sheet:
    """The source's cells, under the header that has most of evalkit's titles and the spec's."""
    named = [*spec.roles, *(title for origin in spec.columns.values() for title in origin.source)]
    if spec.wide:
        named += [*spec.wide.kernel, *spec.wide.gpu]
    keys = set(map(squeezed, named))

    def recognise(title: str) -> bool:
        return squeezed(title) in keys or meaning_of(title) is not None or holds_times(title)

    return read_sheet(source, recognise, spec)


def measurements_of(
    sheet: Sheet,
    spec: DataSpec,
    catalogue: Catalogue,
    labels: Sequence[str] = (),
    *,
    measured: bool = True,
) -> Measurements:
    """The rows under evalkit's names and units, with repeats, blank times and unknown columns.

    Rows that are not ``measured`` need no column for the time or the GPU, and get blank ones.
    """
    cells = Cells(sheet, spec.decimal)
    origins, findings = column_origins(cells, spec, labels)
    wide = None
    if measured:
        wide = spec.wide or evident_wide(cells, set(origins), spec, catalogue)
        if "time_s" not in origins and not wide:
            raise no_time(cells, spec, catalogue)
        if "gpu" not in origins and not (wide and wide.gpu):
            raise no_gpu(cells)

        time = _wide_titles(cells, wide)[:1] if wide else origins["time_s"].source
        cells, skipped = _without_other_metrics(cells, time)
        findings += skipped
    frame = _columns(cells, origins, spec)
    for name in ("kernel", "gpu"):
        if name in origins and (measured or name == "kernel"):
            sheet.refuse(frame[name].isna(), f"`{name}` is blank. Fill it in, or remove the row.")
    for name in frame.columns.intersection(_NEVER_NEGATIVE):
        sheet.refuse(frame[name] < 0, f"`{name}` is below zero. Correct it or blank it.")
    frame = _without_achieved_bandwidth(frame, cells, origins, spec)
    if wide:
        frame, told = _from_wide(frame, cells, wide, spec)
        findings.append(told)
    else:
        findings += add_achieved_rates(frame)
    sheet.refuse(frame["time_s"] <= 0, "the time must be above zero. Remove the row.")
    if "kernel" not in frame:
        candidates = [
            title
            for title in kernel_candidates(cells, spec)
            if cells.sheet.cells[title].nunique() > 1
        ]
        if candidates and measured:
            raise no_kernel(cells, candidates)
        frame["kernel"] = ONE_KERNEL
        wording = "{path} has no `kernel`, so its rows are taken to be of one."
        findings.append(Finding.of("columns", wording, path=sheet.path))
    frame, renamed = with_dimension_names(frame, spec, labels)
    findings += renamed
    roles = _roles_of_aliases(frame, origins, [*spec.where, *labels], spec)
    return Measurements(frame, roles, sheet.findings + findings)


def kernel_candidates(cells: Cells, spec: DataSpec) -> list[str]:
    """Return the columns of text that may name the kernels, in a table with no title for that."""
    described = [*spec.roles, *spec.where]
    described += [title for origin in spec.columns.values() for title in origin.source]
    used = {title_for(name, cells.sheet.titles) for name in described}
    return [
        title
        for title in cells.sheet.titles
        if title not in used and meaning_of(title) is None and cells.may_name_kernels(title)
    ]


def _without_other_metrics(cells: Cells, time: list[str]) -> tuple[Cells, list[Finding]]:
    """Leave out the rows for which a column of units says that the number is not a time."""
    sheet = cells.sheet
    units = row_units(time, cells)
    if units is None:
        return cells, []
    others = [unit for unit in units.dropna().unique() if not is_time_unit(unit)]
    is_other = units.isin(others)
    if not others:
        return cells, []
    wording = "{path}: left out {rows:,} rows that hold no time, as `{column}` is {units}."
    finding = Finding.of(
        "skipped-rows",
        wording,
        path=sheet.path,
        rows=is_other.sum(),
        column=units.name,
        units=others,
    )
    return Cells(replace(sheet, cells=sheet.cells[~is_other]), cells.decimal), [finding]


def _columns(cells: Cells, origins: dict[str, ColumnSpec], spec: DataSpec) -> pd.DataFrame:
    def read(name: str, gpus: pd.Series) -> pd.Series:
        key = ("columns", name) if name in spec.columns else None
        return read_column(name, origins[name], cells, gpus, key)

    lines = cells.sheet.cells.index
    gpus = pd.Series(np.nan, index=lines, dtype="str")
    if "gpu" in origins:
        gpus = read("gpu", gpus)
    blank = pd.Series(np.nan, index=lines)
    first = {"gpu": gpus, "time_s": blank}  # the time comes last, since a rate needs the work
    columns = {name: first[name] if name in first else read(name, gpus) for name in origins}
    columns.setdefault("gpu", gpus)
    columns.setdefault("time_s", blank)
    if "config" in columns:
        columns["config"] = columns["config"].fillna("default")
    if "operator" in columns:
        columns["operator"] = columns["operator"].str.lower()
    frame = pd.DataFrame(columns, index=lines)
    if "time_s" in origins:
        key = ("columns", "time_s") if "time_s" in spec.columns else None
        frame["time_s"] = read_times(origins["time_s"], cells, frame, spec, key)
    return frame


def _roles_of_aliases(
    frame: pd.DataFrame, origins: dict[str, ColumnSpec], named: list[str], spec: DataSpec
) -> dict[str, Role]:
    """The roles of the columns that the spec calls by the file's title, such as ``time_ms``."""
    of_title: dict[str, Role] = {
        origin.source[0]: KNOWN_ROLES[name]
        for name, origin in origins.items()
        if name in KNOWN_ROLES and len(origin.source) == 1
    }
    roles: dict[str, Role] = {}
    for name in named:
        if name in (*KNOWN_ROLES, *spec.roles, *spec.columns) or name not in frame:
            continue
        (title,) = origins[name].source if name in origins else [name]
        if title in of_title:
            roles[name] = of_title[title]
        elif holds_times(title) or (names_rate(title) and not is_rating(frame, name)):
            roles[name] = "timing"
    return roles


def _without_achieved_bandwidth(
    frame: pd.DataFrame, cells: Cells, origins: dict[str, ColumnSpec], spec: DataSpec
) -> pd.DataFrame:
    """A title such as ``Bandwidth (GB/s)`` is the GPU's rating only if its values show that."""
    name = "bandwidth_gb_s"
    if name not in origins or name in spec.columns or origins[name].source == [name]:
        return frame
    if is_rating(frame, name):
        return frame
    (title,) = origins[name].source
    return frame.drop(columns=name).assign(**{title: cells.numbers(title)})


def _wide_titles(cells: Cells, wide: WideSpec) -> list[str]:
    key = ("wide", "gpu" if wide.gpu else "kernel")
    return [stated_title(cells, wanted, key) for wanted in wide.gpu or wide.kernel]


def _from_wide(
    frame: pd.DataFrame, cells: Cells, wide: WideSpec, spec: DataSpec
) -> tuple[pd.DataFrame, Finding]:
    key = "gpu" if wide.gpu else "kernel"
    titles = _wide_titles(cells, wide)
    if frame["time_s"].notna().any():
        raise InputError(
            f"{cells.sheet.path}: has one column for the time already. Remove `wide`.", ("wide",)
        )
    times = {}
    for title in titles:
        origin = ColumnSpec(source=[title], unit=wide.unit)
        times[title] = read_times(origin, cells, frame, spec, ("wide", "unit"))
    wording = "{path}: each of {titles} is taken to be the times of one {what}."
    what = "GPU" if wide.gpu else "kernel"
    told = Finding.of("wide", wording, path=cells.sheet.path, titles=titles, what=what)
    return lengthened(frame.drop(columns=titles, errors="ignore"), times, key), told
