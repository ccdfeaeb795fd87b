"""Pairs of rows that hold one workload on two GPUs, for models that move a time between them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KEY, WORKLOAD
from evalkit.models.base import DATASET_COLUMN

# The specifications that the distance between two GPUs is measured in.
SPECIFICATIONS = ("sm_count", "cores", "clock_mhz", "bandwidth_bytes_s", "l2_mib", "peak_flops")
_OTHER_ARCHITECTURE = 1.0  # added to the distance
_LEAST_DISTANCE = 0.05  # keeps the weight of an identical GPU finite


@dataclass(frozen=True)
class GpuPairs:
    """Each row of ``targets``, paired with every row of ``sources`` that is its workload elsewhere.

    ``target_rows`` and ``source_rows`` hold each pair's positions in the two tables. The methods
    return one value for each pair, except ``mean``.
    """

    targets: pd.DataFrame
    sources: pd.DataFrame
    target_rows: np.ndarray
    source_rows: np.ndarray

    @classmethod
    def of(cls, targets: pd.DataFrame, sources: pd.DataFrame) -> Self:
        keys = pd.concat([targets[list(KEY)], sources[list(KEY)]], ignore_index=True)
        workloads = keys.groupby(list(WORKLOAD), sort=False, dropna=False).ngroup()
        numbered = pd.DataFrame({"workload": workloads, "gpu": pd.factorize(keys["gpu"])[0]})
        numbered = numbered.reset_index(names="row")
        n = len(targets)
        pairs = numbered[:n].merge(numbered[n:], on="workload", suffixes=("", "_source"))
        pairs = pairs[pairs["gpu"] != pairs["gpu_source"]]
        return cls(targets, sources, pairs["row"].to_numpy(), pairs["row_source"].to_numpy() - n)

    @classmethod
    def drawn(cls, rows: pd.DataFrame, most: int, seed: int) -> Self:
        """Draw at most so many pairs within a table to learn from, favouring alike GPUs.

        Where the rows have a column ``dataset``, a pair stays within one dataset.
        """
        random = np.random.default_rng(seed)
        targets = rows.take(np.sort(random.permutation(len(rows))[:most]))
        pairs = cls.of(targets, rows)
        if DATASET_COLUMN in rows:
            names = pd.concat([targets[DATASET_COLUMN], rows[DATASET_COLUMN]])
            codes, _ = pd.factorize(names)
            pairs = pairs._only(codes[pairs.target_rows] == codes[len(targets) + pairs.source_rows])
        if len(pairs) <= most:
            return pairs
        chances = np.sqrt(pairs.weights())
        chosen = random.choice(len(pairs), most, replace=False, p=chances / chances.sum())
        return pairs._only(np.sort(chosen))

    def _only(self, chosen: np.ndarray) -> Self:
        return replace(
            self, target_rows=self.target_rows[chosen], source_rows=self.source_rows[chosen]
        )

    def __len__(self) -> int:
        return len(self.target_rows)

    def target(self, name: str) -> np.ndarray:
        """Return a numeric column of the target rows."""
        return column(self.targets, name).to_numpy(float)[self.target_rows]

    def source(self, name: str) -> np.ndarray:
        """Return a numeric column of the source rows."""
        return column(self.sources, name).to_numpy(float)[self.source_rows]

    def slowdown(self, specification: str) -> np.ndarray:
        """Return the source's specification over the target's, or 1 if either is unknown or 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = self.source(specification) / self.target(specification)
        return np.where(np.isfinite(ratio) & (ratio > 0), ratio, 1.0)

    def same_architecture(self) -> np.ndarray:
        """Tell whether the two GPUs are known to have the same architecture."""
        names = [column(rows, "architecture") for rows in (self.targets, self.sources)]
        codes, _ = pd.factorize(pd.concat([part.astype("str") for part in names]))
        of_target = codes[self.target_rows]
        return (of_target == codes[len(self.targets) + self.source_rows]) & (of_target >= 0)

    def distance(self) -> np.ndarray:
        """Sum the squared log ratios of ``SPECIFICATIONS``, and add 1 across architectures."""
        squares = np.sum([np.log(self.slowdown(name)) ** 2 for name in SPECIFICATIONS], axis=0)
        return squares + _OTHER_ARCHITECTURE * ~self.same_architecture()

    def weights(self) -> np.ndarray:
        """Weigh each pair by how alike its two GPUs are."""
        return 1 / (_LEAST_DISTANCE + self.distance())

    def mean(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Average the pairs' values for each target row. A row that has no pair gets NaN."""
        weights = self.weights() if weights is None else weights
        totals = np.bincount(self.target_rows, weights * values, len(self.targets))
        with np.errstate(invalid="ignore"):
            return totals / np.bincount(self.target_rows, weights, len(self.targets))
