"""Clocks and power limits as the conditions of a run.

A condition is set before the run, so models see it. A clock that the card chose under load is an
outcome, and they must not. A *job* is a workload apart from its conditions.
"""

import re
from collections.abc import Collection

import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import SETTINGS
from evalkit.data.findings import Finding
from evalkit.data.readers.titles import match_title
from evalkit.data.repeats import without_jitter
from evalkit.data.table import Measurements, as_text, config_from
from evalkit.hardware.catalogue import RATED_MEMORY_CLOCK, Catalogue

AMOUNTS_OF_WORK = ("flops", "bytes", "problem_size")
_CLOCKS = ("memory_clock_mhz", "clock_mhz")
_NEARLY_ALL = 0.9
_PARAMETER = re.compile(r"(?:^| )([^=]+)=\S+")  # one part of a config, such as `m=64`
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def hide_chosen_clocks(data: Measurements, trusted: Collection[str]) -> None:
    """Hide each clock that varies on a GPU though nothing shows that it was set.

    Such a clock follows the power drawn, and so gives it away. It says much about the time only
    where the power limit was swept, so for the time that is the only place where it is hidden.
    """
    frame = data.frame.reset_index(drop=True)
    for name in frame.select_dtypes("number").columns.intersection(_CLOCKS).difference([*trusted]):
        hidden = []
        for gpu, rows in frame.groupby("gpu"):
            is_limit_swept = column(rows, "power_limit_w").nunique() > 1
            if rows[name].nunique() < 2 or (data.target.is_time and not is_limit_swept):
                continue
            levels = without_jitter(rows[name])
            if levels.nunique() == 1 or _was_set(rows, name, levels):
                frame.loc[rows.index, name] = levels
            else:
                hidden.append(gpu)
        if not hidden:
            continue
        is_hidden = frame["gpu"].isin(hidden)
        if name == "clock_mhz":
            loaded = column(frame, "loaded_clock_mhz")
            frame["loaded_clock_mhz"] = loaded.fillna(frame[name].where(is_hidden))
        frame[name] = frame[name].mask(is_hidden)
        finding = Finding.of(
            "chosen-clock",
            "`{column}` varies between the workloads of {gpus} as a clock that the card chose "
            "does, so no model sees it.",
            "warning",
            advice="If it was set before each run, add `trust: [{column}]` to `data`.",
            column=name,
            gpus=hidden,
        )
        data.findings.append(finding)
    data.frame = frame


def _was_set(rows: pd.DataFrame, name: str, levels: pd.Series) -> bool:
    """Whether one GPU's configs state their clock, or several jobs each ran at all the levels."""
    if rows["config"].str.contains(f"(?:^| ){name}=").any():
        return True
    stated = zip(as_text(rows[name].dropna()), rows.loc[rows[name].notna(), "config"], strict=True)
    if (
        pd.Series([clock in _NUMBER.findall(config) for clock, config in stated]).mean()
        >= _NEARLY_ALL
    ):
        return True
    others = [other for other in (*AMOUNTS_OF_WORK, *SETTINGS) if other in rows and other != name]
    of_jobs = levels.groupby([rows[key] for key in ("kernel", *others)], dropna=False).nunique()
    return len(of_jobs) > 1 and bool(of_jobs.mean() >= _NEARLY_ALL * levels.nunique())


def with_rated_memory_clocks(
    catalogue: Catalogue, frame: pd.DataFrame
) -> tuple[Catalogue, list[Finding]]:
    """Take the highest of a GPU's swept memory clocks as its rated one, unless that is known.

    The built-in catalogue lists none, since tools state one memory's clock in several multiples.
    """
    if "memory_clock_mhz" not in frame:
        return catalogue, []
    clocks = frame["memory_clock_mhz"].where(frame["memory_clock_mhz"] > 0)
    levels = clocks.groupby(frame["gpu"]).transform(without_jitter).groupby(frame["gpu"])
    rated = catalogue.table[RATED_MEMORY_CLOCK]
    highest = levels.max()[levels.nunique() > 1]
    highest = highest[highest.index.isin(rated.index[rated.isna()])]
    if highest.empty:
        return catalogue, []
    finding = Finding.of(
        "memory-clock",
        "Bandwidth follows `memory_clock_mhz`. The highest is taken to be the rated one: {clocks}.",
        advice=f"If it is not, give `{RATED_MEMORY_CLOCK}` in a table given as `gpus`.",
        clocks=[f"{clock:,.0f} MHz on {gpu}" for gpu, clock in highest.items()],
    )
    table = catalogue.table.assign(**{RATED_MEMORY_CLOCK: rated.fillna(highest)})
    return Catalogue(table), [finding]


def is_swept(rows: pd.DataFrame) -> pd.Series:
    """Tell for each row whether its kernel ran under several conditions on its GPU."""
    settings = rows.reindex(columns=list(SETTINGS)).groupby([rows["kernel"], rows["gpu"]])
    return settings.transform("nunique").gt(1).any(axis=1)


def has_opaque_configs(rows: pd.DataFrame) -> bool:
    """Whether conditions were swept, but no config names one, as ``clock_mhz=900`` does."""
    return bool(is_swept(rows).any()) and jobs_of(rows).equals(rows["config"].astype("str"))


def jobs_of(rows: pd.DataFrame, *, by_work: bool = False) -> pd.Series:
    """Label each row's job within its kernel: its config, without any clock or power limit.

    With ``by_work``, the label is the row's work and precision, for configs that are mere names.
    """
    if by_work:
        return config_from(rows, [name for name in (*AMOUNTS_OF_WORK, "precision") if name in rows])
    configs = rows["config"].astype("str")
    jobs = {config: _without_conditions(config) for config in configs.dropna().unique()}
    return configs.map(jobs).astype("str")


def _without_conditions(config: str) -> str:
    def kept(parameter: re.Match[str]) -> str:
        title = parameter[1].removeprefix("tuned_")
        for start in (title, title.rpartition(" ")[2]):
            match = match_title(start)
            if match and match.name in SETTINGS:
                return parameter[0][: parameter[0].rindex(start)].removesuffix("tuned_").rstrip()
        return parameter[0]

    job = _PARAMETER.sub(kept, config)
    return config if job == config else job.strip() or "default"
