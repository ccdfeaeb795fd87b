"""What every route to a prediction starts from, and what it gives back."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evalkit.models.hybrid.known import Batch, Known
from evalkit.models.hybrid.physics import Physics
from evalkit.models.hybrid.rows import WORK_COLUMNS, Rows

_PHYSICS_SHARE = 0.25  # of the rows that trees may use


@dataclass(frozen=True)
class Setting:
    """``shape`` names the static columns that describe a workload. ``most_rows`` caps what any part learns from."""

    known: Known
    shape: tuple[str, ...]
    hidden: frozenset[str]
    own_counters: bool
    without: frozenset[str]
    most_rows: int

    def rows(self, batch: Batch, *, as_held_out: bool = False) -> Rows:
        unused = WORK_COLUMNS if "physics" in self.without else frozenset()
        return batch.table.rows(batch.at, unused | self.hidden if as_held_out else unused)

    def sample(self, share: float = 1.0) -> Batch:
        return self.known.batch(self.known.sample(int(share * self.most_rows)))

    def logs(self, batch: Batch) -> np.ndarray:
        """The log times of training rows."""
        return np.log(self.known.times[batch.at])

    @cached_property
    def physics(self) -> Physics:
        """The base, fitted with all that training rows show."""
        return self._fitted(as_held_out=False)

    @cached_property
    def held_out_physics(self) -> Physics:
        """The base, fitted with only what held-out rows will show."""
        return self._fitted(as_held_out=True) if self.hidden & WORK_COLUMNS else self.physics

    def _fitted(self, as_held_out: bool) -> Physics:
        batch = self.sample(_PHYSICS_SHARE)
        rows, times = self.rows(batch, as_held_out=as_held_out), self.known.times[batch.at]
        return Physics().fit(rows, times, batch.kernel, len(self.known.kernels))


@dataclass
class Guess:
    """A route's answer for some rows, in log seconds.

    ``trend``, ``trees``, ``local`` and ``bandwidth`` correct ``base``. ``doubt`` is the size of error to expect.
    ``shares`` are those of the physical causes, and ``explicable`` is the most seconds that they can account for.
    """

    base: np.ndarray
    trend: np.ndarray
    trees: np.ndarray
    doubt: np.ndarray
    shares: np.ndarray
    explicable: np.ndarray
    local: "np.ndarray | float" = 0.0
    bandwidth: "np.ndarray | float" = 0.0

    def usual(self, weights: tuple[float, float]) -> np.ndarray:
        """The log time with these weights on ``trend`` and ``trees``."""
        return self.base + weights[0] * self.trend + weights[1] * self.trees + self.local
