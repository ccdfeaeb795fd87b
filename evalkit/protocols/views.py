"""Build the rows that a model receives. A model can reach nothing that is not put in here.

Held-out rows never show a ``timing`` column. They show their own counters, none, or *reference*
counters: those of the same workload on the most similar other GPU.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.frames import column
from evalkit.data.columns import KEY, KNOWN_ROLES, STAND_INS, TARGET, Target
from evalkit.protocols.folds import Fold, RowSet, make_folds
from evalkit.protocols.splits import get_split
from evalkit.spec.schema import Counters, ProtocolSpec, Role

_NO_ROW = -1  # a position that ``take`` fills with a gap
# In a fit on every row, a GPU with at most this share of the best-covered GPU's rows has "a few".
_FEW_RUNS_SHARE = 0.25


def _default_protocol() -> ProtocolSpec:
    return ProtocolSpec(split="leave-one-gpu-out", counters="own")


@dataclass(frozen=True)
class Context:
    """What a model may know about the task that it is fitted for. It holds no row and no time.

    Attributes
    ----------
    hidden
        The columns that training rows have and held-out rows will lack.
    stand_ins
        Those of ``flops`` and ``bytes`` that are filled from counters on some rows.
    inner
        The built-in splits to tune on, in order of preference. By default, the protocol split's.
    sources
        The source of each public dataset in the task. It is empty for a user's table.
    target
        The quantity to predict.
    timed_runs
        The kernel, config and GPU of each training row that `calibration` or `budget` gave.
    """

    protocol: ProtocolSpec = field(default_factory=_default_protocol)
    roles: dict[str, Role] = field(default_factory=lambda: dict(KNOWN_ROLES))
    hidden: frozenset[str] = frozenset()
    stand_ins: tuple[str, ...] = ()
    seed: int = 0
    inner: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    target: Target = TARGET
    timed_runs: frozenset[tuple[str, str, str]] = field(default=frozenset(), repr=False)

    def is_timed_run(self, X: pd.DataFrame) -> np.ndarray:
        """Flag the training rows that are timed runs on a held-out GPU, or of a held-out kernel."""
        if not self.timed_runs:
            return np.zeros(len(X), bool)
        return np.asarray(pd.MultiIndex.from_frame(X[list(KEY)]).isin(self.timed_runs))

    def as_held_out(self, rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
        """Show training ``rows`` as held-out rows, with any reference counters from ``others``."""
        rows = self._as_measurements(rows, np.nan)
        roles = self._roles_of(rows)
        references = self._as_measurements(others, np.nan)
        return held_out_rows(rows, roles, self.protocol.counters or "none", references)

    def inner_folds(
        self, X: pd.DataFrame, y: pd.Series | np.ndarray, most: int = 5
    ) -> Iterator["InnerFold"]:
        """Yield at most ``most`` folds of the training rows, for tuning.

        They are cut and shown as the outer protocol does. There are none if the rows are too few.
        """
        frame = self._as_measurements(X, y)
        roles = self._roles_of(frame)
        for split in self.inner or get_split(self.protocol.split).inner:
            protocol = self._inner_protocol(split, most)
            try:
                folds = make_folds(frame, roles, protocol, self.seed)
            except InputError:
                continue
            folds = [fold for fold in folds if fold.scored.count]
            drawn = np.random.default_rng(self.seed).permutation(len(folds))[:most]
            for fold in (folds[at] for at in np.sort(drawn)):
                view = make_view(frame, roles, protocol, fold, self.seed, self.target)
                context = replace(view.context, sources=self.sources)
                view = replace(view, context=context)
                rows = fold.scored.positions
                yield InnerFold(fold.name, view, frame[self.target.column].to_numpy()[rows], rows)
            if folds:
                return

    def _roles_of(self, frame: pd.DataFrame) -> dict[str, Role]:
        roles: dict[str, Role] = {name: self.roles.get(name, "static") for name in frame}
        return roles | {self.target.column: "timing"}

    def _as_measurements(self, X: pd.DataFrame, y: pd.Series | np.ndarray | float) -> pd.DataFrame:
        """Undo what ``make_view`` added to the training rows, and put their target back."""
        frame = X.drop(columns="reference_gpu", errors="ignore").reset_index(drop=True)
        frame[self.target.column] = np.asarray(y)
        for name in self.stand_ins:
            if name in frame:
                frame[name] = frame[name].mask(frame[name] == column(frame, STAND_INS[name]))
        return frame

    def _inner_protocol(self, split: str, most: int) -> ProtocolSpec:
        changes = {
            "split": split,
            "n_folds": max(most, 2) if "n_folds" in get_split(split).keys else None,
            "folds": None,
            "repeats": None,
            "reserve": 0,
            "train_gpus": None,
            "budget": None,
            "pick": None,
        }
        return self.protocol.model_copy(update=changes)


@dataclass(frozen=True)
class FoldView:
    """One fold as a model sees it: ``train`` with its ``times``, and the ``held_out`` rows."""

    train: pd.DataFrame
    times: pd.Series
    held_out: pd.DataFrame
    context: Context


@dataclass(frozen=True)
class InnerFold:
    """A fold within the training rows, with its held-out rows' times and positions."""

    name: str
    view: FoldView
    measured: np.ndarray
    rows: np.ndarray


def make_view(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    protocol: ProtocolSpec,
    fold: Fold,
    seed: int,
    target: Target = TARGET,
) -> FoldView:
    """Build a fold's training rows and held-out rows. Neither has a ``timing`` column."""
    static = [name for name in frame if roles[name] == "static"]
    counters = [name for name in frame if roles[name] == "counter"]
    trained = fold.train.positions

    # The training rows are the largest part, so they are copied after the search for references.
    held_out = _shown_rows(
        frame, roles, protocol.counters, fold.scored.positions, fold.donors.positions
    )
    train = _take(frame, static + counters, trained)
    if protocol.counters == "reference":
        train["reference_gpu"] = pd.Series(index=train.index, dtype="str")
    stand_ins = _fill_stand_ins(frame, train, held_out)

    context = Context(
        protocol=protocol.model_copy(update=dict.fromkeys(("data", "models", "pretrain_on"))),
        roles={name: roles[name] for name in static + counters},
        hidden=frozenset(name for name in (*counters, *stand_ins) if held_out[name].isna().all()),
        stand_ins=stand_ins,
        seed=seed,
        inner=fold.inner,
        target=target,
        timed_runs=_keys_of(frame, fold.timed_runs),
    )
    times = frame[target.column].take(trained).reset_index(drop=True)
    return FoldView(train, times, held_out, context)


def training_view(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    protocol: ProtocolSpec,
    seed: int,
    inner: tuple[str, ...] = (),
    target: Target = TARGET,
) -> FoldView:
    """Build the view for fitting a model on every row.

    Its ``held_out`` has the same rows, and only shows which columns a row to predict will have.
    The rows of a GPU that has only a few count as timed runs.
    """
    every_row = RowSet.of(np.ones(len(frame), bool))
    counts = frame.groupby("gpu")["gpu"].transform("size").to_numpy()
    well_covered = RowSet.of(counts > _FEW_RUNS_SHARE * counts.max())
    fold = Fold("all", every_row, every_row, well_covered, inner=inner)
    if protocol.counters != "reference":
        return make_view(frame, roles, protocol, fold, seed, target)
    # A new GPU can take its counters from any of these rows, even one that ran on a single GPU.
    view = make_view(
        frame, roles, protocol.model_copy(update={"counters": "own"}), fold, seed, target
    )
    with_references = view.context.protocol.model_copy(update={"counters": "reference"})
    return FoldView(
        train=view.train.assign(reference_gpu=pd.Series(dtype="str")),
        times=view.times,
        held_out=view.held_out.assign(reference_gpu=view.held_out["gpu"]),
        context=replace(view.context, protocol=with_references),
    )


def held_out_rows(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    counters: Counters,
    reference_rows: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Show new rows as a fold shows its held-out rows, to ask a fitted model about them.

    Under ``counters="reference"``, each takes its counters from the nearest of ``reference_rows``.
    """
    asked = np.arange(len(frame))
    if counters == "reference" and reference_rows is not None:
        frame = pd.concat([frame, reference_rows], ignore_index=True)
    rows = _shown_rows(frame, roles, counters, asked, np.arange(len(asked), len(frame)))
    _fill_stand_ins(frame, rows)
    return rows


def _shown_rows(
    frame: pd.DataFrame,
    roles: dict[str, Role],
    shown: Counters | None,
    positions: np.ndarray,
    references: np.ndarray,
) -> pd.DataFrame:
    """Return the static columns of the rows at ``positions``, with the counters that they may show.

    ``references`` has the positions of the rows that reference counters may come from.
    """
    counters = [name for name in frame if roles[name] == "counter"]
    static = _take(frame, [name for name in frame if roles[name] == "static"], positions)
    if shown == "own":
        sources = positions
    elif shown == "reference" and len(references):
        compared = [name for name in REFERENCE_COLUMNS if name in frame]
        uncounted = frame[counters].take(references).isna().all(axis=1).to_numpy()
        nearest = nearest_rows(static, frame[compared].take(references), penalty=uncounted)
        sources = np.where(nearest >= 0, references[nearest], _NO_ROW)
    else:
        sources = np.full(len(positions), _NO_ROW)

    values = {name: frame[name].array.take(sources, allow_fill=True) for name in counters}
    if shown == "reference":
        values["reference_gpu"] = frame["gpu"].array.take(sources, allow_fill=True)
    return pd.concat([static, pd.DataFrame(values, index=static.index, copy=False)], axis=1)


def _fill_stand_ins(frame: pd.DataFrame, *parts: pd.DataFrame) -> tuple[str, ...]:
    """Fill the gaps in ``flops`` and ``bytes`` from the counters that each part of a table shows.

    Returns those of the two that have gaps in ``frame``, the whole table, and a counter to use.
    """
    stand_ins = tuple(
        name
        for name, counted in STAND_INS.items()
        if counted in parts[0] and column(frame, name).isna().any()
    )
    for name in stand_ins:
        for rows in parts:
            rows[name] = column(rows, name).fillna(rows[STAND_INS[name]])
    return stand_ins


def _keys_of(frame: pd.DataFrame, positions: np.ndarray) -> frozenset[tuple[str, str, str]]:
    return frozenset(_take(frame, list(KEY), positions).itertuples(index=False, name=None))


def _take(frame: pd.DataFrame, names: list[str], positions: np.ndarray) -> pd.DataFrame:
    """Copy the rows at ``positions`` one column at a time, to use less memory than ``take``."""
    return pd.DataFrame({name: frame[name].array.take(positions) for name in names}, copy=False)


# Reference rows

_COMPARED = ("peak_fp32_flops", "bandwidth_bytes_s", "l2_mib")
# The columns that ``nearest_rows`` reads.
REFERENCE_COLUMNS = (*KEY, "architecture", *_COMPARED)

# Added to a squared distance. Each outweighs all those before it, so it takes priority.
_UNKNOWN_SPECIFICATION = 10.0
_OTHER_ARCHITECTURE = 1e3
_PENALTY = 1e4


def nearest_rows(
    targets: pd.DataFrame, candidates: pd.DataFrame, penalty: np.ndarray | None = None
) -> np.ndarray:
    """Find each target's workload on the nearest other GPU among ``candidates``.

    Returns positions in ``candidates``, and -1 where there is none. The same architecture comes
    first, then the distance in log peak, bandwidth and L2, then the GPU's name. A candidate with a
    higher ``penalty`` is used only where there is none with a lower.
    """
    # Each array below has the targets first, and then the candidates.
    n = len(targets)
    keys = pd.concat([targets[list(KEY)], candidates[list(KEY)]], ignore_index=True)
    workloads = keys.groupby(["kernel", "config"], sort=False).ngroup().to_numpy()
    gpus, _ = pd.factorize(keys["gpu"], sort=True)
    architectures = np.full(len(keys), -1)
    if "architecture" in targets:
        names = pd.concat([targets["architecture"], candidates["architecture"]])
        architectures, _ = pd.factorize(names)
    log_specifications = [
        np.log(np.concatenate([column(targets, name), column(candidates, name)]))
        for name in _COMPARED
    ]

    least_distance = np.full(n, np.inf)
    nearest = np.full(n, -1)
    for gpu in np.unique(gpus[n:]):
        on_gpu = n + np.flatnonzero(gpus[n:] == gpu)
        row_of_workload = np.full(workloads.max() + 1, -1)
        row_of_workload[workloads[on_gpu]] = on_gpu
        row = row_of_workload[workloads[:n]]

        distance = np.zeros(n)
        for values in log_specifications:
            distance += np.nan_to_num((values[:n] - values[row]) ** 2, nan=_UNKNOWN_SPECIFICATION)
        same_architecture = (architectures[:n] == architectures[row]) & (architectures[:n] >= 0)
        distance += _OTHER_ARCHITECTURE * ~same_architecture
        if penalty is not None:
            distance += _PENALTY * penalty[np.maximum(row - n, 0)]

        nearer = (row >= 0) & (gpus[:n] != gpu) & (distance < least_distance)
        least_distance[nearer] = distance[nearer]
        nearest[nearer] = row[nearer] - n
    return nearest
