"""Boosted trees that are pretrained on other datasets, on features that mean the same in all."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.linear_model import ridge_regression
from sklearn.utils.validation import check_is_fitted

from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.hardware.roofline import BYTES_PER_MIB, roofline_times
from evalkit.models.base import DATASET_COLUMN, Model, Times, check_numbers, clone_model
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs
from evalkit.models.learned.gaussian_process import GaussianProcess

_MOST_EXAMPLES = 5000
_TREE_PARAMS = {
    "objective": "reg:pseudohubererror",
    "huber_slope": 0.3,
    "max_delta_step": 1.0,
    "base_score": 0.0,
    "learning_rate": 0.25,
    "max_depth": 5,
    "min_child_weight": 10,
    "colsample_bynode": 0.5,
    "max_bin": 64,
    "nthread": 1,
}
# Trees can tell the few pairs of GPUs apart and learn each one's quirks, so they count half.
_PAIR_TREES_WEIGHT = 0.5
_TREND_PENALTY = 1e-3  # for each example
_TREND_REWEIGHTINGS = 4
_SMALL_ERROR = 0.15  # in ln(time): the trend's loss is quadratic below this, and linear above
_SHORT_S = 10e-6  # the trend has separate terms for times well above and well below this
_SHORTEST_QUANTILE = 0.02
_ROUGHNESS = 30.0  # the trend has explained most of what is linear in the specifications

# The features of a row, in logs. They need no measured time.
_OF_A_ROW = ("compute_s", "dram_s", "intensity", "bytes_over_l2", "threads_per_sm")


class PretrainedTrees(Model):
    """Boosted trees on each row's share of its GPU's peaks, pretrained on other datasets.

    For a workload with times on other GPUs, a linear trend and trees predict how its time changes
    between two GPUs. A ``GaussianProcess`` fitted on the training rows predicts what they miss.
    For any other workload, trees predict its time over its roofline time, and ``fit`` adds more of
    them. With no ``pretrain_on``, all of this is learned from the training rows.
    """

    fitted = "a pretrained trend and trees; a Gaussian process and more trees"

    def __init__(self, *, n_estimators: int = 20) -> None:
        self.n_estimators = n_estimators

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "measured_")

    def check_params(self) -> None:
        check_numbers(self, n_estimators=1)

    def pretrain(self, X: pd.DataFrame, y: Times) -> Self:
        rows = self._described(X).assign(time_s=np.asarray(y, float))
        rows[DATASET_COLUMN] = column(X, DATASET_COLUMN).fillna("").array
        shortest = rows.groupby(DATASET_COLUMN)["time_s"].transform("quantile", _SHORTEST_QUANTILE)
        self.pretrained_pairs_ = self._learn_pairs(rows)
        self.pretrained_rows_ = self._learn_rows(rows, shortest.to_numpy(), [])
        return self

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        shown = X.drop(columns=list(self.context.hidden), errors="ignore")
        rows = self._described(shown).assign(time_s=np.asarray(y, float))
        self.shortest_s_ = float(rows["time_s"].quantile(_SHORTEST_QUANTILE))
        self.median_s_ = float(rows["time_s"].median())
        earlier = getattr(self, "pretrained_rows_", [])
        self.row_trees_ = self._learn_rows(rows, self.shortest_s_, earlier)
        self.pair_model_ = getattr(self, "pretrained_pairs_", None) or self._learn_pairs(rows)

        # The process's prior mean for a row is its expected change from its workload's rows, of
        # which its own counts as no change.
        pairs = GpuPairs.of(rows, rows)
        totals = np.bincount(pairs.target_rows, self._changes(pairs), len(rows))
        means = totals / (1 + np.bincount(pairs.target_rows, minlength=len(rows)))
        self.process_ = clone_model(GaussianProcess(roughness=_ROUGHNESS), self.context)
        self.process_.fit(rows, rows["time_s"] / np.exp(means))
        self.measured_ = rows
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        rows = self._described(X)
        excess = _summed(self.row_trees_, _row_features(rows, self.shortest_s_))
        times = (rows["roof_s"].to_numpy() + self.shortest_s_) * np.exp(excess)
        pairs = GpuPairs.of(rows, self.measured_)
        if len(pairs):
            means = pairs.mean(self._changes(pairs), np.ones(len(pairs)))
            times = np.where(np.isnan(means), times, np.exp(means) * self.process_.predict(rows))
        return np.where(np.isnan(times), self.median_s_, times)

    def _changes(self, pairs: GpuPairs) -> np.ndarray:
        """Predict the ln of each pair's time on its target over that on its source."""
        if self.pair_model_ is None:
            return np.zeros(len(pairs))
        trend, trees = self.pair_model_
        from_trees = _summed([trees], _pair_features(pairs))
        return _trend_features(pairs) @ trend + _PAIR_TREES_WEIGHT * from_trees

    def _learn_pairs(self, rows: pd.DataFrame) -> tuple[np.ndarray, Any] | None:
        """Fit the trend's coefficients, and trees to what it leaves. None if there is no pair."""
        pairs = GpuPairs.drawn(rows, _MOST_EXAMPLES, self.context.seed)
        if not len(pairs):
            return None
        changes = np.log(pairs.target("time_s") / pairs.source("time_s"))
        features = _trend_features(pairs)
        weights = np.ones(len(pairs))
        for _ in range(_TREND_REWEIGHTINGS):
            penalty = _TREND_PENALTY * len(pairs)
            trend = ridge_regression(features, changes, penalty, sample_weight=weights)
            errors = changes - features @ trend
            weights = 1 / np.hypot(1, errors / _SMALL_ERROR)
        return trend, self._trees(_pair_features(pairs), errors)

    def _learn_rows(
        self, rows: pd.DataFrame, shortest_s: "float | np.ndarray", earlier: list[Any]
    ) -> list[Any]:
        """Add trees to the ``earlier`` ones, for the ln of a time over its roofline and floor."""
        excess = np.log(rows["time_s"] / (rows["roof_s"] + shortest_s)).to_numpy()
        random = np.random.default_rng(self.context.seed)
        drawn = random.permutation(np.flatnonzero(~np.isnan(excess)))[:_MOST_EXAMPLES]
        if not len(drawn):
            return earlier
        features = _row_features(rows, shortest_s)[drawn]
        return [*earlier, self._trees(features, excess[drawn] - _summed(earlier, features))]

    def _trees(self, features: np.ndarray, wanted: np.ndarray) -> Any:
        import xgboost

        examples = xgboost.DMatrix(features, wanted, nthread=1)
        params = _TREE_PARAMS | {"seed": self.context.seed}
        return xgboost.train(params, examples, self.n_estimators)

    def _described(self, X: pd.DataFrame) -> pd.DataFrame:
        """Keep each row's key and GPU, and add ``_OF_A_ROW`` and the roofline time."""
        work = X if self.context.target.is_time else X[[]]  # a roofline bounds only a time
        times = roofline_times(work)
        traffic = times["dram"] * column(X, "bandwidth_bytes_s")
        ratios = [
            times["compute"],
            times["dram"],
            times["compute"] / times["dram"],
            traffic / (column(X, "l2_mib") * BYTES_PER_MIB),
            column(X, "threads") / column(X, "sm_count"),
        ]
        columns = {name: column(X, name) for name in (*KEY, "architecture", *SPECIFICATIONS)}
        for name, values in zip(_OF_A_ROW, ratios, strict=True):
            columns[name] = np.log(values.where(values.between(0, np.inf, inclusive="neither")))
        columns["roof_s"] = np.exp(np.fmax(columns["compute_s"], columns["dram_s"]))
        return pd.DataFrame(columns).reset_index(drop=True)


def _summed(ensembles: list[Any], features: np.ndarray) -> np.ndarray:
    total = np.zeros(len(features))
    for trees in ensembles if len(features) else []:
        total += trees.inplace_predict(features)
    return total


def _row_features(rows: pd.DataFrame, shortest_s: "float | np.ndarray") -> np.ndarray:
    return np.column_stack([rows[list(_OF_A_ROW)], np.log(rows["roof_s"] / shortest_s)])


def _pair_features(pairs: GpuPairs) -> np.ndarray:
    """Describe each pair by the source's time and shares of its peaks, and by the GPUs' ratios."""
    time = np.log(pairs.source("time_s"))
    slowdowns = [np.log(pairs.slowdown(name)) for name in SPECIFICATIONS]
    return np.column_stack(
        [
            time,
            pairs.source("compute_s") - time,
            pairs.source("dram_s") - time,
            np.log(pairs.source("roof_s")) - time,
            np.log(pairs.target("roof_s")) - time,
            np.log(pairs.target("roof_s") / pairs.source("roof_s")),
            pairs.source("bytes_over_l2"),
            pairs.target("bytes_over_l2"),
            pairs.target("threads_per_sm"),
            pairs.same_architecture(),
            *slowdowns,
            np.mean(slowdowns, axis=0),
        ]
    )


def _trend_features(pairs: GpuPairs) -> np.ndarray:
    """Return the GPUs' log ratios, and their products with the source's shares of its peaks.

    Unlike trees, a trend in these features can extrapolate to larger differences between GPUs.
    """
    time = pairs.source("time_s")
    shares = [
        np.nan_to_num(np.sqrt(np.minimum(1, np.exp(pairs.source(name)) / time)))
        for name in ("compute_s", "dram_s")
    ]
    ratios = {name: np.log(pairs.slowdown(name)) for name in SPECIFICATIONS}
    roof = np.nan_to_num(np.log(pairs.target("roof_s") / pairs.source("roof_s")))
    cycles = ratios["sm_count"] + ratios["clock_mhz"]
    rates = [cycles, ratios["bandwidth_bytes_s"], ratios["peak_flops"]]
    products = [share * rate for share in shares for rate in rates]
    when_long = np.column_stack([*ratios.values(), *products, roof, np.maximum(*shares) * roof])
    is_long = time / (time + _SHORT_S)
    return np.column_stack([is_long[:, None] * when_long, (1 - is_long) * ratios["clock_mhz"]])


MODEL = PretrainedTrees
