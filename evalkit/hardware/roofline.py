"""The roofline: the time that a row's FLOPs and bytes need at its GPU's peak rates."""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import peak_at, precisions_of
from evalkit.hardware.precisions import ON_MATRIX_UNITS

SLACK = 1.3
"""How far a real GPU may pass its listed peaks. GeForce cards boost a quarter past their clock."""

# A repeated launch can find its data in L2. In `datacenter`, rows of up to twice the cache's size
# beat the DRAM roofline, and none by ten times.
CACHED_L2_SIZES = 2
L2_OVER_DRAM_BANDWIDTH = 10
BYTES_PER_MIB = 2**20
# Winograd's F(4x4, 3x3) does a convolution with a quarter of the direct algorithm's products.
WINOGRAD_SAVING = 4


def roofline_times(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each row's seconds for ``compute`` and for ``dram``, at the listed peaks.

    Counted FLOPs and bytes are used where ``flops`` and ``bytes`` are missing. A time is missing
    where its work or its peak is.
    """
    # A count that includes fp16 mixes two peaks, so neither applies.
    counted_flops = column(rows, "counted_flops").mask(column(rows, "flops_fp16") > 0)
    flops = column(rows, "flops").fillna(counted_flops)
    traffic = column(rows, "bytes").fillna(column(rows, "counted_bytes"))
    return pd.DataFrame(
        {
            "compute": flops / column(rows, "peak_flops"),
            "dram": traffic / column(rows, "bandwidth_bytes_s"),
        }
    )


def roofline_time(rows: pd.DataFrame) -> pd.Series:
    """Return the longer of the two ``roofline_times``. It is missing only where both are."""
    times = roofline_times(rows)
    return np.fmax(times["compute"], times["dram"])


def least_times(rows: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """Return lower bounds on each row's seconds, from ``compute`` and from ``dram``.

    A measurement below either is impossible. They are the roofline under the most favourable
    assumptions: the GPU exceeds its peaks by ``SLACK``, fp32 and fp64 work runs on matrix units, a
    convolution uses Winograd's algorithm, and the L2 cache holds as much data as it can.
    """
    peak = column(rows, "peak_flops")
    precisions = precisions_of(rows)
    for plain, matrix in ON_MATRIX_UNITS.items():
        if (precisions == plain).any():
            highest = np.fmax(peak, peak_at(rows, matrix, catalogue))
            peak = peak.mask(precisions == plain, highest)
    peak = peak.mask(column(rows, "operator") == "convolution", peak * WINOGRAD_SAVING)

    # Counted bytes have missed the cache already, so only a formula's are reduced.
    footprint = column(rows, "bytes")
    cached = CACHED_L2_SIZES * BYTES_PER_MIB * column(rows, "l2_mib").fillna(0)
    traffic = np.maximum(footprint - cached, footprint / L2_OVER_DRAM_BANDWIDTH)
    return roofline_times(rows.assign(peak_flops=peak, bytes=traffic)) / SLACK
