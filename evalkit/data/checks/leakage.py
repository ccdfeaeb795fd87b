"""The leak guard: find, from their values, the columns that reveal the measured time.

Under another target, the same tests are run for that target, and for time, power and energy too.
A column leaks if, allowing a constant factor for each GPU:

1. it is proportional to the time, or to its reciprocal;
2. multiplied by the time it gives another column, as a throughput gives its count;
3. multiplied by the time it is the same on every GPU for each workload, so that it is the rate of
   a count that the table lacks;
4. it is a rounded function of the time, as a benchmark's repeat count is.

A valid feature can meet the first two: a copy's bytes are proportional to its time. The residuals
tell them apart. Where a workload is unusually slow on one GPU, a leaking column follows the time,
and a description of the work does not.

A GPU specification in a row is tested too, unless it is the same on all of that GPU's rows.
"""

from bisect import bisect_right
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, Key
from evalkit.data.checks.leak_statistics import (
    ENOUGH_ROWS,
    EXACT_MISFIT,
    FEWEST_ROWS,
    CandidateCounts,
    LogSample,
)
from evalkit.data.columns import (
    BOOKKEEPING,
    KNOWN_ROLES,
    OUTCOMES,
    SETTINGS,
    SPECIFICATIONS,
    TARGET,
    Target,
)
from evalkit.data.findings import Finding
from evalkit.data.readers.titles import is_repeat_count_title, is_size_title
from evalkit.hardware.precisions import RATINGS
from evalkit.spec.schema import DataSpec, Role

# The largest share of the time's residuals that a relation may leave unexplained. The three limits
# are for it to count at all, to blame a product instead of a rate, and to need no second column.
_CANCELS = 0.6
_CANCELS_WELL = 0.3
_CANCELS_WHOLLY = 0.03
_ROUNDING_MISFIT = 0.0005  # from printing the time to a few digits. Timing noise is larger
_MOST_ROWS = 0.8  # a noisy relation must hold on this share of the rows that have the rate
_ROWS_PER_WAVE_COUNT = 3  # a count of waves has few distinct values: one for this many rows
_ALL_DIFFERENT = 0.9  # the share of distinct values from which a rating is an achieved rate
_RATED = (
    "bandwidth_gb_s",
    "bandwidth_bytes_s",
    "peak_flops",
    "peak_fp32_flops",
    "peak_fp64_flops",
    *RATINGS,
)


@dataclass(frozen=True)
class Leak:
    """A column that reveals the time, with the evidence. If not ``certain``, it may be valid."""

    column: str
    evidence: str
    certain: bool = True
    outcome: str = "time"


def check_leakage(
    frame: pd.DataFrame, roles: dict[str, Role], spec: DataSpec, target: Target = TARGET
) -> list[Finding]:
    """Raise ``InputError`` if a model would see a leaking column, and warn of any other leak."""
    findings = []
    for leak in _leaks_of_outcomes(frame, roles, target):
        name = leak.column
        is_shown = name in roles or name in SPECIFICATIONS or _is_in_key(name, spec)
        if not is_shown and not leak.certain:
            continue
        if not is_shown:
            outcome = "It has no role, so no model sees it."
        elif name in spec.trust:
            outcome = "Models see it all the same, because the spec lists it under `trust`."
        elif not leak.certain:
            outcome = (
                "This table cannot tell that from a valid feature, so models see it. If it is "
                "the {outcome}, set `roles: {{{column}: timing}}`."
            )
        else:
            raise _refusal(leak, roles, spec)
        wording = "`{column}` {verdict} the measured {outcome} in disguise: {evidence}. " + outcome
        finding = Finding.of(
            "hidden-timing",
            wording,
            "warning",
            column=name,
            verdict="is" if leak.certain else "may be",
            outcome=leak.outcome,
            evidence=leak.evidence,
        )
        findings.append(finding)
    return findings


def _leaks_of_outcomes(frame: pd.DataFrame, roles: dict[str, Role], target: Target) -> list[Leak]:
    """Find the columns that reveal the target, or the outcomes that it follows from."""
    outcomes = [target] if target.is_time else dict.fromkeys([target, *OUTCOMES.values()])
    leaks: dict[str, Leak] = {}
    for outcome in outcomes:
        for leak in find_leaks(frame, roles, outcome) if outcome.column in frame else []:
            if _is_setting(leak.column, frame, target):
                continue
            if leak.column not in leaks or leak.certain > leaks[leak.column].certain:
                leaks[leak.column] = replace(leak, outcome=outcome.label)
    return list(leaks.values())


def _is_setting(name: str, frame: pd.DataFrame, target: Target) -> bool:
    """Whether a column was set before the run, and so is no leak however well it fits.

    A GPU at its limit draws just that, and a kernel's time may follow its clock exactly. Under a
    target other than time, a clock that was not set has been hidden already.
    """
    if name not in SETTINGS:
        return False
    return not target.is_time or bool(frame["config"].str.contains(f"(?:^| ){name}=").any())


def find_leaks(frame: pd.DataFrame, roles: dict[str, Role], outcome: Target = TARGET) -> list[Leak]:
    """Test every numeric column that is not already ``timing``, and return those that leak."""
    names = [
        name
        for name in frame
        if pd.api.types.is_numeric_dtype(frame[name]) and roles.get(name) != "timing"
        if name not in SPECIFICATIONS or frame.groupby("gpu")[name].nunique().max() > 1
    ]
    timed = frame[outcome.column] > 0
    if not names or not timed.any():
        return []
    sample = LogSample(frame if timed.all() else frame[timed], names, outcome)
    leaks = _fitted_leaks(sample, names)
    for name in names:
        if name in leaks and leaks[name].certain:
            continue
        leak = _achieved_rating(sample, name) if name in _RATED else _rounded_time(sample, name)
        if leak and (leak.certain or name not in leaks):
            leaks[name] = leak
    if len(sample.time) < ENOUGH_ROWS + len(sample.rows_of_gpus):
        # A small table cannot prove a noisy relation, but it can justify a warning.
        sample.enough = FEWEST_ROWS
        for name, leak in _fitted_leaks(sample, names).items():
            leaks.setdefault(name, replace(leak, certain=False))
    return [leaks[name] for name in names if name in leaks]


def _is_in_key(name: str, spec: DataSpec) -> bool:
    """Return whether the spec builds `config` or `kernel` from this column, among others."""
    origins = [spec.columns[key].source for key in ("kernel", "config") if key in spec.columns]
    return any(name in titles for titles in origins)


def _refusal(leak: Leak, roles: dict[str, Role], spec: DataSpec) -> InputError:
    name = leak.column
    key: Key = ("source",)
    for section in ("columns", "roles", "derive"):
        if name in getattr(spec, section):
            key = (section, name)
    hide = f"Set `roles: {{{name}: timing}}`"
    if _is_in_key(name, spec):
        fix = "It cannot be part of a workload's name. Remove it from `columns`"
        key = ("columns",)
    elif name in SPECIFICATIONS:
        fix = f"That name is for the GPU's rated figure. {hide}"
    else:
        fix = f"It cannot be {roles[name]}. {hide}"
    return InputError(
        f"`{name}` is the measured {leak.outcome} in disguise: {leak.evidence}. {fix}, or if no "
        f"{leak.outcome} went into it, set `trust: [{name}]`.",
        key,
    )


# Columns that fit the time, or fit another column when multiplied by it


def _fitted_leaks(sample: LogSample, names: list[str]) -> dict[str, Leak]:
    """Find the leaks of the first three kinds in the module's docstring, by column."""
    rescaled = {name: leak for name in names if (leak := _rescaled_time(sample, name))}
    others = [name for name in names if name not in rescaled or not rescaled[name].certain]
    candidate_counts = CandidateCounts(sample, others)
    evidence: dict[str, str] = {}
    products = []
    for rate in others:
        for count in candidate_counts.of(rate):
            leaking = (
                _leaking_column(sample, rate, count) if _is_rate_of(sample, rate, count) else None
            )
            if leaking is None:
                continue
            fit = _describe_fit(sample, sample.logs[rate] + sample.time - sample.logs[count])
            if leaking == count:
                products.append((rate, count, fit))
                continue
            evidence[rate] = f"times the {sample.label}, it gives `{count}` ({fit})"
            break
    for factor, product, fit in products:
        if factor not in evidence:  # else the relation is already accounted for
            evidence.setdefault(product, f"it is `{factor}` times the {sample.label} ({fit})")
    for name in others:
        if name not in evidence and _is_rate_of_unseen_count(sample, name):
            evidence[name] = (
                f"times the {sample.label}, it gives the same amount of work on every GPU"
            )
    return rescaled | {name: Leak(name, said) for name, said in evidence.items()}


def _describe_fit(sample: LogSample, relation: np.ndarray) -> str:
    misfit = sample.misfit(relation)
    return (
        f"to a median {100 * np.expm1(misfit.size):.1f}% over {misfit.rows:,} rows, "
        "allowing a constant for each GPU"
    )


def _rescaled_time(sample: LogSample, name: str) -> Leak | None:
    """Test whether a column is proportional to the time or to its reciprocal."""
    logs = sample.logs[name]
    for sign, what in ((1, f"the {sample.label}"), (-1, f"one over the {sample.label}")):
        relation = logs - sign * sample.time
        if not sample.explains(relation, sample.time) or sample.same_on_every_gpu(logs):
            continue
        misfit = sample.misfit(relation).size
        left = sample.residual_share(relation)
        values = np.exp(logs[np.isfinite(logs)])
        is_whole = np.allclose(values, values.round(), rtol=1e-12, atol=0)
        evidence = f"it is {what}, rescaled ({_describe_fit(sample, relation)})"
        if left is None:
            # With no residuals, only an exact fit is proof, and only if the column is no size.
            if name in KNOWN_ROLES or (is_whole and misfit > EXACT_MISFIT):
                continue
            may_be_size = is_whole and (misfit > _ROUNDING_MISFIT or is_size_title(name))
            return Leak(name, evidence, certain=misfit <= EXACT_MISFIT and not may_be_size)
        # A known count that causes the time, such as DRAM traffic, can follow it closely.
        if left < _CANCELS and (misfit <= EXACT_MISFIT or name not in KNOWN_ROLES):
            are_few = _ROWS_PER_WAVE_COUNT * len(set(values)) <= len(values)
            may_be_waves = is_whole and misfit > _ROUNDING_MISFIT and are_few
            return Leak(name, evidence, certain=not may_be_waves)
    return None


def _is_rate_of(sample: LogSample, rate: str, count: str) -> bool:
    """Return whether the column ``rate`` multiplied by the time gives the column ``count``."""
    logs = sample.logs[rate]
    relation = logs + sample.time - sample.logs[count]
    if not sample.explains(relation, logs, sample.time):
        return False
    is_general = np.isfinite(relation).sum() >= _MOST_ROWS * np.isfinite(logs).sum()
    if not is_general and sample.misfit(relation).size > EXACT_MISFIT:
        return False
    left = sample.residual_share(relation)
    if left is None:
        # A size that is proportional to the time is valid, even if its square is a column.
        return not sample.explains(logs - sample.time, sample.time)
    return left < _CANCELS


def _leaking_column(sample: LogSample, rate: str, count: str) -> str | None:
    """Given that rate x time = count, return the column that holds the time, if either does.

    A column that is the same on every GPU, or that evalkit knows, is taken to be the valid one.
    """
    steady = [name for name in (rate, count) if sample.same_on_every_gpu(sample.logs[name])]
    known = [name for name in (rate, count) if name in KNOWN_ROLES]
    if len(steady) == 2:
        return None
    valid = steady or known
    if len(valid) == 1:
        return count if valid == [rate] else rate
    if (
        known
        and sample.misfit(sample.logs[rate] + sample.time - sample.logs[count]).size > EXACT_MISFIT
    ):
        return None
    left = sample.residual_share(sample.logs[count] - sample.time)
    return count if left is not None and left < _CANCELS_WELL else rate


def _is_rate_of_unseen_count(sample: LogSample, name: str) -> bool:
    """Return whether the column multiplied by the time is the same on every GPU."""
    left = sample.residual_share(sample.logs[name] + sample.time)
    return left is not None and left < _CANCELS_WHOLLY


def _achieved_rating(sample: LogSample, name: str) -> Leak | None:
    """Test whether a column named as a GPU rating, such as its bandwidth, is an achieved rate.

    A true rating changes with the clock and the precision, but not from row to row.
    """
    for rows in sample.rows_of_gpus:
        logs = sample.logs[name][rows]
        logs = logs[np.isfinite(logs)]
        all_differ = len(logs) > 2 and len(set(logs)) >= _ALL_DIFFERENT * len(logs)
        if all_differ and np.ptp(logs) > np.log(2):
            return Leak(name, "it differs on nearly every row of one GPU, as an achieved rate does")
    return None


# Rounded functions of the time

_IN_ORDER = 0.85  # of the rows. A count chosen from a first, rough timing sometimes misses a step
_FEWEST_STEPS = 3
_FEWEST_ROWS_IF_NAMED = 6
_FEWEST_UNSHARED = 0.2  # of the rows
_MOST_OUT_OF_ORDER = 0.25  # as a share of the rows that give evidence


def _rounded_time(sample: LogSample, name: str) -> Leak | None:
    """Test whether a column is a rounded function of the time, such as a repeat count.

    Rounding to a power of two, or clipping, spoils any fit, but not the order: with the rows of
    all GPUs sorted by time, such a column only ever steps one way.
    """
    if name in (*BOOKKEEPING, *SPECIFICATIONS, *SETTINGS):
        return None
    seen = np.isfinite(sample.logs[name])
    rows = pd.DataFrame(
        {
            "value": sample.logs[name][seen],
            "time": sample.time[seen],
            "gpu": sample.gpus[seen],
            "workload": sample.workloads[seen],
        }
    )
    is_named = is_repeat_count_title(name)
    if len(rows) < (_FEWEST_ROWS_IF_NAMED if is_named else ENOUGH_ROWS):
        return None
    if rows["value"].nunique() < _FEWEST_STEPS:
        return None
    by_time = rows["value"].to_numpy()[np.argsort(rows["time"].to_numpy())]
    rising = _longest_in_order(by_time)
    falling = _longest_in_order(-by_time)
    in_order = max(rising, falling)
    # A column that is nearly constant is in order whatever the time does.
    varying = len(rows) - rows["value"].value_counts().max()
    out_of_order = len(rows) - in_order
    if in_order < _IN_ORDER * len(rows) or out_of_order > _MOST_OUT_OF_ORDER * varying:
        return None

    # Work is the same on every GPU, and a copy of the time is not.
    if rising >= falling:
        # A size that only one GPU ran also rises with the time. So the evidence is the workloads
        # whose value differs between GPUs.
        unshared = rows.groupby("workload")["value"].transform("nunique") > 1
        tolerated = _MOST_OUT_OF_ORDER * unshared.sum() / rows["gpu"].nunique()
        certain = True
        like = f"rises in steps with the {sample.label}, as the {sample.label} rounded would"
    else:
        unshared = rows.groupby(["workload", "value"])["gpu"].transform("nunique") == 1
        tolerated = len(rows)
        certain = is_named or rows["gpu"].nunique() > 1
        like = f"falls in steps as the {sample.label} rises, as a repeat count chosen from it does"
    if unshared.mean() < _FEWEST_UNSHARED or out_of_order > tolerated:
        return None
    evidence = f"it {like} ({in_order:,} of {len(rows):,} rows are in order)"
    return Leak(name, evidence, certain=certain and name not in KNOWN_ROLES)


def _longest_in_order(values: np.ndarray) -> int:
    """Return the length of the longest non-decreasing subsequence."""
    ends: list[float] = []  # the least last value of such a subsequence, for each length
    for value in values.tolist():
        at = bisect_right(ends, value)
        ends[at : at + 1] = [value]
    return len(ends)
