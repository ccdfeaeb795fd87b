import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import evalkit
from evalkit.results.regret import groups_of
from evalkit.results.scores import SCORES, ranking_score


def scores_of(rows, *names):
    return {name: SCORES[name].of(rows) for name in names}


def test_scores_by_arithmetic():
    rows = pd.DataFrame(
        {
            "measured_s": [1.0, 2, 4, 8],
            "predicted_s": [1.05, 2.4, 2, np.nan],
            "low_s": [0.5, 2.2, 1, np.nan],
            "high_s": [1.5, 4.4, 5, np.nan],
        }
    )
    expected = {
        "mape": (5 + 20 + 50) / 3,
        "rmse_s": ((0.05**2 + 0.4**2 + 2**2) / 3) ** 0.5,
        "log_error": 100 * ((1.05 * 1.2 * 2) ** (1 / 3) - 1),
        "bias": (1.05 * 1.2 * 0.5) ** (1 / 3),
        "median_ape": 20,
        "within_10": 1 / 3,
        "within_25": 2 / 3,
        "ratio": (1.05 + 1.2 + 0.5) / 3,
        "nmse": (0.05**2 + 0.2**2 + 0.5**2) / 3,
        "interval_coverage": 2 / 3,
        "interval_width": 3,
    }
    assert scores_of(rows, *expected) == pytest.approx(expected)


@given(factor=st.floats(1.01, 1e6))
def test_log_error_costs_the_same_either_way_and_mape_does_not(factor):
    high = pd.DataFrame({"measured_s": [1e-6, 3.0], "predicted_s": [1e-6 * factor, 3 * factor]})
    low = high.assign(predicted_s=high["measured_s"] / factor)
    assert SCORES["log_error"].of(high) == pytest.approx(100 * (factor - 1))
    assert SCORES["log_error"].of(low) == pytest.approx(100 * (factor - 1))
    assert SCORES["mape"].of(low) < SCORES["mape"].of(high)
    assert SCORES["bias"].of(low) == pytest.approx(1 / factor)


@given(seed=st.integers(0, 10**6))
def test_rank_correlation_agrees_with_scipy_on_ties(seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        random.integers(1, 9, (60, 2)).astype(float), columns=["measured_s", "predicted_s"]
    )
    rows = rows.assign(kernel="k", gpu=random.permutation(60) % 3, config=range(60))
    by_gpu = [
        stats.spearmanr(part["measured_s"], part["predicted_s"]).statistic
        for _, part in rows.groupby("gpu")
    ]
    assert SCORES["rank_correlation"].of(rows) == pytest.approx(np.mean(by_gpu))


def test_fastest_gpu_by_arithmetic():
    rows = pd.DataFrame(
        [
            *[("right", "A", 1, 1), ("right", "B", 2, 2)],
            *[("half as slow again", "A", 2, 9), ("half as slow again", "B", 3, 1)],
            *[("tied", "A", 1, 5), ("tied", "B", 2, 5)],
            ("alone", "A", 1, 1),
        ],
        columns=["config", "gpu", "measured_s", "predicted_s"],
    ).assign(kernel="k")
    assert scores_of(rows, "fastest_gpu_hit", "fastest_gpu_loss") == pytest.approx(
        {"fastest_gpu_hit": 1.5 / 3, "fastest_gpu_loss": (50 + 0.5 * 100) / 1.5}
    )


TUNED = pd.DataFrame(
    [
        *[("A", "a", 1, 3), ("A", "b", 1.5, 2), ("A", "c", 4, 9)],  # picks b, and loses 50%
        *[("B", "a", 2, 7), ("B", "b", 3, 7), ("B", "c", 7, 7)],  # a tie: 0, 50% or 250%
    ],
    columns=["gpu", "config", "measured_s", "predicted_s"],
).assign(kernel="k", flops=1e9)


def test_regret_by_arithmetic():
    assert SCORES["regret"].of(TUNED) == pytest.approx((50 + 100) / 2)
    assert SCORES["regret"].of(TUNED.assign(bytes=range(6))) == pytest.approx(75)
    imported = TUNED.drop(columns="flops").assign(tool="kernel-tuner")
    assert SCORES["regret"].of(imported) == pytest.approx(75)


@pytest.mark.parametrize(
    "columns",
    [
        {"flops": [1, 2, 3] * 2},
        {"flops": np.nan},
        {"problem_size": [1, 1, 2] * 2},
        {"precision": ["fp16", "fp32", "fp32"] * 2},
    ],
)
def test_there_is_no_regret_unless_the_configs_do_the_same_work(columns):
    assert np.isnan(SCORES["regret"].of(TUNED.assign(**columns)))


def test_two_rows_of_a_fold_that_happen_to_do_the_same_work_are_no_tuning():
    table = TUNED.assign(flops=[1, 1, 2] * 2)
    fold = table.join(groups_of(table)).query("config != 'c'")
    assert np.isnan(SCORES["regret"].of(fold))


def test_a_score_knows_how_to_show_itself():
    assert SCORES["log_error"].title == "Log error (%)"
    assert SCORES["mape"].text(16.52) == "16.5%"
    assert SCORES["rmse_s"].text(3.44e-4) == "344 µs"
    assert SCORES["bias"].text(np.nan) == ""
    assert SCORES["mape_pooled"].fold_column == "mape"
    assert SCORES["fastest_gpu_hit"].fold_column is None


@pytest.mark.parametrize(("name", "hint"), [("bias", "cannot rank"), ("logerror", '"log_error"')])
def test_what_cannot_rank_is_refused(name, hint):
    with pytest.raises(evalkit.InputError, match=hint):
        ranking_score(name)
