"""The values that each known column can have. One outside them is usually in another unit."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit.data.columns import KNOWN_ROLES, SHARES
from evalkit.data.findings import Finding
from evalkit.hardware.precisions import PRECISIONS


class Range(NamedTuple):
    """The least and the most that is plausible, and the likely reason for any other value."""

    low: float
    high: float
    hint: str = "Check its unit."


# The ends are well beyond the GPUs of 2006 to 2026, and closer together than a slip of a unit.
_ANY_AMOUNT = Range(0, np.inf, "Blank a value that was not measured.")
_PERCENT = "It is a share, so if it is in percent, say so with `unit: '%'` under `columns`."
_SHARE = Range(0, 1.05, _PERCENT)  # counters from separate passes can overshoot a little
# Threads that read one address share a transaction, so profilers report up to 3,200%.
_LOAD_EFFICIENCY = Range(0, 32, _PERCENT)
_PEAK = Range(1e8, 1e18, "It is in operations per second.")
_BLOCK = Range(1, 8192, "It counts the threads of one block.")
_GRID = Range(1, np.inf, "A launch has at least one block.")
_RANGES = {
    **dict.fromkeys(SHARES, _SHARE),
    **dict.fromkeys(("global_load_efficiency", "global_store_efficiency"), _LOAD_EFFICIENCY),
    **dict.fromkeys(("peak_flops", "peak_fp32_flops", "peak_fp64_flops"), _PEAK),
    **dict.fromkeys(("threads_per_block", "block_x", "block_y", "block_z"), _BLOCK),
    **dict.fromkeys(("blocks", "threads", "grid_x", "grid_y", "grid_z"), _GRID),
    **{
        precision.rating: Range(_PEAK.low / precision.unit, _PEAK.high / precision.unit)
        for precision in PRECISIONS.values()
        if precision.rating
    },
    "clock_mhz": Range(100, 10_000, "It is in MHz."),
    "memory_clock_mhz": Range(100, 50_000, "It is in MHz."),
    "power_limit_w": Range(5, 5000, "It is in watts."),
    "bandwidth_gb_s": Range(10, 100_000, "It is in GB/s."),
    "l2_mib": Range(0, 1024, "It is in MiB."),
    "tdp_w": Range(5, 5000, "It is the board's power limit, in watts."),
    "sm_count": Range(1, 1024, "It counts multiprocessors, not cores."),
    "fp32_lanes_per_sm": Range(1, 1024),
    "cores": Range(1, 1e6),
    "year": Range(2000, 2100, "It is the year of the GPU's release."),
    "compute_capability": Range(1, 30, "It is written as 8.6."),
    "registers_per_thread": Range(0, 1024, "It is for one thread, not a block."),
    "shared_bytes_per_block": Range(0, 2**22, "It is in bytes, for one block."),
    "communication": Range(0, 1, "It is 1 or 0."),
    "in_step": Range(0, 1, "It is 1 or 0."),
}
_TOLD_OF_ELSEWHERE = ("time_s", "bandwidth_bytes_s")  # by the checks of units, and in GB/s


def range_findings(frame: pd.DataFrame) -> list[Finding]:
    """A warning for each known column that has values which it cannot have."""
    findings = []
    for name, values in frame.items():
        if name not in KNOWN_ROLES or name in _TOLD_OF_ELSEWHERE:
            continue
        if not pd.api.types.is_numeric_dtype(values):
            continue
        low, high, hint = _RANGES.get(name, _ANY_AMOUNT)
        outside = values[(values < low) | (values > high)]
        if outside.empty:
            continue
        span = "below {low:g}" if high == np.inf else "outside {low:g} to {high:g}"
        example = "One is {example:g}."
        holds_time = KNOWN_ROLES[name] == "timing"
        finding = Finding.of(
            "out-of-range",
            "`{column}` is " + span + " on {rows:,} of {of:,} rows.",
            "warning",
            measured=example if holds_time else "",
            advice=hint if holds_time else f"{example} {hint}",
            column=name,
            low=low,
            high=None if high == np.inf else high,
            rows=len(outside),
            of=len(frame),
            example=outside.iloc[0],
        )
        findings.append(finding)
    return findings
