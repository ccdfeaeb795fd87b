"""What a row says about its work: its counts, its operator's shape, and the memory it needs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalkit._support.errors import listing, unknown
from evalkit._support.frames import column
from evalkit.hardware.peaks import precisions_of
from evalkit.operators.matmul import active_experts
from evalkit.operators.shapes import DIMENSIONS, OPERATORS, shapes_of, with_work, work_of

INSTRUCTIONS = ("warp_instructions", "thread_instructions", "issued_instructions")
TILED_OPERATORS = ("gemm", "convolution", "attention", "mla", "moe")
BYTES_PER_GIB = 2**30

_WORK_COUNTS = ("flops", "bytes", "counted_flops", "counted_bytes", *INSTRUCTIONS)
_FLOPS_TOLERANCE = 0.01  # a relative difference that rounding can explain
# The backward pass of these does not keep the forward pass's result, so it is not twice as large.
_WITH_WEIGHTS = ("gemm", "convolution", "moe")


def has_work(rows: pd.DataFrame) -> pd.Series:
    """Tell whether each row has FLOPs, bytes or instructions above zero."""
    return (rows.reindex(columns=list(_WORK_COUNTS)) > 0).any(axis=1)


def has_any(rows: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """Tell whether each row has a value, even zero, in any of these columns."""
    return rows.reindex(columns=list(names)).notna().any(axis=1)


def shape_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Select each row's precision and dimensions. A text or negative dimension is left out."""
    numeric = [name for name in DIMENSIONS if pd.api.types.is_numeric_dtype(column(rows, name))]
    dimensions = rows.reindex(columns=numeric)
    return dimensions.where(dimensions >= 0).assign(precision=precisions_of(rows))


def with_operators(rows: pd.DataFrame) -> pd.DataFrame:
    """Infer the `operator` of rows that name none, and fill in the FLOPs and bytes of each shape.

    A kernel that has an operator's name is that operator. A row with `m`, `n` and `k` is a gemm if
    it has no time and no other work, or gives its FLOPs. Either way, FLOPs that the row gives must
    agree with the shape's.
    """
    shapes = shape_of(rows)
    flops = column(rows, "flops")

    kernel = rows["kernel"].str.lower()
    is_named = kernel.isin(OPERATORS)
    may_be_gemm = flops.notna() | (rows["time_s"].isna() & ~has_work(rows))
    guess = kernel.where(is_named, "gemm").where(is_named | may_be_gemm)
    implied = work_of(shapes.assign(operator=guess))["flops"]
    agrees = implied.notna() & (flops.isna() | np.isclose(flops, implied, rtol=_FLOPS_TOLERANCE))
    operator = column(rows, "operator").astype("str").fillna(guess.where(agrees))

    work = with_work(shapes.assign(operator=operator, flops=flops, bytes=column(rows, "bytes")))
    return rows.assign(operator=operator, flops=work["flops"], bytes=work["bytes"])


def explain_missing_work(row: pd.Series) -> str:
    """Say why a row with no time has no FLOPs or bytes either, and what to add."""
    name = row["operator"]
    if pd.isna(name) and row["kernel"].lower() in OPERATORS:
        name = row["kernel"].lower()
    if pd.isna(name):
        return (
            "has no time and no work. Give `time_s`, or `operator` with its dimensions, or `flops` "
            "and `bytes`."
        )
    if name not in OPERATORS:
        return unknown("operator", name, OPERATORS, "For another, give `flops` and `bytes`.")
    required = OPERATORS[name].required
    missing = [f"`{dimension}`" for dimension in required if not row.get(dimension, 0) > 0]
    if missing:
        return f"{name} needs {listing(missing)}, above zero. Fill in the row."
    return f"this shape of {name} does no work. Check its dimensions."


def memory_needed_gib(rows: pd.DataFrame) -> pd.Series:
    """Compute the least memory that each row's operands and results take, from its shape.

    It is missing for a row with no operator: bare `bytes` are traffic, and may be far more than
    the data that the kernel holds.
    """
    shapes = shape_of(rows).assign(operator=column(rows, "operator"), quantize_passes=0.0)
    shapes["backward"] = column(shapes, "backward").mask(shapes["operator"].isin(_WITH_WEIGHTS), 0)
    needed = work_of(shapes)["bytes"]
    needed = needed.clip(upper=column(rows, "bytes"))  # fewer where an operand is broadcast

    # Experts that no token reaches are not read, but their weights are in memory too.
    moe = shapes_of(shapes, "moe")
    expert_bytes = 2 * moe["intermediate_size"] * moe["hidden_size"] * moe["element_bytes"]
    idle_experts = (moe["num_experts"] - active_experts(moe)) * expert_bytes
    return (needed + idle_experts.reindex(rows.index, fill_value=0)) / BYTES_PER_GIB
