"""Timing kernels in interleaved rounds, and adding their rows to a measurements table."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.output_folder import folder_lock
from evalkit._support.storage import is_read_only
from evalkit._support.text import read_csv, write_csv
from evalkit.data.columns import KEY
from evalkit.hardware.source_counts import SOURCE_COUNTS
from evalkit.opencl.analysis import Analysis, analyze, parameters_of
from evalkit.opencl.cases import Case, job_for, static_columns
from evalkit.opencl.session import DeviceInfo, Job, KernelFailure, Session

ROUNDS = 6
NOISY = 0.1
_BUSY_PERCENT = 25
_WATCH_S = 0.3  # how long the CPU's load is watched

_TEXT = (*KEY, "source_hash")
_COLUMNS = (*_TEXT, "time_s", "time_noise", *SOURCE_COUNTS)
_BATCH_S = 5.0  # an interrupt loses the batch in hand


@dataclass
class Timing:
    """A case's time in each round, or the reason that it failed."""

    case: Case
    analysis: Analysis | None = None
    job: Job | None = None
    rounds: list[float] = field(default_factory=list)
    failure: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def failure_message(self) -> str:
        return f"{self.case.kernel} ({self.case.config}) {self.failure}"

    def row(self, device: DeviceInfo, cache_bytes: float) -> dict[str, Any]:
        """Return the case's row of a measurements table. Its time is the median round."""
        return {
            "kernel": self.case.kernel,
            "config": self.case.config,
            "gpu": device.name,
            "time_s": float(np.median(self.rounds)),
            "time_noise": noise_of(self.rounds),
            **static_columns(self.case.launch, self.analysis),
            "source_hash": self.case.source_hash(cache_bytes),
        }


def noise_of(rounds: Sequence[float]) -> float:
    """Return the relative difference between the medians of the earlier and the later rounds."""
    earlier, later = (float(np.median(half)) for half in np.array_split(np.asarray(rounds), 2))
    return abs(earlier - later) / ((earlier + later) / 2)


def warn_if_busy(device: DeviceInfo) -> None:
    if device.kind != "CPU":
        return
    busy = psutil.cpu_percent(_WATCH_S)
    if busy > _BUSY_PERCENT:
        listener().say(
            f"Other programs are using {busy:.0f}% of this CPU, so its times will be too long.",
            "warning",
        )


def warn_if_noisy(noise: float) -> None:
    if noise > NOISY:
        listener().say(
            f"Two measurements typically differ by {noise:.0%}. Measure again on a quiet machine.",
            "warning",
        )


def time_cases(
    session: Session,
    cases: Sequence[Case],
    cache_bytes: float,
    task: str,
    batch_s: float = math.inf,
) -> Iterator[list[Timing]]:
    """Time the cases, and yield them in batches. A batch takes ``batch_s`` seconds to prepare.

    Each round times every case of the batch once. If the machine is slow for a while, that spoils
    one round of many cases, which the median ignores, rather than every round of one case.
    """
    total = 2 * len(cases)  # preparing a case and timing it count as one each
    done = 0
    batch: list[Timing] = []
    started = time.monotonic()
    for number, case in enumerate(cases, 1):
        listener().progress(task, done, total, f"building {case.kernel}")
        batch.append(Timing(case))
        _run_step(batch[-1], _prepare, session, cache_bytes)
        done += 1
        if number < len(cases) and time.monotonic() - started <= batch_s:
            continue
        for turn in range(ROUNDS):
            so_far = done + len(batch) * turn / ROUNDS
            listener().progress(task, so_far, total, f"round {turn + 1} of {ROUNDS}")
            for timing in batch:
                _run_step(timing, _time_once, session)
        yield batch
        done += len(batch)
        batch = []
        started = time.monotonic()
    if cases:
        listener().progress(task, total, total)


def _run_step(timing: Timing, step: Callable[..., None], *arguments: Any) -> None:
    """Run one step for a case that has not failed yet, and record any failure."""
    try:
        if timing.failure is None:
            step(timing, *arguments)
    except KernelFailure as failure:
        timing.failure = str(failure)
    except InputError as error:
        timing.failure = f"was not run: {error}"


def _prepare(timing: Timing, session: Session, cache_bytes: float) -> None:
    """Build the kernel, count its operations, warm it up, and check its result."""
    case = timing.case
    session.ask("build", case.source)
    parameters = parameters_of(case.program, case.kernel)
    try:
        timing.analysis = analyze(case.program, case.kernel, case.launch, cache_bytes)
        timing.notes = timing.analysis.notes
    except InputError as error:
        timing.notes = [f"{error} `{case.kernel}` is timed without counts."]
    timing.job = job_for(case, parameters, timing.analysis, session.device)
    if case.check:
        inputs = {buffer.name: buffer.contents() for buffer in timing.job.buffers}
        if not case.check(inputs, session.ask("outputs", timing.job)):
            raise KernelFailure("gave a result that differs from NumPy's")
    else:
        session.ask("time", timing.job)


def _time_once(timing: Timing, session: Session) -> None:
    timing.rounds.append(session.ask("time", timing.job))


@dataclass(frozen=True)
class MeasureResult:
    """The rows that were asked for, how many were in the table already, and the failures."""

    rows: pd.DataFrame
    kept: int
    failures: list[str]


def measure(
    session: Session, cases: Sequence[Case], path: Path, cache_bytes: float
) -> MeasureResult:
    """Time the cases that the table at ``path`` lacks, and add their rows.

    An existing row is measured again only if its ``source_hash`` has changed.
    """
    try:
        with folder_lock(path, wait=False):
            return _measure(session, cases, path, cache_bytes)
    except TimeoutError:
        raise InputError(
            f"{path}: another command is measuring into it. Wait, or choose another file."
        ) from None


def _read_table(path: Path) -> pd.DataFrame:
    """Read a table that ``measure`` wrote. A missing or empty file gives an empty table."""
    if not path.exists() or not path.stat().st_size:
        return pd.DataFrame()
    try:
        table = read_csv(path, _TEXT)
    except (OSError, ValueError):
        table = pd.DataFrame()
    if not set(_COLUMNS) <= set(table):
        raise InputError(
            f"{path}: exists, and is not a table from `evalkit opencl measure`. "
            "Choose another file."
        )
    return table


def _measure(
    session: Session, cases: Sequence[Case], path: Path, cache_bytes: float
) -> MeasureResult:
    rows = {tuple(row[name] for name in KEY): row for row in _read_table(path).to_dict("records")}
    keys = {case: (case.kernel, case.config, session.device.name) for case in cases}
    pending = [
        case
        for case, key in keys.items()
        if rows.get(key, {}).get("source_hash") != case.source_hash(cache_bytes)
    ]
    changed = sum(keys[case] in rows for case in pending)
    if changed:
        listener().say(
            f"{changed:,} rows of {path} are measured again: "
            "the source, --device or --trips has changed."
        )
    if pending:
        warn_if_busy(session.device)

    failures: dict[Case, str] = {}
    reported: set[str] = set()
    for batch in time_cases(session, pending, cache_bytes, "Measuring", _BATCH_S):
        failures |= {timing.case: timing.failure_message for timing in batch if timing.failure}
        succeeded = [timing for timing in batch if not timing.failure]
        for timing in succeeded:
            rows[keys[timing.case]] = timing.row(session.device, cache_bytes)
            for note in timing.notes:
                if note not in reported:
                    listener().say(note)
                    reported.add(note)
        if succeeded:
            write_csv(pd.DataFrame(rows.values()), path)

    asked = pd.DataFrame([rows[key] for case, key in keys.items() if case not in failures])
    if pending and len(asked):
        warn_if_noisy(asked["time_noise"].median())
    return MeasureResult(asked, kept=len(keys) - len(pending), failures=list(failures.values()))


def check_writable(path: Path, suffix: str) -> None:
    """Refuse, before a long measurement, a path that its result could not be written to."""
    if path.suffix.lower() != suffix or path.is_dir():
        raise InputError(
            f"{path}: must be a file whose name ends in {suffix}. Choose another with -o."
        )
    if is_read_only(path):
        raise InputError(f"{path}: is read-only. Choose another with -o.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        raise InputError(
            f"{path}: cannot be written in {folder}. Choose another with -o."
        ) from None
