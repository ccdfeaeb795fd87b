"""`budget` and `pick`: which runs a held-out GPU gives, and what picking may know."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import write

from evalkit import InputError
from evalkit.protocols.covariance import OtherGpus
from evalkit.protocols.picking import most_informative
from evalkit.protocols.protocol import find_protocol
from evalkit.protocols.views import make_view
from evalkit.spec.schema import ProtocolSpec


def folds_of(data, seed=0, split="leave-one-gpu-out", **keys):
    return find_protocol(ProtocolSpec(split=split, **keys)).folds(data, [seed])[seed]


def test_every_budget_and_picker_scores_the_same_half(simulated):
    whole = folds_of(simulated)[0]
    budgets = [(0, None), (3, None), (8, None), (8, "random")]
    folds = [folds_of(simulated, budget=budget, pick=pick)[0] for budget, pick in budgets]
    for (budget, _), fold in zip(budgets, folds, strict=True):
        assert fold.scored == folds[0].scored
        assert fold.donors == whole.donors
        assert fold.train.count == whole.train.count + budget
        assert set(fold.timed_runs) <= set(whole.scored.positions) - set(fold.scored.positions)
    assert folds[0].scored.count == -(-whole.scored.count // 2)
    assert set(folds[1].timed_runs) < set(folds[2].timed_runs)
    assert folds_of(simulated, seed=1, budget=0)[0].scored != folds[0].scored


def test_each_held_out_gpu_gets_the_budget_and_no_scored_workload_is_timed(simulated):
    frame = simulated.frame
    folds = folds_of(simulated, split="leave-one-architecture-out", budget=4)
    fold = max(folds, key=lambda fold: fold.scored.count)
    runs, scored = frame.take(fold.timed_runs), frame.take(fold.scored.positions)
    assert scored["gpu"].nunique() > 1
    assert runs["gpu"].value_counts().to_dict() == dict.fromkeys(scored["gpu"], 4)
    assert runs.merge(scored, on=["kernel", "config"]).empty


def test_scrambling_the_target_gpu_changes_no_pick(simulated):
    fold = folds_of(simulated, budget=8)[0]
    frame = simulated.frame.copy()
    on_target = frame["gpu"] == fold.name
    secret = simulated.having("timing") + simulated.having("counter")
    noise = np.random.default_rng(0).uniform(0.01, 100, (on_target.sum(), len(secret)))
    frame.loc[on_target, secret] *= noise
    assert folds_of(replace(simulated, frame=frame), budget=8, folds=[fold.name]) == [fold]


def test_the_context_names_the_runs(simulated):
    chosen = find_protocol(ProtocolSpec(split="leave-one-gpu-out", budget=5))
    folds = chosen.folds(simulated, [0])[0]
    view = make_view(simulated.frame, simulated.roles, chosen.spec, folds[0], 0)
    assert list(view.context.is_timed_run(view.train)) == list(view.train["gpu"] == folds[0].name)
    assert chosen.spec.name == "leave-one-gpu-out-5-runs"
    assert "5 timed runs on each held-out GPU" in chosen.description(simulated, folds)["knew"]


def test_a_budget_beyond_the_half_is_described_as_given(simulated):
    chosen = find_protocol(ProtocolSpec(split="leave-one-gpu-out", budget=10**6, pick="random"))
    folds = chosen.folds(simulated, [0])[0]
    half = simulated.frame["gpu"].value_counts().max() // 2
    assert f"{half} timed runs" in chosen.description(simulated, folds)["knew"]


def test_a_users_picker_gets_no_time_of_the_target(simulated, tmp_path):
    code = """
        def largest(candidates, measured, budget, random):
            assert "time_s" not in candidates and "counted_flops" not in candidates
            assert not measured["gpu"].isin(candidates["gpu"]).any()
            assert measured["time_s"].notna().all()
            return candidates["bytes"].nlargest(budget).index
    """
    write(tmp_path / "mine.py", code)
    given = ProtocolSpec(split="leave-one-gpu-out", budget=2, pick="mine.py:largest")
    chosen = find_protocol(given, tmp_path)
    fold = chosen.folds(simulated, [0])[0][0]
    on_target = simulated.frame[simulated.frame["gpu"] == fold.name]
    half = on_target.drop(index=fold.scored.positions)
    assert set(fold.timed_runs) == set(half["bytes"].nlargest(2).index)
    assert chosen.spec.name == "leave-one-gpu-out-2-runs-largest"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pick": "random"}, "needs a `budget`"),
        ({"budget": 2, "calibration": 1}, "Keep one"),
        ({"budget": 2, "pick": "randm"}, 'Did you mean "random"'),
        ({"budget": 2, "pick": lambda *_: [0, 0]}, "2 different positions"),
        ({"budget": 2, "pick": lambda *_: [0, 1, 2]}, "2 different positions"),
        ({"budget": 2, "pick": lambda *_: [0, -1]}, "2 different positions"),
        ({"budget": 2, "pick": lambda *_: None}, "2 different positions"),
        ({"budget": 2, "pick": lambda *_: 1 / 0}, "failed: ZeroDivisionError"),
    ],
)
def test_mistakes_are_refused(simulated, keys, message):
    with pytest.raises(InputError, match=message):
        folds_of(simulated, **keys)


@pytest.fixture(scope="module")
def clusters():
    """Three kernels of ten nearly equal workloads, which differ in how they move between GPUs."""
    kernels = np.repeat(["a", "b", "c"], 10)
    rows = pd.DataFrame({"kernel": kernels, "config": [str(n) for n in range(30)]})
    times = 1e-3 * np.linspace(1, 1.01, 30)
    measured = pd.concat([rows.assign(gpu="one"), rows.assign(gpu="two")])
    slowdowns = np.repeat([1, 2, 4], 10)
    others = OtherGpus(measured, np.concatenate([times, times * slowdowns]))
    return others.describe(rows.assign(gpu="new"))


def test_informative_picks_cover_the_kinds_of_workload(clusters):
    random = np.random.default_rng(0)
    assert sorted(most_informative(clusters, 3, random) // 10) == [0, 1, 2]
    timed = np.isin(np.arange(30), [0, 25])
    assert most_informative(clusters, 1, random, timed=timed) // 10 == [1]
    assert len(set(most_informative(clusters, 99, random, timed=timed)) - {0, 25}) == 28


def test_the_workload_that_takes_most_of_the_total_is_picked_first(clusters):
    weights = np.where(np.arange(30) == 27, 1000.0, 1.0)
    assert most_informative(clusters, 1, np.random.default_rng(0), weights) == [27]
