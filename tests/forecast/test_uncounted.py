"""The interval of a kernel whose arithmetic was not counted holds its time with that counted."""

from pathlib import Path

import pandas as pd
import pytest

import evalkit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
CASES = Path(__file__).parents[1] / "cases"
TARGETS = ["H20", "L40S", "H100 SXM", "B200", "T4"]
TENSOR = pd.read_csv(CASES / "uncounted_tensor.csv")
FP64 = pd.read_csv(CASES / "uncounted_fp64.csv")
AS_BF16 = {"flops": 2 * 8192**3, "precision": "bf16"}
AS_FP64 = {"flops": 2 * 4096**3, "precision": "fp64"}


@pytest.mark.parametrize(
    ("rows", "truth"),
    [
        (TENSOR, AS_BF16),
        (TENSOR.drop(columns=["tensor_instructions"]), AS_BF16),
        (FP64, AS_FP64),
        (FP64.drop(columns=["tool", "counted_flops"]), AS_FP64),
        (FP64.drop(columns="counted_flops").assign(sm_utilization=0.9), AS_FP64),
        (FP64.assign(tensor_utilization=0.9), {"flops": 2.8e11, "precision": "fp64"}),
    ],
)
def test_the_interval_holds_the_time_with_the_work_counted(rows, truth):
    table = evalkit.predict(rows, on=TARGETS)
    counted = evalkit.predict(rows.assign(**truth), on=TARGETS)
    assert counted["predicted_s"].between(table["low_s"], table["high_s"]).all()


def test_tensor_instructions_move_the_estimate_to_the_tensor_peak():
    """An H20 has twice an A100's bandwidth and half its tensor peak."""
    estimate, counted = (
        evalkit.predict(rows, on="H20")["predicted_s"].item()
        for rows in (TENSOR, TENSOR.assign(**AS_BF16))
    )
    assert estimate == pytest.approx(counted, rel=0.2)


def test_counters_that_rule_the_work_out_keep_the_interval_narrow():
    ruled_out = FP64.assign(flops_fp64=0, flops_fp16=0, tensor_instructions=0)
    idle_sms = FP64.assign(sm_utilization=0.03)
    for rows in (ruled_out, idle_sms):
        (row,) = evalkit.predict(rows, on="L40S").itertuples()
        assert row.high_s < 2 * row.predicted_s
