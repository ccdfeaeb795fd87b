"""The kernels that a GPU launches for a PyTorch operator, worked out from its recorded inputs.

A GPU's trace shows which operators launch a kernel. A CPU's does not, so they are listed here, by
their names without ``aten::`` or the underscore of an in-place variant. To understand another, add
it to one of these tables, and to docs/unrun-models.md.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, prod

from evalkit.data.profilers._torch_events import Argument, OperatorInputs, Tensor, UnknownWork
from evalkit.data.profilers._torch_operators import (
    OVERWRITING,
    REDUCTIONS,
    OperatorShape,
    has_shape_function,
    one_pass_shape,
    operator_shape,
    pointwise_shape,
    stem_of,
    traffic_shape,
)
from evalkit.operators.operator import ELEMENT_BYTES

Shapes = list[OperatorShape]

_INDEX_BYTES = 8
_MASK_BYTES = 1


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Views, allocations, and questions that the host answers.
FREE = _names("""
    view view_as _unsafe_view _reshape_alias alias as_strided detach lift_fresh t transpose permute
    movedim moveaxis swapaxes swapdims adjoint mT mH numpy_T matrix_H expand expand_as broadcast_to
    broadcast_tensors squeeze unsqueeze unflatten select slice narrow diagonal unfold unbind chunk
    split split_with_sizes tensor_split unsafe_chunk unsafe_split unsafe_split_with_sizes hsplit
    vsplit meshgrid atleast_1d atleast_2d atleast_3d view_as_real view_as_complex real imag conj
    _conj resolve_conj resolve_neg empty empty_like empty_strided empty_permuted new_empty
    new_empty_strided scalar_tensor resize resize_as set pin_memory _pin_memory is_pinned
    record_stream item _local_scalar_dense is_nonzero size stride numel dim is_same_size
    is_floating_point is_complex result_type can_cast promote_types
    _has_compatible_shallow_copy_type _has_same_storage_numel cudnn_is_acceptable _nnpack_available
    _use_cudnn_ctc_loss _fused_sdp_choice _assert_async _assert_scalar _assert_tensor_metadata
    _linalg_check_errors _nested_tensor_from_mask_left_aligned _debug_has_internal_overlap
    requires_grad torch::autograd::GraphRoot BackwardHookFunction _NoopSaveInputs
""")
# These launch what they call, which may be nothing: `reshape` copies only where it cannot view.
COMPOSITE = _names("""
    reshape reshape_as flatten ravel contiguous to type_as _autocast_to_reduced_precision
    _autocast_to_full_precision stack hstack vstack concat concatenate pad constant_pad_nd tile
    repeat_interleave pixel_shuffle pixel_unshuffle one_hot multinomial feature_dropout
    alpha_dropout einsum log_softmax cross_entropy_loss nll_loss nll_loss_nd nll_loss2d
    binary_cross_entropy_with_logits l1_loss kl_div cosine_similarity log_sigmoid prelu batch_norm
    _batch_norm_impl_index instance_norm group_norm conv_transpose1d conv_transpose2d
    conv_transpose3d _convolution_mode max_pool2d max_pool3d avg_pool1d adaptive_avg_pool1d
    adaptive_avg_pool2d adaptive_avg_pool3d embedding_bag tensordot outer argsort diff
    take_along_dim gather_backward index_select_backward value_selecting_reduction_backward
    _transformer_encoder_layer_fwd linear matmul conv1d conv2d conv3d layer_norm softmax
    embedding_backward torch::autograd::AccumulateGrad torch::autograd::CopySlices
    torch::autograd::CopyBackwards
""")
# One kernel that reads each operand and writes a result of their broadcast size.
POINTWISE = OVERWRITING | _names("""
    add sub rsub mul div true_divide floor_divide remainder fmod pow square sqrt rsqrt reciprocal
    neg abs sign sgn exp exp2 expm1 log log2 log10 log1p logit logaddexp xlogy sin cos tan asin acos
    atan atan2 sinh cosh tanh erf erfc erfinv lgamma digamma floor ceil round trunc frac addcmul
    addcdiv lerp clamp clamp_min clamp_max clip maximum minimum fmax fmin hypot copysign nan_to_num
    where masked_fill eq ne lt le gt ge isnan isinf isfinite isneginf isposinf logical_and
    logical_or logical_not logical_xor bitwise_and bitwise_or bitwise_xor bitwise_not
    bitwise_left_shift bitwise_right_shift __and_ __or_ __xor_ __iand_ __ior_ __lshift_ __rshift_
    relu relu6 leaky_relu _prelu_kernel elu selu celu gelu silu mish sigmoid log_sigmoid_forward
    hardsigmoid hardswish hardtanh hardshrink softshrink softplus threshold threshold_backward
    leaky_relu_backward _prelu_kernel_backward elu_backward gelu_backward silu_backward
    mish_backward sigmoid_backward tanh_backward log_sigmoid_backward hardsigmoid_backward
    hardswish_backward hardtanh_backward softplus_backward mse_loss_backward smooth_l1_loss_backward
    huber_loss_backward binary_cross_entropy_backward native_dropout_backward clone tril triu flip
    roll cumsum cumprod isin exponential random reflection_pad1d reflection_pad2d replication_pad1d
    replication_pad2d _transform_bias_rescale_qkv
""")
# One kernel that passes over each tensor once, and whose result is small or replaces one of them.
ONE_PASS = REDUCTIONS | _names("""
    nansum var_mean std_mean aminmax logsumexp count_nonzero equal topk nonzero bincount histc
    mse_loss smooth_l1_loss huber_loss binary_cross_entropy _adaptive_avg_pool2d
    _adaptive_avg_pool3d adaptive_max_pool2d _adaptive_avg_pool2d_backward
    _adaptive_avg_pool3d_backward adaptive_max_pool2d_backward avg_pool2d_backward
    avg_pool3d_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward
    reflection_pad1d_backward reflection_pad2d_backward replication_pad1d_backward
    replication_pad2d_backward glu_backward
""")
# The operators that only copy or fill. They are often the preparation for some other kernel.
COPYING = OVERWRITING | _names("""
    clone _to_copy cat arange eye zeros ones full zeros_like ones_like new_zeros
""")

# By PyTorch's number for a type: the size of an element, and its precision if it has one.
SCALAR_TYPES: dict[int, tuple[int, str | None]] = {
    **{0: (1, None), 1: (1, "int8"), 2: (2, None), 3: (4, None), 4: (8, None), 11: (1, None)},
    **{5: (2, "fp16"), 6: (4, "fp32"), 7: (8, "fp64"), 15: (2, "bf16")},
    **dict.fromkeys((23, 24, 25, 26), (1, "fp8")),
}


def launched_shapes(name: str, inputs: OperatorInputs, precision: str) -> Shapes | None:
    """List the kernels of one call, or return None if the operator is in none of the tables.

    ``precision`` is the model's own, for a tensor whose type is not recorded.

    Raises
    ------
    UnknownWork
        If the operator is known, and the trace lacks an input that its work depends on.
    """
    stem = stem_of(name)
    if stem in _KERNELS:
        return _KERNELS[stem](inputs)
    if stem in _UNTYPED:
        elements, passes = _UNTYPED[stem](inputs)
        return [untyped(elements, passes, precision)] if elements else []
    if stem in _SCATTERED_SOURCE:
        return _scatter(inputs, _SCATTERED_SOURCE[stem], in_place=name.endswith("_"))
    if stem.startswith(("upsample_", "_upsample_")):
        return _resample(inputs, is_backward=stem.endswith("_backward"))
    if stem in POINTWISE:
        return [pointwise_shape(stem, inputs.tensors(), in_place=name.endswith("_"))]
    if stem in ONE_PASS:
        return [one_pass_shape(inputs.tensors())]
    if has_shape_function(stem) or stem == "index_select" or name.startswith("triton_"):
        return [known_shape(name, inputs)]
    return None


def known_shape(name: str, inputs: OperatorInputs) -> OperatorShape:
    """Give the shape of an operator that is understood in a GPU's trace too."""
    shape = operator_shape(name, inputs, "")
    if shape is None:
        raise UnknownWork
    return shape


def moving(elements: float, like: Tensor, passes: float, more_bytes: float = 0) -> OperatorShape:
    """Give the shape of so many reads and writes of so many elements of the type of ``like``."""
    moved = elements * passes * like.element_bytes + more_bytes
    return traffic_shape(round(elements), moved, like.precision)


def _as_backward(shape: OperatorShape) -> OperatorShape:
    return shape._replace(dimensions=tuple((dict(shape.dimensions) | {"backward": 1}).items()))


def _gemm(like: Tensor, m: int, n: int, k: int) -> OperatorShape:
    return OperatorShape("gemm", (("m", m), ("n", n), ("k", k)), like.precision)


# Operators with kernels of their own


def _convolution(inputs: OperatorInputs) -> Shapes:
    """Give the convolution, and the addition of its bias, which cuDNN leaves to another kernel."""
    shape = known_shape("aten::convolution", inputs)
    if len(inputs.tensors()) < 3:
        return [shape]
    sizes = dict(shape.dimensions)
    axes = [axis for axis in ("depth", "height", "width") if axis in sizes]

    def result_side(axis: str) -> float:
        span = sizes[f"dilation_{axis}"] * (sizes[f"filter_{axis}"] - 1) + 1
        return (sizes[axis] + 2 * sizes[f"pad_{axis}"] - span) // sizes[f"stride_{axis}"] + 1

    is_transposed = any(inputs.flags(6))  # its shape has the result in place of the input
    pixels = prod(sizes[axis] if is_transposed else result_side(axis) for axis in axes)
    bias = inputs.tensor(2)
    return [shape, moving(sizes["batch_size"] * bias.stored * pixels, bias, 2)]


def _convolution_backward(inputs: OperatorInputs) -> Shapes:
    wanted = inputs.flags(10)  # the gradients of the input, the weights and the bias
    if len(wanted) != 3:
        raise UnknownWork
    shapes = [known_shape("aten::convolution_backward", inputs)] if any(wanted[:2]) else []
    return shapes + [one_pass_shape([inputs.tensor(0)])] * wanted[2]


def _pool(inputs: OperatorInputs, axes: int, index_bytes: int = 0) -> Shapes:
    """Count a read of the images, and a write of the result with the index of each maximum."""
    images = inputs.tensor(0)
    stride = inputs.integers(2) or inputs.integers(1)
    if not stride or min(stride) < 1:
        raise UnknownWork
    results = images.stored / prod(stride * (axes // len(stride)))
    return [moving(images.stored, images, 1, results * (images.element_bytes + index_bytes))]


def _resample(inputs: OperatorInputs, is_backward: bool) -> Shapes:
    """Count a read of the images or their gradient, and a write of them at the other size."""
    images = inputs.tensor(0)
    sizes = inputs.integers(2 if is_backward else 1)
    if not sizes:
        raise UnknownWork
    results = prod(sizes) if is_backward else prod(images.sizes[:2]) * prod(sizes)
    return [moving(results, images, 1, images.bytes)]


def _embedding(inputs: OperatorInputs) -> Shapes:
    table, indices = inputs.tensor(0), inputs.tensor(1)
    return [moving(prod(indices.sizes) * prod(table.sizes[1:]), table, 2, indices.bytes)]


def _embedding_bag(inputs: OperatorInputs) -> Shapes:
    table, indices, offsets = (inputs.tensor(at) for at in range(3))
    rows = prod(indices.sizes) + offsets.stored  # those that are read, and a sum for each bag
    return [moving(rows * prod(table.sizes[1:]), table, 1, indices.bytes)]


def _embedding_backward(inputs: OperatorInputs) -> Shapes:
    """Count the zeroing of a whole table's gradient, and the sum of each token's into its row."""
    gradient = inputs.tensor(0)
    rows = inputs.integers(2)
    if not rows:
        raise UnknownWork
    table = rows[0] * prod(gradient.sizes[-1:])
    return [moving(table, gradient, 1), moving(prod(gradient.sizes), gradient, 2)]


def _gather(inputs: OperatorInputs, index_at: int) -> Shapes:
    indices = inputs.tensor(index_at)
    return [moving(prod(indices.sizes), inputs.tensor(0), 2, indices.bytes)]


def _scatter(inputs: OperatorInputs, source_at: int, in_place: bool) -> Shapes:
    """Count a read and a write of each scattered element, after any copy of the whole."""
    whole = inputs.tensor(0)
    copy = [] if in_place else [moving(prod(whole.sizes), whole, 2)]
    return [*copy, moving(prod(inputs.tensor(source_at).sizes), whole, 2)]


def _slice_backward(inputs: OperatorInputs) -> Shapes:
    """Count the zeroing of the whole tensor's gradient, and the copy of the slice's into it."""
    gradient = inputs.tensor(0)
    whole = inputs.integers(1)
    if not whole:
        raise UnknownWork
    return [moving(prod(whole), gradient, 1), moving(prod(gradient.sizes), gradient, 2)]


def _loss_backward(inputs: OperatorInputs) -> Shapes:
    """Count the zeroing of the gradient of all classes, and a write at each target."""
    scores, targets = inputs.tensor(1), inputs.tensor(2)
    return [moving(prod(scores.sizes), scores, 1), moving(targets.stored, scores, 1, targets.bytes)]


def _repeat(inputs: OperatorInputs) -> Shapes:
    tensor = inputs.tensor(0)
    return [moving(prod(tensor.sizes) * prod(inputs.integers(1)), tensor, 1, tensor.bytes)]


def _over_first(inputs: OperatorInputs, passes: float, mask_bytes: int = 0) -> Shapes:
    tensor = inputs.tensor(0)
    elements = prod(tensor.sizes)
    return [moving(elements, tensor, passes, elements * mask_bytes)]


def _fill_new(inputs: OperatorInputs) -> Shapes:
    return [moving(prod(inputs.integers(1)), inputs.tensor(0), 1)]


_dropout = partial(_over_first, passes=2, mask_bytes=_MASK_BYTES)
_LIKE_FACTORIES = ("zeros_like", "ones_like", "full_like", "rand_like", "randn_like")

_KERNELS: dict[str, Callable[[OperatorInputs], Shapes]] = {
    "convolution": _convolution,
    "_convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "max_pool1d": partial(_pool, axes=1, index_bytes=_INDEX_BYTES),
    "max_pool2d_with_indices": partial(_pool, axes=2, index_bytes=_INDEX_BYTES),
    "max_pool3d_with_indices": partial(_pool, axes=3, index_bytes=_INDEX_BYTES),
    "avg_pool2d": partial(_pool, axes=2),
    "avg_pool3d": partial(_pool, axes=3),
    "embedding": _embedding,
    "_embedding_bag": _embedding_bag,
    "_embedding_bag_forward_only": _embedding_bag,
    "embedding_dense_backward": _embedding_backward,
    "gather": partial(_gather, index_at=2),
    "nll_loss_forward": partial(_gather, index_at=1),
    "nll_loss2d_forward": partial(_gather, index_at=1),
    "nll_loss_backward": _loss_backward,
    "nll_loss2d_backward": _loss_backward,
    "slice_backward": _slice_backward,
    "select_backward": _slice_backward,
    "repeat": _repeat,
    "glu": partial(_over_first, passes=1.5),
    "native_dropout": _dropout,
    **dict.fromkeys(_LIKE_FACTORIES, partial(_over_first, passes=1)),
    **dict.fromkeys(("new_zeros", "new_ones", "new_full"), _fill_new),
}
# The position of the tensor that has an element for each one that is scattered.
_SCATTERED_SOURCE = {
    **dict.fromkeys(("scatter", "scatter_add", "scatter_reduce"), 2),
    **dict.fromkeys(("index_put", "_index_put_impl", "_unsafe_index_put", "masked_scatter"), 2),
    **dict.fromkeys(("index_add", "index_copy"), 3),
    **dict.fromkeys(("slice_scatter", "select_scatter"), 1),
}


# Operators whose tensors are recorded without a type


def untyped(elements: float, passes: float, precision: str) -> OperatorShape:
    """Give the shape of so many reads and writes of so many elements in ``precision``."""
    return traffic_shape(round(elements), elements * passes * ELEMENT_BYTES[precision], precision)


def _fill(inputs: OperatorInputs) -> tuple[float, float]:
    """Count a write of a new tensor, whose sizes are the first argument that is a list."""
    for position, argument in enumerate(inputs.arguments):
        if argument.value.startswith("["):
            return prod(inputs.integers(position)), 1
    raise UnknownWork


def _arange(inputs: OperatorInputs) -> tuple[float, float]:
    """Count a write of a range. Each overload calls the one that takes a start, end and step."""
    given = [number for position in range(3) for number in inputs.reals(position)]
    if len(given) != 3 or not given[2]:
        raise UnknownWork
    start, end, step = given
    return max(ceil((end - start) / step), 0), 1


def _over_lists(inputs: OperatorInputs, passes: float) -> tuple[float, float]:
    listed = inputs.listed_sizes(0)
    if not any(listed):
        raise UnknownWork  # a long list is not recorded
    return sum(map(prod, listed)), passes


# Each gives a number of elements, and how often each is read or written.
_UNTYPED: dict[str, Callable[[OperatorInputs], tuple[float, float]]] = {
    **dict.fromkeys(("zeros", "ones", "full", "rand", "randn", "randint"), _fill),
    "arange": _arange,
    "linspace": lambda inputs: (prod(inputs.integers(2)), 1),
    "eye": lambda inputs: (prod(inputs.integers(0)) ** 2, 1),
    "cat": partial(_over_lists, passes=2),
    # Parameters, gradients and each state are read, and all but the gradients are written.
    "_fused_adam": partial(_over_lists, passes=7),
    "_fused_adamw": partial(_over_lists, passes=7),
    "_fused_sgd": partial(_over_lists, passes=5),
}


# Operators that a GPU fuses, and the CPU or the meta device breaks into many


def _fused_attention(inputs: OperatorInputs) -> tuple[Shapes, Shapes]:
    """Give attention in its forward and backward pass, for any number of batch dimensions."""

    def with_four_axes(tensor: Tensor) -> Argument:
        *batch, heads, tokens, width = (1, 1, 1, *tensor.sizes)
        return Argument(tensor._replace(sizes=(prod(batch), heads, tokens, width)))

    tensors = (with_four_axes(inputs.tensor(at)) for at in range(3))
    inputs = OperatorInputs((*tensors, *inputs.arguments[3:]))
    shape = known_shape("aten::scaled_dot_product_attention", inputs)
    return [shape], [_as_backward(shape)]


def _fused_rms_norm(inputs: OperatorInputs) -> tuple[Shapes, Shapes]:
    shape = known_shape("aten::_fused_rms_norm", inputs)
    return [shape], [_as_backward(shape)]


def _fused_dropout(inputs: OperatorInputs) -> tuple[Shapes, Shapes]:
    if not inputs.flags(2):
        raise UnknownWork
    is_active = any(inputs.flags(2)) and any(inputs.reals(1))
    shapes = _dropout(inputs) if is_active else []
    return shapes, shapes


def _fused_multi_head_attention(inputs: OperatorInputs) -> tuple[Shapes, Shapes]:
    """Give the fast path of ``nn.MultiheadAttention``, which has no backward pass."""
    tokens = inputs.tensor(0)
    heads = prod(inputs.integers(4))
    if any(inputs.flags(10)) or len(tokens.sizes) != 3 or heads < 1:
        raise UnknownWork  # a GPU computes the attention's weights in separate kernels too
    batch, length, width = tokens.sizes
    by_head = Argument(tokens._replace(sizes=(batch, heads, length, width // heads)))
    attention, _ = _fused_attention(OperatorInputs((by_head,) * 3))
    rows = batch * length
    return [
        _gemm(tokens, rows, 3 * width, width),
        *attention,
        _gemm(tokens, rows, width, width),
    ], []


def _fused_recurrence(inputs: OperatorInputs) -> tuple[Shapes, Shapes]:
    """Give a recurrent network as cuDNN runs it.

    Each layer multiplies all its inputs at once. At each time step it then multiplies its state,
    and applies its gates in one kernel.
    """
    sequences = inputs.tensor(0)
    matrices = [sizes for sizes in inputs.listed_sizes(2) if len(sizes) == 2]
    pairs = list(zip(matrices[::2], matrices[1::2], strict=False))
    is_projected = len(matrices) % 2 or any(first[0] != second[0] for first, second in pairs)
    if len(sequences.sizes) != 3 or not pairs or is_projected or not inputs.flags(8):
        raise UnknownWork
    steps, batch = sequences.sizes[1::-1] if any(inputs.flags(8)) else sequences.sizes[:2]
    rows = steps * batch
    forward: Shapes = []
    backward: Shapes = []
    for (gates, width), (_, state) in pairs:
        gating = moving(batch * gates, sequences, 3)._replace(passes=steps)
        forward += [_gemm(sequences, rows, gates, width), gating]
        forward.append(_gemm(sequences, batch, gates, state)._replace(passes=steps))
        backward += [_gemm(sequences, rows, width, gates), gating]
        backward.append(_gemm(sequences, batch, state, gates)._replace(passes=steps))
        backward += [_gemm(sequences, gates, side, rows) for side in (width, state)]
    return forward, backward


# Each gives the kernels of the forward pass, and those of the backward pass.
FUSED: dict[str, Callable[[OperatorInputs], tuple[Shapes, Shapes]]] = {
    "scaled_dot_product_attention": _fused_attention,
    "_scaled_dot_product_attention_math": _fused_attention,
    "_native_multi_head_attention": _fused_multi_head_attention,
    "rms_norm": _fused_rms_norm,
    "dropout": _fused_dropout,
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _fused_recurrence),
}
