"""Support for models that scale a workload's measured time from the nearest other GPU."""

from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.errors import NotApplicable
from evalkit.models.base import Times
from evalkit.models.equations import AnalyticalModel
from evalkit.protocols.views import nearest_rows


def measured_rows(X: pd.DataFrame, y: Times, needs: tuple[str, ...]) -> pd.DataFrame:
    """Return the training rows that have the columns ``needs``, with their ``time_s`` added."""
    return X.assign(time_s=np.asarray(y, float)).dropna(subset=list(needs)).reset_index(drop=True)


def origins_of(work: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Find each row's workload on the nearest other GPU. A row with no match gets all NaN."""
    found = nearest_rows(work, measured) if len(measured) else np.full(len(work), -1)
    if (found < 0).all():
        raise NotApplicable(
            "scales a time measured on another GPU, and training has none for the held-out "
            "workloads"
        )
    return measured.reindex(found).set_axis(work.index)


class FromMeasured(AnalyticalModel):
    """Base class of models that fit nothing, and keep the training rows as ``measured_``."""

    fitted = "nothing; scales a time measured on another GPU"
    requires_fit = True

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.measured_ = measured_rows(X, y, self.needs)
        return self
