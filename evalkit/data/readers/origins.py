"""Which column of a user's table each of evalkit's comes from."""

from collections.abc import Iterable, Sequence

from evalkit._support.errors import InputError, listing, unknown
from evalkit.data.columns import FULL_NAME, KEY, KNOWN_ROLES, TIMINGS
from evalkit.data.findings import Finding
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.titles import (
    Match,
    Meaning,
    fit_of,
    holds_times,
    is_statistic,
    may_be_kernel_time,
    meaning_of,
    title_for,
    titles_meaning,
    typical_statistic,
    unit_in,
    unit_kind,
)
from evalkit.data.readers.units import parse_unit, squeezed
from evalkit.operators.shapes import DIMENSIONS, OPERATORS
from evalkit.spec.data import ColumnSpec, DataSpec

_DIMENSION_OF = {squeezed(name): name for name in DIMENSIONS}
_IMPORTED_TITLES = {*KEY, "time_s", "launches", "tool", FULL_NAME}
# The values that a GPU's setting can have, in each unit. No value is possible in two units.
_CLOCK_RANGES = {"GHz": (0.1, 25), "MHz": (100, 25e3), "kHz": (1e5, 25e6), "Hz": (1e8, 25e9)}
_SETTING_RANGES = {
    "clock_mhz": _CLOCK_RANGES,
    "memory_clock_mhz": _CLOCK_RANGES,
    "power_limit_w": {"W": (5, 3e3), "mW": (5e3, 3e6)},
}


def is_imported_table(titles: Iterable[str]) -> bool:
    """Whether ``evalkit import`` wrote this table. Its other titles then name benchmark axes."""
    return _IMPORTED_TITLES.issubset(titles)


def column_origins(
    cells: Cells, spec: DataSpec, labels: Sequence[str]
) -> tuple[dict[str, ColumnSpec], list[Finding]]:
    """Where each column comes from: the spec's word, then titles that are evalkit's, then the rest.

    ``labels`` are further columns that the spec names.
    """
    sheet = cells.sheet
    titles = [title for title in sheet.titles if title != FULL_NAME]
    origins, findings = _stated(cells, spec, titles)
    used = {origin.source[0] for origin in origins.values() if len(origin.source) == 1}
    own = _own_columns(spec, labels, titles, origins)

    # A column that the spec only selects by, or derives from, may be one of evalkit's as well.
    taken = {*used, *(title for name, title in own.items() if name in spec.roles)}
    is_imported = is_imported_table(sheet.titles)
    claims: dict[str, dict[str, Meaning]] = {}
    for title in titles:
        meaning = meaning_of(title)
        if meaning is None or meaning.name in origins or (is_imported and title != meaning.name):
            continue
        if meaning.name in _SETTING_RANGES and meaning.match != Match.NAME:
            unit = _unit_in_range(cells, title, meaning.name)
            if unit is None or (
                unit and meaning.unit and parse_unit(unit) != parse_unit(meaning.unit)
            ):
                continue
            meaning = meaning._replace(unit=unit)
        if meaning.match == Match.NAME or title not in taken:
            claims.setdefault(meaning.name, {})[title] = meaning
    has_time = "time_s" in origins or "time_s" in claims or spec.wide
    if not has_time and (only := _only_time(titles)) and only not in taken:
        claims["time_s"] = {only: Meaning("time_s", unit_in(only)[1], Match.SYNONYM)}
    for name, rivals in claims.items():
        title = _best_title(cells, name, rivals)
        origins[name] = ColumnSpec(source=[title], unit=rivals[title].unit or None)
        taken.add(title)
    # A bandwidth is told of later, once it is known to be rated or achieved.
    renamed = [
        f'"{origins[name].source[0]}" is `{name}`'
        for name in claims
        if name not in (origins[name].source[0].lower(), "bandwidth_gb_s")
    ]
    if renamed:
        findings.append(Finding.of("columns", "{path}: {pairs}.", path=sheet.path, pairs=renamed))

    origins |= {name: ColumnSpec(source=[title]) for name, title in own.items()}
    taken.update(own.values())
    has_shapes = _settle_operator(cells, origins, spec)
    for title in titles:
        if title not in taken and title not in origins and title not in KNOWN_ROLES:
            name = _DIMENSION_OF.get(squeezed(title), title) if has_shapes else title
            is_free = name not in origins and name not in titles
            origins[name if is_free else title] = ColumnSpec(source=[title])
    return origins, findings


def stated_title(cells: Cells, wanted: str, key: tuple[str, ...]) -> str:
    """The title that the spec means by ``wanted``, at ``key``."""
    titles = cells.sheet.titles
    title = title_for(wanted, titles)
    if title is None:
        raise InputError(f"{cells.sheet.path}: {unknown('column', wanted, titles)}", key)
    return title


def _stated(
    cells: Cells, spec: DataSpec, titles: list[str]
) -> tuple[dict[str, ColumnSpec], list[Finding]]:
    """The origins that the spec's ``gpu`` and ``columns`` give."""
    origins = {}
    findings = []
    if spec.gpu and _names_several_gpus(cells):
        wording = "{path} names several GPUs, so `gpu` is not applied to it."
        findings.append(Finding.of("gpu-names", wording, "warning", path=cells.sheet.path))
    elif spec.gpu:
        origins["gpu"] = ColumnSpec(value=spec.gpu)
    times = [title for title in titles_meaning("time_s", titles) if title != "time_s"]
    for name, origin in spec.columns.items():
        found = [stated_title(cells, source, ("columns", name)) for source in origin.source]
        timed = [title for title in found if title in times]
        if timed and name not in TIMINGS:
            raise InputError(
                f"`{name}` cannot come from `{timed[0]}`, the time. Use another column.",
                ("columns", name),
            )
        origins[name] = origin.model_copy(update={"source": found})
    return origins, findings


def _own_columns(
    spec: DataSpec, labels: Sequence[str], titles: list[str], origins: dict[str, ColumnSpec]
) -> dict[str, str]:
    """The title of each column of the user's own that the spec names."""
    own = {}
    for name in (*spec.roles, *spec.where, *spec.require, *labels):
        if name in KNOWN_ROLES or name in origins or name in spec.derive:
            continue
        if title := title_for(name, titles):
            own[name] = title
    return own


def _only_time(titles: list[str]) -> str | None:
    """Return the one title that states a unit of time, apart from statistics such as ``std``."""
    times = [
        title
        for title in titles
        if holds_times(title) and (typical_statistic(title) or not is_statistic(title))
    ]
    return times[0] if len(times) == 1 and may_be_kernel_time(times[0]) else None


def _unit_in_range(cells: Cells, title: str, name: str) -> str | None:
    """Return the only unit in which a column's values are possible for the setting ``name``.

    The unit is "" if each cell states its own, and None if the column cannot be that setting.
    """
    if cells.has_units(title, unit_kind(name)):
        return ""
    if not cells.is_numeric(title):
        return None
    values = cells.numbers(title).dropna()
    fitting = (unit for unit, ends in _SETTING_RANGES[name].items() if values.between(*ends).all())
    return next(fitting, None)


def _names_several_gpus(cells: Cells) -> bool:
    return any(
        cells.sheet.cells[title].nunique() > 1 and not cells.is_numeric(title)
        for title in titles_meaning("gpu", cells.sheet.titles)
    )


def _best_title(cells: Cells, name: str, rivals: dict[str, Meaning]) -> str:
    fits = {title: fit_of(title, meaning) for title, meaning in rivals.items()}
    best = [title for title, fit in fits.items() if fit == min(fits.values())]
    if len(best) > 1 and name in _SETTING_RANGES:
        # Beside the clock that was set, a table may log the one that was reached, which drifts.
        counts = cells.sheet.cells[best].nunique()
        best = list(counts.index[counts == counts.min()])[:1]
    if len(best) == 1:
        return best[0]
    origin = f'"{best[0]}"'
    if name == "time_s" and not rivals[best[0]].unit:
        origin = f"{{from: {origin}, unit: ms}}"
    raise InputError(
        f"{cells.sheet.path}: `{name}` could be any of {listing(best)}. Say which in the spec's "
        f"`data`, with `columns: {{{name}: {origin}}}`. `evalkit init` writes such a spec."
    )


def _settle_operator(cells: Cells, origins: dict[str, ColumnSpec], spec: DataSpec) -> bool:
    """Whether the rows give shapes. A column ``operator`` also names kernels that have no other."""
    origin = origins.get("operator")
    if origin is None:
        return False
    origins.setdefault("kernel", origin)
    if "operator" in (*spec.columns, *spec.roles, *spec.where):
        return True
    named = {str(name).lower() for name in cells.sheet.cells[origin.source[0]].unique()}
    if named.isdisjoint(OPERATORS):
        del origins["operator"]
        return False
    return True
