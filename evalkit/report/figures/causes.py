"""Stacked bars of each kernel's predicted time by cause, such as compute and DRAM."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from evalkit.data.columns import KEY
from evalkit.report.plotting import layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import capitalised, join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView

ORDER = 90
NEEDS = "a model that gives its time by cause, as analytical ones do"
ON_REQUEST = True

Fill = tuple[str, str]  # a colour and a hatching

_FILLS = [  # Paul Tol's muted colours, hatched where two would be the same grey
    ("#332288", ""),
    ("#88ccee", ""),
    ("#cc6677", "////"),
    ("#117733", "----"),
    ("#ddcc77", "oo"),
    ("#882255", "\\\\\\\\"),
    ("#44aa99", "xxxx"),
    ("#999933", "...."),
    ("#aa4499", "||||"),
    ("#333333", "++++"),
]
_USUAL_FILLS = {"compute": _FILLS[0], "dram": _FILLS[1]}
_OTHERS = "all others"
_OTHERS_FILL = ("#cccccc", "")
_LEAST_SHARE = 0.02  # causes that never reach this share of a kernel's time are drawn as one
_MOST_MODELS = 3
_MOST_KERNELS = 40


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    tables = _one_of_each_kind(view)
    if not tables:
        return
    fills = _fills(pd.concat(tables.values()))
    for (protocol, model), table in tables.items():
        sizes = table.drop_duplicates("kernel")
        kernels = sizes.nlargest(_MOST_KERNELS, "n")["kernel"]
        some = f"Of {len(sizes):,} kernels, the {len(kernels)} with the most rows are shown."
        own_fills = {cause: fill for cause, fill in fills.items() if cause in set(table["cause"])}
        yield FigureSpec(
            title=f"{capitalised(view.target.label)} by cause",
            caption=join_sentences(
                f"The share of its predicted {view.target.label} that {view.label(model)} "
                "puts down to each cause, averaged over a kernel's rows.",
                "This is the model's account, not a measurement.",
                some if len(kernels) < len(sizes) else "",
            ),
            table=table.assign(shown=table["kernel"].isin(kernels)),
            draw=partial(
                _draw, title=view.plot_options.panel_title(model, protocol), fills=own_fills
            ),
            protocols=[protocol],
            models=[model],
            suffix=model,
            uses_seaborn=False,
        )


def _one_of_each_kind(view: RunView) -> dict[tuple[str, str], pd.DataFrame]:
    """Return the shares of the best few models that have several causes, one of each kind."""
    tables = {}
    kinds: set[str] = set()
    one_kernel_last = sorted(view.featured, key=lambda name: view.data_info(name)["kernels"] == 1)
    for protocol in one_kernel_last:
        for model in view.scored(protocol)["model"]:
            kind = view.entries[protocol, model]["kind"]
            if kind in kinds or (protocol, model) not in view.with_causes:
                continue
            table = _shares(view, protocol, model)
            if table["cause"].nunique() > 1:
                tables[protocol, model] = table
                kinds.add(kind)
            if len(tables) == _MOST_MODELS:
                return tables
    return tables


def _fills(shares: pd.DataFrame) -> dict[str, Fill]:
    """Give each cause a colour and hatching, which is the same in every model's figure."""
    sizes = shares["share"].abs().groupby(shares["cause"])
    notable = sizes.sum()[sizes.max() >= _LEAST_SHARE].sort_values(ascending=False, kind="stable")
    usual = {cause: fill for cause, fill in _USUAL_FILLS.items() if cause in sizes.groups}
    rest = [cause for cause in notable.index if cause not in usual]
    free = [fill for fill in _FILLS if fill not in usual.values()]
    return usual | dict(zip(rest, free, strict=False))


def _shares(view: RunView, protocol: str, model: str) -> pd.DataFrame:
    """Return each cause's mean share of a kernel's predictions, and their number ``n``."""
    texts = ["fold", *KEY, "cause"]
    filters = [("protocol", "=", protocol), ("model", "=", model)]
    amount = view.target.unit_name
    rows = view.read_parquet("causes.parquet", texts, ["seed", amount], filters)
    prediction = rows.groupby(["seed", "fold", *KEY]).ngroup()
    rows["share"] = rows[amount] / rows[amount].groupby(prediction).transform("sum")
    table = rows.groupby(["kernel", "cause"], as_index=False)["share"].sum()
    table = table.astype({"kernel": "str", "cause": "str"})
    table["n"] = table["kernel"].map(prediction.groupby(rows["kernel"]).nunique().rename(str))
    table["share"] /= table["n"]
    return table.sort_values(["kernel", "cause"], ignore_index=True)


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, title: str, fills: dict[str, Fill]
) -> PaperFigure:
    shown = table[table["shown"]]
    percentages = 100 * shown.pivot(index="kernel", columns="cause", values="share").fillna(0)
    grid = percentages[[cause for cause in fills if cause in percentages]]
    minor = percentages.columns.difference(grid.columns)
    if len(minor):
        name = minor[0] if len(minor) == 1 else _OTHERS
        grid = grid.assign(**{name: percentages[minor].sum(axis=1)})
    grid = grid.sort_values(list(grid.columns), ascending=False, kind="stable")

    figure, (ax,) = layout.stacked(options.width, [len(grid)], 1.45)
    left_ends = np.zeros(len(grid))  # a negative share, such as an overlap, stacks to the left
    right_ends = np.zeros(len(grid))
    handles: layout.Handles = {}
    for cause in grid:
        shares = grid[cause].to_numpy()
        colour, hatch = fills.get(cause, _OTHERS_FILL)
        style: dict[str, Any] = {"facecolor": colour, "hatch": hatch}
        style |= {"edgecolor": "white", "linewidth": 0.4}
        starts = np.where(shares >= 0, right_ends, left_ends)
        rows = np.flatnonzero(shares)
        ax.barh(rows, shares[rows], 0.8, starts[rows], **style, in_layout=False)
        left_ends += shares.clip(max=0)
        right_ends += shares.clip(min=0)
        handles[options.column_label(cause)] = Patch(**style)
    layout.name_rows(ax, [options.label(kernel) for kernel in grid.index], title)
    ax.set_xlim(left_ends.min(), max(100, right_ends.max()))
    ax.set_xlabel(f"Share of the predicted {options.target.label} (%)")
    layout.add_legend(figure, handles)
    return figure
