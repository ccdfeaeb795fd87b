"""The 90% interval. Its half-width in ln(time) is a weighted sum of indicators of error."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from evalkit.models.hybrid.kriging import Kriged, Neighbourhoods

# In ln(time).
LARGEST_ERROR = np.log(10)  # errors are capped at this, so that one outlier cannot set a width
USUAL_MISFIT = 0.25  # the base's assumed mean error, where there is no measured row


def novelty_indicators(
    novelty: pd.DataFrame,
    *,
    has_source: np.ndarray,
    misfit: np.ndarray,
    is_outside: np.ndarray,
    has_operator: np.ndarray,
) -> pd.DataFrame:
    """Tabulate the indicators that are known before kriging. All are zero or more.

    ``novelty`` and ``is_outside`` come from ``TrainingDomain``. ``has_source`` says that the
    workload was measured on another GPU. ``misfit`` is the base's mean error on the kernel's
    training rows.
    """
    return novelty.astype(float).assign(
        always=1.0,
        misfit=misfit,
        misfit_elsewhere=misfit * novelty["new_architecture"],
        no_source=~has_source * 1.0,
        no_operator=~has_operator * 1.0,
        outside=(is_outside & ~has_source) * 1.0,
    )


def error_indicators(
    known: pd.DataFrame, neighbourhoods: Neighbourhoods, kriged: Kriged
) -> pd.DataFrame:
    """Add kriging's indicators: its deviation, the neighbours' spread, and its correction."""
    weights = np.abs(kriged.weights)
    apart = np.minimum(np.abs(neighbourhoods.errors - kriged.error[:, None]), LARGEST_ERROR)
    return known.assign(
        deviation=kriged.deviation,
        disagreement=(weights * apart).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-9),
        correction=np.minimum(np.abs(kriged.error), LARGEST_ERROR),
    )


def half_width(indicators: pd.DataFrame, half_widths: Mapping[str, float]) -> np.ndarray:
    """Return the distance from the prediction to each end of the interval, in ln(time)."""
    return np.asarray(indicators[list(half_widths)].to_numpy() @ list(half_widths.values()))
