"""The tables of scores that a benchmark's report is made from."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

ALL = "all"  # the name of the union of all tracks, and of all datasets
DEVELOPMENT = "development"
SEALED = "sealed"
SEEN = "*"  # marks a score on a dataset that the model was designed on
# The share of a task's rows that a model must predict to be compared there, or to stand for its
# family. It is under 1 since a few workloads ran on one GPU alone, and so have no reference run.
ENOUGH_COVERAGE = 0.9


@dataclass(frozen=True, kw_only=True)
class Boards:
    """A benchmark's leaderboards: all that the terminal shows. They hold no measured time.

    Attributes
    ----------
    own
        The user's models, which are shown in bold.
    boards, families
        A row for each group of ``datasets``, ``track``, and model or family.
    tasks
        A row for each task and model.
    """

    baseline: str
    own: tuple[str, ...]
    boards: pd.DataFrame
    families: pd.DataFrame
    tasks: pd.DataFrame

    @property
    def tracks(self) -> list[str]:
        """The tracks to show: ``all``, and then each track if there are several."""
        tracks = list(self.tasks["track"].unique())
        return [ALL, *tracks] if len(tracks) > 1 else [ALL]

    @property
    def groups(self) -> list[str]:
        """The groups of datasets: ``all``, and then development and sealed if there are both."""
        return list(self.boards["datasets"].unique())

    def board(self, track: str = ALL, datasets: str = ALL) -> pd.DataFrame:
        """Return one leaderboard, best first, with each model's ``rank``. Ties share a rank."""
        boards = self.boards
        lines = boards[(boards["track"] == track) & (boards["datasets"] == datasets)]
        ranks = lines["skill"].rank(ascending=False, method="min").astype(int)
        return lines.assign(rank=ranks).reset_index(drop=True)

    def tasks_in(self, track: str = ALL) -> pd.DataFrame:
        """Return the ``task``, ``track``, ``dataset`` and ``sealed`` of each task in a track."""
        tasks = self.tasks.drop_duplicates("task")[["task", "track", "dataset", "sealed"]]
        return tasks if track == ALL else tasks[tasks["track"] == track]


@dataclass(frozen=True, kw_only=True)
class BenchmarkView(Boards):
    """The leaderboards, and the slower comparisons that only the page shows.

    Attributes
    ----------
    ranks
        Each model's mean rank, best first.
    pairs
        A row for each track and pair of models.
    family_pairs
        A row for each group of ``datasets``, ``track`` and pair of families.
    models
        Each model's ``family``, ``summary`` and ``bibtex``.
    sizes
        Each task's numbers of rows and of folds.
    spec
        The tasks, as YAML.
    """

    name: str
    description: str
    ranks: pd.DataFrame
    pairs: pd.DataFrame
    family_pairs: pd.DataFrame
    models: dict[str, dict[str, Any]]
    sizes: dict[str, tuple[int, int]]
    spec: str
    credits: list[dict[str, Any]]
    versions: dict[str, str]
