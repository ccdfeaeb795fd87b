"""The Chrome trace that PyTorch's profiler writes.

Its times are microseconds, whatever ``displayTimeUnit`` says.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from evalkit._support.formatting import share
from evalkit.data.collectives import is_collective
from evalkit.data.profilers._document import Document, is_json, mapping, number, sequence, text
from evalkit.data.profilers._export import Export, Layout
from evalkit.data.profilers._launch import US_PER_S, LaunchBatch, ReportedGpu
from evalkit.data.profilers._torch_events import ActivityKind, HostCall, TraceEvents
from evalkit.data.profilers._torch_timeline import timeline_of
from evalkit.data.profilers._torch_work import Kernel, work_of_kernels

_AMD_WAVE = 64
# A launch may pass the start of the next on its stream by this much, through rounding alone.
_ROUNDING_US = 1.0
_ROUNDING_SHARE = 0.05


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

    if events.activities.empty:
        return
    _add_work(events)
    for stream in _streams(events):
        _recognise_earlier_step(stream, events)
    _note_understood(events, export)
    _note_overlaps(events, export)

    export.timeline = timeline_of(events, lambda device: gpus.get(device, only_gpu))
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


def _gpu(properties: dict[str, Any]) -> ReportedGpu:
    name = text(properties.get("name"))
    sm_count = number(properties.get("numSms"))
    has_amd_name = re.search("AMD|Radeon|Instinct", name or "")
    if has_amd_name or number(properties.get("warpSize")) == _AMD_WAVE:
        return ReportedGpu(name, "AMD", None, sm_count)
    major = number(properties.get("computeMajor"))
    minor = number(properties.get("computeMinor")) or 0
    return ReportedGpu(name, "NVIDIA", round(major + minor / 10, 1) if major else None, sm_count)


def _add_work(events: TraceEvents) -> None:
    """Give each kernel a kind that has what its call and its operator say of it."""
    linked = events.activities[events.is_linked() & events.each(_is_kernel)]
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


def _streams(events: TraceEvents) -> Iterator[np.ndarray]:
    """The positions of each stream's kernels, in order of running."""
    numbers: dict[tuple[str, str], int] = {}
    stream = events.each(lambda kind: numbers.setdefault((kind.device, kind.stream), len(numbers)))
    start = events.activities["start"].to_numpy()
    is_placed = events.each(_is_kernel) & ~np.isnan(start)
    for number_of_stream in numbers.values():
        positions = np.flatnonzero(is_placed & (stream == number_of_stream))
        if len(positions):
            yield positions[np.argsort(start[positions], kind="stable")]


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


def _note_overlaps(events: TraceEvents, export: Export) -> None:
    overlapping = 0
    for stream in _streams(events):
        start = events.activities["start"].to_numpy()[stream]
        duration = events.activities["duration"].to_numpy()[stream[:-1]]
        past = duration - np.diff(start)
        overlapping += int((past > _ROUNDING_US + _ROUNDING_SHARE * duration).sum())
    if overlapping:
        export.note(
            "overlap",
            "{launches:,} launches run past the start of the next one on their stream, so their "
            "durations may be far too long. Some versions of ROCm do this: check them with "
            "rocprofv3.",
            "warning",
            launches=overlapping,
        )


def _matches(export: Export) -> bool:
    telling_keys = (("traceEvents",), ("deviceProperties",), ("ph", "ts"))
    return any(is_json(export, *keys) for keys in telling_keys)


LAYOUTS = (Layout("pytorch", "PyTorch trace", _matches, _read),)
