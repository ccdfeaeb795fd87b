"""The constants of the kriging and of the intervals, which ``make pretrained`` fits."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evalkit.models.hybrid.kriging import Covariance

PATH = Path(__file__).with_name("settings.json")
PRETRAINED = "pretrained"  # replaces the settings of `new kernel` in a pretrained hybrid
_SEPARATOR = " x "  # separates the two similarities of a covariance term in the file
_FIGURES = 3


class Settings(NamedTuple):
    """One sub-model's covariance, and the weights of the indicators in its interval."""

    covariance: Covariance
    half_widths: Mapping[str, float]


@cache
def load_settings() -> dict[str, Settings]:
    """Read the settings of each sub-model, by its name."""
    settings = {}
    for name, stored in json.loads(PATH.read_bytes()).items():
        covariance = {}
        for term, variance in stored["covariance"].items():
            work, gpus = term.split(_SEPARATOR)
            covariance[work, gpus] = variance
        settings[name] = Settings(covariance, stored["half_widths"])
    return settings


def save_settings(settings: Mapping[str, Settings]) -> None:
    """Write ``settings.json``, with the largest constants of each kind first."""
    stored = {
        name: {
            "covariance": _in_order(
                {_SEPARATOR.join(term): v for term, v in one.covariance.items()}
            ),
            "half_widths": _in_order(one.half_widths),
        }
        for name, one in settings.items()
    }
    PATH.write_bytes(json.dumps(stored, indent=2).encode() + b"\n")


def _in_order(values: Mapping[str, float]) -> dict[str, float]:
    largest_first = sorted(values.items(), key=lambda item: -item[1])
    return {name: float(f"{value:.{_FIGURES}g}") for name, value in largest_first}
