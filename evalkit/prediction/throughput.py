"""Estimate a measured row's FLOPs, bytes and precision from its time and its throughput.

Only `predict` may do this. In cross-validation it would leak the time into the features.
"""

import pandas as pd

from evalkit._support.frames import column
from evalkit.data.findings import Finding
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.occupancy import WARP
from evalkit.hardware.peaks import HZ_PER_MHZ, own_peak, peak_at, precisions_of
from evalkit.hardware.precisions import ON_MATRIX_UNITS
from evalkit.hardware.roofline import SLACK, roofline_time
from evalkit.models.hybrid.rows import TENSOR_PRECISIONS
from evalkit.operators.shapes import work_of
from evalkit.prediction.assumptions import flag_rows
from evalkit.prediction.uncounted import ADVICE_TO_NARROW, BUSY_TENSOR_CORES, bound_uncounted_work
from evalkit.prediction.work import INSTRUCTIONS, TILED_OPERATORS, has_any, shape_of

MAX_LAUNCH_S = 8e-6  # the longest time that a profiler shows for a kernel that does nothing

_FAR_BELOW_ROOFLINE = 2.0  # a well-tuned kernel takes less than this many times its roofline
_ISSUE_WIDTHS = (2, 4)  # the fewest and the most warps that an SM issues in a cycle


def recover_work(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Fill in the rows' missing work from their measured rates, in place, and flag each guess."""
    findings = _bytes_from_throughput(rows)
    findings += _flops_from_throughput(rows)
    findings += bound_uncounted_work(rows, catalogue)
    _find_matrix_units(rows, catalogue)
    findings += _tensor_work_from_utilization(rows, catalogue)
    findings += _tensor_work_from_rate(rows, catalogue)
    findings += _instructions_from_utilization(rows)
    _count_bytes_as_dram(rows)
    return findings


def _bytes_from_throughput(rows: pd.DataFrame) -> list[Finding]:
    reading = column(rows, "dram_read_throughput_bytes_s")
    writing = column(rows, "dram_write_throughput_bytes_s")
    throughput = (
        column(rows, "dram_throughput_bytes_s")
        .fillna(reading + writing)
        .fillna(column(rows, "dram_utilization") * rows["bandwidth_bytes_s"])
    )
    both_ways = column(rows, "dram_read_bytes") + column(rows, "dram_write_bytes")
    counted = column(rows, "counted_bytes").fillna(both_ways)
    recovered = counted.isna() & column(rows, "bytes").isna() & throughput.notna()
    rows["counted_bytes"] = counted.mask(recovered, throughput * rows["time_s"])
    wording = "The bytes of {workloads} were recovered from the measured DRAM throughput and time."
    return flag_rows(rows, recovered, "bytes-from-throughput", wording, "notice")


def _flops_from_throughput(rows: pd.DataFrame) -> list[Finding]:
    rate = column(rows, "throughput_flops_s")
    recovered = ~has_any(rows, ("flops", "counted_flops")) & rate.notna()
    rows["flops"] = column(rows, "flops").mask(recovered, rate * rows["time_s"])
    wording = "The FLOPs of {workloads} were recovered from the achieved rate and time."
    return flag_rows(rows, recovered, "flops-from-throughput", wording, "notice")


def _find_matrix_units(rows: pd.DataFrame, catalogue: Catalogue) -> None:
    """Move fp32 and fp64 work that beats its plain peak to the matrix units, if they explain it."""
    precision = precisions_of(rows).map(ON_MATRIX_UNITS)
    peak = own_peak(rows.assign(precision=precision).drop(columns="peak_flops"), catalogue)
    rate = _flop_rate(rows)
    on_them = precision.notna() & (rate > SLACK * rows["peak_flops"]) & (rate <= SLACK * peak)
    _set_precision(rows, on_them, precision, peak)


def _tensor_work_from_utilization(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Size uncounted tensor work as the measured share of the tensor peak."""
    busy = column(rows, "tensor_utilization")
    is_stated = rows["precision"].isin(TENSOR_PRECISIONS)
    peak = rows["peak_flops"].where(is_stated).fillna(peak_at(rows, "fp16", catalogue))
    sized = ~has_any(rows, ("flops", "flops_tensor")) & (busy > BUSY_TENSOR_CORES) & peak.notna()
    rows["flops"] = rows["flops"].mask(sized, busy * peak * rows["time_s"])
    _set_precision(rows, sized & ~is_stated, "fp16", peak)
    return flag_rows(
        rows,
        sized,
        "tensor-from-utilization",
        "The tensor work of {workloads} was not counted. It was sized from the tensor cores' use, "
        "as fp16, and the interval covers the other precisions. " + ADVICE_TO_NARROW,
    )


def _tensor_work_from_rate(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Move fp32 work to the tensor cores if its FLOP rate, or its own peak, is beyond fp32's."""
    is_plain = precisions_of(rows) == "fp32"
    has_shape = column(rows, "operator").notna()
    is_rated = is_plain & ~has_shape & (rows["peak_flops"] > SLACK * rows["peak_fp32_flops"])
    _set_precision(rows, is_rated, "fp16", rows["peak_flops"])

    # A shape's bytes were counted for fp32 tensors, so prefer tf32 where that is fast enough.
    could_be_tf32 = _flop_rate(rows) <= SLACK * peak_at(rows, "tf32", catalogue)
    precision = pd.Series("fp16", index=rows.index).mask(has_shape & could_be_tf32, "tf32")
    peak = own_peak(rows.assign(precision=precision).drop(columns="peak_flops"), catalogue)
    reachable = SLACK * rows["peak_flops"]
    too_fast = is_plain & ~is_rated & (_flop_rate(rows) > reachable) & (peak > reachable)
    too_fast &= column(rows, "operator") != "convolution"  # Winograd's algorithm can beat the peak
    bytes_are_from_shape = column(rows, "bytes") == _shape_bytes(rows)
    _set_precision(rows, too_fast, precision, peak)
    rows["bytes"] = column(rows, "bytes").mask(too_fast & bytes_are_from_shape, _shape_bytes(rows))
    return flag_rows(
        rows,
        is_rated | too_fast,
        "tensor-cores",
        "The FLOP rate or peak of {workloads} is beyond fp32, so the work was taken to be "
        "{precisions} on tensor cores. Give `precision` if it is not.",
        precisions=list(rows.loc[is_rated | too_fast, "precision"].unique()),
    )


def _instructions_from_utilization(rows: pd.DataFrame) -> list[Finding]:
    """Size uncounted instructions as the measured share of the SMs' issue slots."""
    busy = column(rows, "sm_utilization")
    recovered = ~has_any(rows, ("flops", "counted_flops", *INSTRUCTIONS)) & busy.notna()
    cycles = rows["time_s"] * rows["clock_mhz"] * HZ_PER_MHZ * rows["sm_count"]
    issue_width = (rows["fp32_lanes_per_sm"] / WARP).clip(*_ISSUE_WIDTHS)
    issued = column(rows, "issued_instructions")
    rows["issued_instructions"] = issued.mask(recovered, busy * cycles * issue_width)
    return flag_rows(
        rows,
        recovered,
        "compute-from-utilization",
        "The instructions of {workloads} were estimated from the SMs' measured use.",
        "notice",
    )


def _count_bytes_as_dram(rows: pd.DataFrame) -> None:
    """Treat a row's bytes as DRAM traffic on every GPU, unless a warm L2 could speed it up.

    A traced kernel does not run repeatedly on the same data, as a benchmark's does. A kernel far
    below its roofline waits for something else, which a larger L2 would not remove.
    """
    is_traced = column(rows, "tool") == "pytorch"
    is_slow = rows["time_s"] > _FAR_BELOW_ROOFLINE * roofline_time(rows) + MAX_LAUNCH_S
    is_slow &= ~column(rows, "operator").isin(TILED_OPERATORS)  # tiling explains their slowness
    traffic = column(rows, "bytes").where(is_traced | is_slow)
    rows["counted_bytes"] = rows["counted_bytes"].fillna(traffic)


def _shape_bytes(rows: pd.DataFrame) -> pd.Series:
    return work_of(shape_of(rows).assign(operator=rows["operator"]))["bytes"]


def _flop_rate(rows: pd.DataFrame) -> pd.Series:
    return column(rows, "flops").fillna(column(rows, "counted_flops")) / rows["time_s"]


def _set_precision(
    rows: pd.DataFrame, chosen: pd.Series, precision: pd.Series | str, peak: pd.Series
) -> None:
    rows["precision"] = rows["precision"].mask(chosen, precision)
    rows["peak_flops"] = rows["peak_flops"].mask(chosen, peak)
