"""Copies between host and device."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit.hardware.device_file import Copy
from evalkit.models.base import Times, check_choice
from evalkit.models.equations import AnalyticalModel, Terms, added
from evalkit.models.poppl_costs import BIBTEX, copy_seconds, fit_copies


class TransferTime(AnalyticalModel):
    """The time of a copy from its size, for each direction and GPU (Pöppl and Herz, 2015).

    ``method="line"`` is the authors' latency plus time per byte, with the latency kept from going
    below zero. The default interpolates the time per byte over log size, and holds it constant
    beyond the sizes measured. The direction is the row's ``kernel``. A GPU with no training row
    takes the mean of the others.
    """

    needs = ("bytes",)
    fidelity = "in the style of"
    fitted = "time per byte, per direction and GPU"
    bibtex = BIBTEX
    requires_fit = True

    def __init__(self, *, method: str = "interpolate") -> None:
        self.method = method

    def check_params(self) -> None:
        check_choice(self, "method", ("interpolate", "line"))

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        rows = X[["kernel", "gpu", "bytes"]].assign(time=np.asarray(y))[X["bytes"] > 0]
        if rows.empty:
            raise NotApplicable("no training row has `bytes`")
        self.copies_ = {}
        for pair, own in rows.groupby(["kernel", "gpu"]):
            times = own.groupby("bytes")["time"].median()
            copy = fit_copies(times.index.to_numpy(), times.to_numpy())
            if self.method == "line":
                copy = copy.model_copy(update={"measured": []})
            self.copies_[pair] = copy
        return self

    def terms(self, work: pd.DataFrame) -> Terms:
        if not work["kernel"].isin([direction for direction, _ in self.copies_]).any():
            raise NotApplicable(
                "needs training rows of the same `kernel`, which is the direction of the copy"
            )
        sizes = work["bytes"].where(work["bytes"] > 0).to_numpy(float)
        latency = pd.Series(np.nan, work.index)
        transfer = pd.Series(np.nan, work.index)
        for (direction, gpu), rows in work.groupby(["kernel", "gpu"]).indices.items():
            each = [copy_seconds(copy, sizes[rows]) for copy in self._copies_for(direction, gpu)]
            if each:
                latency.iloc[rows], transfer.iloc[rows] = np.mean(each, axis=0)
        return added(latency=latency, transfer=transfer)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        if self.method != "line":
            return {}
        rows = [(*pair, line.latency_s, line.per_byte_s) for pair, line in self.copies_.items()]
        return {"lines": pd.DataFrame(rows, columns=["kernel", "gpu", "latency_s", "per_byte_s"])}

    def _copies_for(self, direction: str, gpu: str) -> list[Copy]:
        """Return that GPU's fit for the direction, or else the fits of all the other GPUs."""
        if (direction, gpu) in self.copies_:
            return [self.copies_[direction, gpu]]
        return [copy for (other, _), copy in self.copies_.items() if other == direction]


MODEL = TransferTime
