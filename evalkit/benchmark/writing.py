"""A benchmark's folder, its report, and its runs in MLflow."""

import json
from collections.abc import Collection, Iterable
from pathlib import Path

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest, file_digest
from evalkit._support.output_folder import check_replaceable, checksums, replacing
from evalkit._support.text import write_csv
from evalkit.benchmark.sheet import write_sheet
from evalkit.benchmark.standings import Standings
from evalkit.report.benchmark.publishing import write_benchmark_report
from evalkit.report.publishing import PAGE, check_report_destination
from evalkit.results.writing import check_destination
from evalkit.spec.report import ReportSpec

LEADERBOARD = "leaderboard.csv"
RUN = "run"  # the ordinary run folder of the models that were fitted
_INDEX = "benchmark.json"
_SHOWN = ("skill", "skill_low", "skill_high", "win_rate", "log_error", "mape", "tasks")


def check_folder(folder: Path, inputs: Iterable[Path], *, report: bool) -> None:
    """Refuse, before any fit, a place where writing would fail or would destroy something."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give a folder to `--out`.")
    if any(folder.resolve() == given.resolve() for given in inputs):
        raise InputError(
            f"{folder}: its scores are an input, and would be overwritten. "
            "Give another folder to `--out`."
        )
    ours = _earlier_files(folder)
    check_replaceable(folder, ours, ours, "--out")
    if folder.is_dir():
        check_destination(folder / RUN)
    else:
        check_destination(folder)
    if report:
        check_report_destination(folder, "--out")


def _earlier_files(folder: Path) -> dict[str, str]:
    """The hash of each file that an earlier benchmark wrote here. Others' folder is refused."""
    try:
        files = dict(json.loads((folder / _INDEX).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError(
                f"{folder}: has other files in it, and is not a benchmark's folder. "
                "Give a new or empty one to `--out`."
            ) from None
        return {}
    return files | {_INDEX: file_digest(folder / _INDEX)}


def write_standings(
    standings: Standings, folder: Path, models: Collection[str], report: bool, jobs: int | None
) -> None:
    """Write the tables, the sheet of these models if there are any, and the report if asked."""
    tables = {
        LEADERBOARD: standings.leaderboard,
        "by-datasets.csv": standings.by_datasets,
        "tasks.csv": standings.tasks,
        "pairs.csv": standings.pairs,
        "families.csv": standings.families,
    }
    try:
        with replacing(folder, _earlier_files(folder), "--out") as stage:
            for name, table in tables.items():
                write_csv(table, stage / name)
            if models:
                write_sheet(standings.sheet.of_models(models), stage)
            index = json.dumps({"files": checksums(stage)}, indent=1)
            (stage / _INDEX).write_text(index + "\n", "utf-8")
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written: {error.strerror or error}. Free some space or give "
            "another `--out`, and run again: finished fits are cached."
        ) from None
    if report:
        write_benchmark_report(standings.view, folder, ReportSpec(), jobs)


def log_standings(standings: Standings, folder: Path, report: bool) -> str | None:
    """Log each row of the leaderboard to MLflow. Returns the store, or None if it failed."""
    from evalkit.tracking.log import log_leaderboard

    index = standings.sheet.index
    fingerprints = {name: task.fingerprint.model_dump() for name, task in index.tasks.items()}
    try:
        store = log_leaderboard(
            f"{index.name}-benchmark" if index.has_own_tasks else index.name,
            folder / LEADERBOARD,
            standings.leaderboard,
            group="track",
            shown=_SHOWN,
            params={"tasks_hash": digest(fingerprints)[:12]},
            files=[LEADERBOARD, PAGE] if report else [LEADERBOARD],
            description=index.description,
        )
    except InputError as error:  # the benchmark itself succeeded
        listener().say(str(error), "warning")
        return None
    return store.label
