"""The scaling clusters of Wu et al."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.models.base import Model, Times, check_numbers
from evalkit.models.features import LogFeatures
from evalkit.models.learned._matrix import Matrix
from evalkit.models.source_gpu import measured_rows, origins_of

# The paper's settings are unknown, so these are evalkit's.
_KMEANS_STARTS = 3
_CLASSIFIER = {"hidden_layer_sizes": (24,), "solver": "lbfgs", "alpha": 0.1, "max_iter": 100}
_MOST_CLASSIFIER_ROWS = 2000
# A prior on the exponents of bandwidth and peak, and its weight against the training GPUs.
_PRIOR_POWERS = np.array([-0.5, -0.5])
_PRIOR_WEIGHT = 0.01


class ScalingClusters(Model):
    """Workloads grouped by how they scale, and a network that picks the group (Wu et al., 2015).

    In the style of the paper, which varies one GPU's settings. Here the settings are GPUs, the base
    is the nearest one that ran the workload, and a group's curve reaches a new GPU as a power law
    in bandwidth and peak.
    """

    needs = ("bandwidth_bytes_s", "peak_flops")
    fidelity = "in the style of"
    fitted = "a scaling curve for each cluster, and a network that picks the cluster"
    bibtex = """@inproceedings{wu2015,
  author    = {Wu, Gene and Greathouse, Joseph L. and Lyashevsky, Alexander and
               Jayasena, Nuwan and Chiou, Derek},
  title     = {{GPGPU} Performance and Power Estimation Using Machine Learning},
  booktitle = {IEEE International Symposium on High Performance Computer Architecture (HPCA)},
  year      = {2015}
}"""

    def __init__(self, *, clusters: int = 12) -> None:
        self.clusters = clusters

    def check_params(self) -> None:
        check_numbers(self, clusters=1)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.check_params()
        self.measured_ = measured_rows(X, y, self.needs)
        rows = self.measured_[self.measured_.duplicated(["kernel", "config"], keep=False)]
        if rows.empty:
            raise NotApplicable(
                "learns how workloads scale, and training has none that ran on two GPUs"
            )
        matrix = Matrix(rows, np.log(rows["time_s"].to_numpy()))
        levels = matrix.levels(matrix.values)
        departures = levels.departures(matrix.values) * matrix.known
        counters = [name for name, role in self.context.roles.items() if role == "counter"]
        described = [name for name in X if name in (*counters, "flops", "bytes")]
        self.encoder_ = LogFeatures(described).fit(rows)
        with warnings.catch_warnings():
            # Both fits have few iterations on purpose.
            warnings.simplefilter("ignore", ConvergenceWarning)
            labels = self._clustered(departures)
            self.classifier_ = self._classifier(rows, labels[matrix.rows]) if labels.any() else None

        logs = np.log(rows[[*self.needs, "time_s"]])
        within_workload = (logs - logs.groupby(matrix.rows).transform("mean")).to_numpy()
        curves = []
        powers = []
        for label in range(labels.max() + 1):
            members = labels == label
            times_known = matrix.known[members].sum(axis=0).clip(1)
            curves.append(levels.gpus + departures[members].sum(axis=0) / times_known)
            powers.append(_powers(within_workload[members[matrix.rows]]))
        self.gpus_ = matrix.gpus
        self.curves_ = np.array(curves)
        self.powers_ = np.array(powers)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        origin = origins_of(X, self.measured_)
        labels = np.zeros(len(X), int)
        if self.classifier_ is not None:
            labels = self.classifier_.predict(self.encoder_.transform(origin))
        source = self.gpus_.get_indexer(origin["gpu"])
        target = self.gpus_.get_indexer(X["gpu"])
        along_curve = self.curves_[labels, target] - self.curves_[labels, source]
        ratios = np.column_stack([np.log(column(X, name) / origin[name]) for name in self.needs])
        by_power_law = (ratios * self.powers_[labels]).sum(axis=1)
        change = np.where((source >= 0) & (target >= 0), along_curve, by_power_law)
        return origin["time_s"].to_numpy() * np.exp(change)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        clusters = range(1, len(self.curves_) + 1)
        cells = pd.MultiIndex.from_product([clusters, self.gpus_], names=["cluster", "gpu"])
        curves = pd.DataFrame({"relative_time": np.exp(self.curves_).ravel()}, index=cells)
        return {"curves": curves.reset_index()}

    def _clustered(self, departures: np.ndarray) -> np.ndarray:
        """Number each workload's cluster from 0. With no feature to classify by, there is one."""
        count = min(self.clusters, len(departures)) if self.encoder_.names_ else 1
        kmeans = KMeans(count, n_init=_KMEANS_STARTS, random_state=self.context.seed)
        return np.unique(kmeans.fit_predict(departures), return_inverse=True)[1]

    def _classifier(self, rows: pd.DataFrame, labels: np.ndarray) -> MLPClassifier:
        random = np.random.default_rng(self.context.seed)
        sample = random.permutation(len(rows))[:_MOST_CLASSIFIER_ROWS]
        network = MLPClassifier(**_CLASSIFIER, random_state=self.context.seed)
        return network.fit(self.encoder_.transform(rows.iloc[sample]), labels[sample])


def _powers(logs: np.ndarray) -> np.ndarray:
    """Regress the last column, log time, on log bandwidth and log peak, shrunk to the prior."""
    resources = logs[:, :-1]
    unexplained = logs[:, -1] - resources @ _PRIOR_POWERS
    ridge = _PRIOR_WEIGHT * len(logs) * np.eye(len(_PRIOR_POWERS))
    change = np.linalg.solve(resources.T @ resources + ridge, resources.T @ unexplained)
    return _PRIOR_POWERS + change


MODEL = ScalingClusters
