"""The model of memory and computation warp parallelism, by Hong and Kim."""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.occupancy import WARP, facts
from evalkit.models import counters
from evalkit.models.base import check_choice, check_numbers
from evalkit.models.equations import Terms, added

_LEAST_DELAY = 0.1  # cycles


def parallelism(x: pd.DataFrame) -> pd.DataFrame:
    """Compute MWP, CWP and the paper's other intermediate quantities, under its names.

    Counts in ``x`` are per thread, times are in cycles, and ``bandwidth`` is in bytes a cycle.
    """
    mem = x["coal"] + x["uncoal"]
    weight_uncoal = x["uncoal"] / mem
    weight_coal = x["coal"] / mem
    mem_l_uncoal = x["mem_ld"] + (x["k"] - 1) * x["dd_u"]
    mem_l_coal = x["mem_ld"]
    mem_l = mem_l_uncoal * weight_uncoal + mem_l_coal * weight_coal
    departure = x["dd_u"] * x["k"] * weight_uncoal + x["dd_c"] * weight_coal
    mwp_latency = mem_l / departure
    mwp_bandwidth = x["bandwidth"] / (x["bytes"] / mem_l * x["sms"])
    mem_cycles = mem_l_uncoal * x["uncoal"] + mem_l_coal * x["coal"]
    comp_cycles = x["issue"] * (x["comp"] + mem)
    return x.assign(
        mem=mem,
        mem_l=mem_l,
        departure=departure,
        mwp_bandwidth=mwp_bandwidth,
        mwp=np.minimum(np.minimum(mwp_latency, mwp_bandwidth), x["n"]).clip(lower=1),
        cwp=np.minimum((mem_cycles + comp_cycles) / comp_cycles, x["n"]),
        mem_cycles=mem_cycles,
        comp_cycles=comp_cycles,
        rep=x["blocks"] / (x["active_blocks"] * x["sms"]),
    )


def cycles(x: pd.DataFrame, variant: str) -> Terms:
    """Compute a kernel's cycles by cause, in whichever of the paper's three cases applies."""
    q = parallelism(x)
    n = q["n"]
    mwp = q["mwp"]
    mem_cycles = q["mem_cycles"]
    comp_cycles = q["comp_cycles"]
    tail = comp_cycles / q["mem"] * (mwp - 1)

    no_memory = q["mem"] == 0
    too_few_warps = (mwp == n) & (q["cwp"] == n)
    compute_heavy = comp_cycles > mem_cycles
    if variant == "published":
        memory_bound = (q["cwp"] >= mwp) | compute_heavy
    else:
        memory_bound = (q["cwp"] >= mwp) & ~compute_heavy

    # The last argument of each is the compute-bound case.
    cases = [no_memory, too_few_warps, memory_bound]
    memory = np.select(cases, [0, mem_cycles, mem_cycles * n / mwp], q["mem_l"])
    compute = np.select(cases, [comp_cycles * n, comp_cycles + tail, tail], comp_cycles * n)
    sync = (q["departure"] * (mwp - 1) * x["sync"] * x["active_blocks"]).mask(no_memory, 0.0)
    return added(compute=compute, global_memory=memory, synchronisation=sync) * q["rep"]


class MwpCwp(counters.CountedModel):
    """Latency hiding, from memory and computation warp parallelism (Hong and Kim, 2009).

    Faithful. ``variant: published`` sends a kernel that computes longer than it waits to the memory
    formula, as the paper does; ``corrected`` sends it to the compute formula. Choices made here:
    counts come from counters, the departure delays are the FX 5600's, and there are no barriers
    unless the table has ``barriers_per_thread``.
    """

    needs = (
        "warp_instructions",
        *counters.GLOBAL,
        *counters.LAUNCH,
        *counters.SM,
        "bandwidth_bytes_s",
    )
    fidelity = "faithful"
    fitted = "nothing"
    bibtex = """@inproceedings{hong2009,
  author    = {Hong, Sunpyo and Kim, Hyesoon},
  title     = {An Analytical Model for a {GPU} Architecture with Memory-Level and
               Thread-Level Parallelism Awareness},
  booktitle = {International Symposium on Computer Architecture (ISCA)},
  year      = {2009}
}"""

    def __init__(
        self,
        *,
        variant: str = "published",
        coalesced_delay: float = 4,
        uncoalesced_delay: float = 10,
    ):
        self.variant = variant
        self.coalesced_delay = coalesced_delay
        self.uncoalesced_delay = uncoalesced_delay

    def check_params(self) -> None:
        check_choice(self, "variant", ("published", "corrected"))
        check_numbers(self, coalesced_delay=_LEAST_DELAY, uncoalesced_delay=_LEAST_DELAY)

    def terms(self, work: pd.DataFrame) -> Terms:
        self.check_params()
        launch = counters.residency(work)
        share = counters.uncoalesced_share(work)
        clock = counters.clock_hz(work)
        mem = counters.global_requests(work) / launch.warps
        inputs = {
            "comp": (work["warp_instructions"] / launch.warps - mem).clip(lower=0),
            "coal": mem * (1 - share),
            "uncoal": mem * share,
            "sync": column(work, "barriers_per_thread").fillna(0),
            "n": launch.warps_per_sm,
            "blocks": work["blocks"],
            "active_blocks": launch.blocks_per_sm,
            "sms": launch.sms,
            "k": WARP,
            "bytes": counters.coalesced_bytes(work),
            "bandwidth": work["bandwidth_bytes_s"] / clock,
            "issue": WARP / work["fp32_lanes_per_sm"],
            "mem_ld": facts(work)["dram_latency"],
            "dd_c": self.coalesced_delay,
            "dd_u": self.uncoalesced_delay,
        }
        return cycles(pd.DataFrame(inputs), self.variant) * (1 / clock)


MODEL = MwpCwp
