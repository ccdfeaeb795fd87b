"""`evalkit.suggest`: the workloads to time on a new GPU, and the error to expect afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.events import listener
from evalkit._support.formatting import count, percent
from evalkit._support.frames import column
from evalkit.data.columns import TARGET, WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import stand_in_peak
from evalkit.hardware.roofline import roofline_time
from evalkit.models.adaptation import RunCorrection
from evalkit.models.analytical.rule_of_thumb import RuleOfThumb
from evalkit.prediction.forecast import predict_rows, sources_of
from evalkit.prediction.model import PathLike
from evalkit.prediction.program_times import refuse_too_large
from evalkit.prediction.programs import ProgramOptions
from evalkit.prediction.targets import resolve_targets, target_rows
from evalkit.prediction.timed_runs import one_row_for_each, table_to_fill_in
from evalkit.prediction.validation import blank_what_does_not_fit
from evalkit.prediction.workloads import Request, Workloads, make_request, read_workloads
from evalkit.protocols.covariance import OtherGpus
from evalkit.protocols.picking import most_informative
from evalkit.results.scores import log_error
from evalkit.spec.schema import Role

DEFAULT_RUNS = 8
_SHOWN_BUDGETS = (0, 8, 16, 32)
_MOST_RUNS = 1000
_LAUNCH_S = 5e-6  # added to the roofline where no GPU has been measured
# The error to expect comes from leaving out each of these many GPUs, on these many workloads.
_FEWEST_GPUS = 3
_MOST_GPUS = 8
_SAMPLED_WORKLOADS = 300
_FEWEST_SCORED = 4
_FEW_ROWS_SHARE = 0.25  # of the best-covered GPU's rows. A GPU with fewer is not left out


@dataclass(frozen=True)
class Suggestion:
    """Everything that ``evalkit suggest`` shows.

    Attributes
    ----------
    table
        The workloads to time, in order, with an empty ``time_s``.
    shares
        Each one's estimated share of the total time, or None if the launches are not known.
    expected
        For each number of ``runs``, the mean ``log_error`` over the GPUs that were left out in
        turn, and the ``lowest`` and ``highest``. It is empty with fewer than three GPUs.
    findings
        The warnings and notices for the user.
    """

    table: pd.DataFrame
    shares: np.ndarray | None
    expected: pd.DataFrame
    findings: list[Finding]


def suggest(
    data: pd.DataFrame | PathLike | Sequence[PathLike | pd.DataFrame],
    on: str,
    runs: int = DEFAULT_RUNS,
    *,
    gpu: str | None = None,
    gpus: PathLike | None = None,
    precision: str | None = None,
    batch: int | None = None,
    prompt: int | None = None,
    generate: int | None = None,
) -> pd.DataFrame:
    """List the workloads to time on a GPU, so that `predict` learns most about the others.

    Parameters
    ----------
    data : DataFrame, path, or sequence of paths
        Anything that `predict` takes. Runs that it has on this GPU already are allowed for.
    on : str
        The GPU that you will time them on.
    runs : int, default 8
        How many workloads to list.
    gpu, gpus, precision, batch, prompt, generate : optional
        As for `predict`.

    Returns
    -------
    DataFrame
        The table that ``evalkit suggest -o`` writes: the most useful run first, and an empty
        ``time_s``. Fill that in, and call ``predict([data, table], on)``. If the data has three
        GPUs or more, ``attrs["expected_error"]`` maps a number of runs to the log error to expect.

    Raises
    ------
    InputError
        If the GPU is unknown, or no workload is left to time on it.

    Examples
    --------
    >>> import evalkit, pandas as pd
    >>> shapes = pd.DataFrame({"operator": "gemm", "m": [1, 64, 4096], "n": 4096, "k": 4096})
    >>> shapes = shapes.assign(precision="bf16", launches=[1, 1, 100])
    >>> evalkit.suggest(shapes, on="B200", runs=1)[["kernel", "m", "gpu", "time_s"]]
      kernel     m   gpu  time_s
    0   gemm  4096  B200     NaN
    """
    options = ProgramOptions(precision, batch, prompt, generate)
    request = make_request(sources_of(data), gpu, None if gpus is None else Path(gpus), options)
    result = make_suggestion(request, [on] if isinstance(on, str) else list(on), runs)
    for finding in result.findings:
        listener().say(finding.message, finding.level)
    if len(result.expected):
        errors = dict(zip(result.expected["runs"], result.expected["log_error"], strict=True))
        result.table.attrs["expected_error"] = errors
        steps = [f"{percent(error)}% after {budget}" for budget, error in errors.items()]
        listener().say(f"The log error to expect is {', '.join(steps)} runs.")
    return result.table


def make_suggestion(request: Request, on: Sequence[str], runs: int) -> Suggestion:
    """Pick ``runs`` of a request's workloads to time on the one GPU in ``on``."""
    if len(on) != 1:
        raise InputError("--on: name the one GPU to time on. `evalkit list gpus` shows the names.")
    if not isinstance(runs, int | np.integer) or not 1 <= runs <= _MOST_RUNS:
        raise InputError(f"--runs is {runs!r}. Give a whole number from 1 to {_MOST_RUNS:,}.")
    spec = request.spec
    with request.locating():
        catalogue = load_catalogue(request.origin.folder / spec.gpus if spec.gpus else None)
        workloads = read_workloads(request, catalogue)
    measured = workloads.measured
    (gpu,), renamed = resolve_targets([spec.gpu_names.get(on[0], on[0])], measured, catalogue)
    findings = request.guesses.findings() + workloads.findings + renamed
    if request.program and request.program.generation:
        refuse_too_large(request.program.generation, gpu, catalogue)

    rows = target_rows(gpu, measured, workloads.untimed, catalogue, at_listed_clock=False)
    rows = one_row_for_each(rows[rows["communication"] == 0].reset_index(drop=True))
    elsewhere = measured[(measured["gpu"] != gpu) & (measured["communication"] == 0)]
    rows["predicted_s"] = _rough_times(rows, elsewhere, catalogue)
    findings += blank_what_does_not_fit(rows, catalogue)
    rows = rows.dropna(subset="predicted_s").reset_index(drop=True)
    timed = (rows["source_gpu"] == gpu).to_numpy()
    if timed.all():
        raise InputError(
            f"No workload is left to time on {gpu}: each is measured there, does not fit, or is "
            "communication. Name another GPU after --on."
        )

    picks = _picks(rows, elsewhere, workloads.roles, runs, timed)
    if len(picks) < runs:
        wording = "The data has only {left} left to time on {gpu}."
        findings.append(Finding.of("few", wording, left=count(len(picks), "workload"), gpu=gpu))
    totals = _total_times(rows)
    expected, about = _expected_errors(replace(workloads, measured=elsewhere), runs, catalogue)
    return Suggestion(
        table=table_to_fill_in(rows.take(picks), workloads.roles),
        shares=None if totals is None else totals[picks] / totals.sum(),
        expected=expected,
        findings=list(dict.fromkeys(findings + about)),
    )


def _rough_times(rows: pd.DataFrame, elsewhere: pd.DataFrame, catalogue: Catalogue) -> np.ndarray:
    """Estimate each row's time well enough to weigh it. This takes no fitting to speak of."""
    rows = rows.assign(peak_flops=stand_in_peak(rows, catalogue))
    if elsewhere.empty:
        return np.nan_to_num(roofline_time(rows).to_numpy(float)) + _LAUNCH_S
    return RuleOfThumb().fit(elsewhere, elsewhere["time_s"]).predict(rows)


def _total_times(rows: pd.DataFrame) -> np.ndarray | None:
    """Estimate the time of all of each row's launches, or return None if they are not known."""
    launches = column(rows, "launches")
    if not (launches > 0).any():
        return None
    weights = (column(rows, "total_time_s") / rows["source_s"]).fillna(launches).fillna(1)
    return (weights * rows["predicted_s"]).to_numpy(float)


def _picks(
    rows: pd.DataFrame,
    elsewhere: pd.DataFrame,
    roles: dict[str, Role],
    budget: int,
    timed: np.ndarray | None = None,
) -> np.ndarray:
    others = OtherGpus(elsewhere, elsewhere["time_s"].to_numpy(), roles)
    totals = _total_times(rows)
    weights = np.ones(len(rows)) if totals is None else totals / totals.mean()
    points = others.describe(rows, rows["predicted_s"].to_numpy())
    return most_informative(points, budget, np.random.default_rng(0), weights, timed)


def _expected_errors(
    workloads: Workloads, runs: int, catalogue: Catalogue
) -> tuple[pd.DataFrame, list[Finding]]:
    """Leave each measured GPU out in turn, and see how far suggested runs on it cut the error."""
    measured = _sample(workloads.measured)
    counts = measured["gpu"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    counts = counts[counts >= max(_FEW_ROWS_SHARE * counts.max(), _FEWEST_SCORED + 1)]
    if len(counts) < _FEWEST_GPUS:
        return pd.DataFrame(), []
    counts = counts[:_MOST_GPUS]
    budgets = sorted(n for n in {*_SHOWN_BUDGETS, runs} if n + _FEWEST_SCORED <= counts.min())
    sampled = replace(workloads, measured=measured, untimed=measured.iloc[:0])
    errors = {gpu: _errors_without(gpu, sampled, budgets, catalogue) for gpu in counts.index}
    table = pd.DataFrame({gpu: row for gpu, row in errors.items() if row}, index=budgets)
    if table.empty:
        return pd.DataFrame(), []
    summary = table.agg(["mean", "min", "max"], axis=1)
    summary.columns = ["log_error", "lowest", "highest"]
    wording = "The error to expect is from leaving out each of {gpus} in turn."
    about = Finding.of("expected-error", wording, gpus=listing(table.columns, _MOST_GPUS))
    return summary.reset_index(names="runs"), [about]


def _sample(measured: pd.DataFrame) -> pd.DataFrame:
    numbers = measured.groupby(list(WORKLOAD)).ngroup().to_numpy()
    drawn = np.random.default_rng(0).permutation(np.unique(numbers))[:_SAMPLED_WORKLOADS]
    return measured[np.isin(numbers, drawn)].reset_index(drop=True)


def _errors_without(
    gpu: str, workloads: Workloads, budgets: list[int], catalogue: Catalogue
) -> list[float]:
    """Predict one measured GPU from the others, and score what is not timed under each budget.

    Returns nothing if `predict` could not be asked about this GPU without its rows.
    """
    on_gpu = workloads.measured["gpu"] == gpu
    elsewhere = workloads.measured[~on_gpu].reset_index(drop=True)
    try:
        rows, _ = predict_rows(replace(workloads, measured=elsewhere), [gpu], (), catalogue)
    except InputError:
        return []
    truth = workloads.measured.loc[on_gpu, [*WORKLOAD, "time_s"]]
    rows = rows.merge(truth.rename(columns={"time_s": "measured_s"})).dropna(subset="predicted_s")
    if len(rows) <= budgets[-1]:
        return []
    predicted = rows["predicted_s"].to_numpy()
    measured_s = rows.pop("measured_s").to_numpy()
    picks = _picks(rows, elsewhere, workloads.roles, budgets[-1])
    correction = RunCorrection(elsewhere, elsewhere["time_s"], workloads.roles)

    errors = []
    for timed in (picks[:budget] for budget in budgets):
        correction.fit(rows.take(timed), measured_s[timed], predicted[timed])
        log_factors, _ = correction.predict(rows, predicted)
        scored = {"measured_s": measured_s, "predicted_s": predicted * np.exp(log_factors)}
        errors.append(log_error(pd.DataFrame(scored).drop(index=timed), TARGET))
    return errors
