"""Which of evalkit's columns a title in somebody's table means, and in what unit."""

import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.readers.units import (
    LONGEST_TITLE,
    Unit,
    is_time_unit,
    parse_unit,
    split_title,
    squeezed,
    title_unit,
)

# The patterns are for squeezed titles: lower case, with no spaces or punctuation.
_KNOWN = {squeezed(name): name for name in KNOWN_ROLES}
_SYNONYMS = {
    **dict.fromkeys(("kernelname", "op", "opname", "operation", "function", "benchmark"), "kernel"),
    **dict.fromkeys(("gpuname", "gpumodel", "device", "devicename"), "gpu"),
    "configuration": "config",
}
_TIME_WORD = "elapsedtime|time|duration|latency|runtime|elapsed"
_OF_A_KERNEL = "measured|kernel|gpu|exec|execution"
_TYPICAL = "mean|avg|average|median"
_FASTEST = "min|minimum|best|fastest"
_SPREAD = r"max|maximum|worst|slowest|std|stdev|stddev|sd|sem|var|iqr|err|error|ci|noise|[pq]\d+"
_TIME = re.compile(rf"({_TYPICAL}|{_OF_A_KERNEL})*({_TIME_WORD})({_TYPICAL})?")
_FASTEST_TIME = re.compile(
    rf"({_OF_A_KERNEL})*(({_FASTEST})({_OF_A_KERNEL})*({_TIME_WORD})|({_TIME_WORD})({_FASTEST}))"
)
_WORK = re.compile(
    r"[mnk]|bs|batch(size)?|seq(uence)?(len|length)?|(problem|input|matrix)?(size|shape)"
    r"|(num|n)?(tokens|heads|elements)|(hidden|head)(size|dim)?"
)
_REPEATS = re.compile(
    r"(n|num|numberof|total|timed|bench|warmup|inner)*"
    r"(iter|iteration|rep|repeat|repetition|run|trial|sample|loop|round|call)s?(count)?"
)
_BOOKKEEPING = re.compile(
    r"(run|rep|repeat|repetition|trial)s?|iter|iteration|sample|row"
    r"|(run|rep|repeat|repetition|trial|iter|iteration|sample|row)?s?(id|no|nr|number|index|idx)"
    r"|.*(date|stamp|seed|host|note|comment|remark|commit|version|driver|status|unnamed).*|"
)
_SET = "(nvml|nvidia|gpu|set|locked|lock|target|requested|app|applications?|enforced)*"
_CORE = "(core|sm|graphics|gfx|gr|shader|gpu)"
_MEMORY = "(memory|mem|dram|vram|hbm)"
_CLOCK = "(clock|clk|frequency|freq)(speed|rate|setting|lock)?"
_SMI_CLOCKS = "clocks(current|applications)?"  # as nvidia-smi names its queries
_SETTINGS = {
    "clock_mhz": re.compile(rf"{_SET}({_CORE}({_CLOCK}|f)|{_SMI_CLOCKS}{_CORE}|f{_CORE}|sclk)"),
    "memory_clock_mhz": re.compile(
        rf"{_SET}({_MEMORY}({_CLOCK}|f)|{_SMI_CLOCKS}{_MEMORY}|f{_MEMORY}|mclk)"
    ),
    "power_limit_w": re.compile(rf"{_SET}(power|pwr|tdp)(limit|lim|cap|budget)"),
}
# These titles are too vague to mean a setting unless they state its unit.
_SETTINGS_WITH_UNIT = {
    "clock_mhz": re.compile(rf"{_SET}({_CLOCK}|{_CORE})"),
    "memory_clock_mhz": re.compile(rf"{_SET}{_MEMORY}"),
    "power_limit_w": re.compile(rf"{_SET}(limit|cap|pl)"),
}
_SETTING_UNIT = re.compile(r"(.+?)(?:in)?([kmg]?hz|m?w|watts?)")
# These three are for one word of a title.
_NOT_KERNEL_TIME = re.compile(
    r"cpu|host|wall|build|compil\w*|jit|setup|init|load|warmup|start|end|stop|launch|queue|wait"
    r"|overhead|transfer|h2d|d2h|htod|dtoh|limit|budget|interval|diff|delta|predicted|estimated",
    re.IGNORECASE,
)
_STATISTIC = re.compile(f"{_TYPICAL}|{_FASTEST}|{_SPREAD}|total|sum", re.IGNORECASE)
_TIME_IN_TITLE = re.compile(rf"(?<![^\W_])({_TIME_WORD})(?![^\W_])", re.IGNORECASE)
_SUFFIX = re.compile(r"(.+?)(?:[\s_.,/:-]+(?:in[\s_]+)?|(?<=[a-z])(?=[A-Z]))([a-zA-Zµμ]+)")

_UNIT_BY_ENDING = {
    "_bytes_s": "B/s",
    "_gb_s": "GB/s",
    "_flops_s": "FLOP",
    "_s": "s",
    "_mhz": "MHz",
    "_mib": "MiB",
    "_gib": "GiB",
    "_w": "W",
    "bytes": "B",
    "bytes_per_block": "B",
    "_gflops": "GFLOP",
    "_tflops": "TFLOP",
    "flops": "FLOP",
}


class Match(IntEnum):
    """How well a title fits a column. Of several titles, the best is taken."""

    NAME = 0  # evalkit's own name, but for its case, punctuation or unit
    SYNONYM = 1
    FASTEST = 2  # the fastest repeat, which serves where no typical time is given


class Meaning(NamedTuple):
    """One of evalkit's columns, and the unit as the title spells it."""

    name: str
    unit: str = ""
    match: Match = Match.NAME


def base_unit(name: str) -> Unit | None:
    """The unit of a known column, where it has one."""
    if name not in KNOWN_ROLES:
        return None
    for ending, unit in _UNIT_BY_ENDING.items():
        if name.endswith(ending):
            return parse_unit(unit)
    return parse_unit("FLOP") if name.startswith("flops_") else None


def unit_kind(name: str) -> str:
    """The kind of unit that a column may be given in. One with no unit may be a percentage."""
    base = base_unit(name)
    return base.kind if base else "share"


def unit_in(title: str) -> tuple[str, str]:
    """A title's stem and unit, from ``Time (ms)``, ``time_ms``, ``time/ms`` or ``Time in ms``."""
    stem, unit = split_title(title)
    if unit:
        return stem, unit
    found = _SUFFIX.fullmatch(title[:LONGEST_TITLE])
    if found and is_time_unit(found[2]):
        return found[1], found[2]
    if len(title) > 1 and is_time_unit(title):  # such as "ms". A lone "s" may be a size
        return "t", title
    return _time_unit_inside(title) or (stem, "")


def _time_unit_inside(title: str) -> tuple[str, str] | None:
    """Find the unit in ``mean_ms_before`` or ``us/call``, but not in a name like ``ns_steps``."""
    words = words_of(title)
    units = [word for word in words if len(word) > 1 and is_time_unit(word)]
    if len(units) != 1 or _is_per_time(title):
        return None
    is_per_run = re.search(rf"{units[0]}\s*/|{units[0]}[\W_]+per[\W_]", title, re.IGNORECASE)
    if is_per_run or is_statistic(title) or _TIME_IN_TITLE.search(title):
        return without_word(title, units[0]), units[0]
    return None


def _is_per_time(title: str) -> bool:
    """Whether a title divides by a unit of time, as ``tokens_per_ms`` does."""
    divisors = re.findall(r"(?<![^\W_])per[\W_]+([^\W_]+)", title[:LONGEST_TITLE], re.IGNORECASE)
    divisors += re.findall(r"/\s*([^\W_]+)(?=[\W_])", title[:LONGEST_TITLE])
    return any(map(is_time_unit, divisors))


def words_of(title: str) -> list[str]:
    """Split a title at its spaces and punctuation."""
    return re.findall(r"[^\W_]+", title[:LONGEST_TITLE])


def holds_times(title: str) -> bool:
    """Whether a title states a unit of time. ``MBytes/sec`` and ``tokens_s`` are rates."""
    stem, unit = unit_in(title)
    if not is_time_unit(unit):
        return False
    if split_title(title)[1]:
        return True
    if _is_per_time(title):
        return False
    if _TIME_IN_TITLE.search(stem) or is_statistic(title) or _time_unit_inside(title):
        return True
    return parse_unit(unit) != parse_unit("s") and "/" not in title


def is_statistic(title: str) -> bool:
    """Whether a title has a word such as ``min``, ``mean`` or ``p99``."""
    return any(map(_STATISTIC.fullmatch, words_of(title)))


def typical_statistic(title: str) -> str:
    """Return the word ``median``, ``mean``, ``avg``, ``average`` or ``p50`` if a title has one."""
    typical = (word for word in words_of(title) if re.fullmatch(f"{_TYPICAL}|[pq]50", word.lower()))
    return next(typical, "")


def may_be_kernel_time(title: str) -> bool:
    """Whether a title such as ``mean_ms_before`` can be the kernel's time, if nothing else is."""
    if not holds_times(title) or any(map(_NOT_KERNEL_TIME.fullmatch, words_of(title))):
        return False
    if is_statistic(title):
        return bool(typical_statistic(title))
    return bool(_TIME_IN_TITLE.search(title) or _time_unit_inside(title))


def is_bookkeeping(title: str) -> bool:
    """Whether a title is about the measuring, such as a date or the number of a run."""
    return bool(_BOOKKEEPING.fullmatch(squeezed(title)))


def subject_of(title: str) -> str:
    """What a column of times is the time of: ``Triton`` for ``Triton time (ms)``."""
    stem, _ = unit_in(title)
    return _TIME_IN_TITLE.sub("", stem).strip(" _-.:") or stem


def without_word(title: str, word: str) -> str:
    """Remove a whole word from a title, with the punctuation after it."""
    return re.sub(rf"(?<![^\W_])(?:{word})(?![^\W_])[ _.-]?", "", title).strip(" _-.:")


def names_work(title: str) -> bool:
    """Whether this is a usual title for a size, which is work even if each GPU ran other sizes."""
    return bool(_WORK.fullmatch(squeezed(title)))


def names_repeats(title: str) -> bool:
    """Whether this is a usual title for how often a benchmark ran a kernel."""
    return bool(_REPEATS.fullmatch(squeezed(title)))


def title_for(wanted: str, titles: Sequence[str]) -> str | None:
    """The one title that is ``wanted``, but for its case, its punctuation or its unit."""
    if wanted in titles:
        return wanted
    for like in (
        [title for title in titles if title.casefold() == wanted.casefold()],
        [title for title in titles if squeezed(title) == squeezed(wanted)],
        [title for title in titles if squeezed(unit_in(title)[0]) == squeezed(wanted)],
    ):
        if like:
            return like[0] if len(like) == 1 else None
    return None


def titles_meaning(name: str, titles: Sequence[str]) -> list[str]:
    """The titles that mean this column, with those that fit best and state a unit first."""
    meanings = {title: meaning for title in titles if (meaning := meaning_of(title))}
    found = [title for title, meaning in meanings.items() if meaning.name == name]
    return sorted(found, key=lambda title: fit_of(title, meanings[title]))


def fit_of(title: str, meaning: Meaning) -> tuple[bool, bool, bool, Match]:
    """A key that sorts the title which fits best first. Equal keys leave the choice open."""
    is_synonym = meaning.match != Match.NAME
    return title != meaning.name, is_synonym, is_synonym and not meaning.unit, meaning.match


@lru_cache(2**14)
def meaning_of(title: str) -> Meaning | None:
    """The column that a title means, if it means one."""
    stem, unit = unit_in(title)
    key = squeezed(stem)
    # "Bytes/s" and "Times" are not `bytes` and `time_s`, though their letters spell them.
    misleading = title.casefold() == "times" or ("/" in title and key != "time")
    name = _KNOWN.get(squeezed(title))
    if name and not misleading and unit != "%":
        return Meaning(name, "s" if name == "time_s" else "")
    if match := _match_to_time(key, unit):
        return Meaning("time_s", unit, match)
    if setting := _setting_meant(title):
        return setting
    scale = title_unit(unit)
    if scale is None:
        return Meaning(_SYNONYMS[key], match=Match.SYNONYM) if key in _SYNONYMS else None
    for ending in ("", "s", "mhz", "gbs", "mib"):
        name = _KNOWN.get(key + ending)
        if name and scale.kind == unit_kind(name):
            return Meaning(name, unit)
    return None


def _setting_meant(title: str) -> Meaning | None:
    """Recognise a title for the core clock, the memory clock or the power limit."""
    key = squeezed(title)
    found = _SETTING_UNIT.fullmatch(key)
    stem, unit = found.groups() if found else (key, "")
    scale = title_unit(unit)
    for name, pattern in _SETTINGS.items():
        if name not in KNOWN_ROLES or (scale and scale.kind != unit_kind(name)):
            continue
        if pattern.fullmatch(stem) or (scale and _SETTINGS_WITH_UNIT[name].fullmatch(stem)):
            return Meaning(name, unit, Match.SYNONYM)
    return None


def _match_to_time(key: str, unit: str) -> Match | None:
    if unit and not is_time_unit(unit):
        return None
    # With no word for time in it, a title needs a unit to be the time.
    if _TIME.fullmatch(key) or (unit and re.fullmatch(f"t|{_TYPICAL}", key)):
        return Match.SYNONYM
    if unit and (_FASTEST_TIME.fullmatch(key) or re.fullmatch(_FASTEST, key)):
        return Match.FASTEST
    return None
