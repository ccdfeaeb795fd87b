"""``AnalyticalModel``, and the ``Terms`` in which its equations are written."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import InputError, NotApplicable, listing
from evalkit.models.base import Model, Times
from evalkit.models.parameter_fit import FittedParameters, Grouping, Shrinkage, Values

# The index of terms that are plain numbers, which are broadcast to all rows when needed.
_EVERY_ROW = pd.Index([0], name="every row")
# Larger training sets are subsampled: a few constants need no more, and fitting would be slow.
_MOST_FITTED_ROWS = 30_000


@dataclass(frozen=True)
class Terms:
    """Each row's seconds, split by cause. Terms can be added, and multiplied by a factor.

    Parameters
    ----------
    parts : DataFrame
        Seconds, with a row for each row of the work and a column for each cause. ``slowest`` and
        ``added`` make it. In a model of another target, they are in that target's unit.

    Examples
    --------
    >>> import pandas as pd, evalkit
    >>> terms = evalkit.added(dram=pd.Series([1.0, 2.0])) * 2 + evalkit.added(launch=0.5)
    >>> terms.parts
       dram  launch
    0   2.0     0.5
    1   4.0     0.5
    >>> terms.time.tolist()
    [2.5, 4.5]
    """

    parts: pd.DataFrame

    @property
    def time(self) -> pd.Series:
        """Each row's total seconds. It is NaN where any of the parts is."""
        return pd.Series(self.parts.to_numpy(float).sum(axis=1), self.parts.index)

    def __add__(self, other: "Terms") -> "Terms":
        causes = self.parts.columns.union(other.parts.columns, sort=False)
        mine = self._broadcast(other.parts.index).reindex(columns=causes, fill_value=0.0)
        theirs = other._broadcast(self.parts.index).reindex(columns=causes, fill_value=0.0)
        return Terms(mine + theirs)

    def __mul__(self, factor: "float | np.ndarray | pd.Series") -> "Terms":
        parts = self._broadcast(pd.Series(factor).index) if np.ndim(factor) else self.parts
        return Terms(parts.mul(factor, axis=0))

    def _broadcast(self, rows: pd.Index) -> pd.DataFrame:
        """Return the parts, repeated for each of ``rows`` if they are plain numbers."""
        if self.parts.index.name != _EVERY_ROW.name:
            return self.parts
        return self.parts.iloc[np.zeros(len(rows), int)].set_axis(rows)


def added(**seconds: "pd.Series | float") -> Terms:
    """Combine costs that follow one another, so that each counts in full.

    Parameters
    ----------
    **seconds : Series or float
        The seconds of each cause, under its name: a value for each row, or one for all.

    Returns
    -------
    Terms

    Examples
    --------
    >>> import pandas as pd, evalkit
    >>> evalkit.added(launch=1.0, dram=pd.Series([2.0, 5.0])).time.tolist()
    [3.0, 6.0]
    """
    has_rows = any(np.ndim(value) for value in seconds.values())
    return Terms(pd.DataFrame(seconds, index=None if has_rows else _EVERY_ROW, dtype=float))


def slowest(**seconds: "pd.Series | float") -> Terms:
    """Combine costs that overlap fully, so that a row's time is that of its slowest cause.

    Parameters
    ----------
    **seconds : Series or float
        The seconds that each cause would take alone, under its name.

    Returns
    -------
    Terms

    Examples
    --------
    >>> import pandas as pd, evalkit
    >>> evalkit.slowest(compute=pd.Series([3.0, 1.0]), dram=2.0).parts
       compute  dram
    0      3.0   0.0
    1      0.0   2.0
    """
    parts = added(**seconds).parts
    values = parts.to_numpy()
    is_slowest = np.arange(values.shape[1]) == values.argmax(axis=1)[:, None]
    counted = np.where(is_slowest | np.isnan(values), values, 0.0)
    return Terms(pd.DataFrame(counted, parts.index, parts.columns))


def overlapping(sharpness: "pd.Series | float", **seconds: pd.Series) -> Terms:
    """Combine costs that overlap in part, by their p-norm with ``sharpness`` as p.

    At 1 this is ``added``, and it nears ``slowest`` as it grows.
    """
    values = np.array([np.asarray(cost, float) for cost in seconds.values()])
    longest = values.max(axis=0)
    power = np.asarray(sharpness, float)
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = (values / longest) ** power
        total = weights.sum(axis=0)
        parts = np.where(longest == 0, 0.0, weights * longest * total ** (1 / power - 1))
    rows = next(iter(seconds.values())).index
    return Terms(pd.DataFrame(parts.T, rows, list(seconds)))


class AnalyticalModel(Model):
    """A model written as equations in ``terms``. A row with a missing input or no work gets NaN.

    Attributes
    ----------
    parameters : dict of str to float
        Free constants and their starting values. They are fitted by a robust loss on log time, and
        keep their sign. ``terms`` reads each as an attribute of the model, and ``tables()`` lists
        the fitted values.
    targets : tuple of str, optional
        What ``terms`` predicts, if not the time. With several, read ``context.target``.
    varies_by : tuple
        Columns that group the rows, such as ``("kernel",)``. Each group gets its own constants,
        shrunk towards the shared ones, and in ``terms`` a constant is then a Series. An item may
        also be a tuple of columns.

    Examples
    --------
    >>> import pandas as pd, evalkit
    >>> class Streaming(evalkit.AnalyticalModel):
    ...     needs = ("bytes", "bandwidth_bytes_s")
    ...     parameters = {"launch_s": 5e-6, "efficiency": 0.5}
    ...     def terms(self, work):
    ...         dram = work["bytes"] / (self.efficiency * work["bandwidth_bytes_s"])
    ...         return evalkit.added(launch=self.launch_s, dram=dram)
    >>> rows = pd.DataFrame({"bytes": [8e4, 8e6, 8e8], "bandwidth_bytes_s": 1e12})
    >>> model = Streaming().fit(rows, [3.1e-6, 13e-6, 1003e-6])
    >>> f"{model.launch_s:.1e} s, {model.efficiency:.2f}"
    '3.0e-06 s, 0.80'
    """

    family = "analytical"
    requires_fit = False
    parameters: Mapping[str, float] = {}
    varies_by: Sequence[str | Grouping] = ()
    _shrinkage = Shrinkage()

    def __getattr__(self, name: str) -> Any:
        """Return a constant's shared value: the fitted one, or before ``fit`` its start."""
        if name not in self._starting_values():
            return super().__getattribute__(name)
        if hasattr(self, "parameters_"):
            return self.parameters_.shared()[name]
        return self._starting_values()[name]

    def inputs(self, work: pd.DataFrame) -> pd.DataFrame:
        """Prepare the rows for ``terms``. Put slow steps that use no constant here, to run once."""
        return work

    def terms(self, work: pd.DataFrame) -> Terms:
        """Return each row's seconds by cause, built with ``slowest`` and ``added``."""
        raise NotImplementedError(f"{type(self).__name__} has no terms method")

    def check_params(self) -> None:
        for name, start in self._starting_values().items():
            if not isinstance(start, Real) or not 0 < abs(start) < np.inf:
                raise InputError(
                    f"the parameter `{name}` starts at {start!r}. It is fitted as a multiple of "
                    "that, so give a number of about the right size, and not zero."
                )

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        start = self._starting_values()
        if not start:
            return self
        self.check_params()
        groupings = [(by,) if isinstance(by, str) else tuple(by) for by in self.varies_by]
        absent = [name for grouping in groupings for name in grouping if name not in X]
        if absent:
            raise NotApplicable(f"needs {listing(absent)}, which the data does not have")

        times = np.asarray(y, float)
        if len(X) > _MOST_FITTED_ROWS:
            random = np.random.default_rng(self.context.seed)
            sample = np.sort(random.choice(len(X), _MOST_FITTED_ROWS, replace=False))
            X = X.iloc[sample]
            times = times[sample]
        work = self.inputs(X)

        def time_with(values: Values) -> np.ndarray:
            return Terms(
                self._with_constants(values, X.index).terms(work)._broadcast(work.index)
            ).time.to_numpy()

        self.parameters_ = FittedParameters(start, groupings, self._shrinkage)
        self.parameters_.fit(X, times, time_with)
        return self

    def causes(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        model = self
        if hasattr(self, "parameters_"):
            model = self._with_constants(self.parameters_.of(X), X.index)
        terms = Terms(model.terms(self.inputs(X))._broadcast(X.index))
        return terms.parts.where(terms.time.fillna(0) != 0, axis=0)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return Terms(self.causes(X)).time.to_numpy(copy=True)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return {"parameters": self.parameters_.table()} if hasattr(self, "parameters_") else {}

    def _starting_values(self) -> dict[str, float]:
        """Return ``parameters``, overridden by any constructor argument of the same name."""
        declared = type(self).parameters
        if not isinstance(declared, Mapping):
            return {}
        return {name: vars(self).get(name, start) for name, start in declared.items()}

    def _with_constants(self, values: Values, rows: pd.Index) -> Self:
        """Return a shallow copy of the model in which the constants have these values."""
        model = copy.copy(self)
        constants = {
            name: pd.Series(value, rows, copy=False) if np.ndim(value) else value
            for name, value in values.items()
        }
        model.__dict__.update(constants, parameters=constants)
        return model
