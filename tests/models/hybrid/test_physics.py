"""The physical base, against arithmetic and its promise that a better GPU is never slower."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.models.hybrid.physics import SHARPNESS, TERMS, Factors, combine, demands
from evalkit.models.hybrid.regression import grouped_ridge
from evalkit.models.hybrid.rows import RowFeatures, cell_weights

GPU = {
    "kernel": "k",
    "gpu": "g",
    "sm_count": 100,
    "clock_mhz": 1500,
    "bandwidth_bytes_s": 1e12,
    "l2_mib": 10,
    "peak_flops": 2e13,
    "peak_fp32_flops": 2e13,
}


def described(*rows):
    return RowFeatures.of(pd.DataFrame([GPU | row for row in rows]), [])


def terms(**values):
    rows = described(values)
    return dict(zip(TERMS, demands(rows.work, rows.gpu)[0], strict=True))


def test_compute_and_dram_are_the_rooflines_two_times():
    found = terms(flops=4e10, bytes=3e9)
    assert found["arithmetic"] == pytest.approx(2e-3)
    assert found["traffic"] == pytest.approx(3e-3)
    assert found["issue"] == found["load_latency"] == 0


def test_the_last_wave_costs_a_whole_one():
    full, spilt = (terms(flops=4e10, blocks=blocks)["arithmetic"] for blocks in (100, 101))
    assert (full, spilt) == pytest.approx((2e-3, 2e-3 * 200 / 101))


def test_data_that_fits_in_l2_stays_there_unless_counted_at_dram_or_in_a_step():
    assert terms(bytes=1e6)["misses"] < 1e-9
    assert terms(bytes=10 * 2**20)["misses"] == pytest.approx(5 * 2**20 / 1e12)
    assert terms(counted_bytes=1e6)["misses"] == terms(bytes=1e6, in_step=1)["misses"] == 1e-6


def test_a_gpu_with_little_power_cannot_keep_to_its_peak():
    """At 6 pJ each, 10¹² operations take 6 J, which is 0.3 s of 20 W."""
    assert terms(flops=1e12, tdp_w=20, year=2022)["energy"] == pytest.approx(0.3)


def test_the_launch_adds_and_the_other_causes_overlap():
    seconds = dict.fromkeys(TERMS, 0.0) | {"floor": 1.0, "arithmetic": 3.0, "traffic": 3.0}
    estimate = combine(np.array([list(seconds.values())]), np.zeros(len(TERMS)))
    busy = 3 * 2 ** (1 / SHARPNESS)
    assert estimate.seconds == pytest.approx([1 + busy])
    assert estimate.cause_shares[0, :3] * (1 + busy) == pytest.approx([1, busy / 2, busy / 2])


def test_grouped_ridge_solves_the_same_problem_as_one_large_ridge():
    random = np.random.default_rng(0)
    features, targets, weights = (
        random.normal(size=(30, 2)),
        random.normal(size=30),
        random.random(30),
    )
    groups = np.arange(30) % 3
    shared, own = grouped_ridge(
        features, targets, weights, groups, np.array([1, 2.0]), np.array([3, 4.0])
    )
    design = np.hstack([features, *(features * (groups == g)[:, None] for g in range(3))])
    system = (design.T * weights) @ design + np.diag([1, 2, 3, 4, 3, 4, 3, 4])
    expected = np.linalg.solve(system, (design.T * weights) @ targets)
    assert [*shared, *own.ravel()] == pytest.approx(expected)


@given(
    st.floats(1e3, 1e13),
    st.floats(1e3, 1e11),
    st.sampled_from(["bandwidth_bytes_s", "peak_flops", "clock_mhz", "sm_count", "tdp_w"]),
)
def test_a_better_gpu_is_never_slower(flops, traffic, specification):
    row = {"flops": flops, "bytes": traffic, "warp_instructions": flops / 20, "tdp_w": 100}
    row["year"] = 2020
    better = row | {specification: 2 * (GPU | row)[specification]}
    before, after = np.log(Factors().estimate(described(row, better)).seconds)
    assert after <= before + 1e-12


def test_a_fit_finds_each_kernels_efficiency_and_a_new_kernel_takes_the_shared_one():
    sizes = np.geomspace(1e9, 1e11, 20)
    rows = described(*({"kernel": k, "bytes": size} for k in ("fast", "slow") for size in sizes))
    times = np.concatenate([1.3 * sizes, 4 * sizes]) / 1e12
    factors = Factors().fitted("kernel", rows, times, cell_weights(rows.labels), refit_shared=True)
    assert factors.estimate(rows).seconds == pytest.approx(times, rel=0.03)
    assert 1.3 < factors.estimate(described({"kernel": "new", "bytes": 1e12})).seconds[0] < 4
