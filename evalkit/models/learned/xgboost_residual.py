"""XGBoost on the errors of the calibrated roofline."""

from collections.abc import Sequence
from typing import Any

from evalkit.models.analytical.calibrated_roofline import CalibratedRoofline
from evalkit.models.learned.xgboost import XGBoost
from evalkit.models.wrappers import Residual


class _SharedRoofline(CalibratedRoofline):
    """The calibrated roofline with no factors per kernel, which leaves those to the trees."""

    varies_by = ()


class XGBoostResidual(Residual):
    """XGBoost on the ratio of measured time to that of the calibrated roofline.

    The parameters other than ``features`` are XGBoost's.
    """

    fitted = "a calibrated roofline, and 150 trees"
    bibtex = XGBoost.bibtex

    def __init__(
        self,
        *,
        features: Sequence[str] | None = None,
        n_estimators: int = 150,
        learning_rate: float = 0.1,
        max_depth: int = 7,
        min_child_weight: float = 1.0,
        colsample_bynode: float = 0.3,
        max_bin: int = 64,
    ) -> None:
        self.features = features
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.max_depth = max_depth
        self.min_child_weight = min_child_weight
        self.colsample_bynode = colsample_bynode
        self.max_bin = max_bin

    def inner_models(self) -> Sequence[Any]:
        return [XGBoost(**self.get_params()), _SharedRoofline()]


MODEL = XGBoostResidual
