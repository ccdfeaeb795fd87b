"""`adapt`: correcting any model by a few timed runs on the target GPU."""

import numpy as np
import pandas as pd
import pytest
from helpers import protocol

from evalkit.models.adaptation import Adapted, RunCorrection
from evalkit.models.analytical.roofline import Roofline
from evalkit.models.base import Model, with_context
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import make_view, training_view

NOISE = 0.03


def invented(n, seed=0):
    """Workloads, their times on two known GPUs, a model's predictions for a third, and the truth.

    The model misses that the third GPU is 1.5 times slower, and adds 10 µs to each launch.
    """
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"kernel": random.choice(list("abcd"), n), "config": np.arange(n)})
    rows["config"] = rows["config"].astype(str)
    predicted = 5e-6 + 10 ** random.uniform(-6, -2, n)
    others = pd.concat([rows.assign(gpu="one"), rows.assign(gpu="two")])
    other_times = np.tile(predicted, 2) * np.repeat([1, 2], n) * random.lognormal(0, NOISE, 2 * n)
    truth = (1.5 * predicted + 1e-5) * random.lognormal(0, NOISE, n)
    return rows.assign(gpu="new"), RunCorrection(others, other_times), predicted, truth


def errors_after(n_runs, n=400, seed=0, wild=1.0):
    """The log errors of the rows that were not timed, and the half-widths of their intervals."""
    rows, correction, predicted, truth = invented(n, seed)
    measured = truth[:n_runs].copy()
    measured[0] *= wild
    correction.fit(rows[:n_runs], measured, predicted[:n_runs])
    log_factors, half_widths = correction.predict(rows[n_runs:], predicted[n_runs:])
    return np.abs(np.log(truth / predicted)[n_runs:] - log_factors), half_widths


def test_runs_reveal_a_factor_and_a_launch_floor_and_narrow_the_intervals():
    one, eight, many = (errors_after(n_runs) for n_runs in (1, 8, 32))
    assert eight[0].mean() < 3 * NOISE  # it was over 0.5
    assert many[0].mean() < 1.3 * NOISE
    assert one[1].mean() > eight[1].mean() > many[1].mean()
    assert (many[0] <= many[1]).mean() > 0.85


def test_a_workload_that_ran_nowhere_else_is_corrected_as_the_machine_is():
    """The new GPU is ten times as fast as the others. The model is 1.5 times short on average."""
    rows, _, usual, _ = invented(64)
    correction = RunCorrection(rows.assign(gpu="one"), 10 * usual)
    predicted = usual * np.random.default_rng(0).lognormal(0, 0.3, len(rows)) / 1.5
    correction.fit(rows, usual, predicted)
    log_factors, _ = correction.predict(rows[:1].assign(config="unseen"), np.array([1e-3]))
    assert np.exp(log_factors) == pytest.approx([1.5], rel=0.15)


@pytest.mark.parametrize("wild", [0.001, 0.1, 10, 1000])
def test_one_wild_run_of_eight_does_little_harm(wild):
    clean = np.mean([errors_after(8, seed=seed)[0].mean() for seed in range(4)])
    harmed = np.mean([errors_after(8, seed=seed, wild=wild)[0].mean() for seed in range(4)])
    assert harmed < 1.5 * clean


def test_thousands_of_runs_reach_the_noise():
    errors, half_widths = errors_after(1500, n=1700)
    assert errors.mean() < 1.1 * NOISE
    assert 0.85 < (errors <= half_widths).mean() < 0.99


def test_a_row_is_corrected_alike_whatever_is_asked_beside_it():
    rows, correction, predicted, truth = invented(40)
    predicted[[0, 20]] = np.nan
    correction.fit(rows[:8], truth[:8], predicted[:8])
    together = np.array(correction.predict(rows[8:], predicted[8:]))
    assert np.array(correction.predict(rows[39:], predicted[39:])) == pytest.approx(
        together[:, -1:]
    )
    assert together[0, 12] == 0
    assert np.isnan(together[1, 12])


def test_it_needs_no_other_gpu():
    rows, _, predicted, truth = invented(100)
    correction = RunCorrection(rows[:0], np.empty(0)).fit(rows[:16], truth[:16], predicted[:16])
    log_factors, _ = correction.predict(rows[16:], predicted[16:])
    assert np.abs(np.log(truth / predicted)[16:] - log_factors).mean() < 3 * NOISE


class Memorises(Model):
    """Exact on the rows that it trained on, and half the roofline's time elsewhere."""

    def fit(self, X, y):
        self.known_ = X[["kernel", "config", "gpu"]].assign(known=np.asarray(y))
        return self

    def predict(self, X):
        known = X[["kernel", "config", "gpu"]].merge(self.known_, how="left")["known"]
        return np.where(known.isna(), Roofline().predict(X) / 2, known)


def fitted(model, data, frame=None, **keys):
    frame = data.frame if frame is None else frame
    chosen = protocol("leave-one-gpu-out", folds=[frame["gpu"].iloc[0]], **keys)
    (fold,) = make_folds(frame, data.roles, chosen, 0)
    view = make_view(frame, data.roles, chosen, fold, 0)
    return with_context(model, view.context).fit(view.train, view.times), view, fold


def test_a_model_is_not_trusted_on_rows_that_it_trained_on(simulated):
    model, view, fold = fitted(Adapted(Memorises()), simulated, budget=8)
    measured = simulated.frame["time_s"].to_numpy()[fold.scored.positions]
    before = np.abs(np.log(Roofline().predict(view.held_out) / 2 / measured)).mean()
    predicted = model.predict(view.held_out)
    assert np.abs(np.log(predicted / measured)).mean() < before / 4
    low, high = model.interval(view.held_out)
    assert ((low < predicted) & (predicted < high)).all()


def test_scrambling_the_rows_that_were_not_picked_changes_no_prediction(simulated):
    model, view, fold = fitted(Adapted(Roofline()), simulated, budget=8)
    frame = simulated.frame.copy()
    unpicked = np.setdiff1d(np.flatnonzero(frame["gpu"] == fold.name), fold.timed_runs)
    secret = simulated.having("timing") + simulated.having("counter")
    noise = np.random.default_rng(0).uniform(0.01, 100, (len(unpicked), len(secret)))
    frame.loc[unpicked, secret] *= noise
    again, other_view, _ = fitted(Adapted(Roofline()), simulated, frame, budget=8)
    assert np.array_equal(again.predict(other_view.held_out), model.predict(view.held_out))


def test_with_no_runs_it_is_the_model_itself(simulated):
    model, view, _ = fitted(Adapted(Roofline()), simulated, budget=0)
    assert np.array_equal(model.predict(view.held_out), Roofline().predict(view.held_out))
    assert model.interval(view.held_out) is None
    assert model.family == "analytical"


def test_causes_add_up_to_the_corrected_time(simulated):
    model, view, _ = fitted(Adapted(Roofline()), simulated, calibration=1)
    predicted = model.predict(view.held_out)
    assert model.causes(view.held_out).sum(axis=1).to_numpy() == pytest.approx(predicted)
    assert not np.allclose(predicted, Roofline().predict(view.held_out))


def test_a_fit_on_every_row_takes_a_gpu_with_few_rows_as_timed_runs(simulated):
    frame = simulated.frame
    on_new = frame.index[frame["gpu"] == frame["gpu"].iloc[0]]
    frame = frame.drop(index=on_new[4:]).reset_index(drop=True)
    view = training_view(frame, simulated.roles, protocol("leave-one-gpu-out"), 0)
    assert view.context.is_timed_run(view.train).sum() == 4
