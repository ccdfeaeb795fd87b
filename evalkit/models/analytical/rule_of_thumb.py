"""The yardstick: what an engineer would estimate by hand. It has nothing to tune."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.hardware.roofline import roofline_time
from evalkit.models.base import Model, Times, clone_model
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs
from evalkit.models.nearest_gpu import NearestGpu

FLOOR_QUANTILE = 0.02
FLOOR_SHARE_OF_QUANTILE = 0.8
LONGEST_FLOOR_S = 30e-6
FLOOR_SHARE_OF_TIME = 0.9  # the most of a measured time that may count as floor
FLOORS_TO_SHOW_EFFICIENCY = 3  # a shorter time says more about the floor than about the work


class RuleOfThumb(Model):
    """Scale the time measured on other GPUs by their specifications, or else scale the roofline.

    A GPU's floor is the time of its shortest kernels, which no faster hardware shortens. The rest
    of a measured time scales as the roofline does if the kernel is near its roofline. If it is far
    from it, the time scales with SM cycles and bandwidth alike. Timed runs on the target GPU
    correct the result by one factor. Every row gets an answer.

    For power, it gives the same share of the power limit as on the nearest GPU: see ``NearestGpu``.
    """

    family = "baseline"
    fitted = "a floor and a factor for each GPU, and one multiple of the roofline"

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        if not self.context.target.is_time:
            self.nearest_ = clone_model(NearestGpu(), self.context).fit(X, y)
            return self
        rows = described_rows(X).assign(time_s=np.asarray(y, float))
        shortest = rows.groupby("gpu")["time_s"].quantile(FLOOR_QUANTILE)
        floors = (FLOOR_SHARE_OF_QUANTILE * shortest).clip(upper=LONGEST_FLOOR_S)
        rows["floor_s"] = floors.reindex(rows["gpu"]).to_numpy()

        long = rows[rows["time_s"] > FLOORS_TO_SHOW_EFFICIENCY * rows["floor_s"]]
        multiples = ((long["time_s"] - long["floor_s"]) / long["roof_s"]).dropna()
        self.roof_multiple_ = float(multiples.median())
        self.floor_s_ = float(floors.median())
        self.median_s_ = float(rows["time_s"].median())
        self.measured_ = rows
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        if not self.context.target.is_time:
            return self.nearest_.predict(X)
        rows = described_rows(X)
        times = self._uncorrected(rows)
        runs = self.measured_[self.measured_["gpu"].isin(rows["gpu"].unique())]
        if runs.empty:
            return times
        factors = (runs["time_s"] / self._uncorrected(runs)).groupby(runs["gpu"]).median()
        return times * factors.reindex(rows["gpu"], fill_value=1.0).to_numpy()

    def _uncorrected(self, rows: pd.DataFrame) -> np.ndarray:
        """Predict each row without the timed runs on its own GPU."""
        pairs = GpuPairs.of(rows, self.measured_)
        from_other_gpus = np.exp(pairs.mean(np.log(moved_times(pairs))))
        from_roof = self.floor_s_ + self.roof_multiple_ * rows["roof_s"].to_numpy()
        times = np.where(np.isnan(from_other_gpus), from_roof, from_other_gpus)
        return np.where(np.isnan(times), self.median_s_, times)


def moved_times(pairs: GpuPairs) -> np.ndarray:
    """Move each pair's time from its source GPU to its target."""
    time = pairs.source("time_s")
    floor = np.minimum(pairs.source("floor_s"), FLOOR_SHARE_OF_TIME * time)
    roof = pairs.source("roof_s")
    roof_slowdown = pairs.target("roof_s") / roof
    has_roof = ~np.isnan(roof_slowdown)
    near = np.where(has_roof, np.sqrt(np.minimum(1, roof / (time - floor))), 0.0)

    cycles_slowdown = pairs.slowdown("sm_count") * pairs.slowdown("clock_mhz")
    general_slowdown = np.sqrt(cycles_slowdown * pairs.slowdown("bandwidth_bytes_s"))
    slowdown = np.where(has_roof, roof_slowdown, 1.0) ** near * general_slowdown ** (1 - near)
    return floor + (time - floor) * slowdown


def described_rows(X: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns that the rule reads, and add the roofline time where there is work."""
    roof = roofline_time(X)
    columns = {name: column(X, name) for name in (*KEY, "architecture", *SPECIFICATIONS)}
    columns["roof_s"] = roof.where(np.isfinite(roof) & (roof > 0))
    return pd.DataFrame(columns).reset_index(drop=True)


MODEL = RuleOfThumb
