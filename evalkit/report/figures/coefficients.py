"""The counters that a regression found significant, fold by fold (Karami et al., 2015)."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView

ORDER = 123
NEEDS = "a model with a table of `coefficients` by counter, such as karami"


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    for protocol, model, learned in view.model_tables("coefficients", "counter", "coefficient")[:1]:
        yield FigureSpec(
            title="Significant counters",
            caption=f"The coefficient of each input that {view.label(model)} kept, with a point "
            "for each fit and a line at their median.",
            table=learned,
            draw=partial(_draw, model=model),
            protocols=[protocol],
            models=[model],
        )


def _draw(options: PlotOptions, table: pd.DataFrame, *, model: str) -> PaperFigure:
    by_counter = table.groupby("counter")["coefficient"]
    medians = by_counter.median().sort_values(ascending=False, kind="stable")
    figure, (ax,) = layout.stacked(options.width, [len(medians)], 1.45)
    axes.linear_axis(ax, "x", [0, *table["coefficient"]])
    layout.name_rows(ax, [options.column_label(name) for name in medians.index])
    ax.axvline(0, color=text_colour(), linewidth=0.5)
    y = medians.index.get_indexer(table["counter"])
    colour = options.styles[model].colour
    curves.draw_strips(ax, table["coefficient"], y, colour, marker="o", size=3.5, linewidth=0)
    ax.plot(medians, range(len(medians)), "|", color=text_colour(), markersize=7, markeredgewidth=1)
    fits = table.groupby(["seed", "fold"]).ngroups
    kept = [f"{number} of {fits} fits" for number in by_counter.size()[medians.index]]
    layout.add_columns([ax], [pd.DataFrame({"kept in": kept})])
    figure.supxlabel(f"Coefficient (doublings of {options.target.label} per standard deviation)")
    return figure
