"""The columns that evalkit knows, the target among them, and the role of every column.

A role says when a model may see a column: ``static`` always, ``counter`` as the protocol allows,
and ``timing`` never. Roles are fixed before any split. Counts are totals for one launch.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from evalkit._support import formatting
from evalkit._support.errors import InputError, unknown
from evalkit.hardware.precisions import RATINGS
from evalkit.hardware.source_counts import SOURCE_COUNTS
from evalkit.operators.shapes import DIMENSIONS
from evalkit.spec.schema import DataSpec, Role


@dataclass(frozen=True)
class Target:
    """The quantity that models predict. The names of the result columns follow from its unit.

    Attributes
    ----------
    column
        Its column in the measurements.
    label
        What to call it in a sentence or on an axis.
    unit
        The symbol of its unit. It is empty for a column of the user's own.
    unit_name
        The unit in words, which names the column of amounts in ``causes.parquet``.
    """

    column: str
    label: str
    unit: str = ""
    unit_name: str = "amount"

    @property
    def is_time(self) -> bool:
        return self.column == "time_s"

    def named(self, stem: str) -> str:
        """Return the name of a result column in this unit, such as ``rmse_s`` for ``rmse``."""
        return f"{stem}_{self.unit.lower()}" if self.unit else stem

    @property
    def measured(self) -> str:
        return self.named("measured")

    @property
    def predicted(self) -> str:
        return self.named("predicted")

    def text(self, value: float) -> str:
        """Format a value with its unit, such as ``344 µs`` or ``1.20 kJ``. NaN gives no text."""
        if self.is_time:
            return formatting.seconds(value)
        if not self.unit or not 0 < abs(value) < math.inf:
            return formatting.figures(value)
        rounded = abs(float(f"{value:.3g}"))
        prefix = next((prefix for prefix, size in _PREFIXES.items() if rounded >= size), "n")
        return f"{formatting.figures(value / _PREFIXES[prefix])} {prefix}{self.unit}"


_PREFIXES = {"M": 1e6, "k": 1e3, "": 1.0, "m": 1e-3, "µ": 1e-6, "n": 1e-9}

TARGET = Target("time_s", "time", "s", "seconds")  # of a spec that names none
POWER = Target("power_w", "power", "W", "watts")
ENERGY = Target("energy_j", "energy", "J", "joules")
# Any two of these give the third, so a model that predicts one may see none of them.
OUTCOMES = {outcome.column: outcome for outcome in (TARGET, POWER, ENERGY)}


def target_named(name: str | None) -> Target:
    """Return the target that a spec's ``target`` names: an outcome, or any other column."""
    if name is None:
        return TARGET
    return OUTCOMES.get(name) or Target(name, label=name)


# A workload is a kernel with its inputs and launch. A row is one workload on one GPU.
KEY = ("kernel", "config", "gpu")
WORKLOAD = ("kernel", "config")

# Static columns that describe the work.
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
    # Dimensions such as ``n`` are static only in a table that has this column.
    "operator",
)

# What a user can set on the GPU before a run. `clock_mhz` is a GPU specification as well.
SETTINGS = ("power_limit_w", "memory_clock_mhz", "clock_mhz")

# Static columns that say how the row was measured.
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

# A row may also give ratings, such as ``fp16_tflops``. They set its peaks, and are not kept.
SPECIFICATIONS = (*GPU, *RATINGS)

# Measured by a profiler, with no time in them.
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

# The time, what is computed from it, and the run's other outcomes. No model sees these.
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
    "power_w",
    "energy_j",
    "loaded_clock_mhz",  # the clock that the card chose under load, as opposed to one that was set
)

# Fractions from 0 to 1.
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

# Read as text, even where they look like numbers.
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

# The counter that fills in for each static count where a row lacks it.
STAND_INS = {"flops": "counted_flops", "bytes": "counted_bytes"}

_BY_ROLE: dict[Role, tuple[str, ...]] = {
    "static": (*KEY, *WORK, *SOURCE_COUNTS, *BOOKKEEPING, *SPECIFICATIONS, *SETTINGS),
    "counter": COUNTERS,
    "timing": TIMINGS,
}
KNOWN_ROLES: dict[str, Role] = {name: role for role, names in _BY_ROLE.items() for name in names}


_STRICTNESS = {"static": 0, "counter": 1, "timing": 2}
_NOT_FROM_TIME = ("power_w", "energy_j", "loaded_clock_mhz")


def why_hidden(name: str, role: Role, target: Target = TARGET) -> str:
    """Complete the sentence "This column is ..." for a ``counter`` or a ``timing`` column."""
    if role == "counter":
        return "measured by running the kernel"
    if target.is_time and name not in _NOT_FROM_TIME:
        return "the measured time in disguise"
    return "an outcome of the run"


def assign_roles(
    columns: Iterable[str], source_roles: dict[str, Role], spec: DataSpec
) -> dict[str, Role]:
    """Return the role of each column that has one: built in, from the source, or from the spec.

    A spec may make a role stricter, such as ``counter`` for ``static``, but never looser.
    """
    present = list(columns)
    known = KNOWN_ROLES | shape_roles(present) | source_roles
    roles = {name: known[name] for name in [*present, *GPU] if name in known}
    for name, role in spec.roles.items():
        if name in spec.derive:
            continue  # `derived_roles` decides it, from its inputs
        if name not in present:
            raise InputError(unknown("column", name, present), ("roles", name))
        if name in GPU and role == "timing":
            continue  # the column is dropped, and the catalogue's value serves
        if name in (*KEY, *GPU) and role != "static":
            raise InputError(
                f"`{name}` identifies the workload or the GPU, so it is always static.",
                ("roles", name),
            )
        if _is_stricter(known.get(name, "static"), role):
            raise InputError(
                f"`{name}` cannot be {role}: it is {why_hidden(name, known[name])}. "
                "Remove it from `roles`.",
                ("roles", name),
            )
        roles[name] = role
    for name in spec.trust:
        if name not in present and name not in spec.derive:
            raise InputError(unknown("column", name, present), ("trust",))
    return roles | _inherited_roles(roles, known | spec.roles, spec)


def shape_roles(columns: Iterable[str]) -> dict[str, Role]:
    """Return ``static`` for each operator dimension, if the table has an ``operator`` column."""
    present = set(columns)
    if "operator" not in present:
        return {}
    return {name: "static" for name in DIMENSIONS if name in present}


def strictest(roles: Iterable[Role]) -> Role:
    """Return the strictest of these roles, which a column computed from such columns takes."""
    return max(roles, key=_STRICTNESS.__getitem__)


def _is_stricter(role: Role, than: Role) -> bool:
    return _STRICTNESS[role] > _STRICTNESS[than]


def _inherited_roles(
    roles: dict[str, Role], title_roles: dict[str, Role], spec: DataSpec
) -> dict[str, Role]:
    """Pass a role on to a column that the spec's ``columns`` renames from a stricter one.

    So a counter cannot become static by being given a static column's name.
    """
    inherited: dict[str, Role] = {}
    for name, origin in spec.columns.items():
        for source in origin.source:
            role = title_roles.get(source, "static")
            if name not in roles or not _is_stricter(role, roles[name]):
                continue
            if role == "timing" or name in (*KEY, *GPU):
                raise InputError(
                    f"`{name}` cannot come from `{source}`, which is {why_hidden(source, role)}. "
                    "Use another column.",
                    ("columns", name),
                )
            inherited[name] = role
    return inherited
