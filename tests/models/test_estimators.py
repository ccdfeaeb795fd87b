"""Every built-in model and wrapper behaves as a scikit-learn estimator does."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import NOT_FOR_SIMULATED, QUICKER
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from evalkit import InputError
from evalkit.data.columns import TIMINGS
from evalkit.models.entry import entries_of
from evalkit.models.learned.random_forest import RandomForest
from evalkit.models.registry import built_in_models
from evalkit.protocols.views import Context
from evalkit.spec.schema import ModelSpec

ENTRIES = {name: {"model": name, "params": QUICKER.get(name, {})} for name in built_in_models()}
ENTRIES |= {
    "external": {"model": "external", "params": {"command": [sys.executable]}},
    "on-a-base": {"model": "linear", "base": "roofline"},
    "scaled": {"model": "roofline", "fit_scale": True},
    "per-kernel": {"model": "linear", "per_kernel": True},
    "tuned": {"model": "svr", "tune": {"C": [1, 2]}},
    "by-path": {"model": "sklearn.linear_model.Ridge"},
}
# These learn nothing, so like scikit-learn's stateless estimators they need no fit.
FORMULAS = {
    "roofline",
    "kothapalli",
    "mwp-cwp",
    "quantitative-roofline",
    "work-flow-graph",
    "zhang-owens",
    "neusight-published",
    "pipeweave-published",
}


def build(name, **keys):
    return entries_of(ModelSpec(**ENTRIES[name] | keys), Path())[0].build(Context(seed=7))


@pytest.fixture(scope="module")
def measured(simulated):
    """Some simulated rows with no timing column, and their times."""
    frame = simulated.frame.sample(90, random_state=0).reset_index(drop=True)
    return frame.drop(columns=list(TIMINGS), errors="ignore"), frame["time_s"]


@pytest.mark.parametrize("name", ENTRIES)
def test_it_can_be_cloned_and_pickled(name):
    model = build(name)
    for copy in (clone(model), pickle.loads(pickle.dumps(model))):
        assert copy is not model
        assert (repr(copy), copy.context) == (repr(model), Context(seed=7))


@pytest.mark.parametrize("name", ENTRIES)
def test_every_parameter_can_be_set_and_survives_a_clone(name):
    model = build(name)
    plain = [key for key, value in model.get_params().items() if not hasattr(value, "fit")]
    changed = {key: f"new {key}" for key in plain if key != "candidates"}
    found = clone(model.set_params(**changed)).get_params()
    assert {key: found[key] for key in changed} == changed
    with pytest.raises(ValueError, match="no_such_parameter"):
        model.set_params(no_such_parameter=1)


def test_a_regressors_parameters_reach_it_through_wrappers_and_scikit_learns_search(measured):
    model = build("random-forest", per_kernel=True, fit_scale=True)
    model.set_params(model__model__n_estimators=2).fit(*measured)
    assert {len(each.model_.regressor_.estimators_) for each in model.models_.values()} == {2}
    search = GridSearchCV(RandomForest(n_estimators=3), {"max_depth": [1, 8]}, cv=2).fit(*measured)
    assert search.best_estimator_.regressor_.max_depth == search.best_params_["max_depth"] == 8


@pytest.mark.parametrize("name", ENTRIES)
def test_an_unfitted_model_says_so(name, measured):
    model = build(name)
    assert model.requires_fit == (name not in FORMULAS)
    if model.requires_fit:
        with pytest.raises(NotFittedError):
            model.predict(measured[0])


@pytest.mark.filterwarnings("ignore:times of zero or less")
@pytest.mark.parametrize("name", sorted(ENTRIES.keys() - NOT_FOR_SIMULATED))
def test_it_learns_only_in_fit_and_never_from_a_timing_column(name, measured):
    rows, times = measured
    model = build(name).fit(rows.assign(time_s=times, elapsed_cycles=1e9 * times), times)
    fitted = state_of(model)
    other_timings = rows.assign(time_s=1.0, elapsed_cycles=1.0)
    np.testing.assert_array_equal(model.predict(other_timings), model.predict(rows))
    assert state_of(model) == fitted


def state_of(value, depth=4):
    """The names in a model's state, as it would be saved. A fit in `predict` would add some."""
    if isinstance(value, dict):
        return {key: state_of(item, depth) for key, item in value.items()}
    if depth and type(value).__module__.startswith("evalkit.") and hasattr(value, "__dict__"):
        return state_of(value.__getstate__() or {}, depth - 1)
    return type(value)


@pytest.mark.parametrize("timing", ["time_s", "ipc"])
def test_a_timing_column_is_refused_as_a_feature(measured, timing):
    rows, times = measured
    rows = pd.concat([rows, times.rename(timing)], axis=1)
    models = [build(name) for name in ENTRIES]
    learners = [model for model in models if "features" in model.get_params()]
    assert len(learners) >= 12
    for model in learners:
        with pytest.raises(InputError, match=f"{timing} cannot be a feature"):
            model.set_params(features=["flops", timing]).fit(rows, times)
