"""The cumulative distribution of errors: the share of predictions within each error."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView

ORDER = 50
NEEDS = "a model with a score"
ON_REQUEST = True

_THRESHOLDS = np.array([float(f"{error:.3g}") for error in np.logspace(-1, 3, 49)])  # percent
_MARKER_STRIDE = 10  # a curve has a marker at every tenth threshold


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    protocols = view.first_protocols(curves.MOST_PANELS)
    if not protocols:
        return
    models = view.top_models_across(protocols, curves.MOST_CURVES)
    parts = []
    for protocol in protocols:
        for model, errors in view.predictions(protocol).groupby("model")["error"]:
            if model in models:
                within = np.searchsorted(np.sort(errors), _THRESHOLDS, "right") / len(errors)
                columns = {"protocol": protocol, "model": model, "error": _THRESHOLDS}
                parts.append(pd.DataFrame(columns | {"share": within}))
    shorter = "An error is in percent of the smaller of the predicted and measured values."
    yield FigureSpec(
        title="The distribution of errors",
        caption=join_sentences(
            "The share of predictions, over all folds, that are within each error.",
            shorter if view.uses_log_error else "",
            "Higher is better. A curve that ends below 100% has errors beyond the axis.",
        ),
        table=pd.concat(parts, ignore_index=True),
        draw=partial(_draw, models=models),
        protocols=protocols,
        models=models,
        compares_models=True,
    )


def _draw(options: PlotOptions, table: pd.DataFrame, *, models: list[str]) -> PaperFigure:
    protocols = list(table["protocol"].unique())
    figure, panels = curves.protocol_panels(options, protocols)
    for ax, protocol in zip(panels, protocols, strict=True):
        axes.log_axis(ax, "x", (_THRESHOLDS[0], _THRESHOLDS[-1]))
        ax.set(ylim=(-2, 102), yticks=range(0, 101, 25))
        ax.grid(True)
        own = table[table["protocol"] == protocol]
        drawn = curves.draw_curves(
            ax, own["error"], 100 * own["share"], own["model"], options.styles
        )
        for model, line in drawn.items():
            first = 2 + 3 * models.index(model) % _MARKER_STRIDE  # so that markers do not collide
            line.set_markevery((first, _MARKER_STRIDE))
    layout.label_axes(figure, "Absolute error (%)", "Predictions within it (%)")
    layout.add_legend(figure, layout.model_handles(options, models, protocols))
    return figure
