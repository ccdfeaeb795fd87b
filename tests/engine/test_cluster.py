"""A real Dask cluster on loopback."""

import os
import sys
import threading

import joblib
import pandas as pd
import psutil
import pytest
import warm
from helpers import BARE, free_port, run_bare, small_table, spec_for, wait_until, write
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from evalkit._support.events import Listener, listening

dask = pytest.importorskip("dask", reason="needs the dask extra")
distributed = pytest.importorskip("distributed", reason="needs the dask extra")

MINE = """
import os, time
import numpy as np
from beside import FLOOR

class Mine:
    def __init__(self, log=None, wait_s=0, together=1):
        self.wait_s = wait_s
        self.together = together
        self.log = log
    def files(self):
        return []
    def fit(self, X, y):
        if self.log:
            open(os.path.join(self.log, str(os.getpid())), "w").close()
            while len(os.listdir(self.log)) < self.together:
                time.sleep(0.01)   # until so many processes have a fit
        time.sleep(self.wait_s)
        self.noise = np.random.uniform(1, 2)
    def predict(self, X):
        return X["bytes"] * 1e-11 * self.noise + FLOOR

class Dies(Mine):
    def fit(self, X, y):
        os.abort()
"""
STUDY = """
import evalkit

class Streaming(evalkit.AnalyticalModel):
    parameters = {"launch_s": 1e-6, "efficiency": 0.5}
    def terms(self, work):
        dram = work["bytes"] / (self.efficiency * work["bandwidth_bytes_s"])
        return evalkit.added(launch=self.launch_s, dram=dram)

def by_size(rows):
    yield rows["problem_size"] < 2**25, rows["problem_size"] == 2**25

def tail_error(rows):
    return (rows["predicted_s"] / rows["measured_s"] - 1).abs().quantile(0.9)
"""
STUDY_SPEC = """
data: timings.csv
protocols:
  - {split: sklearn.model_selection.GroupKFold, n_folds: 3, group: gpu}
  - study.py:by_size
models:
  - roofline
  - {model: sklearn.linear_model.Ridge, params: {alpha: 2}}
  - study.py:Streaming
metrics: [study.py:tail_error]
"""


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    # Otherwise each of Dask's processes inspects itself a hundred times a second.
    quiet = {"distributed.worker.profile.enabled": False, "distributed.admin.tick.interval": "1s"}
    with (
        dask.config.set(quiet),
        distributed.LocalCluster(**options, worker_dashboard_address="127.0.0.1:0") as cluster,
    ):
        with distributed.Client(cluster, set_as_default=False) as client:
            client.run(warm.keep_workers)
        yield cluster


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALKIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    write(tmp_path / "beside.py", "FLOOR = 1e-6")
    return write(tmp_path / "mine.py", MINE)


def test_one_worker_two_workers_a_cluster_and_the_cache_agree(
    cluster, mine, simulated_csv, tmp_path, monkeypatch
):
    for wait in ("_START_UP_S", "_FIRST_FITS_S"):  # so that even these quick fits get two workers
        monkeypatch.setattr(f"evalkit.engine.pool.{wait}", 0)
    log = tmp_path / "processes"
    log.mkdir()
    forest = {"model": "random-forest", "params": {"n_estimators": 10}}
    own = {"model": f"{mine}:Mine", "params": {"log": str(log)}}
    spec = spec_for(simulated_csv, ["bsp", forest, own], seeds=[0, 1])

    def predictions(**options):
        """The predictions, and the processes that fitted the user's model."""
        run = run_bare(spec, tmp_path / "run", **options)
        assert not run.failed
        processes = list(log.iterdir())
        for marker in processes:
            marker.unlink()
        return run.predictions, processes

    class Hides(Listener):
        """Takes the user's file away once the run is planned: workers must use what was sent."""

        def progress(self, task, done, total, detail=""):
            if mine.exists():
                mine.rename(tmp_path / "hidden")

    one, processes = predictions(jobs=1, cache=False)
    assert len(processes) == 1
    n_workers = min(2, joblib.cpu_count())
    own["params"]["together"] = n_workers
    two, processes = predictions(jobs=2, cache=False)
    assert len(processes) == n_workers
    del own["params"]["together"]
    with listening(Hides()):
        remote, _ = predictions(scheduler=cluster.scheduler_address)
    (tmp_path / "hidden").rename(mine)
    cached, processes = predictions()
    assert not processes
    assert one.equals(two)
    assert one.equals(remote)
    assert one.equals(cached)


def test_a_study_in_yaml_and_as_objects_gives_the_same_predictions(cluster, mine, tmp_path):
    small_table().to_csv(tmp_path / "timings.csv", index=False)
    write(tmp_path / "study.py", STUDY)
    in_yaml = run_bare(write(tmp_path / "s.yaml", STUDY_SPEC), tmp_path / "yaml", jobs=1)
    assert in_yaml.summary["status"].tolist() == ["ok"] * 6

    notebook = {"__name__": "__main__"}
    exec(STUDY, notebook)
    as_objects = {
        "data": small_table(),
        "protocols": [{"split": GroupKFold(3), "group": "gpu"}, notebook["by_size"]],
        "models": ["roofline", Ridge(alpha=2), notebook["Streaming"]],
        "metrics": [notebook["tail_error"]],
    }
    for where in ({"jobs": 2}, {"scheduler": cluster.scheduler_address}):
        run = run_bare(as_objects, tmp_path / "objects", cache=False, **where)
        pd.testing.assert_frame_equal(run.predictions, in_yaml.predictions, check_exact=True)
        assert run.summary["tail_error"].equals(in_yaml.summary["tail_error"])


def test_a_killed_worker_and_a_crashing_model(cluster, mine, simulated_csv, tmp_path):
    log = tmp_path / "processes"
    log.mkdir()
    spec = spec_for(
        simulated_csv,
        [{"model": f"{mine}:Mine", "params": {"log": str(log), "wait_s": 0.4}}, f"{mine}:Dies"],
        {"split": "leave-one-gpu-out", "n_folds": 2},
    )
    victim = next(iter(cluster.workers.values())).pid
    killer = threading.Thread(
        target=lambda: wait_until(lambda: any(log.iterdir())) and psutil.Process(victim).kill()
    )
    killer.start()
    run = run_bare(spec, tmp_path / "run", scheduler=cluster.scheduler_address)
    killer.join()
    summary = run.summary.set_index("model")
    assert summary.loc["Mine", ["status", "coverage"]].tolist() == ["ok", 1]
    assert ("SIGABRT" if os.name == "posix" else "its process") in summary.loc["Dies", "reason"]


def test_no_scheduler(quick_cli, simulated_csv, tmp_path, monkeypatch):
    monkeypatch.setattr("evalkit.engine.cluster._CONNECT_S", 0.5)
    spec = write(
        tmp_path / "s.yaml", f"data: {simulated_csv}\nprotocols: random-rows\nmodels: roofline"
    )
    done = quick_cli(
        "run", spec, "--no-cache", "--scheduler", f"tcp://127.0.0.1:{free_port()}", *BARE
    )
    assert done.returncode == 2
    assert "no Dask scheduler answers" in done.stderr
