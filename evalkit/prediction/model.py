"""A fitted model: predicting with it, saving it, and loading it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, describe, listing
from evalkit._support.events import listener
from evalkit._support.formatting import count
from evalkit.data.columns import KEY, Target, target_named
from evalkit.data.findings import Finding
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.user_table import read_user_sheet
from evalkit.engine.fit import BadPrediction, CheckedModel
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import precisions_of
from evalkit.models.base import call_optional, check_needs
from evalkit.operators.shapes import DIMENSIONS
from evalkit.prediction.assumptions import TIME_COLUMNS, flag_rows
from evalkit.prediction.inputs import ModelInputs
from evalkit.prediction.validation import (
    blank_impossible_times,
    blank_incomplete_rows,
    blank_what_does_not_fit,
    flag_reused_data,
    is_specified,
    refuse_unknown_precisions,
    refuse_unread_columns,
    resolve_gpu,
)
from evalkit.protocols.views import Context
from evalkit.saved.folder import SavedModel, read_model, write_model
from evalkit.spec.schema import Counters, FrameSource

PathLike = str | os.PathLike[str]


class FittedModel:
    """A model that `fit` has fitted on all rows, or that `load_model` has read.

    It takes rows as a user has them, with no time. It renames their columns, derives others and
    joins GPU specifications just as it did for its training rows.

    Attributes
    ----------
    summary : DataFrame
        Its cross-validated scores: a row for each protocol, with the columns of ``Run.summary``.
        It is empty if the model was not cross-validated.
    info : dict
        Its ``name``, ``protocol``, ``spec``, training ``rows`` and ``gpus``, and ``versions``.

    Examples
    --------
    >>> import evalkit, pandas as pd
    >>> from evalkit.data.simulated import simulated_measurements
    >>> model = evalkit.fit(simulated_measurements().frame, "roofline", cross_validate=False)
    >>> copy = pd.DataFrame({"kernel": ["copy"], "flops": [0], "bytes": [3.2e9]})
    >>> model.table(copy, on=["T4"])[["kernel", "gpu", "predicted_s"]]
      kernel gpu  predicted_s
    0   copy  T4         0.01
    """

    def __init__(
        self,
        info: dict[str, Any],
        summary: pd.DataFrame,
        inputs: ModelInputs,
        estimators: dict[str, Any],
    ) -> None:
        self.info = info
        self.summary = summary
        self._inputs = inputs
        # Keyed by the protocol's `counters`. A second one, under "none", serves rows without any.
        self._models = {counters: CheckedModel(fitted) for counters, fitted in estimators.items()}

    def __repr__(self) -> str:
        rows = count(self.info["rows"], "row")
        return f"<FittedModel {self.name!r}, on {rows} of {count(len(self.info['gpus']), 'GPU')}>"

    @property
    def name(self) -> str:
        """The model's name, as on the leaderboard."""
        return str(self.info["name"])

    @property
    def target(self) -> Target:
        """What it predicts: the time, unless its spec named another ``target``."""
        return target_named(self.info.get("target"))

    def predict(
        self,
        rows: pd.DataFrame | PathLike,
        *,
        on: str | Sequence[str] = (),
        gpus: PathLike | None = None,
    ) -> np.ndarray:
        """Predict the time of each row in seconds, with NaN for a row that gets none.

        It returns the column ``predicted_s`` of `table`, and takes the same parameters. A model
        of another `target` returns that, such as ``predicted_w``.
        """
        return self.table(rows, on=on, gpus=gpus)[self.target.predicted].to_numpy(copy=True)

    def table(
        self,
        rows: pd.DataFrame | PathLike,
        *,
        on: str | Sequence[str] = (),
        gpus: PathLike | None = None,
    ) -> pd.DataFrame:
        """Predict each row, in order, and return the times beside the rows' keys.

        Parameters
        ----------
        rows : DataFrame or path
            Workloads, with the columns that the measurements had. Any time in them is ignored.
        on : str or sequence of str, optional
            GPUs that replace the rows' own. All the rows come for the first, then for the next.
        gpus : path, optional
            Specifications of GPUs that are not in the catalogue, as in a spec's ``data``.

        Returns
        -------
        DataFrame
            ``kernel``, ``config``, ``gpu`` and ``predicted_s``, with ``low_s`` and ``high_s`` if
            the model gives a 90% interval. ``assumed`` says why a row has no time. For power or
            energy, the columns end in ``_w`` or ``_j``.

        Raises
        ------
        InputError
            If a GPU is unknown, or every row lacks a column that the model depends on.
        """
        sheet = read_user_sheet(_as_source(rows), self._inputs.spec)
        catalogue = self._inputs.catalogue(None if gpus is None else Path(gpus))
        renamed = self._inputs.spec.gpu_names
        targets = [
            resolve_gpu(renamed.get(name, name), self.info["gpus"], catalogue, "--on")
            for name in ([on] if isinstance(on, str) else on)
        ]
        prepared = self._prepare(sheet, targets, catalogue)
        references = self._inputs.references(sheet, targets, catalogue)
        counters, features = self._features(prepared, references)

        table, findings = self.predict_prepared(prepared, features, catalogue, counters)
        with self._reporting_failures():
            model = self._models[counters]
            findings += blank_incomplete_rows(table, features, self.name, model, self._inputs)
        if self.target.is_time:
            findings += blank_impossible_times(table, catalogue)
            findings += flag_reused_data(table, catalogue)

        new_kernels = sorted(set(table["kernel"]).difference(self._inputs.sample["kernel"]))
        if new_kernels:
            listener().say(f"{self.name} was not fitted on {listing(new_kernels, 4)}.")
        for finding in findings:
            listener().say(finding.message, finding.level)
        names = {name: self.target.named(name.removesuffix("_s")) for name in TIME_COLUMNS}
        shown = table[[*KEY, *table.columns.intersection(TIME_COLUMNS), "assumed"]]
        return shown.rename(columns=names)

    def predict_prepared(
        self, rows: pd.DataFrame, features: pd.DataFrame, catalogue: Catalogue, counters: Counters
    ) -> tuple[pd.DataFrame, list[Finding]]:
        """Add checked times to prepared rows, and return them with the warnings. Not for users.

        ``features`` is the part of ``rows`` that the estimator fitted under ``counters`` may see.
        A row gets no time if the estimator declines it, or if it does not fit in the GPU's memory.
        """
        model = self._models[counters]
        with self._reporting_failures():
            check_needs(
                model.estimator, features.dropna(axis=1, how="all"), Context(target=self.target)
            )
            rows = rows.assign(**model.predict(features).set_axis(rows.index))
        wording = "{model} declined {workloads}. No time is given."
        declined = flag_rows(rows, rows["predicted_s"].isna(), "declined", wording, model=self.name)
        return rows, declined + blank_what_does_not_fit(rows, catalogue)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of what the model learned, by name, such as its ``parameters``."""
        return dict(call_optional(self._models[self.info["counters"]].estimator, "tables") or {})

    def save(self, folder: PathLike) -> Path:
        """Write the model to a folder, in MLflow's format, and return the folder.

        Parameters
        ----------
        folder : str or path
            A new or empty folder, or one with an earlier saved model that nobody has changed.
        """
        inputs, tables = self._inputs.to_saved()
        estimators = {counters: model.estimator for counters, model in self._models.items()}
        saved = SavedModel(self.info, self.summary, inputs, tables, estimators)
        write_model(Path(folder), saved, self._inputs.accepted_columns())
        return Path(folder)

    def _prepare(self, sheet: Sheet, on: list[str], catalogue: Catalogue) -> pd.DataFrame:
        """Prepare the rows. An unknown GPU, precision or dimension raises ``InputError``."""
        inputs = self._inputs
        data = inputs.prepare(sheet, on, catalogue)
        own_columns = [name for name in (*inputs.roles, *inputs.titles) if name not in DIMENSIONS]
        refuse_unread_columns(sheet, inputs.spec, catalogue, own_columns)
        by_line = data.frame.set_axis(np.resize(sheet.cells.index, len(data.frame)))
        for line, gpu in by_line.loc[~is_specified(by_line), "gpu"].drop_duplicates().items():
            resolve_gpu(gpu, self.info["gpus"], catalogue, sheet.place(line))
        refuse_unknown_precisions(by_line, sheet, known=precisions_of(inputs.sample))

        for finding in data.findings:
            if finding.kind not in ("config", "ignored-columns"):
                listener().say(finding.message, finding.level)
        return data.frame.assign(assumed="")

    def _features(
        self, rows: pd.DataFrame, references: pd.DataFrame
    ) -> tuple[Counters, pd.DataFrame]:
        """Choose the estimator for prepared rows. Return its key, and the columns that it sees."""
        counters = self.info["counters"]
        features = self._inputs.features(rows, counters, references)
        if counters == "none" or "none" not in self._models:
            return counters, features
        names = [name for name, role in self._inputs.roles.items() if role == "counter"]
        uncounted = features[names].isna().all(axis=1)
        if uncounted.all():
            return "none", self._inputs.features(rows, "none", references)
        if uncounted.any():
            listener().say(
                f"{uncounted.sum():,} of the {len(rows):,} rows have no profiler counters. "
                "A model that uses counters does better on such rows if they are given alone."
            )
        return counters, features

    @contextmanager
    def _reporting_failures(self) -> Iterator[None]:
        """Turn any error of the estimator into an ``InputError`` that names the model."""
        try:
            yield
        except InputError:
            raise
        except (NotApplicable, BadPrediction) as reason:
            raise InputError(f"{self.name} cannot predict these rows: it {reason}.") from None
        except Exception as error:
            raise InputError(f"{self.name} failed: {describe(error)}.") from error


def _as_source(rows: Any) -> FrameSource | Path:
    if isinstance(rows, pd.DataFrame):
        return FrameSource.of(rows)
    if isinstance(rows, str | os.PathLike):
        return Path(rows)
    raise InputError(f"rows must be a DataFrame or a file, and not a {type(rows).__name__}.")


def load_model(folder: PathLike) -> FittedModel:
    """Load a saved model. This runs the code in its folder, so load only what you trust.

    Parameters
    ----------
    folder : str or path
        A folder that `FittedModel.save` or ``evalkit fit`` wrote.

    Returns
    -------
    FittedModel

    Raises
    ------
    InputError
        If the folder is not a saved model, is damaged, or was written by a newer evalkit.

    Examples
    --------
    >>> import evalkit, tempfile
    >>> from evalkit.data.simulated import simulated_measurements
    >>> model = evalkit.fit(simulated_measurements().frame, "linear", cross_validate=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     evalkit.load_model(model.save(folder)).name
    'linear'
    """
    info, summary, inputs, tables, estimators = read_model(Path(folder))
    return FittedModel(info, summary, ModelInputs.from_saved(inputs, tables), estimators)
