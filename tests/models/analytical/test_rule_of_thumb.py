"""The yardstick, against sums done by hand."""

import numpy as np
import pandas as pd
import pytest

from evalkit.models.analytical.rule_of_thumb import RuleOfThumb

US = 1e-6
SLOW = {
    "gpu": "slow",
    "architecture": "old",
    "sm_count": 10.0,
    "cores": 1000.0,
    "clock_mhz": 1000.0,
    "bandwidth_bytes_s": 1e11,
    "l2_mib": 4.0,
    "peak_flops": 1e12,
}
# Against SLOW, it has 4 times the SM cycles and 16 times the bandwidth: √(4 · 16) = 8.
FAST = SLOW | {"gpu": "fast", "sm_count": 20.0, "clock_mhz": 2000.0, "bandwidth_bytes_s": 16e11}


def rows(gpu, *kernels, **columns):
    return pd.DataFrame({"kernel": kernels, "config": "only"} | gpu | columns)


def predicted_us(train, times_us, asked):
    return RuleOfThumb().fit(train, np.array(times_us) * US).predict(asked) / US


def test_with_no_roof_the_time_above_the_floor_follows_cycles_and_bandwidth():
    # The 2nd percentile is 10, so the floor is 8.
    got = predicted_us(rows(SLOW, "a", "b", "c"), [10, 10, 808], rows(FAST, "a", "c"))
    assert got == pytest.approx([8 + 2 / 8, 8 + 800 / 8])


def test_the_floor_is_at_most_30_microseconds_and_nine_tenths_of_the_time():
    assert predicted_us(rows(SLOW, "a"), [830], rows(FAST, "a")) == pytest.approx([30 + 800 / 8])
    many = rows(SLOW, *map(str, range(101)))
    assert predicted_us(many, [5] + [10] * 100, rows(FAST, "0")) == pytest.approx([4.5 + 0.5 / 8])


@pytest.mark.parametrize(
    ("roof_us", "speed_up"), [(3200, 16), (800, 16), (200, (16 * 8) ** 0.5), (0, 8)]
)
@pytest.mark.parametrize("name", ["bytes", "counted_bytes"])
def test_a_kernel_near_its_roof_scales_as_the_roof_does(roof_us, speed_up, name):
    work = {name: roof_us * US * 1e11}
    got = predicted_us(rows(SLOW, "a", **work), [830], rows(FAST, "a", **work))
    assert got == pytest.approx([30 + 800 / speed_up])


def test_several_gpus_are_weighted_by_their_distance():
    twin = SLOW | {"gpu": "twin"}
    other = SLOW | {"gpu": "other", "architecture": "new", "l2_mib": 4 * np.e, "cores": 1e3 / np.e}
    train = pd.concat([rows(twin, "a"), rows(other, "a")])
    near, far = 1 / 0.05, 1 / (0.05 + 1 + 1 + 1)
    expected = (100**near * 400**far) ** (1 / (near + far))
    assert predicted_us(train, [100, 400], rows(SLOW, "a")) == pytest.approx([expected])


def test_a_new_workload_takes_the_usual_multiple_of_its_roof_or_the_median_time():
    # The floor is 8, and the long rows take 2, 3 and 10 times their roof of 100.
    train = rows(SLOW, *"abcde", flops=1e8)
    asked = rows(FAST, "new", "unknown", flops=[5e8, np.nan])
    assert predicted_us(train, [10, 10, 208, 308, 1008], asked) == pytest.approx([1508, 208])


def test_timed_runs_correct_their_own_gpu_by_the_median_ratio():
    # Each time of 830 moves to 130, and the runs took 1, 2 and 9 times that.
    train = pd.concat([rows(SLOW, *"abcd"), rows(FAST, *"abc")])
    asked = pd.concat([rows(FAST, "d"), rows(FAST | {"gpu": "untimed"}, "d")])
    assert predicted_us(train, [830] * 4 + [130, 260, 1170], asked) == pytest.approx([260, 130])


def test_it_answers_with_nothing_but_names():
    got = predicted_us(rows({"gpu": "x"}, *"abc"), [10, 20, 90], rows({"gpu": "y"}, "c", "new"))
    assert got == pytest.approx([90, 20])
