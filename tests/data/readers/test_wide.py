"""Tables with a column of times for each kernel or each GPU, and tables that name no kernel."""

import re
from pathlib import Path

import pytest
from pytest import approx
from ruamel.yaml import YAML

import evalkit
from evalkit import InputError
from evalkit.pipeline import prepare

CASES = Path(__file__).parent.parent / "cases"
BY_GPU = "kernel,T4 (ms),L4 (us)\nsaxpy,1.5,750\nsum,0.5,250\n"
BY_GPU_TIMES = {
    ("saxpy", "T4"): 1.5e-3,
    ("saxpy", "L4"): 750e-6,
    ("sum", "T4"): 0.5e-3,
    ("sum", "L4"): 250e-6,
}


def times(frame):
    return frame.set_index(["kernel", "gpu"])["time_s"].to_dict()


def after_init(quick_cli, tmp_path, *arguments):
    assert quick_cli("init", *arguments, "-o", "s.yaml").returncode == 0
    return prepare(tmp_path / "s.yaml").data[0].frame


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
def test_a_column_for_each_gpu(loaded, text):
    assert times(loaded(text).frame) == approx(BY_GPU_TIMES)


def test_init_finds_a_column_for_each_kernel(quick_cli, tmp_path):
    frame = after_init(quick_cli, tmp_path, CASES / "wide_no_kernel.csv", "--gpu", "L4")
    assert frame.set_index(["kernel", "problem_size"])["time_s"].to_dict() == approx(
        {
            ("library", 1024): 0.10e-3,
            ("library", 2048): 0.70e-3,
            ("mine", 1024): 0.12e-3,
            ("mine", 2048): 0.81e-3,
        }
    )


def test_a_table_without_kernels_is_of_one(loaded):
    data = loaded("problem_size,Time (ms)\n1024,0.1\n2048,0.7\n", gpu="L4")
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
def test_the_keys_that_a_refusal_advises_read_the_table(loaded, text, keys, expected_ms):
    with pytest.raises(InputError) as refusal:
        loaded(text, **keys)
    advised = YAML(typ="safe").load(re.search(r"with `(\w+: \{.*?\})`", str(refusal.value))[1])
    assert sorted(1e3 * loaded(text, **keys, **advised).frame["time_s"]) == approx(expected_ms)


def test_real_wide_tables_line_up_across_gpus(shared_data, quick_cli, tmp_path):
    paths = sorted((shared_data / "more-profiles" / "tables").glob("gemv-wide-*"))
    rows = [line.split("|") for path in paths for line in path.read_text().splitlines()]
    printed_ms = [
        float(cell) for row in rows if row[1:] and row[1].strip().isdigit() for cell in row[7:9]
    ]
    frame = after_init(quick_cli, tmp_path, *paths)
    assert sorted(1e3 * frame["time_s"]) == approx(sorted(printed_ms))
    assert set(frame.groupby(["kernel", "config"])["gpu"].nunique()) == {2}


def test_a_real_benchmarks_log(shared_data):
    path = shared_data / "more-profiles" / "tables" / "babelstream-v100.txt"
    table = evalkit.load_dataset(path, gpu="V100 SXM 16GB")
    assert (len(table), table["time_s"].sum()) == (5, approx(0.06144))
