"""A random forest."""

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from evalkit.models.regressor import BuiltInRegressor


class RandomForest(BuiltInRegressor):
    """A random forest on log time, trying a third of the features at each split."""

    fitted = "100 trees"
    matrix_type = np.float32

    def default_regressor(self) -> RandomForestRegressor:
        return RandomForestRegressor(n_estimators=100, max_features=1 / 3)


MODEL = RandomForest
