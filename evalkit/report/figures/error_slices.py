"""The conditions under which each model is most wrong, and by how much."""

from collections.abc import Iterator

import pandas as pd

from evalkit._support.formatting import share
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.slices import METHOD, OTHER_ROWS, slices_of
from evalkit.report.styles import PlotOptions
from evalkit.report.text import bias_text, join_sentences, wrap
from evalkit.report.theme import GREY, PaperFigure, letters_in, text_colour
from evalkit.report.view import RunView

ORDER = 11
NEEDS = "a model with a confirmed error slice"

_NAMES_SHARE = 0.4  # of the figure's width
_NARROW_INCHES = 5
_MOST_LINES = 6
_RATIO_LIMITS = (1e-4, 1e4)


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    tables = {
        protocol: table[table.duplicated("model", keep=False)]  # the models that have a slice
        for protocol, table in slices_of(view).items()
    }
    for protocol in view.first_protocols(1, [name for name in tables if len(tables[name])]):
        yield FigureSpec(
            title="Error slices",
            caption=join_sentences(
                f"Predicted over measured {view.target.label} where each model is most wrong. A "
                "marker is the geometric mean, and its bar holds the middle 80% of the rows.",
                "The columns give the slice's share of the rows and of the model's error.",
                METHOD,
            ),
            table=tables[protocol],
            draw=_draw,
            protocols=[protocol],
            models=list(tables[protocol]["model"].unique()),
            suffix=protocol,
            uses_seaborn=False,
        )


def _draw(options: PlotOptions, table: pd.DataFrame) -> PaperFigure:
    table = table.assign(score=table["bias"], low=table["ratio_low"], high=table["ratio_high"])
    by_model = list(table.groupby("model", sort=False))
    is_narrow = options.width < _NARROW_INCHES
    letters = letters_in(_NAMES_SHARE * options.width)
    names = table["slice"].map(lambda words: wrap(words, letters, _MOST_LINES))
    n_lines = max(2, names.str.count("\n").max() + 1)
    heights = [len(lines) for _, lines in by_model]
    figure, panels = layout.stacked(options.width, heights, row_ems=1.25 * n_lines)
    limits = axes.log_limits([*table["low"], *table["high"], *table["bias"], 1], *_RATIO_LIMITS)
    for ax, (model, lines) in zip(panels, by_model, strict=True):
        axes.log_axis(ax, "x", limits)
        ax.axvline(1, color=text_colour(), linewidth=0.6)
        layout.name_rows(ax, lines["slice"], options.model_label(model, *lines["protocol"]))
        ax.set_yticklabels(names[lines.index])
        for y, line in enumerate(lines.itertuples()):
            style = options.styles[model].outlined()
            axes.estimate(
                ax, y, line, **style | ({"color": GREY} if line.slice == OTHER_ROWS else {})
            )
    cells = {"rows": table["share_of_rows"].map(share), "error": table["share_of_error"].map(share)}
    if not is_narrow:
        cells = {"bias": table["bias"].map(bias_text), **cells}
    texts = pd.DataFrame(cells)
    layout.add_columns(panels, [texts.loc[lines.index] for _, lines in by_model])
    panels[-1].set_xlabel("Predicted / measured")
    return figure
