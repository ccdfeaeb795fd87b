"""Writing and reading a saved model's folder, which has MLflow's files and evalkit's.

Only the estimators are pickled. The rest is JSON, CSV and Parquet.
"""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import evalkit
from evalkit._support.errors import InputError, describe, listing
from evalkit._support.events import listener
from evalkit._support.fingerprint import library_versions
from evalkit._support.output_folder import OutputFolder
from evalkit._support.text import read_csv, write_csv
from evalkit.data.columns import target_named
from evalkit.results.folder import TEXT_COLUMNS
from evalkit.saved import format_1
from evalkit.saved.estimators import EstimatorReader, dump_estimators

FORMAT = 2
_ESTIMATORS = "estimators.pkl"
_SCORES = "scores.csv"
_DISTRIBUTION = "gpu-evalkit"
_IN_MLFLOW = ("n", "coverage", "mape", "log_error", "bias")


class SavedModel(NamedTuple):
    """The content of a saved model's folder.

    ``inputs`` and ``tables`` say how the training rows were prepared. ``estimators`` is keyed by
    the protocol's ``counters``.
    """

    info: dict[str, Any]
    summary: pd.DataFrame
    inputs: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    estimators: dict[str, Any]


def model_folder(path: Path) -> OutputFolder:
    """Return the output folder for a saved model at ``path``, which need not exist yet."""
    return OutputFolder(path, "evalkit-model.json", "saved model", "-o", ("info",), FORMAT)


def write_model(path: Path, model: SavedModel, columns: list[str]) -> None:
    """Write the folder, whole or not at all. ``columns`` is the input schema for MLflow."""
    from evalkit.tracking.flavor import write_mlflow_model  # it imports MLflow

    try:
        estimators = dump_estimators(model.estimators)
    except Exception as error:  # pickling runs the model's own code
        raise InputError(
            f"{model.info['name']} cannot be saved: {describe(error)}. "
            "Keep open files, locks and connections out of its attributes."
        ) from None

    def write_files(stage: Path) -> dict[str, Any]:
        metadata = _metadata(model.info, model.summary)
        write_mlflow_model(stage, columns, _requirements(model.info), metadata)
        (stage / _ESTIMATORS).write_bytes(estimators)
        if not model.summary.empty:
            write_csv(model.summary, stage / _SCORES)
        table_files = {name: f"{name}.parquet" for name in model.tables}
        for name, file in table_files.items():
            model.tables[name].to_parquet(stage / file)
        return {"info": model.info, "inputs": model.inputs, "tables": table_files}

    model_folder(path).write(write_files)


def read_model(path: Path) -> SavedModel:
    """Read a folder of any format, checking each file against its hash."""
    folder = model_folder(path)
    manifest = folder.open("evalkit fit")
    info = manifest["info"]
    is_format_1 = manifest["format"] == 1
    inputs = format_1.inputs_of(manifest) if is_format_1 else manifest["inputs"]
    table_files = format_1.TABLE_FILES if is_format_1 else manifest["tables"]
    reader = format_1.Format1Reader if is_format_1 else EstimatorReader

    tables = {
        name: pd.read_parquet(folder.read(file, manifest)) for name, file in table_files.items()
    }
    summary = pd.DataFrame()
    if _SCORES in manifest["files"]:
        summary = read_csv(folder.read(_SCORES, manifest), TEXT_COLUMNS)
    content = folder.read(_ESTIMATORS, manifest)
    try:
        estimators = reader(content).load()
    except Exception as error:  # unpickling runs the model's own code
        raise InputError(
            f"{path}: cannot be loaded: {describe(error)}. Use Python "
            f"{info['versions']['python']} and what its requirements.txt lists, or fit it again."
        ) from None
    _warn_of_other_versions(path, info["versions"])
    return SavedModel(info, summary, inputs, tables, estimators)


def _warn_of_other_versions(path: Path, versions: dict[str, str]) -> None:
    saved = {name: version for name, version in versions.items() if name != "python"}
    installed = library_versions(*saved) | {"evalkit": evalkit.__version__}
    others = [f"{name} {saved[name]}" for name in saved if installed.get(name) != saved[name]]
    if others:
        listener().say(
            f"{path}: was saved with {listing(others)}. With other versions, its times may differ.",
            "warning",
        )


def _requirements(info: dict[str, Any]) -> list[str]:
    versions = dict(info["versions"])
    del versions["python"]
    versions[_DISTRIBUTION] = versions.pop("evalkit")
    return [f"{name}=={version}" for name, version in sorted(versions.items())]


def _metadata(info: dict[str, Any], summary: pd.DataFrame) -> dict[str, Any]:
    """Describe the model for the ``MLmodel`` file, which MLflow's UI and registry show."""
    rmse = target_named(info.get("target")).named("rmse")
    scores = {}
    for line in summary.to_dict("records"):
        names = dict.fromkeys([*_IN_MLFLOW, rmse, info["spec"]["rank_by"]])
        scores[line["protocol"]] = {name: line[name] for name in names if pd.notna(line[name])}
    described = {key: value for key, value in info.items() if key != "spec"}
    return described | {"evalkit_format": FORMAT, "scores": scores}
