"""Lay out a figure's panels, with their titles, row names, columns of numbers and legend.

Lengths are in inches, or in ems: multiples of the text size.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from evalkit.report.styles import PlotOptions, in_family_order
from evalkit.report.text import shorten_uniquely, wrap
from evalkit.report.theme import (
    GREY,
    POINTS_PER_INCH,
    PaperFigure,
    em,
    figure_of,
    letters_in,
    new_figure,
    text_inches,
)

Handles = dict[str, Artist]  # a legend's samples, by their labels

AXIS_INCHES = 0.7  # the width of a vertical axis, with its numbers and its label
_ROWS_PER_PAGE = 48  # as many as fit on a page of a paper
_TITLE_ROWS = 2  # the height of a panel's title and axis
_TITLE_SHARE = 0.62  # of a figure's width, for the title of a panel that has row names
_NAMES_SHARE = 0.33  # of a figure's width, for those names
_LONGEST_LEGEND_LABEL = 44
_HANDLE_EMS = 4.3  # the width of a legend's sample, and of the gaps on both sides of its label


def n_columns(width: float, n_panels: int, narrowest: float) -> int:
    """Return how many panels to put side by side, so that the rows are as even as possible."""
    n_rows = math.ceil(n_panels / max(1, int(width / narrowest)))
    return math.ceil(n_panels / n_rows)


def single(width: float, height: float) -> tuple[PaperFigure, Axes]:
    """Create a figure with one panel."""
    figure, (ax,) = grid(width, 1, narrowest=width, height=height)
    return figure, ax


def grid(
    width: float, n_panels: int, *, narrowest: float, height: float, shared: bool = True
) -> tuple[PaperFigure, list[Axes]]:
    """Create a grid of panels, each ``height`` high and at least ``narrowest`` wide."""
    columns = n_columns(width, n_panels, narrowest)
    rows = math.ceil(n_panels / columns)
    figure = new_figure(width, rows * height + 3 * em())
    panels = list(figure.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared).flat)
    for unused in range(n_panels, len(panels)):
        panels[unused].remove()
        panels[unused - columns].tick_params(labelbottom=True)
    return figure, panels[:n_panels]


def stacked(
    width: float, n_rows: Sequence[int], row_ems: float = 1.65
) -> tuple[PaperFigure, list[Axes]]:
    """Create panels one above another on a shared x axis, each as high as its rows need."""
    heights = [number + 0.4 for number in n_rows]
    titles_ems = 3.2 * len(n_rows)
    axis_ems = 3.5
    figure = new_figure(width, em() * (row_ems * sum(heights) + titles_ems + axis_ems))
    panels = figure.subplots(len(n_rows), squeeze=False, height_ratios=heights, sharex=True)
    return figure, list(panels.flat)


def paginate(n_rows: dict[str, int], most: int = _ROWS_PER_PAGE) -> list[list[str]]:
    """Split panels, given by name with their numbers of rows, evenly over the fewest figures."""
    heights = {name: number + _TITLE_ROWS for name, number in n_rows.items()}
    fewest = len(_fill_pages(heights, most))
    splits = (_fill_pages(heights, height) for height in range(1, most + 1))
    return next(pages for pages in splits if len(pages) == fewest)


def _fill_pages(heights: dict[str, int], most: int) -> list[list[str]]:
    """Fill pages in order, up to ``most`` rows each. A taller panel gets a page to itself."""
    pages: list[list[str]] = []
    for name, height in heights.items():
        if not pages or sum(heights[other] for other in pages[-1]) + height > most:
            pages.append([])
        pages[-1].append(name)
    return pages


def panel_inches(ax: Axes) -> float:
    """Estimate the width that a panel of a grid will have once the figure is laid out."""
    spec = ax.get_gridspec()
    assert spec is not None
    return (figure_of(ax).get_figwidth() - AXIS_INCHES) / spec.ncols - 0.1


def set_title(ax: Axes, text: str, inches: float | None = None) -> None:
    """Set a panel's title, wrapped to the panel's width or to ``inches``."""
    ax.set_title(wrap(text, letters_in(inches or panel_inches(ax))))


def label_axes(figure: PaperFigure, x: str, y: str) -> None:
    """Label the x and y axes that all of a figure's panels share."""
    if len(figure.axes) == 1:
        figure.axes[0].set(xlabel=x, ylabel=y)
        return
    if x:
        figure.supxlabel(x)
    if y:
        figure.supylabel(y)


def row_labels(names: Iterable[str], width: float, share: float = _NAMES_SHARE) -> list[str]:
    """Shorten the names of rows to fit in a ``share`` of a figure's ``width``."""
    return shorten_uniquely(names, letters_in(min(share * width, 2.1)))


def name_rows(ax: Axes, names: Iterable[str], title: str = "", share: float = _NAMES_SHARE) -> None:
    """Give a panel a title and one row for each name, at y = 0, 1, 2 ... from the top."""
    width = figure_of(ax).get_figwidth()
    labels = row_labels(names, width, share)
    ax.tick_params(axis="y", length=0, left=False)
    ax.grid(False, axis="y")
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.3, -0.7)
    set_title(ax, title, _TITLE_SHARE * width)


def shade_alternate_rows(ax: Axes, n_rows: int) -> None:
    for y in range(0, n_rows, 2):
        ax.axhspan(y - 0.5, y + 0.5, color="black", alpha=0.04, linewidth=0, zorder=0)


def dodge(position: int, n_marks: int) -> float:
    """Return the offset from a row's middle of one of several marks that share the row."""
    return 0.8 * ((position + 0.5) / n_marks - 0.5)


def add_columns(panels: Sequence[Axes], tables: Sequence[pd.DataFrame]) -> None:
    """Write a table of text to the right of each panel, level with its rows.

    The last column is aligned to the left, for words. The others are aligned to the right.
    """
    cells = pd.concat(tables)
    start = 0.0
    for heading in cells:
        width = max(text_inches(text) for text in {heading, *cells[heading]})
        is_last = heading == cells.columns[-1]
        inches, align = (start, "left") if is_last else (start + width, "right")
        for ax, table in zip(panels, tables, strict=True):
            for y, text in enumerate(table[heading]):
                _write_beside(ax, y, text, inches, ha=align)
        _write_beside(panels[0], -1.1, heading, inches, ha=align, color=GREY)
        start += width + 0.9 * em()
    _raise_long_title(panels, start)


def _write_beside(ax: Axes, y: float, text: str, inches: float, **style: Any) -> None:
    if text:
        offset = (6 + POINTS_PER_INCH * inches, 0)
        coordinates = (("axes fraction", "data"), "offset points")
        style |= {"annotation_clip": False, "va": "center_baseline"}
        ax.annotate(text, (1, y), offset, *coordinates, **style)


def _raise_long_title(panels: Sequence[Axes], columns_inches: float) -> None:
    """Raise the first panel's title by a line, if it would run into the columns' headings."""
    figure = figure_of(panels[0])
    names = [label.get_text() for ax in panels for label in ax.get_yticklabels()]
    room = figure.get_figwidth() - columns_inches - max(map(text_inches, names)) - 2 * em()
    title = panels[0].get_title("left")
    if title and max(map(text_inches, title.splitlines())) > room:
        panels[0].set_title(title, pad=1.9 * POINTS_PER_INCH * em())
        figure.set_figheight(figure.get_figheight() + 1.3 * em())


def add_legend(figure: PaperFigure, handles: Mapping[str, Artist]) -> None:
    """Add a legend above the panels, in as few rows as fit. The figure grows to hold it."""
    if not handles:
        return
    width = figure.get_figwidth()
    labels = shorten_uniquely(handles, min(_LONGEST_LEGEND_LABEL, letters_in(width - AXIS_INCHES)))
    sizes = np.array([text_inches(label) + _HANDLE_EMS * em() for label in labels])
    for rows in range(1, len(labels) + 1):
        columns = math.ceil(len(labels) / rows)
        if sum(column.max() for column in np.array_split(sizes, columns)) < width - 0.05:
            break
    figure.set_figheight(figure.get_figheight() + em() * (1.5 * rows + 1))
    # matplotlib would drop a label that starts with an underscore, so the labels are set later.
    placeholders = ["x"] * len(labels)
    legend = figure.legend(
        handles.values(), placeholders, loc="outside upper center", ncols=columns
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)


def handle(**style: Any) -> Line2D:
    """Create a legend's sample of a line or marker. It is grey and has no line by default."""
    defaults: dict[str, Any] = {"color": GREY, "linestyle": "none"}
    return Line2D([], [], **defaults | style)


def family_handles(options: PlotOptions, models: Iterable[str]) -> Handles:
    """Create a legend's sample for each family among these models."""
    families = in_family_order(options.styles[model].family for model in models)
    return {family: handle(**options.family_style(family).point()) for family in families}


def model_handles(
    options: PlotOptions, models: Iterable[str], protocols: Sequence[str], **style: Any
) -> Handles:
    """Create a legend's sample of each model's line."""
    return {
        options.model_label(model, *protocols): handle(**options.styles[model].line() | style)
        for model in models
    }
