"""Wide tables, which have a column of times for each kernel or for each GPU."""

import pandas as pd

from evalkit.data.readers.cells import Cells
from evalkit.data.readers.titles import (
    holds_times,
    is_statistic,
    meaning_of,
    subject_of,
    typical_statistic,
    without_word,
)
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import DataSpec, WideSpec


def time_titles(cells: Cells) -> list[str]:
    """Return the columns that state a unit of time, with one for each thing that was timed."""
    stating = [
        title
        for title in cells.sheet.titles
        if meaning_of(title) is None and (holds_times(title) or cells.has_units(title, "time"))
    ]
    return [title for title in stating if not is_statistic(title)] or typical_titles(stating)


def typical_titles(titles: list[str]) -> list[str]:
    """Return each kernel's median, or else its mean, from titles such as ``gemm.median``."""
    by_statistic: dict[str, list[str]] = {}
    for title in titles:
        by_statistic.setdefault(typical_statistic(title).lower(), []).append(title)
    preferred = (by_statistic.get(word, []) for word in ("median", "p50", "mean", "avg", "average"))
    return next((several for several in preferred if len(several) > 1), [])


def subjects_of(titles: list[str]) -> list[str]:
    """Name what each column timed, without a statistic that all the titles share."""
    subjects = [subject_of(title) for title in titles]
    statistics = {typical_statistic(subject) for subject in subjects}
    if len(titles) < 2 or len(statistics) > 1 or statistics == {""}:
        return subjects
    shared = f"{statistics.pop()}|[Ss]tats"
    return [without_word(subject, shared) or subject for subject in subjects]


def gpu_titles(titles: list[str], spec: DataSpec, catalogue: Catalogue) -> list[str]:
    """Those of these titles that name a GPU."""
    return [
        title
        for title, subject in zip(titles, subjects_of(titles), strict=True)
        if subject in spec.gpu_names or catalogue.candidates(subject)
    ]


def evident_wide(
    cells: Cells, present: set[str], spec: DataSpec, catalogue: Catalogue
) -> WideSpec | None:
    """What a table's columns of times stand for, where its ``present`` columns leave no doubt."""
    titles = time_titles(cells)
    if "time_s" in present or len(titles) < 2:
        return None
    if gpu_titles(titles, spec, catalogue):
        return None if "gpu" in present else WideSpec(gpu=titles)
    return None if "kernel" in present else WideSpec(kernel=titles)


def lengthened(frame: pd.DataFrame, times: dict[str, pd.Series], key: str) -> pd.DataFrame:
    """The rows once for each column of ``times``, whose title gives their ``kernel`` or ``gpu``.

    Where the rows name a kernel already, the title is added to that name.
    """
    parts = []
    for name, seconds in zip(subjects_of(list(times)), times.values(), strict=True):
        if key == "kernel" and "kernel" in frame:
            parts.append(frame.assign(kernel=frame["kernel"] + f" {name}", time_s=seconds))
        else:
            parts.append(frame.assign(**{key: name}, time_s=seconds))
    return pd.concat(parts)
