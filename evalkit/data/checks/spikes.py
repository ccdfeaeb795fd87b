"""Spikes: times that are far from those of their neighbours in size, on the same GPU.

A row's neighbours are the next smaller and the next larger row along each size, with all else
equal. It is a spike only if it is far from every one. So a shape that is slow for a reason, such
as an odd width, is none: its neighbours along the other sizes are slow too. No model is asked.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd

from evalkit.data.columns import KNOWN_ROLES
from evalkit.spec.data import Role

SPIKE = 4  # times slower or faster than a neighbour, beyond what their work explains
_RECURRING = 2  # the same ratio, for another run of the same size to count as showing it too
# Spikes are a pattern from this number and this share of a kernel's rows on one GPU.
_PATTERN_ROWS = 3
_PATTERN_SHARE = 0.1
_FEWEST_NEIGHBOURS = 2
_STEEPEST_GROWTH = 3  # where the work is unknown, it grows at most as the cube of a size
_AMOUNTS = ("flops", "bytes")
_HELD_EQUAL = (
    *("kernel", "gpu", "operator", "precision", "tool"),
    *("threads_per_block", "block_x", "block_y", "block_z"),
    *("memory_clock_mhz", "power_limit_w"),
)


def isolated_spike_ratios(
    frame: pd.DataFrame, roles: dict[str, Role], asked: np.ndarray
) -> np.ndarray:
    """Return ``spike_ratios``, with NaN for the spikes that recur and so are real behaviour.

    A size can be slow for a reason, as when its stride maps every access to one memory channel.
    Then it is slow on other GPUs or with other block sizes too, or the kernel has many such sizes.
    """
    ratios = spike_ratios(frame, roles, asked)
    is_spike = np.isfinite(ratios)
    if not is_spike.any():
        return ratios
    pairs = pd.Series(is_spike).groupby([frame[key].array.take(asked) for key in ("kernel", "gpu")])
    are_many = pairs.transform("sum") >= _PATTERN_ROWS
    is_real = (are_many & (pairs.transform("mean") > _PATTERN_SHARE)).to_numpy(copy=True)
    is_real[is_spike] |= _recurs(frame, roles, asked[is_spike], ratios[is_spike] > 1)
    return np.where(is_real, np.nan, ratios)


def _recurs(
    frame: pd.DataFrame, roles: dict[str, Role], spikes: np.ndarray, is_slow: np.ndarray
) -> np.ndarray:
    """Return whether two other runs of each spike's kernel and size, or half of them, show it."""
    names = frame.columns.intersection(["kernel", "precision", *_sizes(frame, roles)]).tolist()
    same_kernels = frame["kernel"].isin(frame["kernel"].take(spikes)).to_numpy()
    spikes = np.searchsorted(np.flatnonzero(same_kernels), spikes)
    frame = frame[same_kernels]
    shapes = reduce(np.add, (_hashed(frame[name], names) for name in names))
    runs = np.flatnonzero(np.isin(shapes, shapes[spikes]))
    ratios = spike_ratios(frame, roles, runs, _RECURRING)
    by_shape = pd.DataFrame({"slow": ratios > 1, "fast": ratios < 1, "all": True})
    # Subtracting one leaves each spike itself out of its counts.
    others = by_shape.groupby(shapes[runs]).sum().loc[shapes[spikes]] - 1
    alike = np.where(is_slow, others["slow"], others["fast"])
    return alike >= np.clip(others["all"].to_numpy() / 2, 1, 2)


def spike_ratios(
    frame: pd.DataFrame, roles: dict[str, Role], asked: np.ndarray, limit: float = SPIKE
) -> np.ndarray:
    """For the rows at the positions ``asked``: how many times too long each spike is, else NaN.

    A spike that is too short has a ratio below one.
    """
    # Over each row's neighbours: the least that its time is too long by, and too short by.
    too_long = np.full(len(frame), np.inf)
    too_short = np.full(len(frame), np.inf)
    larger = np.zeros(len(frame), int)
    smaller = np.zeros(len(frame), int)
    times = frame["time_s"].to_numpy()
    for small, large, growth in _neighbours(frame, roles, asked):
        rise = times[large] / times[small]  # honestly, between 1 and the growth in work
        too_long[small] = np.minimum(too_long[small], 1 / rise)
        too_long[large] = np.minimum(too_long[large], rise / growth)
        too_short[small] = np.minimum(too_short[small], rise / growth)
        too_short[large] = np.minimum(too_short[large], 1 / rise)
        larger[small] += 1
        smaller[large] += 1

    # The largest row may have outgrown a cache, so only a larger one can show that it is too slow.
    enough = larger + smaller >= _FEWEST_NEIGHBOURS
    slow = enough & (larger > 0) & (too_long > limit)
    fast = enough & (smaller > 0) & (too_short > limit)
    return np.select([slow, fast], [too_long, 1 / too_short], np.nan)[asked]


def _own_columns(frame: pd.DataFrame, roles: dict[str, Role]) -> list[str]:
    return [name for name in frame if name not in KNOWN_ROLES and roles.get(name) == "static"]


def _amounts(frame: pd.DataFrame, roles: dict[str, Role]) -> list[str]:
    return [name for name in _AMOUNTS if name in frame and roles.get(name) == "static"]


def _sizes(frame: pd.DataFrame, roles: dict[str, Role]) -> list[str]:
    """Return the numeric columns that may be sizes, or else the FLOPs or the bytes."""
    names = [name for name in ("problem_size", *_own_columns(frame, roles)) if name in frame]
    sizes = [name for name in names if pd.api.types.is_numeric_dtype(frame[name])]
    return sizes or _amounts(frame, roles)[:1]


def _neighbours(
    frame: pd.DataFrame, roles: dict[str, Role], asked: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each size: the positions of rows and of the next larger ones, and the growth in work."""
    own = _own_columns(frame, roles)
    amounts = _amounts(frame, roles)
    sizes = _sizes(frame, roles)
    if not sizes:
        return
    described = [name for name in dict.fromkeys([*_HELD_EQUAL, *own, *sizes]) if name in frame]
    whole = reduce(np.add, (_hashed(frame[name], described) for name in described))
    for name in sizes:
        # A line is the rows that are alike but for this size.
        size = frame[name].to_numpy(float)
        rows = np.flatnonzero(size > 0)  # in a table of many operators, most rows lack any one size
        line = whole.copy()
        line[rows] -= _hashed(frame[name].take(rows), described)
        wanted = line[asked][size[asked] > 0]
        rows = rows[pd.Series(line[rows]).isin(wanted).to_numpy()]
        # Rows that are alike in this too differ in something that the table does not show.
        rows = rows[~pd.Series(whole[rows]).duplicated(keep=False).to_numpy()]
        rows = rows[np.lexsort((size[rows], line[rows]))]
        adjacent = line[rows[:-1]] == line[rows[1:]]
        small = rows[:-1][adjacent]
        large = rows[1:][adjacent]
        growth = _growth(frame, amounts, small, large)
        growth = np.where(np.isnan(growth), (size[large] / size[small]) ** _STEEPEST_GROWTH, growth)
        is_size = growth > 1  # a tuning parameter, which leaves the work as it is, is not
        yield small[is_size], large[is_size], growth[is_size]


def _hashed(values: pd.Series, columns: list[str]) -> np.ndarray:
    """A hash of each value that is particular to its column, so that a row's can be added."""
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float)
    else:
        numbers = pd.factorize(values)[0].astype(float)
    salt = pd.util.hash_array(np.array([1 + columns.index(str(values.name))]))
    return pd.util.hash_array(numbers.view(np.uint64) ^ salt)


def _growth(
    frame: pd.DataFrame, amounts: list[str], small: np.ndarray, large: np.ndarray
) -> np.ndarray:
    """How many times more work the larger rows do. It is zero if they do less of some kind."""
    most = np.full(len(small), np.nan)
    shrinks = np.zeros(len(small), bool)
    for name in amounts:
        work = frame[name].to_numpy(float)
        ratio = work[large] / np.where(work[small] > 0, work[small], np.nan)
        most = np.fmax(most, ratio)
        shrinks |= ratio < 1
    return np.where(shrinks, 0, most)
