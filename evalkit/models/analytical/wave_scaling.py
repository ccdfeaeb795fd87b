"""Habitat's wave scaling."""

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.occupancy import resident_blocks
from evalkit.models.equations import Terms, added
from evalkit.models.source_gpu import FromMeasured, origins_of

_SHAPE = ("threads_per_block", "registers_per_thread", "shared_bytes_per_block")


def memory_boundedness(flops: pd.Series, moved: pd.Series, ridge: pd.Series) -> pd.Series:
    """Compute Habitat's gamma: from 0 (compute-bound) to 1 (memory-bound, or with no counts)."""
    intensity = flops / moved
    below_ridge = 1 - 0.5 * intensity / ridge
    above_ridge = 0.5 * ridge / intensity
    return below_ridge.where(intensity <= ridge, above_ridge).fillna(1.0)


def _wave(work: pd.DataFrame) -> pd.Series:
    """Count the blocks that the whole GPU holds at once."""
    return work["sm_count"] * resident_blocks(work)


class WaveScaling(FromMeasured):
    """The nearest measured GPU's time, scaled by bandwidth, clock and SMs (Yu et al., 2021).

    Faithful to Habitat's code, without the MLPs that it has for four operators. It uses boost
    clocks, where Habitat uses base clocks. Choices made here: the origin is the nearest GPU that
    ran the workload; a launch of unknown shape is more than one wave; the causes are split by
    gamma.
    """

    needs = ("bandwidth_bytes_s", "clock_mhz", "sm_count")
    fidelity = "faithful"
    bibtex = """@inproceedings{yu2021,
  author    = {Yu, Geoffrey X. and Gao, Yubo and Golikov, Pavel and Pekhimenko, Gennady},
  title     = {Habitat: A Runtime-Based Computational Performance Predictor for Deep Neural
               Network Training},
  booktitle = {USENIX Annual Technical Conference (ATC)},
  year      = {2021}
}"""

    def terms(self, work: pd.DataFrame) -> Terms:
        origin = origins_of(work, self.measured_)
        ridge = column(work, "peak_flops") / work["bandwidth_bytes_s"]
        gamma = memory_boundedness(column(origin, "flops"), column(origin, "bytes"), ridge)
        bandwidth_ratio = origin["bandwidth_bytes_s"] / work["bandwidth_bytes_s"]
        clock_ratio = origin["clock_mhz"] / work["clock_mhz"]
        sm_ratio = origin["sm_count"] / work["sm_count"]
        many_waves = bandwidth_ratio**gamma * (clock_ratio * sm_ratio) ** (1 - gamma)

        blocks = column(origin, "blocks")
        target = work.assign(**{name: column(origin, name) for name in _SHAPE})
        within_a_wave = (blocks < _wave(origin)) & (blocks < _wave(target))
        turns = np.ceil(blocks / work["sm_count"]) / np.ceil(blocks / origin["sm_count"])
        part_wave = (clock_ratio * turns) ** (1 - gamma)

        time = origin["time_s"] * part_wave.where(within_a_wave, many_waves)
        return added(compute=time * (1 - gamma), dram=time * gamma)


MODEL = WaveScaling
