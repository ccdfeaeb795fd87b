"""A benchmark's leaderboard: every table that follows from the models' fold scores."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from evalkit.benchmark.contestants import BASELINE
from evalkit.benchmark.fold_scores import FoldScores
from evalkit.benchmark.skill import (
    by_datasets,
    champions,
    family_board,
    head_to_head,
    mean_ranks,
    model_board,
    task_scores,
)
from evalkit.report.benchmark.view import ALL, BenchmarkView, Boards


@dataclass(frozen=True)
class Leaderboard:
    """The models of ``scores``, ranked. ``own`` names the user's, which the report highlights.

    A table with the column ``datasets`` has its rows three times: for all the datasets, for the
    development ones and for the sealed ones.
    """

    scores: FoldScores
    own: tuple[str, ...] = ()

    @cached_property
    def tasks(self) -> pd.DataFrame:
        """A row for each task and model."""
        return task_scores(self.scores)

    @cached_property
    def by_datasets(self) -> pd.DataFrame:
        """A row for each group of datasets, track and model."""
        return self._for_each_group(model_board)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row for each track and model, over all the datasets."""
        board = self.by_datasets
        return board[board["datasets"] == ALL].drop(columns="datasets")

    @cached_property
    def families(self) -> pd.DataFrame:
        """A row for each group of datasets, track and family."""
        return self._for_each_group(lambda tasks: family_board(tasks, self._champions))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each track and pair of models, on the tasks that both did."""
        return head_to_head(self.tasks)

    @cached_property
    def family_pairs(self) -> pd.DataFrame:
        """A row for each group of datasets, track and pair of families."""
        chosen = self._champions
        return self._for_each_group(
            lambda tasks: head_to_head(chosen[chosen["task"].isin(tasks["task"])], "family")
        )

    @cached_property
    def boards(self) -> Boards:
        """The tables that the terminal shows."""
        return Boards(
            baseline=BASELINE,
            own=self.own,
            boards=self.by_datasets,
            families=self.families,
            tasks=self.tasks,
        )

    @cached_property
    def view(self) -> BenchmarkView:
        """Everything that the report shows."""
        index = self.scores.index
        return BenchmarkView(
            **vars(self.boards),
            name=index.name,
            description=index.description,
            ranks=mean_ranks(self.tasks),
            family_pairs=self.family_pairs,
            models={name: info.model_dump() for name, info in index.models.items()},
            sizes={
                name: (task.fingerprint.n_rows, task.fingerprint.n_folds)
                for name, task in index.tasks.items()
            },
            spec=index.spec,
            credits=[asdict(credit) for credit in index.credits],
            versions=index.versions,
            pairs=self.pairs,
        )

    @cached_property
    def _champions(self) -> pd.DataFrame:
        return champions(self.tasks)

    def _for_each_group(self, table_of: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        tables = {group: table_of(tasks) for group, tasks in by_datasets(self.tasks)}
        return pd.concat(tables, names=["datasets"]).reset_index("datasets").reset_index(drop=True)
