"""Draw a scatter plot on log axes, or counts on a grid if the rows are many or private."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

from evalkit.report.plotting import axes, layout
from evalkit.report.theme import GREY

_MOST_POINTS = 1000  # in one panel
_MANY_POINTS = 150  # with more, they are drawn smaller
_CELLS_ACROSS = 36
_MOST_CELLS_PER_DECADE = 10
_STRENGTHS = (0.26, 0.5, 0.75, 1.0)  # of the colour, in each of the four shades


def is_crowded(panels: pd.Series) -> bool:
    """Whether any panel has too many rows to draw as points. ``panels`` names the panel of each."""
    return bool(panels.value_counts().max() > _MOST_POINTS)


def binned(rows: pd.DataFrame, panel: str, x: str, y: str, *, spread_of: str) -> pd.DataFrame:
    """Count each panel's rows on a log grid, sized to the range of the column ``spread_of``.

    The cells' edges are fixed fractions of a decade, so they reveal no measured value.
    """
    decades = 1 + np.log10(rows[spread_of].max() / rows[spread_of].min())
    per_decade = int(np.clip(_CELLS_ACROSS / decades, 1, _MOST_CELLS_PER_DECADE))
    cells = rows[[panel]].copy()
    for name in (x, y):
        cells[name] = np.floor(np.log10(rows[name].clip(1e-290, 1e290)) * per_decade).astype(int)
    table = cells.groupby([panel, x, y]).size().reset_index(name="n")

    def edge(step: int) -> float:
        return float(f"{10 ** (step / per_decade):.3g}")

    for name in (x, y):
        steps = table.pop(name)
        table[f"{name}_from"] = steps.map(edge)
        table[f"{name}_to"] = (steps + 1).map(edge)
    return table.astype({panel: "str"})


def values_of(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return the values that the axis ``name`` must cover: the points, or the cells' edges."""
    columns = [name] if name in table else [f"{name}_from", f"{name}_to"]
    return table[columns].to_numpy(float).ravel()


def shade_levels(table: pd.DataFrame) -> list[int]:
    """Return the count of rows at which each shade starts, such as 1, 10 and 100."""
    most = int(table["n"].max()) if "n" in table else 1
    bases = (2, 3, 5, 10, 30, 100, 10 ** math.ceil(math.log10(most + 1)))
    base = next(base for base in bases if base ** len(_STRENGTHS) > most)
    return [base**power for power in range(len(_STRENGTHS)) if base**power <= most]


def draw(
    ax: Axes, table: pd.DataFrame, x: str, y: str, style: dict[str, Any], levels: list[int]
) -> None:
    """Draw a table of points, or a table from ``binned`` with its ``shade_levels``."""
    if "n" not in table:
        size = 2.4 if len(table) > _MANY_POINTS else 3.4
        axes.points(ax, table[x], table[y], **style, markersize=size, markeredgewidth=0, alpha=0.55)
        return
    left, right, bottom, top = table[[f"{x}_from", f"{x}_to", f"{y}_from", f"{y}_to"]].to_numpy().T
    least_x, most_x = ax.get_xlim()
    least_y, most_y = ax.get_ylim()
    inside = (left >= least_x) & (right <= most_x) & (bottom >= least_y) & (top <= most_y)
    level = np.searchsorted(levels, table["n"], "right") - 1
    shades = _shades(style["color"], len(levels))[level]
    corners = np.array([[left, bottom], [right, bottom], [right, top], [left, top]])
    shapes = list(corners.transpose(2, 0, 1)[inside])
    cells = PolyCollection(shapes, facecolors=shades[inside], linewidths=0, antialiased=False)
    ax.add_collection(cells, autolim=False)
    outer_x = np.where(left < least_x, left, right)
    outer_y = np.where(bottom < least_y, bottom, top)
    axes.arrowheads(ax, outer_x[~inside], outer_y[~inside], **style)


def _shades(colour: str, number: int) -> np.ndarray:
    """Return ``number`` shades of a colour, from pale to a little darker than the colour itself."""
    strengths = np.array(_STRENGTHS[-number:])[:, None]
    darkened = np.array(to_rgb(colour)) * (1 - 0.3 * strengths**4)
    return 1 - strengths * (1 - darkened)


def legend_handles(table: pd.DataFrame, colour: str = GREY) -> layout.Handles:
    """Create a legend's sample of each shade. A table of points has none."""
    if "n" not in table:
        return {}
    levels = shade_levels(table)
    names = [
        f"{low:,}" if high == low + 1 else f"{low:,}–{high - 1:,}" for low, high in pairwise(levels)
    ]
    names.append(f"{levels[-1]:,}+ rows")
    samples = (layout.handle(marker="s", color=shade) for shade in _shades(colour, len(levels)))
    return dict(zip(names, samples, strict=True))
