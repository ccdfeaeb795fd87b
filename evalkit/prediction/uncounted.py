"""Intervals for kernels whose arithmetic was not all counted.

A profile without fp64 or tensor counters cannot show that such work limits the kernel. The rates
of those units differ between GPUs far more than fp32's does. So each precision that the counters
leave open is tried as the kernel's limit, and the interval is widened to cover them all.
"""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.findings import Finding
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import HZ_PER_MHZ, peak_at, stand_in_peak
from evalkit.hardware.precisions import PRECISIONS
from evalkit.hardware.roofline import roofline_time
from evalkit.prediction.assumptions import flag_rows
from evalkit.prediction.work import has_any, has_work

BUSY_TENSOR_CORES = 0.01  # below this share of their peak, they do not affect a kernel's time
ADVICE_TO_NARROW = "Give `flops` and `precision` to narrow it."

_ON_TENSOR_CORES = ("fp64_matrix", "tf32", "fp16", "bf16", "fp8", "int8", "fp4")
# For each kind of arithmetic, the precisions whose peaks it follows from GPU to GPU. Outside the
# tensor cores, fp16 runs on the fp32 lanes.
_PRECISIONS_OF = {"fp64": ("fp64",), "fp16": ("fp32",), "tensor": _ON_TENSOR_CORES}
# For each kind of arithmetic, the columns that show whether a kernel did any.
_COUNTERS_OF = {
    "fp64": ("flops_fp64", "fp64_instructions"),
    "fp16": ("flops_fp16", "fp16_instructions"),
    "tensor": ("flops_tensor", "tensor_instructions", "tensor_utilization"),
}
_MOST_OF_THE_TIME = 0.5
_LEAST_TENSOR_GAIN = 1.5  # the 16-bit peak over the fp32 peak
_LAUNCH_S = 3e-6  # the part of a measured time in which no arithmetic runs
# Fewer tensor instructions than this, per SM and cycle, cannot keep the tensor cores busy. With
# Hopper's largest instructions it takes about 0.03.
_BUSY_INSTRUCTIONS_PER_SM_CYCLE = 0.01


def bound_uncounted_work(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Add to measured rows the most FLOPs that each precision could have done uncounted.

    They go in a column ``uncounted_<precision>``, which no model sees. ``busy_<precision>`` has the
    share of the measured time that they would take.
    """
    uncounted, findings = _uncounted_kinds(rows)
    after_launch = (1 - _LAUNCH_S / rows["time_s"]).clip(lower=0)
    # No pipeline is busier than the SM as a whole.
    sm_busy = np.fmin(column(rows, "sm_utilization"), after_launch)
    tensor_busy = column(rows, "tensor_utilization").fillna(sm_busy)
    listed = catalogue.lookup(rows["gpu"])

    for kind, precisions in _PRECISIONS_OF.items():
        for precision in precisions:
            is_possible = uncounted[kind] & _stated_precision_allows(rows, kind, precision)
            if kind == "tensor":
                is_possible &= listed(str(PRECISIONS[precision].rating)).notna()
            if is_possible.any():
                busy = (tensor_busy if kind == "tensor" else sm_busy).where(is_possible)
                peak = peak_at(rows, precision, catalogue)
                rows[f"busy_{precision}"] = busy
                rows[f"uncounted_{precision}"] = busy * rows["time_s"] * peak
    rows["tensor_share"] = _tensor_share(rows).where(uncounted["tensor"])
    return findings


def _uncounted_kinds(rows: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Find which kinds of arithmetic each row may have done without a count of their FLOPs."""
    has_no_formula = column(rows, "flops").isna()
    has_counts = has_any(rows, ("counted_flops", "flops_fp32"))
    # A table's own `counted_flops` covers every precision. A profiler's covers those asked for.
    is_partial = has_counts & (column(rows, "tool").notna() | column(rows, "flops_fp32").notna())
    is_partial |= ~has_counts & (has_work(rows) | column(rows, "sm_utilization").notna())
    is_partial &= ~(column(rows, "tensor_utilization") > _MOST_OF_THE_TIME)
    missing = pd.DataFrame(
        {
            kind: has_no_formula & is_partial & ~has_any(rows, names)
            for kind, names in _COUNTERS_OF.items()
        }
    )
    missing["tensor"] &= ~(column(rows, "compute_capability") < 7)  # no tensor cores before Volta
    findings = flag_rows(
        rows,
        missing.any(axis=1),
        "counters-missing",
        "Nothing counts the {kinds} work of {workloads}, so the interval covers each kind. To "
        "narrow it, give `flops` and `precision`, or collect the metrics in docs/profilers.md.",
        kinds=missing.columns[missing.any()],
    )

    utilization = column(rows, "tensor_utilization")
    instructions = column(rows, "tensor_instructions")
    is_seen = (utilization > BUSY_TENSOR_CORES) | (utilization.isna() & (instructions > 0))
    is_possible = utilization.isna() & instructions.isna() & (column(rows, "counted_flops") == 0)
    unsized = has_no_formula & column(rows, "flops_tensor").isna() & (is_seen | is_possible)
    findings += flag_rows(
        rows,
        unsized & utilization.isna() & ~missing["tensor"],
        "tensor-uncounted",
        "Tensor work may be missing from the counts of {workloads}, so the interval covers it. "
        + ADVICE_TO_NARROW,
    )
    no_fp64_flops = has_no_formula & column(rows, "flops_fp64").isna() & is_partial
    fp64 = missing["fp64"] | (no_fp64_flops & (column(rows, "fp64_instructions") > 0))
    return missing.assign(fp64=fp64, tensor=missing["tensor"] | unsized), findings


def _stated_precision_allows(rows: pd.DataFrame, kind: str, precision: str) -> pd.Series:
    """Rule out other precisions where the user gave one. An export's is only its largest count."""
    stated = rows["precision"].mask(has_any(rows, ("counted_flops", "flops_fp32")))
    if kind == "tensor":
        stated = stated.replace({"fp64": "fp64_matrix", "fp32": "tf32"})
        if precision in ("fp16", "bf16"):  # the catalogue rates most GPUs at only one of them
            return stated.isna() | stated.isin(("fp16", "bf16"))
    return stated.isna() | (stated == precision)


def _tensor_share(rows: pd.DataFrame) -> pd.Series:
    """Estimate the share of the time spent on tensor work, where only its instructions are known.

    With enough of them to keep the tensor cores busy, it is all that the counted work leaves.
    """
    sm_cycles = rows["time_s"] * rows["clock_mhz"] * HZ_PER_MHZ * rows["sm_count"]
    is_dense = column(rows, "tensor_instructions") / sm_cycles > _BUSY_INSTRUCTIONS_PER_SM_CYCLE
    unexplained = (1 - roofline_time(rows).fillna(0) / rows["time_s"]).clip(lower=0)
    return unexplained.where(is_dense & column(rows, "tensor_utilization").isna())


def cover_uncounted_work(rows: pd.DataFrame, catalogue: Catalogue) -> None:
    """Widen each predicted row's interval to cover the work of ``bound_uncounted_work``."""
    predicted = rows["predicted_s"]
    targets = rows.assign(operator=np.nan, peak_flops=np.nan)
    arithmetic_s = {
        precision: rows[f"uncounted_{precision}"]
        / stand_in_peak(targets.assign(precision=precision), catalogue)
        for precision in PRECISIONS
        if f"uncounted_{precision}" in rows
    }
    if not arithmetic_s:
        return
    times = pd.DataFrame(arithmetic_s)
    rest_of_time = pd.DataFrame({name: (1 - rows[f"busy_{name}"]) * predicted for name in times})
    longest = np.fmax(times.max(axis=1), predicted)
    shortest = np.fmin((times + rest_of_time).min(axis=1), predicted)

    # FLOPs that were sized as fp16 are no bound at another precision. The bytes still are.
    floor = np.fmin(roofline_time(rows.assign(flops=np.nan)), rows["low_s"])
    rows["low_s"] = (rows["low_s"] * shortest / predicted).clip(lower=floor)
    rows["high_s"] *= longest / predicted

    # Where tensor work is known to fill the time, the estimate itself follows the 16-bit peak.
    as_16_bit = times.reindex(columns=["fp16", "bf16"]).mean(axis=1)
    moved = predicted * (as_16_bit / predicted) ** rows["tensor_share"]
    rows["limit"] = rows["limit"].mask(
        moved.notna() & (rows["tensor_share"] > _MOST_OF_THE_TIME), "compute"
    )
    rows["predicted_s"] = moved.fillna(predicted).clip(rows["low_s"], rows["high_s"])


def cover_tensor_cores(rows: pd.DataFrame, catalogue: Catalogue, peak_exponent: float) -> None:
    """Allow for tensor work in rows that have only a time, on two GPUs with fast 16-bit units.

    The model lets such a time follow the fp32 peak to the power ``peak_exponent``. Here it follows
    the 16-bit peak instead, and its interval also covers a kernel that is limited by that peak.
    """
    is_unknown = ~has_work(rows) & rows["precision"].isna() & rows["source_s"].notna()
    if not is_unknown.any():
        return
    unknown = rows[is_unknown]
    sources = pd.DataFrame({"gpu": unknown["source_gpu"]})
    tensor_peaks = [peak_at(gpus, "fp16", catalogue) for gpus in (sources, unknown)]
    fp32_peaks = [peak_at(gpus, "fp32", catalogue) for gpus in (sources, unknown)]
    slowdown = tensor_peaks[0] / tensor_peaks[1]
    ratios = [tensor / fp32 for tensor, fp32 in zip(tensor_peaks, fp32_peaks, strict=True)]
    have_them = np.minimum(*ratios) > _LEAST_TENSOR_GAIN
    busy = (1 - _LAUNCH_S / unknown["source_s"]).clip(lower=0).where(have_them)

    change = (ratios[0] / ratios[1]) ** (peak_exponent * busy)
    at_tensor_peak = unknown["source_s"] * (1 - busy + busy * slowdown)
    at = unknown.index[have_them]
    rows.loc[at, "predicted_s"] = unknown["predicted_s"] * change
    rows.loc[at, "low_s"] = np.fmin(unknown["low_s"] * change.clip(upper=1), at_tensor_peak)
    rows.loc[at, "high_s"] = np.fmax(unknown["high_s"] * change.clip(lower=1), at_tensor_peak)
