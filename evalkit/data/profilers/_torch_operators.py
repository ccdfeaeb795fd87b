"""PyTorch's matrix products, attention, convolutions and norms, as shapes of ``operators``.

The positions of arguments are those of ATen's ``native_functions.yaml``.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple

from evalkit.data.profilers._torch_inputs import Inputs, NotRecorded, Tensor


class OperatorShape(NamedTuple):
    """A call does the work of this shape ``passes`` times, each in a kernel of its own."""

    operator: str
    dimensions: tuple[tuple[str, float], ...]
    precision: str | None
    passes: int = 1


def shape(operator: str, operand: Tensor, **dimensions: float) -> OperatorShape:
    """A shape in the precision of ``operand``, which must have one."""
    if operand.precision is None:
        raise NotRecorded
    return OperatorShape(operator, tuple(dimensions.items()), operand.precision)


def _product(inputs: Inputs, first: int = 0, transposed: bool = False) -> OperatorShape:
    left = inputs.tensor(first)
    right = inputs.tensor(first + 1).sizes
    if not left.sizes or not right:
        raise NotRecorded
    if transposed:
        right = right[::-1]
    k = _inner_length(left)
    n = right[-1] if len(right) > 1 else 1
    if len(right) <= 2:
        return shape("gemm", left, m=prod(left.sizes[:-1]), n=n, k=k)
    m = left.sizes[-2] if len(left.sizes) > 1 else 1
    batch_size = prod(broadcast([left.sizes[:-2], right[:-2]]))
    return shape("gemm", left, batch_size=batch_size, m=m, n=n, k=k)


def _grouped_product(inputs: Inputs, offsets_at: int) -> OperatorShape:
    """Model a grouped product as a batch of equal products.

    A two-dimensional operand holds all its groups along one axis. Their lengths are in a tensor,
    whose values a trace does not record, but the FLOPs depend only on their sum.
    """
    left = inputs.tensor(0)
    right = inputs.tensor(1)
    ranks = len(left.sizes), len(right.sizes)
    if ranks == (3, 3):
        return _product(inputs)
    grouped_axis = {(2, 3): "m", (3, 2): "n", (2, 2): "k"}.get(ranks)
    if grouped_axis is None:
        raise NotRecorded
    sizes: dict[str, float] = {"m": left.sizes[-2], "n": right.sizes[-1], "k": _inner_length(left)}
    if ranks == (2, 2):
        groups = inputs.tensor(offsets_at).stored
    else:
        groups = max(left.sizes, right.sizes, key=len)[0]
    groups = min(groups, int(sizes[grouped_axis]))  # an empty group's weights are not read
    if not groups:
        raise NotRecorded
    sizes[grouped_axis] /= groups
    return shape("gemm", left, batch_size=groups, **sizes)


def _inner_length(left: Tensor) -> int:
    """Return a product's ``k``. PyTorch packs two fp4 values into each element."""
    return left.sizes[-1] * (2 if left.precision == "fp4" else 1)


def _sliding_window(sides: list[int], causal: bool, seq_len: int) -> tuple[bool, int]:
    """Turn FlashAttention's left and right reach into ``causal`` and ``window_size``.

    A reach that is negative, missing or longer than the sequence sets no limit.
    """
    left, right = (side if 0 <= side < seq_len else None for side in [*sides, -1, -1][:2])
    if causal or right == 0:
        return True, 0 if left is None else left + 1
    if left is None and right is None:
        return False, 0
    if left is None or right is None:
        raise NotRecorded  # a window that is open on one side only
    return False, left + right + 1


def _attention(
    inputs: Inputs,
    causal_at: int,
    backward: bool = False,
    heads_first: bool = True,
    window_at: int | None = None,
) -> OperatorShape:
    first = int(backward)  # the gradient comes before the query
    query, key, value = (inputs.tensor(first + at) for at in range(3))
    if any(len(tensor.sizes) != 4 for tensor in (query, key, value)):
        raise NotRecorded  # packed sequences, whose lengths are in a tensor
    heads, tokens = (1, 2) if heads_first else (2, 1)
    causal = any(inputs.flags(causal_at))
    query_len = query.sizes[tokens]
    seq_len = key.sizes[tokens]
    if causal and heads_first:
        seq_len = min(seq_len, query_len)  # these operators' mask starts at the first key
    window_size = 0
    if window_at is not None:
        sides = (inputs.integers(window_at) or [-1]) + inputs.integers(window_at + 1)
        causal, window_size = _sliding_window(sides, causal, seq_len)
    return shape(
        "attention",
        query,
        batch_size=query.sizes[0],
        seq_len=seq_len,
        query_len=query_len,
        num_heads=query.sizes[heads],
        num_key_value_heads=key.sizes[heads],
        head_dim=query.sizes[3],
        value_head_dim=value.sizes[3],
        window_size=window_size,
        causal=int(causal),
        backward=int(backward),
    )


class _Window(NamedTuple):
    """How a filter moves along each axis of an image. A line is an image one pixel high."""

    stride: list[int]
    pad: list[int]
    dilation: list[int]


def _window(inputs: Inputs, weight: Tensor, positions: tuple[int, int, int]) -> _Window:
    axes = len(weight.sizes) - 2
    values = [inputs.integers(position) for position in positions]
    if axes not in (1, 2, 3) or any(len(value) not in (1, axes) for value in values):
        raise NotRecorded
    stride, pad, dilation = (value * (axes // len(value)) for value in values)
    if min(stride) < 1:
        raise NotRecorded
    if axes == 1:
        return _Window([1, *stride], [0, *pad], [1, *dilation])
    return _Window(stride, pad, dilation)


def _convolved(images: tuple[int, ...], weight: Tensor, window: _Window) -> OperatorShape:
    if len(images) != len(weight.sizes) or not weight.sizes[1]:
        raise NotRecorded
    axes = ("depth", "height", "width")[-len(window.stride) :]
    by_prefix = {
        "": (1, *images[2:])[-len(axes) :],
        "filter_": (1, *weight.sizes[2:])[-len(axes) :],
        "stride_": window.stride,
        "pad_": window.pad,
        "dilation_": window.dilation,
    }
    sizes = {
        prefix + axis: size
        for prefix, along_axes in by_prefix.items()
        for axis, size in zip(axes, along_axes, strict=True)
    }
    return shape(
        "convolution",
        weight,
        batch_size=images[0],
        in_channels=images[1],
        out_channels=weight.sizes[0],
        **sizes,
        groups=images[1] // weight.sizes[1],
    )


def _convolution(inputs: Inputs, positions: tuple[int, int, int] = (3, 4, 5)) -> OperatorShape:
    weight = inputs.tensor(1)
    return _convolved(inputs.tensor(0).sizes, weight, _window(inputs, weight, positions))


def _any_convolution(inputs: Inputs) -> OperatorShape:
    """A transposed convolution is as much work as the plain one that takes its result."""
    if not any(inputs.flags(6)):
        return _convolution(inputs)
    images = inputs.tensor(0).sizes
    weight = inputs.tensor(1)
    window = _window(inputs, weight, (3, 4, 5))
    groups = inputs.integers(8)
    if len(images) != len(weight.sizes) or not groups:
        raise NotRecorded
    result = [
        (images[axis] - 1) * window.stride[axis]
        + window.dilation[axis] * (weight.sizes[axis] - 1)
        - 2 * window.pad[axis]
        + 1
        for axis in range(2 - len(images), 0)
    ]
    return _convolved((images[0], weight.sizes[1] * groups[0], *result), weight, window)


def _convolution_backward(inputs: Inputs) -> OperatorShape:
    """One pass for the gradient of the input, and one for that of the weights, if wanted."""
    transposed = any(inputs.flags(7))
    images = inputs.tensor(0 if transposed else 1).sizes
    weight = inputs.tensor(2)
    passes = sum(inputs.flags(10)[:2])
    if not passes:
        raise NotRecorded
    return _convolved(images, weight, _window(inputs, weight, (4, 5, 6)))._replace(passes=passes)


def _in_rows(operator: str, tensor: Tensor, rows: int, backward: bool) -> OperatorShape:
    if rows < 1:
        raise NotRecorded
    return shape(operator, tensor, m=rows, k=prod(tensor.sizes) // rows, backward=int(backward))


def _layer_norm(inputs: Inputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    axes = len(inputs.integers(2 if backward else 1)) or 1
    return _in_rows("norm", tensor, prod(tensor.sizes[:-axes]), backward)


def _batch_norm(inputs: Inputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    return _in_rows("norm", tensor, prod(tensor.sizes[1:2]), backward)


def _group_norm(inputs: Inputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    groups = prod(inputs.integers(8 if backward else 6))
    return _in_rows("norm", tensor, prod(tensor.sizes[:1]) * groups, backward)


def _softmax(inputs: Inputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    axis = (inputs.integers(2 if backward else 1) or [-1])[0]
    others = [size for at, size in enumerate(tensor.sizes) if at != axis % len(tensor.sizes)]
    return _in_rows("softmax", tensor, prod(others), backward)


def broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The sizes of the result of an operation on tensors of these sizes."""
    rank = max(map(len, shapes))
    padded = ((1,) * (rank - len(sizes)) + sizes for sizes in shapes)
    return tuple(map(max, zip(*padded, strict=True)))


_added_product = partial(_product, first=1)
_attention_backward = partial(_attention, causal_at=11, backward=True)
_flash_attention = partial(_attention, heads_first=False)
_flash_backward = partial(_attention_backward, heads_first=False)

SHAPES: dict[str, Callable[[Inputs], OperatorShape]] = {
    "mm": _product,
    "bmm": _product,
    "mv": _product,
    "matmul": _product,
    "_int_mm": _product,
    "_scaled_mm": _product,
    "_scaled_mm_v2": _product,
    "_grouped_mm": partial(_grouped_product, offsets_at=2),
    "_scaled_grouped_mm": partial(_grouped_product, offsets_at=4),
    "_scaled_grouped_mm_v2": partial(_grouped_product, offsets_at=8),
    "linear": partial(_product, transposed=True),
    "addmm": _added_product,
    "addmv": _added_product,
    "baddbmm": _added_product,
    "_addmm_activation": _added_product,
    "scaled_dot_product_attention": partial(_attention, causal_at=5),
    "_scaled_dot_product_flash_attention": partial(_attention, causal_at=4),
    "_scaled_dot_product_efficient_attention": partial(_attention, causal_at=6),
    "_scaled_dot_product_cudnn_attention": partial(_attention, causal_at=6),
    "_flash_attention_forward": partial(_flash_attention, causal_at=8, window_at=11),
    "flash_attn::_flash_attn_forward": partial(_flash_attention, causal_at=5, window_at=6),
    "_scaled_dot_product_flash_attention_backward": _attention_backward,
    "_scaled_dot_product_efficient_attention_backward": _attention_backward,
    "_scaled_dot_product_cudnn_attention_backward": partial(_attention_backward, causal_at=14),
    "_flash_attention_backward": partial(_flash_backward, window_at=15),
    "flash_attn::_flash_attn_backward": partial(_flash_backward, window_at=12),
    "conv1d": _convolution,
    "conv2d": _convolution,
    "conv3d": _convolution,
    "convolution": _any_convolution,
    "_convolution": _any_convolution,
    "cudnn_convolution": partial(_convolution, positions=(3, 2, 4)),
    "miopen_convolution": partial(_convolution, positions=(4, 3, 5)),
    "convolution_backward": _convolution_backward,
    "layer_norm": _layer_norm,
    "native_layer_norm": _layer_norm,
    "_fused_rms_norm": _layer_norm,
    "native_layer_norm_backward": partial(_layer_norm, backward=True),
    "_fused_rms_norm_backward": partial(_layer_norm, backward=True),
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "cudnn_batch_norm": _batch_norm,
    "miopen_batch_norm": _batch_norm,
    "native_batch_norm_backward": partial(_batch_norm, backward=True),
    "cudnn_batch_norm_backward": partial(_batch_norm, backward=True),
    "miopen_batch_norm_backward": partial(_batch_norm, backward=True),
    "native_group_norm": _group_norm,
    "native_group_norm_backward": partial(_group_norm, backward=True),
    "softmax": _softmax,
    "_softmax": _softmax,
    "_log_softmax": _softmax,
    "_softmax_backward_data": partial(_softmax, backward=True),
    "_log_softmax_backward_data": partial(_softmax, backward=True),
}
"""By an operator's name, without ``aten::`` or the last underscore of one that works in place."""
