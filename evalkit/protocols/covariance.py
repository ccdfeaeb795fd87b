"""The covariance of a model's log errors on a new GPU, as a function of two workloads.

This is the prior of a Gaussian process. Picking uses it to find the runs that say most about the
other workloads, and ``adapt`` uses it to spread what those runs showed. It reads a workload's
description and its times on other GPUs, and never a time of the new GPU.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KNOWN_ROLES, STAND_INS, WORK, WORKLOAD
from evalkit.hardware.roofline import BYTES_PER_MIB, roofline_time
from evalkit.spec.schema import Role

# The prior variance of each term of ``similarities``, in squared ln(time). They come from the
# development datasets, and are rounded: four times any one of them moves the error by about 1%.
VARIANCES = {
    "machine": 0.04,
    "floor": 0.03,
    "regime": 0.009,
    "operator": 0.002,
    "kernel": 0.0015,
    "kernel-duration": 0.001,
    "kernel-shape": 0.0015,
    "profile": 0.15,
    "near-profile": 0.016,
    "kernel-profile": 0.02,
}
# The same for the part of a workload's error that no other workload shares.
NOISE_VARIANCES = {"noise": 0.0005, "profile-noise": 0.005}
# A workload that ran on n other GPUs has 1 + this / n² times the variance in the terms that do not
# read its profile. With one GPU or none, there is no profile to explain anything.
_WITHOUT_PROFILE = 6.0

# The distances, in natural logs, at which a similarity has fallen to about a half.
_DURATION_RANGE = 4.0
_REGIME_RANGE = 2.0
_SHAPE_RANGE = 4.0
_PROFILE_RANGE = 0.3

_FLOOR_QUANTILE = 0.02
_LONGEST_FLOOR_S = 30e-6
_DEFAULT_FLOOR_S = 5e-6
_CACHE_WEIGHT = 2.0  # the distance in regime between data that fits in L2 and data that does not
_MOST_LOG_INTENSITY = 4.0  # further from the ridge than this, a workload behaves no differently
_CENTRING_PASSES = 5


@dataclass(frozen=True)
class Points:
    """Workloads on one GPU, as the covariance sees them. Each array has a row for each workload.

    Attributes
    ----------
    kernel, operator
        Hashes of the kernel, and of the operator with its precision.
    ran_elsewhere
        Whether the workload has a time on another GPU.
    log_time
        The log of the workload's typical time on the other GPUs, or else of an estimate.
    floor_share
        The share of that time which the shortest kernels take too.
    regime
        What limits it: its intensity over the ridge, its efficiency, and whether it fits in L2.
    shape
        The logs of its sizes.
    profile
        How much slower than usual it ran on each other GPU, in logs. Its norm is their RMS.
    doubt
        The factor on its standard deviation for having run on few other GPUs.
    """

    kernel: np.ndarray
    operator: np.ndarray
    ran_elsewhere: np.ndarray
    log_time: np.ndarray
    floor_share: np.ndarray
    regime: np.ndarray
    shape: np.ndarray
    profile: np.ndarray
    doubt: np.ndarray

    def __len__(self) -> int:
        return len(self.kernel)

    def __getitem__(self, at: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[at] for field in fields(self)))


class OtherGpus:
    """What the measurements on other GPUs say about each workload.

    ``rows`` may be empty. ``roles`` tells the user's own static columns from counters.
    """

    def __init__(
        self, rows: pd.DataFrame, times: np.ndarray, roles: Mapping[str, Role] | None = None
    ) -> None:
        roles = roles or {}
        self._sizes = [
            name
            for name in rows.select_dtypes(["number", "bool"])
            if (name in WORK or name not in KNOWN_ROLES) and roles.get(name, "static") == "static"
        ]
        self._workloads, workload = np.unique(_hashes(rows, WORKLOAD), return_inverse=True)
        gpu, gpus = pd.factorize(rows["gpu"], sort=True)
        log_times = np.full((len(self._workloads), len(gpus)), np.nan)
        log_times[workload, gpu] = np.log(np.asarray(times, float))
        self._log_times, self._profiles = _levels_and_profiles(log_times)
        self._counts = np.isfinite(log_times).sum(axis=1)

        self._floor_s = _DEFAULT_FLOOR_S
        if len(rows):
            shortest = np.exp(np.quantile(self._log_times, _FLOOR_QUANTILE))
            self._floor_s = min(shortest, _LONGEST_FLOOR_S)
        with np.errstate(divide="ignore"):
            efficiency = np.log(roofline_time(rows).to_numpy(float) / np.asarray(times, float))
        work = pd.DataFrame(_work(rows) | {"efficiency": efficiency})
        self._work = work.replace(-np.inf, np.nan).groupby(workload).median()

    def describe(self, rows: pd.DataFrame, estimates: np.ndarray | None = None) -> Points:
        """Describe rows on the new GPU. ``estimates`` are times for those that ran nowhere else."""
        known = pd.Index(self._workloads).get_indexer(pd.Index(_hashes(rows, WORKLOAD)))
        # Counted work comes from the other GPUs, so that it is the same for timed and untimed rows.
        elsewhere = self._work.reindex(known)
        work = {
            name: np.where(elsewhere[name].isna(), own, elsewhere[name])
            for name, own in _work(rows).items()
        }
        if estimates is None:
            estimates = np.nan_to_num(roofline_time(rows).to_numpy(float)) + self._floor_s
        log_time = np.log(estimates)
        profile = np.zeros((len(rows), self._profiles.shape[1]))
        counts = np.ones(len(rows))
        ran = known >= 0
        log_time[ran] = self._log_times[known[ran]]
        profile[ran] = self._profiles[known[ran]]
        counts[ran] = self._counts[known[ran]]

        sizes = np.empty((len(rows), len(self._sizes)))
        for position, name in enumerate(self._sizes):
            sizes[:, position] = work[name] if name in work else _numbers(rows, name)
        return Points(
            kernel=_hashes(rows, ("kernel",)),
            operator=_hashes(rows, ("operator", "precision")),
            ran_elsewhere=ran,
            log_time=log_time,
            floor_share=np.minimum(1, self._floor_s / np.exp(log_time)),
            regime=_regime(rows, work, elsewhere["efficiency"].to_numpy()),
            shape=np.log1p(np.abs(np.nan_to_num(sizes, posinf=0, neginf=0))),
            profile=profile,
            doubt=np.sqrt(1 + _WITHOUT_PROFILE / counts**2),
        )


def similarities(a: Points, b: Points) -> dict[str, np.ndarray]:
    """Compute each term of the covariance between the workloads ``a`` and ``b``, unscaled."""
    doubt = np.outer(a.doubt, b.doubt)
    kernel = a.kernel[:, None] == b.kernel
    duration = _matern(np.abs(a.log_time[:, None] - b.log_time) / _DURATION_RANGE)
    profile = a.profile @ b.profile.T
    return {
        "machine": np.ones(kernel.shape),
        "floor": np.outer(a.floor_share, b.floor_share),
        "regime": doubt * duration * _matern(_distances(a.regime, b.regime) / _REGIME_RANGE),
        "operator": doubt * (a.operator[:, None] == b.operator),
        "kernel": doubt * kernel,
        "kernel-duration": doubt * kernel * duration,
        "kernel-shape": doubt * kernel * _matern(_distances(a.shape, b.shape) / _SHAPE_RANGE),
        "profile": profile,
        "near-profile": duration * _matern(_distances(a.profile, b.profile) / _PROFILE_RANGE),
        "kernel-profile": kernel * duration * profile,
    }


def own_similarities(points: Points) -> dict[str, np.ndarray]:
    """Compute the diagonal of each term of ``similarities``, and the terms of noise."""
    spread = (points.profile**2).sum(axis=1)
    return dict.fromkeys([*VARIANCES, "noise"], points.doubt**2) | {
        "machine": np.ones(len(points)),
        "near-profile": np.ones(len(points)),
        "floor": points.floor_share**2,
        "profile": spread,
        "kernel-profile": spread,
        "profile-noise": spread,
    }


def weighted_sum(terms: Mapping[str, np.ndarray], variances: Mapping[str, float]) -> np.ndarray:
    """Add up those of the ``terms`` that have a variance, each times its variance."""
    return np.asarray(sum(variances[name] * terms[name] for name in terms if name in variances))


def _matern(distances: np.ndarray) -> np.ndarray:
    """Return the Matérn 3/2 correlation at distances that are in units of its range."""
    scaled = np.sqrt(3) * distances
    return (1 + scaled) * np.exp(-scaled)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
    return np.sqrt(squares.clip(0))


def _hashes(rows: pd.DataFrame, names: tuple[str, ...]) -> np.ndarray:
    """Hash each row's labels, so that equal labels match between any two tables."""
    total = np.zeros(len(rows), np.uint64)
    for name in names:
        codes, labels = pd.factorize(column(rows, name))
        hashes = pd.util.hash_array(np.asarray(labels, object), categorize=False)
        total = total * np.uint64(1_000_003) + np.append(hashes, np.uint64(0))[codes]
    return total


def _numbers(rows: pd.DataFrame, name: str) -> np.ndarray:
    return column(rows, name).to_numpy(float, na_value=np.nan)


def _work(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return ``flops`` and ``bytes``, with the counted ones where those are missing."""
    given = {name: _numbers(rows, name) for name in STAND_INS}
    return {
        name: np.where(np.isnan(given[name]), _numbers(rows, counted), given[name])
        for name, counted in STAND_INS.items()
    }


def _regime(rows: pd.DataFrame, work: dict[str, np.ndarray], efficiency: np.ndarray) -> np.ndarray:
    """Place each row by what limits it on its GPU. What is unknown counts as zero."""
    ridge = _numbers(rows, "peak_flops") / _numbers(rows, "bandwidth_bytes_s")
    cache = _numbers(rows, "l2_mib") * BYTES_PER_MIB
    with np.errstate(divide="ignore", invalid="ignore"):
        intensity = np.log(work["flops"] / work["bytes"] / ridge)
        cached_share = cache / (cache + work["bytes"])
    bounded = intensity.clip(-_MOST_LOG_INTENSITY, _MOST_LOG_INTENSITY)
    return np.nan_to_num(np.column_stack([bounded, efficiency, _CACHE_WEIGHT * cached_share]))


def _levels_and_profiles(log_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split a matrix of workloads by GPUs, with gaps, into each workload's level and the rest.

    Each GPU's overall speed is taken out too, by alternating means.
    """
    if not log_times.size:
        return np.zeros(len(log_times)), log_times
    speeds = np.zeros(log_times.shape[1])
    for _ in range(_CENTRING_PASSES):
        levels = np.nanmean(log_times - speeds, axis=1)
        speeds = np.nanmean(log_times - levels[:, None], axis=0)
    residuals = log_times - levels[:, None] - speeds
    counts = np.isfinite(residuals).sum(axis=1, keepdims=True)
    return levels, np.nan_to_num(residuals) / np.sqrt(np.maximum(counts - 1, 1))
