"""Inputs of the published analytical models, derived from a profiler's counters.

The papers count instructions and accesses by hand or in an emulator.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evalkit._support.errors import NotApplicable
from evalkit._support.frames import column
from evalkit.hardware.occupancy import WARP, resident_blocks, warps_per_block
from evalkit.hardware.peaks import HZ_PER_MHZ
from evalkit.models.equations import AnalyticalModel

# Sets of columns, for use in a model's ``needs``.
LAUNCH = ("threads_per_block", "blocks")
GLOBAL = ("global_load_requests", "global_store_requests", "l2_bytes")
SHARED_REQUESTS = ("shared_load_requests", "shared_store_requests")
SHARED_TRANSACTIONS = ("shared_load_transactions", "shared_store_transactions")
SM = ("compute_capability", "sm_count", "fp32_lanes_per_sm", "clock_mhz")

PIPELINE_CYCLES = 6  # latency between two dependent instructions of a warp
WORD_BYTES = 4
SECTOR_BYTES = 32  # the smallest transfer through the L2


class CountedModel(AnalyticalModel):
    """An analytical model of counters, which is not applicable if it can predict no row."""

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        times = super().predict(X)
        if np.isnan(times).all():
            raise NotApplicable(
                "no row has work to count, a known compute capability, and a block that fits on "
                "an SM of that GPU"
            )
        return times


def clock_hz(work: pd.DataFrame) -> pd.Series:
    """Return the core clock in hertz."""
    return work["clock_mhz"] * HZ_PER_MHZ


def coalesced_bytes(work: pd.DataFrame) -> pd.Series:
    """Return the bytes in one warp's coalesced request: one element for each thread."""
    words = np.where(column(work, "precision") == "fp64", 2.0, 1.0)
    return pd.Series(WARP * WORD_BYTES * words, index=work.index)


def global_requests(work: pd.DataFrame) -> pd.Series:
    """Count the warp-level loads and stores of global memory."""
    return work["global_load_requests"] + work["global_store_requests"]


def shared_requests(work: pd.DataFrame) -> pd.Series:
    """Count the warp-level loads and stores of shared memory."""
    return work["shared_load_requests"] + work["shared_store_requests"]


def shared_transactions(work: pd.DataFrame) -> pd.Series:
    """Count the accesses to shared memory, including each replay of a bank conflict."""
    return work["shared_load_transactions"] + work["shared_store_transactions"]


def uncoalesced_share(work: pd.DataFrame) -> pd.Series:
    """Infer the share of uncoalesced requests from the L2 traffic for each request.

    An uncoalesced request moves a whole sector for each thread. L2 traffic is used because its unit
    is the same on every architecture, unlike that of global transactions.
    """
    requests = global_requests(work)
    least = coalesced_bytes(work)
    share = (work["l2_bytes"] / requests - least) / (WARP * SECTOR_BYTES - least)
    return share.clip(0, 1).mask(requests == 0, 0.0)


@dataclass(frozen=True)
class Residency:
    """How each row's grid is spread over the SMs of its GPU."""

    warps: pd.Series  # warps in the whole grid
    sms: pd.Series  # SMs that get at least one block
    blocks_per_sm: pd.Series  # blocks resident at one time
    warps_per_sm: pd.Series


def residency(work: pd.DataFrame) -> Residency:
    """Count the warps of each row's launch, and how many of them an SM holds at once."""
    sms = np.minimum(work["sm_count"], work["blocks"])
    blocks_per_sm = np.minimum(resident_blocks(work), np.ceil(work["blocks"] / sms))
    per_block = warps_per_block(work)
    return Residency(
        warps=work["blocks"] * per_block,
        sms=sms,
        blocks_per_sm=blocks_per_sm,
        warps_per_sm=blocks_per_sm * per_block,
    )
