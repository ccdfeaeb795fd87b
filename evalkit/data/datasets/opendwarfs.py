"""The OpenCL kernels of Extended OpenDwarfs on eleven GPUs, with a simulator's features."""

from pathlib import Path

import pandas as pd

from evalkit.data.datasets import SECONDS_PER_US, Dataset
from evalkit.data.table import Credit

# The file's other devices are three CPUs and a Xeon Phi.
_GPUS = {
    "fiji-furyx": "R9 Fury X",
    "firepro-s9150": "FirePro S9150",
    "gtx1080": "GTX 1080",
    "gtx1080ti": "GTX 1080 Ti",
    "hawaii-r9-290x": "R9 290X",
    "hawaii-r9-295x2": "R9 295X2",
    "k20c": "Tesla K20",
    "k40c": "Tesla K40",
    "polaris-rx480": "RX 480",
    "tahiti-hd7970": "HD 7970",
    "titanx": "Titan X Pascal",
}

# The authors' architecture-independent workload characterisation (AIWC), under their names. It
# comes from a simulator, and is the same on every device.
FEATURES = (
    "opcode",
    "granularity",
    "barriers_per_instruction",
    "instructions_per_operand",
    "total_instruction_count",
    "workitems",
    "operand_sum",
    "total_barriers_hit",
    "min_instructions_to_barrier",
    "max_instructions_to_barrier",
    "median_instructions_to_barrier",
    "max_simd_width",
    "mean_simd_width",
    "stddev_simd_width",
    "total_memory_footprint",
    "ninety_percent_memory_footprint",
    "global_memory_address_entropy",
    *(f"local_memory_address_entropy_{bits}" for bits in range(1, 11)),
    "total_unique_branch_instructions",
    "ninety_percent_branch_instructions",
    "branch_entropy_yokota",
    "branch_entropy_average_linear",
)


def read(files: list[Path]) -> pd.DataFrame:
    import rdata  # it brings xarray, which is slow to import

    raw = rdata.read_rda(files[0])["full_dat"].rename(columns=str).reset_index(drop=True)
    raw = raw[raw["device"].isin(_GPUS)]
    labels = raw[["application", "kernel", "size", "device"]].astype("str")
    return raw[list(FEATURES)].assign(
        application=labels["application"],
        kernel=labels["kernel"],
        config=labels["size"],
        gpu=labels["device"].map(_GPUS),
        time_s=raw["kernel_time"] * SECONDS_PER_US,
    )


DATASET = Dataset(
    "37 OpenCL kernels on 11 NVIDIA and AMD GPUs, with features from a simulator",
    Credit(
        name="opendwarfs",
        text="Measurements by Beau Johnston, Greg Falzon and Josh Milthorpe (HPCS 2018)",
        licence="MIT",
        url="https://github.com/BeauJoh/opencl-predictions-with-aiwc",
        bibtex="""@inproceedings{johnston2018,
  author    = {Johnston, Beau and Falzon, Greg and Milthorpe, Josh},
  title     = {{OpenCL} Performance Prediction using Architecture-Independent Features},
  booktitle = {International Conference on High Performance Computing and Simulation (HPCS)},
  year      = {2018}
}""",
    ),
    read,
    dict.fromkeys(("application", *FEATURES), "static"),
)
