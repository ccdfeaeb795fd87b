"""The MAX and SUM models of Kothapalli et al."""

import numpy as np
import pandas as pd

from evalkit.hardware.occupancy import WARP, warps_per_block
from evalkit.models import counters
from evalkit.models.base import check_choice
from evalkit.models.equations import Terms, added, slowest

# The paper's costs for the GTX 280, in cycles.
OPERATION = 4
SHARED_ACCESS = 4
GLOBAL_ACCESS = 500
DEPTH = 4  # of a core's pipeline


def threads_in_turn(work: pd.DataFrame) -> pd.Series:
    """Return the seconds that each cycle of one thread adds to the whole kernel."""
    blocks_per_sm = np.ceil(work["blocks"] / work["sm_count"])
    threads_per_sm = blocks_per_sm * warps_per_block(work) * WARP
    threads_at_once = work["fp32_lanes_per_sm"] * DEPTH
    return threads_per_sm / threads_at_once / counters.clock_hz(work)


def thread_cycles(compute: pd.Series, memory: Terms, variant: str) -> Terms:
    """Combine a thread's compute and memory cycles: MAX takes the longer, and SUM adds them."""
    if variant == "sum":
        return added(compute=compute) + memory
    longer = slowest(compute=compute, memory=memory.time).parts
    return added(compute=longer["compute"]) + memory * (longer["memory"] > 0)


class Kothapalli(counters.CountedModel):
    """Cycles per thread, times the threads that each core runs in turn (Kothapalli et al., 2009).

    In the style of the paper, with its costs for the GTX 280. ``variant`` is ``max`` or ``sum``.
    Choices made here: counters give the mean thread where the paper counts the slowest by hand, and
    every operation is a simple one.
    """

    needs = (
        "warp_instructions",
        *counters.GLOBAL,
        *counters.SHARED_TRANSACTIONS,
        *counters.SHARED_REQUESTS,
        *counters.LAUNCH,
        "sm_count",
        "fp32_lanes_per_sm",
        "clock_mhz",
    )
    fidelity = "in the style of"
    fitted = "nothing"
    bibtex = """@inproceedings{kothapalli2009,
  author    = {Kothapalli, Kishore and Mukherjee, Rishabh and Rehman, M. Suhail and
               Patidar, Suryakant and Narayanan, P. J. and Srinathan, Kannan},
  title     = {A Performance Prediction Model for the {CUDA} {GPGPU} Platform},
  booktitle = {International Conference on High Performance Computing (HiPC)},
  year      = {2009}
}"""

    def __init__(self, *, variant: str = "max") -> None:
        self.variant = variant

    def check_params(self) -> None:
        check_choice(self, "variant", ("max", "sum"))

    def terms(self, work: pd.DataFrame) -> Terms:
        self.check_params()
        warps = work["blocks"] * warps_per_block(work)
        requests = counters.global_requests(work)
        accesses = requests + counters.shared_requests(work)
        uncoalesced = counters.uncoalesced_share(work)
        coalesced_cycles = (GLOBAL_ACCESS + WARP) / WARP
        per_access = (1 - uncoalesced) * coalesced_cycles + uncoalesced * (GLOBAL_ACCESS + 1)
        compute = OPERATION * (work["warp_instructions"] - accesses).clip(lower=0) / warps
        memory = added(
            global_memory=per_access * requests / warps,
            shared_memory=SHARED_ACCESS * counters.shared_transactions(work) / warps,
        )
        return thread_cycles(compute, memory, self.variant) * threads_in_turn(work)


MODEL = Kothapalli
