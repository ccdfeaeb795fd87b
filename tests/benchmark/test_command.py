"""``evalkit benchmark``, as a user runs it, on a small benchmark."""

import json
import math
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from helpers import BARE, run_bare, small_table, spec_for, write

import evalkit
from evalkit.benchmark.fold_scores import read_scores
from evalkit.benchmark.run import store_scores

MODELS = """
    import numpy as np
    import evalkit

    class Picky(evalkit.Model):
        family = "analytical"

        def predict(self, X):
            time_s = 4e-6 + 1.4 * X["bytes"] / X["bandwidth_bytes_s"]
            return time_s.where(X["kernel"] != "poly").to_numpy()

    class Broken(evalkit.Model):
        def predict(self, X):
            raise ValueError("out of order")
"""
FORESTS = """
    import numpy as np
    from evalkit.models.learned.random_forest import MODEL as Forest

    class Declining(Forest):
        def predict(self, X):
            return np.where(X["bytes"] > 1e7, np.nan, self.easy(X))

        def easy(self, X):
            return 4e-6 + 1.4 * X["bytes"] / X["bandwidth_bytes_s"]

    class Deferring(Declining):
        def predict(self, X):
            return np.where(X["bytes"] > 1e7, Forest.predict(self, X), self.easy(X))
"""


@pytest.fixture
def benchmark(quick_cli):
    return lambda *arguments: quick_cli("benchmark", *arguments, "--jobs", 1)


def board_in(folder, track="all"):
    return pd.read_csv(folder / "leaderboard.csv").query("track == @track").set_index("model")


def test_with_no_model_it_shows_the_stored_scores_and_needs_no_data(shipped, benchmark, tmp_path):
    (shipped / "fast.csv").unlink()
    done = benchmark()
    assert done.returncode == 0
    assert "2 tasks on 2 datasets" in done.stdout
    assert "roofline" in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_renamed_copy_has_the_skill_of_its_original(shipped, benchmark, tmp_path):
    write(tmp_path / "m.yaml", "- {model: roofline, name: copy}")
    done = benchmark("m.yaml", "--out", "out", "--no-cache", *BARE)
    assert "6 fits: 0 cached" in done.stderr  # of the copy alone
    board = board_in(tmp_path / "out")
    assert board.loc["copy"].equals(board.loc["roofline"])
    assert board.loc["copy", "skill"] != 0
    assert list(board.reset_index().columns[1:10]) == [
        *("track", "family", "skill", "skill_low", "skill_high"),
        *("win_rate", "mape", "log_error", "tasks"),
    ]
    assert list(evalkit.load_run(tmp_path / "out/run").summary["model"].unique()) == ["copy"]
    assert "gpus: gpus.csv" in read_scores(tmp_path / "out").index.spec


def test_skill_agrees_with_the_log_errors_of_ordinary_runs(shipped, benchmark, tmp_path):
    ratios = []
    for name, split in (("fast", "leave-one-gpu-out"), ("slow", "leave-one-kernel-out")):
        spec = spec_for(shipped / f"{name}.csv", ["roofline", "random-forest"], split)
        if name == "fast":
            spec["data"]["gpus"] = str(shipped / "gpus.csv")
        errors = run_bare(spec, tmp_path / name).summary.set_index("model")["log_error"]
        ratios.append(errors["roofline"] / errors["random-forest"])
    benchmark("--out", "out", *BARE)
    skill = board_in(tmp_path / "out").loc["roofline", "skill"]
    assert skill == pytest.approx(1 - math.sqrt(math.prod(ratios)), rel=1e-4)


def test_declining_hard_rows_gains_nothing_on_predicting_the_baseline(shipped, benchmark, tmp_path):
    write(tmp_path / "forests.py", FORESTS)
    benchmark("forests.py:Declining", "forests.py:Deferring", *BARE)
    board = board_in(tmp_path / "runs/benchmark")
    assert board.loc["Declining", "skill"] == board.loc["Deferring", "skill"] != 0
    assert list(board.loc[["Declining", "Deferring"], "tasks"]) == [0, 2]
    assert board.loc["Declining", "coverage"] == 0.5


def test_a_model_that_fails_has_no_skill_and_the_status_says_so(shipped, benchmark, tmp_path):
    write(tmp_path / "mine.py", MODELS)
    done = benchmark("mine.py:Broken", "--track", "new-gpu", *BARE)
    assert done.returncode == 1
    assert "out of order" in done.stdout
    board = board_in(tmp_path / "runs/benchmark")
    assert list(board.loc["Broken", ["skill", "tasks"]]) == [0, 0]
    assert board.loc["roofline", "tasks"] == 1


def test_a_task_whose_rows_differ_is_skipped_for_every_model(shipped, benchmark, tmp_path):
    small_table().iloc[1:].to_csv(shipped / "fast.csv", index=False)
    done = benchmark("linear", *BARE)
    assert "fast/new-gpu is skipped" in done.stderr
    assert "it has 35 rows, not 36" in done.stderr
    assert set(board_in(tmp_path / "runs/benchmark")["tasks"]) == {1}
    assert len(evalkit.load_run(tmp_path / "runs/benchmark/run").measurements) == 36

    small_table().to_csv(shipped / "slow.csv", index=False)
    done = benchmark("linear", *BARE)
    assert done.returncode == 2
    assert "its measured times differ" in done.stderr

    assert benchmark("linear", "--refit", *BARE).returncode == 0
    assert set(board_in(tmp_path / "runs/benchmark")["tasks"]) == {2}
    again = benchmark("linear", "--refit", *BARE)
    assert "24 cached, 0 to run" in again.stderr
    mixed = benchmark("runs/benchmark")
    assert mixed.returncode == 2
    assert "it has 35 rows, not 36" in mixed.stderr


def test_a_folder_made_before_a_task_changed_still_ranks_on_the_others(
    shipped, benchmark, tmp_path
):
    benchmark("linear", "--out", "earlier", *BARE)
    small_table().iloc[1:].to_csv(shipped / "fast.csv", index=False)
    store_scores([], jobs=1)
    for fitted in ([], ["constant"]):
        done = benchmark("earlier", *fitted, "--out", "now", *BARE)
        assert "fast/new-gpu is skipped, for every model. In earlier it is not" in done.stderr
        assert "it has 36 rows, not 35" in done.stderr
        assert set(board_in(tmp_path / "now")["tasks"]) == {1}
        skill = board_in(tmp_path / "earlier", "new-kernel").loc["linear", "skill"]
        assert board_in(tmp_path / "now").loc["linear", "skill"] == skill


def test_other_folders_are_ranked_together(shipped, benchmark, tmp_path):
    benchmark("linear", "--out", "first", "--seen", "moe", *BARE)
    benchmark("linear", "--out", "second", "--track", "new-gpu", *BARE)
    benchmark("first", "second", "--out", "both", *BARE)
    board = board_in(tmp_path / "both")
    assert board.loc["linear", "skill"] == board.loc["linear (second)", "skill"]
    assert set(board["tasks"]) == {1}
    assert read_scores(tmp_path / "both").index.models["linear"].seen == ("moe",)

    scores = tmp_path / "first/scores.csv"
    scores.write_text(scores.read_text("utf-8").replace(",12,12,", ",12,11,"), "utf-8")
    assert "damaged or edited" in benchmark("first").stderr
    assert "has been changed" in benchmark("linear", "--out", "first").stderr


def test_a_spec_of_ones_own_gets_a_leaderboard_a_report_and_runs(benchmark, tmp_path):
    (tmp_path / "study").mkdir()
    small_table().to_csv(tmp_path / "study/times.csv", index=False)
    write(tmp_path / "mine.py", MODELS)
    spec = "{data: times.csv, protocols: [leave-one-gpu-out], models: [roofline]}"
    write(tmp_path / "study/own.yaml", spec)
    assert benchmark("study/own.yaml", "mine.py:Picky").returncode == 0
    folder = tmp_path / "runs/own-benchmark"
    board = board_in(folder, "new-gpu")
    assert set(board.index) == {"roofline", "Picky", "random-forest"}
    assert np.isnan(board["skill_low"]).all()  # one dataset cannot be resampled

    figures = json.loads((folder / "report.json").read_bytes())["figures"]
    assert [figure["name"] for figure in figures] == ["leaderboard", "families", "ranks", "tasks"]
    drawn = pd.read_csv(folder / "figures/leaderboard.csv").set_index("model")
    assert drawn["skill"].to_dict() == pytest.approx(board["skill"].to_dict(), abs=1e-4)
    fonts = (folder / "figures/tasks.pdf").read_bytes()
    assert b"DejaVuSans-Bold" in fonts and b"DejaVuSans-Oblique" in fonts  # own, and in part
    (store,) = tmp_path.rglob("*.db")
    with closing(sqlite3.connect(store)) as database:
        logged = database.execute("select value from latest_metrics where key = 'skill'").fetchall()
    assert sorted(value for (value,) in logged) == pytest.approx(sorted([*board["skill"]] * 2))
    assert "Picky is number" in benchmark(folder).stdout


def test_a_task_whose_dataset_cannot_be_had_is_skipped(benchmark, tmp_path, monkeypatch):
    from evalkit.data.datasets import _aiconfigurator

    def not_installed(name):
        raise _aiconfigurator.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(_aiconfigurator.metadata, "distribution", not_installed)
    small_table().to_csv(tmp_path / "times.csv", index=False)
    spec = """
        protocols:
          - {split: leave-one-gpu-out, data: datacenter, name: theirs}
          - {split: leave-one-gpu-out, data: times.csv, name: mine, folds: [%s]}
        models: [constant]
    """
    write(tmp_path / "own.yaml", spec % "T4")
    done = benchmark("own.yaml", *BARE)
    assert "The tasks of datacenter are skipped" in done.stderr
    assert "1 task on 1 dataset" in done.stdout
    write(tmp_path / "own.yaml", spec % "T5")
    assert "own.yaml, line 3" in benchmark("own.yaml", *BARE).stderr


def test_storing_one_model_keeps_the_others(shipped):
    before = (shipped / "scores.csv").read_bytes()
    store_scores(["constant"], jobs=1)
    assert (shipped / "scores.csv").read_bytes() == before

    small_table().to_csv(shipped / "slow.csv", index=False)
    with pytest.raises(evalkit.InputError, match="every score must be made again"):
        store_scores(["constant"], jobs=1)


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["xgbost"], "", 'Did you mean "xgboost"?'),
        (["absent.py:Mine"], "", "absent.py: no such file"),
        (["runs/absent"], "", "has no scores.json"),
        (["--track", "new-gpus"], "", 'Did you mean "new-gpu"?'),
        (["linear", "--seen", "rodina"], "", 'Did you mean "rodinia"?'),
        (["linear", "--out", "."], "", "is not a benchmark folder"),
        (["m.yaml"], "model: linear", "should have the one key `models`"),
        (["m.yaml"], "- linear\n- lineer", "m.yaml, line 2: unknown model"),
        (["m.yaml"], "models:\n- {model: linear, nam: x}", "m.yaml, line 2: unknown key"),
        (["m.yaml"], "- {model: linear, name: roofline}", "Give this one its own `name`"),
        (["m.yaml"], "- {model: random-forest, per_kernel: true}", "its own `name`"),
    ],
)
def test_bad_input_gets_one_message(benchmark, tmp_path, arguments, text, message):
    write(tmp_path / "m.yaml", text)
    done = benchmark(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "runs/benchmark").exists()
