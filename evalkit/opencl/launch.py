"""How a kernel is launched: its work items, their groups, and its arguments."""

import ast
import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from evalkit._support.errors import InputError

MAX_ITEMS = 2**40
_MAX_GROUP_ITEMS = 2**14
_HIGHEST_POWER = 64
_USUAL_GROUPS = {1: (256,), 2: (16, 16), 3: (8, 8, 4)}  # by the number of dimensions


def _divide(a: float, b: float) -> float:
    """Divide, rounding down if both numbers are integers."""
    return a // b if isinstance(a + b, int) else a / b


def _power(a: float, b: float) -> float:
    """Raise to a power. One that would take long to compute gives infinity, and is refused."""
    return a**b if abs(b) <= _HIGHEST_POWER and abs(a) <= MAX_ITEMS else math.inf


_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Pow: _power,
}


@dataclass(frozen=True)
class KernelLaunch:
    """A kernel's global size, work-group size and arguments.

    ``arguments`` maps a parameter's name to a scalar's value or a buffer's length. ``trips`` is the
    number of iterations to assume for a loop whose length depends on data.
    """

    grid: tuple[int, ...]
    group: tuple[int, ...]
    arguments: dict[str, float] = field(default_factory=dict)
    size: int | None = None
    trips: int | None = None

    @property
    def items(self) -> int:
        return math.prod(self.grid)

    @property
    def group_items(self) -> int:
        return math.prod(self.group)

    def value(self, name: str) -> float | None:
        """Return a scalar argument. A parameter named ``n`` defaults to the size."""
        return self.arguments.get(name, self.size if name == "n" else None)

    def __str__(self) -> str:
        words = [f"size={self.size}"] if self.size else []
        words.append(f"global={'x'.join(map(str, self.grid))}")
        words.append(f"local={'x'.join(map(str, self.group))}")
        words += [f"{name}={value}" for name, value in sorted(self.arguments.items())]
        return " ".join(words)


def parse_launch(
    size: str | None,
    grid: str | None,
    group: str | None,
    arguments: Iterable[str] = (),
    trips: int | None = None,
) -> KernelLaunch:
    """Parse the command line's options. Any number may be a formula in the size ``n``."""
    if size is None and grid is None:
        raise InputError("Say how many work items there are, with --size or --global.")
    n = _shape("--size", size, None, most=1)[0] if size is not None else None
    items = _shape("--global", grid or "n", n)
    shape = _usual_group(items) if group is None else _given_group(group, items, n)
    if math.prod(items) > MAX_ITEMS or math.prod(shape) > _MAX_GROUP_ITEMS:
        raise InputError(
            "That launch is larger than any device allows. "
            "Use a smaller --size, --global or --local."
        )
    values = {}
    for given in arguments:
        name, equals, text = given.partition("=")
        if not equals:
            raise InputError(
                f"--arg {given}: write it as NAME=VALUE, such as width=n or alpha=0.5."
            )
        values[name.strip()] = _number(f"--arg {given}", text, n)
    return KernelLaunch(items, shape, values, n, trips)


def _usual_group(items: tuple[int, ...]) -> tuple[int, ...]:
    """Return the largest work-group, up to the default one, that divides the global size."""
    return tuple(
        next(part for part in range(most, 0, -1) if whole % part == 0)
        for whole, most in zip(items, _USUAL_GROUPS[len(items)], strict=True)
    )


def _given_group(text: str, items: tuple[int, ...], n: int | None) -> tuple[int, ...]:
    shape = _shape("--local", text, n)
    shape += (1,) * (len(items) - len(shape))
    if len(shape) != len(items) or any(map(operator.mod, items, shape)):
        raise InputError(
            f"--local {text} does not divide the global size {','.join(map(str, items))}. "
            "Round --global up, as the host program would, or choose another --local."
        )
    return shape


def _shape(flag: str, text: str, n: int | None, most: int = 3) -> tuple[int, ...]:
    parts = text.replace("x", ",").split(",")
    numbers = [_number(f"{flag} {text}", part, n) for part in parts]
    if len(numbers) > most or any(number < 1 or number != int(number) for number in numbers):
        wanted = "one to three whole numbers, such as 16,16, each"
        if most == 1:
            wanted = "one whole number"
        raise InputError(f"{flag} {text}: must be {wanted} above zero.")
    return tuple(map(int, numbers))


def _number(where: str, text: str, n: int | None) -> float:
    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int(number) | float(number)):
                return number
            case ast.Name(id="n"):
                if n is None:
                    raise InputError(f"{where}: n is the size, which is not given. Add --size.")
                return n
            case ast.UnaryOp(op=ast.USub()):
                return -value(node.operand)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        raise ValueError

    try:
        result = value(ast.parse(text.strip(), mode="eval").body)
        if math.isfinite(result):
            return result
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError):
        pass
    raise InputError(
        f"{where}: is not a number, or arithmetic on the size such as n*n, n/4 or 2**20."
    )
