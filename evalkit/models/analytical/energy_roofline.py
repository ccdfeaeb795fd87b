"""The roofline model of energy, held to the GPU's power limit."""

from typing import Self

import numpy as np
import pandas as pd

from evalkit.data.columns import ENERGY, OUTCOMES
from evalkit.hardware.peaks import precisions_of
from evalkit.hardware.power import power_limits, rated_power
from evalkit.models.base import Times, check_numbers
from evalkit.models.equations import AnalyticalModel, Terms, added, slowest
from evalkit.models.parameter_fit import Shrinkage
from evalkit.models.rated_clocks import clock_shares, highest_clocks

_CONSTANTS = ("joules_per_flop", "joules_per_byte", "constant_w")
_MOST_CONSTANT_SHARE = 0.95  # of the limit, so that some power is always left for the work


class EnergyRoofline(AnalyticalModel):
    """Joules for each FLOP and each byte, plus a constant power (Choi et al., 2013).

    The time is the roofline's, or longer if the power limit cannot supply the work's energy in that
    time (Choi et al., 2014). Power is energy over time.

    The papers fit each machine alone, on measured times and energies. Here only the target is
    known, so the time comes from the listed peaks. Each constant is fitted as a share of the TDP at
    peak rate, so that it carries over to a new GPU, with a factor for each GPU and each kernel.

    Parameters
    ----------
    joules_per_flop, joules_per_byte, constant_w : float, optional
        A constant that is known. It then holds on every GPU, and is not fitted.
    """

    needs = ("flops", "bytes", "peak_flops", "bandwidth_bytes_s")
    targets = tuple(OUTCOMES)
    fidelity = "in the style of"
    fitted = "3 constants for each GPU, and their factors for each kernel"
    bibtex = """@inproceedings{choi2013,
  author    = {Choi, Jee Whan and Bedard, Daniel and Fowler, Robert and Vuduc, Richard},
  title     = {A Roofline Model of Energy},
  booktitle = {IEEE International Symposium on Parallel and Distributed Processing (IPDPS)},
  pages     = {661--672},
  doi       = {10.1109/IPDPS.2013.77},
  year      = {2013}
}"""
    requires_fit = True
    # They start low, since a power that is held at the limit says nothing of which way to move.
    parameters = {"compute_share": 0.2, "dram_share": 0.15, "constant_share": 0.15}
    varies_by = ("gpu", "kernel")
    # The constant power trades off against the other two, so the usual penalty would bias it.
    _shrinkage = Shrinkage(group=0.03)

    def __init__(
        self,
        *,
        joules_per_flop: float | None = None,
        joules_per_byte: float | None = None,
        constant_w: float | None = None,
    ) -> None:
        self.joules_per_flop = joules_per_flop
        self.joules_per_byte = joules_per_byte
        self.constant_w = constant_w

    def check_params(self) -> None:
        check_numbers(self, **{name: 0.0 for name in _CONSTANTS if getattr(self, name) is not None})

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.highest_ = highest_clocks(X)
        self.gpus_ = X.drop_duplicates(X.columns.intersection(["gpu", "precision"]))
        return super().fit(X, y)

    def inputs(self, work: pd.DataFrame) -> pd.DataFrame:
        """Add the limit, and what each constant would be if it took the whole TDP at peak rate."""
        core, memory = clock_shares(work, self.highest_)
        tdp_w = rated_power(work)
        return work.assign(
            limit_w=power_limits(work).fillna(np.inf),
            joules_per_flop=tdp_w * core / work["peak_flops"],
            joules_per_byte=tdp_w * memory / work["bandwidth_bytes_s"],
            constant_w=tdp_w,
        )

    def terms(self, work: pd.DataFrame) -> Terms:
        joules_per_flop, joules_per_byte, constant_w = self._constants(work)
        constant_w = np.minimum(constant_w, _MOST_CONSTANT_SHARE * work["limit_w"])
        compute_j = work["flops"] * joules_per_flop
        dram_j = work["bytes"] * joules_per_byte
        duration = slowest(
            compute=work["flops"] / work["peak_flops"],
            dram=work["bytes"] / work["bandwidth_bytes_s"],
            power_limit=(compute_j + dram_j) / (work["limit_w"] - constant_w),
        )
        if self.context.target.is_time:
            return duration
        energy = added(compute=compute_j, dram=dram_j, constant=constant_w * duration.time)
        return energy if self.context.target == ENERGY else energy * (1 / duration.time)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Add the table ``constants``: each training GPU's, in joules and watts."""
        tables = super().tables()
        rows = self.gpus_.assign(kernel=None)  # no kernel's factors apply
        model = self._with_constants(self.parameters_.of(rows), rows.index)
        constants = dict(zip(_CONSTANTS, model._constants(self.inputs(rows)), strict=True))
        keys = {"gpu": rows["gpu"], "precision": precisions_of(rows)}
        return tables | {"constants": pd.DataFrame(keys | constants)}

    def _constants(self, work: pd.DataFrame) -> list["pd.Series | float"]:
        """Return each of ``_CONSTANTS``: as it was given, or else from its fitted share."""
        shares = (self.compute_share, self.dram_share, self.constant_share)
        return [
            share * work[name] if getattr(self, name) is None else getattr(self, name)
            for name, share in zip(_CONSTANTS, shares, strict=True)
        ]


MODEL = EnergyRoofline
