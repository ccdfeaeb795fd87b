"""Fitting the 90% interval, by quantile regression of held-out errors on the indicators."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from calibration.cases import Case, case_weights
from evalkit.models.hybrid.intervals import error_indicators
from evalkit.models.hybrid.kriging import Covariance, krige

COVERAGE = 0.9
LEAST_HALF_WIDTH = 0.01  # in ln(time): no timer repeats itself more closely
NEGLIGIBLE = 1e-3


def fit_half_widths(cases: Sequence[Case], covariance: Covariance) -> dict[str, float]:
    """Fit each indicator's weight. The loss is on ln(width), so that every task counts alike."""
    found = []
    for case, weight in zip(cases, case_weights(cases), strict=True):
        kriged = krige(case.neighbourhoods, covariance)
        indicators = error_indicators(case.indicators, case.neighbourhoods, kriged)
        size = np.abs(case.errors - kriged.error)
        found.append(indicators.assign(size=size, weight=weight / len(indicators)))
    table = pd.concat(found)
    log_sizes = np.log(table.pop("size").clip(lower=LEAST_HALF_WIDTH).to_numpy())
    weights = table.pop("weight").to_numpy()
    indicators = table.to_numpy()

    def loss_and_slopes(constants: np.ndarray) -> tuple[float, np.ndarray]:
        widths = indicators @ constants
        beyond = log_sizes - np.log(widths)
        costs = weights * np.where(beyond > 0, COVERAGE, COVERAGE - 1)
        return costs @ beyond, -(costs / widths) @ indicators

    bounds = [(LEAST_HALF_WIDTH if name == "always" else 0, None) for name in table]
    start = 0.1 * indicators.any(axis=0)
    constants = minimize(loss_and_slopes, start, jac=True, method="SLSQP", bounds=bounds).x
    return {name: c for name, c in zip(table, constants, strict=True) if c > NEGLIGIBLE}
