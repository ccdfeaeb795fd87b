"""The idioms of the PMaC framework."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import NotApplicable
from evalkit.models import counters
from evalkit.models.base import Times
from evalkit.models.equations import Terms, added

# The thresholds between idioms. They are evalkit's choice, not the paper's.
_LEAST_UNCOALESCED = 0.1  # share of requests
_LEAST_REUSE = 1.5  # bytes requested, over bytes moved from DRAM
_LEAST_REDUCTION = 8  # loads for each store


def idioms_of(work: pd.DataFrame) -> pd.DataFrame:
    """Give each row's ``idiom``, its ``volume`` of requested bytes, and their log2 as ``size``."""
    volume = counters.global_requests(work) * counters.coalesced_bytes(work)
    loads = work["global_load_requests"]
    rules = {
        "gather/scatter": counters.uncoalesced_share(work) >= _LEAST_UNCOALESCED,
        "stencil": volume >= _LEAST_REUSE * work["counted_bytes"],
        "reduction": loads >= _LEAST_REDUCTION * work["global_store_requests"],
    }
    idiom = np.select(list(rules.values()), list(rules), "stream")
    has_traffic = work[["l2_bytes", "counted_bytes"]].notna().all(axis=1)
    volume = volume.where((volume > 0) & has_traffic)
    return work[["gpu"]].assign(idiom=idiom, volume=volume, size=np.log2(volume))


class Idioms(counters.CountedModel):
    """Requested bytes divided by the bandwidth of their access pattern (Carrington et al., 2011).

    In the style of PMaC, which finds idioms in CPU source and times a microbenchmark for each. Here
    counters give a kernel one idiom, and the training rows give its bandwidth by size: on that GPU,
    else as a share of any GPU's peak.
    """

    needs = (*counters.GLOBAL, "counted_bytes", "bandwidth_bytes_s")
    fidelity = "in the style of"
    fitted = "a bandwidth for each idiom, size and GPU"
    requires_fit = True
    bibtex = """@inproceedings{carrington2011,
  author    = {Carrington, Laura and Tikir, Mustafa M. and Olschanowsky, Catherine and
               Laurenzano, Michael and Peraza, Joshua and Snavely, Allan and Poole, Stephen},
  title     = {An Idiom-Finding Tool for Increasing Productivity of Accelerators},
  booktitle = {International Conference on Supercomputing (ICS)},
  year      = {2011}
}"""

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        rows = idioms_of(X)
        bandwidth = rows["volume"] / np.asarray(y, float)
        rows = rows.assign(bandwidth=bandwidth, share=bandwidth / X["bandwidth_bytes_s"]).dropna()
        if rows.empty:
            raise NotApplicable(
                "no training row has counts of global memory access to take a bandwidth from"
            )
        octaves = rows.groupby(["gpu", "idiom", rows["size"].round().rename("octave")])
        self.points_ = octaves[["size", "bandwidth", "share"]].median().reset_index()
        return self

    def terms(self, work: pd.DataFrame) -> Terms:
        rows = idioms_of(work)
        sizes = rows["size"].to_numpy()
        share = np.full(len(work), np.nan)
        for (gpu, idiom), members in rows.groupby(["gpu", "idiom"]).indices.items():
            curve = self._closest_points(gpu, idiom).groupby("octave")[["size", "share"]].median()
            share[members] = np.interp(sizes[members], curve["size"], curve["share"])
        return added(global_memory=rows["volume"] / (share * work["bandwidth_bytes_s"]))

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        points = self.points_
        curves = points[["gpu", "idiom"]].assign(
            bytes=np.exp2(points["size"]), bandwidth_bytes_s=points["bandwidth"]
        )
        return {"bandwidths": curves}

    def _closest_points(self, gpu: str, idiom: str) -> pd.DataFrame:
        """Select the training points of this GPU and idiom, else of the idiom, else of the GPU."""
        same_gpu = self.points_["gpu"] == gpu
        same_idiom = self.points_["idiom"] == idiom
        for chosen in (same_gpu & same_idiom, same_idiom, same_gpu):
            if chosen.any():
                return self.points_[chosen]
        return self.points_


MODEL = Idioms
