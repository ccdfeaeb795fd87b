"""The leaderboard's arithmetic: skill and win rate of models and families, across tasks.

Every mean across tasks is taken within each dataset first, so that each dataset weighs the same.
Intervals resample datasets, since the tasks of one dataset share their rows.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evalkit.benchmark.contestants import BASELINE
from evalkit.benchmark.fold_scores import ERRORS, FOLD, SCORE_COLUMNS, FoldScores
from evalkit.report.benchmark.view import ALL, DEVELOPMENT, ENOUGH_COVERAGE, SEALED
from evalkit.results.statistics import bootstrap_intervals

_SMALLEST_ERROR = 1e-6  # in percent. An exact model's error of zero has no logarithm

FAMILIES = ("analytical", "learned", "hybrid")
_OF_TASK = ["dataset", "sealed", "track", "task"]
_PAIR_COLUMNS = ["error_ratio", "error_ratio_low", "error_ratio_high", "win_rate", "tasks"]
_FAMILY_COLUMNS = ["track", "family", "skill", "skill_low", "skill_high", "tasks", "models"]
_MODEL_COLUMNS = [
    *("track", "model", "family", "skill", "skill_low", "skill_high"),
    *("win_rate", "mape", "log_error", "tasks"),
    *("win_rate_low", "win_rate_high", "coverage", "seen"),
]


def task_scores(fold_scores: FoldScores) -> pd.DataFrame:
    """Return a row for each task and model, with its scores as means over folds.

    A fold that a model declined or failed has the baseline's scores. ``coverage`` is the share of
    the rows that the model predicted itself, and ``relative_error`` its log error over the
    baseline's.
    """
    index = fold_scores.index
    of_baseline = fold_scores.folds[fold_scores.folds["model"] == BASELINE]
    stand_ins = of_baseline.assign(predicted=0)
    candidates = [fold_scores.folds, *(stand_ins.assign(model=model) for model in index.models)]
    folds = pd.concat(candidates).drop_duplicates(["model", *FOLD])

    groups = folds.groupby(["task", "model"])
    scores = groups[SCORE_COLUMNS].mean()
    scores[ERRORS] = scores[ERRORS].clip(lower=_SMALLEST_ERROR)
    scores["coverage"] = groups["predicted"].sum() / groups["rows"].sum()
    baseline_error = scores["log_error"].xs(BASELINE, level="model")
    scores["relative_error"] = scores["log_error"].div(baseline_error, level="task")

    labels = pd.DataFrame(
        {
            "task": name,
            "track": task.track,
            "dataset": task.dataset,
            "sealed": task.sealed,
            "model": model,
            "family": info.family,
            "seen": task.dataset in info.seen,
        }
        for name, task in index.tasks.items()
        for model, info in index.models.items()
    )
    return labels.join(scores, on=["task", "model"])


def _did_task(scores: pd.DataFrame) -> pd.Series:
    """Return whether each model predicted enough of a task's rows for the score to be its own."""
    return scores["coverage"] >= ENOUGH_COVERAGE


def _by_track(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the scores on all the tasks, and then on each track's, each with its name."""
    yield ALL, scores
    for track, of_track in scores.groupby("track", sort=False):
        yield str(track), of_track


def by_datasets(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the scores on all the datasets, then on the development and the sealed ones apart."""
    yield ALL, scores
    if scores["sealed"].nunique() > 1:
        yield DEVELOPMENT, scores[~scores["sealed"]]
        yield SEALED, scores[scores["sealed"]]


def _mean_of_datasets(values: pd.DataFrame) -> pd.DataFrame:
    """Return each column's ``mean`` over datasets, with its 95% interval, ``low`` to ``high``.

    ``values`` has a row for each dataset and task. NaN is left out.
    """
    of_each = values.groupby(level="dataset").mean()
    low, high = bootstrap_intervals(of_each.to_numpy(float))
    return pd.DataFrame({"mean": of_each.mean(), "low": low, "high": high})


def _pivot(scores: pd.DataFrame, value: str, of: str = "model") -> pd.DataFrame:
    """Pivot one score to a row for each dataset and task, and a column for each model or family."""
    return scores.pivot(index=["dataset", "task"], columns=of, values=value)


def _skill_of(relative_errors: pd.DataFrame) -> pd.DataFrame:
    """Return one minus the geometric mean of each column, with its interval."""
    ratio = np.exp(_mean_of_datasets(np.log(relative_errors)))
    return pd.DataFrame(
        {"skill": 1 - ratio["mean"], "skill_low": 1 - ratio["high"], "skill_high": 1 - ratio["low"]}
    )


def model_board(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each track and model, best first, from the table of ``task_scores``."""
    boards = [_ranked(of_track).assign(track=track) for track, of_track in _by_track(scores)]
    return pd.concat(boards, ignore_index=True)[_MODEL_COLUMNS]


def _ranked(scores: pd.DataFrame) -> pd.DataFrame:
    board = _skill_of(_pivot(scores, "relative_error"))

    wins = _mean_of_datasets(_share_beaten(_pivot(scores, "log_error")))
    board["win_rate"] = wins["mean"]
    board["win_rate_low"] = wins["low"]
    board["win_rate_high"] = wins["high"]

    # Geometric, like the skill, so that the hardest dataset does not decide the figure.
    for error in ERRORS:
        board[error] = np.exp(_mean_of_datasets(np.log(_pivot(scores, error)))["mean"])

    by_model = scores.assign(whole=scores["coverage"] == 1).groupby("model")
    board["family"] = by_model["family"].first()
    board["tasks"] = by_model["whole"].sum()
    board["coverage"] = _mean_of_datasets(_pivot(scores, "coverage"))["mean"]
    board["seen"] = by_model["seen"].any()
    return board.reset_index().sort_values(["skill", "tasks"], ascending=False, kind="stable")


def _share_beaten(errors: pd.DataFrame) -> pd.DataFrame:
    """Return the share of other models with a higher error on each task. A tie counts half."""
    n_models = len(errors.columns)
    return (n_models - errors.rank(axis="columns")) / (n_models - 1)


def mean_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each model's ``mean_rank`` over the tasks, best first, for the rank diagram.

    Two models cannot be told apart if the interval of the difference of their ranks holds zero.
    ``close_to`` is the last model down the list such that no two, from this one to it, can be.
    """
    ranks = _pivot(scores, "log_error").rank(axis="columns")
    means = _mean_of_datasets(ranks)["mean"].sort_values(kind="stable")
    models = list(means.index)
    gaps = {model: _mean_of_datasets(ranks.sub(ranks[model], axis="index")) for model in models}
    is_apart = pd.DataFrame({model: gap["low"] > 0 for model, gap in gaps.items()})
    close_to = []
    for first in range(len(models)):
        run = models[first:]
        while is_apart.loc[run, run].any(axis=None):
            run.pop()
        close_to.append(run[-1])
    return pd.DataFrame({"model": models, "mean_rank": means.to_numpy(), "close_to": close_to})


def head_to_head(scores: pd.DataFrame, of: str = "model") -> pd.DataFrame:
    """Compare each ordered pair of models, or of families, on a track's tasks that both did.

    ``error_ratio`` is the geometric mean of the first's log error over the ``rival``'s, so the
    first is the better where it is under 1.
    """
    parts = []
    for track, of_track in _by_track(scores[_did_task(scores)]):
        log_errors = np.log(_pivot(of_track, "log_error", of))
        for name in log_errors.columns:
            against_each = _against(log_errors[name], log_errors.drop(columns=name))
            parts.append(against_each.assign(track=track, **{of: name}))
    columns = ["track", of, "rival", *_PAIR_COLUMNS]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def _against(own: pd.Series, rivals: pd.DataFrame) -> pd.DataFrame:
    log_ratios = rivals.rsub(own, axis="index").dropna(axis="columns", how="all")
    ratio = np.exp(_mean_of_datasets(log_ratios))
    wins = (1 - np.sign(log_ratios)) / 2  # 1 for a win, and a half for a tie
    comparison = {
        "error_ratio": ratio["mean"],
        "error_ratio_low": ratio["low"],
        "error_ratio_high": ratio["high"],
        "win_rate": wins.groupby(level="dataset").mean().mean(),
        "tasks": log_ratios.count(),
    }
    return pd.DataFrame(comparison).rename_axis("rival").reset_index()


def champions(scores: pd.DataFrame) -> pd.DataFrame:
    """Choose the model that represents each family on each task, and return its row of ``scores``.

    It is chosen by its skill on other datasets, so never with a look at the task itself. It must
    have done the task, or the family's score would be mostly the baseline's. Where no model can be
    chosen, the family has no row.
    """
    members = scores[_did_task(scores) & scores["family"].isin(FAMILIES)]
    by_task = members.pivot(index=_OF_TASK, columns="model", values="relative_error")
    log_ratios = pd.DataFrame(np.log(by_task))
    chosen = []
    for _, candidates in members.groupby(["task", "family"], sort=False):
        best = _best_elsewhere(candidates, log_ratios)
        chosen += candidates.index[candidates["model"] == best].tolist()
    return scores.loc[chosen]


def _best_elsewhere(candidates: pd.DataFrame, log_ratios: pd.DataFrame) -> str | None:
    """Return the candidate with the most skill on other datasets, or None if none has a score."""
    task = candidates.iloc[0]
    if len(candidates) == 1:
        return str(task["model"])
    records = log_ratios[sorted(candidates["model"])]
    level = records.index.get_level_values
    is_scored = records.notna().to_numpy().any(axis=1)
    # Tasks of one dataset share their rows, and sealed data decide nothing.
    elsewhere = is_scored & (level("dataset") != task["dataset"]) & ~level("sealed").to_numpy(bool)
    in_track = elsewhere & (level("track") == task["track"])
    # A spec of one's own may have a single dataset, which leaves only its other tasks.
    other_tasks = is_scored & (level("task") != task["task"])
    for evidence in (in_track, elsewhere, other_tasks):
        if evidence.any():
            return str(records[evidence].groupby(level="dataset").mean().mean().idxmin())
    return None


def family_board(scores: pd.DataFrame, chosen: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each track and family, with the skill of its ``champions`` there.

    Like a model, a family takes the baseline's score on a task that it did not do.
    """
    boards = []
    for track, of_track in _by_track(scores):
        of_champions = chosen[chosen["task"].isin(of_track["task"])]
        if of_champions.empty:
            continue
        every_task = _pivot(of_track, "relative_error").index
        relative = _pivot(of_champions, "relative_error", "family").reindex(every_task).fillna(1)
        board = _skill_of(relative)
        by_family = of_champions.groupby("family")["model"]
        board["tasks"] = by_family.size()
        board["models"] = by_family.agg(lambda models: ", ".join(models.value_counts().index))
        in_order = [family for family in FAMILIES if family in board.index]
        boards.append(board.loc[in_order].reset_index().assign(track=track))
    if not boards:
        return pd.DataFrame(columns=_FAMILY_COLUMNS)
    return pd.concat(boards, ignore_index=True)[_FAMILY_COLUMNS]
