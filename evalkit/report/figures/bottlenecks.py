"""The groups of counters that add most to each kernel's time (Karami et al., 2015)."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
from matplotlib.patches import Rectangle

from evalkit._support.formatting import count
from evalkit.report.plotting import heat_map
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_names, join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView

ORDER = 120
NEEDS = "a model with a table of `bottlenecks`, such as karami"


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    found = view.model_tables("bottlenecks", "kernel", "group", "contribution")
    for protocol, model, learned in found[:1]:
        cells = learned.astype({"kernel": "str"}).groupby(["kernel", "group"], as_index=False)
        table = cells["contribution"].mean()
        places = table.groupby("kernel")["contribution"].rank(method="first", ascending=False)
        table["first"] = (places == 1) & (table["contribution"] > 0)
        sizes = table["contribution"].abs()
        table, note = heat_map.mark_shown(
            view.plot_options, table, sizes, kernel="kernel", group="group"
        )
        yield FigureSpec(
            title="Bottlenecks",
            caption=join_sentences(
                f"How many doublings of {view.target.label} {view.label(model)} puts down to each "
                "group of counters, against the average training row, as a mean over folds.",
                "A frame marks the group that adds most.",
                note,
            ),
            table=table,
            draw=partial(_draw, title=view.plot_options.panel_title(model, protocol)),
            protocols=[protocol],
            models=[model],
            finding=_finding(view.label(model), table),
        )


def _finding(name: str, table: pd.DataFrame) -> str:
    firsts = table.loc[table["first"], "group"].value_counts()
    if firsts.empty:
        return ""
    counts = join_names(f"{group} for {number}" for group, number in firsts.items())
    kernels = count(table["kernel"].nunique(), "kernel")
    return f"Of {kernels}, {name} names as the main bottleneck {counts}."


def _draw(options: PlotOptions, table: pd.DataFrame, *, title: str) -> PaperFigure:
    grid = heat_map.pivot(table, "kernel", "group", "contribution")
    figure, ax = heat_map.signed_map(
        options, grid, f"Added {options.target.label} (doublings)", title
    )
    for cell in table[table["first"] & table["shown"]].itertuples():
        corner = (grid.columns.get_loc(cell.group) + 0.02, grid.index.get_loc(cell.kernel) + 0.04)
        ax.add_patch(Rectangle(corner, 0.96, 0.92, fill=False, edgecolor="black", linewidth=1))
    return figure
