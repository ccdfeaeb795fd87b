"""A score of the user's own is treated as ours are, and its error costs no fit."""

import pytest
from helpers import BARE, run_bare, small_table, uncached_models, write
from scipy.stats import ttest_1samp

import evalkit
from evalkit.pipeline import prepare

MINE = """
def share_too_long(rows):
    return 100 * (rows["predicted_s"] > rows["measured_s"]).mean()

share_too_long.higher_is_better = True

def misspelt(rows):
    return rows["mesured_s"].mean()

def halves(rows):
    yield rows["sise"] < 2**20, rows["problem_size"] >= 2**20
"""
SPEC = "data: t.csv\nprotocols: [leave-one-gpu-out]\nmodels: [roofline, constant]\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_table().to_csv("t.csv", index=False)
    write("mine.py", MINE)


def test_it_ranks_with_an_interval_and_a_verdict():
    spec = write("s.yaml", f"{SPEC}metrics: [mine.py:share_too_long]\nrank_by: share_too_long")
    run_bare(spec, "run", jobs=1)
    run = evalkit.load_run("run")
    rows = run.predictions.query("model == 'constant'")
    by_fold = 100 * (rows["predicted_s"] > rows["measured_s"]).groupby(rows["fold"]).mean()

    # Every measured time is above the roofline's, so by this score that model comes last.
    first, last = run.summary.to_dict("records")
    assert (first["model"], first["share_too_long"]) == ("constant", pytest.approx(by_fold.mean()))
    assert by_fold.min() <= first["share_too_long_low"] < first["share_too_long_high"]
    assert (last["share_too_long"], last["compared_to"], last["folds_won"]) == (0, "constant", 0)
    assert last["p_value"] == pytest.approx(ttest_1samp(by_fold, 0).pvalue)
    assert "share too long" in run._repr_html_().lower()


def test_its_error_gives_the_file_and_line_and_loses_no_fit(quick_cli):
    spec = write("s.yaml", f"{SPEC}metrics: [mine.py:misspelt]")
    done = quick_cli("run", spec, "--out", "run", "--jobs", 1, *BARE)
    assert done.returncode == 1
    assert "KeyError: 'mesured_s' (mine.py, line 7)" in done.stderr
    summary = evalkit.load_run("run").summary
    assert summary["misspelt"].isna().all()
    assert summary["mape"].notna().all()

    write("mine.py", MINE.replace("mesured", "measured"))
    assert not uncached_models(spec)


def test_a_splits_error_gives_the_file_and_line_before_any_fit(quick_cli):
    spec = write("s.yaml", SPEC.replace("gpu-out]", "gpu-out, mine.py:halves]"))
    done = quick_cli("run", spec, *BARE)
    assert done.returncode == 2
    assert "s.yaml, line 2: halves failed: KeyError: 'sise' (mine.py, line 10)" in done.stderr
    assert "to run" not in done.stderr


@pytest.mark.parametrize(
    ("metric", "message"), [(lambda rows: 0, "Define it with `def`"), (int, "is not a score")]
)
def test_what_cannot_be_a_column_is_refused(metric, message):
    with pytest.raises(evalkit.InputError, match=message):
        prepare({"data": "t.csv", "protocols": "random-rows", "models": "svr", "metrics": [metric]})
