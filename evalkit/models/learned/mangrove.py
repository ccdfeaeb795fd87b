"""GPU Mangrove."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.models.base import Model, Times, check_choice, check_numbers
from evalkit.models.counters import coalesced_bytes, global_requests, shared_requests

_MOST_SAMPLES = 100  # of one kernel on one GPU, as in the authors' code


def portable_features(X: pd.DataFrame) -> pd.DataFrame:
    """Derive features that do not depend on the GPU. A missing optional counter counts as zero."""
    arithmetic = X["fp32_instructions"] + column(X, "fp64_instructions").fillna(0)
    global_volume = global_requests(X) * coalesced_bytes(X)
    return X[["threads_per_block", "blocks", "warp_instructions"]].assign(
        special=column(X, "flops_special").fillna(0),
        logic=X["integer_instructions"],
        control=X["control_instructions"],
        arithmetic=arithmetic,
        sync=column(X, "misc_instructions").fillna(0),
        global_volume=global_volume,
        shared_volume=shared_requests(X) * coalesced_bytes(X),
        intensity=arithmetic / global_volume.clip(lower=1),
    )


class Mangrove(Model):
    """Extremely randomised trees on counts of instructions, for each GPU (Braun et al., 2020).

    In the style of the paper, at one point of its grid. A profiler's counters replace its counts of
    PTX, with integer instructions for logic, miscellaneous ones for synchronisation, and no volume
    of parameters.
    """

    needs = (
        "threads_per_block",
        "blocks",
        "warp_instructions",
        "fp32_instructions",
        "integer_instructions",
        "control_instructions",
        "global_load_requests",
        "global_store_requests",
        "shared_load_requests",
        "shared_store_requests",
    )
    fidelity = "in the style of"
    fitted = "a forest for each GPU"
    bibtex = r"""@article{braun2020,
  author  = {Braun, Lorenz and Nikas, Sotirios and Song, Chen and Heuveline, Vincent and
             Fr{\"o}ning, Holger},
  title   = {A Simple Model for Portable and Fast Prediction of Execution Time and Power
             Consumption of {GPU} Kernels},
  journal = {ACM Transactions on Architecture and Code Optimization},
  year    = {2020}
}"""

    def __init__(self, *, n_estimators: int = 128, max_features: float | str | None = None) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features

    def check_params(self) -> None:
        check_numbers(self, n_estimators=1)
        if isinstance(self.max_features, str):
            check_choice(self, "max_features", ("sqrt", "log2"))
        elif self.max_features is not None:
            check_numbers(self, max_features=0.01)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        rows = portable_features(X).assign(
            kernel=X["kernel"], gpu=X["gpu"], log_time=np.log(np.asarray(y, float))
        )
        shuffled = rows.dropna().sample(frac=1, random_state=self.context.seed)
        sample = shuffled.groupby(["gpu", "kernel"]).head(_MOST_SAMPLES)
        self.forests_ = {gpu: self._grow_forest(of_gpu) for gpu, of_gpu in sample.groupby("gpu")}
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        features = portable_features(X).to_numpy(np.float32)
        times = np.full(len(X), np.nan)
        for gpu, forest in self.forests_.items():
            rows = (X["gpu"] == gpu).to_numpy() & np.isfinite(features).all(axis=1)
            if rows.any():
                shown = np.ascontiguousarray(features[rows])
                logs = [tree.predict(shown, check_input=False) for tree in forest]
                times[rows] = np.exp(np.mean(logs, axis=0))
        if np.isnan(times).all():
            raise NotApplicable(
                "has one forest for each GPU, and training has no counted row of the held-out GPUs"
            )
        return times

    def _grow_forest(self, rows: pd.DataFrame) -> list[ExtraTreeRegressor]:
        features = rows.drop(columns=["kernel", "gpu", "log_time"]).to_numpy(np.float32)
        target = rows["log_time"].to_numpy()
        random = np.random.RandomState(self.context.seed)
        trees = [
            ExtraTreeRegressor(max_features=self.max_features, random_state=random)
            for _ in range(self.n_estimators)
        ]
        # On a few hundred rows, ExtraTreesRegressor spends most of its time validating its input.
        # Here only the first tree validates it.
        trees[0].fit(features, target)
        with config_context(skip_parameter_validation=True):
            for tree in trees[1:]:
                tree.fit(features, target, check_input=False)
        return trees


MODEL = Mangrove
