"""The skill of each family's best model in each track."""

from functools import partial

import pandas as pd

from evalkit._support.formatting import count
from evalkit.report.benchmark import findings, skill_axis
from evalkit.report.benchmark.view import ALL, SEALED, BenchmarkView
from evalkit.report.plotting import layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions, in_family_order
from evalkit.report.text import capitalised, join_names, join_sentences
from evalkit.report.theme import PaperFigure, em, new_figure

_TRACK_EMS = 3.6  # the height of a track's row
_MARGIN_EMS = 6  # of the titles and the axis
_SEALED_NOTE = "No built-in model was designed or tuned on a sealed dataset."


def figure_spec(view: BenchmarkView) -> FigureSpec:
    table = view.families[view.families["track"].isin(view.tracks)]
    return FigureSpec(
        title="The best of each family",
        caption=join_sentences(
            "The skill of each family's best model, on an axis that is logarithmic in its error.",
            findings.FAMILY_NOTE,
            _fewer_tasks(view),
            findings.skill_note(view),
            _SEALED_NOTE if SEALED in view.groups else "",
        ),
        table=table.round(4),
        draw=partial(_draw, baseline=view.baseline),
    )


def _fewer_tasks(view: BenchmarkView) -> str:
    """Say on how many tasks each family had no model, and so took the baseline's score."""
    overall = view.families[(view.families["track"] == ALL) & (view.families["datasets"] == ALL)]
    missed = len(view.tasks_in()) - overall.set_index("family")["tasks"]
    counts = [f"{count(tasks, 'task')} for {family}" for family, tasks in missed.items() if tasks]
    return f"That happens on {join_names(counts)}." if counts else ""


def _draw(options: PlotOptions, table: pd.DataFrame, *, baseline: str) -> PaperFigure:
    tracks = list(table["track"].unique())
    families = in_family_order(table["family"])
    groups = list(table.groupby("datasets", sort=False))
    figure = new_figure(options.width, em() * (_TRACK_EMS * len(tracks) + _MARGIN_EMS))
    panels = figure.subplots(1, len(groups), squeeze=False, sharey=True)[0]
    names = ["all tracks" if track == ALL else options.label(track) for track in tracks]
    layout.name_rows(panels[0], names)
    for ax, (group, board) in zip(panels, groups, strict=True):
        skill_axis.set_up(ax, table["skill"], table["skill_low"], table["skill_high"])
        layout.shade_alternate_rows(ax, len(tracks))
        ax.tick_params(axis="y", length=0)
        ax.set_title(f"{capitalised(str(group))} datasets")
        for row in board.itertuples():
            offset = layout.dodge(families.index(row.family), len(families))
            style = options.family_style(row.family)
            skill_axis.mark(ax, tracks.index(row.track) + offset, row, style)
    layout.label_axes(figure, skill_axis.label(baseline), "")
    handles = {
        f"best {name}": layout.handle(**options.family_style(name).point()) for name in families
    }
    layout.add_legend(figure, handles)
    return figure
