"""Fitting a benchmark's entrants with the ordinary engine, and scoring them into a sheet."""

import platform
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

import evalkit
from evalkit._support.errors import InputError
from evalkit._support.fingerprint import library_versions
from evalkit.benchmark.contestants import designed_on
from evalkit.benchmark.sheet import (
    BASELINE,
    COLUMNS,
    DTYPES,
    SCORE_COLUMNS,
    ModelInfo,
    ScoreSheet,
    SheetIndex,
)
from evalkit.benchmark.tasks import tasks_of
from evalkit.engine.execute import execute
from evalkit.engine.fit import Outcome
from evalkit.engine.keys import LIBRARIES
from evalkit.engine.plan import Plan, Task
from evalkit.results.scores import SCORES
from evalkit.results.scoring import Fit
from evalkit.spec.writing import plain

_FIGURES = 6  # kept of a score, so that equal predictions tie whatever their last bits
_Place = tuple[str, int, str]  # a task, a seed and a fold


@dataclass(frozen=True)
class Engine:
    """How to fit: the options of ``execute``."""

    jobs: int | None = None
    scheduler: str | None = None
    cache: bool = True

    def fits(self, plan: Plan) -> list[Fit]:
        outcomes = execute(plan, jobs=self.jobs, scheduler=self.scheduler, cache=self.cache)
        return list(map(Fit, plan.tasks, outcomes))


@dataclass(frozen=True)
class Fitted:
    """The entrants' own plan and outcomes, which make a run folder, and their sheet."""

    plan: Plan
    outcomes: list[Outcome]
    sheet: ScoreSheet

    def reasons(self, status: str) -> dict[str, str]:
        """The first reason of each model that had a fit with this status."""
        found: dict[str, str] = {}
        for task, outcome in zip(self.plan.tasks, self.outcomes, strict=True):
            if outcome.status == status:
                place = f"{task.protocol.name}, {task.fold.name}"
                found.setdefault(task.recipe.name, f"{place}: {outcome.reason}")
        return found


def on_tasks(plan: Plan, names: Collection[str]) -> Plan:
    """The part of a plan that is about these tasks."""
    protocols = [one for one in plan.spec.protocols if one.name in names]
    described = [one for one in plan.protocols if one["name"] in names]
    used = list(dict.fromkeys(one["data_id"] for one in described))
    return replace(
        plan,
        spec=plan.spec.model_copy(update={"protocols": protocols}),
        data=[plan.data[data_id] for data_id in used],
        protocols=[one | {"data_id": used.index(one["data_id"])} for one in described],
        models=[one for one in plan.models if one["protocol"] in names],
        tasks=[
            replace(task, data_id=used.index(task.data_id))
            for task in plan.tasks
            if task.protocol.name in names
        ],
    )


def fit_entrants(
    plan: Plan, engine: Engine, *, refits_baseline: bool, has_own_tasks: bool = False
) -> Fitted:
    """Fit and score a plan's models, of which the baseline is one.

    Without ``refits_baseline`` it is fitted only on the folds of which an entrant declined a part.
    """
    entrants = plan if refits_baseline else _without_baseline(plan)
    fits = engine.fits(entrants)
    of_baseline = [fit for fit in fits if fit.task.recipe.name == BASELINE]
    gaps = {_place(fit.task) for fit in fits if 0 < _n_predicted(fit) < fit.task.fold.scored.count}
    if gaps and not refits_baseline:
        needed = [one for one in plan.tasks if one.recipe.name == BASELINE and _place(one) in gaps]
        of_baseline = engine.fits(replace(plan, tasks=needed))
    stand_ins = {_place(fit.task): _whole_prediction(fit) for fit in of_baseline}

    lines = [_line(plan, fit, stand_ins) for fit in fits if _n_predicted(fit)]
    folds = pd.DataFrame(lines, columns=COLUMNS).astype(DTYPES)
    sheet = ScoreSheet(_index(plan, entrants, has_own_tasks), folds)
    return Fitted(entrants, [fit.outcome for fit in fits], sheet)


def _without_baseline(plan: Plan) -> Plan:
    models = [entry for entry in plan.spec.models or [] if entry.model != BASELINE or entry.name]
    return replace(
        plan,
        spec=plan.spec.model_copy(update={"models": models}),
        tasks=[task for task in plan.tasks if task.recipe.name != BASELINE],
        models=[model for model in plan.models if model["model"] != BASELINE],
    )


def _place(task: Task) -> _Place:
    return str(task.protocol.name), task.seed, task.fold.name


def _n_predicted(fit: Fit) -> int:
    values = fit.outcome.values
    return 0 if values is None else int(values["predicted_s"].count())


def _whole_prediction(fit: Fit) -> pd.Series:
    """The baseline's times on a fold. No model can be scored there without them."""
    if fit.outcome.values is None or _n_predicted(fit) < fit.task.fold.scored.count:
        reason = fit.outcome.reason or "it declined some rows"
        raise InputError(
            f"{fit.task.protocol.name}: the baseline, {BASELINE}, has no score on the fold "
            f"{fit.task.fold.name}: {reason}. Skill is measured against it, so change the task or "
            "leave it out."
        )
    return fit.outcome.values["predicted_s"].reset_index(drop=True)


def _line(plan: Plan, fit: Fit, stand_ins: dict[_Place, pd.Series]) -> dict[str, Any]:
    """A fit's row of the sheet."""
    task = fit.task
    assert fit.outcome.values is not None
    predicted_s = fit.outcome.values["predicted_s"].reset_index(drop=True)
    if predicted_s.hasnans:
        predicted_s = predicted_s.fillna(stand_ins[_place(task)])
    measured_s = plan.data[task.data_id].frame["time_s"].to_numpy()[task.fold.scored.positions]
    rows = pd.DataFrame({"predicted_s": predicted_s, "measured_s": measured_s})
    scores = {name: float(f"{SCORES[name].of(rows):.{_FIGURES}g}") for name in SCORE_COLUMNS}
    counts = {"rows": len(rows), "predicted": _n_predicted(fit)}
    return fit.labels | {"task": task.protocol.name} | counts | scores


def _index(plan: Plan, entrants: Plan, has_own_tasks: bool) -> SheetIndex:
    recipes = {task.recipe.name: task.recipe for task in entrants.tasks}
    models = {
        model["model"]: ModelInfo(
            family=model["family"],
            summary=model["summary"],
            seen=tuple(sorted(designed_on(recipes[model["model"]]))),
            bibtex=model["bibtex"],
        )
        for model in entrants.models
    }
    versions = {"evalkit": evalkit.__version__, "python": platform.python_version()}
    tasks = plan.spec.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, include={"data", "protocols", "seeds"}
    )
    if not has_own_tasks:  # published scores must not name a folder of this machine
        for data in (protocol["data"] for protocol in tasks["protocols"]):
            if "gpus" in data:
                data["gpus"] = Path(data["gpus"]).name
    return SheetIndex(
        name=plan.spec.name,
        description=plan.spec.description,
        spec=plain(tasks),
        has_own_tasks=has_own_tasks,
        versions=versions | library_versions(*LIBRARIES),
        credits=list(dict.fromkeys(credit for data in plan.data for credit in data.credits)),
        tasks=tasks_of(plan),
        models=models,
    )
