"""The list of operators, and the computation of FLOPs and bytes for the rows of a table.

A row names its ``operator`` and gives that operator's dimensions and a ``precision``. ``backward``
is 1 for the whole backward pass, and 0 or missing for the forward one.
"""

import numpy as np
import pandas as pd

from evalkit._support.frames import column, mapped
from evalkit.hardware.peaks import DEFAULT_PRECISION
from evalkit.operators.attention import ATTENTION, MLA
from evalkit.operators.elementwise import ELEMENTWISE, NORM, QUANTIZE, SOFTMAX
from evalkit.operators.matmul import CONVOLUTION, GEMM, MOE
from evalkit.operators.operator import ELEMENT_BYTES, RESULT_BYTES, Operator

OPERATORS: dict[str, Operator] = {
    "gemm": GEMM,
    "attention": ATTENTION,
    "mla": MLA,
    "moe": MOE,
    "convolution": CONVOLUTION,
    "norm": NORM,
    "softmax": SOFTMAX,
    "elementwise": ELEMENTWISE,
    "quantize": QUANTIZE,
}

# Every numeric column that describes a shape.
DIMENSIONS = (
    *dict.fromkeys(
        name for operator in OPERATORS.values() for name in (*operator.required, *operator.defaults)
    ),
    "backward",
)


def shapes_of(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Select the rows of operator ``name`` that have all its required dimensions.

    The result keeps their index. Its columns are floats: each dimension with its default filled
    in, ``backward``, ``element_bytes`` and ``result_bytes``.
    """
    operator = OPERATORS[name]
    chosen = (column(rows, "operator") == name).to_numpy(bool, na_value=False)
    wanted = [*operator.required, *operator.defaults, "backward"]
    shape = rows.reindex(columns=wanted)[chosen].astype(float)

    precision = column(rows, "precision")[chosen].astype("str").fillna(DEFAULT_PRECISION)
    shape["element_bytes"] = mapped(precision, ELEMENT_BYTES).to_numpy(float)
    shape["result_bytes"] = mapped(precision, RESULT_BYTES).to_numpy(float)
    for dimension, default in {**operator.defaults, "backward": 0}.items():
        fallback = shape[default] if isinstance(default, str) else default
        shape[dimension] = np.where(shape[dimension].isna(), fallback, shape[dimension])
    return shape.dropna()


def work_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Compute each row's ``flops`` and ``bytes``. An unknown operator or shape gives NaN.

    Examples
    --------
    >>> row = {"operator": "gemm", "m": 2, "n": 3, "k": 4, "precision": "bf16"}
    >>> work_of(pd.DataFrame([row]))
       flops  bytes
    0   48.0   52.0
    """
    by_position = rows.reset_index(drop=True)
    flops = np.full(len(rows), np.nan)
    moved = np.full(len(rows), np.nan)
    for name in operators_in(rows):
        operator = OPERATORS[name]
        shape = shapes_of(by_position, name)
        work = operator.forward(shape)
        backward = shape["backward"] > 0
        flops[shape.index] = work.flops * np.where(backward, operator.backward_flops, 1.0)
        moved[shape.index] = work.bytes * np.where(backward, operator.backward_bytes, 1.0)
    return pd.DataFrame({"flops": flops, "bytes": moved}, index=rows.index)


def with_work(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill in missing ``flops`` and ``bytes`` from each row's shape. Given values are kept."""
    work = work_of(rows)
    given = {name: column(rows, name) for name in work}
    return rows.assign(
        **{name: np.where(values.isna(), work[name], values) for name, values in given.items()}
    )


def operators_in(rows: pd.DataFrame) -> list[str]:
    """List the known operators that appear in the ``operator`` column."""
    named = set(column(rows, "operator").dropna().unique())
    return [name for name in OPERATORS if name in named]
