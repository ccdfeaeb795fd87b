"""Which symbols, in the files of different tools, are one kernel."""

from collections import defaultdict
from collections.abc import Sequence

from evalkit.data.kernel_names import (
    CUT_MARK,
    abbreviates,
    function_name,
    readable_name,
    shortened,
    tagged,
)
from evalkit.data.profilers._series import Series

_Source = tuple[int, str]


def kernel_names(series: Sequence[Series]) -> dict[Series, str]:
    """The name of each series' kernel.

    Overloads get a tag. A symbol that its tool has shortened takes the name of another source's
    kernel, if there is only one that it could be, and no other symbol beside it could be that one.
    """
    names = _own_names(series)
    if len({one.source for one in series}) == 1:
        return names
    of_function = defaultdict(list)
    for one in series:
        of_function[function_name(one.symbol)].append(one)
    for function, related in of_function.items():
        # A bare function fits any spelling, so the spellings are made to agree first.
        spelt_out = [one for one in related if one.symbol != function]
        bare = [one for one in related if one.symbol == function]
        for some in (spelt_out, bare):
            names |= _fuller_names(some, related, names)
    return names


def _own_names(series: Sequence[Series]) -> dict[Series, str]:
    is_code = {one.symbol: one.layout.has_symbols for one in series}
    readable = {name: (readable_name if is_code[name] else shortened)(name) for name in is_code}
    symbols_of = defaultdict(set)
    for one in series:
        symbols_of[one.source, readable[one.symbol]].add(one.symbol)
    overloaded = {name for (_, name), symbols in symbols_of.items() if len(symbols) > 1}
    names = {}
    for one in series:
        name = readable[one.symbol]
        names[one] = tagged(name, one.symbol.replace(" ", "")) if name in overloaded else name
    return names


def _fuller_names(
    shortened: list[Series], related: list[Series], names: dict[Series, str]
) -> dict[Series, str]:
    """For those of ``shortened`` that have one, the name of the kernel that they must be."""
    names_in: dict[_Source, set[str]] = defaultdict(set)
    for one in related:
        names_in[one.source].add(names[one])
    # A spelling that a tool with whole names also has needs no other.
    confirmed = {names[one] for one in related if not one.layout.replays}

    fuller = {}
    claims: dict[tuple[_Source, str], set[str]] = defaultdict(set)
    for one in shortened:
        drops_scopes = one.layout.replays and names[one] not in confirmed
        is_cut = one.symbol.endswith(CUT_MARK)
        candidates = {
            names[other]
            for other in related
            if names[other] not in names_in[one.source]
            and abbreviates(
                one.symbol,
                other.symbol,
                drops_scopes=drops_scopes or (is_cut and other.layout.replays),
            )
        }
        if len(candidates) == 1:
            fuller[one] = candidates.pop()
            claims[one.source, fuller[one]].add(one.symbol)
    return {one: name for one, name in fuller.items() if len(claims[one.source, name]) == 1}
