"""``make scores``: fit chosen contestants on chosen tasks, and keep the other stored scores."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

import pandas as pd

from evalkit import pipeline
from evalkit._support.errors import InputError, unknown
from evalkit._support.events import listener
from evalkit._support.output_folder import folder_lock
from evalkit.benchmark import fold_scores
from evalkit.benchmark.contestants import YARDSTICK, by_name, contestants, shipped_benchmark
from evalkit.benchmark.fits import first_reasons, fit_entrants, on_tasks
from evalkit.benchmark.fold_scores import FoldScores, has_scores, read_scores, write_scores
from evalkit.benchmark.tasks import differences
from evalkit.engine.execute import execute
from evalkit.spec.schema import Spec

Entrants = dict[str, list[str]]  # the names of some models, by task


def store_scores(
    models: Sequence[str] = (),
    tasks: Sequence[str] = (),
    *,
    pending: bool = False,
    jobs: int | None = None,
) -> dict[str, str]:
    """Fit these contestants on these tasks, and replace their stored scores there.

    An empty choice means all. A task is chosen by its name, its dataset or its track. With
    ``pending``, only what has no stored score yet is fitted. Scores are stored after each dataset,
    and each fit is cached, so an interrupted call loses nothing.

    Returns the first failure of each model that had one.
    """
    spec, origin = shipped_benchmark()
    failed: dict[str, str] = {}
    chosen = _chosen(spec, models, tasks, pending)
    if not chosen:
        return failed
    # No task is skipped here: a dataset that is missing is an error.
    whole_plan, _ = pipeline.plan_with_scores(_with_only(spec, chosen), origin)
    for dataset, names in groupby(chosen, key=lambda task: task.rpartition("/")[0]):
        batch = {task: chosen[task] for task in names}
        listener().say(f"Fitting on {dataset}.")
        plan, fitted = fit_entrants(
            on_tasks(whole_plan, batch), partial(execute, jobs=jobs), refits_yardstick=True
        )
        failed = first_reasons(plan, "failed") | failed
        with folder_lock(fold_scores.STORED):
            stored = read_scores() if has_scores() else fitted.on_tasks([])
            write_scores(_updated(stored, fitted, batch, spec))
    return failed


def pending_fits() -> Entrants:
    """Return the contestants that the shipped spec enters on each task, and that have no score."""
    spec, _ = shipped_benchmark()
    return _pending(read_scores(), spec) if has_scores() else _entrants(spec)


def _entrants(spec: Spec) -> Entrants:
    return {str(task.name): list(by_name(task.models or spec.models)) for task in spec.protocols}


def _pending(stored: FoldScores, spec: Spec) -> Entrants:
    """Return what the stored scores mark as pending, and every task and model that they lack."""
    index = stored.index

    def is_pending(task: str, model: str) -> bool:
        is_new = task not in index.tasks or model not in index.models
        return is_new or model in index.pending.get(task, ())

    waiting = {
        task: [model for model in models if is_pending(task, model)]
        for task, models in _entrants(spec).items()
    }
    return {task: models for task, models in waiting.items() if models}


def _chosen(spec: Spec, models: Sequence[str], tasks: Sequence[str], pending: bool) -> Entrants:
    """Return the models to fit on each task. Raises ``InputError`` for an unknown name."""
    labels = {task: [task, *task.split("/")] for task in _entrants(spec)}
    for kind, given, known in (
        ("contestant", models, list(contestants())),
        ("task, dataset or track", tasks, [name for names in labels.values() for name in names]),
    ):
        for name in given:
            if name not in known:
                raise InputError(unknown(kind, name, dict.fromkeys(known)))
    chosen = {
        task: [model for model in entered if not models or model in models]
        for task, entered in (pending_fits() if pending else _entrants(spec)).items()
        if not tasks or not set(tasks).isdisjoint(labels[task])
    }
    return {task: names for task, names in chosen.items() if names}


def _with_only(spec: Spec, batch: Entrants) -> Spec:
    """Keep only these tasks, each with its models and with the yardstick, which may stand in."""
    entries = contestants()
    protocols = [
        task.model_copy(
            update={"models": [entries[name] for name in dict.fromkeys([YARDSTICK, *names])]}
        )
        for task in spec.protocols
        if (names := batch.get(str(task.name)))
    ]
    return spec.model_copy(update={"protocols": protocols, "models": None})


def _updated(stored: FoldScores, fitted: FoldScores, batch: Entrants, spec: Spec) -> FoldScores:
    """Replace the stored scores of the ``batch`` by those ``fitted``.

    On a task that has changed, every other model's score is removed, and marked as pending.
    """
    entrants = _entrants(spec)
    waiting = _pending(stored, spec)
    waiting |= {
        task: entrants[task] for task in differences(fitted.index.tasks, stored.index.tasks)
    }
    refitted = {(task, model) for task, models in batch.items() for model in models}
    unfitted = {(task, model) for task, models in waiting.items() for model in models} - refitted

    # In the spec's order, so that the files are the same whichever scores were fitted last.
    old = dict(list(stored.folds.groupby(["task", "model"])))
    new = dict(list(fitted.folds.groupby(["task", "model"])))
    names = list(contestants())
    pairs = [(task, model) for model in names for task in entrants if model in entrants[task]]
    parts = [(new if pair in refitted else old).get(pair) for pair in pairs if pair not in unfitted]

    tasks = stored.index.tasks | fitted.index.tasks
    models = stored.index.models | fitted.index.models
    credits = {credit.name: credit for credit in [*stored.index.credits, *fitted.index.credits]}
    pending = {
        task: [model for model in of_task if (task, model) in unfitted]
        for task, of_task in entrants.items()
    }
    index = fitted.index.model_copy(
        update={
            "tasks": {name: tasks[name] for name in entrants if name in tasks},
            "models": {name: models[name] for name in names if name in models},
            "credits": [credits[name] for name in sorted(credits)],
            "pending": {task: of_task for task, of_task in pending.items() if of_task},
        }
    )
    return FoldScores(index, pd.concat([fold_scores.no_folds(), *parts], ignore_index=True))
