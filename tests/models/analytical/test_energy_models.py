"""The models of power and energy, against arithmetic and against simulated GPUs."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from evalkit.data.columns import ENERGY, POWER, TARGET, target_named
from evalkit.models.analytical.dvfs import Dvfs
from evalkit.models.analytical.energy_roofline import EnergyRoofline
from evalkit.models.analytical.rule_of_thumb import RuleOfThumb
from evalkit.models.base import clone_model
from evalkit.protocols.views import Context


def for_target(model, target):
    return clone_model(model, Context(target=target))


@pytest.mark.parametrize(
    ("limit_w", "time_s", "energy_j"),
    [
        # 10¹² FLOPs at 10 TFLOP/s take 0.1 s, and 4·10¹⁰ bytes at 500 GB/s take less. The work
        # costs 10 J + 4 J, and 60 W for 0.1 s costs 6 J.
        (300, 0.1, 20),
        # 130 W leaves 70 W for the work's 14 J, which then takes 0.2 s. The 60 W cost 12 J.
        (130, 0.2, 26),
    ],
)
def test_energy_roofline_by_hand(limit_w, time_s, energy_j):
    row = pd.DataFrame(
        {"flops": [1e12], "bytes": 4e10, "peak_flops": 1e13, "bandwidth_bytes_s": 5e11}
    ).assign(kernel="k", gpu="any", power_limit_w=limit_w)
    model = EnergyRoofline(joules_per_flop=10e-12, joules_per_byte=100e-12, constant_w=60)
    fitted = [for_target(model, one).fit(row, [1.0]) for one in (TARGET, ENERGY, POWER)]
    predicted = [one.predict(row).item() for one in fitted]
    assert predicted == pytest.approx([time_s, energy_j, energy_j / time_s])


MACHINES = pd.DataFrame(
    [
        ("first", 1e13, 5e11, 250, 12e-12, 160e-12, 70),
        ("second", 4e13, 2e12, 400, 4e-12, 90e-12, 95),
    ],
    columns=[
        *("gpu", "peak_flops", "bandwidth_bytes_s", "tdp_w"),
        *("joules_per_flop", "joules_per_byte", "constant_w"),
    ],
)


@pytest.mark.parametrize("target", [ENERGY, POWER], ids=lambda target: target.label)
def test_energy_roofline_recovers_each_gpus_constants(target):
    work = pd.DataFrame({"kernel": "fma", "bytes": 1e9, "flops": np.geomspace(1e8, 1e12, 60)})
    rows = MACHINES.merge(work, how="cross")
    joules = rows.eval("flops * joules_per_flop + bytes * joules_per_byte")
    roof = np.maximum(rows.eval("flops / peak_flops"), rows.eval("bytes / bandwidth_bytes_s"))
    time_s = np.maximum(roof, joules / (rows["tdp_w"] - rows["constant_w"]))
    assert (time_s > roof).any()
    y = joules + rows["constant_w"] * time_s
    y *= np.random.default_rng(0).lognormal(0, 0.005, len(y))

    constants = ["joules_per_flop", "joules_per_byte", "constant_w"]
    model = for_target(EnergyRoofline(), target)
    model.fit(rows.drop(columns=constants), y / time_s if target == POWER else y)
    found = model.tables()["constants"]
    np.testing.assert_allclose(found[constants], MACHINES[constants], rtol=0.05)


def swept_t4():
    """Two jobs on a T4 whose power is 15 W and the cube of its clock, which is not dvfs's form."""
    rows = []
    jobs = {"n=1": (0.9, 75, 2.0), "n=2": (0.3, 45, 5.0)}
    for job, clock, limit in itertools.product(jobs, np.linspace(0.4, 1, 9), (40, 50, 60, 70)):
        on_core, core_w, rated_s = jobs[job]
        highest = brentq(lambda share, w=core_w, cap=limit: 15 + w * share**3 - cap, 0, 9)
        reached = min(clock, highest)
        time_s = rated_s * (on_core / reached + 1 - on_core)
        config = f"{job} power_limit_w={limit} clock_mhz={1590 * clock:.0f}"
        rows.append((config, 1590 * clock, limit, time_s, 15 + core_w * reached**3))
    frame = pd.DataFrame(
        rows, columns=["config", "clock_mhz", "power_limit_w", "time_s", "power_w"]
    )
    return frame.assign(kernel="k", gpu="T4", tdp_w=70, energy_j=frame.eval("time_s * power_w"))


@pytest.mark.parametrize("target", [TARGET, POWER, ENERGY], ids=lambda target: target.label)
def test_dvfs_predicts_a_limit_that_it_has_not_seen(target):
    rows = swept_t4()
    X = rows.drop(columns=["time_s", "power_w", "energy_j"])
    is_new = rows["power_limit_w"] == 60
    model = for_target(Dvfs(), target).fit(X[~is_new], rows.loc[~is_new, target.column])
    errors = model.predict(X[is_new]) / rows.loc[is_new, target.column] - 1
    assert errors.abs().mean() < 0.03


def test_dvfs_keeps_to_the_limit_and_never_slows_down_with_a_higher_one():
    rows = swept_t4()
    X = rows.drop(columns=["time_s", "power_w", "energy_j"])
    asked = X.iloc[[35] * 30].assign(power_limit_w=np.linspace(5, 150, 30))
    power = for_target(Dvfs(), POWER).fit(X, rows["power_w"]).predict(asked)
    times = for_target(Dvfs(), TARGET).fit(X, rows["time_s"]).predict(asked)
    assert (power <= asked["power_limit_w"]).all()
    assert (np.diff(times) <= 1e-9).all()


def test_the_yardstick_for_power_is_the_nearest_gpus_share_of_its_limit():
    known = pd.DataFrame({"gpu": ["near", "far"], "sm_count": [90, 20], "tdp_w": [200, 70]})
    known = known.assign(kernel="k", config="n=1")
    asked = known[:1].assign(gpu="new", sm_count=100, tdp_w=400)
    rule = for_target(RuleOfThumb(), POWER).fit(known, [150, 35])
    assert rule.predict(asked).item() == pytest.approx(300)
    assert rule.predict(asked.assign(power_limit_w=100)).item() == pytest.approx(75)
    other = for_target(RuleOfThumb(), target_named("heat")).fit(known, [150, 35])
    assert other.predict(asked).item() == 150


def test_at_a_new_limit_the_yardstick_starts_from_the_nearest_one():
    limits = np.array([100, 200, 250])
    rows = pd.DataFrame({"kernel": "k", "gpu": "A40", "power_limit_w": limits})
    rows["config"] = [f"n=1 power_limit_w={limit}" for limit in limits]
    for target, expected in ((POWER, 200), (ENERGY, 160)):
        rule = for_target(RuleOfThumb(), target).fit(rows[:2], [95, 160])
        assert rule.predict(rows[2:]).item() == pytest.approx(expected)
