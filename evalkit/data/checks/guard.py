"""The leak guard: finding, by value, columns that are the measured time in disguise.

Everything is in logs, with a free constant for each GPU. Four relations convict a column:

1. It is the time, or its reciprocal.
2. Times the time, it is another column, as a throughput gives back its count.
3. Times the time, it is the same on every GPU for each workload: a count that the table lacks.
4. It is the time rounded, as a repeat count is.

Honest work can meet the first two: a copy's bytes are its time, rescaled. What tells them apart is
how a workload departs from the pattern on one GPU. The time does, a disguised time does with it,
and the work does not.

A GPU's specification in a row is tested too, unless it is the same on all of that GPU's rows.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evalkit.data.checks.rounded import steps_with_time
from evalkit.data.checks.sample import ENOUGH, EXACT, FEW, Sample
from evalkit.data.checks.shortlist import Shortlist
from evalkit.data.columns import BOOKKEEPING, KNOWN_ROLES, SETTINGS, SPECIFICATIONS
from evalkit.data.readers.titles import names_work
from evalkit.hardware.precisions import RATINGS
from evalkit.spec.data import Role

# The most of the time's departures that a relation may leave: to count at all, to move the blame
# from a rate to its product, and to convict with no second column as a witness.
CANCELS = 0.6
_CANCELS_WELL = 0.3
_CANCELS_WHOLLY = 0.03
ROUNDING = 0.0005  # what writing the time down again costs. Timing noise is larger
_MOST_ROWS = 0.8  # a noisy relation must hold on this share of the rows that have the rate
_ROWS_PER_WAVE_COUNT = 3
_ALL_DIFFERENT = 0.9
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
    """A column that gives the time away, and how. One that is not ``certain`` may be honest."""

    column: str
    evidence: str
    certain: bool = True


def find_leaks(frame: pd.DataFrame, roles: dict[str, Role]) -> list[Leak]:
    """The columns, among those not already ``timing``, that hold the time."""
    names = [
        name
        for name in frame
        if pd.api.types.is_numeric_dtype(frame[name]) and roles.get(name) != "timing"
        if name not in SPECIFICATIONS or frame.groupby("gpu")[name].nunique().max() > 1
    ]
    timed = frame["time_s"].notna()
    if not names or not timed.any():
        return []
    sample = Sample(frame if timed.all() else frame[timed], names)
    leaks = _by_fit(sample, names)
    for name in names:
        if name in leaks and leaks[name].certain:
            continue
        leak = _achieved_rating(sample, name) if name in _RATED else _rounded(sample, name)
        if leak and (leak.certain or name not in leaks):
            leaks[name] = leak
    if len(sample.time) < ENOUGH + len(sample.rows_of_gpus):
        # A small table cannot prove a noisy relation, but it can raise a doubt.
        sample.enough = FEW
        for name, leak in _by_fit(sample, names).items():
            leaks.setdefault(name, replace(leak, certain=False))
    return [leaks[name] for name in names if name in leaks]


def _by_fit(sample: Sample, names: list[str]) -> dict[str, Leak]:
    """The first three relations."""
    rescaled = {name: leak for name in names if (leak := _rescaled(sample, name))}
    others = [name for name in names if name not in rescaled or not rescaled[name].certain]
    shortlist = Shortlist(sample, others)
    evidence: dict[str, str] = {}
    products = []
    for rate in others:
        for count in shortlist.of(rate):
            guilty = _blamed(sample, rate, count) if _gives(sample, rate, count) else None
            if guilty is None:
                continue
            fit = _fit(sample, sample.logs[rate] + sample.time - sample.logs[count])
            if guilty == count:
                products.append((rate, count, fit))
                continue
            evidence[rate] = f"times the time, it gives `{count}` ({fit})"
            break
    for factor, product, fit in products:
        if factor not in evidence:  # else the relation is already accounted for
            evidence.setdefault(product, f"it is `{factor}` times the time ({fit})")
    for name in others:
        if name not in evidence and _is_rate_of_unseen_count(sample, name):
            evidence[name] = "times the time, it gives the same amount of work on every GPU"
    return rescaled | {name: Leak(name, said) for name, said in evidence.items()}


def _fit(sample: Sample, relation: np.ndarray) -> str:
    misfit = sample.misfit(relation)
    return (
        f"to a median {100 * np.expm1(misfit.size):.1f}% over {misfit.rows:,} rows, "
        "allowing a constant for each GPU"
    )


def _rescaled(sample: Sample, name: str) -> Leak | None:
    logs = sample.logs[name]
    for sign, what in ((1, "the time"), (-1, "one over the time")):
        relation = logs - sign * sample.time
        if not sample.explains(relation, sample.time) or sample.same_on_every_gpu(logs):
            continue
        misfit = sample.misfit(relation).size
        left = sample.unexplained(relation)
        values = np.exp(logs[np.isfinite(logs)])
        is_whole = np.allclose(values, values.round(), rtol=1e-12, atol=0)
        evidence = f"it is {what}, rescaled ({_fit(sample, relation)})"
        if left is None:
            # With no departures to go by, only an exact fit convicts, and not that of a size.
            if name in KNOWN_ROLES or (is_whole and misfit > EXACT):
                continue
            may_be_size = is_whole and (misfit > ROUNDING or names_work(name))
            return Leak(name, evidence, certain=misfit <= EXACT and not may_be_size)
        # A known count that causes the time, such as DRAM traffic, can follow it closely.
        if left < CANCELS and (misfit <= EXACT or name not in KNOWN_ROLES):
            are_few = _ROWS_PER_WAVE_COUNT * len(set(values)) <= len(values)
            may_be_waves = is_whole and misfit > ROUNDING and are_few
            return Leak(name, evidence, certain=not may_be_waves)
    return None


def _gives(sample: Sample, rate: str, count: str) -> bool:
    """Whether ``rate`` times the time is ``count``."""
    logs = sample.logs[rate]
    relation = logs + sample.time - sample.logs[count]
    if not sample.explains(relation, logs, sample.time):
        return False
    is_general = np.isfinite(relation).sum() >= _MOST_ROWS * np.isfinite(logs).sum()
    if not is_general and sample.misfit(relation).size > EXACT:
        return False
    left = sample.unexplained(relation)
    if left is None:
        # A size that grows with the time passes, although its square is in the table.
        return not sample.explains(logs - sample.time, sample.time)
    return left < CANCELS


def _blamed(sample: Sample, rate: str, count: str) -> str | None:
    """Of two columns with rate x time = count, the one that holds the time, if either does."""
    steady = [name for name in (rate, count) if sample.same_on_every_gpu(sample.logs[name])]
    known = [name for name in (rate, count) if name in KNOWN_ROLES]
    if len(steady) == 2:
        return None
    honest = steady or known
    if len(honest) == 1:
        return count if honest == [rate] else rate
    if known and sample.misfit(sample.logs[rate] + sample.time - sample.logs[count]).size > EXACT:
        return None
    left = sample.unexplained(sample.logs[count] - sample.time)
    return count if left is not None and left < _CANCELS_WELL else rate


def _is_rate_of_unseen_count(sample: Sample, name: str) -> bool:
    left = sample.unexplained(sample.logs[name] + sample.time)
    return left is not None and left < _CANCELS_WHOLLY


def _achieved_rating(sample: Sample, name: str) -> Leak | None:
    """A rating changes with the clock and the precision, but not from row to row."""
    for rows in sample.rows_of_gpus:
        logs = sample.logs[name][rows]
        logs = logs[np.isfinite(logs)]
        all_differ = len(logs) > 2 and len(set(logs)) >= _ALL_DIFFERENT * len(logs)
        if all_differ and np.ptp(logs) > np.log(2):
            return Leak(name, "it differs on nearly every row of one GPU, as an achieved rate does")
    return None


def _rounded(sample: Sample, name: str) -> Leak | None:
    if name in (*BOOKKEEPING, *SPECIFICATIONS, *SETTINGS):
        return None
    steps = steps_with_time(sample, name)
    if steps is None:
        return None
    if steps.rises:
        like = "rises in steps with the time, as the time rounded would"
    else:
        like = "falls in steps as the time rises, as a repeat count chosen from the time does"
    evidence = f"it {like} ({steps.in_order:,} of {steps.rows:,} rows are in order)"
    return Leak(name, evidence, certain=steps.certain and name not in KNOWN_ROLES)
