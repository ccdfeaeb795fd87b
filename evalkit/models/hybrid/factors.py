"""The fitted factors of the physical base, and the times that it estimates with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from evalkit.models.hybrid.physics import TERMS, by_cause, total_time
from evalkit.models.hybrid.rows import RowFeatures
from evalkit.models.parameter_fit import FittedParameters, Shrinkage, Values

STARTS = pd.Series({name: term.start for name, term in TERMS.items()})
GROUPINGS = ("operator", "kernel")
_SHRINKAGE = Shrinkage(shared=2.0, group=0.3)
_MOST_ROWS = 2500
SHARED = "shared"  # the grouping of the factors that every row has


class Factors:
    """The ln of a factor on each of ``TERMS``, for each group of rows.

    ``logs`` is indexed by grouping and group, such as ``("operator", "gemm")``. A row's factor is
    the product of those of all its groups.
    """

    def __init__(self, logs: pd.DataFrame | None = None) -> None:
        shared = pd.MultiIndex.from_tuples([(SHARED, "")], names=["grouping", "group"])
        self.logs = pd.DataFrame([np.log(STARTS)], shared) if logs is None else logs

    def of(self, labels: pd.DataFrame) -> pd.DataFrame:
        """Return each row's factor on each term."""
        total = np.zeros((len(labels), len(TERMS)))
        for grouping, logs in self.logs.groupby("grouping"):
            if grouping == SHARED:
                total += logs.to_numpy()
            else:
                total += logs.droplevel(0).reindex(labels[grouping]).fillna(0).to_numpy()
        return pd.DataFrame(np.exp(total), columns=self.logs.columns)

    def fitted_to(
        self,
        rows: RowFeatures,
        times: np.ndarray,
        groupings: Sequence[str],
        most_rows: int = _MOST_ROWS,
    ) -> "Factors":
        """Fit new factors to the first ``most_rows`` rows, shrunk towards the present ones."""
        if not len(rows):
            return self
        labels = rows.labels[:most_rows]
        groupings = [name for name in groupings if labels[name].notna().any()]
        so_far = rows.demands[:most_rows] * self.of(labels)
        seconds = {name: values.to_numpy() for name, values in so_far.items() if values.any()}

        def time_with(factors: Values) -> np.ndarray:
            return total_time(by_cause(seconds, factors))

        fit = FittedParameters(dict.fromkeys(seconds, 1.0), [(g,) for g in groupings], _SHRINKAGE)
        fit.fit(labels, times[:most_rows], time_with)
        groups = [(SHARED, "")]
        for grouping, found in zip(groupings, fit.groups_, strict=True):
            groups += [(grouping, group) for (group,) in found]
        index = pd.MultiIndex.from_tuples(groups, names=self.logs.index.names)
        changes = pd.DataFrame(fit.log_factors_, index, list(seconds))
        changes = changes[index.get_level_values("group").notna()]
        both = pd.concat([self.logs, changes]).fillna(0)
        return Factors(both.groupby(level=index.names, sort=False).sum())

    def without(self, grouping: str) -> "Factors":
        """Drop the factors of one grouping, such as ``kernel``."""
        return Factors(self.logs[self.logs.index.get_level_values("grouping") != grouping])

    def table(self) -> pd.DataFrame:
        """List the shared factors, and each group's multiplier on them."""
        return np.exp(self.logs).reset_index()


_LAUNCH_TERMS = [name for name, term in TERMS.items() if term.cause == "launch"]


@dataclass(frozen=True)
class Estimate:
    """A base model's estimate for each row, before the trees and kriging correct it.

    Attributes
    ----------
    log_time
        The ln of the time in seconds.
    floor_s
        The part of the launch cost that does not depend on the work.
    causes
        The seconds of each of ``CAUSES``.
    at_best
        The same, if no term but the launch were less efficient than its starting factor.
    """

    log_time: np.ndarray
    floor_s: np.ndarray
    causes: np.ndarray
    at_best: np.ndarray


class Base(Protocol):
    """A model whose errors the hybrid corrects: physical, pretrained or uncounted."""

    def estimate(self, rows: RowFeatures) -> Estimate: ...


@dataclass(frozen=True)
class PhysicalBase:
    """The equation of ``physics.py``, with fitted factors."""

    factors: Factors

    def estimate(self, rows: RowFeatures) -> Estimate:
        factors = self.factors.of(rows.labels)
        at_best = np.minimum(factors, STARTS.to_numpy()).assign(**factors[_LAUNCH_TERMS])
        causes = by_cause(rows.demands, factors)
        return Estimate(
            log_time=np.log(total_time(causes)),
            floor_s=(rows.demands["floor"] * factors["floor"]).to_numpy(),
            causes=causes,
            at_best=by_cause(rows.demands, at_best),
        )
