"""Driving one worker process, so that a crash or a timeout costs one fit."""

import os
import sys
import time
from pathlib import Path

from evalkit._support.processes import Died, Service, TimedOut
from evalkit.engine.fit import Outcome
from evalkit.engine.request import Request

# One thread for each worker keeps within the cores, and keeps results the same to the last bit.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class Worker:
    """Started on first use and again after a death. One thread runs it, and any may close it."""

    def __init__(self) -> None:
        environment = {"ARROW_DEFAULT_MEMORY_POOL": "system", **os.environ}
        environment |= dict.fromkeys(_THREAD_LIMITS, "1")
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        environment["PYTHONHASHSEED"] = "0"
        self._service = Service("evalkit.engine.worker", env=environment)

    def wait_until_ready(self) -> None:
        """Raises ``Died`` if the process cannot start."""
        self._service.call(None)

    def run(self, scratch: Path, request: Request) -> tuple[Outcome, float]:
        """The outcome, and the seconds that it took. Those and the timeout leave out start-up."""
        self.wait_until_ready()
        start = time.perf_counter()
        try:
            outcome: Outcome = self._service.call((scratch, request), request.timeout_s)
        except TimedOut:
            outcome = Outcome("failed", f"took longer than its timeout of {request.timeout_s:g} s")
        except Died as death:
            outcome = Outcome("failed", f"its process {death}")
        return outcome, time.perf_counter() - start

    def close(self) -> None:
        """End the process for good."""
        self._service.close()
