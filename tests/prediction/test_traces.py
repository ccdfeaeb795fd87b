"""``evalkit predict`` on PyTorch's traces, from the command to the table of steps."""

import shutil

import pandas as pd
import pytest
from traces import CASES, Trace

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
EXAMPLE = CASES.parents[1] / "examples/trace.json"
A100 = "A100 SXM 80GB"


@pytest.fixture
def steps_of(predict, tmp_path):
    """Run the command. It gives the table that --steps wrote, the one of -o, and what was said."""

    def run(trace, *arguments):
        table, done = predict(trace, *arguments, "--steps", "steps.csv")
        return pd.read_csv(tmp_path / "steps.csv", index_col="gpu"), table, done

    return run


def test_the_examples_step_follows_its_compute(steps_of):
    """Of its 20 ms, 16.73 are compute. An H100 needs 4.45 ms for the two products at its peak."""
    steps, _, done = steps_of(EXAMPLE, "--on", "H100 SXM", A100)
    measured, moved = steps.itertuples()
    assert [measured.step_s, measured.low_s, measured.high_s] == pytest.approx([0.02] * 3)
    assert measured.compute_s == pytest.approx(0.01673)
    assert 0.00445 < moved.compute_s < 0.008
    assert moved.step_s - moved.compute_s == pytest.approx(0.02 - 0.01673)
    assert moved.high_s - moved.low_s == pytest.approx(moved.compute_high_s - moved.compute_low_s)
    assert done.stdout.index("compute limits the step") < done.stdout.index("The mean step")


def test_a_step_that_the_host_limits_keeps_its_time_and_is_ranked_by_price(steps_of, tmp_path):
    trace = Trace()
    for start in (0, 10_000):
        trace.step(start, 10_000)
        trace.kernel("dense_layer", start + 100, 4000)
        trace.kernel("ncclDevKernel_AllReduce", start + 100, 4000, stream=20)
    prices = ["--price", "B200=7.2", "A100=3.6", "H100=1.8"]
    on = ["--on", "B200", "H100 SXM", "H200"]
    steps, _, done = steps_of(trace.write(tmp_path / "trace.json"), *on, *prices)

    assert list(steps.index) == ["H100 SXM", A100, "B200", "H200 SXM"]
    assert steps["cost"].dropna().tolist() == pytest.approx([5e-6, 1e-5, 2e-5])
    for column, expected in {"step_s": 0.01, "communication_s": 0.004, "idle_s": 0.006}.items():
        assert steps[column].tolist() == pytest.approx([expected] * 4)
    assert steps.loc[A100, "compute_s"] == pytest.approx(0.004)
    assert steps.loc["H100 SXM", "compute_s"] < 0.003
    assert steps.drop(index=A100)[["low_s", "high_s"]].isna().all(axis=None)
    assert "the host limits the step" in done.stdout
    assert "kept as measured" in done.stderr


def test_a_warm_up_step_does_not_reverse_the_ranking_by_price(steps_of):
    prices = ["--price", "A100=1.80", "H100=3.00", "B200=5.50"]
    steps, _, done = steps_of(CASES / "slow_first_step.json", "--on", "H100 SXM", "B200", *prices)
    assert steps.index[0] == "H100 SXM"
    assert steps.loc[A100, "step_s"] == pytest.approx(0.02)
    assert "1 step of 1.52 s is set aside as warm-up" in done.stderr


def test_collectives_keep_their_measured_time(steps_of):
    steps, table, _ = steps_of(CASES / "serving_collectives.json", "--on", "B200")
    assert table["predicted_s"].tolist() == pytest.approx([1e-3] * 6)
    assert {*table["limit"], *steps["limit"]} == {"communication"}


def test_a_servers_folder_gives_one_step_and_the_totals_of_one_gpu(steps_of, tmp_path):
    folder = shutil.copytree(CASES / "ranks", tmp_path / "traces")
    front_end = Trace()
    front_end.operator("aten::add", 0, 10, [4], [4])
    front_end.write(folder / "front_end.json")
    steps, table, done = steps_of(folder, "--on", A100)
    assert steps[["steps", "step_s"]].to_numpy().tolist() == [pytest.approx([1, 5e-3])]
    assert table.loc[0, ["launches", "total_s"]].tolist() == pytest.approx([1, 4.4e-3])
    assert "1 step on 2 ranks" in done.stderr
