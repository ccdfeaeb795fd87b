"""The spec that `evalkit init` writes, and the unit that it leaves to the user."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import small_table
from pytest import approx

import evalkit
from evalkit import InputError
from evalkit.pipeline import prepare

CASES = Path(__file__).parent.parent / "cases"
A100 = "A100 SXM 80GB"
WITHOUT_UNIT = ["step_time_no_unit", "triton_rates", "unit_in_a_column", "stats_per_kernel"]


@pytest.fixture
def init(quick_cli, tmp_path):
    """Write a case's spec, and check that it is refused as it stands, with the unit's line."""

    def write(case, command="predict"):
        done = quick_cli("init", CASES / f"{case}.csv", "--gpu", A100, "-o", "s.yaml")
        assert "Replace FILL-IN with the unit" in " ".join(done.stdout.split()), done.stderr
        spec = tmp_path / "s.yaml"
        line = spec.read_text().partition("FILL-IN")[0].count("\n") + 1
        refused = quick_cli(command, spec.name, *(["--on", "B200"] if command == "predict" else []))
        assert refused.returncode == 2
        assert f"s.yaml, line {line}: the unit of" in refused.stderr
        return spec

    return write


def filled_in(spec, unit, more=""):
    text = spec.read_text().replace("FILL-IN", unit).replace("\ndata:\n", f"\ndata:\n{more}")
    spec.write_text(text)
    return prepare(spec).data[0].frame


@pytest.mark.parametrize("case", WITHOUT_UNIT)
def test_a_bare_table_without_a_unit_gives_no_time(quick_cli, case):
    done = quick_cli("predict", CASES / f"{case}.csv", "--gpu", A100, "--on", "B200")
    assert done.returncode == 2
    with pytest.raises(InputError, match="unit"):
        evalkit.load_dataset(CASES / f"{case}.csv", gpu=A100)


@pytest.mark.parametrize(
    ("case", "kernels", "rows", "total_ms"),
    [
        ("step_time_no_unit", ["heron_b", "heron_l", "lynx_h", "otter_m", "otter_s"], 5, 2205.5),
        ("unit_in_a_column", ["blend", "twist"], 6, 39.27),
        ("stats_per_kernel", ["down_proj", "lookup", "up_proj"], 12, 4.275),
    ],
)
def test_the_filled_in_spec_reads_the_times(init, case, kernels, rows, total_ms):
    table = filled_in(init(case), "ms")
    assert table["kernel"].unique().tolist() == kernels
    assert (len(table), 1e3 * table["time_s"].sum()) == (rows, approx(total_ms))
    assert not table.columns.str.contains("y_value|time_stats|per_sec").any()


def test_rates_become_times_once_the_work_is_given(init):
    spec = init("triton_rates", "run")
    with pytest.raises(InputError, match="is a rate in GB/s, so its time needs each row's `bytes`"):
        filled_in(spec, "GB/s")
    table = filled_in(spec, "GB/s", "  derive: {bytes: 32768 * problem_size}\n")
    times = table.set_index(["kernel", "problem_size"])["time_s"]
    assert len(times) == 8
    assert times["Triton", 512] == approx(32768 * 512 / 301.5e9)
    assert times["Torch", 4096] == approx(32768 * 4096 / 655.75e9)


def test_a_unit_that_the_file_contradicts_is_refused(init):
    with pytest.raises(InputError, match="line 2: `metric_unit` contradicts"):
        filled_in(init("unit_in_a_column", "check"), "us")


def test_a_table_with_its_own_titles(quick_cli, tmp_path):
    table = small_table()
    own = {"Op": table["kernel"], "card": table["gpu"], "m: #": table["problem_size"]}
    own |= {"latency": table["time_s"] * 1e3, "rate": table["flops"] / table["time_s"]}
    own |= {"dtype": "float32", "run": 1}
    pd.DataFrame(own).to_csv(tmp_path / "my data.csv", index=False, sep=";", decimal=",")
    assert "Check the unit" in quick_cli("init", "my data.csv", "-o", "specs/mine.yaml").stdout
    spec = tmp_path / "specs" / "mine.yaml"
    text = spec.read_text()
    assert "#   rate: " in text
    assert quick_cli("init", "my data.csv", "-o", "specs/mine.yaml").returncode == 2
    assert spec.read_text() == text
    used = filled_in(spec, "ms")
    assert "The spec is valid" in quick_cli("check", spec).stdout
    assert sorted(used["time_s"]) == approx(sorted(table["time_s"]))
    assert {"m: #", "precision"} <= set(used)
    assert "rate" not in used


def after_init(quick_cli, tmp_path, *arguments):
    assert quick_cli("init", *arguments, "-o", "s.yaml").returncode == 0
    return prepare(tmp_path / "s.yaml").data[0].frame


def test_init_finds_a_column_for_each_kernel(quick_cli, tmp_path):
    frame = after_init(
        quick_cli, tmp_path, CASES.parent / "data" / "cases" / "wide_no_kernel.csv", "--gpu", "L4"
    )
    assert frame.set_index(["kernel", "problem_size"])["time_s"].to_dict() == approx(
        {
            ("library", 1024): 0.10e-3,
            ("library", 2048): 0.70e-3,
            ("mine", 1024): 0.12e-3,
            ("mine", 2048): 0.81e-3,
        }
    )


def test_real_wide_tables_line_up_across_gpus(shared_data, quick_cli, tmp_path):
    paths = sorted((shared_data / "more-profiles" / "tables").glob("gemv-wide-*"))
    rows = [line.split("|") for path in paths for line in path.read_text().splitlines()]
    printed_ms = [
        float(cell) for row in rows if row[1:] and row[1].strip().isdigit() for cell in row[7:9]
    ]
    frame = after_init(quick_cli, tmp_path, *paths)
    assert sorted(1e3 * frame["time_s"]) == approx(sorted(printed_ms))
    assert set(frame.groupby(["kernel", "config"])["gpu"].nunique()) == {2}
