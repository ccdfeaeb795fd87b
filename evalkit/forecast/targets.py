"""The rows to predict: every workload on every GPU asked for, beside its nearest measurement."""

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
from evalkit.protocols.reference import nearest_rows
from evalkit.saved.validation import REQUIRED_SPECIFICATIONS, is_specified, resolve_gpu

# What a row keeps of its nearest measurement, under another name.
SOURCE = {
    "gpu": "source_gpu",
    "time_s": "source_s",
    "vendor": "source_vendor",
    "peak_flops": "source_peak_flops",
}

_OTHER_CLOCK = 0.03  # a clock nearer than this to the listed one is the same
_OF_THE_CLOCK = ("clock_mhz", "peak_flops", "peak_fp32_flops", "peak_fp64_flops")


def resolve_targets(
    names: Sequence[str], measured: pd.DataFrame, catalogue: Catalogue
) -> tuple[list[str], list[Finding]]:
    """The GPUs that were asked for, each once, and a note of the names that changed."""
    own = measured["gpu"].unique()
    gpus = {name: resolve_gpu(name, own, catalogue, "--on") for name in names}
    changed = [f'"{name}" is {gpu}' for name, gpu in gpus.items() if name != gpu]
    findings = [Finding.of("gpu-names", "Targets: {changes}.", changes=changed)] if changed else []
    return list(dict.fromkeys(gpus.values())), findings


def locked_gpus(measured: pd.DataFrame, catalogue: Catalogue) -> tuple[list[str], list[Finding]]:
    """The GPUs that Nsight Compute held at another clock than the listed one, as it does unasked.

    The findings name every GPU that ran at another clock, whatever the reason.
    """
    clocks = measured.groupby("gpu")["clock_mhz"].median()
    listed = catalogue.table["clock_mhz"].reindex(clocks.index)
    differing = clocks.index[(clocks / listed - 1).abs() > _OTHER_CLOCK]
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
    described: pd.DataFrame,
    catalogue: Catalogue,
    *,
    at_listed_clock: bool,
) -> pd.DataFrame:
    """Each workload on this GPU, with the ``SOURCE`` columns of its measurement, if it has one.

    That is the one on this GPU, or else on the nearest other. ``at_listed_clock`` sets aside the
    clock that this GPU was measured at.
    """
    there = measured[measured["gpu"] == gpu]
    if at_listed_clock:
        there = there.assign(**dict.fromkeys(_OF_THE_CLOCK, np.nan))
    machine = _machine(there)
    specified = with_specifications(pd.DataFrame([{"gpu": gpu, **machine}]), catalogue)[0]
    if not is_specified(specified).all() and there["peak_flops"].isna().all():
        raise InputError(
            f"--on: the specifications of {gpu} are incomplete. Give its {REQUIRED_SPECIFICATIONS}."
        )

    parts = [described] if len(described) else []
    if len(measured):
        sources = _nearest_measurements(specified, measured)
        parts.insert(0, sources.assign(**{new: sources[old] for old, new in SOURCE.items()}))
    rows = pd.concat(parts, ignore_index=True)
    rows = rows.assign(**{name: column(rows, name) for name in SOURCE.values()})
    rows = rows.drop(columns=list(GPU)).assign(gpu=gpu, **machine)
    own_peaks = there["peak_flops"].groupby(_kind_of_peak(there)).median()
    rows["peak_flops"] = _kind_of_peak(rows).map(own_peaks).astype(float)
    return with_specifications(rows, catalogue)[0]


def _nearest_measurements(gpu: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """A row of ``measured`` for each workload. ``gpu`` is the target's one row."""
    wanted = measured[list(WORKLOAD)].drop_duplicates().merge(gpu, how="cross")
    keys = pd.MultiIndex.from_frame(measured[list(KEY)])
    same = keys.get_indexer(pd.MultiIndex.from_frame(wanted[list(KEY)]))
    return measured.take(np.where(same >= 0, same, nearest_rows(wanted, measured)))


def _kind_of_peak(rows: pd.DataFrame) -> pd.Series:
    """Rows of one GPU share a peak if they have one precision and one operator."""
    return precisions_of(rows) + " " + column(rows, "operator").astype("str").fillna("")


def _machine(rows: pd.DataFrame) -> dict[str, object]:
    """A GPU as its own measurements describe it, at their median clock."""
    if rows.empty:
        return {}
    middle = rows.sort_values("clock_mhz", kind="stable").iloc[len(rows) // 2]
    return {name: middle[name] for name in GPU if name != "peak_flops" and pd.notna(middle[name])}
