"""Getting every fit of a plan: from the cache where it has one, and otherwise by running it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import remembered_digest
from evalkit._support.formatting import count
from evalkit.engine.cache import FitCache
from evalkit.engine.fit import Outcome
from evalkit.engine.keys import fit_keys
from evalkit.engine.local import run_locally
from evalkit.engine.plan import Plan, Task
from evalkit.engine.request import Request
from evalkit.engine.schedule import Schedule
from evalkit.engine.shared_data import attach, release_memory, scratch_folder, share
from evalkit.engine.watch import CHANGED

_MOST_REFITS = 2  # of fits whose files changed during the run
_ALMOST_DONE_S = 1e-3  # progress ends when nothing is left, so something is until the last fit


def cached_outcomes(plan: Plan) -> tuple[list[str], dict[int, Outcome]]:
    """Each task's key, and the outcomes already stored, by the task's index."""
    keys = fit_keys(plan)
    cache = FitCache()
    stored = {
        index: cache.get(keys[index])
        for index, task in enumerate(plan.tasks)
        if not task.parcel.unseen
    }
    return keys, {index: outcome for index, outcome in stored.items() if outcome}


def execute(
    plan: Plan, *, jobs: int | None = None, scheduler: str | None = None, cache: bool = True
) -> list[Outcome]:
    """An outcome for each task, in the plan's order. Each is stored as soon as it is finished."""
    keys, outcomes = cached_outcomes(plan) if cache else ([], {})
    tasks = {index: task for index, task in enumerate(plan.tasks) if index not in outcomes}
    listener().say(f"{len(plan.tasks):,} fits: {len(outcomes):,} cached, {len(tasks):,} to run.")
    store = _Store(keys)
    with scratch_folder() as scratch:
        for refits_left in range(_MOST_REFITS, -1, -1):
            for index, outcome in _fitted(plan, tasks, scratch, jobs, scheduler):
                outcomes[index] = outcome
                store.keep(index, plan.tasks[index], outcome)
            outdated = _outdated(outcomes)
            tasks = {index: plan.tasks[index] for index in outdated}
            if outdated and refits_left:
                file = next(iter(outdated.values()))
                redone = count(len(tasks), "fit")
                listener().say(f"{file} changed during the run. Doing {redone} again.", "warning")
    for index, file in outdated.items():
        outcomes[index] = Outcome("failed", f"it reads {file}, which kept changing during the run")
    return [outcomes[index] for index in range(len(plan.tasks))]


class _Store:
    """Puts in the cache each outcome that would be the same next time. With no keys, none."""

    def __init__(self, keys: list[str]) -> None:
        self._keys = keys
        self._cache = FitCache()
        self._uncached: set[str] = set()

    def keep(self, index: int, task: Task, outcome: Outcome) -> None:
        if not self._keys or outcome.status == "failed" or CHANGED in outcome.inputs.values():
            return
        unseen = task.parcel.unseen or ("" if task.parcel.is_declared else outcome.unseen)
        if unseen:
            self._explain(task, unseen)
            return
        try:
            self._cache.put(self._keys[index], outcome)
        except OSError as error:
            message = f"The cache cannot be written ({error}), so these fits will not be kept."
            listener().say(message, "warning")
            self._keys = []

    def _explain(self, task: Task, unseen: str) -> None:
        name = task.recipe.name
        if name in self._uncached:
            return
        self._uncached.add(name)
        message = f"{name} is not cached, as it {unseen}."
        if not task.parcel.is_declared:
            message += " To cache it, give it a method `files()` that lists every file it reads."
        listener().say(message)


def _outdated(outcomes: Mapping[int, Outcome]) -> dict[int, str]:
    """The fits that read an earlier version of a file than others did, each with that file."""
    versions = defaultdict(set)
    for outcome in outcomes.values():
        for file, checksum in outcome.inputs.items():
            versions[file].add(checksum)
    now = {
        file: remembered_digest(Path(file))
        for file, checksums in versions.items()
        if len(checksums) > 1 or CHANGED in checksums
    }
    return {
        index: file
        for index, outcome in outcomes.items()
        for file, checksum in outcome.inputs.items()
        if now.get(file, checksum) != checksum
    }


def _fitted(
    plan: Plan, tasks: dict[int, Task], scratch: Path, jobs: int | None, scheduler: str | None
) -> Iterator[tuple[int, Outcome]]:
    """Run these tasks, and yield each one's index and outcome as it finishes."""
    from joblib import cpu_count

    if not tasks:
        return
    try:
        requests = _requests(plan, tasks, scratch)
    except OSError as error:
        raise InputError(
            f"{scratch}: cannot be written: {error}. Free some space, or set TMPDIR."
        ) from None
    schedule = Schedule(tasks)
    if scheduler:
        from evalkit.engine.cluster import run_on_cluster

        results = run_on_cluster(requests, schedule, scratch, scheduler)
    else:
        results = run_locally(requests, schedule, scratch, min(jobs or cpu_count(), cpu_count()))
    listener().progress("Fitting", 0, 1, f"0/{len(tasks):,}")
    with closing(results):
        for finished, result in enumerate(results, 1):
            yield result
            done_s, left_s = schedule.seconds()
            left_s = max(left_s, _ALMOST_DONE_S) if finished < len(tasks) else 0
            listener().progress("Fitting", done_s, done_s + left_s, f"{finished:,}/{len(tasks):,}")


def _requests(plan: Plan, tasks: Mapping[int, Task], scratch: Path) -> dict[int, Request]:
    """A request for each task. The tables and recipes that they name are written to ``scratch``."""
    tables = {
        data_id: _write_table(plan, data_id, scratch)
        for data_id in {task.data_id for task in tasks.values()}
    }
    recipes: dict[str, str] = {}
    protocols: dict[str | None, str] = {}
    requests = {}
    for index, task in tasks.items():
        fingerprint = task.parcel.fingerprint
        if fingerprint not in recipes:
            recipes[fingerprint] = _write_recipe(task, scratch)
        if task.protocol.name not in protocols:
            protocols[task.protocol.name] = task.protocol.model_dump_json()
        requests[index] = Request(
            table=tables[task.data_id],
            recipe=recipes[fingerprint],
            protocol=protocols[task.protocol.name],
            fold=task.fold,
            seed=task.seed,
            files=task.parcel.files,
            timeout_s=task.timeout,
        )
    return requests


def _write_table(plan: Plan, data_id: int, scratch: Path) -> str:
    path = scratch / f"{data_id}.arrow"
    if not path.exists():
        data = plan.data[data_id]
        share(data, path)
        data.frame, _ = attach(path)  # this process need not keep a copy either
        release_memory()
    return path.name


def _write_recipe(task: Task, scratch: Path) -> str:
    path = scratch / f"{task.parcel.fingerprint}.pickle"
    path.write_bytes(task.parcel.content)
    for part in task.recipe.with_bases():
        if part.code:
            part.code.write_stub(scratch)
    return path.name
