"""The shipped tasks and contestants, and what the leaderboard says of each model."""

import inspect
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from evalkit._support.fingerprint import digest, file_digest, source_digest
from evalkit.data.columns import KNOWN_ROLES, STAND_INS
from evalkit.models.base import can_pretrain, needs_of
from evalkit.models.entry import ModelEntry, class_of
from evalkit.models.registry import built_in_models
from evalkit.spec.loader import Origin, read_spec, shipped_specs
from evalkit.spec.schema import ModelSpec, Spec, as_json

YARDSTICK = "rule-of-thumb"  # skill is measured against it

WORK = "work"
COUNTERS = "counters"
_SHAPES = "shapes"
_ALL_COLUMNS = "all columns"
_OTHER_GPUS = "other GPUs' times"
_TIMED_RUNS = "timed runs"
_PRETRAINING = "pretraining"
_INPUTS = (_ALL_COLUMNS, WORK, _SHAPES, COUNTERS, _OTHER_GPUS, _TIMED_RUNS, _PRETRAINING)

# The inputs of the built-in models whose `needs` do not tell them.
_INPUTS_OF = {
    "constant": (),
    "rule-of-thumb": (WORK, _OTHER_GPUS, _TIMED_RUNS),
    "bandwidth-scaling": (_OTHER_GPUS,),
    "wave-scaling": (WORK, _OTHER_GPUS),
    "scaling-clusters": (_ALL_COLUMNS, _OTHER_GPUS),
    "karami": (COUNTERS,),
    "matrix-factorization": (_OTHER_GPUS, _TIMED_RUNS),
    "neural-cf": (_OTHER_GPUS, _TIMED_RUNS),
    "gaussian-process": (_OTHER_GPUS, _TIMED_RUNS),
    "pretrained-trees": (WORK, _OTHER_GPUS, _TIMED_RUNS),
    "xgboost-residual": (_ALL_COLUMNS,),
    "hybrid": (_ALL_COLUMNS, _OTHER_GPUS, _TIMED_RUNS),
}

# The datasets whose scores guided a built-in model's design or its default settings.
_FIRST_DATASETS = ("amaris2016", "autotuning", "datacenter", "moe", "neusight", "rodinia")
_DEVELOPMENT = (*_FIRST_DATASETS, "datacenter-vllm", "kernelbench", "llm-layers", "opendwarfs")
_DESIGNED_ON = {
    "calibrated-roofline": _FIRST_DATASETS,
    "tile-wave": _FIRST_DATASETS,
    "mlp": _FIRST_DATASETS,
    "xgboost-residual": _FIRST_DATASETS,
    "gaussian-process": _DEVELOPMENT,
    "pretrained-trees": _DEVELOPMENT,
    "hybrid": _DEVELOPMENT,
    # These were published with the dataset.
    "bsp": ("amaris2016",),
    "neusight": ("neusight",),
}


class ModelInfo(BaseModel, frozen=True):
    """What published scores record of a model.

    Attributes
    ----------
    inputs
        The kinds of information that it predicts from. None if the scores do not say.
    seen
        The datasets that it was designed or tuned on.
    settings
        Its entry in the spec, with its class's defaults among the ``params``.
    code_hash
        A hash of its source files.
    """

    family: str
    summary: str = ""
    inputs: tuple[str, ...] | None = None
    seen: tuple[str, ...] = ()
    settings: dict[str, Any] = {}
    code_hash: str = ""
    bibtex: str = ""


def shipped_benchmark() -> tuple[Spec, Origin]:
    """Read the spec of the frozen tasks."""
    return read_spec(shipped_path())


def shipped_path() -> Path:
    """Return the file that holds the frozen tasks."""
    return shipped_specs()["benchmark"]


def by_name(entries: list[ModelSpec] | None) -> dict[str, ModelSpec]:
    """Return some of the shipped spec's entries by their names on the leaderboard."""
    return {str(entry.name or entry.model): entry for entry in entries or []}


def contestants() -> dict[str, ModelSpec]:
    """Return the entries of the models whose scores are stored, on any task, by name."""
    spec, _ = shipped_benchmark()
    of_tasks = [entry for protocol in spec.protocols for entry in protocol.models or []]
    return by_name([*(spec.models or []), *of_tasks])


def model_info(entry: ModelEntry, described: dict[str, Any]) -> ModelInfo:
    """Describe a model from its entry, and from what ``run.json`` records of it."""
    return ModelInfo(
        family=described["family"],
        summary=described["summary"],
        inputs=inputs_of(entry),
        seen=tuple(sorted(designed_on(entry))),
        settings=_settings(entry),
        code_hash=digest([_source_hash(part) for part in entry.with_bases()]),
        bibtex=described["bibtex"],
    )


def designed_on(entry: ModelEntry) -> set[str]:
    """Return the datasets on which an entry's built-in parts were designed, whatever its name."""
    if any(part.spec.adapt for part in entry.with_bases()):
        return set(_DEVELOPMENT)  # the correction's constants were chosen on them
    parts = [part.spec.model for part in entry.with_bases() if part.is_built_in]
    return {dataset for part in parts for dataset in _DESIGNED_ON.get(part, ())}


def inputs_of(entry: ModelEntry) -> tuple[str, ...]:
    """Return the kinds of information that an entry predicts from, beside the GPU's description."""
    used: set[str] = set()
    for part in entry.with_bases():
        used |= _inputs_of_class(part)
        if part.spec.transfer:
            used.add(_OTHER_GPUS)
        if part.spec.adapt:
            used.add(_TIMED_RUNS)
        if can_pretrain(part.found()):
            used.add(_PRETRAINING)
    if _ALL_COLUMNS in used:
        used -= {WORK, _SHAPES, COUNTERS}
    return tuple(name for name in _INPUTS if name in used)


def _inputs_of_class(entry: ModelEntry) -> set[str]:
    """Tell a model's inputs from the columns that it needs. One that names none may read any."""
    if entry.is_built_in and entry.spec.model in _INPUTS_OF:
        return set(_INPUTS_OF[entry.spec.model])
    found = entry.found()
    has_fixed_needs = isinstance(getattr(found, "needs", ()), str | tuple | list)
    columns = entry.spec.features or (needs_of(found) if has_fixed_needs else ())
    kinds = {
        WORK: any(name in STAND_INS for name in columns),
        _SHAPES: "operator" in columns,
        COUNTERS: any(KNOWN_ROLES.get(name) == "counter" for name in columns),
    }
    return {kind for kind, is_used in kinds.items() if is_used} or {_ALL_COLUMNS}


def _settings(entry: ModelEntry) -> dict[str, Any]:
    """Return an entry's keys, with the default of each parameter that it leaves out."""
    found = entry.found()
    defaults = {
        name: parameter.default
        for name, parameter in inspect.signature(class_of(found)).parameters.items()
        if parameter.default is not parameter.empty
    }
    starting_values = getattr(found, "parameters", None)
    if isinstance(starting_values, dict):
        defaults |= starting_values
    settings = entry.spec.model_dump(mode="json", exclude_defaults=True, exclude={"name", "base"})
    settings["params"] = as_json(defaults) | settings.get("params", {})
    if entry.code:  # published scores must not name a folder of this machine
        settings["model"] = Path(settings["model"]).name
    return settings | {"base": _settings(entry.base)} if entry.base else settings


def _source_hash(entry: ModelEntry) -> str:
    """Hash the source of a model's own class. Unlike the cache's hash, it ignores the folder."""
    if entry.is_built_in:
        return source_digest(built_in_models()[entry.spec.model])
    if entry.code:
        return digest(sorted(entry.code.sources.items()))
    module = inspect.getmodule(class_of(entry.found()))
    return file_digest(Path(getattr(module, "__file__", None) or ""))
