"""A clock or power limit that was set is part of the workload. One that drifts is not."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec

CASES = Path(__file__).parents[1] / "cases"
A100 = "A100 SXM 80GB"
KERNELS = ("stencil", "reduce", "scan")


def runs(values, name="clock_mhz", gpu=A100, kernels=KERNELS):
    rows = pd.DataFrame(product(kernels, values), columns=["kernel", name])
    return rows.assign(gpu=gpu, time_s=1e-4 * (1 + rows["kernel"].str.len()) + 0.1 / rows[name])


def load(*tables, **keys):
    return load_measurements(DataSpec(source=[pd.concat(tables, ignore_index=True)], **keys))


def configs(data, gpu=A100):
    return set(data.frame.loc[data.frame["gpu"] == gpu, "config"])


def test_a_sweep_of_clocks_keeps_every_row_with_its_own_peak():
    data = load_measurements(DataSpec(source=CASES / "clock_sweep.csv"))
    assert len(data.frame) == 15
    assert [found for found in data.findings if found.level == "warning"] == []
    row = data.frame.set_index(["kernel", "config"]).loc["stencil", "clock_mhz=1005"]
    assert row["time_s"] == pytest.approx(545.1e-6)
    assert row["peak_fp32_flops"] == pytest.approx(2 * 6912 * 1005e6)


@pytest.mark.parametrize("kernels", [KERNELS, KERNELS[:1]], ids=["three kernels", "one"])
@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("clock_mhz", [1215, 1410]),
        ("clock_mhz", list(range(1200, 1411, 15))),
        ("clock_mhz", list(range(210, 1411, 15))),
        ("memory_clock_mhz", [1215, 1593]),
        ("power_limit_w", [395, 400]),
    ],
    ids=["two clocks", "fine steps", "every clock", "memory", "power"],
)
def test_each_level_is_a_workload_and_its_repeats_are_merged(name, levels, repeats, kernels):
    data = load(runs(levels * repeats, name, kernels=kernels))
    assert len(data.frame) == len(levels) * len(kernels)
    assert configs(data) == {f"{name}={level}" for level in levels}
    assert data.roles[name] == "static"


def test_readings_that_jitter_around_set_clocks_are_those_clocks():
    data = load(runs([1004.6, 1005.1, 1005.3, 1409.2, 1410.0, 1410.4]))
    assert configs(data) == {"clock_mhz=1005", "clock_mhz=1410"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.normal(1400, 8, 18),
        lambda random: random.choice([1380, 1395, 1410], 18),
        lambda random: 1410 - 15 * random.integers(0, 14, 18),
        lambda random: 1410 - 15 * random.geometric(0.3, 300).clip(max=8),
    ],
    ids=["noise", "boost", "throttling", "many repeats"],
)
def test_a_clock_that_drifts_between_repeats_is_merged(draw, seed):
    clocks = draw(np.random.default_rng(seed))
    data = load(runs([1] * (len(clocks) // 3)).assign(clock_mhz=clocks))
    assert (len(data.frame), configs(data)) == (3, {"default"})


def test_the_clock_that_ncu_measured_was_never_set():
    assert len(load(runs([900, 1410]).assign(tool="ncu")).frame) == 3


def test_a_clock_that_follows_the_power_limit_is_no_second_setting():
    table = runs([150, 250, 400], "power_limit_w")
    data = load(table.assign(clock_mhz=800 + 1.5 * table["power_limit_w"]))
    assert configs(data) == {"power_limit_w=150", "power_limit_w=250", "power_limit_w=400"}


@pytest.mark.parametrize(
    ("on_a100", "on_t4", "shared"),
    [
        ([1410], [1590], {"default"}),
        ([1005, 1410], [1590], {"default"}),
        ([1005, 1410], [1005, 1590], {"default", "clock_mhz=1005"}),
        ([1005, 1410], [1005, 1410, 1590], {"clock_mhz=1005", "clock_mhz=1410"}),
    ],
)
def test_gpus_with_different_rated_clocks_line_up(on_a100, on_t4, shared):
    data = load(runs(on_a100), runs(on_t4, gpu="T4"))
    assert len(data.frame) == 3 * (len(on_a100) + len(on_t4))
    assert configs(data) & configs(data, "T4") == shared


def test_a_setting_extends_a_given_config_even_across_files():
    tables = [runs([clock]).assign(config="small") for clock in (1005, 1410)]
    data = load_measurements(DataSpec(source=tables))
    assert configs(data) == {"small clock_mhz=1005", "small clock_mhz=1410"}
