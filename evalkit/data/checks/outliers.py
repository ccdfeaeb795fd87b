"""Rows whose measured time cannot be right: impossible rows and spikes, and the spec's ``drop``."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.frames import column
from evalkit.data.checks.spikes import SPIKE, isolated_spike_ratios
from evalkit.data.columns import KEY
from evalkit.data.findings import Finding
from evalkit.data.table import LEFT_OUT_COLUMNS, Measurements
from evalkit.hardware.catalogue import Catalogue
from evalkit.hardware.peaks import peak_at, precisions_of
from evalkit.hardware.precisions import PRECISIONS
from evalkit.hardware.roofline import least_times, roofline_times

# Impossible rows are a systematic error, such as a wrong unit, from this share and this number of
# the rows of a table, a GPU, a kernel, or a kernel on one GPU.
SYSTEMATIC_SHARE = 0.2
SYSTEMATIC_ROWS = 3
# A shape with no precision is counted as fp32, which has four times the bytes of fp8.
_FP32_OVER_FP8_BYTES = 4
# For each bound of the roofline: what to call it, and the columns to check.
_BOUNDS = {
    "compute": ("arithmetic peak", "`flops`, `precision` (tensor cores have their own peak)"),
    "dram": ("DRAM bandwidth", "`bytes`"),
}
_WORST = 'The worst is "{kernel}" ({config}) on {gpu}, {factor:,.1f} times too {side}.'


def drop_outliers(
    data: Measurements, unsampled: pd.DataFrame, drop: Sequence[str], catalogue: Catalogue
) -> None:
    """Move the kinds of row listed in ``drop`` from ``data.frame`` to ``data.left_out``.

    ``data.frame`` has its GPU specifications. Its index holds each row's position in
    ``unsampled``, the table before ``configs_per_kernel``, where a spike's neighbours are found.
    """
    frame = data.frame
    reasons = pd.Series(index=frame.index, dtype="str")
    if "impossible" in drop:
        impossible = impossible_rows(frame, catalogue)
        refuse_many_impossible(frame, impossible)
        if impossible.all():
            raise _refusal(frame, impossible, "")
        if impossible.any():
            reasons[impossible] = "impossible"
            data.findings.append(impossible_finding(frame, impossible))
    if "spikes" in drop:
        ratios = isolated_spike_ratios(unsampled, data.roles, frame.index.to_numpy())
        ratios[reasons.notna()] = np.nan
        if np.isfinite(ratios).any():
            reasons[np.isfinite(ratios)] = "spikes"
            data.findings.append(_spike_finding(frame, ratios, dropped=True))
    dropped = reasons.notna()
    if dropped.any():
        left_out = frame[dropped].assign(reason=reasons)
        data.left_out = left_out[list(LEFT_OUT_COLUMNS)].reset_index(drop=True)
        data.frame = frame[~dropped]


# Impossible rows


def impossible_rows(frame: pd.DataFrame, catalogue: Catalogue) -> pd.Series:
    """Return whether each row's time is shorter than its GPU's peaks allow.

    ``frame`` has its GPU specifications. Every doubt goes in the row's favour: besides the
    allowances of ``least_times``, fp32 may have run as tf32, and a row that gives no precision may
    have used the GPU's fastest one.
    """
    impossible = _beats_bounds(frame, catalogue).any(axis=1)
    if not impossible.any():
        return impossible
    rows = frame[impossible]
    is_unstated = column(rows, "precision").isna()
    peak = column(rows, "peak_flops")
    for precision in PRECISIONS:
        may_use = is_unstated | ((precisions_of(rows) == "fp32") & (precision == "tf32"))
        peak = np.fmax(peak, peak_at(rows, precision, catalogue).where(may_use))
    traffic = column(rows, "bytes")
    is_assumed_fp32 = is_unstated & column(rows, "operator").notna()
    traffic = traffic.mask(is_assumed_fp32, traffic / _FP32_OVER_FP8_BYTES)
    lenient = rows.assign(peak_flops=peak, bytes=traffic)
    impossible[impossible] = _beats_bounds(lenient, catalogue).any(axis=1).to_numpy()
    return impossible


def refuse_many_impossible(frame: pd.DataFrame, impossible: pd.Series) -> None:
    """Raise ``InputError`` if the impossible rows are too many to be slips.

    A wrong unit affects every row of a table, a GPU or a kernel, but makes only some of them
    impossible. Leaving those out would keep the others, which are just as wrong. A single
    impossible row is never refused.
    """
    if impossible.sum() < 2:
        return
    is_checked = roofline_times(frame).notna().any(axis=1) & frame["time_s"].notna()
    rows = frame.assign(impossible=impossible)[is_checked]
    # A trace's unit is known. If one of its kernels is impossible, the work was overestimated.
    untraced = rows[column(rows, "tool") != "pytorch"]
    groups = [(rows, "")]
    for candidates, keys, wording in (
        (rows, ["gpu"], " on {}"),
        (untraced, ["kernel"], ' of "{}"'),
        (untraced, ["kernel", "gpu"], ' of "{}" on {}'),
    ):
        affected = candidates[candidates.groupby(keys)["impossible"].transform("sum") > 1]
        groups += [(group, wording.format(*names)) for names, group in affected.groupby(keys)]
    systematic = [(group, scope) for group, scope in groups if _is_systematic(group["impossible"])]
    if systematic:
        # Name the group with the most impossible rows, and of those the smallest.
        group, scope = max(systematic, key=lambda one: (one[0]["impossible"].sum(), -len(one[0])))
        raise _refusal(group, group["impossible"], scope)


def impossible_finding(frame: pd.DataFrame, impossible: pd.Series) -> Finding:
    """Return the warning that the impossible rows were left out."""
    return Finding.of(
        "dropped",
        "Left out {rows:,} of {of:,} rows as impossible: they are faster than the GPU's peaks "
        "allow.",
        "warning",
        measured=_WORST,
        advice="Check their time and work. `drop: []` keeps them.",
        reason="impossible",
        rows=impossible.sum(),
        of=len(frame),
        **_fastest(frame[impossible]),
    )


def too_fast_findings(frame: pd.DataFrame, catalogue: Catalogue) -> list[Finding]:
    """Warn of the kept rows that beat a bound of the roofline at their stated precision."""
    findings = []
    for bound, beyond in _beats_bounds(frame, catalogue).items():
        if not beyond.any():
            continue
        limit, columns = _BOUNDS[bound]
        finding = Finding.of(
            "too-fast",
            "{rows:,} of {of:,} times are faster than the GPU's {limit} allows.",
            "warning",
            measured='The worst is "{kernel}" ({config}) on {gpu}, by {factor:,.1f} times.',
            advice=f"Check {columns}, the unit of time, and that the timer waited for the kernel.",
            rows=beyond.sum(),
            of=len(frame),
            limit=limit,
            **_fastest(frame[beyond], bound),
        )
        findings.append(finding)
    return findings


def _beats_bounds(frame: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """Return whether each row is faster than its ``compute`` bound, and than its ``dram`` bound."""
    return least_times(frame, catalogue).gt(frame["time_s"], axis=0)


def _is_systematic(impossible: pd.Series) -> bool:
    are_many = impossible.sum() >= SYSTEMATIC_ROWS and impossible.mean() >= SYSTEMATIC_SHARE
    return bool(are_many or impossible.all())


def _refusal(rows: pd.DataFrame, impossible: pd.Series, scope: str) -> InputError:
    worst = _WORST.format(**_fastest(rows[impossible]))
    return InputError(
        f"{impossible.sum():,} of the {len(rows):,} times{scope} are faster than the GPU's peaks "
        f"allow, which points to a wrong unit. {worst} Check the units of the time, `flops` and "
        "`bytes`, the GPU and `precision`, and that the timer waited for the kernel. In a spec, "
        "`where` leaves rows out, and `drop: []` keeps them as they are.",
        ("source",),
    )


def _fastest(rows: pd.DataFrame, bound: str | None = None) -> dict[str, object]:
    """Describe the row that beats the roofline, or one bound of it, by the largest factor."""
    bounds = roofline_times(rows)
    factors = (bounds[bound] if bound else bounds.max(axis=1)) / rows["time_s"]
    worst = int(factors.argmax())
    return _key_at(rows, worst) | {"factor": factors.iloc[worst], "side": "short"}


# Spikes


def kept_spike_findings(data: Measurements, unsampled: pd.DataFrame) -> list[Finding]:
    """Warn of the spikes that ``drop`` kept. The arguments are those of ``drop_outliers``."""
    ratios = isolated_spike_ratios(unsampled, data.roles, data.frame.index.to_numpy())
    return [_spike_finding(data.frame, ratios, dropped=False)] if np.isfinite(ratios).any() else []


def _spike_finding(frame: pd.DataFrame, ratios: np.ndarray, *, dropped: bool) -> Finding:
    if dropped:
        kind = "dropped"
        wording = "Left out {rows:,} of {of:,} rows as spikes: they are"
        advice = "Measure them again. `drop: []` keeps them."
    else:
        kind = "spikes"
        wording = "{rows:,} of {of:,} times are spikes,"
        advice = "One such row can decide a mean. Measure them again, or add `spikes` to `drop`."
    factors = np.fmax(ratios, 1 / ratios)
    worst = int(np.nanargmax(factors))
    return Finding.of(
        kind,
        wording + " over {limit} times off all their neighbours in size on the same GPU.",
        "warning",
        measured=_WORST,
        advice=advice,
        reason="spikes",
        rows=np.isfinite(ratios).sum(),
        of=len(frame),
        limit=SPIKE,
        factor=factors[worst],
        side="long" if ratios[worst] > 1 else "short",
        **_key_at(frame, worst),
    )


def _key_at(frame: pd.DataFrame, position: int) -> dict[str, object]:
    return {name: frame[name].iloc[position] for name in KEY}
