"""The hybrid's view of the table: each row's work, GPU rates and sizes, and the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import COUNTERS, WORKLOAD
from evalkit.hardware.occupancy import WARP, resident_blocks
from evalkit.hardware.peaks import FLOPS_PER_FMA, HZ_PER_MHZ
from evalkit.hardware.roofline import BYTES_PER_MIB
from evalkit.models.hybrid import physics

WORK_COLUMNS = ("flops", "bytes", *COUNTERS)
_AMOUNTS = (
    *("flops", "bytes", "counted_flops", "counted_bytes"),
    *("warp_instructions", "thread_instructions", "issued_instructions"),
)

# Defaults for a user's GPU that has only a bandwidth and a peak.
_USUAL_CLOCK_MHZ = 1500
_USUAL_LANES = 128
_USUAL_L2_MIB = 1
_ISSUE_WIDTHS = (2, 4)  # the fewest and the most warps that an SM issues in a cycle


def gpu_rates(X: pd.DataFrame) -> pd.DataFrame:
    """Return each row's GPU specifications in SI units, with defaults for the optional ones.

    ``peak`` is NaN where the GPU has no rating for the row's precision.
    """
    clock = _rating(X, "clock_mhz").fillna(_USUAL_CLOCK_MHZ) * HZ_PER_MHZ
    lanes = _rating(X, "fp32_lanes_per_sm").fillna(_USUAL_LANES)
    peak_fp32 = _rating(X, "peak_fp32_flops").fillna(_rating(X, "peak_flops"))
    sms = np.ceil(peak_fp32 / (FLOPS_PER_FMA * lanes * clock))
    without_arithmetic = peak_fp32.mask(column(X, "flops") > 0)
    return pd.DataFrame(
        {
            "sms": _rating(X, "sm_count").fillna(sms),
            "clock": clock,
            "issue_width": (lanes / WARP).clip(*_ISSUE_WIDTHS),
            "bandwidth": _rating(X, "bandwidth_bytes_s"),
            "l2": _rating(X, "l2_mib").fillna(_USUAL_L2_MIB) * BYTES_PER_MIB,
            "peak": _rating(X, "peak_flops").fillna(without_arithmetic),
            "peak_fp32": peak_fp32,
            "peak_fp64": _rating(X, "peak_fp64_flops"),
            "watts": _rating(X, "tdp_w"),
            "year": _rating(X, "year"),
        }
    )


def is_specified(X: pd.DataFrame) -> np.ndarray:
    """Tell for each row whether its GPU has a bandwidth, and a peak for the row's precision."""
    return gpu_rates(X)[["bandwidth", "peak", "peak_fp32"]].notna().all(axis=1).to_numpy()


def work_counts(X: pd.DataFrame) -> pd.DataFrame:
    """Return each row's FLOPs, bytes, instructions and launch shape, with NaN where unknown."""
    instructions = (
        _count(X, "warp_instructions")
        .fillna(_count(X, "thread_instructions") / WARP)
        .fillna(_count(X, "issued_instructions"))
    )
    counted_bytes = _count(X, "counted_bytes")
    shared_requests = _loads_and_stores(X, "shared", "requests")
    return pd.DataFrame(
        {
            "flops": _count(X, "flops").fillna(_count(X, "counted_flops")),
            "flops_fp64": _count(X, "flops_fp64"),
            "bytes": counted_bytes.fillna(_count(X, "bytes")),
            # Bytes counted at DRAM have already missed the L2, so none is treated as cached.
            "footprint": _count(X, "bytes").mask(counted_bytes.notna(), np.inf),
            "l2_bytes": _count(X, "l2_bytes"),
            "instructions": instructions,
            "issued": _count(X, "issued_instructions").fillna(instructions),
            "loads": _count(X, "global_load_requests"),
            "global_accesses": _loads_and_stores(X, "global", "transactions"),
            "shared_accesses": _loads_and_stores(X, "shared", "transactions").fillna(
                shared_requests
            ),
            "blocks": _rating(X, "blocks"),
            "block_warps": np.ceil(_rating(X, "threads_per_block") / WARP),
            "resident_blocks": resident_blocks(X).astype(float).clip(lower=1),
        }
    )


def is_counted(X: pd.DataFrame) -> np.ndarray:
    """Tell for each row whether it has a count of FLOPs, bytes or instructions."""
    return np.any([(_count(X, name) > 0).to_numpy() for name in _AMOUNTS], axis=0)


def _count(X: pd.DataFrame, name: str, *, positive: bool = False) -> pd.Series:
    """Read a column as floats, with NaN where it is absent, negative or infinite."""
    values = X[name].to_numpy(float, na_value=np.nan) if name in X else np.full(len(X), np.nan)
    is_valid = (values > 0 if positive else values >= 0) & (values < np.inf)
    return pd.Series(np.where(is_valid, values, np.nan), X.index, copy=False)


def _rating(X: pd.DataFrame, name: str) -> pd.Series:
    """Read a column for which zero also means unknown."""
    return _count(X, name, positive=True)


def _loads_and_stores(X: pd.DataFrame, memory: str, unit: str) -> pd.Series:
    return _count(X, f"{memory}_load_{unit}") + _count(X, f"{memory}_store_{unit}").fillna(0)


LABELS = ("kernel", "config", "gpu", "operator", "precision", "architecture", "vendor")


@dataclass(frozen=True)
class RowFeatures:
    """What the hybrid derives from rows of the table. Each field has one line for each row.

    Attributes
    ----------
    labels
        The ``LABELS``, as text.
    work, gpu
        The results of ``work_counts`` and ``gpu_rates``.
    demands
        Seconds for each term of the physical base, before its factor.
    sizes
        The shape columns after arcsinh, a log scale that also accepts zero and negative values.
    """

    labels: pd.DataFrame
    work: pd.DataFrame
    gpu: pd.DataFrame
    demands: pd.DataFrame
    sizes: pd.DataFrame

    @classmethod
    def of(cls, X: pd.DataFrame, shape_columns: Sequence[str]) -> "RowFeatures":
        X = X.reset_index(drop=True)
        work = work_counts(X)
        gpu = gpu_rates(X)
        sizes = np.arcsinh(X.reindex(columns=list(shape_columns)).astype(float))
        return cls(
            labels=X.reindex(columns=list(LABELS)).astype("str"),
            work=work,
            gpu=gpu,
            demands=physics.demands(X, work, gpu),
            sizes=sizes.where(np.isfinite(sizes)),
        )

    def __len__(self) -> int:
        return len(self.labels)


def kernel_weights(kernels: pd.Series) -> np.ndarray:
    """Weight the rows so that a kernel's total weight is the square root of its row count."""
    return kernels.groupby(kernels).transform("size").to_numpy(float) ** -0.5


MOST_LEARNED_ROWS = 24_000  # so that a fit takes seconds on any table


class TrainingRows:
    """Training rows and their times, for fitting and for looking up neighbours.

    Only the first ``MOST_LEARNED_ROWS`` are fitted on. The rows are shuffled by time and seed,
    never by name, so that renaming a kernel or a GPU changes no prediction.
    """

    def __init__(
        self, X: pd.DataFrame, times: np.ndarray, shape_columns: Sequence[str], seed: int
    ) -> None:
        by_time = np.argsort(times, kind="stable")
        order = by_time[np.random.default_rng(seed).permutation(len(times))]
        # Take turns between the (kernel, GPU) pairs, so that a pair with only a few calibration
        # runs is always among the rows that are learned from.
        turns = X[["kernel", "gpu"]].take(order).groupby(["kernel", "gpu"]).cumcount()
        order = order[np.argsort(turns.to_numpy(), kind="stable")]
        self.frame = X.take(order).reset_index(drop=True)
        self.times = times[order]
        self.shape_columns = shape_columns
        self.learned = RowFeatures.of(self.frame[:MOST_LEARNED_ROWS], shape_columns)
        groups = self.frame.groupby(list(WORKLOAD), sort=False, dropna=False)
        self.workloads = workloads_of(groups.head(1))
        self.workload_codes = groups.ngroup().to_numpy()

    def __len__(self) -> int:
        return len(self.times)

    @property
    def learned_times(self) -> np.ndarray:
        return self.times[:MOST_LEARNED_ROWS]

    def has_kernel(self, X: pd.DataFrame) -> np.ndarray:
        return X["kernel"].isin(self.frame["kernel"][:MOST_LEARNED_ROWS].unique()).to_numpy()

    def has_workload(self, X: pd.DataFrame) -> np.ndarray:
        return np.asarray(self.workloads.get_indexer(workloads_of(X)) >= 0)

    def unlearned_positions(self, X: pd.DataFrame) -> np.ndarray:
        """Find the rows of the workloads in ``X`` that lie beyond ``MOST_LEARNED_ROWS``."""
        is_asked = np.isin(self.workload_codes, self.workloads.get_indexer(workloads_of(X)))
        is_asked[:MOST_LEARNED_ROWS] = False
        return np.flatnonzero(is_asked)


def workloads_of(X: pd.DataFrame) -> pd.MultiIndex:
    """Return each row's workload: its kernel and config."""
    return pd.MultiIndex.from_frame(X[list(WORKLOAD)])
