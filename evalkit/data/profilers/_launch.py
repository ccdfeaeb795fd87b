"""What a format's reader gives: launches, each with its GPU and its shape."""

from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from evalkit.hardware.precisions import GIGA, PRECISIONS

# A launch's values are columns of the table, apart from these.
ORDER = "launch order"  # where the file's own order may not be that of launching
IMPLIED_BANDWIDTH = "implied bandwidth"  # GB/s: a throughput over its share of the peak
MATRIX_FLOPS = {precision: f"matrix FLOPs in {precision}" for precision in PRECISIONS}
NOT_COLUMNS = frozenset({ORDER, IMPLIED_BANDWIDTH, *MATRIX_FLOPS.values()})

NS_PER_S = 1e9
US_PER_S = 1e6
MS_PER_S = 1e3
MIB = 2**20
GIB = 2**30

Labels = tuple[tuple[str, Any], ...]  # columns and their values, in a form that can be hashed


class ReportedGpu(NamedTuple):
    """What a file says of its GPU. Most fields are columns of the catalogue."""

    name: str | None = None
    vendor: str | None = None
    compute_capability: float | None = None
    sm_count: float | None = None
    clock_mhz: float | None = None
    bandwidth_gb_s: float | None = None
    l2_mib: float | None = None
    flops_per_cycle: Labels = ()  # the whole GPU's peak, by precision
    memory_gib: float | None = None


class LaunchShape(NamedTuple):
    """What is known of a launch before it runs.

    ``grid`` and ``block`` have three sides, or only their total, or nothing. ``labels`` tell one
    workload from another, and go into its ``config``. ``details`` follow from the kernel and the
    labels. Both become static columns.
    """

    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: float | None = None
    shared_bytes: float | None = None
    labels: Labels = ()
    details: Labels = ()

    @property
    def blocks(self) -> int | None:
        return prod(self.grid) if self.grid else None

    @property
    def threads_per_block(self) -> int | None:
        return prod(self.block) if self.block else None

    @property
    def totals(self) -> tuple[int | None, int | None]:
        return self.blocks, self.threads_per_block

    @property
    def config(self) -> str:
        """Such as ``m=64 grid=4x2 block=32``. It is empty where nothing is known."""
        parts = [
            f"{name}={value:.15g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.labels
        ]
        if self.grid:
            parts.append(f"grid={_without_unit_sides(self.grid)}")
        # A tuner's block has no grid, and is among its labels already.
        if self.block and (self.grid or not self.labels):
            parts.append(f"block={_without_unit_sides(self.block)}")
        return " ".join(parts)


class ProfiledLaunch(NamedTuple):
    """One launch. Where ``values`` has ``launches``, it is the mean of so many."""

    symbol: str
    gpu: ReportedGpu
    shape: LaunchShape
    values: dict[str, float]


class LaunchBatch(NamedTuple):
    """Many timed launches of one kernel with one shape."""

    symbol: str
    gpu: ReportedGpu
    shape: LaunchShape
    time_s: np.ndarray
    order: np.ndarray


Launches = Iterable[ProfiledLaunch | LaunchBatch]


def sides(values: Iterable[float | None]) -> tuple[int, ...]:
    """The sides of a grid or block, if every one is a count."""
    given = list(values)
    whole = tuple(int(side) for side in given if side is not None and 1 <= side < 2**63)
    return whole if len(whole) == len(given) else ()


def grid_in_blocks(threads: tuple[int, ...], block: tuple[int, ...]) -> tuple[int, ...]:
    """The blocks of a grid that is counted in threads, as AMD's are."""
    if len(threads) != len(block):
        return ()
    return tuple((count + size - 1) // size for count, size in zip(threads, block, strict=True))


def bus_bandwidth_gb_s(memory_clock_hz: float | None, bus_bits: float | None) -> float | None:
    """Compute peak bandwidth from CUDA's device properties, with two transfers a cycle."""
    return 2 * memory_clock_hz * bus_bits / 8 / GIGA if memory_clock_hz and bus_bits else None


def _without_unit_sides(lengths: tuple[int, ...]) -> str:
    while len(lengths) > 1 and lengths[-1] == 1:
        lengths = lengths[:-1]
    return "x".join(map(str, lengths))
