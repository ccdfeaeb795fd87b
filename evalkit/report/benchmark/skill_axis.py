"""The axis of skill. It is logarithmic in the ratio of the baseline's error to the model's."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from evalkit.report.plotting import axes
from evalkit.report.styles import ModelStyle
from evalkit.report.theme import GREY

_TICKS = (-19, -9, -3, -1, -0.5, 0, 0.25, 0.5, 0.75, 0.9, 0.95)
_CROWDED_TICKS = (-0.5, 0.25)  # left out of an axis that spans more than a factor of _WIDE
_WIDE = 12
_FARTHEST = 20  # the axis ends at this many times the baseline's error, and at its inverse
_ALWAYS_SHOWN = (-0.5, 0.25)


def position(skill: Any) -> np.ndarray:
    """Convert a skill to its x coordinate: the baseline's error over the model's."""
    return 1 / (1 - np.asarray(skill, float))


def set_up(ax: Axes, *skills: Any) -> None:
    """Fit the x axis to these skills, and draw a line at the baseline."""
    every = np.concatenate([position(some) for some in (*skills, _ALWAYS_SHOWN)])
    low, high = axes.log_limits(every, 1 / _FARTHEST, _FARTHEST)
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


def label(baseline: str) -> str:
    return f"Skill against {baseline} (higher is better)"
