"""A fitted model: predicting with it, saving it, and loading it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, describe, listing
from evalkit._support.events import listener
from evalkit._support.formatting import count
from evalkit.data.columns import KEY
from evalkit.engine.fit import BadPrediction, answers
from evalkit.models.base import check_needs, optional
from evalkit.protocols.views import Context
from evalkit.saved.folder import read_model, write_model
from evalkit.saved.inputs import Inputs, Rows
from evalkit.saved.lacking import blank_incomplete_rows
from evalkit.saved.notes import note
from evalkit.saved.validation import blank_impossible_times, blank_what_does_not_fit
from evalkit.spec.schema import Counters

PathLike = str | os.PathLike[str]


class FittedModel:
    """A model that `fit` has fitted on all rows, or that `load_model` has read.

    It takes rows as a user has them, with no time. It reads their columns, derives others and
    joins GPU specifications just as the run did that scored it.

    Attributes
    ----------
    summary : DataFrame
        Its cross-validated scores: a row for each protocol, with the columns of ``Run.summary``.
        It is empty if it was not cross-validated.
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
        inputs: Inputs,
        estimators: dict[Counters, Any],
    ) -> None:
        self.info = info
        self.summary = summary
        self._inputs = inputs
        # By the `counters` that each was fitted under. One under `none` serves rows without any.
        self._estimators = estimators

    def __repr__(self) -> str:
        rows = count(self.info["rows"], "row")
        return f"<FittedModel {self.name!r}, on {rows} of {count(len(self.info['gpus']), 'GPU')}>"

    @property
    def name(self) -> str:
        """Its name on the leaderboard."""
        return str(self.info["name"])

    def predict(
        self,
        rows: pd.DataFrame | PathLike,
        *,
        on: str | Sequence[str] = (),
        gpus: PathLike | None = None,
    ) -> np.ndarray:
        """The time of each row in seconds, or NaN for a row that gets none.

        It is the column ``predicted_s`` of `table`, and takes the same parameters.
        """
        return self.table(rows, on=on, gpus=gpus)["predicted_s"].to_numpy(copy=True)

    def table(
        self,
        rows: pd.DataFrame | PathLike,
        *,
        on: str | Sequence[str] = (),
        gpus: PathLike | None = None,
    ) -> pd.DataFrame:
        """Predict each row, in order.

        Parameters
        ----------
        rows : DataFrame or path
            Workloads, with the columns that the measurements had. Any time in them is ignored.
        on : str or sequence of str, optional
            GPUs in the place of the rows' own. All the rows come for the first, then the next.
        gpus : path, optional
            Specifications of GPUs that are not in the catalogue, as in a spec's ``data``.

        Returns
        -------
        DataFrame
            ``kernel``, ``config``, ``gpu`` and ``predicted_s``, with ``low_s`` and ``high_s`` if
            the model gives a 90% interval. ``assumed`` says why a row has no time.

        Raises
        ------
        InputError
            If a GPU is unknown, or every row lacks a column that the model depends on.
        """
        source = _as_rows(rows)
        targets = [on] if isinstance(on, str) else list(on)
        own_gpus = None if gpus is None else Path(gpus)
        catalogue = self._inputs.catalogue(own_gpus)
        data = self._inputs.checked(source, targets, catalogue, self.info["gpus"])
        for finding in data.findings:
            if finding.kind not in ("config", "ignored-columns"):
                listener().say(finding.message, finding.level)
        lenders = self._inputs.lenders_for(source, targets, catalogue)
        estimator, shown = self._estimator_for(data.frame, lenders)
        try:
            check_needs(estimator, shown.dropna(axis=1, how="all"), Context())
            times = answers(estimator, shown)
            table = data.frame.assign(**times, assumed="")
            findings = note(
                table,
                times["predicted_s"].isna(),
                "declined",
                "{model} declined {workloads}. No time is given.",
                model=self.name,
            )
            findings += blank_incomplete_rows(self.name, estimator, shown, self._inputs, table)
        except InputError:
            raise
        except (NotApplicable, BadPrediction) as reason:
            raise InputError(f"{self.name} cannot predict these rows: it {reason}.") from None
        except Exception as error:
            raise InputError(f"{self.name} failed: {describe(error)}.") from error
        findings += blank_what_does_not_fit(table, catalogue)
        findings += blank_impossible_times(table, catalogue)
        self._tell_of_new_kernels(shown)
        for finding in findings:
            listener().say(finding.message, finding.level)
        return table[[*KEY, *times, "assumed"]]

    def tables(self) -> dict[str, pd.DataFrame]:
        """What the model learned, by name, such as its fitted ``parameters``."""
        return dict(optional(self._estimators[self.info["counters"]], "tables") or {})

    def save(self, folder: PathLike) -> Path:
        """Write it as an MLflow model, and return the folder.

        Parameters
        ----------
        folder : str or path
            A new or empty folder, or one with an earlier saved model that nobody has changed.
        """
        write_model(Path(folder), self.info, self.summary, self._inputs, self._estimators)
        return Path(folder)

    def _estimator_for(
        self, frame: pd.DataFrame, lenders: pd.DataFrame
    ) -> tuple[Any, pd.DataFrame]:
        """The estimator for prepared rows, and the rows as it sees them."""
        counters = self.info["counters"]
        shown = self._inputs.shown(frame, counters, lenders)
        names = [name for name, role in self._inputs.roles.items() if role == "counter"]
        if counters == "none" or "none" not in self._estimators:
            return self._estimators[counters], shown
        uncounted = shown[names].isna().all(axis=1)
        if uncounted.all():
            return self._estimators["none"], self._inputs.shown(frame, "none", lenders)
        if uncounted.any():
            listener().say(
                f"{uncounted.sum():,} of the {len(shown):,} rows have no profiler counters. "
                "A model that uses counters does better on such rows if they are given alone."
            )
        return self._estimators[counters], shown

    def _tell_of_new_kernels(self, shown: pd.DataFrame) -> None:
        new = sorted(set(shown["kernel"]).difference(self._inputs.sample["kernel"]))
        if new:
            listener().say(f"Kernels that {self.name} was not fitted on: {listing(new, 4)}.")


def _as_rows(rows: Any) -> Rows:
    if isinstance(rows, pd.DataFrame):
        return rows
    if isinstance(rows, str | os.PathLike):
        return Path(rows)
    raise InputError(f"rows must be a DataFrame or a file, and not a {type(rows).__name__}.")


def load_model(folder: PathLike) -> FittedModel:
    """Read a saved model. It holds code, which this runs: load only what you trust.

    Parameters
    ----------
    folder : str or path
        What `FittedModel.save` or ``evalkit fit`` wrote.

    Returns
    -------
    FittedModel

    Raises
    ------
    InputError
        If it is no saved model, is damaged, or was written by a newer evalkit.

    Examples
    --------
    >>> import evalkit, tempfile
    >>> from evalkit.data.simulated import simulated_measurements
    >>> model = evalkit.fit(simulated_measurements().frame, "linear", cross_validate=False)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     evalkit.load_model(model.save(folder)).name
    'linear'
    """
    return FittedModel(*read_model(Path(folder)))
