"""The hybrid's five sub-models, one for each combination of what is known about a row.

A row's work is counted or not, and its workload or its kernel is in training or not. Each sub-model
is a base, perhaps trees on the base's errors, and kriging of the error that remains.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from evalkit.models.hybrid import intervals
from evalkit.models.hybrid.domain import TrainingDomain
from evalkit.models.hybrid.factors import GROUPINGS, Base, Estimate, Factors, PhysicalBase
from evalkit.models.hybrid.kriging import Neighbourhoods, krige
from evalkit.models.hybrid.neighbours import (
    NO_ROW,
    Coordinates,
    coordinates_of,
    neighbours_of,
    shape_units,
)
from evalkit.models.hybrid.physics import CAUSES, shares_of, total_time
from evalkit.models.hybrid.pretrained import Pretrained, PretrainedBase
from evalkit.models.hybrid.rows import (
    WORK_COLUMNS,
    RowFeatures,
    TrainingRows,
    is_counted,
    is_specified,
)
from evalkit.models.hybrid.settings import PRETRAINED, Settings, load_settings
from evalkit.models.hybrid.trees import features_of, fit_correction, predict_trees
from evalkit.models.hybrid.uncounted import Level, UncountedBase

if TYPE_CHECKING:
    from xgboost import Booster

OUTPUTS = ("predicted_s", "low_s", "high_s", "floor_share", *CAUSES, "other")
_ROWS_AT_ONCE = 4000  # bounds the memory of the neighbour search
_TREES_WEIGHT = 0.8  # shrinks the trees, which fit known kernels better than they predict new ones
_SLACK = 2.0  # time beyond this multiple of the best-case estimate is reported as `other`

NO_SUBMODEL = ""
# A known workload needs no trees: kriging from its times on other GPUs leaves them nothing to add.
_WITH_TREES = ("new kernel", "uncounted kernel", "uncounted new kernel")
_UNCOUNTED_LEVELS: dict[str, Level] = {
    "uncounted workload": "workload",
    "uncounted kernel": "kernel",
    "uncounted new kernel": "new",
}


class Query(NamedTuple):
    """Rows to predict, prepared up to the kriging.

    ``log_time`` is the base's ``estimate`` plus any trees' correction. ``indicators`` comes from
    ``intervals.novelty_indicators``.
    """

    estimate: Estimate
    log_time: np.ndarray
    neighbourhoods: Neighbourhoods
    indicators: pd.DataFrame


@dataclass(frozen=True)
class SubModel:
    """A fitted base, its trees if any, and the training rows in which neighbours are found.

    ``without`` names the parts of the hybrid that are turned off.
    """

    base: Base
    trees: "Booster | None"
    settings: Settings
    domain: TrainingDomain
    training: TrainingRows
    without: frozenset[str] = frozenset()

    def predict(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the columns ``OUTPUTS`` for each row, with the causes as shares of the time."""
        parts = [
            self._predict_batch(X[at : at + _ROWS_AT_ONCE])
            for at in range(0, len(X), _ROWS_AT_ONCE)
        ]
        return pd.concat(parts, ignore_index=True)

    def _predict_batch(self, X: pd.DataFrame) -> pd.DataFrame:
        query = self.query(X)
        estimate = query.estimate
        kriged = krige(query.neighbourhoods, self.settings.covariance)
        log_time = query.log_time + kriged.error
        indicators = intervals.error_indicators(query.indicators, query.neighbourhoods, kriged)
        half_width = intervals.half_width(indicators, self.settings.half_widths)
        explained = np.minimum(_SLACK * total_time(estimate.at_best) / np.exp(log_time), 1)
        columns = [
            np.exp(log_time),
            np.exp(log_time - half_width),
            np.exp(log_time + half_width),
            estimate.floor_s / np.exp(estimate.log_time),
            shares_of(estimate.causes) * explained[:, None],
            1 - explained,
        ]
        return pd.DataFrame(np.column_stack(columns), columns=list(OUTPUTS))

    def query(self, X: pd.DataFrame) -> Query:
        """Estimate the rows and find their neighbours. No part of this uses ``settings``."""
        measured = self.training
        asked = RowFeatures.of(X, measured.shape_columns)
        estimate = self.base.estimate(asked)
        unlearned = measured.unlearned_positions(X)
        sets = [measured.learned]
        if len(unlearned):
            sets.append(RowFeatures.of(measured.frame.take(unlearned), measured.shape_columns))
        known = [(rows, self.base.estimate(rows)) for rows in sets]
        times = np.concatenate([measured.learned_times, measured.times[unlearned]])
        base_errors = np.log(times) - np.concatenate([found.log_time for _, found in known])
        errors = base_errors - np.concatenate([self._tree_correction(*part) for part in known])

        coordinates = coordinates_of([*known, (asked, estimate)], shape_units(measured.learned))
        if "nearness" in self.without:
            coordinates = coordinates.with_gpus_alike()
        own = np.arange(len(times), len(coordinates))
        found = neighbours_of(coordinates[own], coordinates[: len(times)], len(measured.learned))
        found = self._without_excluded(found, coordinates, own)
        neighbourhoods = Neighbourhoods(
            coordinates=coordinates[np.column_stack([own, found])],
            errors=np.append(errors, 0)[found],
            present=found != NO_ROW,
        )
        is_source = neighbourhoods.present & (
            coordinates.workload[found] == coordinates.workload[own, None]
        )
        indicators = intervals.novelty_indicators(
            self.domain.novelty(asked),
            has_source=is_source.any(axis=1),
            misfit=self._misfit(asked, base_errors),
            is_outside=self._is_outside(asked),
            has_operator=asked.labels["operator"].notna().to_numpy(),
        )
        return Query(
            estimate,
            estimate.log_time + self._tree_correction(asked, estimate),
            neighbourhoods,
            indicators,
        )

    def _is_outside(self, asked: RowFeatures) -> np.ndarray:
        return self.domain.outside(asked)[["shape", "precision"]].any(axis=1).to_numpy()

    def _tree_correction(self, rows: RowFeatures, estimate: Estimate) -> np.ndarray:
        if self.trees is None:
            return np.zeros(len(rows))
        return _TREES_WEIGHT * predict_trees(self.trees, features_of(rows, estimate))

    def _without_excluded(
        self, found: np.ndarray, coordinates: Coordinates, own: np.ndarray
    ) -> np.ndarray:
        """Remove the neighbours that ``without`` turns off."""
        on_own_gpu = coordinates.gpu[found] == coordinates.gpu[own, None]
        of_own_kernel = coordinates.kernel[found] == coordinates.kernel[own, None]
        if "calibration" in self.without:
            found = np.where(on_own_gpu & of_own_kernel, NO_ROW, found)
        if "other-gpus" in self.without:
            found = np.where(on_own_gpu, found, NO_ROW)
        return found

    def _misfit(self, asked: RowFeatures, base_errors: np.ndarray) -> np.ndarray:
        """Return the base's mean absolute log error on each row's kernel, or else on all rows."""
        kernels = self.training.learned.labels["kernel"]
        sizes = pd.Series(np.abs(base_errors[: len(kernels)])).clip(upper=intervals.LARGEST_ERROR)
        of_kernels = sizes.groupby(kernels).mean()
        usual = sizes.mean() if len(sizes) else intervals.USUAL_MISFIT
        return of_kernels.reindex(asked.labels["kernel"]).fillna(usual).to_numpy()


class SubModels:
    """Every sub-model that the training rows allow, fitted, and the rule that picks one for a row.

    ``counted`` has the training rows whose work is known. ``every`` has all of them, with the
    counts of work removed. ``factors`` are those of the physical base.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        times: np.ndarray,
        *,
        shape_columns: list[str],
        pretrained: Pretrained | None,
        without: frozenset[str],
        seed: int,
    ) -> None:
        has_counts = is_counted(X)
        self.counted = TrainingRows(X[has_counts], times[has_counts], shape_columns, seed)
        self.every = TrainingRows(_without_work(X), times, shape_columns, seed)
        self.pretrained = pretrained
        self.without = without
        self.seed = seed
        self.factors = self._fit_factors()

        counted_domain = TrainingDomain.of(self.counted.learned)
        uncounted_domain = TrainingDomain.of(self.every.learned)
        self.by_name = self._fit_counted(counted_domain) | self._fit_uncounted(uncounted_domain)
        self.domain = counted_domain | uncounted_domain
        if pretrained is not None:
            self.domain |= pretrained.domain

    def names_for(self, X: pd.DataFrame) -> np.ndarray:
        """Name the first sub-model that each row's data allows, or give ``NO_SUBMODEL``."""
        counted = is_counted(X)
        has_sizes = X.reindex(columns=self.every.shape_columns).notna().any(axis=1).to_numpy()
        allowed = {
            NO_SUBMODEL: ~is_specified(X),
            "known kernel": counted & self.counted.has_kernel(X),
            "uncounted workload": self.every.has_workload(X) & self.every.has_kernel(X),
            "uncounted kernel": self.every.has_kernel(X),
            "new kernel": counted,
            "uncounted new kernel": has_sizes & ("uncounted new kernel" in self.by_name),
        }
        return np.select(list(allowed.values()), list(allowed), NO_SUBMODEL)

    def predict(self, name: str, X: pd.DataFrame) -> pd.DataFrame:
        """Predict these rows with the named sub-model."""
        return self.by_name[name].predict(_inputs_of(name, X))

    def query(self, name: str, X: pd.DataFrame) -> Query:
        """Run the named sub-model up to the kriging, as calibrating its settings requires."""
        return self.by_name[name].query(_inputs_of(name, X))

    def _fit_factors(self) -> Factors:
        rows = self.counted.learned
        times = self.counted.learned_times
        if self.pretrained is None:
            return Factors().fitted_to(rows, times, GROUPINGS)
        corrected = times / np.exp(self.pretrained.correction(rows))
        return self.pretrained.factors.fitted_to(rows, corrected, ["kernel"])

    def _fit_counted(self, domain: TrainingDomain) -> dict[str, SubModel]:
        if self.pretrained is None:
            bases = {
                "known kernel": PhysicalBase(self.factors),
                "new kernel": PhysicalBase(self.factors.without("kernel")),
            }
            return {
                name: self._fit(name, base, self.counted, domain) for name, base in bases.items()
            }

        adapted = PretrainedBase(self.pretrained, self.factors)
        # The user's rows affect a new kernel only through kriging, as far as they resemble it.
        unadapted = PretrainedBase(self.pretrained, self.pretrained.factors)
        return {
            "known kernel": self._fit("known kernel", adapted, self.counted, domain),
            "new kernel": self._fit(
                PRETRAINED, unadapted, self.counted, domain | self.pretrained.domain
            ),
        }

    def _fit_uncounted(self, domain: TrainingDomain) -> dict[str, SubModel]:
        if not len(self.every):
            return {}
        levels = dict(_UNCOUNTED_LEVELS)
        if self.pretrained is not None:
            # A user's few kernels say nothing about another of which only the grid is known.
            del levels["uncounted new kernel"]
        base = UncountedBase(self.every.learned, self.every.learned_times)
        return {
            name: self._fit(name, base.at_level(level), self.every, domain)
            for name, level in levels.items()
        }

    def _fit(
        self, name: str, base: Base, training: TrainingRows, domain: TrainingDomain
    ) -> SubModel:
        """Assemble a sub-model with the settings ``name``, and fit its trees if it has any."""
        trees = None
        if name in _WITH_TREES and "trees" not in self.without and self.pretrained is None:
            rows = training.learned
            trees = fit_correction(rows, base.estimate(rows), training.learned_times, self.seed)
        return SubModel(base, trees, load_settings()[name], domain, training, self.without)


def _inputs_of(name: str, X: pd.DataFrame) -> pd.DataFrame:
    return _without_work(X) if name in _UNCOUNTED_LEVELS else X


def _without_work(X: pd.DataFrame) -> pd.DataFrame:
    return X.drop(columns=[*WORK_COLUMNS, "operator"], errors="ignore")
