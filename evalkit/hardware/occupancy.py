"""Occupancy: the resources of an NVIDIA SM by compute capability, and the blocks that fit."""

import numpy as np
import pandas as pd

from evalkit._support.frames import column

WARP = 32
_REGISTER_UNIT = 256  # a warp's registers are allocated in multiples of this
_MAX_THREADS_PER_BLOCK = 1024
_MAX_REGISTERS_PER_THREAD = 256
_MAX_REGISTERS_PER_BLOCK = 65536
_BYTES_PER_KIB = 1024

# Limits are those of CUDA 13.0's occupancy header. The counts of units are the least certain: the
# integer ones and most load/store ones are recalled. Latencies are from the configurations of
# PPT-GPU up to 7.5, and from RRZE's gpu-benches and Mark Dewing's measurements after that. A cell
# that no source gives repeats a close relative's.
_COLUMNS = (
    "warps",  # the most on one SM
    "blocks",
    "registers",
    "partitions",  # each has an equal share of the registers, and a warp lives in one
    "shared_kib",
    "shared_unit",  # bytes: a block's shared memory is allocated in multiples of this
    "reserved",  # bytes of shared memory that the driver takes for each block
    "load_store",  # units in one SM
    "int_add",
    "int_mad",
    "dram_latency",  # core cycles
)
_FACTS = pd.DataFrame.from_dict(
    {
        3.0: (64, 16, 65536, 4, 48, 256, 0, 32, 160, 32, 331),
        3.2: (64, 16, 65536, 4, 48, 256, 0, 32, 160, 32, 331),
        3.5: (64, 16, 65536, 4, 48, 256, 0, 32, 160, 32, 331),
        3.7: (64, 16, 131072, 4, 112, 256, 0, 32, 160, 32, 331),
        5.0: (64, 32, 65536, 4, 64, 256, 0, 32, 128, 43, 379),
        5.2: (64, 32, 65536, 4, 96, 256, 0, 32, 128, 43, 379),
        5.3: (64, 32, 65536, 4, 64, 256, 0, 32, 128, 43, 379),
        6.0: (64, 32, 65536, 2, 64, 256, 0, 16, 64, 21, 482),
        6.1: (64, 32, 65536, 4, 96, 256, 0, 32, 128, 43, 482),
        6.2: (64, 32, 65536, 4, 64, 256, 0, 32, 128, 43, 482),
        7.0: (64, 32, 65536, 4, 96, 256, 0, 32, 64, 64, 362),
        7.2: (64, 32, 65536, 4, 96, 256, 0, 32, 64, 64, 362),
        7.5: (32, 16, 65536, 4, 64, 256, 0, 16, 64, 64, 424),
        8.0: (64, 32, 65536, 4, 164, 128, 1024, 32, 64, 64, 544),
        8.6: (48, 16, 65536, 4, 100, 128, 1024, 16, 64, 64, 547),
        8.7: (48, 16, 65536, 4, 164, 128, 1024, 16, 64, 64, 547),
        8.9: (48, 24, 65536, 4, 100, 128, 1024, 16, 64, 64, 623),
        9.0: (64, 32, 65536, 4, 228, 128, 1024, 32, 64, 64, 680),
        10.0: (64, 32, 65536, 4, 228, 128, 1024, 32, 64, 64, 860),
        10.3: (64, 32, 65536, 4, 228, 128, 1024, 32, 64, 64, 860),
        11.0: (48, 24, 65536, 4, 228, 128, 1024, 16, 64, 64, 860),
        12.0: (48, 24, 65536, 4, 100, 128, 1024, 16, 64, 64, 936),
        12.1: (48, 24, 65536, 4, 100, 128, 1024, 16, 64, 64, 936),
    },
    orient="index",
    columns=_COLUMNS,
    dtype=float,
)


def facts(work: pd.DataFrame) -> pd.DataFrame:
    """Return the limits, units and latency of each row's SM. An unknown capability gives NaN."""
    capability = column(work, "compute_capability").astype(float).round(1)
    return _FACTS.reindex(capability).set_axis(work.index)


def warps_per_block(work: pd.DataFrame) -> pd.Series:
    """The warps in each row's block, counting a partly filled one."""
    return np.ceil(column(work, "threads_per_block") / WARP)


def block_limits(work: pd.DataFrame) -> pd.DataFrame:
    """How many blocks each resource of an SM allows. A demand of zero, or none, sets no limit."""
    sm = facts(work)
    warps = warps_per_block(work)
    registers_per_thread = column(work, "registers_per_thread").fillna(0)
    registers_per_warp = _round_up(WARP * registers_per_thread, _REGISTER_UNIT)
    warps_per_partition = np.floor(sm["registers"] / sm["partitions"] / registers_per_warp)
    shared_bytes = column(work, "shared_bytes_per_block").fillna(0) + sm["reserved"]

    by_warps = sm["warps"] / warps
    by_registers = sm["partitions"] * warps_per_partition / warps
    # A launch is checked as if its warps filled every partition equally.
    registers_per_block = registers_per_warp * _round_up(warps, sm["partitions"])
    too_many_registers = (registers_per_thread > _MAX_REGISTERS_PER_THREAD) | (
        registers_per_block > _MAX_REGISTERS_PER_BLOCK
    )
    limits = {
        "blocks": sm["blocks"],
        "warps": by_warps.mask(warps * WARP > _MAX_THREADS_PER_BLOCK, 0),
        "registers": by_registers.mask(too_many_registers, 0),
        "shared": _BYTES_PER_KIB * sm["shared_kib"] / _round_up(shared_bytes, sm["shared_unit"]),
    }
    return np.floor(pd.DataFrame(limits))


def resident_blocks(work: pd.DataFrame) -> pd.Series:
    """Return the number of blocks that fit on one SM at once.

    It is missing for a block that does not fit at all, and where the block's size or the compute
    capability is unknown.
    """
    blocks = block_limits(work).min(axis=1, skipna=False)
    return blocks.where(blocks > 0)


def _round_up(values: pd.Series, unit: "pd.Series | int") -> pd.Series:
    return np.ceil(values / unit) * unit
