"""Choosing a learned model's feature columns, and encoding them as a numeric matrix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, NotApplicable, listing
from evalkit._support.frames import column
from evalkit.data.columns import BOOKKEEPING, GPU, KNOWN_ROLES
from evalkit.hardware.roofline import BYTES_PER_MIB, roofline_times
from evalkit.protocols.views import Context

GPU_FEATURES = ("sm_count", "cores", "clock_mhz", "bandwidth_gb_s", "l2_mib", "peak_flops")
_NOT_FEATURES = {"config", "gpu", "reference_gpu", *BOOKKEEPING, *GPU}.difference(GPU_FEATURES)

# A text column is one-hot encoded for at most this many of its commonest values.
_MOST_LEVELS = 64
# Smallest standard deviation, in log2, that a column is divided by. Otherwise a column that barely
# varies in training would take a huge value on the first row where it does vary.
_LEAST_SPREAD = 0.1


def log_feature(values: np.ndarray, smallest: "float | np.ndarray" = 0.0) -> np.ndarray:
    """Take the log2 of a feature, in a way that also accepts zero and negative values.

    ``smallest`` is the feature's minimum in training, or an array with one for each column. If it
    is positive the result is log2(x), and a value of zero or less counts as half of ``smallest``.
    Otherwise the result is sign(x) * log2(1 + abs(x)). NaN stays NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        of_positive = np.log2(np.where(values <= 0, smallest / 2, values))
    of_any_sign = np.sign(values) * np.log2(1 + np.abs(values))
    return np.where(smallest > 0, of_positive, of_any_sign)


def default_features(X: pd.DataFrame, context: Context) -> list[str]:
    """List the columns that describe the work or the GPU, and that held-out rows will have."""
    excluded = {*_NOT_FEATURES, *context.hidden, *_timing_columns(X.columns, context)}
    return [name for name in X if name not in excluded]


def refuse_timing_features(features: Sequence[str], context: Context) -> None:
    """Raise ``InputError`` if a feature is the measured time, or is derived from it."""
    timings = _timing_columns(features, context)
    if timings:
        raise InputError(
            f"{listing(timings)} cannot be a feature: a timing column gives away the "
            f"{context.target.label} that is to be predicted. Remove it from `features`."
        )


def _timing_columns(names: Iterable[str], context: Context) -> list[str]:
    roles = KNOWN_ROLES | context.roles
    return [name for name in names if roles.get(name) == "timing"]


def usable_features(X: pd.DataFrame, chosen: Sequence[str] | None, context: Context) -> list[str]:
    """Return the features to fit on: ``chosen``, or the defaults if that is None.

    A chosen counter that held-out rows lack is dropped. If the protocol hides every counter, the
    model is not applicable.
    """
    if chosen is None:
        return default_features(X, context)
    refuse_timing_features(chosen, context)
    absent = [name for name in chosen if name not in X]
    if absent:
        raise NotApplicable(f"needs {listing(absent)}, which the data does not have")
    hidden = [name for name in chosen if name in context.hidden]
    counters = context.protocol.counters
    shows_a_counter = any(
        role == "counter" and name not in context.hidden for name, role in context.roles.items()
    )
    if hidden and counters != "own" and not shows_a_counter:
        raise NotApplicable(
            f"needs {listing(hidden)}, which held-out rows lack under `counters: {counters}`"
        )
    return [name for name in chosen if name not in context.hidden]


@dataclass(frozen=True)
class _NumberCoding:
    """Training statistics of one numeric column. All but ``smallest`` are of its log2."""

    smallest: float
    median: float
    mean: float
    spread: float  # 0 for a constant column
    has_gaps: bool

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        known = values[~np.isnan(values)]
        smallest = float(known.min())
        logs = log_feature(known, smallest)
        return cls(
            smallest=smallest,
            median=float(np.median(logs)),
            mean=float(logs.mean()),
            spread=max(float(logs.std()), _LEAST_SPREAD) if np.ptp(logs) > 0 else 0.0,
            has_gaps=len(known) < len(values),
        )


class LogFeatures:
    """Encode numeric columns as standardised logs, and text columns as one-hot columns.

    A missing value takes the training median, and an extra 0/1 column marks it. A column that is
    constant or empty in training is left out. ``names_`` names the columns of the result.
    """

    def __init__(self, columns: Sequence[str], dtype: type = np.float64) -> None:
        self.columns = columns
        self.dtype = dtype

    def fit(self, X: pd.DataFrame) -> Self:
        self.numbers_: dict[str, _NumberCoding] = {}
        self.levels_: dict[str, list[str]] = {}
        for name in self.columns:
            if not X[name].count():
                continue
            if pd.api.types.is_numeric_dtype(X[name]):
                self.numbers_[name] = _NumberCoding.of(X[name].to_numpy(float))
                continue
            counts = X[name].value_counts(sort=False).sort_index()
            if len(counts) > 1:
                commonest = counts.sort_values(ascending=False, kind="stable")
                self.levels_[name] = commonest.index[:_MOST_LEVELS].tolist()
        self.names_ = [name for name, _ in self._encode(X.iloc[:0])]
        return self

    def transform(self, X: pd.DataFrame) -> np.ndarray:
        matrix: np.ndarray = np.empty((len(X), len(self.names_)), self.dtype, order="F")
        for at, (_, values) in enumerate(self._encode(X)):
            matrix[:, at] = values
        return matrix

    def _encode(self, X: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
        for name, coding in self.numbers_.items():
            logs = log_feature(X[name].to_numpy(float), coding.smallest)
            gaps = np.isnan(logs)
            if coding.spread:
                yield name, (np.where(gaps, coding.median, logs) - coding.mean) / coding.spread
            if coding.has_gaps:
                yield f"{name} is missing", gaps
        for name, levels in self.levels_.items():
            codes, values = pd.factorize(X[name])
            for level, code in zip(levels, values.get_indexer(levels), strict=True):
                yield f"{name} = {level}", (codes == code) & (code >= 0)


def relative_features(rows: pd.DataFrame, base_s: np.ndarray) -> pd.DataFrame:
    """Compute ratios that mean the same on every GPU, such as DRAM time over a base's time.

    ``base_s`` is a base model's prediction for each row. A ratio is NaN if an input is missing.
    """
    roofline = roofline_times(rows)
    sms = column(rows, "sm_count")
    features = {
        "base_s": pd.Series(base_s, rows.index),
        "compute_over_base": roofline["compute"] / base_s,
        "dram_over_base": roofline["dram"] / base_s,
        "compute_over_dram": roofline["compute"] / roofline["dram"],
        "flops_per_byte": column(rows, "flops") / column(rows, "bytes"),
        "bytes_over_l2": column(rows, "bytes") / (column(rows, "l2_mib") * BYTES_PER_MIB),
        "blocks_per_sm": column(rows, "blocks") / sms,
        "threads_per_sm": column(rows, "threads") / sms,
    }
    return pd.DataFrame(features).replace([np.inf, -np.inf], np.nan)
