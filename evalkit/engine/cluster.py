"""Run fits on a Dask cluster.

Each Dask thread drives a supervised worker process, as on one machine. So results are the same to
the last bit, ``timeout`` holds, and a model that crashes takes no Dask worker with it.
"""

import queue
import shutil
import tempfile
import threading
import uuid
from collections.abc import Generator
from pathlib import Path
from typing import Any

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import LIBRARIES, library_versions
from evalkit.engine.cache import engine_digest, models_digest
from evalkit.engine.fit import Outcome
from evalkit.engine.plan import Fit
from evalkit.engine.pool import FitCall, Schedule, Worker, call_of

try:
    from distributed import Client, KilledWorker, WorkerPlugin, get_worker
except ImportError:
    raise InputError(
        '`--scheduler` needs the `dask` extra: `pip install ".[dask]"` in the checkout.'
    ) from None

_CONNECT_S = 10
_POLL_INTERVAL_S = 5
_QUEUED_PER_THREAD = 2
_RESUME = "Run again: finished fits are cached."


class ScratchFolder(WorkerPlugin):
    """Copies the run's scratch folder to each Dask worker, even to one that joins later."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self.name = f"evalkit-{uuid.uuid4().hex}"
        self.files = files

    def setup(self, worker: Any) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=worker.local_directory))
        self.workers: dict[int, Worker] = {}
        self.environment = _environment()
        while self.files:
            name, content = self.files.popitem()
            (self.folder / name).write_bytes(content)

    def teardown(self, worker: Any) -> None:
        for supervised in self.workers.values():
            supervised.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def run_on_cluster(schedule: Schedule, scratch: Path, address: str) -> Generator[Fit, None, None]:
    """Run a schedule's fits, and yield each as it finishes. Dask reruns those of a dead worker."""
    plugin = ScratchFolder({path.name: path.read_bytes() for path in scratch.iterdir()})
    environment = _environment()
    running: dict[Any, Fit] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _connect(address) as client:
        try:
            _register(client, plugin)
            if not client.nthreads():
                listener().say(f"Waiting for workers to join {address}.")
            while True:
                room = _QUEUED_PER_THREAD * max(sum(client.nthreads().values()), 1)
                while len(running) < room and (fit := schedule.take()):
                    arguments = (call_of(fit), fit.timeout_s, plugin.name, environment)
                    future = client.submit(_run_on_worker, *arguments, pure=False)
                    running[future] = fit
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=_POLL_INTERVAL_S)
                except queue.Empty:
                    continue
                fit = running.pop(future)
                schedule.finish(fit, *_result(future, address))
                yield fit
        except OSError as error:
            raise InputError(f"{address}: the connection was lost ({error}). {_RESUME}") from None
        finally:
            if client.status == "running":
                client.cancel(list(running))
                client.unregister_worker_plugin(plugin.name)


def _connect(address: str) -> Any:
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}). Check the address."
        ) from None


def _register(client: Any, plugin: ScratchFolder) -> None:
    try:
        client.register_plugin(plugin)
    except Exception as error:
        raise InputError(
            f"The cluster cannot take evalkit's data ({type(error).__name__}: {error}). "
            "Install the same evalkit on its scheduler and workers."
        ) from None


def _result(future: Any, address: str) -> tuple[Outcome, float]:
    try:
        return future.result()
    except KilledWorker:
        reason = "every Dask worker that it ran on died, perhaps for lack of memory"
        return Outcome("failed", reason), 0.0
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{address}: the cluster failed ({cause}). {_RESUME}") from None


def _environment() -> dict[str, str]:
    """Return the versions of the code and libraries that decide a fit's result."""
    code = {"evalkit's engine": engine_digest()[:12], "evalkit's models": models_digest()[:12]}
    return code | library_versions(*LIBRARIES)


def _run_on_worker(
    call: FitCall, timeout_s: float | None, plugin_name: str, environment: dict[str, str]
) -> tuple[Outcome, float]:
    """Run a fit from a Dask thread, if its machine has the client's code and libraries."""
    host = get_worker()
    plugin = host.plugins[plugin_name]
    for name, version in environment.items():
        theirs = plugin.environment.get(name)
        if theirs != version:
            raise InputError(
                f"The Dask worker {host.address} has {name} {theirs}, and this machine has "
                f"{version}, so their results could differ. Install the same on both."
            )
    worker: Worker = plugin.workers.setdefault(threading.get_ident(), Worker())
    return worker.run(call, plugin.folder, timeout_s)
