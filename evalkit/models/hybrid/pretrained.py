"""The shipped parameters, with which the hybrid can predict from few measured rows or none.

They were learned from the development datasets. ``pretrained.npz`` has the trees in XGBoost's own
format, and tables as CSV text. It holds no pickle and no measured time.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.roofline import (
    BYTES_PER_MIB,
    CACHED_L2_SIZES,
    WINOGRAD_SAVING,
    roofline_time,
)
from evalkit.models.hybrid.domain import TrainingDomain
from evalkit.models.hybrid.factors import Estimate, Factors, PhysicalBase
from evalkit.models.hybrid.neighbours import machine_of
from evalkit.models.hybrid.rows import RowFeatures, TrainingRows
from evalkit.models.hybrid.trees import features_of, load_trees, predict_trees

if TYPE_CHECKING:
    from xgboost import Booster

PATH = Path(__file__).with_name("pretrained.npz")


@dataclass(frozen=True)
class Pretrained:
    """The physical base's factors, trees on its errors, and the domain of their training rows.

    ``dimensions`` lists the operators' dimensions that the trees know, in the order of their
    inputs.
    """

    factors: Factors
    trees: "Booster"
    dimensions: list[str]
    domain: TrainingDomain

    def correction(self, rows: RowFeatures) -> np.ndarray:
        """Predict the base's error in ln(time). It is zero for a row that has no ``operator``."""
        estimate = PhysicalBase(self.factors).estimate(rows)
        features = pretrained_features(rows, estimate, self.dimensions)
        return np.where(rows.labels["operator"].notna(), predict_trees(self.trees, features), 0.0)

    def save(self, path: Path) -> None:
        """Write the file that ``load_pretrained`` reads."""
        tables = {
            "factors": self.factors.logs.reset_index(),
            "least": self.domain.least.reset_index(),
            "most": self.domain.most.reset_index(),
            "gpus": self.domain.gpus,
        }
        texts = {name: table.to_csv(index=False) for name, table in tables.items()}
        trees = np.frombuffer(self.trees.save_raw("ubj"), np.uint8)
        np.savez_compressed(path, trees=trees, dimensions=self.dimensions, **texts)


@dataclass(frozen=True)
class PretrainedBase:
    """The physical base with ``factors``, plus the correction of the pretrained trees."""

    pretrained: Pretrained
    factors: Factors

    def estimate(self, rows: RowFeatures) -> Estimate:
        estimate = PhysicalBase(self.factors).estimate(rows)
        return replace(estimate, log_time=estimate.log_time + self.pretrained.correction(rows))


def pretrained_features(
    rows: RowFeatures, estimate: Estimate, dimensions: Sequence[str]
) -> np.ndarray:
    """Build the pretrained trees' inputs. They include the GPU, as there may be no row to krige."""
    rows = replace(rows, sizes=rows.sizes.reindex(columns=list(dimensions)))
    return np.column_stack([features_of(rows, estimate), machine_of(rows.gpu)])


@cache
def load_pretrained(path: Path = PATH) -> Pretrained:
    """Read the shipped parameters."""
    with np.load(path) as stored:
        trees = load_trees(stored["trees"].tobytes())
        dimensions = stored["dimensions"].tolist()
        factors, least, most, gpus = (
            pd.read_csv(io.StringIO(str(stored[name])))
            for name in ("factors", "least", "most", "gpus")
        )
    return Pretrained(
        Factors(_by_keys(factors)),
        trees,
        dimensions,
        TrainingDomain(_by_keys(least), _by_keys(most), gpus),
    )


def _by_keys(table: pd.DataFrame) -> pd.DataFrame:
    """Make a table's first two columns its index again, with blank keys as empty strings."""
    keys = list(table.columns[:2])
    return table.fillna(dict.fromkeys(keys, "")).set_index(keys)


# Half of a difference of this size in ln(time) carries over to another architecture. On the
# development datasets, carrying over small differences in full adds a third or more to the error.
_HALF_CARRIED = 0.25


def architecture_shrinkage(
    rows: pd.DataFrame, predicted_s: np.ndarray, measured: TrainingRows, pretrained: Pretrained
) -> np.ndarray:
    """Return factors that shrink times towards the pretrained ones on a new architecture.

    Libraries such as cuBLAS pick different kernels on another architecture, so a small measured
    gain or loss does not carry over. A large one does, since its cause is usually work that the
    shape does not show. The factor is 1 where the kernel was measured on the row's architecture.
    """
    is_moved = (
        column(rows, "operator").notna().to_numpy()
        & measured.has_kernel(rows)
        & ~_kernels_on_architectures(rows).isin(_kernels_on_architectures(measured.frame))
    )
    factors = np.ones(len(rows))
    if is_moved.any():
        moved = RowFeatures.of(rows[is_moved], measured.shape_columns)
        usual = PretrainedBase(pretrained, pretrained.factors).estimate(moved).log_time
        difference = np.log(predicted_s[is_moved]) - usual
        removed = _HALF_CARRIED**2 / (difference**2 + _HALF_CARRIED**2)
        factors[is_moved] = np.exp(-removed * difference)
    return factors


def _kernels_on_architectures(rows: pd.DataFrame) -> pd.MultiIndex:
    architectures = column(rows, "architecture").astype("str").fillna(rows["gpu"])
    return pd.MultiIndex.from_arrays([rows["kernel"], architectures])


_BEST_SHARE = 0.95  # the largest share of the roofline that a well-tuned kernel reaches


def keep_above_roofline(
    predictions: pd.DataFrame, rows: pd.DataFrame, measured: TrainingRows
) -> None:
    """Raise, in place, any prediction that is faster than its row's roofline.

    Kriging can carry a kernel's high efficiency to a GPU on which that would exceed the peak. If a
    measured row of the kernel beat its own roofline, the bound is lowered by the same ratio.
    """
    over_roof = measured.times / _roofline(measured.frame)
    beaten = over_roof.groupby(measured.frame["kernel"]).min().clip(upper=1)
    least = _roofline(rows) * beaten.reindex(rows["kernel"]).fillna(1).to_numpy()
    predictions["high_s"] *= np.fmax(least / predictions["predicted_s"], 1)
    for name in ("predicted_s", "low_s"):
        predictions[name] = predictions[name].clip(lower=least)


def _roofline(rows: pd.DataFrame) -> pd.Series:
    """Compute a lenient roofline: Winograd for convolutions, and no bytes that the L2 may hold."""
    peak = column(rows, "peak_flops")
    peak = peak.mask(column(rows, "operator") == "convolution", peak * WINOGRAD_SAVING)
    cached = CACHED_L2_SIZES * BYTES_PER_MIB * column(rows, "l2_mib").fillna(0)
    traffic = (column(rows, "bytes") - cached).clip(lower=0)
    return roofline_time(rows.assign(peak_flops=peak, bytes=traffic)) / _BEST_SHARE
