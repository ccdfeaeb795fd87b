"""The BSP-based model of Amaris et al."""

from typing import Self

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.frames import column
from evalkit.data.datasets.amaris2016 import DATASET
from evalkit.hardware.occupancy import WARP
from evalkit.models import counters
from evalkit.models.base import Times, check_numbers
from evalkit.models.equations import AnalyticalModel, Terms, added
from evalkit.models.wrappers import ScaleFactors

# The paper's costs, in cycles.
CYCLES = {"fma": 1, "add": 24, "mul": 96}
G_SHARED = 5
G_GLOBAL = 500

_LEAST_LAMBDA = 1e-9


class Bsp(AnalyticalModel):
    """Fixed cycles per operation and access, scaled by a fitted lambda (Amaris et al., 2016).

    Faithful, with no cache hits, as in the paper. Choices made here: counts come from counters, a
    request being 32 accesses; fp64 operations cost what fp32 ones do; and a pair with no timed run
    takes the lambda of the closest timed pair (see ``ScaleFactors``). ``lambda_`` fixes lambda by
    hand.
    """

    needs = (
        *(f"fp32_{operation}_instructions" for operation in CYCLES),
        "global_load_requests",
        "global_store_requests",
        *counters.SHARED_REQUESTS,
        "cores",
        "clock_mhz",
    )
    fitted = "one factor for each kernel and GPU"
    fidelity = "faithful"
    bibtex = DATASET.credit.bibtex if DATASET.credit else ""

    def __init__(self, *, lambda_: float | None = None) -> None:
        self.lambda_ = lambda_

    @property
    def requires_fit(self) -> bool:  # type: ignore[override]
        return self.lambda_ is None

    def __sklearn_is_fitted__(self) -> bool:
        """Look for ``scale_``, since scikit-learn would take ``lambda_`` for a fitted attribute."""
        return hasattr(self, "scale_") or not self.requires_fit

    def check_params(self) -> None:
        if self.lambda_ is not None:
            check_numbers(self, lambda_=_LEAST_LAMBDA)

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        if self.lambda_ is None:
            self.scale_ = ScaleFactors().fit(X, y, self._uncalibrated(X).time.to_numpy())
        return self

    def terms(self, work: pd.DataFrame) -> Terms:
        factor = self.scale_(work) if self.lambda_ is None else 1 / self.lambda_
        return self._uncalibrated(work) * factor

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        if self.lambda_ is not None:
            return {}
        pairs = self.scale_.table()
        return {"lambda": pairs[["kernel", "gpu"]].assign(**{"lambda": 1 / pairs["factor"]})}

    def _uncalibrated(self, work: pd.DataFrame) -> Terms:
        comp = 0
        for operation, cycles in CYCLES.items():
            single = work[f"fp32_{operation}_instructions"]
            double = column(work, f"fp64_{operation}_instructions").fillna(0)
            comp += cycles * (single + double)
        comm_gm = WARP * counters.global_requests(work) * G_GLOBAL
        comm_sm = WARP * counters.shared_requests(work) * G_SHARED
        rate = counters.clock_hz(work) * work["cores"]
        return added(
            compute=comp / rate, global_memory=comm_gm / rate, shared_memory=comm_sm / rate
        )


MODEL = Bsp
