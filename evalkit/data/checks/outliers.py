"""Rows whose measured time cannot be right, which the spec's ``drop`` leaves out by default.

An impossible row is faster than its GPU's peaks allow. Where power or energy is predicted, so is
one whose power the GPU cannot draw.

A spike is far from all its neighbours: the next smaller and next larger row along each size, on
the same GPU and with all else equal. So a shape that is slow for a reason, such as an odd width,
is no spike, since its neighbours along the other sizes are slow too. No model is involved.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.frames import column
from evalkit.data.columns import KEY, KNOWN_ROLES
from evalkit.data.findings import Finding
from evalkit.data.specifications import with_specifications
from evalkit.data.table import Measurements, left_out_columns
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import peak_at, precisions_of
from evalkit.hardware.precisions import PRECISIONS
from evalkit.hardware.roofline import least_times, roofline_times
from evalkit.spec.schema import Role

# Impossible rows are a systematic error, such as a wrong unit, from this share and this number of
# the rows of a table, a GPU, a kernel, or a kernel on one GPU.
SYSTEMATIC_SHARE = 0.2
SYSTEMATIC_ROWS = 3
# A shape with no precision is counted as fp32, which has four times the bytes of fp8.
_FP32_OVER_FP8_BYTES = 4
# For each bound of the roofline: what to call it, and the columns to check.
_BOUNDS = {
    "compute": ("arithmetic peak", "`flops`, `precision` (tensor cores have their own peak)"),
    "dram": ("DRAM bandwidth", "`bytes`"),
}
_WORST = 'The worst is "{kernel}" ({config}) on {gpu}, {factor:,.1f} times too {side}.'
# The least and the most of its board's power limit that a running GPU can draw, with a wide margin.
_SHARES_OF_TDP = (0.005, 3)

SPIKE = 4  # times slower or faster than a neighbour, beyond what their work explains
# The first or last size of a sweep has no neighbour on one side, and may be past a real cliff such
# as a cache's size. It must be this many times further off, as after a slip of the unit.
_AT_AN_END = 25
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


def drop_outliers(
    data: Measurements, unsampled: pd.DataFrame, drop: Sequence[str], catalogue: Catalogue
) -> None:
    """Move the kinds of row listed in ``drop`` from ``data.frame`` to ``data.left_out``.

    ``data.frame`` has its GPU specifications. Its index holds each row's position in
    ``unsampled``, the table before ``configs_per_kernel``, where a spike's neighbours are found.
    """
    frame = data.frame
    reasons = pd.Series(index=frame.index, dtype="str")
    if "impossible" in drop:
        impossible = impossible_rows(frame, catalogue)
        refuse_many_impossible(frame, impossible)
        if impossible.all():
            raise _refusal(frame, impossible, "")
        if impossible.any():
            reasons[impossible] = "impossible"
            data.findings.append(impossible_finding(frame, impossible))
        if data.target.column in ("power_w", "energy_j"):
            is_wrong, findings = _impossible_powers(frame)
            reasons[is_wrong] = "impossible"
            data.findings += findings
    if "spikes" in drop:
        ratios = isolated_spike_ratios(unsampled, data.roles, frame.index.to_numpy())
        ratios[reasons.notna()] = np.nan
        if np.isfinite(ratios).any():
            reasons[np.isfinite(ratios)] = "spikes"
            data.findings.append(_spike_finding(frame, ratios, dropped=True))
    _leave_out(data, reasons)


def drop_impossible_repeats(data: Measurements, catalogue: Catalogue) -> None:
    """Leave out each impossible row that has a possible repeat, before the repeats are merged.

    The median of two repeats is their mean, which would hide a mistyped time and be half the truth.
    """
    frame = data.frame = data.frame.reset_index(drop=True)
    repeats = frame[frame.duplicated(list(KEY), keep=False)]
    if repeats.empty:
        return
    repeats, _ = with_specifications(repeats, catalogue)
    impossible = impossible_rows(repeats, catalogue)
    impossible &= ~impossible.groupby([repeats[name] for name in KEY]).transform("all")
    if impossible.any():
        frame, _ = with_specifications(frame, catalogue)
        impossible = impossible.reindex(frame.index, fill_value=False)
        data.findings.append(impossible_finding(frame, impossible))
        _leave_out(data, pd.Series("impossible", index=frame.index).where(impossible))


def _leave_out(data: Measurements, reasons: pd.Series) -> None:
    """Move each row that has a reason from ``data.frame`` to ``data.left_out``."""
    dropped = reasons.notna()
    if dropped.any():
        rows = (
            data.frame[dropped]
            .assign(reason=reasons)
            .reindex(columns=left_out_columns(data.target))
        )
        earlier = [data.left_out] if len(data.left_out) else []
        data.left_out = pd.concat([*earlier, rows], ignore_index=True)
        data.frame = data.frame[~dropped]


# Impossible rows


def impossible_rows(frame: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Return whether each row's time is shorter than its GPU's peaks allow.

    ``frame`` has its GPU specifications. Every doubt goes in the row's favour: besides the
    allowances of ``least_times``, fp32 may have run as tf32, and a row that gives no precision may
    have used the GPU's fastest one.
    """
    impossible = _beats_bounds(frame, catalogue).any(axis=1)
    if not impossible.any():
        return impossible
    rows = frame[impossible]
    is_unstated = column(rows, "precision").isna()
    peak = column(rows, "peak_flops")
    for precision in PRECISIONS:
        may_use = is_unstated | ((precisions_of(rows) == "fp32") & (precision == "tf32"))
        peak = np.fmax(peak, peak_at(rows, precision, catalogue).where(may_use))
    traffic = column(rows, "bytes")
    is_assumed_fp32 = is_unstated & column(rows, "operator").notna()
    traffic = traffic.mask(is_assumed_fp32, traffic / _FP32_OVER_FP8_BYTES)
    lenient = rows.assign(peak_flops=peak, bytes=traffic)
    impossible[impossible] = _beats_bounds(lenient, catalogue).any(axis=1).to_numpy()
    return impossible


def refuse_many_impossible(frame: pd.DataFrame, impossible: pd.Series) -> None:
    """Raise ``InputError`` if the impossible rows are too many to be slips.

    A wrong unit affects every row of a table, a GPU or a kernel, but makes only some of them
    impossible. Leaving those out would keep the others, which are just as wrong. A single
    impossible row is never refused.
    """
    if impossible.sum() < 2:
        return
    is_checked = roofline_times(frame).notna().any(axis=1) & frame["time_s"].notna()
    rows = frame.assign(impossible=impossible)[is_checked]
    # A trace's unit is known. If one of its kernels is impossible, the work was overestimated.
    untraced = rows[column(rows, "tool") != "pytorch"]
    groups = [(rows, "")]
    for candidates, keys, wording in (
        (rows, ["gpu"], " on {}"),
        (untraced, ["kernel"], ' of "{}"'),
        (untraced, ["kernel", "gpu"], ' of "{}" on {}'),
    ):
        affected = candidates[candidates.groupby(keys)["impossible"].transform("sum") > 1]
        groups += [(group, wording.format(*names)) for names, group in affected.groupby(keys)]
    systematic = [(group, scope) for group, scope in groups if _is_systematic(group["impossible"])]
    if systematic:
        # Name the group with the most impossible rows, and of those the smallest.
        group, scope = max(systematic, key=lambda one: (one[0]["impossible"].sum(), -len(one[0])))
        raise _refusal(group, group["impossible"], scope)


def impossible_finding(frame: pd.DataFrame, impossible: pd.Series) -> Finding:
    """Return the warning that the impossible rows were left out."""
    cause = "they are faster than the GPU's peaks allow"
    return _left_out_finding(
        impossible, cause, "time and work", _WORST, _fastest(frame[impossible])
    )


def _left_out_finding(
    impossible: pd.Series, cause: str, to_check: str, example: str, fields: dict[str, Any]
) -> Finding:
    """Word the warning for impossible rows. ``fields`` fill in ``example``, which names one."""
    return Finding.of(
        "dropped",
        "Left out {rows:,} of {of:,} rows as impossible: " + f"{cause}.",
        "warning",
        measured=example,
        advice=f"Check their {to_check}. `drop: []` keeps them.",
        reason="impossible",
        rows=impossible.sum(),
        of=len(impossible),
        **fields,
    )


def _impossible_powers(frame: pd.DataFrame) -> tuple[pd.Series, list[Finding]]:
    """Find the rows whose power is far from their GPU's limit. Refuse a GPU that has many."""
    shares = column(frame, "power_w") / column(frame, "tdp_w")
    least, most = _SHARES_OF_TDP
    impossible = (shares < least) | (shares > most)
    if not impossible.any():
        return impossible, []
    wording = (
        '"{kernel}" ({config}) draws {power_w:,.3g} W on {gpu}, whose limit is {tdp_w:,.0f} W.'
    )
    fields = [*KEY, "power_w", "tdp_w"]
    for gpu, of_gpu in impossible[shares.notna()].groupby(frame["gpu"]):
        if _is_systematic(of_gpu):
            example = wording.format(**frame.loc[of_gpu.idxmax(), fields])
            raise InputError(
                f"{of_gpu.sum():,} of the {len(of_gpu):,} powers on {gpu} are impossible, which "
                f"points to a wrong unit. {example} Check the units of the power, energy and "
                "time, and that they are of one GPU. `drop: []` keeps the rows as they are.",
                ("source",),
            )
    cause = "the GPU cannot draw their power"
    first = dict(frame.loc[impossible.idxmax(), fields])
    finding = _left_out_finding(impossible, cause, "power, energy and time", wording, first)
    return impossible, [finding]


def too_fast_findings(frame: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Warn of the kept rows that beat a bound of the roofline at their stated precision."""
    findings = []
    for bound, beyond in _beats_bounds(frame, catalogue).items():
        if not beyond.any():
            continue
        limit, columns = _BOUNDS[bound]
        finding = Finding.of(
            "too-fast",
            "{rows:,} of {of:,} times are faster than the GPU's {limit} allows.",
            "warning",
            measured='The worst is "{kernel}" ({config}) on {gpu}, by {factor:,.1f} times.',
            advice=f"Check {columns}, the unit of time, and that the timer waited for the kernel.",
            rows=beyond.sum(),
            of=len(frame),
            limit=limit,
            **_fastest(frame[beyond], bound),
        )
        findings.append(finding)
    return findings


def _beats_bounds(frame: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """Return whether each row is faster than its ``compute`` bound, and than its ``dram`` bound."""
    return least_times(frame, catalogue).gt(frame["time_s"], axis=0)


def _is_systematic(impossible: pd.Series) -> bool:
    are_many = impossible.sum() >= SYSTEMATIC_ROWS and impossible.mean() >= SYSTEMATIC_SHARE
    return bool(are_many or impossible.all())


def _refusal(rows: pd.DataFrame, impossible: pd.Series, scope: str) -> InputError:
    worst = _WORST.format(**_fastest(rows[impossible]))
    return InputError(
        f"{impossible.sum():,} of the {len(rows):,} times{scope} are faster than the GPU's peaks "
        f"allow, which points to a wrong unit. {worst} Check the units of the time, `flops` and "
        "`bytes`, the GPU and `precision`, and that the timer waited for the kernel. In a spec, "
        "`where` leaves rows out, and `drop: []` keeps them as they are.",
        ("source",),
    )


def _fastest(rows: pd.DataFrame, bound: str | None = None) -> dict[str, object]:
    """Describe the row that beats the roofline, or one bound of it, by the largest factor."""
    bounds = roofline_times(rows)
    factors = (bounds[bound] if bound else bounds.max(axis=1)) / rows["time_s"]
    worst = int(factors.argmax())
    return _key_at(rows, worst) | {"factor": factors.iloc[worst], "side": "short"}


# Spikes


def kept_spike_findings(data: Measurements, unsampled: pd.DataFrame) -> list[Finding]:
    """Warn of the spikes that ``drop`` kept. The arguments are those of ``drop_outliers``."""
    ratios = isolated_spike_ratios(unsampled, data.roles, data.frame.index.to_numpy())
    return [_spike_finding(data.frame, ratios, dropped=False)] if np.isfinite(ratios).any() else []


def _spike_finding(frame: pd.DataFrame, ratios: np.ndarray, *, dropped: bool) -> Finding:
    if dropped:
        kind = "dropped"
        wording = "Left out {rows:,} of {of:,} rows as spikes: they are"
        advice = "Measure them again. `drop: []` keeps them."
    else:
        kind = "spikes"
        wording = "{rows:,} of {of:,} times are spikes,"
        advice = "One such row can decide a mean. Measure them again, or add `spikes` to `drop`."
    factors = np.fmax(ratios, 1 / ratios)
    worst = int(np.nanargmax(factors))
    return Finding.of(
        kind,
        wording + " over {limit} times off all their neighbours in size on the same GPU.",
        "warning",
        measured=_WORST,
        advice=advice,
        reason="spikes",
        rows=np.isfinite(ratios).sum(),
        of=len(frame),
        limit=SPIKE,
        factor=factors[worst],
        side="long" if ratios[worst] > 1 else "short",
        **_key_at(frame, worst),
    )


def _key_at(frame: pd.DataFrame, position: int) -> dict[str, object]:
    return {name: frame[name].iloc[position] for name in KEY}


def isolated_spike_ratios(
    frame: pd.DataFrame, roles: dict[str, Role], positions: np.ndarray
) -> np.ndarray:
    """Return ``spike_ratios``, with NaN for the spikes that recur and so are real behaviour.

    A size can be slow for a reason, as when its stride maps every access to one memory channel.
    Then it is slow on other GPUs or with other block sizes too, or the kernel has many such sizes.
    """
    ratios = spike_ratios(frame, roles, positions, at_ends=True)
    is_spike = np.isfinite(ratios)
    if not is_spike.any():
        return ratios
    pairs = pd.Series(is_spike).groupby(
        [frame[key].array.take(positions) for key in ("kernel", "gpu")]
    )
    are_many = pairs.transform("sum") >= _PATTERN_ROWS
    is_real = (are_many & (pairs.transform("mean") > _PATTERN_SHARE)).to_numpy(copy=True)
    is_real[is_spike] |= _recurs(frame, roles, positions[is_spike], ratios[is_spike] > 1)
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
    ratios = spike_ratios(frame, roles, runs, limit=_RECURRING, at_ends=True)
    by_shape = pd.DataFrame({"slow": ratios > 1, "fast": ratios < 1, "all": True})
    # Subtracting one leaves each spike itself out of its counts.
    others = by_shape.groupby(shapes[runs]).sum().loc[shapes[spikes]] - 1
    alike = np.where(is_slow, others["slow"], others["fast"])
    return alike >= np.clip(others["all"].to_numpy() / 2, 1, 2)


def spike_ratios(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    positions: np.ndarray,
    *,
    limit: float = SPIKE,
    at_ends: bool = False,
) -> np.ndarray:
    """Return how many times too long each row at ``positions`` is, or NaN if it is no spike.

    A spike that is too short has a ratio below one. With ``at_ends``, the first and last sizes of
    a sweep are tested too.
    """
    # The smallest factor, over a row's neighbours, by which its time is too long or too short.
    too_long = np.full(len(frame), np.inf)
    too_short = np.full(len(frame), np.inf)
    larger = np.zeros(len(frame), int)
    smaller = np.zeros(len(frame), int)
    agrees = np.zeros(len(frame), bool)  # with at least one of its neighbours
    times = frame["time_s"].to_numpy()
    pairs = list(_neighbours(frame, roles, positions))
    for small, large, growth in pairs:
        rise = times[large] / times[small]  # should lie between 1 and the growth in work
        is_close = (rise > 1 / limit) & (rise < limit * growth)
        agrees[small[is_close]] = agrees[large[is_close]] = True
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
    if at_ends:
        # Of two rows that disagree, the wrong one is that whose neighbour agrees with a third.
        has_sound_neighbour = np.zeros(len(frame), bool)
        for small, large, _ in pairs:
            has_sound_neighbour[small] |= agrees[large]
            has_sound_neighbour[large] |= agrees[small]
        slow |= has_sound_neighbour & (too_long > _AT_AN_END * limit)
        fast |= has_sound_neighbour & (too_short > _AT_AN_END * limit)
    return np.select([slow, fast], [too_long, 1 / too_short], np.nan)[positions]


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
    frame: pd.DataFrame, roles: dict[str, Role], positions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each size, yield the positions of neighbouring rows, and how much the work grows.

    Each item has three arrays: the smaller rows, the next larger rows, and their ratios of work.
    """
    own = _own_columns(frame, roles)
    amounts = _amounts(frame, roles)
    sizes = _sizes(frame, roles)
    if not sizes:
        return
    described = [name for name in dict.fromkeys([*_HELD_EQUAL, *own, *sizes]) if name in frame]
    whole = reduce(np.add, (_hashed(frame[name], described) for name in described))
    for name in sizes:
        # Rows that differ only in this size get the same hash, and form a line.
        size = frame[name].to_numpy(float)
        rows = np.flatnonzero(size > 0)  # in a table of many operators, most rows lack any one size
        line = whole.copy()
        line[rows] -= _hashed(frame[name].take(rows), described)
        wanted = line[positions][size[positions] > 0]
        rows = rows[pd.Series(line[rows]).isin(wanted).to_numpy()]
        # Rows that are equal in this size too differ in something unknown, so they are skipped.
        rows = rows[~pd.Series(whole[rows]).duplicated(keep=False).to_numpy()]
        rows = rows[np.lexsort((size[rows], line[rows]))]
        adjacent = line[rows[:-1]] == line[rows[1:]]
        small = rows[:-1][adjacent]
        large = rows[1:][adjacent]
        growth = _growth(frame, amounts, small, large)
        growth = np.where(np.isnan(growth), (size[large] / size[small]) ** _STEEPEST_GROWTH, growth)
        is_size = growth > 1  # false for a tuning parameter, which leaves the work unchanged
        yield small[is_size], large[is_size], growth[is_size]


def _hashed(values: pd.Series, columns: list[str]) -> np.ndarray:
    """Hash a column's values, salted by the column, so that a row's hash is the sum of them."""
    if pd.api.types.is_numeric_dtype(values):
        numbers = values.to_numpy(float)
    else:
        numbers = pd.factorize(values)[0].astype(float)
    salt = pd.util.hash_array(np.array([1 + columns.index(str(values.name))]))
    return pd.util.hash_array(numbers.view(np.uint64) ^ salt)


def _growth(
    frame: pd.DataFrame, amounts: list[str], small: np.ndarray, large: np.ndarray
) -> np.ndarray:
    """Return the larger rows' work over the smaller rows', or 0 if FLOPs or bytes shrink."""
    most = np.full(len(small), np.nan)
    shrinks = np.zeros(len(small), bool)
    for name in amounts:
        work = frame[name].to_numpy(float)
        ratio = work[large] / np.where(work[small] > 0, work[small], np.nan)
        most = np.fmax(most, ratio)
        shrinks |= ratio < 1
    return np.where(shrinks, 0, most)
