"""A Gaussian process over workloads and GPUs, which knows no physics."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, minimize
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.data.columns import WORKLOAD
from evalkit.models.base import Model, Times, check_numbers
from evalkit.models.gpu_pairs import SPECIFICATIONS
from evalkit.models.learned._matrix import Matrix

# Variances are relative to that of a workload's slope on one log specification at the start.
_LEVEL_VARIANCE = 1e4  # so large that a workload's level comes from its own times alone
_START = {"smooth": 0.3, "decay": 0.5, "architecture": 0.1, "noise": 0.02}
_LEAST_ROUGHNESS = 0.01
_PRIOR_SPREAD = 1.0  # of the ln of each hyperparameter around its start
_FARTHEST = 5.0  # from its start, which keeps the covariance well conditioned
_LIKELIHOOD_WORKLOADS = 300
# Workloads on the same GPUs are far from independent, so together they weigh as this many.
_EFFECTIVE_WORKLOADS = 10
_MOST_ITERATIONS = 25
_LEAST_SQUARES = 1e-6  # keeps the likelihood finite for a workload with one time on every GPU

_MOST_RUNS = 500  # of one GPU, in the process over workloads
_SIZE_SCALE = 2.0  # in ln(time)
_RUN_NOISE = 0.5
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class _Workloads:
    """Some workloads' times. Each array is by workload and then by GPU."""

    logs: np.ndarray
    known: np.ndarray
    specifications: np.ndarray  # a last axis has the centred logs of ``SPECIFICATIONS``
    architectures: np.ndarray


class GaussianProcess(Model):
    """Regress a workload's log time on the GPUs' specifications, from its times on other GPUs.

    Each workload is a draw from one Gaussian process over GPUs, whose covariance is fitted by
    marginal likelihood. Timed runs on the target GPU then correct the result by a second process,
    over workloads. A workload that has no time on another GPU gets no prediction.

    ``roughness`` multiplies the prior variance of all that is not linear in the log specifications.
    A higher value extrapolates less, and follows the most similar GPUs more.
    """

    fitted = "10 hyperparameters; keeps the training times"

    def __init__(self, *, roughness: float = 1.0) -> None:
        self.roughness = roughness

    def check_params(self) -> None:
        check_numbers(self, roughness=_LEAST_ROUGHNESS)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.matrix_ = matrix = Matrix(X, np.log(np.asarray(y, float)))
        self.centre_ = _log_specifications(X).mean().to_numpy()
        cells = map(matrix.in_cells, self._specifications(X).T)
        self.specifications_ = np.stack(list(cells), axis=-1)
        names = _architectures(X).groupby(matrix.columns).first()
        self.gpu_architectures_, self.architectures_ = pd.factorize(names)

        informative = np.flatnonzero(matrix.known.sum(axis=1) > 2)
        random = np.random.default_rng(self.context.seed)
        sample = random.permutation(informative)[:_LIKELIHOOD_WORKLOADS]
        self.hyperparameters_ = _most_likely(self._workloads(sample), self.roughness)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        matrix = self.matrix_
        workloads = matrix.workloads.get_indexer(pd.MultiIndex.from_frame(X[list(WORKLOAD)]))
        gpus = matrix.gpus.get_indexer(X["gpu"])
        architectures = self.architectures_.get_indexer(_architectures(X))
        logs = self._across_gpus(workloads, gpus, self._specifications(X), architectures)
        if np.isnan(logs).all():
            raise NotApplicable(
                "learns from a time measured on another GPU, and training has none for the "
                "held-out workloads"
            )
        for gpu in np.unique(gpus[gpus >= 0]):
            rows = np.flatnonzero((gpus == gpu) & ~np.isnan(logs))
            logs[rows] += self._across_workloads(gpu, workloads[rows], logs[rows])
        return np.exp(logs)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        names = [*(f"slope on {name}" for name in SPECIFICATIONS), *_START]
        return {"hyperparameters": pd.DataFrame({"name": names, "value": self.hyperparameters_})}

    def _across_gpus(
        self,
        workloads: np.ndarray,
        gpus: np.ndarray,
        specifications: np.ndarray,
        architectures: np.ndarray,
    ) -> np.ndarray:
        """Return each row's posterior mean log time, given its workload's times on other GPUs."""
        logs = np.full(len(workloads), np.nan)
        found = np.flatnonzero(workloads >= 0)
        for rows in np.array_split(found, 1 + len(found) // _ROWS_AT_ONCE):
            measured = self._workloads(workloads[rows])
            known = measured.known & (np.arange(len(self.matrix_.gpus)) != gpus[rows, None])
            # The target is appended as a last GPU.
            covariance = _covariance(
                self.hyperparameters_,
                np.concatenate([measured.specifications, specifications[rows, None]], axis=1),
                np.column_stack([measured.architectures, architectures[rows]]),
            )
            with_target = covariance[:, :-1, -1] * known
            weights = np.linalg.solve(
                _masked(covariance[:, :-1, :-1], known), with_target[..., None]
            )
            with np.errstate(invalid="ignore"):
                levels = (measured.logs * known).sum(axis=1) / known.sum(axis=1)
            logs[rows] = levels + (weights[..., 0] * (measured.logs - levels[:, None])).sum(axis=1)
        return logs

    def _across_workloads(self, gpu: int, workloads: np.ndarray, logs: np.ndarray) -> np.ndarray:
        """Predict the error of ``logs`` on one GPU from the errors on its timed runs."""
        matrix = self.matrix_
        timed = np.flatnonzero(matrix.known[:, gpu] & (matrix.known.sum(axis=1) > 1))
        runs = np.random.default_rng(self.context.seed).permutation(timed)[:_MOST_RUNS]
        if not len(runs) or not len(workloads):
            return np.zeros(len(workloads))
        expected = self._across_gpus(
            runs,
            np.full(len(runs), gpu),
            self.specifications_[runs, gpu],
            np.full(len(runs), self.gpu_architectures_[gpu]),
        )
        # A workload's profile is how it departs from the usual ratios between the other GPUs.
        known = matrix.known & (np.arange(len(matrix.gpus)) != gpu)
        profiles = matrix.levels(matrix.values, known).departures(matrix.values) * known
        spread = 2 * (profiles**2).sum(axis=1).mean() + _LEAST_SQUARES

        def with_runs(others: np.ndarray, their_logs: np.ndarray) -> np.ndarray:
            kernel = matrix.kernel_of[others, None] == matrix.kernel_of[runs]
            size = np.exp(-0.5 * ((their_logs[:, None] - expected) / _SIZE_SCALE) ** 2)
            profile = np.exp(-cdist(profiles[others], profiles[runs], "sqeuclidean") / spread)
            return (1 + kernel) * (1 + size) + profile

        covariance = with_runs(runs, expected) + _RUN_NOISE * np.eye(len(runs))
        weights = np.linalg.solve(covariance, matrix.values[runs, gpu] - expected)
        parts = np.array_split(np.arange(len(workloads)), 1 + len(workloads) // _ROWS_AT_ONCE)
        return np.concatenate([with_runs(workloads[part], logs[part]) @ weights for part in parts])

    def _workloads(self, chosen: np.ndarray) -> _Workloads:
        known = self.matrix_.known[chosen]
        architectures = np.broadcast_to(self.gpu_architectures_, known.shape)
        logs = self.matrix_.values[chosen]
        return _Workloads(logs, known, self.specifications_[chosen], architectures)

    def _specifications(self, X: pd.DataFrame) -> np.ndarray:
        """Centre the log specifications on the training rows. An unknown one takes the centre."""
        return np.nan_to_num(_log_specifications(X).to_numpy() - self.centre_)


def _log_specifications(X: pd.DataFrame) -> pd.DataFrame:
    values = X.reindex(columns=list(SPECIFICATIONS)).astype(float)
    return np.log(values.where(values > 0))


def _architectures(X: pd.DataFrame) -> pd.Series:
    """Name each row's architecture. A GPU of unknown architecture counts as its own."""
    return column(X, "architecture").astype("str").fillna(X["gpu"])


def _covariance(
    hyperparameters: np.ndarray, specifications: np.ndarray, architectures: np.ndarray
) -> np.ndarray:
    """Return each workload's covariance between GPUs: a level, slopes, a smooth part and noise."""
    *slopes, smooth, decay, architecture, noise = hyperparameters
    linear = (specifications * slopes) @ specifications.swapaxes(1, 2)
    lengths = np.einsum("wgg->wg", linear)
    distances = lengths[:, :, None] + lengths[:, None, :] - 2 * linear
    return (
        _LEVEL_VARIANCE
        + linear
        + smooth * np.exp(-decay * distances)
        + architecture * (architectures[:, :, None] == architectures[:, None, :])
        + noise * np.eye(architectures.shape[1])
    )


def _masked(covariance: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Replace the rows and columns of the GPUs that are not ``known`` by the identity's."""
    return np.where(known[:, :, None] & known[:, None, :], covariance, np.eye(known.shape[1]))


def _most_likely(workloads: _Workloads, roughness: float) -> np.ndarray:
    """Find the most probable hyperparameters. Each workload has its own scale, profiled out."""
    others = [value if name == "decay" else roughness * value for name, value in _START.items()]
    start = np.log([*np.ones(len(SPECIFICATIONS)), *others])
    n = len(workloads.logs)
    if not n:
        return np.exp(start)
    counts = workloads.known.sum(axis=1)
    centred = workloads.known * (workloads.logs - (workloads.logs.sum(axis=1) / counts)[:, None])
    # Workloads on the same GPUs at the same peaks share one covariance.
    described = np.column_stack([workloads.known, workloads.specifications.reshape(n, -1)])
    _, first, group = np.unique(described, axis=0, return_index=True, return_inverse=True)

    def loss(logs: np.ndarray) -> float:
        covariance = _covariance(
            np.exp(logs), workloads.specifications[first], workloads.architectures[first]
        )
        covariance = _masked(covariance, workloads.known[first])
        squares = np.einsum("wg,wgh,wh->w", centred, np.linalg.inv(covariance)[group], centred)
        volumes = np.linalg.slogdet(covariance)[1][group]
        misfit = np.mean(volumes + (counts - 1) * np.log(squares + _LEAST_SQUARES))
        prior = np.sum(((logs - start) / _PRIOR_SPREAD) ** 2)
        return float(min(n, _EFFECTIVE_WORKLOADS) * misfit + prior) / 2

    options = {"maxiter": _MOST_ITERATIONS, "eps": 1e-4, "ftol": 1e-5}
    bounds = Bounds(start - _FARTHEST, start + _FARTHEST)
    return np.exp(minimize(loss, start, method="L-BFGS-B", bounds=bounds, options=options).x)


MODEL = GaussianProcess
