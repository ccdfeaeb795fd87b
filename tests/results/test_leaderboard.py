from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import BARE, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import evalkit
from evalkit.results.leaderboard import comparisons_in_words, ranked, standings
from evalkit.results.leaderboard_text import fit_to_terminal
from evalkit.results.scores import SCORES
from evalkit.results.statistics import bootstrap_intervals, holm, paired_test


def board(rank_by, compare_to=None, **models):
    """The ranked summary of models whose folds have these values of each score."""
    metrics = pd.concat(
        pd.DataFrame(scores).rename_axis("fold").reset_index().assign(protocol="p", model=model)
        for model, scores in models.items()
    )
    summary = metrics.drop(columns="fold").groupby(["protocol", "model"], as_index=False).mean()
    summary = summary.assign(status="ok", coverage=1.0, n_folds=metrics["fold"].nunique())
    summary["mape_pooled"] = summary["mape"]
    return ranked(summary, metrics, SCORES[rank_by], compare_to).set_index("model", drop=False)


@given(seed=st.integers(0, 10**6), n=st.integers(3, 20))
def test_errors_are_tested_by_their_logs_and_other_scores_as_they_are(seed, n):
    a, b = np.random.default_rng(seed).lognormal(3, 1, (2, n))
    test = paired_test(a, b)
    assert test.p_value == pytest.approx(stats.ttest_rel(np.log(a), np.log(b)).pvalue)
    assert test.error_ratio == pytest.approx(stats.gmean(a / b))
    assert test.folds_won == (a < b).sum()
    test = paired_test(a, b, higher_is_better=True)
    assert test.p_value == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert test.folds_won == (a > b).sum()
    assert np.isnan(test.error_ratio)


@pytest.mark.parametrize("folds", [3, 9])
def test_equal_models_differ_in_about_one_trial_of_twenty(folds):
    random = np.random.default_rng(0)
    trials = 1000
    found = 0
    for _ in range(trials):
        difficulty = random.lognormal(-2, 0.7, (folds, 1))
        a, b = 100 * np.abs(np.expm1(difficulty * random.normal(size=(2, folds, 30)))).mean(axis=2)
        found += paired_test(a, b).p_value < 0.05
    assert 0.03 < found / trials < 0.07


def test_verdicts():
    base = np.array([10.0, 20, 30, 40])
    lines = board(
        "mape",
        "base",
        base={"mape": base},
        same={"mape": base * (1 + 1e-13)},
        worse={"mape": base * [2, 2.1, 1.9, 2]},
        better={"mape": base / 2},
    )
    assert lines["verdict"].dropna().to_dict() == {
        "better": "better",
        "same": "not distinguishable",
        "worse": "worse",
    }
    assert lines["folds_won"].dropna().tolist() == [4, 0, 0]
    assert standings(lines, SCORES["mape"]).tolist() == [
        "clearly better",
        "reference",
        "too close to call",
        "clearly worse",
    ]
    two_folds = board("mape", a={"mape": base[:2]}, b={"mape": 9 * base[:2]})
    assert two_folds.loc["b", "verdict"] == "untestable"


def test_the_verdict_is_about_the_score_that_ranks():
    models = {
        "accurate": {"mape": [10, 11, 12], "rank_correlation": [0.1, 0.2, 0.1]},
        "orderly": {"mape": [50, 56, 61], "rank_correlation": [0.9, 0.98, 0.91]},
    }
    lines = board("rank_correlation", "accurate", **models)
    assert lines["rank"].to_dict() == {"orderly": 1, "accurate": 2}
    assert lines.loc["orderly", ["verdict", "folds_won"]].tolist() == ["better", 3]
    assert board("mape_pooled", "accurate", **models).loc["orderly", "verdict"] == "worse"


def test_a_vast_gap_that_the_test_cannot_prove_does_not_read_as_a_tie():
    lines = board("mape", good={"mape": [15, 16.5, 18]}, wild={"mape": [30, 85, 104_000]})
    assert lines["mape"].tolist() == [16.5, 34_705]
    assert lines.loc["wild", "verdict"] == "not distinguishable"
    words = comparisons_in_words(lines, SCORES["mape"])
    assert words.tolist() == [
        "best",
        "39 times the error; not significant (p = 0.28)",
    ]  # (2 * 5.15 * 5778) ** (1/3)


def test_by_default_a_model_that_predicts_a_tenth_does_not_win(quick_cli, tmp_path):
    write(tmp_path / "t.csv", "kernel,gpu,time_s\nk,T4,0.001\nk,L4,0.001\nk,A10,0.001\n")
    models = """
        class Tenth:
            time_s = 1e-4
            def fit(self, X, y):
                pass
            def predict(self, X):
                return [self.time_s] * len(X)

        class Twice(Tenth):
            time_s = 2e-3
    """
    write(tmp_path / "m.py", models)
    write(
        tmp_path / "s.yaml",
        "data: t.csv\nprotocols: leave-one-gpu-out\nmodels: [m.py:Tenth, m.py:Twice]",
    )
    shown = quick_cli("run", "s.yaml", *BARE).stdout
    summary = evalkit.load_run(tmp_path / "runs/s").summary
    assert summary["model"].tolist() == ["Twice", "Tenth"]
    assert summary["log_error"].tolist() == pytest.approx([100, 900])
    assert summary["mape"].tolist() == pytest.approx([100, 90])
    assert shown.index("Log error") < shown.index("MAPE") < shown.index("RMSE")
    assert "leave out" not in shown


def test_one_mistyped_row_is_left_out_on_the_record(quick_cli, tmp_path):
    case = Path(__file__).parents[1] / "cases" / "impossible_row.csv"
    spec = f"data: '{case}'\nprotocols: leave-one-gpu-out\nmodels: [roofline, calibrated-roofline]"
    shown = quick_cli("run", write(tmp_path / "s.yaml", spec), *BARE).stdout
    run = evalkit.load_run(tmp_path / "runs/s")
    assert run.summary["model"].tolist() == ["calibrated-roofline", "roofline"]
    assert run.summary["mape"].tolist() == pytest.approx([4.3, 37.6], rel=0.05)
    assert len(run.measurements) == 159
    given = pd.read_csv(case)
    fastest = given.loc[(given["bytes"] / given["time_s"]).idxmax()]
    assert run.left_out[["kernel", "time_s"]].to_numpy().tolist() == [
        [fastest["kernel"], pytest.approx(fastest["time_s"])]
    ]
    assert "The scores leave out 1 row" in shown
    assert "left-out.csv" in shown


def test_a_narrow_terminal_loses_only_the_optional_columns_that_it_must(monkeypatch):
    cells = pd.DataFrame({"Model": ["roofline"], "Pooled": ["1"], "Seed sd": ["2"], "MAPE": ["3"]})
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    for width, kept in ((31, 4), (30, 3), (5, 2)):
        monkeypatch.setenv("COLUMNS", str(width))
        shown = fit_to_terminal(cells, ["Pooled", "Seed sd"])
        assert list(shown) == ["Model", *cells.columns[-(kept - 1) :]]


def test_holm_by_arithmetic():
    adjusted = holm(np.array([0.01, 0.04, np.nan, 0.03, 0.005]))
    np.testing.assert_allclose(adjusted, [0.03, 0.06, np.nan, 0.06, 0.02])


def test_the_bootstrap_agrees_with_scipy():
    scores = np.random.default_rng(0).lognormal(3, 0.5, 12)
    expected = stats.bootstrap((scores,), np.mean, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(bootstrap_intervals(scores[:, None]).ravel(), expected, rtol=0.02)
    assert np.isnan(bootstrap_intervals(scores[:1, None])).all()
