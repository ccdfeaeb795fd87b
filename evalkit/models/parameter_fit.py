"""Fitting an analytical model's constants to measured times.

A constant is its starting value times a shared factor, and times a factor for each group that the
row is in, such as its kernel. The logs of the factors minimise a robust loss on the log of the
time, plus a penalty that shrinks each towards 1. A group with few rows, or one whose rows say
nothing of a constant, therefore keeps the shared value, and a new group takes it.

The shared factors are fitted with those of the first grouping. Each later grouping is fitted to
what the earlier ones leave, so that adding one changes no prediction outside its groups.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve

from evalkit._support.errors import NotApplicable

Values: TypeAlias = Mapping[str, "float | np.ndarray"]
Grouping: TypeAlias = tuple[str, ...]

# The loss is quadratic for errors in ln(time) below this, and linear above.
_SMALL_ERROR = 0.1
# The same for the ln of a group's factor, so that one odd group does not drag the others.
_SMALL_FACTOR = 0.3
# The errors of one kernel on one GPU are correlated, so its rows weigh as at most this many.
_ROWS_OF_A_PAIR = 20

_MOST_STEPS = 60
_CONVERGED = 1e-3  # stop after a step that lowers the loss by less than this share
_LONGEST_STEP = 1.0  # in the ln of a factor
_DIFFERENCE = 1e-4  # finite-difference step in the ln of a constant
_DAMPINGS = (1e-3, 1e-1, 1e1, 1e3)  # tried in turn, until a step lowers the loss


class Shrinkage(NamedTuple):
    """Penalties on the ln of a factor, relative to an error of the same size in one row."""

    shared: float = 0.003  # just enough to keep a starting value that the rows do not constrain
    group: float = 0.3  # chosen on the development datasets


class FittedParameters:
    """The values of a model's constants: shared, and for each group of each of ``groupings``."""

    def __init__(
        self, start: Mapping[str, float], groupings: Sequence[Grouping], shrinkage: Shrinkage
    ) -> None:
        self.shrinkage = shrinkage
        self.start = pd.Series(start, dtype=float)
        self.groupings = groupings

    def fit(
        self, rows: pd.DataFrame, times: np.ndarray, time_with: Callable[[Values], np.ndarray]
    ) -> Self:
        """Fit the constants. ``time_with`` maps their values to the seconds of ``rows``."""
        self.groups_ = [_keys(rows, grouping).unique() for grouping in self.groupings]
        self.seen_ = rows[self._key_columns()].drop_duplicates()
        membership = self._membership(rows)

        def errors_at(log_factors: np.ndarray) -> np.ndarray:
            """Return each row's log error, given the ln of its factor on each constant."""
            with np.errstate(all="ignore"):
                return np.log(time_with(self._values(log_factors)) / times)

        usable = np.isfinite(errors_at(np.zeros((len(rows), len(self.start)))))
        if not usable.any():
            raise NotApplicable("no training row has what is needed to fit its parameters")
        weights = _row_weights(rows, usable)
        penalties = np.full((membership.shape[1], len(self.start)), float(self.shrinkage.group))
        penalties[0] = self.shrinkage.shared
        self.log_factors_ = np.zeros_like(penalties)
        ends = 1 + np.cumsum([len(groups) for groups in self.groups_] or [0])
        for stage in itertools.starmap(slice, itertools.pairwise([0, *ends])):
            so_far = membership @ self.log_factors_

            def errors_after(log_factors: np.ndarray, so_far: np.ndarray = so_far) -> np.ndarray:
                return np.where(usable, errors_at(so_far + log_factors), 0.0)

            self.log_factors_[stage] = _minimise(
                errors_after, membership[:, stage], weights, penalties[stage]
            )
        return self

    def shared(self) -> pd.Series:
        """Return each constant's value for a row that is in no known group."""
        return self.start * np.exp(self.log_factors_[0])

    def of(self, rows: pd.DataFrame) -> Values:
        """Return each constant: a number, or an array with one value a row if there are groups."""
        return self._values(self._membership(rows) @ self.log_factors_)

    def table(self) -> pd.DataFrame:
        """List the shared values, under blank keys, and then those of each training group."""
        shared = pd.DataFrame([self.shared()])
        if not self.groupings:
            return shared
        groups = self.seen_.sort_values(list(self.seen_))
        each = groups.assign(**self.of(groups))
        return pd.concat([shared, each], ignore_index=True)[list(each)]

    def _key_columns(self) -> list[str]:
        return list(dict.fromkeys(name for grouping in self.groupings for name in grouping))

    def _values(self, log_factors: np.ndarray) -> Values:
        values = self.start.to_numpy() * np.exp(log_factors)
        if not self.groupings and len(values):
            return dict(zip(self.start.index, values[0].tolist(), strict=True))
        return dict(zip(self.start.index, np.ascontiguousarray(values.T), strict=True))

    def _membership(self, rows: pd.DataFrame) -> sparse.csr_array:
        """Build the 0/1 matrix of rows by groups. The first group is shared by all rows."""
        blocks = [sparse.csr_array(np.ones((len(rows), 1)))]
        for grouping, groups in zip(self.groupings, self.groups_, strict=True):
            codes = groups.get_indexer(_keys(rows, grouping))
            named = rows[list(grouping)].notna().all(axis=1).to_numpy()
            members = np.flatnonzero((codes >= 0) & named)
            cells = (np.ones(len(members)), (members, codes[members]))
            blocks.append(sparse.csr_array(cells, shape=(len(rows), len(groups))))
        return sparse.hstack(blocks, format="csr")


def _keys(rows: pd.DataFrame, grouping: Grouping) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[list(grouping)])


def _row_weights(rows: pd.DataFrame, usable: np.ndarray) -> np.ndarray:
    pairs = [rows[name].to_numpy() for name in ("kernel", "gpu") if name in rows]
    if not pairs:
        return usable.astype(float)
    counts = pd.Series(usable).groupby(pairs).transform("sum").to_numpy(float)
    return usable * _ROWS_OF_A_PAIR / np.maximum(counts, _ROWS_OF_A_PAIR)


def _pseudo_huber(values: np.ndarray, small: float) -> np.ndarray:
    """Return the pseudo-Huber loss plus ``small``: quadratic below ``small``, and linear above."""
    return np.hypot(values, small)


def _minimise(
    errors_at: Callable[[np.ndarray], np.ndarray],
    membership: sparse.csr_array,
    weights: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """Find the ln of each group's factor on each constant, by reweighted Levenberg-Marquardt.

    SciPy's ``least_squares`` would apply one loss to both the errors and the factors, and would
    differentiate for each group in turn. Here one finite difference of a constant serves all
    groups.
    """
    constants = penalties.shape[1]

    def loss_of(errors: np.ndarray, factors: np.ndarray) -> float:
        misfit = weights @ (_pseudo_huber(errors, _SMALL_ERROR) - _SMALL_ERROR)
        return misfit + (penalties * (_pseudo_huber(factors, _SMALL_FACTOR) - _SMALL_FACTOR)).sum()

    factors = np.zeros_like(penalties)
    errors = errors_at(membership @ factors)
    loss = loss_of(errors, factors)
    for _ in range(_MOST_STEPS):
        of_rows = membership @ factors
        slopes = [
            (errors_at(of_rows + change) - errors) / _DIFFERENCE
            for change in _DIFFERENCE * np.eye(constants)
        ]
        jacobian = sparse.hstack(
            [membership.multiply(np.nan_to_num(slope)[:, None]) for slope in slopes], format="csr"
        )
        weighted = jacobian.multiply((weights / _pseudo_huber(errors, _SMALL_ERROR))[:, None]).T
        shrinkage = (penalties / _pseudo_huber(factors, _SMALL_FACTOR)).ravel("F")
        curvature = weighted @ jacobian
        gradient = weighted @ errors + shrinkage * factors.ravel("F")

        for damping in _DAMPINGS:
            system = (curvature + sparse.diags_array(shrinkage + damping)).tocsc()
            step = spsolve(system, -gradient).reshape(factors.shape, order="F")
            tried = factors + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
            tried_errors = errors_at(membership @ tried)
            tried_loss = loss_of(tried_errors, tried)
            if tried_loss < loss:
                break
        else:
            break
        converged = loss - tried_loss < _CONVERGED * loss
        factors = tried
        errors = tried_errors
        loss = tried_loss
        if converged:
            break
    return factors
