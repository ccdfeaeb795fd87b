"""The physical base, against arithmetic and its promise that a better GPU is never slower."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.models.hybrid.factors import Factors, PhysicalBase
from evalkit.models.hybrid.physics import SHARPNESS, TERMS, shares_of, total_time
from evalkit.models.hybrid.rows import RowFeatures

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
    return described(values).demands.iloc[0]


def test_compute_and_dram_are_the_rooflines_two_times():
    found = terms(flops=4e10, bytes=3e9)
    assert found["arithmetic"] == pytest.approx(2e-3)
    assert found["streamed"] == pytest.approx(3e-3)
    assert found["issue"] == found["load_latency"] == 0


def test_the_last_wave_costs_a_whole_one():
    full, spilt = (terms(flops=4e10, blocks=blocks)["arithmetic"] for blocks in (100, 101))
    assert (full, spilt) == pytest.approx((2e-3, 2e-3 * 200 / 101))


def test_a_matrix_product_pays_for_its_padding():
    shape = {"operator": "gemm", "n": 128 * 1000, "k": 4096}
    one_row, sixteen = (terms(m=m, flops=2 * m * 128_000 * 4096, **shape) for m in (1, 16))
    assert one_row["arithmetic"] == pytest.approx(sixteen["arithmetic"])


def test_data_that_fits_in_l2_stays_there_unless_it_was_counted_at_dram():
    assert terms(bytes=1e6)["resident"] == pytest.approx(1e-6, rel=1e-3)
    assert terms(bytes=10 * 2**20)["resident"] == pytest.approx(terms(bytes=10 * 2**20)["streamed"])
    assert terms(counted_bytes=1e6)["resident"] == 0


def test_a_gpu_with_little_power_cannot_keep_to_its_peak():
    """At 6 pJ each, 10¹² operations take 6 J. That is 0.3 s of 20 W, where the peak takes 0.05."""
    starved, fed = (terms(flops=1e12, tdp_w=watts, year=2022) for watts in (20, 2000))
    assert starved["arithmetic"] + starved["energy"] == pytest.approx(0.3, rel=1e-3)
    assert fed["energy"] < 1e-6


def test_the_launch_adds_and_the_other_causes_overlap():
    causes = np.array([[1.0, 3.0, 3.0, 0, 0, 0]])
    busy = 3 * 2 ** (1 / SHARPNESS)
    assert total_time(causes) == pytest.approx([1 + busy])
    assert shares_of(causes)[0, :3] * (1 + busy) == pytest.approx([1, busy / 2, busy / 2])


@given(
    st.floats(1e3, 1e13),
    st.floats(1e3, 1e11),
    st.sampled_from(["bandwidth_bytes_s", "peak_flops", "clock_mhz", "sm_count", "tdp_w"]),
)
def test_a_better_gpu_is_never_slower(flops, traffic, specification):
    row = {"flops": flops, "bytes": traffic, "warp_instructions": flops / 20, "tdp_w": 100}
    row["year"] = 2020
    better = row | {specification: 2 * (GPU | row)[specification]}
    before, after = PhysicalBase(Factors()).estimate(described(row, better)).log_time
    assert after <= before + 1e-12


def test_a_fit_finds_each_kernels_efficiency_and_a_new_kernel_takes_the_shared_one():
    sizes = np.geomspace(1e9, 1e11, 20)
    rows = described(*({"kernel": k, "bytes": size} for k in ("fast", "slow") for size in sizes))
    times = np.concatenate([1.3 * sizes, 4 * sizes]) / 1e12
    factors = Factors().fitted_to(rows, times, ["kernel"])
    assert np.exp(PhysicalBase(factors).estimate(rows).log_time) == pytest.approx(times, rel=0.03)
    new = factors.of(pd.DataFrame({"kernel": ["new"]})).iloc[0]
    assert TERMS["streamed"].start < new["streamed"] < 4
