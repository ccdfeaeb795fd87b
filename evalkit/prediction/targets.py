"""Build the rows to predict: each workload on each target GPU, beside its nearest measurement."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.frames import column
from evalkit.data.columns import GPU, KEY, WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.specifications import with_specifications
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import precisions_of
from evalkit.prediction.validation import REQUIRED_SPECIFICATIONS, is_specified, resolve_gpu
from evalkit.protocols.views import nearest_rows

# The columns that a target row copies from its nearest measurement, and their new names.
SOURCE_COLUMNS = {
    "gpu": "source_gpu",
    "time_s": "source_s",
    "vendor": "source_vendor",
    "peak_flops": "source_peak_flops",
}

_CLOCK_TOLERANCE = 0.03  # a clock within this share of the listed one counts as the listed one
_CLOCK_DEPENDENT = ("clock_mhz", "peak_flops", "peak_fp32_flops", "peak_fp64_flops")


def resolve_targets(
    names: Sequence[str], measured: pd.DataFrame, catalogue: Catalogue
) -> tuple[list[str], list[Finding]]:
    """Resolve the names after `--on` to distinct GPUs, with a notice of any other spelling."""
    own = measured["gpu"].unique()
    gpus = {name: resolve_gpu(name, own, catalogue, "--on") for name in names}
    changed = [f'"{name}" is {gpu}' for name, gpu in gpus.items() if name != gpu]
    findings = [Finding.of("gpu-names", "Targets: {changes}.", changes=changed)] if changed else []
    return list(dict.fromkeys(gpus.values())), findings


def find_locked_clocks(
    measured: pd.DataFrame, catalogue: Catalogue
) -> tuple[list[str], list[Finding]]:
    """List the GPUs that Nsight Compute locked at another clock, which it does by default.

    The findings name every GPU that ran at another clock, whatever the reason.
    """
    clocks = measured.groupby("gpu")["clock_mhz"].median()
    listed = catalogue.table["clock_mhz"].reindex(clocks.index)
    differing = clocks.index[(clocks / listed - 1).abs() > _CLOCK_TOLERANCE]
    wording = (
        "{gpu} ran at {mhz:,.0f} MHz, not its listed {listed:,.0f}. Its times are moved from that "
        "clock."
    )
    findings = [
        Finding.of("clock", wording, gpu=gpu, mhz=clocks[gpu], listed=listed[gpu])
        for gpu in differing
    ]
    by_ncu = (column(measured, "tool") == "ncu").groupby(measured["gpu"]).all()
    return [gpu for gpu in differing if by_ncu[gpu]], findings


def target_rows(
    gpu: str,
    measured: pd.DataFrame,
    untimed: pd.DataFrame,
    catalogue: Catalogue,
    *,
    at_listed_clock: bool,
) -> pd.DataFrame:
    """Put every workload on one target GPU, with that GPU's specifications.

    A measured workload takes its counters and its ``source_`` columns from its measurement on this
    GPU, or else on the nearest other. With ``at_listed_clock``, the GPU runs at the catalogue's
    clock, even if it was measured at another.
    """
    on_target = measured[measured["gpu"] == gpu]
    if at_listed_clock:
        on_target = on_target.assign(**dict.fromkeys(_CLOCK_DEPENDENT, np.nan))
    own = _measured_specifications(on_target)
    specified = with_specifications(pd.DataFrame([{"gpu": gpu, **own}]), catalogue)[0]
    if not is_specified(specified).all() and on_target["peak_flops"].isna().all():
        raise InputError(
            f"--on: the specifications of {gpu} are incomplete. Give its {REQUIRED_SPECIFICATIONS}."
        )

    parts = [untimed] if len(untimed) else []
    if len(measured):
        sources = _nearest_measurements(specified, measured)
        copies = {new: sources[old] for old, new in SOURCE_COLUMNS.items()}
        parts.insert(0, sources.assign(**copies))
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.assign(**{name: column(rows, name) for name in SOURCE_COLUMNS.values()})
    rows = rows.drop(columns=list(GPU)).assign(gpu=gpu, **own)
    own_peaks = on_target["peak_flops"].groupby(_peak_key(on_target)).median()
    rows["peak_flops"] = _peak_key(rows).map(own_peaks).astype(float)
    return with_specifications(rows, catalogue)[0]


def _nearest_measurements(gpu: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Select each workload's measurement on the nearest GPU to ``gpu``, a table of one row."""
    wanted = measured[list(WORKLOAD)].drop_duplicates().merge(gpu, how="cross")
    keys = pd.MultiIndex.from_frame(measured[list(KEY)])
    same = keys.get_indexer(pd.MultiIndex.from_frame(wanted[list(KEY)]))
    return measured.take(np.where(same >= 0, same, nearest_rows(wanted, measured)))


def _peak_key(rows: pd.DataFrame) -> pd.Series:
    """Label each row with its precision and operator, which decide its peak on a given GPU."""
    return precisions_of(rows) + " " + column(rows, "operator").astype("str").fillna("")


def _measured_specifications(rows: pd.DataFrame) -> dict[str, object]:
    """Return the specifications in one GPU's measured rows, at their median clock."""
    if rows.empty:
        return {}
    middle = rows.sort_values("clock_mhz", kind="stable").iloc[len(rows) // 2]
    return {name: middle[name] for name in GPU if name != "peak_flops" and pd.notna(middle[name])}
