"""Fitting one model on every row."""

import platform
import random
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import evalkit
from evalkit._support.errors import InputError, NotApplicable, describe, under
from evalkit._support.events import listener
from evalkit._support.fingerprint import library_versions
from evalkit.data.load import load_measurements
from evalkit.data.steps import STEP_PARTS
from evalkit.data.table import Measurements
from evalkit.engine.execute import execute
from evalkit.engine.keys import LIBRARIES
from evalkit.engine.plan import Plan, check_features, make_plan
from evalkit.models.base import check_needs
from evalkit.protocols.folds import Fold, RowSet
from evalkit.protocols.views import FoldView, make_view
from evalkit.results.scoring import score_run
from evalkit.results.verdicts import COMPARISON_COLUMNS
from evalkit.saved.describing import inputs_of
from evalkit.saved.entry import Entry, Source, find_entry
from evalkit.saved.model import FittedModel
from evalkit.spec.schema import Counters


def fit(
    source: Source,
    model: Any = None,
    *,
    protocol: Any = None,
    cross_validate: bool = True,
    jobs: int | None = None,
) -> FittedModel:
    """Fit one model on all the measurements, to use it or to save it.

    Parameters
    ----------
    source : DataFrame, str, path or mapping
        The measurements, as a spec's ``data`` takes them. Or a whole spec, as `run` takes it.
    model : str, estimator, class or mapping
        Anything that a spec's ``models`` takes. With a spec, a name is that of one of its entries,
        as the leaderboard shows it, and can be left out if there is only one.
    protocol : str or mapping, optional
        What the model is for. It decides which counters a row shows, and the folds of any tuning.
        With a spec it is a protocol's name, by default the first. Otherwise it is by default
        ``leave-one-gpu-out``, or ``random-rows`` if the measurements are of one GPU.
    cross_validate : bool
        Whether to score the model too. The fits of an earlier run come from the cache.
    jobs : int, optional
        The most worker processes for that.

    Returns
    -------
    FittedModel

    Raises
    ------
    InputError
        If the input is bad, or the model fails or does not apply to these measurements.

    Examples
    --------
    >>> import evalkit
    >>> from evalkit.data.simulated import simulated_measurements
    >>> frame = simulated_measurements().frame
    >>> model = evalkit.fit(frame, "linear", cross_validate=False)
    >>> model.predict(frame.drop(columns="time_s")).shape == (len(frame),)
    True
    """
    entry = find_entry(source, model, protocol)
    plan = make_plan(entry.spec, entry.origin, entry.recipe.objective) if cross_validate else None
    data = plan.data[0] if plan else _measurements(entry)
    if STEP_PARTS in data.frame:
        raise InputError(f"{entry.origin.label}: has whole steps. Fit a model on workloads alone.")
    for finding in data.findings:
        listener().say(finding.message, finding.level)

    counters = entry.protocol.spec.counters
    assert counters is not None
    view = _view_of_all(entry, data, counters)
    inputs = inputs_of(entry.data, entry.origin.folder, data, view)
    name = entry.recipe.name
    try:
        estimators = {counters: _fitted(entry, view)}
    except NotApplicable as reason:
        raise InputError(f"{name} does not apply to these measurements: {reason}.") from None
    if counters != "none" and data.having("counter"):
        # As in a run, a model is never asked to do without the counters that it learned from.
        with suppress(NotApplicable):
            estimators["none"] = _fitted(entry, _view_of_all(entry, data, "none"))
    summary = _scores(entry, plan, jobs) if plan else pd.DataFrame()
    return FittedModel(_info(entry, data), summary, inputs, estimators)


def _measurements(entry: Entry) -> Measurements:
    groups = [protocol.group for protocol in entry.spec.protocols if protocol.group]
    with entry.origin.locating():
        with under("data"):
            data = load_measurements(entry.data, entry.origin.folder, labels=groups)
        with under("models"):
            check_features(entry.spec.models or [], data)
    return data


def _view_of_all(entry: Entry, data: Measurements, counters: Counters) -> FoldView:
    """Every row as a training row, and as the pattern of what a held-out row will show."""
    every_row = RowSet.of(np.ones(len(data.frame), bool))
    fold = Fold("all", every_row, every_row, every_row, inner=entry.protocol.split.inner)
    # Only a comparison's protocol has a name, and there a pretrained model declines known GPUs.
    protocol = entry.protocol.spec.model_copy(update={"counters": counters, "name": None})
    if counters != "reference":
        return make_view(data.frame, data.roles, protocol, fold, entry.spec.seeds[0])
    # A new GPU can borrow the counters of any of these rows, though they may not each other's.
    view = _view_of_all(entry, data, "own")
    borrowing = view.context.protocol.model_copy(update={"counters": counters})
    train = view.train.assign(reference_gpu=pd.Series(dtype="str"))
    held_out = view.held_out.assign(reference_gpu=view.held_out["gpu"])
    return FoldView(train, view.times, held_out, replace(view.context, protocol=borrowing))


def _fitted(entry: Entry, view: FoldView) -> Any:
    try:
        with _as_in_a_worker(view.context.seed):
            estimator = entry.recipe.build(view.context)
            check_needs(estimator, view.held_out, view.context)
            estimator.fit(view.train.copy(), view.times.copy())
    except NotApplicable:
        raise
    except Exception as error:
        raise InputError(f"{entry.recipe.name} failed: {describe(error)}.") from error
    return estimator


@contextmanager
def _as_in_a_worker(seed: int) -> Iterator[None]:
    """Seeded and on one thread, so that equal rows give the model that a run would fit."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        with threadpool_limits(1):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _scores(entry: Entry, plan: Plan, jobs: int | None) -> pd.DataFrame:
    """The model's lines of the leaderboard, without what compares it to others."""
    scored = score_run(plan, execute(plan, jobs=jobs), entry.scores)
    for error in scored.errors.values():
        listener().say(f"A score failed, and is left blank: {error}.", "warning")
    summary = scored.summary.drop(columns=["rank", *COMPARISON_COLUMNS])
    for line in summary[summary["status"] == "failed"].itertuples():
        listener().say(f"{line.model} failed under {line.protocol}: {line.reason}", "warning")
    return summary


def _info(entry: Entry, data: Measurements) -> dict[str, Any]:
    spec = entry.spec.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"report"})
    versions = {"evalkit": evalkit.__version__, "python": platform.python_version()}
    return {
        "name": entry.recipe.name,
        "protocol": entry.protocol.spec.name,
        "counters": entry.protocol.spec.counters,
        "rows": len(data.frame),
        "gpus": sorted(data.frame["gpu"].unique()),
        "data_hash": data.digest,
        "spec": spec,
        "versions": versions | library_versions(*LIBRARIES, "cloudpickle"),
    }
