"""Boosted trees that are pretrained on other datasets, on features that mean the same in all."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.hardware.roofline import BYTES_PER_MIB, roofline_times
from evalkit.models.base import DATASET_COLUMN, Model, Times, check_numbers
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs

_MOST_EXAMPLES = 6000
_SHORTEST_QUANTILE = 0.02
_TREE_PARAMS = {
    "objective": "reg:pseudohubererror",
    "huber_slope": 0.3,
    "max_delta_step": 1.0,
    "base_score": 0.0,
    "learning_rate": 0.2,
    "max_depth": 5,
    "min_child_weight": 10,
    "colsample_bynode": 0.5,
    "max_bin": 64,
    "nthread": 1,
}
# The features of a row, in logs. They need no measured time.
_OF_A_ROW = ("compute_s", "dram_s", "intensity", "bytes_over_l2", "threads_per_sm")


class PretrainedTrees(Model):
    """Boosted trees on each row's share of its GPU's peaks, pretrained on other datasets.

    One ensemble predicts a workload's time over its time on another GPU. Another serves a workload
    that has no such time, and predicts its time over its roofline time. ``fit`` adds trees to each
    for what the pretrained ones get wrong on the training rows. With no ``pretrain_on``, those are
    the only trees.
    """

    fitted = "two ensembles of trees, each pretrained and then continued"

    def __init__(self, *, n_estimators: int = 40) -> None:
        self.n_estimators = n_estimators

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "measured_")

    def check_params(self) -> None:
        check_numbers(self, n_estimators=1)

    def pretrain(self, X: pd.DataFrame, y: Times) -> Self:
        rows = _described(X).assign(time_s=np.asarray(y, float))
        rows[DATASET_COLUMN] = column(X, DATASET_COLUMN).fillna("").array
        shortest = rows.groupby(DATASET_COLUMN)["time_s"].transform("quantile", _SHORTEST_QUANTILE)
        self.pretrained_ = self._boosted(rows, shortest.to_numpy(), ([], []))
        return self

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        shown = X.drop(columns=list(self.context.hidden), errors="ignore")
        rows = _described(shown).assign(time_s=np.asarray(y, float))
        self.shortest_s_ = float(rows["time_s"].quantile(_SHORTEST_QUANTILE))
        self.median_s_ = float(rows["time_s"].median())
        earlier = getattr(self, "pretrained_", ([], []))
        self.pair_trees_, self.row_trees_ = self._boosted(rows, self.shortest_s_, earlier)
        self.measured_ = rows
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        rows = _described(X)
        pairs = GpuPairs.of(rows, self.measured_)
        ratios = _summed(self.pair_trees_, _pair_features(pairs))
        from_other_gpus = pairs.mean(np.log(pairs.source("time_s")) + ratios)
        least = np.log(rows["roof_s"].to_numpy() + self.shortest_s_)
        from_work = least + _summed(self.row_trees_, _row_features(rows, self.shortest_s_))
        logs = np.where(np.isnan(from_other_gpus), from_work, from_other_gpus)
        return np.where(np.isnan(logs), self.median_s_, np.exp(logs))

    def _boosted(
        self,
        rows: pd.DataFrame,
        shortest_s: "float | np.ndarray",
        earlier: tuple[list[Any], list[Any]],
    ) -> tuple[list[Any], list[Any]]:
        """Add a stage of trees to the ``earlier`` stages for pairs, and to those for rows."""
        seed = self.context.seed
        pairs = GpuPairs.drawn(rows, _MOST_EXAMPLES, seed)
        ratios = np.log(pairs.target("time_s") / pairs.source("time_s"))
        excess = np.log(rows["time_s"] / (rows["roof_s"] + shortest_s)).to_numpy()
        drawn = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(excess)))
        drawn = drawn[:_MOST_EXAMPLES]
        return (
            self._continued(earlier[0], _pair_features(pairs), ratios),
            self._continued(earlier[1], _row_features(rows, shortest_s)[drawn], excess[drawn]),
        )

    def _continued(self, stages: list[Any], features: np.ndarray, wanted: np.ndarray) -> list[Any]:
        import xgboost

        if not len(wanted):
            return stages
        examples = xgboost.DMatrix(features, wanted - _summed(stages, features), nthread=1)
        params = _TREE_PARAMS | {"seed": self.context.seed}
        return [*stages, xgboost.train(params, examples, self.n_estimators)]


def _summed(stages: list[Any], features: np.ndarray) -> np.ndarray:
    total = np.zeros(len(features))
    for stage in stages if len(features) else []:
        total += stage.inplace_predict(features)
    return total


def _described(X: pd.DataFrame) -> pd.DataFrame:
    """Keep each row's key and GPU, and add ``_OF_A_ROW`` and the roofline time."""
    times = roofline_times(X)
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


def _row_features(rows: pd.DataFrame, shortest_s: "float | np.ndarray") -> np.ndarray:
    return np.column_stack([rows[list(_OF_A_ROW)], np.log(rows["roof_s"] / shortest_s)])


def _pair_features(pairs: GpuPairs) -> np.ndarray:
    """Describe each pair by the source's time and shares of its peaks, and by the GPUs' ratios."""
    time = np.log(pairs.source("time_s"))
    slowdowns = {name: np.log(pairs.slowdown(name)) for name in SPECIFICATIONS}
    return np.column_stack(
        [
            time,
            pairs.source("compute_s") - time,
            pairs.source("dram_s") - time,
            np.log(pairs.source("roof_s")) - time,
            np.log(pairs.target("roof_s") / pairs.source("roof_s")),
            np.log(pairs.target("roof_s")) - time,
            pairs.source("bytes_over_l2"),
            pairs.target("bytes_over_l2"),
            pairs.target("threads_per_sm"),
            pairs.same_architecture(),
            *slowdowns.values(),
            np.mean(list(slowdowns.values()), axis=0),
        ]
    )


MODEL = PretrainedTrees
