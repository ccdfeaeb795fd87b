"""The pool of worker processes on this machine, and the order in which it takes the fits."""

import math
import os
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from evalkit._support.errors import InputError
from evalkit._support.processes import Died, Service, TimedOut
from evalkit.engine.fit import Outcome
from evalkit.engine.plan import Fit
from evalkit.engine.worker import run_fit

# A fit as it is sent to a worker, which calls it with the run's scratch folder.
FitCall = Callable[[Path], Outcome]

_START_UP_S = 2.0  # about what a new worker spends on imports
_FIRST_FITS_S = 0.5  # how long the first worker runs alone, to measure some fits
_POLL_INTERVAL_S = 0.25
# One thread for each worker keeps within the cores, and keeps results the same to the last bit.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


def call_of(fit: Fit) -> FitCall:
    """Return the call that runs a fit. Its pickle is small, and holds no code of the user's."""
    return partial(
        run_fit,
        data_id=fit.data_id,
        code_hash=fit.entry.code_hash,
        files=fit.entry.files,
        protocol_json=fit.protocol.model_dump_json(),
        fold=fit.fold,
        seed=fit.seed,
        target=fit.target,
        sources=fit.sources,
        pretraining=fit.pretraining,
    )


class Worker:
    """A worker process. It restarts after a crash or a timeout, so either costs only one fit.

    One thread may run fits in it, and any thread may close it.
    """

    def __init__(self) -> None:
        environment = {"ARROW_DEFAULT_MEMORY_POOL": "system", **os.environ}
        environment |= dict.fromkeys(_THREAD_LIMITS, "1")
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(path).absolute()) for path in sys.path)
        environment["PYTHONHASHSEED"] = "0"
        self._service = Service("evalkit.engine.worker", env=environment)

    def wait_until_ready(self) -> None:
        """Start the process if need be, and wait for its imports. Raises ``Died`` if it fails."""
        self._service.call(os.getpid)

    def run(self, call: FitCall, scratch: Path, timeout_s: float | None) -> tuple[Outcome, float]:
        """Return a fit's outcome and its seconds. Neither those nor the timeout count start-up."""
        self.wait_until_ready()
        start = time.perf_counter()
        try:
            outcome: Outcome = self._service.call(partial(call, scratch), timeout_s)
        except TimedOut:
            outcome = Outcome("failed", f"took longer than its timeout of {timeout_s:g} s")
        except Died as death:
            outcome = Outcome("failed", f"its process {death}")
        return outcome, time.perf_counter() - start

    def close(self) -> None:
        """Kill the process for good."""
        self._service.close()


@dataclass
class _Queue:
    """The fits of one model under one protocol. Their cost is taken as linear in training rows."""

    waiting: deque[Fit] = field(default_factory=deque)  # the largest first
    rows_waiting: int = 0
    rows_running: int = 0
    rows_done: int = 0
    spent_s: float = 0.0

    def seconds_for(self, rows: int, default_per_row_s: float = math.inf) -> float:
        """Estimate the time for so many training rows, from the finished fits if there are any."""
        per_row_s = self.spent_s / self.rows_done if self.rows_done else default_per_row_s
        return rows * per_row_s if rows else 0.0

    def priority(self) -> tuple[bool, float]:
        is_untried = not (self.rows_done or self.rows_running)
        return is_untried, self.seconds_for(self.waiting[0].fold.train.count)


class Schedule:
    """Hands out one fit of each model to measure it, and then the longest first. Thread-safe."""

    def __init__(self, fits: list[Fit]) -> None:
        self.n_fits = len(fits)
        self._queues: dict[tuple[str | None, str], _Queue] = {}
        self._lock = threading.Lock()
        for fit in sorted(fits, key=lambda fit: fit.fold.train.count, reverse=True):
            of_model = self._queue_of(fit)
            of_model.waiting.append(fit)
            of_model.rows_waiting += fit.fold.train.count

    def take(self) -> Fit | None:
        """Return the next fit to start, or None when all have started."""
        with self._lock:
            unfinished = [of_model for of_model in self._queues.values() if of_model.waiting]
            if not unfinished:
                return None
            of_model = max(unfinished, key=_Queue.priority)
            fit = of_model.waiting.popleft()
            of_model.rows_waiting -= fit.fold.train.count
            of_model.rows_running += fit.fold.train.count
            return fit

    def finish(self, fit: Fit, outcome: Outcome, seconds: float) -> None:
        """Give a fit its outcome, and record how long it took."""
        with self._lock:
            fit.outcome = outcome
            of_model = self._queue_of(fit)
            of_model.rows_running -= fit.fold.train.count
            of_model.rows_done += fit.fold.train.count
            of_model.spent_s += seconds

    def seconds(self) -> tuple[float, float]:
        """Return the seconds of fitting done and left. An unmeasured model counts as average."""
        with self._lock:
            queues = self._queues.values()
            done_s = sum(of_model.spent_s for of_model in queues)
            average_s = done_s / max(sum(of_model.rows_done for of_model in queues), 1)
            left_s = sum(
                of_model.seconds_for(of_model.rows_waiting + of_model.rows_running, average_s)
                for of_model in queues
            )
            return done_s, left_s

    def waiting_seconds(self) -> float:
        """Estimate the time of the fits not yet started. An unmeasured model makes it infinite."""
        with self._lock:
            queues = self._queues.values()
            return sum(of_model.seconds_for(of_model.rows_waiting) for of_model in queues)

    def _queue_of(self, fit: Fit) -> _Queue:
        return self._queues.setdefault((fit.protocol.name, fit.entry.name), _Queue())


def run_locally(schedule: Schedule, scratch: Path, jobs: int) -> Generator[Fit, None, None]:
    """Run a schedule's fits on this machine, and yield each one as it finishes.

    One worker starts at once. Others, up to ``jobs``, start while the waiting fits would keep each
    busy for longer than its start-up.
    """
    finished: queue.SimpleQueue[Fit | BaseException] = queue.SimpleQueue()
    workers: list[Worker] = []
    ready_at: list[float] = []

    def work(worker: Worker) -> None:
        try:
            worker.wait_until_ready()
            ready_at.append(time.monotonic())
            while fit := schedule.take():
                schedule.finish(fit, *worker.run(call_of(fit), scratch, fit.timeout_s))
                finished.put(fit)
        except BaseException as error:
            finished.put(error)
        finally:
            worker.close()

    def another_would_save_time() -> bool:
        if len(workers) >= min(jobs, schedule.n_fits) or not ready_at:
            return False
        has_measured = time.monotonic() - ready_at[0] > _FIRST_FITS_S
        return has_measured and schedule.waiting_seconds() > _START_UP_S * (len(workers) + 1)

    n_left = schedule.n_fits
    try:
        while n_left:
            while not workers or another_would_save_time():
                workers.append(Worker())
                threading.Thread(target=work, args=(workers[-1],), daemon=True).start()
            try:
                result = finished.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if isinstance(result, Died):
                raise InputError(
                    f"A worker {result} before its first fit. "
                    "Try fewer with `--jobs`: finished fits are cached."
                )
            if isinstance(result, BaseException):
                raise result
            n_left -= 1
            yield result
    finally:
        for worker in workers:
            worker.close()
