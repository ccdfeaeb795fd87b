"""Writing a run folder: whole or not at all, and never at the cost of a file of the user's."""

import hashlib
import json
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import evalkit
from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest, file_digest, library_versions
from evalkit._support.output_folder import check_replaceable, checksums, folder_lock, replacing
from evalkit._support.text import file_name, write_csv
from evalkit.engine.fit import Outcome
from evalkit.engine.keys import LIBRARIES
from evalkit.engine.plan import Plan
from evalkit.results.describing import audit_of, describe_data, model_tables
from evalkit.results.folder import (
    FORMAT,
    INDEX,
    LEFT_OUT,
    LEFT_OUT_COLUMNS,
    Run,
    index_of,
    kept_in_memory,
    load_run,
    refuse_newer,
    settle,
)
from evalkit.results.row_files import write_row_files
from evalkit.results.scores import SCORES, Score
from evalkit.results.scoring import fits_by_model, score_run

# A run of up to this size stays readable after another has taken its folder.
_KEPT_BYTES = 32 * 2**20


def check_destination(folder: Path) -> None:
    """Refuse, before any fit, a place where writing would fail or would destroy something."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give a folder to `--out`.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(
            f"{folder}: a run needs a folder of its own, so it cannot be the current one. "
            "Give another to `--out`."
        )
    try:
        folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be created: {error.strerror}. Give another folder to `--out`."
        ) from None
    settle(folder)
    ours = _earlier_files(folder)
    check_replaceable(folder, ours, ours, "--out")


def _earlier_files(folder: Path) -> dict[str, str]:
    """The hash of each file that an earlier run wrote here. A folder of others' is refused."""
    refuse_newer(folder)
    index = index_of(folder)
    if index is None:
        if folder.is_dir() and any(folder.iterdir()):
            raise InputError(
                f"{folder}: has other files in it, and is not a run folder of evalkit's. "
                "Give a new or empty one to `--out`."
            )
        return {}
    if index["format"] > 1 and index["id"] != _identity(index):
        raise InputError(
            f"{folder / INDEX}: has been changed since evalkit wrote it, and would be overwritten. "
            "Move or delete the folder, or give another to `--out`."
        )
    return dict(index["files"]) | {INDEX: file_digest(folder / INDEX)}


def write_run(
    plan: Plan, outcomes: list[Outcome], folder: Path, scores: Mapping[str, Score] = SCORES
) -> Run:
    """Score the outcomes, and put the results in the place of an earlier run's.

    Every other file in the folder stays. That includes the report, which looks after its own.
    """
    try:
        with folder_lock(folder):
            with replacing(folder, _earlier_files(folder), "--out") as staged:
                _write_results(plan, outcomes, scores, staged)
            return kept_in_memory(load_run(folder), _KEPT_BYTES)
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written: {error.strerror or error}. Any earlier run there is "
            "untouched. Free some space or give another `--out`, and run again: finished fits are "
            "cached."
        ) from None


def _write_results(
    plan: Plan, outcomes: list[Outcome], scores: Mapping[str, Score], folder: Path
) -> None:
    scored = score_run(plan, outcomes, scores)
    for finding in scored.findings:
        listener().say(finding.message, finding.level)
    write_csv(scored.metrics, folder / "metrics.csv")
    write_csv(scored.summary, folder / "summary.csv")
    _write_left_out(plan, folder / LEFT_OUT)
    by_model = fits_by_model(plan, outcomes)
    write_row_files(plan, [fit for fits in by_model for fit in fits], folder)
    _write_json(folder / "audit.json", audit_of(plan, outcomes, scored.findings))
    models = [
        model | {"tables": _write_tables(model_tables(fits), model, folder)}
        for model, fits in zip(plan.models, by_model, strict=True)
    ]
    data = describe_data(plan)
    hashes = [table["hash"] for table in data]
    versions = {"evalkit": evalkit.__version__, "python": platform.python_version()}
    info = {
        "format": FORMAT,
        "name": plan.spec.name,
        "data_hash": hashes[0] if len(hashes) == 1 else digest(hashes),
        "versions": versions | library_versions(*LIBRARIES),
        "spec": plan.spec.model_dump(mode="json", by_alias=True, exclude_none=True),
        "data": data,
        "protocols": plan.protocols,
        "models": models,
        "scores": [score.described() for name, score in scores.items() if name not in SCORES],
        "score_errors": scored.errors,
        "files": checksums(folder),
    }
    _write_json(folder / INDEX, info | {"id": _identity(info)})


def _write_left_out(plan: Plan, path: Path) -> None:
    """List the rows that ``drop`` left out of each table, if there are any."""
    parts = [
        data.left_out.assign(data_id=data_id)[LEFT_OUT_COLUMNS]
        for data_id, data in enumerate(plan.data)
        if not data.left_out.empty
    ]
    if parts:
        write_csv(pd.concat(parts), path)


def _identity(info: dict[str, Any]) -> str:
    """A hash of all that ``run.json`` says, and through its ``files`` of the whole run."""
    content = {key: value for key, value in info.items() if key != "id"}
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()


def _write_tables(
    tables: dict[str, pd.DataFrame], model: dict[str, Any], folder: Path
) -> dict[str, Any]:
    """Write a model's tables, and return the file and the text columns of each."""
    place = f"models/{file_name(model['protocol'])}/{file_name(model['model'])}"
    written = {}
    for name, table in tables.items():
        file = f"{place}/{file_name(name)}.csv"
        write_csv(table, folder / file)
        written[name] = {"file": file, "text": table.columns[table.dtypes == "str"].tolist()}
    return written


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False, default=str) + "\n", "utf-8")
