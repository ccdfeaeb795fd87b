"""How often the models' 90% intervals hold the measured time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from evalkit._support.formatting import share
from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import factor_text
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView

ORDER = 92
NEEDS = "a model that gives intervals"
ON_REQUEST = True

_AIM = 90  # percent
_KEYS = ["protocol", "model"]
_INSIDE = "interval_coverage"
_ESTIMATE = [_INSIDE, f"{_INSIDE}_low", f"{_INSIDE}_high"]
_CAPTION = (
    "The share of measured values that fall inside a model's 90% interval: the mean "
    "over folds, with its 95% bootstrap interval. Width is the interval's upper end over its lower "
    "end."
)


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    columns = [*_KEYS, *_ESTIMATE, "interval_width"]
    board = view.summary.loc[view.summary[_INSIDE].notna(), columns]
    if board.empty:
        return
    folds = (
        view.metrics.groupby([*_KEYS, "fold"], as_index=False, sort=False)[_INSIDE].mean().dropna()
    )
    for protocols in layout.paginate(board.groupby("protocol", sort=False).size().to_dict()):
        means = board[board["protocol"].isin(protocols)]
        yield FigureSpec(
            title="Coverage of the intervals",
            caption=_CAPTION,
            table=pd.concat([means, folds.merge(means[_KEYS])], ignore_index=True),
            draw=_draw,
            protocols=protocols,
            models=list(means["model"].unique()),
        )


def _draw(options: PlotOptions, table: pd.DataFrame) -> PaperFigure:
    is_mean = table["fold"].isna()
    means = table[is_mean]
    boards = list(means.groupby("protocol", sort=False))
    figure, panels = layout.stacked(options.width, [len(board) for _, board in boards])
    aim: dict[str, Any] = {"color": text_colour(), "linewidth": 0.7, "linestyle": "--"}
    cells = []
    for ax, (protocol, board) in zip(panels, boards, strict=True):
        ax.set_xlim(min(70, 100 * table[_INSIDE].min()) - 2, 101)
        ax.grid(True, axis="x")
        ax.axvline(_AIM, **aim)
        models = list(board["model"])
        names = [options.model_label(model, protocol) for model in models]
        layout.name_rows(ax, names, options.label(protocol))
        folds = table[~is_mean & (table["protocol"] == protocol)]
        colours = [options.styles[model].colour for model in folds["model"]]
        curves.draw_strips(ax, 100 * folds[_INSIDE], folds["model"].map(models.index), colours)
        percentages = 100 * board[_ESTIMATE].set_axis(["score", "low", "high"], axis=1)
        for y, row in enumerate(percentages.itertuples()):
            axes.estimate(ax, y, row, **options.styles[models[y]].outlined())
        widths = board["interval_width"].map(factor_text)
        cells.append(pd.DataFrame({"inside": board[_INSIDE].map(share), "width": widths}))
    layout.add_columns(panels, cells)
    panels[-1].set_xlabel("Measurements inside the interval (%)")
    handles = layout.family_handles(options, means["model"]) | curves.fold_handle()
    layout.add_legend(figure, handles | {"the aim": layout.handle(**aim)})
    return figure
