"""What the hybrid reads from the table: each row's work, its GPU's rates and its sizes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import COUNTERS, KEY
from evalkit.data.steps import IN_STEP
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.hardware.occupancy import WARP, resident_blocks
from evalkit.hardware.peaks import DEFAULT_PRECISION, FLOPS_PER_FMA, HZ_PER_MHZ
from evalkit.hardware.precisions import PRECISIONS
from evalkit.hardware.roofline import BYTES_PER_MIB
from evalkit.models.tiles import TILED_OPERATORS
from evalkit.operators.attention import mla_as_attention, window
from evalkit.operators.matmul import convolution_as_gemm
from evalkit.operators.operator import ELEMENT_BYTES
from evalkit.operators.shapes import operators_in, shapes_of

Columns: TypeAlias = dict[str, np.ndarray]

WORK_COLUMNS = ("flops", "bytes", *COUNTERS)
TENSOR_PRECISIONS = [name for name, precision in PRECISIONS.items() if precision.at_rated_clock]

# Defaults for a user's GPU that has only a bandwidth and a peak.
_USUAL_CLOCK_MHZ = 1500
_USUAL_LANES = 128
_USUAL_L2_MIB = 1
_ISSUE_WIDTHS = (2, 4)  # the fewest and the most warps that an SM issues in a cycle


@dataclass(frozen=True)
class RowFeatures:
    """Rows of the table as the hybrid sees them. Each field has one entry for each row.

    Attributes
    ----------
    labels
        The ``kernel``, ``config``, ``gpu``, ``architecture``, ``vendor``, ``operator`` and
        ``operator_and_width``, as text.
    work, gpu
        Counts of work, with NaN where unknown, and the GPU's specifications in SI units.
    sizes
        The size columns after arcsinh, a log scale that also accepts zero and negative values.
    """

    labels: pd.DataFrame
    work: Columns
    gpu: Columns
    sizes: np.ndarray

    @classmethod
    def of(cls, X: pd.DataFrame, size_columns: Sequence[str] = ()) -> "RowFeatures":
        X = X.reset_index(drop=True)
        labels = X.reindex(columns=[*KEY, "architecture", "vendor", "operator"]).astype("str")
        precision = column(X, "precision").astype("str").fillna(DEFAULT_PRECISION)
        element_bytes = precision.map(ELEMENT_BYTES).fillna(ELEMENT_BYTES[DEFAULT_PRECISION])
        # Tensor cores do nothing but matrix products, so work at their precisions is taken as one.
        is_bare_product = labels["operator"].isna() & precision.isin(TENSOR_PRECISIONS)
        labels["operator"] = labels["operator"].mask(is_bare_product, "gemm")
        width = element_bytes.map(" {:.1f} B".format).astype("str")
        labels["operator_and_width"] = labels["operator"] + width
        # A GPU of no known architecture shares it with no other.
        labels["architecture"] = labels["architecture"].fillna("of " + labels["gpu"])

        work = _work_counts(X)
        work["element_bytes"] = element_bytes.to_numpy(float)
        work["on_tensor_cores"] = precision.isin(TENSOR_PRECISIONS).to_numpy(float)
        work["is_product"] = labels["operator"].isin(TILED_OPERATORS).to_numpy(float)
        sizes = np.arcsinh(X.reindex(columns=list(size_columns)).to_numpy(float, na_value=np.nan))
        return cls(labels, work, gpu_rates(X), np.where(np.isfinite(sizes), sizes, np.nan))

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, at: np.ndarray | slice) -> "RowFeatures":
        labels = self.labels.iloc[at].reset_index(drop=True)
        return RowFeatures(labels, take(self.work, at), take(self.gpu, at), self.sizes[at])

    @property
    def is_counted(self) -> np.ndarray:
        """Whether each row has a count of FLOPs, bytes or instructions."""
        return np.any([self.work[name] > 0 for name in ("flops", "bytes", "issued")], axis=0)

    @property
    def has_shape(self) -> np.ndarray:
        """Whether each row is an operator with its dimensions, and not bare work."""
        is_bare_product = (self.work["is_product"] > 0) & np.isnan(self.work["reduction"])
        return np.asarray(self.labels["operator"].notna().to_numpy() & ~is_bare_product)


def take(columns: Columns, at: np.ndarray | slice) -> Columns:
    """Select the same rows of every column."""
    return {name: values[at] for name, values in columns.items()}


def gpu_rates(X: pd.DataFrame) -> Columns:
    """Return each row's GPU specifications in SI units, with defaults for the optional ones.

    ``peak`` is NaN where the GPU has no rating for the row's precision.
    """
    clock = _first(_rating(X, "clock_mhz"), _USUAL_CLOCK_MHZ) * HZ_PER_MHZ
    lanes = _first(_rating(X, "fp32_lanes_per_sm"), _USUAL_LANES)
    peak_fp32 = _first(_rating(X, "peak_fp32_flops"), _rating(X, "peak_flops"))
    sms = _first(_rating(X, "sm_count"), np.ceil(peak_fp32 / (FLOPS_PER_FMA * lanes * clock)))
    without_arithmetic = np.where(_count(X, "flops") > 0, np.nan, peak_fp32)
    return {
        "sms": sms,
        "clock": clock,
        "cycles": sms * clock,
        "issue_width": np.clip(lanes / WARP, *_ISSUE_WIDTHS),
        "bandwidth": _rating(X, "bandwidth_bytes_s"),
        "l2": _first(_rating(X, "l2_mib"), _USUAL_L2_MIB) * BYTES_PER_MIB,
        "peak": _first(_rating(X, "peak_flops"), without_arithmetic),
        "peak_fp32": peak_fp32,
        "peak_fp64": _rating(X, "peak_fp64_flops"),
        "watts": _rating(X, "tdp_w"),
        "year": _first(_years_of_architectures(X), _rating(X, "year")),
    }


def _years_of_architectures(X: pd.DataFrame) -> np.ndarray:
    """Date each GPU by the first of its architecture, since a later card has the same circuits."""
    first_years = built_in_catalogue().table.groupby("architecture")["year"].min()
    return first_years.reindex(column(X, "architecture").astype("str")).to_numpy(float)


def is_specified(X: pd.DataFrame) -> np.ndarray:
    """Tell for each row whether its GPU has a bandwidth, and a peak for the row's precision."""
    gpu = gpu_rates(X)
    return np.isfinite(gpu["bandwidth"] + gpu["peak"] + gpu["peak_fp32"])


def general_speed(gpu: Columns) -> np.ndarray:
    """Return the speed of work whose limit is unknown: the root of SM cycles times bandwidth."""
    return np.sqrt(gpu["cycles"] * gpu["bandwidth"])


def cell_weights(labels: pd.DataFrame) -> np.ndarray:
    """Weight the rows so that a kernel counts as one observation at most, over all its GPUs.

    The errors of one kernel on one GPU are nearly the same at every size, so more rows are little
    more evidence.
    """
    enough_rows = 20
    rows = labels.groupby(["kernel", "gpu"], dropna=False)["gpu"].transform("size").to_numpy(float)
    return 1 / np.maximum(rows, enough_rows) / max(labels["gpu"].nunique(), 1)


def _work_counts(X: pd.DataFrame) -> Columns:
    instructions = _first(
        _count(X, "warp_instructions"),
        _count(X, "thread_instructions") / WARP,
        _count(X, "issued_instructions"),
    )
    counted_bytes = _count(X, "counted_bytes")
    # Bytes counted at DRAM have missed the L2 already. Within a step, other kernels evict the data.
    is_cold = np.isfinite(counted_bytes) | (_count(X, IN_STEP) > 0)
    blocks = _rating(X, "blocks")
    resident = resident_blocks(X).to_numpy(float) if np.isfinite(blocks).any() else blocks
    return {
        "flops": _first(_count(X, "flops"), _count(X, "counted_flops")),
        "flops_fp64": _count(X, "flops_fp64"),
        "bytes": _first(counted_bytes, _count(X, "bytes")),
        "footprint": np.where(is_cold, np.inf, _count(X, "bytes")),
        **_product_sizes(X),
        "helper_kernels": _count(X, "quantize_passes"),
        "strided_elements": _strided_elements(X),
        "blocks": blocks,
        "block_warps": np.ceil(_rating(X, "threads_per_block") / WARP),
        "resident_blocks": np.fmax(resident, 1),
        "l2_bytes": _count(X, "l2_bytes"),
        "instructions": instructions,
        "issued": _first(_count(X, "issued_instructions"), instructions),
        "loads": _count(X, "global_load_requests"),
        "global_accesses": _loads_and_stores(X, "global", "transactions"),
        "shared_accesses": _first(
            _loads_and_stores(X, "shared", "transactions"),
            _loads_and_stores(X, "shared", "requests"),
        ),
    }


def _product_sizes(X: pd.DataFrame) -> Columns:
    """Count a product's ``results``, and the length of the ``reduction`` behind each of them."""
    reduction = np.full(len(X), np.nan)
    results = np.full(len(X), np.nan)
    for name in set(TILED_OPERATORS).intersection(operators_in(X)):
        shape = shapes_of(X, name)
        if name in ("attention", "mla"):
            shape = mla_as_attention(shape) if name == "mla" else shape
            reduction[shape.index] = window(shape)
            sides = ["batch_size", "query_len", "num_heads", "value_head_dim"]
        elif name == "moe":
            reduction[shape.index] = shape["hidden_size"]
            sides = ["num_tokens", "topk", "intermediate_size"]
        else:
            shape = convolution_as_gemm(shape) if name == "convolution" else shape
            reduction[shape.index] = shape["k"]
            sides = ["batch_size", "m", "n"]
        results[shape.index] = shape[sides].prod(axis=1)
    return {"reduction": reduction.clip(0), "results": results.clip(0)}


def _strided_elements(X: pd.DataFrame) -> np.ndarray:
    if "strided" not in X:
        return np.zeros(len(X))
    shape = shapes_of(X, "elementwise")
    elements = (shape["m"] * shape["k"]).where(shape["strided"] > 0)
    return elements.reindex(X.index).clip(lower=0).to_numpy(float)


def _loads_and_stores(X: pd.DataFrame, memory: str, unit: str) -> np.ndarray:
    return _count(X, f"{memory}_load_{unit}") + _first(_count(X, f"{memory}_store_{unit}"), 0)


def _count(X: pd.DataFrame, name: str) -> np.ndarray:
    """Read a column as floats, with NaN where it is absent, negative or infinite."""
    if name not in X:
        return np.full(len(X), np.nan)
    values = X[name].to_numpy(float, na_value=np.nan)
    return np.where((values >= 0) & (values < np.inf), values, np.nan)


def _rating(X: pd.DataFrame, name: str) -> np.ndarray:
    """Read a column for which zero also means unknown."""
    values = _count(X, name)
    return np.where(values > 0, values, np.nan)


def _first(values: np.ndarray, *fallbacks: np.ndarray | float) -> np.ndarray:
    """Fill each NaN with the first of the fallbacks that has a value there."""
    for fallback in fallbacks:
        values = np.where(np.isnan(values), fallback, values)
    return values
