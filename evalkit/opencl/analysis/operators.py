"""C's operators and OpenCL's functions: what each counts as, and how NumPy computes it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Operation:
    """How an operation is counted and computed.

    ``counts`` is for each component of a vector. ``add``, ``sub``, ``mul`` and ``div`` count as
    float or integer operations, by the operands' type.
    """

    counts: dict[str, int]
    compute: Callable[..., Any] | None = None
    operands: int = 2
    commutes: bool = False
    is_test: bool = False
    reduces: bool = False


def _divide(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


_LOGIC = {"logic": 1}
_ROOT = {"sqrt": 1}
_SPECIAL = {"special": 1}
_FMA = {"mul": 1, "add": 1}
_TESTS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}

BINARY = {
    "+": Operation({"add": 1}, np.add, commutes=True),
    "-": Operation({"sub": 1}, np.subtract),
    "*": Operation({"mul": 1}, np.multiply, commutes=True),
    "/": Operation({"div": 1}, _divide),
    "%": Operation({"div": 1}, np.fmod),
    "&": Operation(_LOGIC, np.bitwise_and, commutes=True),
    "|": Operation(_LOGIC, np.bitwise_or, commutes=True),
    "^": Operation(_LOGIC, np.bitwise_xor, commutes=True),
    "<<": Operation(_LOGIC, np.left_shift),
    ">>": Operation(_LOGIC, np.right_shift),
    "==": Operation(_LOGIC, np.equal, commutes=True, is_test=True),
    "!=": Operation(_LOGIC, np.not_equal, commutes=True, is_test=True),
} | {symbol: Operation(_LOGIC, compute, is_test=True) for symbol, compute in _TESTS.items()}

UNARY = {
    "-": Operation({"sub": 1}, np.negative, 1),
    "+": Operation({}, np.positive, 1),
    "~": Operation(_LOGIC, np.invert, 1),
    "!": Operation(_LOGIC, np.logical_not, 1, is_test=True),
}

_ROUNDING = {
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "abs": np.abs,
    "fabs": np.abs,
}
_TRANSCENDENTALS = {"exp": np.exp, "exp2": np.exp2, "log": np.log, "log2": np.log2, "sin": np.sin}
_OTHER_TRANSCENDENTALS = (
    "cbrt exp10 expm1 log10 log1p cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "sinpi cospi tanpi erf erfc tgamma lgamma"
)

WITH_SECOND_RESULT = {
    "sincos": Operation({"special": 2}, operands=1),
    **dict.fromkeys(("fract", "modf", "frexp"), Operation(_LOGIC | {"sub": 1}, operands=1)),
}

FUNCTIONS = {
    "min": Operation(_LOGIC, np.minimum, commutes=True),
    "max": Operation(_LOGIC, np.maximum, commutes=True),
    "fmin": Operation(_LOGIC, np.fmin, commutes=True),
    "fmax": Operation(_LOGIC, np.fmax, commutes=True),
    "clamp": Operation({"logic": 2}, lambda x, low, high: np.minimum(np.maximum(x, low), high), 3),
    "select": Operation(_LOGIC, lambda a, b, c: np.where(c, b, a), 3),
    "round": Operation(_LOGIC, lambda x: np.trunc(x + np.copysign(0.5, x)), 1),
    "sqrt": Operation(_ROOT, np.sqrt, 1),
    "rsqrt": Operation(_ROOT, lambda x: 1 / np.sqrt(x), 1),
    "mul24": BINARY["*"],
    "mul_hi": Operation({"mul": 1}),
    "divide": BINARY["/"],
    "recip": Operation({"div": 1}, np.reciprocal, 1),
    "fmod": BINARY["%"],
    "mix": Operation(_FMA | {"sub": 1}, lambda a, b, t: a + (b - a) * t, 3),
    "smoothstep": Operation({"sub": 3, "div": 1, "logic": 2, "mul": 3}, operands=3),
    "bitselect": Operation(_LOGIC, operands=3),
    "dot": Operation(_FMA, reduces=True),
    "cross": Operation({"mul": 2, "sub": 1}),
    "length": Operation(_FMA | _ROOT, operands=1, reduces=True),
    "distance": Operation(_FMA | _ROOT | {"sub": 1}, reduces=True),
    "normalize": Operation({"mul": 2, "add": 1} | _ROOT, operands=1),
    **dict.fromkeys(("mad", "fma", "mad24"), Operation(_FMA, lambda a, b, c: a * b + c, 3)),
    **dict.fromkeys(("add_sat", "hadd", "rhadd"), Operation({"add": 1})),
    **dict.fromkeys(("sub_sat", "abs_diff", "fdim"), Operation({"sub": 1})),
    **dict.fromkeys(("step", "copysign", "rotate"), Operation(_LOGIC)),
    **dict.fromkeys(("sign", "clz", "popcount"), Operation(_LOGIC, operands=1)),
    **dict.fromkeys(
        ("isnan", "isinf", "isfinite", "signbit"), Operation(_LOGIC, operands=1, is_test=True)
    ),
    **dict.fromkeys(("any", "all"), Operation(_LOGIC, operands=1, is_test=True, reduces=True)),
    **dict.fromkeys(("pow", "powr", "pown"), Operation(_SPECIAL, np.power)),
    **dict.fromkeys(("atan2", "hypot", "rootn", "ldexp"), Operation(_SPECIAL)),
    **dict.fromkeys(_OTHER_TRANSCENDENTALS.split(), Operation(_SPECIAL, operands=1)),
    **{name: Operation(_LOGIC, compute, 1) for name, compute in _ROUNDING.items()},
    **{name: Operation(_SPECIAL, compute, 1) for name, compute in _TRANSCENDENTALS.items()},
}
