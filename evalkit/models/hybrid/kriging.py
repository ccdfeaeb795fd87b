"""Kriging (Gaussian process regression) of a base's log error from a row's measured neighbours.

The covariance of two rows' errors is a sum of terms, each a similarity of their work times a
similarity of their GPUs. So a GPU of the same architecture outweighs several distant ones,
near-duplicate GPUs share one weight, and a few calibration runs move every prediction for their
GPU.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evalkit.models.hybrid.neighbours import Coordinates

# The distances at which a similarity has fallen to 1/e.
_SHAPE_RANGE = 1.2
_REGIME_RANGE = 1.5
_SIBLING_RANGE = 0.8
_VENDOR_RANGE = 8.0

# A neighbour is an outlier if the others mispredict it by both this much ln(time), and this many
# times their own typical error.
_OUTLIER_ERROR = np.log(3)
_OUTLIER_DEVIATIONS = 12
_FEWEST_TO_JUDGE = 3
_IGNORED = 1e6  # a variance that takes away a neighbour's weight

_SYSTEMS_AT_ONCE = 100  # solved together: more would not fit in the processor's cache
NOISE = ("workload", "gpu")  # the term for measurement noise, which no other row shares

Covariance = Mapping[tuple[str, str], float]  # variances, by similarity of work and of GPUs


@dataclass(frozen=True)
class Neighbourhoods:
    """The rows to predict, each with its neighbours.

    ``coordinates`` has the row itself first, and then its neighbours. ``errors`` has the
    neighbours' log errors, and ``present`` is False where a line is only padding.
    """

    coordinates: Coordinates
    errors: np.ndarray
    present: np.ndarray

    def __getitem__(self, at: "np.ndarray | slice") -> "Neighbourhoods":
        return Neighbourhoods(self.coordinates[at], self.errors[at], self.present[at])

    def __len__(self) -> int:
        return len(self.errors)


class Kriged(NamedTuple):
    """Each row's predicted log ``error``, the neighbours' weights, and a standard deviation."""

    error: np.ndarray
    weights: np.ndarray
    deviation: np.ndarray


def krige(neighbourhoods: Neighbourhoods, covariance: Covariance) -> Kriged:
    """Predict each row's log error as a weighted sum of its neighbours' errors."""
    starts = range(0, len(neighbourhoods), _SYSTEMS_AT_ONCE)
    parts = [_krige_batch(neighbourhoods[at : at + _SYSTEMS_AT_ONCE], covariance) for at in starts]
    return Kriged(*map(np.concatenate, zip(*parts, strict=True)))


def _krige_batch(neighbourhoods: Neighbourhoods, covariance: Covariance) -> Kriged:
    whole = _covariances(neighbourhoods.coordinates, covariance)
    present = neighbourhoods.present
    with_row = whole[:, 0, 1:] * present
    among = whole[:, 1:, 1:] * (present[:, :, None] & present[:, None, :])
    diagonal = np.eye(present.shape[1])
    among += diagonal * (covariance[NOISE] + ~present[:, None])
    errors = neighbourhoods.errors * present
    among += diagonal * _IGNORED * _is_outlier(among, errors, present)[:, None]
    weights = np.linalg.solve(among, with_row[..., None])[..., 0]
    variance = whole[:, 0, 0] - (weights * with_row).sum(axis=1)
    return Kriged((weights * errors).sum(axis=1), weights, np.sqrt(variance.clip(0)))


def similarities(coordinates: Coordinates) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Compute the similarities, from 0 to 1, of every pair of rows in each neighbourhood.

    The first result has those of their work, and the second those of their GPUs.
    """
    shape = np.exp(-_distances(coordinates.shape) / _SHAPE_RANGE)
    regime = np.exp(-_distances(coordinates.regime) / _REGIME_RANGE)
    machines = _distances(coordinates.machine)
    kernel = _same(coordinates.kernel)
    architecture = _same(coordinates.architecture)
    of_work = {
        "workload": _same(coordinates.workload),
        "shape": kernel * shape,
        "kernel": kernel,
        "operator": _same(coordinates.operator) * shape * regime,
        "regime": regime,
        "any": np.ones(1),
    }
    of_gpus = {
        "gpu": _same(coordinates.gpu),
        "sibling": architecture * np.exp(-machines / _SIBLING_RANGE),
        "architecture": architecture,
        "vendor": _same(coordinates.vendor) * np.exp(-machines / _VENDOR_RANGE),
        "any": np.ones(1),
    }
    return of_work, of_gpus


def _covariances(coordinates: Coordinates, covariance: Covariance) -> np.ndarray:
    of_work, of_gpus = similarities(coordinates)
    total = np.zeros(coordinates.gpu.shape + coordinates.gpu.shape[1:])
    for work, similarity in of_work.items():
        terms = [v * of_gpus[gpus] for (other, gpus), v in covariance.items() if other == work]
        total += similarity * sum(terms)
    return total


def _same(labels: np.ndarray) -> np.ndarray:
    return np.asarray(labels[:, :, None] == labels[:, None, :])


def _distances(points: np.ndarray) -> np.ndarray:
    points = points - points[:, :1]
    products = points @ points.transpose(0, 2, 1)
    squares = np.einsum("nii->ni", products)
    # Rounding leaves a tiny square between equal points, which the square root would magnify.
    return np.sqrt((squares[:, :, None] + squares[:, None, :] - 2 * products).round(12).clip(0))


def _is_outlier(among: np.ndarray, errors: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Flag the one neighbour of each row, if any, that its other neighbours contradict.

    The leave-one-out errors follow from the inverse of the covariance matrix (Dubrule, 1983), with
    no need to refit.
    """
    if present.shape[1] < _FEWEST_TO_JUDGE:
        return np.zeros_like(present)
    inverse = np.linalg.inv(among)
    precisions = np.einsum("nii->ni", inverse)
    scaled = np.einsum("nij,nj->ni", inverse, errors)
    rows = np.arange(len(errors))
    worst = (np.abs(scaled) / np.sqrt(precisions)).argmax(axis=1)
    precision = precisions[rows, worst]
    left_out_error = scaled[rows, worst] / precision
    worst_square = left_out_error**2 * precision
    others = present.sum(axis=1) - 1
    others_square = ((scaled * errors).sum(axis=1) - worst_square) / np.maximum(others, 1)
    is_outlier = (
        (np.abs(left_out_error) > _OUTLIER_ERROR)
        & (worst_square > _OUTLIER_DEVIATIONS**2 * others_square)
        & (others + 1 >= _FEWEST_TO_JUDGE)
    )
    return np.asarray(is_outlier[:, None] & (np.arange(present.shape[1]) == worst[:, None]))
