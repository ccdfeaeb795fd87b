"""Time, power and energy against the clocks and the power limit."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.data.columns import KEY, OUTCOMES, POWER
from evalkit.data.conditions import has_opaque_configs, jobs_of
from evalkit.hardware.power import power_limits, rated_power
from evalkit.models.base import Model, Times
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs
from evalkit.models.parameter_fit import FittedParameters, Shrinkage, Values
from evalkit.models.rated_clocks import clock_shares, highest_clocks

# Clocks are shares of the rated ones, and powers are shares of the TDP at those clocks.
STARTING_VALUES = {
    "idle_power": 0.2,
    "memory_power": 0.1,
    "core_power": 0.6,
    "ridge_clock": 0.6,  # the voltage is constant up to this clock
    "voltage_slope": 1.0,  # and above it rises by this share for the whole rated clock
    "limit_sharpness": 8.0,  # power varies within a run, so its mean bends before the limit
    "memory_time": 0.5,  # over the core's time
    "fixed_time": 0.1,  # the same, for what neither clock shortens
    "overlap": 0.5,  # 0 adds the core's and the memory's time, and infinity takes the longer
}
# In the training rows, `config` is the job.
_GROUPINGS = [("gpu",), ("kernel",), ("kernel", "gpu"), ("kernel", "config"), KEY]
_LEAST_CORE_SHARE = 0.01  # of the power that the core wants, so that the clock never reaches zero
_NEWTON_STEPS = 6


class Dvfs(Model):
    """Scale a job's measured runs to other clocks and power limits. It needs no FLOPs or bytes.

    A job is a workload apart from its clocks and limit. The core's power grows as clock × voltage²,
    and the voltage is constant up to a ridge and linear above it (Schoonhoven et al., 2022).

    The rest is evalkit's. A GPU that would pass its limit lowers its core clock until it does not.
    One part of the time follows that clock, one the memory clock, and one neither. A job's time at
    the rated clocks comes from its runs on the GPU, or else from other GPUs, scaled by SM cycles
    and bandwidth. A job that never ran takes its kernel's median time, and a new kernel gets only a
    power.
    """

    family = "analytical"
    targets = tuple(OUTCOMES)
    fidelity = "in the style of"
    fitted = "9 constants, their factors for each GPU, kernel and job, and each job's time"
    bibtex = """@inproceedings{schoonhoven2022,
  author    = {Schoonhoven, R. and Veenboer, B. and van Werkhoven, B. and Batenburg, K. J.},
  title     = {Going green: optimizing {GPUs} for energy efficiency through model-steered
               auto-tuning},
  booktitle = {Performance Modeling, Benchmarking and Simulation of High Performance Computer
               Systems (PMBS)},
  year      = {2022}
}"""

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.highest_ = highest_clocks(X)
        self.by_work_ = has_opaque_configs(X)
        rows = self._described(X)
        measured = np.asarray(y, float)
        jobs = rows.groupby(list(KEY), sort=False).ngroup().to_numpy()
        conditions = _conditions(rows)

        def log_levels(curve: np.ndarray) -> np.ndarray:
            """Return the best factor on each job's curve, which is its time at the rated clocks."""
            return np.bincount(jobs, np.log(measured / curve)) / np.bincount(jobs)

        def predicted_with(values: Values) -> np.ndarray:
            curve = self._curve(conditions, values)
            return (
                curve if self.context.target == POWER else curve * np.exp(log_levels(curve))[jobs]
            )

        self.parameters_ = FittedParameters(STARTING_VALUES, _GROUPINGS, Shrinkage(shared=0.1))
        self.parameters_.fit(rows, measured, predicted_with)
        fitted = log_levels(self._curve(conditions, self.parameters_.of(rows)))
        self.jobs_ = rows.assign(log_time=fitted[jobs]).drop_duplicates(list(KEY))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        rows = self._described(X)
        curve = self._curve(_conditions(rows), self.parameters_.of(rows))
        if self.context.target == POWER:
            return curve
        log_times = _log_rated_times(rows, self.jobs_)
        typical = self.jobs_.groupby(["kernel", "gpu"])["log_time"].transform("median")
        kernels = self.jobs_.assign(config="", log_time=typical).drop_duplicates(list(KEY))
        of_kernel = _log_rated_times(rows.assign(config=""), kernels)
        log_times = np.where(np.isnan(log_times), of_kernel, log_times)
        if np.isnan(log_times).all():
            raise NotApplicable("scales measured runs, and training has none of these kernels")
        return curve * np.exp(log_times)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return {"parameters": self.parameters_.table()}

    def _curve(self, conditions: dict[str, np.ndarray], values: Values) -> np.ndarray:
        """Return the power, or else the target of a job that takes 1 s at the rated clocks."""
        power_w, time = operating_point(values, **conditions)
        if self.context.target == POWER:
            return power_w
        return time if self.context.target.is_time else power_w * time

    def _described(self, X: pd.DataFrame) -> pd.DataFrame:
        """Give each row's job as ``config``, its conditions, and its GPU's rated specifications."""
        core, memory = clock_shares(X, self.highest_)
        columns = {name: column(X, name) for name in (*KEY, "architecture", *SPECIFICATIONS)}
        rows = pd.DataFrame(columns).assign(
            config=jobs_of(X, by_work=self.by_work_),
            clock_mhz=columns["clock_mhz"] / core,
            peak_flops=columns["peak_flops"] / core,
            bandwidth_bytes_s=columns["bandwidth_bytes_s"] / memory,
            core_clock=core,
            memory_clock=memory,
            tdp_w=rated_power(X),
            limit_w=power_limits(X).fillna(np.inf),
        )
        return rows.reset_index(drop=True)


def _log_rated_times(rows: pd.DataFrame, jobs: pd.DataFrame) -> np.ndarray:
    """Find each row's ``log_time`` among ``jobs``: on its own GPU, or else moved from others."""
    pairs = GpuPairs.of(rows, jobs)
    cycles_slowdown = pairs.slowdown("sm_count") * pairs.slowdown("clock_mhz")
    slowdown = np.sqrt(cycles_slowdown * pairs.slowdown("bandwidth_bytes_s"))
    moved = pairs.mean(pairs.source("log_time") + np.log(slowdown))
    own = rows[list(KEY)].merge(jobs, how="left")["log_time"].to_numpy()
    return np.where(np.isnan(own), moved, own)


def _conditions(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    names = ("core_clock", "memory_clock", "tdp_w", "limit_w")
    return {name: rows[name].to_numpy(float) for name in names}


def operating_point(
    constants: Values,
    core_clock: np.ndarray,
    memory_clock: np.ndarray,
    tdp_w: np.ndarray,
    limit_w: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the power in watts, and the time over that at the rated clocks with no limit."""
    ridge, slope = constants["ridge_clock"], constants["voltage_slope"]

    def voltage(clock: "np.ndarray | float") -> np.ndarray:
        return 1 + slope * np.maximum(clock - ridge, 0)

    def time_at(core: "np.ndarray | float", memory: "np.ndarray | float") -> np.ndarray:
        sharpness = 1 + constants["overlap"]
        both = core**-sharpness + (constants["memory_time"] / memory) ** sharpness
        return np.asarray(constants["fixed_time"] + both ** (1 / sharpness))

    other_w = tdp_w * (constants["idle_power"] + constants["memory_power"] * memory_clock)
    scale_w = tdp_w * constants["core_power"] / voltage(1.0) ** 2
    wanted_w = other_w + scale_w * core_clock * voltage(core_clock) ** 2
    bend = constants["limit_sharpness"]
    lower_w, higher_w = np.minimum(wanted_w, limit_w), np.maximum(wanted_w, limit_w)
    power_w = lower_w / (1 + (lower_w / higher_w) ** bend) ** (1 / bend)
    core_w = np.maximum(power_w - other_w, _LEAST_CORE_SHARE * (wanted_w - other_w))

    # Power is convex in the clock, so Newton's method descends to it without overshooting.
    clock = core_clock
    for _ in range(_NEWTON_STEPS):
        volts = voltage(clock)
        excess_w = np.maximum(scale_w * clock * volts**2 - core_w, 0)
        clock = clock - excess_w / (scale_w * volts * (volts + 2 * clock * slope * (clock > ridge)))
    return power_w, time_at(clock, memory_clock) / time_at(1.0, 1.0)


MODEL = Dvfs
