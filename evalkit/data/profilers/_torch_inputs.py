"""The arguments of a PyTorch operator, as ``record_shapes=True`` writes them."""

import re
from math import prod
from typing import Any, NamedTuple

from evalkit.data.profilers._document import mapping, sequence

# By the C++ name of a tensor's elements: their size in bytes, and their precision if they have one.
_ELEMENTS: dict[str, tuple[int, str | None]] = {
    "double": (8, "fp64"),
    "float": (4, "fp32"),
    "c10::Half": (2, "fp16"),
    "c10::BFloat16": (2, "bf16"),
    "c10::Float8_e4m3fn": (1, "fp8"),
    "c10::Float8_e4m3fnuz": (1, "fp8"),
    "c10::Float8_e5m2": (1, "fp8"),
    "c10::Float8_e5m2fnuz": (1, "fp8"),
    "c10::Float4_e2m1fn_x2": (1, "fp4"),  # two values in each element
    "signed char": (1, "int8"),
    "unsigned char": (1, None),
    "bool": (1, None),
    "short": (2, None),
    "short int": (2, None),
    "int": (4, None),
    "long": (8, None),
    "long int": (8, None),
    "long long": (8, None),
    "__int64": (8, None),
}
_MOST_ELEMENTS = 2**63
_INTEGER = re.compile(r"-?\d{1,18}")


class NotRecorded(Exception):
    """The trace does not say enough about a call to give its work."""


class Tensor(NamedTuple):
    """``stored`` counts the elements in memory, which are fewer where a dimension is expanded."""

    sizes: tuple[int, ...]
    stored: int
    element_bytes: int
    precision: str | None

    @property
    def bytes(self) -> int:
        return self.stored * self.element_bytes


class Argument(NamedTuple):
    """A tensor, or the sizes in a list of tensors, or the text of a value. It may be none."""

    tensor: Tensor | None = None
    listed_sizes: tuple[tuple[int, ...], ...] = ()
    value: str = ""


class Inputs(NamedTuple):
    """A call's arguments, by position."""

    arguments: tuple[Argument, ...]

    def tensor(self, position: int) -> Tensor:
        tensor = self._at(position).tensor
        if tensor is None:
            raise NotRecorded
        return tensor

    def tensors(self) -> list[Tensor]:
        return [argument.tensor for argument in self.arguments if argument.tensor is not None]

    def list_lengths(self) -> list[int]:
        """The elements in each list of tensors. PyTorch leaves out a list that is long."""
        lists = (argument.listed_sizes for argument in self.arguments)
        return [sum(map(prod, sizes)) for sizes in lists if sizes]

    def integers(self, position: int) -> list[int]:
        """A value that is an integer or a list of them. It is empty if it was not recorded."""
        return [int(digits) for digits in _INTEGER.findall(self._at(position).value)]

    def scalars(self) -> list[int]:
        """The integer values among all the arguments, in order."""
        values = (argument.value for argument in self.arguments)
        return [int(value) for value in values if _INTEGER.fullmatch(value)]

    def flags(self, position: int) -> list[bool]:
        """A value that is true or false, or a list of such. It is empty if it was not recorded."""
        return [word == "True" for word in re.findall("True|False", self._at(position).value)]

    def _at(self, position: int) -> Argument:
        return self.arguments[position] if position < len(self.arguments) else Argument()


def inputs_of(args: Any) -> Inputs | None:
    """The inputs in an operator event's ``args``, or None if shapes were not recorded."""
    args = mapping(args)
    dimensions = sequence(args.get("Input Dims", args.get("Input dims")))
    if not dimensions:
        return None
    types, strides, values = (
        dict(enumerate(sequence(args.get(key))))
        for key in ("Input type", "Input Strides", "Concrete Inputs")
    )
    arguments = (
        _argument(sizes, str(types.get(at)), strides.get(at), values.get(at))
        for at, sizes in enumerate(dimensions)
    )
    return Inputs(tuple(arguments))


def _argument(dimensions: Any, type_name: str, strides: Any, value: Any) -> Argument:
    if type_name == "TensorList":
        listed = (_sizes(one) for one in sequence(dimensions))
        return Argument(listed_sizes=tuple(sizes for sizes in listed if sizes is not None))
    sizes = _sizes(dimensions)
    if sizes is None or type_name not in _ELEMENTS:
        return Argument(value=value if isinstance(value, str) else "")
    stored = prod(sizes)
    if len(sequence(strides)) == len(sizes):
        pairs = zip(sizes, sequence(strides), strict=True)
        stored = prod(size for size, stride in pairs if stride != 0)
    return Argument(Tensor(sizes, stored, *_ELEMENTS[type_name]))


def _sizes(dimensions: Any) -> tuple[int, ...] | None:
    if not isinstance(dimensions, list):
        return None
    if not all(type(size) is int and 0 <= size < _MOST_ELEMENTS for size in dimensions):
        return None
    return tuple(dimensions) if prod(dimensions) < _MOST_ELEMENTS else None
