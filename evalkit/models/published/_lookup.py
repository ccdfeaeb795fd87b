"""The base class of models that look up the predictions published with a paper."""

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, unknown
from evalkit.data.columns import KEY
from evalkit.data.steps import is_step
from evalkit.models.base import Model


class Published(Model):
    """A subclass names its ``dataset`` and its ``predictors``, and reads their ``predictions``."""

    family = "external"
    fidelity = "faithful"
    fitted = "nothing here; the authors fitted it to their own data"
    predicts_steps = True
    requires_fit = False

    dataset: str
    predictors: tuple[str, ...]
    predictor: str

    def predictions(self) -> pd.DataFrame:
        """Read the key and the predicted ``time_s`` of each step that ``predictor`` covers."""
        raise NotImplementedError

    def check_params(self) -> None:
        if self.predictor not in self.predictors:
            raise InputError(unknown("predictor", self.predictor, self.predictors))

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        if not is_step(X).any():
            raise NotApplicable(f"has predictions only for the steps of `{self.dataset}`")
        times = X[list(KEY)].merge(self.predictions(), how="left", on=list(KEY))["time_s"]
        if times.isna().all():
            raise NotApplicable("its authors published no prediction of these steps on this GPU")
        return times.to_numpy(float)
