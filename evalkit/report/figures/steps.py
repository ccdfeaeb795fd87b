"""The error on each whole step and GPU."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.report.groups import step_protocols, step_ratios
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView

ORDER = 35
NEEDS = "scored rows that are whole steps, as under the split whole-steps"

_MOST_MODELS = 3
_ROW_EMS = 1.4
_WIDEST_AXIS = (0.2, 5)  # in predicted over measured time
_CAPTION = "Predicted over measured time of each whole step on each GPU. The line at 1 is perfect."


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    for protocol in step_protocols(view):
        models = view.scored(protocol)["model"].tolist()[:_MOST_MODELS]
        ratios = step_ratios(view, protocol)
        ratios = ratios[ratios["model"].isin(models)]
        pages = layout.paginate(ratios.groupby("gpu")["step"].nunique().to_dict())
        for number, gpus in enumerate(pages, 1):
            yield FigureSpec(
                title=f"Error on each step: {view.label(protocol)}",
                caption=_CAPTION,
                table=ratios[ratios["gpu"].isin(gpus)],
                draw=partial(_draw, protocol=protocol, models=models),
                protocols=[protocol],
                models=models,
                compares_models=True,
                suffix=protocol if number == 1 else f"{protocol}-{number}",
                uses_seaborn=False,
            )


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, protocol: str, models: list[str]
) -> PaperFigure:
    steps = {gpu: list(rows["step"].unique()) for gpu, rows in table.groupby("gpu")}
    figure, panels = layout.stacked(
        options.width, [len(names) for names in steps.values()], _ROW_EMS
    )
    limits = axes.log_limits([0.9, 1.1, *table["ratio"]], *_WIDEST_AXIS)
    for ax, (gpu, names) in zip(panels, steps.items(), strict=True):
        axes.log_axis(ax, "x", limits)
        layout.name_rows(ax, names, options.label(gpu))
        layout.shade_alternate_rows(ax, len(names))
        ax.axvline(1, color=text_colour(), linewidth=0.5)
        for model in reversed(models):
            own = table[(table["gpu"] == gpu) & (table["model"] == model)]
            style = options.styles[model].line() | {"linestyle": "none"}
            axes.points(ax, own["ratio"], own["step"].map(names.index), **style)
    panels[-1].set_xlabel("Predicted / measured time")
    layout.add_legend(figure, layout.model_handles(options, models, [protocol], linestyle="none"))
    return figure
