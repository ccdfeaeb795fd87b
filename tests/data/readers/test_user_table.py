"""Values, units and rates, and wide tables with a column of times for each kernel or GPU."""

import re

import pandas as pd
import pytest
from pytest import approx
from ruamel.yaml import YAML

import evalkit
from evalkit import InputError

BY_GPU = "kernel,T4 (ms),L4 (us)\nsaxpy,1.5,750\nsum,0.5,250\n"
BY_GPU_TIMES = {
    ("saxpy", "T4"): 1.5e-3,
    ("saxpy", "L4"): 750e-6,
    ("sum", "T4"): 0.5e-3,
    ("sum", "L4"): 250e-6,
}


def times(frame):
    return frame.set_index(["kernel", "gpu"])["time_s"].to_dict()


def test_a_table_with_its_own_names_and_gpus(read_rows, tmp_path):
    (tmp_path / "gpus.csv").write_text(
        "GPU;SM count;fp32_lanes_per_sm;clock_mhz;bandwidth_gb_s\nMine;10;64;1000;99,5\n"
    )
    data = read_rows(
        "OP,card,M,dtype,latency,mb,FLOP/s\ngemm,Mine,64.0,half,2,3,9\ngemm,A100,64,half,1,3,9\ngemm,A100,128,half,,3,9\n",
        columns={
            "kernel": "op",
            "gpu": "card",
            "config": ["m", "dtype"],
            "time_s": {"from": "latency", "unit": "ms"},
            "bytes": {"from": "mb", "unit": "MiB"},
        },
        roles={"m": "static"},
        gpu_names={"A100": "A100 SXM 80GB"},
        gpus=str(tmp_path / "gpus.csv"),
    )
    assert data.frame[["config", "m", "bytes", "bandwidth_gb_s", "time_s"]].to_numpy().tolist() == [
        ["m=64 dtype=half", 64, 3 * 2**20, 2039, 1e-3],
        ["m=64 dtype=half", 64, 3 * 2**20, 99.5, 2e-3],
    ]
    assert "flops" not in data.frame
    assert "line 4" in data.said["no-time"]


def test_a_column_of_units(read_rows):
    data = read_rows("kernel,gpu,time,unit\na,T4,2,ms\nb,T4,30,us\nb,T4,512,MB\n")
    assert data.frame["time_s"].tolist() == [2e-3, 30e-6]
    assert "left out 1 rows that hold no time" in data.said["skipped-rows"]


def test_a_flop_rate_as_the_time(read_rows):
    time = {"from": "speed", "unit": "TFLOPS"}
    frame = read_rows("kernel,gpu,flops,speed\nk,T4,8e9,4\n", columns={"time_s": time}).frame
    assert frame["time_s"].tolist() == [2e-3]


@pytest.mark.parametrize(
    ("title", "yes", "no"),
    [("causal", "True", "False"), ("causal", "YES", "no"), ("is_causal", "true", "0")],
)
def test_booleans_are_one_and_zero(read_rows, title, yes, no):
    row = "attention,T4,0.1,1,128,2,64"
    header = f"operator,gpu,time_s,batch_size,seq_len,num_heads,head_dim,{title}"
    frame = read_rows(f"{header}\n{row},{yes}\n{row},{no}\n").frame
    assert frame["causal"].tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        BY_GPU,
        BY_GPU + "Total,2,1000\n",
        BY_GPU.replace("\n", "\n,ms,us\n", 1),
        BY_GPU.replace("T4 (ms),L4 (us)\n", "T4,L4\n,ms,us\n"),
        BY_GPU + "copy,,\n",
    ],
    ids=["plain", "total", "units twice", "row of units", "not measured"],
)
def test_a_column_for_each_gpu(read_rows, text):
    assert times(read_rows(text).frame) == approx(BY_GPU_TIMES)


def test_a_table_without_kernels_is_of_one(read_rows):
    data = read_rows("problem_size,Time (ms)\n1024,0.1\n2048,0.7\n", gpu="L4")
    assert data.frame["kernel"].nunique() == 1
    assert data.frame["time_s"].tolist() == approx([0.1e-3, 0.7e-3])


@pytest.mark.parametrize(
    ("text", "keys", "expected_ms"),
    [
        ("kernel,T4,L4\nsaxpy,1.5,0.75\n", {}, [0.75, 1.5]),
        ("kernel,cuBLAS (ms),Triton (ms)\ngemm,1.5,0.75\n", {"gpu": "L4"}, [0.75, 1.5]),
        ("a.min,a.median,b.min,b.median\n1.25,1.5,4,4.5\n", {"gpu": "L4"}, [1.5, 4.5]),
        ("kernel,mean,max\ngemm,1.5,1.75\n", {"gpu": "L4"}, [1.5]),
        ("variant,Time (ms)\ntiled,1.5\nnaive,4.5\n", {"gpu": "L4"}, [1.5, 4.5]),
    ],
)
def test_the_keys_that_a_refusal_advises_read_the_table(read_rows, text, keys, expected_ms):
    with pytest.raises(InputError) as refusal:
        read_rows(text, **keys)
    advised = YAML(typ="safe").load(re.search(r"with `(\w+: \{.*?\})`", str(refusal.value))[1])
    assert sorted(1e3 * read_rows(text, **keys, **advised).frame["time_s"]) == approx(expected_ms)


@pytest.mark.parametrize("title", ["Bandwidth (GB/s)", "GB/s", "achieved_gbps"])
def test_an_achieved_bandwidth_is_a_timing_and_not_the_gpus_rating(read_rows, title):
    data = read_rows(f"op,gpu,time_ms,{title}\nsoftmax,T4,1,160\nscan,T4,4,170\n")
    assert data.frame["dram_throughput_bytes_s"].tolist() == [170e9, 160e9]
    assert data.roles["dram_throughput_bytes_s"] == "timing"
    assert data.frame["bandwidth_gb_s"].tolist() == [320, 320]


@pytest.mark.parametrize(
    ("title", "rates"), [("TFLOPS", [26e12]), ("tflop/s", [26e12]), ("TFLOPs", [])]
)
def test_an_achieved_flop_rate_is_told_from_a_count(read_rows, title, rates):
    frame = read_rows(f"op,gpu,median_ms,{title}\nmatmul,T4,4,26\n").frame
    assert list(frame.get("throughput_flops_s", [])) == rates


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_predict_recovers_the_work_from_achieved_rates():
    rows = pd.DataFrame(
        {"op": ["softmax", "matmul"], "gpu": "A100 SXM 80GB", "dtype": "bf16", "time_ms": 4}
    )
    rates = rows.assign(**{"GB/s": [1700, None], "TFLOPS": [None, 260]})
    result = evalkit.predict(rates, on="RTX 4090").set_index("kernel")
    assert result.at["softmax", "predicted_s"] > 6.8e9 / 1008e9
    assert result.at["matmul", "predicted_s"] > 260e12 * 4e-3 / 166e12
    assert "flops-from-throughput" in result.at["matmul", "assumed"]


def test_totals_count_the_long_launches_that_a_median_hides(quick_cli, tmp_path):
    text = "kernel,gpu,time_s,launches,total_time_s\nf,A100 SXM 80GB,2e-5,100,0.0518"
    (tmp_path / "t.csv").write_text(text)
    done = quick_cli("predict", "t.csv", "--on", "RTX 4090", "-o", "out.csv")
    row = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert row["total_s"] == approx(0.0518 / row["speedup"])
    assert "51.8 ms" in done.stdout
    assert "differ widely" in done.stderr
