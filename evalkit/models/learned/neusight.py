"""NeuSight: a roofline for each wave of tiles, and a network for the share that is reached."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.data.datasets.neusight import DATASET
from evalkit.models.base import Model, Times, check_numbers
from evalkit.models.learned._network import Networks, huber_slope, learning_rates

_TILE_BYTES = 128 * 128 * 2  # the data of one tile, where the launch is not known
_MOST_LOST = 0.999  # keeps a single wave's utilisation above zero

# Far from its training rows, a network can give a utilisation of a millionth. So the ln of a
# utilisation may be at most this far below the lowest one in training.
_MARGIN = np.log(2)

# Training settings. They are evalkit's choice, not the paper's.
_BATCH = 64
_ROWS_FOR_A_STEP = 5
_FEWEST_STEPS = 200
_MOST_STEPS = 5000
_LEARNING_RATE = 0.02
_DECAY = 0.01
_SMALL_ERROR = 0.05  # in ln(time). Squaring smaller errors lets training settle


def log_utilisation(outputs: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """Compute ln(alpha - beta / waves). The outputs are the logits of alpha and of beta / alpha."""
    return log_expit(outputs[..., 0]) + np.log1p(-_MOST_LOST * expit(outputs[..., 1]) / waves)


def _utilisation_slopes(outputs: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """Differentiate ``log_utilisation`` with respect to each of the two outputs."""
    alpha = expit(outputs[..., 0])
    share = expit(outputs[..., 1])
    by_share = -_MOST_LOST * share * (1 - share) / (waves - _MOST_LOST * share)
    return np.stack([1 - alpha, by_share], axis=-1)


@dataclass(frozen=True)
class _Tiled:
    """Each row's inputs to the network, its waves, and its seconds at full utilisation."""

    inputs: np.ndarray
    waves: np.ndarray
    ideal_s: np.ndarray


class NeuSight(Model):
    """A roofline per wave of tiles, divided by a learned utilisation (Lee et al., 2025).

    In the style of NeuSight. A tile is a thread block, or 32 KiB of data where the launch is not
    known. Each kernel has a small network, and one trained on all of them serves a new kernel. The
    memory demand is not divided by the GPU's memory size. Beta is a share of alpha, which keeps the
    utilisation positive, and the loss is on log time.
    """

    needs = ("flops", "bytes", "peak_flops", "bandwidth_bytes_s", "sm_count", "l2_mib")
    family = "hybrid"
    fidelity = "in the style of"
    fitted = "a network for each kernel, and one for new kernels"
    bibtex = DATASET.credit.bibtex if DATASET.credit else ""

    def __init__(self, *, width: int = 32, depth: int = 2, steps: int | None = None) -> None:
        self.width = width
        self.depth = depth
        self.steps = steps

    def check_params(self) -> None:
        check_numbers(self, width=1, depth=1)
        if self.steps is not None:
            check_numbers(self, steps=1)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        tiled = self._tiled(X)
        usable = np.isfinite(tiled.ideal_s)
        if not usable.any():
            raise NotApplicable("no training row has flops, bytes and the GPU's specifications")
        inputs = tiled.inputs[usable]
        self.centre_ = inputs.mean(axis=0)
        self.spread_ = np.maximum(inputs.std(axis=0), 1.0)
        self.lowest_ = inputs.min(axis=0)
        self.highest_ = inputs.max(axis=0)
        kernels, self.kernels_ = pd.factorize(X["kernel"][usable])
        wanted = np.log(tiled.ideal_s / np.asarray(y, float))[usable]
        self.least_log_utilisation_ = min(wanted.min(), 0) - _MARGIN
        self._train(self._standardised(inputs), tiled.waves[usable], wanted, kernels)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        tiled = self._tiled(X)
        times = tiled.ideal_s
        if np.isnan(times).all():
            raise NotApplicable("no held-out row has flops or bytes above zero")
        networks = self.kernels_.get_indexer(X["kernel"])  # -1, the last, for a new kernel
        for network in np.unique(networks):
            rows = (networks == network) & np.isfinite(times)
            inputs = tiled.inputs[rows]
            if network < 0:  # it can lie far from every known kernel, where outputs are arbitrary
                inputs = inputs.clip(self.lowest_, self.highest_)
            outputs = self.networks_.outputs(self._standardised(inputs), network)
            logs = log_utilisation(outputs.astype(float), tiled.waves[rows])
            times[rows] /= np.exp(np.maximum(logs, self.least_log_utilisation_))
        return times

    def _train(
        self, inputs: np.ndarray, waves: np.ndarray, wanted: np.ndarray, kernels: np.ndarray
    ) -> None:
        """Train the networks so that the ln of each row's utilisation approaches ``wanted``."""
        # Each network draws from its own span of the rows in this order. The last spans them all.
        by_kernel = np.argsort(kernels, kind="stable")
        sizes = np.bincount(kernels)
        starts = np.append(np.cumsum(sizes) - sizes, 0)[:, None]
        spans = np.append(sizes, len(kernels))[:, None]

        random = np.random.default_rng(self.context.seed)
        layer_sizes = [inputs.shape[1], *[self.width] * self.depth, 2]
        self.networks_ = Networks(len(spans), layer_sizes, random, _DECAY)
        usual_steps = int(np.clip(len(kernels) // _ROWS_FOR_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
        for rate in learning_rates(self.steps or usual_steps, _LEARNING_RATE):
            batch = by_kernel[starts + random.integers(spans, size=(len(spans), _BATCH))]
            layers = self.networks_.layers(inputs[batch])
            errors = log_utilisation(layers[-1], waves[batch]) - wanted[batch]
            slopes = _utilisation_slopes(layers[-1], waves[batch])
            gradient = slopes * huber_slope(errors, _SMALL_ERROR)[..., None] / _BATCH
            self.networks_.step(layers, gradient, rate)

    def _standardised(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self.centre_) / self.spread_

    def _tiled(self, X: pd.DataFrame) -> _Tiled:
        sms = X["sm_count"]
        tiles = np.ceil(X["bytes"] / _TILE_BYTES)
        if "blocks" not in self.context.hidden:
            tiles = column(X, "blocks").fillna(tiles)
        tiles = np.maximum(tiles, 1)
        waves = np.ceil(tiles / sms)
        tile_flops = np.maximum(X["flops"] / tiles, 1)
        tile_bytes = np.maximum(X["bytes"] / tiles, 1)

        compute_s = tile_flops / (X["peak_flops"] / sms)
        memory_s = tile_bytes / (X["bandwidth_bytes_s"] / sms)
        memory_demand = waves * tile_bytes * sms
        l2_demand = waves * tile_bytes / (X["l2_mib"] * 2**20 / sms)
        with np.errstate(divide="ignore"):
            inputs = np.log2(np.array([compute_s, memory_s, memory_demand, l2_demand], float)).T
        usable = np.isfinite(inputs).all(axis=1) & (X["flops"] + X["bytes"] > 0)
        ideal_s = np.where(usable, waves * np.maximum(compute_s, memory_s), np.nan)
        return _Tiled(inputs, waves.to_numpy(float), ideal_s)


MODEL = NeuSight
