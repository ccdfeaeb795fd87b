"""Logging a run folder, or a benchmark's leaderboard, as an MLflow experiment."""

import contextlib
import getpass
import os
import shlex
import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest
from evalkit.results.folder import Run
from evalkit.tracking.records import LogRequest, Ranking, Record, records_of, records_of_table
from evalkit.tracking.store import Store, cause_of, find_store, opened
from evalkit.tracking.view import view_of

_KEY_LENGTH = 16
_NAMES_SHOWN = 4

Reply = tuple[str, list[str]] | str
"""The experiment's name with the names of the runs that were superseded, or why logging failed."""


def log_results(request: LogRequest, empty_store: Path | None = None) -> Reply:
    """Write a leaderboard to its store.

    A store that does not exist yet is copied from ``empty_store``, if that has been built already.
    """
    try:
        with opened(request.store, empty_store) as client:
            from evalkit.tracking.experiment import update_experiment  # it imports MLflow

            reply = update_experiment(client, request)
            _write_receipt(request)
    except Exception as error:  # MLflow lets through the errors of every library that it uses
        return cause_of(error) or type(error).__name__
    return reply


def log_run(run: Run, send: Callable[[LogRequest], Reply] = log_results) -> Store:
    """Log each protocol and model as one run, and return the store.

    ``send`` writes to the store: in this process by default, or else in a background one.
    """
    records = records_of(run)
    scores = [run.rank_by.name, "log_error", "mape", "bias", run.target.named("rmse")]
    tags = ["standing", "protocol", "model", "family", "status"]
    is_partial = run.summary["coverage"].between(0, 1, "neither").any()
    view = view_of(records, ["rank", *(["coverage"] if is_partial else []), *scores], tags)
    request = _request(run.path, run.name, view, records)
    later = f"Log them later with `evalkit log {shlex.quote(str(run.path))}`."
    return _log(request, send, f"They are safe in {run.path}. {later}")


def log_leaderboard(
    name: str,
    table_file: Path,
    table: pd.DataFrame,
    *,
    group: str,
    shown: Sequence[str],
    params: Mapping[str, Any] | None = None,
    files: Sequence[str] = (),
    description: str = "",
    own: Collection[str] = (),
) -> Store:
    """Log each row of a table as one run, in its order, and return the store.

    Parameters
    ----------
    name
        The experiment, unless ``MLFLOW_EXPERIMENT_NAME`` names another.
    table_file
        Where the table is kept. Only runs that came from this file are ever superseded.
    table
        Has the columns ``model`` and ``group``. Its numbers become metrics, and its text tags.
    shown
        The metrics that the view shows. The first ranks the models, highest first, and a row gets a
        new run if it changes.
    params
        What the scores are comparable within. Other values make another leaderboard.
    files
        Artifacts of every run, by their path from the folder of ``table_file``.
    own
        The user's models. They are marked, and stay ranked when a later table lacks them.
    """
    artifacts = {file: table_file.absolute().parent / file for file in files}
    records = records_of_table(table, group, shown[0], params or {}, artifacts, description, own)
    tags = [column for column in (group, "model", "family") if column in table]
    view = view_of(records, ["rank", *shown], tags)
    request = _request(table_file, name, view, records, params)
    request = replace(request, ranking=Ranking(group, shown[0]))
    return _log(request, log_results, f"They are safe in {table_file}.")


def _request(
    source: Path,
    name: str,
    view: str,
    records: list[Record],
    params: Mapping[str, Any] | None = None,
) -> LogRequest:
    """Identify where results come from, and list the names that their experiment may have."""
    store = find_store()
    user = _user_name()
    path = source.resolve()
    # A folder beside its store is known by its relative path, so that both can be moved.
    if store.file and path.is_relative_to(store.file.parent.resolve()):
        location = [path.relative_to(store.file.parent.resolve()).as_posix()]
    else:
        location = [socket.gethostname(), str(path)]
    if params:
        keys = [digest(user, location, dict(params))]
    else:
        keys = [digest(user, location), digest(str(path))]  # the second is that of release 0.1
    keys = [key[:_KEY_LENGTH] for key in keys]

    folder = "/".join((path if path.is_dir() else path.parent).parts[-2:])
    names = [name, f"{name} ({folder})", f"{name} ({folder}, {user}, {keys[0][:6]})"]
    if chosen := os.environ.get("MLFLOW_EXPERIMENT_NAME"):
        names = [chosen]
    return LogRequest(store, tuple(names), user, tuple(keys), view, records)


def _user_name() -> str:
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _log(request: LogRequest, send: Callable[[LogRequest], Reply], advice: str) -> Store:
    if _has_receipt(request):
        return request.store
    reply = send(request)
    if isinstance(reply, str):
        raise InputError(
            f"MLflow at {request.store.label} did not take the results: {reply}. {advice}"
        )
    experiment, superseded = reply
    if experiment != request.experiments[0]:
        listener().say(
            f'MLflow: "{request.experiments[0]}" holds the results of another folder, user or set '
            f'of tasks, so these are in the experiment "{experiment}".'
        )
    if superseded:
        listener().say(
            f"MLflow: the earlier runs of {listing(superseded, _NAMES_SHOWN)} are tagged as "
            f'superseded. To see them, clear the search box in the experiment "{experiment}".'
        )
    return request.store


def _has_receipt(request: LogRequest) -> bool:
    """Tell whether logging this same request was the last change to a SQLite store.

    An unchanged rerun then saves the seconds that importing MLflow takes.
    """
    if file := request.store.file:
        with contextlib.suppress(OSError):
            return _receipt_path(file).read_bytes() == _receipt(request, file)
    return False


def _write_receipt(request: LogRequest) -> None:
    if file := request.store.file:
        with contextlib.suppress(OSError):  # another user may own the file
            _receipt_path(file).write_bytes(_receipt(request, file))


def _receipt(request: LogRequest, file: Path) -> bytes:
    """Hash the request together with the size and modification time of the store's file."""
    contents = [
        (record.name, record.params, record.tags, record.metrics, record.result, record.files_hash)
        for record in request.records
    ]
    destination = (request.store.uri, request.experiments, request.folder_keys, request.view)
    status = file.stat()
    return digest(destination, contents, status.st_size, status.st_mtime_ns).encode()


def _receipt_path(file: Path) -> Path:
    return file.with_name(f".{file.name}.logged")
