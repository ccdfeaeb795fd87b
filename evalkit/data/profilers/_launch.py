"""What a format's reader gives: launches, and notes on what else the file held."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.data.table import Finding

COPIES = "copies and other rows that are not kernels"
ORDER = "order"  # among a launch's values, where the file's own order may not be that of launching


class Device(NamedTuple):
    """What a file says of its GPU. The fields after ``name`` are columns of the catalogue."""

    name: str | None = None
    vendor: str | None = None
    compute_capability: float | None = None
    sm_count: float | None = None
    clock_mhz: float | None = None
    bandwidth_gb_s: float | None = None
    l2_mib: float | None = None


class Shape(NamedTuple):
    """``grid`` and ``block`` have three sides, or only their total, or nothing. ``labels`` describe the workload."""

    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: float | None = None
    shared_bytes: float | None = None
    labels: tuple[tuple[str, Any], ...] = ()

    @property
    def totals(self) -> tuple[int | None, int | None]:
        return prod(self.grid) if self.grid else None, prod(self.block) if self.block else None


class Launch(NamedTuple):
    """One launch. Where ``values`` has ``launches``, it is the mean of so many."""

    name: str
    device: Device
    shape: Shape
    values: dict[str, float]


@dataclass
class Notes:
    """What a reader met in one file, apart from launches."""

    path: Path
    skipped: Counter[str] = field(default_factory=Counter)
    unused_metrics: set[str] = field(default_factory=set)
    devices: set[Device] = field(default_factory=set)  # named without any launch
    findings: dict[str, Finding] = field(default_factory=dict)

    def say(self, kind: str, message: str) -> None:
        self.findings.setdefault(kind, Finding(kind, f"{self.path}: {message}"))

    def warn(self, kind: str, message: str) -> None:
        self.findings.setdefault(kind, Finding(kind, f"{self.path}: {message}", "warning"))


@dataclass(frozen=True)
class Layout:
    """One kind of export. Each module of this package lists its own as ``LAYOUTS``.

    For a CSV table, ``matches`` gets the set of its squeezed titles and ``read`` gets a ``Table``.
    For a JSON file, they get the start of its text and a ``Document``.
    """

    tool: str
    label: str
    matches: Callable[[Any], bool]
    read: Callable[[Any], Iterable[Launch]]
    json: bool = False


def sides(values: Iterable[float | None]) -> tuple[int, ...]:
    """The sides of a grid or block, if every one is a count."""
    given = list(values)
    whole = tuple(int(side) for side in given if side is not None and 1 <= side < 2**63)
    return whole if len(whole) == len(given) else ()


class Pivot:
    """Gathers the rows of each launch in a table with a row for each metric, without holding the whole file."""

    _HELD = 20_000

    def __init__(self) -> None:
        self.open: dict[Any, Any] = {}

    def finished(self, everything: bool = False) -> Iterator[Any]:
        if everything or len(self.open) > self._HELD:
            for key in list(self.open)[: None if everything else self._HELD // 2]:
                yield self.open.pop(key)
