"""Fit a benchmark's models with the ordinary engine, and read their scores from the metrics."""

from collections.abc import Callable, Collection
from dataclasses import replace

import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.fingerprint import recorded_versions
from evalkit.benchmark.contestants import YARDSTICK, model_info, shipped_path
from evalkit.benchmark.fold_scores import (
    COLUMNS,
    DTYPES,
    SCORE_COLUMNS,
    SECONDS,
    FoldScores,
    ScoresIndex,
    no_folds,
)
from evalkit.benchmark.tasks import tasks_of
from evalkit.engine.execute import execute
from evalkit.engine.plan import Fit, Plan
from evalkit.results.metrics import fold_metrics
from evalkit.results.scores import scores_for
from evalkit.spec.dump import plain_yaml

# Scores are rounded to this many figures, so that equal predictions tie whatever their last bits.
_FIGURES = 6
_FIGURES_OF_SECONDS = 3


def fit_entrants(
    plan: Plan,
    run_fits: Callable[[Plan], None] = execute,
    *,
    refits_yardstick: bool,
    has_own_tasks: bool = False,
) -> tuple[Plan, FoldScores]:
    """Fit the models of a plan that includes the yardstick. Return the plan as run, and its scores.

    Without ``refits_yardstick``, the yardstick is left out of both. It is then fitted only on folds
    where another model declined some rows, to stand in for it there.
    """
    entrants = plan if refits_yardstick else _without_yardstick(plan)
    run_fits(entrants)
    of_yardstick = [fit for fit in plan.fits if fit.entry.name == YARDSTICK]
    if not refits_yardstick:
        partial = [fit for fit in entrants.fits if 0 < _n_predicted(fit) < fit.fold.scored.count]
        folds = set(map(_fold_of, partial))
        of_yardstick = [fit for fit in of_yardstick if _fold_of(fit) in folds]
        if of_yardstick:
            run_fits(replace(plan, fits=of_yardstick))
    stand_ins = {_fold_of(fit): _yardstick_predictions(fit) for fit in of_yardstick}
    index = _index(plan, entrants, has_own_tasks)
    return entrants, FoldScores(index, _fold_rows(entrants, stand_ins))


def first_reasons(plan: Plan, status: str) -> dict[str, str]:
    """Return, for each model that had a fit with this status, where it first did and why."""
    reasons: dict[str, str] = {}
    for fit in plan.fits:
        if fit.outcome.status == status:
            reason = f"{fit.protocol.name}, {fit.fold.name}: {fit.outcome.reason}"
            reasons.setdefault(fit.entry.name, reason)
    return reasons


def on_tasks(plan: Plan, names: Collection[str]) -> Plan:
    """Return the plan with only these tasks, and only the tables that they use."""
    protocols = [protocol for protocol in plan.spec.protocols if protocol.name in names]
    described = [protocol for protocol in plan.protocols if protocol["name"] in names]
    used = list(dict.fromkeys(protocol["data_id"] for protocol in described))
    return replace(
        plan,
        spec=plan.spec.model_copy(update={"protocols": protocols}),
        data=[plan.data[data_id] for data_id in used],
        protocols=[
            protocol | {"data_id": used.index(protocol["data_id"])} for protocol in described
        ],
        models=[model for model in plan.models if model["protocol"] in names],
        fits=[
            replace(fit, data_id=used.index(fit.data_id))
            for fit in plan.fits
            if fit.protocol.name in names
        ],
    )


def _without_yardstick(plan: Plan) -> Plan:
    models = [entry for entry in plan.spec.models or [] if entry.model != YARDSTICK or entry.name]
    return replace(
        plan,
        spec=plan.spec.model_copy(update={"models": models}),
        fits=[fit for fit in plan.fits if fit.entry.name != YARDSTICK],
        models=[model for model in plan.models if model["model"] != YARDSTICK],
    )


def _fold_of(fit: Fit) -> tuple[str, int, str]:
    """Return the task, seed and fold of a fit, which all the models there share."""
    return str(fit.protocol.name), fit.seed, fit.fold.name


def _n_predicted(fit: Fit) -> int:
    values = fit.outcome.values  # its first column has the predictions, and any others an interval
    return 0 if values is None else int(values.iloc[:, 0].count())


def _yardstick_predictions(fit: Fit) -> pd.DataFrame:
    """Return the yardstick's predictions on a fold. Raises ``InputError`` if any is missing."""
    if fit.outcome.values is None or _n_predicted(fit) < fit.fold.scored.count:
        reason = fit.outcome.reason or "it declined some rows"
        raise InputError(
            f"{fit.protocol.name}: the yardstick, {YARDSTICK}, has no score on the fold "
            f"{fit.fold.name}: {reason}. Skill is measured against it, so change the task or "
            "leave it out."
        )
    return fit.outcome.values


def _fold_rows(plan: Plan, stand_ins: dict[tuple[str, int, str], pd.DataFrame]) -> pd.DataFrame:
    """Return ``FoldScores.folds``: the run's metrics, with the yardstick on declined rows."""
    fits = [fit for fit in plan.fits if _n_predicted(fit)]
    if not fits:
        return no_folds()

    def filled(fit: Fit) -> Fit:
        values = fit.outcome.values
        if values is None or _fold_of(fit) not in stand_ins:
            return fit
        values = values.fillna(stand_ins[_fold_of(fit)])
        return replace(fit, outcome=replace(fit.outcome, values=values))

    scores = {name: scores_for(plan.data[0].target)[name] for name in SCORE_COLUMNS}
    metrics = fold_metrics(replace(plan, fits=list(map(filled, fits))), scores)
    for name in SCORE_COLUMNS:
        figures = _FIGURES_OF_SECONDS if name in SECONDS else _FIGURES
        metrics[name] = [float(f"{value:.{figures}g}") for value in metrics[name]]
    metrics["predicted"] = list(map(_n_predicted, fits))
    metrics = metrics.rename(columns={"protocol": "task", "n_held_out": "rows"})
    return metrics[COLUMNS].astype(DTYPES)


def _index(plan: Plan, entrants: Plan, has_own_tasks: bool) -> ScoresIndex:
    """Describe the tasks of ``plan`` and the models of ``entrants``."""
    entries = {fit.entry.name: fit.entry for fit in entrants.fits}
    described = {model["model"]: model for model in entrants.models}
    models = {name: model_info(entries[name], model) for name, model in described.items()}
    if has_own_tasks:
        keys = {"data", "protocols", "seeds"}
        spec = plain_yaml(
            plan.spec.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=keys)
        )
    else:
        spec = shipped_path().read_text("utf-8")
    return ScoresIndex(
        name=plan.spec.name,
        description=plan.spec.description,
        spec=spec,
        has_own_tasks=has_own_tasks,
        versions=recorded_versions(),
        credits=list(dict.fromkeys(credit for data in plan.data for credit in data.credits)),
        tasks=tasks_of(plan),
        models=models,
    )
