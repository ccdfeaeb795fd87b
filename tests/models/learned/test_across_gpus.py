"""The learners that use a workload's times on other GPUs, on tables with a known law."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalkit
from evalkit.models.base import pretrain_model
from evalkit.models.entry import entries_of
from evalkit.protocols.views import Context
from evalkit.spec.schema import ModelSpec

# SMs, and bandwidth in TB/s. The last is the one to predict.
GPUS = [(20, 0.3), (40, 2.0), (80, 0.5), (120, 3.0), (60, 1.0), (100, 0.25), (30, 1.5)]
LINEAR = {"model": "sklearn.linear_model.LinearRegression", "transfer": True}


def build(**entry):
    return entries_of(ModelSpec(**entry), Path())[0].build(Context())


def table(n=40, seed=0, by_sms=0.0):
    """Times that go inversely with bandwidth, or for a share of the workloads with SMs."""
    random = np.random.default_rng(seed)
    sizes = np.exp(random.uniform(np.log(1e-3), np.log(1), n))
    rows = pd.DataFrame(
        {
            "kernel": "opaque",
            "config": f"{seed}-{at}",
            "gpu": f"gpu {number}",
            "architecture": "one",
            "sm_count": float(sms),
            "bandwidth_bytes_s": 1e12 * bandwidth,
            "time_s": size / (sms / 50 if at < by_sms * n else bandwidth),
        }
        for at, size in enumerate(sizes)
        for number, (sms, bandwidth) in enumerate(GPUS)
    )
    return rows, rows.pop("time_s"), (rows["gpu"] == "gpu 6").to_numpy()


def ratios(model, rows, times, held_out, train=None):
    train = ~held_out if train is None else train
    model.fit(rows[train].reset_index(drop=True), times[train].to_numpy())
    return model.predict(rows[held_out].reset_index(drop=True)) / times[held_out].to_numpy()


@pytest.mark.parametrize("keys", [{}, {"features": ["sm_count"]}, {"per_kernel": True}])
def test_transfer_lets_a_regression_find_the_law(keys):
    assert ratios(build(**LINEAR, **keys), *table()) == pytest.approx(1, rel=1e-6)


def test_transfer_tells_a_forest_what_no_feature_does():
    forest = {"model": "random-forest", "params": {"n_estimators": 10}}
    errors = [
        np.abs(np.log(ratios(build(**forest, transfer=transfer), *table()))).mean()
        for transfer in (True, False)
    ]
    assert errors[0] < 0.2 < 1 < errors[1]


@pytest.mark.parametrize("entry", [LINEAR, {"model": "gaussian-process"}])
def test_from_one_gpu_the_time_is_copied_and_a_new_workload_is_declined(entry):
    rows, times, held_out = table()
    model = build(**entry)
    found = ratios(model, rows, times, held_out, train=rows["gpu"] == "gpu 0")
    assert found == pytest.approx(1.5 / 0.3)
    asked = rows[held_out][:2].assign(config=["0-0", "new"])
    assert np.isnan(model.predict(asked)).tolist() == [False, True]
    with pytest.raises(evalkit.NotApplicable, match="training has none"):
        model.predict(asked[1:])


@pytest.mark.parametrize("name", ["roofline", "xgboost-residual", "rule-of-thumb"])
def test_transfer_is_refused_for_what_is_no_regressor(name):
    with pytest.raises(evalkit.InputError, match="not a regressor"):
        build(model=name, transfer=True)


def test_a_model_under_transfer_is_pretrained_on_ratios_within_each_dataset():
    class Keeping(evalkit.Model):
        def pretrain(self, X, y):
            self.kept_ = X, y

    rows, times, _ = table(n=3)
    both = pd.concat([rows.assign(dataset="a"), rows.assign(dataset="b")], ignore_index=True)
    model = build(model=Keeping, transfer=True)
    pretrain_model(model, both, np.concatenate([times, 1000 * times]))
    pairs, learned = model.model.kept_
    assert len(pairs) == 2 * 3 * 7 * 6
    np.testing.assert_allclose(learned, pairs["bandwidth_bytes_s_ratio"])


def test_the_gaussian_process_finds_each_workloads_own_law():
    found = ratios(build(model="gaussian-process"), *table(by_sms=0.5))
    assert found == pytest.approx(1, rel=0.05)


def test_timed_runs_show_the_gaussian_process_what_specifications_do_not():
    rows, times, on_target = table()
    times[on_target] *= 2
    is_run = on_target & rows["config"].isin([f"0-{at}" for at in range(8)])
    found = ratios(build(model="gaussian-process"), rows, times, on_target & ~is_run)
    assert found == pytest.approx(1, rel=0.1)


def test_pretrained_trees_bring_the_law_to_a_table_of_one_gpu():
    rows, times, held_out = table()
    other, other_times, on_target = table(seed=1)
    model = build(model="pretrained-trees")
    pretrain_model(model, other[~on_target].assign(dataset="other"), other_times[~on_target])
    found = ratios(model, rows, times, held_out, train=rows["gpu"] == "gpu 4")
    assert found == pytest.approx(1, rel=0.15)
