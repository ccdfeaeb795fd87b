"""Kernels that each add a known number of one operation or access to a plain write."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np

from evalkit.opencl.cases import Case
from evalkit.opencl.kernels.builder import ARRAYS, COMPLEX, INTERVAL, KernelBuilder
from evalkit.opencl.launch import KernelLaunch
from evalkit.opencl.source import Source

_REPEATS = (3, 10, 32)
_OPERATIONS = {
    f"{prefix}_{name}": (kind, symbol)
    for prefix, kind in (("float", "float"), ("int", "uint"))
    for name, symbol in (("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/"))
} | {"logic": ("uint", "^")}
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_USUAL_GROUP = 256
_OTHER_GROUPS = (1, 2, 4, 8, 16, 32, 64, 128, 512)
_MAX_CHAINS = 4
_SCATTER = 2654435761  # Knuth's multiplicative hash


def microbenchmarks(side: int, largest_group: int) -> list[Case]:
    """Return every microbenchmark, on ``side`` by ``side`` items. ``side`` is a power of two."""
    group = usual_group(side, largest_group)
    builders = [*_operations(), *_reads(), *_local(group), _independent_chains()]
    cases = [builder.case(result, side, group) for builder, result in builders]
    return [*cases, *_loops(side, group), *_launches(side, group, largest_group)]


def usual_group(side: int, largest_group: int) -> int:
    """Return the default work-group size, or the largest power of two that the device allows."""
    return min(_USUAL_GROUP, side, 2 ** int(np.log2(largest_group)))


def cache_probe(span: int, side: int, group: int) -> Case:
    """Scattered reads among the first ``span`` floats of an array. ``span`` is a power of two."""
    builder = KernelBuilder("cache")
    builder.buffers["a"] = "float"
    index = builder.let(
        "uint",
        f"((uint)i * {_SCATTER}u >> 4) & m",
        lambda v: (v["i"].astype(np.uint32) * np.uint32(_SCATTER) >> 4) & v["m"],
    )
    value = builder.let("float", f"a[{index}]", lambda v: v["a"][v[index]])
    case = builder.case(value, side, group, m=span - 1)
    return replace(case, launch=replace(case.launch, arguments=case.launch.arguments | {"a": span}))


def _start(name: str) -> tuple[KernelBuilder, str]:
    builder = KernelBuilder(name)
    return builder, builder.cast("float", "i")


def _operations() -> Iterator[tuple[KernelBuilder, str]]:
    """Generate kernels that repeat one operation, in chains that a compiler cannot shorten.

    Each reads one value first, so that a few operations overlap with memory as they do in real
    kernels.
    """
    for name, (kind, symbol) in _OPERATIONS.items():
        for count in (1, 4) if name == "int_div" else _REPEATS:
            builder = KernelBuilder(f"{name}_{count}")
            value = builder.read("a", "i")
            if kind == "float":
                yield builder, _float_chains(builder, value, symbol, count)
            else:
                whole = _integer_chains(builder, symbol, count)
                yield builder, builder.apply(value, "+", builder.cast("float", whole))
    for name, count in (("sqrt", 1), ("sqrt", 3), ("cos", 1), ("exp", 1)):
        builder = KernelBuilder(f"{name}_{count}")
        value = builder.read("a", "i")
        for _ in range(count):
            value = builder.call(name, value)
        yield builder, value


def _float_chains(builder: KernelBuilder, value: str, symbol: str, count: int) -> str:
    n_chains = min(count // 4, _MAX_CHAINS) or 1
    chains = [builder.apply(value, symbol, builder.number(1.1 + at / 10)) for at in range(n_chains)]
    for step in range(count - 2 * len(chains) + 1):
        chains[step % len(chains)] = builder.apply(chains[step % len(chains)], symbol, "s")
    return reduce(lambda total, chain: builder.apply(total, symbol, chain), chains)


def _integer_chains(builder: KernelBuilder, symbol: str, count: int) -> str:
    """Add integer operations that each combine two earlier results, so none can be folded."""
    if symbol == "/":
        divisors = [builder.apply(name, "+", "m") for name in "yxmi"[:count]]
        return reduce(
            lambda total, by: builder.apply(total, "+", builder.apply("i", "/", by)), divisors, "m"
        )
    values = [builder.cast("uint", name) for name in "mxyi"]
    for step in range(count):
        if symbol == "^" and step % 3 == 1:  # without shifts, the terms would cancel
            values.append(builder.apply(values[-1], ">>", values[0]))
        else:
            values.append(builder.apply(values[-3], symbol, values[-1]))
    return values[-1]


def _independent_chains() -> tuple[KernelBuilder, str]:
    """Generate enough independent multiply-adds to fill the device's pipelines."""
    builder, start = _start("multiply_add")
    values = [builder.apply(start, "+", builder.number(float(chain))) for chain in range(8)]
    for _ in range(8):
        values = [_multiply_add(builder, value) for value in values]
    return builder, _sum(builder, values)


def _multiply_add(builder: KernelBuilder, value: str) -> str:
    return builder.let("float", f"{value} * s + s", lambda v: v[value] * v["s"] + v["s"])


def _reads() -> Iterator[tuple[KernelBuilder, str]]:
    sets: dict[str, list[tuple[str, str | int]]] = {"identical_8": [("a", "i")] * 8}
    sets |= {f"constant_{n}": [(ARRAYS[k % 6], k) for k in range(n)] for n in (1, 4, 12)}
    sets |= {
        f"interval_{n}": [(ARRAYS[k // 3], INTERVAL[k % 3]) for k in range(n)]
        for n in (1, 3, 6, 12)
    }
    sets |= {f"continuous_{n}": [(array, "i") for array in ARRAYS[:n]] for n in (1, 2, 3, 4, 6)}
    for name, index in zip(("transposed", "gathered"), COMPLEX, strict=True):
        sets |= {f"{name}_{n}": [(array, index) for array in ARRAYS[:n]] for n in (1, 2, 4)}
    for name, reads in sets.items():
        builder = KernelBuilder(f"read_{name}")
        yield builder, _sum(builder, [builder.read(*read) for read in reads])


def _local(group: int) -> Iterator[tuple[KernelBuilder, str]]:
    """Generate kernels whose work items exchange values through local memory, with barriers."""
    for swaps, reads in ((1, 1), (1, 8), (4, 1)):
        builder, value = _start(f"local_{swaps}_{reads}")
        builder.lines += [f"__local float tile[{group}];", "int l = get_local_id(0);"]
        total = value
        for swap in range(swaps):
            if swap > 0:
                builder.lines.append(_BARRIER)
            builder.lines += [f"tile[l] = {value} + {swap};", _BARRIER]
            for read in range(1, reads + 1):
                total = builder.apply(total, "+", _read_tile(builder, read % group, swap))
        yield builder, total


def _read_tile(builder: KernelBuilder, other: int, swap: int) -> str:
    return builder.let("float", f"tile[l ^ {other}]", lambda v: (v["i"] ^ other) + swap)


def _loops(side: int, group: int) -> Iterator[Case]:
    builder = KernelBuilder("loop")
    value = builder.let("float", "x", lambda v: v["x"] + v["m"] * v["s"])
    builder.lines.append(f"for (int k = 0; k < m; k++) {value} += s;")
    return (builder.case(value, side, group, m=count) for count in (4, 16))


def _launches(side: int, group: int, largest_group: int) -> Iterator[Case]:
    """Generate the cases that vary the launch: its global size and its work-group size."""
    empty = Source(Path("empty.cl"), "__kernel void empty(int n) {}\n")
    for n in dict.fromkeys((min(group, side), max(side // 4, group), side)):
        yield Case(empty, "empty", KernelLaunch((n, n), (group, 1), size=n))
    yield Case(empty, "empty", KernelLaunch((group,), (group,), size=group))
    builder, value = _start("write")
    yield from (builder.case(value, n, group) for n in dict.fromkeys((max(side // 2, group), side)))
    builder, value = _start("write_transposed")
    yield builder.case(value, side, group, at=COMPLEX[0])
    builder = KernelBuilder("group")
    value = builder.apply(builder.read("a", "i"), "*", "s")
    for other in _OTHER_GROUPS:
        if other <= min(largest_group, side):
            yield builder.case(value, side, other)


def _sum(builder: KernelBuilder, values: list[str]) -> str:
    return reduce(lambda total, value: builder.apply(total, "+", value), values)
