"""Parse a PyTorch trace's events: GPU activities, runtime calls, and operators with their inputs.

Every time here is in microseconds. An activity is a kernel or a memory copy. Its correlation id
ties it to the runtime call that launched it, and its external id to the PyTorch operator.
"""

import math
import re
import sys
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from evalkit.data.profilers._export import COPIES, Export, LaunchShape, grid_in_blocks, sides
from evalkit.data.profilers._json import mapping, number, sequence, text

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
_INTEGER = re.compile(r"-?\d{1,18}")
_REAL = re.compile(r"-?\d{1,18}(?:\.\d*)?(?:e[-+]?\d\d?)?")

# Event categories, in lower case. PyTorch before 1.13 wrote the shorter names.
_COPY_CATEGORIES = ("gpu_memcpy", "gpu_memset", "memcpy", "memset")
_CALL_CATEGORIES = ("cuda_runtime", "cuda_driver", "runtime")
_OPERATOR_CATEGORIES = ("cpu_op", "operator")
_STEP = "ProfilerStep#"
_OPTIMIZER_STEP = "Optimizer.step#"
# These ROCm calls give their grid in threads, not in blocks.
_GRID_IN_THREADS = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
_KEPT_CALL = re.compile("Launch|Memcpy|Memset|Synchronize|StreamWaitEvent|(?:Begin|End)Capture")
_SHAPE_KEYS = ("grid", "block", "registers per thread", "shared memory")
# The columns of `TraceEvents.activities`, each with its type code for `array`.
_ACTIVITY_COLUMNS = {
    "kind": "i",
    "start": "d",
    "duration": "d",
    "correlation": "q",
    "external_id": "q",
}
_INT64_LIMIT = 2**63
NO_ID = -1

Thread = tuple[str, str]
_Value = TypeVar("_Value")


class UnknownWork(Exception):
    """The trace lacks something that is needed to count an operator's work."""


class Tensor(NamedTuple):
    """A tensor argument.

    ``stored`` is the number of elements in memory. It is less than the product of ``sizes`` where a
    dimension is broadcast with a stride of zero. ``precision`` is None for integers and booleans.
    ``strides`` is empty if they were not recorded.
    """

    sizes: tuple[int, ...]
    stored: int
    element_bytes: int
    precision: str | None
    strides: tuple[int, ...] = ()

    @property
    def bytes(self) -> int:
        return self.stored * self.element_bytes


class Argument(NamedTuple):
    """One argument: a tensor, the sizes in a list of tensors, or the text of a plain value."""

    tensor: Tensor | None = None
    listed_sizes: tuple[tuple[int, ...], ...] = ()
    value: str = ""


class OperatorInputs(NamedTuple):
    """The arguments of one operator call, by position, as ``record_shapes=True`` writes them."""

    arguments: tuple[Argument, ...]

    def tensor(self, position: int) -> Tensor:
        """Return the tensor at a position, or raise ``UnknownWork`` if there is none."""
        tensor = self._at(position).tensor
        if tensor is None:
            raise UnknownWork
        return tensor

    def tensors(self) -> list[Tensor]:
        return [argument.tensor for argument in self.arguments if argument.tensor is not None]

    def list_lengths(self) -> list[int]:
        """Count the elements in each list of tensors. PyTorch does not record long lists."""
        lists = (argument.listed_sizes for argument in self.arguments)
        return [sum(map(prod, sizes)) for sizes in lists if sizes]

    def listed_sizes(self, position: int) -> tuple[tuple[int, ...], ...]:
        """Return the sizes in the list of tensors at a position. It is empty if there is none."""
        return self._at(position).listed_sizes

    def reals(self, position: int) -> list[float]:
        """Parse a number or a list of numbers. The result is empty if it was not recorded."""
        return [float(digits) for digits in _REAL.findall(self._at(position).value)]

    def integers(self, position: int) -> list[int]:
        """Parse an integer or a list of integers. The result is empty if it was not recorded."""
        return [int(digits) for digits in _INTEGER.findall(self._at(position).value)]

    def scalars(self) -> list[int]:
        """Return all the arguments that are single integers, in order."""
        values = (argument.value for argument in self.arguments)
        return [int(value) for value in values if _INTEGER.fullmatch(value)]

    def flags(self, position: int) -> list[bool]:
        """Parse a boolean or a list of booleans. The result is empty if it was not recorded."""
        return [word == "True" for word in re.findall("True|False", self._at(position).value)]

    def _at(self, position: int) -> Argument:
        return self.arguments[position] if position < len(self.arguments) else Argument()


class ActivityKind(NamedTuple):
    """The fields that many kernels or copies share, stored once for all of them.

    ``symbol`` is the kernel's name, or None for a copy. ``understood`` says whether the FLOPs and
    bytes of the operator that launched it could be counted.
    """

    symbol: str | None
    device: str
    stream: str
    shape: LaunchShape
    understood: bool = False


class HostCall(NamedTuple):
    """A call of the CUDA or HIP runtime. On ROCm, ``shape`` holds the launch's grid and block."""

    name: str
    start: float
    end: float
    thread: Thread
    shape: LaunchShape


@dataclass(eq=False, slots=True)
class OperatorCall:
    """One call of a PyTorch operator. ``parent`` is the operator that called it.

    ``sequence`` is autograd's number for the next node of the graph when the call began. A node of
    the backward pass has the number of the forward call that made it.
    """

    name: str
    start: float
    end: float
    inputs: OperatorInputs | None
    sequence: int = NO_ID
    parent: "OperatorCall | None" = None


class TraceEvents:
    """The events that evalkit uses, collected in one pass over a trace.

    Attributes
    ----------
    activities
        A row for each kernel and copy: ``start``, ``duration``, ``correlation``, ``external_id``,
        and as ``kind`` an index into ``kinds``. It holds only numbers, as it may have millions of
        rows.
    kinds
        The distinct names, streams and launch shapes.
    calls, call_of
        The runtime calls that launch, copy, wait or capture a graph: all, and by correlation id.
    steps, optimizer_steps
        The start and end on the host of each ``ProfilerStep`` mark, and each optimizer's step.
    categories
        Every event category that was seen, in lower case.
    """

    def __init__(self, events: Iterable[dict[str, Any]], export: Export) -> None:
        self.kinds: list[ActivityKind] = []
        self.calls: list[HostCall] = []
        self.call_of: dict[int, HostCall] = {}
        self.steps: list[tuple[float, float]] = []
        self.optimizer_steps: list[tuple[float, float]] = []
        self.categories: set[str] = set()
        self._columns: dict[str, array[Any]] = {
            name: array(code) for name, code in _ACTIVITY_COLUMNS.items()
        }
        self._index_of_kind: dict[ActivityKind, int] = {}
        self._index_of_raw_kind: dict[str, int] = {}
        self._operator_of: dict[int, OperatorCall] = {}
        self._operators: dict[Thread, list[OperatorCall]] = defaultdict(list)
        self._interned: dict[Any, Any] = {}
        for event in events:
            skipped = self._add(event)
            if skipped:
                export.skipped[skipped] += 1
        for operators in self._operators.values():
            _nest(operators)
        columns = {name: np.asarray(values) for name, values in self._columns.items()}
        self.activities = pd.DataFrame(columns, copy=False)

    def kind_index(self, kind: ActivityKind) -> int:
        """Return a kind's index in ``kinds``, adding it if it is new."""
        if kind not in self._index_of_kind:
            self._index_of_kind[kind] = len(self.kinds)
            self.kinds.append(kind)
        return self._index_of_kind[kind]

    def per_activity(self, of_kind: Callable[[ActivityKind], Any]) -> np.ndarray:
        """Evaluate a function once for each kind, and return its value for each activity."""
        return np.array([of_kind(kind) for kind in self.kinds])[self.activities["kind"]]

    def is_kernel(self) -> np.ndarray:
        """Tell for each activity whether it is a kernel, and not a copy."""
        return self.per_activity(lambda kind: kind.symbol is not None).astype(bool)

    def streams(self) -> Iterator[np.ndarray]:
        """Yield the positions of each stream's kernels and copies, in order of their start."""
        numbers: dict[tuple[str, str], int] = {}
        stream = self.per_activity(
            lambda kind: numbers.setdefault((kind.device, kind.stream), len(numbers))
        )
        start = self.activities["start"].to_numpy()
        is_placed = ~np.isnan(start)
        for stream_number in numbers.values():
            positions = np.flatnonzero(is_placed & (stream == stream_number))
            if len(positions):
                yield positions[np.argsort(start[positions], kind="stable")]

    def call_starts(self) -> pd.Series:
        """Return when the host launched each activity, or NaN where its call was not recorded."""
        starts = {correlation: call.start for correlation, call in self.call_of.items()}
        return self.activities["correlation"].map(pd.Series(starts, dtype=float))

    def is_linked(self) -> pd.Series:
        """Tell for each activity whether the trace has its runtime call or its operator."""
        has_call = self.activities["correlation"].isin(self.call_of)
        return has_call | self.activities["external_id"].isin(self._operator_of)

    def operator_calls(self) -> list[OperatorCall]:
        """Return the operator calls of all threads by their start, each before those within it."""
        calls = (call for of_thread in self._operators.values() for call in of_thread)
        return sorted(calls, key=lambda call: call.start)

    def operator_of(self, correlation: int, external_id: int) -> OperatorCall | None:
        """Find the innermost operator that was running when an activity was launched."""
        call = self.call_of.get(correlation)
        named = self._operator_of.get(external_id)
        if call is None or (named is not None and named.start <= call.start <= named.end):
            return named
        # In older traces a kernel's external id is not its operator's.
        operators = self._operators.get(call.thread, [])
        started = bisect_right(operators, call.start, key=lambda operator: operator.start)
        operator = operators[started - 1] if started else None
        while operator is not None and operator.end < call.end:
            operator = operator.parent
        return operator

    def _add(self, event: dict[str, Any]) -> str | None:
        """Store an event if it is useful. Return None for a kernel, or else why it is not one."""
        category = str(event.get("cat")).lower()
        self.categories.add(category)
        name = text(event.get("name"))
        not_a_kernel = COPIES if "mem" in category else "events that are not kernels"
        if event.get("ph", "X") != "X" or name is None:
            return not_a_kernel
        start = number(event.get("ts"))
        duration = number(event.get("dur"))
        if category == "kernel":
            if duration is None:
                return "kernel events without a duration"
            self._add_activity(name, start, duration, event)
            return None
        if start is None or duration is None:
            return not_a_kernel
        if category in _COPY_CATEGORIES:
            self._add_activity(None, start, duration, event)
        elif name.startswith((_STEP, _OPTIMIZER_STEP)):
            marks = self.steps if name.startswith(_STEP) else self.optimizer_steps
            if not category.startswith("gpu_"):
                marks.append((start, start + duration))
        elif category in _CALL_CATEGORIES:
            self._add_call(sys.intern(name), start, start + duration, event)
        elif category in _OPERATOR_CATEGORIES:
            self._add_operator(sys.intern(name), start, start + duration, event)
        return not_a_kernel

    def _add_activity(
        self, symbol: str | None, start: float | None, duration: float, event: dict[str, Any]
    ) -> None:
        args = mapping(event.get("args"))
        device = args.get("device", event.get("pid"))
        stream = args.get("stream", event.get("tid"))
        # Parsing a launch shape is slow, so equal raw values are parsed only once.
        raw_kind = repr((symbol, device, stream, *map(args.get, _SHAPE_KEYS)))
        if raw_kind not in self._index_of_raw_kind:
            kind = ActivityKind(symbol, str(device), str(stream), _launch_shape(args))
            self._index_of_raw_kind[raw_kind] = self.kind_index(kind)
        self._columns["kind"].append(self._index_of_raw_kind[raw_kind])
        self._columns["start"].append(math.nan if start is None else start)
        self._columns["duration"].append(duration)
        self._columns["correlation"].append(_identifier(args.get("correlation")))
        self._columns["external_id"].append(_external_id(args))

    def _add_call(self, name: str, start: float, end: float, event: dict[str, Any]) -> None:
        if not _KEPT_CALL.search(name):
            return
        args = mapping(event.get("args"))
        shape = _launch_shape(args) if name.startswith("hip") else LaunchShape()
        if name in _GRID_IN_THREADS:
            shape = shape._replace(grid=grid_in_blocks(shape.grid, shape.block))
        call = HostCall(name, start, end, self._thread(event), self._intern(shape))
        self.calls.append(call)
        correlation = _identifier(args.get("correlation"))
        if correlation != NO_ID:
            self.call_of[correlation] = call

    def _add_operator(self, name: str, start: float, end: float, event: dict[str, Any]) -> None:
        args = mapping(event.get("args"))
        inputs = self._intern(_parse_inputs(args))
        operator = OperatorCall(name, start, end, inputs, _identifier(args.get("Sequence number")))
        self._operators[self._thread(event)].append(operator)
        external_id = _external_id(args)
        if external_id != NO_ID:
            self._operator_of[external_id] = operator

    def _thread(self, event: dict[str, Any]) -> Thread:
        return self._intern((str(event.get("pid")), str(event.get("tid"))))

    def _intern(self, value: _Value) -> _Value:
        """Reuse an equal value that is already stored, since a trace repeats a few many times."""
        return self._interned.setdefault(value, value)


def _identifier(value: Any) -> int:
    whole = _whole_number(value)
    return NO_ID if whole is None else whole


def _whole_number(value: Any) -> int | None:
    """Read an id or a size. A tool that rewrote the trace may have made it ``7.0`` or ``"7"``."""
    if type(value) is not int:
        real = number(value)
        value = int(real) if real is not None and real.is_integer() else -1
    return value if 0 <= value < _INT64_LIMIT else None


def _external_id(args: dict[str, Any]) -> int:
    return _identifier(args.get("External id", args.get("external id")))


def _launch_shape(args: dict[str, Any]) -> LaunchShape:
    grid, block, registers, shared_bytes = map(args.get, _SHAPE_KEYS)
    return LaunchShape(_sides(grid), _sides(block), number(registers), number(shared_bytes))


def _sides(lengths: Any) -> tuple[int, ...]:
    return sides(map(number, sequence(lengths)[:3]))


def _nest(operators: list[OperatorCall]) -> None:
    """Sort one thread's operator calls by their start, and set each one's ``parent``."""
    operators.sort(key=lambda operator: (operator.start, -operator.end))
    running: list[OperatorCall] = []
    for operator in operators:
        while running and (running[-1].end < operator.end or running[-1].end <= operator.start):
            running.pop()
        operator.parent = running[-1] if running else None
        running.append(operator)


def _parse_inputs(args: Any) -> OperatorInputs | None:
    """Parse an operator event's ``args``. Return None if shapes were not recorded."""
    args = mapping(args)
    dimensions = sequence(args.get("Input Dims", args.get("Input dims")))
    if not dimensions:
        return None
    types, strides, values = (
        dict(enumerate(sequence(args.get(key))))
        for key in ("Input type", "Input Strides", "Concrete Inputs")
    )
    arguments = (
        _parse_argument(sizes, str(types.get(at)), strides.get(at), values.get(at))
        for at, sizes in enumerate(dimensions)
    )
    return OperatorInputs(tuple(arguments))


def _parse_argument(dimensions: Any, type_name: str, strides: Any, value: Any) -> Argument:
    if type_name == "TensorList":
        listed = (_sizes(one) for one in sequence(dimensions))
        return Argument(listed_sizes=tuple(sizes for sizes in listed if sizes is not None))
    sizes = _sizes(dimensions)
    if sizes is None or type_name not in _ELEMENTS:
        return Argument(value=value if isinstance(value, str) else "")
    steps = tuple(_whole_number(stride) for stride in sequence(strides))
    if len(steps) != len(sizes) or None in steps:
        return Argument(Tensor(sizes, prod(sizes), *_ELEMENTS[type_name]))
    stored = prod(size for size, step in zip(sizes, steps, strict=True) if step)
    return Argument(
        Tensor(sizes, stored, *_ELEMENTS[type_name], tuple(step or 0 for step in steps))
    )


def _sizes(dimensions: Any) -> tuple[int, ...] | None:
    if not isinstance(dimensions, list):
        return None
    sizes = tuple(size for size in map(_whole_number, dimensions) if size is not None)
    return sizes if len(sizes) == len(dimensions) and prod(sizes) < _INT64_LIMIT else None
