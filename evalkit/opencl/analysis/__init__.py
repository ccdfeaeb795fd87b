"""Counting a kernel's operations and classifying its memory accesses, without running it.

An abstract interpreter executes the source for many work items at once, with NumPy. It computes
indices, conditions and loop bounds from the launch and the arguments, and treats every value read
from a buffer as unknown. It is built in layers, each a subclass of the one before: ``State``,
``Expressions``, ``Statements``, and ``Interpreter``, which adds loops.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pycparser import c_ast

from evalkit._support.errors import InputError, unknown
from evalkit.hardware.device_file import PUBLISHED_CACHE_BYTES
from evalkit.hardware.source_counts import CLASSES
from evalkit.opencl.analysis.counts import AccessSite
from evalkit.opencl.analysis.loops import Interpreter
from evalkit.opencl.analysis.statements import space_of
from evalkit.opencl.analysis.values import MissingArgument, Value
from evalkit.opencl.analysis.work_items import WorkItems
from evalkit.opencl.c_types import CType, Number, Pointer
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import Program, parse, read_source

_SAMPLE_SIZE = 8192  # work items
# When work items take different branches, the mean needs a larger sample. These limit its size,
# and the product of its size and the interpreter's steps.
_MAX_SAMPLE_SIZE = 2**19
_MAX_ITEM_STEPS = 10**8
_DECIMALS = 9  # of a count, to shed the rounding errors of the weights


@dataclass(frozen=True)
class Parameter:
    """A kernel's parameter. A buffer's ``type`` is its element's. A scalar is ``private``."""

    name: str
    type: CType
    space: str


@dataclass(frozen=True)
class Access:
    """One read or write in the source, with its count for a work item by class of access."""

    place: str
    buffer: str
    verb: str
    counts: dict[str, float]


@dataclass(frozen=True)
class Buffer:
    """A buffer's size and use. ``length`` is in elements. ``scattered``: indices depend on data."""

    length: int
    bytes: int
    read: bool
    written: bool
    scattered: bool
    local: bool


@dataclass(frozen=True)
class Analysis:
    """The counts of one launch.

    ``counts`` has each class's mean for one work item, over the ``sampled`` items. ``notes`` lists
    the lines where something had to be assumed, and ``overruns`` the accesses that are certain to
    be out of bounds.
    """

    kernel: str
    counts: dict[str, float]
    accesses: list[Access]
    buffers: dict[str, Buffer]
    notes: list[str]
    sampled: int
    overruns: list[str]


def parameters_of(program: Program, kernel: str) -> list[Parameter]:
    _, parameters = _new_interpreter(program, kernel, KernelLaunch((1,), (1,)), sampled=1)
    return parameters


def check_arguments(launch: KernelLaunch, parameters: list[Parameter]) -> None:
    """Refuse an argument whose name is not among the kernel's parameters."""
    names = [parameter.name for parameter in parameters]
    unknown_names = [name for name in launch.arguments if name not in names]
    if unknown_names:
        raise InputError(f"--arg: {unknown('parameter', unknown_names[0], names)}")


def scalar_of(parameter: Parameter, launch: KernelLaunch) -> np.generic | None:
    """Return the value given for a scalar parameter, in its C type, or None if none was."""
    value = launch.value(parameter.name)
    if value is None or not isinstance(parameter.type, Number):
        return None
    dtype = parameter.type.dtype
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if value != int(value) or not limits.min <= value <= limits.max:
            raise InputError(
                f"`{parameter.name}` is of type {dtype}, which cannot hold {value}. "
                "Change its --arg."
            )
    return dtype.type(value)


def analyze(
    program: Program, kernel: str, launch: KernelLaunch, cache_bytes: float = PUBLISHED_CACHE_BYTES
) -> Analysis:
    """Count one launch. What cannot be counted raises ``InputError``.

    Reads that span no more than ``cache_bytes`` count as cached.
    """
    interpreter, parameters, arguments = _interpret(program, kernel, launch, _SAMPLE_SIZE)
    affordable = min(_MAX_ITEM_STEPS // (interpreter.steps + 1), _MAX_SAMPLE_SIZE)
    if interpreter.counts.diverged and len(interpreter.items.weights) < min(
        launch.items, affordable // 2
    ):
        interpreter, parameters, arguments = _interpret(program, kernel, launch, affordable)

    sites = list(interpreter.counts.sites.values())
    accesses = [
        Access(site.place, site.memory.name, site.verb, site.counts(cache_bytes)) for site in sites
    ]
    counts = {}
    for name in CLASSES:
        accessed = sum(access.counts.get(name, 0.0) for access in accesses)
        counts[name] = round(interpreter.counts.operations.get(name, 0.0) + accessed, _DECIMALS)

    notes = [f"{program.place(node)}: {message}" for node, message in interpreter.notes]
    buffers: dict[str, Buffer] = {}
    overruns: list[str] = []
    for parameter, argument in zip(parameters, arguments, strict=True):
        if argument.memory:
            own = [site for site in sites if site.memory is argument.memory]
            buffers[parameter.name] = _buffer(parameter, own, launch, notes, overruns)
    return Analysis(
        kernel=kernel,
        counts=counts,
        accesses=accesses,
        buffers=buffers,
        notes=list(dict.fromkeys(notes)),
        sampled=len(interpreter.items.weights),
        overruns=overruns,
    )


def analyze_file(
    path: Path, defines: Sequence[str], kernel: str | None, launch: KernelLaunch, cache_bytes: float
) -> Analysis:
    program = parse(read_source(path, defines))
    kernel = program.choose(kernel)
    check_arguments(launch, parameters_of(program, kernel))
    return analyze(program, kernel, launch, cache_bytes)


def _interpret(
    program: Program, kernel: str, launch: KernelLaunch, sampled: int
) -> tuple[Interpreter, list[Parameter], list[Value]]:
    interpreter, parameters = _new_interpreter(program, kernel, launch, sampled)
    function = interpreter.functions[kernel]
    with np.errstate(all="ignore"):
        arguments = [_argument(interpreter, parameter) for parameter in parameters]
        try:
            interpreter.enter(function, arguments, function)
        except RecursionError:
            interpreter.fail(
                function,
                f"`{kernel}` is nested too deeply to follow. Split its longest expression.",
            )
    return interpreter, parameters, arguments


def _new_interpreter(
    program: Program, kernel: str, launch: KernelLaunch, sampled: int
) -> tuple[Interpreter, list[Parameter]]:
    interpreter = Interpreter(program, launch, WorkItems(launch, sampled))
    with np.errstate(all="ignore"):
        for declaration in program.declarations:
            try:
                interpreter.run(declaration)
            except InputError as error:  # it matters only to a kernel that uses it
                interpreter.uncountable[getattr(declaration, "name", "")] = error
                interpreter.scope.pop(getattr(declaration, "name", ""), None)
        parameters = interpreter.parameters(interpreter.functions[kernel])
    return interpreter, [_parameter(node, kind) for node, kind in parameters]


def _parameter(node: c_ast.Decl, kind: CType) -> Parameter:
    if not isinstance(kind, Pointer):
        return Parameter(node.name, kind, "private")
    space = space_of(node)
    return Parameter(node.name, kind.target, "global" if space == "private" else space)


def _argument(interpreter: Interpreter, parameter: Parameter) -> Value:
    if parameter.space != "private":
        return interpreter.address_of(
            interpreter.allocate(parameter.name, parameter.type, parameter.space)
        )
    if not isinstance(parameter.type, Number):
        return interpreter.unknown(parameter.type, f"the struct `{parameter.name}`")
    data = scalar_of(parameter, interpreter.launch)
    return Value(
        Number(parameter.type.dtype),
        interpreter.counts.new_key(),
        data,
        MissingArgument(parameter.name),
    )


def _buffer(
    parameter: Parameter,
    sites: list[AccessSite],
    launch: KernelLaunch,
    notes: list[str],
    overruns: list[str],
) -> Buffer:
    """Size a buffer from its accesses, unless the user gave its length.

    Assumptions are appended to ``notes``, and certain out-of-bounds accesses to ``overruns``.
    """
    name = parameter.name
    element_bytes = max(parameter.type.size, 1)
    is_local = parameter.space == "local"
    scattered = next((site for site in sites if site.unknown), None)

    length = max([1, *(math.ceil(site.high / element_bytes) for site in sites if site.high > 0)])
    given = launch.arguments.get(name)
    if given is not None:
        if given < 1 or given != int(given):
            raise InputError(
                f"--arg {name}={given}: a buffer's length must be a whole number above zero."
            )
        length = int(given)
    elif scattered:
        length = max(length, launch.group_items if is_local else launch.items)
        notes.append(
            f"{scattered.place}: data decides how much of `{name}` is used, so it is taken to have "
            f"{length:,} elements. Set that with --arg {name}=LENGTH."
        )

    for site in sites:
        if site.low < 0:
            index = math.floor(site.low / element_bytes)
        elif site.high > length * element_bytes:
            index = math.ceil(site.high / element_bytes) - 1
        else:
            continue
        outside = f"used at index {index:,}, outside its {length:,} elements."
        if site.certain:
            overruns.append(f"{site.place}: `{name}` is {outside}")
        else:
            notes.append(f"{site.place}: `{name}` may be {outside}")
    return Buffer(
        length=length,
        bytes=length * element_bytes,
        read=any(site.atomic or not site.write for site in sites),
        written=any(site.atomic or site.write for site in sites),
        scattered=scattered is not None,
        local=is_local,
    )
