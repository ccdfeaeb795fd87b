"""Print the tables of ``evalkit predict``."""

import math
import sys
from collections.abc import Collection, Mapping

import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import count, figures, number, seconds, share
from evalkit.cli._console import printable, say
from evalkit.prediction.forecast import Forecast
from evalkit.prediction.programs import Generation
from evalkit.prediction.steps import LIMIT_PHRASES

_ABRIDGED_ROWS = 20  # shown for each GPU when `-o` writes them all, or when they come from a trace
_MAX_CELL_LENGTH = 60
_TEXT_COLUMNS = ("Kernel", "Config", "GPU", "Limit", "Source", "Note", "Phase", "Layer")


def show_forecast(forecast: Forecast, *, abridged: bool) -> None:
    """Print the tables that suit what was predicted. ``abridged`` says that `-o` has every row."""
    table, steps, program = forecast.table, forecast.steps, forecast.program
    if forecast.totals.empty:
        _show_model_times(table, abridged=abridged)
    elif steps is None:
        _show_workloads(table, _ABRIDGED_ROWS if abridged else None)
        _show_totals(forecast.totals)
    elif program is None:
        _show_workloads(table, _ABRIDGED_ROWS)
        _show_totals(forecast.totals)
        _show_steps(steps)
    elif program.generation is None:
        _show_workloads(table, _ABRIDGED_ROWS)
        _show_kernel_steps(steps, program.steps)
    else:
        if abridged:
            _show_layers(table, program.generation)
        _show_generation(steps, program.generation)


def _show_totals(totals: pd.DataFrame) -> None:
    _heading(
        "Totals, weighted by launches. Kernel time only: no copies, host work or gaps between "
        "launches."
    )
    columns = {"GPU": totals["gpu"], **_time_columns(totals), "Speed-up": _speedups(totals)}
    _show_columns(columns | _cost_columns(totals, "Cost"))


def _show_model_times(table: pd.DataFrame, *, abridged: bool) -> None:
    """Print a saved model's predictions, in the order of the rows."""
    rows = table.head(_ABRIDGED_ROWS) if abridged else table
    columns = {
        "Kernel": rows["kernel"],
        "Config": rows["config"],
        "GPU": rows["gpu"],
        "Predicted": _times(rows["predicted_s"]),
    }
    if "low_s" in rows:
        columns["90% interval"] = _intervals(rows["low_s"], rows["high_s"])
    _show_columns(columns | {"Note": rows["assumed"]})
    if len(rows) < len(table):
        say(f"... and {len(table) - len(rows):,} more.")


def _show_workloads(table: pd.DataFrame, most: int | None) -> None:
    """Print each GPU's workloads, longest first."""
    for gpu, rows in table.groupby("gpu", sort=False):
        _show_workloads_on(str(gpu), rows, most)


def _show_workloads_on(gpu: str, rows: pd.DataFrame, most: int | None) -> None:
    sources = rows["source_gpu"].dropna().unique()
    if len(sources) == 0:
        _heading(f"On {gpu}, with no measurement")
    else:
        _heading(f"On {gpu}, from {'the nearest measured GPU' if len(sources) > 1 else sources[0]}")
    longest_first = rows.sort_values("total_s", ascending=False, kind="stable", na_position="first")
    shown = longest_first.iloc[:most]
    has_phases = "phase" in rows and rows["phase"].nunique() > 1
    columns = {
        **({"Phase": shown["phase"]} if has_phases else {}),
        "Kernel": shown["kernel"],
        "Config": shown["config"],
        **_time_columns(shown),
        "Limit": shown["limit"].fillna(""),
        "Speed-up": _speedups(shown),
    }
    if len(sources) > 1:
        columns["Source"] = shown["source_gpu"].fillna("")
    _show_columns(columns)
    if len(shown) < len(rows):
        say(f"... and {len(rows) - len(shown):,} more, with less total time.")


def _show_steps(steps: pd.DataFrame) -> None:
    """Print what limits the step, and then its parts. Only compute is predicted."""
    limits = [
        f"On {listing(gpus)}, {LIMIT_PHRASES[str(limit)]} the step."
        for limit, gpus in steps.groupby("limit", sort=False)["gpu"]
    ]
    legend = "The mean step. Only compute is predicted. It and communication include their overlap."
    _heading(*limits, legend)

    rounded = steps.round(9)  # so that a rounding error in an empty part shows as 0
    low, high = rounded["compute_low_s"], rounded["compute_high_s"]
    is_measured = low.isna() & steps["step_s"].notna()
    interval = _intervals(low, high).where(low < high, "").mask(is_measured, "measured")
    columns = {
        "GPU": steps["gpu"],
        "Limit": steps["limit"].fillna(""),
        "Step": _times(rounded["step_s"]).replace("", "no time"),
        "Compute": _times(rounded["compute_s"]),
        "Its 90% interval": interval,
        "Communication": _times(rounded["communication_s"]),
        "Overlap": _times(rounded["overlap_s"]),
        "Idle": _times(rounded["idle_s"]),
    }
    _show_columns(columns | _cost_columns(steps, "Cost per step"))


def _show_kernel_steps(steps: pd.DataFrame, how_many: int) -> None:
    """Print the step of a trace that had no GPU in it."""
    which = "The whole trace" if how_many == 1 else f"The mean of {how_many:,} steps"
    _heading(f"{which}. Kernel time only: no copies, host work or gaps between launches.")
    columns = {
        "GPU": steps["gpu"],
        "Step": _times(steps["step_s"]).replace("", "no time"),
        "90% interval": _intervals(steps["low_s"], steps["high_s"]),
    }
    if (steps["backward_s"] + steps["optimizer_s"] > 0).any():
        for phase in ("forward", "backward", "optimizer"):
            columns[phase.capitalize()] = _times(steps[f"{phase}_s"])
    _show_columns(columns | _cost_columns(steps, "Cost per step"))


def _show_layers(table: pd.DataFrame, run: Generation) -> None:
    """Print each layer's time in all blocks together, with a column for each GPU that has one."""
    titles = {"prefill": "Prefill", "decode": "One step of decoding"}
    for phase, rows in table.dropna(subset="total_s").groupby("phase", sort=False):
        repeats = run.generate if phase == "decode" else 1
        by_layer = rows.groupby(["kernel", "gpu"], sort=False)["total_s"].sum() / repeats
        times = by_layer.unstack(sort=False)
        times = times.sort_values(times.columns[0], ascending=False, kind="stable")
        _heading(f"{titles[str(phase)]}, by layer, over all {count(run.decoder.blocks, 'block')}")
        columns = {
            str(gpu): _times(on_gpu) + " (" + (on_gpu / on_gpu.sum()).map(share) + ")"
            for gpu, on_gpu in times.items()
        }
        _show_columns({"Layer": times.index, **columns})


def _show_generation(steps: pd.DataFrame, run: Generation) -> None:
    """Print a language model's speed, memory and cost on each GPU."""
    weights, cache = steps.iloc[0][["weights_gib", "cache_gib"]]
    _heading(
        f"A batch of {count(run.batch, 'prompt')} of {count(run.prompt, 'token')}, generating "
        f"{run.generate:,} for each. Kernel time on one GPU.",
        f"It needs {figures(weights + cache)} GiB: {figures(weights)} for the weights and "
        f"{figures(cache)} for the cache.",
    )
    has_no_room = ~steps["fits"].fillna(True).astype(bool)
    columns = {
        "GPU": steps["gpu"],
        "GiB": steps["gpu_memory_gib"].map(number),
        "Prefill": _times(steps["prefill_s"])
        .replace("", "no time")
        .mask(has_no_room, "does not fit"),
        "90% interval": _intervals(steps["prefill_low_s"], steps["prefill_high_s"]),
        "Decode step": _times(steps["decode_s"]),
        "Its 90% interval": _intervals(steps["decode_low_s"], steps["decode_high_s"]),
        "Tokens/s": steps["tokens_per_s"].map(figures),
    }
    _show_columns(columns | _cost_columns(steps, "Per million tokens"))
    if "cost" in steps:
        say("The cost is that of a million generated tokens, with the prefill of their prompts.")


def _time_columns(rows: pd.DataFrame) -> dict[str, pd.Series]:
    is_measured = rows["low_s"] == rows["high_s"]
    return {
        "Launches": rows["launches"].map("{:,.0f}".format),
        "Measured": _times(rows["source_s"]),
        "Predicted": _times(rows["predicted_s"]).replace("", "does not fit"),
        "90% interval": _intervals(rows["low_s"], rows["high_s"]).mask(is_measured, "measured"),
    }


def _cost_columns(rows: pd.DataFrame, title: str) -> dict[str, pd.Series]:
    if "cost" not in rows:
        return {}
    return {"Per hour": rows["price_per_hour"].map(number), title: rows["cost"].map(figures)}


def _times(values_s: pd.Series) -> pd.Series:
    return values_s.map(lambda value_s: seconds(value_s, plain=True))


def _intervals(low_s: pd.Series, high_s: pd.Series) -> pd.Series:
    return (_times(low_s) + " - " + _times(high_s)).where(low_s.notna(), "")


def _speedups(rows: pd.DataFrame) -> pd.Series:
    return rows["speedup"].map(lambda factor: "" if math.isnan(factor) else f"{figures(factor)}x")


def _heading(*lines: str) -> None:
    say()
    for line in lines:
        say(line, "bold")


def _show_columns(columns: Mapping[str, Collection[str]]) -> None:
    """Print a table without its empty columns. rich would take seconds over a thousand rows."""
    padded = []
    for title, values in columns.items():
        cells = [title, *map(_shorten, values)]
        if any(cells[1:]):
            width = max(map(len, cells))
            pad = str.ljust if title in _TEXT_COLUMNS else str.rjust
            padded.append([pad(cell, width) for cell in cells])
    header, *lines = ("  ".join(cells) for cells in zip(*padded, strict=True))
    rule = "─" if "utf" in (sys.stdout.encoding or "").lower() else "-"
    print("\n".join(line.rstrip() for line in (header, rule * len(header), *lines)))


def _shorten(text: str) -> str:
    """Put a cell's text on one line, and cut out the middle of a long one."""
    text = " ".join(printable(text).split())
    half = _MAX_CELL_LENGTH // 2
    return text if len(text) <= _MAX_CELL_LENGTH else f"{text[: half - 3]}...{text[-half:]}"
