"""The score against the time that fitting and predicting take."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.report import captions, groups
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 85
NEEDS = "two or more models with scores under one protocol"
ON_REQUEST = True

_COLUMNS = ["protocol", "model", "family", "coverage", "fit_s", "predict_s", "mape"]
_MOST_IN_ONE_COLUMN = 6
_ROOM_FOR_NAMES = 1.5  # the factor by which both ends of the time axis are extended


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    with_rivals = [name for name in view.featured if len(view.scored(name)) > 1]
    for protocol in view.first_protocols(1, with_rivals):
        table = view.scored(protocol)[list(dict.fromkeys([*_COLUMNS, view.score.name]))]
        yield FigureSpec(
            title="Error against cost",
            caption=join_sentences(
                f"{captions.score_name(view.score)} against the time to fit and predict one fold, "
                "on the machine that made the run.",
                "The line joins the ranked models that no other beats on both.",
                axes.LABELS_NOTE,
            ),
            table=table.assign(cost_s=table["fit_s"] + table["predict_s"]),
            draw=partial(_draw, score=view.score, protocol=protocol),
            protocols=[protocol],
            models=table["model"].tolist(),
            compares_models=True,
            suffix=protocol,
            uses_seaborn=False,
        )


def _draw(options: PlotOptions, table: pd.DataFrame, *, score: Score, protocol: str) -> PaperFigure:
    if len(table) > _MOST_IN_ONE_COLUMN:
        figure, ax = layout.single(options.width, height=3.2)
    else:
        figure, ax = layout.single(options.width_for(), height=2.1)
    table = table.assign(score=table[score.name]).dropna(subset="score")
    left, right = axes.log_limits(table["cost_s"], floor=1e-6)
    limits = (left / _ROOM_FOR_NAMES, right * _ROOM_FOR_NAMES)
    axes.log_axis(ax, "x", limits, text=axes.time_tick, spacing=1.4)
    axes.score_axis(ax, "y", score, table["score"])

    complete = table[table["coverage"] == 1].sort_values(["cost_s", "score"])
    badness = groups.badness(score, complete["score"])
    front = complete[badness <= badness.cummin()]  # the Pareto front
    ax.plot(front["cost_s"], front["score"].clip(*ax.get_ylim()), color="#c4c4c4", linewidth=0.8)
    for row in table.itertuples():
        axes.points(ax, row.cost_s, row.score, **options.styles[row.model].outlined(6))
    names = [options.model_label(model, protocol) for model in table["model"]]
    axes.label_points(ax, table["cost_s"], table["score"], names)
    ax.set(xlabel="Time to fit and predict a fold", ylabel=score.title)
    layout.set_title(ax, options.label(protocol))
    layout.add_legend(figure, layout.family_handles(options, table["model"]))
    return figure
