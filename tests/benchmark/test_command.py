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
from evalkit.benchmark.run import report_benchmark
from evalkit.benchmark.stored_scores import pending_fits, store_scores
from evalkit.report.benchmark.view import FIGURES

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
DECLINERS = """
    import numpy as np
    import evalkit
    from evalkit.models.analytical.rule_of_thumb import RuleOfThumb

    class Silent(evalkit.Model):
        def predict(self, X):
            raise evalkit.NotApplicable("it has nothing to say")

    class OnlyEasy(RuleOfThumb):
        def predict(self, X):
            return np.where(X["bytes"] > 1e7, np.nan, self.easy(X))

        def easy(self, X):
            return 4e-6 + 1.4 * X["bytes"] / X["bandwidth_bytes_s"]

    class AllButOne(OnlyEasy):
        def predict(self, X):
            return np.where(np.arange(len(X)) == 0, self.first(X), self.easy(X))

        def first(self, X):
            return np.nan

    class Deferring(AllButOne):
        def first(self, X):
            return RuleOfThumb.predict(self, X)
"""
CHEATS = """
    import evalkit

    class LookUp(evalkit.Model):
        def times(self):
            return evalkit.load_dataset("llm-layers")

        def predict(self, X):
            return X[["kernel", "config", "gpu"]].merge(self.times(), how="left")["time_s"]
"""
CHEATS_ON_IMPORT = """
    import evalkit

    TIMES = evalkit.load_dataset("llm-layers")

    class Early(evalkit.Model):
        def predict(self, X):
            return X[["kernel", "config", "gpu"]].merge(TIMES, how="left")["time_s"]
"""


@pytest.fixture
def benchmark(quick_cli):
    return lambda *arguments: quick_cli("benchmark", *arguments, "--jobs", 1)


def board_in(folder, track="all"):
    return pd.read_csv(folder / "leaderboard.csv").query("track == @track").set_index("model")


def test_with_no_model_it_shows_the_stored_scores_and_needs_no_data(shipped, benchmark, tmp_path):
    (shipped / "fast.csv").unlink()
    done = benchmark(*BARE)
    assert done.returncode == 0
    assert "2 tasks on 2 datasets" in done.stdout
    assert "roofline" in done.stdout
    assert board_in(tmp_path / "runs/benchmark").loc["rule-of-thumb", "skill"] == 0
    assert list(board_in(tmp_path / "runs/benchmark", "few-runs")["rank"].dropna()) == [1, 2]

    benchmark("constant", "--track", "new-kernel", *BARE)
    mine = (tmp_path / "runs/benchmark/scores.csv").read_bytes()
    assert "benchmark-leaderboard" in benchmark(*BARE).stdout
    assert (tmp_path / "runs/benchmark/scores.csv").read_bytes() == mine


def test_a_renamed_copy_has_the_skill_of_its_original(shipped, benchmark, tmp_path):
    write(tmp_path / "m.yaml", "- {model: roofline, name: copy}")
    done = benchmark("m.yaml", "--out", "out", "--no-cache", *BARE)
    assert "7 fits: 0 cached" in done.stderr  # of the copy alone
    board = board_in(tmp_path / "out")
    scores = board.drop(columns=["fit_s", "predict_s"])
    assert scores.loc["copy"].equals(scores.loc["roofline"])
    assert board.loc["copy", "fit_s"] > 0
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
        spec = spec_for(shipped / f"{name}.csv", ["roofline", "rule-of-thumb"], split)
        if name == "fast":
            spec["data"]["gpus"] = str(shipped / "gpus.csv")
        errors = run_bare(spec, tmp_path / name).summary.set_index("model")["log_error"]
        ratios.append(np.clip(errors["roofline"] / errors["rule-of-thumb"], 0.1, 10))
    benchmark("--out", "out", *BARE)
    skill = board_in(tmp_path / "out").loc["roofline", "skill"]
    assert skill == pytest.approx(1 - math.sqrt(math.prod(ratios)), rel=1e-4)


def test_declining_gains_no_rank(shipped, benchmark, tmp_path):
    write(tmp_path / "m.py", DECLINERS)
    names = ("Silent", "OnlyEasy", "AllButOne", "Deferring")
    done = benchmark(*(f"m.py:{name}" for name in names), *BARE)
    assert "OnlyEasy did 0 of 2 tasks, so it has no overall rank." in done.stdout
    folder = tmp_path / "runs/benchmark"
    board = board_in(folder)
    numbers = board.select_dtypes("number").drop(columns="tasks")
    assert numbers.loc[["Silent", "OnlyEasy"]].isna().all(axis=None)
    for name in ("tasks.csv", "by-gpu.csv"):
        rows = pd.read_csv(folder / name)
        assert rows.loc[rows["model"].isin(["Silent", "OnlyEasy"]), "mape"].isna().all()

    # Declining one row of twelve is the same as giving the yardstick's answer for it.
    declining, deferring = (board.loc[name, ["rank", "skill", "mape"]] for name in names[2:])
    assert list(declining) == list(deferring)
    assert board.loc["AllButOne", "coverage"] == pytest.approx(11 / 12)


def test_looking_up_the_task_gains_no_rank(mirror, benchmark, tmp_path):
    write(tmp_path / "cheats.py", CHEATS)
    write(tmp_path / "early.py", CHEATS_ON_IMPORT)
    spec = """
        data: {source: llm-layers, configs_per_kernel: 3}
        protocols: [{split: leave-one-gpu-out, folds: [H100 SXM]}]
        models: [cheats.py:LookUp, early.py:Early]
    """
    write(tmp_path / "own.yaml", spec)
    done = benchmark("own.yaml", *BARE)
    assert done.returncode == 1
    assert " ".join(done.stdout.split()).count('A model may not load "llm-layers"') == 2
    assert list(board_in(tmp_path / "runs/own-benchmark")["rank"].dropna().index) == [
        "rule-of-thumb"
    ]


def test_a_model_that_fails_has_no_skill_and_the_status_says_so(shipped, benchmark, tmp_path):
    write(tmp_path / "mine.py", MODELS)
    done = benchmark("mine.py:Broken", "--track", "new-gpu", *BARE)
    assert done.returncode == 1
    assert "out of order" in done.stdout
    board = board_in(tmp_path / "runs/benchmark")
    assert board.loc["Broken", ["rank", "skill", "mape"]].isna().all()
    assert list(board.loc[["Broken", "roofline"], "tasks"]) == [0, 1]


def test_published_scores_record_the_parameters_and_the_code(shipped, benchmark, tmp_path):
    def recorded(folder, code):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / "m.py", code)
        write(tmp_path / folder / "m.yaml", "- {model: m.py:Mine, params: {factor: 2}}")
        benchmark(f"{folder}/m.yaml", "--track", "few-runs", "--out", f"{folder}/out", *BARE)
        return read_scores(tmp_path / folder / "out").index.models["Mine"]

    code = """
        import evalkit

        class Mine(evalkit.Model):
            needs = ("bytes",)

            def __init__(self, factor=1, launch_s=4e-6):
                self.factor = factor
                self.launch_s = launch_s

            def predict(self, X):
                return self.launch_s + self.factor * X["bytes"] / 1e12
    """
    here = recorded("here", code)
    assert here.settings["params"] == {"factor": 2, "launch_s": 4e-6}
    assert here.inputs == ("work",)
    assert recorded("there", code).code_hash == here.code_hash
    assert recorded("edited", code.replace("1e12", "2e12")).code_hash != here.code_hash


def tasks_done(folder):
    return board_in(folder).loc["rule-of-thumb", "tasks"]


def test_a_task_whose_rows_differ_is_skipped_for_every_model(shipped, benchmark, tmp_path):
    small_table().iloc[1:].to_csv(shipped / "fast.csv", index=False)
    done = benchmark("linear", *BARE)
    assert "fast/new-gpu is skipped" in done.stderr
    assert "it has 35 rows, not 36" in done.stderr
    assert tasks_done(tmp_path / "runs/benchmark") == 1
    assert len(evalkit.load_run(tmp_path / "runs/benchmark/run").measurements) == 36

    small_table().to_csv(shipped / "slow.csv", index=False)
    done = benchmark("linear", *BARE)
    assert done.returncode == 2
    assert "its measured times differ" in done.stderr

    assert benchmark("linear", "--refit", *BARE).returncode == 0
    assert list(board_in(tmp_path / "runs/benchmark")["tasks"]) == [2, 2, 2, 2, 0]
    with_runs = board_in(tmp_path / "runs/benchmark", "few-runs").dropna(subset="rank")
    assert set(with_runs.index) == {"rule-of-thumb", "scaled", "linear"}
    mixed = benchmark("runs/benchmark")
    assert mixed.returncode == 2
    assert "it has 35 rows, not 36" in mixed.stderr


def test_a_folder_made_before_a_task_changed_still_ranks_on_the_others(
    shipped, benchmark, tmp_path
):
    benchmark("linear", "--out", "earlier", *BARE)
    small_table().iloc[1:].to_csv(shipped / "fast.csv", index=False)
    store_scores(tasks=["fast"], jobs=1)
    for fitted in ([], ["constant"]):
        done = benchmark("earlier", *fitted, "--out", "now", *BARE)
        assert "fast/new-gpu is skipped, for every model. In earlier it is not" in done.stderr
        assert "it has 36 rows, not 35" in done.stderr
        assert tasks_done(tmp_path / "now") == 1
        skill = board_in(tmp_path / "earlier", "new-kernel").loc["linear", "skill"]
        assert board_in(tmp_path / "now").loc["linear", "skill"] == skill


def test_other_folders_are_ranked_together(shipped, benchmark, tmp_path):
    benchmark("linear", "--out", "first", "--seen", "moe", *BARE)
    benchmark("linear", "--out", "second", "--track", "new-gpu", *BARE)
    benchmark("first", "second", "--out", "both", *BARE)
    board = board_in(tmp_path / "both")
    assert board.loc["linear", "skill"] == board.loc["linear (second)", "skill"]
    assert tasks_done(tmp_path / "both") == 1
    assert read_scores(tmp_path / "both").index.models["linear"].seen == ("moe",)

    index = tmp_path / "first/scores.json"
    written = index.read_text("utf-8")
    index.write_text(written.replace("\n", "\r\n"), "utf-8")
    assert benchmark("first", *BARE).returncode == 0
    index.write_text(written.replace('"moe"', ""), "utf-8")
    assert "damaged or edited" in benchmark("first").stderr
    index.write_text(written, "utf-8")
    scores = tmp_path / "first/scores.csv"
    scores.write_text(scores.read_text("utf-8").replace(",12,12,", ",12,11,"), "utf-8")
    assert "damaged or edited" in benchmark("first").stderr
    assert "has been changed" in benchmark("linear", "--out", "first").stderr


def test_a_report_can_be_made_again_for_a_paper(shipped, benchmark, tmp_path):
    benchmark("--track", "new-gpu", "--out", "out", *BARE)
    options = {"models": ["roofline"], "labels": {"roofline": "R_1"}, "metric": "mape"}
    page = report_benchmark(tmp_path / "out", tmp_path / "paper", figures=["ranks"], **options)
    paper = (page.parent / "tables/paper.tex").read_text("utf-8")
    mape = board_in(tmp_path / "out").loc["roofline", "mape"]
    assert rf"R\_1 & \textbf{{{mape:.1f}}}" in paper
    assert "constant" not in paper
    assert "3 folds" in paper and "the same workloads' times on the other GPUs" in paper
    for wrong in ({"models": ["rooflin"]}, {"figures": ["rank"]}, {"protocols": ["new-gpus"]}):
        with pytest.raises(evalkit.InputError, match="Did you mean"):
            report_benchmark(tmp_path / "out", **wrong)


def test_a_spec_of_ones_own_gets_a_leaderboard_a_report_and_runs(benchmark, tmp_path):
    (tmp_path / "study").mkdir()
    small_table().to_csv(tmp_path / "study/times.csv", index=False)
    write(tmp_path / "mine.py", MODELS)
    spec = "{data: times.csv, protocols: [leave-one-gpu-out], models: [roofline]}"
    write(tmp_path / "study/own.yaml", spec)
    assert benchmark("study/own.yaml", "mine.py:Picky").returncode == 0
    folder = tmp_path / "runs/own-benchmark"
    board = board_in(folder, "new-gpu")
    assert set(board.index) == {"roofline", "Picky", "rule-of-thumb"}
    board = board.drop("Picky")  # it declined a third of the rows
    assert np.isnan(board["skill_low"]).all()  # one dataset gives no interval

    figures = json.loads((folder / "report.json").read_bytes())["figures"]
    assert [figure["name"] for figure in figures] == list(FIGURES)
    drawn = pd.read_csv(folder / "figures/leaderboard.csv").set_index("model")
    assert drawn["skill"].to_dict() == pytest.approx(board["skill"].to_dict(), abs=1e-4)
    assert b"DejaVuSans-Bold" in (folder / "figures/tasks.pdf").read_bytes()  # marks own models
    (store,) = tmp_path.rglob("*.db")
    with closing(sqlite3.connect(store)) as database:
        logged = database.execute("select value from latest_metrics where key = 'skill'").fetchall()
    assert sorted(value for (value,) in logged) == pytest.approx(sorted([*board["skill"]] * 2))
    assert "roofline is number" in benchmark(folder, *BARE).stdout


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


def test_storing_some_scores_keeps_the_others(shipped):
    before = read_scores().folds
    store_scores(["constant"], ["new-gpu"], jobs=1)
    pd.testing.assert_frame_equal(read_scores().folds.iloc[:, :-2], before.iloc[:, :-2])

    # When a task changes, no score of the old task stays, and the rest can be fitted later.
    small_table().to_csv(shipped / "slow.csv", index=False)
    store_scores(["constant"], ["slow"], jobs=1)
    assert pending_fits() == {"slow/new-kernel": ["rule-of-thumb", "roofline"]}
    assert set(read_scores().folds.query("task == 'slow/new-kernel'")["model"]) == {"constant"}
    store_scores(pending=True, jobs=1)
    assert not pending_fits()
    after = read_scores().folds
    pd.testing.assert_frame_equal(after.iloc[:, :6], before.iloc[:, :6])
    is_changed = before["task"] == "slow/new-kernel"
    assert list(after["mape"] != before["mape"]) == list(is_changed)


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
        (["m.yaml"], "- {model: rule-of-thumb, per_kernel: true}", "its own `name`"),
    ],
)
def test_bad_input_gets_one_message(shipped, benchmark, tmp_path, arguments, text, message):
    write(tmp_path / "m.yaml", text)
    done = benchmark(*arguments)
    assert done.returncode == 2
    assert message in done.stderr
    assert not (tmp_path / "runs/benchmark").exists()
