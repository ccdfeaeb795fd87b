"""The leaderboard's arithmetic, on small tables whose answers can be worked by hand."""

import math

import pandas as pd
import pytest
from scipy import stats

from evalkit.benchmark.contestants import YARDSTICK, ModelInfo
from evalkit.benchmark.fold_scores import COLUMNS, FoldScores, ScoresIndex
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
            budget=8 * name.endswith("few-runs"),
            offers=("counters",) if name.startswith("a/") else (),
            fingerprint=FINGERPRINT,
        )
        for name in errors[YARDSTICK]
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
    return Leaderboard(FoldScores(index, folds.reindex(columns=COLUMNS)))


def line_of(table, **values):
    for column, value in values.items():
        table = table[table[column] == value]
    (line,) = table.to_dict("records")
    return line


TWO_DATASETS = {
    YARDSTICK: {"a/gpu": 40.0, "a/kernel": 80.0, "b/gpu": 10.0},
    "good": {"a/gpu": 20.0, "a/kernel": 10.0, "b/gpu": 10.0},
    "picky": {"a/gpu": 10.0},
}


def test_skill_weighs_each_dataset_the_same():
    good = line_of(leaderboard_of(TWO_DATASETS).overall, track="all", model="good")
    # On a the ratios are 1/2 and 1/8, whose geometric mean is 1/4. On b the ratio is 1.
    assert good["skill"] == pytest.approx(1 - math.sqrt(1 / 4 * 1))
    assert good["log_error"] == pytest.approx(math.sqrt(math.sqrt(20 * 10) * 10))
    assert good["mape"] == pytest.approx(2 * good["log_error"])


def test_win_rate_counts_a_tie_as_half():
    good = line_of(leaderboard_of(TWO_DATASETS).overall, track="all", model="good")
    # It beats one of two on a/gpu, its only rival on a/kernel, and ties that one on b.
    assert good["win_rate"] == pytest.approx(((1 / 2 + 1) / 2 + 1 / 2) / 2)


def test_a_models_numbers_are_over_the_tasks_that_it_did():
    board = leaderboard_of(TWO_DATASETS).overall
    picky = line_of(board, track="all", model="picky")
    assert [picky["skill"], picky["mape"], picky["tasks"]] == pytest.approx([3 / 4, 20, 1])
    assert list(board.query("track == 'all'")["model"]) == ["good", YARDSTICK, "picky"]
    assert list(board.query("track == 'all'")["rank"].fillna(0)) == [1, 2, 0]
    assert pd.isna(line_of(board, track="kernel", model="picky")["mape"])


@pytest.mark.parametrize(("done", "is_ranked"), [(9, True), (8, False)])
def test_a_rank_takes_nine_tasks_of_ten(done, is_ranked):
    tasks = [f"{at}/gpu" for at in range(10)]
    errors = {YARDSTICK: dict.fromkeys(tasks, 10.0), "mine": dict.fromkeys(tasks[:done], 5.0)}
    mine = line_of(leaderboard_of(errors).overall, track="all", model="mine")
    assert pd.notna(mine["rank"]) == is_ranked


def test_no_task_counts_beyond_a_factor_of_ten():
    errors = {YARDSTICK: {"a/gpu": 10.0, "b/gpu": 10.0}, "mine": {"a/gpu": 1e-4, "b/gpu": 1e3}}
    mine = line_of(leaderboard_of(errors).overall, track="all", model="mine")
    assert mine["skill"] == pytest.approx(0)


def test_a_model_is_ranked_on_the_tasks_that_offer_its_inputs():
    errors = TWO_DATASETS | {"counting": {"a/gpu": 4.0, "a/kernel": 8.0}}
    leaderboard = leaderboard_of(errors)
    assert pd.isna(line_of(leaderboard.overall, track="all", model="counting")["rank"])
    line = line_of(leaderboard.by_inputs, inputs="counters", track="all", model="counting")
    assert [line["rank"], line["skill"]] == pytest.approx([1, 0.9])
    assert list(leaderboard.by_inputs) == [*leaderboard.overall, "inputs"]


def test_timed_runs_are_ranked_apart():
    errors = {
        YARDSTICK: {"a/gpu": 10.0, "a/few-runs": 10.0},
        "plain": {"a/gpu": 5.0},
        "adapted": {"a/few-runs": 2.0},
    }
    best = leaderboard_of(errors).overall.query("rank == 1").set_index("track")["model"]
    assert best.to_dict() == {"all": "plain", "gpu": "plain", "few-runs": "adapted"}


def test_two_models_are_compared_on_the_tasks_that_both_did():
    pair = line_of(leaderboard_of(TWO_DATASETS).pairs, track="all", model="good", rival="picky")
    assert (pair["error_ratio"], pair["win_rate"], pair["tasks"]) == pytest.approx((2, 0, 1))


def test_the_interval_and_the_test_are_students():
    ratios = [0.3, 0.45, 0.7, 0.8, 1.1, 1.6]
    mine = {f"{at}/gpu": 10 * ratio for at, ratio in enumerate(ratios)}
    leaderboard = leaderboard_of({YARDSTICK: dict.fromkeys(mine, 10.0), "mine": mine})
    expected = stats.ttest_1samp(list(map(math.log, ratios)), 0)
    high, low = (1 - math.exp(end) for end in expected.confidence_interval())
    line = line_of(leaderboard.overall, track="all", model="mine")
    assert [line["skill_low"], line["skill_high"]] == pytest.approx([low, high])
    pair = line_of(leaderboard.pairs, track="all", model="mine")
    assert pair["p_value"] == pytest.approx(expected.pvalue)


def test_development_and_sealed_datasets_are_ranked_apart():
    boards = leaderboard_of(TWO_DATASETS, sealed=["b"]).by_datasets
    skills = [
        line_of(boards, datasets=group, track="all", model="good")["skill"]
        for group in ("development", "sealed")
    ]
    assert skills == pytest.approx([3 / 4, 0])


def test_a_family_is_one_named_model_chosen_on_the_development_datasets():
    errors = {
        YARDSTICK: {"a/gpu": 10.0, "b/gpu": 10.0, "s/gpu": 10.0},
        "steady": {"a/gpu": 4.0, "b/gpu": 5.0, "s/gpu": 80.0},
        "lucky": {"a/gpu": 6.0, "b/gpu": 5.0, "s/gpu": 1.0},
        "narrow": {"a/gpu": 1.0},
    }
    families = dict.fromkeys(["steady", "lucky", "narrow"], "analytical")
    board = leaderboard_of(errors, families, sealed=["s"]).families
    line = line_of(board, datasets="sealed", track="all", family="analytical")
    assert [line["models"], line["log_error"]] == ["steady", pytest.approx(80)]


@pytest.mark.parametrize(("rows", "tasks"), [(9, [3]), (8, [])])
def test_a_model_that_declines_a_few_rows_still_stands_for_its_family(rows, tasks):
    leaderboard = leaderboard_of(TWO_DATASETS, {"good": "analytical"}, predicted={"good": rows})
    board = leaderboard.families.query("datasets == 'all' and track == 'all'")
    assert board.query("family == 'analytical'")["tasks"].tolist() == tasks


def test_the_answer_names_a_winner_only_where_the_gap_is_significant():
    tasks = [f"{dataset}/{track}" for track in ("gpu", "kernel", "size") for dataset in "abc"]
    mine = dict(zip(tasks, [5.0, 5.5, 4.5, 20.0, 21.0, 19.0, 5.0, 10.0, 20.0], strict=True))
    errors = {YARDSTICK: dict.fromkeys(tasks, 10.0), "mine": mine}
    assert answer(leaderboard_of(errors, {"mine": "analytical"}).view).endswith(
        "analytical is better in gpu; learned is better in kernel; "
        "neither is proven better in size."
    )


def test_only_models_that_cannot_be_told_apart_are_joined():
    tasks = [f"{at}/gpu" for at in range(6)]
    errors = {
        YARDSTICK: dict.fromkeys(tasks, 10.0),
        "even": dict(zip(tasks, [9.0, 11.0, 9.0, 11.0, 9.0, 9.0], strict=True)),
        "best": dict.fromkeys(tasks, 1.0),
    }
    ranks = mean_ranks(leaderboard_of(errors).tasks)
    assert list(ranks["model"]) == ["best", "even", YARDSTICK]
    assert list(ranks["mean_rank"]) == pytest.approx([1, 14 / 6, 16 / 6])
    assert list(ranks["close_to"]) == ["best", YARDSTICK, YARDSTICK]


def test_the_answer_says_which_tracks_the_overall_leader_loses():
    tasks = [f"{dataset}/{track}" for track in ("gpu", "kernel") for dataset in "abc"]
    mine = dict(zip(tasks, [11.0, 12.0, 11.0, 2.0, 3.0, 2.0], strict=True))
    errors = {YARDSTICK: dict.fromkeys(tasks, 10.0), "mine": mine}
    said = answer(leaderboard_of(errors, {"mine": "hybrid"}).view)
    assert "the model mine is best" in said
    assert f"But {YARDSTICK} leads gpu." in said
