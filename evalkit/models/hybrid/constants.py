"""The constants that ``make pretrained`` learns from the development datasets.

``constants.json`` holds no pickle and no measured time.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit.models.hybrid.physics import Factors

PATH = Path(__file__).with_name("constants.json")
ALL_SOURCES = "none"  # the key of the constants for which no source was left out
_PLAIN_HALF_WIDTH = float(np.log(2))
_LEAST_HALF_WIDTH = 0.02  # two runs of one kernel differ by about this much
# Cards reach very different shares of their listed peaks, even within an architecture. So an
# interval always allows that this share of a gain in peak is not realised.
_DOUBT_OF_PEAKS = 1 / 3


@dataclass(frozen=True)
class Calibration:
    """The weights of the corrections to the rule of thumb, and of the signs of error.

    ``half_widths`` has the latter for each method of prediction. With no weights, the rule is left
    uncorrected, and an interval spans a factor of two each way.
    """

    corrections: Mapping[str, float] = field(default_factory=dict)
    half_widths: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def half_width(self, method: str, signs: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the distance in log time from a prediction to each end of its 90% interval."""
        weights = self.half_widths.get(method, {"always": _PLAIN_HALF_WIDTH})
        total = np.sum([weight * signs[name] for name, weight in weights.items()], axis=0)
        least = _LEAST_HALF_WIDTH + _DOUBT_OF_PEAKS * np.asarray(signs.get("by_peak", 0.0))
        return np.asarray(np.maximum(total, least))


def calibration_without(sources: Sequence[str]) -> Calibration:
    """Return the constants that were fitted without any of these sources of data."""
    stored = _stored()["left_out"]
    fitted_on = set(sources).intersection(stored)
    if len(fitted_on) > 1:
        return Calibration()
    return Calibration(**stored[fitted_on.pop() if fitted_on else ALL_SOURCES])


@cache
def pretrained_factors() -> Factors:
    """Return the physical model's factors for library operators, and for plain kernels."""
    return Factors.from_table(pd.DataFrame(_stored()["factors"]))


def pretraining_vendor() -> str:
    """Name the vendor of most of the rows that ``pretrained_factors`` were learned from."""
    return str(_stored()["vendor"])


def pretraining_gpus() -> list[str]:
    """List the GPUs that ``pretrained_factors`` were learned from."""
    return list(_stored()["gpus"])


@cache
def _stored() -> dict[str, Any]:
    return dict(json.loads(PATH.read_bytes()))
