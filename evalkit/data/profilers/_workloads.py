"""The storage of a kernel's launches, and their reduction to workloads."""

import math
from array import array
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Self

import numpy as np

from evalkit.data.columns import COUNTERS
from evalkit.data.profilers._export import (
    ORDER,
    LaunchBatch,
    LaunchShape,
    Layout,
    ProfiledLaunch,
    ReportedGpu,
)
from evalkit.data.profilers._table import positions_by_code

# Launches of one shape are separate workloads if they differ in the first of these counts that they
# all have, by more than a share plus a constant. Traffic varies with what the caches held.
_WORK_TOLERANCES = {
    "warp_instructions": (0.05, 0),
    "thread_instructions": (0.05, 0),
    "tensor_instructions": (0.05, 0),
    "counted_flops": (0.05, 0),
    "global_load_requests": (0.05, 0),
    "counted_bytes": (0.5, 2**20),
}
_FEWEST_FOR_QUARTILES = 5


class TimeQuality(IntEnum):
    """How far the times of some launches can be trusted, best first."""

    ORDINARY = 0
    DISTURBED = 1  # measured while counters were collected, often for only some of the launches
    NONE = 2


@dataclass(eq=False)
class LaunchSeries:
    """The launches of one symbol on one GPU, from one layout of one file.

    They are held as arrays, so that millions fit in memory. ``file`` is the file's position among
    those imported. ``shapes`` numbers the distinct shapes, and ``shape_of`` has that number for
    each launch.
    """

    file: int
    layout: Layout
    gpu: ReportedGpu
    symbol: str
    shapes: dict[LaunchShape, int] = field(default_factory=dict)
    shape_of: array = field(default_factory=lambda: array("I"))
    columns: dict[str, array] = field(default_factory=dict)

    def add(self, launch: ProfiledLaunch | LaunchBatch) -> None:
        shape = self.shapes.setdefault(launch.shape, len(self.shapes))
        if isinstance(launch, ProfiledLaunch):
            for name, value in launch.values.items():
                self._filled(name).append(value)
            self.shape_of.append(shape)
            return
        if not np.isnan(launch.time_s).all():
            self._filled("time_s").frombytes(launch.time_s.astype(float).tobytes())
        for name, values in {ORDER: launch.order, **launch.counters}.items():
            self._filled(name).frombytes(values.astype(float).tobytes())
        self.shape_of.extend(array("I", [shape]) * len(launch.order))

    def column(self, name: str) -> np.ndarray:
        """Return a measurement for each launch, with NaN where it has none."""
        if name not in self.columns:
            return np.full(len(self.shape_of), np.nan)
        return np.frombuffer(self._filled(name))

    @property
    def launches(self) -> int:
        if "launches" in self.columns:
            return int(np.nansum(self.column("launches")))
        return len(self.shape_of)

    @property
    def source(self) -> tuple[int, str]:
        """The file's position, and the label of the layout."""
        return self.file, self.layout.label

    @property
    def timing(self) -> TimeQuality:
        if "time_s" not in self.columns:
            return TimeQuality.NONE
        if self.layout.replays or not self.columns.keys().isdisjoint(COUNTERS):
            return TimeQuality.DISTURBED
        return TimeQuality.ORDINARY

    def _filled(self, name: str) -> array:
        """Return a column's array, padded with NaN for the launches that lacked it."""
        column = self.columns.get(name)
        if column is None:
            column = self.columns[name] = array("d")
        if gap := len(self.shape_of) - len(column):
            column.extend(array("d", [math.nan]) * gap)
        return column


@dataclass(eq=False)
class LaunchGroup:
    """The launches of one kernel on one GPU that have the same measurements, in launch order.

    They may come from several files, which are then repeats of each other.
    """

    tool: str
    timing: TimeQuality
    files: set[int]
    symbol: str
    shapes: list[LaunchShape]
    shape_of: np.ndarray
    columns: dict[str, np.ndarray]

    @classmethod
    def of(cls, parts: list[LaunchSeries]) -> Self:
        """Concatenate series."""
        shapes: list[LaunchShape] = []
        shape_of = []
        pieces: dict[str, list[np.ndarray]] = {
            name: [] for part in parts for name in part.columns if name != ORDER
        }
        for part in parts:
            order = np.argsort(part.column(ORDER), kind="stable")
            shape_of.append(np.frombuffer(part.shape_of, np.uint32)[order] + np.uint32(len(shapes)))
            shapes += part.shapes
            for name, of_column in pieces.items():
                of_column.append(part.column(name)[order])
        columns = {name: np.concatenate(of_column) for name, of_column in pieces.items()}
        files = {part.file for part in parts}
        first = parts[0]
        all_shapes = np.concatenate(shape_of)
        tool = first.layout.tool
        return cls(tool, first.timing, files, first.symbol, shapes, all_shapes, columns)

    @property
    def summarised(self) -> bool:
        """Whether each row is the mean of several launches."""
        return "launches" in self.columns

    @property
    def rank(self) -> tuple[TimeQuality, bool, bool, int]:
        """A sort key that puts first the best source of times: single launches, with shapes."""
        has_shapes = any(shape.block for shape in self.shapes)
        counters = len(self.columns.keys() & COUNTERS)
        return self.timing, self.summarised, not has_shapes, -counters


@dataclass(eq=False)
class Workload:
    """Launches with one shape and one amount of work. It becomes a row of the table.

    If launches of one shape do different amounts of work, ``phase`` numbers those amounts from 1,
    in the order of their first launch. Otherwise it is 0.
    """

    tool: str
    symbol: str
    shape: LaunchShape
    phase: int
    values: dict[str, float]
    spread: float  # the upper quartile of the times, divided by the lower

    @property
    def config(self) -> str:
        phase = f" phase={self.phase}" if self.phase else ""
        return (self.shape.config + phase).strip() or "default"


def workloads_of(group: LaunchGroup) -> list[Workload]:
    """Split launches into workloads, each with the medians of its measurements."""
    workloads = []
    for of_shape in _launches_by_shape(group):
        phases = _phases(group, of_shape)
        for number, launches in enumerate(phases, 1):
            workload = Workload(
                group.tool,
                group.symbol,
                shape=group.shapes[group.shape_of[launches[0]]],
                phase=number if len(phases) > 1 else 0,
                values=_values(group, launches),
                spread=_spread(_known(group, "time_s", launches)),
            )
            workloads.append(workload)
    return workloads


def _launches_by_shape(group: LaunchGroup) -> list[np.ndarray]:
    """Group launches by grid, block and labels. Registers and shared memory are ignored."""
    numbers: dict[Any, int] = {}
    number_of_shape = [
        numbers.setdefault((shape.grid, shape.block, shape.labels), len(numbers))
        for shape in group.shapes
    ]
    return positions_by_code(np.array(number_of_shape, np.uint32)[group.shape_of])


def _phases(group: LaunchGroup, launches: np.ndarray) -> list[np.ndarray]:
    """Split launches of one shape by their counted work."""
    if len(launches) == 1:
        return [launches]
    for name, (share, constant) in _WORK_TOLERANCES.items():
        counts = _known(group, name, launches)
        if len(counts) < len(launches) or not counts.any():
            continue
        remaining = np.unique(counts)
        ceilings = []
        while len(remaining):
            ceilings.append(remaining[0] * (1 + share) + constant)
            remaining = remaining[remaining > ceilings[-1]]
        phase_of = np.searchsorted(ceilings, counts)
        phases = [launches[phase_of == phase] for phase in range(len(ceilings))]
        return sorted(phases, key=lambda phase: phase[0])
    return [launches]


def _values(group: LaunchGroup, launches: np.ndarray) -> dict[str, float]:
    values = {}
    for name in group.columns:
        known = _known(group, name, launches)
        if len(known):
            values[name] = float(known[0] if len(known) == 1 else np.median(known))
    counts = group.columns["launches"][launches] if group.summarised else np.ones(len(launches))
    values["launches"] = float(np.nansum(counts))
    if "time_s" in values:
        values["total_time_s"] = float(np.nansum(group.columns["time_s"][launches] * counts))
        if group.summarised and len(launches) > 1 and values["launches"]:
            values["time_s"] = values["total_time_s"] / values["launches"]
    return values


def _known(group: LaunchGroup, name: str, launches: np.ndarray) -> np.ndarray:
    values = group.columns[name][launches] if name in group.columns else np.empty(0)
    return values[np.isfinite(values)]


def _spread(times_s: np.ndarray) -> float:
    if len(times_s) < 2:
        return 1.0
    quantiles = (0, 1) if len(times_s) < _FEWEST_FOR_QUARTILES else (0.25, 0.75)
    low, high = np.quantile(times_s, quantiles)
    return high / low if low else 1.0
