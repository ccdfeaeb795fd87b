"""Check which splits and models a table supports, and say what to collect for the others."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.frames import column
from evalkit.data.columns import BOOKKEEPING, GPU, KEY, KNOWN_ROLES, SETTINGS, STAND_INS
from evalkit.data.selection import sample_configs
from evalkit.data.table import Measurements, workload_numbers
from evalkit.engine.fit import fit_and_predict
from evalkit.models.base import Model
from evalkit.models.entry import ModelEntry
from evalkit.models.registry import built_in_models, find_class
from evalkit.models.source_gpu import FromMeasured
from evalkit.protocols.folds import make_folds
from evalkit.protocols.splits import built_in_splits, get_split
from evalkit.protocols.views import FoldView, make_view
from evalkit.spec.schema import ModelSpec, ProtocolSpec

_TRIED_CONFIGS = 8
_TRIED_SPLITS = ("leave-one-gpu-out", "leave-one-kernel-out", "random-rows")
_NEEDS_OF_SPLIT = {
    "leave-one-gpu-out": "measure a second GPU",
    "from-one-gpu": "measure a second GPU",
    "leave-one-kernel-out": "measure a second kernel",
    "leave-one-architecture-out": "measure GPUs of two known architectures",
    "next-generation": "measure GPUs of two known architectures, from different years",
    "leave-both-out": "measure two kernels on each of two GPUs",
    "missing-cells": "measure several kernels on each of several GPUs",
    "larger-sizes": "measure a kernel at several sizes, with `problem_size`, `bytes` or `flops`",
    "top-of-range": "measure at several clocks or power limits",
    "leave-one-group-out": "add a static column that has two or more values",
}


def missing_for_splits(data: Measurements, names: Sequence[str] | None = None) -> dict[str, str]:
    """Say, for each built-in split, what to measure before it has a fold. "" means nothing."""
    rows = data.frame[data.having("static")]
    return {
        name: "" if _has_fold(rows, name) else _NEEDS_OF_SPLIT.get(name, "measure more workloads")
        for name in names or built_in_splits()
    }


def missing_for_models(data: Measurements, names: Sequence[str] | None = None) -> dict[str, str]:
    """Say, for each built-in model, what to collect before it can run. "" means nothing.

    This checks the columns that a model declares. An analytical model is also tried on a few rows.
    """
    shares_workloads = bool((np.diff(workload_numbers(data.frame)) == 0).any())
    views = _trial_views(data)
    missing = {}
    for name in names or sorted(built_in_models()):
        model = find_class(name, Path())
        if not issubclass(model, Model) or model.family == "external":
            continue
        needs = _missing_columns(data.frame, model)
        needs_other_gpu = issubclass(model, FromMeasured) or model.family == "collaborative"
        if needs_other_gpu and not shares_workloads:
            needs.append("the same workloads on a second GPU")
        if needs:
            missing[name] = f"collect {'; '.join(needs)}"
        else:
            missing[name] = _why_declined(name, views) if model.family == "analytical" else ""
    return missing


def _has_fold(rows: pd.DataFrame, name: str) -> bool:
    split = get_split(name)
    protocol = ProtocolSpec(split=name)
    if "group" in split.keys:
        own = rows.columns.difference([*KEY, *GPU, *BOOKKEEPING], sort=False)
        if name == "top-of-range":
            own = pd.Index([one for one in SETTINGS if _varies_on_a_gpu(rows, one)])
        groups = (one for one in own if rows[one].notna().all() and rows[one].nunique() > 1)
        group = next(groups, None)
        if group is None:
            return False
        protocol = ProtocolSpec(split=name, group=group, n_folds=2)
    with suppress(InputError):
        for cut in split.cuts(rows, protocol, np.random.default_rng(0)):
            train = ~cut.held_out if cut.train is None else cut.train
            if cut.held_out.any() and train.any():
                return True
    return False


def _varies_on_a_gpu(rows: pd.DataFrame, name: str) -> bool:
    return bool(column(rows, name).groupby(rows["gpu"]).nunique().max() > 1)


def _missing_columns(frame: pd.DataFrame, model: type[Model]) -> list[str]:
    """Word the columns that a model needs and the table lacks, grouped by how to collect them."""
    # A model whose `needs` is a property declares nothing until it is built.
    declared = model.needs if isinstance(model.needs, tuple | list) else ()
    present = {
        name: column(frame, name).notna() | column(frame, STAND_INS.get(name, name)).notna()
        for name in declared
        if name in KNOWN_ROLES
    }
    absent = [name for name, rows in present.items() if not rows.any()]
    if present and not absent and not pd.DataFrame(present).all(axis=1).any():
        return [f"rows that have all of {listing(present)}"]
    by_wording: dict[str, list[str]] = {}
    for name in absent:
        by_wording.setdefault(_how_to_collect(name), []).append(name)
    return [wording.format(listing(names, 4)) for wording, names in by_wording.items()]


def _how_to_collect(name: str) -> str:
    if name in STAND_INS:
        return "{} (from a formula, or a profiler's counters)"
    if name in GPU:
        return "the GPU's {} (name a known GPU, or describe it in `gpus`)"
    return "the counters {}" if KNOWN_ROLES[name] == "counter" else "the columns {}"


def _trial_views(data: Measurements) -> list[FoldView]:
    """Make the folds of a small sample, under the first split that the data supports."""
    frame = sample_configs(data.frame, _TRIED_CONFIGS, 0).reset_index(drop=True)
    for split in _TRIED_SPLITS:
        protocol = ProtocolSpec(split=split, counters="own", n_folds=2)
        with suppress(InputError):
            folds = make_folds(frame, data.roles, protocol, 0)
            return [make_view(frame, data.roles, protocol, fold, 0) for fold in folds]
    return []


def _why_declined(name: str, views: list[FoldView]) -> str:
    """Return the model's reason if it declines every one of these folds, and otherwise ""."""
    reason = ""
    for view in views:
        outcome = fit_and_predict(ModelEntry(name, ModelSpec(model=name)), view)
        if outcome.status != "not-applicable":
            return ""
        reason = outcome.reason
    return reason
