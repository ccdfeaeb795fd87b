"""Choose the scale, limits and ticks of an axis, and draw marks that stay within its limits.

One wild value must not stretch an axis. So limits are set first, and a value beyond them is drawn
as an arrowhead at the edge.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import textalloc
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from evalkit.data.columns import TARGET, Target
from evalkit.report.text import shorten_uniquely, tick_text
from evalkit.report.theme import em, figure_of, small_text_size, text_colour
from evalkit.results.scores import Score

Limits = tuple[float, float]
Which = Literal["x", "y"]

LABELS_NOTE = "Points are named where there is room."
_MOST_LABELS = 30
_LONGEST_LABEL = 30
_LABEL_DIRECTIONS = "east west north south northeast northwest southeast southwest"
_ARROWHEAD_POINTS = 3.5
_ROOM_FOR_ARROWHEADS = 1.6  # the factor by which an axis is extended when a value is beyond it
# Sets of ticks within one decade, each with the most decades that an axis using it may span.
_TICKS_UP_TO = {(1, 2, 3, 5): 1.3, (1, 2, 5): 3, (1, 3): 3}
# An axis of errors runs from 0.01% to 1000%, or to 20 times the best error if that is more.
_LEAST_ERROR = 0.01
_MOST_ERROR = 1000
_MOST_TIMES_BEST = 20


def _flat(*arrays: Any) -> np.ndarray:
    return np.concatenate([np.asarray(values, float).ravel() for values in arrays])


def linear_limits(values: Any) -> Limits:
    """Return limits that hold the finite values, with a small margin."""
    values = _flat(values)
    finite = values[np.isfinite(values)]
    if not len(finite):
        return 0, 1
    low = float(finite.min())
    high = float(finite.max())
    margin = 0.06 * (high - low) or 0.1 * abs(high) or 1
    return low - margin, high + margin


def log_limits(values: Any, floor: float = 1e-300, cap: float = 1e300) -> Limits:
    """Return limits for a log axis that hold the values between ``floor`` and ``cap``."""
    values = _flat(values)
    inside = values[(values >= floor) & (values <= cap)]
    if not len(inside):
        any_positive = np.append(values[values > 0], 1)[:1]
        inside = np.clip(any_positive, floor, cap)
    low = float(inside.min())
    high = float(inside.max())
    margin = max((high / low) ** 0.05, 1.12)
    if (values < floor).any():
        low /= _ROOM_FOR_ARROWHEADS
    if (values > cap).any():
        high *= _ROOM_FOR_ARROWHEADS
    return low / margin, high * margin


def score_limits(score: Score, means: Any, *others: Any) -> Limits | None:
    """Return limits for a log axis of a score, or None if the score needs a linear axis."""
    values = _flat(means, *others)
    known = values[~np.isnan(values)]
    if score.best == "highest" or (known < 0).any() or not (known > 0).any():
        return None
    if score.unit == "%":
        best = float(np.nanmin(_flat(means, 1e250)))
        return log_limits(values, _LEAST_ERROR, max(_MOST_ERROR, _MOST_TIMES_BEST * best))
    return None if (known == 0).any() else log_limits(known)


def time_tick(value: float, target: Target = TARGET) -> str:
    """Format a round time, or another target's value, in the unit that suits it: ``10 µs``."""
    number, _, unit = target.text(value).partition(" ")
    return f"{tick_text(float(number.replace(',', '')))} {unit}".strip()


def round_ticks(low: float, high: float, room: int) -> list[float]:
    """Choose about ``room`` round numbers for a log axis, and never fewer than two."""
    decades = math.log10(high) - math.log10(low)
    if decades < 0.7:
        locator = MaxNLocator(min(6, max(3, room)), steps=[1, 2, 5, 10])
        return [value for value in locator.tick_values(low, high) if low <= value <= high]
    choices: list[tuple[int, ...]] = [(1,)]
    if decades < 2:
        choices.append((1, 2, 5) if decades < 1.05 else (1, 3))
    for steps, most in _TICKS_UP_TO.items():
        if decades < most and decades * (len(steps) + 0.3) <= room:
            choices.append(steps)
    stride = max(1, min(math.ceil(decades / room), int(decades / 2)))
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values = [
        step * 10.0**power
        for power in powers
        if power % stride == 0
        for step in max(choices, key=len)
    ]
    return [value for value in values if low <= value <= high]


class _RoundLogLocator(Locator):
    """Places as many round ticks as fit. ``spacing`` scales the room that each label needs."""

    def __init__(self, spacing: float) -> None:
        self.spacing = spacing

    def __call__(self) -> Any:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        room = int(self.axis.get_tick_space() / self.spacing)
        return round_ticks(low, high, min(9, max(2, room)))


def log_ticks(axis: Axis, text: Callable[[float], str] = tick_text, spacing: float = 1.1) -> None:
    """Put round ticks on a log axis, labelled by ``text``. Raise ``spacing`` for long labels."""
    axis.set_major_locator(_RoundLogLocator(spacing))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))


def log_axis(ax: Axes, which: Which, limits: Limits, **ticks: Any) -> None:
    """Make an axis logarithmic, with these limits and a grid. ``ticks`` go to ``log_ticks``."""
    axis = ax.xaxis if which == "x" else ax.yaxis
    if axis.get_scale() != "log":  # setting it resets the ticks of every panel that shares it
        ax.set(**{f"{which}scale": "log"})
    ax.set(**{f"{which}lim": limits})
    log_ticks(axis, **ticks)
    ax.grid(True, axis=which)


def linear_axis(ax: Axes, which: Which, values: Any) -> None:
    """Fit a linear axis, with a grid, to the finite values."""
    ax.set(**{f"{which}lim": linear_limits(values)})
    ax.locator_params(axis=which, nbins=5)
    ax.grid(True, axis=which)


def score_axis(ax: Axes, which: Which, score: Score, means: Any, *others: Any) -> None:
    """Fit an axis to a score's ``means``, and to ``others`` such as the ends of its intervals."""
    limits = score_limits(score, means, *others)
    if limits is None:
        linear_axis(ax, which, _flat(means, *others))
    elif score.unit == "s":
        log_axis(ax, which, limits, text=time_tick, spacing=1.4)
    else:
        log_axis(ax, which, limits)


def with_score_columns(table: pd.DataFrame, score: Score) -> pd.DataFrame:
    """Copy a score to the column ``score``, and its interval, if any, to ``low`` and ``high``."""
    if score.pooled:
        return table.assign(score=table[score.name], low=np.nan, high=np.nan)
    low, high = (table[f"{score.name}_{end}"] for end in ("low", "high"))
    return table.assign(score=table[score.name], low=low, high=high)


def clip(ax: Axes, x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Move points that are beyond a panel's limits onto its edge."""
    left, right = sorted(ax.get_xlim())
    bottom, top = sorted(ax.get_ylim())
    return _flat(x).clip(left, right), _flat(y).clip(bottom, top)


def arrowheads(ax: Axes, x: Any, y: Any, **style: Any) -> np.ndarray:
    """Draw an arrowhead for each point beyond a panel's limits. Return a mask of the others."""
    x, y = _flat(x), _flat(y)
    edge_x, edge_y = clip(ax, x, y)
    beyond = {">": x > edge_x, "<": x < edge_x, "^": y > edge_y, "v": y < edge_y}
    style |= {"linestyle": "none", "fillstyle": "full", "zorder": 5, "clip_on": False}
    style["markersize"] = max(_ARROWHEAD_POINTS, style.get("markersize", 0))
    for marker, chosen in beyond.items():
        if chosen.any():
            figure_of(ax).is_clipped = True
            style["marker"] = marker
            ax.plot(edge_x[chosen], edge_y[chosen], **style, in_layout=False)
    return ~np.any(list(beyond.values()), axis=0)


def points(ax: Axes, x: Any, y: Any, **style: Any) -> None:
    """Draw markers, and arrowheads for those beyond the limits. ``style`` goes to ``Axes.plot``."""
    inside = arrowheads(ax, x, y, **{"markersize": 5} | style)
    ax.plot(_flat(x)[inside], _flat(y)[inside], **style)


def interval(ax: Axes, y: float, low: float, high: float, colour: str, width: float = 1.3) -> None:
    """Draw a horizontal line from ``low`` to ``high``, cut to the axis."""
    ends = ([low, high], [y, y])
    ax.plot(*clip(ax, *ends), color=colour, linewidth=width, solid_capstyle="butt")
    arrowheads(ax, *ends, color=colour)


def estimate(ax: Axes, y: float, row: Any, **style: Any) -> None:
    """Draw a marker at ``row.score``, on a horizontal line from ``row.low`` to ``row.high``."""
    interval(ax, y, row.low, row.high, style["color"])
    points(ax, row.score, y, **style)


def label_points(ax: Axes, x: Any, y: Any, names: Sequence[str]) -> None:
    """Write names beside points, where they cover nothing. Earlier names get the better places."""
    x, y = clip(ax, x, y)
    labels = shorten_uniquely(names, _LONGEST_LABEL)[:_MOST_LABELS]

    if labels:
        figure_of(ax).after_layout += (partial(_place_labels, ax, x, y, labels),)


def _place_labels(ax: Axes, x: np.ndarray, y: np.ndarray, labels: list[str]) -> None:
    em_pixels = em() * figure_of(ax).dpi
    em_share = em_pixels / ax.bbox.width  # textalloc measures in shares of the panel's width
    with contextlib.redirect_stdout(None):  # it prints if no label fits
        textalloc.allocate(
            ax,
            x[: len(labels)],
            y[: len(labels)],
            labels,
            x_scatter=x,
            y_scatter=y,
            scatter_sizes=np.full(len(x), 0.3 * em_pixels).tolist(),
            textsize=small_text_size(),
            textcolor=text_colour(),
            direction=_LABEL_DIRECTIONS.split(),
            margin=0.12 * em_share,
            min_distance=0.75 * em_share,
            max_distance=5 * em_share,
            draw_all=False,
            linecolor="#999999",
            linewidth=0.4,
            avoid_label_lines_overlap=True,
            nbr_candidates=1,  # only those along the directions
            va="center",
            bbox={"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0.3},
            in_layout=False,
        )
