"""Neural collaborative filtering."""

import math
from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.models.base import Model, Times, check_choice, check_flag, check_numbers
from evalkit.models.learned._matrix import Matrix
from evalkit.models.learned._network import Networks, Weights, huber_slope, learning_rates

_MEMORY_COUNTS = ("global_load_requests", "global_store_requests")

# The paper's settings are unknown, so these are evalkit's.
_MEMORY_HEAD_WEIGHT = 0.3
_HIDDEN_LAYERS = (32, 16)
_BATCH = 48  # workloads, each with all of its GPUs
_EPOCHS = 30
_FEWEST_STEPS = 150
_MOST_STEPS = 20_000
_LEARNING_RATE = 0.01
_SMALL_ERROR = 0.1  # in ln(time)
_STARTING_SPREAD = 0.1
_DECAY = 0.1
_CONFIG_DECAY = 1.0  # a config has few times, so its vector stays close to its kernel's

_ROWS_AT_ONCE = 20_000  # bounds the memory of a prediction


class NeuralCf(Model):
    """Learned vectors for the kernel and the GPU, joined by a small network (Salaria et al., 2019).

    In the style of the paper. ``target`` is ``time``, or ``ips`` as in the paper; ``memory_heads``
    also trains it on loads and stores a second. Choices made here: every size and setting of
    training; each config adds its own vector to its kernel's; the network corrects the sum of a
    workload's and a GPU's level; and ``networks`` of them are averaged.
    """

    family = "collaborative"
    fidelity = "in the style of"
    fitted = "a vector for each kernel, workload and GPU, and a network"
    bibtex = """@inproceedings{salaria2019,
  author    = {Salaria, Shweta and Drozd, Aleksandr and Podobas, Artur and Matsuoka, Satoshi},
  title     = {Learning Neural Representations for Predicting {GPU} Performance},
  booktitle = {ISC High Performance},
  year      = {2019}
}"""

    def __init__(
        self,
        *,
        target: str = "time",
        memory_heads: bool = False,
        dimensions: int = 4,
        networks: int = 5,
        steps: int | None = None,
    ) -> None:
        self.target = target
        self.memory_heads = memory_heads
        self.dimensions = dimensions
        self.networks = networks
        self.steps = steps

    def check_params(self) -> None:
        check_choice(self, "target", ("time", "ips"))
        check_flag(self, "memory_heads")
        check_numbers(self, dimensions=1, networks=1)
        if self.steps is not None:
            check_numbers(self, steps=1)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        log_times = np.log(np.asarray(y, float))
        log_speeds = self._log_work(X) - log_times
        usable = np.isfinite(log_speeds)
        matrix = Matrix(X[usable], log_speeds[usable])
        self.matrix_ = matrix
        self.levels_ = matrix.levels(matrix.values)

        heads = [self.levels_.departures(matrix.values)]
        weights = [matrix.known.astype(float)]
        if self.memory_heads:
            for name in _MEMORY_COUNTS:
                counts = column(X, name).to_numpy(float)[usable]
                known = matrix.in_cells(counts > 0) > 0
                if not known.any():
                    raise NotApplicable(
                        f"`memory_heads` needs {name}, which the training rows do not have"
                    )
                log_counts = np.log(np.where(counts > 0, counts, 1))
                log_rates = matrix.in_cells(log_counts - log_times[usable])
                heads.append(matrix.levels(log_rates, known).departures(log_rates))
                weights.append(known * _MEMORY_HEAD_WEIGHT)
        self._train(np.stack(heads, axis=-1), np.stack(weights, axis=-1))
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        cells = self.matrix_.locate(X)
        log_work = self._log_work(X)
        times = np.full(len(X), np.nan)
        count = len(cells.rows)
        for part in np.array_split(np.arange(count), math.ceil(count / _ROWS_AT_ONCE)):
            rows = cells.rows[part]
            workloads = cells.workloads[part]
            gpus = cells.gpus[part]
            outputs = self.networks_.outputs(self._inputs(workloads, gpus))[..., 0]
            departures = (outputs + self.shifts_.values[:, workloads, 0]).mean(axis=0)
            log_speeds = self.levels_.workloads[workloads] + self.levels_.gpus[gpus] + departures
            times[rows] = np.exp(log_work[rows] - log_speeds)
        return times

    def tables(self) -> dict[str, pd.DataFrame]:
        """List the first network's vectors. Those of different networks cannot be averaged."""
        check_is_fitted(self)
        kernels = self.kernels_.values[0] + self.matrix_.by_kernel(self.configs_.values[0])
        return {"embeddings": self.matrix_.embeddings(kernels, self.gpus_.values[0])}

    def _log_work(self, X: pd.DataFrame) -> np.ndarray:
        """Return the ln of the work that speed is measured in: instructions, or one launch."""
        if self.target == "time":
            return np.zeros(len(X))
        instructions = column(X, "warp_instructions")
        if not (instructions > 0).any():
            raise NotApplicable(
                "`target: ips` needs warp_instructions, in training and in the held-out rows"
            )
        return np.log(instructions.where(instructions > 0)).to_numpy(float)

    def _inputs(self, workloads: np.ndarray, gpus: np.ndarray) -> np.ndarray:
        of_kernel = self.kernels_.values[:, self.matrix_.kernel_of[workloads]]
        of_config = self.configs_.values[:, workloads]
        return np.concatenate([of_kernel + of_config, self.gpus_.values[:, gpus]], axis=-1)

    def _train(self, targets: np.ndarray, weights: np.ndarray) -> None:
        """Train on ``targets`` and ``weights``, whose axes are workload, GPU and output head."""
        matrix = self.matrix_
        random = np.random.default_rng(self.context.seed)
        count = len(matrix.workloads)

        def random_vectors(how_many: int) -> Weights:
            shape = (self.networks, how_many, self.dimensions)
            return Weights(random.normal(0, _STARTING_SPREAD, shape), _DECAY)

        self.kernels_ = random_vectors(len(matrix.kernels))
        self.gpus_ = random_vectors(len(matrix.gpus))
        self.configs_ = Weights(np.zeros((self.networks, count, self.dimensions)), _CONFIG_DECAY)
        self.shifts_ = Weights(np.zeros((self.networks, count, 1)))
        sizes = [2 * self.dimensions, *_HIDDEN_LAYERS, targets.shape[-1]]
        self.networks_ = Networks(self.networks, sizes, random, _DECAY)

        steps = self.steps or int(np.clip(_EPOCHS * count // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        for rate in learning_rates(steps, _LEARNING_RATE):
            batch = random.choice(count, min(count, _BATCH), replace=False)
            self._step(batch, targets, weights, rate)

    def _step(
        self, batch: np.ndarray, targets: np.ndarray, weights: np.ndarray, rate: float
    ) -> None:
        """Learn from every known cell of the workloads in ``batch``."""
        matrix = self.matrix_
        members, gpus = np.nonzero(matrix.known[batch])
        workloads = batch[members]
        layers = self.networks_.layers(self._inputs(workloads, gpus))
        errors = layers[-1] + self.shifts_.values[:, workloads] - targets[workloads, gpus]
        slopes = huber_slope(errors, _SMALL_ERROR) * weights[workloads, gpus] / len(gpus)
        at_outputs = slopes.astype(np.float32)

        at_inputs = self.networks_.step(layers, at_outputs, rate)
        at_workloads = at_inputs[..., : self.dimensions]
        at_gpus = at_inputs[..., self.dimensions :]
        by_config = _indicator(members, len(batch))
        by_kernel = _indicator(matrix.kernel_of[workloads], len(matrix.kernels))
        self.configs_.step(by_config @ at_workloads, rate, batch)
        self.shifts_.step(by_config @ at_outputs.sum(axis=-1, keepdims=True), rate, batch)
        self.kernels_.step(by_kernel @ at_workloads, rate)
        self.gpus_.step(_indicator(gpus, len(matrix.gpus)) @ at_gpus, rate)


def _indicator(groups: np.ndarray, count: int) -> np.ndarray:
    """Build the 0/1 matrix that sums rows by their group."""
    return (np.arange(count)[:, None] == groups).astype(np.float32)


MODEL = NeuralCf
