"""``transfer: true``: a regressor learns a workload's time over its time on another GPU."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.data.columns import KEY
from evalkit.models.base import Times, clone_model, needs_of, predicted_times, pretrain_model
from evalkit.models.features import GPU_FEATURES, default_features
from evalkit.models.gpu_pairs import SPECIFICATIONS, GpuPairs
from evalkit.models.regressor import BuiltInRegressor
from evalkit.models.wrappers import Wrapper

# The columns that describe a pair's source. Each ratio is the source's over the target's.
_SOURCE_TIME = "source_measured"
PAIR_FEATURES = (_SOURCE_TIME, "same_architecture", *(f"{name}_ratio" for name in SPECIFICATIONS))

# A table has several times as many pairs as rows, so they are sampled.
_PAIRS_FOR_A_ROW = 2
_LEAST_PAIRS = 2000


class Transfer(Wrapper):
    """Multiply a workload's times on other GPUs by ratios that ``model`` learns, and average them.

    The model gets a row for each pair of GPUs that ran a workload: the target's row, with
    ``PAIR_FEATURES`` added. If training has no such pair, every ratio is 1. A workload that has no
    time on another GPU gets no prediction.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(name for name in needs_of(self.model) if name not in PAIR_FEATURES)

    def pretrain(self, X: pd.DataFrame, y: Times) -> Self:
        rows, ratios = self._examples(X, y)
        if len(rows):
            self._choose_features(self.model, rows)
            pretrain_model(self.model, rows, ratios)
        return self

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        kept = {name: column(X, name) for name in (*KEY, "architecture", *SPECIFICATIONS)}
        self.measured_ = pd.DataFrame(kept | {_SOURCE_TIME: np.asarray(y, float)})
        rows, ratios = self._examples(X, y)
        self.model_ = None
        if len(rows):
            self.model_ = clone_model(self.model, self.context)
            self._choose_features(self.model_, rows)
            self.model_.fit(rows, ratios)
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        check_is_fitted(self)
        pairs = GpuPairs.of(X, self.measured_)
        if not len(pairs):
            raise NotApplicable(
                "learns from a time measured on another GPU, and training has none for the "
                "held-out workloads"
            )
        times = pairs.source(_SOURCE_TIME)
        if self.model_ is not None:
            times = times * predicted_times(self.model_, _pair_rows(pairs))
        if (times <= 0).any():  # checked here, since the log would turn it into a declined row
            raise ValueError("predicted a ratio of zero or less")
        return np.exp(pairs.mean(np.log(times)))

    def causes(self, X: pd.DataFrame) -> None:
        """Give none: the inner model's would be parts of a ratio, and so would its interval."""

    def interval(self, X: pd.DataFrame) -> None:
        """Give none."""

    def _examples(self, X: pd.DataFrame, y: Times) -> tuple[pd.DataFrame, pd.Series]:
        """Return rows for a sample of the table's pairs, and the ratio of each pair's times."""
        measured = X.assign(**{_SOURCE_TIME: np.asarray(y, float)})
        most = max(_PAIRS_FOR_A_ROW * len(X), _LEAST_PAIRS)
        pairs = GpuPairs.drawn(measured, most, self.context.seed)
        ratios = pairs.target(_SOURCE_TIME) / pairs.source(_SOURCE_TIME)
        return _pair_rows(pairs), pd.Series(ratios, name=getattr(y, "name", None))

    def _choose_features(self, model: Any, rows: pd.DataFrame) -> None:
        """Add ``PAIR_FEATURES`` to a model's ``features``, if it has that parameter.

        By default the ratios replace the target's specifications, which only identify a GPU.
        """
        chosen: Sequence[str] | None = getattr(model, "features", ())
        if chosen is None:
            chosen = [
                name for name in default_features(rows, self.context) if name not in GPU_FEATURES
            ]
        if isinstance(chosen, list | tuple) and chosen:
            model.features = list(dict.fromkeys([*chosen, *PAIR_FEATURES]))
        if isinstance(model, BuiltInRegressor):
            model.params = {**model.robust_params, **model.params}


def _pair_rows(pairs: GpuPairs) -> pd.DataFrame:
    """Return each pair's target row, with ``PAIR_FEATURES`` added."""
    ratios = map(pairs.slowdown, SPECIFICATIONS)
    values = [pairs.source(_SOURCE_TIME), pairs.same_architecture().astype(float), *ratios]
    rows = pairs.targets.take(pairs.target_rows).reset_index(drop=True)
    return rows.assign(**dict(zip(PAIR_FEATURES, values, strict=True)))
