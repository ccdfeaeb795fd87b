"""NVIDIA's timings, against formulas written out apart from ``evalkit.operators``."""

import numpy as np
import pytest
from helpers import run_bare

from evalkit.data.checks.outliers import isolated_spike_ratios
from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.datasets import SHAPE_ROLES, read_dataset
from evalkit.data.specifications import with_specifications
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.hardware.roofline import least_times

ELEMENT_BYTES = {"bf16": 2, "fp8": 1, "fp8_block": 1, "nvfp4": 0.5625}


@pytest.fixture(scope="module")
def table(datacenter):
    return read_dataset("datacenter").frame


def of(table, kernel, *names):
    rows = table[table["kernel"] == kernel]
    assert len(rows)
    return rows, *(rows[name] for name in names)


def assert_work(rows, flops, moved):
    np.testing.assert_allclose(rows["flops"], flops)
    np.testing.assert_allclose(rows["bytes"], moved)


def test_its_size_without_the_a100s_decode_attention(table):
    assert (len(table), table["kernel"].nunique(), table["gpu"].nunique()) == (1_855_811, 12, 9)
    on_a100 = table.loc[table["gpu"] == "A100 SXM 80GB", "kernel"].unique()
    assert sorted(on_a100) == ["gemm_bf16", "mla_decode", "mla_prefill", "prefill_attention_bf16"]


@pytest.mark.parametrize(
    ("label", "quantising_bytes"), [("bf16", 0), ("fp8", 5), ("fp8_block", 3), ("nvfp4", 2.5625)]
)
def test_a_product_also_moves_the_input_that_it_quantises(table, label, quantising_bytes):
    rows, m, n, k = of(table, f"gemm_{label}", "m", "n", "k")
    moved = ELEMENT_BYTES[label] * (m * k + n * k) + 2 * m * n + quantising_bytes * m * k
    assert_work(rows, 2 * m * n * k, moved)


@pytest.mark.parametrize("label", ["bf16", "fp8"])
def test_the_work_of_attention(table, label):
    shape = ("batch_size", "seq_len", "num_heads", "num_key_value_heads", "head_dim", "window_size")
    e = ELEMENT_BYTES[label]

    rows, b, s, h, g, d, window = of(table, f"prefill_attention_{label}", *shape)
    w = np.minimum(window, s).where(window > 0, s)
    assert_work(rows, 4 * b * h * d * (s * w - w * (w - 1) / 2), b * s * d * (4 * h + 2 * g * e))

    rows, b, s, h, g, d, window = of(table, f"decode_attention_{label}", *shape)
    w = np.minimum(window, s).where(window > 0, s)
    assert_work(rows, 4 * b * h * d * w, b * d * (4 * h + 2 * g * w * e))


def test_the_work_of_the_other_kernels(table):
    shape = ("batch_size", "seq_len", "num_heads")
    rows, b, s, h, d = of(table, "encoder_attention", *shape, "head_dim")
    assert_work(rows, 4 * b * h * d * s**2, 8 * b * s * h * d)
    rows, b, s, h = of(table, "mla_prefill", *shape)
    assert_work(rows, 320 * b * h * s * (s + 1), 1280 * b * s * h)
    rows, b, s, h = of(table, "mla_decode", *shape)
    assert_work(rows, 2176 * b * h * s, 2 * b * (576 * s + 1088 * h))
    rows, m, k = of(table, "quantize", "m", "k")
    assert_work(rows, m * k, 3 * m * k)


def test_its_spikes(table):
    roles = KNOWN_ROLES | SHAPE_ROLES
    is_spike = np.isfinite(isolated_spike_ratios(table, roles, np.arange(len(table))))
    dropped = table[is_spike].set_index(["kernel", "gpu", "config"]).index
    assert len(dropped) == 32
    assert ("mla_decode", "H200 SXM", "batch_size=16 seq_len=128 num_heads=4") in dropped
    # The A100's MLA decode is slow throughout. One time stands out: 830 µs among 16 to 32.
    on_a100 = [config for *place, config in dropped if place == ["mla_decode", "A100 SXM 80GB"]]
    assert on_a100 == ["batch_size=32 seq_len=64 num_heads=128"]


def test_the_baselines(datacenter, tmp_path):
    data = {"source": "datacenter", "configs_per_kernel": 300}
    spec = {"data": data, "protocols": "leave-one-gpu-out", "models": ["roofline", "xgboost"]}
    run = run_bare(spec, tmp_path / "run", jobs=1)
    mape = run.summary.set_index("model")["mape"]
    assert mape["roofline"] == pytest.approx(75, abs=1.5)
    assert mape["xgboost"] < 27
    assert (run.measurements.groupby("kernel")["config"].nunique() <= 300).all()


@pytest.fixture(scope="module")
def vllm(datacenter):
    return read_dataset("datacenter-vllm").frame


def test_under_vllm_the_products_that_timed_the_host_are_left_out(vllm):
    assert "gemm_fp8_block" not in set(vllm["kernel"].unique())
    assert (len(vllm), vllm["gpu"].nunique()) == (1_766_178 - 250_607, 10)


def test_under_vllm_the_a100s_attention_lines_up_with_the_h100s(vllm):
    rows, gpu, config = of(vllm, "prefill_attention_bf16", "gpu", "config")
    assert (rows.loc[gpu == "A100 SXM 80GB", "window_size"] == 0).all()
    assert len(set(config[gpu == "A100 SXM 80GB"]) & set(config[gpu == "H100 SXM"])) == 5_049


def test_under_vllm_each_gpu_has_one_version_and_no_time_is_impossible(vllm):
    assert (vllm.groupby("gpu")["library_version"].nunique() == 1).all()

    catalogue = built_in_catalogue()
    rows, findings = with_specifications(vllm.iloc[::7], catalogue)
    assert findings == []
    assert (least_times(rows, catalogue).max(axis=1) < rows["time_s"]).all()
