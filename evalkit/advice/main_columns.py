"""The bold guesses of ``evalkit init``: the GPU, the kernel, and the time with its unit."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from evalkit._support.errors import listing
from evalkit.advice.guesses import Guesses
from evalkit.data.readers.absent import possible_times, unexplained_fractions
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import holds_times, meaning_of, titles_meaning
from evalkit.data.readers.user_table import kernel_candidates
from evalkit.data.readers.values import UNFILLED
from evalkit.data.readers.wide import gpu_titles, time_titles, typical_titles
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import DataSpec

_VALUES_TRIED = 50  # of a column, as names of GPUs
_LONGEST_GPU_NAME = 5  # words


def guess_main_columns(sheet: Sheet, guesses: Guesses, catalogue: Catalogue) -> None:
    """Add ``columns`` or ``wide`` for the GPU, the kernel and the time, where needed."""
    cells = Cells(sheet)
    texts = kernel_candidates(cells, DataSpec(**guesses.keys))
    titled = titles_meaning("gpu", sheet.titles)
    naming = [title for title in (*titled, *texts) if _holds_gpus(sheet.cells[title], catalogue)]
    if "gpu" not in guesses.keys:
        reason = "it holds names of GPUs" if naming else "by its title"
        _choose(guesses, "gpu", naming or titled, reason)

    if titled := titles_meaning("kernel", sheet.titles):
        _choose(guesses, "kernel", titled, "by its title")
    elif not titles_meaning("operator", sheet.titles):
        texts = [title for title in texts if title not in naming]
        texts.sort(key=lambda title: sheet.cells[title].nunique() < 2)
        _choose(guesses, "kernel", texts, "the first column of text")
    _guess_times(cells, guesses, catalogue)


def guess_kernel(sheet: Sheet, guesses: Guesses, catalogue: Catalogue) -> None:
    """Take the first text column that varies as the kernel, if the table names no kernels."""
    spec = DataSpec(**guesses.keys)
    cells = Cells(sheet, spec.decimal)
    is_wide = spec.wide or (
        len(time_titles(cells)) > 1 and not titles_meaning("time_s", sheet.titles)
    )
    if is_wide and not gpu_titles(sheet.titles, spec, catalogue):
        return
    if titles_meaning("kernel", sheet.titles) or titles_meaning("operator", sheet.titles):
        return
    texts = [
        title
        for title in kernel_candidates(cells, spec)
        if sheet.cells[title].nunique() > 1 and not _holds_gpus(sheet.cells[title], catalogue)
    ]
    _choose(guesses, "kernel", texts, "the first column of text")


def guess_gpus_of_files(sheets: dict[str, Sheet], guesses: Guesses, catalogue: Catalogue) -> None:
    """Add ``gpu_of_file`` for the tables that name their GPU only above the header or in a path."""
    if "gpu" in guesses.keys or any(
        "gpu" in guesses.keys.get(key, ()) for key in ("columns", "wide")
    ):
        return
    for source, sheet in sheets.items():
        if titles_meaning("gpu", sheet.titles):
            continue
        places = {"the lines above the header": sheet.preamble, "its name": [Path(source).stem]}
        for place, lines in places.items():
            if gpu := _gpu_named_in(lines, catalogue):
                guesses.add(
                    "gpu_of_file", source, gpu, f"the GPU, which is from {place}", risky=True
                )
                break


def guess_gpu_names(names: Iterable[str], guesses: Guesses, catalogue: Catalogue) -> None:
    """Add ``gpu_names`` for the names that could mean several GPUs."""
    for name in names:
        first, *others = catalogue.candidates(name) or [name]
        if others:
            reason = f"the model, which could also be {listing(others)}"
            guesses.add("gpu_names", name, first, reason, risky=True)


def _choose(guesses: Guesses, name: str, titles: list[str], reason: str) -> None:
    if titles and titles[0] != name:
        others = f"; it could also be {listing(titles[1:], 3)}" if titles[1:] else ""
        guesses.add("columns", name, titles[0], reason + others)


def _holds_gpus(column: pd.Series, catalogue: Catalogue) -> bool:
    return any(catalogue.candidates(str(name)) for name in column.unique()[:_VALUES_TRIED])


def _gpu_named_in(lines: list[str], catalogue: Catalogue) -> str | None:
    """The longest run of words that names a GPU. A bare number could be anything."""
    words = [re.findall(r"[^\W_]+", line)[:_VALUES_TRIED] for line in lines]
    for length in range(_LONGEST_GPU_NAME, 0, -1):
        for line in words:
            for start in range(len(line) - length + 1):
                phrase = " ".join(line[start : start + length])
                if re.search(r"[A-Za-z] ?\d", phrase) and (known := catalogue.candidates(phrase)):
                    return known[0] if len(known) == 1 else phrase
    return None


def _guess_times(cells: Cells, guesses: Guesses, catalogue: Catalogue) -> None:
    titles = cells.sheet.titles
    titled = titles_meaning("time_s", titles)
    numeric = [title for title in titles if cells.is_numeric(title) or cells.has_units(title)]
    gpus = gpu_titles(numeric, DataSpec(**guesses.keys), catalogue)
    if titled:
        _one_time(cells, titled, guesses)
    elif len(gpus) > 1:
        _several_times(cells, "gpu", gpus, guesses)
    elif len(several := time_titles(cells)) > 1:
        _several_times(cells, "kernel", several, guesses)
    elif typical := typical_titles(possible_times(cells)):
        _several_times(cells, "kernel", typical, guesses)
    elif possible := possible_times(cells):
        _one_time(cells, possible, guesses)
    elif len(fractions := unexplained_fractions(cells)) > 1 and not (middle := _middles(fractions)):
        _several_times(cells, "kernel", fractions, guesses)
    elif len(fractions) > 1:
        _one_time(cells, middle, guesses)
    elif fractions:
        _one_time(cells, fractions, guesses)


def _middles(titles: list[str]) -> list[str]:
    """Return ``y_50`` from the titles of percentiles, such as ``y_20``, ``y_50`` and ``y_80``."""
    percentiles = {title: re.fullmatch(r"(.*\D)(\d\d?)", title) for title in titles}
    stems = {found[1] if found else None for found in percentiles.values()}
    if len(stems) > 1:
        return []
    return [title for title, found in percentiles.items() if found and found[2] == "50"]


def _one_time(cells: Cells, titles: list[str], guesses: Guesses) -> None:
    has_row_units = meaning_of(titles[0]) and cells.units_of_rows(titles[0]) is not None
    if _states_unit(cells, titles[0]) or has_row_units:
        _choose(guesses, "time_s", titles, "its unit is in the file")
        return
    time = {"from": titles[0], "unit": UNFILLED}
    guesses.add("columns", "time_s", time, _unit_request(cells, titles[:1]), risky=True)


def _several_times(cells: Cells, key: str, titles: list[str], guesses: Guesses) -> None:
    what = "a GPU" if key == "gpu" else "a kernel"
    bare = [title for title in titles if not _states_unit(cells, title)]
    if not bare:
        guesses.add("wide", key, titles, f"each holds the times of {what}")
        return
    guesses.add("wide", key, bare, f"that each holds the times or rates of {what}", risky=True)
    guesses.add("wide", "unit", UNFILLED, _unit_request(cells, bare), risky=True)


def _states_unit(cells: Cells, title: str) -> bool:
    return holds_times(title) or title == "time_s" or cells.has_units(title, "time")


def _unit_request(cells: Cells, titles: list[str]) -> str:
    """Word the comment that asks for the unit of these columns, with what may help to recall it."""
    units = cells.units_of_rows(titles[0])
    if units is not None:
        hint = f"`{units.name}` has {listing(units.dropna().unique(), 4)}; only times are read"
    else:
        median = pd.concat([cells.numbers(title) for title in titles]).median()
        hint = f"the file states none, and the median is {median:.3g}"
    return f"the unit, and fill it in: s, ms, us, ns, or a rate such as GB/s ({hint})"
