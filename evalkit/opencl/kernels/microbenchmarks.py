"""Kernels that each add a known number of one operation or one class of access to a plain write."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from evalkit.opencl.cases import Case
from evalkit.opencl.kernels.draft import ARRAYS, COMPLEX, INTERVAL, Draft
from evalkit.opencl.launch import Launch
from evalkit.opencl.source import Source

_REPEATS = (2, 8, 24)
_FLOAT = {"float_add": "+", "float_sub": "-", "float_mul": "*", "float_div": "/"}
_INTEGER = {"int_add": "+", "int_sub": "-", "int_mul": "*"}
_SCATTER = 2654435761  # Knuth's multiplicative hash


def microbenchmarks(side: int, largest_group: int) -> list[Case]:
    """All of them, on ``side`` by ``side`` work items. ``side`` is a power of two."""
    group = min(256, side, 2 ** int(np.log2(largest_group)))
    drafts = [*_operations(), *_reads(), *_local(group), _independent_chains()]
    cases = [draft.case(result, side, group) for draft, result in drafts]
    return [*cases, *_loops(side, group), *_launches(side, group, largest_group)]


def cache_probe(span: int, side: int, group: int) -> Case:
    """Scattered reads among the first ``span`` floats of an array. ``span`` is a power of two."""
    draft = Draft("cache")
    draft.buffers["a"] = "float"
    index = draft.let(
        "uint",
        f"((uint)i * {_SCATTER}u >> 4) & m",
        lambda v: (v["i"].astype(np.uint32) * np.uint32(_SCATTER) >> 4) & v["m"],
    )
    case = draft.case(draft.let("float", f"a[{index}]", lambda v: v["a"][v[index]]), side, group, m=span - 1)
    return replace(case, launch=replace(case.launch, arguments=case.launch.arguments | {"a": span}))


def _start(name: str) -> tuple[Draft, str]:
    draft = Draft(name)
    return draft, draft.cast("float", "i")


def _operations() -> Iterator[tuple[Draft, str]]:
    """Each result feeds the next operation, and no compiler can shorten the chain."""
    for count in _REPEATS:
        for name, symbol in _FLOAT.items():
            draft, value = _start(f"{name}_{count}")
            yield draft, reduce(lambda last, _, d=draft, s=symbol: d.apply(last, s, "s"), range(count), value)  # type: ignore[misc]
        for name, symbol in (_INTEGER | {"logic": "^", "int_div": "/"}).items():
            if name != "int_div" or count < _REPEATS[-1]:
                yield _integer_chain(f"{name}_{count}", symbol, count)
    for name, function, count in (("sqrt", np.sqrt, 2), ("log1p", np.log1p, 1), ("cos", np.cos, 1), ("exp", np.exp, 1)):
        draft = Draft(f"special_{name}")
        value = draft.apply(draft.cast("float", "x"), "*", draft.number(2**-14))
        for _ in range(count):
            value = draft.let("float", f"{name}({value})", lambda v, f=function, x=value: f(v[x]))  # type: ignore[misc]
        yield draft, value


def _integer_chain(name: str, symbol: str, count: int) -> tuple[Draft, str]:
    draft = Draft(name)
    one = draft.cast("uint", "m")
    older, newer = (draft.apply(draft.cast("uint", start), "|", one) for start in "ix")
    for step in range(count):
        if symbol == "/":
            newer = draft.apply(draft.apply(older, "/", newer), "|", one)
        elif symbol == "^" and step % 2:
            newer = draft.apply(newer, ">>", one)
        else:
            older, newer = newer, draft.apply(*((newer, symbol, older) if symbol != "-" else (older, symbol, newer)))
    return draft, draft.cast("float", newer)


def _independent_chains() -> tuple[Draft, str]:
    """Enough multiply-adds at once to fill the device's pipelines."""
    draft, start = _start("multiply_add")
    values = [draft.apply(start, "+", draft.number(float(chain))) for chain in range(8)]
    for _ in range(8):
        values = [draft.let("float", f"{x} * s + s", lambda v, x=x: v[x] * v["s"] + v["s"]) for x in values]  # type: ignore[misc]
    return draft, _sum(draft, values)


def _reads() -> Iterator[tuple[Draft, str]]:
    sets: dict[str, list[tuple[str, str | int]]] = {"identical_8": [("a", "i")] * 8}
    sets |= {f"constant_{n}": [(ARRAYS[k % 6], k) for k in range(n)] for n in (1, 4, 12)}
    sets |= {f"interval_{n}": [(ARRAYS[k // 3], INTERVAL[k % 3]) for k in range(n)] for n in (1, 3, 6, 12)}
    sets |= {f"continuous_{n}": [(array, "i") for array in ARRAYS[:n]] for n in (1, 2, 3, 4, 6)}
    for name, index in zip(("transposed", "gathered"), COMPLEX, strict=True):
        sets |= {f"{name}_{n}": [(array, index) for array in ARRAYS[:n]] for n in (1, 3)}
    for name, reads in sets.items():
        draft = Draft(f"read_{name}")
        yield draft, _sum(draft, [draft.read(*read) for read in reads])


def _local(group: int) -> Iterator[tuple[Draft, str]]:
    """Work items swap values through local memory, reading several between each pair of barriers."""
    for swaps, reads in ((1, 1), (1, 8), (4, 1)):
        draft, value = _start(f"local_{swaps}_{reads}")
        draft.lines += [f"__local float tile[{group}];", "int l = get_local_id(0);"]
        total = value
        for swap in range(swaps):
            barrier = "barrier(CLK_LOCAL_MEM_FENCE);"
            draft.lines += [barrier] * bool(swap) + [f"tile[l] = {value} + {swap};", barrier]
            for other in (np.arange(reads) + 1) % group:
                got = draft.let("float", f"tile[l ^ {other}]", lambda v, k=other, add=swap: (v["i"] ^ k) + add)  # type: ignore[misc]
                total = draft.apply(total, "+", got)
        yield draft, total


def _loops(side: int, group: int) -> Iterator[Case]:
    draft = Draft("loop")
    value = draft.let("float", "x", lambda v: v["x"] + v["m"] * v["s"])
    draft.lines.append(f"for (int k = 0; k < m; k++) {value} += s;")
    return (draft.case(value, side, group, m=count) for count in (4, 16))


def _launches(side: int, group: int, largest_group: int) -> Iterator[Case]:
    """An empty kernel and a write over sizes, a scattered write, and a copy over work-group sizes."""
    empty = Source(Path("empty.cl"), "__kernel void empty(int n) {}\n")
    for n in dict.fromkeys((min(group, side), max(side // 4, group), side)):
        yield Case(empty, "empty", Launch((n, n), (group, 1), size=n))
    yield Case(empty, "empty", Launch((group,), (group,), size=group))
    draft, value = _start("write")
    yield from (draft.case(value, n, group) for n in dict.fromkeys((max(side // 2, group), side)))
    draft, value = _start("write_transposed")
    yield draft.case(value, side, group, at=COMPLEX[0])
    draft = Draft("group")
    value = draft.apply(draft.read("a", "i"), "*", "s")
    yield from (draft.case(value, side, g) for g in (1, 2, 4, 8, 16, 32, 64, 128, 512) if g <= min(largest_group, side))


def _sum(draft: Draft, values: list[str]) -> str:
    return reduce(lambda total, value: draft.apply(total, "+", value), values)
