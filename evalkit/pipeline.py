"""The whole flow: spec, measurements, folds, fits, run folder, report, MLflow."""

import os
from collections.abc import Callable
from pathlib import Path

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit._support.output_folder import folder_lock
from evalkit._support.text import file_name
from evalkit.advice.default_spec import default_spec, is_data_file
from evalkit.data.columns import target_named
from evalkit.engine.execute import execute
from evalkit.engine.plan import Plan, make_plan
from evalkit.report import check_report_options, write_report
from evalkit.report.output import check_report_destination
from evalkit.results.folder import Run
from evalkit.results.run_files import check_destination, write_run
from evalkit.results.scores import Score, ranking_score, tuning_score
from evalkit.results.user_scores import find_scores
from evalkit.spec.loader import Origin, SpecLike, read_spec
from evalkit.spec.schema import Spec
from evalkit.tracking.background import logger
from evalkit.tracking.store import Store

_MAX_FOLDER_NAME = 100


def run(
    spec: SpecLike,
    *,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    tracking: bool = True,
    report: bool = True,
    cache: bool = True,
) -> Run:
    """Cross-validate a spec's models, and write the results.

    Bad input raises ``InputError``. A model that fails does not: see ``Run.failed``.

    Parameters
    ----------
    spec : str, path or mapping
        A spec file, a shipped spec's name, a data file, or a mapping with a spec's keys. A mapping
        may hold objects: a DataFrame as ``data``, estimators and classes as ``models``, functions
        as ``metrics``, and splitters as ``protocols``.
    out : str or path, optional
        The run folder. By default ``runs/<name>``.
    jobs : int, optional
        The most worker processes. By default, one for each core.
    scheduler : str, optional
        The address of a Dask cluster to fit on.
    tracking : bool, default True
        Whether to log the run to MLflow.
    report : bool, default True
        Whether to write the figures, the tables and ``report.html``.
    cache : bool, default True
        Whether to use and store cached fits.

    Returns
    -------
    Run
        The run folder, with its ``summary``, ``metrics`` and ``predictions``.

    Examples
    --------
    >>> import tempfile, pandas as pd, evalkit
    >>> frame = pd.DataFrame({"kernel": "copy", "gpu": ["T4", "L4"], "time_s": [1e-3, 2e-3]})
    >>> spec = {"data": frame, "protocols": ["leave-one-gpu-out"], "models": ["constant"]}
    >>> with tempfile.TemporaryDirectory() as out:
    ...     run = evalkit.run(spec, out=out, report=False, tracking=False, cache=False)
    ...     run.metrics["mape"].round().tolist()
    [50.0, 100.0]
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"`jobs` is {jobs}. Give 1 or more, or None for every core.")
    with logger(warm_up=tracking and jobs != 1) as log_run:
        plan, scores = prepare_with_scores(spec)
        folder = default_folder(plan.spec.name) if out is None else Path(out)
        check_destination(folder)
        if report:
            check_report_destination(folder, "--out")
        announce(plan)
        execute(plan, jobs=jobs, scheduler=scheduler, cache=cache)
        with folder_lock(folder):
            finished = write_run(plan, folder, scores)
            del plan  # the report needs its memory
            if report:
                write_report(finished, jobs=jobs)
            if tracking:
                _log(finished, log_run)
    return finished


def prepare(spec: SpecLike) -> Plan:
    """Validate a spec, or make one for a data file; load and audit its data, and plan its fits."""
    return prepare_with_scores(spec)[0]


def prepare_with_scores(spec: SpecLike) -> tuple[Plan, dict[str, Score]]:
    """Return the plan that ``prepare`` makes, and the built-in and the spec's scores by name."""
    if isinstance(spec, str | os.PathLike) and is_data_file(Path(spec)):
        spec = default_spec(Path(spec))
    return plan_with_scores(*read_spec(spec))


def plan_with_scores(parsed: Spec, origin: Origin) -> tuple[Plan, dict[str, Score]]:
    """Plan the fits of a parsed spec, check its report's options, and find its scores."""
    with origin.locating():
        scores = find_scores(parsed.metrics, origin.folder, target_named(parsed.target))
        objective = tuning_score(ranking_score(parsed.rank_by, scores))
    plan = make_plan(parsed, origin, objective)
    models = [entry["model"] for entry in plan.models]
    protocols = [entry["protocol"] for entry in plan.models]
    with origin.locating():
        plan.spec.report = check_report_options(
            parsed.report,
            models,
            protocols,
            origin.folder,
            score_names=scores,
            column_names=[name for data in plan.data for name in data.roles],
        )
    return plan, scores


def announce(plan: Plan) -> None:
    """Show the user what the audit found in the plan's tables and folds."""
    for finding in plan.all_findings():
        listener().say(finding.message, finding.level)


def default_folder(name: str) -> Path:
    """Return ``runs/<name>``. A name that is not safe as a folder's is made so."""
    is_plain = all(character.isalnum() or character in "-_. " for character in name)
    is_safe = is_plain and name.strip(". ") == name and len(name) <= _MAX_FOLDER_NAME
    return Path("runs") / (name if is_safe else file_name(name))


def _log(finished: Run, log_run: Callable[[Run], Store]) -> None:
    try:
        finished.logged_to = log_run(finished).label
    except InputError as error:  # the run itself succeeded
        listener().say(str(error), "warning")
