"""Each model's skill, on all the datasets and on the development and the sealed ones apart."""

from functools import partial

import pandas as pd

from evalkit._support.formatting import percent
from evalkit.report.benchmark import findings, skill_axis
from evalkit.report.benchmark.view import ALL, DEVELOPMENT, SEALED, SEEN, BenchmarkView
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PARTIAL, PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import GREY, PaperFigure, text_colour

_GROUP_MARKS = {
    DEVELOPMENT: {"marker": "|", "markersize": 7, "markeredgewidth": 0.9},
    SEALED: {"marker": "o", "markersize": 4, "markerfacecolor": "none"},
}
_COLUMNS = [
    *("model", "family", "skill", "skill_low", "skill_high", "win_rate", "tasks", "seen"),
    *("rank", "log_error"),
]
_NARROW_INCHES = 4.5  # a narrower figure has room for the skill alone beside it


def figure_spec(view: BenchmarkView) -> FigureSpec:
    table = view.shown(view.board())[_COLUMNS].dropna(subset="skill").reset_index(drop=True)
    for group in view.groups[1:]:
        table[group] = table["model"].map(view.board(ALL, group).set_index("model")["skill"])
    return FigureSpec(
        title="Leaderboard",
        caption=join_sentences(
            findings.skill_note(view),
            "Lines are 95% intervals, and the axis is logarithmic in the ratio of errors.",
            findings.PARTIAL_NOTE if table["rank"].isna().any() else "",
            findings.SEEN_NOTE if table["seen"].any() else "",
        ),
        table=table.round(4),
        draw=partial(
            _draw,
            heading=findings.track_title(view, ALL),
            yardstick=view.yardstick,
            own=view.own,
            labels=view.labels,
        ),
        models=list(table["model"]),
    )


def _draw(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    heading: str,
    yardstick: str,
    own: tuple[str, ...],
    labels: dict[str, str],
) -> PaperFigure:
    figure, (ax,) = layout.stacked(options.width, [len(table)])
    groups = [group for group in _GROUP_MARKS if group in table]
    skill_axis.set_up(ax, *(table[name] for name in ["skill", "skill_low", "skill_high", *groups]))
    names = table["model"].map(labels) + table["seen"].map({True: SEEN, False: ""})
    names += table["rank"].isna().map({True: PARTIAL, False: ""})
    layout.name_rows(ax, list(names), heading)
    layout.shade_alternate_rows(ax, len(table))
    if 0 < (n_ranked := table["rank"].count()) < len(table):
        ax.axhline(n_ranked - 0.5, color=GREY, linewidth=0.7)
    for y, row in enumerate(table.itertuples()):
        skill_axis.mark(ax, y, row, options.family_style(row.family))
        if row.model in own:
            ax.get_yticklabels()[y].set_fontweight("bold")
    handles = skill_axis.family_handles(options, table["family"])
    for group in groups:
        style = _GROUP_MARKS[group] | {"color": text_colour(), "linestyle": "none"}
        axes.points(ax, skill_axis.position(table[group]), table.index, **style)
        handles[f"{group} datasets"] = layout.handle(**style)
    cells = {"skill": table["skill"].map(findings.skill_text).str.replace("-", "−")}
    if options.width >= _NARROW_INCHES:
        cells["error"] = table["log_error"].map(percent) + "%"
        cells["tasks"] = table["tasks"].astype(str)
    layout.add_columns([ax], [pd.DataFrame(cells).assign(**{"": ""})])
    ax.set_xlabel(skill_axis.label(yardstick))
    layout.add_legend(figure, handles)
    return figure
