"""Splits from outside evalkit."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, spec_for, write
from sklearn.model_selection import KFold, LeaveOneGroupOut

from evalkit import InputError
from evalkit.pipeline import prepare
from evalkit.protocols.protocol import find_protocol
from evalkit.protocols.views import make_view
from evalkit.spec.schema import ProtocolSpec

BY_YEAR = """
class ByYear:
    def __init__(self, before=2015):
        self.before = before

    def split(self, X, y=None, groups=None):
        old = X["year"] < self.before
        yield X.index[old], X.index[~old]

def broken(rows):
    yield rows["yaer"] < 2015, rows["year"] >= 2015
"""


def folds_of(data, split, seed=0, **keys):
    return find_protocol(ProtocolSpec(split=split, **keys)).folds(data, [seed])[seed]


@pytest.mark.parametrize(
    "split", ["sklearn.model_selection.LeaveOneGroupOut", LeaveOneGroupOut, LeaveOneGroupOut()]
)
def test_a_scikit_learn_splitter_gives_the_folds_of_the_built_in_one(simulated, split):
    theirs = folds_of(simulated, split, group="gpu")
    ours = folds_of(simulated, "leave-one-gpu-out")
    assert [(f.name, f.train, f.scored, f.donors) for f in theirs] == [
        (f.name, f.train, f.scored, f.donors) for f in ours
    ]


def test_it_gives_the_same_predictions_tuning_included(simulated_csv, tmp_path):
    theirs = {"name": "a", "split": LeaveOneGroupOut(), "group": "kernel", "counters": "own"}
    ours = {"name": "b", "split": "leave-one-kernel-out"}
    models = [{"model": "svr", "features": ["flops", "bytes"], "tune": {"C": [0.01, 10]}}]
    run = run_bare(spec_for(simulated_csv, models, [theirs, ours]), tmp_path / "run", jobs=1)
    times = run.predictions.pivot(
        index=["fold", "config", "gpu"], columns="protocol", values="predicted_s"
    )
    assert times["a"].tolist() == times["b"].tolist()


def test_a_class_in_a_file_takes_its_params(simulated, tmp_path):
    write(tmp_path / "my_splits.py", BY_YEAR)
    given = ProtocolSpec(split="my_splits.py:ByYear", params={"before": 2018})
    found = find_protocol(given, tmp_path)
    [fold] = found.folds(simulated, [0])[0]
    assert found.spec.name == "ByYear"
    assert set(simulated.frame["gpu"].iloc[fold.scored.positions]) == {"T4"}
    assert fold.inner[0] == "leave-one-architecture-out"


def test_a_splitter_sees_no_time_or_counter_and_shows_no_counter(simulated):
    seen = []

    def newest(rows):
        seen.extend(rows)
        yield "new", rows["gpu"] != "T4", rows["gpu"] == "T4"

    found = find_protocol(ProtocolSpec(split=newest))
    [fold] = found.folds(simulated, [0])[0]
    assert fold.name == "new"
    assert seen == simulated.having("static")
    view = make_view(simulated.frame, simulated.roles, found.spec, fold, 0)
    assert view.held_out[simulated.having("counter")].isna().all(axis=None)


def test_a_shuffling_splitter_follows_the_seed(simulated):
    splitter = KFold(3, shuffle=True)
    assert folds_of(simulated, splitter, 1) == folds_of(simulated, splitter, 1)
    assert folds_of(simulated, splitter, 1) != folds_of(simulated, splitter, 2)
    assert splitter.random_state is None


def test_n_folds_sets_the_number_of_splits(simulated):
    folds = folds_of(simulated, "sklearn.model_selection.GroupKFold", group="gpu", n_folds=2)
    assert len(folds) == 2


@pytest.mark.parametrize(
    ("fold", "message"),
    [
        (([0, 1, 2], [2, 3]), "fold 1 of given trains on 1 of the rows that it scores"),
        (([0, 1], [-1]), "the scored rows of fold 1 of given must be positions from 0 to 159"),
        (([0, 160], [2]), "the training rows of fold 1"),
        (([True, False], [2]), "or a true or false for each row"),
        ((pd.DataFrame({"a": [1]}), [2]), "must be positions"),
        (np.arange(5), r"must be \(train, test\), or \(name, train, test\)"),
        (([], [2]), "finds no fold"),
    ],
)
def test_a_bad_fold_is_refused(simulated, fold, message):
    def given(rows):
        yield fold

    with pytest.raises(InputError, match=message):
        folds_of(simulated, given)


def test_an_error_gives_its_file_and_line(simulated, tmp_path):
    write(tmp_path / "my_splits.py", BY_YEAR)
    found = find_protocol(ProtocolSpec(split="my_splits.py:broken"), tmp_path)
    with pytest.raises(InputError, match=r"KeyError: 'yaer' \(my_splits.py, line 10\)"):
        found.folds(simulated, [0])


def test_a_splitter_that_needs_groups_says_how_to_give_them(simulated):
    with pytest.raises(InputError, match="Name the column of its groups with `group`"):
        folds_of(simulated, LeaveOneGroupOut)


@pytest.mark.parametrize("split", [5, None, [([0], [1])], object()])
def test_what_is_no_split_is_refused(simulated_csv, split):
    with pytest.raises(InputError, match=r"at protocols\.0\.split: "):
        prepare(spec_for(simulated_csv, ["constant"], [{"split": split}]))
