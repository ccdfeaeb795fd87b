"""Checks on the rows that a model is asked about, and on the times that it gives.

A ``refuse_`` function raises ``InputError`` for a mistake in the request. A ``blank_`` function
removes the time of each row that must not have one, and returns the warnings.
"""

import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, listing, unknown
from evalkit._support.formatting import percent
from evalkit._support.frames import column
from evalkit.advice.roles import looks_measured
from evalkit.data.checks.outliers import impossible_rows
from evalkit.data.columns import BOOKKEEPING, GPU, KEY
from evalkit.data.findings import Finding
from evalkit.data.load import applicable_spec
from evalkit.data.readers.dimensions import (
    SPELLINGS,
    dimensions_of,
    implied_operators,
    unread_cells,
)
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import title_key
from evalkit.data.sources import read_table
from evalkit.engine.fit import CheckedModel
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import precisions_of
from evalkit.hardware.precisions import PRECISIONS
from evalkit.operators.shapes import DIMENSIONS, work_of
from evalkit.prediction.assumptions import blank_times, flag_rows
from evalkit.prediction.inputs import ModelInputs
from evalkit.prediction.work import BYTES_PER_GIB, has_work, memory_needed_gib, shape_of
from evalkit.spec.schema import DataSpec

REQUIRED_SPECIFICATIONS = "`sm_count`, `fp32_lanes_per_sm`, `clock_mhz` and `bandwidth_gb_s`"

_ROW_NUMBER_TITLE = re.compile(r"(row|case|test)?(id|index|idx|no|nr)?|(unnamed|column)\d*")
# How far, in percent, predictions of training rows may move when columns are removed.
_SHIFT_FOR_A_WARNING = 1
_SHIFT_FOR_NO_TIME = 25
_MAX_ROWS_TRIED = 200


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


def refuse_unknown_precisions(rows: pd.DataFrame, sheet: Sheet, known: Iterable[str] = ()) -> None:
    """Refuse a precision that is neither evalkit's nor in ``known``. The index has line numbers."""
    accepted = {*PRECISIONS, *known}
    for line, precision in precisions_of(rows).drop_duplicates().items():
        if precision not in accepted:
            raise InputError(f"{sheet.place(line)}: {unknown('precision', precision, PRECISIONS)}")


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
    spec = applicable_spec(spec, sheet)
    data = read_table(sheet, spec, catalogue, ["operator"], measured=False)
    rows = data.frame
    operators = implied_operators(rows)
    is_timed = rows["time_s"].notna()
    is_shape = work_of(shape_of(rows).assign(operator=operators))["flops"].notna()
    # A measured row with only `m`, `n` and `k` is not taken for a matrix product.
    is_named = column(rows, "operator").notna() | (rows["kernel"].str.lower() == operators)
    is_shape &= column(rows, "flops").isna() & (is_named | ~is_timed)
    if not is_shape.any():
        return
    stated = {*with_role, *data.roles, *spec.roles, *spec.columns, *spec.where} - {
        *with_guessed_role
    }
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
    is_spelling = title_key(title) in map(title_key, SPELLINGS)
    if not pd.api.types.is_numeric_dtype(values):
        return is_spelling
    if is_spelling:
        return values > 1  # a table of several operators often fills the gaps with 0 or 1
    if _ROW_NUMBER_TITLE.fullmatch(title_key(title)):
        return False
    has_fractions = (values % 1 > 0).any()
    return not beside_times or not (has_fractions or looks_measured(title))


def blank_incomplete_rows(
    rows: pd.DataFrame, features: pd.DataFrame, name: str, model: CheckedModel, inputs: ModelInputs
) -> list[Finding]:
    """Remove the time of each row that has no work, or lacks a column that the model depends on.

    A learned model fills a gap with a typical value, and still answers. Models do not declare the
    columns that they use, so that is measured on a sample of the training rows. If every row lacks
    such a column, this raises ``InputError``.
    """
    sample = inputs.sample[features.columns]
    static = [title for title in features if inputs.roles.get(title) == "static"]
    static = [title for title in static if title not in (*KEY, *BOOKKEEPING)]
    missing = features[static].isna() & _is_usual(sample[static].notna(), sample, features)
    # A GPU that has its bandwidth and peak may lack the rest, such as its year.
    missing.loc[is_specified(features), missing.columns.intersection(GPU)] = False
    missing = missing[missing.any(axis=1)]

    findings = []
    is_incomplete = pd.Series(False, index=features.index)
    for _, alike in missing.groupby(static) if len(missing) else ():
        columns = list(alike.columns[alike.iloc[0]])
        shift = _shift_without(columns, model, sample, features.loc[alike.index, "kernel"])
        message = (
            f"The rows lack {listing(columns)}, which {name} learned from. Without them, its "
            f"predictions of training rows move by about {percent(shift)}%. Add the columns, or "
            "fit the model without them."
        )
        is_incomplete[alike.index] = shift > _SHIFT_FOR_NO_TIME
        if is_incomplete.all():
            raise InputError(message)
        if shift > _SHIFT_FOR_A_WARNING:
            findings.append(Finding("incomplete", message, "warning"))

    is_incomplete |= _is_empty(features[[*KEY, *static]], sample) & ~has_work(features)
    wording = (
        "No time is given for {workloads}: the columns that the model learned from are blank or "
        "zero. Fill them in, or fit it on rows like these."
    )
    return findings + blank_times(rows, is_incomplete, "no-work", wording)


def _is_empty(rows: pd.DataFrame, sample: pd.DataFrame) -> pd.Series:
    """Tell which rows have only blank or zero sizes, though their kernel's training rows had work.

    A row whose `config` names a training workload is not empty: a model may look it up.
    """
    sizes = rows.select_dtypes("number").drop(columns=list(GPU), errors="ignore")
    is_empty = (sizes.fillna(0) == 0).all(axis=1)
    is_empty |= (rows.reindex(columns=["flops", "bytes"]) == 0).all(axis=1)
    had_work = _is_usual(has_work(sample).to_frame("work"), sample, rows)["work"]
    is_known = rows["config"].isin(sample["config"]) & (rows["config"] != "default")
    return is_empty & had_work & ~is_known


def _is_usual(flags: pd.DataFrame, sample: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Tell for each row which of the sample's ``flags`` hold on most training rows of its kernel.

    A new kernel is compared with its operator's training rows, or else with all of them.
    """
    shares = flags.groupby(sample["kernel"]).mean().reindex(rows["kernel"]).set_axis(rows.index)
    if "operator" in rows:
        of_operator = flags.groupby(sample["operator"]).mean().reindex(rows["operator"])
        shares = shares.fillna(of_operator.set_axis(rows.index))
    return shares.fillna(flags.mean()) > 0.5


def _shift_without(
    columns: list[str], model: CheckedModel, sample: pd.DataFrame, kernels: pd.Series
) -> float:
    """Measure how far, in percent, predictions of training rows move without these columns."""
    of_same_kernels = sample[sample["kernel"].isin(kernels)]
    sample = (sample if of_same_kernels.empty else of_same_kernels).head(_MAX_ROWS_TRIED)
    # New configs keep a model from looking up the workloads' measured times.
    sample = sample.assign(config="new " + sample["config"])
    without = sample.assign(**{name: sample[name].mask(sample[name].notna()) for name in columns})
    try:
        shifts = np.abs(np.log(model.times(without) / model.times(sample)))
    except NotApplicable:
        return 0.0  # the model declines such rows by itself
    return 0.0 if np.isnan(shifts).all() else 100 * float(np.expm1(np.nanmean(shifts)))


def blank_what_does_not_fit(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Remove the predicted time of each row whose data exceeds its GPU's memory."""
    memory = _memory_limit_gib(rows, catalogue)
    needed = memory_needed_gib(rows)
    too_large = needed > memory

    findings = []
    for gpu in rows.loc[too_large, "gpu"].unique():
        on_gpu = too_large & (rows["gpu"] == gpu)
        findings += blank_times(
            rows,
            on_gpu,
            "does-not-fit",
            "{gpu} has {memory:,.3g} GiB of memory, which is too little for {workloads}: up to "
            "{needed:,.1f} GiB is needed. No time is given.",
            gpu=gpu,
            memory=memory[on_gpu].iloc[0],
            needed=needed[on_gpu].max(),
        )
    return findings


def flag_reused_data(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Flag each predicted row that has no shape, and moves more bytes than its GPU's memory."""
    moves_more = column(rows, "bytes") / BYTES_PER_GIB > _memory_limit_gib(rows, catalogue)
    may_not_fit = moves_more & column(rows, "operator").isna() & rows["predicted_s"].notna()
    return flag_rows(
        rows,
        may_not_fit,
        "reused-data",
        "The `bytes` of {workloads} exceed the memory of {gpus}. The time holds only if the kernel "
        "reads the same data several times.",
        gpus=list(rows.loc[may_not_fit, "gpu"].unique()),
    )


def _memory_limit_gib(rows: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Give each row's GPU memory, or NaN if the row was measured on a GPU that has no more."""
    memory = catalogue.lookup(rows["gpu"])("memory_gib")
    source_memory = catalogue.lookup(column(rows, "source_gpu"))("memory_gib")
    return memory.mask(source_memory <= memory)


def blank_impossible_times(rows: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Remove each predicted time that is shorter than the GPU's peaks allow."""
    # Bytes that were counted on another GPU may stay in this one's larger cache.
    traffic = column(rows, "bytes").fillna(column(rows, "counted_bytes"))
    as_measured = rows.assign(time_s=rows["predicted_s"], bytes=traffic, counted_bytes=np.nan)
    return blank_times(
        rows,
        impossible_rows(as_measured, catalogue),
        "impossible",
        "For {workloads}, the model's time is shorter than the GPU's peaks allow. No time is "
        "given. Fit it on rows like these, or use a model that extrapolates, such as `hybrid`.",
    )
