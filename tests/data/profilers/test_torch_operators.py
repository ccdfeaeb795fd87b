"""The work of a PyTorch trace's kernels, against counts made by hand."""

import re
from math import prod

import pytest
from traces import CASES, Trace, load

from evalkit.data.profilers._torch_events import Tensor
from evalkit.data.profilers._torch_operators import _SHAPE_FUNCTIONS, pointwise_shape

HEADS = [2, 8, 1024, 64]
PAIRS = 1024 * 1025 // 2  # of a query and a key that it sees, under a causal mask
IMAGES = [8, 64, 56, 56]
FILTERS = [128, 64, 3, 3]
STRIDED = ("[2, 2]", "[1, 1]", "[1, 1]")  # stride, padding, dilation
STRIDED_FLOPS = 2 * 8 * 128 * 28 * 28 * 64 * 9
POINTWISE = "void at::native::vectorized_elementwise_kernel<4, F>(int, F)"


@pytest.fixture
def launched(tmp_path):
    """The rows of one call of an operator that launches kernels of these names and durations."""

    def run(name, *inputs, kernels=(("work", 100),), **options):
        trace = Trace()
        trace.operator(name, 0, 100, *inputs, **options)
        for at, (kernel, duration) in enumerate(kernels):
            trace.kernel(kernel, 1000 * (at + 1), duration, launched=10 * (at + 1))
        return load(trace.write(tmp_path / "trace.json")).frame

    return run


@pytest.mark.parametrize(
    ("name", "inputs", "operator", "flops"),
    [
        ("mm", ([64, 32], [32, 16]), "gemm", 2 * 64 * 32 * 16),
        ("addmm", ([16], [64, 32], [32, 16]), "gemm", 2 * 64 * 32 * 16),
        ("bmm", ([5, 64, 32], [5, 32, 16]), "gemm", 5 * 2 * 64 * 32 * 16),
        ("linear", ([5, 64, 32], [16, 32]), "gemm", 5 * 2 * 64 * 32 * 16),
        ("matmul", ([3, 1, 64, 32], [5, 32, 16]), "gemm", 15 * 2 * 64 * 32 * 16),
        (
            "_scaled_dot_product_flash_attention",
            (HEADS, HEADS, HEADS, "0.", "False"),
            "attention",
            4 * 2 * 8 * 1024 * 1024 * 64,
        ),
        (
            "_flash_attention_forward",
            (*[[2, 1024, 8, 64]] * 3, "", "", "1024", "1024", "0.", "True"),
            "attention",
            4 * 2 * 8 * PAIRS * 64,
        ),
        (
            "_scaled_dot_product_flash_attention_backward",
            (*[HEADS] * 5, "", "", "", "1024", "1024", "0.", "True"),
            "attention",
            10 * 2 * 8 * PAIRS * 64,
        ),
        ("convolution", (IMAGES, FILTERS, "", *STRIDED, "False"), "convolution", STRIDED_FLOPS),
        (
            "cudnn_convolution",
            (IMAGES, FILTERS, "[1, 1]", "[2, 2]", "[1, 1]"),
            "convolution",
            STRIDED_FLOPS,
        ),
        (
            "convolution",
            ([8, 128, 28, 28], FILTERS, "", *STRIDED, "True", "[1, 1]", "1"),
            "convolution",
            STRIDED_FLOPS,
        ),
        (
            "conv1d",
            ([4, 32, 100], [32, 1, 5], "", "[1]", "[0]", "[1]", "32"),
            "convolution",
            2 * 4 * 32 * 96 * 5,
        ),
    ],
)
def test_flops_of_products(launched, name, inputs, operator, flops):
    (row,) = launched(f"aten::{name}", *inputs).itertuples()
    assert (row.operator, row.flops, row.precision) == (operator, flops, "bf16")


@pytest.mark.parametrize(
    ("name", "inputs", "moved"),
    [
        ("aten::add", ([100, 50], [100, 50], "1"), 3 * 2 * 5000),
        ("aten::add", ([100, 50], [50], "1"), 2 * (5000 + 50 + 5000)),
        ("aten::mul", ([100, 50], ([], "double")), 2 * 2 * 5000),
        ("aten::copy_", (([100, 50], "float"), [100, 50]), (4 + 2) * 5000),
        ("aten::fill_", ([100, 50], "0"), 2 * 5000),
        ("aten::eq", ([100, 50], "0"), (2 + 1) * 5000),
        ("aten::hardswish_backward", ([100, 50], [100, 50]), 3 * 2 * 5000),
        ("aten::sum", ([100, 50], "[]"), 2 * 5000),
        ("aten::native_layer_norm", ([100, 50], "[50]"), 2 * 2 * 5000),
        ("aten::native_layer_norm_backward", ([100, 50], [100, 50], "[50]"), 3 * 2 * 5000),
        ("aten::cudnn_batch_norm", ([10, 5, 10, 10],), 2 * 2 * 5000),
        ("aten::_softmax", ([100, 50], "-1"), 2 * 2 * 5000),
        ("triton_poi_fused_gelu_0", ([100, 50], [100, 50], "5000"), 2 * 2 * 5000),
    ],
)
def test_bytes_of_passes_over_memory(launched, name, inputs, moved):
    rows = launched(name, *inputs, kernels=[(POINTWISE, 10)])
    assert rows["bytes"].item() == pytest.approx(moved, rel=1e-3)


@pytest.mark.parametrize(
    ("stem", "layouts", "is_strided"),
    [
        ("add", [((4, 6), (6, 1))] * 2, False),
        ("add", [((4, 6), (1, 4))] * 2, False),  # both are transposed, so their order agrees
        ("add", [((1, 4, 6), (99, 6, 1)), ((4, 6), (6, 1))], False),
        ("add", [((4, 6), ())] * 2, False),
        ("add", [((4, 6), (6, 1)), ((4, 6), (1, 4))], True),
        ("add", [((4, 6), ()), ((6,), ())], True),
        ("neg", [((4, 3), (6, 1))], True),  # half of each row
        ("neg", [((4, 6), (1, 4))], False),
        ("clone", [((4, 6), (1, 4))], True),
    ],
)
def test_operands_that_cannot_be_read_as_vectors_are_strided(stem, layouts, is_strided):
    tensors = [Tensor(sizes, prod(sizes), 2, "bf16", strides) for sizes, strides in layouts]
    shape = pointwise_shape(stem, tensors, in_place=False)
    assert ("strided" in dict(shape.dimensions)) == is_strided


def test_windows_gathers_foreach_and_newer_operators_have_their_work():
    rows = load(CASES / "torch_operators.json").frame.set_index("launched_by")
    work = rows[["flops", "bytes", "precision"]]
    windowed, plain = (row for _, row in work.loc["aten::_flash_attention_forward"].iterrows())
    assert windowed["flops"] == pytest.approx(2.06e12, rel=0.002)
    assert work.loc["flash_attn::_flash_attn_forward"].tolist() == plain.tolist()
    assert work.loc["aten::_scaled_mm_v2"].tolist() == work.loc["aten::_scaled_mm"].tolist()
    assert work.loc["triton_poi_fused_embedding_0", "bytes"] == pytest.approx(33.6e6, rel=0.002)
    assert work.loc["aten::_foreach_addcdiv_"].tolist()[1:] == [2**30, "bf16"]
    assert work.loc["aten::_grouped_mm", "flops"] == 2 * 16384 * 4096 * 4096
    assert work.loc["aten::cudnn_convolution", "flops"] == 2 * 2 * 256 * 16 * 64 * 64 * 256 * 27


@pytest.mark.parametrize(
    ("causal", "left", "right"),
    [(True, 7, -1), (False, 7, 0), (False, 5, 5), (False, 64, 64), (True, 0, 0), (False, -1, 0)],
)
def test_a_sliding_window_scores_the_pairs_in_its_mask(launched, causal, left, right):
    reach_left = 40 if left < 0 else left
    reach_right = 0 if causal else right
    pairs = sum(
        -reach_left <= key - query <= reach_right for key in range(40) for query in range(40)
    )
    heads = [1, 40, 1, 8]
    options = ("0.", "0.1", str(causal), str(left), str(right))
    forward = launched("flash_attn::_flash_attn_forward", *[heads] * 3, *options)
    backward = launched("flash_attn::_flash_attn_backward", *[heads] * 9, *options)
    assert [forward["flops"].item(), backward["flops"].item()] == [4 * 8 * pairs, 10 * 8 * pairs]


@pytest.mark.parametrize(
    ("left", "right", "weights"),
    [
        ([100, 32], [8, 32, 16], 8 * 32 * 16),  # tokens that do not divide by the experts
        ([3, 32], [8, 32, 16], 3 * 32 * 16),  # three tokens reach three experts at most
        ([32, 100], [100, 16], 100 * 16),  # the gradient of eight experts' weights
    ],
)
def test_a_grouped_product_does_not_depend_on_its_groups_lengths(launched, left, right, weights):
    (row,) = launched("aten::_grouped_mm", left, right, ([8], "int")).itertuples()
    results = left[0] * right[-1] * (8 if len(right) == 2 else 1)
    assert row.flops == 2 * left[0] * left[1] * right[-1]
    assert row.bytes == 2 * (left[0] * left[1] + weights + results)


def test_packed_fp4_operands_hold_two_values_in_each_element(launched):
    rows = launched("aten::_scaled_mm", [64, 16], [16, 8], dtype="c10::Float4_e2m1fn_x2")
    assert rows.loc[0, ["flops", "precision"]].tolist() == [2 * 64 * 32 * 8, "fp4"]


def test_a_compiled_gather_within_a_reduction_reads_only_its_rows(launched):
    inputs = (([10], "long int"), [50_000, 64], [10, 64], "10", "64")
    rows = launched("triton_red_fused_embedding_mean_pow_0", *inputs)
    assert rows["bytes"].item() == pytest.approx(8 * 10 + 2 * 2 * 640, rel=1e-3)


def test_a_foreach_copy_that_casts_counts_both_types(launched):
    kernel = (
        "void multi_tensor_apply_kernel<TensorListMetadata<2>, CopyFunctor<c10::Half, float, 2>>"
    )
    tensors = ([[100, 50]], "TensorList")
    rows = launched("aten::_foreach_copy_", tensors, tensors, kernels=[(kernel, 10)])
    assert rows["bytes"].item() == (2 + 4) * 5000


def test_the_product_gets_the_work_and_not_the_kernels_around_it(launched):
    kernels = [("nchwToNhwcKernel", 300), ("xmma_fprop", 100), ("nhwcToNchwKernel", 20)]
    rows = launched("aten::convolution", IMAGES, FILTERS, "", *STRIDED, kernels=kernels)
    assert rows.dropna(subset="flops")[["kernel", "flops"]].to_numpy().tolist() == [
        ["xmma_fprop", STRIDED_FLOPS]
    ]
    assert rows["launches"].sum() == 3


def test_repeats_of_a_kernel_within_one_call_divide_its_work(launched):
    rows = launched("aten::bmm", [4, 64, 32], [4, 32, 16], kernels=[("gemm", 10)] * 4)
    assert (rows["flops"] * rows["launches"]).sum() == 4 * 2 * 64 * 32 * 16


@pytest.mark.parametrize(
    ("wanted", "kernels"),
    [("[True, True, False]", ["dgrad", "wgrad"]), ("[False, True, True]", ["wgrad"])],
)
def test_each_wanted_gradient_of_a_convolution_is_one_forward_pass(launched, wanted, kernels):
    inputs = ([8, 128, 28, 28], IMAGES, FILTERS, "[0]", *STRIDED, "False", "[0, 0]", "1", wanted)
    launches = [(name, 100) for name in kernels] + [("init_workspace", 2)]
    rows = launched("aten::convolution_backward", *inputs, kernels=launches).set_index("kernel")
    assert rows["flops"].dropna().to_dict() == dict.fromkeys(kernels, STRIDED_FLOPS)


def test_an_outer_operator_does_not_count_an_inner_ones_product_again(tmp_path):
    trace = Trace()
    trace.operator("aten::linear", 0, 100, [64, 32], [16, 32], dtype="float")
    trace.operator("aten::mm", 10, 30, [64, 32], [32, 16])
    trace.kernel("product", 200, 10, launched=20)
    trace.kernel("afterwards", 300, 50, launched=60)
    rows = load(trace.write(tmp_path / "trace.json")).frame.dropna(subset="flops")
    assert rows[["kernel", "precision"]].to_numpy().tolist() == [["product", "bf16"]]


@pytest.mark.parametrize(
    ("kernel", "precision"),
    [
        ("ampere_sgemm_128x64_nn", "fp32"),
        ("cutlass_80_tensorop_s1688gemm_64x64_16x6_nn_align4", "tf32"),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", "tf32"),
    ],
)
def test_floats_on_tensor_cores_are_tf32(launched, kernel, precision):
    rows = launched("aten::mm", [64, 32], [32, 16], kernels=[(kernel, 10)], dtype="float")
    assert rows["precision"].item() == precision


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("mine::custom", ([64, 64],)),
        ("aten::convolution", (IMAGES, FILTERS)),  # as before PyTorch recorded strides
        ("aten::mm", ([64, -1], [32, 16])),
        ("aten::mm", ([64, "x"], [[1]])),
        ("aten::mm", ([0, 32], [32, 16])),
    ],
)
def test_what_is_not_understood_gets_no_work(launched, name, inputs):
    rows = launched(name, *inputs)
    assert "flops" not in rows
    assert rows["launched_by"].item() == name


def test_the_docs_list_every_operator_that_is_understood():
    page = (CASES.parents[1] / "docs/traces.md").read_text("utf-8")
    listed = set(re.findall(r"`([\w:]+)`", page))
    assert set(_SHAPE_FUNCTIONS) <= listed | {f"{name}_backward" for name in listed}


def test_the_share_understood_leaves_out_communication(tmp_path):
    trace = Trace()
    trace.operator("aten::mm", 0, 20, [64, 32], [32, 16])
    trace.kernel("product", 100, 300, launched=10)
    trace.kernel("custom", 400, 100, launched=30)
    trace.kernel("ncclDevKernel_AllReduce", 500, 600, launched=40)
    data = load(trace.write(tmp_path / "trace.json"))
    assert [f.fields["share"] for f in data.findings if f.kind == "shapes"] == ["75%"]


def test_kernels_launched_before_the_trace_take_the_work_of_their_repeat(tmp_path):
    trace = Trace()
    trace.kernel("product", 0, 50)
    trace.kernel("last", 50, 50)
    for start, m in ((0, 64), (30, 128)):
        trace.operator("aten::mm", start, 20, [m, 32], [32, 16])
        trace.kernel("product", 100 + start, 30, launched=start + 5)
    trace.kernel("last", 200, 50, launched=60)
    rows = load(trace.write(tmp_path / "trace.json")).frame.dropna(subset="m")
    assert rows.set_index("m")["launches"].to_dict() == {64: 1, 128: 2}


@pytest.mark.parametrize("gpu", ["h100", "mi300"])
def test_a_real_vision_transformer_has_its_published_work(shared_data, gpu):
    """ViT-B/16 is published as 17.6 G multiply-adds for an image, and the batch has four."""
    rows = load(shared_data / f"more-profiles/torch/vit-{gpu}.json.gz").frame
    products = rows[rows["operator"].isin(["gemm", "attention", "convolution"])]
    flops = (products["flops"] * products["launches"]).sum()
    assert flops == pytest.approx(4 * 2 * 17.6e9, rel=0.005)
