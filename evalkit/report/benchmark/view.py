"""The tables of scores that a benchmark's report is made from."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from evalkit.spec.schema import ReportSpec

ALL = "all"  # the name of the union of the tracks, and of the datasets
DEVELOPMENT = "development"
SEALED = "sealed"
FEW_RUNS = "few-runs"
SEEN = "*"  # marks a score on a dataset that the model was designed on
# The share of a task's rows that a model must predict to have done it, and of a track's tasks that
# it must do to be ranked. It is under 1 since a few workloads ran on one GPU alone.
ENOUGH_COVERAGE = 0.9
FARTHEST_RATIO = 10  # a task's ratio of two errors is bounded by this, and by its inverse

FIGURES = ("families", "leaderboard", "cost", "ranks", "tasks")
METRICS = ("skill", "log_error", "mape")  # what the paper's table can show


def in_track(tasks: pd.DataFrame, track: str) -> pd.DataFrame:
    """Return a track's rows of a table of tasks.

    ``all`` leaves out the tasks that give timed runs on the target, unless there are no others.
    They ask another question, and have contestants of their own.
    """
    if track != ALL:
        return tasks[tasks["track"] == track]
    unaided = tasks[tasks["budget"] == 0]
    return unaided if len(unaided) else tasks


def family_label(family: str) -> str:
    """Return a family's name for readers, which differs from that of the model ``hybrid``."""
    return "combined" if family == "hybrid" else family


@dataclass(frozen=True, kw_only=True)
class BenchmarkView:
    """A benchmark's leaderboards and comparisons. They hold no measured time.

    Attributes
    ----------
    own
        The user's models, which are shown in bold.
    boards, families, pairs
        A row for each group of ``datasets``, ``track``, and model, family or pair of models.
    by_inputs
        A row for each kind of ``inputs``, ``track`` and model.
    tasks, by_gpu
        A row for each task and model, and for each task, held-out GPU and model.
    ranks
        Each ranked model's mean rank, best first.
    costs
        Some models' seconds to fit and predict a fold, on the same tasks.
    models
        Each model's ``family``, ``summary``, ``inputs`` and ``bibtex``.
    datasets
        Each dataset in one line.
    offering
        The tasks that offer each kind of ``inputs``.
    sizes
        Each task's numbers of rows and of folds.
    spec
        The tasks, as YAML.
    options
        The user's choice of models, figures, metric and labels. It changes no score or rank.
    """

    name: str
    description: str
    yardstick: str
    own: tuple[str, ...]
    boards: pd.DataFrame
    by_inputs: pd.DataFrame
    families: pd.DataFrame
    tasks: pd.DataFrame
    by_gpu: pd.DataFrame
    ranks: pd.DataFrame
    pairs: pd.DataFrame
    costs: dict[str, float]
    models: dict[str, dict[str, Any]]
    datasets: dict[str, str]
    offering: dict[str, list[str]]
    sizes: dict[str, tuple[int, int]]
    spec: str
    credits: list[dict[str, Any]]
    versions: dict[str, str]
    options: ReportSpec = field(default_factory=ReportSpec)

    @property
    def real_tracks(self) -> list[str]:
        """The tracks that have tasks, without ``all``."""
        return list(self.tasks["track"].unique())

    @property
    def tracks(self) -> list[str]:
        """The tracks to show: ``all`` if it joins several, and then each track."""
        joins_several = self.tasks_in(ALL)["track"].nunique() > 1
        return [ALL, *self.real_tracks] if joins_several else self.real_tracks

    @property
    def groups(self) -> list[str]:
        """The groups of datasets: ``all``, and then development and sealed if there are both."""
        return list(self.boards["datasets"].unique())

    @property
    def labels(self) -> dict[str, str]:
        """Each model's name for readers. One that a dataset shares is marked as the model's."""
        names = {name: f"{name} (model)" if name in self.datasets else name for name in self.models}
        return {name: self.options.labels.get(name, label) for name, label in names.items()}

    def headline_group(self, track: str = ALL) -> str:
        """Return the datasets that a track's verdict is from: the sealed ones, if it has any."""
        return SEALED if SEALED in self.groups and self.tasks_in(track)["sealed"].any() else ALL

    def board(self, track: str = ALL, datasets: str = ALL) -> pd.DataFrame:
        """Return one leaderboard: the ranked models, best first, and then the others."""
        boards = self.boards
        lines = boards[(boards["track"] == track) & (boards["datasets"] == datasets)]
        return lines.reset_index(drop=True)

    def shown(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep the rows of the chosen models. Of a leaderboard, drop others' with no score too."""
        if chosen := self.options.models:
            swept = table["model"].str.startswith(tuple(f"{name} (" for name in chosen))
            table = table[table["model"].isin(chosen) | swept]
        elif "rank" in table:
            table = table[(table["tasks"] > 0) | table["model"].isin(self.own)]
        return table.reset_index(drop=True)

    def pair(self, model: str, rival: str, track: str, datasets: str) -> pd.Series | None:
        """Return the comparison of two models, or None if they have no task in common."""
        pairs = self.pairs
        pairs = pairs[(pairs["model"] == model) & (pairs["rival"] == rival)]
        pairs = pairs[(pairs["track"] == track) & (pairs["datasets"] == datasets)]
        return pairs.iloc[0] if len(pairs) else None

    def representative(self, family: str, track: str) -> str | None:
        """Return the model that represents a family in a track, if any does."""
        rows = self.families
        models = rows.loc[(rows["family"] == family) & (rows["track"] == track), "models"]
        return str(models.iloc[0]) if len(models) else None

    def tasks_in(self, track: str = ALL, datasets: str = ALL) -> pd.DataFrame:
        """Return the ``task``, ``track``, ``dataset`` and ``sealed`` of each task in a track."""
        tasks = in_track(self.tasks.drop_duplicates("task"), track)
        if datasets != ALL:
            tasks = tasks[tasks["sealed"] == (datasets == SEALED)]
        return tasks[["task", "track", "dataset", "sealed"]]
