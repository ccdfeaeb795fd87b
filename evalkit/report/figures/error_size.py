"""Error against the size of the work, or against a column of numbers that ``by`` names."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.data.table import size_of
from evalkit.report import captions, groups
from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import column_label, join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 60
NEEDS = "rows of several sizes: a `problem_size`, `bytes` or `flops` column, or numbers in `by`"
ON_REQUEST = True
TAKES_BY = True

_SIZES = {"problem_size": "Problem size", "bytes": "Size (bytes)", "flops": "Size (operations)"}
_RANGE = ["size_from", "size_to", "size"]


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    if not view.featured:
        return
    sized, xlabel = _sizes(view, view.featured[0])
    if sized["size"].nunique() < 2:
        return
    protocols = view.first_protocols(curves.MOST_PANELS, view.with_same_data(view.featured[0]))
    models = view.top_models_across(protocols, curves.MOST_CURVES)
    table = pd.concat([_by_size(view, name, models, sized) for name in protocols])
    if table["size"].nunique() < 2:
        return
    # A range has few rows, so one outlier would dominate its MAPE.
    wants_median = view.options.metric is None and view.row_score.name == "mape"
    score = view.score_named("median_ape") if wants_median else view.row_score
    rows = "in each range, over all folds, drawn at the range's median"
    if (table["size_from"] == table["size_to"]).all():
        rows = "at each value, over all folds"
    yield FigureSpec(
        title="Error against size",
        caption=join_sentences(
            f"{captions.score_name(score)} of the rows {rows}.",
            "The kernels may differ from one point to the next.",
            captions.substitute_score(view, view.row_score),
        ),
        table=table,
        draw=partial(_draw, score=score, models=models, xlabel=xlabel),
        protocols=list(table["protocol"].unique()),
        models=models,
        compares_models=True,
    )


def _sizes(view: RunView, protocol: str) -> tuple[pd.DataFrame, str]:
    """Assign each measurement to a range of sizes. Also return the label of the axis."""
    data = view.measurements(protocol)
    chosen = [
        name
        for name in view.options.by or ()
        if groups.has_column(view, protocol, name) and groups.is_number(view, protocol, name)
    ]
    if chosen:
        hidden = groups.is_timing(view, protocol, chosen[0])
        ranges = groups.ranges_of(groups.values_of(view, protocol, chosen[0]), hide_values=hidden)
        xlabel = groups.column_title(view, chosen[0])
    else:
        size = size_of(data)
        ranges = groups.ranges_of(size[size > 0])
        used = [name for name in _SIZES if (column(data, name) == size).any()]
        xlabel = f"Size ({', else '.join(map(column_label, used))})"
        if used and column(data, used[0]).count() == size.count():
            xlabel = _SIZES[used[0]]
    return data[list(KEY)].join(ranges.set_axis(_RANGE, axis=1), how="inner"), xlabel


def _by_size(view: RunView, protocol: str, models: list[str], sized: pd.DataFrame) -> pd.DataFrame:
    rows = view.predictions(protocol)
    rows = rows[rows["model"].isin(models)].merge(sized, on=list(KEY))
    keys = ["model", *_RANGE]
    table = groups.score_groups(view, rows, keys)
    errors = 100 * (rows["ratio"] - 1).abs()
    table["median_ape"] = errors.groupby([rows[key] for key in keys]).median().to_numpy()
    table.insert(0, "protocol", protocol)
    return table.astype({"model": "str"})


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, score: Score, models: list[str], xlabel: str
) -> PaperFigure:
    protocols = list(table["protocol"].unique())
    figure, panels = curves.protocol_panels(options, protocols)
    for ax, protocol in zip(panels, protocols, strict=True):
        if (table["size"] > 0).all():
            axes.log_axis(ax, "x", axes.log_limits(table["size"]), spacing=1.7)
        else:
            axes.linear_axis(ax, "x", table["size"])
        axes.score_axis(ax, "y", score, table[score.name])
        own = table[table["protocol"] == protocol]
        curves.draw_curves(ax, own["size"], own[score.name], own["model"], options.styles)
    layout.label_axes(figure, xlabel, score.title)
    layout.add_legend(figure, layout.model_handles(options, models, protocols))
    return figure
