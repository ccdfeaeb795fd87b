"""The rule by which every search breaks near ties.

NumPy and BLAS round differently on different processors. If a search took the exact best of two
nearly equal candidates, the processor would decide, and predictions could move by many percent.
"""

import numpy as np
from numpy.typing import ArrayLike

# Two candidates tie if their losses differ by less than this share.
NEAR_TIE = 1e-6


def first_lowest(losses: ArrayLike, floor: float = 0.0) -> int:
    """Return the position of the first loss that ties with the lowest. NaN never wins.

    ``floor`` is an absolute difference that also counts as a tie, for losses that may be zero.
    """
    values = np.asarray(losses, float)
    lowest = np.nanmin(values)
    margin = NEAR_TIE * abs(lowest) + floor if np.isfinite(lowest) else 0.0
    return int(np.argmax(values <= lowest + margin))
