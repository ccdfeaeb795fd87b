"""The roofline, with a launch floor and the share of each peak that a kernel reaches."""

import pandas as pd

from evalkit.data.steps import launch_paid
from evalkit.models.equations import AnalyticalModel, Terms, added, overlapping

# Between adding the times of arithmetic and DRAM traffic (0) and taking the longer (infinity).
_STARTING_OVERLAP = 0.3


class CalibratedRoofline(AnalyticalModel):
    """A roofline with a fitted launch cost, fitted efficiencies, and partial overlap.

    Each constant has a shared value, and a factor for each kernel that is shrunk towards 1. A new
    kernel takes the shared values. In a step, the host's part of the floor is not paid.
    """

    needs = ("flops", "bytes", "peak_flops", "bandwidth_bytes_s")
    fitted = "4 constants for each kernel"
    requires_fit = True
    parameters = {
        "launch_s": 5e-6,
        "compute_efficiency": 0.6,
        "dram_efficiency": 0.7,
        "overlap": _STARTING_OVERLAP,
    }
    varies_by: tuple[str, ...] = ("kernel",)

    def terms(self, work: pd.DataFrame) -> Terms:
        overlap = self.parameters.get("overlap", _STARTING_OVERLAP)  # a saved model may lack it
        return added(launch=launch_paid(work, self.launch_s)) + overlapping(
            1 + overlap,
            compute=work["flops"] / (self.compute_efficiency * work["peak_flops"]),
            dram=work["bytes"] / (self.dram_efficiency * work["bandwidth_bytes_s"]),
        )


MODEL = CalibratedRoofline
