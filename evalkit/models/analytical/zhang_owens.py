"""The throughput model of Zhang and Owens."""

import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.occupancy import WARP, facts
from evalkit.hardware.peaks import HZ_PER_MHZ
from evalkit.models import counters
from evalkit.models.equations import Terms, slowest

_SPECIAL_SHARE = 1 / 4  # transcendental units for each fp32 lane


def warp_rate(units: pd.Series, sms: pd.Series, clock_mhz: pd.Series) -> pd.Series:
    """Return the warp instructions a second that ``units`` units in each SM can execute."""
    return units * sms * clock_mhz * HZ_PER_MHZ / WARP


def shared_bandwidth(units: pd.Series, sms: pd.Series, clock_mhz: pd.Series) -> pd.Series:
    """Return the bytes a second that ``units`` load/store units in each SM can move."""
    return warp_rate(units, sms, clock_mhz) * WARP * counters.WORD_BYTES


class ZhangOwens(counters.CountedModel):
    """The slowest of instructions, shared memory and global memory (Zhang and Owens, 2011).

    In the style of the paper. Its measured throughput curves become peaks that are reached
    linearly, at six warps for every 32 lanes. The kernel is one stage. Its GPUs had no cache, so
    all L2 traffic is charged at DRAM bandwidth.
    """

    needs = (
        "warp_instructions",
        "l2_bytes",
        *counters.SHARED_TRANSACTIONS,
        *counters.LAUNCH,
        *counters.SM,
        "bandwidth_bytes_s",
    )
    fidelity = "in the style of"
    fitted = "nothing"
    bibtex = """@inproceedings{zhang2011,
  author    = {Zhang, Yao and Owens, John D.},
  title     = {A Quantitative Performance Analysis Model for {GPU} Architectures},
  booktitle = {IEEE International Symposium on High Performance Computer Architecture (HPCA)},
  year      = {2011}
}"""

    def terms(self, work: pd.DataFrame) -> Terms:
        launch = counters.residency(work)
        lanes = work["fp32_lanes_per_sm"]
        saturating_warps = counters.PIPELINE_CYCLES * (lanes / WARP).clip(lower=1)
        saturation = (launch.warps_per_sm / saturating_warps).clip(upper=1)

        double = column(work, "fp64_instructions").fillna(0) / WARP
        special = column(work, "flops_special").fillna(0) / WARP
        simple = (work["warp_instructions"] - double - special).clip(lower=0)
        double_cost = column(work, "peak_fp32_flops") / column(work, "peak_fp64_flops")
        instructions = (
            simple + special / _SPECIAL_SHARE + (double * double_cost).mask(double == 0, 0)
        )
        instruction_rate = warp_rate(lanes, launch.sms, work["clock_mhz"])

        shared_bytes = counters.shared_transactions(work) * WARP * counters.WORD_BYTES
        shared_rate = shared_bandwidth(facts(work)["load_store"], launch.sms, work["clock_mhz"])
        at_peak = slowest(
            compute=instructions / instruction_rate,
            shared_memory=shared_bytes / shared_rate,
            global_memory=work["l2_bytes"] / work["bandwidth_bytes_s"],
        )
        return at_peak * (1 / saturation)


MODEL = ZhangOwens
