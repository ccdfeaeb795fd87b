"""The best model of each family, such as analytical, learned and hybrid."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.report import captions
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions, in_family_order
from evalkit.report.text import bias_text, join_sentences, shorten
from evalkit.report.theme import PaperFigure, letters_in
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 30
NEEDS = "ranked models of two families, such as analytical and learned"
ON_REQUEST = True

_NAME_SHARE = 0.24  # of the figure's width, for the name of a family's best
_LONGEST_HEADING = 12  # letters


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    board = view.summary[view.summary["rank"].notna() & (view.summary["family"] != "baseline")]
    board = board[board["protocol"].isin(view.featured)]
    board = board[board.groupby("protocol")["family"].transform("nunique") > 1]
    if board.empty:
        return
    columns = ["protocol", "family", "model", *view.score.columns, "bias"]
    table = board[list(dict.fromkeys(columns))]
    table = table.assign(best=~table.duplicated(["protocol", "family"]))
    caption = join_sentences(
        f"{captions.score_name(view.score)} of each family's best model.",
        captions.markers_and_bars(view.score),
        "Small markers are its other ranked models.",
        "The best of many is flattered by being picked on these scores.",
        captions.BIAS,
    )
    rows = table[table["best"]].groupby("protocol", sort=False).size()
    for protocols in layout.paginate(rows.to_dict()):
        some = table[table["protocol"].isin(protocols)]
        yield FigureSpec(
            title="Families of models",
            caption=caption,
            table=some,
            draw=partial(_draw, score=view.score),
            protocols=protocols,
            models=list(some["model"].unique()),
            compares_models=True,
            uses_seaborn=False,
        )


def _draw(options: PlotOptions, table: pd.DataFrame, *, score: Score) -> PaperFigure:
    table = axes.with_score_columns(table, score)
    leaders = table[table["best"]]
    others = table[~table["best"]]
    boards = {
        protocol: board.set_index("family").loc[in_family_order(board["family"])]
        for protocol, board in leaders.groupby("protocol", sort=False)
    }
    figure, panels = layout.stacked(options.width, [len(board) for board in boards.values()])
    for ax, (protocol, board) in zip(panels, boards.items(), strict=True):
        ends = (leaders["low"], leaders["high"])
        axes.score_axis(ax, "x", score, leaders["score"], others["score"], *ends)
        layout.name_rows(ax, list(board.index), options.label(protocol))
        for y, row in enumerate(board.itertuples()):
            tint = options.family_style(row.Index).colour
            ax.axhspan(y - 0.42, y + 0.42, color=tint, alpha=0.08, linewidth=0)
            is_same = (others["protocol"] == protocol) & (others["family"] == row.Index)
            for other in others[is_same].itertuples():
                axes.points(ax, other.score, y, **options.styles[other.model].point(), markersize=3)
            axes.estimate(ax, y, row, **options.styles[row.model].outlined(7))
    layout.add_columns(panels, [_cells(options, board, score) for board in boards.values()])
    panels[-1].set_xlabel(score.title)
    return figure


def _cells(options: PlotOptions, board: pd.DataFrame, score: Score) -> pd.DataFrame:
    most = letters_in(_NAME_SHARE * options.width)
    cells = {
        shorten(score.label, _LONGEST_HEADING): board["score"].map(score.text),
        "bias": board["bias"].map(bias_text),
        "best model": [shorten(options.model_label(model), most) for model in board["model"]],
    }
    return pd.DataFrame(cells)
