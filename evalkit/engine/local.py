"""Running fits on this machine's cores."""

import queue
import threading
import time
from collections.abc import Generator, Mapping
from pathlib import Path

from evalkit._support.errors import InputError
from evalkit._support.processes import Died
from evalkit.engine.fit import Outcome
from evalkit.engine.request import Request
from evalkit.engine.schedule import Schedule
from evalkit.engine.supervisor import Worker

_START_UP_S = 2.0  # about what a new worker spends on imports
_FIRST_FITS_S = 0.5  # how long the first worker has to show that the fits are quick
_LOOK_EVERY_S = 0.25


def run_locally(
    requests: Mapping[int, Request], schedule: Schedule, scratch: Path, jobs: int
) -> Generator[tuple[int, Outcome], None, None]:
    """Yield each request's index and outcome as it finishes.

    One worker starts at once, and others, up to ``jobs``, while they would save time.
    """
    finished: queue.SimpleQueue[tuple[int, Outcome] | BaseException] = queue.SimpleQueue()
    workers: list[Worker] = []
    ready_at: list[float] = []

    def work(worker: Worker) -> None:
        try:
            worker.wait_until_ready()
            ready_at.append(time.monotonic())
            while (index := schedule.take()) is not None:
                outcome, seconds = worker.run(scratch, requests[index])
                schedule.finished(index, seconds)
                finished.put((index, outcome))
        except BaseException as error:
            finished.put(error)
        finally:
            worker.close()

    def another_would_pay() -> bool:
        if len(workers) >= min(jobs, len(requests)) or not ready_at:
            return False
        has_had_time = time.monotonic() - ready_at[0] > _FIRST_FITS_S
        return has_had_time and schedule.worth_a_worker(_START_UP_S, len(workers))

    left = len(requests)
    try:
        while left:
            while not workers or another_would_pay():
                workers.append(Worker())
                threading.Thread(target=work, args=(workers[-1],), daemon=True).start()
            try:
                result = finished.get(timeout=_LOOK_EVERY_S)
            except queue.Empty:
                continue
            if isinstance(result, Died):
                raise InputError(
                    f"A worker {result} before its first fit. "
                    "Try fewer with `--jobs`: finished fits are cached."
                )
            if isinstance(result, BaseException):
                raise result
            left -= 1
            yield result
    finally:
        for worker in workers:
            worker.close()
