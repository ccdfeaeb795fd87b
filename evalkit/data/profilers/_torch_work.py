"""Share out each PyTorch operator's FLOPs and bytes among the kernels that it launched.

Operators nest, and one call may launch several kernels, so the aim is to count its work once.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalkit.data.profilers._export import Labels
from evalkit.data.profilers._torch_events import ActivityKind, HostCall, OperatorCall, TraceEvents
from evalkit.data.profilers._torch_operators import OperatorShape, operator_shape
from evalkit.operators.shapes import OPERATORS, work_of

# Kernels that only rearrange a product's operands or add up its partial results. One may run for
# longer than the product itself, and must still not be given its FLOPs.
_AUXILIARY = re.compile(
    r"nchwToNhwc|nhwcToNchw|transpose|tensorTransform|convertTensor|AddPadding|SubTensorOp|"
    r"Im2d?2?Col|Col2Im|splitKreduce|elementwise_kernel|reduce_kernel|scalePacked",
    re.IGNORECASE,
)
# Products of fp32 tensors may run on tensor cores, which only the kernel's name shows.
_TF32 = re.compile(r"tf32|xf32|tensorop_s16[48]8?gemm|tensorop_s1688(?:fprop|dgrad|wgrad)")
_MATRIX_OPERATORS = ("gemm", "attention", "convolution")
_DEEPEST_NESTING = 8  # how many enclosing operators are searched for one that is understood


class _Launch(NamedTuple):
    """One launch, with the innermost operator behind it. ``blocks`` is 1 if it is not known."""

    symbol: str
    duration: float
    blocks: int
    operator: OperatorCall | None


class _KernelWork(NamedTuple):
    """The columns that a launch gains from its operator.

    ``labels`` and ``details`` are as in ``LaunchShape``. ``understood`` is true if the operator's
    work was counted, even where another of its kernels was given that work.
    """

    labels: Labels = ()
    details: Labels = ()
    understood: bool = False


class _KernelPart(NamedTuple):
    """A kernel's part in an operator call: it does ``share`` times the work of ``shape``."""

    launched_by: str
    shape: OperatorShape
    share: float


def assign_work(events: TraceEvents) -> None:
    """Label each kernel in ``events`` with its operator's dimensions, FLOPs and bytes."""
    _assign_linked_work(events)
    is_kernel = events.is_kernel()
    for stream in events.streams():
        if is_kernel[stream].any():
            _copy_work_from_repeat(stream[is_kernel[stream]], events)


def _assign_linked_work(events: TraceEvents) -> None:
    """Give work to the kernels whose runtime call or operator is in the trace."""
    linked = events.activities[events.is_linked() & events.is_kernel()]
    kinds = []
    kernels = []
    for code, _, duration, correlation, external_id in linked.itertuples(index=False):
        kind = _with_launch_grid(events.kinds[code], events.call_of.get(correlation))
        operator = events.operator_of(correlation, external_id)
        kinds.append(kind)
        kernels.append(_Launch(str(kind.symbol), duration, kind.shape.blocks or 1, operator))
    codes = events.activities["kind"].to_numpy(copy=True)
    for at, kind, work in zip(linked.index, kinds, _work_of_kernels(kernels), strict=True):
        shape = kind.shape._replace(labels=work.labels, details=work.details)
        codes[at] = events.kind_index(kind._replace(shape=shape, understood=work.understood))
    events.activities["kind"] = codes


def _with_launch_grid(kind: ActivityKind, call: HostCall | None) -> ActivityKind:
    """Take the grid from the runtime call: on ROCm a kernel's own is missing or in threads."""
    if call is None or not call.shape.grid:
        return kind
    return kind._replace(shape=kind.shape._replace(grid=call.shape.grid, block=call.shape.block))


def _copy_work_from_repeat(stream: np.ndarray, events: TraceEvents) -> None:
    """Give work to a stream's first kernels, if they were launched before the trace began.

    They have no operator. But they end the previous step, so the same sequence of kernels comes
    again later in the trace, and they take its work.
    """
    earlier = int(np.argmax(events.is_linked().to_numpy()[stream]))
    if not earlier:
        return
    codes = events.activities["kind"].to_numpy(copy=True)
    has_grids = bool(events.kinds[codes[stream[0]]].shape.grid)
    # Spell each kernel and grid as one character, so that a string search finds the sequence.
    letters: dict[tuple[Any, ...], str] = {}
    letter_of_kind = [
        letters.setdefault((kind.symbol, has_grids and kind.shape.grid), chr(len(letters)))
        for kind in events.kinds
    ]
    spelled = "".join(letter_of_kind[code] for code in codes[stream])
    again = spelled.rfind(spelled[:earlier], earlier)
    if again >= 0:
        codes[stream[:earlier]] = codes[stream[again : again + earlier]]
        events.activities["kind"] = codes


def _work_of_kernels(kernels: Sequence[_Launch]) -> list[_KernelWork]:
    """Find each launch's innermost understood operator, and give it its share of the work."""
    launches: dict[OperatorCall, list[int]] = defaultdict(list)
    shapes: dict[OperatorCall, OperatorShape] = {}
    for at, kernel in enumerate(kernels):
        for call in _enclosing_calls(kernel.operator):
            shape = shapes.get(call) or operator_shape(call.name, call.inputs, kernel.symbol)
            if shape is not None:
                shapes[call] = shape
                launches[call].append(at)
                break

    parts = _parts(kernels, launches, shapes)
    described = _count_work(set(parts.values()))
    work = []
    for at, kernel in enumerate(kernels):
        if at in parts:
            work.append(described[parts[at]])
        elif kernel.operator is not None:
            work.append(_KernelWork(details=(("launched_by", kernel.operator.name),)))
        else:
            work.append(_KernelWork())
    return work


def _enclosing_calls(call: OperatorCall | None) -> Iterator[OperatorCall]:
    """Yield an operator call, then the calls that enclose it, from the inside out."""
    for _ in range(_DEEPEST_NESTING):
        if call is None:
            return
        yield call
        call = call.parent


def _parts(
    kernels: Sequence[_Launch],
    launches: dict[OperatorCall, list[int]],
    shapes: dict[OperatorCall, OperatorShape],
) -> dict[int, _KernelPart]:
    """Divide each understood call among its kernels. The keys are positions in ``kernels``."""
    # Where an inner operator has the work, as `mm` does within `linear`, the outer one gets none.
    delegating = {
        outer
        for call, shape in shapes.items()
        if shape.operator != "elementwise"
        for outer in _enclosing_calls(call.parent)
    }
    # Durations are summed over equal calls, so that timing noise cannot change the main kernel.
    durations: dict[OperatorShape, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for call, positions in launches.items():
        for at in positions:
            durations[shapes[call]][kernels[at].symbol] += kernels[at].duration

    parts = {}
    for call, positions in launches.items():
        shape = shapes[call]
        launched = [kernels[at] for at in positions]
        shares = [0.0] * len(launched)
        if call not in delegating:
            shares = _shares(launched, shape.passes, durations[shape])
        for at, share in zip(positions, shares, strict=True):
            as_run = _with_tensor_precision(shape, kernels[at].symbol)
            parts[at] = _KernelPart(call.name, as_run, share)
    return parts


def _shares(launched: list[_Launch], passes: int, duration: dict[str, float]) -> list[float]:
    """Give each launch of one operator call its share of the work.

    Each of the call's ``passes`` goes to one kernel symbol: the longest by ``duration`` that is not
    auxiliary. Several launches of that symbol divide the pass in proportion to their blocks.
    """
    symbols = sorted(
        dict.fromkeys(kernel.symbol for kernel in launched),
        key=lambda symbol: (bool(_AUXILIARY.search(symbol)), -duration[symbol]),
    )
    main = [symbol for symbol in symbols[:passes] if not _AUXILIARY.search(symbol)] or symbols[:1]
    blocks: dict[str, int] = defaultdict(int)
    for kernel in launched:
        blocks[kernel.symbol] += kernel.blocks
    each = passes / len(main)
    return [
        each * kernel.blocks / blocks[kernel.symbol] if kernel.symbol in main else 0.0
        for kernel in launched
    ]


def _with_tensor_precision(shape: OperatorShape, symbol: str) -> OperatorShape:
    """Change fp32 to tf32 where the kernel's name shows that it ran on tensor cores."""
    if shape.precision == "fp32" and shape.operator in _MATRIX_OPERATORS and _TF32.search(symbol):
        return shape._replace(precision="tf32")
    return shape


def _count_work(parts: set[_KernelPart]) -> dict[_KernelPart, _KernelWork]:
    """Count the FLOPs and bytes of all distinct parts at once."""
    rows = [
        dict(part.shape.dimensions, operator=part.shape.operator, precision=part.shape.precision)
        for part in parts
    ]
    amounts = work_of(pd.DataFrame(rows)).itertuples(index=False)
    return {part: _work(part, *amount) for part, amount in zip(parts, amounts, strict=True)}


def _work(part: _KernelPart, flops: float, moved: float) -> _KernelWork:
    """Turn a part, and its whole operator's FLOPs and bytes, into the kernel's columns."""
    details: Labels = (("launched_by", part.launched_by),)
    if not (flops > 0 and moved > 0):
        return _KernelWork(details=details)
    if not part.share:
        return _KernelWork(details=details, understood=True)
    precision = (("precision", part.shape.precision),) if part.shape.precision else ()
    amounts = (("flops", round(flops * part.share)), ("bytes", round(moved * part.share)))
    if part.share != 1:  # the dimensions describe the whole operator, not this kernel
        return _KernelWork((*amounts, *precision), details, understood=True)
    details += (("operator", part.shape.operator), *amounts)
    return _KernelWork((*without_defaults(part.shape), *precision), details, understood=True)


def without_defaults(shape: OperatorShape) -> Labels:
    """Drop the dimensions that equal their defaults, to keep a ``config`` short."""
    given = dict(shape.dimensions)
    defaults = {"backward": 0, **OPERATORS[shape.operator].defaults}
    implied = {
        name: given.get(default) if isinstance(default, str) else default
        for name, default in defaults.items()
    }
    return tuple((name, size) for name, size in shape.dimensions if size != implied.get(name))
