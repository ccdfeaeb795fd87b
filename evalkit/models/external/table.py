"""Reading a tool's table of predictions, and matching it with the measured rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.data.columns import GPU, KEY
from evalkit.data.readers.sheet import read_table, to_numbers
from evalkit.data.table import as_text
from evalkit.hardware.catalogue import built_in_catalogue
from evalkit.protocols.views import Context

_SPLITS_THAT_OMIT_GPUS = ("from-one-gpu", "leave-both-out", "next-generation")


class Match(NamedTuple):
    """Each row's seconds, or NaN. If the tool seems to cover other data, ``mismatch`` says how."""

    times: np.ndarray
    mismatch: str = ""


def omits_gpus(context: Context) -> bool:
    """Tell whether the split leaves some GPUs out of a fold, so that no match is no error."""
    return context.protocol.split in _SPLITS_THAT_OMIT_GPUS


def check_one_row_each(rows: pd.DataFrame, sources: pd.Series, label: str, advice: str) -> None:
    """Raise ``InputError`` if one prediction matches two GPUs or two workloads.

    ``sources`` identifies the prediction that each row took. ``advice`` has ``{}`` for the name of
    the column that would tell them apart.
    """
    for name in KEY:
        counts = rows[name].groupby(sources).nunique()
        if (counts > 1).any():
            values = rows.loc[sources == (counts > 1).idxmax(), name].unique()
            raise InputError(
                f"{label}: one prediction matches {listing(values, 3)}. {advice.format(name)}"
            )


def read_predictions(path: Path) -> pd.DataFrame:
    """Read and check a table of predictions. Its index is the file's line numbers."""
    table = read_table(path)
    for name in ("kernel", "predicted_s"):
        if name not in table:
            raise InputError(
                f"{path}: no column `{name}` among {listing(table.columns)}. Add or rename one."
            )
    if table.empty:
        raise InputError(f"{path}: has no rows. Add at least one prediction.")
    times = to_numbers(table["predicted_s"], path)
    if (times <= 0).any():
        line = (times <= 0).idxmax()
        raise InputError(
            f"{path}, line {line}: the time is {times[line]:g}, and must be above zero. "
            "Correct it or blank it."
        )
    return table.assign(predicted_s=times)


def match_table(table: pd.DataFrame, rows: pd.DataFrame, label: str, context: Context) -> Match:
    """Look up each row's time in the table. ``label`` names the table in messages."""
    keys = _keys(table, rows, context)
    ours = pd.DataFrame({name: as_text(rows[name]).fillna("") for name in keys})
    theirs = _normalised_keys(rows, table[keys], label)
    theirs = theirs.assign(predicted_s=table["predicted_s"]).drop_duplicates()
    is_second = theirs.duplicated(keys)
    if is_second.any():
        line = is_second.idxmax()
        raise InputError(
            f"{label}, line {line}: a second prediction for {_describe(theirs.loc[line, keys])}. "
            "Keep one, or add the column that tells them apart."
        )

    at = pd.MultiIndex.from_frame(theirs[keys]).get_indexer(pd.MultiIndex.from_frame(ours))
    is_matched = at >= 0
    check_one_row_each(rows, pd.Series(at).where(is_matched), label, "Add the column `{}`.")
    times = np.where(is_matched, theirs["predicted_s"].to_numpy()[at], np.nan)
    if is_matched.any():
        return Match(times)
    work = [name for name in keys if name != "gpu"]
    if omits_gpus(context) and not theirs[work].drop_duplicates().merge(ours[work]).empty:
        return Match(times)
    their_first = _describe(theirs[keys].iloc[0])
    return Match(times, f"It has {their_first}, and the data has {_describe(ours.iloc[0])}.")


def _keys(table: pd.DataFrame, rows: pd.DataFrame, context: Context) -> list[str]:
    """Choose the columns to join on. Without ``config``, static columns identify the workload."""
    keys = [name for name in KEY if name in table]
    if "config" in table:
        return keys
    static = [name for name in rows if context.roles.get(name) == "static" and rows[name].count()]
    not_work = (*KEY, *GPU, *context.stand_ins)
    return keys + [name for name in static if name in table and name not in not_work]


def _normalised_keys(rows: pd.DataFrame, keys: pd.DataFrame, label: str) -> pd.DataFrame:
    """Convert the table's keys to text, with numbers and GPUs spelt as they are in ``rows``."""
    spelt = {}
    for name, cells in keys.items():
        is_number = pd.api.types.is_numeric_dtype(rows[name])
        values = to_numbers(cells, Path(label)) if is_number else cells
        spelt[name] = as_text(values).fillna("")
    if "gpu" in spelt:
        measured = set(rows["gpu"])
        names = {gpu: _gpu_name(gpu, measured, label) for gpu in spelt["gpu"].unique()}
        spelt["gpu"] = spelt["gpu"].map(names)
    return pd.DataFrame(spelt)


def _gpu_name(name: str, measured: set[str], label: str) -> str:
    if name in measured:
        return name
    try:
        return built_in_catalogue().resolve(name) or name
    except InputError:
        raise InputError(
            f'{label}: the GPU "{name}" is ambiguous. The data has {listing(sorted(measured))}.'
        ) from None


def _describe(row: pd.Series) -> str:
    return ", ".join(f'{name} "{value}"' for name, value in row.items())
