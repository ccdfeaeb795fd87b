"""Asking the hybrid. Every time, interval and cause of a forecast comes from here."""

from collections.abc import Sequence

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.frames import column
from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.findings import Finding
from evalkit.data.load import load_measurements
from evalkit.data.table import Measurements
from evalkit.forecast.recovering import LONGEST_LAUNCH_S, TILED
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import precisions_of, stand_in_peak
from evalkit.models.hybrid.model import Hybrid
from evalkit.protocols.views import Context
from evalkit.saved.validation import has_work
from evalkit.spec.data import DataSpec, Role
from evalkit.spec.schema import ProtocolSpec

_PUBLIC_CONFIGS = 100  # of each kernel


def public_measurements(names: Sequence[str]) -> tuple[list[Measurements], list[Finding]]:
    """A sample of each of these datasets, and their credits."""
    tables = []
    for name in dict.fromkeys(names):
        spec = DataSpec(source=[name], configs_per_kernel=_PUBLIC_CONFIGS)
        try:
            tables.append(load_measurements(spec, audited=False))
        except InputError as error:
            raise InputError(f"--with: {error}") from None
    wording = "Also learned from {name}: {text} ({licence})."
    credits = [
        Finding.of("credit", wording, name=credit.name, text=credit.text, licence=credit.licence)
        for table in tables
        for credit in table.credits
    ]
    return tables, credits


def estimate(
    rows: pd.DataFrame,
    measured: pd.DataFrame,
    roles: dict[str, Role],
    public: Sequence[Measurements],
    catalogue: Catalogue,
) -> pd.DataFrame:
    """The rows with ``predicted_s``, ``low_s``, ``high_s``, ``limit``, and ``outside_...``."""
    rows = rows.copy()
    measured = measured.assign(peak_flops=_peaks(measured, catalogue))

    tables = [measured]
    # Longer than any of the user's names, so that no public kernel passes for one of theirs.
    prefix = "_" * rows["kernel"].str.len().max()
    for at, data in enumerate(public):
        tables.append(data.frame.assign(kernel=f"{prefix}{at} " + data.frame["kernel"]))
        roles = data.roles | roles
    roles = KNOWN_ROLES | roles
    train = pd.concat(tables, ignore_index=True)
    given = dict.fromkeys([*train, *rows])
    shown = [name for name in given if roles.get(name, "timing") != "timing"]

    model = Hybrid(pretrained=True)
    protocol = ProtocolSpec(split="leave-one-gpu-out", counters="reference")
    model.context = Context(protocol, roles)
    model.fit(train.reindex(columns=shown), train["time_s"])

    asked = rows.assign(peak_flops=_peaks(rows, catalogue)).reindex(columns=shown)
    rows["predicted_s"] = model.predict(asked)
    rows["low_s"], rows["high_s"] = model.interval(asked)
    rows["limit"] = _limits(rows, model.causes(asked))
    return rows.join(model.outside(asked).set_axis(rows.index).add_prefix("outside_"))


def _peaks(rows: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    peaks = stand_in_peak(rows, catalogue)
    if peaks.isna().any():
        pairs = listing((precisions_of(rows) + " on " + rows["gpu"])[peaks.isna()].unique())
        raise InputError(
            f"No peak is known for {pairs}. Give its rating in a table after `--gpus`."
        )
    return peaks


def _limits(rows: pd.DataFrame, causes: pd.DataFrame) -> pd.Series:
    """The largest cause, under the name that a profiler's user would give it."""
    causes = causes.set_axis(rows.index).fillna(0)
    is_tiled = column(rows, "operator").isin(TILED)
    # With no count of L2's own traffic, its cost is that of the DRAM's bytes passing through it.
    passing = causes["l2"].where(~is_tiled & column(rows, "l2_bytes").isna(), 0)
    # The model counts the steps of a tile's main loop with the launch.
    main_loop = (causes["launch"] - LONGEST_LAUNCH_S).clip(lower=0).where(is_tiled, 0)
    causes["dram"] += passing
    causes["l2"] -= passing
    causes["latency"] += main_loop
    causes["launch"] -= main_loop

    largest = causes.idxmax(axis=1)
    is_launch = (largest == "launch") & (rows["source_s"] < LONGEST_LAUNCH_S)
    return largest.where(has_work(rows) | is_launch, "unknown")
