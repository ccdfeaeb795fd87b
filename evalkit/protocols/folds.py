"""Turn a protocol's split into folds: choose the training GPUs, and move the timed runs."""

import math
import re
import zlib
from collections import deque
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, unknown
from evalkit._support.frames import column
from evalkit.data.columns import TARGET, Target
from evalkit.data.table import size_of, workload_numbers
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.protocols.picking import DEFAULT_PICK, PICKERS, Picker, checked_picks
from evalkit.protocols.splits import Cut, Split, get_split
from evalkit.spec.schema import ProtocolSpec, Role


@dataclass(frozen=True)
class RowSet:
    """A set of a table's rows, as a compressed bit mask, since a plan holds thousands of sets."""

    bits: bytes
    count: int

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        bits = zlib.compress(np.packbits(mask).tobytes(), zlib.Z_BEST_SPEED)
        return cls(bits, int(np.count_nonzero(mask)))

    @property
    def positions(self) -> np.ndarray:
        packed = np.frombuffer(zlib.decompress(self.bits), np.uint8)
        return np.flatnonzero(np.unpackbits(packed))


@dataclass(frozen=True)
class Fold:
    """The rows that a model learns from, and those that it is scored on.

    Attributes
    ----------
    train
        The training rows, including the timed runs that `calibration` or `budget` gives.
    donors
        The rows that the scored ones may take reference counters from. No timed run is among them.
    source_gpu
        The one GPU in training, under a split that has a fold for each source.
    emptied_pairs
        How many held-out (kernel, GPU) pairs have no row to score after calibration and reserve.
    inner
        The built-in splits to tune on within the training rows, in order of preference.
    """

    name: str
    train: RowSet
    scored: RowSet
    donors: RowSet
    source_gpu: str | None = None
    emptied_pairs: int = 0
    inner: tuple[str, ...] = ()

    @property
    def timed_runs(self) -> np.ndarray:
        """The positions of the held-out rows that were moved into training."""
        return np.setdiff1d(self.train.positions, self.donors.positions, assume_unique=True)


def make_folds(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    protocol: ProtocolSpec,
    seed: int,
    split: Split | None = None,
    picker: Picker | None = None,
    target: Target = TARGET,
) -> list[Fold]:
    """Cut a table in key order into the protocol's folds. Some may have no row left to score.

    ``split`` and ``picker`` are by default the built-in ones that the protocol names.
    """
    split = split or get_split(protocol.split)
    rows = frame[[name for name in frame if roles.get(name) == "static"]]
    gpus, _ = pd.factorize(rows["gpu"], sort=True)
    wanted = {name: _spellings(name) for name in protocol.folds or []}

    # A picker finds the other GPUs' values under `time_s`, whatever the target is.
    frame = frame if target.is_time else frame.assign(time_s=frame[target.column])

    folds = []
    names = []
    most_gpus = 0
    for cut in split.cuts(rows, protocol, np.random.default_rng(seed)):
        train = ~cut.held_out if cut.train is None else cut.train
        if not (train.any() and cut.held_out.any()):
            continue
        names.append(cut.name)
        if wanted and not any(cut.name in spellings for spellings in wanted.values()):
            continue
        if protocol.train_gpus:
            gpu_order = _training_gpu_order(gpus[train], cut.name, seed)
            most_gpus = max(most_gpus, len(gpu_order))
            train = train & np.isin(gpus, gpu_order[: protocol.train_gpus])
        fold = _fold(cut, train, rows, gpus, protocol, cut.inner or split.inner)
        if protocol.budget is not None:
            runs, scored = _spend_budget(frame, roles, cut.held_out, train, protocol, seed, picker)
            fold = replace(fold, train=RowSet.of(train | runs), scored=RowSet.of(scored))
        folds.append(fold)

    if not names:
        raise InputError(
            f"{protocol.split} finds no fold with rows both to train on and to score in this data. "
            "`evalkit check` on the data says which splits it supports.",
            ("split",),
        )
    unmatched = [name for name, spellings in wanted.items() if spellings.isdisjoint(names)]
    if unmatched:
        raise InputError(unknown("fold", unmatched[0], names), ("folds",))
    if protocol.train_gpus and protocol.train_gpus > most_gpus:
        raise InputError(
            f"no fold has {protocol.train_gpus} GPUs to train on. Give {most_gpus} or fewer.",
            ("train_gpus",),
        )
    return folds


def _spellings(fold_name: str) -> set[str]:
    """Return the fold's name as given, and its catalogue name if it means exactly one GPU."""
    candidates = built_in_catalogue().candidates(fold_name)
    return {fold_name, *candidates} if len(candidates) == 1 else {fold_name}


def _training_gpu_order(training_gpus: np.ndarray, fold_name: str, seed: int) -> np.ndarray:
    """Draw the order in which a fold takes its training GPUs under ``train_gpus``.

    It does not depend on how many are taken, so the subsets of a learning curve are nested. Each
    fold has its own order, so that the curve is not that of one lucky first GPU.
    """
    random = np.random.default_rng([seed, zlib.crc32(fold_name.encode())])
    return random.permutation(np.unique(training_gpus))


def _fold(
    cut: Cut,
    train: np.ndarray,
    rows: pd.DataFrame,
    gpus: np.ndarray,
    protocol: ProtocolSpec,
    inner: tuple[str, ...],
) -> Fold:
    """Complete a cut: move its calibration runs into training, and find its reference rows."""
    is_training_gpu = np.zeros(gpus.max() + 1, bool)
    is_training_gpu[gpus[train]] = True
    donors = ~cut.held_out & is_training_gpu[gpus]

    scored = cut.held_out
    emptied_pairs = 0
    most_picks = max(protocol.calibration, protocol.reserve)
    if most_picks:
        picks = _calibration_ranks(rows, cut.held_out, most_picks)
        train = train | ((picks > 0) & (picks <= protocol.calibration))
        scored = scored & (picks == 0)
        held_out_pairs = int((picks == 1).sum())
        scored_pairs = len(rows.loc[scored, ["kernel", "gpu"]].drop_duplicates())
        emptied_pairs = held_out_pairs - scored_pairs
    return Fold(
        name=cut.name,
        train=RowSet.of(train),
        scored=RowSet.of(scored),
        donors=RowSet.of(donors),
        source_gpu=cut.source_gpu,
        emptied_pairs=emptied_pairs,
        inner=inner,
    )


def _spend_budget(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    held_out: np.ndarray,
    train: np.ndarray,
    protocol: ProtocolSpec,
    seed: int,
    picker: Picker | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Halve each held-out GPU's rows. Return masks of the runs from one half, and of the other.

    The halves depend on neither the budget nor the picker. The GPUs of one fold share an order of
    the workloads, so that a workload which is scored on one is not timed on its sibling.
    """
    label = str(protocol.pick or DEFAULT_PICK)
    picker = picker or PICKERS.find(label)
    static = [name for name in frame if roles.get(name) == "static"]
    counters = [name for name in frame if roles.get(name) == "counter"]
    gpus = sorted(frame.loc[held_out, "gpu"].unique())
    entropy = [seed, *(zlib.crc32(gpu.encode()) for gpu in gpus)]
    workloads = workload_numbers(frame)
    turns = np.random.default_rng(entropy).permutation(workloads[-1] + 1)[workloads]

    runs = np.zeros(len(frame), bool)
    scored = held_out.copy()
    for position, gpu in enumerate(gpus):
        on_gpu = (frame["gpu"] == gpu).to_numpy()
        rows = np.flatnonzero(held_out & on_gpu)
        half = np.sort(rows[np.argsort(turns[rows])[: len(rows) // 2]])
        scored[half] = False
        if budget := min(protocol.budget or 0, len(half)):
            candidates = frame[static].take(half).reset_index(drop=True)
            measured = frame.loc[train & ~on_gpu, [*static, *counters, TARGET.column]]
            random = np.random.default_rng([*entropy, position + 1])
            picks = checked_picks(
                picker, label, candidates, measured.reset_index(drop=True), budget, random
            )
            runs[half[picks]] = True
    return runs, scored


# Calibration runs, which are picked by size and never by time


def halving_order(n: int, k: int) -> list[int]:
    """Pick ``k`` of ``n`` sorted rows, so that each pick halves a gap between earlier ones.

    The first is the middle row (the upper of two).
    """
    picks: list[int] = []
    gaps = deque([(0, n)])
    while gaps and len(picks) < k:
        low, high = gaps.popleft()
        if low < high:
            middle = (low + high) // 2
            picks.append(middle)
            gaps.extend([(low, middle), (middle + 1, high)])
    return picks


def _calibration_ranks(rows: pd.DataFrame, held_out: np.ndarray, k: int) -> np.ndarray:
    """Number the first ``k`` picks of each held-out (kernel, GPU) pair from 1. Other rows get 0."""
    positions = np.flatnonzero(held_out)
    size = size_of(rows).to_numpy()[positions]
    if np.isnan(size).all():
        size = rows["config"].iloc[positions].map(_size_in).to_numpy(float)
    threads = column(rows, "threads").to_numpy()[positions]
    pairs = rows[["kernel", "gpu"]].iloc[positions].groupby(["kernel", "gpu"])

    numbers = np.zeros(len(rows), int)
    for members in pairs.indices.values():
        # The sort is stable, so ties stay in the order of their configs.
        by_size = members[np.lexsort((threads[members], size[members]))]
        picks = by_size[halving_order(len(by_size), k)]
        numbers[positions[picks]] = np.arange(len(picks)) + 1
    return numbers


def _size_in(config: str) -> float:
    """Return the log of the product of a config's non-zero numbers, as in ``m=64 n=4096``."""
    numbers = map(float, re.findall(r"\d+(?:\.\d+)?", config))
    return sum(math.log(number) for number in numbers if number > 0)
