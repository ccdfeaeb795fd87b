"""The columns that evalkit knows, each with its one name, role and unit.

Shares and rates of hits run from 0 to 1. Counts are totals for one launch.
"""

from evalkit.hardware.precisions import RATINGS
from evalkit.hardware.source_counts import SOURCE_COUNTS
from evalkit.spec.data import Role

KEY = ("kernel", "config", "gpu")
WORKLOAD = ("kernel", "config")

WORK = (
    "flops",
    "bytes",
    "precision",
    "problem_size",
    "threads_per_block",
    "blocks",
    "threads",
    "grid_x",
    "grid_y",
    "grid_z",
    "block_x",
    "block_y",
    "block_z",
    "registers_per_thread",
    "shared_bytes_per_block",
    # Its dimensions are static only beside it, since a plain table's ``n`` could be anything.
    "operator",
)

# What a user can set on the GPU before a run. `clock_mhz` is a GPU specification as well.
SETTINGS = ("power_limit_w", "memory_clock_mhz", "clock_mhz")

# About how the row was measured, not about the work.
BOOKKEEPING = (
    "launches",
    "tool",
    "source_hash",
    "launched_by",  # the framework's operator, in a trace
    "communication",  # 1 for a collective, whose time is the network's
    "in_step",  # 1 if it was queued behind other kernels, and so paid for no launch
)

# An imported kernel's name as the profiler gave it. It is for people to read, and is not loaded.
FULL_NAME = "full_name"

# Joined from the catalogue. ``peak_flops`` is for the row's precision, and every peak is at the
# row's clock.
GPU = (
    "vendor",
    "architecture",
    "year",
    "compute_capability",
    "sm_count",
    "fp32_lanes_per_sm",
    "cores",
    "clock_mhz",
    "bandwidth_gb_s",
    "bandwidth_bytes_s",
    "l2_mib",
    "tdp_w",
    "peak_flops",
    "peak_fp32_flops",
    "peak_fp64_flops",
)

# A row may give ratings too. They go into the peaks, and are not kept.
SPECIFICATIONS = (*GPU, *RATINGS)

COUNTERS = (
    "counted_flops",  # of every precision; a fused multiply-add is two
    "counted_bytes",  # to and from DRAM
    "flops_fp16",
    "flops_fp32",
    "flops_fp64",
    "flops_special",
    "flops_tensor",
    # Instructions, counted once for each warp
    "warp_instructions",
    "issued_instructions",
    "tensor_instructions",
    # Instructions, counted once for each thread
    "thread_instructions",
    "fp16_instructions",
    "fp32_instructions",
    "fp64_instructions",
    "fp32_add_instructions",
    "fp32_mul_instructions",
    "fp32_fma_instructions",
    "fp64_add_instructions",
    "fp64_mul_instructions",
    "fp64_fma_instructions",
    "integer_instructions",
    "control_instructions",
    "load_store_instructions",
    "misc_instructions",
    # A request is one warp's instruction. The size of a transaction depends on the architecture.
    "global_load_requests",
    "global_store_requests",
    "global_load_transactions",
    "global_store_transactions",
    "shared_load_requests",
    "shared_store_requests",
    "shared_load_transactions",
    "shared_store_transactions",
    "l1_bytes",
    "l2_bytes",
    "l2_read_bytes",
    "l2_write_bytes",
    "dram_read_bytes",
    "dram_write_bytes",
    "l1_hit_rate",
    "l2_hit_rate",
    "global_load_efficiency",
    "global_store_efficiency",
    "warp_efficiency",
    "achieved_occupancy",
)

TIMINGS = (
    "time_s",
    "total_time_s",
    "elapsed_cycles",
    "active_cycles",
    "ipc",
    "throughput_flops_s",
    "dram_throughput_bytes_s",
    "dram_read_throughput_bytes_s",
    "dram_write_throughput_bytes_s",
    "dram_utilization",
    "sm_utilization",
    "tensor_utilization",
    "flop_efficiency",
    "time_noise",
)

SHARES = (
    "l1_hit_rate",
    "l2_hit_rate",
    "global_load_efficiency",
    "global_store_efficiency",
    "warp_efficiency",
    "achieved_occupancy",
    "dram_utilization",
    "sm_utilization",
    "tensor_utilization",
    "flop_efficiency",
)

TEXT = (
    *KEY,
    "operator",
    "precision",
    "tool",
    "source_hash",
    "launched_by",
    "vendor",
    "architecture",
)

STAND_INS = {"flops": "counted_flops", "bytes": "counted_bytes"}

_BY_ROLE: dict[Role, tuple[str, ...]] = {
    "static": (*KEY, *WORK, *SOURCE_COUNTS, *BOOKKEEPING, *SPECIFICATIONS, *SETTINGS),
    "counter": COUNTERS,
    "timing": TIMINGS,
}
KNOWN_ROLES: dict[str, Role] = {name: role for role, names in _BY_ROLE.items() for name in names}
