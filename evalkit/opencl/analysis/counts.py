"""Counting operations, and classifying memory accesses by the addresses that they reach."""

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from evalkit.opencl.analysis.values import Memory, Value
from evalkit.opencl.analysis.work_items import WorkItems

SECTOR = 32  # bytes. Neighbours this far apart share no memory transaction
WORD = 4  # bytes
_NEGLIGIBLE = 1e-12  # a count that is only rounding error


@dataclass
class AccessSite:
    """The statistics of one read or write in the source.

    ``first`` is how often a work item accesses a new address here, on average, and ``repeated`` how
    often it repeats one. The bytes reached run from ``low`` to ``high``. ``neighbours`` counts the
    pairs of adjacent work items seen, and ``apart`` those whose addresses differ by a sector or
    more.
    """

    place: str
    memory: Memory
    write: bool
    size: int
    certain: bool
    first: float = 0.0
    repeated: float = 0.0
    unknown: bool = False
    atomic: bool = False
    low: float = math.inf
    high: float = -math.inf
    neighbours: int = 0
    apart: int = 0
    rises: bool = False
    falls: bool = False

    @property
    def verb(self) -> str:
        return "write" if self.write else "read"

    def pattern(self, cache_bytes: float) -> str:
        """Classify the access by the patterns of Pöppl and Herz, tested in their order."""
        if self.memory.space == "local":
            return "local"
        cached = self.high - self.low <= cache_bytes and not self.write
        strided = 2 * self.apart > self.neighbours
        wraps_round_a_small_table = cached and self.rises and self.falls
        if self.unknown or self.atomic or (strided and not wraps_round_a_small_table):
            return "complex"
        if cached:
            return "constant" if self.high - self.low <= self.size else "interval"
        return "continuous"

    def counts(self, cache_bytes: float) -> dict[str, float]:
        """Return the number of four-byte words accessed, by class.

        A repeated continuous read counts as an identical read, and a repeated complex read is free.
        """
        pattern = self.pattern(cache_bytes)
        words = max(self.size / WORD, 1)
        name = pattern if pattern == "local" else f"{pattern}_{self.verb}"
        counts = {name: self.first}
        if name == "continuous_read":
            counts["identical_read"] = self.repeated
        elif name != "complex_read":
            counts[name] += self.repeated
        return {name: words * count for name, count in counts.items() if count > _NEGLIGIBLE}


class Counts:
    """The running counts. Only the work items in ``active`` are counted, each with its weight."""

    def __init__(self, items: WorkItems) -> None:
        self.adjacent = items.adjacent
        self.in_a_row = items.in_a_row
        self.operations: dict[str, float] = defaultdict(float)
        self.sites: dict[Hashable, AccessSite] = {}
        self._keys: dict[Hashable, int] = {}
        self._done_by: dict[int, np.ndarray] = {}
        self.new_key = itertools.count().__next__
        self.weights = items.weights
        self.diverged = False
        self.activate(np.ones(len(items.weights), bool))

    def activate(self, active: np.ndarray) -> None:
        self.active = active
        self.share = float(self.weights @ active)
        self.diverged = self.diverged or bool(self.share and not active.all())

    def key(self, *operation: Hashable) -> int:
        """Return a number that is the same for the same operation on the same values.

        This is value numbering: like a compiler, the analysis counts a common subexpression once.
        """
        if operation not in self._keys:
            self._keys[operation] = self.new_key()
        return self._keys[operation]

    def count(self, classes: dict[str, int], key: int | None = None, times: int = 1) -> None:
        """Count operations. With a ``key``, only for work items that have not done them yet."""
        share = self.share if key is None else self._share_doing_first(key)
        for name, count in classes.items():
            self.operations[name] += share * count * times

    def access(self, site: AccessSite, address: Value, key: int) -> None:
        first = self._share_doing_first(key)
        site.first += first
        site.repeated += self.share - first
        if address.data is None:
            site.unknown = True
        elif first or site.low > site.high:
            reached = address.data[self.active] if address.data.ndim else address.data
            site.low = min(site.low, int(reached.min()))
            site.high = max(site.high, int(reached.max()) + site.size)
            if address.data.ndim and site.memory.space != "local":
                both = self.active[1:] & self.active[:-1]
                steps = np.diff(address.data)[self.adjacent & both]
                site.neighbours += len(steps)
                site.apart += int((np.abs(steps) >= max(SECTOR, site.size + 1)).sum())
                along = np.diff(address.data)[self.in_a_row & both]
                site.rises |= bool((along > 0).any())
                site.falls |= bool((along < 0).any())

    def _share_doing_first(self, key: int) -> float:
        before = self._done_by.get(key)
        if before is self.active:
            return 0.0
        if before is None:
            self._done_by[key] = self.active
            return self.share
        new = self.active & ~before
        if new.any():
            self._done_by[key] = self.active | before
        return float(self.weights @ new)
