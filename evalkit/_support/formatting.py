"""Format times and numbers for people. NaN becomes an empty text."""

import math

_TIME_UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "ps": 1e-12}
_SIZE_UNITS = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}


def figures(value: float) -> str:
    """Format to three significant figures, or as a whole number from 100 up.

    >>> [figures(value) for value in (0.5, 12.345, 99.96, 12345.6)]
    ['0.500', '12.3', '100', '12,346']
    """
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"


def seconds(value: float, *, plain: bool = False) -> str:
    """Format a time in the unit that suits it. ``plain`` writes ``us``, for a terminal.

    >>> seconds(3.44e-4), seconds(3.44e-4, plain=True), seconds(0.9999), seconds(0)
    ('344 µs', '344 us', '1.00 s', '0')
    """
    if math.isnan(value):
        return ""
    if value == 0:
        return "0"
    rounded = abs(float(f"{value:.3g}"))
    unit = next((unit for unit, size in _TIME_UNITS.items() if rounded >= size), "ps")
    text = f"{figures(value / _TIME_UNITS[unit])} {unit}"
    return text.replace("µ", "u") if plain else text


def percent(value: float) -> str:
    """Format a value that is already in percent, to about three figures and without ``%``.

    >>> [percent(value) for value in (1.234, 12.34, 1234.5, 3.47e6)]
    ['1.23', '12.3', '1234', '3.5e6']
    """
    if math.isnan(value):
        return ""
    if abs(value) >= 1e5:
        return f"{value:.1e}".replace("e+0", "e").replace("e+", "e")
    if abs(value) >= 99.95:
        return f"{value:.0f}"
    return f"{value:.1f}" if abs(value) >= 9.995 else f"{value:.2f}"


def share(value: float) -> str:
    """Format a fraction as a percentage, which is never rounded to 0% or 100%.

    >>> [share(value) for value in (0, 0.001, 0.5, 0.999, 1)]
    ['0%', '<1%', '50%', '>99%', '100%']
    """
    if math.isnan(value):
        return ""
    if 0 < value <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= value < 1 else f"{value:.0%}"


def number(value: float) -> str:
    """Format to four figures without trailing zeros, or as a whole number from 1,000 up.

    >>> number(2), number(0.123456), number(1234567.8)
    ('2', '0.1235', '1,234,568')
    """
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def size(value_bytes: float) -> str:
    """Format a number of bytes in binary units.

    >>> size(512), size(3 * 2**19)
    ('512 B', '1.5 MiB')
    """
    for unit, unit_bytes in _SIZE_UNITS.items():
        if value_bytes >= unit_bytes:
            return f"{number(value_bytes / unit_bytes)} {unit}"
    return f"{number(value_bytes)} B"


def count(how_many: int, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun, in the singular or the plural.

    >>> count(1, "row"), count(1200, "row"), count(2, "launch", "launches")
    ('1 row', '1,200 rows', '2 launches')
    """
    if how_many == 1:
        return f"1 {noun}"
    return f"{how_many:,} {plural or noun + 's'}"
