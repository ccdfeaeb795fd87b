"""What is guessed about a bare table: its kernels, and which columns models may see."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import evalkit
from evalkit.advice.guesses import guess_data_spec
from evalkit.pipeline import prepare

CASES = Path(__file__).parent.parent / "cases"
TICKS = pd.read_csv(CASES / "ticks.csv")
IRREGULAR = [1013, 4409, 19_813, 70_111, 311_009, 1_200_007, 5_000_011, 20_000_003]


def sweep(sizes, gpus=("T4",), kernels=("spmv",)):
    """Times that are proportional to the column `foo`, to within 3%."""
    rows = [(kernel, gpu, size) for kernel in kernels for gpu in gpus for size in sizes]
    table = pd.DataFrame(rows, columns=["kernel", "gpu", "foo"])
    noise = np.random.default_rng(0).lognormal(0, 0.03, len(table))
    speed = 1 + pd.factorize(table["gpu"])[0]
    return table.assign(time_s=1e-8 * table["foo"] * noise / speed)


def test_timer_ticks_are_static_on_no_path(quick_cli, tmp_path):
    path = CASES / "ticks.csv"
    assert quick_cli("init", path, "-o", "s.yaml").returncode == 0
    assert "#   ticks: it follows the time" in (tmp_path / "s.yaml").read_text()
    assert '"ticks" as measured' in " ".join(quick_cli("check", path).stdout.split())
    tables = [prepare(source).data[0].frame for source in (path, tmp_path / "s.yaml")]
    for table in [*tables, evalkit.load_dataset(path), evalkit.load_dataset(TICKS)]:
        assert len(table) == 48
        assert "ticks" not in table
        assert not table["config"].str.contains("ticks").any()


def test_a_fitted_model_ignores_timer_ticks():
    model = evalkit.fit(CASES / "ticks.csv", "linear")
    rows = TICKS.drop(columns="time_s")
    assert np.array_equal(model.predict(rows), model.predict(rows.assign(ticks=1)))


@pytest.mark.parametrize("gpus", [["T4"], ["T4", "L4"]])
@pytest.mark.parametrize(
    "disguise",
    [
        lambda ticks: ticks.round(),
        lambda ticks: (ticks / 32).round() * 32,
        lambda ticks: (1e13 / ticks).round(),
        lambda ticks: (1000 * ticks**0.5).round(),
        lambda ticks: (ticks / 1e6).map("{:.3f} ms".format),
    ],
    ids=["ticks", "coarse timer", "rate", "root", "text"],
)
def test_any_column_that_follows_the_time_is_hidden(disguise, gpus):
    table = pd.concat([TICKS.assign(gpu=gpu) for gpu in gpus], ignore_index=True)
    noise = np.random.default_rng(0).lognormal(0, 0.2, len(table))
    table["foo"] = disguise(table.pop("ticks") * noise)
    loaded = evalkit.load_dataset(table)
    assert len(loaded) == len(table)
    assert "foo" not in loaded
    assert not loaded["config"].str.contains("foo").any()


@pytest.mark.parametrize(
    "table",
    [
        sweep(IRREGULAR, gpus=["T4", "L4"]),
        sweep(IRREGULAR, kernels=["csr", "coo"]),
        sweep(IRREGULAR).rename(columns={"foo": "foo_nnz"}),
        sweep([2**power for power in range(10, 20)]),
        sweep(range(1100, 9000, 1100)),
    ],
    ids=["same on two GPUs", "same for two kernels", "title", "round", "even steps"],
)
def test_an_honest_size_stays(table):
    loaded = evalkit.load_dataset(table)
    assert sorted(loaded[table.columns[2]]) == sorted(table.iloc[:, 2])


def test_a_size_stays_that_is_the_same_in_each_gpus_file(tmp_path):
    paths = [tmp_path / "L4.csv", tmp_path / "T4.csv"]
    for gpu, rows in sweep(IRREGULAR, gpus=["T4", "L4"]).groupby("gpu"):
        rows.to_csv(tmp_path / f"{gpu}.csv", index=False)
    assert guess_data_spec(paths).keys["roles"] == {"foo": "static"}


def test_a_hidden_column_still_keeps_different_workloads_apart():
    table = sweep(IRREGULAR)
    loaded = evalkit.load_dataset(table)
    assert "foo" not in loaded
    assert sorted(loaded["time_s"]) == approx(sorted(table["time_s"]))


def test_a_column_of_layers_names_the_kernels():
    table = evalkit.load_dataset(CASES / "layer_column.csv", gpu="A100 SXM 80GB")
    assert table["kernel"].tolist() == ["mix_in", "mix_in", "squash", "squash"]
    assert table["time_s"].sum() == approx(217e-6)


def test_an_imported_table_predicts_as_its_export(quick_cli, tmp_path):
    export = CASES / "nvbench_type_axis.json"
    assert quick_cli("import", export, "-o", "t.csv").returncode == 0
    for source, out in ((export, "a.csv"), ("t.csv", "b.csv")):
        assert quick_cli("predict", source, "--on", "B200", "-o", out).returncode == 0
    direct, imported = (pd.read_csv(tmp_path / name) for name in ("a.csv", "b.csv"))
    assert (len(imported), imported["source_s"].sum()) == (5, approx(3.78e-3))
    assert imported["predicted_s"].tolist() == approx(direct["predicted_s"].tolist())


def test_the_axes_of_an_imported_table_are_not_taken_for_evalkits_columns(tmp_path):
    (tmp_path / "t.csv").write_text(
        "kernel,config,gpu,time_s,launches,tool,full_name,Threads,Precision\n"
        "scan,Threads=4 Precision=high,T4,0.5,1,nvbench,scan,4,high\n"
    )
    table = evalkit.load_dataset(tmp_path / "t.csv")
    assert table[["Threads", "Precision"]].to_numpy().tolist() == [[4, "high"]]
    assert not {"threads", "precision"} & set(table)


def test_a_repeat_count_chosen_from_the_time_reaches_no_model_and_no_config():
    (data,) = prepare(CASES.parent / "data" / "cases" / "iterations_leak.csv").data
    assert data.roles.get("iterations", "timing") == "timing"
    assert not data.frame["config"].str.contains("iterations").any()


@pytest.mark.parametrize(
    "rows",
    [
        "batch,time_ms\nf,T4,8,4\nf,L4,64,6",
        "batch,time_ms\nf,T4,1,1\nf,T4,2,2\nf,T4,4,4\nf,L4,4,1\nf,L4,8,2\nf,L4,16,4\nf,L4,32,8",
        "edges,time_ms\nf,T4,10,1\nf,T4,20,3\nf,L4,30,2\nf,L4,40,7",
        "version,time_ms\nf,T4,v1,5.6\nf,T4,v2,4",
    ],
)
def test_different_work_is_not_merged(rows):
    table = pd.read_csv(io.StringIO(f"op,gpu,{rows}"))
    assert evalkit.load_dataset(table)["config"].nunique() == table.iloc[:, 2].nunique()


def test_a_format_without_a_peak_leaves_the_other_rows_theirs():
    rows = {
        "op": "matmul",
        "gpu": "A100 SXM 80GB",
        "dtype": ["float64", "int4"],
        "time_ms": [120, 2],
    }
    table = evalkit.load_dataset(pd.DataFrame(rows))
    assert table["precision"].tolist() == ["fp64", "int4"]
    assert table.at[0, "peak_flops"] == approx(9.7e12, rel=0.01)


def test_a_kernel_may_be_called_like_a_gpu():
    table = pd.DataFrame({"model": ["m20", "m30", "m40", "m50"], "time_ms": [1, 2, 3, 4]})
    assert evalkit.load_dataset(table, gpu="L4")["kernel"].tolist() == table["model"].tolist()


def test_the_unit_of_each_rows_time_is_not_static():
    rows = {"kernel": "copy", "n": [64, 4096], "time": [3.5, 1.5], "unit": ["us", "ms"]}
    table = evalkit.load_dataset(pd.DataFrame(rows), gpu="L4")
    assert table["config"].tolist() == ["problem_size=4096", "problem_size=64"]
    assert "unit" not in table
