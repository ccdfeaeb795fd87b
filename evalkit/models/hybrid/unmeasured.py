"""Predict a workload that no other GPU has run, from its counts of work or its sizes.

A base gives a first time: the physical model, or a power law where the work is not counted. For a
kernel that was measured at other sizes, the nearest of those correct it. For a new kernel, boosted
trees do.
"""

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from evalkit.models.hybrid.physics import CAUSES, TERMS, Estimate, Factors
from evalkit.models.hybrid.rows import RowFeatures, cell_weights, general_speed
from evalkit.models.hybrid.transfer import Prediction

if TYPE_CHECKING:
    from xgboost import Booster

_LARGEST_ERROR = float(np.log(10))  # a larger one counts as this, so that it cannot set a width


class Base(Protocol):
    """A model that gives a first time, for a correction to improve on."""

    def estimate(self, rows: RowFeatures) -> Estimate: ...


_RIDGE = 0.3  # penalty on a size's exponent, relative to one row's squared error in log time
_LEAST_WORK_SHARE = 0.2  # at least this share of a time counts as work, and not as floor


class PowerLaws:
    """The base for rows with no counts: a floor, plus work that is a power law in the sizes.

    The work is inferred from the times. A kernel with no law of its own takes the median work.
    """

    def __init__(self, rows: RowFeatures, times: np.ndarray, floor_s: float, *, by_kernel: bool):
        self.floor_s = floor_s
        busy_s = np.maximum(times - floor_s, _LEAST_WORK_SHARE * times)
        log_work = np.log(busy_s * general_speed(rows.gpu))
        self.median_work = float(np.median(log_work))
        kernels = rows.labels["kernel"]
        self.centres = pd.DataFrame(rows.sizes).groupby(kernels).mean()
        sizes = self._centred(rows)
        ridge = _RIDGE * np.eye(sizes.shape[1])
        laws = {}
        for kernel, at in kernels.groupby(kernels).indices.items() if by_kernel else ():
            exponents = np.linalg.solve(sizes[at].T @ sizes[at] + ridge, sizes[at].T @ log_work[at])
            laws[kernel] = [log_work[at].mean() - self.median_work, *exponents]
        self.laws = pd.DataFrame(list(laws.values()), list(laws), range(1 + len(ridge)), float)

    def estimate(self, rows: RowFeatures) -> Estimate:
        laws = self.laws.reindex(rows.labels["kernel"], fill_value=0.0).to_numpy()
        log_work = self.median_work + laws[:, 0] + (self._centred(rows) * laws[:, 1:]).sum(axis=1)
        seconds = self.floor_s + np.exp(log_work) / general_speed(rows.gpu)
        return Estimate(seconds, np.outer(self.floor_s / seconds, np.array(list(TERMS)) == "floor"))

    def _centred(self, rows: RowFeatures) -> np.ndarray:
        centres = self.centres.reindex(rows.labels["kernel"]).to_numpy(float)
        return np.nan_to_num(rows.sizes - centres)


_NEIGHBOURS = 12
_APART = 1e4  # the distance put between kernels, which a search must not mix
_LEAST_SPREAD = 0.3  # least standard deviation of a log size, so a near-constant one counts little
_NEAREST = 0.05  # a distance below which all neighbours weigh alike
_WEIGHT_OF_THE_BASE = 4.0  # a neighbour at a distance of 1 weighs 1


class KnownKernel:
    """Correct a base by its errors on the same kernel's nearest sizes, on the nearest GPUs."""

    def __init__(self, base: Base, rows: RowFeatures, times: np.ndarray) -> None:
        self.base = base
        self.errors = np.log(times / base.estimate(rows).seconds)
        kernels = rows.labels["kernel"]
        sizes = pd.Series(np.minimum(np.abs(self.errors), _LARGEST_ERROR))
        self.misfits = sizes.groupby(kernels).mean()
        self.counts = kernels.value_counts()
        self.architectures = rows.labels["architecture"].unique()
        # Scale each size so that two workloads of one kernel are about 1 apart.
        spreads = pd.DataFrame(rows.sizes).groupby(kernels).std()
        varies = spreads > 0
        typical = spreads[varies].mean().fillna(1).clip(lower=_LEAST_SPREAD).to_numpy()
        self.units = typical * np.sqrt(2 * max(varies.sum(axis=1).mean(), 1))
        self.points = self._points(rows)

    def applies_to(self, rows: RowFeatures) -> np.ndarray:
        return rows.labels["kernel"].isin(self.misfits.index).to_numpy()

    def predict(self, rows: RowFeatures) -> Prediction:
        distances, found = KDTree(self.points).query(
            self._points(rows), list(range(1, _NEIGHBOURS + 1)), distance_upper_bound=_APART / 2
        )
        errors = np.append(self.errors, 0)[found]  # a missing neighbour is infinitely far
        weights = 1 / (distances**2 + _NEAREST**2)
        total = weights.sum(axis=1) + _WEIGHT_OF_THE_BASE
        correction = (weights * errors).sum(axis=1) / total
        apart = np.minimum(np.abs(errors - correction[:, None]), _LARGEST_ERROR)
        kernels = rows.labels["kernel"]
        signs = {
            "always": np.ones(len(rows)),
            "disagreement": (weights * apart).sum(axis=1) / total,
            "distance": np.minimum(distances[:, 0], 2),
            "misfit": self.misfits.reindex(kernels).to_numpy(),
            "few_rows": 1 / np.sqrt(self.counts.reindex(kernels).to_numpy(float)),
        }
        return Prediction(np.log(self.base.estimate(rows).seconds) + correction, signs)

    def _points(self, rows: RowFeatures) -> np.ndarray:
        gpu = rows.gpu
        columns = [
            _APART * self.misfits.index.get_indexer(rows.labels["kernel"]),
            np.nan_to_num(rows.sizes / self.units),
            np.log(self.base.estimate(rows).seconds) / 3,
            *(np.log(gpu[name]) for name in ("bandwidth", "cycles", "peak")),
            *(rows.labels["architecture"] == name for name in self.architectures),
        ]
        return np.column_stack(columns)


_FEWEST_ROWS = 30
_MOST_ROWS = 4000
_TREES = 40
_TREES_WEIGHT = 0.8  # the trees fit the kernels that they saw better than they predict new ones
_TREE_SETTINGS = {
    "objective": "reg:pseudohubererror",
    "base_score": 0.0,
    "eta": 0.15,
    "lambda": 5.0,
    "max_depth": 5,
    "max_delta_step": 1.0,
    "max_bin": 32,
    "colsample_bytree": 0.5,
    "min_child_weight": 4.0,
    "nthread": 1,
}
_LEAST_HUBER_SLOPE = 0.3  # in log time: the loss is quadratic below the slope, and linear above


class NewKernel:
    """Correct a base by boosted trees on its errors, over ratios that hold for any kernel."""

    def __init__(self, base: Base, rows: RowFeatures, times: np.ndarray, seed: int | None) -> None:
        """Fit the trees, unless ``seed`` is None or the rows are too few."""
        self.base = base
        rows = rows[:_MOST_ROWS]
        estimate = base.estimate(rows)
        errors = np.log(times[:_MOST_ROWS] / estimate.seconds)
        self.misfit = float(np.minimum(np.abs(errors), _LARGEST_ERROR).mean())
        self.n_kernels = rows.labels["kernel"].nunique()
        self.operators = rows.labels["operator"].dropna().unique()
        self.trees: Booster | None = None
        if seed is None or len(rows) < _FEWEST_ROWS:
            return
        import xgboost  # here, since listing the models should not wait for it

        weights = cell_weights(rows.labels)
        matrix = xgboost.DMatrix(
            _tree_features(rows, estimate), errors, weight=weights / weights.mean(), nthread=1
        )
        own = {"seed": seed, "huber_slope": max(self.misfit, _LEAST_HUBER_SLOPE)}
        self.trees = xgboost.train(_TREE_SETTINGS | own, matrix, _TREES)

    def predict(self, rows: RowFeatures) -> Prediction:
        estimate = self.base.estimate(rows)
        correction = np.zeros(len(rows))
        if self.trees is not None:
            correction += _TREES_WEIGHT * self.trees.inplace_predict(_tree_features(rows, estimate))
        ones = np.ones(len(rows))
        signs = {
            "always": ones,
            "misfit": self.misfit * ones,
            "few_kernels": ones / np.sqrt(self.n_kernels),
            "correction": np.abs(correction),
            "new_operator": ~rows.labels["operator"].isin(self.operators).to_numpy() * ones,
        }
        return Prediction(np.log(estimate.seconds) + correction, signs)


def _tree_features(rows: RowFeatures, estimate: Estimate) -> np.ndarray:
    work = rows.work
    gpu = rows.gpu
    with np.errstate(all="ignore"):
        columns = [
            estimate.seconds,
            estimate.cause_shares,
            work["flops"] / work["bytes"],
            work["bytes"] / gpu["l2"],
            work["l2_bytes"] / work["bytes"],
            work["global_accesses"] / work["loads"],
            work["blocks"] / gpu["sms"],
            work["block_warps"],
            *(
                work[n] / work["instructions"]
                for n in ("issued", "loads", "shared_accesses", "flops")
            ),
            gpu["peak"] / gpu["peak_fp32"],
            *(gpu[name] for name in ("bandwidth", "sms", "clock", "l2")),
            rows.sizes,
        ]
        features = np.column_stack(columns).astype(np.float32)
    return np.where(np.isfinite(features), features, np.nan)


_LEAST_PRODUCT_INTENSITY = 20  # FLOPs for each byte: above this, bare work is surely a product


class FromShapes(NamedTuple):
    """The physical model with pretrained factors, which needs no measured row.

    The factors describe the libraries of ``vendor``, which made most of the GPUs behind them.
    """

    base: Factors
    vendor: str

    def predict(self, rows: RowFeatures) -> Prediction:
        estimate = self.base.estimate(rows)
        operator = rows.labels["operator"]
        work = rows.work
        is_intense = work["flops"] > _LEAST_PRODUCT_INTENSITY * work["bytes"]
        is_plain = ~rows.has_shape & ~((work["is_product"] > 0) & is_intense)
        signs = {
            "always": np.ones(len(rows)),
            "launch": estimate.cause_shares[:, CAUSES.index("launch")],
            "attention": operator.isin(("attention", "mla")).to_numpy(float),
            "plain_kernel": is_plain * 1.0,
            "other_vendor": (rows.labels["vendor"].fillna(self.vendor) != self.vendor).to_numpy(
                float
            ),
        }
        return Prediction(np.log(estimate.seconds), signs)
