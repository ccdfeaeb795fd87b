"""What ``evalkit predict`` shows."""

import math
import sys
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from evalkit._support.formatting import figures, number, seconds
from evalkit.cli._console import printable, say
from evalkit.cli._step_output import step_columns, step_headings

if TYPE_CHECKING:
    from evalkit.forecast.forecasting import Forecast

_ABRIDGED_ROWS = 20  # for each GPU, where a file gets them all or they are a trace's
_LONGEST_CELL = 60
_TEXT_COLUMNS = ("Kernel", "Config", "GPU", "Limit", "Source", "Note")


def show_forecast(forecast: "Forecast", *, abridged: bool) -> None:
    """The workloads on each GPU, longest first, then their totals, then the steps."""
    most = _ABRIDGED_ROWS if abridged or forecast.steps is not None else None
    for gpu, rows in forecast.table.groupby("gpu", sort=False):
        _show_workloads(str(gpu), rows, most)

    totals = forecast.totals
    _heading(
        "Totals, weighted by launches. Kernel time only: no copies, host work or gaps between "
        "launches."
    )
    _show({"GPU": totals["gpu"], **_times(totals), "Speed-up": _factors(totals), **_costs(totals)})
    if forecast.steps is not None:
        _show_steps(forecast.steps)


def show_saved_models_times(table: pd.DataFrame, *, abridged: bool) -> None:
    """A saved model's rows, in their own order."""
    rows = table.head(_ABRIDGED_ROWS) if abridged else table
    columns = {
        "Kernel": rows["kernel"],
        "Config": rows["config"],
        "GPU": rows["gpu"],
        "Predicted": rows["predicted_s"].map(_time),
    }
    if "low_s" in rows:
        columns["90% interval"] = _intervals(rows)
    columns["Note"] = rows["assumed"]
    _show(columns)
    if len(rows) < len(table):
        say(f"... and {len(table) - len(rows):,} more.")


def _show_workloads(gpu: str, rows: pd.DataFrame, most: int | None) -> None:
    sources = rows["source_gpu"].dropna().unique()
    if len(sources) == 0:
        _heading(f"On {gpu}, with no measurement")
    else:
        _heading(f"On {gpu}, from {'the nearest measured GPU' if len(sources) > 1 else sources[0]}")
    shown = rows.sort_values("total_s", ascending=False, kind="stable", na_position="first").iloc[
        :most
    ]
    columns = {
        "Kernel": shown["kernel"],
        "Config": shown["config"],
        **_times(shown),
        "Limit": shown["limit"],
        "Speed-up": _factors(shown),
    }
    if len(sources) > 1:
        columns["Source"] = shown["source_gpu"].fillna("")
    _show(columns)
    if len(shown) < len(rows):
        say(f"... and {len(rows) - len(shown):,} more, with less total time.")


def _show_steps(steps: pd.DataFrame) -> None:
    _heading("\n".join(step_headings(steps)))
    _show(step_columns(steps) | _costs(steps, "Cost per step"))


def _times(rows: pd.DataFrame) -> dict[str, pd.Series]:
    return {
        "Launches": rows["launches"].map("{:,.0f}".format),
        "Measured": rows["source_s"].map(_time),
        "Predicted": rows["predicted_s"]
        .map(_time)
        .mask(rows["predicted_s"].isna(), "does not fit"),
        "90% interval": _intervals(rows).mask(rows["low_s"] == rows["high_s"], "measured"),
    }


def _intervals(rows: pd.DataFrame) -> pd.Series:
    ends = rows["low_s"].map(_time) + " - " + rows["high_s"].map(_time)
    return ends.where(rows["low_s"].notna(), "")


def _factors(rows: pd.DataFrame) -> pd.Series:
    return rows["speedup"].map(lambda factor: "" if math.isnan(factor) else f"{figures(factor)}x")


def _costs(rows: pd.DataFrame, title: str = "Cost") -> dict[str, pd.Series]:
    if "cost" not in rows:
        return {}
    return {"Per hour": rows["price_per_hour"].map(number), title: rows["cost"].map(figures)}


def _time(value_s: float) -> str:
    return seconds(value_s, plain=True)


def _heading(text: str) -> None:
    say()
    say(text, "bold")


def _show(columns: Mapping[str, Collection[str]]) -> None:
    """A table without its empty columns. ``show_table`` takes seconds over a thousand lines."""
    padded = []
    for title, values in columns.items():
        cells = [title, *map(_short, values)]
        if any(cells[1:]):
            width = max(map(len, cells))
            pad = str.ljust if title in _TEXT_COLUMNS else str.rjust
            padded.append([pad(cell, width) for cell in cells])
    header, *lines = ("  ".join(cells) for cells in zip(*padded, strict=True))
    rule = "─" if "utf" in (sys.stdout.encoding or "").lower() else "-"
    print("\n".join(line.rstrip() for line in (header, rule * len(header), *lines)))


def _short(text: str) -> str:
    text = " ".join(printable(text).split())
    half = _LONGEST_CELL // 2
    return text if len(text) <= _LONGEST_CELL else f"{text[: half - 3]}...{text[-half:]}"
