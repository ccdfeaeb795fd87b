"""A rank diagram: each model's mean rank, with a bar joining those that cannot be told apart."""

import math
from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evalkit.report.benchmark import skill_axis
from evalkit.report.benchmark.findings import SEEN_NOTE
from evalkit.report.benchmark.view import SEEN, BenchmarkView
from evalkit.report.plotting import layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences, shorten_uniquely
from evalkit.report.theme import PaperFigure, em, new_figure, text_colour

_ROW_EMS = 1.5
_BAR_ROWS = 0.4  # the height of a bar, in rows
_LONGEST_NAME = 28


def figure_spec(view: BenchmarkView) -> FigureSpec:
    table = view.ranks.merge(view.board()[["model", "family", "seen"]], on="model")
    # A bar joins a stretch of the whole ranking, so a choice of models cannot be drawn.
    if len(table) < 2 or view.options.models:
        table = table[:0]
    return FigureSpec(
        title="Mean rank",
        caption=join_sentences(
            "Models are ordered on each task by log error, and each dataset weighs the same.",
            "A bar joins models of which no two can be told apart: the 95% interval of the "
            "difference of their ranks, over datasets, holds zero or is unknown.",
            "The intervals are not adjusted for the number of pairs.",
            SEEN_NOTE if table["seen"].any() else "",
        ),
        table=table.round(4),
        draw=partial(_draw, own=view.own, labels=view.labels),
        models=list(table["model"]),
    )


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, own: tuple[str, ...], labels: dict[str, str]
) -> PaperFigure:
    # A bar joins a model to its `close_to`. One that ends where an earlier bar does is redundant.
    bars = table.drop_duplicates("close_to").query("model != close_to")
    on_left = math.ceil(len(table) / 2)
    first_row = _BAR_ROWS * (len(bars) + 1) + 0.7
    rows = first_row + on_left
    figure = new_figure(options.width, em() * (_ROW_EMS * rows + 4))
    ax = figure.subplots()
    _rank_axis(ax, table["mean_rank"], rows)

    rank_of = table.set_index("model")["mean_rank"]
    for position, bar in enumerate(bars.itertuples(), 1):
        ends = [bar.mean_rank, rank_of[bar.close_to]]
        ax.plot(ends, [_BAR_ROWS * position + 0.15] * 2, color=text_colour(), linewidth=2, zorder=3)

    names = shorten_uniquely(table["model"].map(labels), _LONGEST_NAME)
    for position, row in enumerate(table.itertuples()):
        is_left = position < on_left
        y = first_row + (position if is_left else len(table) - 1 - position)
        edge = ax.get_xlim()[0 if is_left else 1]
        style = options.family_style(row.family)
        ax.plot([row.mean_rank, row.mean_rank, edge], [0, y, y], color=style.colour, lw=0.7)
        ax.plot(edge, y, clip_on=False, **style.outlined())
        ax.annotate(
            f"{names[position]}{SEEN if row.seen else ''}  {row.mean_rank:.1f}",
            (edge, y),
            xytext=(-6 if is_left else 6, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center_baseline",
            fontweight="bold" if row.model in own else "normal",
            annotation_clip=False,
        )
    layout.add_legend(figure, skill_axis.family_handles(options, table["family"]))
    return figure


def _rank_axis(ax: Axes, ranks: pd.Series, rows: float) -> None:
    ax.set_xlim(math.floor(ranks.min()) - 0.2, math.ceil(ranks.max()) + 0.2)
    ax.set_ylim(rows - 0.4, 0)
    ax.set_yticks([])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.xaxis.set_ticks_position("top")
    ax.xaxis.set_label_position("top")
    ax.set_xlabel("Mean rank (lower is better)")
    ax.spines[:].set_visible(False)
    ax.spines["top"].set_visible(True)
