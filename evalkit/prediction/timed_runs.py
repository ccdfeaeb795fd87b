"""The table that `suggest` writes, and reading it back for `predict` once its times are filled in.

Only its keys and times are read. The rest of each row comes from the workload's own row in the
data, so a run keeps its launches and counters, however the data's columns are titled.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit._support.formatting import figures, seconds
from evalkit._support.frames import column
from evalkit.data.checks.outliers import impossible_finding, impossible_rows
from evalkit.data.columns import BOOKKEEPING, KEY, SETTINGS, SPECIFICATIONS, TIMINGS, WORKLOAD
from evalkit.data.findings import Finding
from evalkit.data.profilers import is_export
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.sheet import Source
from evalkit.data.readers.titles import find_title
from evalkit.data.readers.user_table import read_user_sheet, to_measurements
from evalkit.hardware.catalogue import Catalogue
from evalkit.models.analytical.rule_of_thumb import LONGEST_FLOOR_S
from evalkit.prediction.assumptions import TIME_COLUMNS
from evalkit.prediction.estimates import TIMED_SHAPE, estimate_times
from evalkit.prediction.targets import SOURCE_COLUMNS, target_rows
from evalkit.prediction.validation import resolve_gpu
from evalkit.spec.schema import DataSpec, FrameSource, Role

SUGGESTED = "suggested"  # the column that marks such a table, with values such as "3 of 8"
Data: TypeAlias = pd.DataFrame | Sequence[str | pd.DataFrame]

_NOT_TABLES = (".json", ".gz", ".yaml", ".yml")
_PLAIN = DataSpec(source=["runs"])
# A time in milliseconds under `time_s` is 1,000 times too long. No GPU is this much slower.
_MOST_SLOWDOWN = 100
_LAUNCH_S = 10e-6
# A wild run misses the time that the other runs imply by the first factor, and that time's interval
# by the second. None of 512 runs that were picked on the development datasets did both.
_WILD_FACTOR = 5
_WILD_BEYOND_INTERVAL = 3
_REPEATS_AGREE = 2  # the largest ratio between repeats of a run that confirm each other


def table_to_fill_in(rows: pd.DataFrame, roles: dict[str, Role]) -> pd.DataFrame:
    """List these workloads in order, with an empty time and all that describes their work."""
    left_out = {*KEY, *SPECIFICATIONS, *SETTINGS, *BOOKKEEPING} - {"launches", "launched_by"}
    names = [name for name in rows if roles.get(name) == "static" and name not in left_out]
    described = rows[names].dropna(axis=1, how="all")
    for name, values in described.select_dtypes("float").items():
        if ((values % 1 == 0) & (values.abs() < np.iinfo(np.int64).max)).sum() == values.count():
            described[name] = values.astype("Int64")  # a size of 4096, and not 4096.0
    places = [f"{place} of {len(rows)}" for place in range(1, len(rows) + 1)]
    table = pd.concat([rows[list(KEY)].assign(time_s=np.nan), described], axis=1)
    return table.assign(**{SUGGESTED: places}).reset_index(drop=True)


def refuse_overwriting_times(path: Path) -> None:
    """Refuse to write over a table of suggested runs in which the user has filled in a time."""
    if not path.is_file() or not path.stat().st_size or not _is_suggested(str(path)):
        return
    rows = to_measurements(read_user_sheet(path, _PLAIN), _PLAIN, load_catalogue()).frame
    if rows["time_s"].notna().any():
        raise InputError(
            f"{path}: has times that you filled in, and would be overwritten. Give another name "
            "after -o. To get further runs, give this file beside the data too."
        )


def split_timed_runs(data: Data) -> tuple[pd.DataFrame | list[str], list[Source]]:
    """Separate the tables of suggested runs from the data that they were suggested for."""
    parts = _parts_of(data) if isinstance(data, pd.DataFrame) else list(data)
    are_runs = [len(parts) > 1 and _is_suggested(part) for part in parts]
    if all(are_runs):
        are_runs = [False] * len(parts)
    runs = [_source_of(part) for part, is_runs in zip(parts, are_runs, strict=True) if is_runs]
    rest = [part for part, is_runs in zip(parts, are_runs, strict=True) if not is_runs]
    names = [part for part in rest if isinstance(part, str)]
    if len(names) == len(rest):
        return names, runs
    if len(rest) > 1:
        raise InputError(
            "data may be one DataFrame, or several files, beside the tables that `suggest` gave. "
            "Join the DataFrames into one."
        )
    return rest[0], runs


def _parts_of(table: pd.DataFrame) -> list[str | pd.DataFrame]:
    """Undo the concatenation of measurements and suggested runs."""
    is_run = column(table, SUGGESTED).notna().to_numpy()
    if is_run.all() or not is_run.any():
        return [table]
    return [
        table[~is_run].dropna(axis=1, how="all"),
        table[is_run].filter([*KEY, "time_s", SUGGESTED]),
    ]


def _source_of(part: str | pd.DataFrame) -> Source:
    return FrameSource.of(part) if isinstance(part, pd.DataFrame) else Path(part)


def _is_suggested(part: str | pd.DataFrame) -> bool:
    if isinstance(part, pd.DataFrame):
        return SUGGESTED in part and bool(part[SUGGESTED].notna().all())
    path = Path(part)
    if not path.is_file() or path.suffix.lower() in _NOT_TABLES or is_export(path):
        return False
    return find_title(SUGGESTED, read_user_sheet(path, _PLAIN).titles) is not None


def add_timed_runs(
    sources: Sequence[Source],
    measured: pd.DataFrame,
    untimed: pd.DataFrame,
    roles: dict[str, Role],
    catalogue: Catalogue,
) -> tuple[pd.DataFrame, pd.DataFrame, list[Finding]]:
    """Add the runs to the ``measured`` rows, and take their workloads out of the ``untimed`` ones.

    A workload that was timed several times gets the median. A wild run is left out.
    """
    runs = pd.concat([_read_runs(source, measured, catalogue) for source in sources])
    known = pd.concat([measured[list(WORKLOAD)], untimed[list(WORKLOAD)]])
    unknown = runs[~_is_among(runs, known, WORKLOAD)]
    if len(unknown):
        place, kernel, config = unknown.iloc[0][["place", *WORKLOAD]]
        raise InputError(
            f'{place}: the data has no workload "{kernel}" ({config}). Give `predict` the data and '
            "options that `suggest` had, and leave `kernel` and `config` as they were written."
        )
    label = listing(map(str, sources))
    if runs.empty:
        wording = "{path}: no time is filled in, so it is not used."
        return measured, untimed, [Finding.of("timed-runs", wording, "warning", path=label)]

    runs = runs.merge(_uncorrected_times(runs, measured, untimed, roles, catalogue), "left")
    for path, of_file in runs.groupby("path"):
        _refuse_another_unit(of_file, str(path))
    runs, findings = _without_wild_runs(runs)
    if runs.empty:
        return measured, untimed, findings

    times = runs.groupby(list(KEY))["time_s"].median()
    rows = pd.concat(
        [_as_measured(times, gpu, measured, untimed, catalogue) for gpu in runs["gpu"].unique()],
        ignore_index=True,
    )
    impossible = impossible_rows(rows, catalogue)
    findings += [impossible_finding(rows, impossible)] if impossible.any() else []
    rows = rows[~impossible].drop(columns=list(SOURCE_COLUMNS.values()))
    if len(rows):
        wording = "{path}: the predictions for {gpus} are corrected by the {rows:,} timed there."
        gpus = list(rows["gpu"].unique())
        findings.append(Finding.of("timed-runs", wording, path=label, gpus=gpus, rows=len(rows)))
    kept = measured[~_is_among(measured, rows, KEY)]
    return (
        pd.concat([kept, rows], ignore_index=True) if len(kept) else rows.reset_index(drop=True),
        untimed[~_is_among(untimed, rows, WORKLOAD)],
        findings,
    )


def _read_runs(source: Source, measured: pd.DataFrame, catalogue: Catalogue) -> pd.DataFrame:
    """Read the rows that have a time, each with its file's ``path`` and its ``place`` there."""
    sheet = read_user_sheet(source, _PLAIN)
    rows = to_measurements(sheet, _PLAIN, catalogue).frame
    if "config" not in rows:
        raise InputError(f"{sheet.path}: has no `config`. Keep the columns that `suggest` wrote.")
    rows = rows[[*KEY, "time_s"]].dropna(subset="time_s")
    own = measured["gpu"].unique()
    for line, name in rows["gpu"].drop_duplicates().items():
        rows.loc[rows["gpu"] == name, "gpu"] = resolve_gpu(name, own, catalogue, sheet.place(line))
    return rows.assign(path=str(sheet.path), place=[sheet.place(line) for line in rows.index])


def _is_among(rows: pd.DataFrame, others: pd.DataFrame, key: Sequence[str]) -> np.ndarray:
    keys, other_keys = (pd.MultiIndex.from_frame(table[list(key)]) for table in (rows, others))
    return np.asarray(keys.isin(other_keys))


def _as_measured(
    times: pd.Series, gpu: str, measured: pd.DataFrame, untimed: pd.DataFrame, catalogue: Catalogue
) -> pd.DataFrame:
    """Build the measured rows of one GPU's runs. ``times`` is indexed by ``KEY``."""
    rows = one_row_for_each(target_rows(gpu, measured, untimed, catalogue, at_listed_clock=False))
    time_s = times.reindex(pd.MultiIndex.from_frame(rows[list(KEY)])).to_numpy()
    total_time_s = column(rows, "total_time_s") * time_s / rows["source_s"]
    rows[TIMED_SHAPE] = column(rows, TIMED_SHAPE).mask(rows["source_s"].isna(), 1.0)
    # Throughputs and cycles belong to the run on the other GPU.
    rows = rows.drop(columns=list(TIMINGS), errors="ignore")
    return rows.assign(time_s=time_s, total_time_s=total_time_s).dropna(subset="time_s")


def one_row_for_each(rows: pd.DataFrame) -> pd.DataFrame:
    """Merge the rows of a workload that a table of shapes lists twice, adding up its launches."""
    if not rows.duplicated(list(WORKLOAD)).any():
        return rows
    rows = rows.assign(launches=column(rows, "launches").fillna(1))
    rows["launches"] = rows.groupby(list(WORKLOAD))["launches"].transform("sum")
    return rows.drop_duplicates(list(WORKLOAD), ignore_index=True)


def _uncorrected_times(
    runs: pd.DataFrame,
    measured: pd.DataFrame,
    untimed: pd.DataFrame,
    roles: dict[str, Role],
    catalogue: Catalogue,
) -> pd.DataFrame:
    """Predict the runs' workloads without the runs. A collective gets no row."""
    measured, untimed = (
        rows[_is_among(rows, runs, WORKLOAD) & (rows["communication"] == 0)]
        for rows in (measured, untimed)
    )
    columns = [*KEY, *TIME_COLUMNS]
    if measured.empty and untimed.empty:
        return runs.reindex(columns=columns).iloc[:0]
    parts = [
        target_rows(gpu, measured, untimed, catalogue, at_listed_clock=False)
        for gpu in runs["gpu"].unique()
    ]
    rows = pd.concat(parts).drop_duplicates(list(KEY), ignore_index=True)
    estimates, _ = estimate_times(rows.assign(is_measured=False), measured, roles, (), catalogue)
    return estimates[columns]


def _without_wild_runs(runs: pd.DataFrame) -> tuple[pd.DataFrame, list[Finding]]:
    """Leave out each run that the others on its GPU contradict, unless a repeat confirms it.

    The correction discounts such a run, but its own time would still count in every total.
    """
    runs = runs.assign(**_implied_times(runs))
    times = runs["time_s"]
    repeats = runs.groupby(list(KEY))["time_s"]
    spread = repeats.transform("max") / repeats.transform("min")
    is_confirmed = (repeats.transform("size") > 1) & (spread < _REPEATS_AGREE)
    is_wild = ((times < runs["shortest_s"]) | (times > runs["longest_s"])) & ~is_confirmed
    wording = (
        '{place}: left out "{kernel}", which took {time} where about {implied} is expected from '
        "the data and the other runs. Check its time and unit. If a second timing agrees, add it "
        "as another row, and both are used."
    )
    findings = [
        Finding.of(
            "wild-run",
            wording,
            "warning",
            place=run["place"],
            kernel=run["kernel"],
            time=seconds(run["time_s"]),
            implied=seconds(run["implied_s"]),
        )
        for _, run in runs[is_wild].iterrows()
    ]
    return runs[~is_wild], findings


def _implied_times(runs: pd.DataFrame) -> dict[str, pd.Series]:
    """Give the time that a GPU's runs imply for each of them, and the range of credible times."""
    by_gpu = runs["gpu"]
    # The prediction counts as one more run, so that it decides between two that disagree.
    ratios = (runs["time_s"] / runs["predicted_s"]).groupby(by_gpu)
    factor = ratios.transform(lambda ratio: np.exp(np.nanmedian([0, *np.log(ratio)])))
    implied, low, high = (factor * runs[name] for name in TIME_COLUMNS)
    # Any short kernel may take as long as a launch does on this machine.
    second_shortest = runs.groupby(by_gpu)["time_s"].transform(
        lambda times: min([*sorted(times)[1:2], LONGEST_FLOOR_S])
    )
    longest = _WILD_FACTOR * implied.clip(lower=second_shortest)
    return {
        "implied_s": implied,
        "shortest_s": (implied / _WILD_FACTOR).clip(upper=low / _WILD_BEYOND_INTERVAL),
        "longest_s": longest.clip(lower=high * _WILD_BEYOND_INTERVAL),
    }


def _refuse_another_unit(runs: pd.DataFrame, label: str) -> None:
    slowdown = (runs["time_s"] / runs["predicted_s"].clip(lower=_LAUNCH_S)).median()
    if slowdown > _MOST_SLOWDOWN or slowdown < 1 / _MOST_SLOWDOWN:
        how = f"{figures(slowdown)} times longer" if slowdown > 1 else "far shorter"
        raise InputError(
            f"{label}: the times are {how} than expected. `time_s` is in seconds, for one launch. "
            "For another unit, retitle the column, as in `time_ms` or `time_us`."
        )
