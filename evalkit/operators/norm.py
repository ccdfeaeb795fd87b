"""Layer, RMS, group and batch normalisation: ``m`` groups of ``k`` elements share statistics."""

import pandas as pd

from evalkit.operators.operator import Operator, Work

_FLOPS_PER_ELEMENT = 7  # sum, subtract, square, sum, divide, scale, shift


def _forward(shape: pd.DataFrame) -> Work:
    elements = shape["m"] * shape["k"]
    return Work(flops=_FLOPS_PER_ELEMENT * elements, bytes=2 * elements * shape["element_bytes"])


NORM = Operator(
    required=("m", "k"),
    forward=_forward,
    backward_bytes=1.5,  # the saved input is read beside the gradient
)
