"""Kriging, against scikit-learn's Gaussian process."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from evalkit.models.hybrid import kriging
from evalkit.models.hybrid.neighbours import Coordinates


def test_kriging_along_a_size_is_a_gaussian_process():
    random = np.random.default_rng(0)
    shapes = random.normal(size=(9, 2))
    errors = random.normal(0, 0.1, 8)
    same = np.zeros(9, int)
    coordinates = Coordinates(
        np.arange(9), same, same, same, same, same, shapes, 0 * shapes, 0 * shapes
    )
    present = np.arange(8) < 6
    neighbourhoods = kriging.Neighbourhoods(coordinates[None], errors[None], present[None])
    found = kriging.krige(neighbourhoods, {("shape", "any"): 1.0, ("workload", "gpu"): 0.05})

    kernel = Matern(kriging._SHAPE_RANGE, nu=0.5)
    process = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None)
    mean, deviation = process.fit(shapes[1:7], errors[:6]).predict(shapes[:1], return_std=True)
    assert found.error == pytest.approx(mean)
    assert found.deviation**2 == pytest.approx(deviation**2 + 0.05)
