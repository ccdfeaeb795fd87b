"""Loading a table for a target other than time: the outcomes, their units, and what is hidden."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

from evalkit import InputError
from evalkit.data.columns import target_named
from evalkit.data.conditions import jobs_of
from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec


def load(source, target, **keys):
    spec = DataSpec(source=source, **keys)
    return load_measurements(spec, target=target_named(target))


def one_row(**cells):
    return pd.DataFrame([{"kernel": "add", "gpu": "T4", **cells}])


def noisy(**more):
    """Three kernels of eight sizes on three GPUs, with times and powers that vary apart."""
    random = np.random.default_rng(0)
    keys = itertools.product("abc", 2.0 ** np.arange(20, 28), ["T4", "L4", "A40"])
    rows = pd.DataFrame(keys, columns=["kernel", "problem_size", "gpu"])
    return rows.assign(
        flops=10 * rows["problem_size"],
        time_s=1e-10 * rows["problem_size"] * random.uniform(0.7, 1.4, len(rows)),
        power_w=random.uniform(25, 70, len(rows)),
    ).assign(**more)


def kinds(data):
    return {finding.kind for finding in data.findings}


@pytest.mark.parametrize(
    "cells",
    [
        {"Time (ms)": 2000, "Power (W)": 36},
        {"time/ms": 2000, "power/W": 36},
        {"time_s": 2, "avg_power_mw": 36000},
        {"time_s": 2, "power.draw [W]": "36.0 W"},
        {"time_s": 2, "power": "36000 mW"},
        {"time_s": 2, "nvml_power": 36},
        {"time_s": 2, "Energy (mJ)": 72000},
        {"time_s": 2, "ENERGY_MJ": 72000},
        {"time_s": 2, "Energy (MJ)": 72e-6},
        {"time_s": 2, "energy in Wh": 0.02},
        {"Watts": 36, "Joules": 72},
    ],
    ids=str,
)
def test_two_outcomes_give_the_third_in_any_unit(cells):
    data = load(one_row(**cells), "energy_j")
    outcomes = data.frame.loc[0, ["time_s", "power_w", "energy_j"]].tolist()
    assert outcomes == pytest.approx([2, 36, 72])
    assert {"time_s", "power_w", "energy_j"} <= set(data.having("timing"))


def test_a_column_that_the_spec_maps_keeps_the_unit_of_its_title():
    data = load(one_row(time_s=2, rail_mw=36000), "power_w", columns={"power_w": "rail_mw"})
    assert data.frame["power_w"].item() == 36


def test_power_needs_no_time_and_time_can_come_from_the_others():
    assert len(load(noisy().drop(columns="time_s"), "power_w").frame) == 72
    assert load(one_row(power_w=36, energy_j=72), None).frame["time_s"].item() == 2


def test_without_a_target_no_outcome_is_added():
    assert "energy_j" not in load(one_row(time_s=2, power_w=36), None).frame


def test_each_repeat_gets_its_energy_before_the_median_is_taken():
    rows = pd.concat([one_row(time_s=t, power_w=p) for t, p in ((1, 60), (2, 10), (3, 30))])
    assert load(rows, "energy_j").frame["energy_j"].item() == 60


def test_rows_without_the_target_are_left_out_with_a_warning():
    data = load(noisy(power_w=lambda rows: rows["power_w"].mask(rows.index < 5)), "energy_j")
    assert len(data.frame) == 67
    assert "no-target" in kinds(data)


@pytest.mark.parametrize("target", ["power_w", "energy_j"])
def test_one_impossible_power_is_left_out_and_a_wrong_unit_is_refused(target):
    rows = noisy()
    data = load(rows.assign(power_w=rows["power_w"].mask(rows.index == 5, 19_400)), target)
    assert len(data.frame) == len(rows) - 1
    assert data.left_out["reason"].tolist() == ["impossible"]
    for factor in (1000, 0.001):
        wrong = rows.assign(power_w=factor * rows["power_w"])
        with pytest.raises(InputError, match="24 of the 24 powers on A40 are impossible"):
            load(wrong, target)
        assert len(load(wrong, target, drop=[]).frame) == len(rows)


def test_energy_in_another_unit_than_power_and_time_is_refused():
    rows = noisy()
    with pytest.raises(InputError, match=r"about 1e\+03 times"):
        load(rows.assign(energy_j=1000 * rows["power_w"] * rows["time_s"]), "energy_j")


def test_outcomes_that_disagree_are_reported():
    rows = one_row(time_s=2, power_w=36, energy_j=216)
    assert "outcomes-disagree" in kinds(load(rows, "energy_j"))


@pytest.mark.parametrize(
    ("cells", "target", "message"),
    [
        ({}, "power_w", "has no power among"),
        ({"power": 36}, "energy_j", '"power" has no unit'),
        ({"avg_power_w": 36, "gpu_power_w": 30}, "power_w", "could be any of"),
        ({"power_w": 0}, "power_w", "row 0: `power_w` must be above zero"),
        ({"heat": "warm"}, "heat", "is not a number"),
        ({"power_w": 36}, "energy", "energy_j"),
        ({"flops": 1}, "flops", "known before a run"),
    ],
)
def test_a_bad_target_gets_a_message(cells, target, message):
    with pytest.raises(InputError, match=message):
        load(one_row(time_s=2, **cells), target)


def test_any_column_can_be_the_target_and_what_derives_from_it_is_hidden():
    data = load(noisy(heat=lambda rows: rows["power_w"] + 9), "heat", derive={"twice": "2 * heat"})
    assert {"heat", "twice", "time_s", "power_w"} <= set(data.having("timing"))
    product = load(one_row(time_s=2, power_w=36), "edp", derive={"edp": "energy_j * time_s"})
    assert product.frame["edp"].item() == 144


@pytest.mark.parametrize("target", ["power_w", "energy_j"])
@pytest.mark.parametrize(
    ("disguise", "formula"),
    [("power", "power_w / 3"), ("time", "1e3 * time_s"), ("energy", "flops / power_w / time_s")],
)
def test_the_guard_protects_every_outcome(target, disguise, formula):
    rows = noisy(x=lambda rows: rows.eval(formula))
    with pytest.raises(InputError, match=f"`x` is the measured {disguise} in disguise"):
        load(rows, target, roles={"x": "static"})


def test_power_cannot_be_made_a_feature():
    with pytest.raises(InputError, match="an outcome of the run"):
        load(noisy(), None, roles={"power_w": "static"})


def limit_sweep():
    """Every run draws its whole limit, at a clock that the card chose."""
    rows = noisy().merge(pd.DataFrame({"power_limit_w": [30, 45, 70]}), how="cross")
    clocks = 20 * rows["power_limit_w"] + 15 * np.random.default_rng(0).integers(0, 9, len(rows))
    return rows.assign(power_w=rows["power_limit_w"], clock_mhz=clocks)


@pytest.mark.parametrize("target", ["time_s", "power_w", "energy_j"])
def test_a_limit_is_shown_and_the_clock_reached_under_it_is_not(target):
    data = load(limit_sweep(), target)
    assert data.roles["power_limit_w"] == "static"
    assert data.roles["loaded_clock_mhz"] == "timing"
    assert (data.frame.groupby("gpu")["clock_mhz"].nunique() == 1).all()
    trusted = load(limit_sweep(), target, trust=["clock_mhz"])
    assert trusted.frame["clock_mhz"].nunique() > 9


def test_a_swept_memory_clock_does_not_vouch_for_the_core_clock():
    rows = limit_sweep().rename(columns={"power_limit_w": "memory_clock_mhz"})
    data = load(rows.assign(memory_clock_mhz=50 * rows["memory_clock_mhz"]), "power_w")
    assert data.frame["memory_clock_mhz"].nunique() == 3
    assert (data.frame.groupby("gpu")["clock_mhz"].nunique() == 1).all()


@pytest.mark.parametrize("config", [None, "at {clock_mhz:.0f}", "run {index}"])
def test_a_clock_that_was_set_is_shown_however_the_config_is_written(config):
    rows = noisy().merge(pd.DataFrame({"clock_mhz": [600, 900, 1200]}), how="cross")
    if config:
        cells = rows.reset_index().to_dict("records")
        rows["config"] = [f"{row['problem_size']} {config.format(**row)}" for row in cells]
    assert set(load(rows, "power_w").frame["clock_mhz"]) == {600, 900, 1200}


def test_a_time_that_follows_a_set_clock_exactly_is_no_leak():
    cells = itertools.product((1e9, 7e9, 3e10), range(500, 1001, 100))
    rows = pd.concat(one_row(flops=f, clock_mhz=c, time_s=f / c / 2e9) for f, c in cells)
    assert load(rows, None).frame["clock_mhz"].nunique() == 6


def test_bandwidth_follows_the_memory_clock(tmp_path):
    rows = pd.concat(one_row(time_s=1, memF=clock) for clock in (1250, 2500, 5000))
    half = {"memory_clock_mhz": [2500]}
    assert load(rows, None, where=half).frame["bandwidth_gb_s"].item() == 320 / 2

    (tmp_path / "gpus.csv").write_text("gpu,rated_memory_clock_mhz\nT4,10000\n")
    rated = load(rows, None, where=half, gpus=tmp_path / "gpus.csv")
    assert rated.frame["bandwidth_gb_s"].item() == 320 / 4
    assert load(rows[:1], None).frame["bandwidth_gb_s"].item() == 320


@pytest.mark.parametrize("title", ["blocks", "launch"])
def test_a_launch_in_one_cell_is_read(title):
    frame = load(one_row(time_s=1, **{title: "(224000 2 1) (128 1 1)"}), None).frame
    assert frame.loc[0, ["grid_x", "blocks", "threads_per_block"]].tolist() == [224000, 448000, 128]
    rows = pd.concat(one_row(time_s=1, **{title: cell}) for cell in ("(2 1 1) (8 1 1)", "(2 1"))
    with pytest.raises(InputError, match="is not a grid and a block"):
        load(rows, None)


def test_kernel_tuners_power_and_settings_are_read(tmp_path):
    def entry(clock, power):
        settings = {"nvml_gr_clock": clock, "nvml_pwr_limit": 70}
        return settings | {"time": 2.0, "nvml_power": power, "core_freq": clock - 7}

    cache = {
        "device_name": "Tesla T4",
        "kernel_name": "add",
        "tune_params_keys": ["nvml_gr_clock", "nvml_pwr_limit"],
        "cache": {"600,70": entry(600, 30.0), "1200,70": entry(1200, 50.0)},
    }
    (tmp_path / "cache.json").write_text(json.dumps(cache))
    frame = load(tmp_path / "cache.json", "energy_j").frame.sort_values("clock_mhz")
    assert frame["energy_j"].tolist() == pytest.approx([0.06, 0.1])
    assert frame["loaded_clock_mhz"].tolist() == [593, 1193]
    assert frame["power_limit_w"].tolist() == [70, 70]
    assert jobs_of(frame).nunique() == 1


def test_a_job_is_a_config_without_its_conditions():
    jobs = {
        "m=64 clock_mhz=900": "m=64",
        "power_limit_w=100 n=3": "n=3",
        "clock_mhz=900": "default",
        "big input memory_clock_mhz=810": "big input",
        "n=3 core clock (mhz)=900": "n=3",
        "m=64 n=2": "m=64 n=2",
    }
    assert jobs_of(pd.DataFrame({"config": list(jobs)})).tolist() == list(jobs.values())
