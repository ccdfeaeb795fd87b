"""The range of operators, sizes and GPUs in the training data, to tell what lies outside it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from evalkit.hardware.peaks import DEFAULT_PRECISION
from evalkit.models.hybrid.neighbours import MACHINE, machine_of
from evalkit.models.hybrid.rows import RowFeatures

_ANY = ""  # the operator of a row that names none
_MARGIN = np.log(2)  # a size is outside the domain if it is beyond the training range by this
_FARTHEST = 4.0  # the cap on the distance to the nearest training GPU


@dataclass(frozen=True)
class TrainingDomain:
    """What a model was trained on. It holds no measured time.

    ``least`` and ``most`` have the range of each size on a log scale, by operator and precision.
    ``gpus`` has each GPU's name, architecture, vendor and coordinates. ``|`` joins two domains.
    """

    least: pd.DataFrame
    most: pd.DataFrame
    gpus: pd.DataFrame

    @classmethod
    def of(cls, rows: RowFeatures) -> "TrainingDomain":
        sizes = _sizes(rows).groupby(_operators_and_precisions(rows))
        gpus = pd.concat(
            [rows.labels[["gpu", "architecture", "vendor"]], _gpu_coordinates(rows)], axis=1
        )
        return cls(sizes.min(), sizes.max(), gpus.drop_duplicates("gpu", ignore_index=True))

    def __or__(self, other: "TrainingDomain") -> "TrainingDomain":
        return TrainingDomain(
            pd.concat([self.least, other.least]).groupby(level=[0, 1]).min(),
            pd.concat([self.most, other.most]).groupby(level=[0, 1]).max(),
            pd.concat([self.gpus, other.gpus]).drop_duplicates("gpu", ignore_index=True),
        )

    def outside(self, rows: RowFeatures) -> pd.DataFrame:
        """Flag each row whose ``shape``, ``precision`` or ``gpu`` is outside the domain."""
        operators, precisions = _operators_and_precisions(rows)
        sizes = _sizes(rows)
        least = self._limits(self.least, "min", operators, sizes)
        most = self._limits(self.most, "max", operators, sizes)
        is_known = operators.isin(self.least.index.get_level_values(0)) | (operators == _ANY)
        is_beyond = ((sizes < least - _MARGIN) | (sizes > most + _MARGIN)).any(axis=1)
        of_operator = pd.MultiIndex.from_arrays([operators, precisions]).isin(self.least.index)
        of_any = precisions.isin(self.least.index.get_level_values(1))
        has_precision = np.where(is_known & (operators != _ANY), of_operator, of_any)
        new_gpu = ~rows.labels["gpu"].isin(self.gpus["gpu"])
        return pd.DataFrame(
            {"shape": ~is_known | is_beyond, "precision": ~has_precision, "gpu": new_gpu}
        )

    def novelty(self, rows: RowFeatures) -> pd.DataFrame:
        """Give each row's distance to the nearest training GPU, and flag a new kind of GPU.

        The flags are for a new GPU, a new architecture and a new vendor.
        """
        apart = cdist(_gpu_coordinates(rows), self.gpus[list(MACHINE)])
        known = {name: self.gpus[name].dropna() for name in ("gpu", "architecture", "vendor")}
        is_new = {name: ~rows.labels[name].isin(names) for name, names in known.items()}
        return pd.DataFrame(
            {
                "distance": apart.min(axis=1, initial=_FARTHEST),
                "new_gpu": is_new["gpu"],
                "new_architecture": is_new["gpu"] & is_new["architecture"],
                "new_vendor": is_new["gpu"] & is_new["vendor"] & rows.labels["vendor"].notna(),
            }
        )

    @staticmethod
    def _limits(
        ends: pd.DataFrame, how: str, operators: pd.Series, sizes: pd.DataFrame
    ) -> np.ndarray:
        """Look up the min or max of each size for each row's operator, or else over all."""
        by_operator = ends.groupby(level=0).agg(how)
        by_operator.loc[_ANY] = ends.agg(how)
        return by_operator.reindex(index=operators, columns=sizes.columns).to_numpy(float)


def _operators_and_precisions(rows: RowFeatures) -> list[pd.Series]:
    return [
        rows.labels["operator"].fillna(_ANY),
        rows.labels["precision"].fillna(DEFAULT_PRECISION),
    ]


def _sizes(rows: RowFeatures) -> pd.DataFrame:
    return pd.concat([rows.sizes, np.arcsinh(rows.work[["flops", "bytes"]])], axis=1)


def _gpu_coordinates(rows: RowFeatures) -> pd.DataFrame:
    """Return each row's GPU coordinates at the fp32 peak, so that precision plays no part."""
    return machine_of(rows.gpu.assign(peak=rows.gpu["peak_fp32"]))
