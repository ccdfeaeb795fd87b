"""Get the outcome of every fit of a plan: from the cache if it is there, or else by running it."""

import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import remembered_digest
from evalkit._support.formatting import count
from evalkit.engine import worker
from evalkit.engine.cache import CacheWriter, load_cached
from evalkit.engine.file_reads import CHANGED
from evalkit.engine.fit import Outcome
from evalkit.engine.plan import PENDING, Fit, Plan
from evalkit.engine.pool import Schedule, run_locally

_MAX_REFITS = 2  # of fits that read a file which changed during the run
_MIN_LEFT_S = 1e-3  # a progress bar ends at zero seconds left, which only the last fit may reach
_SCRATCH_PREFIX = "evalkit-tables-"


def execute(
    plan: Plan, *, jobs: int | None = None, scheduler: str | None = None, cache: bool = True
) -> None:
    """Fill in the ``outcome`` of each fit. Each is cached as soon as it is finished.

    Fits run in up to ``jobs`` local processes, or on the Dask cluster at ``scheduler``.
    """
    n_cached = load_cached(plan) if cache else 0
    waiting = [fit for fit in plan.fits if fit.outcome is PENDING]
    listener().say(f"{len(plan.fits):,} fits: {n_cached:,} cached, {len(waiting):,} to run.")
    writer = CacheWriter(enabled=cache)
    with _scratch_folder() as scratch:
        for refits_left in range(_MAX_REFITS, -1, -1):
            for fit in _run(plan, waiting, scratch, jobs, scheduler):
                writer.store(fit)
            outdated = _outdated(plan.fits)
            waiting = list(outdated)
            if outdated and refits_left:
                file = outdated[waiting[0]]
                again = count(len(waiting), "fit")
                listener().say(f"{file} changed during the run. Doing {again} again.", "warning")
    for fit, file in outdated.items():
        fit.outcome = Outcome("failed", f"it reads {file}, which kept changing during the run")


def _outdated(fits: list[Fit]) -> dict[Fit, str]:
    """Return the fits that read an older version of a file than others did, with that file."""
    versions = defaultdict(set)
    for fit in fits:
        for file, checksum in fit.outcome.inputs.items():
            versions[file].add(checksum)
    current = {
        file: remembered_digest(Path(file))
        for file, checksums in versions.items()
        if len(checksums) > 1 or CHANGED in checksums
    }
    return {
        fit: file
        for fit in fits
        for file, checksum in fit.outcome.inputs.items()
        if current.get(file, checksum) != checksum
    }


def _run(
    plan: Plan, fits: list[Fit], scratch: Path, jobs: int | None, scheduler: str | None
) -> Iterator[Fit]:
    """Run these fits, report the progress, and yield each one as it finishes."""
    from joblib import cpu_count

    if not fits:
        return
    try:
        _write_inputs(plan, fits, scratch)
    except OSError as error:
        raise InputError(
            f"{scratch}: cannot be written: {error}. Free some space, or set TMPDIR."
        ) from None
    schedule = Schedule(fits)
    if scheduler:
        from evalkit.engine.cluster import run_on_cluster

        finished = run_on_cluster(schedule, scratch, scheduler)
    else:
        finished = run_locally(schedule, scratch, min(jobs or cpu_count(), cpu_count()))
    listener().progress("Fitting", 0, 1, f"0/{len(fits):,}")
    with closing(finished):
        for n_done, fit in enumerate(finished, 1):
            yield fit
            done_s, left_s = schedule.seconds()
            left_s = max(left_s, _MIN_LEFT_S) if n_done < len(fits) else 0
            listener().progress("Fitting", done_s, done_s + left_s, f"{n_done:,}/{len(fits):,}")


def _write_inputs(plan: Plan, fits: list[Fit], scratch: Path) -> None:
    """Write the tables and the pickled entries of these fits, for the workers to read."""
    for data_id in {fit.data_id for fit in fits}:
        path = worker.table_path(scratch, data_id)
        if not path.exists():
            data = plan.data[data_id]
            worker.write_table(data.frame, data.roles, path)
            data.frame, _ = worker.map_table(path)  # this process need not keep a copy either
            worker.release_memory()
    for table in {table for fit in fits if fit.pretraining for table, _ in fit.pretraining.parts}:
        path = worker.table_path(scratch, table)
        if not path.exists():
            worker.write_table(plan.pretraining_tables[table], {}, path)
    worker.forget_pretrained(scratch)  # a file that they read may have changed since
    for code_hash, entry in {fit.entry.code_hash: fit.entry for fit in fits}.items():
        worker.entry_path(scratch, code_hash).write_bytes(entry.pickled)
        for part in entry.with_bases():
            if part.code:
                part.code.write_stub(scratch)


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, after removing any that a killed run left behind."""
    for old in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        pid = old.name.removeprefix(_SCRATCH_PREFIX).partition("-")[0]
        if pid.isdigit() and not psutil.pid_exists(int(pid)):
            shutil.rmtree(old, ignore_errors=True)
    # Windows cannot delete a table that this process still maps, so a later run does.
    with tempfile.TemporaryDirectory(
        prefix=f"{_SCRATCH_PREFIX}{os.getpid()}-", ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder)
