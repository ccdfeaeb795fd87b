"""The first models, the options that any model takes, and the check for outside models."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import NOT_FOR_SIMULATED, QUICKER, protocol
from sklearn.neighbors import KNeighborsRegressor

import evalkit
from evalkit.engine.fit import fit_and_predict
from evalkit.models.analytical.bsp import Bsp
from evalkit.models.analytical.roofline import Roofline
from evalkit.models.base import with_context
from evalkit.models.entry import entries_of
from evalkit.models.features import LogFeatures
from evalkit.models.registry import built_in_models
from evalkit.models.search import Tuned
from evalkit.models.wrappers import ScaleFactors
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import Context, make_view
from evalkit.spec.schema import ModelSpec


def first_view(data, split="leave-one-gpu-out", **keys):
    chosen = protocol(split, **keys)
    return make_view(
        data.frame, data.roles, chosen, make_folds(data.frame, data.roles, chosen, 0)[0], 0
    )


def outcome_of(view, **spec):
    return fit_and_predict(entries_of(ModelSpec(**spec), Path())[0], view)


def test_bsp_gives_the_first_row_of_the_authors_results():
    n = 256
    work = dict.fromkeys(Bsp.needs, 0.0) | {
        "fp32_fma_instructions": n**3,
        "global_load_requests": n**2 * 2 * n / 32,
        "global_store_requests": n**2 / 32,
        "cores": 2048,
        "clock_mhz": 1216,
    }
    assert Bsp(lambda_=13.5).predict(pd.DataFrame([work]))[0] == pytest.approx(
        0.000500499, abs=5e-10
    )


def test_roofline_by_hand():
    work = pd.DataFrame({"flops": [8e9, 1e9, np.nan, 0], "bytes": [1e8, 6e8, 1e8, 0]})
    work = work.assign(peak_flops=4e12, bandwidth_bytes_s=2e11)
    np.testing.assert_allclose(Roofline().predict(work), [2e-3, 3e-3, np.nan, np.nan])
    assert Roofline().causes(work)[:2].idxmax(axis=1).tolist() == ["compute", "dram"]


def test_a_scale_factor_comes_from_the_closest_evidence():
    columns = ["kernel", "architecture", "gpu"]
    known = pd.DataFrame(
        [("a", "old", "g1"), ("a", "old", "g2"), ("a", "new", "g3"), ("b", "old", "g1")],
        columns=columns,
    )
    factors = ScaleFactors().fit(known, np.array([2.0, 8, 64, 32]), np.ones(4))
    asked = pd.DataFrame(
        [("a", "old", "g1"), ("a", "old", "g9"), ("a", "next", "g8"), ("c", "old", "g1")],
        columns=columns,
    )
    np.testing.assert_allclose(factors(asked), [2, 4, 8, 16])


def test_features_are_scaled_and_filled_from_training_alone():
    encoder = LogFeatures(["x", "same"]).fit(pd.DataFrame({"x": [2.0, 8, np.nan], "same": 1.0}))
    assert encoder.names_ == ["x", "x is missing"]
    assert encoder.transform(pd.DataFrame({"x": [np.nan, 64], "same": 5.0})).tolist() == [
        [0, 1],
        [4, 0],
    ]


def test_a_regressor_by_path_sees_log_features_and_log_time(simulated):
    view = first_view(simulated)
    got = outcome_of(
        view,
        model="sklearn.neighbors.KNeighborsRegressor",
        params={"n_neighbors": 4},
        features=["flops"],
    )
    by_hand = KNeighborsRegressor(4).fit(np.log(view.train[["flops"]]), np.log(view.times))
    np.testing.assert_allclose(
        got.values["predicted_s"], np.exp(by_hand.predict(np.log(view.held_out[["flops"]])))
    )


@pytest.mark.parametrize(
    ("split", "keys", "spec", "reason"),
    [
        (
            "leave-one-kernel-out",
            {},
            {"model": "linear", "per_kernel": True},
            "one model for each kernel",
        ),
        ("leave-one-gpu-out", {"counters": "none"}, {"model": "bsp"}, "`counters: none`"),
        (
            "larger-sizes",
            {},
            {"model": "svr", "features": ["flops", "l2_hit_rate"]},
            "needs l2_hit_rate",
        ),
    ],
)
def test_a_model_declines_with_the_reason(simulated, split, keys, spec, reason):
    outcome = outcome_of(first_view(simulated, split, **keys), **spec)
    assert outcome.status == "not-applicable"
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("split", "group"), [("leave-one-gpu-out", "gpu"), ("leave-one-kernel-out", "kernel")]
)
def test_the_inner_search_leaves_out_groups_as_the_outer_split_does(simulated, split, group):
    view, seen = first_view(simulated, split), []

    class Spy(evalkit.Model):
        def __init__(self, factor):
            self.factor = factor

        def fit(self, X, y):
            self.trained_on = set(X[group])
            return self

        def predict(self, X):
            seen.append((self.trained_on, set(X[group]), len(X)))
            return self.factor * Roofline().predict(X)

    candidates = [({"factor": factor}, Spy(factor)) for factor in (0.01, 2, 100)]
    tuned = with_context(Tuned(candidates), view.context).fit(view.train, view.times)
    groups = set(view.train[group])
    assert len(seen) == 3 * len(groups)
    for trained_on, asked, rows in seen:
        assert (len(asked), trained_on, rows) == (1, groups - asked, len(view.train) / len(groups))
    assert tuned.model_.factor == 2


def test_a_sweep_gives_an_entry_for_each_value():
    entries = entries_of(ModelSpec(model="xgboost", sweep={"max_depth": [3, 6]}), Path())
    assert {r.name: r.spec.params["max_depth"] for r in entries} == {
        "xgboost (max_depth=3)": 3,
        "xgboost (max_depth=6)": 6,
    }


@pytest.mark.filterwarnings("ignore:times of zero or less")
@pytest.mark.parametrize("name", sorted(set(built_in_models()) - NOT_FOR_SIMULATED))
def test_every_built_in_model_passes_the_check(name, simulated):
    frame = simulated.frame
    gpus = frame["gpu"].unique()[:3]
    kernels = frame["kernel"].unique()[:3]
    few_rows = frame[frame["gpu"].isin(gpus) & frame["kernel"].isin(kernels)].iloc[::2]
    entry = ModelSpec(model=name, params=QUICKER.get(name, {}))
    evalkit.check_model(entries_of(entry, Path())[0].build(Context()), few_rows)


class Unseeded(evalkit.Model):
    def predict(self, X):
        return np.random.default_rng().uniform(1, 2, len(X))


class Negative(evalkit.Model):
    def predict(self, X):
        return -np.ones(len(X))


class UsesTheBatch(evalkit.Model):
    def predict(self, X):
        return X["flops"] / X["flops"].sum()


class EditsItsInput(Roofline):
    def fit(self, X, y):
        X["flops"] = 0.0
        return self


class WrongCauses(Roofline):
    def predict(self, X):
        return 2 * super().predict(X)


class BusyConstructor(Roofline):
    def __init__(self, sizes=(1,)):
        self.sizes = list(sizes)


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (Unseeded, "two fits with one seed disagree"),
        (Negative, "a time of zero or less"),
        (UsesTheBatch, "depends on the other rows"),
        (EditsItsInput, "changes the table"),
        (WrongCauses, "causes do not add up"),
        (BusyConstructor, "cannot be cloned"),
    ],
)
def test_the_check_names_what_is_broken(model, problem):
    with pytest.raises(AssertionError, match=problem):
        evalkit.check_model(model())


class Streaming(evalkit.AnalyticalModel):
    parameters = {"launch_s": 1e-6, "efficiency": 0.5}

    def terms(self, work):
        return evalkit.added(launch=self.launch_s, dram=work["bytes"] / (1e12 * self.efficiency))


def streamed(efficiencies):
    """Exact times, with a launch of 4 microseconds, for a kernel of each efficiency."""
    rows = pd.DataFrame(
        [(name, size) for name in efficiencies for size in np.geomspace(1e4, 1e10, 60)],
        columns=["kernel", "bytes"],
    )
    return rows, 4e-6 + rows["bytes"] / (1e12 * rows["kernel"].map(efficiencies))


def test_declared_parameters_are_fitted_in_spite_of_wild_times():
    rows, times = streamed({"copy": 0.8})
    times[::15] *= 100
    model = Streaming().fit(rows, times)
    assert [model.launch_s, model.efficiency] == pytest.approx([4e-6, 0.8], rel=0.03)
    assert list(model.tables()) == ["parameters"]


def test_parameters_that_vary_by_kernel_fall_back_on_the_shared_ones():
    class ByKernel(Streaming):
        varies_by = ("kernel",)

    model = ByKernel().fit(*streamed({"copy": 0.8, "gather": 0.2}))
    times = model.predict(pd.DataFrame({"kernel": ["copy", "gather", "new"], "bytes": 1e12}))
    assert times[:2] == pytest.approx([1.25, 5], rel=0.05)
    assert times[0] < times[2] < times[1]


def test_a_bad_parameter_of_a_scikit_learn_regressor_is_refused_before_any_fit():
    for model in ("random-forest", "sklearn.ensemble.ExtraTreesRegressor"):
        with pytest.raises(evalkit.InputError, match="'n_estimators' parameter"):
            entries_of(ModelSpec(model=model, params={"n_estimators": -1}), Path())
    needs_many_rows = ModelSpec(model="random-forest", params={"max_samples": 5000})
    assert entries_of(needs_many_rows, Path())
