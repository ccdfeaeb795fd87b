"""The launch of each kernel in ``suite.cl``, and its expected result computed by NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from evalkit.opencl.cases import Buffers, Case
from evalkit.opencl.launch import parse_launch
from evalkit.opencl.source import read_source

SUITE = Path(__file__).with_name("suite.cl")


@dataclass(frozen=True)
class _Kernel:
    """A kernel's launch and expected output.

    ``grid`` and ``arguments`` are written as on the command line, where n is the suite's side times
    ``scale``. ``expected`` takes n and the input buffers.
    """

    grid: str
    arguments: str
    expected: Callable[[int, Buffers], np.ndarray]
    scale: float = 1


def _laplacian(n: int, given: Buffers) -> np.ndarray:
    a = given["a"].reshape(n, n)
    out = a.copy()
    out[1:-1, 1:-1] = a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1] - 4 * a[1:-1, 1:-1]
    return out


_PRODUCT = _Kernel(
    "n,n", "a=n*n b=n*n out=n*n", lambda n, v: v["a"].reshape(n, n) @ v["b"].reshape(n, n), 1 / 4
)
_KERNELS = {
    "copy": _Kernel("n*n", "a=n*n out=n*n", lambda n, v: v["a"]),
    "saxpy": _Kernel("n*n", "alpha=2.5 a=n*n out=n*n", lambda n, v: 2.5 * v["a"] + v["out"]),
    "sigmoid": _Kernel("n*n", "a=n*n out=n*n", lambda n, v: 1 / (1 + np.exp(-v["a"]))),
    "gather": _Kernel("n*n", "a=n*n order=n*n out=n*n", lambda n, v: v["a"][v["order"]]),
    "convolve": _Kernel(
        "n*n", "a=n*n+8 weights=9 out=n*n", lambda n, v: np.correlate(v["a"], v["weights"])
    ),
    "reduce": _Kernel(
        "n*n", "a=n*n partial=256 out=n*n/256", lambda n, v: v["a"].reshape(-1, 256).sum(axis=1)
    ),
    "transpose": _Kernel("n,n", "a=n*n out=n*n", lambda n, v: v["a"].reshape(n, n).T),
    "standardize": _Kernel(
        "n,n",
        "a=n*n means=n deviation=1 out=n*n",
        lambda n, v: (v["a"].reshape(n, n) - v["means"]) / v["deviation"],
    ),
    "stencil": _Kernel("n,n", "a=n*n out=n*n", _laplacian),
    "matvec": _Kernel("n", "a=n*n b=n out=n", lambda n, v: v["a"].reshape(n, n) @ v["b"]),
    "matmul": _PRODUCT,
    "matmul_tiled": _PRODUCT,
}


def suite(side: int) -> list[Case]:
    """Return each kernel on ``side`` squared elements, or a 16th of that for matrix products."""
    source = read_source(SUITE)
    cases = []
    for name, kernel in _KERNELS.items():
        n = int(side * kernel.scale)
        launch = parse_launch(str(n), kernel.grid, None, kernel.arguments.split())
        cases.append(Case(source, name, launch, partial(_is_right, kernel, n)))
    return cases


def _is_right(kernel: _Kernel, n: int, before: Buffers, after: Buffers) -> bool:
    return np.allclose(after["out"], kernel.expected(n, before).ravel(), rtol=1e-4, atol=1e-5)
