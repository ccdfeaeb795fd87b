"""Neighbourhood collaborative filtering."""

import math

import numpy as np

from evalkit.models.base import check_numbers
from evalkit.models.learned._matrix import Collaborative

_MOST_CANDIDATES = 4000  # for each GPU
_WORKLOADS_AT_ONCE = 256  # bounds the memory of their similarities to the candidates
_SHRINKAGE = 1  # a similarity over n GPUs counts (n - 1) / (n - 1 + this)
_DECIMALS = 6  # ties are many, and must not be broken by the last bits of a sum
_LEAST_VARIANCE = 1e-16
_LEAST_WEIGHT = 1e-12


class Neighbours(Collaborative):
    """Collaborative filtering from the most correlated workloads' times (Salaria et al., 2018).

    In the style of the paper, which is about CPUs. Each GPU's offset is taken out of the log times
    first. Similarity is Pearson's correlation over the GPUs that two workloads share, and the ``k``
    highest above zero are used.
    """

    fitted = "a level for each GPU; keeps the training times"

    def __init__(self, *, k: int = 40) -> None:
        self.k = k

    def check_params(self) -> None:
        check_numbers(self, k=1)

    def learn(self) -> None:
        self.levels_ = self.matrix_.levels(self.matrix_.values)
        self.departures_ = self.levels_.departures(self.matrix_.values) * self.matrix_.known

    def complete(self, workloads: np.ndarray, gpus: np.ndarray) -> np.ndarray:
        logs = self.levels_.workloads[workloads] + self.levels_.gpus[gpus]
        for gpu in np.unique(gpus):
            measured = np.flatnonzero(self.matrix_.known[:, gpu])
            random = np.random.default_rng(self.context.seed)
            candidates = random.permutation(measured)[:_MOST_CANDIDATES]
            wanted = np.flatnonzero(gpus == gpu)
            for rows in np.array_split(wanted, math.ceil(len(wanted) / _WORKLOADS_AT_ONCE)):
                logs[rows] += self._departure(workloads[rows], candidates, gpu)
        return logs

    def _departure(self, workloads: np.ndarray, candidates: np.ndarray, gpu: int) -> np.ndarray:
        """Predict each workload's residual in ln(time) on ``gpu`` from the most similar ones."""
        ours = self.departures_[workloads]
        theirs = self.departures_[candidates].T
        we_ran = self.matrix_.known[workloads].astype(float)
        they_ran = self.matrix_.known[candidates].T.astype(float)

        # Each matrix below is workloads by candidates, over the GPUs that both ran on.
        shared = (we_ran @ they_ran).clip(1)
        our_mean = ours @ they_ran / shared
        their_mean = we_ran @ theirs / shared
        our_variance = ours**2 @ they_ran / shared - our_mean**2
        their_variance = we_ran @ theirs**2 / shared - their_mean**2
        covariance = ours @ theirs / shared - our_mean * their_mean
        pearson = covariance / np.sqrt((our_variance * their_variance).clip(_LEAST_VARIANCE))
        shrunk = pearson * (shared - 1) / (shared - 1 + _SHRINKAGE)
        similarity = shrunk.clip(0, 1).round(_DECIMALS)

        k = min(self.k, len(candidates))
        kth_highest = np.partition(similarity, -k, axis=1)[:, [-k]]
        weights = np.where(similarity >= kth_highest, similarity, 0)
        guesses = our_mean + theirs[gpu] - their_mean
        return (weights * guesses).sum(axis=1) / weights.sum(axis=1).clip(_LEAST_WEIGHT)


MODEL = Neighbours
