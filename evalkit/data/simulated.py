"""A small simulated table with launches and counters, for checking models. Nothing is measured."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.specifications import with_specifications
from evalkit.data.table import Measurements, config_from, in_key_order
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.hardware.occupancy import WARP
from evalkit.hardware.peaks import FLOPS_PER_FMA, HZ_PER_MHZ
from evalkit.hardware.roofline import roofline_time

_Columns: TypeAlias = dict[str, pd.Series | np.ndarray | float | str]
_Noisy: TypeAlias = Callable[[pd.Series | float], pd.Series | np.ndarray]


class _Kernel(NamedTuple):
    """What each thread does, besides one addition, one multiplication and one global store."""

    fmas: float
    global_loads: float
    shared_loads: float
    transactions_per_load: float


# Every figure below is invented.
_KERNELS = {
    "stream": _Kernel(fmas=1, global_loads=2, shared_loads=0, transactions_per_load=1),
    "strided": _Kernel(fmas=2, global_loads=4, shared_loads=0, transactions_per_load=8),
    "tiled": _Kernel(fmas=256, global_loads=16, shared_loads=64, transactions_per_load=2),
    "dense": _Kernel(fmas=1024, global_loads=4, shared_loads=8, transactions_per_load=1),
}
_GPUS = ("Tesla K20", "Tesla K40", "GTX 980", "GTX Titan X", "T4")

_FEWEST_THREADS = 2.0**14
_DOUBLINGS_OF_SIZE = 10
_SMALL_BLOCK = 128.0  # every other size has blocks of twice this
_FLOAT_BYTES = 4
_PLAIN_FLOPS = 2  # the addition and the multiplication
_INTEGER_INSTRUCTIONS = 12
_CONTROL_INSTRUCTIONS = 2
_MISC_INSTRUCTIONS = 1
_SHARED_STORES_PER_LOAD = 0.25
_SHARED_BYTES_PER_LOAD = 64
_ISSUES_PER_INSTRUCTION = 1.2
_L2_READS_PER_DRAM_READ = 1.5
_LAUNCH_S = 4e-6

# In natural logs. A slowdown is a kernel's time on a GPU divided by its roofline time.
_COUNTER_NOISE = 0.03
_TIME_NOISE = 0.05
_MEAN_SLOWDOWN = 0.5
_SLOWDOWN_SPREAD = 0.15


def simulated_measurements(seed: int = 0, sizes: int = 8) -> Measurements:
    """Simulate four kernels on five GPUs of three architectures.

    Each time is a launch overhead plus a multiple of the roofline time, with noise.
    """
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(product(_KERNELS, range(sizes), _GPUS), columns=["kernel", "size", "gpu"])
    size = rows.pop("size")
    per_thread = pd.DataFrame([_KERNELS[name] for name in rows["kernel"]], dtype=float)
    threads = _FEWEST_THREADS * np.round(2 ** (size * _DOUBLINGS_OF_SIZE / sizes))

    def noisy(values: pd.Series | float, spread: float = _COUNTER_NOISE) -> pd.Series | np.ndarray:
        return values * np.exp(random.normal(0, spread, len(rows)))

    traffic = _traffic(per_thread, threads, noisy)
    rows = rows.assign(
        **_launch(per_thread, threads, block=_SMALL_BLOCK * (1 + size % 2)),
        **_instructions(per_thread, threads, noisy),
        **_requests(per_thread, warps=threads / WARP),
        **traffic,
        **_rates(per_thread, noisy),
    )
    rows, _ = with_specifications(rows, built_in_catalogue())

    pairs = rows.groupby(["kernel", "gpu"])
    slowdowns = np.exp(random.normal(_MEAN_SLOWDOWN, _SLOWDOWN_SPREAD, pairs.ngroups))
    busy_s = slowdowns[pairs.ngroup()] * roofline_time(rows.drop(columns="bytes"))
    time_s = noisy(_LAUNCH_S + busy_s, _TIME_NOISE)
    rows = rows.assign(
        config=config_from(rows, ["problem_size", "threads_per_block"]),
        time_s=time_s,
        elapsed_cycles=time_s * rows["clock_mhz"] * HZ_PER_MHZ,
        dram_throughput_bytes_s=rows["counted_bytes"] / time_s,
    )
    return Measurements(in_key_order(rows), {name: KNOWN_ROLES[name] for name in rows})


def _flops(per_thread: pd.DataFrame, threads: pd.Series) -> pd.Series:
    return threads * (FLOPS_PER_FMA * per_thread["fmas"] + _PLAIN_FLOPS)


def _launch(per_thread: pd.DataFrame, threads: pd.Series, block: pd.Series) -> _Columns:
    return {
        "problem_size": threads,
        "precision": "fp32",
        "flops": _flops(per_thread, threads),
        "bytes": _FLOAT_BYTES * threads * (per_thread["global_loads"] + 1),
        "threads_per_block": block,
        "blocks": threads / block,
        "threads": threads,
        "registers_per_thread": 32.0,
        "shared_bytes_per_block": _SHARED_BYTES_PER_LOAD * per_thread["shared_loads"],
    }


def _instructions(per_thread: pd.DataFrame, threads: pd.Series, noisy: _Noisy) -> _Columns:
    fp32 = threads * (per_thread["fmas"] + _PLAIN_FLOPS)
    shared_accesses = per_thread["shared_loads"] * (1 + _SHARED_STORES_PER_LOAD)
    load_store = threads * (per_thread["global_loads"] + 1 + shared_accesses)
    other = threads * (_INTEGER_INSTRUCTIONS + _CONTROL_INSTRUCTIONS + _MISC_INSTRUCTIONS)
    total = fp32 + other + load_store
    return {
        "counted_flops": _flops(per_thread, threads),
        "flops_fp32": _flops(per_thread, threads),
        "flops_fp64": 0.0,
        "flops_special": 0.0,
        "fp64_instructions": 0.0,
        "fp64_add_instructions": 0.0,
        "fp64_mul_instructions": 0.0,
        "fp64_fma_instructions": 0.0,
        "fp32_add_instructions": threads,
        "fp32_mul_instructions": threads,
        "misc_instructions": _MISC_INSTRUCTIONS * threads,
        "fp32_fma_instructions": threads * per_thread["fmas"],
        "fp32_instructions": fp32,
        "integer_instructions": _INTEGER_INSTRUCTIONS * threads,
        "control_instructions": _CONTROL_INSTRUCTIONS * threads,
        "load_store_instructions": load_store,
        "thread_instructions": total,
        "warp_instructions": total / WARP,
        "issued_instructions": noisy(_ISSUES_PER_INSTRUCTION * total / WARP),
    }


def _requests(per_thread: pd.DataFrame, warps: pd.Series) -> _Columns:
    global_loads = warps * per_thread["global_loads"]
    shared_loads = warps * per_thread["shared_loads"]
    shared_stores = shared_loads * _SHARED_STORES_PER_LOAD
    return {
        "global_load_requests": global_loads,
        "global_store_requests": warps,
        "global_load_transactions": global_loads * per_thread["transactions_per_load"],
        "global_store_transactions": warps,
        "shared_load_requests": shared_loads,
        "shared_load_transactions": shared_loads,
        "shared_store_requests": shared_stores,
        "shared_store_transactions": shared_stores,
    }


def _traffic(per_thread: pd.DataFrame, threads: pd.Series, noisy: _Noisy) -> _Columns:
    wasted = np.sqrt(
        per_thread["transactions_per_load"]
    )  # the cache catches part of a strided load
    read = noisy(_FLOAT_BYTES * threads * per_thread["global_loads"] * wasted)
    written = noisy(_FLOAT_BYTES * threads)
    return {
        "dram_read_bytes": read,
        "dram_write_bytes": written,
        "counted_bytes": read + written,
        "l2_read_bytes": _L2_READS_PER_DRAM_READ * read,
        "l2_write_bytes": written,
        "l2_bytes": _L2_READS_PER_DRAM_READ * read + written,
    }


def _rates(per_thread: pd.DataFrame, noisy: _Noisy) -> _Columns:
    return {
        "l1_hit_rate": noisy(0.1),
        "l2_hit_rate": noisy(1 / 3),
        "global_load_efficiency": 1 / per_thread["transactions_per_load"],
        "global_store_efficiency": 1.0,
        "warp_efficiency": 1.0,
        "achieved_occupancy": noisy(0.8),
    }
