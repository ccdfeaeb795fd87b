"""A score sheet: models' scores on each fold of some tasks. It holds no measured time.

The built-in models' sheet ships in ``stored/``. A benchmark writes one of the same form for the
models that it fitted, and any two can be ranked together if their tasks' fingerprints agree.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from evalkit._support.errors import InputError, listing
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest
from evalkit._support.text import read_csv, write_csv
from evalkit.benchmark.fingerprint import Fingerprint
from evalkit.data.table import Credit

FORMAT = 1
BASELINE = "random-forest"
STORED = Path(__file__).parent / "stored"
INDEX_FILE = "scores.json"
SCORES_FILE = "scores.csv"

FOLD = ["task", "seed", "fold"]
ERRORS = ["log_error", "mape"]
SCORE_COLUMNS = [*ERRORS, "bias"]
COLUMNS = ["model", *FOLD, "rows", "predicted", *SCORE_COLUMNS]
DTYPES = (
    dict.fromkeys(["model", "task", "fold"], "str")
    | dict.fromkeys(["seed", "rows", "predicted"], "int64")
    | dict.fromkeys(SCORE_COLUMNS, "float64")
)


class TaskInfo(BaseModel, frozen=True):
    """A task: a sample of a dataset, and a protocol."""

    track: str
    dataset: str
    sealed: bool
    fingerprint: Fingerprint


class ModelInfo(BaseModel, frozen=True):
    """A model's family, and the datasets that it was designed, tuned or pretrained on."""

    family: str
    summary: str = ""
    seen: tuple[str, ...] = ()
    bibtex: str = ""


class SheetIndex(BaseModel, frozen=True):
    """What the scores are of.

    Attributes
    ----------
    name, description, spec
        Of the spec that has the tasks. ``spec`` is its YAML, without the models.
    has_own_tasks
        Whether that is a user's spec, and not the shipped one.
    versions
        Of evalkit and the libraries.
    """

    format: int = FORMAT
    name: str
    description: str
    spec: str
    has_own_tasks: bool
    versions: dict[str, str]
    credits: list[Credit]
    tasks: dict[str, TaskInfo]
    models: dict[str, ModelInfo]


@dataclass(frozen=True)
class ScoreSheet:
    """``folds`` has ``COLUMNS``, and a row for each fold in which a model predicted something.

    ``predicted`` counts the ``rows`` that the model did itself. The scores are over all of them,
    with the baseline's predictions on the rest.
    """

    index: SheetIndex
    folds: pd.DataFrame

    def on_tasks(self, names: Collection[str]) -> "ScoreSheet":
        """The part of the sheet that is about these tasks."""
        tasks = {name: task for name, task in self.index.tasks.items() if name in names}
        folds = self.folds[self.folds["task"].isin(tasks)]
        return ScoreSheet(self.index.model_copy(update={"tasks": tasks}), folds)

    def of_models(self, names: Collection[str]) -> "ScoreSheet":
        """The part of the sheet that is about these models."""
        models = {name: info for name, info in self.index.models.items() if name in names}
        folds = self.folds[self.folds["model"].isin(models)]
        return ScoreSheet(self.index.model_copy(update={"models": models}), folds)

    def renamed(self, new_names: Mapping[str, str]) -> "ScoreSheet":
        """The same sheet, with other names for some of its models."""
        models = {new_names.get(name, name): info for name, info in self.index.models.items()}
        folds = self.folds.assign(model=self.folds["model"].replace(dict(new_names)))
        return ScoreSheet(self.index.model_copy(update={"models": models}), folds)

    def joined_by(self, other: "ScoreSheet", label: str) -> "ScoreSheet":
        """Both sheets' models, on the tasks that are the same in both.

        ``other`` wins a shared name, and ``label`` names it in messages.
        """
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
        return ScoreSheet(index, folds).on_tasks(other.index.tasks.keys() - differing.keys())


def check_comparable(these: dict[str, TaskInfo], those: dict[str, TaskInfo], label: str) -> None:
    """Refuse these tasks, of the sheet ``label``, unless one is the same among those."""
    if these.keys().isdisjoint(those):
        raise InputError(
            f"{label}: has no task in common with the other models: its tasks are "
            f"{listing(these, 3)}. Benchmark its models on the same tasks."
        )
    differing = differences(these, those)
    if differing.keys() == these.keys() & those.keys():
        task, difference = next(iter(differing.items()))
        raise InputError(
            f"{label}: its {task} is not the task that the other models were scored on: "
            f"{difference}. Benchmark its models again."
        )


def differences(these: dict[str, TaskInfo], those: dict[str, TaskInfo]) -> dict[str, str]:
    """How each of these tasks differs from the one of the same name among those, if it does."""
    found = {
        name: task.fingerprint.difference_from(those[name].fingerprint)
        for name, task in these.items()
        if name in those
    }
    return {name: difference for name, difference in found.items() if difference}


def write_sheet(sheet: ScoreSheet, folder: Path | None = None) -> None:
    """Write the sheet's two files. By default, in the place of the stored ones."""
    folder = folder or STORED
    write_csv(sheet.folds[COLUMNS], folder / SCORES_FILE)
    index = sheet.index.model_dump(mode="json") | {"scores_hash": _hash_of(sheet.folds)}
    text = json.dumps(index, indent=1, ensure_ascii=False)
    (folder / INDEX_FILE).write_text(text + "\n", "utf-8")


def read_sheet(folder: Path | None = None) -> ScoreSheet:
    """The sheet in a benchmark's folder. By default, the built-in models' stored one."""
    folder = folder or STORED
    path = folder / INDEX_FILE
    if not path.is_file():
        raise InputError(
            f"{folder}: has no {INDEX_FILE}. Give a folder in which `evalkit benchmark` has "
            "fitted a model."
        )
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise InputError(f"{path}: was written by a newer evalkit. Upgrade evalkit to read it.")
        index = SheetIndex.model_validate(content)
        folds = read_csv(folder / SCORES_FILE, ["model", "task", "fold"]).astype(DTYPES)
        is_whole = _hash_of(folds) == content["scores_hash"]
    except (OSError, ValueError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise InputError(
            f"{folder}: {INDEX_FILE} or {SCORES_FILE} is missing, damaged or edited. "
            "Copy both again, or run the benchmark again."
        )
    return ScoreSheet(index, folds)


def _hash_of(folds: pd.DataFrame) -> str:
    """A hash of the values and not the bytes, since git may change a file's line endings."""
    return digest(folds[COLUMNS].astype(DTYPES).to_dict("list"))
