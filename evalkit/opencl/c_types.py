"""The types of OpenCL C, with what the analysis needs of each: its kind of number and its size."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Number:
    """A scalar, or a vector of ``width`` of them."""

    dtype: np.dtype
    width: int = 1

    @property
    def size(self) -> int:
        # A vector of three is stored as one of four.
        return self.dtype.itemsize * (4 if self.width == 3 else self.width)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"


@dataclass(frozen=True)
class Pointer:
    target: "CType"
    size = 8


@dataclass(frozen=True)
class Array:
    target: "CType"
    length: int

    @property
    def size(self) -> int:
        return self.target.size * self.length


@dataclass(frozen=True, eq=False)
class Struct:
    """A struct or union. ``fields`` maps each member's name to its byte offset and type."""

    fields: dict[str, tuple[int, "CType"]]
    size: int


CType = Number | Pointer | Array | Struct

# Each type's NumPy code. Only the first group has vectors.
_SCALARS = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "long": "i8",
    "ulong": "u8",
    "half": "f2",
    "float": "f4",
    "double": "f8",
}
_OTHERS = {
    "bool": "?",
    "void": "u1",
    "size_t": "u8",
    "uintptr_t": "u8",
    "ptrdiff_t": "i8",
    "intptr_t": "i8",
    "event_t": "i8",
    "cl_mem_fence_flags": "u4",
    "atomic_int": "i4",
    "atomic_uint": "u4",
}
_VECTOR_WIDTHS = (2, 3, 4, 8, 16)
_C_KEYWORDS = ("char", "short", "int", "long", "float", "double", "void")
_COMPONENT_LETTERS = "xyzw"
_COMPONENT_DIGITS = "0123456789abcdef"  # after an ``s``

NUMBERS = {name: Number(np.dtype(code)) for name, code in (_SCALARS | _OTHERS).items()}
NUMBERS |= {
    f"{name}{width}": Number(np.dtype(code), width)
    for name, code in _SCALARS.items()
    for width in _VECTOR_WIDTHS
}
IMAGES = ("image1d_t", "image2d_t", "image3d_t", "image1d_buffer_t", "image2d_array_t", "sampler_t")
BUILT_IN_TYPES = [*(name for name in NUMBERS if name not in _C_KEYWORDS), *IMAGES]
INT = NUMBERS["int"]
LONG = NUMBERS["long"]
FLOAT = NUMBERS["float"]
SIZE = NUMBERS["size_t"]


def named(words: list[str]) -> Number | None:
    """Return the type that specifiers such as ``unsigned long`` name, or None if it is unknown."""
    rest = [word for word in words if word not in ("signed", "unsigned", "int")]
    name = rest[-1] if rest else "int"
    return NUMBERS.get(f"u{name}" if "unsigned" in words else name)


def common(*types: Number) -> Number:
    """Return the type that C's usual arithmetic conversions give for these operands."""
    floats = [kind.dtype for kind in types if kind.is_float]
    dtypes = floats or [INT.dtype, *(kind.dtype for kind in types)]
    widest = max(dtypes, key=lambda dtype: (dtype.itemsize, dtype.kind == "u"))
    return Number(widest, max(kind.width for kind in types))


def struct_of(members: list[tuple[str, CType]], *, union: bool) -> Struct:
    """Lay out the members as C does, each at a multiple of its alignment."""
    fields = {}
    end = 0
    for name, kind in members:
        offset = 0 if union else _round_up(end, _alignment(kind))
        fields[name] = (offset, kind)
        end = max(end, offset + kind.size)
    size = _round_up(end, _alignment(Struct(fields, 0)))
    return Struct(fields, max(size, 1))


def members_of(kind: CType, most: int) -> list[tuple[int, CType]]:
    """Return the offset and type of the first ``most`` members of an array, struct or vector."""
    if isinstance(kind, Struct):
        return list(kind.fields.values())[:most]
    if isinstance(kind, Array):
        return [(at * kind.target.size, kind.target) for at in range(min(most, kind.length))]
    if isinstance(kind, Number):
        component = Number(kind.dtype)
        return [(at * component.size, component) for at in range(min(most, kind.width))]
    return [(0, kind)]


def member(kind: CType, name: str) -> tuple[int, CType] | None:
    """Return the offset and type of a struct's field or of a vector's components.

    Components are named as in OpenCL: ``xy``, ``s0``, ``hi`` and so on. An unknown name gives None.
    """
    if isinstance(kind, Struct):
        return kind.fields.get(name)
    if not isinstance(kind, Number) or kind.width == 1:
        return None
    half = (kind.width + 1) // 2
    first_of_half = {"lo": 0, "hi": half, "even": 0, "odd": 1}
    if name in first_of_half:
        return first_of_half[name] * kind.dtype.itemsize, Number(kind.dtype, half)

    is_numbered = name[0] in "sS"
    alphabet = _COMPONENT_DIGITS if is_numbered else _COMPONENT_LETTERS
    components = name[1:].lower() if is_numbered else name
    if not components or not set(components) <= set(alphabet[: kind.width]):
        return None
    first = min(map(alphabet.index, components))
    return first * kind.dtype.itemsize, Number(kind.dtype, len(components))


def is_shuffle(name: str) -> bool:
    """Tell whether a selection such as ``v.zx`` takes components out of order or with gaps."""
    in_order = name in _COMPONENT_LETTERS or name[1:].lower() in _COMPONENT_DIGITS
    return not in_order and name not in ("lo", "hi")


def is_scalar(kind: CType) -> bool:
    return isinstance(kind, Pointer) or (isinstance(kind, Number) and kind.width == 1)


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple


def _alignment(kind: CType) -> int:
    if isinstance(kind, Struct):
        return max((_alignment(field) for _, field in kind.fields.values()), default=1)
    return _alignment(kind.target) if isinstance(kind, Array) else kind.size
