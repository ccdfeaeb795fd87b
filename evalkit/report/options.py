"""Validate a report's options, before anything is fitted or drawn."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit._support.errors import InputError, under, unknown
from evalkit.data.columns import TEXT, Target
from evalkit.data.derived import Formula
from evalkit.plugins import modules_of
from evalkit.report.styles import FAMILIES
from evalkit.results.folder import Run
from evalkit.results.scores import Score
from evalkit.results.user_scores import user_score
from evalkit.spec.schema import ReportSpec

FIGURE_MODULES = modules_of("evalkit.report.figures")
ALL_FIGURES = "all"


def check_report_options(
    report_spec: ReportSpec,
    model_names: Iterable[str],
    protocol_names: Iterable[str] | None = None,
    folder: Path = Path(),
    *,
    score_names: Iterable[str] | None = None,
    column_names: Iterable[str] | None = None,
) -> ReportSpec:
    """Refuse a ``report`` section that names a model, protocol, score or column not in the run.

    Parameters
    ----------
    report_spec : ReportSpec
        The section.
    model_names, protocol_names, score_names, column_names : iterable of str
        The names that the run will have. Pass None to skip checking that kind of name.
    folder : Path
        The folder that a style file's path is relative to.

    Returns
    -------
    ReportSpec
        The section, with a style file read into its settings and each colour as ``#rrggbb``.

    Examples
    --------
    >>> from evalkit.spec.schema import ReportSpec
    >>> check_report_options(ReportSpec(colors={"linear": "navy"}), ["linear"]).colors
    {'linear': '#000080'}
    """
    models = list(dict.fromkeys(model_names))
    chosen_models = [name for name in report_spec.models or () if not _is_sweep(name, models)]
    coloured = [name for name in report_spec.colors if not _is_sweep(name, models)]
    columns = None if column_names is None else [*column_names, "fold"]
    metrics = None if report_spec.metric is None else [report_spec.metric]
    _check_names("figures", "figure", report_spec.figures, [*FIGURE_MODULES, ALL_FIGURES])
    _check_names("models", "model", chosen_models, models)
    _check_names("protocols", "protocol", report_spec.protocols, protocol_names)
    _check_names("metric", "score", metrics, score_names)
    if columns is not None:
        _check_by(report_spec.by or [], columns)
    _check_names("colors", "model or family", coloured, [*models, *FAMILIES])
    _check_labels(report_spec.labels, models)
    if report_spec.style is None and not report_spec.colors:
        return report_spec

    from evalkit.report.theme import checked_colours, checked_style  # it imports matplotlib

    checked: dict[str, Any] = {"colors": checked_colours(report_spec.colors)}
    if report_spec.style is not None:
        checked["style"] = checked_style(report_spec.style, folder)
    return report_spec.model_copy(update=checked)


def _is_sweep(name: str, models: Collection[str]) -> bool:
    """Whether ``name`` is a sweep, whose models are named ``name (key=value)``."""
    return any(model.startswith(f"{name} (") for model in models)


def _check_names(
    key: str, what: str, given: Iterable[str] | None, known: Iterable[str] | None
) -> None:
    if given is None or known is None:
        return
    choices = dict.fromkeys(known)
    for name in given:
        if name not in choices:
            raise InputError(unknown(what, name, choices), ("report", key))


def _check_by(given: list[str], columns: list[str]) -> None:
    """Refuse an entry of ``by`` that is neither a column nor a formula of columns of numbers."""
    for text in (text for text in given if text not in columns):
        with under("report", "by"):
            inputs = Formula.parse(text).inputs
        _check_names("by", "column", inputs, columns)
        for name in inputs:
            if name in (*TEXT, "fold"):
                raise InputError(f"`{name}` is text, so a formula cannot use it.", ("report", "by"))


def _check_labels(labels: dict[str, str], models: list[str]) -> None:
    shown = [labels.get(name, name) for name in models]
    for label in shown:
        if shown.count(label) > 1:
            message = f'two models would be labelled "{label}". Give each its own.'
            raise InputError(message, ("report", "labels"))


def resolve_options(runs: list[Run], given: dict[str, Any]) -> tuple[ReportSpec, Score | None]:
    """Merge the options ``given`` over the ``report`` section of a single run's spec.

    Also return the user's score if ``metric`` was given as code. A run folder holds no code, so
    only then can that score be computed for a part of a fold.
    """
    written = runs[0].info["spec"].get("report", {}) if len(runs) == 1 else {}
    chosen = written | {key: value for key, value in given.items() if value is not None}
    for key in ("labels", "colors"):
        if isinstance(given.get(key), dict):
            chosen[key] = written.get(key, {}) | given[key]
    if isinstance(chosen.get("style"), Path):
        chosen["style"] = str(chosen["style"])
    scores = [name for name in runs[0].scores if all(name in run.scores for run in runs)]
    own_score = _own_score(given.get("metric"), scores, runs[0].target)
    if own_score is not None:
        chosen["metric"] = own_score.name

    entries = [model for run in runs for model in run.info["models"]]
    options = check_report_options(
        validated_options(chosen),
        [entry["model"] for entry in entries],
        [entry["protocol"] for entry in entries],
        score_names=scores,
        column_names=_columns(runs[0]) if "by" in chosen else None,
    )
    if not any(is_chosen(entry, options) for entry in entries):
        raise InputError(
            "none of the chosen models ran under the chosen protocols. Widen either choice."
        )
    return options, own_score


def _own_score(metric: Any, scores: list[str], target: Target) -> Score | None:
    """Load a ``metric`` that is given as a function or as ``file.py:name``. Else return None."""
    is_code = callable(metric) or (isinstance(metric, str) and ":" in metric)
    if not is_code:
        return None
    score = user_score(metric, Path(), target)
    if score.name not in scores:
        raise InputError(
            f"the run has no score `{score.name}`. Add it to the spec's `metrics` and run that "
            "again: its fits are cached."
        )
    return score


def validated_options(chosen: dict[str, Any]) -> ReportSpec:
    """Make a ``report`` section from its keys, or raise ``InputError``."""
    for key in chosen:
        if key not in ReportSpec.model_fields:
            raise InputError(unknown("report option", key, ReportSpec.model_fields))
    try:
        return ReportSpec.model_validate(chosen)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error", first["msg"])
        raise InputError(f"{first['loc'][0]}: {cause}.") from None


def _columns(run: Run) -> list[str]:
    return list(dict.fromkeys(name for table in run.info["data"] for name in table["roles"]))


def is_chosen(entry: dict[str, Any], options: ReportSpec) -> bool:
    """Whether the options select this entry of ``run.info["models"]``."""
    if options.protocols is not None and entry["protocol"] not in options.protocols:
        return False
    if options.models is None or entry["model"] in options.models:
        return True
    return bool(entry["swept"]) and entry["entry"] in options.models
