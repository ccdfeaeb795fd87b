"""The base for rows that have no count of FLOPs, bytes or instructions.

    time = floor + work / (bandwidth^a * peak^b * SMs^c * clock^d)

The work is inferred from the measured times. The floor and the exponents are fitted where a
workload was measured on several GPUs.
"""

import copy
from typing import Literal

import numpy as np
import pandas as pd

from evalkit.models.hybrid.factors import Estimate
from evalkit.models.hybrid.physics import CAUSES, TERMS, busiest_sm
from evalkit.models.hybrid.rows import RowFeatures, workloads_of
from evalkit.models.parameter_fit import FittedParameters, Shrinkage, Values

# What training contains of a row to predict: its workload, only its kernel, or neither.
Level = Literal["workload", "kernel", "new"]

# Starting exponents. The peak is proportional to the SMs and the clock, so doubling the bandwidth
# and either of those halves the time above the floor.
_EXPONENTS = {"bandwidth": 0.5, "peak": 0.2, "sms": 0.3, "clock": 0.3}
# Exponents are capped. A specification that hardly differs between the training GPUs could take any
# exponent, however many workloads there are, and be wrong by a large factor on the next GPU.
_LARGEST_EXPONENT = 1.0
_SHARED_SHRINKAGE = 0.2  # for each workload
_KERNEL_SHRINKAGE = 0.5
_RIDGE = 0.3  # penalty on a size's exponent, relative to one row's squared error in ln(time)
_LEAST_WORK_SHARE = 0.2  # at least this share of a time counts as work, and not as floor

_USUAL_FLOOR_S = TERMS["floor"].start * 1e-6
_LONGEST_FLOOR_S = 50e-6  # about the largest launch cost that a host-side timer reports
_SHORTEST_SHARE = 0.02  # the quantile of a GPU's times from which its floor is estimated
_FLOOR_SHARE = 0.8  # the floor is this share of that quantile
_ROWS_FOR_A_FLOOR = 20  # rows per GPU at which the estimate and the default have equal weight


class UncountedBase:
    """Infer the work from the measured times, and scale it by the GPU's specifications.

    A known workload takes the median work that its times imply. Another size of a known kernel
    follows a power law in the kernel's sizes. A new kernel takes the median work of all rows.
    """

    def __init__(self, rows: RowFeatures, times: np.ndarray) -> None:
        self.level: Level = "workload"
        workloads, names = workloads_of(rows.labels).factorize()
        specifications = _log_specifications(rows)
        self.usual_gpu = specifications.mean(axis=0)
        specifications -= self.usual_gpu

        def mean_work(values: Values) -> np.ndarray:
            work = _log_work(times, values, specifications)
            return np.bincount(workloads, work) / np.bincount(workloads)

        def time_with(values: Values) -> np.ndarray:
            return _time(mean_work(values)[workloads], values, specifications)

        start = {"floor_s": _floor(rows.labels["gpu"], times), **_EXPONENTS}
        shrinkage = Shrinkage(_SHARED_SHRINKAGE * len(names), _KERNEL_SHRINKAGE)
        self.parameters = FittedParameters(start, [("kernel",)], shrinkage)
        self.parameters.fit(rows.labels, times, time_with)
        shared = self.parameters.shared().to_dict()
        self.median_work = float(np.median(_log_work(times, shared, specifications)))
        work = _log_work(times, self.parameters.of(rows.labels), specifications)
        self.of_workloads = pd.Series(work).groupby(workloads).median().set_axis(names)
        self.centres = rows.sizes.groupby(rows.labels["kernel"]).mean()
        self.laws = _power_laws(rows.labels["kernel"], self._centred(rows), work)

    def at_level(self, level: Level) -> "UncountedBase":
        """Return a copy that shares this fit, and estimates rows of the given level."""
        base = copy.copy(self)
        base.level = level
        return base

    def estimate(self, rows: RowFeatures) -> Estimate:
        if self.level == "new":
            work = np.full(len(rows), self.median_work)
        else:
            laws = self.laws.reindex(rows.labels["kernel"]).to_numpy()
            work = laws[:, 0] + (self._centred(rows) * laws[:, 1:]).sum(axis=1)
        if self.level == "workload":
            own = self.of_workloads.reindex(workloads_of(rows.labels)).to_numpy()
            work = np.where(np.isnan(own), work, own)
        values = self._values(rows)
        times = _time(work, values, _log_specifications(rows) - self.usual_gpu)
        floor_s = np.broadcast_to(values["floor_s"], len(rows))
        only_launch = floor_s[:, None] * (np.array(CAUSES) == "launch")
        return Estimate(np.log(times), floor_s, only_launch, only_launch)

    def _values(self, rows: RowFeatures) -> Values:
        if self.level == "new":
            return self.parameters.shared().to_dict()
        return self.parameters.of(rows.labels)

    def _centred(self, rows: RowFeatures) -> np.ndarray:
        centres = self.centres.reindex(rows.labels["kernel"]).to_numpy(float)
        return np.nan_to_num(rows.sizes.to_numpy(float) - centres)


def _log_specifications(rows: RowFeatures) -> np.ndarray:
    """Take the ln of the SMs, peak and bandwidth that a launch can keep busy, and of the clock."""
    gpu = rows.gpu
    busy_share = np.fmin(rows.work["blocks"] / gpu["sms"], 1)
    usable = gpu.assign(
        sms=gpu["sms"] / busiest_sm(rows.work, gpu),
        peak=gpu["peak"] * busy_share,
        bandwidth=gpu["bandwidth"] * busy_share,
    )
    return np.log(usable[list(_EXPONENTS)].to_numpy())


def _log_speed(values: Values, specifications: np.ndarray) -> np.ndarray:
    exponents = (np.minimum(np.asarray(values[name]), _LARGEST_EXPONENT) for name in _EXPONENTS)
    return np.asarray(sum(power * specifications[:, at] for at, power in enumerate(exponents)))


def _log_work(times: np.ndarray, values: Values, specifications: np.ndarray) -> np.ndarray:
    busy_s = np.maximum(times - np.asarray(values["floor_s"]), _LEAST_WORK_SHARE * times)
    return np.log(busy_s) + _log_speed(values, specifications)


def _time(log_work: np.ndarray, values: Values, specifications: np.ndarray) -> np.ndarray:
    return np.asarray(values["floor_s"]) + np.exp(log_work - _log_speed(values, specifications))


def _power_laws(kernels: pd.Series, sizes: np.ndarray, log_work: np.ndarray) -> pd.DataFrame:
    """Regress each kernel's log work on its centred sizes. A row is the mean, then the slopes."""
    ridge = _RIDGE * np.eye(sizes.shape[1])
    laws = {}
    for kernel, at in kernels.groupby(kernels).indices.items():
        exponents = np.linalg.solve(sizes[at].T @ sizes[at] + ridge, sizes[at].T @ log_work[at])
        laws[kernel] = [log_work[at].mean(), *exponents]
    return pd.DataFrame.from_dict(laws, "index")


def _floor(gpus: pd.Series, times: np.ndarray) -> float:
    """Estimate the launch cost in seconds from the shortest times, shrunk towards the default."""
    shortest = pd.Series(times).groupby(gpus).quantile(_SHORTEST_SHARE).median()
    seen = min(_FLOOR_SHARE * shortest, _LONGEST_FLOOR_S)
    rows = len(times) / gpus.nunique()
    weight = rows / (rows + _ROWS_FOR_A_FLOOR)
    return float(seen**weight * _USUAL_FLOOR_S ** (1 - weight))
