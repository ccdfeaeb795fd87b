"""The user's own file as measurements, through the spec's ``columns``."""

from pathlib import Path

import pandas as pd

from evalkit.data.columns import KNOWN_ROLES, TEXT
from evalkit.data.reading import read_table, to_numbers
from evalkit.data.table import Measurements, as_text, config_from
from evalkit.errors import InputError, listing, unknown
from evalkit.spec.schema import DataSpec

_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def read_user_table(path: Path, spec: DataSpec) -> Measurements:
    """The file's rows under evalkit's names and units, with repeats and unknown columns still there."""
    raw = read_table(path)
    frame = raw.copy()
    if spec.gpu:
        frame["gpu"] = spec.gpu
    for name, origin in spec.columns.items():
        for source in origin.source:
            if source not in raw:
                raise InputError(f"{path}: {unknown('column', source, raw.columns)}", ("columns", name))
        if origin.value is not None:
            frame[name] = origin.value
        elif name == "config" and len(origin.source) > 1:
            frame[name] = config_from(raw, origin.source)
        else:
            frame[name] = raw[origin.source[0]]
        if origin.unit:
            if origin.unit not in _SECONDS:
                raise InputError(unknown("unit", origin.unit, _SECONDS), ("columns", name))
            frame[name] = to_numbers(frame[name], path) * _SECONDS[origin.unit]
    used = {origin.source[0] for origin in spec.columns.values() if len(origin.source) == 1}
    frame = frame.drop(columns=list(used.difference(spec.columns, spec.roles, spec.where, KNOWN_ROLES)))
    for name in ("kernel", "gpu", "time_s"):
        if name not in frame:
            raise InputError(
                f"{path}: no column `{name}` among {listing(raw.columns)}. Name it with `columns: {{{name}: ...}}`."
            )
        for line in frame.index[frame[name].isna()]:
            raise InputError(f"{path}, line {line}: `{name}` is blank. Fill it in, or remove the row.")
    for name in frame:
        if name in TEXT:
            frame[name] = as_text(frame[name])
        elif name in KNOWN_ROLES or pd.to_numeric(frame[name].dropna(), errors="coerce").notna().all():
            frame[name] = to_numbers(frame[name], path)
    for line, time in frame.loc[frame["time_s"] <= 0, "time_s"].items():
        raise InputError(f"{path}, line {line}: the time is {time:g}, and must be above zero. Remove the row.")
    return Measurements(frame)
