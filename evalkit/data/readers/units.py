"""Units as profilers and people spell them, and the units in column titles."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple


class Unit(NamedTuple):
    """A unit of a ``kind`` such as ``time``, ``bytes`` or ``bytes/time``.

    One of it is ``times / per`` of the base unit. The two are kept apart so that 1.5 ms becomes
    exactly the float that 0.0015 is.
    """

    kind: str
    times: float = 1
    per: float = 1

    def to_base(self, value: Any) -> Any:
        return value * self.times / self.per


_PARTS_OF_A_SECOND = {
    1: "s sec secs second seconds",
    1e3: "ms msec msecs msecond mseconds millis millisecond milliseconds milisecond miliseconds",
    1e6: "us usec usecs usecond useconds micros microsecond microseconds",
    1e9: "ns nsec nsecs nsecond nseconds nanos nanosecond nanoseconds",
}
_TIMES = {
    name: Unit("time", 1, per)
    for per, names in _PARTS_OF_A_SECOND.items()
    for name in names.split()
}
_TIMES |= dict.fromkeys(("min", "minute", "minutes"), Unit("time", 60))
_POWERS = dict.fromkeys(("w", "watt", "watts"), Unit("power")) | {"mw": Unit("power", 1, 1000)}
_KINDS = {
    "bytes": "b byte bytes",
    "count/time": "hz",
    "flops": "flop flops",
    "count": "cycle cycles inst sector sectors request requests warp block thread register sm",
}
_BASES = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_PREFIXES = "kmgtp"
_PREFIXED = re.compile(rf"(?:(?P<prefix>[{_PREFIXES}])(?P<i>i?))??(?P<base>{'|'.join(_BASES)})")
_MICRO = str.maketrans("µμΜ", "uuu")  # the sign, the Greek letter, and its capital
_IN_BRACKETS = re.compile(
    r"(.*\S)\s*[(\[]\s*(?:in\s+)?([^()\[\]]+?)\s*[)\]]", re.DOTALL | re.IGNORECASE
)
LONGEST_TITLE = 300  # characters that are searched for a unit


@lru_cache(1024)
def parse_unit(text: str, binary: bool = False) -> Unit | None:
    """The unit that ``text`` names, or None. With ``binary``, a KB is 1,024 bytes."""
    text = text.strip().translate(_MICRO).lower().replace("bps", "b/s")
    if text.count("/") == 1:
        over, under = (parse_unit(part, binary) for part in text.split("/"))
        if over is None or under is None:
            return None
        kind = f"{over.kind}/time" if under.kind == "time" else over.kind
        return Unit(kind, over.times * under.per, over.per * under.times)
    if text == "":
        return Unit("count")
    if text == "%":
        return Unit("share", 1, 100)
    if named := _TIMES.get(text) or _POWERS.get(text):
        return named
    found = _PREFIXED.fullmatch(text)
    if not found:
        return None
    kind = _BASES[found["base"]]
    if not found["prefix"]:
        return Unit(kind)
    step = 1024 if found["i"] or (binary and kind == "bytes") else 1000
    return Unit(kind, step ** (_PREFIXES.index(found["prefix"]) + 1))


def title_unit(text: str) -> Unit | None:
    """The unit that part of a title names. There, ``min`` is a statistic and never minutes."""
    return None if text.strip().lower() in ("", "min") else parse_unit(text)


def is_time_unit(text: str) -> bool:
    """Whether part of a title names a unit of time."""
    unit = title_unit(text)
    return unit is not None and unit.kind == "time"


def split_title(title: str) -> tuple[str, str]:
    """``Time (ms)`` as ``Time`` and ``ms``. Brackets that hold no unit stay in the name."""
    title = unicodedata.normalize("NFKC", title).strip()
    found = _IN_BRACKETS.fullmatch(title) if len(title) < LONGEST_TITLE else None
    return (found[1], found[2]) if found and title_unit(found[2]) else (title, "")


def squeezed(title: str) -> str:
    """A title without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", title).casefold())
