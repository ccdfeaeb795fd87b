"""A benchmark's leaderboard: every table that follows from the models' fold scores."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from evalkit.benchmark import skill
from evalkit.benchmark.contestants import COUNTERS, WORK
from evalkit.benchmark.fold_scores import FoldScores
from evalkit.report.benchmark.view import ALL, DEVELOPMENT, BenchmarkView, in_track

_FAMILY_COLUMNS = [
    *("datasets", "track", "family", "skill", "skill_low", "skill_high", "tasks", "models"),
    *("log_error", "mape", "seen"),
]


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
        return skill.task_scores(self.scores)

    @cached_property
    def by_gpu(self) -> pd.DataFrame:
        """A row for each task, held-out GPU and model."""
        return skill.gpu_scores(self.scores)

    @cached_property
    def by_datasets(self) -> pd.DataFrame:
        """A row for each group of datasets, track and model."""
        return self._for_each_group(skill.model_board)

    @cached_property
    def overall(self) -> pd.DataFrame:
        """A row for each track and model, over all the datasets."""
        return _of_all_datasets(self.by_datasets)

    @cached_property
    def by_inputs(self) -> pd.DataFrame:
        """A row for each kind of ``inputs``, track and model, over the tasks that offer them."""
        boards = []
        for inputs, offering in self._offering.items():
            board = skill.model_board(self.tasks[self.tasks["task"].isin(offering)])
            boards.append(board.assign(inputs=inputs))
        if not boards:
            return pd.DataFrame(columns=[*skill.MODEL_COLUMNS, "inputs"])
        return pd.concat(boards, ignore_index=True)

    @cached_property
    def families(self) -> pd.DataFrame:
        """A row for each group of datasets, track and family, which is that of one named model.

        The model is chosen on the development datasets, so that sealed data decide nothing.
        """
        boards = self.by_datasets
        has_groups = boards["datasets"].nunique() > 1
        chosen = skill.representatives(
            boards[boards["datasets"] == (DEVELOPMENT if has_groups else ALL)]
        )
        rows = boards.drop(columns="family").merge(chosen, on=["track", "model"])
        places = rows.groupby(["datasets", "track"], sort=False).ngroup()
        rows = rows.assign(place=places).sort_values(["place", "family"])
        return rows[rows["tasks"] > 0].rename(columns={"model": "models"})[_FAMILY_COLUMNS]

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each track and pair of models, on the tasks that both did."""
        return _of_all_datasets(self._pairs_by_datasets)

    @cached_property
    def view(self) -> BenchmarkView:
        """Everything that the terminal and the report show."""
        index = self.scores.index
        overall = self.overall[self.overall["track"] == ALL]
        ranked = overall.loc[overall["rank"].notna(), "model"]
        of_ranked = in_track(self.tasks[self.tasks["model"].isin(ranked)], ALL)
        # A model that did few tasks would leave few on which all were timed.
        representatives = self.families.loc[self.families["track"] == ALL, "models"]
        timed = self.tasks[self.tasks["model"].isin([*ranked, *representatives, *self.own])]
        return BenchmarkView(
            name=index.name,
            description=index.description,
            yardstick=index.yardstick,
            own=self.own,
            boards=self.by_datasets,
            by_inputs=self.by_inputs,
            families=self.families,
            tasks=self.tasks,
            by_gpu=self.by_gpu,
            ranks=skill.mean_ranks(of_ranked),
            pairs=self._pairs_by_datasets,
            costs=skill.costs(in_track(timed, ALL)).to_dict(),
            models={name: info.model_dump() for name, info in index.models.items()},
            datasets={task.dataset: task.about for task in index.tasks.values()},
            offering=self._offering,
            sizes={
                name: (task.fingerprint.n_rows, task.fingerprint.n_folds)
                for name, task in index.tasks.items()
            },
            spec=index.spec,
            credits=[asdict(credit) for credit in index.credits],
            versions=index.versions,
        )

    @cached_property
    def _offering(self) -> dict[str, list[str]]:
        """The tasks that offer each kind of inputs, if any do."""
        tasks = self.scores.index.tasks
        offering = {
            inputs: [name for name, task in tasks.items() if inputs in task.offers]
            for inputs in (WORK, COUNTERS)
        }
        return {inputs: names for inputs, names in offering.items() if names}

    @cached_property
    def _pairs_by_datasets(self) -> pd.DataFrame:
        return self._for_each_group(skill.head_to_head)

    def _for_each_group(self, table_of: Callable[[pd.DataFrame], pd.DataFrame]) -> pd.DataFrame:
        tables = {group: table_of(tasks) for group, tasks in skill.by_datasets(self.tasks)}
        return pd.concat(tables, names=["datasets"]).reset_index("datasets").reset_index(drop=True)


def _of_all_datasets(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["datasets"] == ALL].drop(columns="datasets")
