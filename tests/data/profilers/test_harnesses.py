"""Benchmark harnesses: axes are static columns, and whatever follows from the time is timing."""

import json

import pytest
from pytest import approx

from evalkit._support.errors import InputError


def test_nvbench_json(make, loaded):
    data = loaded(make.nvbench_json((8, 2e-5), (16, None), (32, 4e-5)))
    assert data.frame.sort_values("n")[
        ["config", "gpu", "n", "time_s", "launches"]
    ].to_numpy().tolist() == [
        ["T=F32 n=8", "L4", 8, 2e-5, 1],
        ["T=F32 n=32", "L4", 32, 4e-5, 1],
    ]
    roles = [data.roles[name] for name in ("n", "samples", "items_per_s")]
    assert roles == ["static", "timing", "timing"]
    assert "have no time (1)" in data.said["import"]


def test_nvbench_csv_tells_later_axes_from_results(make, imported):
    data = imported(make.nvbench_csv())
    assert data.frame[["kernel", "config", "time_s"]].to_numpy().tolist() == [
        ["scan", "n=1024", 2e-5],
        ["copy", "Stride=1", 1.234],
        ["copy", "Stride=4", 2.5],
    ]
    assert data.roles == {
        "n": "static",
        "Stride": "static",
        "samples": "timing",
        "items_per_s": "timing",
    }
    assert "have no time (1)" in data.said["import"]


def test_google_benchmark(make, imported):
    repeated = "Fixture/copy/1024/tile:8/repeats:2/manual_time"
    mean = {"run_type": "aggregate", "aggregate_name": "mean"}
    data = imported(
        make.google_benchmark(
            (repeated, 2, {"bytes_per_second": 5e9, "flops": 7e9}),
            (repeated, 4, {}),
            (repeated, 3, mean),
            ("add/64/manual_time", 9, mean | {"time_unit": "ms"}),
            ("add/64/manual_time", 1, mean | {"aggregate_name": "stddev"}),
            ("add/65/manual_time", 1, {"error_occurred": True}),
        )
    )
    assert data.frame[["kernel", "config"]].to_numpy().tolist() == [
        ["Fixture/copy", "arg0=1024 tile=8"],
        ["add", "arg0=64"],
    ]
    assert data.frame["time_s"].tolist() == approx([3e-6, 9e-3])
    timing = {name for name, role in data.roles.items() if role == "timing"}
    assert timing == {"iterations", "bytes_per_second", "counter_flops"}
    assert "repetitions (2); configurations that failed or have no time (1)" in data.said["import"]
    assert "host-time" not in data.said
    assert "host-time" in imported(make.google_benchmark(("add/64", 9, {}))).said


def test_cutlass(make, imported):
    data = imported(
        "CSV Results:\n\n"
        + make.cutlass(
            ("CUTLASS", "passed", "f16:row", "tensorop", "1.250"),
            ("cuBLAS", "not_verified", "f16:row", "tensorop", 1),
            ("CUTLASS", "incorrect", "f16:row", "simt", 9),
        )
    )
    ours, library = data.frame.to_dict("records")
    assert (ours["kernel"], library["kernel"]) == ("gemm_tensorop", "cuBLAS/gemm_tensorop")
    assert ours["config"] == "m=64 n=32 k=16 A=f16:row"
    assert (ours["time_s"], ours["flops"], ours["bytes"]) == (1.25e-3, 2 * 64 * 32 * 16, 7168)
    assert (ours["cta_m"], ours["throughput_flops_s"]) == (128, 3.5e9)
    assert "have no time (1)" in data.said["import"]


@pytest.mark.parametrize(
    ("operand", "kind", "precision"),
    [
        ("f16:row", "tensorop", "fp16"),
        ("f16:row", "simt", "fp32"),
        ("f32:column", "tensorop", "tf32"),
        ("f64:row", "tensorop", "fp64_matrix"),
        ("fe4m3:row", "tensorop", "fp8"),
        ("f8:row", "tensorop", "fp8"),
        ("f6:row", "tensorop", "fp8"),
        ("fe2m3:row", "tensorop", "fp8"),
        ("fe3m2:row", "tensorop", "fp8"),
        ("f4:row", "tensorop", "fp4"),
        ("fe2m1:row", "bstensorop", "fp4"),
        ("s4:row", "tensorop", "int4"),
        ("u8:row", "tensorop", "int8"),
        ("cf64:row", "simt", "fp64"),
        ("cf32:row", "tensorop", "tf32"),
    ],
)
def test_cutlass_precisions(make, imported, operand, kind, precision):
    frame = imported(make.cutlass(("CUTLASS", "passed", operand, kind, 1))).frame
    assert frame.at[0, "precision"] == precision


def test_cutlass_runs_mixed_operands_at_the_wider_type(imported, case):
    text = case("cutlass_fp4.csv")
    assert imported(text).frame["precision"].tolist() == ["fp4", "fp8"]
    mixed = text.replace("fe2m1:column", "fe4m3:column").replace("fe4m3:row", "bf16:row")
    assert imported(mixed).frame["precision"].tolist() == ["fp8", "bf16"]


def test_cutlass_flops_are_those_that_a_peak_bounds(make, imported):
    rows = [("f16:row", "sptensorop"), ("b1:row", "tensorop")]
    data = imported(make.cutlass(*(("CUTLASS", "passed", *row, 1) for row in rows)))
    assert data.frame["flops"].fillna(-1).tolist() == [64 * 32 * 16, -1]
    assert "unrated-type" in data.said


def test_a_clock_that_a_tuner_set_is_part_of_the_workload(loaded):
    names = ["nvml_gr_clock", "nvml_mem_clock", "nvml_pwr_limit"]
    settings = [(705, 1215, 250), (1410, 1215, 250), (1410, 877, 250), (1410, 1215, 150)]
    cache = {
        str(at): dict(zip(names, setting, strict=True), time=1 + at, core_freq=1400 + at)
        for at, setting in enumerate(settings)
    }
    head = {"device_name": "NVIDIA A100-PCIE-40GB", "tune_params_keys": names}
    frame = loaded(json.dumps(head | {"cache": cache})).frame.sort_values("time_s")
    assert frame[names].to_numpy().tolist() == list(map(list, settings))
    assert frame["peak_flops"].tolist() == approx([9.746e12, *[19.49e12] * 3], rel=1e-3)


def test_a_clock_that_drifts_under_a_profiler_is_not(make, loaded):
    launches = [
        ("k", [("Duration", "us", "10"), ("SM Frequency", "Mhz", mhz)]) for mhz in (570, 585, 600)
    ]
    frame = loaded(make.ncu(*launches), gpu="T4").frame
    assert frame[["launches", "clock_mhz"]].to_numpy().tolist() == [[3, 585]]


def test_a_rearranged_nvbench_csv_does_not_make_an_axis_of_the_time(make, imported):
    rows = [line.split(",")[::-1] for line in make.nvbench_csv().splitlines()]
    with pytest.raises(InputError, match="not in NVBench's order"):
        imported("".join(",".join(row) + "\n" for row in rows))
