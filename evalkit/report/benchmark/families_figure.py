"""The skill of each family's best model in each track."""

from functools import partial

import pandas as pd

from evalkit._support.formatting import percent
from evalkit.report.benchmark import findings, skill_axis
from evalkit.report.benchmark.view import SEALED, BenchmarkView
from evalkit.report.plotting import layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions, in_family_order
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure, em

_TITLE_EMS = 1.2  # what a panel's title needs less than `layout.stacked` allows


def figure_spec(view: BenchmarkView) -> FigureSpec:
    group = view.headline_group()
    table = view.families[view.families["track"].isin(view.tracks)]
    titles = {track: findings.track_name(view, track) for track in view.tracks}
    return FigureSpec(
        title="The best of each family",
        caption=join_sentences(
            f"The skill of each family's best model on {findings.datasets_text(view, group)}, with "
            "its 95% interval. The axis is logarithmic in the ratio of errors.",
            findings.family_note(view),
            "Its numbers are over the tasks that it did.",
            findings.skill_note(view),
            findings.SEALED_NOTE if group == SEALED else "",
        ),
        table=table.round(4) if group in set(table["datasets"]) else table[:0],
        draw=partial(
            _draw, group=group, titles=titles, yardstick=view.yardstick, labels=view.labels
        ),
    )


def _draw(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    group: str,
    titles: dict[str, str],
    yardstick: str,
    labels: dict[str, str],
) -> PaperFigure:
    table = table[table["datasets"] == group]
    boards = {
        str(track): rows.set_index("family", drop=False).loc[in_family_order(rows["family"])]
        for track, rows in table.groupby("track", sort=False)
    }
    figure, panels = layout.stacked(options.width, [len(board) for board in boards.values()])
    figure.set_figheight(figure.get_figheight() - _TITLE_EMS * em() * len(panels))
    cells = []
    for ax, (track, board) in zip(panels, boards.items(), strict=True):
        skill_axis.set_up(ax, table["skill"], table["skill_low"], table["skill_high"])
        layout.name_rows(ax, board["models"].map(labels), titles[track])
        for y, row in enumerate(board.itertuples()):
            skill_axis.mark(ax, y, row, options.family_style(row.family))
        texts = {
            "skill": board["skill"].map(findings.skill_text).str.replace("-", "−"),
            "error": board["log_error"].map(percent) + "%",
            "tasks": board["tasks"].astype(str),
            "": "",
        }
        cells.append(pd.DataFrame(texts))
    layout.add_columns(panels, cells)
    where = f", on {group} datasets" if group == SEALED else ""
    figure.supxlabel(skill_axis.label(yardstick + where))
    layout.add_legend(figure, skill_axis.family_handles(options, table["family"]))
    return figure
