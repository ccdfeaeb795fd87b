"""The warnings that go with an estimate."""

import pandas as pd

from evalkit.data.findings import Finding
from evalkit.hardware.peaks import precisions_of
from evalkit.saved.notes import note
from evalkit.saved.validation import has_work

# For each way of being outside what the model learned from: the word in `assumed`, and the warning.
_OUTSIDE = {
    "shape": ("far-shape", "The shapes of {workloads} are outside what the model learned from."),
    "precision": (
        "new-precision",
        "The precision of {workloads} is outside what the model learned from.",
    ),
    "gpu": (
        "far-target",
        "For {workloads}, the GPU is outside what the model learned from: {gpus}.",
    ),
}


def doubts_about(rows: pd.DataFrame) -> list[Finding]:
    """Mark the estimated rows that deserve less trust, and say why."""
    findings = _without_peaks(rows)
    findings += note(
        rows,
        ~has_work(rows),
        "no-counters",
        "Nothing says what limits {workloads}: no FLOPs, bytes or counters. Times follow "
        "bandwidth, SMs and clock together, with wider intervals.",
    )
    vendors = rows[["vendor", "source_vendor"]]
    findings += note(
        rows,
        vendors.notna().all(axis=1) & (vendors["vendor"] != vendors["source_vendor"]),
        "other-vendor",
        "For {workloads}, the target is another vendor's, so it will run other code. The "
        "intervals are wider.",
    )
    for name, (kind, wording) in _OUTSIDE.items():
        outside = rows[f"outside_{name}"]
        gpus = list(rows.loc[outside, "gpu"].unique())
        findings += note(rows, outside, kind, wording, gpus=gpus)
    return findings


def _precisions_on(rows: pd.DataFrame, gpu: str) -> list[str]:
    return list((precisions_of(rows) + " on " + rows[gpu].astype("str")).unique())


def _without_peaks(rows: pd.DataFrame) -> list[Finding]:
    here = rows["peak_flops"].isna()
    there = rows["source_peak_flops"].isna() & rows["source_gpu"].notna()
    return note(
        rows,
        here | there,
        "no-peak",
        "For {workloads}, there is no peak for {pairs}: the GPU lacks that precision, or the "
        "catalogue does not rate it. The nearest one stands in, with the same bytes.",
        pairs=_precisions_on(rows[here], "gpu") + _precisions_on(rows[there], "source_gpu"),
    )
