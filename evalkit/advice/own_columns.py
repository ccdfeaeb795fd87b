"""Guessing which of a table's own columns describe the work, and are known before a run."""

import re
from enum import StrEnum

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from evalkit.advice.guesses import Guesses
from evalkit.data.checks.guard import find_leaks
from evalkit.data.columns import FULL_NAME, KEY, KNOWN_ROLES, WORK
from evalkit.data.readers.numbers import split_unit
from evalkit.data.readers.origins import is_imported_table
from evalkit.data.readers.rates import names_rate
from evalkit.data.readers.titles import (
    holds_times,
    is_bookkeeping,
    is_statistic,
    names_repeats,
    names_work,
    title_for,
    titles_meaning,
    unit_in,
    words_of,
)
from evalkit.data.readers.units import is_time_unit, squeezed
from evalkit.data.roles import shape_roles
from evalkit.data.table import config_from
from evalkit.hardware.precisions import is_precision
from evalkit.spec.data import Role

_MOST_STATIC = 12  # beyond this many, only the columns that tell workloads apart are kept
_OTHER_WORK = 1.2  # times further apart than this are not taken for repeats
_FEWEST_MEASURED_VALUES = 9
_CLOSE_CORRELATION = 0.9
_MOST = 0.75  # share of rows or values that must show a pattern
_CELLS_TRIED = 200

# The patterns are for squeezed titles.
_TIMED = re.compile(
    r"time(?!step)|laten|durat|elapsed|throughput|flops|bandwidth|gbs|gbps|util|cycle|ipc|speed"
    r"|persec|power|energy|watt|temp|std|effici|percent|pct|^(min|max|mean|median|avg|average|ratio)$"
)
_COUNTED = re.compile(
    r"inst|transact|request|sector|hit|miss|occup|stall|conflict|branch|replay|executed|counter"
    r"|overhead|operations"
)
_SIZE_WORDS = re.compile(
    r"(n|num|number|total)?(size|len|length|dim|batch|token|row|col|column|nnz|nonzero|edge|vertice"
    r"|node|element|elem|particle|atom|point|cell|pixel|param|parameter|width|height|channel)s?"
)
_SIZES = ("size", "inputsize", "elements", "numelements", "nelements", "numel", "length", "n")
_AMOUNTS = ("problem_size", "flops", "bytes", "precision")


class Why(StrEnum):
    """Why a column is not taken for static."""

    BOOKKEEPING = "it looks like bookkeeping"
    REPEATS = "it looks like a count of repeats, which benchmarks choose from the time"
    MAY_BE_TIMED = "it may hold the measured time"
    TIMED = "it holds the measured time"
    FOLLOWS_TIME = "it follows the time closely, and may have been measured"
    MEASURED = "it looks measured; if no time is in it, its role is `counter`"
    CONSTANT = "it does not vary on a GPU"
    DIFFERS = "it differs between runs of one workload"
    NEEDLESS = "the other columns tell the workloads apart"


def looks_measured(title: str) -> bool:
    """Whether a title suggests a result of the run, or bookkeeping, rather than its input."""
    key = squeezed(title)
    is_result = _TIMED.search(key) or _COUNTED.search(key) or names_rate(title)
    return bool(is_result or holds_times(title) or is_bookkeeping(title) or names_repeats(title))


def guess_own_columns(frame: pd.DataFrame, titles: list[str], guesses: Guesses) -> None:
    """Add ``roles``, and ``columns`` for the precision and the size.

    ``frame`` holds timed rows, under their line numbers.
    """
    lines = frame.index
    frame = frame.reset_index(drop=True)
    dimensions = list(shape_roles(frame.columns))
    own = [name for name in frame if name not in (*KNOWN_ROLES, FULL_NAME, *dimensions)]
    axes = _axes(frame, own) if is_imported_table(titles) else []
    for name in axes:
        guesses.add("roles", name, "static", "it is part of `config`")
        own.remove(name)
    formats = [name for name in own if holds_precisions(frame[name])]
    if formats and "precision" not in frame:
        guesses.add("columns", "precision", formats[0], "it holds number formats")
        frame = frame.rename(columns={formats[0]: "precision"})
        own.remove(formats[0])

    left_out = {name: why for name in own if (why := _why_not_static(frame, name))}
    static = [name for name in own if name not in left_out]
    for name, why in list(left_out.items()):
        may_be_work = why is Why.DIFFERS or "version" in squeezed(name)
        if may_be_work and "config" not in frame and _separates(frame, dimensions + static, name):
            static.append(name)
            del left_out[name]
    for name in static:
        others = [other for other in static if other != name and other not in left_out]
        if _numbers_rows(frame[name], lines) and not _tells_apart(frame, others, name):
            left_out[name] = Why.BOOKKEEPING
    static = [name for name in static if name not in left_out]
    if len(static) > _MOST_STATIC:
        left_out |= dict.fromkeys(_needless(frame, static), Why.NEEDLESS)
    static = [name for name in static if name not in left_out]
    left_out |= dict.fromkeys(_disguises(frame, dimensions, static), Why.TIMED)

    static = [name for name in static if name not in left_out]
    following = [
        name for name in static if _follows_time(frame, name) and not _was_chosen(frame, name)
    ]
    left_out |= dict.fromkeys(following, Why.FOLLOWS_TIME)
    static = [name for name in static if name not in left_out]
    guesses.following_time = following
    if "config" not in frame:
        _keep_workloads_apart(frame, titles, dimensions + static, following, guesses)

    guesses.left_out = {name: why.value for name, why in left_out.items()}
    _add_static(frame, static, guesses)


def _axes(frame: pd.DataFrame, own: list[str]) -> list[str]:
    """Return the columns of an imported table that its ``config`` names: the benchmark's axes."""
    configs = " ".join(frame["config"].unique()).lower()
    return [name for name in own if f" {name.lower()}=" in f" {configs}"]


def _keep_workloads_apart(
    frame: pd.DataFrame, titles: list[str], static: list[str], hidden: list[str], guesses: Guesses
) -> None:
    """Put a hidden column in ``config`` if, without it, very different times would be merged."""
    needed = [name for name in hidden if _separates(frame, static, name)]
    if not needed:
        return
    known = [
        name for name in (*WORK, "clock_mhz", "memory_clock_mhz", "power_limit_w") if name in frame
    ]
    named = guesses.keys.get("columns", {})
    parts = [named.get(name) or next(iter(titles_meaning(name, titles)), None) for name in known]
    parts += [title_for(name, titles) for name in (*static, needed[0])]
    reason = f"only `{needed[0]}` tells some workloads apart"
    guesses.add("columns", "config", list(filter(None, parts)), reason)


def _add_static(frame: pd.DataFrame, static: list[str], guesses: Guesses) -> None:
    numeric = [name for name in static if is_numeric_dtype(frame[name])]
    # Beside other numbers, `n` is one dimension of several.
    sizes = [
        name
        for name in numeric
        if squeezed(name) in _SIZES and (squeezed(name) != "n" or len(numeric) == 1)
    ]
    for name in static:
        if sizes and name == sizes[0] and "problem_size" not in frame:
            guesses.add("columns", "problem_size", name, "by its title")
        else:
            reason = "it seems to describe the work, and to be known before a run"
            guesses.add("roles", name, "static", reason)


def holds_precisions(values: pd.Series) -> bool:
    """One format that has no peak, such as int4, must not cost the other rows theirs."""
    known = [is_precision(value) for value in values.dropna().unique()]
    is_titled = squeezed(str(values.name)) in ("dtype", "datatype")
    return bool(known) and (is_titled or 2 * sum(known) > len(known))


def _why_not_static(frame: pd.DataFrame, name: str) -> Why | None:
    values = frame[name]
    key = squeezed(name)
    is_numeric = is_numeric_dtype(values)
    if is_bookkeeping(name):
        return Why.BOOKKEEPING
    if is_numeric and (_TIMED.search(key) or is_time_unit(unit_in(name)[1]) or names_rate(name)):
        return Why.MAY_BE_TIMED
    if _has_fractions(values) and is_statistic(name):
        return Why.MAY_BE_TIMED
    if not is_numeric and _holds_timed_quantities(values):
        return Why.MAY_BE_TIMED
    if is_numeric and _COUNTED.search(key):
        return Why.MEASURED
    if names_work(name) and "config" not in frame and values.nunique() > 1:
        return None
    if frame.groupby("gpu")[name].nunique(dropna=False).max() < 2:
        return Why.CONSTANT
    if (
        is_numeric
        and names_repeats(name)
        and _rank_correlation(frame, name, ["kernel", "gpu"]) <= 0
    ):
        return Why.REPEATS
    if _differs_between_runs(frame, name):
        return Why.DIFFERS
    many_values = values.nunique() >= max(_FEWEST_MEASURED_VALUES, len(frame) / 4)
    return Why.MEASURED if _has_fractions(values) and many_values else None


def _holds_timed_quantities(texts: pd.Series) -> bool:
    """Whether text cells are times or rates with their units, such as ``1.5 ms`` or ``80GB/s``."""
    units = {split_unit(cell)[1] for cell in texts.dropna().head(_CELLS_TRIED)}
    return bool(units) and all(is_time_unit(unit) or names_rate(unit) for unit in units)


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
    if names_work(name) or any(_SIZE_WORDS.fullmatch(word.lower()) for word in words_of(name)):
        return True
    rows = frame.dropna(subset=name)
    workload = ["kernel", *rows.columns.intersection(["config", *_AMOUNTS])]
    on_several = rows.groupby(workload, dropna=False)["gpu"].transform("nunique") > 1
    same_on_several = rows.groupby([*workload, name], dropna=False)["gpu"].transform("nunique") > 1
    if on_several.any() and same_on_several[on_several].mean() >= _MOST:
        return True
    sweeps = rows.groupby(["kernel", "gpu"])[name].apply(frozenset)
    sweeps = sweeps[sweeps.map(len) > 1]
    if len(sweeps) and sweeps.duplicated(keep=False).mean() >= _MOST:
        return True
    values = np.unique(rows[name])
    steps = np.diff(values)
    is_even = len(values) > 3 and np.allclose(steps, steps[0])
    return bool(is_even or np.mean([_is_round(value) for value in values[:_CELLS_TRIED]]) >= _MOST)


def _is_round(value: float) -> bool:
    """Whether a number's digits have no prime factor above 7, as with 768, 50,000 or 0.25."""
    digits = abs(int(f"{value:.14e}".partition("e")[0].replace(".", "")))
    for prime in (2, 3, 5, 7):
        while digits and digits % prime == 0:
            digits //= prime
    return digits <= 1


def _has_fractions(values: pd.Series) -> bool:
    return is_numeric_dtype(values) and bool((values.dropna() % 1 != 0).any())


def _differs_between_runs(frame: pd.DataFrame, name: str) -> bool:
    """Without a ``config``, whether most of a kernel's values are found on one GPU alone."""
    if "config" in frame:
        return bool(frame.groupby(["kernel", "config"])[name].nunique().max() > 1)
    comparable = frame.groupby("kernel")["gpu"].transform("nunique") > 1
    shared = frame.groupby(["kernel", name], dropna=False)["gpu"].transform("nunique") > 1
    return bool(comparable.any() and shared[comparable].mean() < 0.5)


def _separates(frame: pd.DataFrame, static: list[str], name: str) -> bool:
    """Whether leaving out a column would merge rows whose times are far apart."""
    if _has_fractions(frame[name]):
        return False
    key = ["kernel", "gpu", *frame.columns.intersection(_AMOUNTS), *static]
    times = frame.groupby([*key, name], dropna=False)["time_s"].median().groupby(key, dropna=False)
    spread = (times.max() / times.min())[times.size() > 1]
    return bool(len(spread) and spread.median() > _OTHER_WORK)


def _numbers_rows(values: pd.Series, lines: pd.Index) -> bool:
    """Whether a column counts up with the lines of the file."""
    if not is_numeric_dtype(values) or names_work(str(values.name)):
        return False
    return values.nunique() > 2 and (values - lines.to_numpy()).nunique() == 1


def _tells_apart(frame: pd.DataFrame, known: list[str], name: str) -> bool:
    """Whether a column tells rows apart that the ``known`` ones do not."""
    key = ["kernel", "gpu", *known]
    without = frame.groupby(key, dropna=False).ngroups
    return bool(frame.groupby([*key, name], dropna=False).ngroups > without)


def _needless(frame: pd.DataFrame, static: list[str]) -> list[str]:
    kept: list[str] = []
    for name in static:
        if _tells_apart(frame, kept, name):
            kept.append(name)
    return [name for name in static if name not in kept]


def _disguises(frame: pd.DataFrame, dimensions: list[str], static: list[str]) -> list[str]:
    if not static:
        return []
    if "config" not in frame:
        work = [*frame.columns.intersection(_AMOUNTS), *dimensions, *static]
        frame = frame.assign(config=config_from(frame, work))
    roles: dict[str, Role] = KNOWN_ROLES | dict.fromkeys(static, "static")
    leaks = find_leaks(frame[[*KEY, "time_s", *static]], roles)
    return [leak.column for leak in leaks if leak.certain]
