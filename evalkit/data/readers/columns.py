"""Decide which column of a user's table gives each of evalkit's, and explain a missing one."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit.data.columns import FULL_NAME, KEY, KNOWN_ROLES, OUTCOMES, TIMINGS, Target
from evalkit.data.findings import Finding
from evalkit.data.readers.layout import no_header_error
from evalkit.data.readers.quantities import is_time_unit, parse_unit
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import (
    MatchKind,
    TitleMatch,
    average_word,
    find_title,
    is_bookkeeping,
    is_rate_title,
    is_size_title,
    is_statistic,
    is_time_title,
    match_rank,
    match_title,
    may_be_kernel_time,
    stem_and_unit,
    timed_names,
    title_key,
    titles_for,
    unit_kind,
    unitless_outcome,
)
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.precisions import is_precision
from evalkit.operators.shapes import DIMENSIONS, OPERATORS
from evalkit.spec.schema import ColumnSpec, DataSpec, WideSpec

_DIMENSION_OF_KEY = {title_key(name): name for name in DIMENSIONS}
_IMPORTED_TITLES = {*KEY, "time_s", "launches", "tool", FULL_NAME}
# The values that a GPU's setting can have, in each unit. No value is possible in two units.
_CLOCK_RANGES = {"GHz": (0.1, 25), "MHz": (100, 25e3), "kHz": (1e5, 25e6), "Hz": (1e8, 25e9)}
_SETTING_RANGES = {
    "clock_mhz": _CLOCK_RANGES,
    "memory_clock_mhz": _CLOCK_RANGES,
    "power_limit_w": {"W": (5, 3e3), "mW": (5e3, 3e6)},
}
_HINTS_AT_AVERAGE = re.compile("mean|avg|average|median", re.IGNORECASE)
_HINTS_AT_TIME = re.compile("time|laten|durat|elapsed", re.IGNORECASE)
_INIT_HINT = "`evalkit init` writes such a spec."


def map_columns(
    sheet: Sheet, spec: DataSpec, labels: Sequence[str]
) -> tuple[dict[str, ColumnSpec], list[Finding]]:
    """Map the name of each column in the result to where it comes from in the sheet.

    What the spec states comes first, then titles that mean one of evalkit's columns. The remaining
    columns keep their titles. ``labels`` are more columns that the spec names, such as a split's
    ``group``.
    """
    titles = [title for title in sheet.titles if title != FULL_NAME]
    mapping, findings = _stated_columns(sheet, spec, titles)
    own = _named_own_columns(spec, labels, titles, mapping)

    # A column that the spec only selects by, or derives from, may also be one of evalkit's.
    taken = {origin.source[0] for origin in mapping.values() if len(origin.source) == 1}
    taken |= {title for name, title in own.items() if name in spec.roles}
    matched = _matched_columns(sheet, spec, titles, set(mapping), taken)
    mapping |= matched | {name: ColumnSpec(source=[title]) for name, title in own.items()}
    taken |= {*own.values(), *(origin.source[0] for origin in matched.values())}

    # A bandwidth is reported later, once it is known to be the GPU's rating or an achieved rate.
    renamed = [
        f'"{origin.source[0]}" is `{name}`'
        for name, origin in matched.items()
        if name not in (origin.source[0].lower(), "bandwidth_gb_s")
    ]
    if renamed:
        findings.append(Finding.of("columns", "{path}: {pairs}.", path=sheet.path, pairs=renamed))

    if "operator" in mapping:
        mapping.setdefault("kernel", mapping["operator"])
        if not _names_operators(sheet, mapping["operator"], spec):
            del mapping["operator"]
    for title in titles:
        if title not in taken and title not in mapping and title not in KNOWN_ROLES:
            name = _DIMENSION_OF_KEY.get(title_key(title), title)
            is_free = "operator" in mapping and name not in mapping and name not in titles
            mapping[name if is_free else title] = ColumnSpec(source=[title])
    return mapping, findings


def require_title(sheet: Sheet, wanted: str, key: tuple[str, ...]) -> str:
    """Return the title that the spec calls ``wanted``, or raise an error at the spec's ``key``."""
    title = find_title(wanted, sheet.titles)
    if title is None:
        raise InputError(f"{sheet.path}: {unknown('column', wanted, sheet.titles)}", key)
    return title


def is_imported_table(titles: Iterable[str]) -> bool:
    """Whether ``evalkit import`` wrote this table. Its other titles then name benchmark axes."""
    return _IMPORTED_TITLES.issubset(titles)


def _stated_columns(
    sheet: Sheet, spec: DataSpec, titles: list[str]
) -> tuple[dict[str, ColumnSpec], list[Finding]]:
    """Map the columns that the spec's ``gpu`` and ``columns`` state."""
    mapping = {}
    findings = []
    if spec.gpu and _has_several_gpus(sheet):
        wording = "{path} names several GPUs, so `gpu` is not applied to it."
        findings.append(Finding.of("gpu-names", wording, "warning", path=sheet.path))
    elif spec.gpu:
        mapping["gpu"] = ColumnSpec(value=spec.gpu)
    times = [title for title in titles_for("time_s", titles) if title != "time_s"]
    for name, origin in spec.columns.items():
        found = [require_title(sheet, source, ("columns", name)) for source in origin.source]
        timed = [title for title in found if title in times]
        if timed and name not in TIMINGS:
            raise InputError(
                f"`{name}` cannot come from `{timed[0]}`, the time. Use another column.",
                ("columns", name),
            )
        mapping[name] = origin.model_copy(update={"source": found})
    return mapping, findings


def _has_several_gpus(sheet: Sheet) -> bool:
    return any(
        sheet.cells[title].nunique() > 1 and not sheet.is_numeric(title)
        for title in titles_for("gpu", sheet.titles)
    )


def _named_own_columns(
    spec: DataSpec, labels: Sequence[str], titles: list[str], stated: dict[str, ColumnSpec]
) -> dict[str, str]:
    """Find the title of each of the user's own columns that the spec names."""
    own = {}
    for name in (*spec.roles, *spec.where, *spec.require, *labels):
        if name in KNOWN_ROLES or name in stated or name in spec.derive:
            continue
        if title := find_title(name, titles):
            own[name] = title
    return own


def _matched_columns(
    sheet: Sheet, spec: DataSpec, titles: list[str], stated: set[str], taken: set[str]
) -> dict[str, ColumnSpec]:
    """Map the columns that are recognised by their titles.

    The names in ``stated`` are mapped already. A title in ``taken`` cannot match as a synonym.
    """
    exact_only = is_imported_table(sheet.titles)
    candidates: dict[str, dict[str, TitleMatch]] = {}
    for title in titles:
        match = match_title(title) or _match_by_cells(sheet, title)
        if match is None or match.name in stated or (exact_only and title != match.name):
            continue
        if match.kind != MatchKind.NAME and title in taken:
            continue
        if match.kind != MatchKind.NAME and match.name in _SETTING_RANGES:
            match = _confirm_setting(sheet, title, match)
        if match:
            candidates.setdefault(match.name, {})[title] = match
    has_time = "time_s" in stated or "time_s" in candidates or spec.wide
    if not has_time and (only := _only_time_title(titles)) and only not in taken:
        candidates["time_s"] = {only: TitleMatch("time_s", stem_and_unit(only)[1])}
    chosen = {name: _choose_title(sheet, name, matches) for name, matches in candidates.items()}
    return {name: origin for name, origin in chosen.items() if origin}


def _match_by_cells(sheet: Sheet, title: str) -> TitleMatch | None:
    """Accept a column called power or energy if each of its cells states the unit."""
    name = unitless_outcome(title)
    if name and sheet.has_units(title, unit_kind(name)):
        return TitleMatch(name, kind=MatchKind.SYNONYM)
    return None


def _confirm_setting(sheet: Sheet, title: str, match: TitleMatch) -> TitleMatch | None:
    """Accept a column as a clock or a power limit only if its values are possible for one.

    Where neither the title nor the cells state a unit, the range of the values gives it.
    """
    if sheet.has_units(title, unit_kind(match.name)):
        return match._replace(unit="")
    if not sheet.is_numeric(title):
        return None
    values = sheet.numbers(title).dropna()
    for unit, (low, high) in _SETTING_RANGES[match.name].items():
        is_allowed = not match.unit or parse_unit(match.unit) == parse_unit(unit)
        if is_allowed and values.between(low, high).all():
            return match._replace(unit=unit)
    return None


def _only_time_title(titles: list[str]) -> str | None:
    """Return the one title that states a unit of time, ignoring statistics such as ``std``."""
    times = [
        title
        for title in titles
        if is_time_title(title) and (average_word(title) or not is_statistic(title))
    ]
    return times[0] if len(times) == 1 and may_be_kernel_time(times[0]) else None


def _choose_title(sheet: Sheet, name: str, matches: dict[str, TitleMatch]) -> ColumnSpec | None:
    """Pick the title that best matches the column ``name``, and refuse a tie.

    A tie for the power or the energy picks nothing, since most runs need neither. An empty column
    is picked only if all are empty.
    """
    filled = {title: match for title, match in matches.items() if sheet.cells[title].notna().any()}
    matches = filled or matches
    ranks = {title: match_rank(title, match) for title, match in matches.items()}
    best = [title for title, rank in ranks.items() if rank == min(ranks.values())]
    if name in _SETTING_RANGES:
        # Beside the clock that was set, a table may log the one that was reached, which drifts.
        best = [sheet.cells[best].nunique().idxmin()]
    unit = matches[best[0]].unit
    if len(best) == 1:
        return ColumnSpec(source=best, unit=unit or None)
    if name in ("power_w", "energy_j"):
        return None
    origin = f'"{best[0]}"'
    if name == "time_s" and not unit:
        origin = f"{{from: {origin}, unit: ms}}"
    raise InputError(
        f"{sheet.path}: `{name}` could be any of {listing(best)}. Say which in the spec's "
        f"`data`, with `columns: {{{name}: {origin}}}`. {_INIT_HINT}"
    )


def _names_operators(sheet: Sheet, origin: ColumnSpec, spec: DataSpec) -> bool:
    """Whether a column called ``operator`` holds evalkit's operators, and not just kernel names."""
    if "operator" in (*spec.columns, *spec.roles, *spec.where):
        return True
    return any(str(name).lower() in OPERATORS for name in sheet.cells[origin.source[0]].unique())


def find_unit_column(sheet: Sheet, title: str) -> pd.Series | None:
    """Find a column such as ``time_unit``, which gives each row's unit for the times in ``title``.

    Return None if there is none, or if the times' own title or cells state their unit.
    """
    if states_time_unit(sheet, title) or sheet.has_units(title):
        return None
    candidates = [
        other
        for other, column in sheet.cells.items()
        if title_key(other).endswith(("unit", "units"))
        if any(is_time_unit(str(cell)) for cell in column.dropna().unique())
    ]
    if len(candidates) > 1:
        candidates = [other for other in candidates if title_key(title) in title_key(other)]
    return sheet.cells[candidates[0]] if len(candidates) == 1 else None


def states_time_unit(sheet: Sheet, title: str) -> bool:
    """Whether a column's title, or each of its cells, states a unit of time."""
    return title == "time_s" or is_time_title(title) or sheet.has_units(title, "time")


def infer_wide(
    sheet: Sheet, mapped: Iterable[str], spec: DataSpec, catalogue: Catalogue
) -> WideSpec | None:
    """Recognise a wide table, which has a column of times for each kernel or for each GPU.

    Return None unless the titles and the ``mapped`` columns leave no doubt about which it is.
    """
    titles = wide_time_titles(sheet)
    if "time_s" in mapped or len(titles) < 2:
        return None
    if gpu_titles(titles, spec, catalogue):
        return None if "gpu" in mapped else WideSpec(gpu=titles)
    return None if "kernel" in mapped else WideSpec(kernel=titles)


def wide_time_titles(sheet: Sheet) -> list[str]:
    """List the user's own columns that state a unit of time, one for each thing that was timed."""
    titles = [
        title for title in sheet.titles if not match_title(title) and states_time_unit(sheet, title)
    ]
    return [title for title in titles if not is_statistic(title)] or average_titles(titles)


def average_titles(titles: list[str]) -> list[str]:
    """Pick each kernel's median, or else its mean, from titles such as ``gemm.median``.

    The list is empty unless there are several such kernels.
    """
    for word in ("median", "p50", "mean", "avg", "average"):
        chosen = [title for title in titles if average_word(title).lower() == word]
        if len(chosen) > 1:
            return chosen
    return []


def gpu_titles(titles: list[str], spec: DataSpec, catalogue: Catalogue) -> list[str]:
    """Keep the titles that name a GPU."""
    return [
        title
        for title, name in zip(titles, timed_names(titles), strict=True)
        if name in spec.gpu_names or catalogue.candidates(name)
    ]


def time_candidates(sheet: Sheet) -> list[str]:
    """List the user's own numeric columns whose titles hint at a time, with the likeliest first."""
    titles = [
        title
        for title in sheet.titles
        if not match_title(title) and not is_rate_title(title)
        if is_time_title(title) or _HINTS_AT_TIME.search(title) or is_statistic(title)
        if sheet.is_numeric(title) or sheet.has_units(title, "time")
    ]
    titles += [title for title in wide_time_titles(sheet) if title not in titles]

    def rank(title: str) -> tuple[bool, bool]:
        is_average = _HINTS_AT_AVERAGE.search(title) or not is_statistic(title)
        return not is_average, not is_time_title(title)

    return sorted(titles, key=rank)


def has_times(sheet: Sheet) -> bool:
    """Whether a table has values in a column that is, or may be, a measured time."""
    titles = titles_for("time_s", sheet.titles) or time_candidates(sheet)
    return any(sheet.cells[title].notna().any() for title in titles)


def fractional_titles(sheet: Sheet) -> list[str]:
    """List the unrecognised columns that hold fractions, and so were probably measured."""
    return [
        title
        for title in sheet.titles
        if not match_title(title) and not is_size_title(title) and not is_rate_title(title)
        if sheet.is_numeric(title) and (sheet.numbers(title).dropna() % 1 != 0).any()
    ]


def kernel_candidates(sheet: Sheet, spec: DataSpec) -> list[str]:
    """List the unrecognised text columns that may name the kernels, leaving out the spec's."""
    named = [*spec.roles, *spec.where]
    named += [title for origin in spec.columns.values() for title in origin.source]
    used = {find_title(name, sheet.titles) for name in named}
    return [
        title
        for title in sheet.titles
        if title not in used and not match_title(title) and _may_name_kernels(sheet, title)
    ]


def _may_name_kernels(sheet: Sheet, title: str) -> bool:
    if is_size_title(title) or is_bookkeeping(title) or title_key(title).endswith("unit"):
        return False
    column = sheet.cells[title]
    if column.isna().any() or sheet.is_numeric(title) or sheet.has_units(title, "time"):
        return False
    return not any(map(is_precision, column.unique())) and sheet.booleans(title) is None


def no_time_error(sheet: Sheet, spec: DataSpec, catalogue: Catalogue) -> InputError:
    """Explain why no column is known to be the time, and say how to name it."""
    gpus = gpu_titles(sheet.titles, spec, catalogue)
    wide = wide_time_titles(sheet)
    candidates = time_candidates(sheet)
    averages = average_titles(candidates)
    rates = [title for title in sheet.titles if is_rate_title(title)]
    numbers = [title for title in sheet.titles if title.isdecimal() and title not in gpus]
    if numbers and not any(map(match_title, sheet.titles)):
        return no_header_error(sheet.path, len(sheet.preamble) + 1, numbers[0])
    if len(gpus) > 1 and (spec.gpu or set(gpus) <= set(wide)):
        cause = f"has a column for each of {listing(gpus)}, and is given one GPU as well"
        fix = "Remove `--gpu`, or the table's or the spec's `gpu`."
    elif len(gpus) > 1:
        cause = f"has a column for each of {listing(gpus)}, with no unit"
        fix = f'If they are in ms, call each as "{gpus[0]} (ms)", or '
        fix += _wide_advice("gpu", gpus, ", unit: ms")
    elif len(wide) > 1:
        cause = f"has times in {listing(wide)}"
        fix = f"If each is a kernel, {_wide_advice('kernel', wide)} For one alone, use "
        fix += f'`columns: {{time_s: "{wide[0]}"}}`.'
    elif averages and not any(map(is_time_title, averages)):
        cause = f"has times in {listing(averages)}, with no unit"
        fix = f"If each is a kernel's, in ms, {_wide_advice('kernel', averages, ', unit: ms')}"
    elif candidates and is_time_title(candidates[0]):
        cause = "has no column that is known to be the kernel's time"
        fix = f'If it is "{candidates[0]}", say so in the spec\'s `data`, with '
        fix += f'`columns: {{time_s: "{candidates[0]}"}}`. {_INIT_HINT}'
    elif candidates:
        return no_unit_error(sheet, candidates[0])
    elif rates:
        cause = f"has the rates {listing(rates)}, and no time"
        fix = 'Have the benchmark write its times, in a column such as "Time (ms)". Or give each '
        fix += "row's `bytes` or `flops`, and the rate's unit in the spec's `data`, as in "
        fix += f'`columns: {{time_s: {{from: "{rates[0]}", unit: GB/s}}}}`.'
    elif fractions := fractional_titles(sheet):
        cause = f"no title says that it is a time, or gives a unit, among {listing(fractions)}"
        fix = f'If they are times, add the unit to each title: "{fractions[0]} (ms)". If they '
        fix += "are rates, give their unit in the spec that `evalkit init` writes."
    else:
        cause = f"has no column of times among {listing(sheet.titles)}"
        fix = 'Add one, such as "Time (ms)". If one of these is the time, give it that title.'
    return InputError(f"{sheet.path}: {cause}. {fix}")


def no_outcome_error(sheet: Sheet, target: Target) -> InputError:
    """Explain why the table gives neither the power or energy that is the target, nor the rest."""
    for name in dict.fromkeys([target.column, "power_w", "energy_j"]):
        label, unit = OUTCOMES[name].label, OUTCOMES[name].unit
        titles = titles_for(name, sheet.titles)
        if len(titles) > 1:
            return InputError(
                f"{sheet.path}: `{name}` could be any of {listing(titles)}. Say which in the "
                f'spec\'s `data`, with `columns: {{{name}: "{titles[0]}"}}`.'
            )
        if unitless := [title for title in sheet.titles if unitless_outcome(title) == name]:
            return InputError(
                f'{sheet.path}: the {label} in "{unitless[0]}" has no unit. If it is in {unit}, '
                f'call it "{unitless[0]} ({unit})", or say so in the spec\'s `data`, with '
                f'`columns: {{{name}: {{from: "{unitless[0]}", unit: {unit}}}}}`.'
            )
    others = " and ".join(one.label for one in OUTCOMES.values() if one != target)
    return InputError(
        f"{sheet.path}: has no {target.label} among {listing(sheet.titles)}, nor both {others}. "
        f"Add a column `{target.column}`, or name it in the spec's `data`, with "
        f"`columns: {{{target.column}: {{from: TITLE, unit: {target.unit}}}}}`."
    )


def _wide_advice(key: str, titles: list[str], more: str = "") -> str:
    quoted = ", ".join(f'"{title}"' for title in titles)
    return f"say so in the spec's `data`, with `wide: {{{key}: [{quoted}]{more}}}`. {_INIT_HINT}"


def no_unit_error(sheet: Sheet, title: str) -> InputError:
    return InputError(
        f'{sheet.path}: "{title}" has no unit. If it is in ms, call it "{title} (ms)", or say so '
        f'in the spec\'s `data`, with `columns: {{time_s: {{from: "{title}", unit: ms}}}}`. '
        "The units are s, ms, us and ns."
    )


def no_gpu_error(sheet: Sheet) -> InputError:
    return InputError(
        f"{sheet.path}: no column `gpu` among {listing(sheet.titles)}. Name its one GPU with "
        "`--gpu NAME`, or with `gpu` in the spec's `data`. If a column names the GPUs, use "
        "`columns: {gpu: TITLE}` there."
    )


def no_kernel_error(sheet: Sheet, candidates: list[str]) -> InputError:
    return InputError(
        f"{sheet.path}: no column `kernel`, though it could be {listing(candidates)}. Name it in "
        f'the spec\'s `data`, with `columns: {{kernel: "{candidates[0]}"}}`. {_INIT_HINT} '
        "If the rows are all of one kernel, use `columns: {kernel: {value: NAME}}`."
    )
