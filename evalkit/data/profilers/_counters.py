"""The conversion of a profiler's metrics to evalkit's counter columns, and its known gaps."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.findings import Finding

SECTOR_BYTES = 32  # NVIDIA's profilers count traffic in sectors
FLOPS = ("flops_fp16", "flops_fp32", "flops_fp64", "flops_tensor")

# One way to compute a column: a metric's name, or several names with the weights of their sum.
Source = str | Mapping[str, float]

_TOTALS = {
    "counted_bytes": ("dram_read_bytes", "dram_write_bytes"),
    "l2_bytes": ("l2_read_bytes", "l2_write_bytes"),
    "dram_throughput_bytes_s": ("dram_read_throughput_bytes_s", "dram_write_throughput_bytes_s"),
}

Amount = TypeVar("Amount", float, np.ndarray)  # for one launch, or for each of many

_PLAIN_KINDS = {"fp32": "flops_fp32", "fp64": "flops_fp64", "fp16": "flops_fp16"}


class Counters:
    """A profiler's formulas for evalkit's counter columns.

    ``sources`` lists each column's formulas in order of preference. The first one whose metrics
    were all collected is used.
    """

    def __init__(self, sources: Mapping[str, Sequence[Source]]) -> None:
        self._sources = {
            name: [{source: 1.0} if isinstance(source, str) else source for source in choices]
            for name, choices in sources.items()
        }
        self.metrics = {
            metric for choices in self._sources.values() for source in choices for metric in source
        }
        self._chosen: dict[frozenset[str], dict[str, Mapping[str, float]]] = {}

    def columns(self, metrics: Mapping[str, Amount]) -> dict[str, Amount]:
        """Compute the counter columns from metrics in base units."""
        collected = frozenset(metrics)
        if collected not in self._chosen:
            self._chosen[collected] = self._choose(collected)
        values: dict[str, Any] = {
            name: sum(metrics[metric] * weight for metric, weight in source.items())
            for name, source in self._chosen[collected].items()
        }
        return with_totals(values)

    def _choose(self, collected: frozenset[str]) -> dict[str, Mapping[str, float]]:
        chosen: dict[str, Mapping[str, float]] = {}
        for name, choices in self._sources.items():
            for source in choices:
                if collected.issuperset(source):
                    chosen.setdefault(name, source)
        return chosen


def with_totals(values: dict[str, Amount]) -> dict[str, Amount]:
    """Add the total columns, such as ``counted_bytes``, wherever their parts are present."""
    for total, (read, written) in _TOTALS.items():
        if read in values and written in values:
            values.setdefault(total, values[read] + values[written])
    if flops := [values[name] for name in FLOPS if name in values]:
        values["counted_flops"] = sum(flops[1:], start=flops[0])
    return values


def settle_uncounted_flops(frame: pd.DataFrame, tools: set[str]) -> list[Finding]:
    """Blank ``counted_flops`` where a zero may hide work, and warn of FLOPs that went uncounted.

    The usual counters leave out tensor cores, so a zero is kept only where the tensor cores are
    known to have been idle.
    """
    if "counted_flops" not in frame:
        return []
    counted = frame["counted_flops"].notna()
    activity = column(frame, "tensor_instructions").fillna(column(frame, "tensor_utilization"))
    without_tensor = counted & column(frame, "flops_tensor").isna()
    tensor_used = without_tensor & (activity > 0)
    tensor_unknown = without_tensor & activity.isna()
    doubtful_zero = (frame["counted_flops"] == 0) & (tensor_used | tensor_unknown)
    frame["counted_flops"] = frame["counted_flops"].mask(doubtful_zero)

    findings = []
    if doubtful_zero.any():
        wording = (
            "No FLOPs were counted for {kernels:3}. That does not mean no work: tensor cores and "
            "integers are not in these counters. `counted_flops` is left blank there."
        )
        kernels = list(frame.loc[doubtful_zero, "kernel"].unique())
        findings.append(Finding.of("zero-flops", wording, "warning", kernels=kernels))
    if (partly_counted := tensor_used & ~doubtful_zero).any():
        wording = (
            "The tensor pipe was used by {kernels:3}, and its work is not in `counted_flops`. "
            "Collect the tensor operations too, or give `flops` from a formula."
        )
        kernels = list(frame.loc[partly_counted, "kernel"].unique())
        findings.append(Finding.of("tensor-flops", wording, "warning", kernels=kernels))

    # Every GPU that ncu supports has all these kinds of arithmetic. Older ones do not.
    absent = [
        kind for kind, name in _PLAIN_KINDS.items() if column(frame, name)[counted].isna().any()
    ]
    if tensor_unknown.any():
        absent.append("tensor cores")
    if absent and "ncu" in tools:
        findings.append(
            Finding.of(
                "absent-counters",
                "The export has no counters for {kinds}. Any such work is missing from "
                "`counted_flops`, and a forecast for it can be wrong several times over.",
                "warning",
                advice="Profile with the list of metrics in docs/profilers.md.",
                kinds=absent,
            )
        )
    return findings
