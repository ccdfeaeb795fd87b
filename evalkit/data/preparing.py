"""Rows that need no time, made ready for a model by the steps that a run's rows go through."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError
from evalkit.data.columns import GPU, KEY, KNOWN_ROLES, SPECIFICATIONS
from evalkit.data.deriving import (
    derived_roles,
    inputs_of,
    parse_formulas,
    with_derived,
    with_implied,
)
from evalkit.data.findings import Finding
from evalkit.data.readers.absent import possible_times
from evalkit.data.readers.cells import Cells
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.sheet import Sheet
from evalkit.data.readers.titles import title_for, titles_meaning
from evalkit.data.readers.user_table import measurements_of, read_user_sheet
from evalkit.data.roles import assign_roles
from evalkit.data.settings import with_settings_in_config
from evalkit.data.sources import name_workloads
from evalkit.data.specifications import resolve_gpus, with_specifications
from evalkit.data.table import Measurements
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import DataSpec, FrameSource, Role


def prepare_rows(
    source: pd.DataFrame | Path,
    spec: DataSpec | None = None,
    *,
    catalogue: Catalogue | None = None,
    roles: dict[str, Role] | None = None,
    on: Sequence[str] = (),
) -> Measurements:
    """A table's rows as a model sees a run's. They need no time, kernel or config.

    Every row is kept, in order: nothing is selected or merged. ``time_s`` is missing where the
    rows give none.

    Parameters
    ----------
    source : DataFrame or Path
    spec : DataSpec, optional
        How the measurements were read. Its ``columns``, ``roles`` and ``derive`` apply as far as
        these rows have the columns, and its ``gpu`` only if they name none.
    catalogue : Catalogue, optional
        The GPUs that are known. By default, the built-in ones.
    roles : dict, optional
        The roles that the measurements' columns had.
    on : sequence of str
        GPUs that replace the rows' own, with their specifications. All the rows come for the
        first GPU, then all for the second.
    """
    table = FrameSource.of(source) if isinstance(source, pd.DataFrame) else source
    spec = spec or DataSpec(source=[str(table)])
    catalogue = catalogue or load_catalogue()
    formulas = parse_formulas(spec)
    trained = {name: role for name, role in (roles or {}).items() if name not in formulas}
    sheet = read_user_sheet(table, spec)
    spec = _as_far_as_it_applies(spec, sheet)
    labels = [*inputs_of(formulas), *trained]
    data = measurements_of(sheet, spec, catalogue, labels, measured=False)
    if data.frame.empty:
        raise InputError(f"{table}: has no rows. Add at least one.")
    if not on:
        sheet.refuse(data.frame["gpu"].isna(), "names no GPU. Add a column `gpu`, or give `--on`.")

    data.frame = data.frame.drop(columns=list(formulas), errors="ignore")
    data.roles |= {name: role for name, role in trained.items() if name in data.frame}
    name_workloads(data, table, spec)
    data.frame, settings = with_settings_in_config(data.frame)
    data.findings += settings
    frame = without_false_ratings(data.frame, spec)
    if on:
        frame = frame.drop(columns=list(SPECIFICATIONS), errors="ignore")
        frame = pd.concat([frame.assign(gpu=gpu) for gpu in on])
    frame = frame.reset_index(drop=True)
    frame["gpu"], resolved = resolve_gpus(frame["gpu"], catalogue, spec.gpu_names)

    data.roles = assign_roles(data.frame.columns, data.roles, spec)
    frame, gaps = with_specifications(with_implied(frame, data.roles), catalogue)
    # A formula whose inputs are not here, such as one of the time, gives a column of blanks.
    absent = [name for name in inputs_of(formulas) if name not in frame]
    known: dict[str, Role] = dict.fromkeys(absent, "static")
    known |= KNOWN_ROLES | trained | data.roles
    blanks = frame.reindex(columns=[*frame.columns, *absent])
    data.roles |= derived_roles(blanks, known, formulas, spec)
    data.frame = with_derived(frame, formulas)
    data.findings += resolved + gaps
    return finished(data)


def is_measured(source: pd.DataFrame | Path, spec: DataSpec | None = None) -> bool:
    """Whether a table has a column that is, or may be, a time. If not, it only describes work."""
    table = FrameSource.of(source) if isinstance(source, pd.DataFrame) else source
    spec = spec or DataSpec(source=[str(table)])
    if spec.wide or "time_s" in spec.columns:
        return True
    sheet = read_user_sheet(table, spec)
    titles = titles_meaning("time_s", sheet.titles) or possible_times(Cells(sheet, spec.decimal))
    return any(sheet.cells[title].notna().any() for title in titles)


def without_false_ratings(frame: pd.DataFrame, spec: DataSpec) -> pd.DataFrame:
    """Without the specifications that the spec marks as achieved, so the catalogue's serve."""
    return frame.drop(columns=[name for name in SPECIFICATIONS if spec.roles.get(name) == "timing"])


def finished(data: Measurements) -> Measurements:
    """With the key and the time first, and without the columns that are empty or have no role."""
    frame = data.frame
    findings = list(data.findings)
    ignored = [name for name in frame if name not in data.roles]
    if ignored:
        wording = "Ignored, having no role: {columns}."
        advice = "To use one, add it to `roles` in the spec."
        findings.append(Finding.of("ignored-columns", wording, advice=advice, columns=ignored))
    first = [*KEY, "time_s"]
    rest = [name for name in frame if name in data.roles and name not in first]
    kept = [*first, *(name for name in rest if name in GPU or frame[name].count())]
    roles = {name: data.roles[name] for name in kept}
    return replace(data, frame=frame[kept], roles=roles, findings=findings)


def _as_far_as_it_applies(spec: DataSpec, sheet: Sheet) -> DataSpec:
    """The spec, without what it says of columns that this table lacks, or of which rows to keep."""

    def has(title: str) -> bool:
        return title_for(title, sheet.titles) is not None

    columns = {
        name: origin for name, origin in spec.columns.items() if all(map(has, origin.source))
    }
    roles = {
        name: role
        for name, role in spec.roles.items()
        if name in columns or name in spec.derive or has(name)
    }
    update: dict[str, Any] = {
        "columns": columns,
        "roles": roles,
        "trust": [],
        "where": {},
        "require": [],
    }
    if titles_meaning("gpu", sheet.titles):
        update["gpu"] = None
        if "gpu" in columns and columns["gpu"].value is not None:
            del columns["gpu"]
    return spec.model_copy(update=update)
