"""A random forest, tuned by random search."""

from typing import Any

from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from evalkit.models.search import RandomSearch

_FINAL_TREES = 80
_TRIAL_TREES = 8
_FORESTS = {"best": RandomForestRegressor, "random": ExtraTreesRegressor}


class RandomForestTuned(RandomSearch):
    """A forest, with the best of 12 settings on inner folds."""

    fitted = "80 trees, after a search of 12 settings"
    first = {"start": "mean", "thresholds": "best", "max_features": 0.33, "min_samples_leaf": 1}
    space = {
        "start": ["mean", "ridge"],
        "thresholds": ["best", "random"],
        "max_features": [0.2, 0.33, 0.5, 0.75, 1.0],
        "min_samples_leaf": [1, 2, 4],
    }

    def trees(self, setting: dict[str, Any], *, final: bool) -> Any:
        forest = _FORESTS[setting.pop("thresholds")]
        return forest(n_estimators=_FINAL_TREES if final else _TRIAL_TREES, **setting)


MODEL = RandomForestTuned
