"""Format numbers, names and sentences for figures, tables and findings."""

import hashlib
import re
import textwrap
from collections.abc import Iterable
from itertools import zip_longest

import pandas as pd

from evalkit.data.columns import OUTCOMES, Target

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# A number that stands alone. The digits in names such as H100 and l2_bytes do not match.
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d+(?:[.,]\d+)*(?:[eE][-+]?\d+)?")
_COLUMN_LABELS = {
    "config": "configuration",
    "flops": "operations",
    **{name: f"measured {outcome.label}" for name, outcome in OUTCOMES.items()},
    "power_limit_w": "power limit in W",
    "memory_clock_mhz": "memory clock in MHz",
    "sm_count": "number of multiprocessors",
    "peak_flops": "peak rate of operations",
    "peak_fp32_flops": "peak fp32 rate",
    "peak_fp64_flops": "peak fp64 rate",
    "bandwidth_bytes_s": "memory bandwidth",
    "bandwidth_gb_s": "memory bandwidth in GB/s",
    "clock_mhz": "clock in MHz",
    "l2_mib": "L2 cache in MiB",
    "counted_flops": "counted operations",
    "seq_len": "sequence length",
}
_ACRONYMS = ("dram", "gpu", "l1", "l2", "sm")


def column_label(name: str) -> str:
    """Turn the name of a column or parameter into words: ``l2_hits`` becomes ``L2 hits``.

    A formula stays as it was written.
    """
    if re.search(r"[*/+(`]| - ", name):
        return name
    words = (word.upper() if word in _ACRONYMS else word for word in name.split("_"))
    return _COLUMN_LABELS.get(name, " ".join(words))


def capitalised(text: str) -> str:
    """Capitalise the first letter. Unlike ``str.capitalize``, leave the others as they are."""
    return text[:1].upper() + text[1:]


def brief_percent(value: float) -> str:
    """Format an error in percent in at most four characters, without the percent sign."""
    if value >= 9e9:
        return ">9e9"
    if value >= 9999.5:
        return f"{value:.0e}".replace("e+0", "e")
    if value >= 9.95:
        return f"{value:.0f}"
    return f"{value:.1f}"


def bias_text(bias: float) -> str:
    """Format a ratio of predicted to measured: two decimals, or two figures when far from 1."""
    if pd.isna(bias):
        return ""
    return f"{bias:.2f}" if 0.0995 <= bias < 9.995 else _two_figures(bias)


def factor_text(ratio: float) -> str:
    """Format a ratio as a factor, such as ``2.1×``."""
    if pd.isna(ratio):
        return ""
    return f"{ratio:.2f}×" if 0.8 <= ratio < 1.25 else f"{_two_figures(ratio)}×"


def miss_text(ratio: float, target: Target) -> str:
    """Word a ratio of predicted to measured, such as ``53 times too short`` or ``8% too high``."""
    over, under = ("long", "short") if target.is_time else ("high", "low")
    return f"{miss_size(ratio)} too {over if ratio >= 1 else under}"


def miss_size(ratio: float) -> str:
    """Word how far a ratio is from 1: in percent if it is near, and otherwise as a factor."""
    factor = max(ratio, 1 / ratio) if ratio else float("inf")
    return f"{abs(ratio - 1):.0%}" if factor < 1.5 else f"{_two_figures(factor)} times"


def _two_figures(value: float) -> str:
    if 9.95 <= value < 1e4:
        return f"{value:.0f}"
    return re.sub(r"e\+?(-?)0?", r"e\1", f"{value:#.2g}")


def folds_won_text(board: pd.DataFrame) -> pd.Series:
    """Format the folds that each model of a leaderboard won, such as ``2/9``."""
    counts = board[["folds_won", "n_folds"]].astype("Int64").astype("str")
    return (counts["folds_won"] + "/" + counts["n_folds"]).fillna("")


def tick_text(value: float) -> str:
    """Format the label of a tick, with a power of ten if it is very large or very small."""
    if value <= 0 or 0.00099 < value < 9999:
        return f"{value:.4g}"
    mantissa, _, exponent = f"{value:.2e}".partition("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(mantissa) == 1 else f"{float(mantissa):g}×{power}"


def join_names(names: Iterable[str], most: int = 12) -> str:
    """Join names as in "a, b and c". Those beyond the first ``most`` become "and 7 more"."""
    texts = list(names)
    if len(texts) > most + 1:
        texts[most:] = [f"{len(texts) - most:,} more"]
    *first, last = texts
    return f"{', '.join(first)} and {last}" if first else last


def join_sentences(*texts: str) -> str:
    """Join sentences with spaces, skipping any that are empty."""
    return " ".join(text for text in texts if text)


def one_line(text: object) -> str:
    """Replace line breaks and control characters with single spaces."""
    printable = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return " ".join(printable.split())


def shorten(text: object, most: int) -> str:
    """Shorten a name to ``most`` characters by replacing its middle with an ellipsis.

    The end is kept because C++ kernel names and swept models often differ only there.
    """
    line = one_line(text)
    if len(line) <= most:
        return line
    tail = (most - 1) * 2 // 5
    head = most - 1 - tail
    return f"{line[:head]}…{line[len(line) - tail :]}"


def wrap(text: str, most: int, n_lines: int = 2) -> str:
    """Wrap text to ``n_lines`` lines of ``most`` letters, shortening it if it is too long."""
    lines = textwrap.wrap(shorten(text, most * n_lines), most)
    if len(lines) > n_lines:
        lines[n_lines - 1 :] = [shorten(" ".join(lines[n_lines - 1 :]), most)]
    return "\n".join(lines)


def shorten_uniquely(texts: Iterable[object], most: int) -> list[str]:
    """Shorten several names so that they stay distinct.

    Names that would collide keep the part in which they differ, or as a last resort end in a hash.
    """
    names = [str(text) for text in texts]
    short = {name: shorten(name, most) for name in names}
    for retry in (_around_difference, _around_difference, _hashed):
        for colliding in keys_by_value(short).values():
            if len(colliding) > 1:
                short.update(zip(colliding, retry(colliding, most), strict=True))
    return [short[name] for name in names]


def keys_by_value(texts: dict[str, str]) -> dict[str, list[str]]:
    """Invert a mapping: give each distinct value the list of keys that have it."""
    names_of: dict[str, list[str]] = {}
    for name, text in texts.items():
        names_of.setdefault(text, []).append(name)
    return names_of


def _around_difference(names: list[str], most: int) -> list[str]:
    """Keep the start of each name, and the characters around the first one that differs."""
    lines = [one_line(name) for name in names]
    differing = (at for at, letters in enumerate(zip_longest(*lines)) if len(set(letters)) > 1)
    head = (most - 2) // 2
    room = most - 2 - head
    start = max(head, next(differing, 0) - room // 2)
    short = []
    for line in lines:
        ending = "…" if len(line) > start + room else ""
        short.append(f"{line[:head]}…{line[start : start + room]}{ending}")
    return short


def _hashed(names: list[str], most: int) -> list[str]:
    hashes = (hashlib.sha256(name.encode()).hexdigest()[:4] for name in names)
    return [f"{shorten(name, most - 5)} {end}" for name, end in zip(names, hashes, strict=True)]


def without_numbers(text: str) -> str:
    """Blank out every number in a free text, because any of them might be a measured time."""
    return _NUMBER.sub("[withheld]", text)
