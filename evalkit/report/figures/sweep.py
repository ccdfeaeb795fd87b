"""The score against a swept parameter."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from evalkit.report import captions
from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import capitalised, join_sentences, shorten, shorten_uniquely
from evalkit.report.theme import PaperFigure, em
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 80
NEEDS = "a model with a `sweep` of two or more values"

_LONGEST_VALUE = 24


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    scored = view.scores_under(view.with_scores)
    entries = pd.DataFrame([entry for entry in view.entries.values() if entry["swept"]])
    if entries.empty:
        return
    board = entries[["protocol", "model", "entry", "swept"]].merge(scored)  # in the spec's order
    for name, sweep in board.groupby("entry", sort=False):
        featured = [protocol for protocol in view.featured if protocol in set(sweep["protocol"])]
        protocols = view.first_protocols(curves.MOST_PANELS, featured or sweep["protocol"].unique())
        table = _along_one_parameter(sweep[sweep["protocol"].isin(protocols)])
        if table["value"].nunique() < 2:
            continue
        parameter = view.plot_options.column_label(table["parameter"].iloc[0])
        yield FigureSpec(
            title="Error against a parameter",
            caption=join_sentences(
                f"{captions.score_name(view.score)} of {view.label(name)} for each value of "
                f"{parameter}.",
                captions.markers_and_bars(view.score),
                "A value that is picked from this curve is flattered by it.",
            ),
            table=table,
            draw=partial(_draw, score=view.score, name=view.label(name), parameter=parameter),
            protocols=protocols,
            models=list(table["model"].unique()),
            suffix=name,
        )


def _along_one_parameter(sweep: pd.DataFrame) -> pd.DataFrame:
    """Choose the swept parameter with the most values, for the x axis.

    Adds its name as ``parameter``, its ``value``, and the other swept parameters as ``others``.
    """
    points = pd.DataFrame(sweep["swept"].map(_as_text).tolist(), sweep.index)
    parameter = str(points.nunique().idxmax())
    others = [
        ", ".join(f"{key}={value}" for key, value in point.drop(parameter).dropna().items())
        for _, point in points.iterrows()
    ]
    table = sweep.drop(columns=["entry", "swept"])
    table = table.assign(parameter=parameter, value=points[parameter], others=others)
    return table.dropna(subset="value")


def _as_text(point: dict[str, Any]) -> dict[str, str]:
    return {
        key: ", ".join(map(str, value)) if isinstance(value, list) else str(value)
        for key, value in point.items()
    }


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, score: Score, name: str, parameter: str
) -> PaperFigure:
    table = axes.with_score_columns(table, score)
    protocols = list(table["protocol"].unique())
    values = list(table["value"].unique())
    table = table.assign(curve=table["others"], position=table["value"].map(values.index))
    texts = shorten_uniquely(values, _LONGEST_VALUE)
    figure, panels = curves.protocol_panels(options, protocols)
    text_inches = 0.7 * em() * (max(map(len, texts)) + 0.5)
    is_horizontal = text_inches < layout.panel_inches(panels[0]) / len(values)
    if not is_horizontal:
        figure.set_figheight(figure.get_figheight() + text_inches)
    firsts = table.drop_duplicates("others")
    styles = {row.others: options.styles[row.model] for row in firsts.itertuples()}
    for ax, protocol in zip(panels, protocols, strict=True):
        axes.score_axis(ax, "y", score, table["score"], table["low"], table["high"])
        curves.draw_settings(ax, table[table["protocol"] == protocol], texts, styles)
        ax.tick_params(axis="x", labelrotation=0 if is_horizontal else 90)
    layout.label_axes(figure, capitalised(shorten(parameter, 40)), score.title)
    handles = {others or name: layout.handle(**style.line()) for others, style in styles.items()}
    layout.add_legend(figure, handles)
    return figure
