"""`evalkit.predict`: the times of workloads on target GPUs, with their totals, steps and costs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.events import listener
from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.data.findings import Finding
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.repeats import WIDE_SPREAD
from evalkit.hardware.catalogue import Catalogue
from evalkit.prediction.assumptions import TIME_COLUMNS, flag_rows
from evalkit.prediction.estimates import LOCKED, estimate_times
from evalkit.prediction.model import FittedModel, PathLike, load_model
from evalkit.prediction.program_times import (
    PROGRAM_COLUMNS,
    generation_steps,
    million_tokens_s,
    program_rows,
    traced_steps,
)
from evalkit.prediction.programs import Program, ProgramOptions, read_program
from evalkit.prediction.steps import forecast_steps
from evalkit.prediction.targets import find_locked_clocks, resolve_targets, target_rows
from evalkit.prediction.timed_runs import Data, split_timed_runs
from evalkit.prediction.validation import resolve_gpu
from evalkit.prediction.workloads import (
    Request,
    Workloads,
    expand_folders,
    make_request,
    read_workloads,
)

_TABLE_COLUMNS = [
    *(*KEY, *TIME_COLUMNS, "limit", "speedup"),
    *("source_gpu", "source_s", "launches", "total_s", "assumed"),
]
_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class Forecast:
    """Everything that ``evalkit predict`` shows.

    Attributes
    ----------
    table
        A row for each workload on each target GPU.
    totals
        A row for each target GPU, with its kernel time over all launches.
    steps
        The mean step on each target GPU and on the measured one, or a language model's prefill and
        decoding. It is None for a table.
    findings
        The warnings and notices for the user.
    program
        The CPU's trace or the language model that was predicted, if it was one.

    Given prices, the steps, or else the totals, have a ``cost`` and begin with the cheapest.
    """

    table: pd.DataFrame
    totals: pd.DataFrame
    steps: pd.DataFrame | None
    findings: list[Finding]
    program: Program | None = None


def predict(
    data: pd.DataFrame | PathLike | Sequence[PathLike | pd.DataFrame],
    on: str | Sequence[str],
    *,
    gpu: str | None = None,
    gpus: PathLike | None = None,
    model: FittedModel | PathLike | None = None,
    precision: str | None = None,
    batch: int | None = None,
    prompt: int | None = None,
    generate: int | None = None,
    steps: bool = False,
) -> pd.DataFrame:
    """Predict the time of each workload on GPUs that it was not measured on.

    Parameters
    ----------
    data : DataFrame, path, or sequence of paths
        Measurements, a profiler's exports or their folder, or rows with no time. Such rows give
        `operator`, its dimensions and `precision`, or else `flops` and `bytes`. A PyTorch trace
        from the CPU or the meta device, or a language model's ``config.json``, gives such rows.
        A list may add the table that `suggest` gave, with its times filled in.
    on : str or sequence of str
        The GPUs to predict for: names from ``evalkit list gpus``, or from ``gpus``.
    gpu : str, optional
        The measured GPU, where the data does not say.
    gpus : path, optional
        A table with the specifications of your own GPUs.
    model : FittedModel or path, optional
        A model of your own, or the folder that it was saved in, to use in place of the hybrid.
    precision : str, optional
        What a CPU's trace or a ``config.json`` will run in, such as ``"bf16"``.
    batch, prompt, generate : int, optional
        For a ``config.json``: the number of sequences (1), and the tokens that each is given
        (1,024) and generates (128).
    steps : bool, default False
        Return the table of ``evalkit predict --steps`` instead, for a trace or a ``config.json``.

    Returns
    -------
    DataFrame
        The table that ``evalkit predict -o`` writes, with a row for each workload on each GPU.
        ``predicted_s`` is the time of one launch, and ``low_s`` and ``high_s`` its 90% interval.
        They are NaN for work that does not fit in the GPU's memory.

    Raises
    ------
    InputError
        If a GPU is unknown, or a row has neither a time nor any work.

    Examples
    --------
    >>> import evalkit, pandas as pd
    >>> shape = {"operator": "gemm", "m": 8192, "n": 8192, "k": 8192, "precision": "bf16"}
    >>> evalkit.predict(pd.DataFrame([shape]), on=["H100 SXM", "B200"])[["gpu", "limit"]]
            gpu    limit
    0  H100 SXM  compute
    1      B200  compute
    """
    source = sources_of(data)
    options = ProgramOptions(precision, batch, prompt, generate)
    own_gpus = None if gpus is None else Path(gpus)
    targets = [on] if isinstance(on, str) else list(map(str, on))
    if model is None:
        result = forecast(make_request(source, gpu, own_gpus, options), targets)
    else:
        fitted = model if isinstance(model, FittedModel) else load_model(model)
        result = forecast_with(fitted, source, targets, own_gpus, options)
    for finding in result.findings:
        listener().say(finding.message, finding.level)
    if not steps:
        return result.table
    if result.steps is None:
        raise InputError("steps=True: only a PyTorch trace or a config.json has steps.")
    return result.steps


def sources_of(data: pd.DataFrame | PathLike | Sequence[PathLike | pd.DataFrame]) -> Data:
    """Turn the ``data`` of a Python call into a DataFrame, or a list of them and of file names."""
    if isinstance(data, pd.DataFrame):
        return data
    given: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    if not given or not all(isinstance(part, str | os.PathLike | pd.DataFrame) for part in given):
        raise InputError("data must be a DataFrame, a file or a list of files.")
    return [
        part if isinstance(part, pd.DataFrame) else str(Path(part).expanduser()) for part in given
    ]


def forecast(
    request: Request,
    on: Sequence[str],
    *,
    public: Sequence[str] = (),
    prices: Mapping[str, float] | None = None,
) -> Forecast:
    """Predict a request's workloads on the GPUs ``on``, learning from the ``public`` datasets too.

    ``prices`` maps a GPU's name to the price of an hour.
    """
    _require_targets(on)
    spec = request.spec
    with request.locating():
        catalogue = load_catalogue(request.origin.folder / spec.gpus if spec.gpus else None)
        workloads = read_workloads(request, catalogue)
    names = [spec.gpu_names.get(name, name) for name in on]
    gpus, renamed = resolve_targets(names, workloads.measured, catalogue)
    rows, assumptions = predict_rows(workloads, gpus, public, catalogue)

    findings = request.guesses.findings() + workloads.findings + renamed + assumptions
    if request.program is not None:
        return _program_forecast(request.program, rows, findings, prices, catalogue)

    table = rows[_TABLE_COLUMNS]
    totals = _totals(rows)
    steps, about_steps = forecast_steps(workloads.timelines, workloads.measured, table)
    if prices and steps is not None:
        steps = _rank_by_cost(steps, steps["step_s"], prices, catalogue)
    elif prices:
        totals = _rank_by_cost(totals, totals["predicted_s"], prices, catalogue)
    return Forecast(table, totals, steps, list(dict.fromkeys(findings + about_steps)))


def forecast_with(
    model: FittedModel,
    data: Data,
    on: Sequence[str],
    gpus: Path | None,
    options: ProgramOptions,
    prices: Mapping[str, float] | None = None,
) -> Forecast:
    """Predict one table or one program with a user's fitted model. A table gets no totals."""
    if not model.target.is_time:
        raise InputError(
            f"--model: {model.name} predicts {model.target.label}, and `evalkit predict` only "
            "predicts time. In Python, use `evalkit.load_model(FOLDER).table(ROWS)`."
        )
    data, runs = split_timed_runs(data)
    if runs:
        raise InputError(
            "--model takes no timed runs. Add them to the model's data, and fit it again with "
            "`adapt: true`."
        )
    names = [] if isinstance(data, pd.DataFrame) else expand_folders(data)
    program = read_program(names, options)
    if len(names) > (len(program.paths) if program else 1):
        raise InputError("--model takes one table. Put the rows in one file.")
    if program is None:
        if prices:
            raise InputError("--price does not go with --model and a table. Remove one of them.")
        rows = data if isinstance(data, pd.DataFrame) else names[0]
        return Forecast(model.table(rows, on=on, gpus=gpus), pd.DataFrame(), None, [])
    _require_targets(on)
    predicted = model.table(program.shapes(), on=on, gpus=gpus).drop_duplicates(list(KEY))
    return _program_forecast(program, predicted, program.findings, prices, load_catalogue(gpus))


def _require_targets(on: Sequence[str]) -> None:
    if not on:
        raise InputError("--on: name the GPUs to predict for. `evalkit list gpus` shows them.")


def _program_forecast(
    program: Program,
    predicted: pd.DataFrame,
    findings: list[Finding],
    prices: Mapping[str, float] | None,
    catalogue: Catalogue,
) -> Forecast:
    """Add up a program's ``predicted`` workloads. Its cost is a step's, or a million tokens'."""
    rows, about_program = program_rows(program, predicted, catalogue)
    if program.generation is None:
        steps = traced_steps(program, rows)
        paid_s = steps["step_s"]
    else:
        steps = generation_steps(program.generation, rows, catalogue)
        paid_s = million_tokens_s(program.generation, steps)
    if prices:
        steps = _rank_by_cost(steps, paid_s, prices, catalogue)
    findings = [finding for finding in findings if finding.kind != "from-shapes"] + about_program
    table = rows[[*_TABLE_COLUMNS, *PROGRAM_COLUMNS]]
    return Forecast(table, _totals(rows), steps, list(dict.fromkeys(findings)), program)


def predict_rows(
    workloads: Workloads, gpus: list[str], public: Sequence[str], catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    """Give every workload a time on every GPU.

    A workload that was measured on that GPU keeps its time, and so does a collective.
    """
    measured = workloads.measured
    locked, findings = find_locked_clocks(measured, catalogue)
    parts = [
        target_rows(gpu, measured, workloads.untimed, catalogue, at_listed_clock=gpu in locked)
        for gpu in gpus
    ]
    rows = pd.concat(parts, ignore_index=True)
    is_on_source = rows["gpu"] == rows["source_gpu"]
    is_unlocked = is_on_source & rows["gpu"].isin(locked)
    rows["is_measured"] = is_measured = is_on_source & ~is_unlocked
    is_collective = (rows["communication"] > 0) & rows["source_s"].notna()
    is_predicted = ~is_measured & ~is_collective

    rows = rows.assign(**dict.fromkeys(TIME_COLUMNS, rows["source_s"]), limit="communication")
    if not is_collective.all():
        training = measured[measured["communication"] == 0]
        # Rename a GPU at a locked clock, so that the model tells it from the same one unlocked.
        training["gpu"] = training["gpu"].replace({gpu: gpu + LOCKED for gpu in locked})
        estimates, warnings = estimate_times(
            rows[~is_collective], training, workloads.roles, public, catalogue
        )
        rows.loc[~is_collective, "limit"] = estimates["limit"]
        for name in (*TIME_COLUMNS, "assumed"):
            rows[name] = rows[name].mask(is_predicted, estimates[name])
        findings += warnings

    findings += flag_rows(
        rows,
        is_unlocked,
        "listed-clock",
        "Nsight Compute locked the clock of {gpus}. So that it compares fairly with the other "
        "GPUs, it too is predicted at its listed clock.",
        "notice",
        gpus=list(rows.loc[is_unlocked, "gpu"].unique()),
    )
    findings += flag_rows(
        rows,
        is_collective & ~is_measured,
        "communication",
        "Communication is kept as measured, since the network sets its time: {workloads}.",
        "notice",
    )
    findings += _add_totals(rows)
    rows.loc[is_measured, "assumed"] = "measured"
    return rows, findings + _method_notices(rows, is_predicted)


def _add_totals(rows: pd.DataFrame) -> list[Finding]:
    """Add ``launches``, ``total_s``, ``speedup``, and the ``weight`` of each time in a total."""
    rows["launches"] = column(rows, "launches").fillna(1)
    # A time is a median. Where some launches take far longer, only their sum gives the total.
    rows["weight"] = (column(rows, "total_time_s") / rows["source_s"]).fillna(rows["launches"])
    rows["total_s"] = rows["weight"] * rows["predicted_s"]
    rows["speedup"] = rows["source_s"] / rows["predicted_s"]
    return flag_rows(
        rows,
        rows["weight"] > WIDE_SPREAD * rows["launches"],
        "uneven-launches",
        "The launches of {workloads} differ widely in time. A row shows the median one, and the "
        "totals count them all.",
    )


def _method_notices(rows: pd.DataFrame, is_predicted: pd.Series) -> list[Finding]:
    """Say how the times were found: as measured, moved from another GPU, or from shapes."""
    findings = []
    if rows["is_measured"].any():
        gpus = rows.loc[rows["is_measured"], "gpu"].unique()
        wording = "Workloads that were measured on {gpus} show their measured time."
        findings.append(Finding.of("measured", wording, gpus=list(gpus)))
    if (is_predicted & rows["source_s"].notna()).any():
        wording = (
            "A target is assumed to do the same work, at its listed clock. A library may pick "
            "another kernel."
        )
        findings.append(Finding.of("same-work", wording))
    if (is_predicted & rows["source_s"].isna()).any():
        wording = (
            "With no time, an operator is predicted as a library runs it, and bare FLOPs and bytes "
            "as a plain kernel does."
        )
        findings.append(Finding.of("from-shapes", wording))
    return findings


def _totals(rows: pd.DataFrame) -> pd.DataFrame:
    """Sum each GPU's times over all launches. A GPU that cannot run some row has no total.

    The ends of the intervals are summed too, as if all rows erred in the same direction.
    """
    times = rows[[*TIME_COLUMNS, "source_s"]].mul(rows["weight"], axis=0)
    times["launches"] = rows["launches"]
    totals = times.groupby(rows["gpu"], sort=False).sum(skipna=False)
    return totals.assign(speedup=totals["source_s"] / totals["predicted_s"]).reset_index()


def _rank_by_cost(
    times: pd.DataFrame, paid_s: pd.Series, prices: Mapping[str, float], catalogue: Catalogue
) -> pd.DataFrame:
    """Add ``price_per_hour`` and the ``cost`` of ``paid_s``, and sort. No cost comes last."""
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
    hourly = times["gpu"].map(price_of).astype(float)
    priced = times.assign(price_per_hour=hourly, cost=hourly * paid_s / _SECONDS_PER_HOUR)
    return priced.sort_values("cost", kind="stable", ignore_index=True)
