"""From the ``data`` section of a spec to the measurements table."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from evalkit.data.checks.audit import audit
from evalkit.data.checks.disguises import refuse_disguises
from evalkit.data.checks.outliers import drop_outliers, kept_spike_findings
from evalkit.data.columns import GPU
from evalkit.data.datasets import dataset_names
from evalkit.data.deriving import (
    derived_findings,
    derived_roles,
    inputs_of,
    parse_formulas,
    with_derived,
    with_implied,
)
from evalkit.data.findings import Finding
from evalkit.data.preparing import finished, without_false_ratings
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.repeats import merge_repeats, unequal_repeats
from evalkit.data.roles import assign_roles
from evalkit.data.selection import keep_complete, meets_where, sample_configs
from evalkit.data.sources import read_sources
from evalkit.data.specifications import with_specifications
from evalkit.data.table import Measurements, in_key_order
from evalkit.hardware.catalogue import Catalogue
from evalkit.spec.data import DataSpec


def load_measurements(
    spec: DataSpec, folder: Path = Path(), *, labels: Sequence[str] = (), audited: bool = True
) -> Measurements:
    """The table that ``spec`` describes, with its paths starting at ``folder``.

    ``labels`` are columns to keep as static even if they have no role, such as a split's ``group``.
    """
    formulas = parse_formulas(spec)
    catalogue = load_catalogue(folder / spec.gpus if spec.gpus else None)
    data = read_sources(spec, folder, catalogue, [*labels, *inputs_of(formulas)])
    findings = data.findings
    is_public = all(source in dataset_names() for source in spec.source)

    roles = assign_roles(data.frame.columns, data.roles, spec)
    roles |= {name: "static" for name in labels if name in data.frame and name not in roles}
    frame = with_implied(without_false_ratings(data.frame, spec), roles)
    # Specifications are joined as late as the spec allows, when there are fewest rows.
    joins_early = not set(GPU).isdisjoint([*spec.where, *spec.require, *inputs_of(formulas)])
    if joins_early:
        frame, _ = with_specifications(frame, catalogue)
    roles |= derived_roles(frame, roles, formulas, spec)
    frame = with_derived(frame, formulas)

    # Choosing among a workload's repeats by their time would bias their median, so that waits.
    timed = [name for name in spec.where if roles.get(name) == "timing"]
    untimed = [name for name in spec.where if name not in timed]
    if untimed:
        frame = frame[meets_where(frame, untimed, spec, catalogue)]
    if not is_public:
        findings += unequal_repeats(frame, roles)
        frame, merged = merge_repeats(frame)
        findings += merged
        frame = with_derived(frame, formulas)  # again, from the medians
    elif len(spec.source) > 1:
        frame = in_key_order(frame)
    frame, by_time = _selected_by_time(frame, timed, spec, catalogue)
    frame, incomplete = keep_complete(frame, spec.require)
    findings += by_time + incomplete

    # A spike shows only beside all its neighbours, and a small sample would hide a leak. The
    # public datasets' own columns are known to be honest, and too long to test at each load.
    whole = frame.reset_index(drop=True)
    frame = sample_configs(whole, spec.configs_per_kernel, spec.sample_seed)
    if audited:
        findings += refuse_disguises(frame if is_public else whole, roles, spec)
    frame, gaps = with_specifications(frame, catalogue)
    table = Measurements(frame, roles, findings, data.credits, data.timelines)
    drop_outliers(table, whole, spec.drop, catalogue)
    table.findings += gaps + derived_findings(table.frame, formulas, roles)
    if audited and "spikes" not in spec.drop:
        table.findings += kept_spike_findings(table, whole)
    del whole

    table.frame = table.frame.reset_index(drop=True)
    table = finished(table)
    if audited:
        table.findings += audit(table, catalogue)
    return table


def _selected_by_time(
    frame: pd.DataFrame, names: list[str], spec: DataSpec, catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    if not names:
        return frame, []
    keep = meets_where(frame, names, spec, catalogue)
    finding = Finding.of(
        "selected-by-time",
        "Rows were selected by their measured time: `where` on {columns} left out {rows:,} of "
        "{of:,}. The scores hold only for such rows, which cannot be told before they are run.",
        "warning",
        columns=names,
        rows=(~keep).sum(),
        of=len(frame),
    )
    return frame[keep], [finding]
