"""Write the files of a run folder. ``folder.py`` reads them."""

import subprocess
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.fingerprint import digest, recorded_versions
from evalkit._support.output_folder import folder_lock, write_json
from evalkit._support.text import file_name, write_csv
from evalkit.data.columns import KEY, Target
from evalkit.data.findings import Finding
from evalkit.data.table import left_out_columns
from evalkit.engine.plan import Fit, Plan
from evalkit.results.folder import LEFT_OUT, Run, load_run, run_folder
from evalkit.results.metrics import score_run
from evalkit.results.scores import SCORES, Score

_BATCH_ROWS = 250_000
_GIT_TIMEOUT_S = 10
_TEXT = pa.large_string()
_LABEL_TYPES = {"protocol": _TEXT, "model": _TEXT, "seed": pa.int64(), "fold": _TEXT}


def check_destination(folder: Path) -> None:
    """Raise ``InputError`` if a run cannot be written here, or would overwrite a user's work."""
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(
            f"{folder}: a run needs a folder of its own, so it cannot be the current one. "
            "Give another to `--out`."
        )
    run_folder(folder).check()


def write_run(plan: Plan, folder: Path, scores: Mapping[str, Score] = SCORES) -> Run:
    """Score an executed plan, and replace any earlier run's files with the results.

    Other files in the folder stay. So does the report, which has a manifest of its own.
    """
    with folder_lock(folder):
        run_folder(folder).write(
            lambda stage: _write_files(plan, scores, stage),
            advice="Then run again: finished fits are cached.",
        )
        run = load_run(folder)
        run.keep_in_memory()
    return run


def _write_files(plan: Plan, scores: Mapping[str, Score], folder: Path) -> dict[str, Any]:
    """Write every file but ``run.json``, and return the content of that."""
    scored = score_run(plan, scores)
    for finding in scored.findings:
        listener().say(finding.message, finding.level)
    write_csv(scored.metrics, folder / "metrics.csv")
    write_csv(scored.summary, folder / "summary.csv")
    _write_predictions_and_causes(plan, folder)
    _write_measurements(plan, folder / "measurements.parquet")
    _write_left_out(plan, folder / LEFT_OUT)
    findings = dict.fromkeys([*plan.all_findings(), *_model_warnings(plan), *scored.findings])
    write_json({"findings": list(map(asdict, findings))}, folder / "audit.json")
    models = [
        model | {"tables": _write_model_tables(fits, folder)}
        for model, fits in zip(plan.models, plan.fits_by_model().values(), strict=True)
    ]
    hashes = [data.digest for data in plan.data]
    return {
        "name": plan.spec.name,
        "data_hash": hashes[0] if len(hashes) == 1 else digest(hashes),
        "versions": recorded_versions(),
        "git": _git_state(),
        "spec": plan.spec.model_dump(mode="json", by_alias=True, exclude_none=True),
        "data": _describe_tables(plan),
        "protocols": plan.protocols,
        "models": models,
        "scores": [score.as_json() for score in scores.values() if not score.is_built_in],
        "score_errors": scored.errors,
    }


def _git_state() -> dict[str, Any] | None:
    """Return the working directory's git commit, and whether a tracked file has changed since."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]
        done = subprocess.run(command, capture_output=True, check=True, timeout=_GIT_TIMEOUT_S)
        return done.stdout.decode(errors="replace").strip()

    try:
        commit = git("rev-parse", "HEAD")
        return {"commit": commit, "dirty": bool(git("status", "--porcelain", "-uno"))}
    except (OSError, subprocess.SubprocessError):  # no git, no repository, or no commit yet
        return None


def _write_predictions_and_causes(plan: Plan, folder: Path) -> None:
    target = plan.data[0].target
    tables = [
        pa.Table.from_pandas(data.frame[[*KEY, target.column]], preserve_index=False)
        for data in plan.data
    ]
    predicted = [(fit, fit.outcome.values) for fit in plan.fits if fit.outcome.values is not None]
    names = [target.predicted]
    if any(target.named("low") in values for _, values in predicted):
        names += [target.named("low"), target.named("high")]
    _write_in_batches(
        folder / "predictions.parquet",
        dict.fromkeys([target.measured, *names], pa.float64()),
        (
            _prediction_columns(fit, values.reindex(columns=names), tables[fit.data_id], target)
            for fit, values in predicted
        ),
    )
    _write_in_batches(
        folder / "causes.parquet",
        {"cause": _TEXT, target.unit_name: pa.float64()},
        (
            _cause_columns(fit, fit.outcome.causes, tables[fit.data_id])
            for fit in plan.fits
            if fit.outcome.causes is not None
        ),
    )


def _prediction_columns(
    fit: Fit, predictions: pd.DataFrame, table: pa.Table, target: Target
) -> list[pa.Array]:
    rows = table.take(fit.fold.scored.positions)
    predicted = [pa.array(column.to_numpy(), from_pandas=True) for _, column in predictions.items()]
    return [*_key_columns(fit, rows), rows[target.column], *predicted]


def _cause_columns(fit: Fit, causes: pd.DataFrame, table: pa.Table) -> list[pa.Array]:
    """Return columns with a row for each held-out row and cause, except causes of zero."""
    amounts = causes.to_numpy()
    row, cause = np.nonzero(np.nan_to_num(amounts))
    rows = table.take(fit.fold.scored.positions[row])
    names = pa.array(causes.columns.tolist(), _TEXT).take(cause)
    return [*_key_columns(fit, rows), names, pa.array(amounts[row, cause])]


def _key_columns(fit: Fit, rows: pa.Table) -> list[pa.Array]:
    """Return the fit's labels, repeated for each row, and the rows' kernel, config and GPU."""
    labels = [pa.scalar(fit.labels[name], kind) for name, kind in _LABEL_TYPES.items()]
    repeated = [pa.repeat(label, len(rows)) for label in labels]
    return [*repeated, *(rows[name].cast(_TEXT) for name in KEY)]


def _write_in_batches(
    path: Path, fields: dict[str, pa.DataType], parts: Iterable[list[pa.Array]]
) -> None:
    """Write Parquet a few fits at a time, so that a large run's rows are never all in memory."""
    schema = pa.schema(_LABEL_TYPES | dict.fromkeys(KEY, _TEXT) | fields)
    batch: list[pa.Table] = []
    n_rows = 0
    with pq.ParquetWriter(path, schema) as writer:
        for columns in parts:
            batch.append(pa.table(columns, schema=schema))
            n_rows += len(batch[-1])
            if n_rows >= _BATCH_ROWS:
                writer.write_table(pa.concat_tables(batch))
                batch.clear()
                n_rows = 0
        if batch:
            writer.write_table(pa.concat_tables(batch))


def _write_measurements(plan: Plan, path: Path) -> None:
    tables = [data.frame.assign(data_id=data_id) for data_id, data in enumerate(plan.data)]
    rows = tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
    mixed = rows.columns[rows.dtypes == "object"]  # numbers in one table, and text in another
    rows = rows.astype(dict.fromkeys(mixed, "str"))
    rows.to_parquet(path, index=False, row_group_size=_BATCH_ROWS)


def _write_left_out(plan: Plan, path: Path) -> None:
    """List the rows that ``drop`` left out of each table, if there are any."""
    parts = [
        data.left_out.assign(data_id=data_id)[["data_id", *left_out_columns(data.target)]]
        for data_id, data in enumerate(plan.data)
        if not data.left_out.empty
    ]
    if parts:
        write_csv(pd.concat(parts), path)


def _write_model_tables(fits: list[Fit], folder: Path) -> dict[str, Any]:
    """Write what one model learned, as one CSV file for each of its tables over all the folds.

    Returns each table's file and its columns of text, for ``run.json``.
    """
    parts: dict[str, list[pd.DataFrame]] = {}
    for fit in fits:
        for name, table in fit.outcome.tables.items():
            labelled = table.rename(columns={"seed": "model_seed", "fold": "model_fold"})
            labelled.insert(0, "seed", fit.seed)
            labelled.insert(1, "fold", fit.fold.name)
            parts.setdefault(name, []).append(labelled)

    labels = fits[0].labels
    subfolder = f"models/{file_name(labels['protocol'])}/{file_name(labels['model'])}"
    written = {}
    for name, of_folds in parts.items():
        table = pd.concat(of_folds, ignore_index=True)
        file = f"{subfolder}/{file_name(name)}.csv"
        write_csv(table, folder / file)
        written[name] = {"file": file, "text": table.columns[table.dtypes == "str"].tolist()}
    return written


def _model_warnings(plan: Plan) -> list[Finding]:
    """Return a finding for each Python warning of each model, with the number of its fits."""
    counts = Counter((fit.entry.name, text) for fit in plan.fits for text in fit.outcome.warnings)
    return [
        Finding.of(
            "model-warning",
            "{model} warned in {fits:,} fits.",
            measured="{warning}",
            model=model,
            fits=n_fits,
            warning=warning,
        )
        for (model, warning), n_fits in counts.items()
    ]


def _describe_tables(plan: Plan) -> list[dict[str, Any]]:
    """Return the source, size, roles and credits of each table, for ``run.json``."""
    sources = {}
    for protocol, described in zip(plan.spec.protocols, plan.protocols, strict=True):
        data_spec = protocol.data or plan.spec.data
        assert data_spec is not None
        sources[described["data_id"]] = data_spec.model_dump(mode="json")["source"]
    return [
        {
            "source": sources[data_id],
            "hash": data.digest,
            "rows": len(data.frame),
            "kernels": int(data.frame["kernel"].nunique()),
            "gpus": int(data.frame["gpu"].nunique()),
            "roles": data.roles,
            "credits": [asdict(credit) for credit in data.credits],
        }
        for data_id, data in enumerate(plan.data)
    ]
