"""The flow of a benchmark: entries, tasks, fits, one sheet, standings, files, MLflow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from evalkit import pipeline
from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener
from evalkit._support.formatting import count
from evalkit._support.output_folder import folder_lock
from evalkit.benchmark.contestants import contestants
from evalkit.benchmark.entries import Entries, read_entries
from evalkit.benchmark.fitting import Engine, Fitted, fit_entrants, on_tasks
from evalkit.benchmark.sheet import (
    BASELINE,
    ScoreSheet,
    TaskInfo,
    check_comparable,
    differences,
    read_sheet,
)
from evalkit.benchmark.standings import Standings
from evalkit.benchmark.tasks import check_tracks, is_wanted, runnable, tasks_of
from evalkit.benchmark.writing import RUN, check_folder, log_standings, write_standings
from evalkit.data.datasets import dataset_names
from evalkit.engine.plan import Plan
from evalkit.results.scores import Score
from evalkit.results.writing import write_run


@dataclass(frozen=True)
class Finished:
    """A benchmark's standings, and where they went.

    ``failed`` and ``declined`` have the first reason of each fitted model that did so.
    """

    standings: Standings
    folder: Path | None = None
    logged_to: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    declined: dict[str, str] = field(default_factory=dict)


def run_benchmark(
    arguments: Sequence[str],
    engine: Engine,
    *,
    tracks: Collection[str] = (),
    seen: Collection[str] = (),
    out: Path | None = None,
    refit: bool = False,
    report: bool = True,
    tracking: bool = True,
) -> Finished:
    """Fit the models that the arguments name, and rank them among the stored ones.

    If nothing is fitted, nothing is written either, unless ``out`` is given.
    """
    entries = read_entries(arguments, refit=refit)
    _check_seen(seen, entries)
    folder = out or _default_folder(entries)
    if folder:
        check_folder(folder, entries.earlier, report=report)
    stored = _stored_sheet(entries, refit)

    fitted = None
    if entries.spec:
        plan, scores = _plan(entries, tracks, stored)
        fitted = fit_entrants(
            plan,
            engine,
            refits_baseline=entries.refits_baseline,
            has_own_tasks=entries.has_own_tasks,
        )
        fitted = replace(fitted, sheet=_marked(fitted.sheet, seen, entries))
    standings = _standings(entries, stored, fitted, tracks)
    if folder is None:
        return Finished(standings)

    with folder_lock(folder):
        made_here = fitted.sheet.index.models if fitted else {}
        write_standings(standings, folder, {*made_here, *standings.own}, report, engine.jobs)
        if fitted:
            write_run(fitted.plan, fitted.outcomes, folder / RUN, scores)
        logged_to = log_standings(standings, folder, report) if tracking else None
    if not fitted:
        return Finished(standings, folder, logged_to)
    failed = fitted.reasons("failed")
    return Finished(standings, folder, logged_to, failed, fitted.reasons("not-applicable"))


def _check_seen(seen: Collection[str], entries: Entries) -> None:
    if seen and not entries.spec:
        raise InputError("--seen marks the models that are fitted now. Name one, or leave it out.")
    for name in seen:
        if name not in dataset_names():
            raise InputError(f"--seen: {unknown('dataset', name, dataset_names())}")


def _default_folder(entries: Entries) -> Path | None:
    if not entries.spec:
        return None
    # `evalkit run` of a user's spec has the folder of the spec's own name.
    suffix = "-benchmark" if entries.has_own_tasks else ""
    return pipeline.default_folder(entries.spec.name + suffix)


def _stored_sheet(entries: Entries, refit: bool) -> ScoreSheet | None:
    """The built-in models' scores, unless they are made again or are of other tasks."""
    are_own = [sheet.index.has_own_tasks for sheet in entries.earlier.values()]
    shows_own_tasks = not entries.spec and any(are_own)
    return None if refit or entries.has_own_tasks or shows_own_tasks else read_sheet()


def _plan(
    entries: Entries, tracks: Collection[str], stored: ScoreSheet | None
) -> tuple[Plan, dict[str, Score]]:
    """The fits, on the tasks where they can be compared with every other score."""
    assert entries.spec
    plan, scores = pipeline.plan_with_scores(*runnable(entries.spec, entries.origin, tracks))
    if entries.has_own_tasks:
        pipeline.announce(plan)
    tasks = tasks_of(plan)
    if stored:
        tasks = _as_stored(tasks, stored.index.tasks)
    for folder, sheet in entries.earlier.items():
        check_comparable(sheet.index.tasks, tasks, str(folder))
    return on_tasks(plan, tasks), scores


def _as_stored(here: dict[str, TaskInfo], stored: dict[str, TaskInfo]) -> dict[str, TaskInfo]:
    """The tasks whose fingerprint on this machine is that of the stored scores."""
    differing = differences(here, stored)
    for name, difference in differing.items():
        message = f"{name} is skipped, for every model. It is not the task of the stored scores"
        listener().say(f"{message}: {difference}.", "warning")
    same = {name: task for name, task in here.items() if name in stored and name not in differing}
    if not same:
        raise InputError(
            "No task here is as it was for the stored scores. Add `--refit`, to fit the built-in "
            "models on these."
        )
    return same


def _marked(sheet: ScoreSheet, seen: Collection[str], entries: Entries) -> ScoreSheet:
    """The sheet with the user's models marked as designed on these datasets."""
    built_in = {*entries.unnamed, *contestants()}
    models = {
        name: info.model_copy(update={"seen": tuple(sorted({*info.seen, *seen}))})
        for name, info in sheet.index.models.items()
        if name not in built_in
    }
    index = sheet.index.model_copy(update={"models": sheet.index.models | models})
    return ScoreSheet(index, sheet.folds)


def _standings(
    entries: Entries, stored: ScoreSheet | None, fitted: Fitted | None, tracks: Collection[str]
) -> Standings:
    """Every model, on the tasks that all of them were given."""
    sheet = stored
    own: list[str] = []
    if fitted:
        sheet = sheet.joined_by(fitted.sheet, "This run") if sheet else fitted.sheet
        own += [name for name in fitted.sheet.index.models if name not in entries.unnamed]
    for folder, earlier in entries.earlier.items():
        if sheet:
            earlier = _named_apart(earlier, sheet, folder)
            _say_if_fewer(sheet, earlier, folder)
        sheet = sheet.joined_by(earlier, str(folder)) if sheet else earlier
        own += [name for name in earlier.index.models if name != BASELINE]
    assert sheet
    tasks = sheet.index.tasks
    check_tracks(tracks, (task.track for task in tasks.values()))
    wanted = [name for name, task in tasks.items() if is_wanted(task.track, tracks)]
    return Standings(sheet.on_tasks(wanted), tuple(own))


def _named_apart(earlier: ScoreSheet, sheet: ScoreSheet, folder: Path) -> ScoreSheet:
    """A folder's scores without its baseline, and with its name after any name that is taken."""
    earlier = earlier.of_models([name for name in earlier.index.models if name != BASELINE])
    taken = [name for name in earlier.index.models if name in sheet.index.models]
    return earlier.renamed({name: f"{name} ({folder.as_posix()})" for name in taken})


def _say_if_fewer(sheet: ScoreSheet, earlier: ScoreSheet, folder: Path) -> None:
    lacking = sheet.index.tasks.keys() - earlier.index.tasks.keys()
    if lacking and len(lacking) < len(sheet.index.tasks):
        listener().say(f"{folder} lacks {count(len(lacking), 'task')}, left out for every model.")
