"""PyTorch's operators that pass over their tensors once, as shapes of ``elementwise``."""

import re
from math import prod

from evalkit.data.profilers._torch_inputs import Inputs, NotRecorded, Tensor
from evalkit.data.profilers._torch_operators import OperatorShape, broadcast
from evalkit.hardware.peaks import DEFAULT_PRECISION
from evalkit.operators.precision import ELEMENT_BYTES

# PyTorch runs any element-wise operator through these kernels, so few need to be named.
_POINTWISE_KERNEL = re.compile(r"\b(?:vectorized_|unrolled_)?elementwise_kernel(?!_with_index)")
_POINTWISE = {"add", "sub", "mul", "div", "relu", "gelu", "silu", "native_dropout"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge", "isnan", "logical_and", "logical_or"}
_OVERWRITING = {"copy", "fill", "zero", "normal", "uniform", "bernoulli"}
_REDUCTIONS = {
    *("sum", "mean", "prod", "var", "std", "norm", "linalg_vector_norm"),
    *("max", "min", "amax", "amin", "argmax", "argmin", "all", "any"),
}
_FUSED_ADAM_WRITES = 3  # the parameters and both moments
_COMPILED = ("triton_poi_", "triton_red_", "triton_per_")  # torch.compile's, without products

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


def elementwise_shape(name: str, inputs: Inputs, symbol: str) -> OperatorShape:
    """The shape of a call of the operator ``name`` that launched the kernel ``symbol``."""
    if name.startswith(_COMPILED):
        return _compiled(name, inputs)
    if not name.startswith("aten::"):
        raise NotRecorded
    stem = name.removeprefix("aten::").removesuffix("_")
    if stem in ("cat", "_cat") or stem.startswith(("_foreach_", "_fused_adam")):
        return _on_lists(stem, inputs, symbol)
    if stem in _REDUCTIONS:
        return _reading(inputs.tensors())
    if stem == "index_select":
        return _selecting(inputs)
    if stem in _POINTWISE | _OVERWRITING or _POINTWISE_KERNEL.search(symbol):
        return _pointwise(stem, inputs.tensors(), in_place=name.endswith("_"))
    raise NotRecorded


def _pointwise(stem: str, tensors: list[Tensor], in_place: bool) -> OperatorShape:
    # A number is recorded as a tensor with no dimensions, and is passed by value.
    operands = [tensor for tensor in tensors if tensor.sizes] or tensors[:1]
    if not operands:
        raise NotRecorded
    elements = prod(broadcast([tensor.sizes for tensor in operands]))
    real = [tensor for tensor in operands if tensor.precision] or operands
    result = operands[0] if in_place else max(real, key=lambda tensor: tensor.element_bytes)
    written = elements * (1 if stem in _COMPARISONS else result.element_bytes)
    read = operands[1:] if stem in _OVERWRITING else operands
    return _moving(elements, written + sum(tensor.bytes for tensor in read), result.precision)


def _reading(tensors: list[Tensor]) -> OperatorShape:
    if not tensors:
        raise NotRecorded
    largest = max(tensors, key=lambda tensor: tensor.bytes)
    return _moving(largest.stored, sum(tensor.bytes for tensor in tensors), largest.precision)


def _compiled(name: str, inputs: Inputs) -> OperatorShape:
    """Count a torch.compile kernel's traffic from its arguments, which include its results.

    A gather or a scatter touches one element of its table for each point of the kernel's loop, so
    no tensor counts for more than that. The loop's extents are the last arguments.
    """
    tensors = inputs.tensors()
    if not _INDEXED.search(name):
        return _reading(tensors)
    extents = inputs.scalars()[-2:]
    if not extents or min(extents) < 0:
        raise NotRecorded
    is_tiled = any(tensor.stored == prod(extents) for tensor in tensors)
    points = extents[-1] if name.startswith("triton_poi_") and not is_tiled else prod(extents)
    return _reading([tensor._replace(stored=min(tensor.stored, points)) for tensor in tensors])


def _selecting(inputs: Inputs) -> OperatorShape:
    table = inputs.tensor(0)
    index = inputs.tensor(2)
    axis = (inputs.integers(1) or [0])[0]
    others = [size for at, size in enumerate(table.sizes) if at != axis % len(table.sizes)]
    elements = index.stored * prod(others)
    return _moving(elements, 2 * elements * table.element_bytes + index.bytes, table.precision)


def _on_lists(stem: str, inputs: Inputs, symbol: str) -> OperatorShape:
    lengths = inputs.list_lengths()
    symbol = _SCALARS_TYPE.sub("", symbol)
    types = [name for name in _ELEMENT_IN_SYMBOL if name in symbol]
    if not lengths or not types:
        raise NotRecorded
    element_bytes, precision = _ELEMENT_IN_SYMBOL[min(types, key=symbol.index)]
    if stem == "_foreach_copy" and (casts := _COPY_TYPES.search(symbol)):
        sizes = [_ELEMENT_IN_SYMBOL[name][0] for name in casts.groups()]
        return _moving(lengths[0], lengths[0] * sum(sizes), precision)
    writes = 1
    if stem.startswith("_fused_adam"):
        writes = _FUSED_ADAM_WRITES
    elif stem.removeprefix("_foreach_") in _OVERWRITING | _REDUCTIONS:
        writes = 0  # the first list is only written, or only read
    passed = sum(lengths) + writes * lengths[0]
    return _moving(lengths[0], passed * element_bytes, precision)


def _moving(elements: int, moved_bytes: float, precision: str | None) -> OperatorShape:
    if not elements:
        raise NotRecorded
    tensors = moved_bytes / (elements * ELEMENT_BYTES[precision or DEFAULT_PRECISION])
    dimensions = (("m", elements), ("tensors", round(tensors, _TENSOR_DECIMALS)))
    return OperatorShape("elementwise", dimensions, precision)
