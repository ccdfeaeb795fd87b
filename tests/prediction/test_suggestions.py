"""`evalkit suggest`, and giving its table back to `predict` with the times filled in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalkit

EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIG = EXAMPLES / "config.json"
RATES = {"T4": (3.2e11, 8.1e12), "L4": (3e11, 3e13), "A100 SXM 80GB": (2e12, 1.95e13)}
TARGET = "H100 SXM"
KEYS = ["kernel", "config"]


def times_on(rows, bandwidth, peak, launch_s=4e-6):
    return launch_s + 1.3 * np.maximum(rows["bytes"] / bandwidth, rows["flops"] / peak)


def on_target(rows):
    """An H100 that no model could know: a slow launch, and half of its listed rates."""
    return times_on(rows, 1.6e12, 3.3e13, launch_s=25e-6).astype(float)


@pytest.fixture(scope="module")
def workloads():
    sizes = np.geomspace(1e3, 1e8, 16).round()
    rows = [
        {"kernel": kernel, "config": f"n={n:.0f}", "flops": n * flops, "bytes": n * 8}
        for kernel, flops in (("=add", 1), ("exp", 40), ("poly", 900))
        for n in sizes
    ]
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def measured(workloads):
    parts = [
        workloads.assign(gpu=gpu, time_s=times_on(workloads, *rates))
        for gpu, rates in RATES.items()
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.fixture(scope="module")
def todo(measured):
    return evalkit.suggest(measured, TARGET, 8)


def filled(todo):
    return todo.assign(time_s=on_target(todo))


def test_eight_runs_cut_the_error_and_narrow_the_intervals(workloads, measured, todo):
    assert len(todo.drop_duplicates(KEYS)) == 8
    assert todo["time_s"].isna().all()
    assert set(todo["gpu"]) == {TARGET}
    truth = workloads.assign(truth=on_target(workloads))
    after = evalkit.predict([measured, filled(todo)], TARGET).merge(truth)
    before = evalkit.predict(measured, TARGET).merge(truth)
    assert len(after) == len(workloads)
    assert (after["assumed"] == "measured").sum() == 8
    after = after[after["assumed"] != "measured"]
    errors = [np.log(rows["predicted_s"] / rows["truth"]).abs().mean() for rows in (before, after)]
    assert errors[1] < errors[0] / 4
    widths = [(rows["high_s"] / rows["low_s"]).median() for rows in (before, after)]
    assert widths[1] < widths[0]
    joined = evalkit.predict(pd.concat([measured, filled(todo)]), TARGET).merge(after[KEYS])
    assert joined["predicted_s"].to_numpy() == pytest.approx(after["predicted_s"])


def test_three_gpus_give_the_error_to_expect(measured, todo):
    expected = todo.attrs["expected_error"]
    assert list(expected) == [0, 8, 16, 32]
    assert expected[32] < expected[0]
    assert not evalkit.suggest(measured[measured["gpu"] != "T4"], TARGET).attrs


def test_the_loop_with_a_users_own_titles_and_an_empty_row(workloads, quick_cli, tmp_path):
    own = workloads.assign(ms=1e3 * times_on(workloads, *RATES["T4"]), launches=range(1, 49))
    own = own.rename(columns={"kernel": "routine", "ms": "Time (ms)"}).drop(columns="config")
    own.to_csv(tmp_path / "own.csv", index=False)
    arguments = ("own.csv", "--gpu", "T4", "--on", TARGET)
    said = quick_cli("suggest", *arguments, "--runs", "5", "-o", "todo.csv")
    assert "Share of the time" in said.stdout
    todo = filled(pd.read_csv(tmp_path / "todo.csv"))
    todo.loc[4, "time_s"] = np.nan
    todo.rename(columns=str.upper).to_csv(tmp_path / "todo.csv", index=False, sep=";")

    said = quick_cli("predict", "todo.csv", *arguments, "-o", "out.csv")
    assert said.returncode == 0, said.stderr
    assert "without a time" not in said.stderr
    table = pd.read_csv(tmp_path / "out.csv")
    assert sorted(table["launches"]) == list(range(1, 49))
    timed = table[table["assumed"] == "measured"]
    assert sorted(timed["predicted_s"]) == pytest.approx(sorted(todo["time_s"][:4]))

    assert "would be overwritten" in quick_cli("suggest", *arguments, "-o", "todo.csv").stderr
    quick_cli("suggest", "todo.csv", *arguments, "-o", "more.csv")
    assert pd.read_csv(tmp_path / "more.csv").merge(timed, on=KEYS).empty


def test_runs_go_where_the_time_goes(measured):
    rows = measured[measured["gpu"] == "T4"]
    is_heavy = (rows["kernel"] == "exp") & (rows["config"] == "n=1000")
    first = evalkit.suggest(rows.assign(launches=np.where(is_heavy, 10**7, 1)), TARGET, 1)
    assert first[KEYS].to_numpy().tolist() == [["exp", "n=1000"]]


@pytest.mark.parametrize("name", ["shapes.csv", "config.json", "trace.json"])
def test_it_takes_what_predict_takes(name):
    data = EXAMPLES / name
    before = evalkit.predict(data, "H200")
    todo = evalkit.suggest(data, "H200", 2)
    slower = 2 * todo[KEYS].merge(before.drop_duplicates(KEYS))["predicted_s"]
    after = evalkit.predict([data, todo.assign(time_s=slower)], "H200")
    both = before.merge(after, on=[*KEYS, "launches"], suffixes=("", "_after"))
    assert len(both) == len(before) == len(after)
    assert both["total_s_after"].sum() > 1.4 * both["total_s"].sum()
    if name != "trace.json":
        assert {"operator", "precision", "flops"} <= set(todo)


def test_a_table_with_no_time_filled_in_changes_nothing(measured, todo):
    rows = measured[measured["gpu"] == "T4"]
    with pytest.warns(UserWarning, match="no time is filled in"):
        assert evalkit.predict([rows, todo], TARGET).equals(evalkit.predict(rows, TARGET))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda todo: todo.assign(time_s=todo["time_s"] * 1000), "is in seconds"),
        (lambda todo: todo.assign(config="n=7"), 'no workload ".*" \\(n=7\\)'),
        (lambda todo: todo.assign(gpu="H1000"), "unknown GPU"),
        (lambda todo: todo.assign(time_s=0.0), "above zero"),
    ],
)
def test_a_table_that_was_filled_in_wrongly_is_refused(measured, todo, change, message):
    with pytest.raises(evalkit.InputError, match=message):
        evalkit.predict([measured, change(filled(todo))], TARGET)


@pytest.mark.parametrize(
    ("on", "runs", "message"),
    [("T4", 8, "No workload is left"), (TARGET, 0, "whole number"), (["T4", "L4"], 8, "one GPU")],
)
def test_a_bad_request_is_refused(measured, on, runs, message):
    with pytest.raises(evalkit.InputError, match=message):
        evalkit.suggest(measured, on, runs)


@pytest.fixture(scope="module")
def model_runs():
    """A language model's suggested runs, on an H200 that is 1.3 times slower than predicted."""
    todo = evalkit.suggest(CONFIG, "H200", 8)
    before = evalkit.predict(CONFIG, "H200").drop_duplicates(KEYS)
    return todo.assign(time_s=1.3 * todo[KEYS].merge(before)["predicted_s"])


def decode_s(runs):
    return evalkit.predict([CONFIG, runs], "H200", steps=True)["decode_s"].item()


@pytest.mark.parametrize(("factor", "n_runs"), [(10, 8), (1000, 3), (0.01, 8)])
def test_a_wild_run_is_left_out_of_the_total(model_runs, factor, n_runs):
    runs = model_runs[:n_runs]
    wild = runs.assign(time_s=runs["time_s"] * np.where(runs.index == 0, factor, 1))
    with pytest.warns(UserWarning, match='left out "gate_up_proj"'):
        assert decode_s(wild) == pytest.approx(decode_s(runs[1:]))


def test_a_repeat_confirms_or_replaces_a_wild_run(model_runs):
    first, others = model_runs[:1], model_runs[1:]
    slow = first.assign(time_s=first["time_s"] * 10)
    assert decode_s(pd.concat([slow, slow, others])) > 3 * decode_s(model_runs)
    with pytest.warns(UserWarning, match="left out"):
        assert decode_s(pd.concat([slow, model_runs])) == pytest.approx(decode_s(model_runs))


def test_a_slow_launch_is_not_wild(model_runs):
    runs = model_runs.assign(time_s=model_runs["time_s"] + 40e-6)
    table = evalkit.predict([CONFIG, runs], "H200").drop_duplicates(KEYS)
    assert (table["assumed"] == "measured").sum() == len(runs)


def test_milliseconds_are_refused_on_a_far_faster_gpu(measured):
    rows = measured[(measured["gpu"] == "T4") & (measured["bytes"] > 1e8)]
    todo = evalkit.suggest(rows, "B200", 4)
    with pytest.raises(evalkit.InputError, match="is in seconds"):
        evalkit.predict([rows, todo.assign(time_s=1e3 * times_on(todo, 8e12, 7.5e13))], "B200")


def test_times_may_stand_in_a_new_column_beside_the_empty_one(model_runs):
    runs = model_runs.assign(time_us=1e6 * model_runs["time_s"], time_s=np.nan)
    assert decode_s(runs) == pytest.approx(decode_s(model_runs))


def test_no_run_is_suggested_for_a_model_that_does_not_fit():
    with pytest.raises(evalkit.InputError, match=r"needs 27\.7 GiB, and does not fit on T4"):
        evalkit.suggest(CONFIG, "T4")


@pytest.mark.parametrize("is_marked", [True, False])
def test_runs_correct_the_other_sizes_of_a_kernel_that_was_timed(model_runs, is_marked, tmp_path):
    runs = model_runs if is_marked else model_runs.drop(columns="suggested")
    runs.to_csv(tmp_path / "runs.csv", index=False)
    before = evalkit.predict(CONFIG, "H200")
    after = evalkit.predict([CONFIG, tmp_path / "runs.csv"], "H200")
    is_other_size = after["kernel"].isin(runs["kernel"]) & (after["assumed"] != "measured")
    slowdowns = (after["predicted_s"] / before["predicted_s"])[is_other_size]
    assert len(slowdowns) > 2
    assert slowdowns.between(1.15, 1.5).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("gpu", "n_runs"), [("RTX A6000", 8), ("H100 SXM", 32)])
def test_intervals_from_shapes_narrow_and_still_hold_real_times(mirror, gpu, n_runs):
    rows = evalkit.load_dataset("llm-layers").query("gpu == @gpu").sample(200, random_state=0)
    rows["kernel"] = [f"row {number}" for number in range(len(rows))]
    truth = rows.set_index("kernel")["time_s"]
    shapes = rows[["kernel", "operator", "precision", "m", "n", "k", "tensors"]]
    todo = evalkit.suggest(shapes, gpu, n_runs)
    todo["time_s"] = truth[todo["kernel"]].to_numpy()
    before, after = (
        evalkit.predict(data, gpu).set_index("kernel").drop(todo["kernel"])
        for data in (shapes, [shapes, todo])
    )
    assert truth[after.index].between(after["low_s"], after["high_s"]).mean() >= 0.85
    assert (after["high_s"] / after["low_s"]).median() < (
        before["high_s"] / before["low_s"]
    ).median()
