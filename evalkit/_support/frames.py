"""Small operations on DataFrames."""

from collections.abc import Mapping

import numpy as np
import pandas as pd


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a column, or one of NaN if the table lacks it."""
    return frame[name] if name in frame else pd.Series(np.nan, index=frame.index, name=name)


def mapped(labels: pd.Series, values: Mapping[str, object]) -> pd.Series:
    """Map labels to values as ``Series.map`` does, but look each distinct label up only once."""
    codes, distinct = pd.factorize(labels, use_na_sentinel=False)
    return pd.Series(distinct.map(values).take(codes), labels.index)
