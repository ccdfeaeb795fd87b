"""What `fit` is asked for, as a spec with one model."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from evalkit._support.errors import InputError, listing, under, unknown
from evalkit._support.events import listener
from evalkit.advice.applicable import is_data_file
from evalkit.advice.guessing import guessed_data
from evalkit.data.datasets import dataset_names
from evalkit.data.load import load_measurements
from evalkit.data.table import ROLES_ATTRIBUTE
from evalkit.models.recipe import Recipe, recipes_of
from evalkit.protocols.protocol import Protocol, find_protocol
from evalkit.results.objective import objective_of
from evalkit.results.scores import Score, ranking_score
from evalkit.results.user_scores import find_scores
from evalkit.spec.data import DataSpec, FrameSource
from evalkit.spec.reading import Origin, read_spec
from evalkit.spec.schema import ProtocolSpec, Spec
from evalkit.spec.shipped import shipped_specs

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str] | Mapping[str, Any]

# For measurements that come without a spec.
_SPLIT_OF_SEVERAL_GPUS = "leave-one-gpu-out"
_SPLIT_OF_ONE_GPU = "random-rows"


class _Candidate(NamedTuple):
    given: ProtocolSpec
    protocol: Protocol
    recipe: Recipe


@dataclass(frozen=True)
class Entry:
    """One model, and the protocol that it is fitted for.

    ``spec`` has only that model, under each protocol that shares its data, its own first.
    """

    spec: Spec
    origin: Origin
    recipe: Recipe
    protocol: Protocol
    scores: dict[str, Score]

    @property
    def data(self) -> DataSpec:
        assert self.spec.data is not None
        return self.spec.data


def find_entry(source: Source, model: Any, protocol: Any) -> Entry:
    """The entry that the arguments of `fit` mean."""
    if _is_spec(source):
        assert not isinstance(source, pd.DataFrame)
        spec, origin = read_spec(source)
        wanted = model if isinstance(model, str) else None
        if model is not None and wanted is None:
            spec = _with_model(spec, model)
    else:
        spec, origin = _spec_of_data(source, model, protocol)
        wanted = protocol = None
    with origin.locating():
        scores = find_scores(spec.metrics, origin.folder)
        found = _candidates(spec, origin.folder, ranking_score(spec.rank_by, scores))
    found = _named(found, protocol, wanted, origin)

    first = found[0]
    data = first.given.data or spec.data
    if data is None:
        raise InputError(f"{origin.label}: `data` is missing. Add it, such as `data: timings.csv`.")
    protocols = [
        other.given.model_copy(update={"data": None, "models": None})
        for other in found
        if (other.given.data or spec.data) == data and other.recipe.spec == first.recipe.spec
    ]
    models = [first.recipe.spec.model_copy(update={"name": first.recipe.name})]
    changes = {"data": data, "protocols": protocols, "models": models, "compare_to": None}
    # Entries have moved, so only the lines of `data` still say where an error is.
    lines = {key: line for key, line in origin.lines.items() if key[:1] == ("data",)}
    origin = replace(origin, lines=lines)
    return Entry(spec.model_copy(update=changes), origin, first.recipe, first.protocol, scores)


def _named(
    found: list[_Candidate], protocol: str | None, model: str | None, origin: Origin
) -> list[_Candidate]:
    """The candidates of one model, with that protocol's first."""
    protocols = [candidate.protocol.spec.name for candidate in found]
    if protocol is not None and protocol not in protocols:
        raise InputError(f"{origin.label}: {unknown('protocol', protocol, protocols)}")
    under_protocol = [one for one in found if protocol in (None, one.protocol.spec.name)]
    models = list(dict.fromkeys(candidate.recipe.name for candidate in under_protocol))
    if model is None and len(models) > 1:
        raise InputError(f"{origin.label}: say which model to fit, of {listing(models)}.")
    if model is not None and model not in models:
        raise InputError(f"{origin.label}: {unknown('model', model, models)}")
    of_model = [candidate for candidate in found if candidate.recipe.name == (model or models[0])]
    return sorted(of_model, key=lambda candidate: candidate.protocol.spec.name != protocol)


def _is_spec(source: Source) -> bool:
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


def _with_model(spec: Spec, model: Any) -> Spec:
    """The spec with this model in the place of all its own."""
    alone, _ = read_spec({"protocols": [_SPLIT_OF_ONE_GPU], "models": [model]})
    protocols = [protocol.model_copy(update={"models": None}) for protocol in spec.protocols]
    return spec.model_copy(update={"models": alone.models, "protocols": protocols})


def _spec_of_data(source: Source, model: Any, protocol: Any) -> tuple[Spec, Origin]:
    if model is None:
        raise InputError("say which model to fit. `evalkit list models` shows them all.")
    table: FrameSource | Path | None = None
    if isinstance(source, pd.DataFrame) and ROLES_ATTRIBUTE not in source.attrs:
        table = FrameSource.of(source)
    elif isinstance(source, str | os.PathLike) and Path(source).is_file():
        table = Path(source)
    if table is not None:
        guesses = guessed_data([table])
        for finding in guesses.findings():
            listener().say(finding.message)
        source = guesses.keys
    given = {"data": source, "models": [model]}
    spec, origin = read_spec(given | {"protocols": [protocol or _SPLIT_OF_SEVERAL_GPUS]})
    assert spec.data is not None
    if protocol is None:
        with origin.locating(), under("data"):
            gpus = load_measurements(spec.data, audited=False).frame["gpu"].nunique()
        if gpus == 1:
            return read_spec(given | {"protocols": [_SPLIT_OF_ONE_GPU]})
    return spec, origin


def _candidates(spec: Spec, folder: Path, rank_by: Score) -> list[_Candidate]:
    """Each protocol with each of its models."""

    def recipes(models: list[Any] | None) -> list[Recipe]:
        found = []
        for position, model in enumerate(models or []):
            with under("models", position):
                found += recipes_of(model, folder.absolute(), objective_of(rank_by))
        return found

    shared = recipes(spec.models)
    entries = []
    for position, given in enumerate(spec.protocols):
        with under("protocols", position):
            protocol = find_protocol(given, folder)
            own = recipes(given.models)
        entries += [_Candidate(given, protocol, recipe) for recipe in own or shared]
    if not entries:
        raise InputError("`models` is missing. Add it, such as `models: [xgboost]`.", ())
    return entries
