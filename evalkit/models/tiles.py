"""How a library cuts a GEMM, a convolution, attention or a mixture of experts into tiles.

Each is some number of products of an m by k matrix and a k by n one. A block computes one tile of
a result, over all of k or over one split of it. Nothing here is fitted: times are at listed rates.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import product

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.peaks import FLOPS_PER_FMA, HZ_PER_MHZ
from evalkit.hardware.roofline import BYTES_PER_MIB
from evalkit.operators.attention import mla_as_attention, scores, window
from evalkit.operators.matmul import active_experts, convolution_as_gemm
from evalkit.operators.shapes import OPERATORS, operators_in, shapes_of

GPU_NEEDS = ("sm_count", "clock_mhz", "l2_mib", "peak_flops", "bandwidth_bytes_s")

# The tiles of CUTLASS and Triton kernels, largest first, so that a tie goes to the larger.
_TILE_SIDES = (256, 128, 64, 32, 16)
_LARGEST_TILE = 256 * 128  # its fp32 accumulators fill half an SM's registers
_SPLITS = (1, 2, 4, 8, 16, 32)
_K_STEP = 32  # elements of k in one pass of the main loop
_PREFILL_TILES = (128, 64)  # queries, as in FlashAttention
_WIDTH_STEP = 64  # a key and a value together are padded to a multiple of this
_ACCUMULATOR_BYTES = 4

_LOAD_BYTES_PER_CYCLE = 64  # from L2 into one SM
_EXPONENTIALS_PER_CYCLE = 16  # in one SM's special function units

# Fixed costs that the choice of a tile takes into account, besides arithmetic and loads.
_WAVE_S = 0.5e-6  # filling a block's pipeline, and writing its tile
_REDUCTION_S = 2e-6  # the second kernel, which adds up the splits

COLUMNS = (
    "tile_m",
    "tile_n",
    "splits",
    "blocks",
    "waves",
    "busy_share",
    "tensor_s",
    "special_s",
    "load_s",
    "store_s",
    "steps_s",
    "dram_s",
    "reread_s",
    "reduction_s",
    "quantize_s",
    "quantize_launches",
    "cached_share",
)


@dataclass(frozen=True)
class _Products:
    """Each row as ``count`` products of an m by k matrix and a k by n one."""

    count: np.ndarray
    m: np.ndarray
    n: np.ndarray
    k: np.ndarray  # the mean over the tiles, which a causal mask makes uneven
    longest_k: np.ndarray
    left_bytes: np.ndarray  # bytes per element loaded; 0 for attention, whose queries stay on chip
    right_bytes: np.ndarray
    result_bytes: np.ndarray
    is_attention: np.ndarray  # a block then has all of n, and an exponential for each m and k
    is_prefill: np.ndarray  # attention with many queries, which has fixed tiles and is not split

    @classmethod
    def of(cls, **values: "pd.Series | np.ndarray | float") -> "_Products":
        arrays = np.broadcast_arrays(*(np.asarray(values[f.name], float) for f in fields(cls)))
        return cls(*arrays)


def tiled_work(rows: pd.DataFrame) -> pd.DataFrame:
    """Choose each row's tiling, and compute its load on each unit. Other operators get NaN.

    Returns
    -------
    DataFrame
        Under the index of ``rows``:

        - ``tile_m``, ``tile_n``, ``splits``, ``blocks``, ``waves``: the tiling, a block to an SM.
        - ``busy_share``: the share of the SMs' time for which they have a block.
        - ``tensor_s``, ``special_s``, ``load_s``, ``store_s``: seconds for padded arithmetic, for
          exponentials, for loads from L2 and for writing tiles, were all SMs always busy.
        - ``steps_s``: seconds for the longest block's main loop, at one cycle for each step.
        - ``dram_s``, ``reread_s``: seconds to move each operand once, and again where L2 cannot
          keep it between waves. ``cached_share`` is how much of the operands L2 holds.
        - ``reduction_s``, ``quantize_s``, ``quantize_launches``: the kernels after and before.
    """
    by_position = rows.reset_index(drop=True)
    gpus = pd.DataFrame({name: column(by_position, name) for name in GPU_NEEDS}, dtype=float)
    table = np.full((len(rows), len(COLUMNS)), np.nan)
    for name in operators_in(rows):
        if name not in _AS_PRODUCTS:
            continue
        shape = shapes_of(by_position, name)
        shape = shape[gpus.loc[shape.index].notna().all(axis=1)]
        with np.errstate(divide="ignore", invalid="ignore"):
            demands = _demands(name, shape, gpus.loc[shape.index])
        table[shape.index] = np.column_stack([demands[name] for name in COLUMNS])
    table[~np.isfinite(table).all(axis=1)] = np.nan  # as with a dimension of zero
    return pd.DataFrame(table, rows.index, list(COLUMNS))


def _demands(name: str, shape: pd.DataFrame, gpu: pd.DataFrame) -> dict[str, np.ndarray]:
    """Compute the ``COLUMNS`` for the rows of one operator."""
    operator = OPERATORS[name]
    products = _AS_PRODUCTS[name](shape)
    sms = _Sms.of(gpu)
    demands = _tiling(products, sms, *_best_tile(products, sms))

    bandwidth = gpu["bandwidth_bytes_s"].to_numpy()
    l2_bytes = gpu["l2_mib"].to_numpy() * BYTES_PER_MIB
    operands = operator.forward(shape.assign(quantize_passes=0.0)).bytes.to_numpy()
    demands["dram_s"] = operands / bandwidth
    demands["reread_s"] = _reread_bytes(products, demands, sms, l2_bytes) / bandwidth
    demands["cached_share"] = l2_bytes / (l2_bytes + operands)
    demands["quantize_s"] = (operator.forward(shape).bytes.to_numpy() - operands) / bandwidth
    demands["quantize_launches"] = column(shape, "quantize_passes").fillna(0).to_numpy()

    backward = shape["backward"].to_numpy() > 0
    for cost in ("tensor_s", "load_s", "store_s", "steps_s"):
        demands[cost] = demands[cost] * np.where(backward, operator.backward_flops, 1.0)
    for cost in ("dram_s", "reread_s"):
        demands[cost] = demands[cost] * np.where(backward, operator.backward_bytes, 1.0)
    return demands


@dataclass(frozen=True)
class _Sms:
    """The number of SMs of each row's GPU, their clock and their peak."""

    count: np.ndarray
    hz: np.ndarray
    peak_flops: np.ndarray  # of the whole GPU

    @classmethod
    def of(cls, gpu: pd.DataFrame) -> "_Sms":
        hz = gpu["clock_mhz"].to_numpy() * HZ_PER_MHZ
        return cls(gpu["sm_count"].to_numpy(), hz, gpu["peak_flops"].to_numpy())


def _best_tile(products: _Products, sms: _Sms) -> np.ndarray:
    """Choose each row's fastest ``tile_m``, ``tile_n`` and ``splits``. The first of a tie wins."""
    best = np.ones((3, len(products.m)))
    least_s = np.full(len(products.m), np.inf)
    is_attention = products.is_attention.any()
    widths: Sequence[np.ndarray | int] = [products.n] if is_attention else _TILE_SIDES
    for tile_m, tile_n, splits in product(_TILE_SIDES, widths, _SPLITS):
        tiling = _tiling(products, sms, tile_m, tile_n, splits)
        main_loop_s = np.hypot(tiling["tensor_s"] + tiling["special_s"], tiling["load_s"])
        seconds = (main_loop_s + tiling["store_s"]) / tiling["busy_share"]
        seconds += _WAVE_S * tiling["waves"] + tiling["reduction_s"] + _REDUCTION_S * (splits > 1)
        accumulators = tile_m * tile_n / (2 if is_attention else 1)  # keys need none
        fits: np.ndarray | bool = (accumulators <= _LARGEST_TILE) | (tile_m == _TILE_SIDES[-1])
        if tile_m not in _PREFILL_TILES or splits > 1:
            fits = fits & (products.is_prefill == 0)
        elif tile_m == _PREFILL_TILES[-1]:
            fits = fits | (products.is_prefill > 0)
        better = fits & (seconds < least_s)
        least_s = np.where(better, seconds, least_s)
        for at, value in enumerate((tile_m, tile_n, splits)):
            best[at] = np.where(better, value, best[at])
    return best


def _tiling(
    products: _Products,
    sms: _Sms,
    tile_m: "np.ndarray | int",
    tile_n: "np.ndarray | int",
    splits: "np.ndarray | int",
) -> dict[str, np.ndarray]:
    """Count the blocks, waves and seconds that one choice of tile and splits would take."""
    tiles = products.count * np.ceil(products.m / tile_m) * np.ceil(products.n / tile_n)
    blocks = tiles * splits
    waves = np.ceil(blocks / sms.count)

    # A tile on the diagonal of a causal mask is computed whole.
    mean_k = np.minimum(products.k + tile_m / 2, products.longest_k)
    longest_steps = np.ceil(products.longest_k / splits / _K_STEP)
    steps = longest_steps * mean_k / products.longest_k
    # Equal blocks finish together, wave by wave. Unequal ones pack tightly, but the kernel still
    # lasts at least as long as its longest block.
    even_steps = blocks * steps / sms.count
    last_step = np.where(
        steps < longest_steps, np.maximum(even_steps, longest_steps), waves * steps
    )

    depth = blocks * steps * _K_STEP
    loaded = depth * (tile_m * products.left_bytes + tile_n * products.right_bytes)
    cycles_s = sms.count * sms.hz
    load_bytes_s = _LOAD_BYTES_PER_CYCLE * cycles_s
    results = products.count * products.m * products.n
    return {
        "tile_m": np.asarray(tile_m),
        "tile_n": np.asarray(tile_n),
        "splits": np.asarray(splits),
        "blocks": blocks,
        "waves": waves,
        "busy_share": even_steps / last_step,
        "tensor_s": FLOPS_PER_FMA * tile_m * tile_n * depth / sms.peak_flops,
        "special_s": products.is_attention * tile_m * depth / (_EXPONENTIALS_PER_CYCLE * cycles_s),
        "load_s": loaded / load_bytes_s,
        "store_s": blocks * tile_m * tile_n * products.result_bytes / load_bytes_s,
        "steps_s": longest_steps / sms.hz,
        "reduction_s": (splits > 1) * 2 * splits * results * _ACCUMULATOR_BYTES / load_bytes_s,
    }


def _reread_bytes(
    products: _Products, tiling: dict[str, np.ndarray], sms: _Sms, l2_bytes: np.ndarray
) -> np.ndarray:
    """Estimate the bytes that later waves read from DRAM again, after the L2 has lost them."""
    tiles_m = np.ceil(products.m / tiling["tile_m"])
    tiles_n = np.ceil(products.n / tiling["tile_n"])
    # A wave covers a patch of tiles that is as near to square as the result allows.
    patch_n = np.minimum(tiles_n, np.maximum(np.sqrt(sms.count), sms.count / tiles_m))
    patch_m = np.minimum(tiles_m, sms.count / patch_n)
    left = products.m * products.k * products.left_bytes
    right = products.n * products.k * products.right_bytes
    again = left * (tiles_n / patch_n - 1) + right * (tiles_m / patch_m - 1)
    return products.count * again * np.clip(1 - l2_bytes / (left + right), 0, 1)


def _gemm(shape: pd.DataFrame) -> _Products:
    return _Products.of(
        count=shape["batch_size"],
        m=shape["m"],
        n=shape["n"],
        k=shape["k"],
        longest_k=shape["k"],
        left_bytes=shape["element_bytes"],
        right_bytes=shape["element_bytes"],
        result_bytes=shape["result_bytes"],
        is_attention=0.0,
        is_prefill=0.0,
    )


def _attention(shape: pd.DataFrame) -> _Products:
    """Model attention's two products as one, whose width is that of a key and a value together.

    A block takes the queries of one head. Decoding has too few queries to fill a block, so it packs
    the heads that share their keys, and may split the keys between blocks.
    """
    decoding = (shape["query_len"] < shape["seq_len"]) & (shape["query_len"] <= _TILE_SIDES[-1])
    packed = (shape["num_heads"] / shape["num_key_value_heads"]).where(decoding, 1.0)
    width = shape["head_dim"] + shape["value_head_dim"]
    padded_width = np.ceil(width / _WIDTH_STEP) * _WIDTH_STEP
    cached_width = shape["head_dim"].where(shape["latent_cache"] > 0, width)
    return _Products.of(
        count=shape["batch_size"] * shape["num_heads"] / packed,
        m=shape["query_len"] * packed,
        n=padded_width,
        k=scores(shape) / shape["query_len"],
        longest_k=window(shape),
        left_bytes=0.0,
        right_bytes=shape["cache_bytes"] * cached_width / width,
        result_bytes=shape["result_bytes"],
        is_attention=1.0,
        is_prefill=~decoding,
    )


def _moe(shape: pd.DataFrame) -> _Products:
    """Model one product for each expert that gets a token, if tokens choose experts at random."""
    missed = (1 - shape["topk"] / shape["num_experts"]).clip(lower=0) ** shape["num_tokens"]
    experts = np.minimum(shape["num_experts"] * (1 - missed), active_experts(shape))
    return _gemm(
        shape.assign(
            batch_size=experts,
            m=shape["num_tokens"] * shape["topk"] / experts,
            n=2 * shape["intermediate_size"],
            k=shape["hidden_size"],
        )
    )


_AS_PRODUCTS = {
    "gemm": _gemm,
    "convolution": lambda shape: _gemm(convolution_as_gemm(shape)),
    "attention": _attention,
    "mla": lambda shape: _attention(mla_as_attention(shape)),
    "moe": _moe,
}
TILED_OPERATORS = tuple(_AS_PRODUCTS)
