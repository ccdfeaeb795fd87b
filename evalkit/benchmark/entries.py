"""Parse the arguments of ``evalkit benchmark``: which models to fit, and on which tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evalkit._support.errors import InputError, listing
from evalkit.benchmark.contestants import YARDSTICK, by_name, contestants, shipped_benchmark
from evalkit.benchmark.fold_scores import FoldScores, read_scores
from evalkit.models.entry import entries_of
from evalkit.models.registry import MODELS
from evalkit.plugins import user_file
from evalkit.spec.loader import Origin, read_document, read_spec, validated
from evalkit.spec.schema import DataSpec, ModelSpec, Spec

_YAML = (".yaml", ".yml")


@dataclass(frozen=True)
class Entries:
    """The tasks and the models of one benchmark.

    Attributes
    ----------
    spec, origin
        The tasks, each with every model to fit and with the yardstick. None if nothing is fitted.
    has_own_tasks
        Whether the tasks are a user's, for which no scores are stored.
    refits_yardstick
        Whether the yardstick is fitted on every fold, and not only where it stands in.
    unnamed
        The built-in models that are fitted though no argument names them.
    earlier
        The scores in other benchmarks' folders.
    """

    spec: Spec | None
    origin: Origin
    has_own_tasks: bool
    refits_yardstick: bool
    unnamed: frozenset[str]
    earlier: dict[Path, FoldScores]


def read_entries(arguments: Sequence[str], *, refit: bool = False) -> Entries:
    """Read the arguments. Each is a model, a YAML file, or the folder of another benchmark."""
    arguments = list(dict.fromkeys(arguments))
    files = [Path(text) for text in arguments if Path(text).suffix.lower() in _YAML]
    folders = [Path(text) for text in arguments if _is_folder(text)]
    earlier = {folder: read_scores(folder) for folder in folders}
    spec, origin, has_own_tasks = _read_file(files)
    if not has_own_tasks:
        spec = _shipped_tasks(spec, refit)

    others = [text for text in arguments if Path(text) not in [*files, *folders]]
    given = [_entry_of(text, origin.folder) for text in others]
    own_protocols = spec.protocols if has_own_tasks else []
    of_protocols = [entry for protocol in own_protocols for entry in protocol.models or []]
    named = [*(spec.models or []), *of_protocols, *given]
    # No scores are stored for a user's tasks, so a spec with no models gets every contestant.
    wants_all = refit or (has_own_tasks and not named and not earlier)
    with origin.locating():
        _check_names(spec, has_own_tasks and not wants_all)

    names = set(map(_plain_name, named))
    added = contestants() if wants_all else {YARDSTICK: contestants()[YARDSTICK]}
    # Some contestants are entered only on the shipped tasks that list them.
    everywhere = by_name(shipped_benchmark()[0].models) if wants_all else added
    of_listed = [*(spec.models or []), *given] if refit and not has_own_tasks else None
    fits_something = bool(named) or wants_all or has_own_tasks
    return Entries(
        spec=_with_models(spec, [*given, *everywhere.values()], of_listed)
        if fits_something
        else None,
        origin=origin,
        has_own_tasks=has_own_tasks,
        refits_yardstick=wants_all or has_own_tasks or YARDSTICK in names,
        unnamed=frozenset(added.keys() - names),
        earlier=earlier,
    )


def _shipped_tasks(spec: Spec, refit: bool) -> Spec:
    """Remove the contestants that some shipped tasks list, unless they are to be refitted."""
    if refit:
        return spec
    protocols = [protocol.model_copy(update={"models": None}) for protocol in spec.protocols]
    return spec.model_copy(update={"protocols": protocols})


def _is_folder(text: str) -> bool:
    """Return whether an argument is a folder. A model's name wins over a folder of that name."""
    if not text:
        raise InputError("A model's name is empty. `evalkit list models` shows them all.")
    if text in MODELS.names() or Path(text).suffix.lower() in _YAML:
        return False
    is_code = ":" in Path(text).name or text.endswith(".py")
    return Path(text).is_dir() or (len(Path(text).parts) > 1 and not is_code)


def _read_file(files: list[Path]) -> tuple[Spec, Origin, bool]:
    """Return the spec with any YAML file's models, its origin, and whether its tasks are too."""
    shipped = _with_absolute_gpus(*shipped_benchmark())
    if not files:
        return shipped.model_copy(update={"models": None}), Origin("the benchmark", Path()), False
    if len(files) > 1:
        raise InputError(f"{listing(files)}: give one YAML file, with the models of them all.")
    path = files[0]
    content, lines = read_document(path)
    if isinstance(content, dict) and ("protocols" in content or "data" in content):
        return *read_spec(path), True
    if isinstance(content, list):
        content = {"models": content}
        lines = {("models", *key): line for key, line in lines.items()}
    if not isinstance(content, dict) or list(content) != ["models"] or not content["models"]:
        raise InputError(
            f"{path}: should have the one key `models`, such as `models: [my_models.py:Mine]`, or "
            "be a spec with `data` and `protocols`."
        )
    origin = Origin(str(path), path.parent, lines)
    return validated(dict(shipped) | content, origin), origin, False


def _with_absolute_gpus(spec: Spec, origin: Origin) -> Spec:
    """Make each task's ``gpus`` paths absolute, since the models' paths start in another folder."""

    def absolute(data: DataSpec) -> DataSpec:
        gpus = data.gpus and str(origin.folder.absolute() / data.gpus)
        return data.model_copy(update={"gpus": gpus})

    protocols = [
        protocol.model_copy(
            update={
                "data": protocol.data and absolute(protocol.data),
                "pretrain_on": protocol.pretrain_on and list(map(absolute, protocol.pretrain_on)),
            }
        )
        for protocol in spec.protocols
    ]
    return spec.model_copy(update={"protocols": protocols})


def _entry_of(text: str, folder: Path) -> ModelSpec:
    """Turn a model on the command line into an entry of a spec whose paths start at ``folder``."""
    if text in contestants():
        return contestants()[text]
    file = user_file(text, Path())
    if file and not file.is_file():
        raise InputError(f"{file}: no such file. Check the path.")
    try:
        (entry,) = entries_of(ModelSpec(model=text), Path().absolute())
    except InputError as error:
        raise InputError(str(error)) from None
    if entry.name in contestants():
        raise InputError(
            f'{text}: "{entry.name}" is the name of a built-in model. Rename yours, or give it a '
            "`name` in a YAML file of models."
        )
    if file and folder != Path():
        return ModelSpec(model=f"{file}:{entry.name}")
    return ModelSpec(model=text)


def _plain_name(entry: ModelSpec) -> str | None:
    """Return an entry's ``name`` or else its ``model``. None for a sweep, which has many."""
    return None if entry.sweep else str(entry.name or entry.model)


def _check_names(spec: Spec, only_yardstick: bool) -> None:
    """Raise ``InputError`` for an entry that has a contestant's name and other settings."""
    taken = {YARDSTICK: contestants()[YARDSTICK]} if only_yardstick else contestants()
    lists = {
        ("protocols", position, "models"): protocol.models
        for position, protocol in enumerate(spec.protocols)
    }
    for key, entries in [(("models",), spec.models), *lists.items()]:
        for position, entry in enumerate(entries or []):
            name = _plain_name(entry)
            if name in taken and entry.model_copy(update={"name": taken[name].name}) != taken[name]:
                message = f'"{name}" is the name of a built-in model with other settings.'
                raise InputError(f"{message} Give this one its own `name`.", (*key, position))


def _with_models(spec: Spec, more: list[ModelSpec], of_listed: list[ModelSpec] | None) -> Spec:
    """Append these models to the spec's ``models``, and to those of each protocol that lists any.

    Such a protocol gets ``of_listed`` instead, if that is given.
    """

    def extended(entries: list[ModelSpec], others: list[ModelSpec]) -> list[ModelSpec]:
        entries = list(entries)
        for entry in others:
            if entry.sweep or _plain_name(entry) not in map(_plain_name, entries):
                entries.append(entry)
        return entries

    for_protocols = more if of_listed is None else of_listed
    protocols = [
        protocol.model_copy(update={"models": extended(protocol.models, for_protocols)})
        if protocol.models
        else protocol
        for protocol in spec.protocols
    ]
    models = extended(spec.models or [], more)
    return spec.model_copy(update={"models": models, "protocols": protocols})
