"""Predicted against measured time, on log axes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from evalkit.data.columns import KEY
from evalkit.report.plotting import axes, density, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import bias_text, join_sentences, shorten
from evalkit.report.theme import PaperFigure, em, letters_in, text_colour
from evalkit.report.view import RunView

ORDER = 40
NEEDS = "a model with a score"

_MOST_MODELS = 8
_MOST_OVERSHOOT = 10  # the axes extend at most this factor beyond the measured times
_NARROWEST_INCHES = 1.5
_GUIDES = {1: "-", 2: ":", 0.5: ":"}  # the style of the line at each predicted / measured


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    target = view.target
    for protocol in view.one_per_source():
        models = view.top_models(protocol, _MOST_MODELS)
        rows = view.predictions(protocol)
        table = rows.loc[
            rows["model"].isin(models), ["model", *KEY, target.measured, target.predicted]
        ]
        marks = "Each point is one prediction."
        if view.aggregate_only or density.is_crowded(table["model"]):
            times = (target.measured, target.predicted)
            table = density.binned(table, "model", *times, spread_of=target.measured)
            marks = "Predictions are counted on a grid, and a darker cell holds more."
        board = view.scored(protocol).set_index("model").loc[models]
        scores = board[view.ranking.name].map(view.ranking.text)
        subtitles = scores + ", bias " + board["bias"].map(bias_text)
        yield FigureSpec(
            title=f"Predicted against measured {target.label}",
            caption=join_sentences(
                marks,
                "The solid line is a perfect prediction, and the dotted ones twice and half of it.",
                f"Titles give the {view.ranking.label}.",
            ),
            table=table,
            draw=partial(_draw, protocol=protocol, subtitles=subtitles.to_dict()),
            protocols=[protocol],
            models=models,
            compares_models=True,
            suffix=protocol,
            uses_seaborn=False,
        )


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, protocol: str, subtitles: dict[str, str]
) -> PaperFigure:
    target = options.target
    measured = density.values_of(table, target.measured)
    predicted = density.values_of(table, target.predicted)
    limits = axes.log_limits(
        [*measured, *predicted], measured.min() / _MOST_OVERSHOOT, measured.max() * _MOST_OVERSHOOT
    )
    number = len(subtitles)
    width = options.width_for(2.3 * number)
    side = (width - layout.AXIS_INCHES) / layout.n_columns(width, number, _NARROWEST_INCHES)
    figure, panels = layout.grid(width, number, narrowest=_NARROWEST_INCHES, height=side + 0.35)
    ticks = axes.round_ticks(*limits, max(2, int(side / (4.2 * em()))))
    diagonal = np.array(limits)
    levels = density.shade_levels(table)
    for ax, (model, subtitle) in zip(panels, subtitles.items(), strict=True):
        axes.log_axis(ax, "x", limits, text=partial(axes.time_tick, target=target))
        axes.log_axis(ax, "y", limits, text=partial(axes.time_tick, target=target))
        ax.set(xticks=ticks, yticks=ticks)
        own = table[table["model"] == model]
        density.draw(
            ax, own, target.measured, target.predicted, options.styles[model].point(), levels
        )
        for factor, style in _GUIDES.items():
            ax.plot(
                diagonal, factor * diagonal, color=text_colour(), linewidth=0.5, linestyle=style
            )
        name = shorten(options.model_label(model, protocol), letters_in(side - 0.1))
        ax.set_title(f"{name}\n{subtitle}")
    layout.label_axes(figure, f"Measured {target.label}", f"Predicted {target.label}")
    layout.add_legend(figure, density.legend_handles(table))
    return figure
