"""Fixtures for every test. None touches the user's cache, MLflow store or the network."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from importlib import metadata
from pathlib import Path

import pytest
import warm
from filelock import FileLock
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"
_MIRROR = Path(os.environ.get("EVALKIT_DATA_MIRROR") or ROOT / ".mirror/downloads").absolute()
NO_EXPORTS = "needs other people's profiler exports, in the folder ../shared/data"
NO_DATASETS = "needs the public datasets, which `make mirror` downloads"
# No installation or download can supply these.
EXCUSED_SKIPS = ("needs a GPU", "needs POSIX", "needs Linux", NO_EXPORTS)
# The files of each of these folders share costly fixtures, which every process would make again.
TOGETHER = ("tests/report/", "tests/tracking/")
LONGEST = (
    *TOGETHER,
    "tests/engine/",
    "tests/saved/",
    "tests/protocols/test_leaks.py",
    "tests/benchmark/",
    "tests/opencl/",
    "tests/data/datasets/",
    "tests/test_",
    "tests/prediction/",
    "tests/models/",
)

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
    """Runs in this process share workers. Commands that the `cli` fixture starts do not."""
    warm.keep_workers()
    yield
    warm.end_idle_workers()


@pytest.fixture(scope="session", autouse=True)
def new_store(common_folder):
    """Make an empty MLflow database in a file. MLflow migrates the first, and the rest are copies.

    evalkit gets its new stores in this way too, unless it runs in another process.
    """
    from evalkit.tracking import store

    build, first = store.build_empty, common_folder / "empty.db"

    def make(file):
        with FileLock(common_folder / "empty.lock"):
            if not first.exists():
                build(store.Store("", first), first.with_suffix(".partial"))
                first.with_suffix(".partial").rename(first)
        return shutil.copyfile(first, file)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "build_empty", lambda _, file: make(file))
        yield make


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


def pytest_runtest_logfinish():
    """Do the same with what a test imported and kept, since every run collects garbage."""
    gc.collect()
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Start the longest first, so that the processes finish together."""
    order = (*LONGEST, "")
    items.sort(key=lambda item: [item.nodeid.startswith(path) for path in order].index(True))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Under ``--dist loadfile``, keep that order, and give each of ``TOGETHER`` to one process."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return next(filter(nodeid.startswith, TOGETHER), super()._split_scope(nodeid))

    config.option.loadscopereorder = False
    return Scheduling(config, log) if config.option.dist == "loadfile" else None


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
