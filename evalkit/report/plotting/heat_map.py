"""Draw heat maps with seaborn, with a number written in each cell."""

import textwrap
from collections.abc import Callable
from functools import partial

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from evalkit._support.formatting import count
from evalkit.report import captions, theme
from evalkit.report.groups import badness, is_ratio
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import brief_percent, capitalised, join_sentences, shorten_uniquely
from evalkit.report.theme import LETTER_EMS, PaperFigure, em
from evalkit.report.view import RunView
from evalkit.results.scores import Score

DIVERGING = mpl.colormaps["RdBu_r"](np.linspace(0, 1, 41))
_DARKENING = mpl.colormaps["YlOrBr"](np.linspace(0.04, 1, 40))
_MOST_ROWS = 40
_ROW_EMS = 1.6
_CELLS_SHARE = 0.55  # of a figure's width. The rest is for the row names and the colour bar
_BAR_INCHES = 0.75
_LONGEST_BAR_INCHES = 1.6
_GOOD_CELL_INCHES = 0.5
_LONGEST_HEADING = 30
_DIGIT_EMS = 0.55  # the width of a digit in a cell. A decimal point takes half of it


def draw_cells(
    ax: Axes, grid: pd.DataFrame, texts: pd.DataFrame, norm: Normalize, colours: np.ndarray
) -> None:
    """Colour each cell of ``grid`` and write its text in it. A cell with no value stays blank.

    The cell in column i and row j spans x from i to i + 1, and y from j to j + 1.
    """
    sns.heatmap(
        grid.to_numpy(float).clip(-1e300, 1e300),
        annot=texts.to_numpy(str),
        fmt="",
        annot_kws={"size": theme.small_text_size(), "va": "center_baseline", "in_layout": False},
        norm=norm,
        vmin=norm.vmin,
        vmax=norm.vmax,
        cmap=ListedColormap(theme.to_grey(colours) if theme.is_grey_style() else colours),
        linewidths=0.5,
        cbar=False,
        xticklabels=False,  # seaborn would measure them all, only to choose their rotation
        yticklabels=False,
        ax=ax,
    )
    # seaborn puts white text on mid-tones, where black is easier to read, in grey above all.
    lightness = theme.to_grey(ax.collections[0].get_facecolor())[:, 0].reshape(grid.shape)
    for text in ax.texts:
        x, y = text.get_position()
        text.set_color("black" if lightness[int(y), int(x)] > 0.5 else "white")
    ax.tick_params(length=0, left=False, bottom=False)
    ax.grid(False)
    ax.set_yticks(np.arange(len(grid)) + 0.5, grid.index)
    ax.set_xticks(np.arange(len(grid.columns)) + 0.5, grid.columns)


def most_columns(options: PlotOptions) -> int:
    """Return how many columns of cells fit in a full-width figure."""
    return int(_CELLS_SHARE * options.width / (_ROW_EMS * em()))


def mark_shown(
    options: PlotOptions, table: pd.DataFrame, weights: pd.Series, **nouns: str
) -> tuple[pd.DataFrame, str]:
    """Add a column ``shown`` for the cells that fit. Also return a note on the rest, if any.

    The keys of ``nouns`` are the table's columns that form the map's rows and columns, and its
    values name them in the note. Rows and columns with the highest median ``weights`` are kept.
    """
    shown = pd.Series(True, table.index)
    notes = []
    for (name, noun), most in zip(nouns.items(), (_MOST_ROWS, most_columns(options)), strict=True):
        medians = weights.groupby(table[name]).median()
        if len(medians) > most:
            kept = medians.sort_values(ascending=False, kind="stable").index[:most]
            shown &= table[name].isin(kept)
            notes.append(f"Of {count(len(medians), noun)}, the {most} most extreme are shown.")
    return table.assign(shown=shown), " ".join(notes)


def pivot(table: pd.DataFrame, rows: str, columns: str, value: str) -> pd.DataFrame:
    """Pivot the ``shown`` cells into a grid, keeping the table's order of rows and columns."""
    shown = table[table["shown"]]
    grid = shown.pivot(index=rows, columns=columns, values=value)
    return grid.reindex(index=shown[rows].unique(), columns=shown[columns].unique())


def score_map(
    options: PlotOptions, grid: pd.DataFrame, score: Score, title: str
) -> tuple[PaperFigure, Axes]:
    """Draw a heat map of a score. A darker cell is worse, in grey too."""
    values = grid.to_numpy(float)
    known = values[~np.isnan(values)]
    colours = _DARKENING[::-1] if score.best == "highest" else _DARKENING
    limits = axes.score_limits(score, known)
    norm: Normalize
    if limits is None:
        norm = Normalize(*axes.linear_limits(known), clip=True)
    elif is_ratio(score):
        farthest = min(max(limits[1], 1 / limits[0]), 100)
        norm = LogNorm(1 / farthest, farthest, clip=True)
        colours = DIVERGING
    else:
        norm = LogNorm(*limits, clip=True)
    text = score.text
    if score.unit == "%":
        text = brief_percent if limits else score.number
    return _heat_map(options, grid, title, score.title, norm, colours, text)


def signed_map(
    options: PlotOptions, grid: pd.DataFrame, label: str, title: str
) -> tuple[PaperFigure, Axes]:
    """Draw a heat map of values on both sides of zero. Signs are written, as grey hides them."""
    farthest = float(np.nanmax(np.abs(grid.to_numpy(float)))) or 1.0
    norm = Normalize(-farthest, farthest)
    return _heat_map(options, grid, title, label, norm, DIVERGING, _signed_text)


def _signed_text(value: float) -> str:
    return "0" if abs(value) < 0.005 else f"{value:+.2f}".replace("-", "−")


def _heat_map(
    options: PlotOptions,
    grid: pd.DataFrame,
    title: str,
    bar_label: str,
    norm: Normalize,
    colours: np.ndarray,
    to_text: Callable[[float], str],
) -> tuple[PaperFigure, Axes]:
    """Draw a whole figure, sized to its grid: the cells, their names and a colour bar."""
    names = layout.row_labels((options.label(str(name)) for name in grid.index), options.width)
    margin = 0.58 * em() * max(map(len, names)) + _BAR_INCHES + 0.3
    width = options.width_for(margin + len(grid.columns) * _GOOD_CELL_INCHES + 0.9)
    cell_ems = (width - margin) / len(grid.columns) / em()

    labels = (options.label(str(name)) for name in grid.columns)
    headings = shorten_uniquely(labels, _LONGEST_HEADING)
    wrapped = [_wrap_heading(heading, int(cell_ems / 0.64)) for heading in headings]
    is_horizontal = all(wrapped)
    if is_horizontal:
        headings = wrapped
        headings_ems = 1.3 * max(len(heading.splitlines()) for heading in headings)
    else:
        headings_ems = LETTER_EMS * max(map(len, headings))

    def text_if_it_fits(value: float) -> str:
        text = to_text(value)
        return text if cell_ems > _DIGIT_EMS * (len(text) - text.count(".") / 2) else ""

    figure = theme.new_figure(width, em() * (max(_ROW_EMS * len(grid), 9) + headings_ems + 6))
    ax = figure.subplots()
    grid = grid.set_axis(names).set_axis(headings, axis=1)
    draw_cells(ax, grid, grid.map(text_if_it_fits), norm, colours)
    ax.tick_params(axis="x", labelrotation=0 if is_horizontal else 90)
    layout.set_title(ax, title, width - margin + _BAR_INCHES - 0.2)

    room = figure.get_figheight() - 0.9
    bar_inches = min(room, _LONGEST_BAR_INCHES)
    bar = figure.colorbar(
        ax.collections[0],
        label=bar_label,
        extend="max" if (grid > norm.vmax).any(axis=None) else "neither",
        pad=0.02,
        shrink=bar_inches / room,
        aspect=11 * bar_inches,
        use_gridspec=False,  # constrained layout needs this
    )
    bar.ax.spines[:].set_visible(False)
    if isinstance(norm, LogNorm):
        axes.log_ticks(bar.ax.yaxis)
    else:
        bar.ax.locator_params(axis="y", nbins=5)
    return figure, ax


def _wrap_heading(text: str, most: int) -> str:
    """Wrap text to at most three lines of ``most`` letters. Return "" if it does not fit."""
    lines = textwrap.wrap(text, max(1, most), break_long_words=False)
    fits = 0 < len(lines) <= 3 and max(map(len, lines)) <= most
    return "\n".join(lines) if fits else ""


def by_group_figure(
    view: RunView,
    protocol: str,
    table: pd.DataFrame,
    score: Score,
    key: str,
    noun: str,
    suffix: str,
) -> FigureSpec:
    """Describe a heat map with a column for each model and a row for each group of rows.

    The column ``key`` of ``table`` holds the groups, and ``noun`` says what they are.
    """
    options = view.plot_options
    models = view.top_models(protocol, most_columns(options))
    table = table[table["model"].isin(models)]
    nouns = {key: key, "model": "model"}
    table, note = mark_shown(options, table, badness(score, table[score.name]), **nouns)
    ylabel = "Held out" if noun == "fold" else capitalised(noun)
    return FigureSpec(
        title=f"Error by {noun}",
        caption=join_sentences(
            f"{captions.score_name(score)} by {noun}, with the best model on the left.",
            captions.blank_cells(table, key, "model"),
            note,
            captions.substitute_score(view, score),
        ),
        table=table,
        draw=partial(
            _draw_by_group, score=score, protocol=protocol, models=models, key=key, ylabel=ylabel
        ),
        protocols=[protocol],
        models=models,
        compares_models=True,
        suffix=suffix,
    )


def _draw_by_group(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    score: Score,
    protocol: str,
    models: list[str],
    key: str,
    ylabel: str,
) -> PaperFigure:
    grid = pivot(table, key, "model", score.name).reindex(columns=models)
    grid.columns = pd.Index([options.model_label(model, protocol) for model in models])
    figure, ax = score_map(options, grid, score, options.label(protocol))
    ax.set_ylabel(ylabel)
    return figure
