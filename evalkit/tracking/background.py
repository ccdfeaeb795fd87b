"""Logging from a second process, which imports MLflow and builds its store during the run.

Those two steps take longer than all the rest of a small rerun, and do not depend on its results.
"""

import contextlib
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from evalkit._support.processes import Died, Service, serve
from evalkit.results.folder import Run
from evalkit.tracking.log import Reply, log_results, log_run
from evalkit.tracking.records import LogRequest
from evalkit.tracking.store import Store, build_empty, find_store, import_mlflow


@contextmanager
def logger(*, warm_up: bool) -> Iterator[Callable[[Run], Store]]:
    """Yield a function that logs a run. Nothing reaches the store unless it is called.

    With ``warm_up``, a background process prepares MLflow while the block runs.
    """
    if not warm_up or "mlflow" in sys.modules:
        yield log_run
        return
    service = Service("evalkit.tracking.background", quiet=True)
    with tempfile.TemporaryDirectory() as folder:
        empty_store = Path(folder, "empty.db")

        def prepare() -> None:
            with contextlib.suppress(Died):  # `send` reports any failure that remains
                service.call((find_store(), empty_store))

        def send(request: LogRequest) -> Reply:
            preparing.join()
            try:
                return service.call((request, empty_store))
            except Died as death:
                return f"the process that logs them {death}"

        preparing = threading.Thread(target=prepare, daemon=True)
        preparing.start()
        try:
            yield partial(log_run, send=send)
        finally:
            service.close()
            preparing.join()


def _answer(message: tuple[Store | LogRequest, Path]) -> Reply | None:
    """In the background process, log a request, or prepare to log to a store."""
    subject, empty_store = message
    if isinstance(subject, LogRequest):
        return log_results(subject, empty_store if empty_store.exists() else None)
    import_mlflow()
    import evalkit.tracking.experiment  # noqa: F401

    if subject.file and not subject.file.exists():
        unfinished = empty_store.with_suffix(".partial")
        build_empty(subject, unfinished)
        unfinished.rename(empty_store)
    return None


if __name__ == "__main__":
    serve(_answer)
