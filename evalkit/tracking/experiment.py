"""Writing a leaderboard's records into an MLflow experiment.

No run is ever deleted. A run whose result has been replaced is tagged as superseded, which takes it
out of the leaderboard's view. A run's tags say which folder it came from, so several people can
share one store.
"""

import contextlib
import math
import os
import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import numpy as np
import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities import Run as LoggedRun
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from evalkit._support.text import write_csv
from evalkit.tracking.records import FOLDS_FILE, MAX_VALUE_LENGTH, OWN, LogRequest, Record
from evalkit.tracking.store import every_page
from evalkit.tracking.view import LOGGED_AT, POSITION, SUPERSEDED_POSITION, VIEW_TAG

# The tags by which evalkit recognises its runs.
_FOLDER = "evalkit.folder"  # a hash of the user and the folder that the run came from
_RESULT = "evalkit.result"  # Record.result
_FILES = "evalkit.files"  # Record.files_hash, then the name of each file, one on a line
_KEYS = "evalkit.keys"  # the names of the tags and metrics that evalkit wrote, one on a line
_SUPERSEDED = "evalkit.superseded"
_STANDING = "standing"  # the verdict, which a superseded run must not keep


def update_experiment(client: MlflowClient, request: LogRequest) -> tuple[str, list[str]]:
    """Give each record a run, and tag the folder's other runs as superseded.

    A record whose result is in the store already keeps its run. Returns the experiment's name, and
    the names of the runs that this call superseded.
    """
    name = _experiment_name(client, request)
    experiment_id = _open_experiment(client, name, request)
    unmatched = [
        logged
        for logged in every_page(partial(client.search_runs, [experiment_id]))
        if logged.data.tags.get(_FOLDER) in request.folder_keys
    ]
    # MLflow's default order is newest first, so the best model is logged last.
    for position, (entry, rank) in reversed(list(enumerate(_leaderboard(request, unmatched)))):
        place = f"{request.folder_keys[0]}-{position:06d}"
        if not isinstance(entry, Record):
            unmatched.remove(entry)
            _move_run(client, entry, place, rank)
            continue
        same = [logged for logged in unmatched if logged.data.tags.get(_RESULT) == entry.result]
        if same:
            logged = same[0]
            unmatched.remove(logged)
        else:
            logged = _create_run(client, experiment_id, entry, request)
        _update_run(client, logged, replace(entry, metrics=entry.metrics | rank), place)
    return name, _supersede(client, unmatched)


def _leaderboard(
    request: LogRequest, earlier: list[LoggedRun]
) -> list[tuple[Record | LoggedRun, dict[str, float]]]:
    """Order the records, with the user's earlier models that stay on a benchmark's leaderboard.

    Each comes with its metric ``rank`` among them all, if any model stays and it is ranked.
    """
    ranking = request.ranking
    if ranking is None:
        return [(record, {}) for record in request.records]
    current = {(record.group, record.model) for record in request.records}
    staying = [
        logged
        for logged in earlier
        if OWN in (tags := logged.data.tags)
        and _SUPERSEDED not in tags
        and (tags.get(ranking.group), tags.get("model")) not in current
    ]
    if not staying:
        return [(record, {}) for record in request.records]

    entries = [*request.records, *staying]
    contents = [*request.records, *(logged.data for logged in staying)]
    metrics = pd.DataFrame([each.metrics for each in contents], columns=[ranking.score, "rank"])
    groups, _ = pd.factorize(pd.Series([each.tags.get(ranking.group) for each in contents]))
    scores = metrics[ranking.score].where(metrics["rank"].notna())
    ranks = scores.groupby(groups).rank(method="min", ascending=False).to_numpy()
    return [
        (entries[at], {} if math.isnan(ranks[at]) else {"rank": float(ranks[at])})
        for at in np.lexsort((ranks, groups))
    ]


def _move_run(client: MlflowClient, logged: LoggedRun, place: str, rank: dict[str, float]) -> None:
    """Give a run that stays on the leaderboard its new place and rank."""
    now_ms = int(time.time() * 1000)
    metrics = [Metric(key, value, now_ms, step=0) for key, value in rank.items()]
    client.log_batch(logged.info.run_id, metrics, tags=[RunTag(POSITION, place)])


def _experiment_name(client: MlflowClient, request: LogRequest) -> str:
    """Choose the first name that is free or this folder's, so that two studies share no table.

    An experiment belongs to the folder of its oldest run, even if that has been deleted.
    """
    for name in request.experiments[:-1]:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            return name
        oldest = client.search_runs(
            [experiment.experiment_id],
            f"tags.`{_FOLDER}` != ''",
            ViewType.ALL,
            max_results=1,
            order_by=["attributes.start_time ASC"],
        )
        if not oldest or oldest[0].data.tags[_FOLDER] in request.folder_keys:
            return name
        _leave_experiment(client, experiment.experiment_id, request)
    return request.experiments[-1]


def _leave_experiment(client: MlflowClient, experiment_id: str, request: LogRequest) -> None:
    """Supersede this folder's runs in another's experiment, where an earlier release put them."""
    for key in request.folder_keys:
        search = partial(client.search_runs, [experiment_id], f"tags.`{_FOLDER}` = '{key}'")
        _supersede(client, every_page(search))


def _supersede(client: MlflowClient, runs: list[LoggedRun]) -> list[str]:
    """Take runs off the leaderboard. Return the names of those that were still on it."""
    current = [logged for logged in runs if _SUPERSEDED not in logged.data.tags]
    tags = {_SUPERSEDED: "true", POSITION: SUPERSEDED_POSITION, _STANDING: "superseded"}
    for logged in current:
        client.log_batch(logged.info.run_id, tags=[RunTag(*tag) for tag in tags.items()])
    return [logged.info.run_name for logged in current]


def _open_experiment(client: MlflowClient, name: str, request: LogRequest) -> str:
    """Create or restore the experiment, save its view, and return its id."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        kind = {"mlflow.experimentKind": "custom_model_development"}
        location = request.store.new_artifact_location()
        experiment_id = client.create_experiment(name, location, kind)
    else:
        experiment_id = experiment.experiment_id
        if experiment.lifecycle_stage == "deleted":  # no new experiment can take its name
            client.restore_experiment(experiment_id)
    client.set_experiment_tag(experiment_id, LOGGED_AT, str(time.time()))
    client.set_experiment_tag(experiment_id, VIEW_TAG, request.view)
    return str(experiment_id)


def _create_run(
    client: MlflowClient, experiment_id: str, record: Record, request: LogRequest
) -> LoggedRun:
    """Create a run with only its identifying tags. ``_update_run`` writes the rest."""
    tags = {
        "mlflow.user": request.user,
        "mlflow.note.content": record.description,
        _FOLDER: request.folder_keys[0],
        _RESULT: record.result,
    }
    return client.create_run(experiment_id, tags=tags, run_name=record.name)


def _update_run(client: MlflowClient, logged: LoggedRun, record: Record, position: str) -> None:
    """Write the values that the run lacks. Its name and the user's own additions are kept."""
    run_id = logged.info.run_id
    old = logged.data
    own_keys = sorted({*record.tags, *map(_score_name, record.metrics)})
    tags = record.tags | {
        _FILES: "\n".join([record.files_hash, *record.files])[:MAX_VALUE_LENGTH],
        _KEYS: "\n".join(own_keys)[:MAX_VALUE_LENGTH],
        POSITION: position,
    }
    if old.tags.get(_FILES) != tags[_FILES]:
        _write_files(client, logged, record)

    # A value can stop applying, such as the p-value of a model that has become the reference.
    # MLflow can remove a tag but not a metric, so such a metric becomes NaN.
    written_before = {_SUPERSEDED, _STANDING, *old.tags.get(_KEYS, "").splitlines()}
    for key in written_before.intersection(old.tags).difference(tags):
        client.delete_tag(run_id, key)
    withdrawn = {
        key: math.nan
        for key, value in old.metrics.items()
        if _score_name(key) in written_before and not math.isnan(value)
    }

    now_ms = int(time.time() * 1000)
    new_metrics = [
        Metric(key, value, now_ms, step=0)
        for key, value in (withdrawn | record.metrics).items()
        if old.metrics.get(key) != value
    ]
    new_params = [
        Param(key, value) for key, value in record.params.items() if key not in old.params
    ]
    new_tags = [RunTag(key, value) for key, value in tags.items() if old.tags.get(key) != value]
    if new_metrics or new_params or new_tags:
        client.log_batch(run_id, new_metrics, new_params, new_tags)
    if logged.info.status == "RUNNING":
        client.set_terminated(run_id, "FAILED" if record.failed else "FINISHED")


def _score_name(key: str) -> str:
    """Return a metric's name without its fold: ``fold_mape`` for ``fold_mape/T4``."""
    return key.partition("/")[0]


def _write_files(client: MlflowClient, logged: LoggedRun, record: Record) -> None:
    """Store the record's artifacts, and remove the figures that its report no longer has."""
    uri = logged.info.artifact_uri
    if uri.startswith("file://"):
        _place_files(record, Path(url2pathname(urlparse(uri).path)))
    else:
        with tempfile.TemporaryDirectory() as staged:
            _place_files(record, Path(staged))
            client.log_artifacts(logged.info.run_id, staged)
    written_before = logged.data.tags.get(_FILES, "").splitlines()[1:]
    for name in set(written_before).difference(record.files):
        with contextlib.suppress(MlflowException, OSError):  # the user may not be allowed to
            get_artifact_repository(uri, client.tracking_uri).delete_artifacts(name)


def _place_files(record: Record, folder: Path) -> None:
    """Put the artifacts in a folder, as hard links if possible, since every run has the report."""
    if record.folds is not None:
        write_csv(record.folds, folder / FOLDS_FILE)
    for name, source in record.files.items():
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        try:
            os.link(source, target)
        except OSError:
            shutil.copyfile(source, target)
