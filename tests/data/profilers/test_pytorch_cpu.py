"""Traces with no GPU in them. Those in cases/torch were recorded by the script beside them."""

import gzip
import json
from functools import cache

import pytest
from traces import CASES, Trace

from evalkit import InputError
from evalkit.data.profilers.pytorch_cpu import read_cpu_trace
from evalkit.operators.shapes import with_work

RECORDED = CASES / "torch"
COUNTED = json.loads((RECORDED / "flops.json").read_text())
PRODUCTS = ["gemm", "convolution", "attention"]
TOKENS, WIDTH = 2 * 64, 512  # of the recorded block


@cache
def read(name, precision=None):
    return read_cpu_trace(RECORDED / f"{name}.json.gz", precision)


def per_step(name, amount, precision=None):
    """The FLOPs, bytes or launches of one step, for each operator."""
    trace = read(name, precision)
    rows = with_work(trace.launches)
    each = 1 if amount == "launches" else rows[amount]
    return (each * rows["launches"] / trace.steps).groupby(rows["operator"]).sum()


@pytest.mark.parametrize("device", ["cpu", "meta"])
@pytest.mark.parametrize("model", ["block", "convnet"])
def test_flops_agree_with_pytorchs_counter(model, device):
    flops = per_step(f"{model}-{device}", "flops")
    assert flops.reindex(PRODUCTS).sum() == pytest.approx(COUNTED[model], rel=0.02)
    assert [finding.kind for finding in read(f"{model}-{device}").findings] == ["cpu-trace"]


def test_only_the_causal_mask_parts_them():
    """PyTorch counts every score, and six products of them: two forward, and four backward."""
    flops = per_step("block-meta", "flops")
    scores = 2 * TOKENS * WIDTH
    assert flops["gemm"] + 6 * scores * 64 == COUNTED["block"]
    assert flops["attention"] == 7 * scores * 65 / 2  # a fused backward pass has five products
    assert per_step("convnet-cpu", "flops").reindex(PRODUCTS).sum() == COUNTED["convnet"]


@pytest.mark.parametrize("model", ["block", "convnet"])
@pytest.mark.parametrize("amount", ["launches", "bytes"])
def test_the_cpu_and_the_meta_device_give_the_same_kernels(model, amount):
    on_cpu, on_meta = (per_step(f"{model}-{device}", amount) for device in ("cpu", "meta"))
    assert on_cpu.to_dict() == pytest.approx(on_meta.to_dict())


def test_steps_are_counted():
    assert (read("convnet-cpu").steps, read("convnet-meta").steps) == (2, 1)


def test_attention_with_dropout_under_autocast_and_a_checkpoint_is_still_fused():
    rows = read("block-autocast-cpu").launches
    attention = rows[rows["operator"] == "attention"].fillna({"backward": 0})
    passes = attention[["phase", "backward", "launches"]].to_numpy().tolist()
    assert sorted(passes) == [["backward", 0, 1], ["backward", 1, 1], ["forward", 0, 1]]
    assert not rows["kernel"].str.contains("bmm|softmax|bernoulli|clone").any()
    assert set(rows.loc[rows["operator"].isin(PRODUCTS), "precision"]) == {"bf16"}
    recomputed = 3 * 2 * TOKENS * WIDTH**2
    gemm = per_step("block-autocast-cpu", "flops")["gemm"]
    assert gemm == per_step("block-cpu", "flops")["gemm"] + recomputed


def test_an_optimizer_is_a_few_kernels_over_all_parameters():
    rows = with_work(read("block-cpu").launches.query("phase == 'optimizer'"))
    parameters = 12 * WIDTH**2 + 12 * WIDTH
    assert rows["launches"].sum() == 7
    passes = 2 + 3 + 2 + 4 + 2 + 2 + 2 + 4  # AdamW's eight operators
    assert rows["bytes"].sum() == passes * 4 * parameters


def test_a_precision_replaces_the_traced_one():
    halved = per_step("block-cpu", "bytes", "bf16")
    assert halved.to_dict() == pytest.approx((per_step("block-cpu", "bytes") / 2).to_dict())

    def precisions(name, precision):
        return read(name, precision).launches.groupby("operator")["precision"].agg(set).to_dict()

    narrow = precisions("block-cpu", "fp8")
    assert (narrow["gemm"], narrow["attention"], narrow["norm"]) == ({"fp8"}, {"bf16"}, {"bf16"})
    mixed = precisions("block-autocast-cpu", "fp16")
    assert (mixed["gemm"], mixed["norm"]) == ({"fp16"}, {"fp32"})
    assert precisions("convnet-meta", None)["convolution"] == {"tf32"}
    assert precisions("convnet-meta", "fp32")["convolution"] == {"fp32"}


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_recurrence_the_encoders_fast_path_and_indexing(device):
    trace = read(f"assorted-{device}")
    assert per_step(f"assorted-{device}", "flops").reindex(PRODUCTS).sum() == COUNTED["assorted"]
    assert per_step(f"assorted-{device}", "launches")["attention"] == 1
    assert trace.launches.set_index("kernel").loc["aten::index", "m"] == 2 * 50 * 64
    assert trace.findings[-1].fields["operators"] == "aten::fft_rfft (1)"


def test_every_unknown_operator_is_named_and_views_cost_nothing(tmp_path):
    trace = Trace()
    names = [f"mine::op{at}" for at in range(20)]
    for at, name in enumerate([*names, "aten::view", "aten::transpose_", "aten::reshape"]):
        trace.operator(name, 10 * at, 5, [8, 8])
    trace.operator("aten::copy_", 1, 1, [8, 8], [8, 8])  # no sign that the first is understood
    trace.operator("aten::mm", 500, 5, [0, 8], [8, 8])  # an expert that got no token
    trace.operator("aten::linear", 600, 5, [2, 3, 8], [4, 8])
    read = read_cpu_trace(trace.write(tmp_path / "t.json"))
    assert list(read.launches["kernel"]) == ["aten::copy_", "aten::linear"]
    assert read.findings[-1].fields["operators"] == ", ".join(f"{name} (1)" for name in names)


def test_an_unlisted_operator_is_named_even_if_it_calls_a_known_one(tmp_path):
    trace = Trace()
    trace.operator("aten::linalg_solve", 0, 9, [8, 8])
    trace.operator("aten::mul", 1, 1, [8, 8], [8, 8])
    trace.operator("aten::zeros", 20, 1, "[0]")
    read = read_cpu_trace(trace.write(tmp_path / "t.json"))
    assert list(read.launches["kernel"]) == ["aten::mul"]
    assert [found.fields["operators"] for found in read.findings[1:]] == ["aten::linalg_solve"]


def test_a_trace_without_shapes_is_refused(tmp_path):
    trace = Trace()
    trace.add("cpu_op", "aten::mm", 0, 5)
    with pytest.raises(InputError, match="record_shapes=True"):
        read_cpu_trace(trace.write(tmp_path / "t.json"))


def test_a_real_trace_without_its_gpu_gives_the_kernels_that_were_launched(shared_data, tmp_path):
    with gzip.open(shared_data / "more-profiles/torch/bert-h100.json.gz") as file:
        events = json.load(file)["traceEvents"]
    path = tmp_path / "t.json"
    path.write_text(json.dumps({"traceEvents": [e for e in events if e.get("cat") == "cpu_op"]}))
    launched = sum(event.get("cat") == "kernel" for event in events)
    assert read_cpu_trace(path).launches["launches"].sum() == launched
