"""Make the spec for a bare data file: the usual models and splits that its data supports."""

import re
from pathlib import Path
from typing import Any

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit.advice.guesses import guess_data_spec
from evalkit.advice.support import missing_for_models, missing_for_splits
from evalkit.data.columns import WORKLOAD
from evalkit.data.load import load_measurements
from evalkit.data.profilers import is_export
from evalkit.data.readers.files import open_text
from evalkit.data.table import Measurements
from evalkit.spec.schema import DataSpec

_DATA_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".gz")
_SPEC_KEY = re.compile(r"""(?:^|[{,])\s*["']?(?:protocols?|models)["']?\s*:""", re.MULTILINE)
_SEARCHED_CHARACTERS = 2**16
_MAIN_SPLITS = ("leave-one-gpu-out", "leave-one-kernel-out")
_FALLBACK_SPLITS = ("larger-sizes", "random-rows")
_USUAL_MODELS = (
    "constant",
    "rule-of-thumb",
    "roofline",
    "calibrated-roofline",
    "linear",
    "random-forest",
    "xgboost",
    "xgboost-residual",
    "hybrid",
)
_MAX_FOLDS = 10
_MAX_ROWS = 50_000  # above this, the default spec takes a sample
_SAMPLED_CONFIGS = 300


def is_data_file(path: Path) -> bool:
    """Whether a path is a table or a profiler's export, and not a spec."""
    if not path.is_file() or path.suffix.lower() in (".yaml", ".yml"):
        return False
    if path.suffix.lower() in _DATA_SUFFIXES or is_export(path):
        return True
    with open_text(path) as text:
        return not _SPEC_KEY.search(text.read(_SEARCHED_CHARACTERS))


def default_spec(path: Path) -> dict[str, Any]:
    """Make the spec for ``evalkit run FILE``, and tell the listener what was guessed."""
    guesses = guess_data_spec([path])
    data = load_measurements(DataSpec(**guesses.keys), audited=False)
    spec = complete_spec(path.name.partition(".")[0] or "data", guesses.keys, data)
    for finding in guesses.findings():
        listener().say(finding.message)
    if "configs_per_kernel" in spec["data"]:
        listener().say(
            f"Using {_SAMPLED_CONFIGS} configs of each kernel. "
            "For all, write a spec with `evalkit init`."
        )
    return spec


def complete_spec(name: str, keys: dict[str, Any], data: Measurements) -> dict[str, Any]:
    """Complete a spec's ``data`` keys with the usual splits and models that the data supports."""
    protocols = _choose_protocols(data)
    if not protocols:
        source = keys["source"] if isinstance(keys["source"], str) else " ".join(keys["source"])
        gpu = f' --gpu "{keys["gpu"]}"' if "gpu" in keys else ""
        raise InputError(
            f"{source}: has too few measurements ({len(data.frame)}) to compare models on. Measure "
            "more kernels or GPUs. For its time on another GPU, use "
            f"`evalkit predict {source}{gpu} --on GPU`."
        )
    sample = {"configs_per_kernel": _SAMPLED_CONFIGS} if len(data.frame) > _MAX_ROWS else {}
    return {
        "name": name,
        "data": keys | sample,
        "protocols": protocols,
        "models": _choose_models(data),
    }


def _choose_protocols(data: Measurements) -> list[str | dict[str, Any]]:
    splits = _supported(missing_for_splits(data, _MAIN_SPLITS))
    splits = splits or _supported(missing_for_splits(data, _FALLBACK_SPLITS))[:1]
    has_many_kernels = data.frame["kernel"].nunique() > 2 * _MAX_FOLDS
    protocols: list[str | dict[str, Any]] = []
    for split in splits:
        if split == "leave-one-kernel-out" and has_many_kernels:
            protocols.append({"split": split, "n_folds": _MAX_FOLDS})
        else:
            protocols.append(split)
    return protocols


def _choose_models(data: Measurements) -> list[str]:
    models = _supported(missing_for_models(data, _USUAL_MODELS))
    if "roofline" in models:
        return models
    # Without the roofline's inputs, the hybrid needs the same workload on another GPU.
    useless = {"calibrated-roofline", "xgboost-residual"}
    if not data.frame.duplicated(list(WORKLOAD)).any():
        useless.add("hybrid")
    return [name for name in models if name not in useless]


def _supported(missing: dict[str, str]) -> list[str]:
    return [name for name, advice in missing.items() if not advice]
