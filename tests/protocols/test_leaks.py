"""Scramble what a model must not know about the scored rows. No prediction may move."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    NOT_FOR_SIMULATED,
    QUICKER,
    calibration_for,
    protocol,
    run_bare,
    table_for,
    write,
)

from evalkit.data.columns import KEY
from evalkit.data.simulated import simulated_measurements
from evalkit.models.registry import built_in_models
from evalkit.protocols.folds import RowSet, make_folds
from evalkit.protocols.splits import built_in_splits
from evalkit.protocols.views import make_view

# Between them they have each value of `counters`, and calibration.
PROTOCOLS = {
    "leave-one-gpu-out": {"counters": "reference"},
    "missing-cells": {"counters": "own", "calibration": 1},
    "leave-one-kernel-out": {"counters": "none"},
}
OPTIONS = {
    "tuned": {"model": "svr", "tune": {"C": [0.1, 10]}},
    "per-kernel": {"model": "linear", "per_kernel": True},
    "scaled": {"model": "roofline", "fit_scale": True},
    "on-a-base": {"model": "linear", "base": "calibrated-roofline"},
    # The worker holds the scored rows' times for this one.
    "with-importance": {"model": "roofline", "importance": True},
}
HONEST = [*sorted(set(built_in_models()) - NOT_FOR_SIMULATED), *OPTIONS]
LEAKY = """
from pathlib import Path
import pandas as pd

class OpensTheData:
    def fit(self, X, y):
        pass
    def predict(self, X):
        table = pd.read_csv(Path(__file__).with_name("leave-one-gpu-out.csv"))
        return X[["kernel", "config", "gpu"]].merge(table)["time_s"]
"""


def scrambled(data, chosen, fold):
    """The table with other times in the scored rows, and other counters unless they are shown."""
    secret = data.having("timing") + ([] if chosen.counters == "own" else data.having("counter"))
    rows = fold.scored.positions
    frame = data.frame.copy()
    frame.loc[rows, secret] *= np.random.default_rng(0).uniform(0.01, 100, (len(rows), len(secret)))
    return frame


def views_differ(data, chosen, fold):
    frames = (data.frame, scrambled(data, chosen, fold))
    a, b = (make_view(frame, data.roles, chosen, fold, 0) for frame in frames)
    assert set(a.held_out).isdisjoint(data.having("timing"))
    same_rows = a.train.equals(b.train) and a.held_out.equals(b.held_out)
    return not (same_rows and a.times.equals(b.times) and a.context == b.context)


@pytest.mark.parametrize("counters", ["own", "reference", "none"])
@pytest.mark.parametrize("split", built_in_splits())
def test_nothing_that_a_model_receives_moves(simulated, split, counters):
    data = table_for(split, simulated)
    for calibration in {0, calibration_for(split, 1)}:
        chosen = protocol(split, counters=counters, calibration=calibration)
        for fold in make_folds(data.frame, data.roles, chosen, 0)[:2]:
            assert not views_differ(data, chosen, fold)


def test_a_split_that_trains_on_its_scored_rows_is_caught(simulated):
    chosen = protocol("leave-one-gpu-out")
    fold = make_folds(simulated.frame, simulated.roles, chosen, 0)[0]
    everything = RowSet.of(np.ones(len(simulated.frame), bool))
    assert views_differ(simulated, chosen, replace(fold, train=everything))


def test_a_split_that_borrows_from_its_scored_rows_is_caught(simulated):
    chosen = protocol("leave-one-architecture-out")
    fold = make_folds(simulated.frame, simulated.roles, chosen, 0)[0]
    assert views_differ(simulated, chosen, replace(fold, donors=fold.scored))


@pytest.fixture(scope="module")
def moves(tmp_path_factory):
    """Whether each model's predictions differ between two whole runs, from files to run folders.

    Views alone would be equal by the tests above, so a model could not fail on them.
    """
    folder = tmp_path_factory.mktemp("leaks")
    data = simulated_measurements(sizes=4)
    models = [
        OPTIONS.get(name, {"model": name}) | {"name": name, "params": QUICKER.get(name, {})}
        for name in HONEST
    ]
    models.append({"model": f"{write(folder / 'leaky.py', LEAKY)}:OpensTheData"})
    # Importance predicts again for every column, so it runs where no counter is shown.
    quick = [model for model in models if "importance" not in model]
    runs = []
    for is_scrambled in (False, True):
        protocols = []
        for split, keys in PROTOCOLS.items():
            chosen = protocol(split, **keys)
            fold = make_folds(data.frame, data.roles, chosen, 0)[0]
            frame = scrambled(data, chosen, fold) if is_scrambled else data.frame
            frame.to_csv(folder / f"{split}.csv", index=False)
            table = {"source": folder / f"{split}.csv", "drop": []}  # scrambled times are spikes
            entered = {"data": table, "models": models if chosen.counters == "none" else quick}
            protocols.append({"split": split, "folds": [fold.name], **entered, **keys})
        with warnings.catch_warnings(action="ignore"):  # the audit doubts scrambled times
            runs.append(run_bare({"protocols": protocols}, folder / "run", jobs=1, cache=False))
        assert not runs[-1].failed

    plain, other = (run.predictions.set_index(["model", "protocol", *KEY]) for run in runs)
    pd.testing.assert_index_equal(plain.index, other.index)
    assert (plain["measured_s"] != other["measured_s"]).all()
    differs = plain["predicted_s"].fillna(0) != other["predicted_s"].fillna(0)
    return differs.groupby("model", observed=True).any().to_dict()


@pytest.mark.parametrize("name", HONEST)
def test_no_prediction_moves(moves, name):
    assert name in moves, "it declined every protocol, so nothing was tested"
    assert not moves[name]


def test_a_model_that_reaches_the_scored_times_is_caught(moves):
    assert moves["OpensTheData"]
