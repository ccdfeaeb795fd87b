"""Select rows by the spec's ``where``, ``require`` and ``configs_per_kernel``."""

import zlib
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, under, unknown
from evalkit.data.findings import Finding
from evalkit.data.readers.quantities import to_number
from evalkit.data.table import as_text, config_from, label_of
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.precisions import precision_name
from evalkit.spec.schema import Condition, DataSpec

_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}  # booleans are loaded as numbers
# The column in which `rows_for_sample` marks the rows that it drew.
IN_SAMPLE = "evalkit.in_sample"


def meets_where(
    frame: pd.DataFrame, names: list[str], spec: DataSpec, catalogue: Catalogue
) -> np.ndarray:
    """Return which rows meet the ``where`` conditions on the columns ``names``. Some row must."""
    keep = np.ones(len(frame), bool)
    for name in names:
        with under("where", name):
            if name not in frame:
                raise InputError(unknown("column", name, frame.columns), ())
            keep &= _meets(frame[name], spec.where[name], spec, catalogue)
    if not keep.any():
        raise InputError("no row meets every condition of `where`. Loosen one.", ("where",))
    return keep


def selected_by_time_finding(names: list[str], keep: np.ndarray) -> Finding:
    """Return the warning that ``where`` selected rows by these timing columns."""
    return Finding.of(
        "selected-by-time",
        "Rows were selected by their measured time: `where` on {columns} left out {rows:,} of "
        "{of:,}. The scores hold only for such rows, which cannot be told before they are run.",
        "warning",
        columns=names,
        rows=(~keep).sum(),
        of=len(keep),
    )


def _meets(
    values: pd.Series, condition: Condition, spec: DataSpec, catalogue: Catalogue
) -> np.ndarray:
    """Test one condition. A missing value is in no range, and passes every ``not``."""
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
    """Return which rows have one of the values. A value that no row has is refused as a typo."""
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
    """Return how the column spells a value: ``true`` may be ``TRUE``, and fp16 ``float16``."""
    if pd.api.types.is_numeric_dtype(values):
        return [label_of(_TRUTH.get(label.lower(), to_number(label, ".")))]
    if values.name == "precision":
        return [text for text in present if precision_name(text) == precision_name(label)]
    if label in ("True", "False"):
        return [text for text in present if text.lower() == label.lower()]
    return [label]


def keep_complete(frame: pd.DataFrame, required: list[str]) -> tuple[pd.DataFrame, list[Finding]]:
    """Keep the rows that have a value in every ``required`` column, and count the others."""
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
    """Draw at most ``per_kernel`` configs of each kernel, and keep their rows on every GPU."""
    if per_kernel is None:
        return frame
    if IN_SAMPLE in frame:
        return frame[frame[IN_SAMPLE] > 0].drop(columns=IN_SAMPLE)
    configs, _ = pd.factorize(frame["config"], sort=True)
    keep = np.zeros(len(frame), bool)
    for kernel, rows in frame.groupby("kernel").indices.items():
        random = np.random.default_rng([seed, zlib.crc32(str(kernel).encode())])
        drawn = random.permutation(np.unique(configs[rows]))[:per_kernel]
        keep[rows] = np.isin(configs[rows], drawn)
    return frame[keep]


def rows_for_sample(
    rows: pd.DataFrame, sizes: list[str], per_kernel: int, seed: int
) -> pd.DataFrame:
    """Reduce a long table, before it is parsed, to the rows that loading its sample needs.

    ``sizes`` are the columns that ``config`` will be built from. The column ``IN_SAMPLE`` marks
    the rows that ``sample_configs`` would draw from the whole table. Rows that differ from one of
    those in a single size are kept too, since spikes are found among them, and so are the repeats,
    which the audit counts.
    """
    columns = ["kernel", *sizes]
    workload = rows.groupby(columns, dropna=False, sort=False).ngroup().to_numpy()
    _, first_of_each = np.unique(workload, return_index=True)
    distinct = rows[columns].iloc[first_of_each].reset_index(drop=True)
    drawn = sample_configs(distinct.assign(config=config_from(distinct, sizes)), per_kernel, seed)
    is_drawn = distinct.index.isin(drawn.index)
    is_needed = is_drawn.copy()
    for size in sizes:
        others = [name for name in columns if name != size]
        line = distinct.groupby(others, dropna=False, sort=False).ngroup().to_numpy()
        is_needed |= np.isin(line, line[is_drawn])
    is_repeat = rows[["gpu"]].assign(workload=workload).duplicated(keep=False).to_numpy()
    return rows.assign(**{IN_SAMPLE: is_drawn[workload]})[is_needed[workload] | is_repeat]
