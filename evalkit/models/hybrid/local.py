"""Timed runs of the same kernel on the same GPU, such as calibration runs, as a last correction.

A Gaussian process spreads their residuals: a level, a factor for each cause, and a smooth part in size and shape.
"""

import numpy as np

from evalkit.models.hybrid.trees import squared_distances

MOST_RUNS = 250
_LEVEL = 0.15  # the prior standard deviation of each part, in log time
_BY_CAUSE = 0.1
_SMOOTH = 0.1
_LENGTH = 2.0  # of the smooth part, in natural logs of the shape's columns
_NOISE = 0.03


class Local:
    def __init__(self, places: np.ndarray, shares: np.ndarray, residuals: np.ndarray) -> None:
        self.places, self.shares = np.nan_to_num(places), shares
        self.weights = np.linalg.solve(self._covariance(places, shares) + _NOISE**2 * np.eye(len(places)), residuals)

    def predict(self, places: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return self._covariance(places, shares) @ self.weights

    def _covariance(self, places: np.ndarray, shares: np.ndarray) -> np.ndarray:
        apart = np.sqrt(squared_distances(np.nan_to_num(places), self.places)) / _LENGTH
        return _LEVEL**2 + _BY_CAUSE**2 * shares @ self.shares.T + _SMOOTH**2 * np.exp(-apart)
