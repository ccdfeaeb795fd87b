"""``evalkit list``: the models, datasets, GPUs, splits and specs that are available."""

import inspect
import json
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

Entries = list[dict[str, Any]]


class What(StrEnum):
    models = "models"
    datasets = "datasets"
    gpus = "gpus"
    splits = "splits"
    specs = "specs"


def command(
    what: What,
    as_json: Annotated[
        bool, typer.Option("--json", help="A list of objects, each with `name`.")
    ] = False,
) -> None:
    """Show the models, datasets, GPUs, splits or specs that there are."""
    from evalkit.cli._console import reporting, show_table

    collect, shown = _LISTS[what]
    with reporting():  # a broken plug-in gets a warning
        entries = collect()
    if as_json:
        print(json.dumps(entries, indent=1))
    else:
        show_table(shown, [[_cell(entry[key]) for key in shown] for entry in entries])


def _cell(value: Any) -> Any:
    return f"{value:g}" if isinstance(value, float) else value or ""


def _models() -> Entries:
    from evalkit.models.registry import MODELS

    return [_model(name, found) for name, found in MODELS.all().items()]


def _model(name: str, found: Any) -> dict[str, Any]:
    """Describe one model. A plug-in's need not derive from ``Model``, nor be a class."""
    from evalkit.models.base import Model, needs_of
    from evalkit.models.entry import class_of
    from evalkit.models.registry import built_in_models

    if name in built_in_models():
        found = found()  # its `needs` may depend on its parameters
    declares_needs = isinstance(getattr(found, "needs", None), str | tuple | list)
    return {
        "name": name,
        "family": str(getattr(found, "family", Model.family)),
        "fidelity": str(getattr(found, "fidelity", "")),
        "needs": list(needs_of(found)) if declares_needs else [],
        "summary": inspect.cleandoc(class_of(found).__doc__ or "").partition("\n")[0],
    }


def _datasets() -> Entries:
    from evalkit.data.datasets import DATASETS

    return [
        {
            "name": name,
            "summary": dataset.summary,
            "licence": getattr(dataset.credit, "licence", None),
            "url": getattr(dataset.credit, "url", None),
            "credit": getattr(dataset.credit, "text", None),
        }
        for name, dataset in DATASETS.all().items()
    ]


def _gpus() -> Entries:
    from evalkit.data.readers.gpu_table import load_catalogue

    return json.loads(load_catalogue().table.reset_index(names="name").to_json(orient="records"))


def _splits() -> Entries:
    from evalkit.protocols.protocol import SPLITS, as_split

    splits = {name: as_split(found, name) for name, found in SPLITS.all().items()}
    return [
        {"name": name, "counters": split.counters, "holds_out": split.holds_out}
        for name, split in splits.items()
    ]


def _specs() -> Entries:
    from evalkit.spec.loader import read_spec, shipped_specs

    return [
        {"name": name, "description": read_spec(path)[0].description}
        for name, path in shipped_specs().items()
    ]


_LISTS: dict[What, tuple[Callable[[], Entries], list[str]]] = {
    What.models: (_models, ["name", "family", "summary"]),
    What.datasets: (_datasets, ["name", "licence", "summary"]),
    What.gpus: (
        _gpus,
        ["name", "architecture", "year", "sm_count", "clock_mhz", "bandwidth_gb_s", "l2_mib"],
    ),
    What.splits: (_splits, ["name", "counters", "holds_out"]),
    What.specs: (_specs, ["name", "description"]),
}
