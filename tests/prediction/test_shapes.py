"""``evalkit predict`` on rows that have no time."""

from pathlib import Path

import pandas as pd
import pytest
from helpers import write

import evalkit
from evalkit.data.datasets import read_dataset
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.prediction.work import memory_needed_gib

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
CASES = Path(__file__).parent / "cases"
SHARED_CASES = Path(__file__).parents[1] / "cases"
PRODUCT = {"operator": "gemm", "m": 8192, "n": 4096, "k": 4096, "precision": "bf16"}
DECODING = {
    "operator": "attention",
    "batch_size": 64,
    "seq_len": 8192,
    "query_len": 1,
    "num_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "precision": "bf16",
}


@pytest.fixture(scope="module")
def public_rows(mirror):
    """One product, and the largest shapes."""
    rows = read_dataset("datacenter").frame
    return rows[(rows["m"] == PRODUCT["m"]) | (rows["bytes"] > 4e9)]


@pytest.fixture(scope="module")
def measured_product(public_rows):
    """The seconds that each GPU of `datacenter` took for ``PRODUCT``."""
    same = public_rows.query("kernel == 'gemm_bf16' and m == 8192 and n == 4096 and k == 4096")
    return same.set_index("gpu")["time_s"]


@pytest.fixture(scope="module")
def product_on_b200():
    return evalkit.predict(pd.DataFrame([PRODUCT]), on="B200")["predicted_s"].item()


@pytest.mark.parametrize("public", [[], ["--with", "datacenter"]])
def test_a_shape_alone_is_near_its_measured_time(predict, measured_product, public):
    table, _ = predict(CASES / "shape_only.csv", "--on", "H200 SXM", *public)
    assert table["predicted_s"].item() == pytest.approx(measured_product["H200 SXM"], rel=0.15)


def test_a_traced_product_is_moved_by_its_shape(predict, measured_product):
    gpus = ["H100 SXM", "H200 SXM", "B200"]
    table, _ = predict(CASES / "gemm_shapes.json", "--on", *gpus)
    assert table["predicted_s"].tolist() == pytest.approx(measured_product[gpus].tolist(), rel=0.15)
    assert set(table["limit"]) == {"compute"}


def test_every_shape_comes_back_in_order_and_near_its_roof(predict):
    """An H100 has 989 TFLOP/s and 3,350 GB/s. The cache of this decoding is 2 GiB."""
    table, _ = predict([PRODUCT, DECODING, PRODUCT], "--on", "H100 SXM")
    assert table["limit"].tolist() == ["compute", "dram", "compute"]
    roofs = [2 * 8192 * 4096**2 / 989e12, 2**31 / 3350e9]
    assert (table["predicted_s"][:2] / roofs).between(1, 1.7).all()
    assert table[["source_gpu", "source_s", "speedup"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "text",
    [
        "M,N,K,dtype\n8192,4096,4096,torch.bfloat16\n",
        "kernel,m,n,k,precision\nqkv,8192,4096,4096,bf16\n",
        "Operator;m;n;k;Precision;time_ms\nGEMM;8192;4096;4096;BF16;\n",
    ],
)
def test_a_product_can_be_written_in_the_usual_ways(predict, tmp_path, product_on_b200, text):
    table, _ = predict(write(tmp_path / "shapes.csv", text), "--on", "B200")
    assert table["predicted_s"].item() == pytest.approx(product_on_b200)


def test_flops_and_bytes_serve_on_a_gpu_of_ones_own(predict, tmp_path):
    facts = "gpu,sm_count,fp32_lanes_per_sm,clock_mhz,bandwidth_gb_s\nMine,100,128,2000,1000\n"
    write(tmp_path / "gpus.csv", facts)
    table, _ = predict([{"flops": 1e6, "bytes": 1e10}], "--on", "Mine", "--gpus", "gpus.csv")
    assert table["limit"].item() == "dram"
    assert 1e10 / 1000e9 < table["predicted_s"].item() < 2 * 1e10 / 1000e9


def test_only_bare_work_outside_the_tensor_cores_gets_a_warning(predict):
    bare = {"flops": 1e12, "bytes": 1e9}
    rows = [
        PRODUCT | {"precision": "fp16"},
        bare | {"precision": "fp16"},
        bare | {"precision": "fp32"},
    ]
    table, done = predict(
        [row | {"kernel": f"k{i}"} for i, row in enumerate(rows)], "--on", "RTX 4080"
    )
    assert table["assumed"].tolist() == ["", "", "no-shape"]
    assert "give `operator` and its dimensions" in done.stderr


def test_rows_without_a_time_are_predicted_beside_those_with_one(predict):
    rows = [PRODUCT | {"time_s": 4e-4}, PRODUCT | {"m": 16384}]
    table, _ = predict([row | {"gpu": "H100 SXM"} for row in rows], "--on", "H100 SXM")
    assert table["assumed"].tolist() == ["measured", ""]
    assert table["predicted_s"].tolist() == pytest.approx([4e-4, 8e-4], rel=0.15)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("operator,m,n,k\ngemm,1,2,3\ngemm,1,2,\n", "line 3: gemm needs `k`"),
        ("operator,m,n,k\ngem,1,2,3\n", 'Did you mean "gemm"'),
        ("operator,m,n,k,precision\ngemm,1,2,3,bf17\n", 'unknown precision "bf17"'),
        ("operator,m,n,k\ngemm,1,2,-3\n", "`k`"),
        ("operator,m,n,k\ngemm,1,2,many\n", "`k`"),
        ("kernel,gpu\nmine,T4\n", "no time and no work"),
        ("N,Triton,Torch\n256,41.5,38.25\n", "add the unit to each title"),
    ],
)
def test_a_shape_that_says_too_little_gets_one_clear_message(quick_cli, tmp_path, text, said):
    done = quick_cli("predict", write(tmp_path / "shapes.csv", text), "--on", "B200")
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr.splitlines()[-1]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dimension_counts_under_its_usual_title():
    tables = [pd.read_csv(path) for path in sorted(SHARED_CASES.glob("title_*.csv"))]
    names = {"batch": "batch_size", "num_kv_heads": "num_key_value_heads", "q_len": "query_len"}
    names |= {"stride": "stride_height", "padding": "pad_height"}
    as_given = evalkit.predict(pd.concat(tables), on="H100 SXM")
    renamed = evalkit.predict(pd.concat(t.rename(columns=names) for t in tables), on="H100 SXM")
    assert len(as_given) == 4
    pd.testing.assert_frame_equal(as_given, renamed)


def test_a_batch_counts_where_the_operator_is_only_implied():
    product = {"m": 1024, "n": 1024, "k": 1024, "precision": "bf16"}
    stated = product | {"operator": "gemm", "batch_size": 64}
    for measured in ({}, {"kernel": "gemm", "gpu": "L40S", "time_s": 8e-4}):
        times = [
            evalkit.predict(pd.DataFrame([row | measured]), on="B200")["predicted_s"].item()
            for row in (stated, product | {"batch": 64})
        ]
        assert times[0] == pytest.approx(times[1])


@pytest.mark.parametrize(
    ("row", "title"),
    [
        (PRODUCT | {"copies": 64}, "copies"),
        (PRODUCT | {"sparsity": 0.5}, "sparsity"),
        (PRODUCT | {"copies": 64, "gpu": "T4", "time_s": 1.0}, "copies"),
        (PRODUCT | {"num_heads": 32}, "num_heads"),
        (PRODUCT | {"batch_size": 2, "batch": 64}, "batch"),
        (DECODING | {"window": "half"}, "window"),
    ],
)
def test_a_column_that_the_shape_would_ignore_is_refused(row, title):
    with pytest.raises(evalkit.InputError, match=f'row 0: "{title}" gives no dimension'):
        evalkit.predict(pd.DataFrame([row]), on="B200")


def test_columns_that_cannot_be_dimensions_are_passed_over(predict, tmp_path):
    measured = {"gpu": "H100 SXM", "time_s": 4e-4, "std_ms": 0.01, "run": 3, "TFLOP/s": 687}
    assert len(predict([PRODUCT | measured], "--on", "B200")[0]) == 1
    pd.DataFrame([PRODUCT | {"id": 7, "note": "qkv", "tile": 64}]).to_csv(tmp_path / "rows.csv")
    write(tmp_path / "spec.yaml", "data: {source: rows.csv, roles: {tile: static}}")
    assert len(predict("spec.yaml", "--on", "B200")[0]) == 1


def test_work_that_does_not_fit_has_no_time_no_total_and_no_cost(quick_cli, tmp_path):
    """The cache takes 32 GiB. An L4 has 24 GB."""
    rows = pd.concat([pd.read_csv(SHARED_CASES / "does_not_fit.csv"), pd.DataFrame([PRODUCT])])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--on", "L4", "H200", "--price", "L4=0.01", "H200=4", "-o", "out.csv"]
    done = quick_cli("predict", "rows.csv", *options)
    table = pd.read_csv(tmp_path / "out.csv")
    times = table[["predicted_s", "low_s", "high_s", "total_s"]]
    assert times.count(axis=1).tolist() == [0, 4, 4, 4]
    assert table["assumed"][0] == "does-not-fit"
    assert "32.0 GiB is needed" in done.stderr
    cheapest, last = done.stdout.splitlines()[-3:-1]
    assert cheapest.startswith("H200")
    assert last.split() == ["L4", "2", "does", "not", "fit", "0.01"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_memory_is_what_a_kernel_holds_and_not_what_it_moves():
    experts = {"num_experts": 256, "topk": 1, "hidden_size": 7168, "intermediate_size": 4096}
    rows = [
        {"flops": 1e12, "bytes": 1e11},
        # 16 GiB of operands, of which the left one is read twice more to quantise it
        PRODUCT | {"m": 2**20, "n": 16, "k": 2**14, "precision": "fp8", "quantize_passes": 2},
        # One token reads one expert, and all 28 GiB of them must be in memory
        {"operator": "moe", "num_tokens": 1, "precision": "bf16"} | experts,
    ]
    table = evalkit.predict(pd.DataFrame(rows).assign(kernel=list("abc")), on="L4")
    assert table["predicted_s"].notna().tolist() == [True, True, False]
    assert "reused-data" in table["assumed"][0]


def test_no_public_measurement_is_said_not_to_fit(public_rows):
    memory = built_in_catalogue().lookup(public_rows["gpu"])("memory_gib")
    assert (memory_needed_gib(public_rows) < memory).all()
