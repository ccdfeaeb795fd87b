"""The flow of a benchmark: entries, tasks, fits, fold scores, leaderboard, files, MLflow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from evalkit import pipeline
from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest
from evalkit._support.formatting import count
from evalkit._support.output_folder import folder_lock
from evalkit.benchmark.contestants import YARDSTICK, contestants
from evalkit.benchmark.entries import Entries, read_entries
from evalkit.benchmark.fits import first_reasons, fit_entrants, on_tasks
from evalkit.benchmark.fold_scores import FoldScores, has_scores, read_scores
from evalkit.benchmark.folder import (
    LEADERBOARD_FILE,
    RUN_FOLDER,
    benchmark_folder,
    read_leaderboard,
    write_report,
    write_tables,
)
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.benchmark.tasks import (
    TaskInfo,
    check_comparable,
    check_tracks,
    differences,
    is_wanted,
    runnable,
    tasks_of,
)
from evalkit.data.datasets import dataset_names
from evalkit.engine.execute import execute
from evalkit.engine.plan import Plan
from evalkit.report.output import PAGE, check_report_destination, write_benchmark_report
from evalkit.results.run_files import check_destination, write_run
from evalkit.results.scores import Score
from evalkit.spec.schema import ReportSpec

_IN_MLFLOW = ("skill", "rank", "skill_low", "skill_high", "win_rate", "log_error", "mape", "tasks")


@dataclass
class BenchmarkResult:
    """A benchmark's leaderboard, with its folder, and the MLflow store that it went to if any.

    ``failed`` and ``declined`` have the first reason of each fitted model that did so.
    """

    leaderboard: Leaderboard
    folder: Path
    logged_to: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    declined: dict[str, str] = field(default_factory=dict)


def run_benchmark(
    arguments: Sequence[str],
    *,
    tracks: Collection[str] = (),
    seen: Collection[str] = (),
    out: Path | None = None,
    refit: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    report: bool = True,
    tracking: bool = True,
) -> BenchmarkResult:
    """Fit the models that the arguments name, and rank them among the stored ones.

    The options are those of ``evalkit benchmark``.
    """
    entries = read_entries(arguments, refit=refit)
    _check_seen(seen, entries)
    folder = out or _default_folder(entries)
    _check_destination(folder, entries, report)
    stored = _stored_scores(entries, refit)

    plan = fitted = None
    if entries.spec:
        plan, scores = _plan(entries, tracks, stored)
        plan, fitted = fit_entrants(
            plan,
            partial(execute, jobs=jobs, scheduler=scheduler, cache=cache),
            refits_yardstick=entries.refits_yardstick,
            has_own_tasks=entries.has_own_tasks,
        )
        fitted = fitted.marked_seen(fitted.index.models.keys() - contestants().keys(), seen)
    leaderboard = _leaderboard(entries, stored, fitted, tracks)
    result = BenchmarkResult(leaderboard, folder)

    with folder_lock(folder):
        write_tables(leaderboard, folder, fitted.index.models if fitted else ())
        if report:
            write_benchmark_report(leaderboard.view, folder, ReportSpec(), jobs)
        if plan:
            write_run(plan, folder / RUN_FOLDER, scores)
            result.failed = first_reasons(plan, "failed")
            result.declined = first_reasons(plan, "not-applicable")
        if tracking:
            result.logged_to = _log(leaderboard, folder, report)
    return result


def report_benchmark(folder: Path, to: Path | None = None, **options: Any) -> Path:
    """Write the report of a benchmark's folder, into it or ``to``, and return the page.

    ``options`` are the keys of a spec's ``report``. A folder that has only some models' scores, as
    published ones do, is ranked among the stored models.
    """
    leaderboard = read_leaderboard(folder)
    if leaderboard is None:
        entries = read_entries([str(folder.absolute())] if has_scores(folder) else [])
        leaderboard = _leaderboard(entries, _stored_scores(entries, refit=False), None, ())
    return write_report(leaderboard, to or folder, options)


def _check_seen(seen: Collection[str], entries: Entries) -> None:
    if seen and not entries.spec:
        raise InputError("--seen marks the models that are fitted now. Name one, or leave it out.")
    for name in seen:
        if name not in dataset_names():
            raise InputError(f"--seen: {unknown('dataset', name, dataset_names())}")


def _default_folder(entries: Entries) -> Path:
    if not entries.spec:
        # Only showing a leaderboard must not replace scores that took time to make.
        usual = pipeline.default_folder("benchmark")
        return pipeline.default_folder("benchmark-leaderboard") if has_scores(usual) else usual
    # `evalkit run` of a user's spec already takes the folder of the spec's own name.
    suffix = "-benchmark" if entries.has_own_tasks else ""
    return pipeline.default_folder(entries.spec.name + suffix)


def _check_destination(folder: Path, entries: Entries, report: bool) -> None:
    """Raise ``InputError`` if writing here would fail, or would overwrite a user's work."""
    if any(folder.resolve() == given.resolve() for given in entries.earlier):
        raise InputError(
            f"{folder}: its scores are an input, and would be overwritten. "
            "Give another folder to `--out`."
        )
    benchmark_folder(folder).check()
    if folder.is_dir():
        check_destination(folder / RUN_FOLDER)
    if report:
        check_report_destination(folder, "--out")


def _stored_scores(entries: Entries, refit: bool) -> FoldScores | None:
    """Return the built-in models' scores, unless they are refitted or the tasks are a user's."""
    are_users = [scores.index.has_own_tasks for scores in entries.earlier.values()]
    shows_own_tasks = not entries.spec and any(are_users)
    return None if refit or entries.has_own_tasks or shows_own_tasks else read_scores().finished()


def _plan(
    entries: Entries, tracks: Collection[str], stored: FoldScores | None
) -> tuple[Plan, dict[str, Score]]:
    """Plan the fits, on the wanted tasks that are the same here as in the stored scores."""
    assert entries.spec
    plan, scores = pipeline.plan_with_scores(*runnable(entries.spec, entries.origin, tracks))
    if entries.has_own_tasks:
        pipeline.announce(plan)
    tasks = tasks_of(plan)
    if stored:
        tasks = _same_as_stored(tasks, stored.index.tasks)
    for folder, earlier in entries.earlier.items():
        check_comparable(earlier.index.tasks, tasks, str(folder))
    return on_tasks(plan, tasks), scores


def _same_as_stored(here: dict[str, TaskInfo], stored: dict[str, TaskInfo]) -> dict[str, TaskInfo]:
    """Return the tasks whose fingerprint here is the stored one, and warn of the others."""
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


def _leaderboard(
    entries: Entries, stored: FoldScores | None, fitted: FoldScores | None, tracks: Collection[str]
) -> Leaderboard:
    """Rank the stored, the fitted and other folders' models, on the tasks that they all have."""
    scores = stored
    own: list[str] = []
    if fitted:
        scores = scores.joined_by(fitted, "this run") if scores else fitted
        own += [name for name in fitted.index.models if name not in entries.unnamed]
    # The first scores set the yardstick, so those with the present one come first.
    folders = sorted(entries.earlier.items(), key=lambda item: item[1].index.yardstick != YARDSTICK)
    for folder, earlier in folders:
        if scores:
            earlier = _without_clashes(earlier, scores, folder)
            _say_missing_tasks(scores, earlier, folder)
        scores = scores.joined_by(earlier, str(folder)) if scores else earlier
        own += [name for name in earlier.index.models if name != scores.index.yardstick]
    assert scores
    tasks = scores.index.tasks
    check_tracks(tracks, (task.track for task in tasks.values()))
    wanted = [name for name, task in tasks.items() if is_wanted(task.track, tracks)]
    return Leaderboard(scores.on_tasks(wanted), tuple(own))


def _without_clashes(earlier: FoldScores, scores: FoldScores, folder: Path) -> FoldScores:
    """Drop a folder's yardstick, and add the folder's name to any model that ``scores`` has too."""
    earlier = earlier.of_models(earlier.index.models.keys() - {scores.index.yardstick})
    taken = [name for name in earlier.index.models if name in scores.index.models]
    return earlier.renamed({name: f"{name} ({folder.as_posix()})" for name in taken})


def _say_missing_tasks(scores: FoldScores, earlier: FoldScores, folder: Path) -> None:
    missing = scores.index.tasks.keys() - earlier.index.tasks.keys()
    if missing and len(missing) < len(scores.index.tasks):
        listener().say(f"{folder} lacks {count(len(missing), 'task')}, left out for every model.")


def _log(leaderboard: Leaderboard, folder: Path, report: bool) -> str | None:
    """Log each row of the leaderboard to MLflow. Return the store, or None if that failed."""
    from evalkit.tracking.log import log_leaderboard

    index = leaderboard.scores.index
    fingerprints = {name: task.fingerprint.model_dump() for name, task in index.tasks.items()}
    table = leaderboard.view.shown(leaderboard.overall).astype({"rank": float})
    try:
        store = log_leaderboard(
            f"{index.name}-benchmark" if index.has_own_tasks else index.name,
            folder / LEADERBOARD_FILE,
            table,
            group="track",
            shown=_IN_MLFLOW,
            params={"tasks_hash": digest(fingerprints)[:12]},
            files=[LEADERBOARD_FILE, PAGE] if report else [LEADERBOARD_FILE],
            description=index.description,
            own=leaderboard.own,
        )
    except InputError as error:  # the benchmark itself succeeded
        listener().say(str(error), "warning")
        return None
    return store.label
