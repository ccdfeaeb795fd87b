"""The figure of a comparison of runs: each model's score in each run."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from evalkit.report import captions
from evalkit.report.comparison import Comparison
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PARTIAL, PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.results.scores import Score

_MARKERS = "os^DvPXp"  # one for each run
_MARKS_PER_PAGE = 70


def figure_specs(comparison: Comparison) -> Iterator[FigureSpec]:
    runs = list(comparison.views)
    scores = comparison.scores[comparison.scores["status"] == "ok"]
    marks = scores.groupby("protocol", sort=False)["model"].nunique() * len(runs)
    for number, protocols in enumerate(layout.paginate(marks.to_dict(), _MARKS_PER_PAGE), 1):
        table = scores[scores["protocol"].isin(protocols)]
        differing = [name for name in protocols if comparison.differences[name]]
        devices = (
            captions.opencl_devices(view, [name for name in protocols if name in view.protocols])
            for view in comparison.views.values()
        )
        yield FigureSpec(
            title="The runs side by side",
            caption=join_sentences(
                f"{captions.score_name(comparison.score)} in each run.",
                captions.markers_and_bars(comparison.score),
                *(f"{comparison.label(name)}: {comparison.caption(name)}" for name in protocols),
            ),
            table=table,
            draw=partial(_draw, score=comparison.score, runs=runs, differing=differing),
            protocols=protocols,
            models=list(table["model"].unique()),
            kind="comparison",
            name="comparison" if number == 1 else f"comparison-{number}",
            footnote=join_sentences(*dict.fromkeys(devices)),
        )


def _run_marker(position: int) -> dict[str, Any]:
    """Return the marker of the run at this position. Every second one is hollow."""
    mark = {"marker": _MARKERS[position]}
    return mark | {"markerfacecolor": "white"} if position % 2 else mark


def _draw(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    score: Score,
    runs: list[str],
    differing: list[str],
) -> PaperFigure:
    table = axes.with_score_columns(table, score)
    boards = list(table.groupby("protocol", sort=False))
    rows = [board["model"].nunique() for _, board in boards]
    figure, panels = layout.stacked(options.width, rows, row_ems=0.8 + 0.7 * len(runs))
    for ax, (protocol, board) in zip(panels, boards, strict=True):
        coverage = board.groupby("model", sort=False)["coverage"].min()
        axes.score_axis(ax, "x", score, table["score"], table["low"], table["high"])
        names = [
            options.label(model) + (PARTIAL if least < 1 else "")
            for model, least in coverage.items()
        ]
        caution = " (the runs differ)" if protocol in differing else ""
        layout.name_rows(ax, names, options.label(protocol) + caution)
        for row in board.itertuples():
            position = runs.index(row.run)
            y = coverage.index.get_loc(row.model) + layout.dodge(position, len(runs))
            axes.estimate(ax, y, row, **options.styles[row.model].point() | _run_marker(position))
    panels[-1].set_xlabel(score.title)
    layout.add_legend(
        figure, {run: layout.handle(**_run_marker(position)) for position, run in enumerate(runs)}
    )
    return figure
