"""PyTorch's printed table: each kernel counts once, whatever else lists its time."""

import re

import pytest
from pytest import approx

from evalkit._support.errors import InputError

CPU_TITLES = ["Self CPU %", "Self CPU", "CPU total %", "CPU total", "CPU time avg"]
GPU_TITLES = ["Self CUDA", "Self CUDA %", "CUDA total", "CUDA time avg"]
PRODUCT = [("aten::mm", 50, 6, 3), ("tile_product", 0, 6, 3)]
SCALING = [("aten::mul", 20, 4, 8), ("void scale<float>(float*)", 0, 4, 8)]


def table(*rows, total_ms=10, extra=()):
    """A row is a name, its CPU time in us, its GPU time in ms, its calls and any further cells."""
    lines = [["Name", *CPU_TITLES, *GPU_TITLES, "# of Calls", *extra]]
    for name, cpu_us, gpu_ms, calls, *rest in rows:
        cpu, gpu = f"{cpu_us:.3f}us", f"{gpu_ms:.3f}ms"
        lines.append([name, "1.00%", cpu, "1.00%", cpu, cpu, gpu, "9.00%", gpu, gpu, calls, *rest])
    header, *body = (f"{n:>55}  " + "".join(f"{c:>12}  " for c in cells) for n, *cells in lines)
    ruler = "-" * 55 + "  ------------" * (len(lines[0]) - 1)
    footer = ["Self CPU time total: 2.000ms", f"Self CUDA time total: {total_ms:.3f}ms"]
    return "\n".join([ruler, header, ruler, *body, ruler, *footer, ""])


def totals_ms(data):
    return [(row.kernel, approx(row.total_time_s * 1e3)) for row in data.frame.itertuples()]


def with_memory(text):
    titles = "CPU Mem  Self CPU Mem  CUDA Mem  Self CUDA Mem  # of Calls  Total MFLOPs"
    text = re.sub(r"(?m)(\d+)  $", r"0 b  -1.48 Mb  2.00 GB  0 B  \1  --", text)
    return text.replace("# of Calls", titles)


FORMS = {
    "as printed": lambda text: text,
    "GPU titles": lambda text: text.replace("CUDA", "GPU"),
    "older titles": lambda text: text.replace("# of", "Number of").replace("CPU %", "CPU total %"),
    "memory and FLOPs": with_memory,
    "input shapes": lambda text: re.sub(r"(?m)\d  $", r"\g<0>[]", text).replace(
        "Calls", "Calls  Input Shapes"
    ),
    "stacks": lambda text: re.sub(r"(?m)\d  $", "\\g<0>net.py(7): step\n    run.py(9): go", text),
    "spaces squeezed": lambda text: re.sub(" +", " ", text),
    "Markdown": lambda text: re.sub("  +|(?m:^)", " | ", text),
    "in a log": lambda text: "start\n" + re.sub("(?m)^", "[rank0] 10:00:01 INFO ", text),
    "printed twice": lambda text: text + text,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_kernels_count(imported, case, form):
    data = imported(form(case("key_averages.txt")), gpu="A100 SXM 80GB")
    assert totals_ms(data) == [
        ("tile_product_128x64", 8),
        ("demo::clip_rows<4, float>", 1.5),
        ("demo::sum_rows<8, float>", 0.2),
    ]
    assert data.frame["launches"].tolist() == [20, 20, 10]
    assert "row-limit" not in data.said


@pytest.mark.parametrize(
    "rows",
    [
        [("ProfilerStep*", 0, 11, 1)],
        [("Optimizer.step#AdamW.step", 0, 4.5, 1)],
        [("nccl:all_reduce", 0, 4, 8)],
        [("Torch-Compiled Region: 0/0", 0, 6, 3)],
        [("attention_kernels", 0, 7, 1), ("attention_kernels", 90, 0, 1)],
        [("model_inference", 0, 12, 1)],
        [("execute_context_0(0)_generation_1(1)", 0, 5, 1)],
        [("my_gemm", 0, 10.5, 1)],
        [("my_gemm", 0, 4.1, 1)],
        [("loss", 0, 4.2, 1)],
    ],
)
def test_a_range_is_no_kernel(imported, rows):
    data = imported(table(*rows, *PRODUCT, *SCALING))
    assert totals_ms(data) == [("tile_product", 6), ("scale<float>", 4)]


def test_a_triton_kernel_has_a_host_row_of_its_name(imported):
    rows = [("triton_poi_fused_0", 9, 0, 2), ("triton_poi_fused_0", 0, 7, 2)]
    rows += [("_attn_fwd", 9, 3, 2), ("_attn_fwd", 0, 3, 2)]
    assert totals_ms(imported(table(*rows))) == [("triton_poi_fused_0", 7), ("_attn_fwd", 3)]


def test_kernels_whose_names_are_cut_alike_stay_apart(imported):
    cut = "void at::native::elementwise_kernel<128, 2, at::nati..."
    frame = imported(table((cut, 0, 9, 3), (cut, 0, 1, 100))).frame
    assert frame["time_s"].tolist() == approx([3e-3, 1e-5])


def test_time_that_the_row_limit_hides_is_warned_of(imported):
    assert "60%" in imported(table(*PRODUCT, SCALING[0])).said["row-limit"]


def test_a_range_is_found_in_a_table_whose_rows_are_cut_off(imported):
    data = imported(table(("forward", 0, 8, 1), *PRODUCT, total_ms=30))
    assert totals_ms(data) == [("tile_product", 6)]
    assert "forward" in data.said["ranges"]


def test_operators_serve_where_no_kernel_is_listed(imported):
    rows = [("aten::linear", 9, 0, 3, "[]"), ("cudaLaunchKernel", 9, 1, 3, "[]")]
    rows += [("aten::mm", 9, 7, 2, "[[8, 4], [4, 2]]"), ("aten::mm", 9, 3, 1, "[[2, 4], [4, 2]]")]
    data = imported(table(*rows, extra=["Input Shapes"]))
    assert totals_ms(data) == [("aten::mm", 7), ("aten::mm", 3)]
    assert data.frame.at[0, "config"] == "input_shapes=[[8,4],[4,2]]"


def test_two_profiles_stay_apart(imported):
    data = imported(table(*PRODUCT, total_ms=6) + table(("tile_product", 0, 9, 3), total_ms=9))
    assert data.frame["config"].tolist() == ["profile=1", "profile=2"]
    assert "several-profiles" in data.said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "Name  Self CPU %  Self CPU  CPU total  # of Calls\naten::mm  9.00%  1.0ms  1.0ms  2\n",
            "line 1: .*no GPU time.*ProfilerActivity.CUDA",
        ),
        (
            "Name  Self CPU total %  CPU total  CUDA total %  CUDA total  Number of Calls\n"
            "conv2d  1.00%  2.0ms  50.00%  3.0ms  1\nconvolution  1.00%  1.9ms  50.00%  3.0ms  1\n",
            "cannot be added up",
        ),
        (table(*PRODUCT).replace("  9.00%", "\n9.00%"), "line 4: the row does not fit"),
        (table(("gemm_a", 0, 9, 1), ("gemm_b", 0, 9, 1)), "more than its total"),
    ],
)
def test_a_table_that_cannot_be_added_up_is_refused(loaded, text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(text)
