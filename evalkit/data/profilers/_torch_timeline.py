"""A PyTorch trace's events as a ``Timeline``."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pandas as pd

from evalkit.data.collectives import is_collective
from evalkit.data.kernel_names import without_suffix
from evalkit.data.profilers._launch import US_PER_S, ReportedGpu
from evalkit.data.profilers._torch_events import HostCall, TraceEvents
from evalkit.data.timeline import Span, Timeline


def timeline_of(
    events: TraceEvents, gpu_of: Callable[[str], ReportedGpu], lost: pd.Series, rank: int | None
) -> Timeline | None:
    """The timeline, given each device's GPU. It is None if a kernel has no start.

    Its kernels and GPUs are as the file has them, until ``with_names``.
    """
    recorded = events.activities
    if recorded["start"].isna().any():
        return None
    origin = recorded["start"].min()

    def span(start: float, end: float) -> Span:
        return Span((start - origin) / US_PER_S, (end - origin) / US_PER_S)

    calls = pd.DataFrame(
        [span(call.start, call.end) for call in events.call_of.values()],
        index=list(events.call_of),
        columns=["launched", "returned"],
        dtype=float,
    )
    called = recorded["correlation"][recorded["correlation"].isin(calls.index)]
    start = (recorded["start"] - origin) / US_PER_S
    activities = recorded[["kind"]].assign(start=start, end=start + recorded["duration"] / US_PER_S)
    kinds = pd.DataFrame(
        {
            "device": kind.device,
            "stream": kind.stream,
            "kernel": kind.symbol,
            "config": kind.symbol and (kind.shape.config or "default"),
            "gpu": kind.symbol and gpu_of(kind.device),
            "communication": is_collective(kind.symbol or ""),
        }
        for kind in events.kinds
    )
    stream_waits = [call for call in events.calls if "StreamWaitEvent" in call.name]
    return Timeline(
        activities,
        kinds,
        calls.loc[called].set_axis(called.index),
        waits=[span(call.start, call.end) for call in _waiting_calls(events)],
        stream_waits=sorted(span(call.start, call.end).start for call in stream_waits),
        steps=sorted(span(start, end) for start, end in events.steps),
        lost=lost.set_axis((lost.index - origin) / US_PER_S),
        rank=rank,
        origin_s=origin / US_PER_S,
    )


def with_names(
    timeline: Timeline,
    file: int,
    kernel_of: Mapping[tuple[int, str], str],
    gpu_of: Mapping[ReportedGpu, str],
) -> Timeline:
    """A file's timeline, with its kernels and GPUs named as the imported table names them."""
    kinds = timeline.kinds
    symbols = kinds["kernel"].dropna().unique()
    kernels = {symbol: kernel_of.get((file, without_suffix(symbol))) for symbol in symbols}
    gpus = [gpu_of.get(gpu) for gpu in kinds["gpu"]]
    return replace(timeline, kinds=kinds.assign(kernel=kinds["kernel"].map(kernels), gpu=gpus))


def _waiting_calls(events: TraceEvents) -> list[HostCall]:
    """The calls that synchronise, and the copies that ended before their call returned."""
    waiting = [call for call in events.calls if "Synchronize" in call.name]
    copies = events.activities[events.each(lambda kind: kind.symbol is None)]
    ends = copies["start"] + copies["duration"]
    for correlation, end in zip(copies["correlation"], ends, strict=True):
        call = events.call_of.get(correlation)
        if call and "Memcpy" in call.name and ("Async" not in call.name or end <= call.end):
            waiting.append(call)
    return waiting
