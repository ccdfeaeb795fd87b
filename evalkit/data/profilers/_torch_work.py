"""Giving each kernel of a trace the work of the operator that launched it, counted once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from evalkit.data.profilers._launch import Labels
from evalkit.data.profilers._torch_elementwise import elementwise_shape
from evalkit.data.profilers._torch_events import OperatorCall
from evalkit.data.profilers._torch_inputs import Inputs, NotRecorded
from evalkit.data.profilers._torch_operators import SHAPES, OperatorShape
from evalkit.operators.shapes import OPERATORS, work_of

# Kernels that only prepare a product's operands, or gather its parts. They can outlast it.
_AUXILIARY = re.compile(
    r"nchwToNhwc|nhwcToNchw|transpose|tensorTransform|convertTensor|AddPadding|SubTensorOp|"
    r"Im2d?2?Col|Col2Im|splitKreduce|elementwise_kernel|reduce_kernel|scalePacked",
    re.IGNORECASE,
)
# Products of fp32 tensors may run on tensor cores, which only the kernel's name shows.
_TF32 = re.compile(r"tf32|xf32|tensorop_s16[48]8?gemm|tensorop_s1688(?:fprop|dgrad|wgrad)")
_MATRIX_OPERATORS = ("gemm", "attention", "convolution")
_DEEPEST_NESTING = 8  # of the operators between a known one and its kernel


class Kernel(NamedTuple):
    """A launch, and the innermost operator that made it. ``blocks`` is 1 if it is not known."""

    symbol: str
    duration: float
    blocks: int
    operator: OperatorCall | None


class KernelWork(NamedTuple):
    """What a launch's operator says of it. It is ``understood`` if the operator's work is."""

    labels: Labels = ()
    details: Labels = ()
    understood: bool = False


class _Part(NamedTuple):
    """A kernel does ``share`` times the work of ``shape``."""

    launched_by: str
    shape: OperatorShape
    share: float


def work_of_kernels(kernels: Sequence[Kernel]) -> list[KernelWork]:
    """The work of each kernel."""
    launches: dict[OperatorCall, list[int]] = defaultdict(list)
    shapes: dict[OperatorCall, OperatorShape] = {}
    for at, kernel in enumerate(kernels):
        for call in _outwards(kernel.operator):
            shape = shapes.get(call) or _shape_of(call.name, call.inputs, kernel.symbol)
            if shape is not None:
                shapes[call] = shape
                launches[call].append(at)
                break

    parts = _parts(kernels, launches, shapes)
    described = _described(set(parts.values()))
    work = []
    for at, kernel in enumerate(kernels):
        if at in parts:
            work.append(described[parts[at]])
        elif kernel.operator is not None:
            work.append(KernelWork(details=(("launched_by", kernel.operator.name),)))
        else:
            work.append(KernelWork())
    return work


def _outwards(call: OperatorCall | None) -> Iterator[OperatorCall]:
    for _ in range(_DEEPEST_NESTING):
        if call is None:
            return
        yield call
        call = call.parent


@lru_cache(maxsize=2**14)
def _shape_of(name: str, inputs: Inputs | None, symbol: str) -> OperatorShape | None:
    if inputs is None:
        return None
    stem = name.removeprefix("aten::").removesuffix("_")
    with suppress(NotRecorded):
        if "::" in name and stem in SHAPES:
            return SHAPES[stem](inputs)
        return elementwise_shape(name, inputs, symbol)
    return None


def _parts(
    kernels: Sequence[Kernel],
    launches: dict[OperatorCall, list[int]],
    shapes: dict[OperatorCall, OperatorShape],
) -> dict[int, _Part]:
    """The part of each kernel that a known operator launched, by its position."""
    # An operator that leaves its product to an inner one, as `linear` does, has no work left.
    delegating = {
        outer
        for call, shape in shapes.items()
        if shape.operator != "elementwise"
        for outer in _outwards(call.parent)
    }
    # Equal calls are judged together, so that noise cannot give their work to different kernels.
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
            parts[at] = _Part(call.name, _as_run(shape, kernels[at].symbol), share)
    return parts


def _shares(launched: list[Kernel], passes: int, duration: dict[str, float]) -> list[float]:
    """Each pass goes to one of the longest kernels, whose repeats divide it by their grids."""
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


def _as_run(shape: OperatorShape, symbol: str) -> OperatorShape:
    if shape.precision == "fp32" and shape.operator in _MATRIX_OPERATORS and _TF32.search(symbol):
        return shape._replace(precision="tf32")
    return shape


def _described(parts: set[_Part]) -> dict[_Part, KernelWork]:
    rows = [
        dict(part.shape.dimensions, operator=part.shape.operator, precision=part.shape.precision)
        for part in parts
    ]
    amounts = work_of(pd.DataFrame(rows)).itertuples(index=False)
    return {part: _work(part, *amount) for part, amount in zip(parts, amounts, strict=True)}


def _work(part: _Part, flops: float, moved: float) -> KernelWork:
    details: Labels = (("launched_by", part.launched_by),)
    if not (flops > 0 and moved > 0):
        return KernelWork(details=details)
    if not part.share:
        return KernelWork(details=details, understood=True)
    precision = (("precision", part.shape.precision),) if part.shape.precision else ()
    amounts = (("flops", round(flops * part.share)), ("bytes", round(moved * part.share)))
    if part.share != 1:  # the dimensions are the whole operator's, so they do not describe it
        return KernelWork((*amounts, *precision), details, understood=True)
    details += (("operator", part.shape.operator), *amounts)
    return KernelWork((*_without_defaults(part.shape), *precision), details, understood=True)


def _without_defaults(shape: OperatorShape) -> Labels:
    given = dict(shape.dimensions)
    defaults = {"backward": 0, **OPERATORS[shape.operator].defaults}
    implied = {
        name: given.get(default) if isinstance(default, str) else default
        for name, default in defaults.items()
    }
    return tuple((name, size) for name, size in shape.dimensions if size != implied.get(name))
