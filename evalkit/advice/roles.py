"""Guess which of a table's own columns are static: they describe the work, known before a run.

Every function here takes timed rows in evalkit's names, with repeats not yet merged.
"""

import re
from enum import StrEnum

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from evalkit.data.checks.leakage import find_leaks
from evalkit.data.columns import KEY, KNOWN_ROLES, SETTINGS, shape_roles
from evalkit.data.readers.quantities import is_time_unit, split_unit
from evalkit.data.readers.titles import (
    is_bookkeeping,
    is_rate_title,
    is_repeat_count_title,
    is_size_title,
    is_statistic,
    is_time_title,
    match_title,
    stem_and_unit,
    title_key,
    words_of,
)
from evalkit.data.table import config_from
from evalkit.hardware.precisions import is_precision
from evalkit.spec.schema import Role

_MAX_STATIC = 12  # beyond this many, only the columns that tell workloads apart are kept
_MAX_REPEAT_RATIO = 1.2  # times further apart than this are of different workloads
_MIN_MEASURED_VALUES = 9  # distinct fractions that make a column look measured
_CLOSE_CORRELATION = 0.9
_MOST = 0.75  # the share of rows or values that must show a pattern
_SAMPLED_VALUES = 200
_AMOUNTS_OF_WORK = ("problem_size", "flops", "bytes", "precision")

# These are searched for in a title's key.
_TIMING_TITLE = re.compile(
    r"time(?!step)|laten|durat|elapsed|throughput|flops|bandwidth|gbs|gbps|util|cycle|ipc|speed"
    r"|persec|power|energy|watt|temp|std|effici|percent|pct|^(min|max|mean|median|avg|average|ratio)$"
    r"|joule|(actual|achieved|measured|observed|avg|mean|effective|loaded).*(clock|clk|freq)"
)
_COUNTER_TITLE = re.compile(
    r"inst|transact|request|sector|hit|miss|occup|stall|conflict|branch|replay|executed|counter"
    r"|overhead|operations"
)
# This matches one word of a title.
_SIZE_WORD = re.compile(
    r"(n|num|number|total)?(size|len|length|dim|batch|token|row|col|column|nnz|nonzero|edge|vertice"
    r"|node|element|elem|particle|atom|point|cell|pixel|param|parameter|width|height|channel)s?",
    re.IGNORECASE,
)


class Exclusion(StrEnum):
    """Why a column is not guessed to be static. ``evalkit init`` writes the text as a comment."""

    BOOKKEEPING = "it looks like bookkeeping"
    REPEAT_COUNT = "it looks like a count of repeats, which benchmarks choose from the time"
    TIMING_TITLE = "it may hold the measured time"
    LEAK = "it holds the measured time"
    FOLLOWS_TIME = "it follows the time closely, and may have been measured"
    MEASURED = "it looks measured; if no time is in it, its role is `counter`"
    CONSTANT = "it does not vary on a GPU"
    DIFFERS = "it differs between runs of one workload"
    REDUNDANT = "the other columns tell the workloads apart"


def exclude_columns(frame: pd.DataFrame, names: list[str]) -> dict[str, Exclusion]:
    """Return those of the columns ``names`` that should not be static, each with the reason.

    ``frame`` is indexed by line number.
    """
    lines = frame.index
    frame = frame.reset_index(drop=True)
    excluded = {name: reason for name in names if (reason := _exclude_alone(frame, name))}

    def static() -> list[str]:
        return [name for name in names if name not in excluded]

    # A column that differs between GPUs may still be work, if each GPU ran other sizes.
    for name, reason in list(excluded.items()):
        may_be_work = reason is Exclusion.DIFFERS or "version" in title_key(name)
        if may_be_work and separates_workloads(frame, static(), name):
            del excluded[name]
    for name in static():
        others = [other for other in static() if other != name]
        if _is_row_number(frame[name], lines) and not _adds_groups(frame, others, name):
            excluded[name] = Exclusion.BOOKKEEPING
    if len(static()) > _MAX_STATIC:
        excluded |= dict.fromkeys(_find_redundant(frame, static()), Exclusion.REDUNDANT)
    excluded |= dict.fromkeys(_find_certain_leaks(frame, static()), Exclusion.LEAK)
    for name in static():
        if _follows_time(frame, name) and not _was_chosen(frame, name):
            excluded[name] = Exclusion.FOLLOWS_TIME
    return excluded


def separates_workloads(frame: pd.DataFrame, static: list[str], name: str) -> bool:
    """Whether, without the column ``name``, rows with very different times would be merged."""
    if "config" in frame or _has_fractions(frame[name]):
        return False
    key = ["kernel", "gpu", *_work_columns(frame), *static]
    times = frame.groupby([*key, name], dropna=False)["time_s"].median().groupby(key, dropna=False)
    ratios = (times.max() / times.min())[times.size() > 1]
    return bool(len(ratios) and ratios.median() > _MAX_REPEAT_RATIO)


def holds_precisions(values: pd.Series) -> bool:
    """Whether a column holds number formats: by its title, or by more than half of its values."""
    is_known = [is_precision(value) for value in values.dropna().unique()]
    is_titled = title_key(str(values.name)) in ("dtype", "datatype")
    return bool(is_known) and (is_titled or 2 * sum(is_known) > len(is_known))


def looks_measured(title: str) -> bool:
    """Whether a title suggests a result of the run, or bookkeeping, rather than its input."""
    key = title_key(title)
    if _TIMING_TITLE.search(key) or _COUNTER_TITLE.search(key):
        return True
    tests = (is_rate_title, is_time_title, is_bookkeeping, is_repeat_count_title)
    return any(test(title) for test in tests)


def _exclude_alone(frame: pd.DataFrame, name: str) -> Exclusion | None:
    """Judge a column by its own title and values, without regard to the other own columns."""
    values = frame[name]
    is_numeric = is_numeric_dtype(values)
    if is_bookkeeping(name):
        return Exclusion.BOOKKEEPING
    if _may_be_timing(name, values) or _is_reached_clock(frame, name):
        return Exclusion.TIMING_TITLE
    if is_numeric and _COUNTER_TITLE.search(title_key(name)):
        return Exclusion.MEASURED
    if is_size_title(name) and "config" not in frame and values.nunique() > 1:
        return None
    if frame.groupby("gpu")[name].nunique(dropna=False).max() < 2:
        return Exclusion.CONSTANT
    # A solver takes longer with more iterations, while a benchmark repeats slow kernels less.
    is_repeat_count = is_numeric and is_repeat_count_title(name)
    if is_repeat_count and _rank_correlation(frame, name, ["kernel", "gpu"]) <= 0:
        return Exclusion.REPEAT_COUNT
    if _differs_between_runs(frame, name):
        return Exclusion.DIFFERS
    has_many_values = values.nunique() >= max(_MIN_MEASURED_VALUES, len(frame) / 4)
    return Exclusion.MEASURED if _has_fractions(values) and has_many_values else None


def _may_be_timing(title: str, values: pd.Series) -> bool:
    """Whether a column's title, or the units in its cells, suggest a time or a rate."""
    if not is_numeric_dtype(values):
        # A column of the units alone also gives the time away: ms means slower than us.
        cells = values.dropna().head(_SAMPLED_VALUES)
        is_unit_column = title_key(title).endswith(("unit", "units"))
        units = {cell if is_unit_column else split_unit(cell)[1] for cell in cells}
        return bool(units) and all(is_time_unit(unit) or is_rate_title(unit) for unit in units)
    if _TIMING_TITLE.search(title_key(title)) or is_rate_title(title):
        return True
    return is_time_unit(stem_and_unit(title)[1]) or (is_statistic(title) and _has_fractions(values))


def _is_reached_clock(frame: pd.DataFrame, title: str) -> bool:
    """Whether this is a second column for a setting, which logs what the card reached."""
    match = match_title(title)
    return match is not None and match.name in SETTINGS and match.name in frame


def _differs_between_runs(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column varies within a workload.

    Without a ``config``, the sign of that is that most of a kernel's values occur on one GPU only.
    """
    if "config" in frame:
        return bool(frame.groupby(["kernel", "config"])[name].nunique().max() > 1)
    return _share_on_several_gpus(frame, ["kernel"], name) < 0.5


def _share_on_several_gpus(frame: pd.DataFrame, key: list[str], name: str) -> float:
    """Return the share of rows whose value of ``name`` occurs on another GPU with the same key.

    Only keys that ran on several GPUs count. If there are none, the share is NaN.
    """
    is_comparable = frame.groupby(key, dropna=False)["gpu"].transform("nunique") > 1
    is_shared = frame.groupby([*key, name], dropna=False)["gpu"].transform("nunique") > 1
    return float(is_shared[is_comparable].mean())


def _follows_time(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column ranks the rows as their times do, on each GPU or within each kernel."""
    if not is_numeric_dtype(frame[name]):
        return False
    groupings = (["gpu"], ["kernel", "gpu"])
    return any(abs(_rank_correlation(frame, name, by)) >= _CLOSE_CORRELATION for by in groupings)


def _rank_correlation(frame: pd.DataFrame, name: str, by: list[str]) -> float:
    """Return Spearman's correlation of a column with the time, pooled within the groups ``by``."""
    groups = [frame[key] for key in by]
    ranks = frame[[name, "time_s"]].dropna().groupby(groups).rank()
    centred = ranks - ranks.groupby(groups).transform("mean")
    scale = float((centred**2).sum().prod()) ** 0.5
    return float(centred.prod(axis=1).sum()) / scale if scale else 0.0


def _was_chosen(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column shows that a person chose its values before the run.

    A size follows the time as closely as timer ticks do. But a size has a size's title, or is the
    same on every GPU, or is swept alike for several kernels, or has round or evenly spaced values.
    """
    if is_size_title(name) or any(map(_SIZE_WORD.fullmatch, words_of(name))):
        return True
    rows = frame.dropna(subset=name)
    workload = ["kernel", *rows.columns.intersection(["config", *_AMOUNTS_OF_WORK])]
    if _share_on_several_gpus(rows, workload, name) >= _MOST:
        return True
    sweeps = rows.groupby(["kernel", "gpu"])[name].apply(frozenset)
    if sweeps[sweeps.map(len) > 1].duplicated(keep=False).mean() >= _MOST:
        return True
    values = np.unique(rows[name])
    steps = np.diff(values)
    if len(steps) > 2 and np.allclose(steps, steps[0]):
        return True
    return bool(np.mean([_is_round(value) for value in values[:_SAMPLED_VALUES]]) >= _MOST)


def _is_round(value: float) -> bool:
    """Whether a number's digits have no prime factor above 7, as with 768, 50,000 or 0.25."""
    digits = abs(int(f"{value:.14e}".partition("e")[0].replace(".", "")))
    for prime in (2, 3, 5, 7):
        while digits and digits % prime == 0:
            digits //= prime
    return digits <= 1


def _has_fractions(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and bool((values.dropna() % 1 != 0).any())


def _is_row_number(values: pd.Series, lines: pd.Index) -> bool:
    """Whether a column counts up with the lines of the file."""
    if not is_numeric_dtype(values) or is_size_title(str(values.name)):
        return False
    return values.nunique() > 2 and (values - lines.to_numpy()).nunique() == 1


def _adds_groups(frame: pd.DataFrame, others: list[str], name: str) -> bool:
    """Whether a column tells apart rows that the kernel, the GPU and the ``others`` do not."""
    key = ["kernel", "gpu", *others]
    without = frame.groupby(key, dropna=False).ngroups
    return bool(frame.groupby([*key, name], dropna=False).ngroups > without)


def _find_redundant(frame: pd.DataFrame, static: list[str]) -> list[str]:
    kept: list[str] = []
    for name in static:
        if _adds_groups(frame, kept, name):
            kept.append(name)
    return [name for name in static if name not in kept]


def _find_certain_leaks(frame: pd.DataFrame, static: list[str]) -> list[str]:
    """List the columns that the leak guard would refuse if they were static."""
    if not static:
        return []
    if "config" not in frame:
        frame = frame.assign(config=config_from(frame, [*_work_columns(frame), *static]))
    roles: dict[str, Role] = KNOWN_ROLES | dict.fromkeys(static, "static")
    leaks = find_leaks(frame[[*KEY, "time_s", *static]], roles)
    return [leak.column for leak in leaks if leak.certain]


def _work_columns(frame: pd.DataFrame) -> list[str]:
    """List evalkit's own columns that give the amount of work or an operator's shape."""
    return [*frame.columns.intersection(_AMOUNTS_OF_WORK), *shape_roles(frame.columns)]
