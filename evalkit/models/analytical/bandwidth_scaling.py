"""Scaling a measured time to another GPU by the ratio of memory bandwidths."""

import pandas as pd

from evalkit.models.equations import Terms, added
from evalkit.models.source_gpu import FromMeasured, origins_of


class BandwidthScaling(FromMeasured):
    """The time on the nearest measured GPU, times the ratio of memory bandwidths.

    It has no paper of its own. It is what wave scaling comes to for a kernel that only moves data.
    """

    needs = ("bandwidth_bytes_s",)

    def terms(self, work: pd.DataFrame) -> Terms:
        origin = origins_of(work, self.measured_)
        slowdown = origin["bandwidth_bytes_s"] / work["bandwidth_bytes_s"]
        return added(dram=origin["time_s"] * slowdown)


MODEL = BandwidthScaling
