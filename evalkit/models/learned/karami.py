"""The analyser of Karami et al.: regression and principal components of a profiler's counters."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import linalg, optimize, stats
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit.models.base import Model, Times, check_choice, check_numbers
from evalkit.models.features import LogFeatures, usable_features
from evalkit.models.learned._least_squares import seconds, with_largest_positive
from evalkit.models.ties import first_lowest

_GROUPS = {
    "global memory": (
        "global_load_requests",
        "global_store_requests",
        "global_load_transactions",
        "global_store_transactions",
        "global_load_efficiency",
        "global_store_efficiency",
        "l2_read_bytes",
        "l2_write_bytes",
        "dram_read_bytes",
        "dram_write_bytes",
    ),
    "cache": ("l1_hit_rate", "l2_hit_rate"),
    "shared memory": (
        "shared_load_requests",
        "shared_store_requests",
        "shared_load_transactions",
        "shared_store_transactions",
    ),
    "divergence": ("warp_efficiency", "control_instructions"),
    "instructions": (
        "fp16_instructions",
        "fp32_instructions",
        "fp64_instructions",
        "tensor_instructions",
        "flops_special",
        "integer_instructions",
        "misc_instructions",
    ),
    "occupancy": ("achieved_occupancy",),
}
GROUP_OF = {counter: group for group, counters in _GROUPS.items() for counter in counters}
_SHARES = ("_rate", "_efficiency", "_occupancy")  # name endings of counters from 0 to 1
_INSTRUCTIONS = "warp_instructions"
_MACHINE = ("bandwidth_bytes_s", "peak_fp32_flops")
_PER_INSTRUCTIONS = 1000
_ALL_VARIANCE = 1 - 1e-9  # rounding may keep the shares from adding up to 1
_NNLS_STEPS_A_COLUMN = 100

# A column is linearly dependent if less than this share of its norm is outside the earlier ones.
_DEPENDENT = 1e-6
_LEAST_STANDARD_ERROR = 1e-12  # a perfect fit has none


class Regression(NamedTuple):
    """Coefficients and their two-sided p-values. The intercept comes first in each."""

    coefficients: np.ndarray
    p_values: np.ndarray


def regress(columns: np.ndarray, target: np.ndarray) -> Regression:
    """Fit least squares with an intercept, and test each coefficient."""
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
    """Select columns by backward elimination, until every p-value is below ``level``.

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
    """Select linearly independent columns, and few enough to leave a degree of freedom."""
    kept: list[int] = []
    rest = columns - columns.mean(axis=0)
    for at, length in enumerate(np.linalg.norm(rest, axis=0)):
        left = np.linalg.norm(rest[:, at])
        if left > _DEPENDENT * length and len(kept) < len(columns) - 2:
            kept.append(at)
            rest = rest - np.outer(rest[:, at], rest[:, at] @ rest) / left**2
    return kept


class Karami(Model):
    """Regression on the significant counters, and PCA to compare kernels (Karami, 2015).

    In the style of the paper, of which only the abstract was available. Counts are taken per
    thousand instructions, so that a long run does not look like a bottleneck. Across several GPUs,
    bandwidth and peak join the regression.

    ``variant: signed`` lets a count only add time, and a hit rate, efficiency or peak only save it.
    Under ``plain``, near copies among the counters take large opposite coefficients, which fit
    better and rank no bottleneck. ``components`` regresses on the components that hold ``variance``
    of the counters' spread.

    ``features`` stand in for the counters, as those of a simulator do. Each is taken as it is, is a
    group of its own, and may have either sign.
    """

    fidelity = "in the style of"
    fitted = "a coefficient for each significant counter, and principal components"
    bibtex = """@article{karami2015,
  author  = {Karami, Ali and Khunjush, Farshad and Mirsoleimani, Seyyed Ali},
  title   = {A Statistical Performance Analyzer Framework for {OpenCL} Kernels on {Nvidia} {GPUs}},
  journal = {The Journal of Supercomputing},
  doi     = {10.1007/s11227-014-1338-z},
  year    = {2015}
}"""

    def __init__(
        self,
        *,
        features: Sequence[str] | None = None,
        variant: str = "signed",
        significance: float = 0.05,
        variance: float = 0.9,
    ) -> None:
        self.features = features
        self.variant = variant
        self.significance = significance
        self.variance = variance

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(
            self.features or (_INSTRUCTIONS, "global_load_requests", "global_store_requests")
        )

    def check_params(self) -> None:
        check_choice(self, "variant", ("signed", "plain", "components"))
        check_numbers(self, significance=0.0, variance=0.0)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        counted = self._counted(X)
        X = X[counted]
        target = np.log2(np.asarray(y, float))[counted]
        self.groups_ = GROUP_OF
        wanted = [_INSTRUCTIONS, *_MACHINE, *GROUP_OF]
        if self.features:
            features = usable_features(X, self.features, self.context)
            self.groups_ = {name: name for name in features if name not in _MACHINE}
            wanted = [*_MACHINE, *self.groups_]
        self.shown_ = [name for name in wanted if name in X and name not in self.context.hidden]
        self.encoder_ = LogFeatures(self.shown_).fit(self._rates(X))
        self.names_ = np.array([name for name in self.encoder_.names_ if name in self.shown_])
        self.is_counter_ = np.array([name in self.groups_ for name in self.names_], bool)
        if len(X) < 3 or not self.is_counter_.any():
            raise NotApplicable("needs at least three training rows whose counters differ")

        z = self._standardised(X)
        self._find_components(z[:, self.is_counter_])
        self._regress(z, target)
        self.known_ = pd.DataFrame(z).groupby(X["kernel"].to_numpy()).mean()
        self.asked_ = self.known_.iloc[:0]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        z = self._standardised(X)
        counted = self._counted(X)
        self.asked_ = pd.DataFrame(z[counted]).groupby(X["kernel"].to_numpy()[counted]).mean()
        times = seconds(self.intercept_ + z @ self.coefficients_, logs=True)
        return np.where(counted, times, np.nan)

    def tables(self) -> dict[str, pd.DataFrame]:
        """List what was fitted. ``bottlenecks`` and ``nearest`` cover the kernels last predicted.

        Before any prediction, they cover the training kernels.
        """
        check_is_fitted(self)
        kernels = self.asked_ if len(self.asked_) else self.known_
        coefficients = pd.DataFrame(
            {"counter": self.names_, "coefficient": self.coefficients_, "p_value": self.p_values_}
        )
        numbers = np.arange(1, len(self.variances_) + 1)
        shares = self.variances_ / self.variances_.sum()
        tables = {
            "coefficients": coefficients[self.coefficients_ != 0],
            "scree": pd.DataFrame({"component": numbers, "variance_share": shares}),
            "loadings": self._loadings(),
            "nearest": self._nearest(kernels),
        }
        if self.variant != "plain":
            tables["bottlenecks"] = self._bottlenecks(kernels)
        return tables

    def _counted(self, X: pd.DataFrame) -> np.ndarray:
        """Flag the rows that have counters to regress on."""
        if self.features:
            return X[list(self.features)].notna().any(axis=1).to_numpy()
        return (X[_INSTRUCTIONS] > 0).to_numpy()

    def _find_components(self, counters: np.ndarray) -> None:
        _, singular_values, directions = np.linalg.svd(counters, full_matrices=False)
        self.variances_ = singular_values**2 / len(counters)
        held = np.cumsum(self.variances_) / self.variances_.sum()
        count = np.searchsorted(held, min(self.variance, _ALL_VARIANCE)) + 1
        self.components_ = with_largest_positive(directions.T)[:, :count]

    def _regress(self, z: np.ndarray, target: np.ndarray) -> None:
        basis = self._basis(z, target)
        kept = significant(z @ basis, target, self.significance, positive=self.variant == "signed")
        basis = basis[:, kept]
        fit = regress(z @ basis, target)
        self.intercept_ = fit.coefficients[0]
        self.coefficients_ = basis @ fit.coefficients[1:]
        # A counter that enters only through components has no p-value of its own.
        stands_alone = (np.abs(basis) == 1).any(axis=1)
        self.p_values_ = np.where(stands_alone, np.abs(basis) @ fit.p_values[1:], np.nan)

    def _basis(self, z: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Build the candidate regressors, each as a column of weights on the counters."""
        if self.variant == "components":
            # The instruction count and the GPU's rates come first, and are kept out of the PCA.
            return linalg.block_diag(np.eye((~self.is_counter_).sum()), self.components_)
        if self.variant == "plain":
            return np.eye(len(self.names_))
        saves_time = [name.endswith(_SHARES) or name in _MACHINE for name in self.names_]
        signs = np.diag(np.where(saves_time, -1.0, 1.0))
        if self.features:
            signs = np.hstack([signs, -signs[:, self.is_counter_]])
        signed = (z - z.mean(axis=0)) @ signs
        most_steps = _NNLS_STEPS_A_COLUMN * signs.shape[1]
        weights, _ = optimize.nnls(signed, target - target.mean(), maxiter=most_steps)
        return signs[:, weights > 0]

    def _rates(self, X: pd.DataFrame) -> pd.DataFrame:
        """Convert counts to rates per thousand instructions, and add 1 so that zero has a log."""
        if self.features:
            return X[self.shown_]
        rows = X[self.shown_].astype(float)
        shares = [name for name in self.shown_ if name.endswith(_SHARES)]
        counts = [name for name in self.shown_ if name in GROUP_OF and name not in shares]
        length = rows[_INSTRUCTIONS].where(rows[_INSTRUCTIONS] > 0)
        rows[counts] = 1 + _PER_INSTRUCTIONS * rows[counts].div(length, axis=0)
        rows[shares] = 1 + rows[shares]
        return rows

    def _standardised(self, X: pd.DataFrame) -> np.ndarray:
        """Encode the columns ``names_``, without the encoder's indicators of missing values."""
        encoded = self.encoder_.transform(self._rates(X))
        return encoded[:, np.isin(self.encoder_.names_, self.names_)]

    def _loadings(self) -> pd.DataFrame:
        count = self.components_.shape[1]
        loadings = self.components_ * np.sqrt(self.variances_[:count])
        wide = pd.DataFrame(loadings, columns=np.arange(1, count + 1))
        wide["counter"] = self.names_[self.is_counter_]
        return wide.melt("counter", var_name="component", value_name="loading")

    def _bottlenecks(self, kernels: pd.DataFrame) -> pd.DataFrame:
        """Rank the groups of counters by the log2 time that each adds to the training average."""
        by_counter = (kernels * self.coefficients_).loc[:, self.is_counter_].rename_axis("kernel")
        groups = np.array([self.groups_[name] for name in self.names_[self.is_counter_]])
        by_group = by_counter.T.groupby(groups).sum().T
        table = by_group.reset_index().melt("kernel", var_name="group", value_name="contribution")
        ranks = table.groupby("kernel")["contribution"].rank(method="first", ascending=False)
        table["rank"] = ranks.astype(int)
        return table.sort_values(["kernel", "rank"], ignore_index=True)

    def _nearest(self, kernels: pd.DataFrame) -> pd.DataFrame:
        """Find each kernel's closest other training kernel, in the space of the components."""
        asked = kernels.to_numpy()[:, self.is_counter_] @ self.components_
        known = self.known_.to_numpy()[:, self.is_counter_] @ self.components_
        distances = np.linalg.norm(asked[:, None] - known, axis=2)
        itself = kernels.index.to_numpy()[:, None] == self.known_.index.to_numpy()
        distances[itself] = np.inf
        nearest = self.known_.index[distances.argmin(axis=1)]
        table = pd.DataFrame(
            {"kernel": kernels.index, "nearest": nearest, "distance": distances.min(axis=1)}
        )
        return table[np.isfinite(table["distance"])]


MODEL = Karami
