"""A heat map of each model's score for each value of the columns that ``by`` names."""

from collections.abc import Iterator

from evalkit.report import groups
from evalkit.report.plotting import heat_map
from evalkit.report.render import FigureSpec
from evalkit.report.view import RunView

ORDER = 12
NEEDS = "a column in `by`"
TAKES_BY = True


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    for protocol, column in groups.chosen_splits(view):
        table = groups.scores_by(view, protocol, column)
        score = view.fold_score if column == "fold" else view.row_score
        noun = view.plot_options.column_label(column)
        suffix = f"{column}-{protocol}"
        yield heat_map.by_group_figure(view, protocol, table, score, "group", noun, suffix)
