"""Scaling an ``m`` by ``k`` matrix from 16 bits to 8, whatever precision the arithmetic has."""

import pandas as pd

from evalkit.operators.operator import Operator, Work
from evalkit.operators.precision import ELEMENT_BYTES


def _forward(shape: pd.DataFrame) -> Work:
    elements = shape["m"] * shape["k"]
    return Work(flops=elements, bytes=elements * (ELEMENT_BYTES["bf16"] + ELEMENT_BYTES["fp8"]))


QUANTIZE = Operator(required=("m", "k"), forward=_forward, backward_flops=1.0, backward_bytes=1.0)
