"""Converting each row of a leaderboard into the parameters, metrics and tags of an MLflow run."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.fingerprint import digest, file_digest
from evalkit.results.folder import Run
from evalkit.results.leaderboard import comparisons_in_words
from evalkit.spec.schema import MODEL_KEYS, PROTOCOL_KEYS
from evalkit.tracking.store import Store

FOLDS_FILE = "folds.csv"
OWN = "your_model"  # a tag of the user's own models on a benchmark
MAX_VALUE_LENGTH = 5000
_MAX_KEY_LENGTH = 250
_MAX_FOLD_NAME_LENGTH = 100
# Each fold adds columns to the whole experiment. Past this many, only `folds.csv` has them.
_MAX_NAMED_FOLDS = 100
_SHOWN_BY_FOLD = ("mape", "log_error")
# With the parameters, these columns identify a result. Timings and ranks change between runs.
_IDENTIFYING_COLUMNS = ["seed", "fold", "status", "n", "mape", "rmse", "bias", "interval_width"]
# These parameters change no prediction, or are set anew for each fit.
_UNLOGGED_DEFAULTS = ("features", "random_state", "n_jobs", "verbose", "verbosity")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>&#|~$@]|://|www\.")


@dataclass(frozen=True)
class Record:
    """The content of one MLflow run: one model under a protocol, or in a benchmark's track.

    ``group`` is the protocol or track. ``result`` is a hash of the model and its predictions. The
    rank, the verdict and the report also depend on the other models, so they can change while
    ``result`` does not. ``files`` maps each artifact's path to its file, and ``files_hash`` is a
    hash of their content.
    """

    group: str
    model: str
    failed: bool
    description: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]
    folds: pd.DataFrame | None
    files: dict[str, Path]
    result: str
    files_hash: str

    @property
    def name(self) -> str:
        mark = "★ " if OWN in self.tags else ""
        return f"{mark}{self.model} | {self.group}"[:_MAX_KEY_LENGTH]


@dataclass(frozen=True)
class Ranking:
    """How a benchmark's runs are ranked: by the highest metric ``score`` within a tag ``group``."""

    group: str
    score: str


@dataclass(frozen=True)
class LogRequest:
    """A leaderboard to log: its records in order, and the saved view that shows them.

    ``folder_keys`` identify this folder's runs in MLflow, and new runs get the first. The first of
    ``experiments`` that has no other folder's runs is used, or else the last. ``ranking`` is given
    for a benchmark.
    """

    store: Store
    experiments: tuple[str, ...]
    user: str
    folder_keys: tuple[str, ...]
    view: str
    records: list[Record]
    ranking: Ranking | None = None


@dataclass(frozen=True)
class _ReportFile:
    """A file of the report. An empty list of protocols or models means all of them."""

    name: str
    checksum: str
    protocols: list[str]
    models: list[str]

    def shows(self, protocol: str, model: str) -> bool:
        return protocol in (self.protocols or [protocol]) and model in (self.models or [model])


def records_of(run: Run) -> list[Record]:
    """Return a record for each row of a run's summary, in order."""
    protocols = {protocol["name"]: protocol for protocol in run.info["protocols"]}
    models = {(model["protocol"], model["model"]): model for model in run.info["models"]}
    folds = run.metrics.groupby(["protocol", "model"])
    report = _report_files(run)
    records = []
    for name, lines in run.summary.groupby("protocol", sort=False):
        protocol = protocols[name]
        standings = comparisons_in_words(lines, run.rank_by).replace("", None)
        for line in lines.assign(standing=standings).to_dict("records"):
            entry = (name, line["model"])
            shown = [file for file in report if file.shows(*entry)]
            params = _params(run, protocol, models[entry])
            record = _record(run, line, params, folds.get_group(entry), shown)
            records.append(replace(record, params=_default_params(models[entry]) | params))
    return _with_same_params(records, [models[r.group, r.model] for r in records])


def _default_params(model: dict[str, Any]) -> dict[str, str]:
    """Return the parameters that a model had without the spec's naming them."""
    defaults = model.get("default_params", {}) | dict.fromkeys(model.get("tune") or (), "tuned")
    reserved = {*_UNLOGGED_DEFAULTS, *MODEL_KEYS, *PROTOCOL_KEYS}
    return _as_params({key: value for key, value in defaults.items() if key not in reserved})


def _with_same_params(records: list[Record], models: list[dict[str, Any]]) -> list[Record]:
    """Give every record every parameter. MLflow's Compare chart invents a value for a missing one.

    A parameter is ``none`` where it is unset or does not apply, and ``not given`` in a run folder
    from before defaults were recorded.
    """
    keys = dict.fromkeys(key for record in records for key in record.params)
    fillers = ["none" if "default_params" in model else "not given" for model in models]
    return [
        replace(record, params=dict.fromkeys(keys, filler) | record.params)
        for record, filler in zip(records, fillers, strict=True)
    ]


def records_of_table(
    table: pd.DataFrame,
    group: str,
    score: str,
    params: Mapping[str, Any],
    files: Mapping[str, Path],
    description: str,
    own: Collection[str],
) -> list[Record]:
    """Return a record for each row of a leaderboard that combines tasks, like the benchmark's."""
    as_params = _as_params(params)
    files_hash = digest({name: file_digest(path) for name, path in files.items()})
    return [
        Record(
            group=line[group],
            model=line["model"],
            failed=False,
            description=_as_markdown(description),
            params=as_params,
            tags=_tags(line) | ({OWN: "yes"} if line["model"] in own else {}),
            metrics=_metrics(line),
            folds=None,
            files=dict(files),
            result=digest(line[group], line["model"], as_params, line[score]),
            files_hash=files_hash,
        )
        for line in table.to_dict("records")
    ]


def _record(
    run: Run,
    line: dict[Any, Any],
    params: dict[str, str],
    folds: pd.DataFrame,
    report: Sequence[_ReportFile],
) -> Record:
    entry = (line["protocol"], line["model"])
    identifying = [
        run.target.named("rmse") if name == "rmse" else name for name in _IDENTIFYING_COLUMNS
    ]
    return Record(
        group=line["protocol"],
        model=line["model"],
        failed=line["status"] == "failed",
        description=_as_markdown(_text(line["knew"])),
        params=params,
        tags=_tags(line | {"spec": run.name, "data_hash": params["data_hash"]}),
        metrics=_metrics(line | _by_fold(run, folds)),
        folds=folds,
        files={file.name: run.path.absolute() / file.name for file in report},
        result=digest(entry, params, folds[identifying].to_csv(index=False)),
        files_hash=digest(folds.to_csv(index=False), {f.name: f.checksum for f in report}),
    )


def _tags(line: Mapping[str, Any]) -> dict[str, str]:
    """Return a row's text values and infinite scores. MLflow stores infinity as 1.8e308."""
    return {
        name: _text(str(value))
        for name, value in line.items()
        if isinstance(value, str) or (isinstance(value, float) and math.isinf(value))
    }


def _metrics(line: Mapping[str, Any]) -> dict[str, float]:
    return {
        name: float(value)
        for name, value in line.items()
        if isinstance(value, int | float) and math.isfinite(value)
    }


def _params(run: Run, protocol: dict[str, Any], model: dict[str, Any]) -> dict[str, str]:
    data = run.info["data"][protocol["data_id"]]
    given = {key: protocol.get(key) for key in PROTOCOL_KEYS}
    given["split_params"] = given.pop("params")
    given |= {key: model.get(key) for key in ("kind", *MODEL_KEYS) if key != "params"}
    given |= {"data": data["source"], "data_hash": data["hash"], "seeds": run.info["spec"]["seeds"]}
    if not run.target.is_time:
        given["target"] = run.target.column
    for key, value in model["params"].items():
        given[f"{key}_" if key in given else key] = value
    return _as_params(given)


def _as_params(given: Mapping[str, Any]) -> dict[str, str]:
    """Convert values to MLflow's parameters. One key with another character fails the batch."""
    return {
        re.sub(r"[^A-Za-z0-9_-]", "_", key)[:_MAX_KEY_LENGTH]: _text(value)
        for key, value in given.items()
        if value is not None and value != {}
    }


def _by_fold(run: Run, folds: pd.DataFrame) -> dict[str, float]:
    """Return each fold's main scores, averaged over seeds, under keys like ``fold_mape/T4``."""
    if folds["fold"].nunique() > _MAX_NAMED_FOLDS:
        return {}
    own = [name for name, score in run.scores.items() if not score.is_built_in]
    wanted = {*_SHOWN_BY_FOLD, run.target.named("rmse"), run.rank_by.fold_column, *own}
    means = folds.groupby("fold")[[name for name in folds if name in wanted]].mean()
    return {
        f"fold_{name}/{_fold_key(str(fold))}": value
        for name, values in means.items()
        for fold, value in values.items()
    }


def _fold_key(fold: str) -> str:
    """Spell a fold's name in characters that MLflow accepts, with a hash if that changes it."""
    plain = re.sub(r"[^\w .-]+", " ", fold)
    plain = " ".join(plain.split())[:_MAX_FOLD_NAME_LENGTH].strip(". ")
    return plain if plain == fold else f"{plain} {digest(fold)[:4]}".strip()


def _report_files(run: Run) -> list[_ReportFile]:
    """List the page and the PNGs of this run's report. A report of an earlier run is ignored."""
    try:
        index = json.loads((run.path / "report.json").read_bytes())
        if index["stamp"]["runs"] != [run.info["id"]]:
            return []
        figures = index["figures"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    page = {"files": ["report.html"], "protocols": [], "models": []}
    return [
        _ReportFile(name, file_digest(run.path / name), shown["protocols"], shown["models"])
        for shown in (page, *figures)
        for name in shown["files"]
        if re.fullmatch(r"report\.html|figures/[\w-]+\.png", name) and (run.path / name).is_file()
    ]


def _as_markdown(text: str) -> str:
    """Quote text that Markdown would change. The run's page renders it, and the table does not."""
    if not _MARKDOWN.search(text):
        return text
    return "`" + " ".join(text.replace("`", "'").split()) + "`"


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, default=str))[:MAX_VALUE_LENGTH]
