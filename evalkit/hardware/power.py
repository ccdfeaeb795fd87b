"""The power that a GPU is allowed to draw."""

import pandas as pd

from evalkit._support.frames import column

TYPICAL_TDP_W = 250.0


def power_limits(rows: pd.DataFrame) -> pd.Series:
    """Return each row's power limit in watts: the one that was set, or else the board's TDP."""
    limits = column(rows, "power_limit_w")
    return limits.where(limits > 0).fillna(column(rows, "tdp_w"))


def rated_power(rows: pd.DataFrame) -> pd.Series:
    """Return each row's TDP in watts, or a typical one. Use it only to scale fitted constants."""
    return column(rows, "tdp_w").fillna(TYPICAL_TDP_W)
