"""Fixtures for every test. None touches the user's cache, MLflow store or the network."""

import gc
import os
import signal
import subprocess
import sys
import tarfile
import threading
from functools import partial
from importlib import metadata
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
_MIRROR = Path(os.environ.get("EVALKIT_DATA_MIRROR") or ROOT / ".mirror/downloads").absolute()
NO_EXPORTS = "needs other people's profiler exports, in the folder ../shared/data"
NO_DATASETS = "needs the public datasets, which `make mirror` downloads"
# No installation or download can supply these.
EXCUSED_SKIPS = ("needs a GPU", "needs POSIX", "needs Linux", NO_EXPORTS)

# A shell's background job ignores these signals, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
# The tests already take every core. More threads would spend their time waiting for each other.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """One folder for the whole test run, whichever process asks."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def isolated(common_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALKIT_CACHE_DIR", str(common_folder / "cache"))
        patch.setenv("EVALKIT_DATA_MIRROR", str(common_folder / "no-mirror"))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        patch.delenv("MLFLOW_EXPERIMENT_NAME", raising=False)
        yield patch


@pytest.fixture(scope="session", autouse=True)
def warm_workers():
    """Let runs in this process hand their workers on, as starting one takes most of a small run.

    They are still real processes, which can crash and time out. Commands that the `cli` fixture
    starts have fresh ones.
    """
    from evalkit.engine import pool

    idle = {}  # by import path, a list of processes
    adopt = "import os; os.environ.clear(); os.environ.update(env); os.chdir(cwd)"

    class WarmService(pool.Service):
        def __init__(self, module, env):
            super().__init__(module, env=env)
            self.busy = threading.Lock()
            self.idle = idle.setdefault(env["PYTHONPATH"], [])
            if self.idle:
                self._process = self.idle.pop()
                self.call(partial(exec, adopt, {"env": env, "cwd": Path.cwd()}))

        def call(self, *arguments):
            with self.busy:
                return super().call(*arguments)

        def close(self):
            if not self.busy.acquire(blocking=False):
                return super().close()
            self.idle += filter(None, [self._process])
            self._process = None
            super().close()
            self.busy.release()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "Service", WarmService)
        yield
    for process in (process for processes in idle.values() for process in processes):
        process.terminate()
        process.communicate()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of other people's measurements and profiler exports."""
    if not SHARED_DATA.is_dir():
        pytest.skip(NO_EXPORTS)
    return SHARED_DATA


@pytest.fixture(scope="session")
def mirror(isolated, common_folder):
    """The download mirror, which makes the public datasets loadable."""
    folder = _MIRROR if _MIRROR.is_dir() else common_folder / "mirror"
    with FileLock(common_folder / "mirror.lock"):
        if not folder.is_dir():
            if not SHARED_DATA.is_dir():
                pytest.skip(NO_DATASETS)
            for archive in SHARED_DATA.glob("*.tar.xz"):
                with tarfile.open(archive) as opened:
                    opened.extractall(folder, filter="data")
    isolated.setenv("EVALKIT_DATA_MIRROR", str(folder))
    return folder


@pytest.fixture(scope="session")
def datacenter():
    try:
        metadata.version("aiconfigurator-core")
    except metadata.PackageNotFoundError:
        pytest.skip("needs the datacenter extra")


@pytest.fixture(scope="session")
def simulated():
    """A simulated table with every known column. Do not change it."""
    from evalkit.data.simulated import simulated_measurements

    return simulated_measurements()


@pytest.fixture(scope="session")
def simulated_csv(simulated, tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "simulated.csv"
    simulated.frame.to_csv(path, index=False)
    return path


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a new process, from ``tmp_path``."""

    def run(*arguments, env=None, timeout=300):
        command = [sys.executable, "-m", "evalkit", *map(str, arguments)]
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"} | (env or {})
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def quick_cli(tmp_path, monkeypatch, capsys):
    """Run a command in this process, from ``tmp_path``, sparing the start-up of a new one."""
    from evalkit.cli._main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["evalkit", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return subprocess.CompletedProcess(arguments, stopped.value.code or 0, *capsys.readouterr())

    return run


def pytest_collection_finish():
    """Keep the garbage collector from searching the imported libraries' objects repeatedly."""
    gc.set_threshold(50_000)
    gc.freeze()


def pytest_sessionfinish(session):
    """With EVALKIT_NO_SKIPS set, as in CI, a test that could have run and did not fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    is_worker = hasattr(session.config, "workerinput")
    if not os.environ.get("EVALKIT_NO_SKIPS") or reporter is None or is_worker:
        return
    reasons = [str(report.longrepr) for report in reporter.stats.get("skipped", [])]
    avoidable = [why for why in reasons if not any(excuse in why for excuse in EXCUSED_SKIPS)]
    if avoidable:
        message = f"\n{len(avoidable)} tests were skipped, and EVALKIT_NO_SKIPS is set."
        reporter.write_line(message, red=True)
        session.exitstatus = 1
