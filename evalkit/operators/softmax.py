"""Softmax over each of ``m`` rows of ``k`` elements."""

import pandas as pd

from evalkit.operators.operator import Operator, Work

_FLOPS_PER_ELEMENT = 5  # maximum, subtract, exponential, sum, divide


def _forward(shape: pd.DataFrame) -> Work:
    elements = shape["m"] * shape["k"]
    return Work(flops=_FLOPS_PER_ELEMENT * elements, bytes=2 * elements * shape["element_bytes"])


SOFTMAX = Operator(
    required=("m", "k"),
    forward=_forward,
    backward_flops=1.0,
    backward_bytes=1.5,  # the saved result is read beside the gradient
)
