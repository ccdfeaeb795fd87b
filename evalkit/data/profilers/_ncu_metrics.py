"""Nsight Compute's metrics: their spellings, and the formulas that turn them into columns."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from evalkit.data.profilers._counters import SECTOR_BYTES, Amount, Counters, Source
from evalkit.data.readers.quantities import parse_unit
from evalkit.data.readers.titles import title_key

DURATION = "gpu__time_duration.sum"
CYCLES = ("sm__cycles_elapsed.avg", "sm__cycles_elapsed.max", "gpc__cycles_elapsed.max")
CLOCKS = ("sm__cycles_elapsed.avg.per_second", "gpc__cycles_elapsed.avg.per_second")
SHARED_MEMORY = ("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic")
GPU_NAME = "device__attribute_display_name"
DRAM_BYTES_PER_CYCLE = "dram__bytes.sum.peak_sustained"
DRAM_CLOCK = "dram__cycles_elapsed.avg.per_second"
PER_CYCLE = ".per_cycle_elapsed"
PEAK = ".peak_sustained"

_WARP_THREADS = 32
_MHZ_PER_HZ = 1e-6
_OF_ELAPSED = "avg.pct_of_peak_sustained_elapsed"
_OF_ACTIVE = "avg.pct_of_peak_sustained_active"

# The FLOPs of one instruction, as NVIDIA's roofline counts them. An fp16 instruction works on two
# values, and so do Blackwell's paired fp32 ones.
_FP16 = {"hadd": 2, "hmul": 2, "hfma": 4}
_FP32 = {"fadd": 1, "fmul": 1, "ffma": 2}
_FP32_PAIRED = {"fadd2": 2, "fmul2": 2, "ffma2": 4}
_FP64 = {"dadd": 1, "dmul": 1, "dfma": 2}

# A tensor metric names the type of its inputs, and may be narrowed to one instruction, one type of
# result, or sparse or dense work: sm__ops_path_tensor_op_hgmma_src_bf16_dst_fp32_sparsity_off.
_TENSOR_METRIC = re.compile(
    r"sm__ops_path_tensor(?:_op_(?P<instruction>[a-z0-9_]+?))?"
    r"_src_(?P<inputs>[a-z0-9_]+?)(?:_dst_(?P<result>[a-z0-9]+))?"
    r"(?:_sparsity_(?P<sparsity>on|off))?"
    r"\.sum(?P<suffix>\.per_cycle_elapsed|\.peak_sustained)?"
)
# Blackwell has one counter for the instruction that takes fp4, fp6 or fp8, all at the fp8 rate.
# Work at the fp4 rate is another instruction's, with a counter of its own.
_PRECISION_OF = {"fp4_fp6_fp8": "fp8", "fp6": "fp8", "fp64": "fp64_matrix"}


def executed(instruction: str) -> str:
    """Name the metric that counts an instruction once for each thread."""
    return f"sm__sass_thread_inst_executed_op_{instruction}_pred_on.sum"


def _flops(weights: dict[str, int]) -> dict[str, float]:
    return {executed(instruction): flops for instruction, flops in weights.items()}


def _dram(way: str) -> list[Source]:
    sectors = {f"dram__sectors_{way}.sum": SECTOR_BYTES}
    return [f"dram__bytes_{way}.sum", f"dram__bytes_op_{way}.sum", sectors]


def _dram_throughput(way: str) -> list[Source]:
    return [f"dram__bytes_{way}.sum.per_second", f"dram__bytes_op_{way}.sum.per_second"]


def _l2(way: str) -> list[Source]:
    plain = {f"lts__t_sectors_op_{way}.sum": SECTOR_BYTES}
    atomic = {f"lts__t_sectors_op_{kind}.sum": SECTOR_BYTES for kind in ("atom", "red")}
    return [plain | atomic, plain]


def _accesses(word: str, op: str) -> dict[str, list[Source]]:
    return {
        f"global_{word}_requests": [
            f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum",
            f"sm__inst_executed_op_global_{op}.sum",
            f"sm__sass_inst_executed_op_global_{op}.sum",
        ],
        f"global_{word}_transactions": [f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum"],
        f"global_{word}_efficiency": [
            f"smsp__sass_average_data_bytes_per_sector_mem_global_op_{op}.pct"
        ],
        f"shared_{word}_requests": [
            f"sm__inst_executed_op_shared_{op}.sum",
            f"sm__sass_inst_executed_op_shared_{op}.sum",
            f"sass__inst_executed_shared_{word}s",
        ],
        f"shared_{word}_transactions": [f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum"],
    }


PAIRED_FLOPS = _flops(_FP32_PAIRED)
COUNTERS = Counters(
    {
        "time_s": [DURATION, "gpu__time_duration.avg"],
        "clock_mhz": [{clock: _MHZ_PER_HZ} for clock in CLOCKS],
        "flops_fp16": [_flops(_FP16)],
        "flops_fp32": [_flops(_FP32) | PAIRED_FLOPS, _flops(_FP32)],
        "flops_fp64": [_flops(_FP64)],
        "warp_instructions": ["sm__inst_executed.sum", "inst_executed"],
        "issued_instructions": ["sm__inst_issued.sum"],
        "tensor_instructions": [
            "sm__inst_executed_pipe_tensor.sum",
            "sm__inst_executed_pipe_tensor_op_hmma.sum",
        ],
        "thread_instructions": ["sm__thread_inst_executed.sum", "thread_inst_executed"],
        "fp16_instructions": [executed("fp16")],
        "fp32_instructions": [executed("fp32")],
        "fp64_instructions": [executed("fp64")],
        "fp32_add_instructions": [executed("fadd")],
        "fp32_mul_instructions": [executed("fmul")],
        "fp32_fma_instructions": [executed("ffma")],
        "fp64_add_instructions": [executed("dadd")],
        "fp64_mul_instructions": [executed("dmul")],
        "fp64_fma_instructions": [executed("dfma")],
        "integer_instructions": [executed("integer")],
        "control_instructions": [executed("control")],
        "misc_instructions": [executed("misc")],
        "load_store_instructions": [executed("memory")],
        **_accesses("load", "ld"),
        **_accesses("store", "st"),
        "l1_bytes": ["l1tex__t_bytes.sum"],
        "l2_bytes": ["lts__t_bytes.sum", {"lts__t_sectors.sum": SECTOR_BYTES}],
        "l2_read_bytes": _l2("read"),
        "l2_write_bytes": _l2("write"),
        "counted_bytes": ["dram__bytes.sum"],
        "dram_read_bytes": _dram("read"),
        "dram_write_bytes": _dram("write"),
        "l1_hit_rate": ["l1tex__t_sector_hit_rate.pct"],
        "l2_hit_rate": ["lts__t_sector_hit_rate.pct"],
        "warp_efficiency": [
            {"smsp__thread_inst_executed_per_inst_executed.ratio": 1 / _WARP_THREADS}
        ],
        "achieved_occupancy": [f"sm__warps_active.{_OF_ACTIVE}"],
        "elapsed_cycles": ["sm__cycles_elapsed.sum"],
        "active_cycles": ["sm__cycles_active.sum"],
        "ipc": ["sm__inst_executed.avg.per_cycle_active"],
        "dram_throughput_bytes_s": ["dram__bytes.sum.per_second"],
        "dram_read_throughput_bytes_s": _dram_throughput("read"),
        "dram_write_throughput_bytes_s": _dram_throughput("write"),
        "dram_utilization": [
            f"dram__throughput.{_OF_ELAPSED}",
            f"gpu__dram_throughput.{_OF_ELAPSED}",
        ],
        "sm_utilization": [f"sm__throughput.{_OF_ELAPSED}"],
        "tensor_utilization": [
            f"sm__pipe_tensor_cycles_active.{_OF_ACTIVE}",
            f"sm__pipe_tensor_cycles_active.{_OF_ELAPSED}",
            f"sm__pipe_tensor_op_hmma_cycles_active.{_OF_ACTIVE}",
            f"sm__pipe_tensor_op_hmma_cycles_active.{_OF_ELAPSED}",
        ],
    }
)

_ATTRIBUTES = (
    "multiprocessor_count",
    "clock_rate",
    "memory_clock_rate",
    "global_memory_bus_width",
    "l2_cache_size",
    "total_memory",
    "compute_capability_major",
    "compute_capability_minor",
)
_WANTED = {
    *COUNTERS.metrics,
    *(metric + PER_CYCLE for metric in _flops(_FP16 | _FP32 | _FP32_PAIRED | _FP64)),
    *(executed(instruction) + PEAK for instruction in ("ffma", "dfma")),
    *(f"device__attribute_{name}" for name in _ATTRIBUTES),
    *(f"launch__{what}_size" for what in ("grid", "block")),
    *(f"launch__{what}_dim_{side}" for what in ("grid", "block") for side in "xyz"),
    *SHARED_MEMORY,
    *CYCLES,
    "launch__registers_per_thread",
    "launch__sm_count",
    GPU_NAME,
    DRAM_BYTES_PER_CYCLE,
    DRAM_CLOCK,
}

# Sections show labels instead of metric names. If two metrics share a label, the unit decides.
_LABELS = {
    "duration": DURATION,
    "smfrequency": CLOCKS[0],
    "elapsedcycles": "gpc__cycles_elapsed.max",
    "totalsmelapsedcycles": "sm__cycles_elapsed.sum",
    "memorythroughput bytes/time": "dram__bytes.sum.per_second",
    "dramthroughput share": f"dram__throughput.{_OF_ELAPSED}",
    "solfb": f"dram__throughput.{_OF_ELAPSED}",
    "soldram": f"dram__throughput.{_OF_ELAPSED}",
    "computesmthroughput": f"sm__throughput.{_OF_ELAPSED}",
    "computethroughput": f"sm__throughput.{_OF_ELAPSED}",
    "sm": f"sm__throughput.{_OF_ELAPSED}",
    "executedipcactive": "sm__inst_executed.avg.per_cycle_active",
    "l1texhitrate": "l1tex__t_sector_hit_rate.pct",
    "l1hitrate": "l1tex__t_sector_hit_rate.pct",
    "l2hitrate": "lts__t_sector_hit_rate.pct",
    "avgactivethreadsperwarp": "smsp__thread_inst_executed_per_inst_executed.ratio",
    "executedinstructions": "sm__inst_executed.sum",
    "issuedinstructions": "sm__inst_issued.sum",
    "achievedoccupancy": f"sm__warps_active.{_OF_ACTIVE}",
    "blocksize": "launch__block_size",
    "gridsize": "launch__grid_size",
    "registersperthread": "launch__registers_per_thread",
    "staticsharedmemoryperblock": SHARED_MEMORY[0],
    "dynamicsharedmemoryperblock": SHARED_MEMORY[1],
    "sms": "launch__sm_count",
}


def _has_equal_smsp_metric(name: str) -> bool:
    """Return whether an ``sm__`` metric equals its ``smsp__`` twin, which is per sub-partition.

    That holds for sums of counts, and for means of cycles.
    """
    if not name.startswith("sm__") or "per_cycle_active" in name:
        return False
    return (".sum" in name) != ("__cycles_" in name)


_SPELLINGS = {
    title_key(name.replace("sm__", "smsp__")): name
    for name in filter(_has_equal_smsp_metric, _WANTED)
}
_SPELLINGS |= {title_key(name): name for name in _WANTED}


@lru_cache(8192)
def metric_of(title: str, unit: str) -> str | None:
    """Return the standard name of the metric with this title or label, or None if it is unused."""
    if named := re.search(r"[a-z0-9]+__[\w.]+", title.lower()):
        title = named[0]
        by_sm = title.replace("smsp__", "sm__")
        if _TENSOR_METRIC.fullmatch(by_sm):
            return by_sm
    key = title_key(title)
    scale = parse_unit(unit)
    with_unit = f"{key} {scale.kind}" if scale else key
    return _SPELLINGS.get(key) or _LABELS.get(key) or _LABELS.get(with_unit)


class _TensorCounter(NamedTuple):
    """The work that one tensor metric counts. A field that is None covers every kind."""

    inputs: str
    instruction: str | None
    result: str | None
    sparsity: str | None

    def includes(self, other: "_TensorCounter") -> bool:
        pairs = zip(self, other, strict=True)
        return self != other and all(own in (None, theirs) for own, theirs in pairs)


def tensor_flops(metrics: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Add up the tensor operations at each precision, counting overlapping metrics once."""
    counts = _tensor_counters(metrics, suffix=None)
    by_inputs: dict[str, Any] = defaultdict(float)
    for counter in _disjoint(tuple(counts)):
        by_inputs[counter.inputs] += counts[counter]

    flops: dict[str, Any] = defaultdict(float)
    for inputs, count in by_inputs.items():
        if "_" in inputs:  # it covers several types, and some may have their own counter too
            count -= sum(by_inputs.get(name, 0) for name in inputs.split("_") if name != "fp4")
        flops[_precision(inputs)] += np.maximum(count, 0)
    return flops


def tensor_peaks(metrics: Mapping[str, float]) -> dict[str, float]:
    """Return the GPU's peak dense tensor operations per cycle, at each precision."""
    peaks: dict[str, float] = {}
    for counter, peak in _tensor_counters(metrics, suffix=".peak_sustained").items():
        is_dense = counter.sparsity == "off" or counter.inputs == "fp64"
        # GeForce cards run twice as fast with fp16 results, which libraries seldom ask for.
        if is_dense and counter.result != "fp16":
            precision = _precision(counter.inputs)
            peaks[precision] = max(peak, peaks.get(precision, 0))
    return peaks


def _tensor_counters(
    metrics: Mapping[str, Amount], suffix: str | None
) -> dict[_TensorCounter, Amount]:
    counters = {}
    for name, value in metrics.items():
        found = _TENSOR_METRIC.fullmatch(name)
        if found and found["suffix"] == suffix:
            counters[_TensorCounter(*map(found.group, _TensorCounter._fields))] = value
    return counters


@lru_cache(64)
def _disjoint(counters: tuple[_TensorCounter, ...]) -> list[_TensorCounter]:
    """Select the broadest counters, which together cover all the work exactly once."""
    of_any_instruction = {counter.inputs for counter in counters if counter.instruction is None}
    usable = [
        counter
        for counter in counters
        if counter.instruction is None or counter.inputs not in of_any_instruction
    ]
    return [counter for counter in usable if not any(other.includes(counter) for other in usable)]


def _precision(inputs: str) -> str:
    return _PRECISION_OF.get(inputs, inputs.partition("_")[0])
