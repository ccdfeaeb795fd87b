"""Fit the pretrained hybrid to the user's measurements, and ask it for times and their limits."""

from collections.abc import Sequence

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.frames import column
from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.findings import Finding
from evalkit.data.load import load_measurements
from evalkit.data.steps import IN_STEP
from evalkit.data.table import Measurements
from evalkit.engine.fit import fit_model
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import stand_in_peak
from evalkit.hardware.roofline import BYTES_PER_MIB, roofline_times
from evalkit.models.base import with_context
from evalkit.models.hybrid.model import Hybrid
from evalkit.prediction.assumptions import flag_extrapolation, precisions_on
from evalkit.prediction.inputs import ModelInputs
from evalkit.prediction.model import FittedModel
from evalkit.prediction.throughput import MAX_LAUNCH_S
from evalkit.prediction.uncounted import cover_tensor_cores, cover_uncounted_work
from evalkit.prediction.validation import flag_reused_data
from evalkit.prediction.work import TILED_OPERATORS, has_work
from evalkit.protocols.views import Context, FoldView
from evalkit.spec.schema import DataSpec, ProtocolSpec, Role

LOCKED = ", locked"  # ends the name of a GPU that was measured at a locked clock
TIMED_SHAPE = "timed_shape"  # 1 on a measured row that the data gave as a shape with no time
_PUBLIC_CONFIGS_PER_KERNEL = 100
_USUAL_DRAM_EFFICIENCY = 0.7  # the share of the listed bandwidth that a DRAM-bound kernel reaches
_FOLLOW_THE_CLOCK = ("clock_mhz", "peak_flops", "peak_fp32_flops", "peak_fp64_flops")


def estimate_times(
    rows: pd.DataFrame,
    measured: pd.DataFrame,
    roles: dict[str, Role],
    datasets: Sequence[str],
    catalogue: Catalogue,
) -> tuple[pd.DataFrame, list[Finding]]:
    """Add ``predicted_s``, ``low_s``, ``high_s`` and ``limit`` to the rows, and warn of any doubt.

    The hybrid learns from ``measured``, and from a sample of each public dataset in ``datasets``.
    A row whose `is_measured` is true gets its limit, but no warning.
    """
    public = [_load_sample(name) for name in dict.fromkeys(datasets)]
    view = _view(rows, measured, roles, public, catalogue)
    hybrid = with_context(Hybrid(pretrained=True), view.context)
    causes = fit_model(hybrid, view).causes(view.held_out)
    assert causes is not None
    gpus = sorted(view.train["gpu"].unique())
    info = {"name": "hybrid", "counters": "reference", "rows": len(view.train), "gpus": gpus}
    inputs = ModelInputs(view.context.roles)
    model = FittedModel(info, pd.DataFrame(), inputs, {"reference": hybrid})

    rows, findings = model.predict_prepared(rows, view.held_out, catalogue, "reference")
    rows["limit"] = _limits(rows, causes.set_axis(rows.index))
    asked = rows[~rows["is_measured"]]
    cover_uncounted_work(asked, catalogue)
    if len(gpus) == 1:  # with more, the model learns what the times follow
        cover_tensor_cores(asked, catalogue, hybrid.calibration_.corrections["peak"])
    findings += flag_reused_data(asked, catalogue)
    findings += flag_extrapolation(asked)
    rows.loc[asked.index] = asked
    return rows, _credits(public) + findings


def _load_sample(name: str) -> Measurements:
    spec = DataSpec(source=[name], configs_per_kernel=_PUBLIC_CONFIGS_PER_KERNEL)
    try:
        return load_measurements(spec, audited=False)
    except InputError as error:
        raise InputError(f"--with: {error}") from None


def _credits(datasets: Sequence[Measurements]) -> list[Finding]:
    wording = "Also learned from {name}: {text} ({licence})."
    return [
        Finding.of("credit", wording, name=credit.name, text=credit.text, licence=credit.licence)
        for data in datasets
        for credit in data.credits
    ]


def _view(
    rows: pd.DataFrame,
    measured: pd.DataFrame,
    roles: dict[str, Role],
    public: Sequence[Measurements],
    catalogue: Catalogue,
) -> FoldView:
    """Build the training rows and the rows to predict, with only the columns that a model sees."""
    measured = measured.assign(peak_flops=_peaks(measured, catalogue))
    tables = [_at_listed_clocks(measured, rows["gpu"], catalogue)]
    # The prefix is longer than any of the user's kernel names, so no public kernel can match one.
    prefix = "_" * rows["kernel"].str.len().max()
    for position, data in enumerate(public):
        tables.append(data.frame.assign(kernel=f"{prefix}{position} " + data.frame["kernel"]))
        roles = data.roles | roles
    roles = KNOWN_ROLES | roles
    train = pd.concat(tables, ignore_index=True)
    asked = rows.assign(peak_flops=_peaks(rows, catalogue), **{IN_STEP: _in_step(rows)})
    asked["kernel"] = asked["kernel"].mask(_stays_a_shape(rows, measured), prefix + asked["kernel"])

    names = dict.fromkeys([*train, *asked])
    features = [name for name in names if roles.get(name) in ("static", "counter")]
    # Each row to predict carries the counters of its nearest measurement.
    context = Context(ProtocolSpec(split="leave-one-gpu-out", counters="reference"), roles)
    return FoldView(
        train.reindex(columns=features), train["time_s"], asked.reindex(columns=features), context
    )


def _stays_a_shape(rows: pd.DataFrame, measured: pd.DataFrame) -> pd.Series:
    """Find the operators with no time whose kernel was measured only in timed runs of shapes.

    The hybrid must not know their kernel's name. It would fit that kernel to its one or two runs,
    instead of predicting the shape and correcting it by all the runs.
    """
    only_runs = (column(measured, TIMED_SHAPE) > 0).groupby(measured["kernel"]).all()
    is_shape = rows["source_s"].isna() & column(rows, "operator").notna()
    return is_shape & rows["kernel"].isin(only_runs.index[only_runs])


def _at_listed_clocks(
    measured: pd.DataFrame, targets: pd.Series, catalogue: Catalogue
) -> pd.DataFrame:
    """Restate times that were measured at another clock, as at their GPU's listed one.

    All but the time of the DRAM traffic follows the clock. A row with no counts is left alone, and
    so is a row on a target, which is predicted at the clock that it was measured at.
    """
    listed = catalogue.lookup(measured["gpu"].str.removesuffix(LOCKED))("clock_mhz")
    is_restated = has_work(measured) & ~measured["gpu"].isin(targets)
    gain = (listed / column(measured, "clock_mhz")).where(is_restated).fillna(1)
    shares = roofline_times(measured).div(measured["time_s"], axis=0).fillna(0).clip(upper=1)
    dram_share = (shares["dram"] / _USUAL_DRAM_EFFICIENCY).clip(upper=1 - shares["compute"])
    return measured.assign(
        time_s=measured["time_s"] * (dram_share + (1 - dram_share) / gain),
        **{name: column(measured, name) * gain for name in _FOLLOW_THE_CLOCK},
    )


def _in_step(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows with no time as one step on each GPU whose L2 cannot hold all their data.

    They run in turn, so each evicts the data of those before it, and weights come from DRAM.
    """
    is_shape = rows["source_s"].isna()
    traffic = (column(rows, "bytes") * column(rows, "launches").fillna(1)).where(is_shape, 0)
    exceeds_l2 = traffic.groupby(rows["gpu"]).transform("sum") > BYTES_PER_MIB * rows["l2_mib"]
    return column(rows, IN_STEP).fillna((is_shape & exceeds_l2).astype(float))


def _peaks(rows: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Give each row's peak, or that of the next wider precision. Refuse a row with neither."""
    peaks = stand_in_peak(rows, catalogue)
    if peaks.isna().any():
        pairs = listing(precisions_on(rows[peaks.isna()], "gpu"))
        raise InputError(
            f"No peak is known for {pairs}. Give its rating in a table after `--gpus`."
        )
    return peaks


def _limits(rows: pd.DataFrame, causes: pd.DataFrame) -> pd.Series:
    """Name the largest cause of each row's time, as a profiler would name it."""
    causes = causes.fillna(0)
    is_tiled = column(rows, "operator").isin(TILED_OPERATORS)
    # With no counter of L2 traffic, the model's L2 time is that of DRAM bytes passing through.
    passing = causes["l2"].where(~is_tiled & column(rows, "l2_bytes").isna(), 0)
    # The model counts the latency of a tiled kernel's main loop as part of the launch.
    main_loop = (causes["launch"] - MAX_LAUNCH_S).clip(lower=0).where(is_tiled, 0)
    causes["dram"] += passing
    causes["l2"] -= passing
    causes["latency"] += main_loop
    causes["launch"] -= main_loop

    largest = causes.idxmax(axis=1)
    is_launch = (largest == "launch") & (rows["source_s"] < MAX_LAUNCH_S)
    limits = largest.where(has_work(rows) | is_launch, "unknown")
    return limits.mask(rows["assumed"].str.contains("does-not-fit"), "memory")
