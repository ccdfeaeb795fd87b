"""The cache-aware model of Pöppl and Herz. Its equations are in ``poppl_costs.py``."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable, listing
from evalkit._support.frames import column
from evalkit.hardware.device_file import Costs
from evalkit.hardware.occupancy import WARP
from evalkit.hardware.source_counts import CLASSES, OPERATIONS, SOURCE_COUNTS
from evalkit.models.base import Times
from evalkit.models.counters import SECTOR_BYTES, WORD_BYTES, shared_requests
from evalkit.models.equations import AnalyticalModel, Terms
from evalkit.models.poppl_costs import BIBTEX, fit_costs, seconds_by_class

COUNTERS = (
    "fp32_instructions",
    "integer_instructions",
    "global_load_requests",
    "global_store_requests",
    "shared_load_requests",
    "shared_store_requests",
    "l2_read_bytes",
    "l2_write_bytes",
    "dram_read_bytes",
)
_FROM_DRAM = ("continuous_read", "complex_read", "continuous_write", "complex_write")


def counts_from_counters(work: pd.DataFrame) -> pd.DataFrame:
    """Count each class for one thread, classing accesses by the traffic that they caused.

    A scattered access moves a whole sector through the L2, and a coalesced one only its element.
    Reads that never reach the L2 are constant, those that reach DRAM are continuous, and the others
    are interval reads.
    """
    reads = WARP * work["global_load_requests"]
    writes = WARP * work["global_store_requests"]
    complex_read = _scattered(reads, work["l2_read_bytes"])
    complex_write = _scattered(writes, work["l2_write_bytes"])
    constant = (reads - work["l2_read_bytes"] / WORD_BYTES).clip(lower=0)
    coalesced = reads - complex_read - constant
    continuous = np.minimum(coalesced, work["dram_read_bytes"] / WORD_BYTES)
    totals = {
        "float": work["fp32_instructions"] + column(work, "fp64_instructions").fillna(0),
        "integer": work["integer_instructions"],
        "local": WARP * shared_requests(work),
        "constant_read": constant,
        "interval_read": coalesced - continuous,
        "continuous_read": continuous,
        "complex_read": complex_read,
        "continuous_write": writes - complex_write,
        "complex_write": complex_write,
    }
    return pd.DataFrame(totals).div(work["threads"], axis=0)


def _scattered(accesses: pd.Series, l2_bytes: pd.Series) -> pd.Series:
    """Infer from the L2 traffic how many of the accesses moved a whole sector."""
    excess = (l2_bytes - WORD_BYTES * accesses).clip(lower=0)
    return np.minimum(excess / (SECTOR_BYTES - WORD_BYTES), accesses)


class CacheAware(AnalyticalModel):
    """A fitted cost per class of operation and of cached or DRAM access (Pöppl and Herz, 2015).

    The equations are those of the authors' code and Pöppl's thesis; the paper itself was not read.
    Choices made here: the costs are fitted together on each GPU's training rows, not one
    microbenchmark at a time; writes, loops, barriers, logic, roots and special functions have costs
    too; and without counts from source, the classes are inferred from counters.

    A GPU with no training row takes costs fitted to all the others, scaled by its arithmetic rate
    and bandwidth. A cached read that no training row has is charged as the next slower class. A row
    with any other unseen class gets no prediction.
    """

    needs = ("threads", "threads_per_block")
    fidelity = "in the style of"
    fitted = "a cost per class and a work-group factor, per GPU"
    bibtex = BIBTEX
    requires_fit = True

    def classes(self, counts: pd.DataFrame) -> pd.DataFrame:
        """Merge any classes that this model does not tell apart."""
        return counts

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.from_source_ = all(column(X, name).count() for name in SOURCE_COUNTS)
        lacking = [name for name in COUNTERS if name not in X or name in self.context.hidden]
        if lacking and not self.from_source_:
            raise NotApplicable(
                f"needs the counts of `evalkit opencl measure`, or else {listing(lacking)}, which "
                "held-out rows lack"
            )
        counts = self._counts(X)
        items = X["threads"].to_numpy(float)
        group = X["threads_per_block"].to_numpy(float)
        times = np.asarray(y, float)
        usable = np.isfinite(counts.to_numpy(float).sum(axis=1) + items + group)
        if not usable.any():
            raise NotApplicable("no training row has all of the counts")

        def costs_of(counts: pd.DataFrame, rows: np.ndarray, shapes: bool) -> Costs:
            return fit_costs(counts[rows], items[rows], group[rows], times[rows], shapes=shapes)

        self.costs_ = {
            gpu: costs_of(counts, usable & (X["gpu"] == gpu).to_numpy(), self.from_source_)
            for gpu in X.loc[usable, "gpu"].unique()
        }
        scaled = _per_rate(counts, X)
        rated = usable & scaled.notna().all(axis=1).to_numpy()
        self.pooled_ = costs_of(scaled, rated, shapes=False) if rated.any() else None
        return self

    def terms(self, work: pd.DataFrame) -> Terms:
        counts = self._counts(work)
        items = work["threads"].to_numpy(float)
        group = work["threads_per_block"].to_numpy(float)
        classes = ["launch", "base", *counts]
        seconds = np.full((len(work), len(classes)), np.nan)
        for gpu, rows in work.groupby("gpu").indices.items():
            own = counts.iloc[rows]
            if gpu in self.costs_:
                seconds[rows] = seconds_by_class(self.costs_[gpu], own, items[rows], group[rows])
            elif self.pooled_ is not None:
                scaled = _per_rate(own, work.iloc[rows])
                seconds[rows] = seconds_by_class(self.pooled_, scaled, items[rows], group[rows])
        if len(work) and np.isnan(seconds).any(axis=1).all():
            raise NotApplicable(
                "each held-out row lacks a count, or has a class or a GPU with no fitted cost"
            )
        return Terms(by_cause(pd.DataFrame(seconds, work.index, classes)))

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        rows = [
            {"gpu": gpu, "class": name} | cost.model_dump()
            for gpu, costs in self.costs_.items()
            for name, cost in ({"base": costs.base} | costs.classes).items()
        ]
        return {"costs": pd.DataFrame(rows)}

    def _counts(self, work: pd.DataFrame) -> pd.DataFrame:
        if self.from_source_:
            return self.classes(work[list(SOURCE_COUNTS)].set_axis(list(CLASSES), axis=1))
        return self.classes(counts_from_counters(work))


def by_cause(seconds: pd.DataFrame) -> pd.DataFrame:
    """Group seconds by cause: all operations as ``compute``, and the empty kernel as ``launch``."""
    empty = ["launch", "base"]
    operations = [name for name in seconds if name in (*OPERATIONS, "float", "integer")]
    causes = seconds.drop(columns=[*empty, *operations])
    causes.insert(0, "launch", seconds[empty].sum(axis=1, skipna=False))
    causes.insert(1, "compute", seconds[operations].sum(axis=1, skipna=False))
    return causes


def _per_rate(counts: pd.DataFrame, work: pd.DataFrame) -> pd.DataFrame:
    """Divide counts by the GPU's bandwidth or peak, so that one set of costs fits any GPU."""
    bandwidth = column(work, "bandwidth_bytes_s")
    peak = column(work, "peak_fp32_flops")
    return pd.DataFrame(
        {name: counts[name] / (bandwidth if name in _FROM_DRAM else peak) for name in counts}
    )


MODEL = CacheAware
