"""Choose the rows of other datasets that a model may pretrain on, for a protocol's ``pretrain_on``.

They never come from the task's own source or a sealed dataset, and never hold what a fold holds
out. A task is a protocol on its data.
"""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, under
from evalkit.data.columns import KEY, TARGET, Target
from evalkit.data.datasets import DATASETS, Dataset, dataset_names, get_dataset
from evalkit.data.load import load_measurements
from evalkit.data.steps import STEP_PARTS, is_step
from evalkit.data.table import CREDITS_ATTRIBUTE, Credit, Measurements
from evalkit.engine.fit import PretrainingRows
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.models.base import DATASET_COLUMN
from evalkit.protocols.folds import Fold, RowSet
from evalkit.protocols.splits import built_in_splits
from evalkit.protocols.views import training_view
from evalkit.spec.schema import DataSpec, FrameSource, ProtocolSpec

# GPUs that agree in all of these count as one, whatever their names, clocks and memory sizes.
_IDENTITY = ["sm_count", "cores", "bandwidth_bytes_s", "l2_mib"]
_SPLITS_OF_ARCHITECTURES = ("leave-one-architecture-out", "next-generation")
_EVERY_COLUMN = ProtocolSpec(split="random-rows", counters="own")


@dataclass(frozen=True)
class Offer:
    """The tables that one task offers for pretraining, each with the rows that the task lacks."""

    protocol: ProtocolSpec
    data: Measurements
    gpu_names: dict[str, str]
    tables: list[tuple[Measurements, np.ndarray]]

    def names(self) -> list[str]:
        """List the values of the column ``dataset``."""
        return [table.frame[DATASET_COLUMN].iloc[0] for table, _ in self.tables]

    def rows_for(self, fold: Fold | None) -> PretrainingRows | None:
        """Leave out what a fold holds out, or with no fold nothing. Return None if no row stays."""
        is_allowed = np.ones(len(self._described), bool)
        if fold is not None and self.tables:
            is_allowed = ~self._is_held_out(fold)
        parts = []
        start = 0
        for table, is_new in self.tables:
            kept = is_new & is_allowed[start : start + len(is_new)]
            start += len(is_new)
            if kept.any():
                parts.append((table.digest, RowSet.of(kept)))
        return PretrainingRows(tuple(parts)) if parts else None

    @cached_property
    def _compared(self) -> list[str]:
        names = ["gpu", "kernel", "operator", "architecture", "year", *_IDENTITY]
        return list(dict.fromkeys(filter(None, [*names, self.protocol.group])))

    @cached_property
    def _described(self) -> pd.DataFrame:
        """The ``_compared`` columns of all the tables, one table after another."""
        parts = [table.frame.reindex(columns=self._compared) for table, _ in self.tables]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def _is_held_out(self, fold: Fold) -> np.ndarray:
        """Flag the offered rows that share a held-out GPU, operator, architecture or group."""
        offered = self._described
        task = self.data.frame.reindex(columns=self._compared)
        scored = task.take(fold.scored.positions)
        # Timed runs on a held-out GPU are in training, but they are no donors.
        known = task.take(np.intersect1d(fold.train.positions, fold.donors.positions))

        def unseen(name: str) -> pd.DataFrame:
            return scored[~scored[name].isin(known[name].unique())]

        def shares(name: str, rows: pd.DataFrame) -> pd.Series:
            return offered[name].isin(rows[name].dropna().unique())

        split = self.protocol.split
        held_out = pd.Series(_is_same_gpu(offered, unseen("gpu"), self.gpu_names))
        if len(unseen("kernel")) == len(scored):
            held_out |= shares("kernel", scored) | shares("operator", scored)
        # What a user's own split means to hold out is unknown, so the stricter rule applies.
        if split in _SPLITS_OF_ARCHITECTURES or split not in built_in_splits():
            held_out |= shares("architecture", unseen("architecture"))
        if split == "next-generation":
            architecture = task["architecture"].isin(scored["architecture"].unique())
            held_out |= offered["year"] >= task.loc[architecture, "year"].min()
        if self.protocol.group:
            held_out |= shares(self.protocol.group, unseen(self.protocol.group))
        return held_out.to_numpy()


@dataclass
class PretrainingData:
    """Loads the ``pretrain_on`` sections of a spec, each once.

    Attributes
    ----------
    folder
        Where the spec's relative paths start.
    loaded
        Measurements that the run has loaded already, each with its section.
    """

    folder: Path
    loaded: list[tuple[DataSpec, Measurements]] = field(default_factory=list)
    _tables: dict[str, Measurements] = field(default_factory=dict)

    def offer(self, protocol: ProtocolSpec, task: DataSpec, data: Measurements) -> Offer:
        """Load what a protocol offers for pretraining. ``data`` has the rows of ``task``."""
        own = self._origins(task)
        tables = {}
        for position, section in enumerate(protocol.pretrain_on or []):
            others = [name for name in section.source if own.isdisjoint(self._origin(name))]
            if not others:
                continue
            with under("pretrain_on", position):
                table = self._table(_restricted(section, others), data.target)
            # A file may be a copy of the task's source, which only its rows can show.
            measured = data.frame[list(KEY)].assign(time_s=data.frame[data.target.column])
            in_task = table.frame[list(KEY)].merge(measured, how="left")
            is_copy = np.isclose(in_task[TARGET.column], table.frame[TARGET.column], 1e-9, 0)
            is_public = set(dataset_names()).issuperset([*others, *task.source])
            if len(table.frame) and (is_public or not is_copy.any()):
                tables[table.digest] = (table, in_task[TARGET.column].isna().to_numpy())
        return Offer(protocol, data, task.gpu_names, list(tables.values()))

    def _origins(self, section: DataSpec) -> set[str]:
        return {origin for name in section.source for origin in self._origin(name)}

    def _origin(self, name: str) -> set[str]:
        """Identify where one source comes from: a public dataset's source, or else its file."""
        sources = {dataset.source for dataset in _datasets_behind(name)}
        return sources or {str((self.folder / Path(name).expanduser()).resolve())}

    def _table(self, section: DataSpec, target: Target) -> Measurements:
        """Load a section's rows as training rows are shown, with the target and ``dataset``.

        Whatever the target is, its column here is ``time_s``, which becomes ``y``.
        """
        key = section.model_dump_json()
        if key not in self._tables:
            data = next((data for loaded, data in self.loaded if loaded == section), None)
            data = data or load_measurements(section, self.folder, audited=False, target=target)
            view = training_view(data.frame, data.roles, _EVERY_COLUMN, seed=0, target=target)
            label = "+".join(map(_label, section.source))
            frame = view.train.assign(**{TARGET.column: view.times, DATASET_COLUMN: label})
            frame = frame[~is_step(frame)].drop(columns=STEP_PARTS, errors="ignore")
            self._tables[key] = Measurements(frame.reset_index(drop=True), credits=data.credits)
        return self._tables[key]


def sources_of(section: DataSpec) -> tuple[str, ...]:
    """List the ``Dataset.source`` of each public dataset in a ``data`` section."""
    datasets = (dataset for name in section.source for dataset in _datasets_behind(name))
    return tuple(sorted({dataset.source for dataset in datasets}))


def check_pretrain_on(protocol: ProtocolSpec, folder: Path) -> None:
    """Refuse a sealed dataset, or a source that does not exist. Nothing is loaded."""
    for position, section in enumerate(protocol.pretrain_on or []):
        for name in section.source:
            is_file = not isinstance(name, FrameSource) and name not in dataset_names()
            if is_file and not (folder / Path(name).expanduser()).exists():
                raise InputError(
                    f'"{name}" is neither a dataset nor a file. The datasets are '
                    f"{listing(dataset_names(), len(dataset_names()))}.",
                    ("pretrain_on", position),
                )
            datasets = _datasets_behind(name)
            if datasets and all(dataset.sealed for dataset in datasets):
                raise InputError(
                    f"{_label(name)} is sealed: it is kept for reporting, so no model may "
                    "pretrain on it. Remove it.",
                    ("pretrain_on", position),
                )


def _datasets_behind(name: str) -> list[Dataset]:
    """Find the dataset of this name, or those whose credit ``load_dataset`` left on a DataFrame."""
    if not isinstance(name, FrameSource):
        return [get_dataset(name)] if name in dataset_names() else []
    credits = [Credit(**credit) for credit in name.frame.attrs.get(CREDITS_ATTRIBUTE, [])]
    built_in = map(get_dataset, DATASETS.built_in() if credits else [])
    return [dataset for dataset in built_in if dataset.credit in credits]


def _label(name: str) -> str:
    """Name a source without its folder."""
    return str(name) if isinstance(name, FrameSource) else Path(name).name


def _restricted(section: DataSpec, sources: list[str]) -> DataSpec:
    """Keep these sources of a section, and keep its spikes.

    A spike is confirmed by other GPUs' times, so dropping it would depend on a held-out GPU.
    """
    drop = [kind for kind in section.drop if kind != "spikes"]
    return section.model_copy(update={"source": sources, "drop": drop})


def _is_same_gpu(
    offered: pd.DataFrame, held_out: pd.DataFrame, gpu_names: dict[str, str]
) -> np.ndarray:
    """Flag the offered rows that ran on a held-out GPU, by any name or by its specifications."""
    catalogue = built_in_catalogue()

    def meanings(name: str) -> set[str]:
        meant = gpu_names.get(name, name)
        spellings = {name, meant, *catalogue.candidates(meant)}
        return {"".join(filter(str.isalnum, spelling.casefold())) for spelling in spellings}

    names = {meaning for name in held_out["gpu"].unique() for meaning in meanings(name)}
    same_name = [name for name in offered["gpu"].unique() if not names.isdisjoint(meanings(name))]
    is_same = offered["gpu"].isin(same_name).to_numpy()
    specifications = offered[_IDENTITY].to_numpy(float)
    for specified in held_out[_IDENTITY].dropna().drop_duplicates().to_numpy(float):
        is_same = is_same | (specifications == specified).all(axis=1)
    return is_same
