"""The yardstick for a target other than time, which ``rule-of-thumb`` applies."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.frames import column
from evalkit.data.columns import ENERGY, KEY, POWER, SETTINGS
from evalkit.data.conditions import has_opaque_configs, jobs_of
from evalkit.hardware.power import power_limits
from evalkit.models.base import Model, Times
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs

_COMPARED = tuple(dict.fromkeys([*SPECIFICATIONS, *SETTINGS]))
_OTHER_GPU = 1e3  # added to a distance, which it outweighs


class NearestGpu(Model):
    """Copy the workload's value from the nearest GPU that ran it, in proportion to a scale.

    For power the scale is the power limit, so the workload draws the same share of it. For energy
    it is the limit over the GPU's speed, which is the geometric mean of its SM cycles a second and
    its bandwidth. Any other target is copied as it is, and so is a value with no known scale.

    Measured runs on the row's own GPU correct the result by one factor. If they include its job,
    the run at the nearest clocks and limit is copied instead. A workload that no GPU ran takes its
    job's nearest run on any, or else the median of its kernel, or else of all the training rows.
    """

    family = "baseline"

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.by_work_ = has_opaque_configs(X)
        rows = self._described(X).assign(value=np.asarray(y, float))
        shares = rows["value"] / rows["scale"]
        self.shares_ = shares.groupby(rows["kernel"]).median()
        self.medians_ = rows.groupby("kernel")["value"].median()
        self.median_share_ = float(shares.median())
        self.median_ = float(rows["value"].median())
        self.measured_ = rows
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        rows = self._described(X)
        values = self._uncorrected(rows)
        runs = self.measured_[self.measured_["gpu"].isin(rows["gpu"].unique())]
        if len(runs):
            factors = (runs["value"] / self._uncorrected(runs)).groupby(runs["gpu"]).median()
            values *= factors.reindex(rows["gpu"], fill_value=1.0).to_numpy()
        job = ["kernel", "job", "gpu"]
        is_own = pd.MultiIndex.from_frame(rows[job]).isin(pd.MultiIndex.from_frame(runs[job]))
        is_paired = rows.index.isin(GpuPairs.of(rows, self.measured_).target_rows)
        nearest = self._from_same_job(rows[is_own | ~is_paired])
        values[nearest.index] = nearest
        return values

    def _from_same_job(self, rows: pd.DataFrame) -> pd.Series:
        """Predict the rows whose job ran under other conditions, on their own GPU if it did."""
        pairs = rows.reset_index(names="row").merge(
            self.measured_, on=["kernel", "job"], suffixes=("", "_run")
        )
        ratios = pd.DataFrame({name: pairs[name] / pairs[f"{name}_run"] for name in _COMPARED})
        is_elsewhere = pairs["gpu"] != pairs["gpu_run"]
        distance = (np.log(ratios.where(ratios > 0)) ** 2).sum(axis=1) + _OTHER_GPU * is_elsewhere
        nearest = distance.groupby(pairs["row"]).idxmin()
        # On one GPU, a lower limit takes less power for longer, so the energy is left as it is.
        is_scaled = is_elsewhere | (self.context.target == POWER)
        factors = (pairs["scale"] / pairs["scale_run"]).where(is_scaled).fillna(1.0)
        return (pairs["value"] * factors)[nearest].set_axis(nearest.index)

    def _uncorrected(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict each row without the measured runs on its own GPU."""
        shares = rows["kernel"].map(self.shares_).astype(float).fillna(self.median_share_)
        medians = rows["kernel"].map(self.medians_).astype(float).fillna(self.median_)
        values = (shares * rows["scale"]).fillna(medians).to_numpy(copy=True)
        pairs = GpuPairs.of(rows, self.measured_)
        nearest = pd.Series(pairs.distance()).groupby(pairs.target_rows).idxmin().to_numpy(int)
        moved = pairs.source("value") / pairs.slowdown("scale")
        values[pairs.target_rows[nearest]] = moved[nearest]
        return values

    def _described(self, X: pd.DataFrame) -> pd.DataFrame:
        """Keep the columns that the rule reads, and add each row's ``scale``."""
        columns = {name: column(X, name) for name in (*KEY, "architecture", *_COMPARED)}
        speed = np.sqrt(columns["sm_count"] * columns["clock_mhz"] * columns["bandwidth_bytes_s"])
        scales = {POWER: power_limits(X), ENERGY: power_limits(X) / speed}
        scale = scales.get(self.context.target, np.nan)
        return (
            pd.DataFrame(columns)
            .assign(scale=scale, job=jobs_of(X, by_work=self.by_work_))
            .reset_index(drop=True)
        )
