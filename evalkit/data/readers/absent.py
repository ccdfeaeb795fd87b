"""Why a table lacks a column that it needs, and what will put that right."""

import re

from evalkit._support.errors import InputError, listing
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.header import no_header
from evalkit.data.readers.rates import names_rate
from evalkit.data.readers.titles import holds_times, is_statistic, meaning_of, names_work
from evalkit.data.readers.wide import gpu_titles, time_titles, typical_titles
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import DataSpec

_INIT = "`evalkit init` writes such a spec."
_TYPICAL_FIRST = re.compile("mean|avg|average|median", re.IGNORECASE)
_TIME_LIKE = re.compile("time|laten|durat|elapsed", re.IGNORECASE)


def possible_times(cells: Cells) -> list[str]:
    """The columns of numbers whose titles hint at a time, with the likeliest first."""
    hinting = [
        title
        for title in cells.sheet.titles
        if meaning_of(title) is None and not names_rate(title)
        if holds_times(title) or _TIME_LIKE.search(title) or is_statistic(title)
        if cells.is_numeric(title) or cells.has_units(title, "time")
    ]
    hinting += [title for title in time_titles(cells) if title not in hinting]

    def unlikelihood(title: str) -> tuple[bool, bool]:
        is_typical = _TYPICAL_FIRST.search(title) or not is_statistic(title)
        return not is_typical, not holds_times(title)

    return sorted(hinting, key=unlikelihood)


def unexplained_fractions(cells: Cells) -> list[str]:
    """The columns that look measured, though their titles say nothing of what they are."""
    return [
        title
        for title in cells.sheet.titles
        if meaning_of(title) is None and not names_work(title) and not names_rate(title)
        if cells.is_numeric(title) and (cells.numbers(title).dropna() % 1 != 0).any()
    ]


def no_time(cells: Cells, spec: DataSpec, catalogue: Catalogue) -> InputError:
    """The error for a table in which no title is known to be the time."""
    sheet = cells.sheet
    gpus = gpu_titles(sheet.titles, spec, catalogue)
    several = time_titles(cells)
    possible = possible_times(cells)
    rates = [title for title in sheet.titles if names_rate(title)]
    numbers = [title for title in sheet.titles if title.isdecimal() and title not in gpus]
    if numbers and not any(map(meaning_of, sheet.titles)):
        return no_header(sheet.path, len(sheet.preamble) + 1, numbers[0])
    if len(gpus) > 1 and (spec.gpu or set(gpus) <= set(several)):
        cause = f"has a column for each of {listing(gpus)}, and is given one GPU as well"
        fix = "Remove `--gpu`, or the table's or the spec's `gpu`."
    elif len(gpus) > 1:
        cause = f"has a column for each of {listing(gpus)}, with no unit"
        fix = f'Call each as "{gpus[0]} (ms)", or {_wide("gpu", gpus, ", unit: ms")} {_INIT}'
    elif len(several) > 1:
        cause = f"has times in {listing(several)}"
        fix = f"If each is a kernel, {_wide('kernel', several)} {_INIT} For one alone, use "
        fix += f'`columns: {{time_s: "{several[0]}"}}`.'
    elif (typical := typical_titles(possible)) and not any(map(holds_times, typical)):
        cause = f"has times in {listing(typical)}, with no unit"
        fix = f"If each is a kernel, and they are in ms, {_wide('kernel', typical, ', unit: ms')} {_INIT}"
    elif possible and holds_times(possible[0]):
        cause = "has no column that is known to be the kernel's time"
        fix = f'If it is "{possible[0]}", say so in the spec\'s `data`, with '
        fix += f'`columns: {{time_s: "{possible[0]}"}}`. {_INIT}'
    elif possible:
        return no_unit(cells, possible[0])
    elif rates:
        cause = f"has the rates {listing(rates)}, and no time"
        fix = 'Have the benchmark write its times, in a column such as "Time (ms)". Or give each '
        fix += "row's `bytes` or `flops`, and the rate's unit in the spec's `data`, as in "
        fix += f'`columns: {{time_s: {{from: "{rates[0]}", unit: GB/s}}}}`.'
    elif fractions := unexplained_fractions(cells):
        cause = f"no title says that it is a time, or gives a unit, among {listing(fractions)}"
        fix = f'If they are times, add the unit to each title: "{fractions[0]} (ms)". If they '
        fix += "are rates, give their unit in the spec that `evalkit init` writes."
    else:
        cause = f"has no column of times among {listing(sheet.titles)}"
        fix = 'Add one, such as "Time (ms)". If one of these is the time, give it that title.'
    return InputError(f"{sheet.path}: {cause}. {fix}")


def no_unit(cells: Cells, title: str) -> InputError:
    """The error for a time whose unit nothing states."""
    return InputError(
        f'{cells.sheet.path}: "{title}" has no unit. Call it "{title} (ms)", or say so in the '
        f'spec\'s `data`, with `columns: {{time_s: {{from: "{title}", unit: ms}}}}`. '
        "The units are s, ms, us and ns."
    )


def no_gpu(cells: Cells) -> InputError:
    """The error for a table that does not say where it was measured."""
    return InputError(
        f"{cells.sheet.path}: no column `gpu` among {listing(cells.sheet.titles)}. Name its one "
        "GPU with `--gpu NAME`, or with `gpu` in the spec's `data`. If a column names the GPUs, "
        "use `columns: {gpu: TITLE}` there."
    )


def no_kernel(cells: Cells, candidates: list[str]) -> InputError:
    """The error for a table with columns of text, none of which is known to name the kernel."""
    return InputError(
        f"{cells.sheet.path}: no column `kernel`, though it could be {listing(candidates)}. Name "
        f'it in the spec\'s `data`, with `columns: {{kernel: "{candidates[0]}"}}`. {_INIT} '
        "If the rows are all of one kernel, use `columns: {kernel: {value: NAME}}`."
    )


def _wide(key: str, titles: list[str], more: str = "") -> str:
    quoted = ", ".join(f'"{title}"' for title in titles)
    return f"say so in the spec's `data`, with `wide: {{{key}: [{quoted}]{more}}}`."
