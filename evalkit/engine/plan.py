"""Turn a spec into the list of fits. Every mistake in the input is raised here, before any fit."""

import inspect
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, Key, listing, under, unknown
from evalkit.data.columns import KNOWN_ROLES, TARGET, Target, target_named, why_hidden
from evalkit.data.findings import Finding
from evalkit.data.load import load_measurements
from evalkit.data.table import Measurements
from evalkit.engine.code_hash import with_code_hash
from evalkit.engine.fit import Outcome, PretrainingRows
from evalkit.engine.pretraining import (
    Offer,
    PretrainingData,
    check_pretrain_on,
    sources_of,
)
from evalkit.models.base import Model, can_pretrain, needs_of
from evalkit.models.entry import ModelEntry, class_of, entries_of, features_named
from evalkit.models.search import Scorer
from evalkit.protocols.folds import Fold
from evalkit.protocols.protocol import Protocol, find_protocol
from evalkit.protocols.views import Context
from evalkit.spec.loader import Origin
from evalkit.spec.schema import MODEL_KEYS, DataSpec, ModelSpec, ProtocolSpec, Spec

MAX_FITS = 5_000_000
PENDING = Outcome("pending")


@dataclass(slots=True, eq=False)
class Fit:
    """One model on one fold. ``execute`` fills in its ``cache_key`` and its ``outcome``.

    ``data_id`` is the position of its table in ``Plan.data``, and ``sources`` names the sources of
    the public datasets there. ``pretraining`` is None if the model gets no rows to pretrain on.
    """

    data_id: int
    protocol: ProtocolSpec
    entry: ModelEntry
    seed: int
    fold: Fold
    timeout_s: float | None = None
    cache_key: str = ""
    outcome: Outcome = PENDING
    target: Target = TARGET
    sources: tuple[str, ...] = ()
    pretraining: PretrainingRows | None = None

    @property
    def labels(self) -> dict[str, Any]:
        """The four columns that identify this fit in every table of a run."""
        return {
            "protocol": self.protocol.name,
            "model": self.entry.name,
            "seed": self.seed,
            "fold": self.fold.name,
        }


@dataclass
class Plan:
    """The tables and fits of a spec.

    Attributes
    ----------
    protocols, models
        What ``run.json`` records of each protocol, and of each model under each protocol.
    empty_folds
        The protocol's name, the seed and the fold, for each fold that has no row to score.
    pretraining_tables
        The tables that fits pretrain on, by their digests.
    """

    spec: Spec
    data: list[Measurements] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)
    protocols: list[dict[str, Any]] = field(default_factory=list)
    models: list[dict[str, Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    empty_folds: list[tuple[str, int, Fold]] = field(default_factory=list)
    pretraining_tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def all_findings(self) -> list[Finding]:
        """Return the findings about the tables and about the folds, without repeats."""
        of_data = [finding for data in self.data for finding in data.findings]
        return list(dict.fromkeys([*of_data, *self.findings]))

    def fits_by_model(self) -> dict[tuple[str, str], list[Fit]]:
        """Group the fits by the names of their protocol and model, in the order of ``models``."""
        groups: dict[tuple[str, str], list[Fit]] = {}
        for fit in self.fits:
            groups.setdefault((str(fit.protocol.name), fit.entry.name), []).append(fit)
        return groups


def make_plan(spec: Spec, origin: Origin, objective: Scorer | None = None) -> Plan:
    """Check a spec, load its data and cut its folds. Models that tune go by ``objective``."""
    with origin.locating():
        if len(set(spec.seeds)) < len(spec.seeds):
            raise InputError("a seed is listed twice. Keep one.", ("seeds",))
        protocols = _find_protocols(spec, origin)
        entries = _entries_by_protocol(spec, origin, objective)
        plan = Plan(spec.model_copy(update={"protocols": [found.spec for found in protocols]}))
        target = target_named(spec.target)
        loaded: list[DataSpec] = []
        for position, protocol in enumerate(spec.protocols):
            data = protocol.data or spec.data
            assert data is not None
            if data not in loaded:
                with under(*_key_of("data", spec, position)):
                    groups = _group_columns(spec, data)
                    plan.data.append(
                        load_measurements(data, origin.folder, labels=groups, target=target)
                    )
                loaded.append(data)
            data_id = loaded.index(data)
            with under(*_key_of("models", spec, position)):
                check_features(protocol.models or spec.models or [], plan.data[data_id])
            with under("protocols", position):
                _add_protocol(plan, protocols[position], data_id, entries[position])
        pretraining = PretrainingData(origin.folder, list(zip(loaded, plan.data, strict=True)))
        _add_pretraining(plan, pretraining)
    return plan


def check_features(models: list[ModelSpec], data: Measurements) -> None:
    """Raise ``InputError`` for a feature that the data lacks, or that leaks the target."""
    for position, model in enumerate(models):
        key = (position, "features")
        for name in features_named(model):
            role = data.roles.get(name) or KNOWN_ROLES.get(name)
            if role == "timing":
                message = (
                    f"`{name}` is {why_hidden(name, role, data.target)}, so no model may see it."
                )
                raise InputError(f"{message} Remove it.", key)
            if role is None:
                hint = "A column of your own needs a role, under `roles` in `data`."
                raise InputError(unknown("feature", name, data.roles, hint), key)


def _key_of(section: str, spec: Spec, position: int) -> Key:
    """Return where a protocol's ``data`` or ``models`` are in the spec: in it, or at the top."""
    is_own = getattr(spec.protocols[position], section)
    return ("protocols", position, section) if is_own else (section,)


def _group_columns(spec: Spec, data: DataSpec) -> list[str]:
    """Return the ``group`` column of each protocol that splits this data by one."""
    protocols = [protocol for protocol in spec.protocols if (protocol.data or spec.data) == data]
    return [protocol.group for protocol in protocols if protocol.group]


def _find_protocols(spec: Spec, origin: Origin) -> list[Protocol]:
    protocols: dict[str | None, Protocol] = {}
    for position, given in enumerate(spec.protocols):
        with under("protocols", position):
            found = find_protocol(given, origin.folder)
            check_pretrain_on(given, origin.folder)
            name = found.spec.name
            if name in protocols:
                raise InputError(f'two protocols are named "{name}". Give each its own `name`.', ())
        for key, example in (("data", "{source: timings.csv}"), ("models", "[roofline, xgboost]")):
            if getattr(given, key) is None and getattr(spec, key) is None:
                raise InputError(f"`{key}` is missing. Add it, such as `{key}: {example}`.", ())
        protocols[name] = found
    return list(protocols.values())


def _entries_by_protocol(
    spec: Spec, origin: Origin, objective: Scorer | None
) -> list[list[ModelEntry]]:
    """Return the entries of each protocol: its own ``models``, or else the spec's."""

    def entries(models: list[ModelSpec] | None, *key: str | int) -> list[ModelEntry]:
        by_name: dict[str, ModelEntry] = {}
        for position, model in enumerate(models or []):
            if model.importance is None and spec.importance:
                model = model.model_copy(update={"importance": True})
            with under(*key, position):
                for entry in entries_of(model, origin.folder.absolute(), objective):
                    if entry.name in by_name:
                        message = f'two models are named "{entry.name}". Give each its own `name`.'
                        raise InputError(message, ())
                    by_name[entry.name] = with_code_hash(entry)
        return list(by_name.values())

    shared = entries(spec.models, "models")
    by_protocol = [
        entries(protocol.models, "protocols", position, "models") or shared
        for position, protocol in enumerate(spec.protocols)
    ]
    names = dict.fromkeys(entry.name for of_protocol in by_protocol for entry in of_protocol)
    if spec.compare_to is not None and spec.compare_to not in names:
        raise InputError(unknown("model to compare to,", spec.compare_to, names), ("compare_to",))
    return by_protocol


def _add_protocol(plan: Plan, found: Protocol, data_id: int, entries: list[ModelEntry]) -> None:
    """Add a fit for each entry, seed and fold of one protocol."""
    data = plan.data[data_id]
    seeds = plan.spec.seeds
    protocol = found.spec.model_copy(update={"data": None, "models": None, "pretrain_on": None})
    name = str(protocol.name)
    section = found.spec.data or plan.spec.data
    assert section is not None
    sources = sources_of(section)
    folds = found.folds(data, seeds)
    plan.findings += _emptied_pairs(name, folds[seeds[0]])
    description = found.description(data, folds[seeds[0]])
    plan.protocols.append(description | {"data_id": data_id, "pretrain_on": None})

    n_fits = len(plan.fits) + len(entries) * sum(map(len, folds.values()))
    if n_fits > MAX_FITS:
        raise InputError(
            f"this makes {n_fits:,} fits, and the most is {MAX_FITS:,}. "
            "Give fewer models, seeds or folds.",
            (),
        )
    seeded = [(seed, fold) for seed in seeds for fold in folds[seed]]
    plan.empty_folds += [(name, seed, fold) for seed, fold in seeded if not fold.scored.count]
    for entry in entries:
        plan.models.append({"protocol": name} | _describe_entry(entry))
        timeout_s = entry.spec.timeout or plan.spec.timeout
        plan.fits += [
            Fit(
                data_id, protocol, entry, seed, fold, timeout_s, target=data.target, sources=sources
            )
            for seed, fold in seeded
            if fold.scored.count
        ]


def _add_pretraining(plan: Plan, pretraining: PretrainingData) -> None:
    """Give each fit of a model that pretrains its rows. Without such a model, nothing is loaded."""
    fits_of = plan.fits_by_model()
    for position, protocol in enumerate(plan.spec.protocols):
        models = [
            model
            for model in plan.models
            if model["protocol"] == protocol.name and model["pretrains"] and protocol.pretrain_on
        ]
        if not models:
            continue
        described = plan.protocols[position]
        data = plan.data[described["data_id"]]
        section = protocol.data or plan.spec.data
        assert section is not None
        with under("protocols", position):
            offer = pretraining.offer(protocol, section, data)
        rows_for = cache(offer.rows_for)
        for model in models:
            for fit in fits_of[model["protocol"], model["model"]]:
                fit.pretraining = rows_for(fit.fold)
        for table, _ in offer.tables:
            plan.pretraining_tables[table.digest] = table.frame
            data.credits = list(dict.fromkeys([*data.credits, *table.credits]))
        _describe_pretraining(plan, described, offer)


def _describe_pretraining(plan: Plan, described: dict[str, Any], offer: Offer) -> None:
    """Add the datasets that models pretrained on to a protocol's description, or warn of none."""
    names = offer.names()
    if not names:
        wording = "{protocol}: all of `pretrain_on` has the data's own source, so none was used."
        finding = Finding.of("no-pretraining", wording, "warning", protocol=described["name"])
        plan.findings.append(finding)
        return
    datasets = f"{listing(names, len(names))}, less what each fold held out"
    described["pretrain_on"] = names
    described["knew"] += f" Models that pretrain first learned from {datasets}."
    described["knew_parts"]["known"].append(f"for models that pretrain, the times of {datasets}")


def _emptied_pairs(protocol: str, folds: list[Fold]) -> list[Finding]:
    """Warn if calibration and the reserve take all the rows of some (kernel, GPU) pairs."""
    empty = [fold.name for fold in folds if not fold.scored.count]
    if len(empty) == len(folds):
        raise InputError(
            "`calibration` and `reserve` take every held-out row, leaving none to score. "
            "Lower them.",
            (),
        )
    pairs = sum(fold.emptied_pairs for fold in folds)
    if not pairs:
        return []
    wording = (
        "{protocol}: {pairs:,} held-out (kernel, GPU) pairs have no row left to score after "
        "calibration and the reserve."
    )
    if empty:
        wording += " That leaves nothing of {folds}."
    fields: dict[str, Any] = {"protocol": protocol, "pairs": pairs, "folds": listing(empty)}
    return [Finding.of("emptied-pairs", wording, "warning", **fields)]


def _describe_entry(entry: ModelEntry) -> dict[str, Any]:
    """Return what ``run.json`` records of a model."""
    found = entry.found()
    built = entry.build(Context())
    model_class = class_of(found)
    settings = entry.spec.model_dump(mode="json")
    is_regressor = not entry.takes_the_table(found)
    summary = inspect.cleandoc(model_class.__doc__ or "").partition("\n")[0]
    needs = getattr(found, "needs", ())
    notes = {
        key: str(getattr(found, key)) if issubclass(model_class, Model) else ""
        for key in ("fidelity", "bibtex", "fitted")
    }
    return {key: settings[key] for key in MODEL_KEYS} | {
        "model": entry.name,
        "entry": entry.spec.name,
        "kind": settings["model"],
        "swept": entry.swept_as_json(),
        "default_params": entry.default_params(),
        "family": str(getattr(built, "family", Model.family)),
        "pretrains": bool(can_pretrain(built)),
        **notes,
        "summary": settings["model"] if is_regressor else summary,
        "needs": list(needs_of(found)) if isinstance(needs, str | tuple | list) else [],
    }
