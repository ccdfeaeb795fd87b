"""Choosing rows: ``where``, ``require`` and ``configs_per_kernel``."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, under, unknown
from evalkit.data.findings import Finding
from evalkit.data.readers.numbers import to_number
from evalkit.data.table import as_text, label_of
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.precisions import precision_name
from evalkit.spec.data import Condition, DataSpec

_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}  # booleans are loaded as numbers


def meets_where(
    frame: pd.DataFrame, names: list[str], spec: DataSpec, catalogue: Catalogue
) -> np.ndarray:
    """Which rows meet the conditions of ``where`` on these columns. Some row must."""
    keep = np.ones(len(frame), bool)
    for name in names:
        with under("where", name):
            if name not in frame:
                raise InputError(unknown("column", name, frame.columns), ())
            keep &= _meets(frame[name], spec.where[name], spec, catalogue)
    if not keep.any():
        raise InputError("no row meets every condition of `where`. Loosen one.", ("where",))
    return keep


def _meets(
    values: pd.Series, condition: Condition, spec: DataSpec, catalogue: Catalogue
) -> np.ndarray:
    """A range includes its ends. A missing value is in no range, and passes every ``not``."""
    if isinstance(condition, list):
        return _among(values, condition, spec, catalogue)
    keep = np.ones(len(values), bool)
    if "not" in condition:
        keep &= ~_among(values, condition["not"], spec, catalogue)
    if "min" in condition or "max" in condition:
        if not pd.api.types.is_numeric_dtype(values):
            raise InputError(f"`{values.name}` is text, so it has no range. List its values.", ())
        bounds = condition.get("min", -np.inf), condition.get("max", np.inf)
        keep &= values.between(*bounds).to_numpy()
    return keep


def _among(
    values: pd.Series, wanted: list[Any], spec: DataSpec, catalogue: Catalogue
) -> np.ndarray:
    """Which rows have one of these values. One that no row has is taken for a slip, and refused."""
    texts = as_text(values)
    present = set(texts.dropna().unique())
    labels = []
    for label in map(label_of, wanted):
        if values.name == "gpu":
            meant = spec.gpu_names.get(label, label)
            spellings = [meant if meant in present else catalogue.resolve(meant) or meant]
        else:
            spellings = _spellings(values, label, present)
        if present.isdisjoint(spellings):
            raise InputError(unknown(f"value of `{values.name}`,", label, sorted(present)), ())
        labels += spellings
    return texts.isin(labels).to_numpy()


def _spellings(values: pd.Series, label: str, present: set[str]) -> list[str]:
    """The column's own spellings of a value: true is a file's TRUE, and fp16 is its float16."""
    if pd.api.types.is_numeric_dtype(values):
        return [label_of(_TRUTH.get(label.lower(), to_number(label, ".")))]
    if values.name == "precision":
        return [text for text in present if precision_name(text) == precision_name(label)]
    if label in ("True", "False"):
        return [text for text in present if text.lower() == label.lower()]
    return [label]


def keep_complete(frame: pd.DataFrame, required: list[str]) -> tuple[pd.DataFrame, list[Finding]]:
    """The rows that have every ``required`` column."""
    for name in required:
        if name not in frame:
            raise InputError(unknown("column", name, frame.columns), ("require",))
    complete = frame[required].notna().all(axis=1)
    if complete.all():
        return frame, []
    if not complete.any():
        raise InputError(f"no row has all of {listing(required)}. Require fewer.", ("require",))
    finding = Finding.of(
        "require",
        "`require` left out {rows:,} of {of:,} rows, which lack {columns:4}.",
        rows=(~complete).sum(),
        of=len(frame),
        columns=required,
    )
    return frame[complete], [finding]


def sample_configs(frame: pd.DataFrame, per_kernel: int | None, seed: int) -> pd.DataFrame:
    """At most so many configs of each kernel, each with its rows on every GPU that ran it."""
    if per_kernel is None:
        return frame
    configs, _ = pd.factorize(frame["config"], sort=True)
    keep = np.zeros(len(frame), bool)
    for kernel, rows in frame.groupby("kernel").indices.items():
        random = np.random.default_rng([seed, zlib.crc32(str(kernel).encode())])
        drawn = random.permutation(np.unique(configs[rows]))[:per_kernel]
        keep[rows] = np.isin(configs[rows], drawn)
    return frame[keep]
