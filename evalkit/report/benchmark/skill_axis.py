"""The axis of skill. It is logarithmic in the ratio of the yardstick's error to the model's."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from evalkit.report.benchmark.view import FARTHEST_RATIO, family_label
from evalkit.report.plotting import axes, layout
from evalkit.report.styles import ModelStyle, PlotOptions, in_family_order
from evalkit.report.theme import GREY

_TICKS = (-9, -3, -1, -0.5, 0, 0.25, 0.5, 0.75, 0.9)
_CROWDED_TICKS = (-0.5, 0.25)  # left out of an axis that spans more than a factor of _WIDE
_WIDE = 12
_ROOM = 1.01  # so that a skill at its bound is not beyond the axis
_ALWAYS_SHOWN = (-0.5, 0.25)


def position(skill: Any) -> np.ndarray:
    """Convert a skill to its x coordinate: the yardstick's error over the model's."""
    return 1 / (1 - np.asarray(skill, float))


def set_up(ax: Axes, *skills: Any) -> None:
    """Fit the x axis to these skills, and draw a line at the yardstick."""
    every = np.concatenate([position(some) for some in (*skills, _ALWAYS_SHOWN)])
    low, high = axes.log_limits(every, 1 / (_ROOM * FARTHEST_RATIO), _ROOM * FARTHEST_RATIO)
    ticks = [
        skill
        for skill in _TICKS
        if low <= position(skill) <= high and (high / low < _WIDE or skill not in _CROWDED_TICKS)
    ]
    ax.set_xscale("log")
    ax.set_xticks(position(ticks), [f"{skill:g}".replace("-", "−") for skill in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_xlim(low, high)
    ax.grid(True, axis="x")
    ax.axvline(1, color=GREY, linewidth=0.7, zorder=1)


def mark(ax: Axes, y: float, row: Any, style: ModelStyle) -> None:
    """Draw a marker at ``row.skill``, with its interval."""
    if not np.isnan(row.skill_low):
        low, high = position([row.skill_low, row.skill_high])
        axes.interval(ax, y, low, high, style.colour)
    axes.points(ax, position(row.skill), y, **style.outlined())


def family_handles(options: PlotOptions, families: Iterable[str]) -> layout.Handles:
    """Create a legend's sample for each of these families."""
    return {
        family_label(family): layout.handle(**options.family_style(family).point())
        for family in in_family_order(families)
    }


def label(yardstick: str) -> str:
    return f"Skill against {yardstick}"
