"""Impossible rows are left out on the record, and many of them are refused."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import run_bare, spec_for

from evalkit import InputError
from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec

IMPOSSIBLE_ROW = Path(__file__).parents[2] / "cases" / "impossible_row.csv"


def load(table, **keys):
    return load_measurements(DataSpec(source=[table], **keys))


@pytest.fixture(scope="module")
def sound():
    """The case's 159 possible rows."""
    return load(IMPOSSIBLE_ROW).frame[["kernel", "gpu", "problem_size", "flops", "bytes", "time_s"]]


def too_short(table, rows):
    return table.assign(time_s=table["time_s"].mask(rows, table["time_s"] / 1000))


def test_one_mistyped_row_is_left_out_on_the_record():
    data = load(IMPOSSIBLE_ROW)
    assert (len(data.frame), data.left_out["reason"].tolist()) == (159, ["impossible"])
    (dropped,) = [found for found in data.findings if found.kind == "dropped"]
    assert dropped.message.startswith("Left out 1 of 160 rows as impossible")
    assert data.left_out["config"][0] in dropped.message

    kept = load(IMPOSSIBLE_ROW, drop=[])
    assert (len(kept.frame), len(kept.left_out)) == (160, 0)
    assert "too-fast" in {found.kind for found in kept.findings}


@pytest.mark.filterwarnings("ignore:Left out")
def test_one_mistyped_row_does_not_reverse_a_ranking(tmp_path):
    models = ["roofline", "calibrated-roofline"]
    run = run_bare(spec_for(IMPOSSIBLE_ROW, models), tmp_path / "run", jobs=1)
    assert run.rank_by.name == "log_error"
    assert run.summary["model"].tolist() == ["calibrated-roofline", "roofline"]
    assert run.summary["mape"][1] == pytest.approx(37.6, abs=0.3)

    table = pd.read_csv(IMPOSSIBLE_ROW)
    table.drop((table["bytes"] / table["time_s"]).idxmax()).to_csv(tmp_path / "t.csv", index=False)
    by_hand = run_bare(spec_for(tmp_path / "t.csv", models), tmp_path / "by-hand", jobs=1)
    assert run.summary["mape"].tolist() == pytest.approx(by_hand.summary["mape"].tolist())


@pytest.mark.parametrize(
    ("where", "scope"),
    [
        ("time_s > 0", "times are"),
        ("gpu == 'T4'", "times on T4 are"),
        ("kernel == 'k1'", 'times of "k1" are'),
        ("kernel == 'k1' and gpu == 'T4'", 'times of "k1" on T4 are'),
    ],
)
def test_a_wrong_unit_is_refused_and_placed(sound, where, scope):
    table = too_short(sound, sound.eval(where))
    with pytest.raises(InputError, match=f"{scope} faster .* wrong unit"):
        load(table)
    assert len(load(table, drop=[]).frame) == len(sound)


def test_a_few_scattered_slips_are_left_out(sound):
    data = load(too_short(sound, sound.index % 40 == 3))
    assert data.left_out["reason"].tolist() == ["impossible"] * 4


def test_in_a_tiny_table_one_row_is_a_slip_and_all_are_a_unit(sound):
    two = sound.head(2)
    assert len(load(too_short(two, two.index == 0)).frame) == 1
    for table in (two, sound.head(1)):
        with pytest.raises(InputError, match="wrong unit"):
            load(too_short(table, table.index >= 0))


@pytest.mark.parametrize(
    "row",
    [
        {"bytes": 30e6, "time_s": 6e-6},  # 5 TB/s, from an L2 of 40 MiB
        {"flops": 250e12, "time_s": 1.0},  # within the fp16 peak of 312 TFLOP/s
        {"flops": 130e12, "time_s": 1.0, "precision": "fp32"},  # within tf32's 156
        {"operator": "gemm", "m": 1, "n": 2**15, "k": 2**15, "time_s": 1.2e-3},  # as fp16
    ],
    ids=["from the L2", "no precision", "fp32 as tf32", "a shape with no precision"],
)
def test_a_row_that_could_be_real_is_kept(row):
    assert len(load(pd.DataFrame([{"kernel": "k", "gpu": "A100 SXM 80GB"} | row])).frame) == 1


def test_a_mistyped_repeat_does_not_halve_its_workloads_time(sound):
    first = sound.head(1)
    data = load(pd.concat([sound, too_short(first, first.index == 0)], ignore_index=True))
    assert data.frame["time_s"].tolist() == sound["time_s"].tolist()
    assert data.left_out["reason"].tolist() == ["impossible"]


@pytest.mark.parametrize("has_work", [True, False], ids=["with work", "sizes only"])
@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_a_slip_of_the_unit_is_found_at_every_size_of_a_sweep(sound, factor, has_work):
    sweep = sound.query("kernel == 'k0' and gpu == 'T4'").sort_values("problem_size")
    sweep = sweep if has_work else sweep.drop(columns=["flops", "bytes"])
    for at in (0, 1, -2, -1):
        slip = sweep.index == sweep.index[at]
        times = sweep["time_s"].mask(slip, sweep["time_s"] * factor)
        left_out = load(sweep.assign(time_s=times)).left_out
        assert left_out["time_s"].tolist() == times[slip].tolist()
