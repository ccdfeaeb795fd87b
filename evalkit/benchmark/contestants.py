"""The shipped tasks and contestants, and the datasets that built-in models were designed on."""

from evalkit.models.entry import ModelEntry
from evalkit.spec.loader import Origin, read_spec, shipped_specs
from evalkit.spec.schema import ModelSpec, Spec

BASELINE = "random-forest"  # skill is measured against it

_DEVELOPMENT = ("amaris2016", "autotuning", "datacenter", "moe", "neusight", "rodinia")
_DESIGNED_ON = {
    "calibrated-roofline": _DEVELOPMENT,
    "tile-wave": _DEVELOPMENT,
    "mlp": _DEVELOPMENT,
    "xgboost-residual": _DEVELOPMENT,
    "hybrid": _DEVELOPMENT,
    # These were published with the dataset.
    "bsp": ("amaris2016",),
    "neusight": ("neusight",),
}


def shipped_benchmark() -> tuple[Spec, Origin]:
    """Read the spec of the frozen tasks."""
    return read_spec(shipped_specs()["benchmark"])


def contestants() -> dict[str, ModelSpec]:
    """Return the entries of the models whose scores are stored, by name."""
    spec, _ = shipped_benchmark()
    return {str(entry.name or entry.model): entry for entry in spec.models or []}


def designed_on(entry: ModelEntry) -> set[str]:
    """Return the datasets on which an entry's built-in parts were designed, whatever its name."""
    parts = [part.spec.model for part in entry.with_bases() if part.is_built_in]
    return {dataset for part in parts for dataset in _DESIGNED_ON.get(part, ())}
