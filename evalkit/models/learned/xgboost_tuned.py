"""XGBoost, tuned by random search."""

from typing import Any

from evalkit.models.learned.xgboost import XGBoost
from evalkit.models.search import RandomSearch

_FINAL_TREES = 240
_TRIAL_TREES = 40


class XGBoostTuned(RandomSearch):
    """Gradient-boosted trees, with the best of 12 settings on inner folds."""

    fitted = "240 trees, after a search of 12 settings"
    bibtex = XGBoost.bibtex
    first = {
        "start": "mean",
        "max_depth": 8,
        "total_rate": 16,
        "min_child_weight": 1,
        "subsample": 1.0,
        "colsample_bynode": 0.5,
        "reg_lambda": 1,
    }
    space = {
        "start": ["mean", "ridge"],
        "max_depth": [3, 4, 6, 8, 10],
        "total_rate": [6, 10, 16],  # the learning rate times the number of trees
        "min_child_weight": [1, 3, 10],
        "subsample": [0.6, 0.8, 1.0],
        "colsample_bynode": [0.2, 0.5, 1.0],
        "reg_lambda": [0.1, 1, 10],
    }

    def trees(self, setting: dict[str, Any], *, final: bool) -> Any:
        count = _FINAL_TREES if final else _TRIAL_TREES
        rate = setting.pop("total_rate") / count
        trees = XGBoost().default_regressor()
        return trees.set_params(n_estimators=count, learning_rate=rate, max_bin=64, **setting)


MODEL = XGBoostTuned
