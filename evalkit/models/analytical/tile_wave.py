"""Tiles and waves: a model of matrix products and attention from their shapes."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable, listing
from evalkit.models.base import Times
from evalkit.models.equations import AnalyticalModel, Terms, added, overlapping
from evalkit.models.tiles import GPU_NEEDS, TILED_OPERATORS, tiled_work


class TileWave(AnalyticalModel):
    """Matrix products and attention from their shapes: tiles, padding, waves and reuse in L2."""

    needs = ("operator", *GPU_NEEDS)
    fitted = "a few constants for each kernel"
    requires_fit = True
    parameters = {
        "launch_s": 4e-6,
        "wave_s": 0.3e-6,
        "step_cycles": 20.0,
        "tensor_efficiency": 0.8,
        "load_efficiency": 0.7,
        "dram_efficiency": 0.85,
        "tail_weight": 0.7,
        "sharpness": 3.0,
    }
    varies_by = ("kernel", "gpu", "architecture")

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        return super().fit(X[_is_tiled(X)], np.asarray(y)[_is_tiled(X)])

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        _is_tiled(X)
        return super().predict(X)

    def inputs(self, work: pd.DataFrame) -> pd.DataFrame:
        return tiled_work(work)

    def terms(self, work: pd.DataFrame) -> Terms:
        tail = work["busy_share"] ** -self.tail_weight
        main_loop = overlapping(
            self.sharpness,
            compute=tail * (work["tensor_s"] / self.tensor_efficiency),
            special=tail * work["special_s"],
            l2=tail * work["load_s"] / self.load_efficiency,
            dram=(work["dram_s"] + work["reread_s"]) / self.dram_efficiency,
        )
        return main_loop + added(
            launch=self.launch_s,
            latency=self.wave_s * work["waves"] + self.step_cycles * work["steps_s"],
            reduction=work["reduction_s"],
            quantize=work["quantize_s"] / self.dram_efficiency,
        )


def _is_tiled(rows: pd.DataFrame) -> np.ndarray:
    """Flag the rows whose operator is tiled. Raise ``NotApplicable`` if there are none."""
    tiled = rows["operator"].isin(TILED_OPERATORS).to_numpy()
    if not tiled.any():
        raise NotApplicable(f"covers only the operators {listing(TILED_OPERATORS)}")
    return tiled


MODEL = TileWave
