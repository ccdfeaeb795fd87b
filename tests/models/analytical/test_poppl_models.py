"""The three models of Pöppl and Herz, against their published figures and hand arithmetic."""

import numpy as np
import pandas as pd
import pytest

from evalkit._support.errors import NotApplicable
from evalkit.hardware.source_counts import CLASSES, SOURCE_COUNTS
from evalkit.models.analytical.cache_aware import CacheAware, counts_from_counters
from evalkit.models.analytical.cache_unaware import CacheUnaware
from evalkit.models.analytical.transfer_time import TransferTime
from evalkit.models.poppl_costs import effective, work_group_factor


def test_the_work_group_factor_of_the_gt_650m():
    factors = work_group_factor(
        np.array([1, 8, 32, 64, 256]), [(13.04, 12.21124), (26.10, 2.28329)]
    )
    np.testing.assert_allclose(factors, [29.858, 8.558, 1.949, 1.069, 1.000], atol=5e-4)


@pytest.mark.parametrize(
    ("repeat", "parameter", "expected"),
    [
        ("linear", 0, [0, 0.5, 1, 12, 20]),
        ("once", 0, [0, 0.5, 1, 1, 1]),
        ("shadowed", 12, [0, 0.5, 1, 1, 8]),
        ("hyperbolic", 0.4, [0, 0.7, 1.4, 5.8, 9]),
    ],
)
def test_repeated_operations(repeat, parameter, expected):
    np.testing.assert_allclose(
        effective(np.array([0, 0.5, 1, 12, 20]), repeat, parameter), expected
    )


def test_accesses_are_classed_by_their_traffic():
    """Each of 64 threads writes a float, and reads 10: 2 scattered, 3 from DRAM, 5 from the L2."""
    work = {
        "threads": 64,
        "fp32_instructions": 128,
        "integer_instructions": 192,
        "global_load_requests": 20,
    }
    work |= {"global_store_requests": 2, "shared_load_requests": 6, "shared_store_requests": 2}
    work |= {
        "l2_read_bytes": 64 * (2 * 32 + 8 * 4),
        "l2_write_bytes": 64 * 4,
        "dram_read_bytes": 64 * 3 * 4,
    }
    counts = counts_from_counters(pd.DataFrame([work])).iloc[0]
    reads = {"interval_read": 5, "continuous_read": 3, "complex_read": 2}
    assert (
        counts[counts > 0].to_dict()
        == {"float": 2, "integer": 3, "local": 4, "continuous_write": 1} | reads
    )


def invented_kernels(seed):
    """Kernels that follow the model exactly. A cached read costs a tenth of a continuous one."""
    random = np.random.default_rng(seed)
    costs = {
        "float_mul": 1e-11,
        "interval_read": 5e-11,
        "continuous_read": 5e-10,
        "complex_read": 4e-9,
    }
    counts = pd.DataFrame(0.0, range(80), CLASSES).assign(
        **{c: random.integers(0, 6, 80) ** 2 for c in costs}
    )
    items, group = 2.0 ** random.integers(10, 22, 80), 2.0 ** random.integers(5, 9, 80)
    times = 5e-6 + items * (1e-10 + sum(cost * counts[name] for name, cost in costs.items()))
    return counts.set_axis(SOURCE_COUNTS, axis=1).assign(
        gpu="x", threads=items, threads_per_block=group
    ), times


def test_fitting_recovers_the_costs_and_ignoring_caches_does_not():
    train, (work, times) = invented_kernels(0), invented_kernels(1)
    aware = CacheAware().fit(*train)
    np.testing.assert_allclose(aware.predict(work), times, rtol=1e-6)
    assert aware.tables()["costs"].set_index("class")["per_item_s"][
        "interval_read"
    ] == pytest.approx(5e-11, abs=1e-15)
    assert np.abs(CacheUnaware().fit(*train).predict(work) / times - 1).mean() > 0.1


def test_a_class_that_training_lacks():
    work, times = invented_kernels(0)
    model, row = CacheAware().fit(work, times), work[:1].assign(interval_read_per_item=0.0)
    as_interval = model.predict(row.assign(interval_read_per_item=3.0))
    np.testing.assert_allclose(model.predict(row.assign(constant_read_per_item=3.0)), as_interval)
    with_barrier = row.assign(barrier_per_item=1.0)
    assert np.isnan(model.predict(pd.concat([row, with_barrier], ignore_index=True))).tolist() == [
        False,
        True,
    ]
    with pytest.raises(NotApplicable, match="no fitted cost"):
        model.predict(with_barrier)


def copies(*sizes, kernel="copy in"):
    return pd.DataFrame({"kernel": kernel, "gpu": "x", "bytes": np.array(sizes, float)})


def test_copies_by_hand():
    line = TransferTime(method="line").fit(copies(100, 300), np.array([3.0, 7]))
    np.testing.assert_allclose(line.causes(copies(200)), [[1, 4]])
    curve = TransferTime().fit(copies(100, 400), np.array([1.0, 12]))
    np.testing.assert_allclose(curve.predict(copies(10, 200, 800)), [0.1, 4, 24])
    with pytest.raises(NotApplicable, match="direction"):
        curve.predict(copies(10, kernel="copy out"))


@pytest.mark.parametrize("method", ["line", "interpolate"])
def test_a_copy_never_takes_negative_time(method):
    random = np.random.default_rng(0)
    for _ in range(20):
        sizes = 2 ** random.uniform(10, 30, 6)
        model = TransferTime(method=method).fit(
            copies(*sizes), sizes ** random.uniform(0.5, 2) * 1e-12
        )
        assert (model.predict(copies(1, 1e3, 1e12)) > 0).all()


@pytest.mark.filterwarnings("ignore:.*The repeats of")
def test_real_copies_are_within_six_percent(mirror, fit_folds):
    folds = fit_folds("amaris2016-copies", {"model": "transfer-time"}, "random-rows")
    errors = [(rows["predicted_s"] / rows["time_s"] - 1).abs().to_numpy() for rows, _ in folds]
    assert np.mean([each.mean() for each in errors]) <= 0.06  # NaN if any row is not predicted
