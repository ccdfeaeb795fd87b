"""Least squares with p-values, and backward elimination by them."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, stats

from evalkit.models.ties import first_lowest

# A column with less than this share of its length outside the earlier ones adds nothing.
_DEPENDENT = 1e-6
_LEAST_STANDARD_ERROR = 1e-12  # a perfect fit has none


class Regression(NamedTuple):
    """Coefficients and their two-sided p-values. The intercept comes first in each."""

    coefficients: np.ndarray
    p_values: np.ndarray


def regress(columns: np.ndarray, target: np.ndarray) -> Regression:
    """Least squares with an intercept."""
    q, r = np.linalg.qr(np.column_stack([np.ones(len(columns)), columns]))
    inverse = linalg.solve_triangular(r, np.eye(len(r)))
    coefficients = inverse @ (q.T @ target)
    freedom = len(columns) - len(r)
    variance = ((target - q @ (q.T @ target)) ** 2).sum() / freedom
    standard_errors = np.sqrt(variance * (inverse**2).sum(axis=1)).clip(_LEAST_STANDARD_ERROR)
    return Regression(coefficients, 2 * stats.t.sf(np.abs(coefficients) / standard_errors, freedom))


def significant(
    columns: np.ndarray, target: np.ndarray, level: float, positive: bool = False
) -> list[int]:
    """The columns left when the least significant is removed until each p-value is below ``level``.

    With ``positive``, a column whose coefficient is negative is removed first.
    """
    kept = _independent(columns)
    while kept:
        fit = regress(columns[:, kept], target)
        weakness = fit.p_values[1:]
        if positive:
            weakness = np.where(fit.coefficients[1:] < 0, 1 + weakness, weakness)
        if weakness.max() < level:
            break
        del kept[first_lowest(-weakness)]
    return kept


def _independent(columns: np.ndarray) -> list[int]:
    """The columns that earlier ones do not explain, and no more than leave a degree of freedom."""
    kept: list[int] = []
    rest = columns - columns.mean(axis=0)
    for at, length in enumerate(np.linalg.norm(rest, axis=0)):
        left = np.linalg.norm(rest[:, at])
        if left > _DEPENDENT * length and len(kept) < len(columns) - 2:
            kept.append(at)
            rest = rest - np.outer(rest[:, at], rest[:, at] @ rest) / left**2
    return kept
