"""The interpreter's values: a number for each work item, or the reason that it is unknown."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evalkit.opencl.c_types import CType

DATA = "data"
"""The usual reason: the value was read from a buffer."""


@dataclass(frozen=True)
class MissingArgument:
    """The reason for an unknown value that depends on an argument which the user did not give."""

    argument: str


Reason = str | MissingArgument


@dataclass(slots=True, eq=False)
class Value:
    """The value of an expression.

    ``data`` is one NumPy scalar for all work items, an array with one for each, or None if it is
    unknown. ``reason`` then says why. ``known_to`` marks the work items that know it, if only some
    do. Values with the same ``key`` were computed in the same way. A pointer's data is a byte
    offset in its ``memory``. An array, struct or vector has no data, but may have ``parts`` by
    offset.
    """

    type: CType
    key: int
    data: Any = None
    reason: Reason = DATA
    constant: bool = False
    memory: "Memory | None" = None
    parts: "dict[int, Value] | None" = None
    known_to: np.ndarray | None = None


@dataclass(slots=True, eq=False)
class Memory:
    """A buffer or a variable.

    ``contents`` has its known values by offset, and ``reason`` says why the rest is unknown.
    ``owners`` are the work items that declared it, and ``depth`` is the number of enclosing
    branches of unknown outcome. ``version`` changes with every write.
    """

    name: str
    type: CType
    space: str
    version: int
    owners: np.ndarray
    depth: int
    contents: dict[int, Value] = field(default_factory=dict)
    reason: Reason = "a variable that was never set"


def unknown_reason(*values: Value) -> Reason:
    """Choose the reason to report for an unknown result of these values.

    Data from a buffer comes first, since giving a missing argument would not help then.
    """
    reasons = [value.reason for value in values if value.data is None]
    return min(
        reasons,
        key=lambda reason: (reason != DATA, isinstance(reason, MissingArgument)),
        default="arithmetic on vectors",
    )
