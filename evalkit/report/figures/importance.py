"""How much a model's held-out score worsens when one of its inputs is shuffled."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit._support.formatting import count
from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_names, join_sentences
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView

ORDER = 82
NEEDS = "`importance: true` in the spec"

_TABLE = "permutation_importance"
_MOST_INPUTS = 15


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    score = view.run.rank_by
    unit = {"%": " (points)", "": ""}.get(score.unit, f" ({score.unit})")
    for protocol, model, shuffled in view.model_tables(
        _TABLE, "feature", "increase", per_kernel=True
    ):
        table = shuffled.groupby(["feature", "fold"], as_index=False)["increase"].mean()
        means = table.groupby("feature")["increase"].mean()
        # Single precision makes near ties exact, so that they go by name on any processor.
        means = means.astype("float32").sort_values(ascending=False, kind="stable")
        names = {name: view.plot_options.column_label(name) for name in means.index[:_MOST_INPUTS]}
        important = [names[name] for name in means[means > 0].index[:3]]
        some = f"Of {count(len(means), 'input')}, the {len(names)} that matter most are shown."
        finding = ""
        if important:
            subject = f"Under {view.label(protocol)}, {view.label(model)}"
            finding = f"{subject} relies most on {join_names(important)}."
        yield FigureSpec(
            title=f"Permutation importance for {view.label(model)}",
            caption=join_sentences(
                f"How much worse the {score.label} on held-out rows gets when one input is "
                "shuffled among them. A bar is the mean over folds.",
                "Inputs that stand in for one another each look less important, and one that is "
                "the same throughout a fold cannot be shuffled there.",
                some if len(names) < len(means) else "",
            ),
            table=table.assign(shown=table["feature"].isin(names)),
            draw=partial(
                _draw,
                model=model,
                title=view.plot_options.panel_title(model, protocol),
                names=names,
                xlabel=f"Worsening of {score.label}{unit}",
            ),
            protocols=[protocol],
            models=[model],
            suffix=f"{model}-{protocol}",
            finding=finding,
        )


def _draw(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    model: str,
    title: str,
    names: dict[str, str],
    xlabel: str,
) -> PaperFigure:
    folds = table[table["shown"]]
    y = folds["feature"].map(list(names).index).to_numpy()
    figure, (ax,) = layout.stacked(options.width, [len(names)], 1.45)
    axes.linear_axis(ax, "x", [0, *folds["increase"]])
    layout.name_rows(ax, names.values(), title)
    ax.axvline(0, color=text_colour(), linewidth=0.5)
    means = folds["increase"].groupby(y).mean().clip(*ax.get_xlim())
    ax.barh(means.index, means, 0.7, color=options.styles[model].colour, alpha=0.6)
    curves.draw_strips(ax, folds["increase"], y, text_colour())
    ax.set_xlabel(xlabel)
    layout.add_legend(figure, curves.fold_handle())
    return figure
