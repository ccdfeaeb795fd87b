"""Score a plan's finished fits: ``metrics.csv`` for each fold, and ``summary.csv`` from that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evalkit.data.columns import KEY, Target
from evalkit.data.findings import Finding
from evalkit.data.table import Measurements
from evalkit.engine.plan import Fit, Plan
from evalkit.results.leaderboard import ranked, summary_columns, summary_line
from evalkit.results.regret import groups_of
from evalkit.results.scores import SCORES, Score, fold_columns
from evalkit.results.user_scores import catching_errors
from evalkit.spec.schema import Spec


@dataclass
class RunScores:
    """A run's two tables. ``errors`` has the first error of each user's score that raised."""

    metrics: pd.DataFrame
    summary: pd.DataFrame
    findings: list[Finding]
    errors: dict[str, str]


def score_run(plan: Plan, scores: Mapping[str, Score] = SCORES) -> RunScores:
    """Score every fit of an executed plan, and rank the models of each protocol."""
    errors: dict[str, str] = {}
    scores = catching_errors(scores, errors)
    knew = {protocol["name"]: protocol["knew"] for protocol in plan.protocols}
    parts = []
    lines = []
    for model, (folds, rows) in zip(plan.models, _score_models(plan, scores), strict=True):
        parts += [folds, _empty_folds(plan, model)]
        names = {key: model[key] for key in ("protocol", "model", "family")}
        lines.append(names | summary_line(folds, rows, scores) | {"knew": knew[model["protocol"]]})
    metrics = pd.concat([part for part in parts if not part.empty], ignore_index=True)
    unranked = pd.DataFrame(lines).reindex(columns=summary_columns(scores))
    summary = ranked(unranked, metrics, scores[plan.spec.rank_by], plan.spec.compare_to)
    findings = [*_failed_scores(errors), *_unmet_requests(summary, plan.spec)]
    return RunScores(metrics, summary, findings, errors)


def fold_metrics(plan: Plan, scores: Mapping[str, Score]) -> pd.DataFrame:
    """Return only the row of ``metrics.csv`` for each fit, with only these scores."""
    return pd.concat([folds for folds, _ in _score_models(plan, scores)], ignore_index=True)


def _score_models(
    plan: Plan, scores: Mapping[str, Score]
) -> Iterator[tuple[pd.DataFrame, list[pd.DataFrame]]]:
    """Yield, for each protocol and model, its rows of ``metrics.csv`` and each seed's predictions.

    One model at a time keeps a large run's predictions from all being in memory twice.
    """
    has_user_score = not all(score.is_built_in for score in scores.values())
    tables = [_columns_for_scores(data, has_user_score) for data in plan.data]
    by_fold = [score for score in scores.values() if score.function and not score.pooled]
    columns = ["protocol", "model", "seed", "fold", "status", "n", "coverage"]
    columns += [*fold_columns(scores), "n_held_out", "n_train", "source_gpu", "reason"]
    for fits in plan.fits_by_model().values():
        records = []
        rows_by_seed: dict[int, list[pd.DataFrame]] = {}
        for fit in fits:
            record = _fold_record(fit, plan.data[fit.data_id].target)
            if fit.outcome.values is not None:
                rows = _prediction_rows(fit, fit.outcome.values, tables[fit.data_id])
                rows_by_seed.setdefault(fit.seed, []).append(rows)
                record |= {score.name: score.of(rows) for score in by_fold}
            records.append(record)
        folds = pd.DataFrame(records).reindex(columns=columns).astype({"source_gpu": "str"})
        seeds = list(rows_by_seed)
        yield folds, [pd.concat(rows_by_seed.pop(seed), ignore_index=True) for seed in seeds]


def _columns_for_scores(data: Measurements, has_user_score: bool) -> pd.DataFrame:
    """Return the columns that scores read. Built-in ones need only the measurement and groups."""
    frame = data.frame
    target = data.target
    others = frame.drop(columns=target.column) if has_user_score else frame[[]]
    return pd.concat([others, groups_of(frame, target)], axis=1).assign(
        **{target.measured: frame[target.column]}
    )


def _prediction_rows(fit: Fit, predictions: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Join a fit's predictions to its held-out rows of ``table``."""
    positions = fit.fold.scored.positions
    columns = {name: column.array.take(positions) for name, column in table.items()}
    columns |= {name: column.to_numpy() for name, column in predictions.items()}
    # Only a user's score gets the labels, and a user's own column `model` or `seed` overrides them.
    labels = fit.labels if set(KEY) <= set(columns) else {}
    return pd.DataFrame(labels | columns, copy=False)


def _fold_record(fit: Fit, target: Target) -> dict[str, Any]:
    """Return a fit's row of ``metrics.csv``, except for the scores of its predictions."""
    outcome = fit.outcome
    record: dict[str, Any] = fit.labels | {
        "status": outcome.status,
        "reason": outcome.reason,
        "n": 0,
        "n_held_out": fit.fold.scored.count,
        "n_train": fit.fold.train.count,
        "source_gpu": fit.fold.source_gpu,
    }
    if outcome.values is not None:
        record["n"] = int(np.isfinite(outcome.values[target.predicted].to_numpy()).sum())
        record["fit_s"] = outcome.fit_s
        record["predict_s"] = outcome.predict_s
    return record | {"coverage": record["n"] / fit.fold.scored.count}


def _empty_folds(plan: Plan, model: dict[str, Any]) -> pd.DataFrame:
    """Return rows of ``metrics.csv`` for folds that had nothing to score, and were not fitted."""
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


def _failed_scores(errors: dict[str, str]) -> Iterator[Finding]:
    for name, error in errors.items():
        yield Finding.of(
            "score-failed",
            "The score `{score}` failed.",
            "warning",
            measured="{error}.",
            advice="It is left blank where it failed, and everything else is written.",
            score=name,
            error=error,
        )


def _unmet_requests(summary: pd.DataFrame, spec: Spec) -> Iterator[Finding]:
    """Warn of each protocol where the spec's ``compare_to`` or ``rank_by`` could not be used."""
    for protocol, lines in summary.groupby("protocol", sort=False):
        references = lines["compared_to"].dropna()
        if references.empty:
            continue
        reference = references.iloc[0]
        if spec.compare_to in set(lines["model"]) and spec.compare_to != reference:
            yield Finding.of(
                "leaderboard",
                "{protocol}: {asked} did not predict every row, so models are compared to "
                "{reference}.",
                "warning",
                protocol=protocol,
                asked=spec.compare_to,
                reference=reference,
            )
        if lines["rank"].isna().all():
            yield Finding.of(
                "leaderboard",
                "{protocol}: `{score}` has no value on these folds, so no model is ranked. "
                "Change `rank_by`.",
                "warning",
                protocol=protocol,
                score=spec.rank_by,
            )
