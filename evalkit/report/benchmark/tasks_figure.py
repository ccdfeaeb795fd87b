"""A heat map of the leading models on every task."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import NullLocator

from evalkit.report.benchmark.view import ALL, SEALED, BenchmarkView
from evalkit.report.plotting import heat_map
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences, shorten_uniquely
from evalkit.report.theme import (
    LETTER_EMS,
    PaperFigure,
    em,
    new_figure,
    text_colour,
)
from evalkit.spec.schema import COLUMN_INCHES

_ROW_EMS = 1.35
_LONGEST_NAME = 34
_CELL_INCHES = 0.3  # wide enough to leave a gap between two numbers of three digits
_NAMES_INCHES = 2.1  # for the names of the tasks
_FARTHEST = 4  # the colours end at this many times the yardstick's error, and at its inverse


def figure_spec(view: BenchmarkView) -> FigureSpec:
    board = view.shown(view.board()).dropna(subset="skill")
    ranked = list(board["model"])
    with_wins = board.assign(wins=board["win_rate"] * board["tasks"])
    leaders = with_wins.sort_values("wins", ascending=False, kind="stable")["model"]
    width = view.options.width or COLUMN_INCHES["two-column"]
    most = int((width - _NAMES_INCHES) / _CELL_INCHES)
    representatives = view.families.loc[view.families["track"] == ALL, "models"]
    first = dict.fromkeys([*view.own, view.yardstick, *representatives, *leaders])
    kept = [model for model in first if model in ranked][:most]
    models = [model for model in ranked if model in kept]
    tasks = view.tasks_in()
    is_shown = view.tasks["model"].isin(models) & view.tasks["task"].isin(tasks["task"])
    rows = view.tasks[is_shown].dropna(subset="log_error")
    table = rows[["task", "model", "log_error", "relative_error", "seen"]].assign(
        whole=rows["coverage"] == 1
    )
    return FigureSpec(
        title="The leading models on every task",
        caption=join_sentences(
            f"A number is a log error in percent, coloured by its ratio to {view.yardstick}'s.",
            "A cell is blank where the model did not do the task, and in italics where the "
            "yardstick stood in for a few rows.",
            "A corner marks a dataset that the model was designed on."
            if table["seen"].any()
            else "",
            f"Only {most} models are shown." if len(models) < len(ranked) else "",
        ),
        table=table.round({"log_error": 2, "relative_error": 3}),
        draw=partial(
            _draw,
            models=models,
            own=view.own,
            labels=view.labels,
            datasets=dict(zip(tasks["task"], tasks["dataset"], strict=True)),
            sealed=list(tasks.loc[tasks["sealed"], "task"]),
        ),
        models=models,
    )


def _draw(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    models: list[str],
    own: tuple[str, ...],
    labels: dict[str, str],
    datasets: dict[str, str],
    sealed: list[str],
) -> PaperFigure:
    tasks = sorted(datasets, key=lambda task: task in sealed)
    heads = shorten_uniquely(map(labels.get, models), _LONGEST_NAME)
    heads_ems = LETTER_EMS * max(map(len, heads))
    figure = new_figure(options.width, em() * (_ROW_EMS * len(tasks) + heads_ems + 7))
    ax = figure.subplots()

    cells = table.pivot(index="task", columns="model").reindex(tasks)
    names = shorten_uniquely(map(options.label, tasks), _LONGEST_NAME)
    ratios = cells["relative_error"].reindex(columns=models).set_axis(names).set_axis(heads, axis=1)
    texts = cells["log_error"].reindex(columns=models).map(_brief)
    norm = LogNorm(1 / _FARTHEST, _FARTHEST, clip=True)
    heat_map.draw_cells(ax, ratios, texts, norm, heat_map.DIVERGING)
    results = {(row.task, row.model): row for row in table.itertuples()}
    for text in ax.texts:
        x, y = text.get_position()
        result = results[tasks[int(y)], models[int(x)]]
        text.set_fontstyle("normal" if result.whole else "italic")
        if result.seen:
            corner = ([x + 0.47, x + 0.47, x + 0.22], [y - 0.47, y - 0.2, y - 0.47])
            ax.fill(*corner, color=text.get_color(), linewidth=0)

    ax.tick_params(axis="x", labelrotation=90, labeltop=True, labelbottom=False)
    for model, head in zip(models, ax.get_xticklabels(), strict=True):
        head.set_fontweight("bold" if model in own else "normal")
    _divide(ax, [datasets[task] for task in tasks], len(sealed))
    _colour_bar(figure, ax)
    return figure


def _brief(error: float) -> str:
    """Format an error in percent in at most three characters."""
    if error >= 99_500:
        return ">>"
    if error >= 999.5:
        return f"{error / 1000:.0f}k"
    return f"{error:.0f}" if error >= 9.95 else f"{error:.1f}"


def _divide(ax: Axes, datasets: list[str], n_sealed: int) -> None:
    """Draw lines between datasets, and a bracket beside the sealed ones, which come last."""
    for y in range(1, len(datasets)):
        if datasets[y] != datasets[y - 1]:
            ax.axhline(y, color=text_colour(), linewidth=0.5)
    if n_sealed:
        top = len(datasets) - n_sealed + 0.2
        bottom = len(datasets) - 0.2
        beside = ax.get_yaxis_transform()
        ax.plot(
            [1.01, 1.01],
            [top, bottom],
            color=text_colour(),
            lw=0.8,
            transform=beside,
            clip_on=False,
        )
        ax.text(1.02, (top + bottom) / 2, SEALED, transform=beside, rotation=90, va="center")


def _colour_bar(figure: PaperFigure, ax: Axes) -> None:
    bar = figure.colorbar(
        ax.collections[0],
        label="Log error over the yardstick's",
        location="bottom",
        shrink=0.4,
        aspect=25,
        pad=0.01,
        use_gridspec=False,  # constrained layout needs this
    )
    bar.set_ticks([1 / _FARTHEST, 0.5, 1, 2, _FARTHEST], labels=["≤ ¼", "½", "1", "2", "≥ 4"])
    bar.ax.xaxis.set_minor_locator(NullLocator())
    bar.ax.spines[:].set_visible(False)
