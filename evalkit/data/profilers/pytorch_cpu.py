"""Read a PyTorch trace from the CPU or the meta device, as the kernels that a GPU would launch.

Operators nest: ``linear`` calls ``addmm``, which on the meta device calls ``mm`` and ``add``. The
calls are walked from the outside in, as far as the first one that is a kernel on a GPU. What the
CPU did within that call is ignored, and so are all the trace's times.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.formatting import count
from evalkit.data.findings import Finding
from evalkit.data.profilers._export import Export
from evalkit.data.profilers._json import Document
from evalkit.data.profilers._torch_events import (
    NO_ID,
    Argument,
    OperatorCall,
    OperatorInputs,
    Tensor,
    TraceEvents,
    UnknownWork,
)
from evalkit.data.profilers._torch_launches import (
    COMPOSITE,
    COPYING,
    FREE,
    FUSED,
    SCALAR_TYPES,
    Shapes,
    known_shape,
    launched_shapes,
    moving,
    untyped,
)
from evalkit.data.profilers._torch_operators import OperatorShape, has_shape_function, stem_of
from evalkit.data.profilers._torch_work import without_defaults
from evalkit.hardware.peaks import DEFAULT_PRECISION
from evalkit.operators.operator import ELEMENT_BYTES

_BACKWARD_NODE = "autograd::engine::evaluate_function: "
_COMPILED_REGION = "Torch-Compiled Region"
_MATRIX_PRODUCTS = ("mm", "addmm", "bmm", "baddbmm", "convolution")
_FLOATING = ("fp64", "fp32", "fp16", "bf16")
# The most elements that one launch of a `_foreach_` operator handles: 320 blocks of 65,536.
_FOREACH_ELEMENTS = 320 * 2**16
_FRAGMENT_SHARE = 0.1  # a step with a smaller share of the longest one's launches is not counted
_DEEPEST_NESTING = 100


class TracedKernels(NamedTuple):
    """The kernels of a trace.

    ``launches`` has a row for each shape that an operator launches in a phase: `phase`, `kernel`,
    `operator`, its dimensions, `precision` and `launches`. They are the sum over ``steps`` steps.
    """

    launches: pd.DataFrame
    steps: int
    findings: list[Finding]


class _Launch(NamedTuple):
    start: float
    phase: str
    name: str
    shape: OperatorShape


def read_cpu_trace(path: Path, precision: str | None = None) -> TracedKernels:
    """Read a trace that has no GPU in it. ``precision`` replaces the one that it was traced in."""
    export = Export(path)
    is_bare_list = export.start.lstrip().startswith("[")
    events = TraceEvents(Document(export).entries("" if is_bare_list else "traceEvents"), export)
    calls = events.operator_calls()
    if not any(call.inputs for call in calls):
        lacking = "its operators have no shapes" if calls else "no PyTorch operator"
        raise InputError(
            f"{path}: has no kernel launch, and {lacking}. Profile again with "
            "`torch.profiler.profile(record_shapes=True)`."
        )

    types = _Types(_main_precision(calls), precision)
    walk = _Walk(calls, types)
    launches = _with_foreach_optimizer(walk.launches, sorted(events.optimizer_steps))
    unknown = [f"{name} ({calls:,})" for name, calls in Counter(walk.unknown).most_common()]
    if not launches:
        named = f" These were not understood: {', '.join(unknown)}." if unknown else ""
        raise InputError(f"{path}: has no operator that would launch a kernel on a GPU.{named}")

    steps = _count_steps(launches, sorted(events.steps))
    export.note(
        "cpu-trace",
        "has no GPU in it, so its operators are predicted from their shapes: {launches} in "
        "{steps}, {precision}",
        launches=count(sum(launch.shape.passes for launch in launches), "launch", "launches"),
        steps=count(steps, "step"),
        precision=types.describe(),
    )
    if unknown:
        export.note(
            "not-understood",
            "these operators were not understood, and their calls are missing from every time: "
            "{operators}.",
            "warning",
            operators=", ".join(unknown),
        )
    if walk.by_parts:
        export.note(
            "counted-by-parts",
            "these operators are counted by those that they call, so any kernel of their own is "
            "missing: {operators}.",
            operators=", ".join(sorted(walk.by_parts)),
        )
    return TracedKernels(_table(launches, types), steps, list(export.findings.values()))


def _main_precision(calls: Iterable[OperatorCall]) -> str:
    """Find the precision that the model computes in: that of its products, or else of most data."""
    in_products: Counter[str] = Counter()
    anywhere: Counter[str] = Counter()
    # Autocast calls a product twice, before and after it casts. The math form of attention and
    # the meta device's `addmm` work in fp32 within, whatever they are given.
    casting = {call.parent for call in calls if call.parent and call.parent.name == call.name}
    for call in calls:
        is_product = stem_of(call.name) in _MATRIX_PRODUCTS and call not in casting
        for tensor in call.inputs.tensors() if call.inputs else ():
            if tensor.precision in _FLOATING:
                anywhere[tensor.precision] += tensor.stored
                if is_product and not _is_within_kernel(call):
                    in_products[tensor.precision] += tensor.stored
    elements = in_products or anywhere
    return elements.most_common(1)[0][0] if elements else DEFAULT_PRECISION


def _is_within_kernel(call: OperatorCall) -> bool:
    """Tell whether a call is part of another product or of attention, or of the backward pass."""
    while call.parent:
        outer = call.parent.name
        is_kernel = stem_of(outer) in _MATRIX_PRODUCTS or "_attention_math" in outer
        if outer.startswith(_BACKWARD_NODE) or (is_kernel and outer != call.name):
            return True
        call = call.parent
    return False


@dataclass(frozen=True)
class _Types:
    """The precision that a model was ``traced`` in, and the one ``wanted`` on the GPU.

    Only tensors of the traced precision change, so a 16-bit model keeps its fp32 parts.
    """

    traced: str
    wanted: str | None

    @property
    def stored(self) -> str:
        """The precision of the model's tensors on the GPU. Only products run in a narrower one."""
        if self.wanted is None or self.wanted in _FLOATING:
            return self.wanted or self.traced
        if self.wanted == "tf32":
            return "fp32"
        return "fp16" if self.traced == "fp16" else "bf16"

    def tensor(self, tensor: Tensor) -> Tensor:
        if tensor.precision != self.traced:
            return tensor
        return tensor._replace(precision=self.stored, element_bytes=int(ELEMENT_BYTES[self.stored]))

    def inputs(self, inputs: OperatorInputs | None) -> OperatorInputs:
        if inputs is None:
            raise UnknownWork
        if self.stored == self.traced:
            return inputs
        return OperatorInputs(
            tuple(
                Argument(self.tensor(argument.tensor)) if argument.tensor else argument
                for argument in inputs.arguments
            )
        )

    def arithmetic(self, shape: OperatorShape) -> str:
        """Give the precision of a kernel's arithmetic."""
        precision = shape.precision or DEFAULT_PRECISION
        if self.wanted is None:  # PyTorch's default lets cuDNN use tf32, and not cuBLAS
            return "tf32" if (shape.operator, precision) == ("convolution", "fp32") else precision
        is_product = shape.operator in ("gemm", "convolution")
        return self.wanted if is_product and precision == self.stored else precision

    def describe(self) -> str:
        if self.wanted is None and self.traced == "fp32":
            return (
                "in fp32 as traced, with convolutions in tf32 as PyTorch runs them. If it will run "
                "in 16 bits, give --precision bf16."
            )
        if self.wanted in (None, self.traced):
            return f"in {self.traced} as traced."
        if self.wanted == self.stored:
            return f"in {self.wanted} in place of {self.traced}."
        return f"with products in {self.wanted} and the rest in {self.stored}."


@dataclass(eq=False)
class _FusedCall:
    """A call that a GPU fuses, whose parts each left a node for the backward pass.

    ``nodes_run`` are the sequence numbers of those that the current backward pass has reached.
    ``needless_copies`` is as in ``_Walk``, for the gradients.
    """

    name: str
    backward: Shapes
    needless_copies: list[int]
    nodes_run: set[int] = field(default_factory=set)


class _Walk:
    """One walk over a trace's calls.

    Attributes
    ----------
    launches
        The kernels that a GPU would launch.
    unknown
        The name of each call that was not understood.
    by_parts
        The unlisted operators of PyTorch that were counted by those that they call.
    """

    def __init__(self, calls: list[OperatorCall], types: _Types) -> None:
        self.launches: list[_Launch] = []
        self.unknown: list[str] = []
        self.by_parts: set[str] = set()
        self._types = types
        self._phase = "forward"
        self._depth = 0
        self._fused_call_of: dict[int, _FusedCall] = {}  # by the sequence number of a part
        # A fused kernel lays out its result as its query is. The math form of attention does not,
        # so the program then makes copies of so many elements, which a GPU would not.
        self._needless_copies: list[int] = []
        self._children: dict[OperatorCall | None, list[OperatorCall]] = defaultdict(list)
        for call in calls:
            self._children[call.parent].append(call)
        self._visit_all(self._children[None])

    def _visit_all(self, calls: Iterable[OperatorCall]) -> None:
        self._depth += 1
        for call in calls:
            if self._depth > _DEEPEST_NESTING:
                self.unknown.append(call.name)
            elif call.name.startswith(_BACKWARD_NODE):
                self._visit_backward(call)
            else:
                self._visit(call)
        self._depth -= 1

    def _visit(self, call: OperatorCall) -> None:
        # Calls share a sequence number until one makes a node, so the last of them made it.
        self._fused_call_of.pop(call.sequence, None)
        stem = stem_of(call.name)
        children = self._children[call]
        if stem in FREE or call.name.startswith("prims::"):
            return
        if stem in COMPOSITE and (children or not has_shape_function(stem)):
            self._visit_all(children)
        elif again := [child for child in children if child.name == call.name]:
            # Autocast casts the arguments and calls the operator again. So does an overload that
            # only wraps a number in a tensor, but that number stays on the host.
            casts = [child for child in children if child.name == "aten::to" and _is_array(child)]
            self._visit_all([*casts, again[-1]] if "::" in call.name else children)
        elif not self._is_empty(call):
            try:
                is_counted = self._add_fused(call) if stem in FUSED else self._add_kernels(call)
            except UnknownWork:
                is_counted = False
            if not is_counted:
                self._visit_unknown(call)

    def _visit_backward(self, node: OperatorCall) -> None:
        """Count a node of the backward pass. The nodes of a fused call count once, together."""
        outer_phase, self._phase = self._phase, "backward"
        fused = self._fused_call_of.get(node.sequence)
        function_name = node.name.removeprefix(_BACKWARD_NODE)
        calls = [
            inner
            for child in self._children[node]
            for inner in (self._children[child] if child.name == function_name else [child])
        ]
        if fused is None:
            self._visit_all(calls)
        else:
            # A checkpoint computes the forward pass again. Only its calls have a sequence number.
            self._visit_all(call for call in calls if call.sequence != NO_ID)
            if not fused.nodes_run or node.sequence in fused.nodes_run:
                fused.nodes_run.clear()
                self._add(node, fused.backward, f"{fused.name}_backward")
                self._needless_copies = list(fused.needless_copies)
            fused.nodes_run.add(node.sequence)
        self._phase = outer_phase

    def _visit_unknown(self, call: OperatorCall) -> None:
        """Count what an unlisted call calls. Name it, unless that is more than copies and fills."""
        launches, unknown = len(self.launches), len(self.unknown)
        self._visit_all(self._children[call])
        if call.name.startswith(_COMPILED_REGION):  # its own kernels are not recorded on the CPU
            self.unknown.append("the kernels of torch.compile")
            return
        inner = {stem_of(launch.name) for launch in self.launches[launches:]}
        if "::" in call.name:
            is_explained = bool(inner - COPYING)
        else:  # a custom autograd function, or a mark
            is_explained = bool(self._children[call]) or not _is_array(call)
        if not is_explained:
            self.unknown[unknown:] = [call.name]
        elif call.name.startswith("aten::") and stem_of(call.name) not in FUSED:
            self.by_parts.add(call.name)

    def _is_empty(self, call: OperatorCall) -> bool:
        """Tell whether a call works on no element, as does an expert that got no token."""
        tensors = call.inputs.tensors() if call.inputs else []
        has_no_rows = any(len(tensor.sizes) > 1 and not tensor.stored for tensor in tensors)
        # An `out` argument is often an empty vector, which the operator resizes.
        is_first_empty = bool(tensors) and not tensors[0].stored and "arange" not in call.name
        return call.name.startswith("aten::") and (has_no_rows or is_first_empty)

    def _add(self, call: OperatorCall, shapes: Shapes, name: str | None = None) -> None:
        self.launches += [
            _Launch(call.start, self._phase, name or call.name, shape) for shape in shapes
        ]

    def _add_fused(self, call: OperatorCall) -> bool:
        inputs = self._types.inputs(call.inputs)
        forward, backward = FUSED[stem_of(call.name)](inputs)
        self._add(call, forward)
        parts = [call, *self._descendants(call)]
        copied = []
        if any(part.name.endswith("_attention_math") for part in parts):
            copied = [tensor.stored * _is_permuted(tensor) for tensor in inputs.tensors()[:3]]
            # A checkpoint's second forward pass may come among the nodes of the backward one.
            earlier = self._needless_copies if self._phase == "backward" else []
            self._needless_copies = earlier + copied[:1]
        fused = _FusedCall(call.name, backward, copied)
        if forward:
            numbers = {part.sequence for part in parts} - {NO_ID}
            self._fused_call_of |= dict.fromkeys(numbers, fused)
        return True

    def _add_kernels(self, call: OperatorCall) -> bool:
        """Add the kernels of a listed operator, and tell whether it is one."""
        stem = stem_of(call.name)
        inputs = self._types.inputs(call.inputs)
        shapes: Shapes | None
        if stem == "clone" and inputs.tensor(0).stored in self._needless_copies:
            self._needless_copies.remove(inputs.tensor(0).stored)
            shapes = []
        elif stem == "_to_copy":
            shapes = self._cast(call, inputs)
        elif stem in ("index", "_unsafe_index"):
            shapes = self._index(call, inputs)
        elif stem.startswith("_foreach_"):
            shapes = self._foreach(call, inputs)
        elif stem in COMPOSITE:  # its inner calls were not recorded
            shapes = [known_shape(call.name, inputs)]
        else:
            shapes = launched_shapes(call.name, inputs, self._types.stored)
        self._add(call, shapes or [])
        return shapes is not None

    def _cast(self, call: OperatorCall, inputs: OperatorInputs) -> Shapes:
        """Give the kernel that changes a tensor's type. A move to another device has none."""
        source = inputs.tensor(0)
        copies = [child for child in self._children[call] if child.name == "aten::copy_"]
        if copies:
            result = self._types.inputs(copies[0].inputs).tensor(0)
        elif (code := (inputs.integers(1) or [NO_ID])[0]) in SCALAR_TYPES:
            result = self._types.tensor(Tensor((), 1, *SCALAR_TYPES[code]))
        else:
            return []
        if (result.element_bytes, result.precision) == (source.element_bytes, source.precision):
            return []
        return [moving(math.prod(source.sizes), result, 1, source.bytes)]

    def _index(self, call: OperatorCall, inputs: OperatorInputs) -> Shapes:
        """Give the kernel of ``x[indices]``. Only an inner call shows the size of its result."""
        for child in self._children[call]:
            if child.name in ("aten::as_strided", "aten::new_empty") and child.inputs:
                elements = math.prod(child.inputs.integers(1))
                return [moving(elements, inputs.tensor(0), 2)] if elements else []
        raise UnknownWork

    def _foreach(self, call: OperatorCall, inputs: OperatorInputs) -> Shapes:
        """Give the kernels over a list of tensors, for which the CPU calls an operator on each."""
        first = len(self.launches)
        self._visit_all(child for child in self._children[call] if _is_array(child))
        shapes = [launch.shape for launch in self.launches[first:]]
        del self.launches[first:]
        lengths = inputs.list_lengths()
        if shapes or not lengths:
            if not shapes and not self._children[call]:
                raise UnknownWork  # a long list is not recorded
            return _merged(shapes)
        if not any(inputs.listed_sizes(0)):
            return []  # an optimizer's counts of steps, which stay on the host
        passes = (sum(lengths) + lengths[0]) / max(lengths[0], 1)
        return _merged([untyped(lengths[0], passes, self._types.stored)])

    def _descendants(self, call: OperatorCall) -> Iterator[OperatorCall]:
        waiting = list(self._children[call])
        while waiting:
            inner = waiting.pop()
            waiting += self._children[inner]
            yield inner


def _is_array(call: OperatorCall) -> bool:
    """Tell whether a call is given a tensor that is more than a single number."""
    return call.inputs is not None and any(tensor.sizes for tensor in call.inputs.tensors())


def _is_permuted(tensor: Tensor) -> bool:
    """Tell whether a tensor's axes are in another order in memory, as after a transpose."""
    axes = zip(tensor.strides, tensor.sizes, strict=False)
    strides = [stride for stride, size in axes if size > 1]
    return strides != sorted(strides, reverse=True)


def _merged(shapes: Iterable[OperatorShape]) -> Shapes:
    """Join element-wise kernels into the few launches that a ``_foreach_`` operator makes."""
    elements: Counter[tuple[float, str | None]] = Counter()
    others = []
    for shape in shapes:
        sizes = dict(shape.dimensions)
        if shape.operator == "elementwise":
            elements[sizes["tensors"], shape.precision] += int(sizes["m"]) * shape.passes
        else:
            others.append(shape)
    merged = []
    for (tensors, precision), total in elements.items():
        launches = math.ceil(total / _FOREACH_ELEMENTS)
        dimensions = ("m", round(total / launches)), ("tensors", tensors)
        merged.append(OperatorShape("elementwise", dimensions, precision, launches))
    return merged + others


def _span_of(time: float, spans: list[tuple[float, float]]) -> int | None:
    latest = bisect_right(spans, (time, math.inf)) - 1
    return latest if latest >= 0 and time <= spans[latest][1] else None


def _with_foreach_optimizer(
    launches: list[_Launch], optimizer_steps: list[tuple[float, float]]
) -> list[_Launch]:
    """Join an optimizer's kernels over its parameters, as PyTorch does on a GPU but not the CPU."""
    kept = []
    by_operator: dict[tuple[int, str], Shapes] = defaultdict(list)
    for launch in launches:
        step = _span_of(launch.start, optimizer_steps)
        if step is None or launch.shape.operator != "elementwise":
            kept.append(launch)
        elif dict(launch.shape.dimensions)["m"] > 1:  # a count of steps stays on the host
            by_operator[step, launch.name].append(launch.shape)
    return kept + [
        _Launch(optimizer_steps[step][0], "optimizer", name, shape)
        for (step, name), shapes in by_operator.items()
        for shape in _merged(shapes)
    ]


def _count_steps(launches: list[_Launch], marks: list[tuple[float, float]]) -> int:
    """Count the marked steps, without a fragment at the end. An unmarked trace is one step."""
    in_step = Counter(_span_of(launch.start, marks) for launch in launches)
    del in_step[None]
    most = max(in_step.values(), default=0)
    return sum(launched >= _FRAGMENT_SHARE * most for launched in in_step.values()) or 1


def _table(launches: list[_Launch], types: _Types) -> pd.DataFrame:
    counts: Counter[tuple[str, str, OperatorShape]] = Counter()
    for launch in launches:
        counts[launch.phase, launch.name, launch.shape._replace(passes=1)] += launch.shape.passes
    return pd.DataFrame(
        {
            "phase": phase,
            "kernel": name,
            "operator": shape.operator,
            **dict(without_defaults(shape)),
            "precision": types.arithmetic(shape),
            "launches": launched,
        }
        for (phase, name, shape), launched in counts.items()
    )
