"""Latent-factor collaborative filtering."""

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit.models.base import check_numbers
from evalkit.models.learned._matrix import Collaborative

_SWEEPS = 40
_LEAST_PENALTY = 1e-9  # keeps the equations of a workload with one time solvable


class MatrixFactorization(Collaborative):
    """Low-rank completion of the matrix of log times by workload and GPU (Salaria et al., 2018).

    In the style of the paper, which is about CPUs. Each workload and each GPU has an offset, its
    level, and ``rank`` factors, fitted by alternating least squares. ``penalty`` is on the factors
    alone, and a GPU's is scaled by the workloads for each GPU, to mean the same in a table of any
    size.
    """

    fitted = "a level and `rank` factors for each workload and each GPU"

    def __init__(self, *, rank: int = 2, penalty: float = 0.1) -> None:
        self.rank = rank
        self.penalty = penalty

    def check_params(self) -> None:
        check_numbers(self, rank=0, penalty=0.0)

    def learn(self) -> None:
        logs = self.matrix_.values
        known = self.matrix_.known.astype(float)
        levels = self.matrix_.levels(logs)
        departures = levels.departures(logs) * known
        directions = np.linalg.svd(departures.T @ departures)[0][:, : self.rank]
        # The first column of each side is its level, and the others are its factors.
        gpus = np.column_stack([levels.gpus, directions])
        for _ in range(_SWEEPS):
            workloads = _ridge(logs, known, gpus, self.penalty)
            gpus = _ridge(logs.T, known.T, workloads, self.penalty * len(workloads) / len(gpus))
        self.workloads_ = _ridge(logs, known, gpus, self.penalty)
        self.gpus_ = gpus

    def complete(self, workloads: np.ndarray, gpus: np.ndarray) -> np.ndarray:
        levels = self.workloads_[workloads, 0] + self.gpus_[gpus, 0]
        return levels + (self.workloads_[workloads, 1:] * self.gpus_[gpus, 1:]).sum(axis=1)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        if not self.rank:
            return {}
        kernels = self.matrix_.by_kernel(self.workloads_[:, 1:])
        return {"embeddings": self.matrix_.embeddings(kernels, self.gpus_[:, 1:])}


def _ridge(logs: np.ndarray, known: np.ndarray, other: np.ndarray, penalty: float) -> np.ndarray:
    """Solve for each row's level and factors, with those of the columns fixed at ``other``."""
    inputs = np.column_stack([np.ones(len(other)), other[:, 1:]])
    size = inputs.shape[1]
    products = (inputs[:, :, None] * inputs[:, None, :]).reshape(len(other), -1)
    normal = (known @ products).reshape(-1, size, size)
    penalties = np.full(size, max(penalty, _LEAST_PENALTY))
    penalties[0] = 0.0
    sums = ((logs - other[:, 0]) * known) @ inputs
    return np.linalg.solve(normal + np.diag(penalties), sums[..., None])[..., 0]


MODEL = MatrixFactorization
