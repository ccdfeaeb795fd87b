"""Merge the repeats of a workload into one row, and tell a sweep of clocks from repeats.

Rows that differ only in a clock or power limit that was set are different workloads. But a table
may also record a clock that was only observed, and that drifts between true repeats. The values
tell the two apart: a sweep returns to the same few levels for each workload.
"""

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from evalkit._support.frames import column
from evalkit.data.columns import KEY, KNOWN_ROLES, SETTINGS, WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.table import as_text, in_key_order
from evalkit.spec.schema import Role

WIDE_SPREAD = 1.5  # upper over lower quartile; for a few repeats, slowest over fastest
_ENOUGH_FOR_QUARTILES = 5
_SUMMED = ("launches", "total_time_s")
_AMOUNTS_OF_WORK = ("problem_size", "flops", "bytes", "precision")


def merge_repeats(frame: pd.DataFrame, dataset: str = "") -> tuple[pd.DataFrame, list[Finding]]:
    """Merge the rows that share a key into their median, and sort the table by key.

    Launch counts and total times are summed. Give ``dataset`` for a public one: the findings then
    name it, and leave out advice that a user cannot follow.
    """
    repeated = frame.duplicated(list(KEY), keep=False)
    if not repeated.any():
        return in_key_order(frame), []
    groups = frame[repeated].groupby(list(KEY))
    values = [name for name in frame if name not in KEY]
    numeric = [name for name in values if pd.api.types.is_numeric_dtype(frame[name])]
    merged = groups[numeric].median()
    for name in values:
        if name in _SUMMED:
            merged[name] = groups[name].sum(min_count=1)
        elif name not in numeric:
            merged[name] = groups[name].min()
    count = Finding.of(
        "repeats",
        _with_dataset_name(dataset, "{rows:,} repeated rows became {merged:,}, by their median."),
        dataset=dataset,
        rows=repeated.sum(),
        merged=len(merged),
    )
    rows = pd.concat([frame[~repeated], merged.reset_index()])[frame.columns]
    return in_key_order(rows), [count, *_spread_findings(groups["time_s"], dataset)]


def unequal_repeats(frame: pd.DataFrame, roles: dict[str, Role]) -> list[Finding]:
    """Warn of rows that share a key, and so will be merged, but describe different work."""
    names = [name for name in _AMOUNTS_OF_WORK if name in frame]
    names += [name for name in frame if name not in KNOWN_ROLES and roles.get(name) == "static"]
    if not names:
        return []
    repeats = frame.loc[frame.duplicated(list(KEY), keep=False), [*KEY, *names]]
    distinct = repeats.groupby(list(KEY)).nunique()
    differing = [name for name in names if (distinct[name] > 1).any()]
    if not differing:
        return []
    finding = Finding.of(
        "repeats-differ",
        "Rows that differ in {columns} share a `config`, and were merged as repeats.",
        "warning",
        advice="If they are different workloads, say so with "
        "`columns: {{config: [config, {columns}]}}`.",
        columns=differing,
    )
    return [finding]


def _with_dataset_name(dataset: str, wording: str) -> str:
    return "{dataset}: " + wording if dataset else wording


def _spread_findings(times: SeriesGroupBy, dataset: str) -> list[Finding]:
    """Warn of the workloads whose repeats differ by more than ``WIDE_SPREAD`` times."""
    fastest = times.min()
    slowest = times.max()
    of_quartiles = times.quantile(0.75) / times.quantile(0.25)
    spread = of_quartiles.where(times.count() >= _ENOUGH_FOR_QUARTILES, slowest / fastest)
    wide = spread[spread > WIDE_SPREAD]
    if wide.empty:
        return []
    worst = wide.idxmax()
    wording = (
        "The repeats of {workloads:,} of {of:,} workloads disagree by more than {limit} times."
    )
    advice = (
        "If they do unequal work, add the column that tells them apart to "
        "`columns: {{config: [...]}}`."
    )
    finding = Finding.of(
        "repeats-disagree",
        _with_dataset_name(dataset, wording),
        "warning",
        measured='The worst is "{kernel}" ({config}) on {gpu}, '
        "from {fastest_s:.3g} to {slowest_s:.3g} s.",
        advice="" if dataset else advice,
        dataset=dataset,
        workloads=len(wide),
        of=len(spread),
        limit=WIDE_SPREAD,
        fastest_s=fastest[worst],
        slowest_s=slowest[worst],
        **dict(zip(KEY, worst, strict=True)),
    )
    return [finding]


# Sweeps of a clock or a power limit

# Each of these is the ratio of two clocks.
_JITTER = 1.025  # readings this close are one level
_COARSE_STEP = 1.04  # boost moves a clock in steps of about 1%
_NARROWEST_SWEEP = 1.05
_WIDEST_DRIFT = 1.5
# Shares of the cells in a table of workloads by levels.
_MOSTLY_RUN = 0.6
_MOSTLY_EQUAL = 0.75
_FEWEST_EVEN_LEVELS = 4


def with_settings_in_config(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Append each swept setting to ``config``, as in ``m=64 clock_mhz=1005``.

    A setting that never differs between the rows of one workload on one GPU, such as each GPU's
    rated clock, changes nothing.
    """
    findings = []
    # The power limit comes first, since an observed clock follows it.
    for name in SETTINGS:
        if name not in frame or not pd.api.types.is_numeric_dtype(frame[name]):
            continue
        rows = frame[list(KEY)].assign(level=_settable_values(frame, name)).reset_index(drop=True)
        rows["gpu"] = rows["gpu"].fillna("")
        varies = rows.groupby(list(KEY))["level"].transform("nunique") > 1
        swept = []
        drifting = []
        for gpu in rows.loc[varies, "gpu"].unique():
            on_gpu = rows["gpu"] == gpu
            if name != "power_limit_w":  # a limit is never observed, so it cannot drift
                rows.loc[on_gpu, "level"] = without_jitter(rows.loc[on_gpu, "level"])
            if name == "power_limit_w" or _is_sweep(rows[on_gpu]):
                swept.append(gpu)
            elif _spans(rows[on_gpu]).max() > _NARROWEST_SWEEP:
                drifting.append(gpu)
        if swept:
            frame = frame.assign(config=_labelled_configs(rows, name, swept).array)
            wording = "`{column}` was swept on {gpus}, so it is part of each workload's `config`."
            findings.append(Finding.of("settings", wording, column=name, gpus=swept))
        if drifting:
            findings.append(_drift_finding(name, drifting))
    return frame, findings


def _settable_values(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return the column without the clocks that Nsight Compute measured."""
    values = frame[name].where(frame[name] > 0).astype(float)
    return values if name == "power_limit_w" else values.mask(column(frame, "tool") == "ncu")


def without_jitter(clocks: pd.Series) -> pd.Series:
    """Replace each tight cluster of readings, such as 1004.6 to 1005.3, by its rounded median."""
    ordered = clocks.dropna().sort_values()
    clusters = ordered.groupby((ordered / ordered.shift() > _JITTER).cumsum())
    is_tight = clusters.transform("max") <= _JITTER * clusters.transform("min")
    return ordered.mask(is_tight, clusters.transform("median").round()).reindex(clocks.index)


def _spans(rows: pd.DataFrame) -> pd.Series:
    """Return the highest level over the lowest, for each workload that has several."""
    levels = rows.groupby(list(WORKLOAD))["level"]
    spans = levels.max() / levels.min()
    return spans[spans > 1]


def _is_sweep(rows: pd.DataFrame) -> bool:
    """Return whether one GPU's clock levels were chosen, as opposed to drifting."""
    spans = _spans(rows)
    if spans.empty or spans.median() < _NARROWEST_SWEEP:
        return False
    if spans.median() > _WIDEST_DRIFT:
        return True
    rows = rows[pd.MultiIndex.from_frame(rows[list(WORKLOAD)]).isin(spans.index)]
    runs = rows.groupby([*WORKLOAD, "level"]).size()
    levels = np.sort(rows["level"].dropna().unique())
    cells = len(spans) * len(levels)
    if np.median(levels[1:] / levels[:-1]) >= _COARSE_STEP:
        return len(runs) >= _MOSTLY_RUN * cells
    # Boost visits finely spaced levels too, but not each one equally often.
    is_even = len(levels) >= _FEWEST_EVEN_LEVELS and np.ptp(np.diff(levels)) <= 1
    is_regular = runs.value_counts().max() >= _MOSTLY_EQUAL * cells
    return bool(is_regular and (len(spans) > 1 or is_even))


def _labelled_configs(rows: pd.DataFrame, name: str, swept: list[str]) -> pd.Series:
    """Return ``config`` with the setting's level appended.

    A GPU's highest level is taken for its default, and gets no label unless every GPU ran it. So
    GPUs with different rated clocks still line up, each at full speed.
    """
    levels = rows["level"]
    by_gpu = levels.groupby(rows["gpu"])
    levels = levels.where(rows["gpu"].isin(swept) | (by_gpu.transform("nunique") == 1))
    is_shared = rows["gpu"].groupby(levels).transform("nunique") == rows["gpu"].nunique()
    # Where a swept GPU has blank rows, those are its default.
    has_blanks = rows["gpu"].isin(swept) & levels.isna().groupby(rows["gpu"]).transform("any")
    is_default = (levels == by_gpu.transform("max")) & ~is_shared & ~has_blanks
    labels = f"{name}=" + as_text(levels.mask(is_default))
    labelled = (rows["config"] + " " + labels).mask(rows["config"] == "default", labels)
    return labelled.fillna(rows["config"])


def _drift_finding(name: str, gpus: list[str]) -> Finding:
    return Finding.of(
        "drift",
        "`{column}` varies irregularly between the repeats of a workload on {gpus}, so it is taken "
        "to have drifted, and the repeats are merged.",
        advice="If it was set, add it to `columns: {{config: [...]}}`.",
        column=name,
        gpus=gpus,
    )
