"""Times from `predict`, against real pairs of GPUs and against what the hardware allows."""

from pathlib import Path

import pandas as pd
import pytest

import evalkit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CASES = Path(__file__).parents[1] / "cases"


def predicted(case, *gpus):
    return evalkit.predict(CASES / f"{case}.csv", on=gpus)


@pytest.mark.parametrize(
    ("case", "gpu", "real_gain"),
    [
        ("same_architecture", "RTX A6000", 1.61),
        ("times_only", "H100 SXM", 6.7),
        ("far_below_peak", "RTX PRO 6000 Max-Q", 1.39),
    ],
)
def test_the_interval_holds_what_a_real_pair_of_gpus_gains(case, gpu, real_gain):
    table = predicted(case, gpu)
    assert (table["source_s"] / real_gain).between(table["low_s"], table["high_s"]).all()


def test_rough_work_far_below_the_peak_moves_the_time_little():
    rows = pd.read_csv(CASES / "far_below_peak.csv")
    with_work, times_only = (
        evalkit.predict(table, on="RTX PRO 6000 Max-Q")["predicted_s"].to_numpy()
        for table in (rows, rows.drop(columns=["flops", "bytes"]))
    )
    assert with_work == pytest.approx(times_only, rel=0.1)


def test_data_of_several_l2s_comes_from_dram():
    """537 MB, at 864, 3,350 and 4,800 GB/s."""
    table = predicted("under_roofline", "L40S", "H100 SXM", "H200")
    assert (table["low_s"] >= [622e-6, 160e-6, 112e-6]).all()


def test_weights_that_together_exceed_the_l2_come_from_dram():
    """1.95 GB at 864 GB/s take 2.25 ms. One layer's query weights alone would fit."""
    assert 2.25e-3 < predicted("weights_from_dram", "L40S")["total_s"].sum() < 3.5e-3
    alone = pd.read_csv(CASES / "weights_from_dram.csv")[:1].assign(launches=1)
    in_turn = alone.assign(launches=16)
    warm, cold = (
        evalkit.predict(rows, on="L40S")["predicted_s"].item() for rows in (alone, in_turn)
    )
    assert warm < cold


def test_more_queries_give_no_fall_and_no_cliff():
    table = predicted("query_lengths", "A100 SXM 80GB", "H100 SXM")
    a100, h100 = table["predicted_s"].to_numpy().reshape(2, -1)
    for times in (a100, h100):
        assert (times[1:] >= times[:-1]).all()
        assert times[-1] < 1.1 * times[-2]
    assert 1.4 < a100[0] / h100[0] < 2


def test_equal_specifications_give_equal_times():
    table = predicted(
        "better_gpu", "P100 PCIe 16GB", "P100 PCIe 12GB", "V100 PCIe 16GB", "V100 PCIe 32GB"
    )
    more, less, small, large = table["predicted_s"].to_numpy().reshape(4, -1)
    assert (more <= less).all()
    assert small == pytest.approx(large)
