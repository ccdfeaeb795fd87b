"""A multilayer perceptron."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from evalkit.models.base import check_numbers
from evalkit.models.learned._network import Networks, huber_slope, learning_rates
from evalkit.models.regressor import BuiltInRegressor

_BATCH_ROWS = 128
_SMALL_ERROR = 0.15  # in log2(time): the loss is quadratic below this, and linear above
_PREDICTED_AT_ONCE = 20_000  # rows, to bound the memory that the layers take


class Perceptrons(RegressorMixin, BaseEstimator):
    """The mean of ``networks`` ReLU networks, trained by Adam on a Huber loss."""

    def __init__(
        self,
        *,
        width: int = 64,
        depth: int = 2,
        networks: int = 3,
        steps: int = 700,
        learning_rate: float = 0.01,
        weight_decay: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self.width = width
        self.depth = depth
        self.networks = networks
        self.steps = steps
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        random = np.random.default_rng(self.random_state)
        inputs = np.ascontiguousarray(X, np.float32)
        self.centre_ = float(np.median(y))
        self.spread_ = float(y.std()) or 1.0
        target = (y - self.centre_).astype(np.float32)

        sizes = [X.shape[1], *[self.width] * self.depth, 1]
        self.networks_ = Networks(self.networks, sizes, random, self.weight_decay)
        for rate in learning_rates(self.steps, self.learning_rate):
            batch = random.integers(len(X), size=(self.networks, _BATCH_ROWS))
            layers = self.networks_.layers(inputs[batch])
            errors = self.spread_ * layers[-1] - target[batch][..., None]
            self.networks_.step(layers, huber_slope(errors, _SMALL_ERROR) / _BATCH_ROWS, rate)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        parts = np.array_split(X, 1 + len(X) // _PREDICTED_AT_ONCE)
        outputs = [self.networks_.outputs(part).mean(axis=0, dtype=float) for part in parts]
        return self.centre_ + self.spread_ * np.concatenate(outputs).ravel()


class Mlp(BuiltInRegressor):
    """Small neural networks on log features and log time, with a robust loss."""

    fitted = "3 networks of two layers"
    matrix_type = np.float32

    def default_regressor(self) -> Perceptrons:
        return Perceptrons()

    def check_params(self) -> None:
        regressor = self.regressor()
        check_numbers(
            regressor, width=1, depth=0, networks=1, steps=1, learning_rate=0.0, weight_decay=0.0
        )


MODEL = Mlp
