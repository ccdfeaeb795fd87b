"""Clocks and power limits that were set for a run, which are part of its workload.

Rows that differ only in such a setting are a sweep, and must not be merged as repeats. But a table
may also record a clock that was only observed, and that drifts between true repeats. The values
tell the two apart: a sweep returns to the same few levels for each workload.
"""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KEY, SETTINGS, WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.table import as_text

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
                rows.loc[on_gpu, "level"] = _without_jitter(rows.loc[on_gpu, "level"])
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


def _without_jitter(clocks: pd.Series) -> pd.Series:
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
