"""The leaderboard's arithmetic, on small tables whose answers can be worked by hand."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from evalkit.benchmark.contestants import BASELINE
from evalkit.benchmark.fold_scores import FoldScores, ModelInfo, ScoresIndex
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.benchmark.skill import mean_ranks
from evalkit.benchmark.tasks import Fingerprint, TaskInfo
from evalkit.report.benchmark.findings import answer

FINGERPRINT = Fingerprint(
    n_rows=10, rows="", times="", columns={}, n_folds=1, folds="", counters="none"
)


def leaderboard_of(errors, families=None, sealed=(), predicted=None):
    """``errors`` has each model's log error on each ``dataset/track`` that it did.

    ``predicted`` has how many of a task's ten rows a model did, where that is not all.
    """
    tasks = {
        name: TaskInfo(
            dataset=name.split("/")[0],
            track=name.split("/")[1],
            sealed=name.split("/")[0] in sealed,
            fingerprint=FINGERPRINT,
        )
        for name in errors[BASELINE]
    }
    index = ScoresIndex(
        name="test",
        description="",
        spec="",
        has_own_tasks=True,
        versions={},
        credits=[],
        tasks=tasks,
        models={name: ModelInfo(family=(families or {}).get(name, "learned")) for name in errors},
    )
    same = {"seed": 0, "fold": "one", "rows": 10, "bias": 1.0}
    folds = pd.DataFrame(
        {"model": model, "task": task, "log_error": error, "mape": 2 * error} | same
        for model, by_task in errors.items()
        for task, error in by_task.items()
    )
    folds["predicted"] = folds["model"].map(lambda model: (predicted or {}).get(model, 10))
    return Leaderboard(FoldScores(index, folds))


def line_of(table, **values):
    for column, value in values.items():
        table = table[table[column] == value]
    (line,) = table.to_dict("records")
    return line


TWO_DATASETS = {
    BASELINE: {"a/gpu": 40.0, "a/kernel": 80.0, "b/gpu": 10.0},
    "good": {"a/gpu": 20.0, "a/kernel": 10.0, "b/gpu": 10.0},
    "picky": {"a/gpu": 10.0},
}


def test_skill_weighs_each_dataset_the_same():
    good = line_of(leaderboard_of(TWO_DATASETS).overall, track="all", model="good")
    # On a the ratios are 1/2 and 1/8, whose geometric mean is 1/4. On b the ratio is 1.
    assert good["skill"] == pytest.approx(1 - math.sqrt(1 / 4 * 1))
    assert good["log_error"] == pytest.approx(math.sqrt(math.sqrt(20 * 10) * 10))
    assert good["mape"] == pytest.approx(2 * good["log_error"])
    # A quarter of the resamples draw a twice, and a quarter b twice.
    assert (good["skill_low"], good["skill_high"]) == pytest.approx((0, 3 / 4))


def test_win_rate_counts_a_tie_as_half():
    good = line_of(leaderboard_of(TWO_DATASETS).overall, track="all", model="good")
    # It beats one of two on a/gpu and both on a/kernel, and ties both on b.
    assert good["win_rate"] == pytest.approx(((1 / 2 + 1) / 2 + 1 / 2) / 2)
    assert (good["win_rate_low"], good["win_rate_high"]) == pytest.approx((1 / 2, 3 / 4))


def test_a_declined_task_has_the_baselines_score():
    board = leaderboard_of(TWO_DATASETS).overall
    picky = line_of(board, track="all", model="picky")
    assert picky["skill"] == pytest.approx(1 - (1 / 4) ** (1 / 4))
    assert picky["tasks"] == 1
    assert line_of(board, track="kernel", model="picky")["skill"] == 0


def test_two_models_are_compared_on_the_tasks_that_both_did():
    pair = line_of(leaderboard_of(TWO_DATASETS).pairs, track="all", model="good", rival="picky")
    assert (pair["error_ratio"], pair["win_rate"], pair["tasks"]) == pytest.approx((2, 0, 1))


def test_the_interval_is_that_of_every_possible_resample():
    ratios = [0.3, 0.45, 0.7, 0.8, 1.1, 1.6]
    mine = {f"{at}/gpu": 10 * ratio for at, ratio in enumerate(ratios)}
    board = leaderboard_of({BASELINE: dict.fromkeys(mine, 10.0), "mine": mine}).overall
    skills = [1 - math.prod(drawn) ** (1 / 6) for drawn in itertools.product(ratios, repeat=6)]
    line = line_of(board, track="all", model="mine")
    exact = np.quantile(skills, [0.025, 0.975])
    assert [line["skill_low"], line["skill_high"]] == pytest.approx(exact, abs=0.03)


def test_development_and_sealed_datasets_are_ranked_apart():
    boards = leaderboard_of(TWO_DATASETS, sealed=["b"]).by_datasets
    skills = [
        line_of(boards, datasets=group, track="all", model="good")["skill"]
        for group in ("development", "sealed")
    ]
    assert skills == pytest.approx([3 / 4, 0])


def test_a_familys_best_is_chosen_on_other_development_datasets():
    errors = {
        BASELINE: {"a/gpu": 10.0, "b/gpu": 10.0, "s/gpu": 10.0},
        "first": {"a/gpu": 1.0, "b/gpu": 20.0, "s/gpu": 80.0},
        "second": {"a/gpu": 40.0, "b/gpu": 2.5, "s/gpu": 0.01},
    }
    families = {"first": "analytical", "second": "analytical"}
    board = leaderboard_of(errors, families, sealed=["s"]).families
    line = line_of(board, datasets="all", track="all", family="analytical")
    # b picks second for a, a picks first for b, and together they pick first for s.
    assert line["skill"] == pytest.approx(1 - (4 * 2 * 8) ** (1 / 3))


@pytest.mark.parametrize(("rows", "tasks"), [(9, [3]), (8, [])])
def test_a_model_that_declines_a_few_rows_still_stands_for_its_family(rows, tasks):
    leaderboard = leaderboard_of(TWO_DATASETS, {"good": "analytical"}, predicted={"good": rows})
    board = leaderboard.families.query("datasets == 'all' and track == 'all'")
    assert board.query("family == 'analytical'")["tasks"].tolist() == tasks
    assert line_of(leaderboard.overall, track="all", model="good")["tasks"] == 0


def test_the_answer_names_a_winner_only_where_every_resample_agrees():
    tasks = [f"{dataset}/{track}" for track in ("gpu", "kernel", "size") for dataset in "abc"]
    mine = dict(zip(tasks, [5.0, 5.0, 5.0, 20.0, 20.0, 20.0, 5.0, 10.0, 20.0], strict=True))
    errors = {BASELINE: dict.fromkeys(tasks, 10.0), "mine": mine}
    assert answer(leaderboard_of(errors, {"mine": "analytical"}).view).endswith(
        "analytical is clearly better in gpu; learned is clearly better in kernel; "
        "neither is proven better in size."
    )


def test_only_models_that_cannot_be_told_apart_are_joined():
    tasks = [f"{at}/gpu" for at in range(6)]
    errors = {
        BASELINE: dict.fromkeys(tasks, 10.0),
        "even": dict(zip(tasks, [9.0, 11.0, 9.0, 11.0, 9.0, 9.0], strict=True)),
        "best": dict.fromkeys(tasks, 1.0),
    }
    ranks = mean_ranks(leaderboard_of(errors).tasks)
    assert list(ranks["model"]) == ["best", "even", BASELINE]
    assert list(ranks["mean_rank"]) == pytest.approx([1, 14 / 6, 16 / 6])
    assert list(ranks["close_to"]) == ["best", BASELINE, BASELINE]
