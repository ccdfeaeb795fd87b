"""Running fits on a Dask cluster.

Each Dask thread drives a supervised worker process, as on one machine. So results are the same to
the last bit, ``timeout`` holds, and a model that crashes takes no Dask worker with it.
"""

import queue
import shutil
import tempfile
import threading
import uuid
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import library_versions
from evalkit.engine.fit import Outcome
from evalkit.engine.keys import LIBRARIES, engine_digest, models_digest
from evalkit.engine.request import Request
from evalkit.engine.schedule import Schedule
from evalkit.engine.supervisor import Worker

try:
    from distributed import Client, KilledWorker, WorkerPlugin, get_worker
except ImportError:
    raise InputError(
        '`--scheduler` needs the `dask` extra: `pip install ".[dask]"` in the checkout.'
    ) from None

_CONNECT_S = 10
_LOOK_FOR_WORKERS_S = 5
_QUEUED_PER_THREAD = 2
_RESUME = "Run again: finished fits are cached."


class Payload(WorkerPlugin):
    """The run's scratch files. Dask gives it once to each worker, even one that joins later."""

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


def run_on_cluster(
    requests: Mapping[int, Request], schedule: Schedule, scratch: Path, address: str
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield each request's index and outcome as it finishes. Dask reruns a dead worker's."""
    payload = Payload({path.name: path.read_bytes() for path in scratch.iterdir()})
    environment = _environment()
    running: dict[Any, int] = {}
    finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
    with _connect(address) as client:
        try:
            _register(client, payload)
            if not client.nthreads():
                listener().say(f"Waiting for workers to join {address}.")
            while True:
                room = _QUEUED_PER_THREAD * max(sum(client.nthreads().values()), 1)
                while len(running) < room and (index := schedule.take()) is not None:
                    arguments = (requests[index], payload.name, environment)
                    future = client.submit(_fit, *arguments, pure=False)
                    running[future] = index
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=_LOOK_FOR_WORKERS_S)
                except queue.Empty:
                    continue
                index = running.pop(future)
                outcome, seconds = _result(future, address)
                schedule.finished(index, seconds)
                yield index, outcome
        except OSError as error:
            raise InputError(f"{address}: the connection was lost ({error}). {_RESUME}") from None
        finally:
            if client.status == "running":
                client.cancel(list(running))
                client.unregister_worker_plugin(payload.name)


def _connect(address: str) -> Any:
    try:
        return Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there ({error}). Check the address."
        ) from None


def _register(client: Any, payload: Payload) -> None:
    try:
        client.register_plugin(payload)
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
    code = {"evalkit's engine": engine_digest()[:12], "evalkit's models": models_digest()[:12]}
    return code | library_versions(*LIBRARIES)


def _fit(request: Request, payload_name: str, environment: dict[str, str]) -> tuple[Outcome, float]:
    """Runs on a Dask worker."""
    host = get_worker()
    payload = host.plugins[payload_name]
    for name, version in environment.items():
        theirs = payload.environment.get(name)
        if theirs != version:
            raise InputError(
                f"The Dask worker {host.address} has {name} {theirs}, and this machine has "
                f"{version}, so their results could differ. Install the same on both."
            )
    worker: Worker = payload.workers.setdefault(threading.get_ident(), Worker())
    return worker.run(payload.folder, request)
