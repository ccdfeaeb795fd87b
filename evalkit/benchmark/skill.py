"""The leaderboard's arithmetic: skill and win rate of models and families, across tasks.

Every number is over the tasks that a model did. Every mean across tasks is taken within each
dataset first, so that each dataset weighs the same. Intervals and tests treat a dataset as one
observation, since its tasks share their rows.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from evalkit.benchmark.fold_scores import ERRORS, FOLD, SCORE_COLUMNS, SECONDS, FoldScores
from evalkit.data.datasets import dataset_names, get_dataset
from evalkit.report.benchmark.view import (
    ALL,
    DEVELOPMENT,
    ENOUGH_COVERAGE,
    FARTHEST_RATIO,
    SEALED,
    in_track,
)
from evalkit.results.statistics import ALPHA

_SMALLEST_ERROR = 1e-6  # in percent. An exact model's error of zero has no logarithm
_ROUNDING = 1e-9  # so that nine of ten counts as 90%
# The share of a track's development tasks that a model must do to represent its family. It is
# lower than for a rank, since no analytical model applies to every dataset.
_ENOUGH_TO_REPRESENT = 2 / 3
# The families that are compared, by the family that a model declares.
_COMPARED_AS = {
    "analytical": "analytical",
    "learned": "learned",
    "collaborative": "learned",
    "hybrid": "hybrid",
}

_PAIR_COLUMNS = [
    *("error_ratio", "error_ratio_low", "error_ratio_high", "win_rate", "tasks"),
    *("p_value", "n_datasets", "log_error", "rival_log_error"),
]
MODEL_COLUMNS = [
    *("track", "model", "family", "skill", "skill_low", "skill_high"),
    *("win_rate", "mape", "log_error", "tasks"),
    *("win_rate_low", "win_rate_high", "coverage", "seen", "rank"),
    *("interval_coverage", *SECONDS),
]


def task_scores(fold_scores: FoldScores) -> pd.DataFrame:
    """Return a row for each task and model, with its scores as means over folds.

    ``coverage`` is the share of the rows that the model predicted itself. If that is enough, it
    did the task, and the yardstick stands in for the other rows. Otherwise its scores are blank.
    ``relative_error`` is its log error over the yardstick's, within the bounds.
    """
    index = fold_scores.index
    of_yardstick = fold_scores.folds[fold_scores.folds["model"] == index.yardstick]
    stand_ins = of_yardstick.assign(predicted=0, **dict.fromkeys(SECONDS, np.nan))
    candidates = [fold_scores.folds, *(stand_ins.assign(model=model) for model in index.models)]
    folds = pd.concat(candidates).drop_duplicates(["model", *FOLD])

    groups = folds.groupby(["task", "model"])
    coverage = groups["predicted"].sum() / groups["rows"].sum()
    scores = groups[SCORE_COLUMNS].mean().where(_is_enough(coverage), axis="index")
    scores[ERRORS] = scores[ERRORS].clip(lower=_SMALLEST_ERROR)
    scores["coverage"] = coverage
    yardstick_error = scores["log_error"].xs(index.yardstick, level="model")
    scores["relative_error"] = _bounded(scores["log_error"].div(yardstick_error, level="task"))

    seen = {model: set(map(_source_of, info.seen)) for model, info in index.models.items()}
    sources = {task.dataset: _source_of(task.dataset) for task in index.tasks.values()}
    labels = pd.DataFrame(
        {
            "task": name,
            "track": task.track,
            "dataset": task.dataset,
            "sealed": task.sealed,
            "budget": task.budget,
            "model": model,
            "family": info.family,
            "seen": sources[task.dataset] in seen[model],
        }
        for name, task in index.tasks.items()
        for model, info in index.models.items()
    )
    return labels.join(scores, on=["task", "model"])


def gpu_scores(fold_scores: FoldScores) -> pd.DataFrame:
    """Return a row for each task, held-out GPU and model that predicted enough of its rows."""
    tasks = fold_scores.index.tasks
    held_out = pd.DataFrame(
        [
            (name, task.track, task.dataset, fold, gpu)
            for name, task in tasks.items()
            for fold, gpu in task.gpus.items()
        ],
        columns=["task", "track", "dataset", "fold", "gpu"],
        dtype="str",
    )
    keys = ["task", "track", "dataset", "gpu", "model"]
    folds = held_out.merge(fold_scores.folds, on=["task", "fold"])
    groups = folds.groupby(keys, sort=False)
    scores = groups[[*ERRORS, "bias"]].mean()
    scores["coverage"] = groups["predicted"].sum() / groups["rows"].sum()
    return scores[_is_enough(scores["coverage"])].reset_index()


def _source_of(dataset: str) -> str:
    return get_dataset(dataset).source if dataset in dataset_names() else dataset


def _is_enough(share: pd.Series) -> pd.Series:
    return share >= ENOUGH_COVERAGE - _ROUNDING


def _bounded(ratios: pd.Series) -> pd.Series:
    """Bound error ratios, so that no single task decides a mean."""
    return ratios.clip(1 / FARTHEST_RATIO, FARTHEST_RATIO)


def _by_track(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the scores of the track ``all``, and then each track's, with its name."""
    for track in [ALL, *scores["track"].unique()]:
        yield track, in_track(scores, track)


def by_datasets(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the scores on all the datasets, then on the development and the sealed ones apart."""
    yield ALL, scores
    if scores["sealed"].nunique() > 1:
        yield DEVELOPMENT, scores[~scores["sealed"]]
        yield SEALED, scores[scores["sealed"]]


def _mean_of_datasets(values: pd.DataFrame) -> pd.DataFrame:
    """Return each column's ``mean`` over ``n`` datasets, with Student's 95% interval and test.

    ``values`` has a row for each dataset and task. NaN is left out. The ``p_value`` is for a mean
    of zero. Unlike a bootstrap's, the interval is wide enough on as few as four datasets.
    """
    of_each = values.groupby(level="dataset").mean()
    n = of_each.count().to_numpy()
    mean = of_each.mean().to_numpy(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        standard_error = of_each.std().to_numpy(float) / np.sqrt(n)
        t = np.where(mean == 0, 0, np.abs(mean) / standard_error)
    degrees = np.where(n > 1, n - 1, np.nan)
    margin = stdtrit(degrees, 1 - ALPHA / 2) * standard_error
    columns = {"mean": mean, "low": mean - margin, "high": mean + margin, "n": n}
    return pd.DataFrame(columns | {"p_value": 2 * stdtr(degrees, -t)}, index=of_each.columns)


def _mean(values: pd.DataFrame) -> pd.Series:
    return values.groupby(level="dataset").mean().mean()


def _geometric_mean(values: pd.DataFrame) -> pd.Series:
    return pd.Series(np.exp(_mean(np.log(values))))


def _pivot(scores: pd.DataFrame, value: str) -> pd.DataFrame:
    """Pivot one score to a row for each dataset and task, and a column for each model."""
    return scores.pivot(index=["dataset", "task"], columns="model", values=value)


def _ratios_of(log_ratios: pd.DataFrame) -> pd.DataFrame:
    """Return what ``_mean_of_datasets`` does, with the mean and its interval as bounded ratios."""
    means = _mean_of_datasets(log_ratios)
    ends = {name: _bounded(np.exp(means[name])) for name in ("mean", "low", "high")}
    return means.assign(**ends)


def model_board(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each track and model, from the table of ``task_scores``.

    The ranked models come first, best first. The others follow, with a blank ``rank``.
    """
    boards = [_ranked(of_track).assign(track=track) for track, of_track in _by_track(scores)]
    return pd.concat(boards, ignore_index=True)[MODEL_COLUMNS]


def _ranked(scores: pd.DataFrame) -> pd.DataFrame:
    values = scores.pivot(
        index=["dataset", "task"],
        columns="model",
        values=["relative_error", "coverage", *SCORE_COLUMNS],
    )
    did_task = values["log_error"].notna()
    ratio = _ratios_of(np.log(values["relative_error"]))
    wins = _mean_of_datasets(_share_beaten(values["log_error"]))
    board = pd.DataFrame(
        {
            "family": scores.groupby("model")["family"].first(),
            "skill": 1 - ratio["mean"],
            "skill_low": 1 - ratio["high"],
            "skill_high": 1 - ratio["low"],
            "win_rate": wins["mean"],
            "win_rate_low": wins["low"].clip(lower=0),
            "win_rate_high": wins["high"].clip(upper=1),
            "tasks": did_task.sum(),
            "coverage": _mean(values["coverage"].where(did_task)),
            "interval_coverage": _mean(values["interval_coverage"]),
            "seen": (scores["seen"] & scores["log_error"].notna()).groupby(scores["model"]).any(),
            # Geometric, like the skill, so that the hardest dataset does not decide the figure.
            **{name: _geometric_mean(values[name]) for name in [*ERRORS, *SECONDS]},
        }
    )
    is_ranked = _is_enough(did_task.mean())
    ranks = board["skill"].where(is_ranked).rank(ascending=False, method="min")
    board["rank"] = ranks.astype("Int64")
    return (
        board.rename_axis("model")
        .reset_index()
        .sort_values(["rank", "skill"], ascending=[True, False], kind="stable")
    )


def _share_beaten(errors: pd.DataFrame) -> pd.DataFrame:
    """Return the share of the other models on each task with a higher error. A tie counts half."""
    n_models = errors.count(axis="columns")
    beaten = errors.rank(axis="columns").rsub(n_models, axis="index")
    return beaten.div(n_models - 1, axis="index")


def mean_ranks(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each model's ``mean_rank`` over the tasks, best first, for the rank diagram.

    Two models cannot be told apart if the interval of the difference of their ranks holds zero.
    ``close_to`` is the last model down the list such that no two, from this one to it, can be.
    """
    ranks = _pivot(scores, "log_error").rank(axis="columns")
    means = _mean(ranks).sort_values(kind="stable")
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


def head_to_head(scores: pd.DataFrame) -> pd.DataFrame:
    """Compare each ordered pair of models, on a track's tasks that both did.

    ``error_ratio`` is the geometric mean of the first's log error over the ``rival``'s, so the
    first is the better where it is under 1. ``p_value`` is from a paired t-test over datasets.
    """
    parts = []
    for track, of_track in _by_track(scores):
        errors = _pivot(of_track, "log_error").dropna(axis="columns", how="all")
        pairs = pd.MultiIndex.from_product([errors.columns] * 2, names=["model", "rival"])
        pairs = pairs[pairs.get_level_values("model") != pairs.get_level_values("rival")]
        if len(pairs):
            first, second = (
                errors[pairs.get_level_values(level)].set_axis(pairs, axis="columns")
                for level in pairs.names
            )
            parts.append(_compared(first, second).reset_index().assign(track=track))
    columns = ["track", "model", "rival", *_PAIR_COLUMNS]
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)


def _compared(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Compare two tables of errors column by column. Return the pairs with a task in common."""
    log_ratios = np.log((first / second).clip(1 / FARTHEST_RATIO, FARTHEST_RATIO))
    both_did = log_ratios.notna()
    ratio = _ratios_of(log_ratios)
    comparison = pd.DataFrame(
        {
            "error_ratio": ratio["mean"],
            "error_ratio_low": ratio["low"],
            "error_ratio_high": ratio["high"],
            "win_rate": _mean((1 - np.sign(log_ratios)) / 2),  # 1 for a win, and a half for a tie
            "tasks": both_did.sum(),
            "p_value": ratio["p_value"],
            "n_datasets": ratio["n"],
            "log_error": _geometric_mean(first.where(both_did)),
            "rival_log_error": _geometric_mean(second.where(both_did)),
        }
    )
    return comparison[comparison["tasks"] > 0]


def representatives(board: pd.DataFrame) -> pd.DataFrame:
    """Choose one model to represent each family in each track: the one with the most skill.

    ``board`` is the leaderboard to choose by. A model must have done most of the track's tasks,
    or else as many as any of its family. Returns the columns ``track``, ``family`` and ``model``.
    """
    board = board.assign(
        family=board["family"].map(_COMPARED_AS),
        # The yardstick does every task.
        enough=_ENOUGH_TO_REPRESENT * board.groupby("track")["tasks"].transform("max"),
    )
    members = board[board["family"].notna() & (board["tasks"] > 0)]
    most = members.groupby(["track", "family"])["tasks"].transform("max")
    candidates = members[members["tasks"] >= np.minimum(members["enough"], most) - _ROUNDING]
    best_first = candidates.sort_values("skill", ascending=False, kind="stable")
    chosen = best_first.drop_duplicates(["track", "family"]).sort_index()
    return chosen[["track", "family", "model"]]


def costs(scores: pd.DataFrame) -> pd.Series:
    """Return each model's seconds to fit and predict a fold, as a geometric mean over tasks.

    Only the tasks on which every one of these models was timed count, so that they are comparable.
    """
    timed = scores.assign(seconds=scores[SECONDS].sum(axis="columns", skipna=False))
    seconds = _pivot(timed, "seconds").dropna(axis="columns", how="all").dropna()
    return _geometric_mean(seconds).dropna()
