"""The same models under each protocol."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.report import captions, groups
from evalkit.report.findings import outlier_note
from evalkit.report.plotting import axes, heat_map, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 20
NEEDS = "a model with scores under two or more protocols"
ON_REQUEST = True

_MOST_MARKERS = 5  # with more models, the figure is a heat map
_NAMES_SHARE = 0.45  # of the width. Nothing else is written beside the panel
_FEWEST_FOR_A_FINDING = 3  # protocols


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    score = view.score
    table = view.scores_under(view.featured)
    table = table[table["model"].duplicated(keep=False)]
    if table.empty:
        return
    models = [model for model in view.models if model in set(table["model"])]
    if len(models) <= _MOST_MARKERS:
        note = captions.markers_and_bars(score)
        draw = partial(_draw_markers, score=score, models=models)
    else:
        badness = groups.badness(score, table[score.name])
        table, note = heat_map.mark_shown(
            view.plot_options, table, badness, model="model", protocol="protocol"
        )
        note = join_sentences(captions.blank_cells(table, "model", "protocol"), note)
        draw = partial(_draw_map, score=score)
    yield FigureSpec(
        title="The same models across protocols",
        caption=join_sentences(f"{captions.score_name(score)} under each protocol.", note),
        table=table,
        draw=draw,
        protocols=list(table["protocol"].unique()),
        models=models,
        compares_models=True,
        finding=_finding(view),
    )


def _finding(view: RunView) -> str:
    """Say how much the best model's score varies between protocols on the same data."""
    score = view.ranking
    board = view.summary[
        view.summary["rank"].notna() & view.summary["protocol"].isin(view.featured)
    ]
    board = board.sort_values(score.name, ascending=score.best == "lowest", kind="stable")
    data_ids = board["protocol"].map(view.data_id)
    for (model, _), own in board.groupby(["model", data_ids], sort=False):
        ends = own.iloc[[0, -1]]
        best, worst = ends[score.name].map(score.text)
        easiest, hardest = ends["protocol"]
        if len(own) >= _FEWEST_FOR_A_FINDING and best != worst:
            return join_sentences(
                f"The protocol alone takes the {score.label} of {view.label(model)} from {best} "
                f"under {view.label(easiest)} to {worst} under {view.label(hardest)}.",
                outlier_note(view, [(hardest, model)]),
            )
    return ""


def _draw_markers(
    options: PlotOptions, table: pd.DataFrame, *, score: Score, models: list[str]
) -> PaperFigure:
    table = axes.with_score_columns(table, score)
    protocols = list(table["protocol"].unique())
    figure, (ax,) = layout.stacked(options.width, [len(protocols)], 1 + 0.7 * len(models))
    axes.score_axis(ax, "x", score, table["score"], table["low"], table["high"])
    layout.name_rows(ax, [options.label(name) for name in protocols], share=_NAMES_SHARE)
    ax.set(xlabel=score.title, ylim=(len(protocols) - 0.5, -0.5))
    layout.shade_alternate_rows(ax, len(protocols))
    for row in table.itertuples():
        y = protocols.index(row.protocol) + layout.dodge(models.index(row.model), len(models))
        axes.estimate(ax, y, row, **options.styles[row.model].line())
    layout.add_legend(figure, layout.model_handles(options, models, protocols, linestyle="-"))
    return figure


def _draw_map(options: PlotOptions, table: pd.DataFrame, *, score: Score) -> PaperFigure:
    grid = heat_map.pivot(table, "model", "protocol", score.name)
    grid.index = pd.Index([options.model_label(model, *grid.columns) for model in grid.index])
    figure, _ = heat_map.score_map(options, grid, score, "")
    return figure
