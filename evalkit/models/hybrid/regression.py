"""Ridge regression with shared coefficients, and a deviation from them for each group of rows."""

import numpy as np
from scipy import sparse


def grouped_ridge(
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    shared_penalties: np.ndarray,
    group_penalties: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shared coefficients, and a row of deviations for each group.

    ``groups`` numbers each row's group from 0. There is one penalty of each kind for each feature.
    The groups are eliminated first, so the cost grows only linearly with their number.
    """
    n_rows, n_features = features.shape
    members = sparse.csr_array((weights, (groups, np.arange(n_rows))))
    products = (features[:, :, None] * features[:, None, :]).reshape(n_rows, -1)
    grams = (members @ products).reshape(-1, n_features, n_features)
    moments = members @ (features * targets[:, None])

    inverses = np.linalg.inv(grams + np.diag(group_penalties))
    on_their_own = np.einsum("gij,gj->gi", inverses, moments)
    absorbed = inverses @ grams
    system = np.diag(shared_penalties) + group_penalties[:, None] * absorbed.sum(axis=0)
    shared = np.linalg.solve(system, group_penalties * on_their_own.sum(axis=0))
    return shared, on_their_own - absorbed @ shared
