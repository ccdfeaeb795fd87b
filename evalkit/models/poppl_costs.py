"""The equations of Pöppl and Herz, and fitting their constants to timed kernels.

    T_kernel = M_WG(g) * sum over classes c of n_c * M_c(n_c) * T_c(x)

``counts`` has a column of n_c for each class, ``items`` is x, and ``group`` is g.
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from evalkit.hardware.device_file import Copy, Cost, Costs, Repeat
from evalkit.hardware.source_counts import OPERATIONS
from evalkit.models.ties import NEAR_TIE

BIBTEX = r"""@incollection{poppl2015,
  author    = {P{\"o}ppl, Alexander and Herz, Alexander},
  title     = {A Cache-Aware Performance Prediction Framework for {GPGPU} Computations},
  booktitle = {Euro-Par 2015: Parallel Processing Workshops},
  series    = {LNCS},
  volume    = {9523},
  pages     = {746--760},
  year      = {2015}
}"""

CACHED_READS = ["constant_read", "interval_read"]
_NEXT_SLOWER = {
    "identical_read": "constant_read",
    "constant_read": "interval_read",
    "interval_read": "continuous_read",
}


class _Shape(NamedTuple):
    """M_c: how the cost of a class grows when a work item repeats it."""

    repeat: Repeat
    parameter: float


# The shapes and decays that a fit tries. They are evalkit's choice, not the paper's.
_LINEAR = _Shape("linear", 0.0)
_SHADOWS = [_Shape("shadowed", hidden) for hidden in (2, 4, 8, 12)]
_HYPERBOLAS = [_Shape("hyperbolic", slope) for slope in (0.25, 0.5, 1, 2)]
_DECAYS = (0.5, 1, 2, 4, 8, 16, 32, 64, 128)  # work items

_WORTHWHILE = 0.05  # a shape must remove this share of the error on rows that repeat its class
_ALTERNATIONS = 3  # between the costs and the work-group factor
_REWEIGHTINGS = 6
_SMALL_ERROR = 0.03  # a row that fits better than this gets no more weight
_NNLS_STEPS_A_COLUMN = 100
_LEAST_RATIO = 1e-9
_FEWEST_GROUP_SIZES = 3  # to fit a level and two exponentials


def effective(n: np.ndarray, repeat: Repeat, parameter: float) -> np.ndarray:
    """Compute n * M(n), the cost of ``n`` repeats in units of one.

    An ``n`` below 1 is the share of work items that do it once, and costs that share.
    """
    whole = np.maximum(n, 1)
    repeated = {
        "linear": whole,
        "once": 1,
        "shadowed": np.maximum(whole - parameter, 1),
        "hyperbolic": 1 + parameter * whole,
    }
    return np.minimum(n, 1) * repeated[repeat]


def work_group_factor(group: np.ndarray, terms: list[tuple[float, float]]) -> np.ndarray:
    """Compute M_WG(g), from the height and the decay of each exponential term."""
    return np.ones(len(group)) + sum(height * np.exp(-group / decay) for height, decay in terms)


def without_caches(counts: pd.DataFrame) -> pd.DataFrame:
    """Count cached reads as continuous reads, as the cache-unaware model does."""
    merged = counts["continuous_read"] + counts[CACHED_READS].sum(axis=1, skipna=False)
    return counts.drop(columns=CACHED_READS).assign(continuous_read=merged)


def seconds_by_class(
    costs: Costs, counts: pd.DataFrame, items: np.ndarray, group: np.ndarray
) -> pd.DataFrame:
    """Compute a kernel's seconds for each class. A class that occurs but has no cost gives NaN."""
    parts = {
        "launch": np.full(len(items), costs.base.fixed_s),
        "base": costs.base.per_item_s * items,
    }
    for name in counts:
        n = counts[name].to_numpy(float)
        cost = _cost_of(name, costs)
        if cost is None:
            parts[name] = np.where(n == 0, 0.0, np.nan)
        else:
            once_s = cost.per_item_s * items + cost.fixed_s
            parts[name] = effective(n, cost.repeat, cost.parameter) * once_s
    seconds = pd.DataFrame(parts, index=counts.index)
    return seconds.mul(work_group_factor(group, costs.work_group), axis=0)


@dataclass(frozen=True)
class _Problem:
    """Timed kernels, with the non-linear parts of the model held fixed for least squares."""

    counts: dict[str, np.ndarray]
    items: np.ndarray
    group: np.ndarray
    times: np.ndarray
    shapes: dict[str, _Shape]
    work_group: list[tuple[float, float]]

    def solved(self) -> "_Solution":
        columns = [np.ones(len(self.items)), self.items]
        for name, n in self.counts.items():
            columns.append(effective(n, *self.shapes[name]) * self.items)
        design = np.column_stack(columns) * work_group_factor(self.group, self.work_group)[:, None]
        weights = least_relative_error(design, self.times)
        return _Solution(self, weights, ratios=design @ weights / self.times)


@dataclass(frozen=True)
class _Solution:
    """The fitted seconds of a launch, a work item and each class, and modelled over true times."""

    problem: _Problem
    weights: np.ndarray
    ratios: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return np.abs(self.ratios - 1)

    def costs(self) -> Costs:
        launch_s, item_s, *classes_s = self.weights
        classes = {
            name: Cost(per_item_s=class_s, repeat=shape.repeat, parameter=shape.parameter)
            for (name, shape), class_s in zip(self.problem.shapes.items(), classes_s, strict=True)
        }
        base = Cost(fixed_s=launch_s, per_item_s=item_s)
        return Costs(base=base, classes=classes, work_group=self.problem.work_group)


def fit_costs(
    counts: pd.DataFrame, items: np.ndarray, group: np.ndarray, times: np.ndarray, *, shapes: bool
) -> Costs:
    """Fit non-negative costs for the least mean relative error. ``shapes`` also chooses M_c."""
    seen = {name: counts[name].to_numpy(float) for name in counts if counts[name].any()}
    best = _Problem(seen, items, group, times, dict.fromkeys(seen, _LINEAR), []).solved()
    for _ in range(_ALTERNATIONS):
        factors = work_group_factor(group, best.problem.work_group)
        wanted = factors / np.maximum(best.ratios, _LEAST_RATIO)
        best = replace(best.problem, work_group=_fit_work_group(group, wanted)).solved()
    for name, n in seen.items():
        if shapes and n.max() > 1:
            best = _with_best_shape(best, name)
    return best.costs()


def least_relative_error(design: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find non-negative weights that minimise the mean of abs(design @ weights / times - 1)."""
    relative = design / times[:, None]
    scale = np.maximum(relative.max(axis=0), np.finfo(float).tiny)
    relative = relative / scale
    emphasis = np.ones(len(times))
    most_steps = _NNLS_STEPS_A_COLUMN * design.shape[1]
    for _ in range(_REWEIGHTINGS):
        weights, _ = nnls(relative * emphasis[:, None], emphasis, maxiter=most_steps)
        emphasis = np.maximum(np.abs(relative @ weights - 1), _SMALL_ERROR) ** -0.5
    return weights / scale


def fit_copies(size: np.ndarray, times: np.ndarray) -> Copy:
    """Fit latency plus time per byte to timed copies, with neither below zero."""
    design = np.column_stack([np.ones(len(size)), size / size.max()])
    (latency_s, largest_s), _ = nnls(design, times)
    measured = list(zip(size, times, strict=True))
    return Copy(latency_s=latency_s, per_byte_s=largest_s / size.max(), measured=measured)


def copy_seconds(copy: Copy, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds of latency and of transfer for copies of these sizes.

    The time per byte is interpolated over log size if ``copy`` has measurements. Otherwise its
    fitted line is used.
    """
    if not copy.measured:
        return np.full(len(size), copy.latency_s), copy.per_byte_s * size
    known, times = np.array(sorted(copy.measured)).T
    return np.zeros(len(size)), size * np.interp(np.log(size), np.log(known), times / known)


def _cost_of(name: str, costs: Costs) -> Cost | None:
    """Look up a class's cost. A cached read with none is charged as the next slower class."""
    while name not in costs.classes and name in _NEXT_SLOWER:
        name = _NEXT_SLOWER[name]
    return costs.classes.get(name)


def _with_best_shape(best: _Solution, name: str) -> _Solution:
    """Try each M_c for one class, and keep the best if it removes enough of the error."""
    problem = best.problem
    repeats = problem.counts[name] > 1
    to_beat = best.errors.sum() - _WORTHWHILE * best.errors[repeats].sum()
    for shape in _SHADOWS if name in OPERATIONS else _HYPERBOLAS:
        tried = replace(problem, shapes=problem.shapes | {name: shape}).solved()
        if tried.errors.sum() < to_beat * (1 - NEAR_TIE):
            best = tried
            to_beat = tried.errors.sum()
    return best


def _fit_work_group(group: np.ndarray, wanted: np.ndarray) -> list[tuple[float, float]]:
    """Fit the two exponentials of M_WG to the median of ``wanted`` at each work-group size."""
    medians = pd.Series(wanted).groupby(group).median()
    sizes = medians.index.to_numpy(float)
    if len(sizes) < _FEWEST_GROUP_SIZES:
        return []
    # A decay far shorter than the smallest group would need a height that no time supports.
    decays = [decay for decay in _DECAYS if sizes.min() / 2 <= decay <= sizes.max() / 4]
    least_misfit = np.inf
    terms = []
    for pair in combinations(decays, 2):
        design = np.column_stack([np.ones(len(sizes)), *(np.exp(-sizes / decay) for decay in pair)])
        (level, *heights), misfit = nnls(design / medians.to_numpy()[:, None], np.ones(len(sizes)))
        if level > 0 and misfit < least_misfit * (1 - NEAR_TIE):
            least_misfit = misfit
            terms = [
                (float(height / level), float(decay))
                for height, decay in zip(heights, pair, strict=True)
                if height > 0
            ]
    return terms
