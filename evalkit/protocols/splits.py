"""The built-in splits, each of which decides the rows that a fold holds out.

To add one, write a function that yields its cuts, and list it in ``BUILT_IN_SPLITS``.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit.data.steps import is_step
from evalkit.data.table import as_text, size_of
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.spec.schema import Counters, ProtocolSpec

_DEFAULT_RANDOM_FOLDS = 5
_FROM_CATALOGUE = ("architecture", "year")
_MOST_VALUES_IN_A_NAME = 3
_HELD_OUT_SHARE = 0.25  # of the distinct values, under `larger-sizes` and `top-of-range`

_Cell = tuple[str, str]  # a kernel and a GPU


@dataclass(frozen=True)
class Cut:
    """One fold before calibration, as masks over the table's rows.

    ``train`` is by default all that is not held out. ``inner`` is by default the split's own.
    """

    name: str
    held_out: np.ndarray
    train: np.ndarray | None = None
    source_gpu: str | None = None
    inner: tuple[str, ...] | None = None


Cuts = Callable[[pd.DataFrame, ProtocolSpec, np.random.Generator], Iterator[Cut]]


@dataclass(frozen=True)
class Split:
    """A way to cut the table into folds.

    Attributes
    ----------
    holds_out
        What a fold holds out, for ``evalkit list splits``.
    unseen
        Completes the sentence "Each model predicted ...".
    counters
        The protocol's ``counters``, where the spec gives none.
    cuts
        Yields the cuts of a table, which it gets in key order and without times or counters.
    inner
        The built-in splits to tune on within a fold's training rows. The first that those rows
        allow is used.
    keys
        Which of the optional protocol keys, ``SPLIT_KEYS``, this split accepts.
    random
        Whether another seed gives other folds.
    """

    holds_out: str
    unseen: str
    counters: Counters
    cuts: Cuts
    inner: tuple[str, ...]
    keys: tuple[str, ...] = ("n_folds",)
    random: bool = False


def _random_fold_name(repeat: int, fold: int, protocol: ProtocolSpec) -> str:
    """Name a random fold from its repeat and its number, which both start at 0."""
    if (protocol.repeats or 1) > 1:
        return f"repeat {repeat + 1}, fold {fold + 1}"
    return f"fold {fold + 1}"


# Groups of rows that share a value, and are held out together


def check_groups(rows: pd.DataFrame, column: str, noun: str) -> None:
    """Refuse a column that has a gap, or only one value. ``noun`` is its plural, for messages."""
    blank = rows[column].isna()
    if blank.any():
        gpus = listing(rows.loc[blank, "gpu"].unique(), 4)
        fix = "Fill it in"
        if column in _FROM_CATALOGUE:
            fix = "Describe them in a table given as `gpus`"
        raise InputError(
            f"`{column}` is missing on {blank.sum():,} rows, of {gpus}. "
            f"{fix}, or leave them out with `require: [{column}]`.",
            ("split",),
        )
    values = rows[column].drop_duplicates()
    if len(values) < 2:
        raise InputError(
            f"this split needs at least two {noun}, and the data has only "
            f"{listing(as_text(values))}. "
            "Add measurements, or choose another split from `evalkit list splits`.",
            ("split",),
        )


def _groups_of(
    rows: pd.DataFrame, column: str, noun: str, n_folds: int | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and row mask of each value of ``column``, or of ``n_folds`` packs of values.

    The masks are made one at a time, since a table may have thousands of kernels.
    """
    check_groups(rows, column, noun)
    codes, values = pd.factorize(rows[column], sort=True)
    names = as_text(pd.Series(values)).tolist()
    if n_folds and n_folds < len(names):
        for pack in _even_packs(np.bincount(codes), n_folds):
            yield pack_name([names[code] for code in pack]), np.isin(codes, pack)
    else:
        for code, name in enumerate(names):
            yield name, codes == code


def _even_packs(sizes: np.ndarray, n_packs: int) -> list[list[int]]:
    """Pack the groups into packs of similar total size, and return each pack's positions.

    The largest remaining group always goes to the lightest pack.
    """
    packs: list[list[int]] = [[] for _ in range(n_packs)]
    totals = np.zeros(n_packs, int)
    for position in np.argsort(-sizes, kind="stable"):
        lightest = totals.argmin()
        packs[lightest].append(int(position))
        totals[lightest] += sizes[position]
    return sorted(sorted(pack) for pack in packs)


def pack_name(names: list[str]) -> str:
    """Name a fold that holds out these values, as in ``T4 + L4 + 3 more``."""
    if len(names) > _MOST_VALUES_IN_A_NAME:
        shown = names[: _MOST_VALUES_IN_A_NAME - 1]
        names = [*shown, f"{len(names) - len(shown)} more"]
    return " + ".join(names)


def _leave_one_out(column: str, noun: str) -> Cuts:
    """Return the function that holds out each value of ``column`` in turn."""

    def cuts(rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator) -> Iterator[Cut]:
        for name, mask in _groups_of(rows, column, noun, protocol.n_folds):
            yield Cut(name, mask)

    return cuts


# The splits


def _next_generation(
    rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator
) -> Iterator[Cut]:
    """Hold out each architecture, and train on those whose first GPU came in an earlier year."""
    architectures = dict(_groups_of(rows, "architecture", "architectures"))
    check_groups(rows, "year", "years of release")
    arrival = rows.groupby("architecture")["year"].transform("min").to_numpy()
    years = {name: arrival[mask][0] for name, mask in architectures.items()}
    for name in sorted(years, key=lambda name: years[name]):
        yield Cut(name, held_out=architectures[name], train=arrival < years[name])


def _from_one_gpu(
    rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator
) -> Iterator[Cut]:
    """Train on one GPU and hold out another, for every ordered pair."""
    gpus = _groups_of(rows, "gpu", "GPUs")
    for (source, on_source), (target, on_target) in permutations(gpus, 2):
        yield Cut(f"{source} -> {target}", held_out=on_target, train=on_source, source_gpu=source)


def _leave_one_group_out(
    rows: pd.DataFrame, protocol: ProtocolSpec, random: np.random.Generator
) -> Iterator[Cut]:
    """Hold out each value of the column named by ``group``, such as a precision."""
    group = _group_column(rows, protocol)
    return _leave_one_out(group, f"values of `{group}`")(rows, protocol, random)


def _top_of_range(
    rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator
) -> Iterator[Cut]:
    """Hold out one GPU's highest values of ``group``. No GPU's highest values are in training."""
    group = _group_column(rows, protocol)
    check_groups(rows, group, f"values of `{group}`")
    if not pd.api.types.is_numeric_dtype(rows[group]):
        raise InputError(f"`{group}` is text, so it has no range. Name a number.", ("group",))
    by_gpu = rows.groupby("gpu")[group]
    levels = by_gpu.transform("nunique")
    from_top = by_gpu.rank(method="dense", ascending=False)
    is_top = ((levels > 1) & (from_top <= np.ceil(_HELD_OUT_SHARE * levels))).to_numpy()
    for gpu in sorted(rows["gpu"].unique()):
        yield Cut(gpu, held_out=is_top & (rows["gpu"] == gpu).to_numpy(), train=~is_top)


def _group_column(rows: pd.DataFrame, protocol: ProtocolSpec) -> str:
    if protocol.group is None:
        raise InputError(
            "this split needs `group`, the column whose values are held out.", ("split",)
        )
    if protocol.group not in rows:
        raise InputError(unknown("static column", protocol.group, rows.columns), ("group",))
    return protocol.group


def _leave_both_out(
    rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator
) -> Iterator[Cut]:
    """Hold out one kernel on one GPU, and train on the rows that share neither."""
    gpus = list(_groups_of(rows, "gpu", "GPUs"))
    for kernel, of_kernel in _groups_of(rows, "kernel", "kernels", protocol.n_folds):
        for gpu, on_gpu in gpus:
            neither = ~of_kernel & ~on_gpu
            yield Cut(f"{kernel} on {gpu}", held_out=of_kernel & on_gpu, train=neither)


def _larger_sizes(
    rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator
) -> Iterator[Cut]:
    """Hold out the largest sizes of one kernel, on every GPU."""
    size = size_of(rows).to_numpy()
    if np.isnan(size).all():
        raise InputError(
            "this split needs a size: a static `problem_size`, `bytes` or `flops` column.",
            ("split",),
        )
    for kernel, members in sorted(rows.groupby("kernel").indices.items()):
        sizes = np.unique(size[members][np.isfinite(size[members])])
        if len(sizes) > 1:
            largest = sizes[-math.ceil(_HELD_OUT_SHARE * len(sizes)) :]
            held_out = np.zeros(len(rows), bool)
            held_out[members] = size[members] >= largest[0]
            yield Cut(str(kernel), held_out)


def _missing_cells(
    rows: pd.DataFrame, protocol: ProtocolSpec, random: np.random.Generator
) -> Iterator[Cut]:
    """Hold out random (kernel, GPU) pairs: the cells of the matrix of kernels by GPUs.

    The cells are dealt into folds. With ``known_share``, each fold is an independent draw.
    """
    check_groups(rows, "gpu", "GPUs")
    check_groups(rows, "kernel", "kernels")
    groups = rows.groupby(["kernel", "gpu"])
    cell_of_row = groups.ngroup().to_numpy()
    cells = groups.size().index.tolist()

    def shuffled() -> list[int]:
        return random.permutation(len(cells)).tolist()

    share = protocol.known_share
    n_folds = protocol.n_folds or (1 if share and protocol.repeats else _DEFAULT_RANDOM_FOLDS)
    for repeat in range(protocol.repeats or 1):
        if share is None:
            folds = _deal_cells(cells, shuffled(), n_folds)
        else:
            most = max(1, round((1 - share) * len(cells)))
            folds = [_removable_cells(cells, shuffled(), most) for _ in range(n_folds)]
        for fold, hidden in enumerate(folds):
            yield Cut(_random_fold_name(repeat, fold, protocol), np.isin(cell_of_row, hidden))


def _deal_cells(cells: list[_Cell], order: list[int], n_folds: int) -> list[list[int]]:
    """Deal the cells into folds, so that each fold leaves every kernel and GPU a training cell.

    A cell that its own fold cannot hold out goes to the first fold that can.
    """
    folds = [
        _removable_cells(cells, part.tolist(), len(part)) for part in np.array_split(order, n_folds)
    ]
    for at, fold in enumerate(folds):
        placed = set().union(*folds)
        left_over = [cell for cell in order if cell not in placed]
        folds[at] = _removable_cells(cells, fold + left_over, len(cells))
    return folds


def _removable_cells(cells: list[_Cell], candidates: list[int], most: int) -> list[int]:
    """Return the first ``most`` candidates that are not their kernel's or GPU's last cell."""
    left_of_kernel = Counter(kernel for kernel, _ in cells)
    left_of_gpu = Counter(gpu for _, gpu in cells)
    hidden: list[int] = []
    for cell in candidates:
        kernel, gpu = cells[cell]
        if len(hidden) < most and left_of_kernel[kernel] > 1 and left_of_gpu[gpu] > 1:
            left_of_kernel[kernel] -= 1
            left_of_gpu[gpu] -= 1
            hidden.append(cell)
    return hidden


def _random_rows(
    rows: pd.DataFrame, protocol: ProtocolSpec, random: np.random.Generator
) -> Iterator[Cut]:
    """Hold out random rows. This is optimistic, since a row's neighbours are in training."""
    n_folds = protocol.n_folds or _DEFAULT_RANDOM_FOLDS
    for repeat in range(protocol.repeats or 1):
        fold_of = random.permutation(len(rows)) % n_folds
        for fold in range(n_folds):
            yield Cut(_random_fold_name(repeat, fold, protocol), fold_of == fold)


def _whole_steps(
    rows: pd.DataFrame, protocol: ProtocolSpec, _: np.random.Generator
) -> Iterator[Cut]:
    """Hold out one GPU's whole steps, and train on the single workloads of the other GPUs."""
    steps = is_step(rows)
    if steps.all() or not steps.any():
        raise InputError(
            "this split needs steps to score and workloads to learn from, as in "
            "`source: [neusight, neusight-steps]`.",
            ("split",),
        )
    for key in ("calibration", "budget"):
        if getattr(protocol, key):
            raise InputError(
                f"no model learns from a timed step, so `{key}` would change nothing. Remove it.",
                (key,),
            )
    learned_from = ~steps & ~rows["gpu"].isin(_unseen_gpus(rows, protocol)).to_numpy()
    for gpu in sorted(rows.loc[steps, "gpu"].unique()):
        on_gpu = (rows["gpu"] == gpu).to_numpy()
        yield Cut(gpu, held_out=steps & on_gpu, train=learned_from & ~on_gpu)


def _unseen_gpus(rows: pd.DataFrame, protocol: ProtocolSpec) -> list[str]:
    """Return the GPUs of ``params: {unseen: [...]}``, which no fold trains on."""
    params = dict(protocol.params or {})
    names = params.pop("unseen", [])
    if params:
        raise InputError(unknown("parameter", next(iter(params)), ["unseen"]), ("params",))
    present = set(rows["gpu"])
    gpus: list[str] = []
    for name in map(str, names if isinstance(names, list) else [names]):
        meant = present.intersection([name, *built_in_catalogue().candidates(name)])
        if len(meant) != 1:
            raise InputError(unknown("GPU", name, sorted(meant or present)), ("params", "unseen"))
        gpus += meant
    return gpus


BUILT_IN_SPLITS = {
    "leave-one-gpu-out": Split(
        holds_out="one GPU",
        unseen="a GPU left out of training",
        counters="reference",
        cuts=_leave_one_out("gpu", "GPUs"),
        inner=("leave-one-gpu-out",),
    ),
    "leave-one-architecture-out": Split(
        holds_out="every GPU of one architecture",
        unseen="GPUs of an architecture left out of training",
        counters="reference",
        cuts=_leave_one_out("architecture", "architectures"),
        inner=("leave-one-architecture-out", "leave-one-gpu-out"),
    ),
    "next-generation": Split(
        holds_out="an architecture: training has only those whose first GPU came in "
        "an earlier year",
        unseen="GPUs of an architecture newer than any in training",
        counters="reference",
        cuts=_next_generation,
        inner=("next-generation", "leave-one-gpu-out"),
        keys=(),
    ),
    "from-one-gpu": Split(
        holds_out="a target GPU: training is one source GPU, with a fold for each ordered pair",
        unseen="one GPU after training on a single other",
        counters="reference",
        cuts=_from_one_gpu,
        inner=("leave-one-kernel-out",),  # one GPU cannot be split by GPU
        keys=(),
    ),
    "leave-one-kernel-out": Split(
        holds_out="one kernel",
        unseen="a kernel left out of training",
        counters="own",
        cuts=_leave_one_out("kernel", "kernels"),
        inner=("leave-one-kernel-out",),
    ),
    "leave-one-group-out": Split(
        holds_out="one value of the column named by `group`",
        unseen="a value of {group} left out of training",
        counters="own",
        cuts=_leave_one_group_out,
        inner=("leave-one-group-out",),
        keys=("group", "n_folds"),
    ),
    "leave-both-out": Split(
        holds_out="a kernel and a GPU: training has neither, and only their pair is scored",
        unseen="a kernel on a GPU, both left out of training",
        counters="reference",
        cuts=_leave_both_out,
        inner=("leave-both-out", "leave-one-kernel-out", "leave-one-gpu-out"),
    ),
    "larger-sizes": Split(
        holds_out="the top quarter of one kernel's sizes",
        unseen="the largest quarter of a kernel's sizes, left out of training on every GPU",
        counters="none",
        cuts=_larger_sizes,
        inner=("larger-sizes",),
        keys=(),
    ),
    "top-of-range": Split(
        holds_out="the top quarter of one GPU's values of `group`, such as its clocks",
        unseen="the top quarter of a GPU's range of {group}, left out of training on every GPU",
        counters="none",
        cuts=_top_of_range,
        inner=("top-of-range",),
        keys=("group",),
    ),
    "missing-cells": Split(
        holds_out="a share of the (kernel, GPU) pairs, leaving every kernel and GPU one",
        unseen="pairs of a known kernel and a known GPU that were left out of training",
        counters="reference",
        cuts=_missing_cells,
        inner=("missing-cells", "leave-one-gpu-out"),
        keys=("n_folds", "repeats", "known_share"),
        random=True,
    ),
    "random-rows": Split(
        holds_out="a share of the rows: the optimistic one, for contrast",
        unseen="random rows, with the same kernels and GPUs in training",
        counters="own",
        cuts=_random_rows,
        inner=("random-rows",),
        keys=("n_folds", "repeats"),
        random=True,
    ),
    "whole-steps": Split(
        holds_out="one GPU's whole steps: training is the single workloads of the other GPUs",
        unseen="whole steps, as sums of workloads, on a GPU left out of training",
        counters="none",
        cuts=_whole_steps,
        inner=("leave-one-gpu-out",),
        keys=("params",),
    ),
}


def built_in_splits() -> dict[str, Split]:
    """Return the built-in splits by name, in alphabetical order."""
    return dict(sorted(BUILT_IN_SPLITS.items()))


def get_split(name: str) -> Split:
    """Return a built-in split. For a name that a user gave, see ``find_protocol``."""
    return BUILT_IN_SPLITS[name]
