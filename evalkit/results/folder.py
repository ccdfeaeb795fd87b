"""Read a run folder. ``run_files.py`` writes it."""

import io
import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, unknown
from evalkit._support.output_folder import OutputFolder
from evalkit._support.text import read_csv
from evalkit.data.columns import KEY, Target, target_named
from evalkit.data.table import left_out_columns
from evalkit.results.format_1 import upgraded_info, upgraded_metrics, upgraded_summary
from evalkit.results.leaderboard_text import as_html
from evalkit.results.scores import Score, by_name, scores_for

FORMAT = 2
LEFT_OUT = "left-out.csv"
TEXT_COLUMNS = (
    *("protocol", "model", "fold", "source_gpu", "family"),
    *("status", "reason", "compared_to", "verdict", "knew"),
)
_KEPT_BYTES = 32 * 2**20


class Run:
    """A finished run, as `evalkit.run` and `load_run` return it.

    Each table is read from the folder when it is first used, and checked against its hash in
    ``run.json``. Times are in seconds, errors in percent, and shares run from 0 to 1. In Jupyter,
    a run shows its leaderboard.

    Attributes
    ----------
    path : Path
        The run folder.
    info : dict
        ``run.json``: the resolved spec, and a description of each table, protocol and model.
    logged_to : str or None
        The MLflow store, where `evalkit.run` has just logged it.

    Examples
    --------
    >>> import tempfile
    >>> import evalkit
    >>> from evalkit.data.simulated import simulated_measurements
    >>> folder = tempfile.TemporaryDirectory()
    >>> simulated_measurements().frame.to_csv(f"{folder.name}/times.csv", index=False)
    >>> spec = {
    ...     "name": "example",
    ...     "data": f"{folder.name}/times.csv",
    ...     "protocols": ["leave-one-gpu-out"],
    ...     "models": ["constant", "roofline"],
    ... }
    >>> run = evalkit.run(spec, out=f"{folder.name}/run", report=False, tracking=False)
    >>> run.summary["model"].tolist()
    ['roofline', 'constant']
    >>> run.rank_by.title
    'Log error (%)'
    >>> folder.cleanup()
    """

    def __init__(self, path: Path, info: dict[str, Any]) -> None:
        self.path = path
        self.info = info
        self.logged_to: str | None = None
        self._folder = run_folder(path.absolute())  # a notebook may change its directory
        self._kept: dict[str, bytes] = {}

    def __repr__(self) -> str:
        return f"<Run {self.name!r} in {self.path}>"

    def _repr_html_(self) -> str:
        return as_html(self.name, self.summary, self.scores, self.rank_by)

    @property
    def name(self) -> str:
        """The spec's name."""
        return str(self.info["name"])

    @property
    def target(self) -> Target:
        """What was predicted: its ``column``, its ``label`` and its ``unit``."""
        return target_named(self.info["spec"].get("target"))

    @property
    def failed(self) -> bool:
        """Whether any model failed, or any score of the user's own."""
        return bool((self.summary["status"] == "failed").any() or self.info.get("score_errors"))

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each score of ``summary`` by its column, with its label, unit and direction."""
        own = (Score(**fields, target=self.target) for fields in self.info.get("scores", []))
        return {**scores_for(self.target), **by_name(own)}

    @property
    def rank_by(self) -> Score:
        """The score that ranks the models, and that the verdicts are about."""
        return self.scores[self.info["spec"]["rank_by"]]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The leaderboard: a row for each protocol and model, best first."""
        summary = read_csv(self._read("summary.csv"), TEXT_COLUMNS)
        if self.info["format"] == 1:
            summary = upgraded_summary(summary, self.metrics, self.predictions, self.rank_by)
        return summary.astype({"rank": "Int64", "folds_won": "Int64"})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each protocol, model, seed and fold."""
        metrics = read_csv(self._read("metrics.csv"), TEXT_COLUMNS)
        if self.info["format"] == 1:
            data_ids = {entry["name"]: entry["data_id"] for entry in self.info["protocols"]}
            metrics = upgraded_metrics(metrics, self.predictions, self.measurements, data_ids)
        return metrics

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each scored row of each fit. The prediction is NaN where a model declined.

        Its columns are ``measured_s`` and ``predicted_s``, or end in another target's unit.
        """
        return pd.read_parquet(self._read("predictions.parquet"))

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Predicted ``seconds``, ``watts`` or ``joules`` by ``cause``. A zero has no row."""
        return pd.read_parquet(self._read("causes.parquet"))

    @cached_property
    def measurements(self) -> pd.DataFrame:
        """The rows used. ``data_id`` says which table of ``info["data"]`` each belongs to."""
        return pd.read_parquet(self._read("measurements.parquet"))

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """The rows that the spec's ``drop`` left out, each with its ``reason``."""
        if LEFT_OUT not in self.info["files"]:
            return pd.DataFrame(columns=["data_id", *left_out_columns(self.target)])
        return read_csv(self._read(LEFT_OUT), [*KEY, "reason"])

    @cached_property
    def audit(self) -> dict[str, Any]:
        """``findings``: each with a ``kind``, a ``level`` and a ``message``."""
        return json.load(self._read("audit.json"))

    def model_tables(self, protocol: str, model: str) -> dict[str, pd.DataFrame]:
        """Return what a model learned under a protocol.

        Parameters
        ----------
        protocol, model : str
            Their names, as in ``summary``.

        Returns
        -------
        dict of str to DataFrame
            The model's tables by name, each with a ``seed`` and a ``fold`` column.
        """
        entries = {
            entry["model"]: entry for entry in self.info["models"] if entry["protocol"] == protocol
        }
        if model not in entries:
            raise InputError(unknown(f"model under {protocol},", model, entries))
        return {
            name: read_csv(self._read(table["file"]), table["text"])
            for name, table in entries[model]["tables"].items()
        }

    def keep_in_memory(self) -> None:
        """Load a small run's files now, so that it stays readable after a rerun replaces them."""
        names = self.info["files"]
        if sum((self._folder.path / name).stat().st_size for name in names) <= _KEPT_BYTES:
            self._kept = {name: self._read(name).getvalue() for name in names}

    def _read(self, name: str) -> io.BytesIO:
        if name in self._kept:
            return io.BytesIO(self._kept[name])
        try:
            return self._folder.read(name, self.info)
        except InputError:
            current = self._folder.manifest()
            if current is None or current["id"] == self.info["id"]:
                raise
        raise InputError(
            f"{self.path}: a later run has replaced this one, so its {name} is gone. "
            "To keep both, give each its own `name` or `out`."
        )


def run_folder(path: Path) -> OutputFolder:
    """Return the output folder of a run, whose manifest is ``run.json``."""
    keys = ("id", "versions", "spec", "protocols", "models")
    return OutputFolder(path, "run.json", "run folder", "--out", keys, FORMAT)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run folder, of this release or any earlier one.

    Parameters
    ----------
    path : str or path
        The folder that `evalkit.run` wrote, by default ``runs/<name>``.

    Returns
    -------
    Run

    Raises
    ------
    InputError
        If it is no run folder, is incomplete or damaged, or was written by a newer evalkit.

    Examples
    --------
    >>> import tempfile
    >>> import evalkit
    >>> from evalkit.data.simulated import simulated_measurements
    >>> folder = tempfile.TemporaryDirectory()
    >>> simulated_measurements().frame.to_csv(f"{folder.name}/times.csv", index=False)
    >>> spec = {"name": "example", "data": f"{folder.name}/times.csv"}
    >>> spec |= {"protocols": ["leave-one-gpu-out"], "models": ["roofline"]}
    >>> _ = evalkit.run(spec, out=f"{folder.name}/run", report=False, tracking=False)
    >>> run = evalkit.load_run(f"{folder.name}/run")
    >>> run.metrics[["model", "status"]].value_counts().to_dict()
    {('roofline', 'ok'): 5}
    >>> folder.cleanup()
    """
    folder = run_folder(Path(path))
    info = folder.open("evalkit run")
    folder.read("summary.csv", info)  # checked at once, as it is the file that people save over
    return Run(folder.path, upgraded_info(info) if info["format"] == 1 else info)
