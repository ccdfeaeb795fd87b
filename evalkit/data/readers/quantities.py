"""Parse numbers and units as people, locales and profilers write them.

A file has one decimal mark. Only a cell such as ``1.234`` needs to be told which: any other is
valid with just one of the marks, or has the same value with both.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

# Cells that stand for no value, in lower case. ``\N`` is how databases dump a null.
MISSING = frozenset(
    {"", "-", "--", "–", "—", "?", "\\n", "no data"}
    | {"na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"}
)

_THOUSANDS_MARK = {".": ",", ",": "."}  # for each decimal mark
_MAX_NUMBER_LENGTH = 64  # characters; it bounds the work of the patterns below
_THOUSANDS_GAP = re.compile(r"(?<=\d)[ '’_](?=\d{3}(?!\d))")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_NUMBER_AND_UNIT = re.compile(r"([^a-zA-Zµμ%]*[\d.](?:[eE][+-]?\d+)?)\s*([a-zA-Zµμ%][a-zA-Zµμ/]*)?")
# Numbers that Arrow can convert a whole column at a time, with no risk of overflow.
_PLAIN_NUMBER = r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,2})?"


def _number_pattern(mark: str, thousands: str) -> re.Pattern[str]:
    # Digits are grouped in threes, or as in India in twos before the last three.
    groups = rf"(?:(?:[{thousands}]\d\d)*|(?:[{thousands}]\d{{3}})*)[{thousands}]\d{{3}}"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}{groups})"
    return re.compile(rf"[+-]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_NUMBER = {mark: _number_pattern(mark, other) for mark, other in _THOUSANDS_MARK.items()}


class AmbiguousNumber(ValueError):
    """Raised for a number such as ``1,234``, when nothing says which mark is for decimals."""

    def __init__(self, text: str) -> None:
        super().__init__(
            f'"{text}" is ambiguous: its mark could be for decimals or for thousands. '
            'Set `decimal: "."` or `decimal: ","` in the spec\'s `data`.'
        )


def to_number(text: str, mark: str) -> float | None:
    """Parse a finite number whose decimal mark is ``mark``. Return None for any other text."""
    text = _THOUSANDS_GAP.sub("", unicodedata.normalize("NFKC", text)).replace("−", "-")
    if len(text) > _MAX_NUMBER_LENGTH or not _NUMBER[mark].fullmatch(text):
        return None
    number = float(text.replace(_THOUSANDS_MARK[mark], "").replace(mark, "."))
    return number if math.isfinite(number) else None


def read_number(text: str, mark: str | None, *, whole: bool = False) -> float | None:
    """Parse a number with either decimal mark. Return None if the text is not a number.

    If both marks are valid, as in ``1,234``, the file's ``mark`` decides. If that is None, a
    quantity known to be ``whole``, such as a count, is read as 1234. Otherwise this raises
    ``AmbiguousNumber``.
    """
    if not is_ambiguous(text):
        number = to_number(text, ".")
        return to_number(text, ",") if number is None else number
    if mark:
        return to_number(text, mark)
    if whole:
        return to_number(text, "," if "." in text else ".")
    raise AmbiguousNumber(text)


def is_ambiguous(text: str) -> bool:
    """Whether the one mark in a number could be the decimal mark or could group thousands."""
    return _AMBIGUOUS.fullmatch(unicodedata.normalize("NFKC", text)) is not None


def valid_marks(text: str) -> list[str]:
    """List the decimal marks with which this text is a number. It is empty for other text."""
    return [mark for mark in _NUMBER if to_number(text, mark) is not None]


def plain_numbers(cells: pd.Series, mark: str | None) -> pd.Series:
    """Convert a text column's simple numbers quickly. Cells that need ``read_number`` are NaN."""
    is_plain = cells.str.fullmatch(_PLAIN_NUMBER).to_numpy(bool)
    if mark != ".":
        is_plain = is_plain & ~cells.str.contains(".", regex=False).to_numpy(bool)
    return cells.where(is_plain).astype("float64[pyarrow]").astype(float)


def count_decimal_marks(cells: Iterable[str]) -> Counter[str]:
    """Count, for each decimal mark, the cells that are valid only with that mark."""
    marks = (valid_marks(split_unit(cell)[0]) for cell in cells if "." in cell or "," in cell)
    return Counter(valid[0] for valid in marks if len(valid) == 1)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most of these cells require, or None if none requires one."""
    counts = count_decimal_marks(cells)
    return max(counts, key=counts.__getitem__, default=None)


def split_unit(cell: str) -> tuple[str, str]:
    """Split a cell such as ``33.3GB/s`` into its number and its unit, which may be empty."""
    found = _NUMBER_AND_UNIT.fullmatch(cell) if len(cell) <= _MAX_NUMBER_LENGTH else None
    return (found[1], found[2] or "") if found else (cell, "")


def is_quantity(cell: str) -> bool:
    """Whether a cell is a number, alone or followed by a known unit."""
    text, unit = split_unit(cell)
    return parse_unit(unit) is not None and bool(valid_marks(text))


class Unit(NamedTuple):
    """A unit of a ``kind`` such as ``time``, ``bytes`` or ``bytes/time``.

    It equals ``times / per`` base units. The factors are kept apart so that 1.5 ms converts to
    exactly the float 0.0015.
    """

    kind: str
    times: float = 1
    per: float = 1

    def to_base(self, value: Any) -> Any:
        return value * self.times / self.per


_SPELLINGS = {
    Unit("time", 60): "min minute minutes",
    Unit("time"): "s sec secs second seconds",
    Unit("time", 1, 1e3): "ms msec msecs msecond mseconds millis millisecond milliseconds "
    "milisecond miliseconds",
    Unit("time", 1, 1e6): "us usec usecs usecond useconds micros microsecond microseconds",
    Unit("time", 1, 1e9): "ns nsec nsecs nsecond nseconds nanos nanosecond nanoseconds",
    Unit("power"): "w watt watts",
    Unit("power", 1e3): "kw",
    Unit("power", 1, 1e3): "mw milliwatt milliwatts",
    Unit("power", 1, 1e6): "uw",
    Unit("energy"): "j joule joules",
    Unit("energy", 1e3): "kj",
    Unit("energy", 1, 1e3): "mj millijoule millijoules",
    Unit("energy", 1, 1e6): "uj",
    Unit("energy", 1, 1e9): "nj",
    Unit("energy", 3600): "wh",
    Unit("energy", 3600e3): "kwh",
    Unit("energy", 3600, 1e3): "mwh",
    Unit("share", 1, 100): "%",
}
_UNIT_OF = {name: unit for unit, names in _SPELLINGS.items() for name in names.split()}

# These units take a prefix such as k, M or Gi.
_PREFIXABLE = {
    "bytes": "b byte bytes",
    "count/time": "hz",
    "flops": "flop flops",
    "count": "cycle cycles inst sector sectors request requests warp block thread register sm",
}
_KIND_OF = {name: kind for kind, names in _PREFIXABLE.items() for name in names.split()}
_PREFIXES = "kmgtp"
_PREFIXED = re.compile(rf"(?:(?P<prefix>[{_PREFIXES}])(?P<i>i?))??(?P<base>{'|'.join(_KIND_OF)})")
_MICRO = str.maketrans("µμΜ", "uuu")  # the micro sign, the Greek letter, and its capital


@lru_cache(1024)
def parse_unit(text: str, binary: bool = False) -> Unit | None:
    """Return the unit that ``text`` names, or None. With ``binary``, a KB is 1,024 bytes."""
    if text.strip() == "MJ":  # the one unit whose case matters: a training run takes megajoules
        return Unit("energy", 1e6)
    text = text.strip().translate(_MICRO).lower().replace("bps", "b/s")
    if text.count("/") == 1:
        over, under = (parse_unit(part, binary) for part in text.split("/"))
        if over is None or under is None:
            return None
        kind = f"{over.kind}/time" if under.kind == "time" else over.kind
        return Unit(kind, over.times * under.per, over.per * under.times)
    if text == "":
        return Unit("count")
    if text in _UNIT_OF:
        return _UNIT_OF[text]
    found = _PREFIXED.fullmatch(text)
    if not found:
        return None
    kind = _KIND_OF[found["base"]]
    if not found["prefix"]:
        return Unit(kind)
    step = 1024 if found["i"] or (binary and kind == "bytes") else 1000
    return Unit(kind, step ** (_PREFIXES.index(found["prefix"]) + 1))


def title_unit(text: str) -> Unit | None:
    """Parse a unit that is part of a column's title, where ``min`` means minimum, not minutes."""
    return None if text.strip().lower() in ("", "min") else parse_unit(text)


def is_time_unit(text: str) -> bool:
    """Whether part of a column's title is a unit of time."""
    unit = title_unit(text)
    return unit is not None and unit.kind == "time"


def convert(value: Any, unit: Unit | None, target: Unit | None) -> Any:
    """Convert numbers to the unit ``target``, or to base units if it is None.

    Numbers whose ``unit`` is None are taken to be in ``target`` already.
    """
    if unit is None or unit == target:
        return value
    if target is None:
        return unit.to_base(value)
    return unit.to_base(value) * target.per / target.times
