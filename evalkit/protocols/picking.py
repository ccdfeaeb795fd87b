"""Ways of picking the workloads to time on a new GPU. None sees a time of that GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, describe
from evalkit.data.columns import TARGET
from evalkit.plugins import Registry
from evalkit.protocols.covariance import (
    NOISE_VARIANCES,
    VARIANCES,
    OtherGpus,
    Points,
    own_similarities,
    similarities,
    weighted_sum,
)

Picker = Callable[[pd.DataFrame, pd.DataFrame, int, np.random.Generator], Any]
"""Takes the candidates, the other GPUs' measurements, the budget and a random generator.

It returns the positions of the candidates to time.
"""

DEFAULT_PICK = "informative"
# Picking compares every pair of a sample of the workloads. A larger sample changes little.
_SAMPLE_SIZE = 1000
_ROWS_AT_ONCE = 250


def pick_informative(
    candidates: pd.DataFrame, measured: pd.DataFrame, budget: int, random: np.random.Generator
) -> np.ndarray:
    """Pick the runs that say most about the other workloads."""
    others = OtherGpus(measured.drop(columns=TARGET.column), measured[TARGET.column].to_numpy())
    return most_informative(others.describe(candidates), budget, random)


def pick_random(
    candidates: pd.DataFrame, measured: pd.DataFrame, budget: int, random: np.random.Generator
) -> np.ndarray:
    """Pick runs at random."""
    return random.permutation(len(candidates))[:budget]


PICKERS = Registry(
    kind="picker",
    built_in=lambda: {DEFAULT_PICK: pick_informative, "random": pick_random},
    accepts=callable,
    expected="a function of `candidates`, `measured`, `budget` and `random`",
)


def checked_picks(
    picker: Picker,
    label: str,
    candidates: pd.DataFrame,
    measured: pd.DataFrame,
    budget: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Call a picker, and refuse anything but ``budget`` distinct positions of candidates."""
    try:
        picks = np.asarray(picker(candidates, measured, budget, random))
    except (Exception, SystemExit) as error:
        raise InputError(f"{label} failed: {describe(error)}. Correct it.", ("pick",)) from None
    are_positions = picks.dtype.kind in "iu" and np.isin(picks, np.arange(len(candidates))).all()
    if not are_positions or picks.shape != (budget,) or len(set(picks)) < budget:
        raise InputError(
            f"{label} must return {budget:,} different positions in `candidates`, from 0 to "
            f"{len(candidates) - 1:,}. Correct it.",
            ("pick",),
        )
    return picks


def most_informative(
    points: Points,
    budget: int,
    random: np.random.Generator,
    weights: np.ndarray | None = None,
    timed: np.ndarray | None = None,
) -> np.ndarray:
    """Pick up to ``budget`` workloads in turn, each to cut the expected error of all the most.

    The picks for a smaller budget are the first of those for a larger one.

    Parameters
    ----------
    weights
        How much each workload's own error matters. Without them, the workloads only stand for
        others like them, so a run earns nothing for making its own time known.
    timed
        A mask of the workloads that have been timed already. They count as the first picks.
    """
    done = np.empty(0, int) if timed is None else np.flatnonzero(timed)
    importance = np.ones(len(points)) if weights is None else weights.astype(float)
    untimed = np.setdiff1d(np.arange(len(points)), done)
    budget = min(budget, len(untimed))
    if not budget:
        return np.empty(0, int)
    drawn, importance = _weighted_sample(importance[untimed], max(_SAMPLE_SIZE, budget), random)
    done = random.permutation(done)[:_SAMPLE_SIZE]
    positions = np.concatenate([done, untimed[drawn]])
    importance = np.concatenate([np.zeros(len(done)), importance])

    sample = points[positions]
    blocks = (sample[at : at + _ROWS_AT_ONCE] for at in range(0, len(sample), _ROWS_AT_ONCE))
    covariance = np.vstack([weighted_sum(similarities(rows, sample), VARIANCES) for rows in blocks])
    noise = weighted_sum(own_similarities(sample), NOISE_VARIANCES)
    if weights is not None:
        covariance += np.diag(noise)
        noise = np.full(len(noise), np.finfo(np.float32).eps)

    picks: list[int] = []
    while len(picks) < len(done) + budget:
        variance = np.diag(covariance) + noise
        if len(picks) < len(done):
            pick = len(picks)
        else:
            # Error grows as the root of the variance, so a unit of variance costs 1 / deviation.
            gains = (importance / np.sqrt(variance)) @ covariance**2 / variance
            gains[picks] = -1
            # Rounding keeps a tie from being settled by the processor's arithmetic.
            pick = int(np.argmax((gains / max(gains.max(), np.finfo(float).tiny)).round(9)))
        covariance -= np.outer(covariance[pick], covariance[pick] / variance[pick])
        picks.append(pick)
    return positions[picks[len(done) :]]


def _weighted_sample(
    weights: np.ndarray, size: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw ``size`` positions, with new weights so that they stand for all.

    This is priority sampling (Duffield et al., 2007), which keeps every heavy item.
    """
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    priorities = weights / (1 - random.random(len(weights)))
    order = np.argsort(-priorities, kind="stable")
    kept = np.sort(order[:size])
    return kept, np.maximum(weights[kept], priorities[order[size]])
