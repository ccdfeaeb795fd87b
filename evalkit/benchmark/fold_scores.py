"""Models' scores on each fold of some tasks, and their two files. They hold no measured time.

The built-in models' scores ship in ``stored/``. A benchmark writes the same files for the models
that it fitted, and any two sets can be ranked together on the tasks whose fingerprints agree.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from evalkit._support.errors import InputError, listing
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest
from evalkit._support.output_folder import write_json
from evalkit._support.text import read_csv, write_csv
from evalkit.benchmark import format_1
from evalkit.benchmark.contestants import YARDSTICK, ModelInfo
from evalkit.benchmark.tasks import TaskInfo, check_comparable, differences
from evalkit.data.table import Credit
from evalkit.report.benchmark.view import ENOUGH_COVERAGE

FORMAT = 2
STORED = Path(__file__).parent / "stored"
INDEX_FILE = "scores.json"
SCORES_FILE = "scores.csv"
_HASH_KEY = "scores_hash"

FOLD = ["task", "seed", "fold"]
ERRORS = ["log_error", "mape"]
SECONDS = ["fit_s", "predict_s"]
SCORE_COLUMNS = [*ERRORS, "bias", "interval_coverage", *SECONDS]
COLUMNS = ["model", *FOLD, "rows", "predicted", *SCORE_COLUMNS]
DTYPES = (
    dict.fromkeys(["model", "task", "fold"], "str")
    | dict.fromkeys(["seed", "rows", "predicted"], "int64")
    | dict.fromkeys(SCORE_COLUMNS, "float64")
)


class ScoresIndex(BaseModel, frozen=True):
    """The content of ``scores.json``: which tasks and models were scored.

    Attributes
    ----------
    name, description, spec
        The name, description and YAML of the spec that has the tasks, without its models.
    has_own_tasks
        Whether that is a user's spec, and not the shipped one.
    yardstick
        The model whose predictions stand in for the rows that another declined.
    versions
        The versions of evalkit, Python and the libraries.
    pending
        The contestants that ``make scores`` has still to fit, by task.
    """

    format: int = FORMAT
    name: str
    description: str
    spec: str
    has_own_tasks: bool
    yardstick: str = YARDSTICK
    versions: dict[str, str]
    credits: list[Credit]
    tasks: dict[str, TaskInfo]
    models: dict[str, ModelInfo]
    pending: dict[str, list[str]] = {}


@dataclass(frozen=True)
class FoldScores:
    """Some models' scores on some tasks.

    ``folds`` has ``COLUMNS``, and a row for each fold in which a model predicted something. Of the
    fold's ``rows``, the model predicted ``predicted`` itself. Its scores are over all of them, with
    the yardstick's predictions on the rest. ``fit_s`` and ``predict_s`` are blank where they were
    not recorded, and ``interval_coverage`` for a model with no intervals.
    """

    index: ScoresIndex
    folds: pd.DataFrame

    def on_tasks(self, names: Collection[str]) -> "FoldScores":
        """Keep only these tasks."""
        tasks = {name: task for name, task in self.index.tasks.items() if name in names}
        folds = self.folds[self.folds["task"].isin(tasks)]
        return FoldScores(self.index.model_copy(update={"tasks": tasks}), folds)

    def of_models(self, names: Collection[str]) -> "FoldScores":
        """Keep only these models."""
        models = {name: info for name, info in self.index.models.items() if name in names}
        folds = self.folds[self.folds["model"].isin(models)]
        return FoldScores(self.index.model_copy(update={"models": models}), folds)

    def finished(self) -> "FoldScores":
        """Keep only the tasks on which none of these models is still to be fitted."""
        index = self.index
        return self.on_tasks(
            [
                task
                for task in index.tasks
                if index.models.keys().isdisjoint(index.pending.get(task, ()))
            ]
        )

    def renamed(self, new_names: Mapping[str, str]) -> "FoldScores":
        """Give some of the models new names."""
        models = {new_names.get(name, name): info for name, info in self.index.models.items()}
        folds = self.folds.assign(model=self.folds["model"].replace(dict(new_names)))
        return FoldScores(self.index.model_copy(update={"models": models}), folds)

    def marked_seen(self, names: Collection[str], datasets: Collection[str]) -> "FoldScores":
        """Record that these models were designed on these datasets."""
        models = dict(self.index.models)
        for name in names:
            seen = tuple(sorted({*models[name].seen, *datasets}))
            models[name] = models[name].model_copy(update={"seen": seen})
        return FoldScores(self.index.model_copy(update={"models": models}), self.folds)

    def joined_by(self, other: "FoldScores", label: str) -> "FoldScores":
        """Add another set's models, keeping the tasks that are the same in both.

        ``other`` wins a shared name, and ``label`` names it in messages.
        """
        if other.index.yardstick != self.index.yardstick:
            other._warn_of_stand_ins(label)
        check_comparable(other.index.tasks, self.index.tasks, label)
        differing = differences(other.index.tasks, self.index.tasks)
        for task, difference in differing.items():
            listener().say(
                f"{task} is skipped, for every model. In {label} it is not the task that the other "
                f"models were scored on: {difference}.",
                "warning",
            )
        kept = self.folds[~self.folds["model"].isin(other.index.models)]
        folds = pd.concat([kept, other.folds], ignore_index=True)
        index = self.index.model_copy(update={"models": self.index.models | other.index.models})
        return FoldScores(index, folds).on_tasks(other.index.tasks.keys() - differing.keys())

    def _warn_of_stand_ins(self, label: str) -> None:
        """Name the tasks in which an earlier yardstick predicted the rows that a model declined."""
        totals = self.folds.groupby(["task", "model"])[["rows", "predicted"]].sum()
        coverage = totals["predicted"] / totals["rows"]
        mixed = coverage[(coverage >= ENOUGH_COVERAGE) & (coverage < 1)]
        if len(mixed):
            listener().say(
                f"In {label}, {self.index.yardstick} stands in for up to {1 - mixed.min():.0%} of "
                f"the rows of {listing(mixed.index.unique('task'), 4)}, since it was the yardstick "
                "then. Benchmark its models again to use today's yardstick there.",
                "warning",
            )


def no_folds() -> pd.DataFrame:
    """Return a ``FoldScores.folds`` with no row."""
    return pd.DataFrame(columns=COLUMNS).astype(DTYPES)


def write_scores(scores: FoldScores, folder: Path | None = None) -> None:
    """Write ``scores.csv`` and ``scores.json``. By default they replace the stored ones."""
    folder = folder or STORED
    write_csv(scores.folds[COLUMNS], folder / SCORES_FILE)
    content = scores.index.model_dump(mode="json") | {"format": FORMAT}
    write_json(content | {_HASH_KEY: _hash_of(content, scores.folds)}, folder / INDEX_FILE)


def has_scores(folder: Path | None = None) -> bool:
    """Return whether a folder holds scores. By default, the folder of the stored ones."""
    return ((folder or STORED) / INDEX_FILE).is_file()


def read_scores(folder: Path | None = None) -> FoldScores:
    """Read the scores in a benchmark's folder. By default, the built-in models' stored ones."""
    folder = folder or STORED
    path = folder / INDEX_FILE
    if not has_scores(folder):
        raise InputError(
            f"{folder}: has no {INDEX_FILE}. Give a folder in which `evalkit benchmark` has "
            "fitted a model."
        )
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"{path}: was written by a newer evalkit. Upgrade evalkit to read it.")
        stated_hash = content.pop(_HASH_KEY)
        folds = read_csv(folder / SCORES_FILE, ["model", "task", "fold"])
        folds = folds.reindex(columns=COLUMNS).astype(DTYPES)
        if content["format"] == 1:
            is_whole = stated_hash == format_1.scores_hash(folds)
            content = format_1.migrated_index(content)
        else:
            is_whole = stated_hash == _hash_of(content, folds)
        index = ScoresIndex.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise InputError(
            f"{folder}: {INDEX_FILE} or {SCORES_FILE} is missing, damaged or edited. "
            "Copy both again, or run the benchmark again."
        )
    return FoldScores(index, folds)


def _hash_of(content: dict[str, Any], folds: pd.DataFrame) -> str:
    """Hash both files' values and not their bytes, since git may change the line endings."""
    return digest(content, folds[COLUMNS].astype(DTYPES).to_dict("list"))
