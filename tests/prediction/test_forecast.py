"""``evalkit predict`` on measurements. Every table here is invented."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import write

import evalkit
from evalkit.models.hybrid.model import Hybrid

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROOT = Path(__file__).parents[2]
CASES = Path(__file__).parent / "cases"
SHARED_CASES = Path(__file__).parents[1] / "cases"
# At three quarters of an H100's 3,350 GB/s
COPY = {"kernel": "copy", "gpu": "H100 SXM", "time_s": 0.004, "flops": 0, "bytes": 1e10}
# At three quarters of its 989 TFLOP/s
GEMM = {
    "kernel": "gemm",
    "gpu": "H100 SXM",
    "time_s": 0.004,
    "flops": 3e12,
    "bytes": 1e9,
    "precision": "bf16",
}


def without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def test_each_workload_follows_its_own_limit(predict):
    """The H200 is an H100 with 1.43 times the bandwidth."""
    tiny = COPY | {"kernel": "tiny", "time_s": 3e-6, "bytes": 4096}
    table = predict([COPY, GEMM, tiny], "--on", "H200")[0].set_index("kernel")
    assert table["limit"].to_dict() == {"copy": "dram", "gemm": "compute", "tiny": "launch"}
    assert table.loc["copy", "speedup"] == pytest.approx(4800 / 3350, rel=0.1)
    assert table.loc[["gemm", "tiny"], "speedup"].tolist() == pytest.approx([1, 1], rel=0.03)


def test_a_kernel_far_below_both_roofs_is_not_blamed_on_either(predict):
    (row,) = predict([COPY | {"time_s": 0.1}], "--on", "H200")[0].itertuples()
    assert row.limit == "other"
    assert 1 <= row.speedup < 1.1 * 4800 / 3350


def test_a_larger_cache_does_not_remove_the_time_that_dram_never_explained(predict):
    """20 MB fit in an RTX 4090's L2. It has 2.8 times the bandwidth and 6.5 times the peak."""
    search = {"kernel": "search", "gpu": "RTX 3060", "time_s": 0.004, "flops": 0, "bytes": 2e7}
    (row,) = predict([search], "--on", "RTX 4090")[0].itertuples()
    assert 1 < row.speedup < 1.2 * 6.5


def test_totals_are_weighted_by_launches_and_labelled(predict):
    table, done = predict(
        [COPY | {"launches": 1000}, GEMM | {"launches": 500}], "--on", "H200", "B200"
    )
    assert "Kernel time only" in done.stdout
    for gpu, rows in table.groupby("gpu"):
        total = 1000 * rows["predicted_s"].iloc[0] + 500 * rows["predicted_s"].iloc[1]
        line = next(line for line in done.stdout.splitlines() if line.startswith(gpu))
        assert all(
            text in line for text in ("1,500", "6.00 s", f"{total:.2f} s", f"{6 / total:.2f}x")
        )


def test_several_targets_can_be_given_in_any_usual_way(predict):
    table = predict([COPY], "--on", "L4,T4", "--on", "h200", "B200")[0]
    assert table["gpu"].tolist() == ["L4", "T4", "H200 SXM", "B200"]


def test_the_measured_clock_is_honoured(predict):
    """The same cycles at a lower clock say the same about another GPU."""
    row = {"kernel": "k", "gpu": "T4", "flops": 5e11, "bytes": 1e6}
    listed, slow = (
        predict([row | {"clock_mhz": mhz, "time_s": 159 / mhz}], "--on", "B200")
        for mhz in (1590, 585)
    )
    assert slow[0]["predicted_s"][0] == pytest.approx(listed[0]["predicted_s"][0], rel=0.03)
    assert "585 MHz" in slow[1].stderr


def test_bytes_are_recovered_from_a_throughput(predict):
    ways = {"counted_bytes": 1e10, "dram_throughput_bytes_s": 2.5e12, "dram_utilization": 25 / 33.5}
    rows = [without(COPY, "bytes", "flops") | {"kernel": way, way: ways[way]} for way in ways]
    table, done = predict(rows, "--on", "B200")
    assert table["predicted_s"].tolist() == pytest.approx([table["predicted_s"][0]] * 3)
    assert "The bytes of 2 workloads" in done.stderr


def test_times_alone_give_a_warning_and_a_wider_interval(predict):
    known = predict([COPY], "--on", "B200")[0]
    blind, done = predict([without(COPY, "bytes", "flops")], "--on", "B200")
    assert (blind["limit"][0], blind["assumed"][0]) == ("unknown", "no-counters")
    assert blind["width"][0] > known["width"][0]
    assert "Warning: Nothing says what limits" in done.stderr


def test_tensor_work_is_found_however_it_shows(predict):
    bare = without(GEMM, "flops", "precision")
    rows = {
        "stated": GEMM,
        "tensor-cores": bare | {"flops": 3e12},
        "tensor-from-utilization": bare | {"tensor_utilization": 0.758},
        "tensor-uncounted": bare | {"counted_flops": 1e9, "tensor_instructions": 1e8},
        "idle": bare | {"counted_flops": 1e9, "tensor_instructions": 0},
    }
    table = predict([row | {"kernel": name} for name, row in rows.items()], "--on", "B200")[0]
    table = table.set_index("kernel").loc[list(rows)]
    assert table["assumed"].tolist() == ["", *list(rows)[1:-1], ""]
    stated, *found = table["predicted_s"].iloc[:3]
    assert found == pytest.approx([stated] * 2, rel=0.01)


def test_a_precision_that_the_target_lacks_runs_at_the_next_one(predict):
    """An A100 has 312 TFLOP/s in bf16, and no fp8."""
    table, done = predict([GEMM | {"precision": "fp8", "time_s": 0.002}], "--on", "A100 SXM 80GB")
    assert "no peak for fp8 on A100 SXM 80GB" in done.stderr
    assert 3e12 / 312e12 < table["predicted_s"][0] < 1.6 * 3e12 / 312e12


def test_no_interval_goes_below_the_roofline(predict):
    table, _ = predict([COPY | {"gpu": "T4", "time_s": 0.04}], "--on", "B200", "RTX 3060")
    assert table["assumed"].tolist() == ["", ""]
    assert (table["low_s"] > [0.95 * 1e10 / 7700e9, 0.95 * 1e10 / 360e9]).all()


def test_another_vendor_gets_a_warning_and_a_wider_interval(predict):
    table = predict([GEMM], "--on", "B200", "MI210")[0]
    assert table["assumed"].tolist() == ["", "other-vendor"]
    assert (
        table["high_s"][1] / table["predicted_s"][1] > table["high_s"][0] / table["predicted_s"][0]
    )


def test_a_target_may_exist_only_in_the_users_tables(predict, tmp_path):
    facts = {"sm_count": 132, "fp32_lanes_per_sm": 128, "clock_mhz": 1980, "bandwidth_gb_s": 1675}
    pd.DataFrame([{"gpu": "Prototype"} | facts]).to_csv(tmp_path / "gpus.csv", index=False)
    table = predict([COPY], "--on", "Prototype", "--gpus", "gpus.csv")[0]
    assert table["speedup"][0] == pytest.approx(0.5, rel=0.15)

    other = COPY | facts | {"kernel": "other", "gpu": "Prototype", "time_s": 0.009}
    table = predict([COPY, other], "--on", "prototype")[0].set_index("kernel")
    assert table.loc["copy", "speedup"] == pytest.approx(0.5, rel=0.15)
    assert table.loc["other", ["predicted_s", "assumed"]].tolist() == [0.009, "measured"]


def test_a_spec_gives_its_data_section(predict, tmp_path):
    write(tmp_path / "mine.csv", "op,latency,bytes,flops\ncopy,4,1e10,0\n")
    columns = "{kernel: op, time_s: {from: latency, unit: ms}}"
    write(tmp_path / "spec.yaml", f"data: {{source: mine.csv, gpu: H100 SXM, columns: {columns}}}")
    expected = predict([COPY], "--on", "B200")[0]["predicted_s"][0]
    assert predict("spec.yaml", "--on", "B200")[0]["predicted_s"][0] == pytest.approx(expected)


def test_several_measured_gpus_are_all_learned_from(predict, simulated):
    rows = simulated.frame
    table, _ = predict(rows[rows["gpu"] != "GTX 980"], "--on", "GTX 980")
    both = table.merge(rows[["kernel", "config", "gpu", "time_s"]])
    assert set(both["source_gpu"]) == {"GTX Titan X"}
    assert np.abs(both["predicted_s"] / both["time_s"] - 1).mean() < 0.25


def test_public_data_is_learned_from_credited_and_kept_apart(predict, mirror):
    row = {
        "kernel": "vAdd",
        "config": "problem_size=131072 threads_per_block=64",
        "gpu": "Tesla K20",
        "time_s": 1.0,
    }
    alone = predict([row], "--on", "GTX 980")[0]
    table, done = predict([row], "--on", "GTX 980", "--with", "amaris2016")
    assert len(table) == 1
    assert 0.01 < abs(np.log(table["predicted_s"][0] / alone["predicted_s"][0])) < 0.7
    assert "Amaris" in done.stderr


def test_a_real_ncu_export_goes_through_in_one_command(predict, shared_data):
    table, done = predict(shared_data / "profiles/ncu/details-t4-full-rules.csv", "--on", "B200")
    assert table[["source_gpu", "limit"]].to_numpy().tolist() == [["T4", "dram"]]
    assert 8 < table["speedup"][0] < 7700 / 320
    assert "585 MHz" in done.stderr


def test_names_stay_text(predict, tmp_path):
    names = ["=1+1", "../x", "<b>", "[red]x[/]", "{}", "\x1b[2J"]
    table, done = predict(
        [without(COPY, "flops", "bytes") | {"kernel": name} for name in names], "--on", "B200"
    )
    assert sorted(table["kernel"]) == sorted(names)
    assert "\n'=1+1," in (tmp_path / "out.csv").read_text()
    assert all(name in done.stdout for name in names[:-1])
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["in.csv", "--on", "B2000"], 'Did you mean "B200"'),
        (["in.csv", "--on", "A100"], "ambiguous"),
        (["in.csv", "--on", ","], "empty"),
        (["in.csv", "--on", "B200", "--with", "datacentre"], 'Did you mean "datacenter"'),
        (["in.csv", "--on", "B200", "-o", "in.csv"], "would be overwritten"),
        (["in.csv", "--on", "B200", "-o", "in.csv/out.csv"], "cannot be written"),
        (["in.csv", "--on", "B200", "--gpus", "none.csv"], "none.csv"),
        (["in.csv", "--on", "Half", "--gpus", "gpus.csv"], "incomplete"),
        (["in.csv"], "--on"),
        (["in.csv", "--on", "B200", "--steps", "steps.csv"], "only a PyTorch trace"),
        (["in.csv", "--on", "B200", "--steps", "a.csv", "-o", "a.csv"], "would be overwritten"),
        (["in.csv", "--on", "B200", "--price", "B200=free"], "B200=5.50"),
        (["in.csv", "--on", "B200", "--price", "B200=5,50"], '"B200=5,50" is not'),
        (["in.csv", "--on", "B200", "--price", "L4=1"], "Add it to --on"),
        (["in.csv", "--model", "none", "--with", "moe"], "does not go with --model"),
        (["none.csv", "--on", "B200"], "no such file"),
        (["stranger.csv", "--on", "B200"], "--gpus"),
        (["spec.yaml", "--on", "B200"], "spec.yaml, line 1"),
    ],
)
def test_bad_input_gets_one_clear_message(quick_cli, tmp_path, arguments, said):
    table = write(tmp_path / "in.csv", "kernel,gpu,time_s\nk,T4,1\n").read_text()
    write(tmp_path / "stranger.csv", table.replace("T4", "Stranger"))
    write(tmp_path / "gpus.csv", "gpu,sm_count\nHalf,10\n")
    write(tmp_path / "spec.yaml", "data: none.csv\n")
    done = quick_cli("predict", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr.splitlines()[-1]
    assert (tmp_path / "in.csv").read_text() == table


def test_predict_and_fit_stay_functions_and_import_no_slow_library():
    script = f"""
import sys, evalkit.prediction.forecast
print(evalkit.predict({str(ROOT / "examples/timings.csv")!r}, on="B200")["source_gpu"][0])
print({{"matplotlib", "mlflow"}} & set(sys.modules))
import evalkit.prediction.fit
print(callable(evalkit.fit))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["A100 SXM 80GB", "set()", "True"], done.stderr


def test_a_bad_answer_of_the_hybrid_is_caught(monkeypatch):
    monkeypatch.setattr(Hybrid, "predict", lambda _, rows: np.zeros(len(rows)))
    with pytest.raises(evalkit.InputError, match="predicted a time of zero or less"):
        evalkit.predict(pd.DataFrame([COPY]), on="B200")


def test_a_t4s_tensor_cores_are_found_from_the_rate(predict):
    """A T4 has 65 TFLOP/s in fp16 and an A100 312, against 8 and 19.5 in fp32."""
    row = {"kernel": "gemm", "gpu": "T4", "time_s": 0.025, "flops": 1e12, "bytes": 1e8}
    stated = predict([row | {"precision": "fp16"}], "--on", "A100 SXM 80GB")[0]
    found = predict([row], "--on", "A100 SXM 80GB")[0]
    assert (stated["assumed"][0], found["assumed"][0]) == ("", "tensor-cores")
    assert found["predicted_s"][0] == pytest.approx(stated["predicted_s"][0])
    assert 0.999 <= found["predicted_s"][0] / (1e12 / 312e12) < 2


def test_a_locked_clock_is_compared_at_like_clocks(predict):
    """A B300 has a B200's SMs and bandwidth, and both boost well past the measured 1,100 MHz."""
    table, done = predict(CASES / "locked_clock.csv", "--gpu", "B200", "--on", "B200", "B300")
    b200, b300 = table["predicted_s"]
    assert b200 == pytest.approx(b300, rel=0.05)
    assert 200e-6 * 1100 / 1965 < b200 < 170e-6
    assert "listed-clock" in table["assumed"][0].split()
    assert "1,100 MHz" in done.stderr


@pytest.mark.parametrize("has_the_others", [False, True])
def test_an_ncu_export_that_counts_only_fp32_gets_a_warning(predict, tmp_path, has_the_others):
    operations = ["fadd", "fmul", "ffma"]
    metrics = {"gpu__time_duration.sum": ("ns", 100_000), "dram__bytes.sum": ("byte", 1e6)}
    if has_the_others:
        operations += ["dadd", "dmul", "dfma", "hadd", "hmul", "hfma"]
        metrics["sm__inst_executed_pipe_tensor.sum"] = ("inst", 0)
    for name in operations:
        count = 1e6 if name.startswith("f") else 0
        metrics[f"smsp__sass_thread_inst_executed_op_{name}_pred_on.sum"] = ("inst", count)
    header, first = (CASES / "locked_clock.csv").read_text().splitlines()[:2]
    launch = first.rsplit(",", 3)[0]
    lines = [f'{launch},"{name}","{unit}","{value:.0f}"' for name, (unit, value) in metrics.items()]
    export = write(tmp_path / "ncu.csv", "\n".join([header, *lines]))
    table, done = predict(export, "--gpu", "B200", "--on", "H100 SXM")
    assert ("counters-missing" in table["assumed"][0].split()) != has_the_others
    assert ("fp64, fp16, tensor" in done.stderr) != has_the_others


def test_a_collective_in_any_table_is_kept_as_measured(predict):
    collective = {"kernel": "ncclDevKernel_AllReduce", "gpu": "H100 SXM", "time_s": 0.01}
    table = predict([COPY, collective], "--on", "B200")[0].set_index("limit")
    assert table.loc["communication", "predicted_s"] == 0.01
    assert table.loc["dram", "speedup"] > 1.5


def test_python_gives_the_table_that_the_command_writes(predict):
    written = predict([COPY, GEMM], "--on", "H200", "B200")[0].drop(columns="width")
    returned = evalkit.predict(pd.DataFrame([COPY, GEMM]), on=["H200", "B200"])
    pd.testing.assert_frame_equal(returned, written, check_dtype=False)


def test_a_saved_model_predicts_rows_that_have_no_time(quick_cli, tmp_path):
    """The roofline of 3.2 GB on a T4, which has 320 GB/s, is 10 ms."""
    measured = pd.DataFrame([COPY, GEMM])
    evalkit.fit(measured, "roofline", cross_validate=False).save(tmp_path / "model")
    write(tmp_path / "rows.csv", "kernel,flops,bytes,precision\ncopy,0,3.2e9,fp32\n")
    done = quick_cli("predict", "rows.csv", "--model", "model", "--on", "T4", "-o", "out.csv")
    assert "10.0 ms" in done.stdout
    assert pd.read_csv(tmp_path / "out.csv")["predicted_s"].item() == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("case", "gpu", "least_s"),
    [("fp64_peak", "GB300", 0.18), ("fp64_tensor", "B200", 0.0297), ("int8_peak", "B300", 0.0071)],
)
def test_no_time_beats_the_targets_real_peak(predict, case, gpu, least_s):
    table, done = predict(CASES / f"{case}.csv", "--on", gpu)
    assert least_s <= table["predicted_s"][0] < 2 * least_s
    assert "roofline" not in done.stderr


def test_an_impossible_measurement_is_left_out(predict, tmp_path):
    """The 8192-cubed product takes 1.11 ms at an H100's peak."""
    path = SHARED_CASES / "impossible_source.csv"
    table, done = predict(path, "--on", "H100 SXM")
    assert 1.11e-3 < table["predicted_s"].item() < 2e-3
    assert "Warning: Left out 1 of 1 rows as impossible" in done.stderr
    write(tmp_path / "spec.yaml", f"data: {{source: '{path}', drop: []}}")
    assert len(predict("spec.yaml", "--on", "H100 SXM")[0]) == 2


def test_work_that_was_only_inferred_gives_way_to_the_measured_time(predict):
    """These sizes would take 14 ms as a softmax in fp32."""
    row = {"kernel": "softmax", "gpu": "T4", "time_s": 1e-3, "m": 2**16, "k": 2**13}
    assert "work-ignored" in predict([row], "--on", "L4")[0]["assumed"].item()


def test_a_shape_with_no_precision_takes_the_one_that_its_rate_needs(predict):
    """This is 275 TFLOP/s. An A100 has 156 in tf32 and 312 in fp16."""
    row = {"operator": "gemm", "gpu": "A100 SXM 80GB", "time_s": 4e-3} | dict.fromkeys("mnk", 8192)
    found, stated = (
        predict([row | more], "--on", "B200")[0] for more in ({}, {"precision": "fp16"})
    )
    assert found["predicted_s"].item() == pytest.approx(stated["predicted_s"].item())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dataframes_own_sizes_are_not_merged_as_repeats():
    rows = pd.DataFrame({"kernel": "mix", "gpu": "T4", "tokens": [64, 512], "time_s": [1e-4, 8e-4]})
    assert sorted(evalkit.predict(rows, on="L4")["source_s"]) == [1e-4, 8e-4]


def test_a_folder_gives_the_traces_in_it(predict, quick_cli, tmp_path):
    folder = shutil.copytree(SHARED_CASES / "ranks", tmp_path / "ranks")
    expected = evalkit.predict(sorted(folder.iterdir()), on="B200")
    write(folder / "notes.txt", "two ranks")
    table, _ = predict(folder, "--on", "B200")
    assert table["total_s"].tolist() == pytest.approx(expected["total_s"].tolist())
    (tmp_path / "empty").mkdir()
    assert "holds no trace" in quick_cli("predict", "empty", "--on", "B200").stderr
