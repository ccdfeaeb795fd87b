"""The work flow graph of Baghsorkhi et al., reduced from counters."""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.occupancy import WARP, facts
from evalkit.models import counters
from evalkit.models.equations import Terms, added


class WorkFlowGraph(counters.CountedModel):
    """A warp's compute time, plus memory time not hidden by others (Baghsorkhi et al., 2010).

    In the style of the paper, which builds the graph from source. Counters give its totals:
    instructions and loads do not overlap within a warp, all L2 traffic goes to DRAM, and resident
    warps sit out an exposed latency together.
    """

    needs = (
        "warp_instructions",
        *counters.GLOBAL,
        *counters.SHARED_TRANSACTIONS,
        *counters.SHARED_REQUESTS,
        *counters.LAUNCH,
        *counters.SM,
        "bandwidth_bytes_s",
    )
    fidelity = "in the style of"
    fitted = "nothing"
    bibtex = """@inproceedings{baghsorkhi2010,
  author    = {Baghsorkhi, Sara S. and Delahaye, Matthieu and Patel, Sanjay J. and
               Gropp, William D. and Hwu, Wen-mei W.},
  title     = {An Adaptive Performance Modeling Tool for {GPU} Architectures},
  booktitle = {ACM SIGPLAN Symposium on Principles and Practice of Parallel Programming (PPoPP)},
  year      = {2010}
}"""

    def terms(self, work: pd.DataFrame) -> Terms:
        launch = counters.residency(work)
        clock = counters.clock_hz(work)
        wlp = launch.warps_per_sm  # warp-level parallelism

        # Counts and cycles are those of one warp.
        instructions = work["warp_instructions"] / launch.warps
        accesses = counters.global_requests(work) / launch.warps
        loads = work["global_load_requests"] / launch.warps
        barriers = column(work, "barriers_per_thread").fillna(0)
        all_replays = counters.shared_transactions(work) - counters.shared_requests(work)
        replays = all_replays.clip(lower=0) / launch.warps

        issue = np.maximum(WARP / work["fp32_lanes_per_sm"], counters.PIPELINE_CYCLES / wlp)
        compute_cycles = (instructions + replays) * issue
        sm_bytes_a_cycle = work["bandwidth_bytes_s"] / clock / launch.sms
        memory_cycles = work["l2_bytes"] / launch.warps / sm_bytes_a_cycle
        non_blocking_cycles = compute_cycles / (accesses + barriers + 1)
        exposed = facts(work)["dram_latency"] - (wlp - 1) * non_blocking_cycles
        per_warp = added(
            compute=instructions * issue,
            shared_memory=replays * issue,
            global_memory=(memory_cycles - compute_cycles).clip(lower=0),
            latency=loads * exposed.clip(lower=0) / wlp,
        )
        return per_warp * (launch.warps / launch.sms / clock)


MODEL = WorkFlowGraph
