"""A protocol with its defaults filled in, and the sentence that says what its models knew."""

from evalkit.errors import InputError
from evalkit.protocols.splits import get_split
from evalkit.spec.schema import ProtocolSpec

_SPLIT_KEYS = ("n_folds", "repeats", "group", "known_share")
_COUNTERS = {
    "own": "the profiler counters of the run being predicted",
    "reference": "the same workload's profiler counters from another GPU",
    "none": "no profiler counters of the run being predicted",
}


def resolve_protocol(protocol: ProtocolSpec) -> ProtocolSpec:
    """The protocol with its name and ``counters`` set. A key that its split would ignore is refused."""
    split = get_split(protocol.split)
    for key in _SPLIT_KEYS:
        if getattr(protocol, key) is not None and key not in split.keys:
            raise InputError(f"`{key}` means nothing to {protocol.split}. Remove it.", (key,))
    filled = {"name": protocol.name or protocol.split, "counters": protocol.counters or split.counters}
    return protocol.model_copy(update=filled)


def what_models_knew(protocol: ProtocolSpec, has_counters: bool) -> str:
    """One plain sentence, for every table and caption."""
    unseen = get_split(protocol.split).unseen.format(group=protocol.group)
    if protocol.known_share:
        unseen += f" ({protocol.known_share:.0%} of pairs known)"
    counters = _COUNTERS[protocol.counters or "none"] if has_counters else "no profiler counters"
    k = protocol.calibration
    runs = f"{k} timed run{'s' * (k > 1)} of each held-out kernel and GPU pair" if k else "no calibration run"
    return f"Each model predicted {unseen}, knowing the static columns, {counters}, and {runs}."
