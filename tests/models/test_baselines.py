"""The strong baselines, on invented times whose law is known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from evalkit.data.specifications import with_specifications
from evalkit.data.steps import IN_STEP
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.models.analytical.calibrated_roofline import CalibratedRoofline
from evalkit.models.learned.mlp import Perceptrons
from evalkit.models.learned.random_forest import RandomForest
from evalkit.models.learned.xgboost_residual import XGBoostResidual
from evalkit.models.search import AfterRidge
from evalkit.models.wrappers import Residual

FLOOR_S = 30e-6
EFFICIENCIES = {"copy": 0.9, "gather": 0.3}


def streams(gpus=("T4", "L4", "A100 SXM 80GB", "B200")):
    """Two kernels that reach their own share of the bandwidth, after a launch."""
    cells = product(EFFICIENCIES, gpus, np.geomspace(1e4, 1e10, 30).round())
    rows = pd.DataFrame(cells, columns=["kernel", "gpu", "bytes"])
    rows = rows.assign(config=rows["bytes"].astype(str), flops=1.0)
    rows = with_specifications(rows, built_in_catalogue())[0]
    reached = rows["bandwidth_bytes_s"] * rows["kernel"].map(EFFICIENCIES)
    return rows.assign(time_s=FLOOR_S + rows["bytes"] / reached)


@pytest.fixture
def on_the_b200(fit_folds):
    def fit(rows, **entry):
        table = rows[["kernel", "config", "gpu", "flops", "bytes", "time_s"]]
        return next(fit_folds(table, entry, folds=["B200"]))

    return fit


def test_the_calibrated_roofline_finds_the_floor_and_each_kernels_efficiency():
    rows = streams()
    model = CalibratedRoofline().fit(rows, rows["time_s"])
    found = model.tables()["parameters"].dropna().set_index("kernel")
    assert found["dram_efficiency"].to_dict() == pytest.approx(EFFICIENCIES, rel=0.01)
    assert found["launch_s"].tolist() == pytest.approx([FLOOR_S] * 2, rel=0.01)


@pytest.mark.parametrize("sharpness", [1.1, 4])
def test_the_calibrated_roofline_takes_the_overlap_from_the_training_rows(sharpness):
    rows = streams(["T4"])
    dram_s = rows["time_s"] - FLOOR_S
    compute_s = dram_s * np.resize([0.1, 0.5, 1, 2, 10], len(rows))
    rows["flops"] = 0.5 * rows["peak_flops"] * compute_s
    times = FLOOR_S + (compute_s**sharpness + dram_s**sharpness) ** (1 / sharpness)
    model = CalibratedRoofline().fit(rows, times)
    assert 1 + model.overlap == pytest.approx(sharpness, rel=0.05)


def test_in_a_step_it_pays_for_a_queued_launch_and_not_for_the_host():
    rows = streams()
    model = CalibratedRoofline().fit(rows, rows["time_s"])
    spared_s = model.predict(rows) - model.predict(rows.assign(**{IN_STEP: 1}))
    assert spared_s == pytest.approx(FLOOR_S - 2.7e-6, rel=0.01)


def test_a_base_carries_trees_beyond_their_range_and_they_mend_its_errors(on_the_b200):
    rows = streams()
    rows["time_s"] *= np.where(rows["bytes"].between(1e7, 1e9), 2, 1)  # no roofline has this

    def error_of(model, **keys):
        predicted, _ = on_the_b200(rows, model=model, **keys)
        return np.expm1(np.abs(np.log(predicted["predicted_s"] / predicted["time_s"])).mean())

    best_alone = min(error_of("calibrated-roofline"), error_of("xgboost"))
    assert error_of("xgboost-residual") < 0.6 * best_alone
    assert error_of("random-forest", base="calibrated-roofline") < best_alone
    assert Residual(RandomForest(), CalibratedRoofline()).family == "hybrid"


@pytest.mark.parametrize("name", ["xgboost-tuned", "random-forest-tuned"])
def test_a_tuned_learner_spends_its_budget_and_takes_the_best_trial(name, on_the_b200):
    _, outcome = on_the_b200(streams(), model=name, params={"trials": 5, "folds": 2})
    trials = outcome.tables["tuning"]
    assert len(trials) == 5
    scores = trials["inner_log_error"]
    assert scores[trials["chosen"]].tolist() == [scores.min()]


def test_a_forest_after_a_ridge_does_not_depend_on_the_last_bits_of_its_targets():
    random = np.random.default_rng(0)
    features, unseen = random.uniform(-2, 2, (2, 300, 6))
    targets = features.max(axis=1)
    nudged = targets * (1 + random.normal(0, 1e-15, len(targets)))
    model = AfterRidge(RandomForestRegressor(n_estimators=10, random_state=0))
    first, second = (model.fit(features, y).predict(unseen) for y in (targets, nudged))
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_the_perceptrons_learn_a_bend_in_spite_of_wild_targets():
    random = np.random.default_rng(0)
    features = random.uniform(-2, 2, (600, 2))
    truth = features.max(axis=1)
    targets = truth + 20 * (np.arange(600) % 50 == 0)
    predicted = Perceptrons(random_state=0).fit(features, targets).predict(features)
    assert np.abs(predicted - truth).mean() < 0.05


def test_errors_far_beyond_the_robust_losss_bend_do_not_make_the_trees_overshoot():
    rows = streams()
    times = rows["time_s"] * np.where(rows["bytes"] > 1e9, 200, 1)
    ratios = XGBoostResidual(min_child_weight=0).fit(rows, times).predict(rows) / times
    assert ratios.between(0.5, 2).all()
