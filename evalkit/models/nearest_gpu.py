"""The yardstick for a target other than time, which ``rule-of-thumb`` applies."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.frames import column
from evalkit.data.columns import ENERGY, KEY, POWER
from evalkit.hardware.power import power_limits
from evalkit.models.base import Model, Times
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs


class NearestGpu(Model):
    """Copy the workload's value from the nearest GPU that ran it, in proportion to a scale.

    For power the scale is the power limit, so the workload draws the same share of it. For energy
    it is the limit over the GPU's speed, which is the geometric mean of its SM cycles a second and
    its bandwidth. Any other target is copied as it is, and so is a value with no known scale.

    A workload that no other GPU ran gets the median of the training rows. Measured runs on the
    row's own GPU correct the result by one factor.
    """

    family = "baseline"

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        rows = self._described(X).assign(value=np.asarray(y, float))
        self.median_share_ = float((rows["value"] / rows["scale"]).median())
        self.median_ = float(rows["value"].median())
        self.measured_ = rows
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        rows = self._described(X)
        runs = self.measured_[self.measured_["gpu"].isin(rows["gpu"].unique())]
        if runs.empty:
            return self._uncorrected(rows)
        factors = (runs["value"] / self._uncorrected(runs)).groupby(runs["gpu"]).median()
        return self._uncorrected(rows) * factors.reindex(rows["gpu"], fill_value=1.0).to_numpy()

    def _uncorrected(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict each row without the measured runs on its own GPU."""
        values = (self.median_share_ * rows["scale"]).fillna(self.median_).to_numpy(copy=True)
        pairs = GpuPairs.of(rows, self.measured_)
        nearest = pd.Series(pairs.distance()).groupby(pairs.target_rows).idxmin().to_numpy(int)
        moved = pairs.source("value") / pairs.slowdown("scale")
        values[pairs.target_rows[nearest]] = moved[nearest]
        return values

    def _described(self, X: pd.DataFrame) -> pd.DataFrame:
        """Keep the columns that the rule reads, and add each row's ``scale``."""
        columns = {name: column(X, name) for name in (*KEY, "architecture", *SPECIFICATIONS)}
        speed = np.sqrt(columns["sm_count"] * columns["clock_mhz"] * columns["bandwidth_bytes_s"])
        scales = {POWER: power_limits(X), ENERGY: power_limits(X) / speed}
        scale = scales.get(self.context.target, np.nan)
        return pd.DataFrame(columns).assign(scale=scale).reset_index(drop=True)
