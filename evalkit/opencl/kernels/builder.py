"""Generating a kernel's source line by line, together with NumPy code that checks its result."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.opencl.analysis.operators import BINARY
from evalkit.opencl.cases import Buffers, Case
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import Source

Values = dict[str, Any]
Compute = Callable[[Values], Any]

ARRAYS = "abcdef"
SCALE = 1.001
_TYPES = {"float": np.float32, "int": np.int32, "uint": np.uint32}
_CHECKED_ITEMS = 2048
_TOLERANCE = 1e-4

INDICES: dict[str, Compute] = {
    "i": lambda v: v["i"],
    "x": lambda v: v["x"],
    "y": lambda v: v["y"],
    "i & 1023": lambda v: v["i"] & 1023,
    "x * n + y": lambda v: v["x"] * v["n"] + v["y"],
    "order[i]": lambda v: v["order"][v["i"]],
}
# The indices that give a read of each class. ``i`` gives a continuous one.
INTERVAL = ("x", "y", "i & 1023")
COMPLEX = ("x * n + y", "order[i]")


class KernelBuilder:
    """A kernel under construction, for a launch of n by n work items.

    It starts with the variables ``x``, ``y``, ``i = y * n + x``, a float ``s`` and an int ``m``.
    Each method adds a statement, and returns the name of the variable that holds its result.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.lines = ["int x = get_global_id(0), y = get_global_id(1), i = y * n + x;"]
        self.steps: list[tuple[str, Compute]] = []
        self.kinds = {"x": "int", "y": "int", "i": "int", "m": "int", "s": "float"}
        self.buffers: dict[str, str] = {}

    def let(self, kind: str, text: str, compute: Compute) -> str:
        name = f"t{len(self.steps)}"
        self.lines.append(f"{kind} {name} = {text};")
        self.steps.append((name, compute))
        self.kinds[name] = kind
        return name

    def number(self, value: float, kind: str = "float") -> str:
        return self.let(kind, f"{value}f" if kind == "float" else str(value), lambda _: value)

    def cast(self, kind: str, name: str) -> str:
        return self.let(kind, name, lambda v: v[name])

    def read(self, array: str, index: str | int) -> str:
        self.buffers[array] = "float"
        if index == "order[i]":
            self.buffers["order"] = "int"
        at = INDICES[index] if isinstance(index, str) else lambda _: index
        return self.let("float", f"{array}[{index}]", lambda v: v[array][at(v)])

    def apply(self, left: str, symbol: str, right: str) -> str:
        kind = self.kinds[left]
        compute = BINARY[symbol].compute
        assert compute and kind == self.kinds[right]
        if (kind, symbol) == ("float", "-"):
            return self.let(kind, f"{left} - {right}", lambda v: v[left] + v["minus"] * v[right])
        return self.let(kind, f"{left} {symbol} {right}", lambda v: compute(v[left], v[right]))

    def call(self, function: str, name: str) -> str:
        return self.let("float", f"{function}({name})", lambda v: getattr(np, function)(v[name]))

    def case(self, result: str, side: int, group: int, *, at: str = "i", m: int = 1) -> Case:
        """Finish the kernel by writing ``result``, and launch it in groups of ``group`` by 1."""
        inputs = "".join(
            f"__global const {kind} *{name}, " for name, kind in sorted(self.buffers.items())
        )
        body = "".join(f"    {line}\n" for line in [*self.lines, f"out[{at}] = {result};"])
        parameters = f"{inputs}__global float *out, int n, int m, float s"
        text = f"__kernel void {self.name}({parameters}) {{\n{body}}}\n"

        def check(before: Buffers, after: Buffers) -> bool:
            i = np.random.default_rng(0).integers(side * side, size=_CHECKED_ITEMS, dtype=np.int32)
            given = before | {
                "i": i,
                "x": i % side,
                "y": i // side,
                "n": side,
                "m": m,
                "s": np.float32(SCALE),
            }
            expected = self._evaluate(given | {"minus": -1})[result]
            # With every subtraction an addition, the result is the scale of the rounding errors.
            scale = self._evaluate(given | {"minus": 1})[result]
            error = np.abs(after["out"][INDICES[at](given)] - expected)
            return bool((error <= _TOLERANCE * np.abs(scale)).all())

        lengths: dict[str, float] = dict.fromkeys([*sorted(self.buffers), "out"], side * side)
        launch = KernelLaunch((side, side), (group, 1), lengths | {"m": m, "s": SCALE}, side)
        return Case(Source(Path(f"{self.name}.cl"), text), self.name, launch, check)

    def _evaluate(self, values: Values) -> Values:
        with np.errstate(over="ignore"):
            for name, compute in self.steps:
                values[name] = np.asarray(compute(values)).astype(_TYPES[self.kinds[name]])
        return values
