"""The physical base: a launch, then a soft maximum of the time that each part of the GPU needs.

    time = launch + (compute^p + dram^p + l2^p + shared^p + latency^p)^(1/p)

Each cause is a sum of terms, and each term has one positive factor. So no fit can make more
bandwidth, more SMs or a faster clock slow a kernel down.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.models.tiles import tiled_work
from evalkit.operators.operator import ELEMENT_BYTES

CAUSES = ("launch", "compute", "dram", "l2", "shared", "latency")  # all but the first overlap
SHARPNESS = 2.3  # p above: 1 adds the causes, and infinity takes the largest


class Term(NamedTuple):
    """One term of the physical base: the cause that it adds to, and its starting factor."""

    cause: str
    start: float


TERMS = {
    "floor": Term("launch", 3.0),  # microseconds
    "ramp": Term("launch", 0.3),
    "tile_latency": Term("launch", 20.0),  # cycles for each step of a tile's main loop
    "helper_kernels": Term("launch", 1.0),
    "arithmetic": Term("compute", 1.25),
    "sm_work": Term("compute", 0.1),
    "energy": Term("compute", 1.0),
    "exponentials": Term("compute", 0.5),
    "issue": Term("compute", 1.0),
    "streamed": Term("dram", 1.25),
    "resident": Term("dram", 0.25),
    "l2_traffic": Term("l2", 1.0),
    "shared_traffic": Term("shared", 1.0),
    "global_traffic": Term("shared", 0.3),
    "instruction_latency": Term("latency", 8.0),  # cycles
    "load_latency": Term("latency", 200.0),
    "shared_latency": Term("latency", 20.0),
}

_MICROSECOND = 1e-6
_USUAL_CLOCK_HZ = 1.5e9
_FLOPS_PER_SM_CYCLE = 4096  # scales the non-tensor work that accompanies each FLOP
_L2_BYTES_PER_SM_CYCLE = 32
_TAIL_WEIGHT = 0.7  # a last wave that is not full runs somewhat faster than a full one
_L2_CLIFF = 4  # how steeply reuse between launches falls as the data outgrows the L2
_STEPS_OF_A_WAVE = 25  # filling a block's pipeline and writing its tile, in main loop steps

# A GPU lowers its clock to stay within its power limit. The energies are for a GPU of 2022.
_ENERGY_YEAR = 2022
_ENERGY_HALVES_IN_YEARS = 5
_JOULES_PER_FP32_FLOP = 6e-12
_JOULES_PER_TENSOR_FLOP_BYTE = 0.5e-12  # for each byte of an element
_POWER_CLIFF = 4


def demands(X: pd.DataFrame, work: pd.DataFrame, gpu: pd.DataFrame) -> pd.DataFrame:
    """Compute each row's seconds for each of ``TERMS``, before the fitted factors apply.

    A term whose counts are missing is zero. Matrix products and attention are cut into tiles, as in
    ``tile-wave``.
    """
    tiles = tiled_work(X)
    blocks_per_sm = np.ceil(work["blocks"] / gpu["sms"])
    tail = (tiles["busy_share"] ** -_TAIL_WEIGHT).fillna(busiest_sm(work, gpu))
    sm_cycle = tail / (gpu["sms"] * gpu["clock"])
    waves = np.ceil(blocks_per_sm / work["resident_blocks"].fillna(1))
    warp_cycle = waves / (work["blocks"] * work["block_warps"] * gpu["clock"])

    unpadded = np.fmax(work["flops"] / gpu["peak"], work["flops_fp64"] / gpu["peak_fp64"])
    arithmetic = tail * tiles["tensor_s"].fillna(unpadded)
    transfer = (work["bytes"] / gpu["bandwidth"] - tiles["quantize_s"].fillna(0)).clip(lower=0)
    in_l2 = share_in_l2(work, gpu)
    l2_bytes = work["l2_bytes"].fillna(work["bytes"])
    tile_traffic = tail * (tiles["load_s"] + tiles["store_s"])
    seconds = {
        "floor": _MICROSECOND * np.sqrt(_USUAL_CLOCK_HZ / gpu["clock"]),
        "ramp": np.sqrt(_MICROSECOND * np.fmax(arithmetic, transfer)),
        "tile_latency": tiles["steps_s"] + _STEPS_OF_A_WAVE * tiles["waves"] / gpu["clock"],
        "helper_kernels": tiles["reduction_s"]
        + tiles["quantize_s"]
        + _MICROSECOND * tiles["quantize_launches"],
        "arithmetic": arithmetic,
        "sm_work": work["flops"] / _FLOPS_PER_SM_CYCLE * sm_cycle,
        "energy": _throttling(X, work, gpu, arithmetic),
        "exponentials": tail * tiles["special_s"],
        "issue": work["issued"] / gpu["issue_width"] * sm_cycle,
        "streamed": transfer * (1 - in_l2) + tiles["reread_s"].fillna(0),
        "resident": transfer * in_l2,
        "l2_traffic": tile_traffic.fillna(l2_bytes / _L2_BYTES_PER_SM_CYCLE * sm_cycle),
        "shared_traffic": work["shared_accesses"] * sm_cycle,
        "global_traffic": work["global_accesses"] * sm_cycle,
        "instruction_latency": work["instructions"] * warp_cycle,
        "load_latency": work["loads"] * warp_cycle,
        "shared_latency": work["shared_accesses"] * warp_cycle,
    }
    return pd.DataFrame(seconds)[list(TERMS)].fillna(0.0)


def busiest_sm(work: pd.DataFrame, gpu: pd.DataFrame) -> pd.Series:
    """Return the load imbalance: the busiest SM's blocks over the average SM's."""
    per_sm = work["blocks"] / gpu["sms"]
    return (np.ceil(per_sm) / per_sm).fillna(1.0)


def share_in_l2(work: pd.DataFrame, gpu: pd.DataFrame) -> pd.Series:
    """Estimate the share of the data that stays in the L2 cache from one launch to the next."""
    return (1 / (1 + (work["footprint"] / gpu["l2"]) ** _L2_CLIFF)).fillna(0.0)


def _throttling(
    X: pd.DataFrame, work: pd.DataFrame, gpu: pd.DataFrame, arithmetic: pd.Series
) -> pd.Series:
    """Estimate the extra seconds that arithmetic takes when the power limit lowers the clock."""
    element_bytes = column(X, "precision").map(ELEMENT_BYTES).astype(float)
    on_tensor_cores = (gpu["peak"] > 1.5 * gpu["peak_fp32"]) & (element_bytes < 4)
    joules = (element_bytes * _JOULES_PER_TENSOR_FLOP_BYTE).where(
        on_tensor_cores, _JOULES_PER_FP32_FLOP * np.minimum(gpu["peak_fp32"] / gpu["peak"], 1)
    )
    joules *= 2 ** ((_ENERGY_YEAR - gpu["year"]) / _ENERGY_HALVES_IN_YEARS)
    at_full_power = work["flops"] * joules / gpu["watts"]
    both = (arithmetic**_POWER_CLIFF + at_full_power**_POWER_CLIFF) ** (1 / _POWER_CLIFF)
    return (both - arithmetic).clip(lower=0)


def by_cause(
    seconds: Mapping[str, np.ndarray], factors: Mapping[str, "float | np.ndarray | pd.Series"]
) -> np.ndarray:
    """Multiply each term by its factor, and add up the terms of each of ``CAUSES``."""
    causes = np.zeros((len(CAUSES), len(seconds["floor"])))
    for name, factor in factors.items():
        causes[CAUSES.index(TERMS[name].cause)] += np.asarray(seconds[name]) * np.asarray(factor)
    return causes.T


def busy_time(causes: np.ndarray) -> np.ndarray:
    """Combine all causes except the launch by their p-norm, a soft maximum."""
    return np.asarray((causes[..., 1:] ** SHARPNESS).sum(axis=-1) ** (1 / SHARPNESS))


def total_time(causes: np.ndarray) -> np.ndarray:
    """Add the launch to the overlapped time of the other causes."""
    return causes[..., 0] + busy_time(causes)


def shares_of(causes: np.ndarray) -> np.ndarray:
    """Return each cause's share of the total time. A row's shares add up to 1."""
    busy = busy_time(causes)[:, None]
    with np.errstate(invalid="ignore"):
        overlapped = np.nan_to_num(busy * (causes[:, 1:] / busy) ** SHARPNESS)
    return np.hstack([causes[:, :1], overlapped]) / total_time(causes)[:, None]
