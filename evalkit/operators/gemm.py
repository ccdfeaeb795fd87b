"""Matrix products: ``batch_size`` products of an m by k matrix and a k by n one.

``quantize_passes`` is how often a 16-bit left operand is read to quantise it within the timed work:
0 where it arrives quantised, 1 with block scales, 2 where a scan for one scale comes first.
"""

import pandas as pd

from evalkit.operators.operator import Operator, Work
from evalkit.operators.precision import ELEMENT_BYTES


def _forward(shape: pd.DataFrame) -> Work:
    m, n, k = shape["m"], shape["n"], shape["k"]
    element = shape["element_bytes"]
    passes = shape["quantize_passes"]

    operands = element * (m * k + n * k)
    result = shape["result_bytes"] * m * n
    quantizing = m * k * (passes * ELEMENT_BYTES["bf16"] + element.where(passes > 0, 0.0))
    return Work(
        flops=shape["batch_size"] * 2 * m * n * k,
        bytes=shape["batch_size"] * (operands + result + quantizing),
    )


GEMM = Operator(
    required=("m", "n", "k"),
    defaults={"batch_size": 1, "quantize_passes": 0},
    forward=_forward,
)
