"""Interpret the title of a column: which of evalkit's columns it means, and in what unit."""

import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.readers.quantities import Unit, is_time_unit, parse_unit, title_unit


def title_key(title: str) -> str:
    """Reduce a title to its letters and digits, in lower case, so that spellings compare equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", title).casefold())


# These tables and patterns match a whole ``title_key``.
_NAME_OF_KEY = {title_key(name): name for name in KNOWN_ROLES}
_SYNONYMS = {
    **dict.fromkeys(("kernelname", "op", "opname", "operation", "function", "benchmark"), "kernel"),
    **dict.fromkeys(("gpuname", "gpumodel", "device", "devicename"), "gpu"),
    "configuration": "config",
}
_TIME_WORD = "elapsedtime|time|duration|latency|runtime|elapsed"
_KERNEL_WORD = "measured|kernel|gpu|exec|execution"
_AVERAGE = "mean|avg|average|median"
_MINIMUM = "min|minimum|best|fastest"
_SPREAD = r"max|maximum|worst|slowest|std|stdev|stddev|sd|sem|var|iqr|err|error|ci|noise|[pq]\d+"
_TIME = re.compile(rf"({_AVERAGE}|{_KERNEL_WORD})*({_TIME_WORD})({_AVERAGE})?")
_MINIMUM_TIME = re.compile(
    rf"({_KERNEL_WORD})*(({_MINIMUM})({_KERNEL_WORD})*({_TIME_WORD})|({_TIME_WORD})({_MINIMUM}))"
)
_SIZE = re.compile(
    r"[mnk]|bs|batch(size)?|seq(uence)?(len|length)?|(problem|input|matrix)?(size|shape)"
    r"|(num|n)?(tokens|heads|elements)|(hidden|head)(size|dim)?"
)
_REPEAT_COUNT = re.compile(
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
    "clock_mhz": rf"{_SET}({_CORE}({_CLOCK}|f)|{_SMI_CLOCKS}{_CORE}|f{_CORE}|sclk)",
    "memory_clock_mhz": rf"{_SET}({_MEMORY}({_CLOCK}|f)|{_SMI_CLOCKS}{_MEMORY}|f{_MEMORY}|mclk)",
    "power_limit_w": rf"{_SET}(power|pwr|tdp)(limit|lim|cap|budget)",
}
# These titles are too vague to mean a setting unless they also state its unit.
_VAGUE_SETTINGS = {
    "clock_mhz": rf"{_SET}({_CLOCK}|{_CORE})",
    "memory_clock_mhz": rf"{_SET}{_MEMORY}",
    "power_limit_w": rf"{_SET}(limit|cap|pl)",
}
_SETTING_AND_UNIT = re.compile(r"(.+?)(?:in)?([kmg]?hz|m?w|watts?)")
_METER = rf"({_AVERAGE}|measured|gpu|board|kernel|total|nvml|nvidia|rocm|ps|pmt)*"
_USED = rf"({_AVERAGE}|draw|usage|used|use|consumption|consumed)*"
_OUTCOMES = {
    "power_w": re.compile(rf"{_METER}(power|pwr){_USED}"),
    "energy_j": re.compile(rf"{_METER}energy{_USED}"),
}
# Titles that state no unit, or nothing but a unit. The first four are Kernel Tuner's.
_IN_BASE_UNITS = {
    "power_w": re.compile(rf"(nvml|ps)power|{_METER}watts?"),
    "energy_j": re.compile(rf"(nvml|ps)energy|{_METER}joules?"),
}
_LAST_WORD = re.compile(
    r"(.*?)(?:[\W_]+(?:in[\W_]+)?|(?<=[a-z]{3})(?=[A-Z]))([^\W_]+)[\W_]*", re.DOTALL
)

# These match one word of a title.
_STATISTIC = re.compile(f"{_AVERAGE}|{_MINIMUM}|{_SPREAD}|total|sum", re.IGNORECASE)
_AVERAGE_WORD = re.compile(f"{_AVERAGE}|[pq]50", re.IGNORECASE)
_NOT_KERNEL_TIME = re.compile(
    r"cpu|host|wall|build|compil\w*|jit|setup|init|load|warmup|start|end|stop|launch|queue|wait"
    r"|overhead|transfer|h2d|d2h|htod|dtoh|limit|budget|interval|diff|delta|predicted|estimated",
    re.IGNORECASE,
)

# These are applied to a title as it is written.
_MAX_TITLE_LENGTH = 300  # characters that are searched for a unit
_HAS_TIME_WORD = re.compile(rf"(?<![^\W_])({_TIME_WORD})(?![^\W_])", re.IGNORECASE)
_UNIT_IN_BRACKETS = re.compile(
    r"(.*\S)\s*[(\[]\s*(?:in\s+)?([^()\[\]]+?)\s*[)\]]", re.DOTALL | re.IGNORECASE
)
_UNIT_AS_SUFFIX = re.compile(r"(.+?)(?:[\s_.,/:-]+(?:in[\s_]+)?|(?<=[a-z])(?=[A-Z]))([a-zA-Zµμ]+)")
RATE_TITLES = {
    "dram_throughput_bytes_s": re.compile(
        r"(?<![a-z])([mgt])(?:b(?:ytes?)?[/_ ]s(?:ec)?|bps)(?![a-z])", re.IGNORECASE
    ),
    # "GFLOPS" is a rate, but "GFLOPs" is a count.
    "throughput_flops_s": re.compile(
        r"(?<![a-z])([gt])(?:flops?[/_ ]s(?:ec)?|(?-i:flops|FLOPS|Flops))(?![a-z])", re.IGNORECASE
    ),
}
"""The pattern of each rate's title. Its first group is the unit's prefix: M, G or T."""

_UNIT_OF_SUFFIX = {
    "_bytes_s": "B/s",
    "_gb_s": "GB/s",
    "_flops_s": "FLOP",
    "_s": "s",
    "_mhz": "MHz",
    "_mib": "MiB",
    "_gib": "GiB",
    "_w": "W",
    "_j": "J",
    "bytes": "B",
    "bytes_per_block": "B",
    "_gflops": "GFLOP",
    "_tflops": "TFLOP",
    "flops": "FLOP",
}


class MatchKind(IntEnum):
    """How a title matches one of evalkit's columns. A lower value is a better match."""

    NAME = 0  # evalkit's own name, apart from case, punctuation or unit
    SYNONYM = 1
    MINIMUM = 2  # the time of the fastest repeat, used if the table has no average


class TitleMatch(NamedTuple):
    """The column of evalkit's that a title means, and the unit as the title spells it."""

    name: str
    unit: str = ""
    kind: MatchKind = MatchKind.NAME


@lru_cache(2**14)
def match_title(title: str) -> TitleMatch | None:
    """Return the column of evalkit's that a title means, or None for a column of the user's own."""
    stem, unit = stem_and_unit(title)
    key = title_key(stem)
    # "Bytes/s" and "Times" are not `bytes` and `time_s`, although they have the same letters.
    is_misleading = title.casefold() == "times" or ("/" in title and key != "time")
    name = _NAME_OF_KEY.get(title_key(title))
    if name and not is_misleading and unit != "%":
        return TitleMatch(name, "s" if name == "time_s" else "")
    if match := _match_time(key, unit) or _match_setting(title) or _match_outcome(title):
        return match
    scale = title_unit(unit)
    if scale is None:
        return TitleMatch(_SYNONYMS[key], kind=MatchKind.SYNONYM) if key in _SYNONYMS else None
    for suffix in ("", "s", "mhz", "gbs", "mib"):
        name = _NAME_OF_KEY.get(key + suffix)
        if name and scale.kind == unit_kind(name):
            return TitleMatch(name, unit)
    return None


def _match_time(key: str, unit: str) -> TitleMatch | None:
    if unit and not is_time_unit(unit):
        return None
    # A title with no word for time, such as "mean", is the time only if it states a unit.
    if _TIME.fullmatch(key) or (unit and re.fullmatch(f"t|{_AVERAGE}", key)):
        return TitleMatch("time_s", unit, MatchKind.SYNONYM)
    if unit and (_MINIMUM_TIME.fullmatch(key) or re.fullmatch(_MINIMUM, key)):
        return TitleMatch("time_s", unit, MatchKind.MINIMUM)
    return None


def _match_setting(title: str) -> TitleMatch | None:
    """Recognise a title for the core clock, the memory clock or the power limit."""
    key = title_key(title)
    found = _SETTING_AND_UNIT.fullmatch(key)
    stem, unit = found.groups() if found else (key, "")
    scale = title_unit(unit)
    for name, pattern in _SETTINGS.items():
        if scale and scale.kind != unit_kind(name):
            continue
        if re.fullmatch(pattern, stem) or (scale and re.fullmatch(_VAGUE_SETTINGS[name], stem)):
            return TitleMatch(name, unit, MatchKind.SYNONYM)
    return None


def _match_outcome(title: str) -> TitleMatch | None:
    """Recognise a title for the measured power or energy. It must make its unit certain."""
    for name, pattern in _OUTCOMES.items():
        stem, unit = ending_unit(title, unit_kind(name))
        if unit and pattern.fullmatch(title_key(stem)):
            return TitleMatch(name, unit, MatchKind.SYNONYM)
        if _IN_BASE_UNITS[name].fullmatch(title_key(title)):
            return TitleMatch(name, kind=MatchKind.SYNONYM)
    return None


def unitless_outcome(title: str) -> str | None:
    """Return ``power_w`` or ``energy_j`` for a title that names one without a unit."""
    key = title_key(title)
    return next((name for name, pattern in _OUTCOMES.items() if pattern.fullmatch(key)), None)


def ending_unit(title: str, kind: str) -> tuple[str, str]:
    """Split off a title's last word if it is a unit of this kind, as in ``avg_power_mw``."""
    found = _LAST_WORD.fullmatch(title[:_MAX_TITLE_LENGTH])
    unit = title_unit(found[2]) if found else None
    if not found or not unit or unit.kind != kind:
        return title, ""
    # A title that is all in capitals cannot tell milli from mega.
    return found[1], found[2].lower() if title.isupper() else found[2]


def match_rank(title: str, match: TitleMatch) -> tuple[bool, bool, bool, MatchKind]:
    """Make a sort key that puts the best title for a column first. Equal keys mean a tie."""
    is_synonym = match.kind != MatchKind.NAME
    return title != match.name, is_synonym, is_synonym and not match.unit, match.kind


def titles_for(name: str, titles: Sequence[str]) -> list[str]:
    """List the titles that mean evalkit's column ``name``, with the best match first."""
    matches = {title: match for title in titles if (match := match_title(title))}
    found = [title for title, match in matches.items() if match.name == name]
    return sorted(found, key=lambda title: match_rank(title, matches[title]))


def find_title(wanted: str, titles: Sequence[str]) -> str | None:
    """Find the title that a spec calls ``wanted``, ignoring case, punctuation and unit if need be.

    Return None if no title fits, or if several fit equally well.
    """
    if wanted in titles:
        return wanted
    for similar in (
        [title for title in titles if title.casefold() == wanted.casefold()],
        [title for title in titles if title_key(title) == title_key(wanted)],
        [title for title in titles if title_key(stem_and_unit(title)[0]) == title_key(wanted)],
    ):
        if similar:
            return similar[0] if len(similar) == 1 else None
    return None


def base_unit(name: str) -> Unit | None:
    """Return the unit in which evalkit stores its column ``name``, if that has one."""
    if name not in KNOWN_ROLES:
        return None
    for suffix, unit in _UNIT_OF_SUFFIX.items():
        if name.endswith(suffix):
            return parse_unit(unit)
    return parse_unit("FLOP") if name.startswith("flops_") else None


def unit_kind(name: str) -> str:
    """Return the kind of unit that a column accepts. One that has no unit accepts percentages."""
    base = base_unit(name)
    return base.kind if base else "share"


def split_title(title: str) -> tuple[str, str]:
    """Split ``Time (ms)`` into ``Time`` and ``ms``. Brackets without a unit stay in the name."""
    title = unicodedata.normalize("NFKC", title).strip()
    found = _UNIT_IN_BRACKETS.fullmatch(title) if len(title) < _MAX_TITLE_LENGTH else None
    return (found[1], found[2]) if found and title_unit(found[2]) else (title, "")


def stem_and_unit(title: str) -> tuple[str, str]:
    """Split a title as ``split_title`` does, and also find a unit of time outside brackets.

    Examples are ``time_ms``, ``time/ms``, ``Time in ms`` and ``mean_ms_before``.
    """
    stem, unit = split_title(title)
    if unit:
        return stem, unit
    found = _UNIT_AS_SUFFIX.fullmatch(title[:_MAX_TITLE_LENGTH])
    if found and is_time_unit(found[2]):
        return found[1], found[2]
    if len(title) > 1 and is_time_unit(title):  # such as "ms". A lone "s" may be a size
        return "t", title
    unit = _time_unit_inside(title)
    return (_without_word(title, unit), unit) if unit else (stem, "")


def _time_unit_inside(title: str) -> str:
    """Find the unit in ``mean_ms_before`` or ``us/call``, but not in a name like ``ns_steps``."""
    units = [word for word in words_of(title) if len(word) > 1 and is_time_unit(word)]
    if len(units) != 1 or _is_per_time(title):
        return ""
    is_per_run = re.search(rf"{units[0]}\s*/|{units[0]}[\W_]+per[\W_]", title, re.IGNORECASE)
    return units[0] if is_per_run or is_statistic(title) or _HAS_TIME_WORD.search(title) else ""


def _is_per_time(title: str) -> bool:
    """Whether a title divides by a unit of time, as ``tokens_per_ms`` does."""
    title = title[:_MAX_TITLE_LENGTH]
    divisors = re.findall(r"(?<![^\W_])per[\W_]+([^\W_]+)", title, re.IGNORECASE)
    divisors += re.findall(r"/\s*([^\W_]+)(?=[\W_])", title)
    return any(map(is_time_unit, divisors))


def is_time_title(title: str) -> bool:
    """Whether a title states a unit of time. Rates like ``MBytes/sec`` and ``tokens_s`` do not."""
    stem, unit = stem_and_unit(title)
    if not is_time_unit(unit):
        return False
    if split_title(title)[1]:
        return True
    if _is_per_time(title):
        return False
    if _HAS_TIME_WORD.search(stem) or is_statistic(title) or _time_unit_inside(title):
        return True
    return parse_unit(unit) != parse_unit("s") and "/" not in title


def may_be_kernel_time(title: str) -> bool:
    """Whether a title such as ``mean_ms_before`` can be the kernel's time, if nothing else is."""
    if not is_time_title(title) or any(map(_NOT_KERNEL_TIME.fullmatch, words_of(title))):
        return False
    if is_statistic(title):
        return bool(average_word(title))
    return bool(_HAS_TIME_WORD.search(title) or _time_unit_inside(title))


def is_statistic(title: str) -> bool:
    """Whether a title has a word such as ``min``, ``mean`` or ``p99``."""
    return any(map(_STATISTIC.fullmatch, words_of(title)))


def average_word(title: str) -> str:
    """Return the word ``median``, ``mean``, ``avg``, ``average`` or ``p50`` if a title has one."""
    return next(filter(_AVERAGE_WORD.fullmatch, words_of(title)), "")


def is_rate_title(title: str) -> bool:
    """Whether a title states a bandwidth or a FLOP rate."""
    return any(pattern.search(title) for pattern in RATE_TITLES.values())


def is_size_title(title: str) -> bool:
    """Whether this is a usual title for a workload's size, such as ``n`` or ``batch_size``."""
    return bool(_SIZE.fullmatch(title_key(title)))


def is_repeat_count_title(title: str) -> bool:
    """Whether this is a usual title for the number of times that a benchmark ran a kernel."""
    return bool(_REPEAT_COUNT.fullmatch(title_key(title)))


def is_bookkeeping(title: str) -> bool:
    """Whether a title describes the measuring and not the work, such as a date or a run's ID."""
    return bool(_BOOKKEEPING.fullmatch(title_key(title)))


def timed_names(titles: Sequence[str]) -> list[str]:
    """Name the kernel or GPU that each column timed: ``Triton`` for ``Triton time (ms)``.

    A statistic that all the titles share is removed too, so ``gemm.median`` gives ``gemm``.
    """
    stems = [stem_and_unit(title)[0] for title in titles]
    names = [_HAS_TIME_WORD.sub("", stem).strip(" _-.:") or stem for stem in stems]
    averages = set(map(average_word, names))
    if len(titles) < 2 or len(averages) > 1 or averages == {""}:
        return names
    shared = f"{averages.pop()}|[Ss]tats"
    return [_without_word(name, shared) or name for name in names]


def words_of(title: str) -> list[str]:
    """Split a title at its spaces and punctuation."""
    return re.findall(r"[^\W_]+", title[:_MAX_TITLE_LENGTH])


def _without_word(title: str, word: str) -> str:
    return re.sub(rf"(?<![^\W_])(?:{word})(?![^\W_])[ _.-]?", "", title).strip(" _-.:")
