"""When each kernel of a traced program ran, and what the host did meanwhile."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd


class Span(NamedTuple):
    """From ``start`` to ``end``, in seconds."""

    start: float
    end: float


@dataclass(frozen=True)
class Timeline:
    """One trace, with every time in seconds since its first activity on a GPU.

    Attributes
    ----------
    activities
        A row for each kernel and copy, with its ``start``, ``end`` and ``kind``.
    kinds
        A row for each kind, with its ``device`` and ``stream``. ``kernel``, ``config`` and ``gpu``
        name its row among the measurements, and are missing for a copy. ``communication`` is
        true for a collective.
    calls
        When the host's call was ``launched`` and had ``returned``, for the activities whose call
        was recorded.
    waits
        The host's calls that return only when some work on the GPU is done.
    stream_waits
        When the host told one stream to wait for another, in order.
    steps
        The steps that the program marked, on the host, in order.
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
        durations = self.activities["end"] - self.activities["start"]
        total_s = durations.groupby(self.activities["kind"]).sum()
        return self.kinds.assign(total_s=total_s).dropna(subset=["kernel", "total_s"])
