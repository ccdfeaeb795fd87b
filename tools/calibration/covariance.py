"""Fitting the kriging's variances for the least log error on held-out rows."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from calibration.cases import Case, case_weights
from evalkit.models.hybrid.kriging import NOISE, Covariance, krige, similarities

START = 0.01  # of every variance
PENALTY = 5e-3  # on the squared ln of a variance over START, relative to one case's loss
SMALL_ERROR = 0.01  # the loss is quadratic for errors in ln(time) below this
STEPS = 60
FARTHEST = 4.5  # bound on the ln of a variance over START, to keep the systems solvable
NEGLIGIBLE = 0.05  # a variance below this share of the noise is dropped


class _Arrays(NamedTuple):
    """A case as arrays. The similarities' axes are row, kind of similarity, and pair of rows."""

    of_work: np.ndarray
    of_gpus: np.ndarray
    neighbours: np.ndarray
    present: np.ndarray
    errors: np.ndarray


def fit_covariance(cases: Sequence[Case]) -> Covariance:
    """Minimise the mean over tasks of the ln of the log error, as the benchmark's skill does."""
    arrays = [_arrays(case) for case in cases]
    of_work, of_gpus = similarities(cases[0].neighbourhoods.coordinates[:1])
    terms = list(product(of_work, of_gpus))
    tasks = np.unique([case.task for case in cases], return_inverse=True)[1]
    weights = case_weights(cases)
    penalty = PENALTY / len(cases)

    def loss_and_slopes(logs: np.ndarray) -> tuple[float, np.ndarray]:
        variances = START * np.exp(logs)
        table = variances.reshape(len(of_work), -1)
        found = [_error_and_slopes(one, table, terms.index(NOISE)) for one in arrays]
        errors, slopes = map(np.array, zip(*found, strict=True))
        of_tasks = (np.bincount(tasks, weights * errors) / np.bincount(tasks, weights))[tasks]
        loss = weights @ np.log(of_tasks) + penalty * logs @ logs
        return loss, (weights / of_tasks) @ slopes * variances + 2 * penalty * logs

    start = np.zeros(len(terms))
    bounds = [(-FARTHEST, FARTHEST)] * len(terms)
    logs = minimize(loss_and_slopes, start, jac=True, bounds=bounds, options={"maxfun": STEPS}).x
    covariance = dict(zip(terms, START * np.exp(logs), strict=True))
    kept = {term: v for term, v in covariance.items() if v > NEGLIGIBLE * covariance[NOISE]}
    return _to_scale(kept, cases)


def _arrays(case: Case) -> _Arrays:
    rows, size = case.neighbourhoods.coordinates.gpu.shape

    def stacked(found: dict[str, np.ndarray]) -> np.ndarray:
        each = [np.broadcast_to(one, (rows, size, size)) for one in found.values()]
        return np.stack(each, axis=1, dtype=np.float32).reshape(rows, len(each), -1)

    of_work, of_gpus = map(stacked, similarities(case.neighbourhoods.coordinates))
    present = case.neighbourhoods.present
    return _Arrays(of_work, of_gpus, case.neighbourhoods.errors * present, present, case.errors)


def _error_and_slopes(case: _Arrays, table: np.ndarray, noise_at: int) -> tuple[float, np.ndarray]:
    """Return the mean absolute error after kriging, and its gradient in the variances."""
    rows, size = case.present.shape
    summed = np.einsum("nwp,nwp->np", case.of_work, table.astype(np.float32) @ case.of_gpus)
    whole = summed.reshape(rows, size + 1, size + 1).astype(float)
    present = case.present
    among = whole[:, 1:, 1:] * (present[:, :, None] & present[:, None, :])
    among += np.eye(size) * (table.flat[noise_at] + ~present[:, None])
    solved = np.linalg.solve(among, np.stack([whole[:, 0, 1:] * present, case.neighbours], axis=2))
    weights = solved[..., 0]
    scaled = solved[..., 1]
    left = (weights * case.neighbours).sum(axis=1) - case.errors
    sizes = np.hypot(left, SMALL_ERROR)

    # With k, K and e for the row's and neighbours' covariances and errors, the prediction is
    # k'K⁻¹e. A change of the covariances moves it by (dk - dK·weights)'·scaled.
    scaled *= (left / sizes / rows)[:, None]
    before = np.column_stack([np.ones(rows), -weights])
    after = np.column_stack([np.zeros(rows), scaled])
    pairs = (before[:, :, None] * after[:, None, :]).reshape(rows, 1, -1).astype(np.float32)
    slopes = ((case.of_work * pairs) @ case.of_gpus.transpose(0, 2, 1)).sum(axis=0).ravel()
    slopes[noise_at] -= (weights * scaled).sum()
    return sizes.mean(), slopes


def _to_scale(covariance: Covariance, cases: Sequence[Case]) -> Covariance:
    """Scale the variances so that the median error is one deviation. No prediction changes."""
    ratios = []
    for case in cases:
        kriged = krige(case.neighbourhoods, covariance)
        ratios.append(np.abs(case.errors - kriged.error) / kriged.deviation)
    scale = np.median(np.concatenate(ratios)) ** 2
    return {term: scale * variance for term, variance in covariance.items()}
