"""Serving MLflow's UI from one small process, on the loopback address only."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from evalkit._support.errors import InputError
from evalkit._support.processes import supervised
from evalkit.tracking.store import Store, cause_of, find_store, opened, without_passwords
from evalkit.tracking.view import leaderboards

_HOST = "127.0.0.1"
_PORTS = range(5000, 5050)
_START_UP_S = 180


@dataclass(frozen=True)
class Server:
    """The leaderboards' addresses, and the serving process. A remote store needs no process."""

    addresses: dict[str, str]
    process: subprocess.Popen[bytes] | None


@contextmanager
def serving(port: int | None) -> Iterator[Server]:
    """Serve the UI while the block runs, on ``port`` or the first free one from 5000."""
    store = find_store()
    if store.is_server:
        yield Server(_addresses(store, store.label), None)
        return
    port = _free_port(port)
    addresses = _addresses(store, f"http://{_HOST}:{port}")
    command = [sys.executable, "-P", "-m", "uvicorn", "evalkit.tracking.app:app"]
    command += ["--host", _HOST, "--port", str(port)]
    with (
        tempfile.TemporaryFile() as log,
        supervised(
            command, env=_environment(store), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as process,
    ):
        if not _wait_until_listening(process, port):
            log.seek(0)
            lines = log.read().decode(errors="replace").strip().splitlines() or ["no message"]
            cause = without_passwords(lines[-1])
            raise InputError(f"MLflow's server did not start on {store.label}: {cause}")
        yield Server(addresses, process)


def _environment(store: Store) -> dict[str, str]:
    """Return the variables that ``mlflow server`` would set for its web application."""
    return os.environ | {
        "_MLFLOW_SERVER_FILE_STORE": store.uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": store.uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": store.artifact_root or "./mlruns",
        "_MLFLOW_SGI_NAME": "uvicorn",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }


def _addresses(store: Store, base: str) -> dict[str, str]:
    addresses = {}
    if store.file is None or store.file.exists():
        try:
            with opened(store) as client:
                addresses = leaderboards(client, base)
        except Exception as error:  # MLflow passes on those of every library beneath it
            raise InputError(
                f"MLflow at {store.label} cannot be read: {cause_of(error)}. "
                "Check MLFLOW_TRACKING_URI."
            ) from None
    if not addresses:
        raise InputError(
            f"{store.label}: has no runs yet. "
            "Make some with `evalkit run quickstart` in this folder."
        )
    return addresses


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else _PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            if sys.platform == "linux":
                # A port that was just given up counts as free, as it does for the server.
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((_HOST, port))
            return port
    raise InputError(f"port {wanted or _PORTS.start} is in use. Give another with `--port`.")


def _wait_until_listening(process: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _START_UP_S
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection((_HOST, port), timeout=1):
            return True
        time.sleep(0.2)
    return False
