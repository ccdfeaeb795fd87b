"""Prepare the rows that models see, from a spec's measurements or from a table to predict.

``load_measurements`` and ``prepare_rows`` give a row its columns by the same steps, so a fitted
model sees a new row as it saw the training rows. Only measurements are selected, merged and
audited.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit.data.checks.audit import audit
from evalkit.data.checks.leakage import check_leakage
from evalkit.data.checks.outliers import drop_impossible_repeats, drop_outliers, kept_spike_findings
from evalkit.data.columns import (
    GPU,
    KEY,
    KNOWN_ROLES,
    OUTCOMES,
    SPECIFICATIONS,
    TARGET,
    Target,
    assign_roles,
)
from evalkit.data.conditions import hide_chosen_clocks, with_rated_memory_clocks
from evalkit.data.datasets import dataset_names
from evalkit.data.derived import (
    derived_findings,
    derived_roles,
    inputs_of,
    parse_formulas,
    with_derived,
    with_implied,
)
from evalkit.data.findings import Finding
from evalkit.data.outcomes import (
    keep_rows_with_target,
    refuse_absent_target,
    with_outcomes,
    with_target_role,
)
from evalkit.data.readers.columns import has_times
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.sheet import Sheet, Source
from evalkit.data.readers.titles import find_title, titles_for
from evalkit.data.readers.user_table import read_user_sheet
from evalkit.data.repeats import merge_repeats, unequal_repeats, with_settings_in_config
from evalkit.data.selection import (
    keep_complete,
    meets_where,
    sample_configs,
    selected_by_time_finding,
)
from evalkit.data.sources import add_missing_config, read_sources, read_table
from evalkit.data.specifications import resolve_gpus, with_specifications
from evalkit.data.table import Measurements, in_key_order
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.schema import DataSpec, FrameSource, Role


def load_measurements(
    spec: DataSpec,
    folder: Path = Path(),
    *,
    labels: Sequence[str] = (),
    audited: bool = True,
    target: Target = TARGET,
) -> Measurements:
    """Load the measurements that a spec's ``data`` section describes.

    Parameters
    ----------
    spec : DataSpec
    folder : Path
        Where the spec's relative paths start.
    labels : sequence of str
        Columns to keep as static even if they have no role, such as a split's ``group``.
    audited : bool, default True
        Whether to run the leak guard and the audit. ``drop`` applies either way.
    target : Target, default the time
        What models will predict. Rows without it are left out, and its role is ``timing``.
    """
    spec = with_target_role(spec, target)
    formulas = parse_formulas(spec)
    catalogue = load_catalogue(folder / spec.gpus if spec.gpus else None)
    data = read_sources(spec, folder, catalogue, [*labels, *inputs_of(formulas)], target)
    if not target.is_time:
        data.frame = with_outcomes(data.frame, [name for name in OUTCOMES if name not in formulas])
        if target.column not in (*OUTCOMES, *formulas):
            refuse_absent_target(data.frame, target)
    hide_chosen_clocks(data, spec.trust)
    catalogue, rated = with_rated_memory_clocks(catalogue, data.frame)
    data.catalogue = catalogue
    data.findings += rated
    is_public = all(source in dataset_names() for source in spec.source)
    # GPU specifications are joined as late as the spec allows, when there are fewest rows.
    needs_gpus = not set(GPU).isdisjoint([*spec.where, *spec.require, *inputs_of(formulas)])
    _add_columns(data, spec, catalogue if needs_gpus else None, labels)
    if not target.is_time:
        keep_rows_with_target(data)
    _select_rows(data, spec, catalogue, has_repeats=not is_public)

    # A spike shows only beside all its neighbours, and a small sample would hide a leak. The
    # public datasets are too long to test for leaks in full at each load.
    unsampled = data.frame.reset_index(drop=True)
    data.frame = sample_configs(unsampled, spec.configs_per_kernel, spec.sample_seed)
    if audited:
        data.findings += check_leakage(
            data.frame if is_public else unsampled, data.roles, spec, target
        )
    data.frame, gaps = with_specifications(data.frame, catalogue)
    drop_outliers(data, unsampled, spec.drop, catalogue)
    data.findings += gaps + derived_findings(data.frame, formulas, data.roles)
    if audited and "spikes" not in spec.drop:
        data.findings += kept_spike_findings(data, unsampled)
    del unsampled

    _keep_columns_with_roles(data)
    if audited:
        data.findings += audit(data, catalogue)
    return data


def prepare_rows(
    source: pd.DataFrame | Source | Sheet,
    spec: DataSpec | None = None,
    *,
    catalogue: Catalogue | None = None,
    roles: dict[str, Role] | None = None,
    on: Sequence[str] = (),
    needs_gpu: bool = True,
) -> Measurements:
    """Prepare a table's rows for prediction. They need no time, kernel or config.

    Every row is kept, in order: nothing is selected, merged or dropped. ``time_s`` is missing
    where the rows give none.

    Parameters
    ----------
    source : DataFrame, Path, FrameSource or Sheet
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
    needs_gpu : bool, default True
        Whether to refuse a row that names no GPU. Otherwise its specifications are missing.
    """
    sheet, spec = _open(source, spec)
    spec = applicable_spec(spec, sheet)
    catalogue = catalogue or load_catalogue()
    formulas = parse_formulas(spec)
    trained = {name: role for name, role in (roles or {}).items() if name not in formulas}
    data = read_table(sheet, spec, catalogue, [*inputs_of(formulas), *trained], measured=False)
    if needs_gpu and not on:
        sheet.refuse(data.frame["gpu"].isna(), "names no GPU. Add a column `gpu`, or give `--on`.")

    data.frame = data.frame.drop(columns=list(formulas), errors="ignore")
    data.roles |= {name: role for name, role in trained.items() if name in data.frame}
    add_missing_config(data, sheet.path, spec)
    frame, settings = with_settings_in_config(data.frame)
    if on:
        frame = frame.drop(columns=list(SPECIFICATIONS), errors="ignore")
        frame = pd.concat([frame.assign(gpu=gpu) for gpu in on])
    data.frame = frame.reset_index(drop=True)
    data.frame["gpu"], resolved = resolve_gpus(data.frame["gpu"], catalogue, spec.gpu_names)

    # A formula whose inputs these rows lack, such as a counter, gives a column of blanks.
    optional = {name: (KNOWN_ROLES | trained).get(name, "static") for name in inputs_of(formulas)}
    gaps = _add_columns(data, spec, catalogue, optional=optional)
    data.findings += settings + resolved + gaps
    _keep_columns_with_roles(data)
    return data


def is_measured(source: pd.DataFrame | Source | Sheet, spec: DataSpec | None = None) -> bool:
    """Return whether a table has a column that is, or may be, a time."""
    if spec and (spec.wide or "time_s" in spec.columns):
        return True
    sheet, _ = _open(source, spec)
    return has_times(sheet)


def applicable_spec(spec: DataSpec, sheet: Sheet) -> DataSpec:
    """Return the spec without its row selection, and without the columns that this table lacks."""

    def has(title: str) -> bool:
        return find_title(title, sheet.titles) is not None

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
    if titles_for("gpu", sheet.titles):
        update["gpu"] = None
        if "gpu" in columns and columns["gpu"].value is not None:
            del columns["gpu"]
    return spec.model_copy(update=update)


def _add_columns(
    data: Measurements,
    spec: DataSpec,
    catalogue: Catalogue | None,
    labels: Sequence[str] = (),
    optional: dict[str, Role] | None = None,
) -> list[Finding]:
    """Assign the roles, and add the implied columns, GPU specifications and derived columns.

    With no ``catalogue``, the specifications are left for later. ``optional`` has the roles of
    formula inputs that are blank if absent. Returns the findings about unknown GPUs and peaks.
    """
    roles = assign_roles(data.frame.columns, data.roles, spec)
    roles |= {name: "static" for name in labels if name in data.frame and name not in roles}
    # A specification that the spec marks as `timing` is an achieved rate. The catalogue's is used.
    achieved = [name for name in SPECIFICATIONS if spec.roles.get(name) == "timing"]
    frame = with_implied(data.frame.drop(columns=achieved, errors="ignore"), roles)
    gaps: list[Finding] = []
    if catalogue is not None:
        frame, gaps = with_specifications(frame, catalogue)

    formulas = parse_formulas(spec)
    optional = optional or {}
    inputs = frame.assign(**{name: np.nan for name in optional if name not in frame})
    data.roles = roles | derived_roles(inputs, optional | roles, formulas, spec)
    data.frame = with_derived(frame, formulas)
    return gaps


def _select_rows(
    data: Measurements, spec: DataSpec, catalogue: Catalogue, *, has_repeats: bool
) -> None:
    """Apply ``where``, merge the repeats, and apply ``require``. The rows end in key order."""
    # Selecting among a workload's repeats by their time would bias their median, so that waits.
    timed = [name for name in spec.where if data.roles.get(name) == "timing"]
    untimed = [name for name in spec.where if name not in timed]
    if untimed:
        data.frame = data.frame[meets_where(data.frame, untimed, spec, catalogue)]
    if has_repeats:
        if "impossible" in spec.drop:
            drop_impossible_repeats(data, catalogue)
        data.findings += unequal_repeats(data.frame, data.roles)
        data.frame, merged = merge_repeats(data.frame)
        data.findings += merged
        data.frame = with_derived(data.frame, parse_formulas(spec))  # again, from the medians
    elif len(spec.source) > 1:
        data.frame = in_key_order(data.frame)
    if timed:
        keep = meets_where(data.frame, timed, spec, catalogue)
        data.findings.append(selected_by_time_finding(timed, keep))
        data.frame = data.frame[keep]
    data.frame, incomplete = keep_complete(data.frame, spec.require)
    data.findings += incomplete


def _keep_columns_with_roles(data: Measurements) -> None:
    """Put the key and the target first, and remove the columns that are empty or have no role."""
    frame = data.frame
    ignored = [name for name in frame if name not in data.roles]
    if ignored:
        wording = "Ignored, having no role: {columns}."
        advice = "To use one, add it to `roles` in the spec."
        data.findings.append(Finding.of("ignored-columns", wording, advice=advice, columns=ignored))
    first = list(dict.fromkeys([*KEY, TARGET.column, data.target.column]))
    rest = [name for name in frame if name in data.roles and name not in first]
    kept = [*first, *(name for name in rest if name in GPU or frame[name].count())]
    data.frame = frame[kept].reset_index(drop=True)
    data.roles = {name: data.roles[name] for name in kept}


def _open(source: pd.DataFrame | Source | Sheet, spec: DataSpec | None) -> tuple[Sheet, DataSpec]:
    """Read a table's cells. With no spec, the default one for that table is returned."""
    if isinstance(source, Sheet):
        return source, spec or DataSpec(source=[str(source.path)])
    table = FrameSource.of(source) if isinstance(source, pd.DataFrame) else source
    spec = spec or DataSpec(source=[str(table)])
    return read_user_sheet(table, spec), spec
