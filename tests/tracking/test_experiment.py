"""A changed model's earlier run from the same folder is tagged as superseded, and never deleted."""

import shutil

import pandas as pd
import pytest
from helpers import run_bare, small_table
from tracking.reading import by_name, client_of, runs_in

import evalkit
from evalkit._support.fingerprint import digest
from evalkit.models.learned.random_forest import RandomForest
from evalkit.tracking.log import log_leaderboard, log_run
from evalkit.tracking.records import records_of

SAME = "constant | leave-one-gpu-out"
CHANGED = "roofline | leave-one-gpu-out"


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    """Two run folders of one spec, which differ in the roofline. The first has been logged."""
    folder = tmp_path_factory.mktemp("versions")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for out, fit_scale in (("runs/test", False), ("second", True)):
            models = ["constant", {"model": "roofline", "fit_scale": fit_scale}]
            spec = {"name": "test", "data": small_table(), "protocols": "leave-one-gpu-out"}
            run_bare(spec | {"models": models}, out, jobs=1, tracking=not fit_scale)
    return folder


@pytest.fixture
def client(versions, tmp_path, monkeypatch):
    shutil.copytree(versions / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    log_run(evalkit.load_run("runs/test"))  # which tells the store where it now is
    return client_of(tmp_path)


@pytest.fixture
def rerun(versions, quick_cli):
    """Put a version's results in a run folder, log them, and give what the terminal says."""

    def logged(version="second", folder="runs/test"):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(versions / version, folder)
        done = quick_cli("log", folder)
        assert done.returncode == 0, done.stderr
        return " ".join(done.stderr.split())

    return logged


def ids(client):
    return {run.info.run_id for run in runs_in(client)}


def test_only_the_changed_model_gets_a_new_run_and_notes_stay(client, rerun):
    before = by_name(client)
    client.set_tag(before[SAME].info.run_id, "mlflow.note.content", "my baseline")
    said = rerun()
    after = by_name(client)
    assert after[SAME].info.run_id == before[SAME].info.run_id
    assert after[SAME].data.tags["mlflow.note.content"] == "my baseline"
    assert after[CHANGED].data.metrics["mape"] < before[CHANGED].data.metrics["mape"]
    assert f"earlier runs of {CHANGED} are tagged as superseded" in said


def test_a_superseded_run_is_kept_whole_and_returns_with_its_result(client, rerun):
    old = by_name(client)[CHANGED]
    run_id = old.info.run_id
    client.set_tag(run_id, "paper", "figure 3")
    client.update_run(run_id, name="the old roofline")
    client.log_metric(run_id, "energy_j", 3.0)
    client.log_text(run_id, "notes", "notes.txt")

    def check_kept():
        kept = client.get_run(run_id)
        assert (kept.info.lifecycle_stage, kept.info.run_name) == ("active", "the old roofline")
        assert kept.data.metrics == old.data.metrics | {"energy_j": 3.0}
        assert kept.data.tags["paper"] == "figure 3"
        assert "notes.txt" in [file.path for file in client.list_artifacts(run_id)]
        return kept.data.tags

    rerun()
    assert (check_kept()["evalkit.superseded"], check_kept()["standing"]) == ("true", "superseded")
    assert run_id not in ids(client) and len(ids(client)) == 2
    assert rerun() == ""

    rerun("runs/test")
    assert "evalkit.superseded" not in check_kept()
    assert run_id in ids(client) and len(ids(client)) == 2


def test_a_run_of_release_0_1_is_kept_and_superseded(client, rerun, tmp_path):
    experiment = client.get_experiment_by_name("test").experiment_id
    folder_key = digest(str((tmp_path / "runs/test").resolve()))[:16]
    old = client.create_run(experiment, tags={"evalkit.folder": folder_key}, run_name=SAME)
    client.log_metric(old.info.run_id, "mape", 12.5)
    rerun()
    kept = client.get_run(old.info.run_id)
    assert (kept.info.lifecycle_stage, kept.data.metrics) == ("active", {"mape": 12.5})
    assert kept.data.tags["evalkit.superseded"] == "true"


@pytest.mark.parametrize(("user", "folder"), [("colleague", "runs/test"), ("", "elsewhere/test")])
def test_another_users_or_folders_study_of_the_same_name_gets_its_own_table(
    client, rerun, monkeypatch, user, folder
):
    before = {run.info.run_id: run.data.tags for run in runs_in(client)}
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
    assert f'in the experiment "test ({folder})"' in rerun(folder=folder)
    assert {run.info.run_id: run.data.tags for run in runs_in(client)} == before
    assert by_name(client, f"test ({folder})").keys() == {SAME, CHANGED}


def test_a_second_own_model_joins_the_first_on_a_benchmark(client, tmp_path):
    def logged(tasks="a", **own):
        table = pd.Series({"good": 0.5, "poor": 0.1} | own, name="skill").rename_axis("model")
        table = table.sort_values(ascending=False).reset_index().assign(track="all", rank=[1, 2, 3])
        options = {"group": "track", "shown": ["skill"], "params": {"tasks": tasks}, "own": own}
        log_leaderboard("benchmark", tmp_path / "runs/benchmark/leaderboard.csv", table, **options)
        runs = sorted(runs_in(client, "benchmark"), key=lambda r: r.data.tags["evalkit.position"])
        return [
            (run.data.tags["model"], run.data.metrics["rank"], "★" in run.info.run_name)
            for run in runs
        ]

    logged(first=0.3)
    both = [("second", 1, True), ("good", 2, False), ("first", 3, True), ("poor", 4, False)]
    assert logged(second=0.7) == both
    assert logged(tasks="b", third=0.9) == both  # other tasks make another leaderboard
    assert logged(first=0.0)[2:] == [("poor", 3, False), ("first", 4, True)]


def test_every_run_has_every_parameter_and_its_own_defaults(tmp_path):
    shallow = {"name": "shallow", "model": "random-forest", "params": {"max_depth": 2}}
    forest = {"name": "small", "model": "random-forest", "params": {"n_estimators": 3}}
    protocol = {"split": "random-rows", "n_folds": 2}
    spec = {"name": "test", "data": small_table(), "protocols": [protocol]}
    run = run_bare(spec | {"models": ["roofline", shallow, forest]}, tmp_path / "run", jobs=1)
    params = {record.model: record.params for record in records_of(run)}
    assert params["roofline"].keys() == params["shallow"].keys() == params["small"].keys()
    trees = str(RandomForest().get_params()["n_estimators"])
    assert [params[name]["n_estimators"] for name in ("roofline", "shallow", "small")] == [
        "none",
        trees,
        "3",
    ]
    assert params["shallow"]["max_depth"] == "2"
