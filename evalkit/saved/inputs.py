"""Turning a user's rows into what a fitted model was shown in a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, unknown
from evalkit.data.columns import KEY
from evalkit.data.preparing import _as_far_as_it_applies as as_far_as_it_applies
from evalkit.data.preparing import prepare_rows
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.user_table import ONE_KERNEL, read_user_sheet
from evalkit.data.table import Measurements, as_text, config_from
from evalkit.hardware.catalogue import Catalogue, built_in_catalogue
from evalkit.hardware.peaks import precisions_of
from evalkit.hardware.precisions import PRECISIONS
from evalkit.operators.shapes import DIMENSIONS
from evalkit.protocols.folds import Fold, RowSet
from evalkit.protocols.views import make_view
from evalkit.saved.validation import (
    is_specified,
    refuse_unread_columns,
    resolve_gpu,
)
from evalkit.spec.data import DataSpec, FrameSource, Role
from evalkit.spec.schema import Counters, ProtocolSpec

Rows: TypeAlias = pd.DataFrame | Path


@dataclass(frozen=True)
class Inputs:
    """All that is needed to prepare new rows as the training rows were. It holds no time.

    Attributes
    ----------
    reading
        How the measurements were read.
    roles
        Of each column that the training table had.
    titles
        The measurements' own names for columns that are no timings.
    config_columns
        What ``config`` was built from, if the measurements had none.
    gpus
        The specifications of the training GPUs and the user's own, as they were.
    lenders
        The training rows that lend their counters under ``counters: reference``.
    sample
        A few training rows of each kernel, as the model saw them.
    """

    reading: DataSpec
    roles: dict[str, Role]
    titles: list[str]
    config_columns: list[str] | None
    gpus: pd.DataFrame
    lenders: pd.DataFrame
    sample: pd.DataFrame

    def checked(
        self, rows: Rows, on: Sequence[str], catalogue: Catalogue, trained_gpus: Sequence[str]
    ) -> Measurements:
        """Prepare the rows, refusing an unknown GPU or precision and an unread dimension."""
        source = FrameSource.of(rows) if isinstance(rows, pd.DataFrame) else rows
        sheet = read_user_sheet(source, self.reading)
        names = self.reading.gpu_names
        on = [resolve_gpu(names.get(gpu, gpu), trained_gpus, catalogue, "--on") for gpu in on]
        data = self.prepared(rows, on, catalogue)
        reading = as_far_as_it_applies(self.reading, sheet)
        own_columns = [name for name in (*self.roles, *self.titles) if name not in DIMENSIONS]
        refuse_unread_columns(sheet, reading, catalogue, own_columns)

        frame = data.frame.set_axis(np.resize(sheet.cells.index, len(data.frame)))
        for line, gpu in frame.loc[~is_specified(frame), "gpu"].drop_duplicates().items():
            resolve_gpu(gpu, trained_gpus, catalogue, sheet.place(line))
        known = [*PRECISIONS, *precisions_of(self.sample)]
        for line, precision in precisions_of(frame).drop_duplicates().items():
            if precision not in known:
                raise InputError(
                    f"{sheet.place(line)}: {unknown('precision', precision, PRECISIONS)}"
                )
        return data

    def prepared(self, rows: Rows, on: Sequence[str], catalogue: Catalogue) -> Measurements:
        """The rows under evalkit's names, with their derived columns and GPU specifications."""
        data = prepare_rows(rows, self.reading, catalogue=catalogue, roles=self.roles, on=on)
        # A config that is built from other columns than in training would match no known one.
        if self.config_columns is not None and any(f.kind == "config" for f in data.findings):
            described = data.frame.reindex(columns=self.config_columns)
            data.frame["config"] = config_from(described, self.config_columns)
        kernels = self.sample["kernel"].unique()
        if len(kernels) == 1 and (data.frame["kernel"] == ONE_KERNEL).all():
            data.frame["kernel"] = kernels[0]
        return data

    def lenders_for(self, rows: Rows, on: Sequence[str], catalogue: Catalogue) -> pd.DataFrame:
        """The training rows, and rows that were profiled on one GPU and are asked of another."""
        if not on or self.lenders.empty:
            return self.lenders
        try:
            profiled = self.prepared(rows, (), catalogue).frame
        except InputError:  # they name no GPU of their own
            return self.lenders
        lenders = pd.concat([self.lenders, profiled.reindex(columns=self.lenders.columns)])
        return lenders.drop_duplicates(list(KEY))

    def shown(self, frame: pd.DataFrame, counters: Counters, lenders: pd.DataFrame) -> pd.DataFrame:
        """Prepared rows as a held-out row appears: with no timing, and the counters allowed."""
        rows = self._as_in_training(frame.reindex(columns=list(self.roles)))
        if counters == "reference":
            rows = pd.concat([rows, lenders], ignore_index=True)
        is_asked = np.arange(len(rows)) < len(frame)
        nothing = RowSet.of(np.zeros(len(rows), bool))
        fold = Fold("asked", nothing, RowSet.of(is_asked), donors=RowSet.of(~is_asked))
        protocol = ProtocolSpec(split="leave-one-gpu-out", counters=counters)
        held_out = make_view(rows, self.roles, protocol, fold, seed=0).held_out
        columns = [name for name in self.sample if name != "reference_gpu" or name in held_out]
        return self._as_in_training(held_out.reindex(columns=columns))

    def _as_in_training(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With text where training had text, blank or not, and numbers where it had numbers."""
        for name in rows.columns.intersection(self.sample.columns):
            if not pd.api.types.is_numeric_dtype(self.sample[name]):
                rows[name] = as_text(rows[name])
            elif not pd.api.types.is_numeric_dtype(rows[name]):
                text = rows[name].dropna()
                if len(text):
                    raise InputError(
                        f'`{name}` must be a number, as in training, not "{text.iloc[0]}".'
                    )
                rows[name] = np.nan
        return rows

    def catalogue(self, extra: Path | None) -> Catalogue:
        """Today's catalogue, overridden by the GPUs as they were, and those by ``extra``."""
        today = built_in_catalogue().table
        # A model may be older than a column of the catalogue, such as `memory_gib`.
        tables = [today, self.gpus.join(today[today.columns.difference(self.gpus.columns)])]
        if extra is not None:
            tables.append(own_gpus(load_catalogue(extra)))
        table = pd.concat(tables)
        return Catalogue(table[~table.index.duplicated(keep="last")])


def own_gpus(catalogue: Catalogue) -> pd.DataFrame:
    """The rows that the user has added to the built-in catalogue, or changed."""
    table = catalogue.table
    built_in = built_in_catalogue().table.reindex(table.index)
    is_same = (table == built_in) | (table.isna() & built_in.isna())
    return table[~is_same.all(axis=1)]
