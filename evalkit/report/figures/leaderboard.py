"""Each model's score, with its folds, its interval, its bias and the verdict."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit._support.formatting import share
from evalkit.report import captions
from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import bias_text, factor_text, folds_won_text, join_sentences
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.leaderboard import AHEAD, BEHIND, BETTER, CLOSE, WORSE, p_value_text
from evalkit.results.scores import Score

ORDER = 10
NEEDS = "a model with a score"

_KEYS = ["protocol", "model", "family", "status", "rank", "coverage"]
_VERDICT = [
    "bias",
    "compared_to",
    "verdict",
    "standing",
    "error_ratio",
    "folds_won",
    "n_folds",
    "p_holm",
]
_MOST_INAPPLICABLE = 3  # if more models than this do not apply, none of them gets a row
_NARROW_INCHES = 5
_BRIEF = {
    BETTER: "better",
    WORSE: "worse",
    CLOSE: "close",
    AHEAD: "unclear",
    BEHIND: "unclear",
    "not applicable": "n/a",
}


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    boards = {name: _board(view, name) for name in view.featured}
    columns = list(dict.fromkeys([*_KEYS, *view.score.columns, *_VERDICT]))
    for protocols in layout.paginate({name: len(board) for name, board in boards.items()}):
        means = [boards[name][columns] for name in protocols]
        folds = [view.fold_scores(name).assign(protocol=name) for name in protocols]
        table = pd.concat([*means, *folds], ignore_index=True)
        has_all = all(len(boards[name]) == len(view.leaderboard(name)) for name in protocols)
        yield FigureSpec(
            title="Leaderboard",
            caption=_caption(view, has_all),
            table=table,
            draw=partial(_draw, score=view.score),
            protocols=protocols,
            models=list(table["model"].unique()),
            compares_models=True,
        )


def _board(view: RunView, protocol: str) -> pd.DataFrame:
    board = view.leaderboard(protocol)
    inapplicable = board["status"] == "not-applicable"
    return board[~inapplicable] if inapplicable.sum() > _MOST_INAPPLICABLE else board


def _caption(view: RunView, has_all: bool) -> str:
    is_narrow = view.plot_options.width < _NARROW_INCHES
    return join_sentences(
        f"{captions.score_name(view.score)}.",
        captions.markers_and_bars(view.score),
        captions.BIAS,
        captions.verdicts(view.ranking, with_evidence=not is_narrow),
        "A gap that is not significant is close if it is small, and unclear if it is large."
        if is_narrow
        else "",
        "" if has_all else "Where many models do not apply, they are left out.",
    )


def _draw(options: PlotOptions, table: pd.DataFrame, *, score: Score) -> PaperFigure:
    is_mean = table["fold"].isna()
    means = axes.with_score_columns(table[is_mean], score)
    fold_values = table.loc[~is_mean, score.fold_column] if score.fold_column else []
    boards = list(means.groupby("protocol", sort=False))
    figure, panels = layout.stacked(options.width, [len(board) for _, board in boards])
    for ax, (protocol, board) in zip(panels, boards, strict=True):
        axes.score_axis(ax, "x", score, means["score"], fold_values)
        models = list(board["model"])
        names = [options.model_label(model, protocol) for model in models]
        layout.name_rows(ax, names, options.label(protocol))
        if score.fold_column:
            folds = table[~is_mean & (table["protocol"] == protocol)]
            colours = [options.styles[model].colour for model in folds["model"]]
            rows = folds["model"].map(models.index)
            curves.draw_strips(ax, folds[score.fold_column], rows, colours)
        for y, row in enumerate(board.itertuples()):
            if row.status == "ok":
                axes.estimate(ax, y, row, **options.styles[row.model].outlined())
    cells = _cells(means, score, options.width < _NARROW_INCHES)
    layout.add_columns(panels, [cells[means["protocol"] == protocol] for protocol, _ in boards])
    panels[-1].set_xlabel(score.title)
    handles = layout.family_handles(options, means.loc[means["status"] == "ok", "model"])
    layout.add_legend(figure, handles | curves.fold_handle() if score.fold_column else handles)
    return figure


def _cells(means: pd.DataFrame, score: Score, is_narrow: bool) -> pd.DataFrame:
    """Return the text to write beside each model's row, by column heading."""
    head = score.label if len(score.label) <= len("log error") else "score"
    cells = {head: means["score"].map(score.text), "bias": means["bias"].map(bias_text)}
    if not is_narrow and means["folds_won"].notna().any():
        cells["ratio"] = means["error_ratio"].map(factor_text)
        cells["won"] = folds_won_text(means)
        p_values = means["p_holm"].dropna().map(p_value_text).astype("str")
        if len(p_values):
            cells["p"] = p_values.str.replace(r"^p (= )?", "", regex=True).reindex(
                means.index, fill_value=""
            )
    remarks = means["standing"].where(means["status"] == "ok", means["status"])
    remarks = remarks.replace("not-applicable", "not applicable")
    is_partial = (means["status"] == "ok") & (means["coverage"] < 1)
    on_some = "on " + means["coverage"].map(share) + ("" if is_narrow else " of rows")
    remarks = remarks.mask(is_partial, on_some)
    cells["verdict"] = remarks.replace(_BRIEF) if is_narrow else remarks
    return pd.DataFrame(cells)
