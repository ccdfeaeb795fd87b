"""The events of a PyTorch trace, sorted by what they are. Every time here is in microseconds."""

import math
import re
import sys
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from evalkit.data.profilers._document import mapping, number, sequence, text
from evalkit.data.profilers._export import COPIES, Export
from evalkit.data.profilers._launch import LaunchShape, grid_in_blocks, sides
from evalkit.data.profilers._torch_inputs import Inputs, inputs_of

# Categories in lower case. The shorter ones are those of PyTorch before 1.13.
_COPY_CATEGORIES = ("gpu_memcpy", "gpu_memset", "memcpy", "memset")
_CALL_CATEGORIES = ("cuda_runtime", "cuda_driver", "runtime")
_OPERATOR_CATEGORIES = ("cpu_op", "operator")
_STEP = "ProfilerStep#"
_GRID_IN_THREADS = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
_KEPT_CALL = re.compile("Launch|Memcpy|Memset|Synchronize|StreamWaitEvent|(?:Begin|End)Capture")
_SHAPE_KEYS = ("grid", "block", "registers per thread", "shared memory")
# With the type codes of `array`.
_ACTIVITY_COLUMNS = {
    "kind": "i",
    "start": "d",
    "duration": "d",
    "correlation": "q",
    "external_id": "q",
}
_ID_LIMIT = 2**63
NO_ID = -1

Thread = tuple[str, str]
_Value = TypeVar("_Value")


class ActivityKind(NamedTuple):
    """What many kernels or copies have in common. A copy's ``symbol`` is None.

    It is ``understood`` if the work of the operator that launched it is known.
    """

    symbol: str | None
    device: str
    stream: str
    shape: LaunchShape
    understood: bool = False


class HostCall(NamedTuple):
    """A call of the CUDA or HIP runtime. On ROCm, ``shape`` is the launch that it asked for."""

    name: str
    start: float
    end: float
    thread: Thread
    shape: LaunchShape


@dataclass(eq=False, slots=True)
class OperatorCall:
    """One call of a PyTorch operator. ``parent`` is the call that made it."""

    name: str
    start: float
    end: float
    inputs: Inputs | None
    parent: "OperatorCall | None" = None


class TraceEvents:
    """What is kept from one pass over a trace's events.

    A trace may hold millions of kernels and copies, so ``activities`` is a table of numbers. It has
    each one's ``start``, ``duration``, ``correlation`` and ``external_id``, and as its ``kind`` a
    position in ``kinds``. ``call_of`` has the call that launched it, by its correlation.
    """

    def __init__(self, events: Iterable[dict[str, Any]], export: Export) -> None:
        self.kinds: list[ActivityKind] = []
        self.calls: list[HostCall] = []
        self.call_of: dict[int, HostCall] = {}
        self.steps: list[tuple[float, float]] = []
        self.categories: set[str] = set()
        self._columns: dict[str, array[Any]] = {
            name: array(code) for name, code in _ACTIVITY_COLUMNS.items()
        }
        self._code_of_kind: dict[ActivityKind, int] = {}
        self._code_of_spelling: dict[str, int] = {}
        self._operator_of: dict[int, OperatorCall] = {}
        self._operators: dict[Thread, list[OperatorCall]] = defaultdict(list)
        self._distinct: dict[Any, Any] = {}
        for event in events:
            skipped = self._add(event)
            if skipped:
                export.skipped[skipped] += 1
        for operators in self._operators.values():
            _nest(operators)
        columns = {name: np.asarray(values) for name, values in self._columns.items()}
        self.activities = pd.DataFrame(columns, copy=False)

    def code_of(self, kind: ActivityKind) -> int:
        """Its position in ``kinds``, where it is added if it is new."""
        if kind not in self._code_of_kind:
            self._code_of_kind[kind] = len(self.kinds)
            self.kinds.append(kind)
        return self._code_of_kind[kind]

    def each(self, of_kind: Callable[[ActivityKind], Any]) -> np.ndarray:
        """A number or a truth for each activity, from its kind."""
        return np.array([of_kind(kind) for kind in self.kinds])[self.activities["kind"]]

    def is_kernel(self) -> np.ndarray:
        """Tell for each activity whether it is a kernel, and not a copy."""
        return self.each(lambda kind: kind.symbol is not None).astype(bool)

    def streams(self) -> Iterator[np.ndarray]:
        """Yield the positions of each stream's kernels and copies, in order of their start."""
        numbers: dict[tuple[str, str], int] = {}
        stream = self.each(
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
        """Whether the trace has each activity's call or its operator."""
        has_call = self.activities["correlation"].isin(self.call_of)
        return has_call | self.activities["external_id"].isin(self._operator_of)

    def operator_of(self, correlation: int, external_id: int) -> OperatorCall | None:
        """The innermost operator that was running when an activity was launched."""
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
        """Keep an event if it is of use. Returns why it is not a launch, unless it is one."""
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
        elif name.startswith(_STEP):
            if not category.startswith("gpu_"):
                self.steps.append((start, start + duration))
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
        # Reading a shape is slow, so it is done once for each spelling.
        spelling = repr((symbol, device, stream, *map(args.get, _SHAPE_KEYS)))
        if spelling not in self._code_of_spelling:
            kind = ActivityKind(symbol, str(device), str(stream), _launch_shape(args))
            self._code_of_spelling[spelling] = self.code_of(kind)
        self._columns["kind"].append(self._code_of_spelling[spelling])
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
        call = HostCall(name, start, end, self._thread(event), self._shared(shape))
        self.calls.append(call)
        correlation = _identifier(args.get("correlation"))
        if correlation != NO_ID:
            self.call_of[correlation] = call

    def _add_operator(self, name: str, start: float, end: float, event: dict[str, Any]) -> None:
        args = mapping(event.get("args"))
        operator = OperatorCall(name, start, end, self._shared(inputs_of(args)))
        self._operators[self._thread(event)].append(operator)
        external_id = _external_id(args)
        if external_id != NO_ID:
            self._operator_of[external_id] = operator

    def _thread(self, event: dict[str, Any]) -> Thread:
        return self._shared((str(event.get("pid")), str(event.get("tid"))))

    def _shared(self, value: _Value) -> _Value:
        """An equal value that is kept already, if any: a trace repeats a few of them many times."""
        return self._distinct.setdefault(value, value)


def _identifier(value: Any) -> int:
    return value if type(value) is int and 0 <= value < _ID_LIMIT else NO_ID


def _external_id(args: dict[str, Any]) -> int:
    return _identifier(args.get("External id", args.get("external id")))


def _launch_shape(args: dict[str, Any]) -> LaunchShape:
    grid, block, registers, shared_bytes = map(args.get, _SHAPE_KEYS)
    return LaunchShape(_sides(grid), _sides(block), number(registers), number(shared_bytes))


def _sides(lengths: Any) -> tuple[int, ...]:
    return sides(map(number, sequence(lengths)[:3]))


def _nest(operators: list[OperatorCall]) -> None:
    """Put one thread's calls in order, and give each its parent."""
    operators.sort(key=lambda operator: (operator.start, -operator.end))
    running: list[OperatorCall] = []
    for operator in operators:
        while running and (running[-1].end < operator.end or running[-1].end <= operator.start):
            running.pop()
        operator.parent = running[-1] if running else None
        running.append(operator)
