"""How far below its rated clocks a GPU ran each row, for the models of power and energy."""

import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.catalogue import built_in_catalogue

# Bandwidth stands for the memory clock, which it follows.
_SCALED = ["clock_mhz", "bandwidth_gb_s"]


def highest_clocks(X: pd.DataFrame) -> pd.DataFrame:
    """Return each GPU's highest core clock and bandwidth among these rows."""
    return X.reindex(columns=_SCALED).groupby(X["gpu"]).max()


def clock_shares(rows: pd.DataFrame, highest: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return each row's core clock and its bandwidth, as shares of its GPU's rated ones.

    For a GPU that the catalogue lacks, ``highest`` gives the rating. Failing that, the share is 1.
    """
    rated = built_in_catalogue().table[_SCALED].combine_first(highest)
    rated = rated.reindex(column(rows, "gpu")).set_axis(rows.index)
    core, memory = ((column(rows, name) / rated[name]).fillna(1.0) for name in _SCALED)
    return core, memory
