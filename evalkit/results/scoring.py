"""From a plan's outcomes to ``metrics.csv`` and ``summary.csv``."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalkit.data.columns import KEY
from evalkit.data.findings import Finding
from evalkit.engine.fit import Outcome
from evalkit.engine.plan import Plan, Task
from evalkit.results.choosing import groups_of
from evalkit.results.scores import SCORES, Score, fold_columns
from evalkit.results.summary import means_over_folds, pooled_scores, status_of, summary_columns
from evalkit.results.user_scores import forgiving
from evalkit.results.verdicts import ranked
from evalkit.spec.schema import Spec

_LEFT_BLANK = "It is left blank where it failed, and everything else is written."
_OTHER_REFERENCE = (
    "{protocol}: {asked} did not predict every row, so models are compared to {reference}."
)
_UNRANKED = (
    "{protocol}: `{score}` has no value on these folds, so no model is ranked. Change `rank_by`."
)


class Fit(NamedTuple):
    """One model on one fold, and what came of it."""

    task: Task
    outcome: Outcome

    @property
    def labels(self) -> dict[str, Any]:
        """The four values that name it in every table of a run."""
        return {
            "protocol": self.task.protocol.name,
            "model": self.task.recipe.name,
            "seed": self.task.seed,
            "fold": self.task.fold.name,
        }


@dataclass
class Scored:
    """A run's scores. ``errors`` has the first error of each user's score that raised, by name."""

    metrics: pd.DataFrame
    summary: pd.DataFrame
    findings: list[Finding]
    errors: dict[str, str]


def fits_by_model(plan: Plan, outcomes: list[Outcome]) -> list[list[Fit]]:
    """The fits of each protocol and model, in the order of ``plan.models``."""
    fits = itertools.starmap(Fit, zip(plan.tasks, outcomes, strict=True))
    groups = itertools.groupby(fits, lambda fit: (fit.task.protocol.name, fit.task.recipe.name))
    return [list(group) for _, group in groups]


def metrics_columns(scores: Mapping[str, Score]) -> list[str]:
    """The columns of ``metrics.csv``, in order."""
    first = ["protocol", "model", "seed", "fold", "status", "n", "coverage"]
    return [*first, *fold_columns(scores), "n_held_out", "n_train", "source_gpu", "reason"]


def score_run(plan: Plan, outcomes: list[Outcome], scores: Mapping[str, Score]) -> Scored:
    """Score every fold, and rank the models of each protocol."""
    errors: dict[str, str] = {}
    scores = forgiving(scores, errors)
    for_users = any(name not in SCORES for name in scores)
    tables = [_columns_for_scores(data.frame, for_users) for data in plan.data]
    knew = {protocol["name"]: protocol["knew"] for protocol in plan.protocols}
    parts = []
    lines = []
    for fits, model in zip(fits_by_model(plan, outcomes), plan.models, strict=True):
        folds, line = _score_model(fits, tables[fits[0].task.data_id], scores)
        parts += [folds, _empty_folds(plan, model)]
        names = {key: model[key] for key in ("protocol", "model", "family")}
        lines.append(names | line | {"knew": knew[model["protocol"]]})
    metrics = pd.concat([part for part in parts if not part.empty], ignore_index=True)
    unranked = pd.DataFrame(lines).reindex(columns=summary_columns(scores))
    summary = ranked(unranked, metrics, scores[plan.spec.rank_by], plan.spec.compare_to)
    findings = [
        Finding.of(
            "score-failed",
            "The score `{score}` failed.",
            "warning",
            measured="{error}.",
            advice=_LEFT_BLANK,
            score=name,
            error=error,
        )
        for name, error in errors.items()
    ]
    findings += _unmet_requests(summary, plan.spec)
    return Scored(metrics, summary, findings, errors)


def _columns_for_scores(frame: pd.DataFrame, for_users: bool) -> pd.DataFrame:
    """What the scores read of a table. Only users' own need more than its times and groups."""
    rest = frame.drop(columns="time_s") if for_users else frame[[]]
    return pd.concat([rest, groups_of(frame)], axis=1).assign(measured_s=frame["time_s"])


def _score_model(
    fits: list[Fit], table: pd.DataFrame, scores: Mapping[str, Score]
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """One model's rows of ``metrics.csv`` under one protocol, and its line of ``summary.csv``."""
    of_rows = [score for score in scores.values() if score.function and not score.pooled]
    records = []
    rows_by_seed: dict[int, list[pd.DataFrame]] = {}
    for fit in fits:
        record = _fold_record(fit)
        if fit.outcome.values is not None:
            rows = _prediction_rows(fit, fit.outcome.values, table)
            rows_by_seed.setdefault(fit.task.seed, []).append(rows)
            record |= {score.name: score.of(rows) for score in of_rows}
        records.append(record)
    folds = pd.DataFrame(records).reindex(columns=metrics_columns(scores))
    folds = folds.astype({"source_gpu": "str"})
    line = status_of(folds)
    if line["status"] == "ok":
        pooled = [pd.concat(parts, ignore_index=True) for parts in rows_by_seed.values()]
        rows_by_seed.clear()
        line |= means_over_folds(folds, fold_columns(scores)) | pooled_scores(pooled, scores)
    return folds, line


def _fold_record(fit: Fit) -> dict[str, Any]:
    fold = fit.task.fold
    outcome = fit.outcome
    record: dict[str, Any] = fit.labels | {
        "status": outcome.status,
        "reason": outcome.reason,
        "n": 0,
        "n_held_out": fold.scored.count,
        "n_train": fold.train.count,
        "source_gpu": fold.source_gpu,
    }
    if outcome.values is not None:
        record["n"] = int(np.isfinite(outcome.values["predicted_s"].to_numpy()).sum())
        record["fit_s"] = outcome.fit_s
        record["predict_s"] = outcome.predict_s
    return record | {"coverage": record["n"] / fold.scored.count}


def _prediction_rows(fit: Fit, values: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    positions = fit.task.fold.scored.positions
    columns = {name: column.array.take(positions) for name, column in table.items()}
    columns |= {name: column.to_numpy() for name, column in values.items()}
    # A column of the user's that is called `model` or `seed` keeps its meaning.
    labels = fit.labels if set(KEY) <= set(columns) else {}
    return pd.DataFrame(labels | columns, copy=False)


def _empty_folds(plan: Plan, model: dict[str, Any]) -> pd.DataFrame:
    """Rows of ``metrics.csv`` for the folds that had nothing to score, and so were never fitted."""
    record = {
        "protocol": model["protocol"],
        "model": model["model"],
        "status": "not-applicable",
        "reason": "calibration and the reserve left no row to score",
        "n": 0,
        "n_held_out": 0,
    }
    return pd.DataFrame(
        record | {"seed": seed, "fold": fold.name, "n_train": fold.train.count}
        for protocol, seed, fold in plan.empty_folds
        if protocol == model["protocol"]
    )


def _unmet_requests(summary: pd.DataFrame, spec: Spec) -> Iterator[Finding]:
    """Where the leaderboard could not be what the spec asked for."""
    for protocol, lines in summary.groupby("protocol", sort=False):
        references = lines["compared_to"].dropna()
        if references.empty:
            continue
        reference = references.iloc[0]
        if spec.compare_to in set(lines["model"]) and spec.compare_to != reference:
            fields = {"protocol": protocol, "asked": spec.compare_to, "reference": reference}
            yield Finding.of("leaderboard", _OTHER_REFERENCE, "warning", **fields)
        if lines["rank"].isna().all():
            fields = {"protocol": protocol, "score": spec.rank_by}
            yield Finding.of("leaderboard", _UNRANKED, "warning", **fields)
