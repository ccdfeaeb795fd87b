"""The share of the counters' variance in each principal component (Karami et al., 2015)."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
import seaborn as sns

from evalkit.report.plotting import layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView

ORDER = 121
NEEDS = "a model with a `scree` table, such as karami"

_COLUMNS = ["component", "variance_share"]


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    for protocol, model, learned in view.model_tables("scree", *_COLUMNS)[:1]:
        table, fold = view.first_fit(learned)
        yield FigureSpec(
            title="Variance by component",
            caption=f"The principal components that {view.label(model)} found in the training "
            f'rows of the fold "{fold}".',
            table=table[_COLUMNS].assign(cumulative=table["variance_share"].cumsum()),
            draw=partial(_draw, model=model),
            protocols=[protocol],
            models=[model],
        )


def _draw(options: PlotOptions, table: pd.DataFrame, *, model: str) -> PaperFigure:
    figure, ax = layout.single(options.width_for(), height=1.8)
    components = table["component"]
    shares = 100 * table[["variance_share", "cumulative"]]
    ax.bar(components, shares["variance_share"], color=options.styles[model].colour)
    style = {"color": text_colour(), "marker": "o", "markersize": 2.5, "markeredgewidth": 0}
    sns.lineplot(x=components, y=shares["cumulative"], errorbar=None, ax=ax, **style)
    ax.set(xlabel="Principal component", xlim=(0.4, components.max() + 0.6))
    ax.set(ylabel="Share of variance (%)", ylim=(0, 104))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.grid(True, axis="y")
    layout.add_legend(figure, {"this component": ax.patches[0], "cumulative": ax.lines[0]})
    return figure
