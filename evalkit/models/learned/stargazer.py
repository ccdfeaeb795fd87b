"""Stargazer: stepwise regression on splines of the design parameters."""

import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit.models.base import Model, Times, check_flag, check_numbers, with_context
from evalkit.models.features import default_features
from evalkit.models.learned._least_squares import Numbers, adjusted_r2, seconds
from evalkit.models.ties import first_lowest
from evalkit.models.wrappers import PerKernel

Term = tuple[int, ...]  # one parameter, or the two of an interaction

# From the authors' code.
_MOST_KNOTS = 3
_EVEN_WITHIN = 0.01  # levels are evenly spaced if their mean is this close to their middle

_ROUNDING = 1e-12  # a smaller difference in R² is rounding error
_RANK_TOLERANCE = 1e-9


def interior_knots(values: np.ndarray) -> np.ndarray:
    """Place up to three knots: evenly if the levels are evenly spaced, and else geometrically."""
    levels = np.unique(values)
    low = levels[0]
    high = levels[-1]
    middle = (low + high) / 2
    even = low <= 0 or abs(middle - levels.mean()) < _EVEN_WITHIN * abs(middle)
    spaced = np.linspace if even else np.geomspace
    count = min(len(levels) - 2, _MOST_KNOTS)
    return spaced(low, high, count + 2)[1:-1]


class Spline:
    """A natural cubic spline's basis, zero at the lowest level. With two levels it is a line."""

    def __init__(self, values: np.ndarray) -> None:
        self.low = values.min()
        self.width = np.ptp(values)
        self.knots = np.array([0, *(interior_knots(values) - self.low) / self.width])

    def __call__(self, values: np.ndarray) -> np.ndarray:
        x = (values[:, None] - self.low) / self.width
        cubics = ((x - self.knots).clip(0) ** 3 - (x - 1).clip(0) ** 3) / (1 - self.knots)
        return np.hstack([x, cubics[:, :-1] - cubics[:, -1:]])


def design(bases: list[np.ndarray], terms: list[Term]) -> np.ndarray:
    """Build the design matrix. An interaction has every product of its two splines' columns."""
    rows = len(bases[0])
    blocks = [np.ones((rows, 1))]
    for term in terms:
        block = bases[term[0]]
        if len(term) == 2:
            block = block[:, :, None] * bases[term[1]][:, None, :]
        blocks.append(block.reshape(rows, -1))
    return np.hstack(blocks)


class _Selection:
    """The terms chosen so far, and their plain R²."""

    def __init__(self, bases: list[np.ndarray], target: np.ndarray) -> None:
        self.bases = bases
        self.target = target
        self.total = ((target - target.mean()) ** 2).sum()
        self.terms: list[Term] = []
        self.r2 = 0.0

    def add_best(self, terms: list[Term], least_gain: float) -> bool:
        """Add the best new term, if it gains ``least_gain``. Return whether one was added.

        The gain is its adjusted R² over the present plain R², as a share of the latter.
        """
        candidates = [term for term in terms if term not in self.terms]
        if not candidates or self.total == 0 or self.r2 > 1 - _ROUNDING:
            return False
        plain, adjusted = np.array([self._r2_with(term) for term in candidates]).T
        best = first_lowest(1 - adjusted, floor=_ROUNDING)
        if adjusted[best] - self.r2 < max(least_gain * self.r2, _ROUNDING):
            return False
        self.terms.append(candidates[best])
        self.r2 = plain[best]
        return True

    def _r2_with(self, term: Term) -> tuple[float, float]:
        """Return plain and adjusted R² with this term. As in the source, the first is plain."""
        columns = design(self.bases, [*self.terms, term])
        weights, _, rank, _ = np.linalg.lstsq(columns, self.target, rcond=_RANK_TOLERANCE)
        r2 = 1 - ((self.target - columns @ weights) ** 2).sum() / self.total
        if rank >= len(self.target):
            return r2, -np.inf
        if not self.terms:
            return r2, r2
        return r2, adjusted_r2(r2, len(self.target), rank - 1)


def select_stepwise(
    bases: list[np.ndarray], target: np.ndarray, alpha: float, beta: float
) -> list[Term]:
    """Add parameters while R² improves, and after each its interactions with the earlier ones."""
    selection = _Selection(bases, target)
    parameters: list[Term] = [(at,) for at in range(len(bases))]
    while selection.add_best(parameters, alpha):
        *earlier, newest = [term[0] for term in selection.terms if len(term) == 1]
        interactions: list[Term] = [(other, newest) for other in earlier]
        while selection.add_best(interactions, beta):
            pass
    return selection.terms


class Stargazer(Model):
    """Stepwise regression on splines of the parameters and their pairs (Jia et al., 2012).

    Faithful to release 1.0, with a regression for each kernel. Choices made here: the parameters
    are the static features, and a fitted time of zero or less becomes the kernel's shortest
    training time, with a warning. Least squares on seconds all but ignores short runs, so ``logs``,
    which is not in the source, takes logs of the parameters and the time first.
    """

    fidelity = "faithful"
    fitted = "the terms and weights of a spline regression for each kernel"
    bibtex = """@inproceedings{jia2012,
  author    = {Jia, Wenhao and Shaw, Kelly A. and Martonosi, Margaret},
  title     = {Stargazer: Automated Regression-Based {GPU} Design Space Exploration},
  booktitle = {IEEE International Symposium on Performance Analysis of Systems and Software
               (ISPASS)},
  year      = {2012}
}"""

    def __init__(
        self,
        *,
        features: Sequence[str] | None = None,
        alpha: float = 0.0,
        beta: float = 0.0,
        logs: bool = False,
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.beta = beta
        self.logs = logs

    def check_params(self) -> None:
        check_numbers(self, alpha=0.0, beta=0.0)
        check_flag(self, "logs")

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        each = PerKernel(_OneKernel(**self.get_params()))
        self.kernels_ = with_context(each, self.context).fit(X, y)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        return self.kernels_.predict(X)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return self.kernels_.tables()


class _OneKernel(Stargazer):
    """The regression itself, on the rows of one kernel."""

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        roles = self.context.roles
        static = [name for name in default_features(X, self.context) if roles.get(name) == "static"]
        self.numbers_ = Numbers(X, self.features or static, self.context, self.logs)
        self.splines_ = [Spline(values) for values in self.numbers_(X).T]

        times = np.asarray(y, float)
        target = np.log2(times) if self.logs else times
        bases = self._bases(X)
        self.terms_ = select_stepwise(bases, target, self.alpha, self.beta)
        columns = design(bases, self.terms_)
        self.weights_ = np.linalg.lstsq(columns, target, rcond=_RANK_TOLERANCE)[0]
        self.shortest_s_ = times.min()
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        fitted = design(self._bases(X), self.terms_) @ self.weights_
        if not self.logs and (fitted <= 0).any():
            warnings.warn(
                "times of zero or less were raised to the kernel's shortest training time",
                stacklevel=1,
            )
            fitted[fitted <= 0] = self.shortest_s_
        return seconds(fitted, self.logs)

    def tables(self) -> dict[str, pd.DataFrame]:
        names = [" * ".join(self.numbers_.names[at] for at in term) for term in self.terms_]
        steps = {"step": range(1, len(names) + 1), "term": pd.array(names, dtype="str")}
        return {"terms": pd.DataFrame(steps)}

    def _bases(self, X: pd.DataFrame) -> list[np.ndarray]:
        columns = self.numbers_(X).T
        return [spline(values) for spline, values in zip(self.splines_, columns, strict=True)]


MODEL = Stargazer
