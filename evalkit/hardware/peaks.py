"""A GPU's peak rate of arithmetic.

A peak is the catalogue's rating for the precision, scaled by the row's clock and number of SMs. A
rating in the row itself is used unscaled. A precision with no rating has a missing peak. Only
``stand_in_peak`` guesses one, and its callers must tell the user.
"""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.precisions import ON_MATRIX_UNITS, PRECISIONS, RATED_CLOCK, precision_name

FLOPS_PER_FMA = 2
HZ_PER_MHZ = 1e6
DEFAULT_PRECISION = "fp32"
_MATRIX_OPERATORS = ("gemm", "convolution", "attention", "mla", "moe")


def peak_at(rows: pd.DataFrame, precision: str, catalogue: Catalogue) -> pd.Series:
    """Return the peak of each row's GPU at one precision, in operations per second.

    ``rows`` needs only ``gpu``. Any specification in it overrides the catalogue's.
    """
    return _peak(_Gpus(rows, catalogue), precision)


def own_peak(rows: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Return each row's peak at its own ``precision``, in operations per second.

    An ``operator`` that consists of matrix products gets the matrix units' peak, if the GPU has
    them.
    """
    gpus = _Gpus(rows, catalogue)
    names = precisions_of(rows)
    if "operator" in rows:
        names = names.mask(rows["operator"].isin(_MATRIX_OPERATORS), names.replace(ON_MATRIX_UNITS))
    peak = pd.Series(np.nan, index=rows.index)
    for precision in PRECISIONS.keys() & set(names.unique()):
        peak = peak.mask(names == precision, _peak(gpus, precision))
    return column(rows, "peak_flops").fillna(peak)


def stand_in_peak(rows: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Return ``own_peak``, or if that is missing, the peak of the next wider precision.

    A missing fp64 peak stays missing: it can be anything from a half to a 64th of the fp32 peak.
    """
    peak = own_peak(rows, catalogue)
    names = precisions_of(rows)
    for precision in PRECISIONS.keys() & set(names[peak.isna()]):
        wider = PRECISIONS[precision].wider
        while wider:
            lacking = peak.isna() & (names == precision)
            peak = peak.mask(lacking, peak_at(rows, wider, catalogue))
            wider = PRECISIONS[wider].wider
    return peak


def precisions_of(rows: pd.DataFrame) -> pd.Series:
    """Return each row's precision in evalkit's spelling. A row that gives none is fp32."""
    if "precision" not in rows:
        return pd.Series(DEFAULT_PRECISION, index=rows.index, dtype="str")
    codes, spellings = pd.factorize(rows["precision"])
    names = [*map(precision_name, spellings), DEFAULT_PRECISION]  # a missing value has code -1
    return pd.Series(pd.array(names, dtype="str").take(codes), index=rows.index)


class _Gpus:
    """Each row's specifications: ``listed`` in the catalogue, or ``actual`` with its overrides."""

    def __init__(self, rows: pd.DataFrame, catalogue: Catalogue) -> None:
        self.rows = rows
        self.listed = catalogue.lookup(rows["gpu"])

    def actual(self, name: str) -> pd.Series:
        return column(self.rows, name).fillna(self.listed(name))


def _peak(gpus: _Gpus, name: str) -> pd.Series:
    precision = PRECISIONS[name]
    if precision.rating is None:
        return _peak_of_lanes(gpus)

    rated_clock = gpus.listed("clock_mhz")
    if precision.at_rated_clock:
        rated_clock = gpus.listed(RATED_CLOCK).fillna(rated_clock)
    clock_share = (gpus.actual("clock_mhz") / rated_clock).fillna(1.0)
    sm_share = (gpus.actual("sm_count") / gpus.listed("sm_count")).fillna(1.0)
    scaled = gpus.listed(precision.rating) * clock_share * sm_share

    peak = column(gpus.rows, precision.rating).fillna(scaled) * precision.unit
    if name == "fp64":
        peak = column(gpus.rows, "peak_fp64_flops").fillna(peak)
    if precision.same_as:
        peak = peak.fillna(_peak(gpus, precision.same_as))
    return peak


def _peak_of_lanes(gpus: _Gpus) -> pd.Series:
    lanes = gpus.actual("sm_count") * gpus.actual("fp32_lanes_per_sm")
    lanes = column(gpus.rows, "cores").fillna(lanes)
    peak = FLOPS_PER_FMA * HZ_PER_MHZ * lanes * gpus.actual("clock_mhz")
    return column(gpus.rows, "peak_fp32_flops").fillna(peak)
