"""The operators that libraries run as matrix products: GEMM, convolution and mixture of experts."""

import numpy as np
import pandas as pd

from evalkit.operators.operator import ELEMENT_BYTES, Operator, Work


def _gemm(shape: pd.DataFrame) -> Work:
    """Count ``batch_size`` products of an m by k matrix and a k by n matrix.

    ``quantize_passes`` is how often the timed work reads a 16-bit left operand to quantise it: 0 if
    it arrives quantised, 1 with block scales, and 2 if a scan for a single scale comes first.
    """
    m, n, k = shape["m"], shape["n"], shape["k"]
    element = shape["element_bytes"]
    passes = shape["quantize_passes"]

    operands = element * (m * k + n * k)
    result = shape["result_bytes"] * m * n
    quantizing = m * k * (passes * ELEMENT_BYTES["bf16"] + element.where(passes > 0, 0.0))
    return Work(
        flops=shape["batch_size"] * 2 * m * n * k,
        bytes=shape["batch_size"] * (operands + result + quantizing),
    )


GEMM = Operator(
    required=("m", "n", "k"),
    defaults={"batch_size": 1, "quantize_passes": 0},
    forward=_gemm,
)


def _output_size(shape: pd.DataFrame, axis: str) -> pd.Series:
    span = shape[f"dilation_{axis}"] * (shape[f"filter_{axis}"] - 1) + 1
    padded = shape[axis] + 2 * shape[f"pad_{axis}"]
    return np.floor((padded - span) / shape[f"stride_{axis}"]) + 1


def convolution_as_gemm(shape: pd.DataFrame) -> pd.DataFrame:
    """Restate convolutions as implicit GEMMs, with one product in the batch for each group."""
    is_3d = shape["depth"] > 0
    planes = _output_size(shape, "depth").where(is_3d, 1.0)
    pixels = planes * _output_size(shape, "height") * _output_size(shape, "width")
    taps = shape["filter_depth"].where(is_3d, 1.0) * shape["filter_height"] * shape["filter_width"]
    return shape.assign(
        m=shape["batch_size"] * pixels,
        n=shape["out_channels"] / shape["groups"],
        k=shape["in_channels"] / shape["groups"] * taps,
        batch_size=shape["groups"],
        quantize_passes=0.0,
    )


def _convolution(shape: pd.DataFrame) -> Work:
    """Count a convolution as the direct algorithm runs it. A ``depth`` of 0 means that it is 2-D.

    A single gradient, of the input or of the weights, is as much work as the forward pass.
    """
    product = convolution_as_gemm(shape)
    pixels = shape["depth"].clip(lower=1) * shape["height"] * shape["width"]
    images = shape["batch_size"] * shape["in_channels"] * pixels
    weights = shape["out_channels"] * product["k"]
    results = shape["out_channels"] * product["m"]
    return Work(
        flops=2 * results * product["k"],
        bytes=shape["element_bytes"] * (images + weights) + shape["result_bytes"] * results,
    )


CONVOLUTION = Operator(
    required=("batch_size", "in_channels", "out_channels", "height", "width", "filter_height"),
    defaults={
        "filter_width": "filter_height",
        "stride_height": 1,
        "stride_width": "stride_height",
        "pad_height": 0,
        "pad_width": "pad_height",
        "dilation_height": 1,
        "dilation_width": "dilation_height",
        "groups": 1,
        "depth": 0,
        "filter_depth": "filter_height",
        "stride_depth": "stride_height",
        "pad_depth": "pad_height",
        "dilation_depth": "dilation_height",
    },
    forward=_convolution,
)


def active_experts(shape: pd.DataFrame) -> pd.Series:
    """Count the experts whose weights are read, if the tokens reach as many as they can."""
    return np.minimum(shape["num_experts"], shape["num_tokens"] * shape["topk"])


def _moe(shape: pd.DataFrame) -> Work:
    """Count a fused mixture of experts, in which each token passes through ``topk`` experts.

    Only the gate and up projections count, from ``hidden_size`` to twice ``intermediate_size``.
    """
    routed = shape["num_tokens"] * shape["topk"]
    hidden = shape["hidden_size"]
    projected = 2 * shape["intermediate_size"]

    operands = shape["num_tokens"] * hidden + active_experts(shape) * projected * hidden
    return Work(
        flops=2 * routed * hidden * projected,
        bytes=shape["element_bytes"] * operands + shape["result_bytes"] * routed * projected,
    )


MOE = Operator(
    required=("num_tokens", "num_experts", "topk", "hidden_size", "intermediate_size"),
    forward=_moe,
)
