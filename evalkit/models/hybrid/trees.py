"""Boosted trees that learn the log error of a base model.

XGBoost is imported on first use, since listing the models should not wait for it.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evalkit.models.hybrid.factors import Estimate
from evalkit.models.hybrid.physics import shares_of
from evalkit.models.hybrid.rows import RowFeatures, kernel_weights

if TYPE_CHECKING:
    from xgboost import Booster

_TREES = 80
_DEPTH = 5
_FEWEST_ROWS = 30
_SETTINGS = {
    "objective": "reg:pseudohubererror",
    "huber_slope": 0.3,  # in ln(time): the loss is quadratic below this, and linear above
    "base_score": 0.0,
    "eta": 0.12,
    "lambda": 5.0,
    "max_delta_step": 1.0,
    "max_bin": 64,
    "colsample_bytree": 0.6,
    "min_child_weight": 4.0,
    "nthread": 1,
}


def fit_correction(
    rows: RowFeatures, estimate: Estimate, times: np.ndarray, seed: int
) -> "Booster | None":
    """Fit trees to the ln of measured over estimated time. Return None if the rows are too few."""
    if len(rows) < _FEWEST_ROWS:
        return None
    errors = np.log(times) - estimate.log_time
    weights = kernel_weights(rows.labels["kernel"])
    return fit_trees(features_of(rows, estimate), errors, weights, _TREES, _DEPTH, seed)


def fit_trees(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    count: int,
    depth: int,
    seed: int,
) -> "Booster":
    """Fit ``count`` trees of at most ``depth`` levels, under a pseudo-Huber loss."""
    import xgboost

    rows = xgboost.DMatrix(features, targets, weight=weights / weights.mean(), nthread=1)
    return xgboost.train(_SETTINGS | {"max_depth": depth, "seed": seed}, rows, count)


def load_trees(model: bytes) -> "Booster":
    """Read trees from XGBoost's own format, as ``Booster.save_raw`` writes it."""
    import xgboost

    return xgboost.Booster({"nthread": 1}, model_file=bytearray(model))


def predict_trees(trees: "Booster", features: np.ndarray) -> np.ndarray:
    """Return the sum of the trees for each row of ``features``."""
    if not len(features):
        return np.zeros(0)
    return np.asarray(trees.inplace_predict(features.astype(np.float32)), float)


def features_of(rows: RowFeatures, estimate: Estimate) -> np.ndarray:
    """Build the trees' inputs: the estimate, ratios that hold for any kernel or GPU, and sizes."""
    work = rows.work
    gpu = rows.gpu
    ratios = {
        "intensity": work["flops"] / work["bytes"],
        "compute_over_dram": work["flops"] / gpu["peak"] * gpu["bandwidth"] / work["bytes"],
        "bytes_over_l2": work["bytes"] / gpu["l2"],
        "peak_over_fp32": gpu["peak"] / gpu["peak_fp32"],
        "l2_over_dram": work["l2_bytes"] / work["bytes"],
        "accesses_per_load": work["global_accesses"] / work["loads"],
        "waves": work["blocks"] / gpu["sms"] / work["resident_blocks"].fillna(1),
        "block_warps": work["block_warps"],
    }
    for name in ("issued", "loads", "shared_accesses", "flops"):
        ratios[f"{name}_per_instruction"] = work[name] / work["instructions"]
    columns = [estimate.log_time, shares_of(estimate.causes), pd.DataFrame(ratios), rows.sizes]
    with np.errstate(over="ignore"):
        features = np.column_stack(columns).astype(np.float32)
    return np.where(np.isfinite(features), features, np.nan)
