"""From workloads and the names of GPUs to a table of times, and of steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.data.findings import Finding
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.repeats import WIDE_SPREAD
from evalkit.forecast.doubts import doubts_about
from evalkit.forecast.estimating import estimate, public_measurements
from evalkit.forecast.reading import Request
from evalkit.forecast.steps import forecast_steps
from evalkit.forecast.targets import locked_gpus, resolve_targets, target_rows
from evalkit.forecast.uncounted import cover_uncounted_work
from evalkit.forecast.workloads import Workloads, read_workloads
from evalkit.hardware.catalogue import Catalogue
from evalkit.saved.notes import note
from evalkit.saved.validation import TIME_COLUMNS, blank_what_does_not_fit, resolve_gpu

_COLUMNS = [
    *(*KEY, *TIME_COLUMNS, "limit", "speedup"),
    *("source_gpu", "source_s", "launches", "total_s", "assumed"),
]
_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Forecast:
    """What ``predict`` answers.

    Attributes
    ----------
    table
        A row for each workload on each GPU that was asked for.
    totals
        A row for each of those GPUs: its kernel time over all launches.
    steps
        A row for each of them and for the measured GPU, or None if there was no trace.
    findings
        What the user should know about them.

    Given prices, the steps, or else the totals, have a ``cost`` and begin with the cheapest.
    """

    table: pd.DataFrame
    totals: pd.DataFrame
    steps: pd.DataFrame | None
    findings: list[Finding]


def forecast(
    request: Request,
    on: Sequence[str],
    *,
    public: Sequence[str] = (),
    prices: Mapping[str, float] | None = None,
) -> Forecast:
    """Predict the workloads on the GPUs ``on``, learning from the datasets ``public`` too.

    ``prices`` are for an hour of a GPU, by its name.
    """
    if not on:
        raise InputError("--on: name the GPUs to predict for. `evalkit list gpus` shows them.")
    spec = request.spec
    folder = request.origin.folder
    with request.locating():
        catalogue = load_catalogue(folder / spec.gpus if spec.gpus else None)
        workloads = read_workloads(spec, folder, catalogue, request.guessed_roles)
    names = [spec.gpu_names.get(name, name) for name in on]
    gpus, renamed = resolve_targets(names, workloads.measured, catalogue)
    rows, assumed = _predicted(workloads, gpus, public, catalogue)
    findings = [*request.guessed, *workloads.findings, *renamed, *assumed]

    table = rows[_COLUMNS]
    totals = _totals(rows)
    steps, of_steps = forecast_steps(workloads.timelines, workloads.measured, table)
    if prices and steps is not None:
        steps = _by_cost(steps, "step_s", prices, catalogue)
    elif prices:
        totals = _by_cost(totals, "predicted_s", prices, catalogue)
    return Forecast(table, totals, steps, list(dict.fromkeys(findings + of_steps)))


def _predicted(
    workloads: Workloads, gpus: list[str], public: Sequence[str], catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    measured = workloads.measured
    locked, findings = locked_gpus(measured, catalogue)
    parts = [
        target_rows(gpu, measured, workloads.described, catalogue, at_listed_clock=gpu in locked)
        for gpu in gpus
    ]
    rows = pd.concat(parts, ignore_index=True)
    is_own = rows["gpu"] == rows["source_gpu"]
    is_unlocked = is_own & rows["gpu"].isin(locked)
    is_measured = is_own & ~is_unlocked
    is_collective = (rows["communication"] > 0) & rows["source_s"].notna()
    is_asked = ~is_measured & ~is_collective

    rows = rows.assign(**dict.fromkeys(TIME_COLUMNS, rows["source_s"]), limit="communication")
    tables, credits = public_measurements(public)
    findings += credits
    if not is_collective.all():
        known = measured[measured["communication"] == 0]
        # To the model, a GPU at a locked clock is another GPU than the same one at its own.
        known = known.assign(gpu=known["gpu"].replace({gpu: f"{gpu}, locked" for gpu in locked}))
        estimates = estimate(rows[~is_collective], known, workloads.roles, tables, catalogue)
        rows.loc[~is_collective, "limit"] = estimates["limit"]
        asked = estimates[is_asked[~is_collective]]
        cover_uncounted_work(asked, catalogue)
        too_large = blank_what_does_not_fit(asked, catalogue)
        runs = asked[asked["predicted_s"].notna()]
        findings += doubts_about(runs) + too_large
        asked.loc[runs.index, "assumed"] = runs["assumed"]
        rows.loc[is_asked, [*TIME_COLUMNS, "assumed"]] = asked[[*TIME_COLUMNS, "assumed"]]

    findings += note(
        rows,
        is_unlocked,
        "listed-clock",
        "Nsight Compute held the clock of {gpus}. To compare like with like, it too is predicted "
        "at its listed clock.",
        "notice",
        gpus=list(rows.loc[is_unlocked, "gpu"].unique()),
    )
    findings += note(
        rows,
        is_collective & ~is_measured,
        "communication",
        "Communication is kept as measured, since the network sets its time: {workloads}.",
        "notice",
    )
    rows["limit"] = rows["limit"].mask(rows["predicted_s"].isna(), "memory")
    findings += _weigh(rows)
    rows.loc[is_measured, "assumed"] = "measured"
    return rows, findings + _method(rows, is_measured, is_asked)


def _weigh(rows: pd.DataFrame) -> list[Finding]:
    """Add ``launches``, ``total_s`` and ``speedup``."""
    rows["launches"] = column(rows, "launches").fillna(1)
    # A time is a median. Where some launches take far longer, only their sum gives the total.
    weights = (column(rows, "total_time_s") / rows["source_s"]).fillna(rows["launches"])
    rows["weight"] = weights
    rows["total_s"] = weights * rows["predicted_s"]
    rows["speedup"] = rows["source_s"] / rows["predicted_s"]
    return note(
        rows,
        weights > WIDE_SPREAD * rows["launches"],
        "uneven-launches",
        "The launches of {workloads} differ widely in time. A row shows the median one, and the "
        "totals count them all.",
    )


def _method(rows: pd.DataFrame, is_measured: pd.Series, is_asked: pd.Series) -> list[Finding]:
    findings = []
    if is_measured.any():
        gpus = rows.loc[is_measured, "gpu"].unique()
        wording = "What was measured on {gpus} is shown as measured."
        findings.append(Finding.of("measured", wording, gpus=list(gpus)))
    if (is_asked & rows["source_s"].notna()).any():
        wording = (
            "A target is assumed to do the same work, at its listed clock. A library may pick "
            "another kernel."
        )
        findings.append(Finding.of("same-work", wording))
    if (is_asked & rows["source_s"].isna()).any():
        wording = (
            "With no time, an operator is predicted as a library runs it, and bare FLOPs and bytes "
            "as a plain kernel does."
        )
        findings.append(Finding.of("from-shapes", wording))
    return findings


def _totals(table: pd.DataFrame) -> pd.DataFrame:
    """Errors are taken to move together, so the ends of the intervals add.

    A GPU that cannot run some row has no total.
    """
    weights = table["weight"]
    times = (
        table[[*TIME_COLUMNS, "source_s"]].mul(weights, axis=0).assign(launches=table["launches"])
    )
    totals = times.groupby(table["gpu"], sort=False).sum(skipna=False)
    return totals.assign(speedup=totals["source_s"] / totals["predicted_s"]).reset_index()


def _by_cost(
    times: pd.DataFrame, seconds: str, prices: Mapping[str, float], catalogue: Catalogue
) -> pd.DataFrame:
    """With ``price_per_hour`` and ``cost``, cheapest first. A GPU without a price comes last."""
    shown = list(times["gpu"])
    price_of = {}
    for name, price in prices.items():
        among_shown = set(catalogue.candidates(name)).intersection(shown)
        if len(among_shown) == 1:
            (gpu,) = among_shown
        else:
            gpu = resolve_gpu(name, shown, catalogue, "--price")
        if gpu not in shown:
            raise InputError(f"--price: {gpu} is not among {listing(shown)}. Add it to --on.")
        price_of[gpu] = price
    hourly = times["gpu"].map(price_of).astype(np.float64)
    priced = times.assign(price_per_hour=hourly, cost=hourly * times[seconds] / _SECONDS_PER_HOUR)
    return priced.sort_values("cost", kind="stable", ignore_index=True)
