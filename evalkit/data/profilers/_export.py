"""What a format's reader works with: the file that it is given, and the launches that it yields."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TextIO

import numpy as np

from evalkit.data.columns import FULL_NAME, KNOWN_ROLES
from evalkit.data.findings import Finding, Level
from evalkit.data.readers.files import lines_of, open_bytes, open_text
from evalkit.data.readers.quantities import to_number
from evalkit.data.timeline import Timeline
from evalkit.hardware.precisions import GIGA, PRECISIONS

# Each key of a launch's ``values`` becomes a column of the table, except these.
ORDER = "launch order"  # a sort key, for a file whose rows may not be in launch order
IMPLIED_BANDWIDTH = "implied bandwidth"  # the peak in GB/s, from a throughput and its utilisation
MATRIX_FLOPS = {precision: f"matrix FLOPs in {precision}" for precision in PRECISIONS}
NOT_COLUMNS = frozenset({ORDER, IMPLIED_BANDWIDTH, *MATRIX_FLOPS.values()})

NS_PER_S = 1e9
US_PER_S = 1e6
MS_PER_S = 1e3
MIB = 2**20
GIB = 2**30

Labels = tuple[tuple[str, Any], ...]  # pairs of a column and its value, which can be hashed

UNNAMED = "unnamed kernel"

# Reasons for skipping a row, as they are shown to the user.
FAILED = "configurations that failed or have no time"
COPIES = "copies and other rows that are not kernels"
BAD_TIMESTAMPS = "durations whose timestamps are missing or out of order"

SQLITE_MAGIC = b"SQLite format 3\0"
_NOT_TEXT = (b"PK\3\4", b"PAR1", SQLITE_MAGIC)  # a workbook, Parquet, a database
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_FIRST_BYTES = 2**16
_START_CHARACTERS = 4 * 2**20  # searched for a header, which may follow the program's output


class ReportedGpu(NamedTuple):
    """What an export says about its GPU. Most fields are named as the catalogue's columns are."""

    name: str | None = None
    vendor: str | None = None
    compute_capability: float | None = None
    sm_count: float | None = None
    clock_mhz: float | None = None
    bandwidth_gb_s: float | None = None
    l2_mib: float | None = None
    flops_per_cycle: Labels = ()  # the peak of the whole GPU, for each precision
    memory_gib: float | None = None


class LaunchShape(NamedTuple):
    """The static description of a launch: what is known before it runs.

    ``grid`` and ``block`` hold three sides, or only their product, or nothing if unknown.
    ``labels`` are parameters that tell workloads apart, and go into ``config``. ``details`` are
    facts that follow from the kernel and its labels, such as its FLOPs. Both become static columns.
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
        """The workload's name, such as ``m=64 grid=4x2 block=32``. Empty if nothing is known."""
        parts = [
            f"{name}={value:.15g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.labels
        ]
        if self.grid:
            parts.append(f"grid={_without_unit_sides(self.grid)}")
        # A tuner gives no grid, and its block size is already among the labels.
        if self.block and (self.grid or not self.labels):
            parts.append(f"block={_without_unit_sides(self.block)}")
        return " ".join(parts)


class ProfiledLaunch(NamedTuple):
    """One launch and its measurements, by column name.

    A row of a summary has ``launches`` among its ``values``. The others are then means over that
    many launches.
    """

    symbol: str
    gpu: ReportedGpu
    shape: LaunchShape
    values: dict[str, float]


class LaunchBatch(NamedTuple):
    """Many launches of one kernel with one shape, as arrays with an element for each launch.

    ``time_s`` is NaN where a launch has no time. ``order`` sorts them by when they were launched.
    ``counters`` holds any other measurements, by column name.
    """

    symbol: str
    gpu: ReportedGpu
    shape: LaunchShape
    time_s: np.ndarray
    order: np.ndarray
    counters: Mapping[str, np.ndarray] = MappingProxyType({})


Launches = Iterable[ProfiledLaunch | LaunchBatch]


def sides(values: Iterable[float | None]) -> tuple[int, ...]:
    """Convert the sides of a grid or block to integers. Return () unless all are positive."""
    given = list(values)
    whole = tuple(int(side) for side in given if side is not None and 1 <= side < 2**63)
    return whole if len(whole) == len(given) else ()


def grid_in_blocks(threads: tuple[int, ...], block: tuple[int, ...]) -> tuple[int, ...]:
    """Convert a grid that is given in threads, as AMD's are, to blocks."""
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


def own_column(name: str, prefix: str) -> str:
    """Name the column for a user's parameter, with ``prefix`` if evalkit has one of that name."""
    return prefix + name if name in KNOWN_ROLES or name == FULL_NAME else name


def labels_of(parameters: Mapping[str, Any], prefix: str = "axis_", mark: str = ".") -> Labels:
    """Turn a benchmark's parameters into labels. ``mark`` is the decimal mark of their numbers."""
    return tuple(
        (own_column(name, prefix), _number_or_text(value, mark))
        for name, value in parameters.items()
    )


def _number_or_text(value: Any, mark: str) -> float | str:
    if isinstance(value, bool):
        return float(value)
    text = str(value)
    # A list such as "128,256" is no number with its thousands marked.
    parsed = None if mark == "." and "," in text else to_number(text, mark)
    return text if parsed is None else parsed


def nvidia_gpu(cell: str = "") -> ReportedGpu:
    """Parse a device cell such as ``Tesla K40c (0)``. A bare index gives a GPU with no name."""
    name = re.sub(r"\s*\(\d+\)$", "", cell)
    return ReportedGpu(name if re.search("[A-Za-z]", name) else None, "NVIDIA")


def total_bytes(parts: list[float | None]) -> float | None:
    """Add up the parts that are known, to whole bytes. Return None if none is known."""
    known = [part for part in parts if part is not None]
    return round(sum(known), 0) if known else None


def plain_text(text: str) -> str:
    """Remove a terminal's colour codes, and turn a web page's no-break spaces into spaces."""
    return _COLOUR_CODE.sub("", text).replace("\u00a0", " ")


@dataclass(eq=False)
class Export:
    """One exported file. Its reader also records here what it skipped, and any warnings."""

    path: Path
    encoding: str | None = None
    decimal: str | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    unused_metrics: set[str] = field(default_factory=set)
    listed_gpus: list[ReportedGpu] = field(default_factory=list)  # named, but with no launch
    findings: dict[str, Finding] = field(default_factory=dict)
    timeline: Timeline | None = None

    @cached_property
    def first_bytes(self) -> bytes:
        with open_bytes(self.path) as file:
            return file.read(_FIRST_BYTES)

    @cached_property
    def start(self) -> str:
        """The first 4 MiB of the text, by which the format is recognised. Empty for a binary."""
        if self.first_bytes.startswith(_NOT_TEXT):
            return ""
        with self.open() as text:
            return plain_text(text.read(_START_CHARACTERS))

    def open(self, progress: bool = False) -> AbstractContextManager[TextIO]:
        return open_text(self.path, self.encoding, progress=progress)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yield each line of the text, with its number and its line ending."""
        with self.open(progress=True) as text:
            yield from enumerate(map(plain_text, lines_of(text, self.path)), 1)

    def note_cut_short(self, line: int) -> None:
        """Warn that the file ends in the middle of a row."""
        wording = "line {line} is cut short, and was skipped. Launches may be missing."
        self.note("cut-short", wording, "warning", line=line)

    def note(self, kind: str, wording: str, level: Level = "notice", /, **fields: Any) -> None:
        """Record a notice or warning about this file. Only the first of each ``kind`` is kept."""
        if kind not in self.findings:
            self.findings[kind] = Finding.of(
                kind, "{path}: " + wording, level, path=self.path, **fields
            )


@dataclass(frozen=True)
class Layout:
    """One file format. Each format's module lists its layouts in ``LAYOUTS``.

    ``matches`` says whether an ``Export`` has this layout, and ``read`` yields its launches.
    ``replays`` is true for a profiler that serialises or repeats launches, so that its times differ
    from those of an ordinary run.
    """

    tool: str
    label: str
    matches: Callable[[Any], bool]
    read: Callable[[Any], Launches]
    replays: bool = False
    has_symbols: bool = True  # whether its kernels have C++ names, as opposed to free text


class TableLayout(Layout):
    """The layout of a table. One file may hold several tables, among other text.

    ``matches`` is given the set of a header's titles, in lower case and without spaces, punctuation
    or units. ``read`` is given an ``ExportTable``.
    """


def summary_launches(
    profiles: list[list[ProfiledLaunch]], export: Export
) -> Iterator[ProfiledLaunch]:
    """Yield the rows of a file's summaries, labelled so that no two become one workload.

    Rows of one summary that share a name are different kernels whose names were cut alike, or
    different layers. All but the first get a ``variant``. Several summaries each get a ``profile``.
    """
    if len(profiles) > 1:
        export.note(
            "several-profiles",
            "it holds {profiles} profiles, numbered in the column `profile`. Totals add them all.",
            "warning",
            advice="Keep one in the file, to see it alone.",
            profiles=len(profiles),
        )
    for profile, launches in enumerate(profiles, 1):
        seen: Counter[tuple[str, LaunchShape]] = Counter()
        for launch in launches:
            seen[launch.symbol, launch.shape] += 1
            labels = launch.shape.labels
            if (variant := seen[launch.symbol, launch.shape]) > 1:
                labels += (("variant", float(variant)),)
            if len(profiles) > 1:
                labels += (("profile", float(profile)),)
            yield launch._replace(shape=launch.shape._replace(labels=labels))
