"""Replaying steps, against times worked out by hand. Times are in microseconds."""

import pandas as pd
import pytest
from traces import CASES, H100, Trace, load

from evalkit.data.collectives import is_collective
from evalkit.prediction.steps import forecast_steps, per_rank

ALL_REDUCE = "ncclDevKernel_AllReduce"
PARTS = ["step_s", "compute_s", "communication_s", "idle_s", "overlap_s"]


def replayed(path, factor):
    """The measured step, the step with every compute kernel's time times ``factor``, and notes."""
    data = load(*path) if isinstance(path, list) else load(path)
    rows = data.frame
    times = rows["time_s"].where(rows["kernel"].map(is_collective), rows["time_s"] * factor)
    ends = {"predicted_s": times, "low_s": 0.8 * times, "high_s": 1.25 * times}
    table = rows.assign(gpu="other", source_s=rows["time_s"], **ends)
    steps, findings = forecast_steps(data.timelines, rows, table)
    in_us = steps.filter(like="_s").mul(1e6).join(steps[["steps", "limit"]])
    return in_us.iloc[0], in_us.iloc[1], {found.kind: found for found in findings}


@pytest.fixture
def trace():
    return Trace()


@pytest.fixture
def replay(trace, tmp_path):
    return lambda factor: replayed(trace.write(tmp_path / "trace.json"), factor)


def about(microseconds, within=20):
    return pytest.approx(microseconds, abs=within)


@pytest.mark.parametrize(("factor", "step"), [(0.5, 6000), (1, 10_000), (2, 18_000)])
def test_a_host_that_waits_for_the_gpu_follows_it_and_keeps_its_own_time(
    trace, replay, factor, step
):
    for start in (0, 10_000):
        trace.step(start, 10_000)
        for at in range(8):
            trace.kernel("layer", start + 10 + 1000 * at, 1000, launched=start + 10 * at)
        trace.call("cudaStreamSynchronize", start + 100, 7915)
    measured, moved, _ = replay(factor)
    assert (measured["step_s"], measured["steps"]) == (about(10_000), 2)
    assert moved[["step_s", "idle_s"]].tolist() == about([step, 2000])


@pytest.mark.parametrize("records_launches", [True, False])
def test_a_step_that_the_host_limits_does_not_speed_up(trace, replay, records_launches):
    trace.step(0, 10_000)
    for start in range(0, 10_000, 100):
        trace.kernel("small", start + 10, 20, launched=start if records_launches else None)
    _, moved, findings = replay(0.25)
    assert moved[["step_s", "compute_s", "idle_s"]].tolist() == about([10_000, 500, 9500], 1e-3)
    assert "host-limited" in findings
    assert replay(10)[1]["step_s"] == about(20_000, within=250)


def test_kernels_that_fill_a_step_set_its_time_though_no_call_was_recorded(trace, replay):
    for start in (0, 10_000):
        trace.step(start, 10_000)
        trace.kernel("first", start + 100, 4900)
        trace.kernel("second", start + 5000, 4900)
    assert replay(0.5)[1]["step_s"] == about(5100)


@pytest.mark.parametrize("factor", [0.1, 0.5, 2])
def test_compute_hides_behind_communication_only_as_far_as_they_overlap(trace, replay, factor):
    """A layer, then an all-reduce of 5.9 ms beside 6 ms of compute, then what needs both."""
    trace.step(0, 8020)
    trace.kernel("layer", 10, 1000, launched=0)
    trace.call("cudaStreamWaitEvent", 8, 1)
    trace.kernel(ALL_REDUCE, 1011, 5900, launched=10, stream=20)
    trace.kernel("beside", 1011, 6000, launched=20)
    trace.call("cudaStreamWaitEvent", 28, 1)
    trace.kernel("update", 7012, 1000, launched=30)
    trace.call("cudaDeviceSynchronize", 40, 7975)
    measured, moved, _ = replay(factor)
    parts = ["compute_s", "communication_s", "overlap_s"]
    assert measured[parts].tolist() == about([8000, 5900, 5900])
    assert moved["communication_s"] == about(5900)
    assert moved["step_s"] == about(2000 * factor + max(5900, 6000 * factor) + 20)


def test_a_full_queue_holds_the_host_to_the_gpus_pace(trace, replay):
    """Each launch returns only when the kernel 1,000 before it has ended."""
    for at in range(4000):
        start = 5000 + 100 * at
        if at <= 1000:
            trace.kernel("layer", start, 100, launched=5 * at)
        else:
            trace.kernel("layer", start, 100, launched=start - 100_000 + 2, call_us=99)
    trace.step(105_000, 100_000)
    trace.step(205_000, 100_000)
    assert replay(0.5)[1]["step_s"] == pytest.approx(50_000, rel=0.01)


def test_marks_that_run_ahead_of_the_gpu_do_not_time_the_step(trace, replay):
    for at in range(3):
        trace.step(100 * at, 100)
        trace.kernel("long", 10 + 5000 * at, 5000, launched=100 * at)
    trace.call("cudaDeviceSynchronize", 310, 14_710)
    measured, moved, _ = replay(0.5)
    assert [measured["step_s"], moved["step_s"]] == about([5000, 2500])


def test_a_wait_on_another_thread_does_not_move_the_host(trace, replay):
    trace.step(0, 10_000)
    trace.kernel("long", 10, 5000, launched=0, stream=9)
    trace.call("cudaStreamSynchronize", 20, 4995, thread=2)
    for start in range(100, 10_000, 100):
        trace.kernel("small", start + 10, 20, launched=start)
    assert replay(0.5)[1]["step_s"] == about(10_000)


def test_unmarked_steps_are_found_from_the_repeats_of_their_kernels(trace, replay):
    for start in range(0, 20_000, 5000):
        for at, name in enumerate(["embed", "layer", "layer", "loss"]):
            trace.kernel(name, start + 10 + 1000 * at, 1000, launched=start + 5 * at)
        trace.call("cudaStreamSynchronize", start + 50, 3965)
    measured, moved, _ = replay(0.5)
    assert [measured["step_s"], moved["step_s"]] == about([5000, 3000])


def add_step(trace, start, *, idle=0, kernels=(("layer", 500), ("loss", 400))):
    """A step of 100 us, plus ``idle``, plus its kernels, that ends by waiting. Returns its end."""
    time = start + idle + 50
    for at, (name, duration) in enumerate(kernels):
        if name is None:
            trace.lost_kernel(start + idle + at / 10, call_us=0.05)
        else:
            trace.kernel(name, time, duration, launched=start + idle + at / 10, call_us=0.05)
        time += duration
    trace.call("cudaDeviceSynchronize", start + idle + 40, time - start - idle - 35)
    trace.step(start, time + 50 - start)
    return time + 50


def add_steps(trace, *steps):
    start = 1000
    for options in steps:
        start = add_step(trace, start, **options)


@pytest.mark.parametrize(
    ("case", "steps", "step", "limit"),
    [
        ("control_whole", 4, 200 + 2400, "compute"),
        ("control_graph", 3, 200 + 2400, "compute"),
        ("zero_timestamps", 2, 200 + 2400, "compute"),
        ("dropped_kernels", 2, 200 + 2400, "compute"),
        ("overlong_duration", 4, 200 + 2400, "compute"),
        ("slow_first_step", 3, 20_000 - 16_730 / 2, "compute"),
        ("custom_collectives", 2, 5000, "communication"),
        ("serving_collectives", 1, 6360, "communication"),
        ("host_paced", 1, 3901, "host"),
        ("host_paced_no_sync", 6, 5000, "host"),
    ],
)
def test_the_step_with_kernels_twice_as_fast(case, steps, step, limit):
    _, moved, findings = replayed(CASES / f"{case}.json", 0.5)
    assert moved[["steps", "step_s", "limit"]].tolist() == [steps, about(step, 1), limit]
    is_predicted = limit == "compute"
    assert (f"{limit}-limited" not in findings) == is_predicted
    assert moved[["low_s", "high_s"]].notna().tolist() == [is_predicted] * 2
    compute = moved["compute_s"]
    assert moved[["compute_low_s", "compute_high_s"]].tolist() == about(
        [0.8 * compute, 1.25 * compute]
    )


def test_the_limit_changes_where_compute_shrinks_below_communication(trace, replay):
    add_step(trace, 0, kernels=[("layer", 3000), (ALL_REDUCE, 1000)])
    measured, moved, findings = replay(0.1)
    assert [measured["limit"], moved["limit"]] == ["compute", "communication"]
    assert findings["communication-limited"].fields["gpus"] == ["other"]


AUTOTUNING = {"kernels": [("trial", 9000), ("layer", 500), ("loss", 400)]}
PREFILL = {"kernels": [("prefill", 9000), ("loss", 400)]}
SLOW = {"idle": 9000}


@pytest.mark.parametrize(
    ("steps", "reasons", "mean"),
    [
        ([SLOW, {}], ["warm-up"], 1000),
        ([AUTOTUNING, {}, {}], ["warm-up"], 1000),
        ([{"idle": 12_000}, SLOW, {}, {}], ["warm-up"], 1000),
        ([{"idle": 90_000}, {}, SLOW, {}], ["warm-up", "stall"], 1000),
        ([{}, {}, SLOW, {}], ["stall"], 1000),
        ([{"idle": 300}, {}, {}], [], 1100),
        ([SLOW, {}, {}, SLOW, {}, {}], [], 4000),  # a data loader that falls behind again
        ([PREFILL, {}, {}, {}, {}], [], 2700),
        ([{"kernels": [("layer", 500)] * 20}, {"kernels": [("layer", 500)]}], ["fragment"], 10_100),
    ],
)
def test_only_steps_that_do_not_recur_are_set_aside(trace, replay, steps, reasons, mean):
    add_steps(trace, *steps)
    measured, _, findings = replay(1)
    assert measured["step_s"] == about(mean, 1)
    assert [kind[:-6] for kind in findings if kind.endswith("-steps")] == reasons
    assert findings["steps"].fields["steps"] == f"{len(steps)} steps"


def test_a_warm_up_is_found_across_the_traces_of_one_run(tmp_path):
    paths = []
    for at, options in enumerate([SLOW, {}, {}]):
        trace = Trace()
        add_step(trace, 100_000 * (at + 1), **options)
        paths.append(trace.write(tmp_path / f"{at}.json"))
    measured, _, findings = replayed(paths[::-1], 1)
    assert measured[["steps", "step_s"]].tolist() == about([2, 1000], 0.1)
    assert "ranks" not in findings


@pytest.mark.parametrize(("lost", "step"), [(1, 100 + 100 + 49 * 50), (25, float("nan"))])
def test_no_step_is_predicted_where_each_lost_many_kernels(trace, replay, lost, step):
    add_steps(trace, *[{"kernels": [(None, 100)] * lost + [("layer", 100)] * (50 - lost)}] * 2)
    _, moved, findings = replay(0.5)
    assert moved["step_s"] == pytest.approx(step, nan_ok=True)
    assert ("no-complete-step" in findings) == (lost > 1)


def test_a_lost_graph_is_more_than_one_lost_kernel(trace, replay):
    add_step(trace, 0, idle=5000, kernels=[("layer", 10)] * 50)
    trace.lost_kernel(10, "hipGraphLaunch")
    assert "no-complete-step" in replay(0.5)[2]


def test_a_gpu_that_cannot_run_a_workload_gets_no_step():
    _, moved, _ = replayed(CASES / "control_whole.json", float("nan"))
    assert moved[PARTS].isna().all()


def test_a_kernel_that_starts_early_and_waits_is_not_sped_up_twice(trace, tmp_path):
    trace.step(0, 1125)
    trace.kernel("first", 10, 1000, launched=0)
    trace.kernel("dependent", 60, 1050, launched=5)
    trace.call("cudaDeviceSynchronize", 20, 1095)
    _, moved, _ = replayed(trace.write(tmp_path / "trace.json", H100), 0.5)
    assert moved[["step_s", "compute_s"]].tolist() == about([25 + 550, 550], 1)


def test_ranks_share_one_step_and_their_totals_are_for_one_gpu():
    paths = sorted((CASES / "ranks").iterdir())
    measured, _, findings = replayed(paths, 1)
    assert measured[["steps", "compute_s"]].tolist() == about([1, 4800], 0.1)
    assert "1 step on 2 ranks, whose kernels take 4.00 ms to 4.80 ms" in findings["ranks"].message
    data = load(*paths)
    (row,) = per_rank(data.frame, data.timelines).itertuples()
    assert [row.launches, row.total_time_s] == pytest.approx([1, 4.4e-3])


@pytest.mark.parametrize("states_ranks", [True, False])
def test_waiting_for_a_slower_rank_is_not_kept_as_communication(tmp_path, states_ranks):
    """The network needs 1 ms. The first rank also spends 2 ms in the collective, waiting."""
    paths = []
    for rank, layer in enumerate([2000, 4000]):
        trace = Trace()
        add_step(trace, 1000, kernels=[("layer", layer), (ALL_REDUCE, 5000 - layer)])
        for event in trace.events:
            event["args"]["device"] = rank
        paths.append(trace.write(tmp_path / f"{rank}.json", rank=rank if states_ranks else None))
    _, moved, _ = replayed(paths, 0.5)
    assert moved[["steps", "step_s"]].tolist() == about([1, 100 + 2000 + 1000], 0.1)


def test_a_real_training_run_has_the_steps_that_pytorch_marked(shared_data):
    path = shared_data / "more-profiles/torch/training-nccl-a100.json.gz"
    measured, same, findings = replayed(path, 1)
    marked = pd.Series([75_473, 76_940, 76_212, 76_727, 78_473, 81_120])
    assert measured[["step_s", "steps"]].tolist() == about([marked.mean(), 6], 0.01)
    assert measured["communication_s"] == about(163_535 / 6)
    assert same[PARTS].tolist() == about(measured[PARTS].tolist(), 0.01)
    assert findings["steps"].fields["times"] == "75.5 ms to 81.1 ms"
