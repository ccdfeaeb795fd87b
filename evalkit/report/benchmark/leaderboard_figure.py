"""Each model's skill, on all the datasets and on the development and the sealed ones apart."""

from functools import partial

import pandas as pd

from evalkit._support.formatting import share
from evalkit.report.benchmark import findings, skill_axis
from evalkit.report.benchmark.view import ALL, DEVELOPMENT, SEALED, SEEN, BenchmarkView
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure, text_colour

_GROUP_MARKS = {
    DEVELOPMENT: {"marker": "|", "markersize": 7, "markeredgewidth": 0.9},
    SEALED: {"marker": "o", "markersize": 4, "markerfacecolor": "none"},
}
_COLUMNS = ["model", "family", "skill", "skill_low", "skill_high", "win_rate", "tasks", "seen"]


def figure_spec(view: BenchmarkView) -> FigureSpec:
    table = view.board()[_COLUMNS]
    for group in view.groups[1:]:
        scored = view.board(ALL, group).query("coverage > 0")
        table[group] = table["model"].map(scored.set_index("model")["skill"])
    return FigureSpec(
        title="Leaderboard",
        caption=join_sentences(
            findings.skill_note(view),
            "The axis is logarithmic in the ratio of errors.",
            findings.TASKS_NOTE,
            findings.SEEN_NOTE if table["seen"].any() else "",
        ),
        table=table.round(4),
        draw=partial(
            _draw, heading=findings.track_title(view, ALL), baseline=view.baseline, own=view.own
        ),
        models=list(table["model"]),
    )


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, heading: str, baseline: str, own: tuple[str, ...]
) -> PaperFigure:
    figure, (ax,) = layout.stacked(options.width, [len(table)])
    groups = [group for group in _GROUP_MARKS if group in table]
    skill_axis.set_up(ax, *(table[name] for name in ["skill", "skill_low", "skill_high", *groups]))
    names = table["model"].map(options.label) + table["seen"].map({True: SEEN, False: ""})
    layout.name_rows(ax, list(names), heading)
    layout.shade_alternate_rows(ax, len(table))
    for y, row in enumerate(table.itertuples()):
        skill_axis.mark(ax, y, row, options.family_style(row.family))
        if row.model in own:
            ax.get_yticklabels()[y].set_fontweight("bold")
    handles = layout.family_handles(options, table["model"])
    for group in groups:
        style = _GROUP_MARKS[group] | {"color": text_colour(), "linestyle": "none"}
        axes.points(ax, skill_axis.position(table[group]), table.index, **style)
        handles[f"{group} datasets"] = layout.handle(**style)
    cells = {
        "skill": table["skill"].map(findings.skill_text).str.replace("-", "−"),
        "win rate": table["win_rate"].map(share),
        "tasks": table["tasks"].astype(str),
        "": "",
    }
    layout.add_columns([ax], [pd.DataFrame(cells)])
    ax.set_xlabel(skill_axis.label(baseline))
    layout.add_legend(figure, handles)
    return figure
