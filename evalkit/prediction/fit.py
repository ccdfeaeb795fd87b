"""`evalkit.fit`: choose one model of a spec, and fit it on every row."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, describe, listing, under, unknown
from evalkit._support.events import listener
from evalkit._support.fingerprint import recorded_versions
from evalkit.advice.default_spec import is_data_file
from evalkit.advice.guesses import guess_data_spec
from evalkit.data.columns import target_named
from evalkit.data.datasets import dataset_names
from evalkit.data.load import load_measurements
from evalkit.data.steps import STEP_PARTS
from evalkit.data.table import ROLES_ATTRIBUTE, Measurements
from evalkit.engine.execute import execute
from evalkit.engine.fit import build_pretrained, fit_model
from evalkit.engine.plan import Plan, check_features, make_plan
from evalkit.engine.pretraining import PretrainingData, check_pretrain_on
from evalkit.models.base import can_pretrain, clone_model
from evalkit.models.entry import ModelEntry, entries_of
from evalkit.models.search import Scorer
from evalkit.prediction.inputs import ModelInputs
from evalkit.prediction.model import FittedModel
from evalkit.protocols.protocol import Protocol, find_protocol
from evalkit.protocols.views import Context, FoldView, training_view
from evalkit.results.leaderboard import COMPARISON_COLUMNS
from evalkit.results.metrics import score_run
from evalkit.results.scores import Score, ranking_score, tuning_score
from evalkit.results.user_scores import find_scores
from evalkit.spec.loader import Origin, read_spec, shipped_specs
from evalkit.spec.schema import Counters, FrameSource, ModelSpec, ProtocolSpec, Spec

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str] | Mapping[str, Any]

# The default protocols for measurements that come without a spec.
_SPLIT_FOR_SEVERAL_GPUS = "leave-one-gpu-out"
_SPLIT_FOR_ONE_GPU = "random-rows"


class _Candidate(NamedTuple):
    """One model under one protocol of a spec. ``written`` is the protocol as the spec gives it."""

    written: ProtocolSpec
    protocol: Protocol
    entry: ModelEntry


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
        The task to fit it for, which decides the counters that it sees and the folds of any tuning.
        With a spec it is a protocol's name, by default the first. Otherwise it is by default
        ``leave-one-gpu-out``, or ``random-rows`` if the measurements are of one GPU.
    cross_validate : bool
        Whether to score the model too. The fits of an earlier run come from the cache.
    jobs : int, optional
        The largest number of worker processes for cross-validation.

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
    if _is_spec(source):
        assert not isinstance(source, pd.DataFrame)
        spec, origin = read_spec(source)
        if model is not None and not isinstance(model, str):
            spec, model = _with_only_model(spec, model), None
    else:
        spec, origin = _spec_for_measurements(source, model, protocol)
        model = protocol = None
    with origin.locating():
        scores = find_scores(spec.metrics, origin.folder, target_named(spec.target))
        objective = tuning_score(ranking_score(spec.rank_by, scores))
        candidates = _candidates(spec, origin.folder, objective)
    candidates = _select(candidates, protocol, model, origin)
    spec, origin = _narrow_spec(spec, origin, candidates)

    plan = make_plan(spec, origin, objective) if cross_validate else None
    data = plan.data[0] if plan else _load(spec, origin)
    if STEP_PARTS in data.frame:
        raise InputError(f"{origin.label}: has whole steps. Fit a model on workloads alone.")
    for finding in data.findings:
        listener().say(finding.message, finding.level)

    with origin.locating():
        pretrained = _pretrained(candidates[0], spec, origin.folder, data)
    inputs, estimators = _fit_estimators(candidates[0], spec, origin.folder, data, pretrained)
    summary = _cross_validate(plan, scores, jobs) if plan else pd.DataFrame()
    return FittedModel(_info(candidates[0], spec, data), summary, inputs, estimators)


def _is_spec(source: Source) -> bool:
    """Return True if ``source`` is a spec, and False if it is data."""
    if isinstance(source, pd.DataFrame):
        return False
    if isinstance(source, Mapping):
        return "source" not in source
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot fit on a {type(source).__name__}. Give a DataFrame, a file, or a spec."
        )
    is_dataset = source in dataset_names() and source not in shipped_specs()
    return not is_dataset and not is_data_file(Path(source))


def _with_only_model(spec: Spec, model: Any) -> Spec:
    """Replace all the models of a spec, its protocols' too, with this one."""
    alone, _ = read_spec({"protocols": [_SPLIT_FOR_ONE_GPU], "models": [model]})
    protocols = [protocol.model_copy(update={"models": None}) for protocol in spec.protocols]
    return spec.model_copy(update={"models": alone.models, "protocols": protocols})


def _spec_for_measurements(source: Source, model: Any, protocol: Any) -> tuple[Spec, Origin]:
    """Make a spec for bare measurements, guessing the roles of a user's own columns."""
    if model is None:
        raise InputError("say which model to fit. `evalkit list models` shows them all.")
    table: FrameSource | Path | None = None
    if isinstance(source, pd.DataFrame) and ROLES_ATTRIBUTE not in source.attrs:
        table = FrameSource.of(source)
    elif isinstance(source, str | os.PathLike) and Path(source).is_file():
        table = Path(source)
    if table is not None:
        guesses = guess_data_spec([table])
        for finding in guesses.findings():
            listener().say(finding.message)
        source = guesses.keys

    keys = {"data": source, "models": [model]}
    spec, origin = read_spec(keys | {"protocols": [protocol or _SPLIT_FOR_SEVERAL_GPUS]})
    assert spec.data is not None
    if protocol is None:
        with origin.locating(), under("data"):
            gpus = load_measurements(spec.data, audited=False).frame["gpu"].nunique()
        if gpus == 1:
            return read_spec(keys | {"protocols": [_SPLIT_FOR_ONE_GPU]})
    return spec, origin


def _candidates(spec: Spec, folder: Path, objective: Scorer) -> list[_Candidate]:
    """List every model of the spec under each protocol that has it."""

    def entries(models: list[ModelSpec] | None) -> list[ModelEntry]:
        found = []
        for position, model in enumerate(models or []):
            with under("models", position):
                found += entries_of(model, folder.absolute(), objective)
        return found

    shared = entries(spec.models)
    candidates = []
    for position, written in enumerate(spec.protocols):
        with under("protocols", position):
            protocol = find_protocol(written, folder)
            own = entries(written.models)
        candidates += [_Candidate(written, protocol, entry) for entry in own or shared]
    if not candidates:
        raise InputError("`models` is missing. Add it, such as `models: [xgboost]`.", ())
    return candidates


def _select(
    candidates: list[_Candidate], protocol: str | None, model: str | None, origin: Origin
) -> list[_Candidate]:
    """Keep the candidates of the named model, with the named protocol's first."""
    protocols = [candidate.protocol.spec.name for candidate in candidates]
    if protocol is not None and protocol not in protocols:
        raise InputError(f"{origin.label}: {unknown('protocol', protocol, protocols)}")
    under_protocol = [one for one in candidates if protocol in (None, one.protocol.spec.name)]
    models = list(dict.fromkeys(candidate.entry.name for candidate in under_protocol))
    if model is None and len(models) > 1:
        raise InputError(f"{origin.label}: say which model to fit, of {listing(models)}.")
    if model is not None and model not in models:
        raise InputError(f"{origin.label}: {unknown('model', model, models)}")
    of_model = [one for one in candidates if one.entry.name == (model or models[0])]
    return sorted(of_model, key=lambda candidate: candidate.protocol.spec.name != protocol)


def _narrow_spec(spec: Spec, origin: Origin, candidates: list[_Candidate]) -> tuple[Spec, Origin]:
    """Reduce a spec to the first candidate's model and data, under each protocol that has both."""
    entry = candidates[0].entry
    data = candidates[0].written.data or spec.data
    if data is None:
        raise InputError(f"{origin.label}: `data` is missing. Add it, such as `data: timings.csv`.")
    protocols = [
        other.written.model_copy(update={"data": None, "models": None})
        for other in candidates
        if (other.written.data or spec.data) == data and other.entry.spec == entry.spec
    ]
    models = [entry.spec.model_copy(update={"name": entry.name})]
    changes = {"data": data, "protocols": protocols, "models": models, "compare_to": None}
    # Models and protocols have new positions, so only the line numbers of `data` still hold.
    lines = {key: line for key, line in origin.lines.items() if key[:1] == ("data",)}
    return spec.model_copy(update=changes), replace(origin, lines=lines)


def _load(spec: Spec, origin: Origin) -> Measurements:
    """Load the spec's measurements and check its features, without cutting any folds."""
    assert spec.data is not None
    groups = [protocol.group for protocol in spec.protocols if protocol.group]
    with origin.locating():
        with under("data"):
            data = load_measurements(
                spec.data, origin.folder, labels=groups, target=target_named(spec.target)
            )
        with under("models"):
            check_features(spec.models or [], data)
    return data


def _pretrained(candidate: _Candidate, spec: Spec, folder: Path, data: Measurements) -> Any:
    """Pretrain the model on what its protocol offers. Return None if there is nothing to do."""
    _, protocol, entry = candidate
    assert spec.data is not None
    check_pretrain_on(protocol.spec, folder)
    if not protocol.spec.pretrain_on or not can_pretrain(entry.build(Context())):
        return None
    offer = PretrainingData(folder).offer(protocol.spec, spec.data, data)
    rows = offer.rows_for(None)
    if rows is None:
        return None
    X, y = rows.take({table.digest: table.frame for table, _ in offer.tables})
    try:
        return build_pretrained(entry, X, y, spec.seeds[0], data.target)
    except Exception as error:
        raise InputError(f"{entry.name} failed in `pretrain`: {describe(error)}.") from error


def _fit_estimators(
    candidate: _Candidate, spec: Spec, folder: Path, data: Measurements, pretrained: Any
) -> tuple[ModelInputs, dict[str, Any]]:
    """Fit the model on every row. Return its inputs, and an estimator for each `counters`."""
    _, protocol, entry = candidate

    def view_with(counters: Counters) -> FoldView:
        # Only a comparison's protocol has a name, and there a pretrained model declines known GPUs.
        changes = {"counters": counters, "name": None, "pretrain_on": None}
        unnamed = protocol.spec.model_copy(update=changes)
        return training_view(
            data.frame, data.roles, unnamed, spec.seeds[0], protocol.split.inner, data.target
        )

    counters = protocol.spec.counters
    assert counters is not None
    assert spec.data is not None
    view = view_with(counters)
    try:
        estimators: dict[str, Any] = {counters: _fit_entry(entry, view, pretrained)}
    except NotApplicable as reason:
        raise InputError(f"{entry.name} does not apply to these measurements: {reason}.") from None
    if counters != "none" and data.having("counter"):
        # An estimator that learned from counters does badly without them, so fit a second one.
        with suppress(NotApplicable):
            estimators["none"] = _fit_entry(entry, view_with("none"), pretrained)
    return ModelInputs.from_training(spec.data, folder, data, view), estimators


def _fit_entry(entry: ModelEntry, view: FoldView, pretrained: Any) -> Any:
    context = view.context
    try:
        model = entry.build(context) if pretrained is None else clone_model(pretrained, context)
        return fit_model(model, view).estimator
    except NotApplicable:
        raise
    except Exception as error:
        raise InputError(f"{entry.name} failed: {describe(error)}.") from error


def _cross_validate(plan: Plan, scores: dict[str, Score], jobs: int | None) -> pd.DataFrame:
    """Run the plan, and return its leaderboard without the columns that compare models."""
    execute(plan, jobs=jobs)
    scored = score_run(plan, scores)
    for error in scored.errors.values():
        listener().say(f"A score failed, and is left blank: {error}.", "warning")
    summary = scored.summary.drop(columns=["rank", *COMPARISON_COLUMNS])
    for line in summary[summary["status"] == "failed"].itertuples():
        listener().say(f"{line.model} failed under {line.protocol}: {line.reason}", "warning")
    return summary


def _info(candidate: _Candidate, spec: Spec, data: Measurements) -> dict[str, Any]:
    """Describe the model, its training data and the library versions, for ``FittedModel.info``."""
    return {
        "name": candidate.entry.name,
        **({} if data.target.is_time else {"target": data.target.column}),
        "protocol": candidate.protocol.spec.name,
        "counters": candidate.protocol.spec.counters,
        "rows": len(data.frame),
        "gpus": sorted(data.frame["gpu"].unique()),
        "data_hash": data.digest,
        "spec": spec.model_dump(mode="json", by_alias=True, exclude_none=True, exclude={"report"}),
        "versions": recorded_versions("cloudpickle"),
    }
