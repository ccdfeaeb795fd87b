# MOVED
# ruff: noqa
from evalkit.operators.matmul import convolution_as_gemm as as_gemm
