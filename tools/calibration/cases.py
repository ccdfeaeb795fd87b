"""Held-out rows of the development datasets, prepared by the hybrid up to the kriging."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evalkit import pipeline
from evalkit._support.errors import NotApplicable
from evalkit.benchmark.contestants import shipped_benchmark
from evalkit.data.columns import GPU, KEY
from evalkit.data.datasets import get_dataset
from evalkit.engine.plan import Fit, Plan
from evalkit.models.hybrid.kriging import Neighbourhoods
from evalkit.models.hybrid.model import Hybrid
from evalkit.models.hybrid.submodels import NO_SUBMODEL
from evalkit.protocols.views import FoldView, make_view

ROWS_OF_A_TASK = 500
MOST_FOLDS = 6
FEWEST_ROWS = 30  # in a case, since the mean error of fewer is mostly noise
SEED = 0

# Protocols used besides the benchmark's. These have training rows on the held-out GPU.
WITH_OWN_GPU = {
    "calibrated": {"split": "leave-one-architecture-out", "calibration": 2},
    "random-rows": {"split": "random-rows", "n_folds": 2},
    "new-configs": {
        "split": "leave-one-group-out",
        "group": "config",
        "n_folds": 2,
        "counters": "none",
    },
}
# Levels of detail that a user's table may have, from most to least.
DETAILS = ("work", "sizes", "configs", "names")


class Case(NamedTuple):
    """Some held-out rows of one fold. ``errors`` is the ln of measured over pre-kriging time."""

    dataset: str
    task: str
    neighbourhoods: Neighbourhoods
    indicators: pd.DataFrame
    errors: np.ndarray


def cases_by_submodel() -> dict[str, list[Case]]:
    found = defaultdict(list)
    for plan in _plans():
        for protocol in plan.spec.protocols:
            folds = [fit for fit in plan.fits if fit.protocol.name == protocol.name]
            drawn = np.random.default_rng(SEED).permutation(len(folds))[:MOST_FOLDS]
            for at in drawn:
                for submodel, case in _cases_of(plan, folds[at], ROWS_OF_A_TASK // len(drawn)):
                    found[submodel].append(case)
    return found


def _plans() -> Iterator[Plan]:
    """Plan the benchmark's tasks, and those of ``WITH_OWN_GPU``, for each development dataset."""
    benchmark, _ = shipped_benchmark()
    tasks: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for protocol in benchmark.protocols:
        assert protocol.data
        dataset = str(protocol.data.source[0])
        if not get_dataset(dataset).sealed:
            tasks[dataset].append(protocol.model_dump(by_alias=True, exclude_defaults=True))
    for dataset, protocols in tasks.items():
        data = protocols[0]["data"]
        protocols += [
            {"name": f"{dataset}/{name}", "data": data, **keys}
            for name, keys in WITH_OWN_GPU.items()
        ]
        yield pipeline.prepare({"protocols": protocols, "models": ["hybrid"]})


def _cases_of(plan: Plan, fit: Fit, most_rows: int) -> Iterator[tuple[str, Case]]:
    data = plan.data[fit.data_id]
    view = make_view(data.frame, data.roles, fit.protocol, fit.fold, fit.seed)
    drawn = np.random.default_rng(SEED).permutation(len(view.held_out))[:most_rows]
    log_times = np.log(data.frame["time_s"].to_numpy()[fit.fold.scored.positions[drawn]])
    name = str(fit.protocol.name)
    for detail in DETAILS:
        train, held_out = _with_only(detail, view)
        model = Hybrid(without=() if detail == "work" else "physics")
        model.context = view.context
        try:
            model.fit(train, view.times)
        except NotApplicable:
            continue
        rows = model.visible_columns(held_out.take(drawn))
        submodels = model.submodels_.names_for(rows)
        for submodel in map(str, np.unique(submodels)):
            if submodel == NO_SUBMODEL or (submodels == submodel).sum() < FEWEST_ROWS:
                continue
            query = model.submodels_.query(submodel, rows[submodels == submodel])
            errors = log_times[submodels == submodel] - query.log_time
            yield (
                submodel,
                Case(
                    name.split("/")[0],
                    f"{name} {detail}",
                    query.neighbourhoods,
                    query.indicators,
                    errors,
                ),
            )


def _with_only(detail: str, view: FoldView) -> list[pd.DataFrame]:
    """Reduce a fold's training and held-out rows to one level of ``DETAILS``.

    With only ``names``, each workload becomes a kernel of its own.
    """
    both = [view.train, view.held_out]
    if detail in ("work", "sizes"):
        return both
    kept = [name for name in view.train if name in (*KEY, "precision", *GPU)]
    if detail == "configs":
        return [rows[kept] for rows in both]
    return [rows[kept].assign(kernel=rows["kernel"] + " " + rows["config"]) for rows in both]


def case_weights(cases: Sequence[Case]) -> np.ndarray:
    """Weight the cases so that datasets count equally, as do the tasks within each."""
    table = pd.DataFrame([(case.dataset, case.task) for case in cases], columns=["dataset", "task"])
    folds = table.groupby("task")["task"].transform("size")
    tasks = table.groupby("dataset")["task"].transform("nunique")
    return (1 / folds / tasks / table["dataset"].nunique()).to_numpy()
