"""Reading a run folder."""

import contextlib
import hashlib
import io
import json
import os
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import pandas as pd

from evalkit._support.errors import InputError, unknown
from evalkit._support.output_folder import folder_lock
from evalkit._support.text import read_csv
from evalkit.data.columns import KEY
from evalkit.results.leaderboard import as_html
from evalkit.results.scores import SCORES, Score, by_name
from evalkit.results.upgrade import upgraded_metrics, upgraded_summary

FORMAT = 2
INDEX = "run.json"
LEFT_OUT = "left-out.csv"
LEFT_OUT_COLUMNS = ["data_id", *KEY, "time_s", "reason"]
TEXT_COLUMNS = (
    *("protocol", "model", "fold", "source_gpu", "family"),
    *("status", "reason", "compared_to", "verdict", "knew"),
)
T = TypeVar("T")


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
        self._folder = path.absolute()  # a notebook may change its directory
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
    def failed(self) -> bool:
        """Whether any model failed, or any score of the user's own."""
        return bool((self.summary["status"] == "failed").any() or self.info.get("score_errors"))

    @cached_property
    def scores(self) -> dict[str, Score]:
        """Each score of ``summary`` by its column, with its label, unit and direction."""
        return SCORES | by_name(Score(**fields) for fields in self.info.get("scores", []))

    @property
    def rank_by(self) -> Score:
        """The score that ranks the models, and that the verdicts are about."""
        return self.scores[self.info["spec"]["rank_by"]]

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The leaderboard: a row for each protocol and model, best first."""
        summary = self._read_csv("summary.csv", TEXT_COLUMNS)
        if self.info["format"] == 1:
            summary = upgraded_summary(summary, self.metrics, self.predictions, self.rank_by)
        return summary.astype({"rank": "Int64", "folds_won": "Int64"})

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each protocol, model, seed and fold."""
        metrics = self._read_csv("metrics.csv", TEXT_COLUMNS)
        if self.info["format"] == 1:
            data_ids = {entry["name"]: entry["data_id"] for entry in self.info["protocols"]}
            metrics = upgraded_metrics(metrics, self.predictions, self.measurements, data_ids)
        return metrics

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each scored row of each fit. ``predicted_s`` is NaN where a model declined."""
        return self._read("predictions.parquet", pd.read_parquet)

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Predicted ``seconds`` by ``cause``, where a model gives them. A zero has no row."""
        return self._read("causes.parquet", pd.read_parquet)

    @cached_property
    def measurements(self) -> pd.DataFrame:
        """The rows used. ``data_id`` says which table of ``info["data"]`` each belongs to."""
        return self._read("measurements.parquet", pd.read_parquet)

    @cached_property
    def left_out(self) -> pd.DataFrame:
        """The rows that the spec's ``drop`` left out, each with its ``reason``."""
        if LEFT_OUT not in self.info["files"]:
            return pd.DataFrame(columns=LEFT_OUT_COLUMNS)
        return self._read_csv(LEFT_OUT, [*KEY, "reason"])

    @cached_property
    def audit(self) -> dict[str, Any]:
        """``findings``: each with a ``kind``, a ``level`` and a ``message``."""
        return self._read("audit.json", json.load)

    def model_tables(self, protocol: str, model: str) -> dict[str, pd.DataFrame]:
        """What a model learned under a protocol.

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
            name: self._read_csv(table["file"], table["text"])
            for name, table in entries[model]["tables"].items()
        }

    def _read_csv(self, name: str, text_columns: Iterable[str]) -> pd.DataFrame:
        return self._read(name, lambda file: read_csv(file, text_columns))

    def _read(self, name: str, read: Callable[[BinaryIO], T]) -> T:
        """Read the very bytes that were hashed, so that a file swapped meanwhile cannot pass."""
        try:
            kept = self._kept.get(name)
            with (self._folder / name).open("rb") if kept is None else io.BytesIO(kept) as file:
                if hashlib.file_digest(file, "sha256").hexdigest() == self.info["files"][name]:
                    file.seek(0)
                    return read(file)
            cause = "it is not as the run wrote it"
        except (OSError, ValueError, KeyError) as error:
            cause = str(error)
        raise self._refusal(name, cause)

    def _refusal(self, name: str, cause: str) -> InputError:
        current = index_of(self._folder)
        if current is not None and current["id"] != self.info["id"]:
            return InputError(
                f"{self.path}: a later run has replaced this one, so its {name} is gone. "
                "To keep both, give each its own `name` or `out`."
            )
        return InputError(
            f"{self.path / name}: damaged or edited ({cause}). "
            "Restore it, or move it away and run the spec again."
        )


def kept_in_memory(run: Run, most_bytes: int) -> Run:
    """Let a small run outlive its folder, which the next run of the same name replaces."""
    paths = {name: run.path / name for name in run.info["files"]}
    if sum(path.stat().st_size for path in paths.values()) <= most_bytes:
        run._kept = {name: path.read_bytes() for name, path in paths.items()}
    return run


def settle(folder: Path) -> None:
    """Wait for a write that is under way, or undo one that was killed."""
    if (folder / ".evalkit.partial").is_dir():
        with contextlib.suppress(OSError), folder_lock(folder):  # it may be read-only
            pass


def index_of(folder: Path) -> dict[str, Any] | None:
    """A folder's ``run.json``, or None unless it has one that evalkit wrote."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        is_ours = (
            isinstance(index["format"], int)
            and isinstance(index["files"], dict)
            and "evalkit" in index["versions"]
            and "id" in index
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return dict(index) if is_ours else None


def refuse_newer(folder: Path) -> None:
    """Raise if the folder's ``run.json`` states a later format, whatever else it holds."""
    try:
        version = json.loads((folder / INDEX).read_bytes())["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{folder}: written in format {version} by a newer evalkit. This one reads up to "
            f"format {FORMAT}. Upgrade evalkit to open it."
        )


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
    folder = Path(path)
    settle(folder)
    if not (folder / INDEX).is_file():
        cause = f"not a run folder, having no {INDEX}" if folder.exists() else "no such folder"
        raise InputError(f"{folder}: {cause}. `evalkit run` writes one, by default in runs/<name>.")
    refuse_newer(folder)
    info = index_of(folder)
    if info is None:
        raise InputError(
            f"{folder / INDEX}: damaged, or not evalkit's. Run the spec again, into a new folder."
        )
    for name in info["files"]:
        if not (folder / name).is_file():
            raise InputError(
                f"{folder}: incomplete, lacking {name}. "
                "Copy the whole folder, or run the spec again."
            )
    run = Run(folder, info)
    run._read("summary.csv", lambda file: None)  # the file that people open, and save over
    return run
