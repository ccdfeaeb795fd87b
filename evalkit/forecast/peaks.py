"""A GPU's peak at a precision other than its rows' own, and what stands in for a peak that it lacks."""

import pandas as pd

from evalkit.data.gpus import Catalogue
from evalkit.data.specifications import with_specifications

_WIDER = {"fp4": ("fp8", "bf16"), "fp8": ("bf16",)}


def peaks_at(rows: pd.DataFrame, precision: str, catalogue: Catalogue) -> pd.Series:
    """At each row's clock. It is missing where the catalogue has no rating."""
    return with_specifications(rows[["gpu", "clock_mhz"]].assign(precision=precision), catalogue)[0]["peak_flops"]


def with_stand_ins(rows: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Each row's peak, or that of the next wider precision. Where there is none, the model has its own guess."""
    peaks = rows["peak_flops"]
    for precision, wider in _WIDER.items():
        for other in wider:
            if (lacking := peaks.isna() & (rows["precision"] == precision)).any():
                peaks = peaks.mask(lacking, peaks_at(rows, other, catalogue))
    return peaks.mask(peaks.isna() & (rows["precision"] == "fp64"), rows["peak_fp32_flops"] / 2)
