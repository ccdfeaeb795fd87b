"""A benchmark's folder: write its tables and scores, and make its report again from them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit._support.errors import InputError, unknown
from evalkit._support.output_folder import OutputFolder
from evalkit._support.text import write_csv
from evalkit.benchmark.fold_scores import has_scores, read_scores, write_scores
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.report.benchmark.view import FIGURES, METRICS
from evalkit.report.options import check_report_options, validated_options
from evalkit.report.output import write_benchmark_report
from evalkit.results.folder import run_folder

LEADERBOARD_FILE = "leaderboard.csv"
RUN_FOLDER = "run"  # an ordinary run of the models that were fitted
_RANKED_FOLDER = "ranked"  # the fold scores of every model that was ranked


def benchmark_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, "benchmark.json", "benchmark folder", "--out")


def is_benchmark_folder(path: Path) -> bool:
    """Return whether ``evalkit benchmark`` wrote this folder, or it holds published scores."""
    return has_scores(path) or benchmark_folder(path).manifest() is not None


def write_tables(leaderboard: Leaderboard, folder: Path, fitted: Collection[str]) -> None:
    """Write the leaderboard's tables, and the fold scores of the fitted and the user's models."""
    tables = {
        LEADERBOARD_FILE: leaderboard.overall,
        "by-datasets.csv": leaderboard.by_datasets,
        "by-inputs.csv": leaderboard.by_inputs,
        "by-gpu.csv": leaderboard.by_gpu,
        "tasks.csv": leaderboard.tasks,
        "pairs.csv": leaderboard.pairs,
        "families.csv": leaderboard.families,
    }

    def fill(stage: Path) -> dict[str, Any]:
        for name, table in tables.items():
            write_csv(table, stage / name)
        if models := {*fitted, *leaderboard.own}:
            write_scores(leaderboard.scores.of_models(models), stage)
        (stage / _RANKED_FOLDER).mkdir()
        write_scores(leaderboard.scores, stage / _RANKED_FOLDER)
        return {"own": leaderboard.own}

    benchmark_folder(folder).write(fill, advice="Then run again: finished fits are cached.")


def read_leaderboard(folder: Path) -> Leaderboard | None:
    """Return the leaderboard that a folder holds, or None if it has only some models' scores."""
    manifest = benchmark_folder(folder).manifest()
    if manifest is None or "own" not in manifest:
        return None
    return Leaderboard(read_scores(folder / _RANKED_FOLDER), tuple(manifest["own"]))


def write_report(leaderboard: Leaderboard, folder: Path, given: dict[str, Any]) -> Path:
    """Write a leaderboard's report, with the keys of a spec's ``report``. Return its page.

    ``protocols`` and ``tracks`` choose the tasks to rank on, by their name, track or dataset.
    """
    if run_folder(folder).manifest() is not None:
        raise InputError(
            f"{folder}: holds a run, whose report this would replace. Give another to `--to`."
        )
    given = dict(given)
    tracks = given.pop("tracks", None) or []
    given["protocols"] = [*(given.get("protocols") or []), *tracks] or None
    options = validated_options({key: value for key, value in given.items() if value is not None})
    index = leaderboard.scores.index
    names = {name: (name, task.track, task.dataset) for name, task in index.tasks.items()}
    if options.by:
        raise InputError(
            "a benchmark keeps no single rows, so `--by` cannot split it. Its page has tables by "
            f"dataset and by GPU. For your own models, give the folder `{RUN_FOLDER}` inside it."
        )
    for figure in options.figures or ():
        if figure not in FIGURES:
            raise InputError(unknown("figure of a benchmark,", figure, FIGURES))
    options = check_report_options(
        options.model_copy(update={"figures": None}),
        index.models,
        [name for of_task in names.values() for name in of_task],
        score_names=METRICS,
    ).model_copy(update={"figures": options.figures})

    if chosen := set(options.protocols or ()):
        tasks = [task for task in names if not chosen.isdisjoint(names[task])]
        leaderboard = Leaderboard(leaderboard.scores.on_tasks(tasks), leaderboard.own)
    return write_benchmark_report(replace(leaderboard.view, options=options), folder, options)
