"""Translate a PyTorch operator's recorded inputs into a shape that ``evalkit.operators`` can count.

To understand another operator, add it to ``_SHAPE_FUNCTIONS`` and to docs/traces.md. Arguments are
read by position, as ATen's ``native_functions.yaml`` or the operator's own package orders them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from math import prod
from typing import NamedTuple

from evalkit.data.profilers._torch_events import OperatorInputs, Tensor, UnknownWork
from evalkit.hardware.peaks import DEFAULT_PRECISION
from evalkit.operators.operator import ELEMENT_BYTES

# Nearly every element-wise operator launches one of these kernels, so few need listing by name.
_POINTWISE_KERNEL = re.compile(r"\b(?:vectorized_|unrolled_)?elementwise_kernel(?!_with_index)")
_POINTWISE = {"add", "sub", "mul", "div", "relu", "gelu", "silu", "native_dropout"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "isnan", "logical_and", "logical_or"}
# These write their first argument without reading it.
OVERWRITING = {"copy", "fill", "zero", "normal", "uniform", "bernoulli"}
REDUCTIONS = {
    *("sum", "mean", "prod", "var", "std", "norm", "linalg_vector_norm"),
    *("max", "min", "amax", "amin", "argmax", "argmin", "all", "any"),
}
_FUSED_ADAM_WRITES = 3  # the parameters and both moments
_COMPILED = ("triton_poi_", "triton_red_", "triton_per_")  # torch.compile, but not its GEMMs

# A compiled kernel is named after the operators fused in it. These touch only part of a tensor.
_INDEXED = re.compile(r"_(?:embedding|index|gather|scatter|take|nll_loss)(?:_|$)")
# The first template argument of a foreach kernel holds its scalars' type, not its tensors'.
_SCALARS_TYPE = re.compile(r"ScalarListMetadata<[^>]*>")

# A list of tensors is recorded without its type, which is among the kernel's template arguments.
# A kernel that only copies may have nothing there but the size.
_ELEMENT_IN_SYMBOL = {
    "BFloat16": (2, "bf16"),
    "Half": (2, "fp16"),
    "float": (4, "fp32"),
    "double": (8, "fp64"),
    **{f"OpaqueType<{size}u": (size, None) for size in (1, 2, 4, 8)},
}
_REAL_TYPE = r"(?:c10::)?(BFloat16|Half|float|double)"
_COPY_TYPES = re.compile(rf"CopyFunctor<{_REAL_TYPE}, ?{_REAL_TYPE}")  # written, then read
_TENSOR_DECIMALS = 3


class OperatorShape(NamedTuple):
    """An operator of ``evalkit.operators``, with its dimensions and precision.

    ``passes`` is how many times the call does that work, each time in a separate kernel. A
    convolution's backward call has two: one for each gradient.
    """

    operator: str
    dimensions: tuple[tuple[str, float], ...]
    precision: str | None
    passes: int = 1


@lru_cache(maxsize=2**14)
def operator_shape(name: str, inputs: OperatorInputs | None, symbol: str) -> OperatorShape | None:
    """Give the shape of one call of an operator, or None if its work cannot be counted.

    ``symbol`` is a kernel that the call launched. It shows whether the operator is element-wise,
    and the element type of a list of tensors.
    """
    if inputs is None:
        return None
    stem = stem_of(name)
    with suppress(UnknownWork):
        if "::" in name and stem in _SHAPE_FUNCTIONS:
            return _SHAPE_FUNCTIONS[stem](inputs)
        return _elementwise(name, inputs, symbol)
    return None


def has_shape_function(stem: str) -> bool:
    """Tell whether an operator's shape follows from its inputs alone, with no kernel's name."""
    return stem in _SHAPE_FUNCTIONS


def stem_of(name: str) -> str:
    """Remove ``aten::`` and the trailing underscore of an in-place variant."""
    return name.removeprefix("aten::").removesuffix("_")


def _shape(operator: str, operand: Tensor, **dimensions: float) -> OperatorShape:
    """Build a shape in the precision of ``operand``, which must not be an integer tensor."""
    if operand.precision is None:
        raise UnknownWork
    return OperatorShape(operator, tuple(dimensions.items()), operand.precision)


def _product(inputs: OperatorInputs, first: int = 0, transposed: bool = False) -> OperatorShape:
    """Give the GEMM of the arguments at ``first`` and after it, broadcast as ``matmul`` does."""
    left = inputs.tensor(first)
    right = inputs.tensor(first + 1).sizes
    if not left.sizes or not right:
        raise UnknownWork
    if transposed:
        right = right[::-1]
    k = _inner_length(left)
    n = right[-1] if len(right) > 1 else 1
    if len(right) <= 2:
        return _shape("gemm", left, m=prod(left.sizes[:-1]), n=n, k=k)
    m = left.sizes[-2] if len(left.sizes) > 1 else 1
    batch_size = prod(_broadcast([left.sizes[:-2], right[:-2]]))
    return _shape("gemm", left, batch_size=batch_size, m=m, n=n, k=k)


def _grouped_product(inputs: OperatorInputs, offsets_at: int) -> OperatorShape:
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
        raise UnknownWork
    sizes: dict[str, float] = {"m": left.sizes[-2], "n": right.sizes[-1], "k": _inner_length(left)}
    if ranks == (2, 2):
        groups = inputs.tensor(offsets_at).stored
    else:
        groups = max(left.sizes, right.sizes, key=len)[0]
    groups = min(groups, int(sizes[grouped_axis]))  # an empty group's weights are not read
    if not groups:
        raise UnknownWork
    sizes[grouped_axis] /= groups
    return _shape("gemm", left, batch_size=groups, **sizes)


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
        raise UnknownWork  # a window that is open on one side only
    return False, left + right + 1


def _attention(
    inputs: OperatorInputs,
    causal_at: int,
    backward: bool = False,
    heads_first: bool = True,
    window_at: int | None = None,
) -> OperatorShape:
    """Give the shape of a fused attention call.

    ``causal_at`` and ``window_at`` are the positions of the causal flag and of the window's left
    reach. With ``heads_first`` tensors are (batch, heads, tokens, size), as in SDPA. Otherwise
    they are (batch, tokens, heads, size), as in FlashAttention.
    """
    first = int(backward)  # the gradient comes before the query
    query, key, value = (inputs.tensor(first + at) for at in range(3))
    if any(len(tensor.sizes) != 4 for tensor in (query, key, value)):
        raise UnknownWork  # packed sequences, whose lengths are in a tensor
    heads, tokens = (1, 2) if heads_first else (2, 1)
    causal = any(inputs.flags(causal_at))
    query_len = query.sizes[tokens]
    seq_len = key.sizes[tokens]
    if causal and heads_first:
        seq_len = min(seq_len, query_len)  # SDPA aligns its causal mask with the first key
    window_size = 0
    if window_at is not None:
        sides = (inputs.integers(window_at) or [-1]) + inputs.integers(window_at + 1)
        causal, window_size = _sliding_window(sides, causal, seq_len)
    return _shape(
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


class _FilterGeometry(NamedTuple):
    """A convolution's stride, padding and dilation on each axis. 1-D is 2-D with height 1."""

    stride: list[int]
    pad: list[int]
    dilation: list[int]


def _filter_geometry(
    inputs: OperatorInputs, weight: Tensor, positions: tuple[int, int, int]
) -> _FilterGeometry:
    """Read the stride, the padding and the dilation from the arguments at ``positions``."""
    axes = len(weight.sizes) - 2
    values = [inputs.integers(position) for position in positions]
    if axes not in (1, 2, 3) or any(len(value) not in (1, axes) for value in values):
        raise UnknownWork
    stride, pad, dilation = (value * (axes // len(value)) for value in values)
    if min(stride) < 1:
        raise UnknownWork
    if axes == 1:
        return _FilterGeometry([1, *stride], [0, *pad], [1, *dilation])
    return _FilterGeometry(stride, pad, dilation)


def _convolution_shape(
    images: tuple[int, ...], weight: Tensor, geometry: _FilterGeometry
) -> OperatorShape:
    """Give the shape of a plain convolution of images of these sizes with ``weight``."""
    if len(images) != len(weight.sizes) or not weight.sizes[1]:
        raise UnknownWork
    axes = ("depth", "height", "width")[-len(geometry.stride) :]
    by_prefix = {
        "": (1, *images[2:])[-len(axes) :],
        "filter_": (1, *weight.sizes[2:])[-len(axes) :],
        "stride_": geometry.stride,
        "pad_": geometry.pad,
        "dilation_": geometry.dilation,
    }
    sizes = {
        prefix + axis: size
        for prefix, along_axes in by_prefix.items()
        for axis, size in zip(axes, along_axes, strict=True)
    }
    return _shape(
        "convolution",
        weight,
        batch_size=images[0],
        in_channels=images[1],
        out_channels=weight.sizes[0],
        **sizes,
        groups=images[1] // weight.sizes[1],
    )


def _convolution(
    inputs: OperatorInputs, positions: tuple[int, int, int] = (3, 4, 5)
) -> OperatorShape:
    weight = inputs.tensor(1)
    geometry = _filter_geometry(inputs, weight, positions)
    return _convolution_shape(inputs.tensor(0).sizes, weight, geometry)


def _general_convolution(inputs: OperatorInputs) -> OperatorShape:
    """Give the shape of ``aten::convolution``, which may be transposed.

    A transposed convolution does as much work as a plain one whose input is its output.
    """
    if not any(inputs.flags(6)):
        return _convolution(inputs)
    images = inputs.tensor(0).sizes
    weight = inputs.tensor(1)
    geometry = _filter_geometry(inputs, weight, (3, 4, 5))
    groups = inputs.integers(8)
    if len(images) != len(weight.sizes) or not groups:
        raise UnknownWork
    result = [
        (images[axis] - 1) * geometry.stride[axis]
        + geometry.dilation[axis] * (weight.sizes[axis] - 1)
        - 2 * geometry.pad[axis]
        + 1
        for axis in range(2 - len(images), 0)
    ]
    return _convolution_shape((images[0], weight.sizes[1] * groups[0], *result), weight, geometry)


def _convolution_backward(inputs: OperatorInputs) -> OperatorShape:
    """Count one forward pass for each gradient that is wanted: the input's and the weights'."""
    transposed = any(inputs.flags(7))
    images = inputs.tensor(0 if transposed else 1).sizes
    weight = inputs.tensor(2)
    passes = sum(inputs.flags(10)[:2])
    if not passes:
        raise UnknownWork
    geometry = _filter_geometry(inputs, weight, (4, 5, 6))
    return _convolution_shape(images, weight, geometry)._replace(passes=passes)


def _row_shape(operator: str, tensor: Tensor, rows: int, backward: bool) -> OperatorShape:
    """Give the shape of a norm or softmax that treats ``tensor`` as so many independent rows."""
    if rows < 1:
        raise UnknownWork
    return _shape(operator, tensor, m=rows, k=prod(tensor.sizes) // rows, backward=int(backward))


def _layer_norm(inputs: OperatorInputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    axes = len(inputs.integers(2 if backward else 1)) or 1
    return _row_shape("norm", tensor, prod(tensor.sizes[:-axes]), backward)


def _batch_norm(inputs: OperatorInputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    return _row_shape("norm", tensor, prod(tensor.sizes[1:2]), backward)


def _group_norm(inputs: OperatorInputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    groups = prod(inputs.integers(8 if backward else 6))
    return _row_shape("norm", tensor, prod(tensor.sizes[:1]) * groups, backward)


def _softmax(inputs: OperatorInputs, backward: bool = False) -> OperatorShape:
    tensor = inputs.tensor(0)
    axis = (inputs.integers(2 if backward else 1) or [-1])[0]
    others = [size for at, size in enumerate(tensor.sizes) if at != axis % len(tensor.sizes)]
    return _row_shape("softmax", tensor, prod(others), backward)


def _broadcast(shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """Return the sizes that tensors of these sizes broadcast to."""
    rank = max(map(len, shapes))
    padded = ((1,) * (rank - len(sizes)) + sizes for sizes in shapes)
    return tuple(map(max, zip(*padded, strict=True)))


def _elementwise(name: str, inputs: OperatorInputs, symbol: str) -> OperatorShape:
    """Give the shape of an operator that passes over its tensors once, from its traffic."""
    if name.startswith(_COMPILED):
        return _compiled(name, inputs)
    if not name.startswith("aten::"):
        raise UnknownWork
    stem = stem_of(name)
    if stem in ("cat", "_cat") or stem.startswith(("_foreach_", "_fused_adam")):
        return _tensor_lists(stem, inputs, symbol)
    if stem in REDUCTIONS:
        return one_pass_shape(inputs.tensors())
    if stem == "index_select":
        return _index_select(inputs)
    if stem in _POINTWISE | OVERWRITING or _POINTWISE_KERNEL.search(symbol):
        return pointwise_shape(stem, inputs.tensors(), in_place=name.endswith("_"))
    raise UnknownWork


def pointwise_shape(stem: str, tensors: list[Tensor], in_place: bool) -> OperatorShape:
    """Count each operand as read once, and the broadcast result as written once."""
    # A Python scalar is recorded as a tensor with no dimensions, but is not read from memory.
    operands = [tensor for tensor in tensors if tensor.sizes] or tensors[:1]
    if not operands:
        raise UnknownWork
    elements = prod(_broadcast([tensor.sizes for tensor in operands]))
    real = [tensor for tensor in operands if tensor.precision] or operands
    result = operands[0] if in_place else max(real, key=lambda tensor: tensor.element_bytes)
    written = elements * (1 if stem in _COMPARISONS else result.element_bytes)
    read = operands[1:] if stem in OVERWRITING else operands
    moved = written + sum(tensor.bytes for tensor in read)
    shape = traffic_shape(elements, moved, result.precision)
    # Nearly every clone comes from `contiguous` or `reshape`, and so is written in row-major order.
    if _is_strided(operands, to_row_major=stem == "clone"):
        return shape._replace(dimensions=(*shape.dimensions, ("strided", 1)))
    return shape


def _is_strided(operands: list[Tensor], to_row_major: bool) -> bool:
    """Tell whether the operands are broadcast, have gaps, or order their elements differently.

    PyTorch then computes each element's address from its index, and uses no vector loads.
    """
    if len({prod(tensor.sizes) for tensor in operands}) > 1:
        return True
    layouts = {
        tuple(axis for axis in zip(tensor.strides, tensor.sizes, strict=True) if axis[1] > 1)
        for tensor in operands
        if tensor.strides
    }
    if len(layouts) != 1:
        return bool(layouts)
    (axes,) = layouts
    innermost_first = axes[::-1] if to_row_major else sorted(axes)
    return any(
        stride != prod(size for _, size in innermost_first[:at])
        for at, (stride, _) in enumerate(innermost_first)
    )


def one_pass_shape(tensors: list[Tensor]) -> OperatorShape:
    """Count one pass over each tensor. This suits a reduction, whose result is small."""
    if not tensors:
        raise UnknownWork
    largest = max(tensors, key=lambda tensor: tensor.bytes)
    return traffic_shape(largest.stored, sum(tensor.bytes for tensor in tensors), largest.precision)


def _compiled(name: str, inputs: OperatorInputs) -> OperatorShape:
    """Count a torch.compile kernel's traffic from its arguments, which include its results.

    A gather or a scatter touches one element of its table for each point of the kernel's loop, so
    no tensor counts for more than that. The loop's extents are the last arguments.
    """
    tensors = inputs.tensors()
    if not _INDEXED.search(name):
        return one_pass_shape(tensors)
    extents = inputs.scalars()[-2:]
    if not extents or min(extents) < 0:
        raise UnknownWork
    is_tiled = any(tensor.stored == prod(extents) for tensor in tensors)
    points = extents[-1] if name.startswith("triton_poi_") and not is_tiled else prod(extents)
    return one_pass_shape(
        [tensor._replace(stored=min(tensor.stored, points)) for tensor in tensors]
    )


def _index_select(inputs: OperatorInputs) -> OperatorShape:
    """Count the index, and a read and a write of each row that ``index_select`` picks."""
    table = inputs.tensor(0)
    index = inputs.tensor(2)
    axis = (inputs.integers(1) or [0])[0]
    others = [size for at, size in enumerate(table.sizes) if at != axis % len(table.sizes)]
    elements = index.stored * prod(others)
    return traffic_shape(
        elements, 2 * elements * table.element_bytes + index.bytes, table.precision
    )


def _tensor_lists(stem: str, inputs: OperatorInputs, symbol: str) -> OperatorShape:
    """Count the traffic of ``cat``, a ``_foreach_`` operator or fused Adam."""
    lengths = inputs.list_lengths()
    symbol = _SCALARS_TYPE.sub("", symbol)
    types = [name for name in _ELEMENT_IN_SYMBOL if name in symbol]
    if not lengths or not types:
        raise UnknownWork
    element_bytes, precision = _ELEMENT_IN_SYMBOL[min(types, key=symbol.index)]
    if stem == "_foreach_copy" and (casts := _COPY_TYPES.search(symbol)):
        sizes = [_ELEMENT_IN_SYMBOL[name][0] for name in casts.groups()]
        return traffic_shape(lengths[0], lengths[0] * sum(sizes), precision)
    writes = 1
    if stem.startswith("_fused_adam"):
        writes = _FUSED_ADAM_WRITES
    elif stem.removeprefix("_foreach_") in OVERWRITING | REDUCTIONS:
        writes = 0  # the first list is only written, or only read
    passed = sum(lengths) + writes * lengths[0]
    return traffic_shape(lengths[0], passed * element_bytes, precision)


def traffic_shape(elements: int, moved_bytes: float, precision: str | None) -> OperatorShape:
    """Express so many bytes of traffic as an ``elementwise`` shape of so many elements."""
    if not elements:
        raise UnknownWork
    tensors = moved_bytes / (elements * ELEMENT_BYTES[precision or DEFAULT_PRECISION])
    dimensions = (("m", elements), ("tensors", round(tensors, _TENSOR_DECIMALS)))
    return OperatorShape("elementwise", dimensions, precision)


_added_product = partial(_product, first=1)
_attention_backward = partial(_attention, causal_at=11, backward=True)
_flash_attention = partial(_attention, heads_first=False)
_flash_backward = partial(_attention_backward, heads_first=False)

# By operator name, without `aten::` or the trailing underscore of an in-place variant.
_SHAPE_FUNCTIONS: dict[str, Callable[[OperatorInputs], OperatorShape]] = {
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
    "_scaled_dot_product_flash_attention_for_cpu": partial(_attention, causal_at=4),
    "_flash_attention_forward": partial(_flash_attention, causal_at=8, window_at=11),
    "flash_attn::_flash_attn_forward": partial(_flash_attention, causal_at=5, window_at=6),
    "_scaled_dot_product_flash_attention_backward": _attention_backward,
    "_scaled_dot_product_efficient_attention_backward": _attention_backward,
    "_scaled_dot_product_cudnn_attention_backward": partial(_attention_backward, causal_at=14),
    "_scaled_dot_product_flash_attention_for_cpu_backward": partial(
        _attention_backward, causal_at=7
    ),
    "_flash_attention_backward": partial(_flash_backward, window_at=15),
    "flash_attn::_flash_attn_backward": partial(_flash_backward, window_at=12),
    "conv1d": _convolution,
    "conv2d": _convolution,
    "conv3d": _convolution,
    "convolution": _general_convolution,
    "_convolution": _general_convolution,
    "cudnn_convolution": partial(_convolution, positions=(3, 2, 4)),
    "mkldnn_convolution": partial(_convolution, positions=(4, 3, 5)),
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
    "_native_batch_norm_legit_no_training": _batch_norm,
    "native_batch_norm_backward": partial(_batch_norm, backward=True),
    "cudnn_batch_norm_backward": partial(_batch_norm, backward=True),
    "miopen_batch_norm_backward": partial(_batch_norm, backward=True),
    "native_group_norm": _group_norm,
    "native_group_norm_backward": partial(_group_norm, backward=True),
    "softmax": _softmax,
    "_softmax": _softmax,
    "_safe_softmax": _softmax,
    "_log_softmax": _softmax,
    "_softmax_backward_data": partial(_softmax, backward=True),
    "_log_softmax_backward_data": partial(_softmax, backward=True),
}
