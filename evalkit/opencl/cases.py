"""Cases to time: one launch of one kernel, its job for the device, and its row's columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from evalkit._support.errors import InputError, unknown
from evalkit._support.fingerprint import digest
from evalkit.hardware.source_counts import CLASSES, SOURCE_COUNTS
from evalkit.opencl.analysis import (
    Analysis,
    Buffer,
    Parameter,
    check_arguments,
    parameters_of,
    scalar_of,
)
from evalkit.opencl.analysis.counts import WORD
from evalkit.opencl.c_types import Number
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.session import BufferArgument, DeviceInfo, Job, KernelFailure, LocalArgument
from evalkit.opencl.source import Program, Source, parse, read_source

Buffers = dict[str, np.ndarray]
_FLOPS = ("float_add", "float_sub", "float_mul", "float_div", "sqrt", "special")
_UNCACHED = ("continuous_read", "complex_read", "continuous_write", "complex_write")
# A buffer's length may come from a sample of the work items, so it gets an eighth more and a page.
_SPARE_PARTS = 8
_SPARE_BYTES = 4096

cached_parse = lru_cache(maxsize=512)(parse)


@dataclass(frozen=True, eq=False)
class Case:
    """One launch of one kernel.

    ``check``, if given, takes the buffers before and after the launch and tells whether the result
    is right.
    """

    source: Source
    kernel: str
    launch: KernelLaunch
    check: Callable[[Buffers, Buffers], bool] | None = None

    @property
    def program(self) -> Program:
        return cached_parse(self.source)

    @property
    def config(self) -> str:
        return " ".join([str(self.launch), *sorted(self.source.defines)])

    def source_hash(self, cache_bytes: float) -> str:
        """Hash the source, the cache's size and ``trips``, which together decide a row's counts.

        Comments and white space do not change the hash.
        """
        words = self.program.expanded.split()
        # The letter keeps a spreadsheet from reading it as a number.
        return "v" + digest(words, float(cache_bytes), self.launch.trips)[:11]


def job_for(
    case: Case, parameters: list[Parameter], analysis: Analysis | None, device: DeviceInfo
) -> Job:
    """Build the job that runs a case on the device. Refuse one that would overrun a buffer."""
    if analysis and analysis.overruns:
        raise KernelFailure(f"was not run: {analysis.overruns[0]}")
    launch = case.launch
    buffers = {
        parameter.name: _buffer(parameter, launch, analysis)
        for parameter in parameters
        if parameter.space != "private"
    }
    # Whole numbers in a buffer may be used as indices, so they stay inside all that data indexes.
    indexed = [buffer.length for buffer in buffers.values() if buffer.scattered]
    index_bound = min(indexed, default=launch.items)

    arguments: list[np.generic | BufferArgument | LocalArgument] = []
    for parameter in parameters:
        if parameter.space == "private":
            arguments.append(_scalar(parameter, launch))
        elif parameter.space == "local":
            arguments.append(LocalArgument(buffers[parameter.name].bytes))
        else:
            buffer = buffers[parameter.name]
            arguments.append(_buffer_argument(parameter, buffer, launch, index_bound, device))
    return Job(case.source, case.kernel, launch.grid, launch.group, tuple(arguments))


def static_columns(launch: KernelLaunch, analysis: Analysis | None) -> dict[str, float]:
    """Return a row's columns that are known without running the kernel.

    ``bytes`` leaves out cached and local accesses.
    """
    counts = analysis.counts if analysis else dict.fromkeys(CLASSES, np.nan)
    return {
        "problem_size": launch.size or launch.items,
        "threads": launch.items,
        "threads_per_block": launch.group_items,
        "blocks": launch.items // launch.group_items,
        "flops": launch.items * sum(counts[name] for name in _FLOPS),
        "bytes": launch.items * WORD * sum(counts[name] for name in _UNCACHED),
    } | dict(zip(SOURCE_COUNTS, counts.values(), strict=True))


def _buffer(parameter: Parameter, launch: KernelLaunch, analysis: Analysis | None) -> Buffer:
    """Describe a buffer. With no analysis, its length is as given or one element an item."""
    if analysis:
        return analysis.buffers[parameter.name]
    is_local = parameter.space == "local"
    usual = launch.group_items if is_local else launch.items
    length = max(int(launch.arguments.get(parameter.name, usual)), 1)
    size = length * parameter.type.size
    return Buffer(length, size, read=True, written=True, scattered=True, local=is_local)


def _buffer_argument(
    parameter: Parameter, buffer: Buffer, launch: KernelLaunch, index_bound: int, device: DeviceInfo
) -> BufferArgument:
    name = parameter.name
    size = buffer.bytes
    if name not in launch.arguments and parameter.space == "global":
        size += size // _SPARE_PARTS + _SPARE_BYTES
    if size > device.largest_buffer:
        raise KernelFailure(
            f"was not run: `{name}` needs {size:,} bytes, more than the device gives a buffer"
        )

    dtype = np.dtype("u1")
    bound = 1  # a struct is filled with zeros
    if isinstance(parameter.type, Number):
        bound = 0 if parameter.type.is_float else index_bound
        if parameter.type.dtype.kind != "b":
            dtype = parameter.type.dtype
    return BufferArgument(
        name, dtype.name, size // dtype.itemsize, bound, buffer.read, buffer.written
    )


def _scalar(parameter: Parameter, launch: KernelLaunch) -> np.generic:
    """Return a scalar argument in its C type. A float that the user did not give is 1."""
    name = parameter.name
    kind = parameter.type
    if not isinstance(kind, Number) or kind.width > 1:
        raise KernelFailure(
            f"was not run: `{name}` is not a plain number or a buffer, so it cannot be given"
        )
    value = scalar_of(parameter, launch)
    if value is None and not kind.is_float:
        raise KernelFailure(f"was not run: it needs --arg {name}=VALUE")
    return kind.dtype.type(1) if value is None else value


def plan_cases(
    files: Sequence[Path],
    defines: Sequence[str],
    kernels: Sequence[str],
    launches: Sequence[KernelLaunch],
) -> tuple[list[Case], list[str]]:
    """Return a case for each kernel and launch, and a message for each unreadable kernel.

    An empty ``kernels`` selects all of them. Each kernel gets only the arguments that it declares.
    """
    sources = [read_source(path, defines) for path in dict.fromkeys(files)]
    source_of, failures = _kernel_sources(sources, kernels)
    parameters: dict[str, list[Parameter]] = {}
    for name, source in source_of.items():
        if name in kernels or not kernels:
            try:
                parameters[name] = parameters_of(cached_parse(source), name)
            except InputError as error:
                failures.append(str(error))
    if failures and not parameters:
        raise InputError(failures[0])
    if not failures:  # otherwise, a name may belong to what could not be read
        absent = sorted(set(kernels).difference(source_of))
        if absent:
            raise InputError(f"--kernel: {unknown('kernel', absent[0], source_of)}")
        check_arguments(launches[0], [one for some in parameters.values() for one in some])

    cases = {}
    for name, some in parameters.items():
        taken = {parameter.name for parameter in some}
        for launch in launches:
            own = {key: value for key, value in launch.arguments.items() if key in taken}
            case = Case(source_of[name], name, replace(launch, arguments=own))
            cases[name, case.config] = case
    return list(cases.values()), failures


def _kernel_sources(
    sources: list[Source], kernels: Sequence[str]
) -> tuple[dict[str, Source], list[str]]:
    """Map each kernel's name to its source, with a message for each source that fails to parse."""
    source_of: dict[str, Source] = {}
    failures = []
    for source in sources:
        try:
            names = cached_parse(source).kernels
        except InputError as error:
            failures.append(str(error))
            continue
        for name in names:
            first = source_of.setdefault(name, source)
            if first is not source and (name in kernels or not kernels):
                raise InputError(
                    f"{first.path} and {source.path} both have a kernel `{name}`. Rename one."
                )
    return source_of, failures
