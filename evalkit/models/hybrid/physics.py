"""The physical model: a launch, then a soft maximum of the time that each part of the GPU needs.

    time = launch + (compute^p + power^p + dram^p + l2^p + shared^p + latency^p)^(1/p)

Each part is a sum of terms, and each term has one positive factor. No term falls as the work grows,
or rises as a specification improves, so the same holds for the time whatever factors are fitted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit.hardware.roofline import CACHED_L2_SIZES, WINOGRAD_SAVING
from evalkit.models.hybrid.regression import grouped_ridge
from evalkit.models.hybrid.rows import Columns, RowFeatures

CAUSES = ("launch", "compute", "dram", "l2", "shared", "latency")
_PARTS = (*CAUSES, "power")  # all but the first overlap. Power is reported as compute
SHARPNESS = 2.3  # p above: 1 adds the parts, and infinity takes the largest


class Term(NamedTuple):
    """A term's part, its usual factor, and how firmly a fit holds that factor to its start."""

    part: str
    usual: float
    firmness: float = 1.0


# A firm term differs from another only in how it changes between GPUs. A table has few GPUs, so a
# loose fit of it would follow their quirks, and be far out on the next GPU.
_FIRM = 30.0
TERMS = {
    "floor": Term("launch", 3.0, 0.1),  # microseconds
    "ramp": Term("launch", 0.3),
    "main_loop": Term("launch", 40.0),  # cycles
    "cold_loop": Term("launch", 40.0),  # more cycles, where the operands come from DRAM
    "helper_kernels": Term("launch", 1.0),
    "arithmetic": Term("compute", 1.1),
    "padding": Term("compute", 0.3, _FIRM),
    "issue": Term("compute", 1.0),
    "addressing": Term("compute", 1.0, _FIRM),  # SM cycles for each element of a strided operand
    "energy": Term("power", 0.7, _FIRM),
    "traffic": Term("dram", 0.45),
    "misses": Term("dram", 0.7),
    "l2_traffic": Term("l2", 0.7, _FIRM),
    "epilogue": Term("l2", 0.02),  # SM cycles for each result of a product
    "shared_traffic": Term("shared", 1.0),
    "global_traffic": Term("shared", 0.3),
    "instruction_latency": Term("latency", 8.0),  # cycles
    "load_latency": Term("latency", 200.0),
    "shared_latency": Term("latency", 20.0),
}
_USUAL_LOGS = np.log([term.usual for term in TERMS.values()])
_FIRMNESS = np.array([term.firmness for term in TERMS.values()])
_IN_PART = np.array([[term.part == part for part in _PARTS] for term in TERMS.values()], float)

_MICROSECOND = 1e-6
_USUAL_CLOCK_HZ = 1.5e9
_L2_BYTES_PER_SM_CYCLE = 32
_L2_CLIFF = 4  # how steeply reuse between launches falls as the data outgrows the L2
_PADDING_FLOPS_PER_ELEMENT = 128  # an operand's element meets at least one tile of 64 others

# A GPU lowers its clock to stay within its power limit. The energies are for a GPU of 2022.
_ENERGY_YEAR = 2022
_ENERGY_HALVES_IN_YEARS = 5
_JOULES_PER_FP32_FLOP = 6e-12
_JOULES_PER_TENSOR_FLOP_BYTE = 0.5e-12  # for each byte of an element


def demands(work: Columns, gpu: Columns) -> np.ndarray:
    """Compute each row's seconds for each of ``TERMS``, before the factors apply.

    A term whose counts are missing is zero.
    """
    blocks_per_sm = np.ceil(work["blocks"] / gpu["sms"])
    imbalance = np.nan_to_num(blocks_per_sm * gpu["sms"] / work["blocks"], nan=1.0)
    sm_cycle = imbalance / gpu["cycles"]
    waves = np.ceil(blocks_per_sm / work["resident_blocks"])
    warp_cycle = waves / (work["blocks"] * work["block_warps"] * gpu["clock"])

    arithmetic = imbalance * np.fmax(
        work["flops"] / gpu["peak"], work["flops_fp64"] / gpu["peak_fp64"]
    )
    traffic = work["bytes"] / gpu["bandwidth"]
    elements = work["is_product"] * work["bytes"] / work["element_bytes"]
    l2_bytes = np.where(np.isnan(work["l2_bytes"]), work["bytes"], work["l2_bytes"])
    missed = 1 - share_in_l2(work, gpu)
    # A long sum is split between blocks, so its latency grows more slowly than its length.
    main_loop = np.sqrt(work["reduction"]) / gpu["clock"]
    seconds = {
        "floor": _MICROSECOND * np.sqrt(_USUAL_CLOCK_HZ / gpu["clock"]),
        "ramp": np.sqrt(_MICROSECOND * np.fmax(arithmetic, traffic)),
        "main_loop": main_loop,
        "cold_loop": main_loop * missed,
        "helper_kernels": _MICROSECOND * work["helper_kernels"],
        "arithmetic": arithmetic,
        "padding": _PADDING_FLOPS_PER_ELEMENT * elements / gpu["peak"],
        "issue": work["issued"] / gpu["issue_width"] * sm_cycle,
        "addressing": work["strided_elements"] * sm_cycle,
        "energy": work["flops"] * _joules_per_flop(work, gpu) / gpu["watts"],
        "traffic": traffic,
        "misses": traffic * missed,
        "l2_traffic": l2_bytes / _L2_BYTES_PER_SM_CYCLE * sm_cycle,
        "epilogue": work["results"] * sm_cycle,
        "shared_traffic": work["shared_accesses"] * sm_cycle,
        "global_traffic": work["global_accesses"] * sm_cycle,
        "instruction_latency": work["instructions"] * warp_cycle,
        "load_latency": work["loads"] * warp_cycle,
        "shared_latency": work["shared_accesses"] * warp_cycle,
    }
    return np.nan_to_num(np.column_stack([seconds[name] for name in TERMS]))


def share_in_l2(work: Columns, gpu: Columns) -> np.ndarray:
    """Estimate the share of the data that stays in the L2 cache from one launch to the next."""
    return np.nan_to_num(1 / (1 + (work["footprint"] / gpu["l2"]) ** _L2_CLIFF))


def _joules_per_flop(work: Columns, gpu: Columns) -> np.ndarray:
    width = work["element_bytes"]
    joules = np.where(
        work["on_tensor_cores"] > 0, width * _JOULES_PER_TENSOR_FLOP_BYTE, _JOULES_PER_FP32_FLOP
    )
    return np.asarray(joules * 2 ** ((_ENERGY_YEAR - gpu["year"]) / _ENERGY_HALVES_IN_YEARS))


class Estimate(NamedTuple):
    """Each row's time in seconds, and the share of that time that each of ``TERMS`` accounts for.

    A term's share is also the derivative of the log time by the log of the term's factor.
    """

    seconds: np.ndarray
    term_shares: np.ndarray

    @property
    def floor_share(self) -> np.ndarray:
        return self.term_shares[:, list(TERMS).index("floor")]

    @property
    def cause_shares(self) -> np.ndarray:
        shares = self.term_shares @ _IN_PART
        shares[:, CAUSES.index("compute")] += shares[:, -1]
        return np.asarray(shares[:, :-1])


def combine(demanded: np.ndarray, log_factors: np.ndarray = _USUAL_LOGS) -> Estimate:
    """Multiply the ``demands`` by their factors, and combine them into a time."""
    terms = demanded * np.exp(log_factors)
    parts = terms @ _IN_PART
    busy = (parts[:, 1:] ** SHARPNESS).sum(axis=1) ** (1 / SHARPNESS)
    seconds = parts[:, 0] + busy
    exposed = (parts / np.where(busy > 0, busy, 1)[:, None]) ** (SHARPNESS - 1)
    exposed[:, 0] = 1
    return Estimate(seconds, terms * (exposed @ _IN_PART.T) / seconds[:, None])


_PENALTY = 0.03  # on the square of a log factor, where a kernel's rows weigh 1 in all
_SMALL_ERROR = 0.02  # the loss is quadratic for errors in log time below this, and linear above
_STEPS = 8
_LONGEST_STEP = 1.0  # in a log factor
_FIXED = 1e6  # a penalty that leaves the shared factors as they are


@dataclass(frozen=True)
class Factors:
    """The log of each term's factor: ``shared`` by all rows, plus that of each group of a row.

    ``by_label`` maps a label, such as ``operator``, to a table with a row for each of its values.
    """

    shared: np.ndarray = field(default_factory=_USUAL_LOGS.copy)
    by_label: Mapping[str, pd.DataFrame] = field(default_factory=dict)

    def estimate(self, rows: RowFeatures) -> Estimate:
        return combine(demands(rows.work, rows.gpu), self.logs(rows))

    def fitted(
        self,
        label: str,
        rows: RowFeatures,
        times: np.ndarray,
        weights: np.ndarray,
        *,
        refit_shared: bool = False,
        held_part: str | None = None,
    ) -> "Factors":
        """Add factors for each value of ``label``, by Gauss-Newton steps under a robust loss.

        The terms of ``held_part`` keep the factors that they have.
        """
        if not len(rows):
            return self
        demanded = demands(rows.work, rows.gpu)
        is_free = np.array([term.part != held_part for term in TERMS.values()])
        used = is_free & demanded.any(axis=0)
        start = self.logs(rows)
        groups, names = pd.factorize(rows.labels[label].fillna(""))
        penalties = _PENALTY * _FIRMNESS[used]
        shared_penalties = penalties * (1 if refit_shared else _FIXED)
        shared = np.zeros(len(TERMS))
        own = np.zeros((len(names), len(TERMS)))
        for _ in range(_STEPS):
            changes = shared + own[groups]
            estimate = combine(demanded, start + changes)
            errors = np.log(times / estimate.seconds)
            best_shared, best_own = grouped_ridge(
                estimate.term_shares[:, used],
                errors + (estimate.term_shares * changes).sum(axis=1),
                weights / np.hypot(errors, _SMALL_ERROR),
                groups,
                shared_penalties,
                penalties,
            )
            shared[used] += (best_shared - shared[used]).clip(-_LONGEST_STEP, _LONGEST_STEP)
            own[:, used] += (best_own - own[:, used]).clip(-_LONGEST_STEP, _LONGEST_STEP)
        table = pd.DataFrame(own, names, list(TERMS))
        return Factors(self.shared + shared, {**self.by_label, label: table})

    def table(self) -> pd.DataFrame:
        """List the shared factors, and each group's multiplier on them."""
        shared = pd.DataFrame([self.shared], [""], list(TERMS))
        logs = pd.concat({"shared": shared, **self.by_label}, names=["grouping", "group"])
        return np.exp(logs).reset_index()

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> "Factors":
        logs = np.log(table.set_index(["grouping", "group"])[list(TERMS)])
        groups = {name: part.droplevel(0) for name, part in logs.groupby("grouping")}
        return cls(groups.pop("shared").to_numpy()[0], groups)

    def logs(self, rows: RowFeatures) -> np.ndarray:
        logs = np.tile(self.shared, (len(rows), 1))
        for label, table in self.by_label.items():
            logs += table.reindex(rows.labels[label].fillna(""), fill_value=0.0).to_numpy()
        return logs


_BEST_SHARE = 0.95  # the largest share of the roofline that a well-tuned kernel reaches


def least_seconds(rows: RowFeatures) -> np.ndarray:
    """Compute the roofline that no prediction may beat, or 0 for a row with no work.

    A convolution may use Winograd's algorithm. A repeated launch may find data of up to twice the
    L2's size there, and none of data of three times that size.
    """
    work = rows.work
    gpu = rows.gpu
    saving = np.where(rows.labels["operator"] == "convolution", WINOGRAD_SAVING, 1)
    from_dram = np.clip(work["footprint"] / gpu["l2"] - CACHED_L2_SIZES, 0, 1)
    compute = work["flops"] / saving / gpu["peak"]
    dram = from_dram * work["bytes"] / gpu["bandwidth"]
    return np.asarray(np.nan_to_num(np.fmax(compute, dram)) / _BEST_SHARE)
