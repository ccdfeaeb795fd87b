"""Runs whose models, workers, disks or own process fail."""

import os
import re
import signal
import subprocess
import sys

import pytest
from helpers import BARE, EVALKIT, is_alive, posix_only, run_bare, small_table, wait_until, write

import evalkit
from evalkit._support.processes import Service

MODELS = """
import faulthandler, os, subprocess, sys, time
from pathlib import Path
import numpy as np

def note(pid):
    with open(Path(__file__).with_name("fits.log"), "a") as log:
        print(pid, file=log)

class Slow:
    def files(self):
        return []
    def fit(self, X, y):
        self.time = np.median(y) * np.random.uniform(1, 2)
        time.sleep(0.05)
        note(os.getpid())
    def predict(self, X):
        print("a model may print")
        return np.full(len(X), self.time)

class Segfaults(Slow):
    def fit(self, X, y):
        if "T4" not in set(X["gpu"]):
            faulthandler._sigsegv()
        super().fit(X, y)

class Hangs(Slow):
    def fit(self, X, y):
        super().fit(X, y)
        if "T4" not in set(X["gpu"]):
            note(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(1000)"]).pid)
            sum(range(10**15))   # holds the interpreter's lock

class Raises(Slow):
    def fit(self, X, y):
        raise KeyError("oops")

class Infinite(Slow):
    def predict(self, X):
        return np.full(len(X), np.inf)

class Blank(Slow):
    def predict(self, X):
        return np.full(len(X), np.nan)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    small_table().to_csv(tmp_path / "timings.csv", index=False)
    write(tmp_path / "mine.py", MODELS)
    write(tmp_path / "fits.log", "")
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))

    def spec(models, extra=""):
        return write(
            tmp_path / "s.yaml",
            f"data: timings.csv\nprotocols: leave-one-gpu-out\nmodels: {models}\n{extra}",
        )

    return spec


def start(folder, *arguments, **options):
    command = [*EVALKIT, "run", "s.yaml", *arguments]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    )


def fits(folder):
    return [int(pid) for pid in (folder / "fits.log").read_text().split()]


def test_each_bad_model_costs_only_its_own_fits(project, quick_cli, tmp_path):
    names = ("Segfaults", "Raises", "Infinite", "Blank")
    bad = ", ".join([*(f"mine.py:{name}" for name in names), "{model: mine.py:Hangs, timeout: 2}"])
    done = quick_cli("run", project(f"[{bad}, roofline]"), "--jobs", 1, "--out", "run", *BARE)
    assert done.returncode == 1
    run = evalkit.load_run(tmp_path / "run")
    summary = run.summary.set_index("model")
    assert summary.loc["roofline", ["status", "rank"]].tolist() == ["ok", 1]
    reasons = {
        "Segfaults": "SIGSEGV (in 1 of 3 folds)" if os.name == "posix" else "its process",
        "Hangs": "timeout of 2 s (in 1 of 3 folds)",
        "Raises": "KeyError: 'oops' (mine.py, line",
        "Infinite": "infinity",
        "Blank": "nothing but NaN",
    }
    for name, reason in reasons.items():
        assert summary.loc[name, "status"] == "failed"
        assert reason in summary.loc[name, "reason"]
        assert reason in done.stdout
    assert run.metrics.query("model == 'Segfaults'")["status"].tolist() == ["ok", "ok", "failed"]
    assert sum(map(is_alive, set(fits(tmp_path)))) <= 1  # the last worker, which is kept warm


@posix_only
def test_a_run_works_where_the_interpreter_is_a_launcher(project, tmp_path, monkeypatch):
    launcher = write(tmp_path / "python", f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    monkeypatch.setattr("evalkit.engine.pool.Service", Service)  # no worker of an earlier test
    run = run_bare(project("[mine.py:Slow]"), tmp_path / "run", jobs=1)
    assert run.metrics["status"].tolist() == ["ok"] * 3
    wait_until(lambda: not any(map(is_alive, fits(tmp_path))), 10)


def stored_fits(folder):
    return len(list((folder / "cache").glob("fits/*/[!.]*.zip")))


def test_sigkill_among_the_fits_and_while_writing_then_a_rerun(project, tmp_path):
    spec = project("[mine.py:Slow]", "seeds: [0, 1, 2, 3]")
    expected = run_bare(spec, tmp_path / "expected", jobs=1, cache=False).predictions
    write(tmp_path / "fits.log", "")
    moments = [lambda: len(fits(tmp_path)) >= 3, (tmp_path / ".run.partial").exists]
    for is_due in moments:
        stored = stored_fits(tmp_path)
        with start(tmp_path, "--out", "run", "--jobs", "1", *BARE) as process:
            planned = next(line for line in process.stderr if "to run" in line)
            assert planned == f"12 fits: {stored} cached, {12 - stored} to run.\n"
            wait_until(lambda is_due=is_due: is_due() or (tmp_path / "run").exists())
            process.kill()
        wait_until(lambda: not any(map(is_alive, fits(tmp_path))), 10)
        assert stored_fits(tmp_path) > stored
        if (tmp_path / "run").exists():
            assert evalkit.load_run(tmp_path / "run").predictions.equals(expected)
    assert run_bare(spec, tmp_path / "run", jobs=1).predictions.equals(expected)
    assert len(fits(tmp_path)) <= 12 + 2, "each kill may cost only the fit that was running"


@posix_only
@pytest.mark.parametrize(("sent", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_leaves_no_process_and_keeps_finished_fits(
    project, quick_cli, tmp_path, sent, status
):
    spec = project("[mine.py:Hangs]")
    process = start(tmp_path, "--jobs", "1", *BARE)
    # Three fits have begun, and the last has started a program of its own.
    wait_until(lambda: len(fits(tmp_path)) == 4 and stored_fits(tmp_path) == 2)
    assert is_alive(fits(tmp_path)[-1])
    process.send_signal(signal.Signals[sent])
    said = process.communicate(timeout=60)[1]
    assert "3 fits: 0 cached" in said
    assert "Traceback" not in said
    assert process.returncode == status
    wait_until(lambda: not any(map(is_alive, fits(tmp_path))), 10)
    assert not (tmp_path / "runs" / "s").exists()
    assert "2 cached, 1 to run" in quick_cli("run", spec, "--dry-run").stdout


@posix_only
def test_a_failed_write_leaves_the_earlier_run_whole(project, tmp_path):
    import resource

    run_bare(project("[roofline, linear]"), tmp_path / "other")
    before = run_bare(project("[roofline]"), tmp_path / "run").summary
    project("[roofline, linear]")
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))  # noqa: E731
    process = start(
        tmp_path,
        "--out",
        "run",
        *BARE,
        preexec_fn=limit,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert re.search(
        r"Error: run: cannot be written: .*finished fits are cached", process.communicate()[1]
    )
    assert process.returncode == 2
    assert evalkit.load_run(tmp_path / "run").summary.equals(before)
    assert not list(tmp_path.glob(".run.*"))


def test_a_cache_that_cannot_be_written_only_warns(project, tmp_path):
    write(tmp_path / "cache", "a file where the folder should be")
    spec = project("[roofline]")
    with pytest.warns(UserWarning, match="cache cannot be written"):
        assert run_bare(spec, tmp_path / "run").summary["status"].item() == "ok"
    assert run_bare(spec, tmp_path / "run", cache=False).summary["status"].item() == "ok"


def test_two_runs_at_once_with_a_cache_each_share_a_folder_and_a_new_store(project, tmp_path):
    from mlflow import MlflowClient

    project("[roofline, linear]")
    processes = [
        start(tmp_path, "--no-report", env=os.environ | {"EVALKIT_CACHE_DIR": str(tmp_path / name)})
        for name in ("one", "other")
    ]
    for process in processes:
        said = process.communicate()[1]
        assert process.returncode == 0, said
        assert "6 fits: 0 cached" in said
        assert "Warning" not in said
    run = evalkit.load_run(tmp_path / "runs" / "s")
    assert run.summary["status"].tolist() == ["ok", "ok"]
    assert len(run.predictions) == 2 * 36
    client = MlflowClient(f"sqlite:///{tmp_path}/runs/mlflow.db")
    logged = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    assert sorted(run.data.tags["model"] for run in logged) == ["linear", "roofline"]
