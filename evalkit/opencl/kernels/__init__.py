"""The OpenCL kernels that ship with evalkit: microbenchmarks, random kernels and a suite.

Each one's result is checked against NumPy.
"""
