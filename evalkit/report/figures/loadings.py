"""How much of each counter is in each principal component (Karami et al., 2015)."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from evalkit.report.plotting import heat_map
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView

ORDER = 122
NEEDS = "a model with a table of `loadings`, such as karami"

_COLUMNS = ["counter", "component", "loading"]


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    for protocol, model, learned in view.model_tables("loadings", *_COLUMNS)[:1]:
        table, fold = view.first_fit(learned)
        sizes = table["loading"].abs()
        table, note = heat_map.mark_shown(
            view.plot_options, table[_COLUMNS], sizes, counter="counter", component="component"
        )
        yield FigureSpec(
            title="Loadings of the counters",
            caption=join_sentences(
                f"The loading of each counter on the components that {view.label(model)} kept in "
                f'the fold "{fold}".',
                note,
            ),
            table=table,
            draw=partial(_draw, title=view.plot_options.panel_title(model, protocol)),
            protocols=[protocol],
            models=[model],
        )


def _draw(options: PlotOptions, table: pd.DataFrame, *, title: str) -> PaperFigure:
    grid = heat_map.pivot(table, "counter", "component", "loading")
    strength = grid.abs().to_numpy()
    by_main_component = np.lexsort((-strength.max(axis=1), strength.argmax(axis=1)))
    grid = grid.iloc[by_main_component].rename(index=options.column_label)
    figure, ax = heat_map.signed_map(options, grid, "Loading", title)
    ax.set_xlabel("Principal component")
    return figure
