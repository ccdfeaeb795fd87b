"""Rows that have no time: an operator's shape, or FLOPs and bytes."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing, unknown
from evalkit._support.frames import column
from evalkit.advice.guesses import Guesses
from evalkit.advice.own_columns import holds_precisions
from evalkit.data.findings import Finding
from evalkit.data.preparing import prepare_rows
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import titles_meaning
from evalkit.data.readers.user_table import ONE_KERNEL, read_user_sheet
from evalkit.data.table import Measurements
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import precisions_of
from evalkit.hardware.precisions import PRECISIONS
from evalkit.operators.shapes import DIMENSIONS, OPERATORS, with_work, work_of
from evalkit.saved.validation import has_work, shape_of
from evalkit.spec.data import ColumnSpec, DataSpec, FrameSource, Role

# What a run would say of these rows, and that does not hold for a table of shapes.
_UNSAID = ("columns", "config", "gpu-names", "no-peak", "precision", "unknown-gpu")
_SAME_FLOPS = 0.01  # allows for a count that was rounded


def read_shapes(source: FrameSource | Path, spec: DataSpec, catalogue: Catalogue) -> Measurements:
    """Every row of a table, with the work that its shape implies, under its place in the table."""
    sheet = read_user_sheet(source, spec)
    guesses = _guessed_columns(sheet, spec)
    columns = {name: ColumnSpec(source=[title]) for name, title in guesses.items()}
    static: dict[str, Role] = dict.fromkeys(("operator", *DIMENSIONS), "static")
    stated = {"columns": spec.columns | columns, "roles": {"operator": "static"} | spec.roles}
    data = prepare_rows(
        source.frame if isinstance(source, FrameSource) else source,
        spec.model_copy(update=stated),
        catalogue=catalogue,
        roles=static,
        on=[catalogue.table.index[0]],  # any will do, since each row is then put on every target
    )
    data.findings = [found for found in data.findings if found.kind not in _UNSAID]
    data.findings += Guesses({"columns": guesses}).findings()
    data.roles |= dict.fromkeys(("operator", "flops", "bytes"), "static")

    rows = with_operators(data.frame)
    is_unnamed = (rows["kernel"] == ONE_KERNEL) & rows["operator"].notna()
    rows["kernel"] = rows["kernel"].mask(is_unnamed, rows["operator"])
    data.frame = rows.set_axis([f"{source}, {sheet.row_noun} {at}" for at in sheet.cells.index])
    return data


def _guessed_columns(sheet: Sheet, spec: DataSpec) -> dict[str, str]:
    """The title of a column of precisions, such as ``dtype``, where none is called that."""
    if "precision" in spec.columns or titles_meaning("precision", sheet.titles):
        return {}
    titles = [title for title, cells in sheet.cells.items() if holds_precisions(cells)]
    return {"precision": str(titles[0])} if titles else {}


def with_operators(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their work, and with an ``operator`` where they show it without naming it.

    They do if the kernel has the operator's name. `m`, `n` and `k` show a product if the FLOPs are
    a product's, or if the row has nothing else. A row whose own FLOPs disagree gets no operator.
    """
    shapes = shape_of(rows)
    flops = column(rows, "flops")

    name = rows["kernel"].str.lower()
    may_be_product = flops.notna() | (rows["time_s"].isna() & ~has_work(rows))
    guess = name.where(name.isin(OPERATORS), "gemm").where(name.isin(OPERATORS) | may_be_product)
    implied = work_of(shapes.assign(operator=guess))["flops"]
    agrees = implied.notna() & (flops.isna() | np.isclose(flops, implied, rtol=_SAME_FLOPS))
    operator = column(rows, "operator").astype("str").fillna(guess.where(agrees))

    work = with_work(shapes.assign(operator=operator, flops=flops, bytes=column(rows, "bytes")))
    return rows.assign(operator=operator, flops=work["flops"], bytes=work["bytes"])


def check_shapes(rows: pd.DataFrame, source: object) -> list[Finding]:
    """Refuse the first of the rows of ``read_shapes`` whose work cannot be told."""
    for place, precision in precisions_of(rows).drop_duplicates().items():
        if precision not in PRECISIONS:
            raise InputError(f"{place}: {unknown('precision', precision, PRECISIONS)}")
    idle = rows[~has_work(rows)]
    if len(idle):
        raise InputError(f"{idle.index[0]}: {_why_no_work(idle.iloc[0])}")
    if (column(rows, "precision").isna() & (rows["flops"] > 0)).any():
        wording = "{path}: rows that give no `precision` are taken to be fp32."
        return [Finding.of("precision", wording, "warning", path=source)]
    return []


def _why_no_work(row: pd.Series) -> str:
    name = row["operator"]
    if pd.isna(name) and row["kernel"].lower() in OPERATORS:
        name = row["kernel"].lower()
    if pd.isna(name):
        return (
            "has no time and no work. Give `time_s`, or `operator` with its dimensions, or `flops` "
            "and `bytes`."
        )
    if name not in OPERATORS:
        return unknown("operator", name, OPERATORS, "For another, give `flops` and `bytes`.")
    required = OPERATORS[name].required
    lacking = [f"`{dimension}`" for dimension in required if not row.get(dimension, 0) > 0]
    if lacking:
        return f"{name} needs {listing(lacking)}, above zero. Add what it lacks."
    return f"this shape of {name} does no work. Check its dimensions."
