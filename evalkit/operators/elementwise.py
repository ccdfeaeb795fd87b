"""The operators that pass once over ``m`` rows of ``k`` elements, and are limited by memory."""

import pandas as pd

from evalkit.operators.operator import ELEMENT_BYTES, Operator, Work

# FLOPs for each element
_NORM_FLOPS = 7  # sum, subtract, square, sum, divide, scale, shift
_SOFTMAX_FLOPS = 5  # maximum, subtract, exponential, sum, divide


def _elementwise(shape: pd.DataFrame) -> Work:
    """Count ``tensors`` reads and writes: 2 for ``relu(x)`` or a copy, and 3 for ``x + y``."""
    elements = shape["m"] * shape["k"]
    return Work(flops=elements, bytes=elements * shape["tensors"] * shape["element_bytes"])


ELEMENTWISE = Operator(
    required=("m",),
    # `strided` is 1 where an operand is broadcast, sliced or transposed. It moves no more bytes.
    defaults={"k": 1, "tensors": 2, "strided": 0},
    forward=_elementwise,
    backward_bytes=1.5,  # the saved input is read beside the gradient
)


def _norm(shape: pd.DataFrame) -> Work:
    """Count layer, RMS, group or batch normalisation. The elements of a row share statistics."""
    elements = shape["m"] * shape["k"]
    return Work(flops=_NORM_FLOPS * elements, bytes=2 * elements * shape["element_bytes"])


NORM = Operator(
    required=("m", "k"),
    forward=_norm,
    backward_bytes=1.5,  # the saved input is read beside the gradient
)


def _softmax(shape: pd.DataFrame) -> Work:
    elements = shape["m"] * shape["k"]
    return Work(flops=_SOFTMAX_FLOPS * elements, bytes=2 * elements * shape["element_bytes"])


SOFTMAX = Operator(
    required=("m", "k"),
    forward=_softmax,
    backward_flops=1.0,
    backward_bytes=1.5,  # the saved result is read beside the gradient
)


def _quantize(shape: pd.DataFrame) -> Work:
    """Count the scaling of a matrix from 16 bits to 8, whatever the row's precision is."""
    elements = shape["m"] * shape["k"]
    return Work(flops=elements, bytes=elements * (ELEMENT_BYTES["bf16"] + ELEMENT_BYTES["fp8"]))


QUANTIZE = Operator(required=("m", "k"), forward=_quantize, backward_flops=1.0, backward_bytes=1.0)
