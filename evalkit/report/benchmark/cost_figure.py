"""Each model's skill against the time that it takes to fit and predict."""

from functools import partial

import pandas as pd

from evalkit.report.benchmark import findings, skill_axis
from evalkit.report.benchmark.view import BenchmarkView
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PARTIAL, PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure

_HEIGHT_INCHES = 3.2
_SHORTEST_S = 1e-6


def figure_spec(view: BenchmarkView) -> FigureSpec:
    table = view.shown(view.board())[["model", "family", "rank", "skill"]]
    table = table.assign(cost_s=table["model"].map(view.costs)).dropna(subset=["skill", "cost_s"])
    return FigureSpec(
        title="Skill against cost",
        caption=join_sentences(
            "The time to fit and predict one fold, over the tasks on which all these models were "
            "timed. Stored times are from another machine than yours.",
            findings.skill_note(view),
            findings.PARTIAL_NOTE if table["rank"].isna().any() else "",
            axes.LABELS_NOTE,
        ),
        table=table.round(4),
        draw=partial(_draw, yardstick=view.yardstick, labels=view.labels),
        models=list(table["model"]),
    )


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, yardstick: str, labels: dict[str, str]
) -> PaperFigure:
    figure, ax = layout.single(options.width, _HEIGHT_INCHES)
    skill_axis.set_up(ax, table["skill"])
    axes.log_axis(ax, "y", axes.log_limits(table["cost_s"], _SHORTEST_S), text=axes.time_tick)
    x = skill_axis.position(table["skill"])
    for at, row in zip(x, table.itertuples(), strict=True):
        axes.points(ax, at, row.cost_s, **options.family_style(str(row.family)).outlined(6))
    names = table["model"].map(labels) + table["rank"].isna().map({True: PARTIAL, False: ""})
    axes.label_points(ax, x, table["cost_s"], list(names))
    ax.set(xlabel=skill_axis.label(yardstick), ylabel="Time to fit and predict a fold")
    layout.add_legend(figure, skill_axis.family_handles(options, table["family"]))
    return figure
