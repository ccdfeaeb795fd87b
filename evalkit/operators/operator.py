"""The definition of an operator, and the size of an element in each precision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

ELEMENT_BYTES = {
    "fp64": 8.0,
    "fp64_matrix": 8.0,
    "fp32": 4.0,
    "fp32_matrix": 4.0,
    "tf32": 4.0,
    "fp16": 2.0,
    "bf16": 2.0,
    "fp8": 1.0,
    "int8": 1.0,
    "int4": 0.5,
    "fp4": 0.5625,  # NVFP4: four bits, and an fp8 scale for every 16 elements
}

# A product of narrow operands is stored in a wider type: 16-bit floats, or 32-bit integers.
RESULT_BYTES = {**ELEMENT_BYTES, "fp8": 2.0, "fp4": 2.0, "int8": 4.0, "int4": 4.0}


class Work(NamedTuple):
    """The minimum FLOPs and bytes of each row. A fused multiply-add counts as two FLOPs."""

    flops: pd.Series
    bytes: pd.Series  # every operand read once, and every result written once


@dataclass(frozen=True)
class Operator:
    """An operator's dimensions, and the formula for its work.

    Attributes
    ----------
    required
        The dimensions that a row must give.
    defaults
        The optional dimensions. Each maps to its default: a number, or the name of another column.
    forward
        Computes the work of the forward pass. Its argument has a float column for each dimension,
        and the bytes in one element of an operand (``element_bytes``) and of the result
        (``result_bytes``).
    backward_flops, backward_bytes
        The work of the whole backward pass, as multiples of the forward pass's.
    """

    required: tuple[str, ...]
    forward: Callable[[pd.DataFrame], Work]
    defaults: Mapping[str, float | str] = field(default_factory=dict)
    backward_flops: float = 2.0  # a gradient for each of two operands
    backward_bytes: float = 2.0
