"""A protocol: its entry in the spec, the split that it names, and its description for captions."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._support.errors import InputError, under
from evalkit._support.formatting import share
from evalkit.data.table import Measurements
from evalkit.plugins import Registry, short_name
from evalkit.protocols.custom_splits import is_splitter, split_from
from evalkit.protocols.folds import Fold, make_folds
from evalkit.protocols.picking import DEFAULT_PICK, PICKERS, Picker
from evalkit.protocols.splits import Split, built_in_splits
from evalkit.spec.schema import SPLIT_KEYS, ProtocolSpec

SPLITS = Registry(
    kind="split",
    built_in=built_in_splits,
    accepts=is_splitter,
    expected="a class or object with a `split` method, or a function of the rows",
)


@dataclass(frozen=True)
class Protocol:
    """A protocol that is ready to cut a table.

    ``spec`` has its name and ``counters`` set, and names its split and picker in text, so it
    can go to a worker. Only ``split`` and ``picker`` may hold a user's code, and they stay where
    the run is planned.
    """

    spec: ProtocolSpec
    split: Split
    picker: Picker | None = None

    @property
    def is_random(self) -> bool:
        """Whether another seed gives other folds."""
        spec = self.spec
        return self.split.random or spec.train_gpus is not None or spec.budget is not None

    def folds(self, data: Measurements, seeds: list[int]) -> dict[int, list[Fold]]:
        """Return the folds for each seed. Seeds that give the same folds share one list."""

        def cut(seed: int) -> list[Fold]:
            return make_folds(
                data.frame, data.roles, self.spec, seed, self.split, self.picker, data.target
            )

        if self.is_random:
            return {seed: cut(seed) for seed in seeds}
        return dict.fromkeys(seeds, cut(seeds[0]))

    def description(self, data: Measurements, folds: list[Fold]) -> dict[str, Any]:
        """Describe the protocol for the run folder, with a sentence on what its models knew.

        The sentence says what the folds gave, which may be less than the spec asked for.
        """
        predicted = _predicted(self.spec, self.split, data, folds)
        counters = _counters(self.spec, data, folds)
        runs = _calibration_runs(self.spec.calibration)
        if self.spec.budget is not None:
            runs = _budget_runs(self.spec, data, folds)
        known = [_STATIC, *_times_on_other_gpus(data, folds), counters]
        return self.spec.model_dump(exclude={"data", "models", "folds", "pretrain_on"}) | {
            "random": self.split.random,
            "knew": f"Each model predicted {predicted}, knowing {', '.join(known)}, and {runs}.",
            "knew_parts": {"predicted": predicted, "known": [*known, runs]},
        }


def find_protocol(given: ProtocolSpec, folder: Path = Path()) -> Protocol:
    """Find the entry's split and fill in its defaults. A key that would be ignored is refused."""
    reference = _reference(given.split)
    label = short_name(reference)
    with under("split"):
        split = as_split(_find(given.split, folder), label)
    for key in SPLIT_KEYS:
        if getattr(given, key) and key not in split.keys:
            raise InputError(f"`{key}` means nothing to {label}. Remove it.", (key,))
    _check_budget(given)
    pick = None
    picker = None
    if given.budget is not None:
        pick = _reference(given.pick or DEFAULT_PICK)
        with under("pick"):
            picker = _find_picker(given.pick or DEFAULT_PICK, folder)
    filled = {
        "pick": pick,
        "split": reference,
        "name": given.name or _default_name(label, given.train_gpus, given.budget, pick),
        "counters": given.counters or split.counters,
    }
    return Protocol(given.model_copy(update=filled), split, picker)


def as_split(found: Any, label: str) -> Split:
    """Return what ``SPLITS`` found as a ``Split``, wrapping a user's splitter if need be."""
    return found if isinstance(found, Split) else split_from(found, label)


def _find(split: Any, folder: Path) -> Any:
    if isinstance(split, str):
        return SPLITS.find(split, folder)
    if not is_splitter(split):
        raise InputError(f"a split must be a name, or {SPLITS.expected}.", ())
    return split


def _find_picker(pick: Any, folder: Path) -> Picker:
    found: Picker = PICKERS.find(pick, folder) if isinstance(pick, str) else pick
    if not PICKERS.accepts(found):
        raise InputError(f"`pick` must be a name, or {PICKERS.expected}.", ())
    return found


def _check_budget(given: ProtocolSpec) -> None:
    if given.budget is None and given.pick is not None:
        raise InputError("`pick` needs a `budget` of runs. Add one, such as 8.", ("pick",))
    for key in ("calibration", "reserve"):
        if given.budget is not None and getattr(given, key):
            raise InputError(
                f"`budget` and `{key}` both set rows aside as timed runs. Keep one.", (key,)
            )


def _reference(given: Any) -> str:
    """Return a split's or a picker's name as text, even where the spec gave an object."""
    if isinstance(given, str):
        return given
    return str(getattr(given, "__name__", type(given).__name__))


def _default_name(label: str, train_gpus: int | None, budget: int | None, pick: str | None) -> str:
    """Name a protocol after its split, and after the settings that a curve varies."""
    parts = [label]
    if train_gpus is not None:
        parts.append(f"from-{train_gpus}")
    if budget is not None:
        parts.append("1-run" if budget == 1 else f"{budget}-runs")
    if pick not in (None, DEFAULT_PICK):
        parts.append(short_name(str(pick)))
    return "-".join(parts)


# What the models knew

_STATIC = "the description of each workload and GPU"
_COUNTERS = {
    "own": "the profiler counters of the run being predicted",
    "reference": "the same workload's profiler counters from another GPU",
    "none": "no profiler counters of the run being predicted",
}

_PICKED = {DEFAULT_PICK: "picked to be informative", "random": "picked at random"}


def _predicted(protocol: ProtocolSpec, split: Split, data: Measurements, folds: list[Fold]) -> str:
    """Complete the sentence "Each model predicted ..."."""
    unseen = split.unseen.replace("{group}", (protocol.group or "").replace("_", " "))
    if protocol.known_share:
        unseen += f" ({_known_share(data, folds):.0%} of pairs known)"
    if protocol.train_gpus:
        unseen += f" (training on {_training_gpus(data, folds)})"
    return unseen


def _known_share(data: Measurements, folds: list[Fold]) -> float:
    pairs = data.frame.groupby(["kernel", "gpu"]).ngroup().to_numpy()
    known = [len(np.unique(pairs[fold.donors.positions])) for fold in folds]
    return float(np.mean(known)) / (pairs.max() + 1)


def _training_gpus(data: Measurements, folds: list[Fold]) -> str:
    counts = [data.frame["gpu"].take(fold.donors.positions).nunique() for fold in folds]
    if min(counts) < max(counts):
        return f"{min(counts)} to {max(counts)} GPUs"
    return "1 GPU" if counts[0] == 1 else f"{counts[0]} GPUs"


def _times_on_other_gpus(data: Measurements, folds: list[Fold]) -> list[str]:
    """Say that training held the scored workloads' measurements on other GPUs, if it did."""
    workloads = data.frame.groupby(["kernel", "config"]).ngroup().to_numpy()
    is_known = np.concatenate(
        [
            np.isin(workloads[fold.scored.positions], workloads[fold.train.positions])
            for fold in folds
        ]
    )
    if not is_known.any():
        return []
    some = "" if is_known.all() else f" (for {share(float(is_known.mean()))} of the rows)"
    return [f"the same workload's measured {data.target.label} on other GPUs{some}"]


def _counters(protocol: ProtocolSpec, data: Measurements, folds: list[Fold]) -> str:
    shown = bool(data.having("counter"))
    if shown and protocol.counters == "reference":
        workloads = data.frame.groupby(["kernel", "config"]).ngroup().to_numpy()
        shown = any(
            np.isin(workloads[fold.scored.positions], workloads[fold.donors.positions]).any()
            for fold in folds
        )
    return _COUNTERS[protocol.counters or "none"] if shown else "no profiler counters"


def _budget_runs(protocol: ProtocolSpec, data: Measurements, folds: list[Fold]) -> str:
    gpus = data.frame["gpu"]
    counts: list[int] = []
    for fold in folds:
        held_out = gpus.take(fold.scored.positions).unique()
        counts += list(gpus.take(fold.timed_runs).value_counts().reindex(held_out, fill_value=0))
    most = max(counts)
    if not most:
        return "no timed run"
    runs = "1 timed run" if most == 1 else f"{most} timed runs"
    if min(counts) < most:
        runs = f"{min(counts)} to {runs}"
    pick = str(protocol.pick)
    how = _PICKED.get(pick, f"picked by {short_name(pick)}")
    return f"{runs} on each held-out GPU ({how})"


def _calibration_runs(count: int) -> str:
    if count == 0:
        return "no calibration run"
    runs = "1 timed run" if count == 1 else f"{count} timed runs"
    return f"{runs} of each held-out kernel and GPU pair"
