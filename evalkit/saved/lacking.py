"""Noticing that new rows lack a column which the model depends on.

A learned model fills a gap with a typical value, and would answer with confidence. Which columns
it uses is not declared, so that is tried out on a few of its training rows.
"""

from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, listing
from evalkit._support.formatting import percent
from evalkit.data.columns import BOOKKEEPING, GPU, KEY
from evalkit.data.findings import Finding
from evalkit.models.base import predicted_times
from evalkit.saved.inputs import Inputs
from evalkit.saved.validation import blank_times, has_work, is_specified

# By how much, in percent, predictions typically move without the columns.
_WORTH_A_WARNING = 1
_TOO_WRONG = 25
_MOST_TRIED = 200


def blank_incomplete_rows(
    name: str, estimator: Any, shown: pd.DataFrame, inputs: Inputs, table: pd.DataFrame
) -> list[Finding]:
    """Remove from ``table`` the time of each row that lacks what the model depends on.

    Raises ``InputError`` if every row lacks such a column.
    """
    sample = inputs.sample[shown.columns]
    described = [
        column
        for column in shown
        if inputs.roles.get(column) == "static" and column not in (*KEY, *BOOKKEEPING)
    ]
    lacking = shown[described].isna() & _usual(sample[described].notna(), sample, shown)
    # A GPU that has its bandwidth and peak may lack the rest, such as its year.
    lacking.loc[is_specified(shown), lacking.columns.intersection(GPU)] = False
    findings = []
    incomplete = pd.Series(False, index=shown.index)
    gaps = lacking[lacking.any(axis=1)]
    for _, rows in gaps.groupby(described) if len(gaps) else ():
        columns = list(rows.columns[rows.iloc[0]])
        moved = _error_without(columns, estimator, sample, shown.loc[rows.index, "kernel"])
        message = (
            f"The rows lack {listing(columns)}, which {name} learned from. Without, its "
            f"predictions of training rows are off by about {percent(moved)}%. "
            "Add the columns, or fit without them."
        )
        incomplete[rows.index] = moved > _TOO_WRONG
        if incomplete.all():
            raise InputError(message)
        if moved > _WORTH_A_WARNING:
            findings.append(Finding("incomplete", message, "warning"))

    # A model that ignores its inputs answers for anything, so an empty row is refused outright.
    sizes = sample[described].select_dtypes("number").columns.difference(GPU)
    is_empty = ~(shown[sizes].fillna(0) != 0).any(axis=1)
    is_empty |= (shown.reindex(columns=["flops", "bytes"]) == 0).all(axis=1)
    is_empty &= _usual(has_work(sample).to_frame("work"), sample, shown)["work"] & ~has_work(shown)
    is_empty &= ~shown["config"].isin(sample["config"]) | (shown["config"] == "default")
    wording = "No time is given for {workloads}, whose work is blank or zero. Fill in the row."
    return findings + blank_times(table, incomplete | is_empty, "no-work", wording)


def _usual(flags: pd.DataFrame, sample: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Tell for each row which ``flags`` hold on most training rows of its kernel.

    A new kernel is compared with its operator's rows, or else with all.
    """
    shares = flags.groupby(sample["kernel"]).mean().reindex(rows["kernel"]).set_axis(rows.index)
    if "operator" in sample:
        of_operator = flags.groupby(sample["operator"]).mean().reindex(rows["operator"])
        shares = shares.fillna(of_operator.set_axis(rows.index))
    return shares.fillna(flags.mean()) > 0.5


def _error_without(
    columns: list[str], estimator: Any, sample: pd.DataFrame, kernels: pd.Series
) -> float:
    """Measure how far, in percent, predictions of training rows move without these columns."""
    of_same_kernels = sample[sample["kernel"].isin(kernels)]
    sample = (sample if of_same_kernels.empty else of_same_kernels).head(_MOST_TRIED)
    # Under new names, so that a model which looks up known workloads has to work them out.
    sample = sample.assign(config="new " + sample["config"])
    without = sample.assign(**{name: sample[name].mask(sample[name].notna()) for name in columns})
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = predicted_times(estimator, without) / predicted_times(estimator, sample)
            shifts = np.abs(np.log(ratios))
    except NotApplicable:
        return 0.0  # the model declines such rows by itself
    return 0.0 if np.isnan(shifts).all() else 100 * float(np.expm1(np.nanmean(shifts)))
