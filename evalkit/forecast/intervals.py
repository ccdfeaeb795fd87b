"""90% intervals for a time moved from one GPU, from the errors of that move on public measurements.

``intervals.csv`` holds them as a few ratios. ``python tools/forecast_intervals.py`` writes it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.data.table import column

TABLE = Path(__file__).with_name("intervals.csv")
BANDS = ("sibling", "near", "middle", "far")
_SIBLING, _NEAR, _MIDDLE = 1.5, 2.0, 4.0


def gaps(origins: pd.DataFrame, targets: pd.DataFrame) -> np.ndarray:
    """The largest factor, up or down, between the GPUs' bandwidths, peaks, and SMs times clock."""

    def specifications(rows: pd.DataFrame) -> np.ndarray:
        peak = rows["peak_flops"].fillna(rows["peak_fp32_flops"])
        return np.log(np.column_stack([rows["bandwidth_bytes_s"], peak, rows["sm_count"] * rows["clock_mhz"]]))

    return np.exp(np.nanmax(np.abs(specifications(targets) - specifications(origins)), axis=1))


def classify(origins: pd.DataFrame, targets: pd.DataFrame) -> pd.DataFrame:
    """For each move: whether the work is ``known`` or ``unknown``, the ``gap`` between its GPUs, and its band."""
    gap = gaps(origins, targets)
    sibling = (origins["architecture"] == targets["architecture"]) & (gap < _SIBLING)
    counts = ("flops", "bytes", "counted_flops", "counted_bytes", "warp_instructions", "issued_instructions")
    known = np.any([column(origins, name) > 0 for name in counts], axis=0)
    band = np.select([sibling, gap < _NEAR, gap < _MIDDLE], BANDS[:3], BANDS[3])
    return pd.DataFrame({"work": np.where(known, "known", "unknown"), "band": band, "gap": gap})


def ratios(moves: pd.DataFrame) -> pd.DataFrame:
    """The ends as ratios to the prediction. ``beyond`` a gap that was measured, they widen with its logarithm."""
    table = pd.read_csv(TABLE, index_col=["work", "band"])
    found = moves.join(table, on=["work", "band"])
    widest = table["widest_gap"].groupby("work").max().reindex(moves["work"]).to_numpy()
    stretch = np.maximum(np.log(moves["gap"]) / np.log(widest), 1)
    return pd.DataFrame({"low": found["low"] ** stretch, "high": found["high"] ** stretch, "beyond": stretch > 1})
