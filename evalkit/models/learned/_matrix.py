"""The partly filled matrix of workloads by GPUs, and the base of the models that complete it."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable, listing
from evalkit.data.columns import WORKLOAD
from evalkit.models.base import Model, Times

# The levels are fixed only up to a constant, so one singular value is zero but for rounding.
_RANK_TOLERANCE = 1e-10


class Levels(NamedTuple):
    """An offset for each workload and for each GPU. Their sum is the additive model of a cell."""

    workloads: np.ndarray
    gpus: np.ndarray

    def departures(self, values: np.ndarray) -> np.ndarray:
        """Return each cell's residual from the additive model."""
        return values - self.workloads[:, None] - self.gpus


class Cells(NamedTuple):
    """The positions of the table's ``rows`` that are in the matrix, and the cell of each."""

    rows: np.ndarray
    workloads: np.ndarray
    gpus: np.ndarray


class Matrix:
    """Training values by workload and GPU. ``values`` is 0 in the cells that are not ``known``."""

    def __init__(self, X: pd.DataFrame, values: np.ndarray) -> None:
        self.rows, self.workloads = _workloads(X).factorize()
        self.columns, self.gpus = pd.factorize(X["gpu"], sort=True)
        self.kernel_of, self.kernels = pd.factorize(self.workloads.get_level_values(0), sort=True)
        self.values = self.in_cells(values)
        self.known = self.in_cells(np.ones(len(X))) > 0

    def in_cells(self, values: np.ndarray) -> np.ndarray:
        """Place one value for each training row in that row's cell."""
        cells = np.zeros((len(self.workloads), len(self.gpus)))
        cells[self.rows, self.columns] = values
        return cells

    def levels(self, values: np.ndarray, known: np.ndarray | None = None) -> Levels:
        """Fit the additive model to the known ``values`` by least squares."""
        weights = (self.known if known is None else known).astype(float)
        values = np.where(weights > 0, values, 0)
        per_workload = np.maximum(weights.sum(axis=1), 1)
        shares = weights / per_workload[:, None]
        # The workloads' levels are eliminated, which leaves one equation for each GPU.
        normal = np.diag(weights.sum(axis=0)) - weights.T @ shares
        sums = values.sum(axis=0) - shares.T @ values.sum(axis=1)
        gpus = np.linalg.lstsq(normal, sums, rcond=_RANK_TOLERANCE)[0]
        return Levels(workloads=values.sum(axis=1) / per_workload - shares @ gpus, gpus=gpus)

    def locate(self, X: pd.DataFrame) -> Cells:
        """Find each row's cell. Raise ``NotApplicable`` if no row has one."""
        workloads = self.workloads.get_indexer(_workloads(X))
        gpus = self.gpus.get_indexer(X["gpu"])
        rows = np.flatnonzero((workloads >= 0) & (gpus >= 0))
        if not len(rows):
            raise NotApplicable(self._why_unknown(X))
        return Cells(rows, workloads[rows], gpus[rows])

    def embeddings(self, kernels: np.ndarray, gpus: np.ndarray) -> pd.DataFrame:
        """Tabulate the vectors of the kernels and of the GPUs."""
        vectors = np.vstack([kernels, gpus]).astype(float)
        kinds = ["kernel"] * len(kernels) + ["gpu"] * len(gpus)
        dimensions = {f"dim_{at + 1}": values for at, values in enumerate(vectors.T)}
        return pd.DataFrame({"kind": kinds, "name": [*self.kernels, *self.gpus], **dimensions})

    def by_kernel(self, values: np.ndarray) -> np.ndarray:
        """Average the workloads' values over each kernel."""
        return pd.DataFrame(values).groupby(self.kernel_of).mean().to_numpy()

    def _why_unknown(self, X: pd.DataFrame) -> str:
        if not X["gpu"].isin(self.gpus).any():
            kind = "GPU"
            names = listing(X["gpu"].unique(), 3)
        elif not X["kernel"].isin(self.kernels).any():
            kind = "kernel"
            names = listing(X["kernel"].unique(), 3)
        else:
            kind = "workload"
            names = "the held-out ones"
        return f"knows a {kind} only by its measured times, and training has none of {names}"


def _workloads(X: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(X[list(WORKLOAD)])


class Collaborative(Model):
    """Complete the matrix of log times. A row of a new workload or GPU gets no prediction."""

    family = "collaborative"
    fidelity = "in the style of"
    bibtex = """@inproceedings{salaria2018,
  author    = {Salaria, Shweta and Drozd, Aleksandr and Podobas, Artur and Matsuoka, Satoshi},
  title     = {Predicting Performance Using Collaborative Filtering},
  booktitle = {IEEE International Conference on Cluster Computing (CLUSTER)},
  pages     = {504--514},
  doi       = {10.1109/CLUSTER.2018.00066},
  year      = {2018}
}"""

    def learn(self) -> None:
        """Fit the model to ``matrix_``."""
        raise NotImplementedError

    def complete(self, workloads: np.ndarray, gpus: np.ndarray) -> np.ndarray:
        """Predict the log time of these cells."""
        raise NotImplementedError

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        self.matrix_ = Matrix(X, np.log(np.asarray(y, float)))
        self.learn()
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        cells = self.matrix_.locate(X)
        times = np.full(len(X), np.nan)
        times[cells.rows] = np.exp(self.complete(cells.workloads, cells.gpus))
        return times
