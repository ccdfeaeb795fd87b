"""The quantitative roofline of Konstantinidis and Cotronis."""

import pandas as pd

from evalkit._support.frames import column
from evalkit.hardware.occupancy import WARP, facts
from evalkit.models.counters import CountedModel, clock_hz
from evalkit.models.equations import Terms, slowest


def roofline_terms(kernel: pd.DataFrame, device: pd.DataFrame) -> Terms:
    """Apply the paper's equations. ``device`` has rates, with ``peak`` for the kernel's type."""
    e_mix = kernel["operations"] / (2 * kernel["instructions"])
    d_op = kernel["operation_share"]
    d_ls = kernel["load_store_share"]
    d_other = (1 - d_op - d_ls).clip(lower=0)
    w_op = device["fp32"] / device["peak"]
    w_ls = device["fp32"] / 2 / device["load_store"]
    w_other = device["fp32"] / 2 / device["int_add"]
    e_instructions = d_op * w_op / (d_op * w_op + d_ls * w_ls + d_other * w_other)
    compute = kernel["operations"] / (device["peak"] * e_mix * e_instructions)
    return slowest(
        compute=compute.mask(kernel["operations"] == 0, 0.0),
        dram=kernel["bytes"] / device["bandwidth"],
    )


class QuantitativeRoofline(CountedModel):
    """A roofline whose peak depends on the instruction mix (Konstantinidis and Cotronis, 2017).

    Faithful in its equations. Choices made here: the six rates that the authors measure with
    microbenchmarks are peaks from the catalogue and the table of architectures, so it predicts less
    time than theirs would.
    """

    needs = (
        "warp_instructions",
        "fp32_instructions",
        "fp32_fma_instructions",
        "integer_instructions",
        "load_store_instructions",
        "counted_bytes",
        "compute_capability",
        "sm_count",
        "clock_mhz",
        "peak_fp32_flops",
        "bandwidth_bytes_s",
    )
    fidelity = "faithful"
    fitted = "nothing"
    bibtex = """@article{konstantinidis2017,
  author  = {Konstantinidis, Elias and Cotronis, Yiannis},
  title   = {A Quantitative Roofline Model for {GPU} Kernel Performance Estimation Using
             Micro-Benchmarks and Hardware Metric Profiling},
  journal = {Journal of Parallel and Distributed Computing},
  year    = {2017}
}"""

    def terms(self, work: pd.DataFrame) -> Terms:
        fp32 = work["fp32_instructions"]
        fp64 = column(work, "fp64_instructions").fillna(0)

        def by_type(
            single: pd.Series, double: pd.Series, integer: "pd.Series | float"
        ) -> pd.Series:
            """Pick the value for each kernel's type: fp32, fp64 or, with neither, integer."""
            return single.mask(fp64 > fp32, double).mask(fp32 + fp64 == 0, integer)

        instructions = by_type(fp32, fp64, work["integer_instructions"])
        fused = by_type(work["fp32_fma_instructions"], column(work, "fp64_fma_instructions"), 0.0)
        slots = WARP * work["warp_instructions"]
        kernel = {
            "instructions": instructions,
            "operations": instructions + fused,
            "operation_share": instructions / slots,
            "load_store_share": work["load_store_instructions"] / slots,
            "bytes": work["counted_bytes"],
        }
        sm_cycles_s = work["sm_count"] * clock_hz(work)
        rates = facts(work)[["load_store", "int_add", "int_mad"]].mul(sm_cycles_s, axis=0)
        peak_fp32 = work["peak_fp32_flops"]
        peak = by_type(peak_fp32, column(work, "peak_fp64_flops"), 2 * rates["int_mad"])
        device = rates.assign(fp32=peak_fp32, peak=peak, bandwidth=work["bandwidth_bytes_s"])
        return roofline_terms(pd.DataFrame(kernel), device)


MODEL = QuantitativeRoofline
