"""Random kernels like those of Pöppl's thesis: one expression tree for each output element."""

import numpy as np

from evalkit.opencl.cases import Case
from evalkit.opencl.kernels.builder import ARRAYS, COMPLEX, INTERVAL, KernelBuilder

_LEAVES = ("number", "integer", "constant", "interval", "continuous", "complex")
_WITH_COMPLEX = 0.25  # one complex read outweighs the rest of a kernel, so most kernels have none
_MAX_LEAVES = 25
_MAX_RESTRICTED_LEAVES = 3
_GROUPS = (64, 128, 256)


def random_kernel(seed: int, side: int, largest_group: int = 256) -> Case:
    """Generate a kernel whose expression has a random mix of constants and kinds of read.

    An even seed gives a tree of up to 50 nodes. An odd seed gives up to 6, and no division.
    """
    random = np.random.default_rng(seed)
    restricted = bool(seed % 2)
    builder = KernelBuilder(f"random_{seed:03}")
    mix = random.dirichlet(np.ones(len(_LEAVES)))
    if random.random() >= _WITH_COMPLEX:
        mix[_LEAVES.index("complex")] = 0

    def pick(choices: "str | tuple[str, ...]") -> str:
        return choices[random.integers(len(choices))]

    def leaf() -> str:
        match random.choice(_LEAVES, p=mix / mix.sum()):
            case "number":
                return builder.number(round(random.uniform(1, 2), 3))
            case "integer":
                symbol = pick("+-*" if restricted else "+-*/")
                right = (
                    builder.apply("y", "+", "m") if symbol == "/" else "y"
                )  # m keeps it from zero
                whole = builder.apply("x", symbol, right)
                small = builder.apply(whole, "&", builder.number(7, "int"))
                return builder.cast("float", builder.apply(small, "+", "m"))
            case "constant":
                return builder.read(pick(ARRAYS), int(random.integers(16)))
            case "interval":
                return builder.read(pick(ARRAYS), pick(INTERVAL))
            case "continuous":
                return builder.read(pick(ARRAYS), "i")
        return builder.read(pick(ARRAYS), pick(COMPLEX))

    def tree(leaves: int, *, divisor: bool) -> str:
        """Build a random subtree. A divisor has no subtraction, so that it is never zero."""
        if leaves == 1:
            return leaf()
        symbols = "+*" if divisor else "+*-"
        symbol = pick(symbols if restricted else f"{symbols}/")
        on_the_left = int(random.integers(1, leaves))
        left = tree(on_the_left, divisor=divisor)
        right = tree(leaves - on_the_left, divisor=divisor or symbol == "/")
        return builder.apply(left, symbol, right)

    most_leaves = _MAX_RESTRICTED_LEAVES if restricted else _MAX_LEAVES
    result = tree(int(random.integers(2, most_leaves + 1)), divisor=False)
    return builder.case(result, side, min(int(random.choice(_GROUPS)), largest_group, side))
