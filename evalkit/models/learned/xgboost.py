"""Gradient-boosted trees."""

from typing import Any

import numpy as np

from evalkit._support.errors import InputError
from evalkit.models.base import check_numbers
from evalkit.models.regressor import BuiltInRegressor

# Parameters that can be checked only with the real features, or on the machine that fits.
_NOT_CHECKED = (
    "monotone_constraints",
    "interaction_constraints",
    "feature_types",
    "device",
)


class XGBoost(BuiltInRegressor):
    """Gradient-boosted trees on log time (Chen and Guestrin, 2016)."""

    fitted = "200 trees"
    matrix_type = np.float32
    robust_params = {
        "objective": "reg:pseudohubererror",
        "huber_slope": 0.5,
        "base_score": 0.0,
        # The loss is nearly straight at a large error, where a Newton step would have no bound.
        "max_delta_step": 1.5,
    }
    bibtex = """@inproceedings{chen2016,
  author    = {Chen, Tianqi and Guestrin, Carlos},
  title     = {{XGBoost}: A Scalable Tree Boosting System},
  booktitle = {ACM SIGKDD International Conference on Knowledge Discovery and Data Mining},
  year      = {2016}
}"""

    def default_regressor(self) -> Any:
        from xgboost import XGBRegressor

        return XGBRegressor(
            n_estimators=200, learning_rate=0.1, max_depth=8, colsample_bynode=0.5, n_jobs=1
        )

    def check_params(self) -> None:
        """Grow one tree on two rows, since XGBoost checks its parameters only when it trains."""
        if not self.params.keys() - {"random_state"}:
            return
        regressor = self.regressor()
        check_numbers(regressor, n_estimators=0)
        regressor.set_params(n_estimators=1, **dict.fromkeys(_NOT_CHECKED))
        try:
            regressor.fit([[0.0], [1.0]], [0.5, 1.0])
        except (ValueError, TypeError) as error:
            raise InputError(str(error).strip().partition("\n")[0]) from None


MODEL = XGBoost
