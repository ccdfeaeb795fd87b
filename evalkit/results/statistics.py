"""Intervals and tests over folds. Folds share training rows, so both are only a guide."""

from dataclasses import dataclass

import numpy as np

ALPHA = 0.05
_MIN_FOLDS = 3
_RESAMPLES = 2000
_ROUNDING = 1e-9  # scores that differ by less than this share come from the same predictions
_LARGEST = 1e300  # stands in for an infinite error, whose log cannot be averaged


def bootstrap_intervals(scores: np.ndarray) -> np.ndarray:
    """Bootstrap a 95% interval for the mean of each column of ``scores``, whose rows are folds.

    The low ends are in the first row, and the high ends in the second. A column has none if it has
    under two values, or an infinite one.
    """
    n_folds, n_scores = scores.shape
    ends = np.full((2, n_scores), np.nan)
    if n_folds < 2:
        return ends
    chances = np.full(n_folds, 1 / n_folds)
    times_drawn = np.random.default_rng(0).multinomial(n_folds, chances, _RESAMPLES).astype(float)
    known = np.isfinite(scores)
    has_interval = (known.sum(axis=0) > 1) & ~np.isinf(scores).any(axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        means = (times_drawn @ np.where(known, scores, 0)) / (times_drawn @ known)
        for column in np.flatnonzero(has_interval):
            ends[:, column] = np.nanquantile(means[:, column], [ALPHA / 2, 1 - ALPHA / 2])
    return ends


@dataclass(frozen=True)
class PairedTest:
    """The result of comparing a model with the reference, fold by fold.

    ``error_ratio`` is the geometric mean of its error over the reference's. It is NaN unless the
    score is an error that is above zero on every fold. ``p_value`` is NaN under three folds.
    """

    folds_won: float = np.nan
    error_ratio: float = np.nan
    p_value: float = np.nan
    is_worse: bool = False


def paired_test(
    scores: np.ndarray, reference: np.ndarray, *, higher_is_better: bool = False
) -> PairedTest:
    """Run a two-sided paired t-test over the folds on which both models have a score.

    Errors are compared by their logs, since folds differ in difficulty by factors. A score that
    may be zero or less, or is better when higher, is compared by its differences.
    """
    from scipy.stats import ttest_1samp

    both = ~np.isnan(scores) & ~np.isnan(reference)
    if not both.any():
        return PairedTest()
    scores = np.clip(scores[both], -_LARGEST, _LARGEST)
    reference = np.clip(reference[both], -_LARGEST, _LARGEST)
    by_ratio = not higher_is_better and (scores > 0).all() and (reference > 0).all()
    if by_ratio:
        worse_by = np.log(scores) - np.log(reference)
    else:
        worse_by = reference - scores if higher_is_better else scores - reference
    worse_by[np.isclose(scores, reference, rtol=_ROUNDING, atol=0)] = 0

    if len(worse_by) < _MIN_FOLDS:
        p_value = np.nan
    elif not worse_by.any():
        p_value = 1.0
    elif np.allclose(worse_by, worse_by[0], rtol=_ROUNDING, atol=0):
        p_value = 0.0  # the same gap on every fold, which leaves the test no variance
    else:
        p_value = float(ttest_1samp(worse_by / np.abs(worse_by).max(), 0).pvalue)
    return PairedTest(
        folds_won=int((worse_by < 0).sum()),
        error_ratio=float(np.exp(worse_by.mean())) if by_ratio else np.nan,
        p_value=p_value,
        is_worse=bool(worse_by.mean() > 0),
    )


def holm(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values for multiple comparisons by Holm's method. A NaN does not count as one."""
    n_tests = int(np.isfinite(p_values).sum())
    smallest_first = np.argsort(p_values)[:n_tests]
    scaled = p_values[smallest_first] * np.arange(n_tests, 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[smallest_first] = np.minimum(1, np.maximum.accumulate(scaled))
    return adjusted
