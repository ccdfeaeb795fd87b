"""2-D and 3-D convolutions, counted as the direct algorithm does them.

A ``depth`` of 0 means a 2-D convolution. One gradient alone, of the input or of the weights, is
as much work as the forward pass.
"""

import numpy as np
import pandas as pd

from evalkit.operators.operator import Operator, Work


def _output_size(shape: pd.DataFrame, axis: str) -> pd.Series:
    span = shape[f"dilation_{axis}"] * (shape[f"filter_{axis}"] - 1) + 1
    padded = shape[axis] + 2 * shape[f"pad_{axis}"]
    return np.floor((padded - span) / shape[f"stride_{axis}"]) + 1


def as_gemm(shape: pd.DataFrame) -> pd.DataFrame:
    """The implicit matrix products, one for each group, in the dimensions of ``gemm``."""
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


def _forward(shape: pd.DataFrame) -> Work:
    product = as_gemm(shape)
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
    forward=_forward,
)
