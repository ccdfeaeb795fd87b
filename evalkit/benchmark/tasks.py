"""A benchmark's tasks: one for each protocol of a spec, with a track and a fingerprint."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from evalkit._support.errors import InputError, listing, unknown
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest
from evalkit._support.frames import column
from evalkit.benchmark.contestants import COUNTERS, WORK, YARDSTICK
from evalkit.data.columns import KEY, STAND_INS
from evalkit.data.datasets import dataset_names, fetch_dataset, get_dataset
from evalkit.data.table import Measurements
from evalkit.engine.plan import Plan
from evalkit.protocols.folds import Fold
from evalkit.report.benchmark.view import ALL, ENOUGH_COVERAGE, FEW_RUNS
from evalkit.spec.loader import Origin
from evalkit.spec.schema import ProtocolSpec, Spec

_HASH_LENGTH = 12
_TRACK_OF_SPLIT = {
    "leave-one-gpu-out": "new-gpu",
    "leave-one-architecture-out": "new-architecture",
    "next-generation": "new-architecture",
    "leave-one-kernel-out": "new-kernel",
}


class Fingerprint(BaseModel, frozen=True):
    """Hashes of a task's rows and folds. They are kept apart so that a mismatch can be explained.

    Attributes
    ----------
    rows, times
        Hashes of the workloads with their GPUs, and of their measured times.
    columns
        A hash of each column that models may see, with its role.
    folds
        A hash of every fold's seed, name, training rows and scored rows.
    counters
        The protocol's ``counters``.
    """

    n_rows: int
    rows: str
    times: str
    columns: dict[str, str]
    n_folds: int
    folds: str
    counters: str

    @classmethod
    def of(cls, data: Measurements, folds: list[tuple[int, Fold]], counters: str) -> Self:
        """Take the fingerprint of a table, and of its folds with their seeds."""
        frame = data.frame
        visible = [name for name in frame if name not in KEY and data.roles[name] != "timing"]
        return cls(
            n_rows=len(frame),
            rows=_hash(_portable(frame[name]) for name in KEY),
            times=_hash([_portable(frame[data.target.column])]),
            columns={
                name: _hash([data.roles[name], _portable(frame[name])]) for name in sorted(visible)
            },
            n_folds=len(folds),
            folds=_hash(
                (seed, fold.name, fold.train.positions.tolist(), fold.scored.positions.tolist())
                for seed, fold in folds
            ),
            counters=counters,
        )

    def difference_from(self, other: "Fingerprint") -> str:
        """Say how this one differs from the other. The text is empty if they are the same."""
        if self.n_rows != other.n_rows:
            return f"it has {self.n_rows:,} rows, not {other.n_rows:,}"
        if self.rows != other.rows:
            return "it has other workloads or GPUs"
        differences = []
        if self.times != other.times:
            differences.append("its measured times differ")
        changed = [
            name
            for name in sorted(self.columns.keys() | other.columns.keys())
            if self.columns.get(name) != other.columns.get(name)
        ]
        if changed:
            differences.append(f"it differs in {listing(changed, 4)}")
        if self.n_folds != other.n_folds:
            differences.append(f"it has {self.n_folds:,} folds, not {other.n_folds:,}")
        elif self.folds != other.folds:
            differences.append("its folds hold other rows")
        if self.counters != other.counters:
            differences.append(f"its `counters` is {self.counters}, not {other.counters}")
        return ", and ".join(differences)


class TaskInfo(BaseModel, frozen=True):
    """A task: a sample of a dataset, and a protocol.

    Attributes
    ----------
    about
        The dataset in one line, if it is a named one.
    budget
        The timed runs that a model gets on each held-out GPU.
    offers
        Which of ``work`` and ``counters`` its rows have.
    gpus
        The held-out GPU of each fold. It is empty unless every fold holds out one GPU.
    """

    track: str
    dataset: str
    about: str = ""
    sealed: bool
    budget: int = 0
    offers: tuple[str, ...] = ()
    gpus: dict[str, str] = {}
    fingerprint: Fingerprint


def track_of(protocol: ProtocolSpec) -> str:
    """Return the track: what follows the last slash in the name, or else that of the split."""
    _, slash, track = (protocol.name or "").rpartition("/")
    if slash and track not in ("", ALL):
        return track
    if protocol.budget:
        return FEW_RUNS
    split = str(protocol.split)
    return _TRACK_OF_SPLIT.get(split, split)


def check_tracks(wanted: Iterable[str], tracks: Iterable[str]) -> None:
    """Raise ``InputError`` for a wanted track that no task has."""
    known = [ALL, *dict.fromkeys(tracks)]
    for track in wanted:
        if track not in known:
            raise InputError(f"--track: {unknown('track', track, known)}")


def is_wanted(track: str, wanted: Collection[str]) -> bool:
    """Return whether a track is among those wanted. An empty ``wanted`` means all of them."""
    return not wanted or ALL in wanted or track in wanted


def runnable(spec: Spec, origin: Origin, tracks: Collection[str]) -> tuple[Spec, Origin]:
    """Keep only the spec's tasks that are in these tracks, and whose datasets can be fetched."""
    check_tracks(tracks, map(track_of, spec.protocols))
    sources = {
        position: _sources(spec, protocol)
        for position, protocol in enumerate(spec.protocols)
        if is_wanted(track_of(protocol), tracks)
    }
    every = dict.fromkeys(name for names in sources.values() for name in names)
    absent = {name for name in every if name in dataset_names() and not _can_fetch(name)}
    kept = [position for position, names in sources.items() if absent.isdisjoint(names)]
    if not kept:
        raise InputError(
            f"No task can run without {listing(sorted(absent))}. Run `evalkit fetch` where there "
            "is a network, or set EVALKIT_DATA_MIRROR."
        )
    protocols = [spec.protocols[position] for position in kept]
    return spec.model_copy(update={"protocols": protocols}), _with_protocols(origin, kept)


def _with_protocols(origin: Origin, kept: list[int]) -> Origin:
    """Renumber the origin's protocols to those kept, so that an error names the right line."""
    lines = {}
    for key, line in origin.lines.items():
        if len(key) < 2 or key[0] != "protocols" or not isinstance(key[1], int):
            lines[key] = line
        elif key[1] in kept:
            lines[("protocols", kept.index(key[1]), *key[2:])] = line
    return replace(origin, lines=lines)


def tasks_of(plan: Plan) -> dict[str, TaskInfo]:
    """Describe each task of a plan, by name. The plan must include the yardstick."""
    tasks = {}
    fits_by_model = plan.fits_by_model()
    for protocol in plan.spec.protocols:
        fits = fits_by_model[str(protocol.name), YARDSTICK]
        folds = [(fit.seed, fit.fold) for fit in fits]
        sources = _sources(plan.spec, protocol)
        named = [get_dataset(source) for source in sources if source in dataset_names()]
        data = plan.data[fits[0].data_id]
        tasks[str(protocol.name)] = TaskInfo(
            track=track_of(protocol),
            dataset=", ".join(sources),
            about="; ".join(dataset.summary for dataset in named),
            sealed=any(dataset.sealed for dataset in named),
            budget=protocol.budget or 0,
            offers=_offered_inputs(data.frame, str(protocol.counters)),
            gpus=_held_out_gpus(data.frame, [fit.fold for fit in fits]),
            fingerprint=Fingerprint.of(data, folds, str(protocol.counters)),
        )
    return tasks


def _offered_inputs(frame: pd.DataFrame, counters: str) -> tuple[str, ...]:
    """Say whether enough rows have FLOPs and bytes, stated or counted, and profiler counters."""
    stated = pd.DataFrame({name: column(frame, name) for name in STAND_INS})
    counted = pd.DataFrame({name: column(frame, source) for name, source in STAND_INS.items()})
    is_counted = counted.notna() & (counters != "none")
    rows_with = {WORK: (stated.notna() | is_counted).all(axis=1), COUNTERS: is_counted.any(axis=1)}
    return tuple(name for name, has in rows_with.items() if has.mean() >= ENOUGH_COVERAGE)


def _held_out_gpus(frame: pd.DataFrame, folds: list[Fold]) -> dict[str, str]:
    gpus = {fold.name: frame["gpu"].take(fold.scored.positions).unique() for fold in folds}
    if any(len(of_fold) != 1 for of_fold in gpus.values()):
        return {}
    return {name: str(of_fold[0]) for name, of_fold in gpus.items()}


def check_comparable(these: dict[str, TaskInfo], those: dict[str, TaskInfo], label: str) -> None:
    """Raise ``InputError`` unless one of these tasks, from ``label``, is the same among those."""
    if these.keys().isdisjoint(those):
        raise InputError(
            f"{label}: has no task in common with the other models: its tasks are "
            f"{listing(these, 3)}. Benchmark its models on the same tasks."
        )
    differing = differences(these, those)
    if differing.keys() == these.keys() & those.keys():
        task, difference = next(iter(differing.items()))
        raise InputError(
            f"{label}: its {task} is not the task that the other models were scored on: "
            f"{difference}. Benchmark its models again."
        )


def differences(these: dict[str, TaskInfo], those: dict[str, TaskInfo]) -> dict[str, str]:
    """Say how each of these tasks differs from its namesake among those, if it does."""
    found = {
        name: task.fingerprint.difference_from(those[name].fingerprint)
        for name, task in these.items()
        if name in those
    }
    return {name: difference for name, difference in found.items() if difference}


def _sources(spec: Spec, protocol: ProtocolSpec) -> list[str]:
    data = protocol.data or spec.data
    return [str(source) for source in data.source] if data else []


def _can_fetch(dataset: str) -> bool:
    try:
        fetch_dataset(dataset)
    except InputError as error:
        listener().say(f"The tasks of {dataset} are skipped, for every model. {error}", "warning")
        return False
    return True


def _hash(parts: Iterable[object]) -> str:
    return digest(*parts)[:_HASH_LENGTH]


def _portable(values: pd.Series) -> object:
    """Return a column's values in a form that hashes the same on every machine."""
    if not pd.api.types.is_numeric_dtype(values):
        return values.fillna("").tolist()
    # Single precision drops the last bits, in which machines' arithmetic differs.
    numbers = values.to_numpy(float).astype("<f4")
    numbers[np.isnan(numbers)] = np.nan  # one bit pattern for every gap
    return hashlib.sha256(numbers.tobytes()).hexdigest()
