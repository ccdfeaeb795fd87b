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
# Each kernel's profile, and the work that it really does.
PROFILES = {
    "tensor instructions": (TENSOR, AS_BF16),
    "no tensor counter": (TENSOR.drop(columns="tensor_instructions"), AS_BF16),
    "no fp64 counter": (FP64, AS_FP64),
    "bytes alone": (FP64.drop(columns=["tool", "counted_flops"]), AS_FP64),
    "busy SMs": (FP64.drop(columns="counted_flops").assign(sm_utilization=0.9), AS_FP64),
    "fp64 on tensor cores": (FP64.assign(tensor_utilization=0.9), AS_FP64 | {"flops": 2.8e11}),
}
RULED_OUT = {
    "counted as none": FP64.assign(flops_fp64=0, flops_fp16=0, tensor_instructions=0),
    "idle SMs": FP64.assign(sm_utilization=0.03),
}


def predicted(tables):
    rows = pd.concat([table.assign(kernel=name) for name, table in tables.items()])
    return evalkit.predict(rows, on=TARGETS).set_index(["kernel", "gpu"])


@pytest.fixture(scope="module")
def uncounted():
    return predicted({name: rows for name, (rows, _) in PROFILES.items()} | RULED_OUT)


@pytest.fixture(scope="module")
def counted():
    return predicted({name: rows.assign(**work) for name, (rows, work) in PROFILES.items()})


@pytest.mark.parametrize("kernel", PROFILES)
def test_the_interval_holds_the_time_with_the_work_counted(uncounted, counted, kernel):
    rows = uncounted.loc[kernel]
    assert counted.loc[kernel, "predicted_s"].between(rows["low_s"], rows["high_s"]).all()


def test_tensor_instructions_move_the_estimate_to_the_tensor_peak(uncounted, counted):
    """An H20 has twice an A100's bandwidth and half its tensor peak."""
    key = ("tensor instructions", "H20")
    expected = counted.loc[key, "predicted_s"]
    assert uncounted.loc[key, "predicted_s"] == pytest.approx(expected, rel=0.2)
    assert uncounted.loc[key, "limit"] == "compute"


@pytest.mark.parametrize("kernel", RULED_OUT)
def test_counters_that_rule_the_work_out_keep_the_interval_narrow(uncounted, kernel):
    """An L40S has a seventh of an A100's fp64 peak. The interval must not allow for that."""
    row = uncounted.loc[(kernel, "L40S")]
    assert row["high_s"] < 0.016 * 7 / 2
    assert row["high_s"] < uncounted.loc[("no fp64 counter", "L40S"), "high_s"] / 4
