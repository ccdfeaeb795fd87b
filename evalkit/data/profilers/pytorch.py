"""The Chrome trace that PyTorch's profiler writes.

Its times are microseconds, whatever ``displayTimeUnit`` says.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._support.errors import InputError
from evalkit._support.formatting import count, share
from evalkit.data.collectives import is_collective
from evalkit.data.profilers._document import Document, is_json, mapping, number, sequence, text
from evalkit.data.profilers._export import Export, Layout
from evalkit.data.profilers._launch import US_PER_S, LaunchBatch, ReportedGpu
from evalkit.data.profilers._torch_damage import (
    KERNEL_LAUNCH,
    cut_overlong_kernels,
    drop_lost_records,
    kernel_launch_calls,
)
from evalkit.data.profilers._torch_events import ActivityKind, HostCall, TraceEvents
from evalkit.data.profilers._torch_timeline import timeline_of
from evalkit.data.profilers._torch_work import Kernel, work_of_kernels

_AMD_WAVE = 64
# From this compute capability, a kernel may start before the one ahead of it on its stream ends.
_PROGRAMMATIC_LAUNCH = 9.0


def _read(export: Export) -> Iterator[LaunchBatch]:
    document = Document(export)
    is_bare_list = export.start.lstrip().startswith("[")
    listed = [] if is_bare_list else sequence(document.anywhere("deviceProperties"))
    gpus = {
        str(properties.get("id", at)): _gpu(properties)
        for at, properties in enumerate(map(mapping, listed))
    }
    only_gpu = next(iter(gpus.values())) if len(set(gpus.values())) == 1 else ReportedGpu()
    events = TraceEvents(document.entries("" if is_bare_list else "traceEvents"), export)

    lost = drop_lost_records(events, export)
    if not events.is_kernel().any():
        _refuse_without_kernels(events, export)
        return
    overlaps = any((gpu.compute_capability or 0) >= _PROGRAMMATIC_LAUNCH for gpu in gpus.values())
    cut_overlong_kernels(events, export, kernels_may_overlap=overlaps)
    _add_work(events)
    is_kernel = events.is_kernel()
    for stream in events.streams():
        if is_kernel[stream].any():
            _recognise_earlier_step(stream[is_kernel[stream]], events)
    _note_understood(events, export)

    export.timeline = timeline_of(
        events, lambda device: gpus.get(device, only_gpu), lost, _rank(document)
    )
    activities = events.activities
    for code, positions in activities.groupby("kind", sort=False).indices.items():
        kind = events.kinds[code]
        if kind.symbol is None:
            continue
        shape = kind.shape
        if is_collective(kind.symbol):
            shape = shape._replace(details=(*shape.details, ("communication", 1)))
        time_s = activities["duration"].to_numpy()[positions] / US_PER_S
        order = np.nan_to_num(activities["start"].to_numpy()[positions])
        yield LaunchBatch(kind.symbol, gpus.get(kind.device, only_gpu), shape, time_s, order)


def _refuse_without_kernels(events: TraceEvents, export: Export) -> None:
    """Name the cause where a trace shows why it has no kernel."""
    if launches := len(kernel_launch_calls(events)):
        raise InputError(
            f"{export.path}: {count(launches, 'launch call has', 'launch calls have')} no GPU "
            "record, so the program ran kernels and the profiler failed to record them. Check "
            "its log for errors of CUPTI or roctracer, run no other profiler beside it, and "
            "profile again with `ProfilerActivity.CUDA`."
        )
    if "node" in events.categories:
        raise InputError(
            f"{export.path}: is an ONNX Runtime profile. Its Node events are host times, not "
            "times on the GPU. Record the kernels with `nsys profile --export=sqlite`."
        )


def _rank(document: Document) -> int | None:
    """Read the process's rank, which PyTorch writes in the header of a distributed job's trace."""
    if not is_json(document.export, "distributedInfo"):
        return None
    rank = number(mapping(document.anywhere("distributedInfo")).get("rank"))
    return None if rank is None else int(rank)


def _gpu(properties: dict[str, Any]) -> ReportedGpu:
    name = text(properties.get("name"))
    sm_count = number(properties.get("numSms"))
    memory_bytes = number(properties.get("totalGlobalMem"))
    gpu = ReportedGpu(name, sm_count=sm_count, memory_gib=memory_bytes and memory_bytes / 2**30)
    has_amd_name = re.search("AMD|Radeon|Instinct", name or "")
    if has_amd_name or number(properties.get("warpSize")) == _AMD_WAVE:
        return gpu._replace(vendor="AMD")
    major = number(properties.get("computeMajor"))
    minor = number(properties.get("computeMinor")) or 0
    capability = round(major + minor / 10, 1) if major else None
    return gpu._replace(vendor="NVIDIA", compute_capability=capability)


def _add_work(events: TraceEvents) -> None:
    """Give each kernel a kind that has what its call and its operator say of it."""
    linked = events.activities[events.is_linked() & events.is_kernel()]
    kinds = []
    kernels = []
    for code, _, duration, correlation, external_id in linked.itertuples(index=False):
        kind = _as_called(events.kinds[code], events.call_of.get(correlation))
        operator = events.operator_of(correlation, external_id)
        kinds.append(kind)
        kernels.append(Kernel(str(kind.symbol), duration, kind.shape.blocks or 1, operator))
    codes = events.activities["kind"].to_numpy(copy=True)
    for at, kind, work in zip(linked.index, kinds, work_of_kernels(kernels), strict=True):
        shape = kind.shape._replace(labels=work.labels, details=work.details)
        codes[at] = events.code_of(kind._replace(shape=shape, understood=work.understood))
    events.activities["kind"] = codes


def _as_called(kind: ActivityKind, call: HostCall | None) -> ActivityKind:
    """On ROCm a kernel's own event has no grid, or has its call's, which may count threads."""
    if call is None or not call.shape.grid:
        return kind
    return kind._replace(shape=kind.shape._replace(grid=call.shape.grid, block=call.shape.block))


def _is_kernel(kind: ActivityKind) -> bool:
    return kind.symbol is not None


def _recognise_earlier_step(stream: np.ndarray, events: TraceEvents) -> None:
    """Give work to the kernels that were launched before the trace began, and so have no operator.

    They are the end of the step before, so the same sequence comes again in the trace.
    """
    earlier = int(np.argmax(events.is_linked().to_numpy()[stream]))
    if not earlier:
        return
    codes = events.activities["kind"].to_numpy(copy=True)
    has_grids = bool(events.kinds[codes[stream[0]]].shape.grid)
    # With a character for each kernel and grid, finding a sequence is finding a string.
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


def _note_understood(events: TraceEvents, export: Export) -> None:
    duration = events.activities["duration"]
    computes = events.each(lambda kind: _is_kernel(kind) and not is_collective(str(kind.symbol)))
    understood = duration[computes & events.each(lambda kind: kind.understood)].sum()
    if understood:
        export.note(
            "shapes",
            "the operators' shapes give the work of {share} of the time in compute kernels.",
            share=share(understood / duration[computes].sum()),
        )
    elif computes.any():
        export.note(
            "shapes",
            "the work of 0% of the kernel time is understood. For FLOPs and bytes, profile with "
            "`record_shapes=True` and CPU activity, outside CUDA graphs.",
        )


def is_host_only_trace(path: Path) -> bool:
    """Tell whether a file is the trace of a process that launched nothing, such as a web server."""
    export = Export(path)
    if not is_json(export, "traceEvents"):
        return False
    return not any(
        str(event.get("cat")).lower() == "kernel" or KERNEL_LAUNCH.match(str(event.get("name")))
        for event in Document(export).entries("traceEvents")
    )


def _matches(export: Export) -> bool:
    telling_keys = (("traceEvents",), ("deviceProperties",), ("ph", "ts"))
    return any(is_json(export, *keys) for keys in telling_keys)


LAYOUTS = (Layout("pytorch", "PyTorch trace", _matches, _read),)
