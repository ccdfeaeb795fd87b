"""Coordinates in which similar rows are close, and the search for a row's nearest measured rows."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from evalkit.models.hybrid.factors import Estimate
from evalkit.models.hybrid.physics import share_in_l2, shares_of
from evalkit.models.hybrid.rows import RowFeatures

NO_ROW = -1
_APART = 1e4  # distance put between groups that a search must not mix

# One unit of distance between GPUs is this difference in the ln of a specification, or in years.
_GPU_UNITS = {"bandwidth": 1.0, "peak": 1.0, "sms": 1.0, "l2": 2.0}
_YEARS_UNIT = 4.0
_USUAL_YEAR = 2022
MACHINE = (*_GPU_UNITS, "year")
_OTHER_ARCHITECTURE = 1.0  # extra distance between GPUs of different architectures
# One unit of distance between regimes is this difference in ln(time), or in ln(FLOPs per byte).
_TIME_UNIT = 3.0
_INTENSITY_UNIT = 6.0
_LEAST_SPREAD = 0.3  # least standard deviation of a log size, so a near-constant one counts little


class _Search(NamedTuple):
    """A search for up to ``most`` rows, by the names of fields of ``Coordinates``.

    The rows must match in the labels ``same``, and are the nearest in the vectors ``near``.
    """

    most: int
    same: tuple[str, ...]
    near: tuple[str, ...]


_OWN_WORKLOAD = _Search(10, same=("workload",), near=("machine",))
_SEARCHES = (
    _Search(6, same=("kernel", "gpu"), near=("shape",)),
    _Search(12, same=("kernel",), near=("shape", "machine")),
    _Search(8, same=("gpu",), near=("regime",)),
)
_FOR_A_NEW_KERNEL = (
    _Search(8, same=("operator", "gpu"), near=("shape", "regime")),
    _Search(6, same=("operator",), near=("shape", "regime", "machine")),
    _Search(8, same=(), near=("regime", "machine")),
)


@dataclass(frozen=True)
class Coordinates:
    """The labels and position vectors of some rows. Each field has one line for each row.

    The labels are integer codes, which are only compared for equality. ``shape`` gives the size of
    the work, ``regime`` what limits it on its GPU, and ``machine`` that GPU's specifications.
    """

    workload: np.ndarray
    kernel: np.ndarray
    operator: np.ndarray
    gpu: np.ndarray
    architecture: np.ndarray
    vendor: np.ndarray
    shape: np.ndarray
    regime: np.ndarray
    machine: np.ndarray

    def __getitem__(self, at: "np.ndarray | slice") -> "Coordinates":
        return Coordinates(*(getattr(self, field.name)[at] for field in fields(self)))

    def with_gpus_alike(self) -> "Coordinates":
        """Erase the differences between GPUs, for ``without: nearness``."""
        alike = np.zeros_like(self.gpu)
        return replace(self, architecture=alike, vendor=alike, machine=0 * self.machine)

    def __len__(self) -> int:
        return len(self.gpu)


def shape_units(rows: RowFeatures) -> pd.Series:
    """Choose a scale for each size, so that two workloads of one kernel are about 1 apart."""
    spreads = rows.sizes.groupby(rows.labels["kernel"]).std()
    varies = spreads > 0
    sizes_that_vary = max(varies.sum(axis=1).mean(), 1) if len(spreads) else 1
    typical = spreads[varies].mean().fillna(1).clip(lower=_LEAST_SPREAD)
    return typical * np.sqrt(2 * sizes_that_vary)


def coordinates_of(parts: list[tuple[RowFeatures, Estimate]], units: pd.Series) -> Coordinates:
    """Compute the coordinates of several sets of rows, concatenated in order."""
    labels = pd.concat([rows.labels for rows, _ in parts], ignore_index=True)
    # A GPU with no architecture, or a kernel with no operator, gets one that is its alone.
    labels["architecture"] = labels["architecture"].fillna("\0" + labels["gpu"])
    labels["operator"] = labels["operator"].fillna("\0" + labels["kernel"])
    names = ("kernel", "operator", "gpu", "architecture", "vendor")
    return Coordinates(
        workload=labels.groupby(["kernel", "config"], sort=False, dropna=False).ngroup().to_numpy(),
        **{name: pd.factorize(labels[name])[0] for name in names},
        shape=np.vstack([(rows.sizes / units).fillna(0).to_numpy(float) for rows, _ in parts]),
        regime=np.vstack([_regime(rows, estimate) for rows, estimate in parts]),
        machine=np.vstack([machine_of(rows.gpu) for rows, _ in parts]),
    )


def _regime(rows: RowFeatures, estimate: Estimate) -> np.ndarray:
    """Describe each row's bottleneck: the causes' shares, time, intensity and share in L2."""
    intensity = np.log1p(rows.work["flops"] / rows.work["bytes"])
    columns = [
        shares_of(estimate.causes),
        estimate.log_time / _TIME_UNIT,
        intensity / _INTENSITY_UNIT,
        share_in_l2(rows.work, rows.gpu) / 2,
    ]
    return np.nan_to_num(np.column_stack(columns), posinf=0)


def machine_of(gpu: pd.DataFrame) -> pd.DataFrame:
    """Compute the coordinates ``MACHINE`` of each row's GPU."""
    specifications = np.log(gpu[list(_GPU_UNITS)]) / pd.Series(_GPU_UNITS)
    return specifications.assign(year=gpu["year"].fillna(_USUAL_YEAR) / _YEARS_UNIT)


def neighbours_of(asked: Coordinates, measured: Coordinates, learned: int) -> np.ndarray:
    """Find the positions of each asked row's neighbours among the measured rows.

    A measured row beyond the first ``learned`` can only be a neighbour of its own workload. Lines
    with fewer neighbours are padded with ``NO_ROW``.
    """
    if not len(measured):
        return np.empty((len(asked), 0), int)
    found = [_nearest(asked, measured, _OWN_WORKLOAD)]
    found += [_nearest(asked, measured[:learned], search) for search in _SEARCHES]
    if not np.isin(asked.kernel, measured.kernel).any():
        found += [_nearest(asked, measured[:learned], search) for search in _FOR_A_NEW_KERNEL]
    return _without_repeats(np.hstack(found))


def _nearest(asked: Coordinates, measured: Coordinates, search: _Search) -> np.ndarray:
    architectures = np.eye(max(asked.architecture.max(), measured.architecture.max()) + 1)

    def points(coordinates: Coordinates) -> np.ndarray:
        columns = [_APART * getattr(coordinates, name) for name in search.same]
        columns += [getattr(coordinates, name) for name in search.near]
        if "machine" in search.near:
            columns.append(_OTHER_ARCHITECTURE * architectures[coordinates.architecture])
        return np.column_stack(columns)

    ranks = range(1, search.most + 1)
    tree = KDTree(points(measured))
    _, found = tree.query(points(asked), list(ranks), distance_upper_bound=_APART / 2)
    return np.where(found < len(measured), found, NO_ROW)


def _without_repeats(found: np.ndarray) -> np.ndarray:
    found = np.sort(found, axis=1)
    found[:, 1:][found[:, 1:] == found[:, :-1]] = NO_ROW
    found = -np.sort(-found, axis=1)
    return found[:, : (found != NO_ROW).sum(axis=1).max()]
