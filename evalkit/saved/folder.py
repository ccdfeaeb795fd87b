"""A saved model's folder: MLflow's files, and evalkit's beside them.

Only the estimators are pickled. The rest is JSON and Parquet, listed with hashes in the index.
"""

import hashlib
import io
import json
import pickle
from pathlib import Path
from typing import Any

import pandas as pd

import evalkit
from evalkit._support.errors import InputError, describe, listing
from evalkit._support.events import listener
from evalkit._support.fingerprint import file_digest, library_versions
from evalkit._support.pickling import pickled
from evalkit._support.staging import check_replaceable, checksums, folder_lock, replacing
from evalkit._support.text import read_csv, write_csv
from evalkit.results.folder import TEXT_COLUMNS, settle

FORMAT = 1
INDEX = "evalkit-model.json"
_ESTIMATORS = "estimators.pkl"
_SCORES = "scores.csv"
_TABLE_FILES = {"gpus": "gpus", "reference_rows": "lenders", "sample": "sample"}
_INPUT_KEYS = {
    "spec": "reading",
    "roles": "roles",
    "titles": "titles",
    "config_columns": "config_columns",
}
_LOADER = "evalkit.saved"
_DISTRIBUTION = "gpu-evalkit"
_IN_MLFLOW = ("n", "coverage", "mape", "rmse_s", "log_error", "bias")


def check_destination(folder: Path) -> None:
    """Refuse, before any fit, a place where saving would destroy something."""
    ours = _earlier_files(folder)
    check_replaceable(folder, ours, ours, "-o")


def write_model(
    folder: Path,
    info: dict[str, Any],
    summary: pd.DataFrame,
    inputs: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    estimators: dict[str, Any],
    columns: list[str],
) -> None:
    """Write the folder, whole or not at all."""
    from evalkit.tracking.flavor import write_mlflow_model

    try:
        content = pickled(estimators)
    except Exception as error:  # pickling runs the model's own code
        raise InputError(
            f"{info['name']} cannot be saved: {describe(error)}. "
            "Keep open files, locks and connections out of its attributes."
        ) from None
    try:
        with folder_lock(folder), replacing(folder, _earlier_files(folder), "-o") as staged:
            write_mlflow_model(
                staged, _LOADER, columns, _requirements(info), _metadata(info, summary)
            )
            (staged / _ESTIMATORS).write_bytes(content)
            if not summary.empty:
                write_csv(summary, staged / _SCORES)
            for name, stem in _TABLE_FILES.items():
                tables[name].to_parquet(staged / f"{stem}.parquet")
            index = {
                "format": FORMAT,
                "info": info,
                **{key: inputs[name] for name, key in _INPUT_KEYS.items()},
                "files": checksums(staged),
            }
            text = json.dumps(index, indent=1, ensure_ascii=False)
            (staged / INDEX).write_text(text + "\n", "utf-8")
    except OSError as error:
        raise InputError(
            f"{folder}: cannot be written: {error.strerror or error}. Give another folder."
        ) from None


def read_model(
    folder: Path,
) -> tuple[dict[str, Any], pd.DataFrame, dict[str, Any], dict[str, pd.DataFrame], dict[str, Any]]:
    """What `write_model` was given."""
    settle(folder)
    index = _index_of(folder)
    if index is None:
        cause = (
            f"not a saved model, having no valid {INDEX}" if folder.exists() else "no such folder"
        )
        raise InputError(f"{folder}: {cause}. `evalkit fit` writes one.")

    def verified(name: str) -> io.BytesIO:
        try:
            content = (folder / name).read_bytes()
        except OSError:
            content = b""
        if hashlib.sha256(content).hexdigest() != index["files"].get(name):
            raise InputError(
                f"{folder / name}: missing, damaged or edited. "
                "Copy the whole folder, or fit the model again."
            )
        return io.BytesIO(content)

    has_scores = _SCORES in index["files"]
    summary = read_csv(verified(_SCORES), TEXT_COLUMNS) if has_scores else pd.DataFrame()
    inputs = {name: index[key] for name, key in _INPUT_KEYS.items()}
    tables = {
        name: pd.read_parquet(verified(f"{stem}.parquet")) for name, stem in _TABLE_FILES.items()
    }
    estimators = _unpickled(verified(_ESTIMATORS), folder, index["info"])
    return index["info"], summary, inputs, tables, estimators


def _unpickled(file: io.BytesIO, folder: Path, info: dict[str, Any]) -> dict[str, Any]:
    then = {name: version for name, version in info["versions"].items() if name != "python"}
    now = library_versions(*then) | {"evalkit": evalkit.__version__}
    others = listing(f"{name} {then[name]}" for name in then if now.get(name) != then[name])
    try:
        estimators = pickle.load(file)
    except Exception as error:  # unpickling runs the model's own code
        raise InputError(
            f"{folder}: cannot be loaded: {describe(error)}. Use Python "
            f"{info['versions']['python']} and what its requirements.txt lists, or fit it again."
        ) from None
    if others:
        message = f"{folder}: was saved with {others}. With other versions, its times may differ."
        listener().say(message, "warning")
    return dict(estimators)


def _index_of(folder: Path) -> dict[str, Any] | None:
    try:
        index = json.loads((folder / INDEX).read_bytes())
        is_newer = index["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if is_newer:
        raise InputError(
            f"{folder}: saved in format {index['format']} by a newer evalkit. This one reads up "
            f"to format {FORMAT}. Upgrade evalkit to open it."
        )
    keys = {"info", "reading", "roles", "titles", "config_columns", "files"}
    return dict(index) if keys <= index.keys() else None


def _earlier_files(folder: Path) -> dict[str, str]:
    """The hash of each file of an earlier model here. A folder of others' files is refused."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, and a saved model is a folder. Give another path.")
    settle(folder)
    index = _index_of(folder)
    if index is not None:
        return dict(index["files"]) | {INDEX: file_digest(folder / INDEX)}
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(
            f"{folder}: has other files in it, and is not a saved model of evalkit's. "
            "Give a new or empty folder."
        )
    return {}


def _requirements(info: dict[str, Any]) -> list[str]:
    versions = dict(info["versions"])
    del versions["python"]
    versions[_DISTRIBUTION] = versions.pop("evalkit")
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def _metadata(info: dict[str, Any], summary: pd.DataFrame) -> dict[str, Any]:
    """For ``MLmodel``, where MLflow's UI and its registry show it."""
    scores = {}
    for line in summary.to_dict("records"):
        names = dict.fromkeys([*_IN_MLFLOW, info["spec"]["rank_by"]])
        scores[line["protocol"]] = {name: line[name] for name in names if pd.notna(line[name])}
    described = {key: value for key, value in info.items() if key != "spec"}
    return described | {"evalkit_format": FORMAT, "scores": scores}
