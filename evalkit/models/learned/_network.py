"""Small ReLU networks in NumPy, trained side by side: every array's first axis is the network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

# Adam's decay rates for the gradient and its square (Kingma and Ba, 2015). The second is below
# their 0.999, since a fit here may have only a few hundred steps.
_BETA_1 = 0.9
_BETA_2 = 0.99
_EPSILON = 1e-8
_ABOVE_SUBNORMAL = 1e-20  # arithmetic on subnormal floats is many times slower
_LAST_LAYER_SCALE = 0.1


class Weights:
    """An array that Adam trains, with decoupled weight decay."""

    def __init__(self, values: np.ndarray, decay: float = 0.0) -> None:
        self.values = values.astype(np.float32)
        self.decay = decay
        self._mean = np.zeros_like(self.values)
        self._square = np.zeros_like(self.values)
        self._steps = np.zeros((1, values.shape[1], 1), np.float32)

    def step(self, gradient: np.ndarray, rate: float, rows: Any = slice(None)) -> None:
        """Take one Adam step on the distinct ``rows`` of each network's matrix, and no others."""
        at = (slice(None), rows)
        steps = self._steps[at] + 1
        mean = _BETA_1 * self._mean[at] + (1 - _BETA_1) * gradient
        square = _BETA_2 * self._square[at] + (1 - _BETA_2) * gradient**2 + _ABOVE_SUBNORMAL
        self._steps[at] = steps
        self._mean[at] = mean
        self._square[at] = square

        unbiased_mean = mean / (1 - _BETA_1**steps)
        unbiased_square = square / (1 - _BETA_2**steps)
        direction = unbiased_mean / (np.sqrt(unbiased_square) + _EPSILON)
        self.values[at] -= rate * (direction + self.decay * self.values[at])


class Networks:
    """``count`` networks with the layer ``sizes``. Each starts with outputs near zero."""

    def __init__(
        self, count: int, sizes: Sequence[int], random: np.random.Generator, decay: float = 0.0
    ) -> None:
        self.weights = [
            Weights(random.normal(0, np.sqrt(2 / inputs), (count, inputs, outputs)), decay)
            for inputs, outputs in pairwise(sizes)
        ]
        self.weights[-1].values *= _LAST_LAYER_SCALE
        self.biases = [Weights(np.zeros((count, 1, outputs))) for outputs in sizes[1:]]

    def layers(self, inputs: np.ndarray, members: Any = slice(None)) -> list[np.ndarray]:
        """Run the forward pass, and return every layer's values, from the inputs to the outputs."""
        values = [inputs.astype(np.float32, copy=False)]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            layer = values[-1] @ weights.values[members] + biases.values[members]
            values.append(layer if weights is self.weights[-1] else np.maximum(layer, 0))
        return values

    def outputs(self, inputs: np.ndarray, members: Any = slice(None)) -> np.ndarray:
        """Run the forward pass, and return the last layer."""
        return self.layers(inputs, members)[-1]

    def step(self, layers: list[np.ndarray], gradient: np.ndarray, rate: float) -> np.ndarray:
        """Backpropagate the loss's gradient, update the weights, and return that of the inputs."""
        gradient = gradient.astype(np.float32, copy=False)
        for at in reversed(range(len(self.weights))):
            below = gradient @ self.weights[at].values.transpose(0, 2, 1)
            self.weights[at].step(layers[at].transpose(0, 2, 1) @ gradient, rate)
            self.biases[at].step(gradient.sum(axis=1, keepdims=True), rate)
            gradient = below * (layers[at] > 0) if at else below
        return gradient


def huber_slope(errors: np.ndarray, small: float) -> np.ndarray:
    """Return the derivative of the Huber loss: quadratic below ``small``, and linear above."""
    return np.clip(errors / small, -1, 1)


def learning_rates(steps: int, first: float) -> list[float]:
    """List a learning rate for each step, decaying from ``first`` to zero along a cosine."""
    return (first * 0.5 * (1 + np.cos(np.pi * np.arange(steps) / steps))).tolist()
