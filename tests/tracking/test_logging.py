"""What reaches MLflow, and what happens when it cannot."""

import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers import free_port, small_table, wait_until, write
from mlflow import MlflowClient
from sklearn import metrics
from tracking.reading import by_name, client_of

import evalkit
from evalkit._support.processes import supervised
from evalkit.tracking.log import log_run
from evalkit.tracking.store import _FIRST_REQUEST


@pytest.fixture
def run(logged, tmp_path, monkeypatch):
    """The logged run, in a copy of its project that is the current folder."""
    shutil.copytree(logged / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    return evalkit.load_run("runs/test")


def recomputed(rows):
    measured, predicted = rows["measured_s"], rows["predicted_s"]
    ones, ratio = np.ones(len(rows)), predicted / measured
    return {
        "mape": 100 * metrics.mean_absolute_percentage_error(measured, predicted),
        "rmse_s": metrics.root_mean_squared_error(measured, predicted),
        "median_ape": 100 * metrics.median_absolute_error(ones, ratio),
        "nmse": metrics.mean_squared_error(ones, ratio),
        "within_10": metrics.accuracy_score(ones, ratio.between(0.9, 1.1)),
        "within_25": metrics.accuracy_score(ones, ratio.between(0.75, 1.25)),
        "ratio": ratio.mean(),
    }


def test_every_score_is_the_same_in_scikit_learn_the_summary_and_mlflow(logged):
    run = evalkit.load_run(logged / "runs/test")
    runs = by_name(client_of(logged))
    assert len(runs) == 8
    predicted = run.predictions.dropna(subset="predicted_s")
    for (protocol, model), rows in predicted.groupby(["protocol", "model"]):
        data = runs[f"{model} | {protocol}"].data
        folds = {fold: recomputed(part) for fold, part in rows.groupby("fold")}
        pooled = recomputed(rows)
        expected = {name: np.mean([fold[name] for fold in folds.values()]) for name in pooled}
        expected |= {f"{name}_pooled": value for name, value in pooled.items()} | {"n": len(rows)}
        line = run.summary.set_index(["protocol", "model"]).loc[protocol, model]
        assert line[list(expected)].to_dict() == pytest.approx(expected)
        expected |= {f"fold_mape/{fold}": scores["mape"] for fold, scores in folds.items()}
        assert {name: data.metrics[name] for name in expected} == pytest.approx(expected)
        assert "fold_mape" not in data.metrics
        assert data.params["data_hash"] == run.info["data_hash"]
        assert data.tags["family"] == line["family"]
        assert data.tags["mlflow.note.content"] == line["knew"]


def test_an_unchanged_rerun_does_not_open_the_store(run, monkeypatch):
    log_run(run)
    monkeypatch.setattr("evalkit.tracking.log.opened", None)
    log_run(run)
    with pytest.raises(evalkit.InputError, match="did not take"):  # as any change would need it
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "another")
        log_run(run)


def test_a_deleted_run_or_experiment_is_logged_again(run, tmp_path):
    client = client_of(tmp_path)
    before = by_name(client)
    client.delete_run(before["roofline | leave-one-gpu-out"].info.run_id)
    log_run(run)
    assert by_name(client).keys() == before.keys()
    client.delete_experiment(client.get_experiment_by_name("test").experiment_id)
    log_run(run)
    assert by_name(client).keys() == before.keys()


def test_the_environment_names_the_experiment_and_the_user(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "team")
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ada")
    log_run(run)
    runs = by_name(client_of(tmp_path), "team").values()
    assert [found.info.user_id for found in runs] == ["ada"] * 8


def test_a_server_that_never_answers_is_given_up(run, monkeypatch):
    monkeypatch.setitem(_FIRST_REQUEST, "MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(evalkit.InputError, match=r"it does not answer\. They are safe in"):
            log_run(run)
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):  # it asked once
            silent.accept()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_dead_server_loses_nothing_and_the_run_is_logged_later(
    cli, quick_cli, new_store, tmp_path, monkeypatch
):
    port = free_port()
    small_table().to_csv(tmp_path / "t.csv", index=False)
    write(tmp_path / "test.yaml", "data: t.csv\nprotocols: random-rows\nmodels: roofline")
    dead = {"MLFLOW_TRACKING_URI": f"http://me:secret@127.0.0.1:{port}"}
    done = cli("run", "test.yaml", "--no-report", env=dead)
    assert done.returncode == 0
    assert "`evalkit log runs/test`" in " ".join(done.stderr.split())
    assert "secret" not in done.stderr and "open it with" not in done.stdout

    uri = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--backend-store-uri", f"sqlite:///{new_store(tmp_path / 'server.db')}"]
    light = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with supervised([*command, "--workers=1"], cwd=tmp_path, env=light, stderr=subprocess.DEVNULL):
        wait_until(lambda: is_listening(port))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        assert quick_cli("log", "runs/test").returncode == 0
        mape = by_name(MlflowClient(uri))["roofline | random-rows"].data.metrics["mape"]
    assert mape == evalkit.load_run(tmp_path / "runs/test").summary["mape"].item()
    assert list((tmp_path / "mlartifacts").rglob("folds.csv"))
