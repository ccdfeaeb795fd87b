"""Draw curves and strips of points with seaborn, and the figure of a score against a setting."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from evalkit.report import captions
from evalkit.report.findings import outlier_note
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import ModelStyle, PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.scores import Score

MOST_CURVES = 8
MOST_PANELS = 3
_MOST_CURVES_IN_ONE_COLUMN = 4


def draw_strips(ax: Axes, x: Any, y: Any, colours: Any, **style: Any) -> None:
    """Draw a tick at each ``x`` in the row ``y``, with one of the ``colours`` for each tick.

    ``style`` goes to ``seaborn.stripplot``, and may choose another marker.
    """
    marks = pd.DataFrame({"x": np.asarray(x, float), "y": np.asarray(y), "colour": colours})
    marks = marks.dropna()
    inside = pd.Series(True, marks.index)
    for colour, own in marks.groupby("colour"):
        inside[own.index] = axes.arrowheads(ax, own["x"], own["y"], color=colour, alpha=0.55)
    marks = marks[inside]
    if marks.empty:
        return
    sns.stripplot(
        x=marks["x"].to_numpy(),
        y=marks["y"].to_numpy(),
        hue=marks["colour"].to_numpy(),
        palette={colour: colour for colour in marks["colour"].unique()},
        orient="y",
        native_scale=True,
        jitter=False,
        legend=False,
        ax=ax,
        **{"marker": "|", "size": 4.5, "linewidth": 0.6, "alpha": 0.55, "zorder": 2} | style,
    )


def fold_handle() -> layout.Handles:
    """Create the legend's sample for strips that have a tick for each fold."""
    return {"one fold": layout.handle(marker="|")}


def protocol_panels(options: PlotOptions, protocols: list[str]) -> tuple[PaperFigure, list[Axes]]:
    """Create a titled panel for each protocol's curves."""
    width = options.width_for(3.5 * len(protocols))
    figure, panels = layout.grid(width, len(protocols), narrowest=2.2, height=1.9)
    for ax, protocol in zip(panels, protocols, strict=True):
        layout.set_title(ax, options.label(protocol))
    return figure, panels


def draw_curves(
    ax: Axes, x: Any, y: Any, names: Any, styles: Mapping[str, ModelStyle], size: float = 3.8
) -> dict[str, Line2D]:
    """Draw a curve through the points of each name, with markers of ``size``. Return the lines."""
    marks = pd.DataFrame({"x": np.asarray(x, float), "y": np.asarray(y, float)})
    marks = marks.assign(name=np.asarray(names)).dropna().sort_values("x", kind="stable")
    curves = dict(list(marks.groupby("name")))
    if not curves:
        return {}
    edge_x, edge_y = axes.clip(ax, marks["x"], marks["y"])
    sns.lineplot(
        x=edge_x,
        y=edge_y,
        hue=marks["name"].to_numpy(),
        hue_order=list(curves),
        palette={name: styles[name].colour for name in curves},
        estimator=None,
        sort=False,
        legend=False,
        ax=ax,
    )
    lines = dict(zip(curves, ax.lines[-len(curves) :], strict=True))
    for name, own in curves.items():
        style = styles[name].line(size)
        inside = axes.arrowheads(ax, own["x"], own["y"], **style)
        lines[name].set(**style, markevery=None if inside.all() else list(inside))
    return lines


def draw_settings(
    ax: Axes, table: pd.DataFrame, ticks: list[str], styles: Mapping[str, ModelStyle]
) -> None:
    """Draw curves with error bars over evenly spaced settings, which ``ticks`` name.

    ``table`` has each point's ``curve``, the ``position`` of its setting, and its ``score``,
    ``low`` and ``high``. Each curve is moved aside a little, so that the bars do not overlap.
    """
    ax.set_xticks(range(len(ticks)), ticks)
    ax.set_xlim(-0.4, len(ticks) - 0.6)
    offsets = min(0.05, 0.3 / len(styles)) * (np.arange(len(styles)) - (len(styles) - 1) / 2)
    x = table["position"] + table["curve"].map(dict(zip(styles, offsets, strict=True)))
    for name, own in table.groupby("curve"):
        colour = styles[name].colour
        ends = own[["low", "high"]].to_numpy().T
        low, high = ends.clip(*ax.get_ylim())
        ax.vlines(x[own.index], low, high, color=colour, linewidth=0.6, alpha=0.7)
        axes.arrowheads(ax, np.tile(x[own.index], 2), ends, color=colour)
    draw_curves(ax, x, table["score"], table["curve"], styles, size=4.5)


def series_figures(
    view: RunView, key: str, *, title: str, noun: str, xlabel: str, tick: Callable[[Any], str]
) -> Iterator[FigureSpec]:
    """Yield the score against the setting ``key``, for protocols that differ only in that.

    ``noun`` names the setting in a sentence, and ``tick`` formats one of its values.
    """
    for protocols in view.series(key):
        table = view.scores_under(protocols)
        values = {name: view.protocols[name].get(key) for name in protocols}
        table[key] = table["protocol"].map(values)
        repeated = set(table.loc[table["model"].duplicated(), "model"])
        among = repeated or set(table["model"])
        models = view.top_models_across(protocols[::-1], MOST_CURVES, among)
        caption = f"{captions.score_name(view.score)}. {captions.markers_and_bars(view.score)}"
        metrics = view.metrics[view.metrics["protocol"].isin(protocols)]
        if metrics.groupby("protocol")["n_held_out"].agg(frozenset).nunique() > 1:
            caption += " The rows that are scored differ from one setting to the next."
        ticks = {name: tick(value) for name, value in values.items()}
        yield FigureSpec(
            title=title,
            caption=caption,
            table=table[table["model"].isin(models)],
            draw=partial(_draw_series, score=view.score, models=models, ticks=ticks, xlabel=xlabel),
            protocols=protocols,
            models=models,
            compares_models=True,
            suffix=protocols[0],
            finding=_series_finding(view, noun, ticks),
        )


def _series_finding(view: RunView, noun: str, ticks: dict[str, str]) -> str:
    """Say how the leading models' scores change from a series' first protocol to its last."""
    first, *_, last = ticks
    score = view.ranking
    before, after = (view.scored(name).set_index("model")[score.name] for name in (first, last))
    models = [model for model in view.top_models(last, 2) if model in before.index]
    if not models:
        return ""
    changes = []
    for model in models:
        change = f"from {score.text(before[model])} to {score.text(after[model])}"
        is_partial = view.plot_options.is_partial([model], [first, last])
        caveat = " (on the rows it predicted)" if is_partial else ""
        changes.append(f"{change} for {view.label(model)}{caveat}")
    return join_sentences(
        f"With {noun} going from {ticks[first]} to {ticks[last]}, the {score.label} goes "
        f"{', and '.join(changes)}.",
        outlier_note(view, [(protocol, model) for model in models for protocol in (first, last)]),
    )


def _draw_series(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    score: Score,
    models: list[str],
    ticks: dict[str, str],
    xlabel: str,
) -> PaperFigure:
    protocols = list(ticks)
    table = axes.with_score_columns(table, score)
    table = table.assign(curve=table["model"], position=table["protocol"].map(protocols.index))
    is_small = len(models) <= _MOST_CURVES_IN_ONE_COLUMN
    figure, ax = layout.single(options.width_for() if is_small else options.width, height=2.1)
    layout.set_title(ax, f"{options.label(protocols[0])} to {options.label(protocols[-1])}")
    axes.score_axis(ax, "y", score, table["score"], table["low"], table["high"])
    draw_settings(ax, table, list(ticks.values()), {name: options.styles[name] for name in models})
    ax.set(xlabel=xlabel, ylabel=score.title)
    layout.add_legend(figure, layout.model_handles(options, models, protocols))
    return figure
