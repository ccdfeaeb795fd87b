"""Checks on what any model is asked to predict, and on what it answers."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit._support.frames import column
from evalkit.advice.own_columns import looks_measured
from evalkit.data.findings import Finding
from evalkit.data.readers.dimensions import (
    SPELLINGS,
    dimensions_of,
    implied_operators,
    unread_cells,
)
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.units import squeezed
from evalkit.data.readers.user_table import measurements_of
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import precisions_of
from evalkit.hardware.roofline import least_times
from evalkit.operators.moe import active_experts
from evalkit.operators.shapes import DIMENSIONS, shapes_of, work_of
from evalkit.saved.notes import note
from evalkit.spec.data import DataSpec

TIME_COLUMNS = ["predicted_s", "low_s", "high_s"]
INSTRUCTIONS = ("warp_instructions", "thread_instructions", "issued_instructions")
REQUIRED_SPECIFICATIONS = "`sm_count`, `fp32_lanes_per_sm`, `clock_mhz` and `bandwidth_gb_s`"
DOES_NOT_FIT = "does-not-fit"

_WORK_COUNTS = ("flops", "bytes", "counted_flops", "counted_bytes", *INSTRUCTIONS)
_BYTES_PER_GIB = 2**30
_ROW_NUMBER = re.compile(r"(row|case|test)?(id|index|idx|no|nr)?|(unnamed|column)\d*")
# Their backward pass does not keep the forward pass's result, so only its operands are certain.
_WITH_WEIGHTS = ("gemm", "convolution", "moe")


def resolve_gpu(name: str, own: Iterable[str], catalogue: Catalogue, option: str) -> str:
    """Find the GPU that ``name`` means, among ``own`` and then in the catalogue.

    ``option`` says where the user gave the name, for the error message.
    """
    by_folded_name = {gpu.casefold(): gpu for gpu in own}
    if name.casefold() in by_folded_name:
        return by_folded_name[name.casefold()]
    candidates = catalogue.candidates(name)
    if len(candidates) > 1:
        raise InputError(
            f'{option}: the GPU "{name}" is ambiguous: it could be {listing(candidates)}. '
            "Use the full name."
        )
    if not candidates:
        known = [*catalogue.table.index, *by_folded_name.values()]
        hint = (
            f"`evalkit list gpus` shows them all. For another, give its {REQUIRED_SPECIFICATIONS} "
            "in a table after `--gpus`."
        )
        raise InputError(f"{option}: {unknown('GPU', name, known, hint)}")
    return candidates[0]


def is_specified(rows: pd.DataFrame) -> pd.Series:
    """Tell whether each row's GPU has a known bandwidth and arithmetic peak."""
    has_peak = rows[["peak_fp32_flops", "peak_flops"]].notna().any(axis=1)
    return has_peak & rows["bandwidth_bytes_s"].notna()


def has_work(rows: pd.DataFrame) -> pd.Series:
    """Tell whether each row has FLOPs, bytes or instructions above zero."""
    return (rows.reindex(columns=list(_WORK_COUNTS)) > 0).any(axis=1)


def shape_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Select each row's precision and dimensions. A text or negative dimension is left out."""
    numeric = [name for name in DIMENSIONS if pd.api.types.is_numeric_dtype(column(rows, name))]
    dimensions = rows.reindex(columns=numeric)
    return dimensions.where(dimensions >= 0).assign(precision=precisions_of(rows))


def refuse_unread_columns(
    sheet: Sheet,
    spec: DataSpec,
    catalogue: Catalogue,
    with_role: Collection[str] = (),
    with_guessed_role: Collection[str] = (),
) -> None:
    """Refuse a column of numbers that stands beside an operator's shape and has no role.

    It is probably a dimension under an unknown title, and ignoring it would give a wrong time. A
    guessed role is enough on a row that has a measured time. A row with its own `flops` is exempt.
    """
    rows = measurements_of(sheet, spec, catalogue, ["operator"], measured=False).frame
    operators = implied_operators(rows)
    is_timed = rows["time_s"].notna()
    is_shape = work_of(shape_of(rows).assign(operator=operators))["flops"].notna()
    # A measured row with only `m`, `n` and `k` is not taken for a matrix product.
    is_named = column(rows, "operator").notna() | (rows["kernel"].str.lower() == operators)
    is_shape &= column(rows, "flops").isna() & (is_named | ~is_timed)
    if not is_shape.any():
        return
    stated = {*with_role, *spec.roles, *spec.columns, *spec.where} - {*with_guessed_role}
    stated |= {title for origin in spec.columns.values() for title in origin.source}
    for title, is_unread in unread_cells(rows).items():
        wrong = is_unread & is_shape & _may_be_dimension(rows[title], is_timed.any())
        if title in with_guessed_role and title not in DIMENSIONS:
            wrong &= ~is_timed
        if title not in stated and wrong.any():
            line = wrong.idxmax()
            operator = operators[line]
            names = listing((f"`{name}`" for name in dimensions_of(operator)), len(DIMENSIONS))
            raise InputError(
                f'{sheet.place(line)}: "{title}" gives no dimension of this {operator}, or '
                "contradicts one, so the time would ignore it. Rename it, remove it, or give it a "
                f"role in a spec's `data`. The dimensions are numbers: {names}."
            )


def _may_be_dimension(values: pd.Series, beside_times: bool) -> pd.Series | bool:
    """Tell which of a column's values could change a shape's work."""
    title = str(values.name)
    is_spelling = squeezed(title) in map(squeezed, SPELLINGS)
    if not pd.api.types.is_numeric_dtype(values):
        return is_spelling
    if is_spelling:
        return values > 1  # a table of several operators often fills the gaps with 0 or 1
    if _ROW_NUMBER.fullmatch(squeezed(title)):
        return False
    has_fractions = (values % 1 > 0).any()
    return not beside_times or not (has_fractions or looks_measured(title))


def memory_needed_gib(rows: pd.DataFrame) -> pd.Series:
    """Compute the least memory that each row's operands and results take, from its shape.

    It is missing for a row with no operator: bare `bytes` are traffic, and may be far more than
    the data that the kernel holds.
    """
    shapes = shape_of(rows).assign(operator=column(rows, "operator"), quantize_passes=0.0)
    shapes["backward"] = column(shapes, "backward").mask(shapes["operator"].isin(_WITH_WEIGHTS), 0)
    needed = work_of(shapes)["bytes"]
    needed = needed.clip(upper=column(rows, "bytes"))  # fewer where an operand is broadcast

    moe = shapes_of(shapes, "moe")
    expert_bytes = 2 * moe["intermediate_size"] * moe["hidden_size"] * moe["element_bytes"]
    idle_experts = (moe["num_experts"] - active_experts(moe)) * expert_bytes
    return (needed + idle_experts.reindex(rows.index, fill_value=0)) / _BYTES_PER_GIB


def blank_what_does_not_fit(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Remove the predicted time of each row whose data exceeds its GPU's memory."""
    memory = catalogue.lookup(rows["gpu"])("memory_gib")
    source_memory = catalogue.lookup(column(rows, "source_gpu"))("memory_gib")
    has_run_in_as_little = source_memory <= memory
    needed = memory_needed_gib(rows)
    too_large = (needed > memory) & ~has_run_in_as_little

    findings = []
    for gpu in rows.loc[too_large, "gpu"].unique():
        on_gpu = too_large & (rows["gpu"] == gpu)
        findings += blank_times(
            rows,
            on_gpu,
            DOES_NOT_FIT,
            "{gpu} has {memory:,.3g} GiB of memory, which is too little for {workloads}: up to "
            "{needed:,.1f} GiB is needed. No time is given.",
            gpu=gpu,
            memory=memory[on_gpu].iloc[0],
            needed=needed[on_gpu].max(),
        )
    moves_more = column(rows, "bytes") / _BYTES_PER_GIB > memory
    may_not_fit = moves_more & needed.isna() & ~has_run_in_as_little & rows["predicted_s"].notna()
    return findings + note(
        rows,
        may_not_fit,
        "reused-data",
        "The `bytes` of {workloads} exceed the memory of {gpus}. The time holds only if the kernel "
        "reads the same data several times.",
        gpus=list(rows.loc[may_not_fit, "gpu"].unique()),
    )


def blank_impossible_times(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Remove each predicted time that is shorter than the GPU's peaks allow."""
    # Bytes that were counted on another GPU may stay in this one's larger cache.
    traffic = column(rows, "bytes").fillna(column(rows, "counted_bytes"))
    least = least_times(rows.assign(bytes=traffic, counted_bytes=np.nan), catalogue)
    if "precision" not in rows or rows["precision"].isna().any():
        # With no precision, only the bandwidth is certain: the work may run on tensor cores.
        least["compute"] = least["compute"].where(column(rows, "precision").notna())
    return blank_times(
        rows,
        least.max(axis=1) > rows["predicted_s"],
        "impossible",
        "For {workloads}, the model's time is shorter than the GPU's peaks allow. No time is "
        "given. Fit it on rows like these, or use a model that extrapolates, such as `hybrid`.",
    )


def blank_times(
    rows: pd.DataFrame, chosen: pd.Series, kind: str, wording: str, **fields: object
) -> list[Finding]:
    """Remove the chosen rows' times, put ``kind`` in their `assumed`, and word a warning."""
    rows.loc[chosen, rows.columns.intersection(TIME_COLUMNS)] = np.nan
    return note(rows, chosen, kind, wording, "warning", **fields)
