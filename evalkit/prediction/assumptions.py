"""The `assumed` column: a word on each row for what its time rests on, and a message for each."""

from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import count
from evalkit._support.frames import column
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding, Level
from evalkit.hardware.peaks import precisions_of
from evalkit.models.hybrid.rows import TENSOR_PRECISIONS
from evalkit.prediction.work import has_work

TIME_COLUMNS = ["predicted_s", "low_s", "high_s"]

_MAX_NAME_LENGTH = 60
_MAX_NAMES_SHOWN = 3


def flag_rows(
    rows: pd.DataFrame,
    chosen: pd.Series,
    word: str,
    wording: str,
    level: Level = "warning",
    **fields: Any,
) -> list[Finding]:
    """Append ``word`` to the chosen rows' `assumed`, and return a finding if there are any.

    ``wording`` is a template over ``fields``, in which ``{workloads}`` names the chosen rows.
    """
    if not chosen.any():
        return []
    rows.loc[chosen, "assumed"] = (rows.loc[chosen, "assumed"] + f" {word}").str.strip()
    workloads = rows.loc[chosen, list(WORKLOAD)].drop_duplicates()
    kernels = listing(map(_shorten, workloads["kernel"].unique()), _MAX_NAMES_SHOWN)
    named = f"{count(len(workloads), 'workload')} ({kernels})"
    return [Finding.of(word, wording, level, workloads=named, **fields)]


def blank_times(
    rows: pd.DataFrame, chosen: pd.Series, word: str, wording: str, **fields: Any
) -> list[Finding]:
    """Remove the chosen rows' predicted times, and flag the rows as ``flag_rows`` does."""
    rows.loc[chosen, rows.columns.intersection(TIME_COLUMNS)] = np.nan
    return flag_rows(rows, chosen, word, wording, "warning", **fields)


def flag_extrapolation(rows: pd.DataFrame) -> list[Finding]:
    """Flag the predicted rows that deserve less trust, and tell the user what would help."""
    has_time = rows["predicted_s"].notna()
    no_target_peak = has_time & rows["peak_flops"].isna()
    no_source_peak = has_time & rows["source_peak_flops"].isna() & rows["source_gpu"].notna()
    findings = flag_rows(
        rows,
        no_target_peak | no_source_peak,
        "no-peak",
        "For {workloads}, there is no peak for {pairs}: the GPU lacks that precision, or the "
        "catalogue does not rate it. The next wider precision is used, with the same bytes.",
        pairs=precisions_on(rows[no_target_peak], "gpu")
        + precisions_on(rows[no_source_peak], "source_gpu"),
    )
    findings += flag_rows(
        rows,
        has_time & ~has_work(rows),
        "no-counters",
        "Nothing says what limits {workloads}: no FLOPs, bytes or counters. Times follow "
        "bandwidth, SMs, clock and peak together. To narrow the intervals, give `flops`, `bytes` "
        "and `precision`.",
    )
    has_vendors = rows[["vendor", "source_vendor"]].notna().all(axis=1)
    findings += flag_rows(
        rows,
        has_time & has_vendors & (rows["vendor"] != rows["source_vendor"]),
        "other-vendor",
        "For {workloads}, the target is another vendor's, so it will run other code. The "
        "intervals are wider. A few timed runs on it narrow them: see `evalkit suggest`.",
    )
    is_bare = rows["source_gpu"].isna() & column(rows, "operator").isna()
    findings += flag_rows(
        rows,
        has_time & is_bare & ~precisions_of(rows).isin(TENSOR_PRECISIONS),
        "no-shape",
        "Only FLOPs and bytes are known of {workloads}, and a kernel can be far from its roofline. "
        "To narrow the interval, give `operator` and its dimensions, or a time on any GPU.",
    )
    return findings


def precisions_on(rows: pd.DataFrame, gpu_column: str) -> list[str]:
    """List the rows' distinct pairs of precision and GPU, such as ``fp8 on T4``."""
    return list((precisions_of(rows) + " on " + rows[gpu_column].astype("str")).unique())


def _shorten(name: str) -> str:
    return name if len(name) <= _MAX_NAME_LENGTH else name[: _MAX_NAME_LENGTH - 3] + "..."
