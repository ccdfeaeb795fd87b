"""The timeline of a traced program: when each kernel ran, and what the host did meanwhile."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from evalkit.data.kernel_names import without_suffix


class Span(NamedTuple):
    """An interval of time, in seconds."""

    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    """One trace, with every time in seconds since its first activity on a GPU.

    Attributes
    ----------
    activities
        A row for each kernel and copy, with its ``start``, its ``end``, and as ``kind`` its row in
        ``kinds``.
    kinds
        What many activities share: ``device``, ``stream``, and whether it is ``communication``.
        ``kernel``, ``config`` and ``gpu`` name a row of the measurements, and are missing for a
        copy.
    calls
        When the runtime call behind an activity began (``launched``) and ``returned``. It has the
        index of ``activities``, and lacks those whose call was not recorded.
    waits
        The host's blocking calls, such as synchronizations and copies from pageable memory.
    stream_waits
        The times of the calls that made one stream wait for another's event, in order.
    steps
        The host's spans of the profiler's ``ProfilerStep`` marks, in order.
    lost
        How many kernels have no record, by the time of the call that launched them. It is
        infinite for a whole CUDA graph, whose size is not known.
    rank
        The process's rank in a distributed job, if the trace states one.
    origin_s
        The trace's own timestamp of time zero, which tells whether two traces ran side by side.
    """

    activities: pd.DataFrame
    kinds: pd.DataFrame
    calls: pd.DataFrame
    waits: list[Span]
    stream_waits: list[float]
    steps: list[Span]
    lost: pd.Series
    rank: int | None
    origin_s: float

    def busiest_device(self) -> tuple[str, str]:
        """Return the id of the device that spent longest in kernels, and its GPU's name."""
        kernels = self._kernel_kinds()
        device = kernels.groupby("device")["total_s"].sum().idxmax()
        return str(device), kernels.loc[kernels["device"] == device, "gpu"].iloc[0]

    def kernel_time_s(self) -> float:
        """Add up the durations of all kernels."""
        return float(self._kernel_kinds()["total_s"].sum())

    def _kernel_kinds(self) -> pd.DataFrame:
        """Return the kinds that are kernels, each with the ``total_s`` of its launches."""
        durations = self.activities["end"] - self.activities["start"]
        total_s = durations.groupby(self.activities["kind"]).sum()
        return self.kinds.assign(total_s=total_s).dropna(subset=["kernel", "total_s"])


def with_names(
    timeline: Timeline,
    file: int,
    kernel_of: Mapping[tuple[int, str], str],
    gpu_of: Mapping[Any, str],
) -> Timeline:
    """Rename a timeline's kernels and GPUs from the file's spelling to the imported table's.

    ``kernel_of`` is keyed by a file's number and a symbol, and ``gpu_of`` by a reported GPU.
    """
    kinds = timeline.kinds
    symbols = kinds["kernel"].dropna().unique()
    kernels = {symbol: kernel_of.get((file, without_suffix(symbol))) for symbol in symbols}
    gpus = [gpu_of.get(gpu) for gpu in kinds["gpu"]]
    return replace(timeline, kinds=kinds.assign(kernel=kinds["kernel"].map(kernels), gpu=gpus))
