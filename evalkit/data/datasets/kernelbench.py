"""KernelBench's 250 PyTorch programs, from the T4 to the B200. There are times, and no features."""

import json
from pathlib import Path

import pandas as pd

from evalkit.data.datasets import SECONDS_PER_MS, Dataset
from evalkit.data.table import Credit

# The GPU comes from each row's `hardware`, since two sites' files mix GPU models.
_GPUS = {
    "NVIDIA A10": "A10",
    "NVIDIA A100-SXM4-40GB": "A100 SXM 40GB",
    "NVIDIA A100-SXM4-80GB": "A100 SXM 80GB",
    "NVIDIA A10G": "A10G",
    "NVIDIA B200": "B200",
    "NVIDIA H100 80GB HBM3": "H100 SXM",
    "NVIDIA L4": "L4",
    "NVIDIA L40S": "L40S",
    "Tesla T4": "T4",
}


def read(files: list[Path]) -> pd.DataFrame:
    """Read the mean times. ``L40S_matx3``, an L40S at another power limit, is not downloaded."""
    rows = [
        {
            "kernel": f"{level}/{program.removesuffix('.py')}",
            "level": level,
            "gpu": _GPUS[timing["hardware"]],
            "time_s": timing["mean"] * SECONDS_PER_MS,
        }
        for path in files
        for level, programs in json.loads(path.read_bytes()).items()
        for program, timing in programs.items()
        if timing is not None
    ]
    return pd.DataFrame(rows).assign(config="default", tool="pytorch-eager")


DATASET = Dataset(
    "250 PyTorch programs on 9 NVIDIA GPUs from the T4 to the B200, with times only",
    Credit(
        name="kernelbench",
        text="Measurements by the authors of KernelBench, at Stanford's Scaling Intelligence Lab",
        licence="MIT",
        url="https://github.com/ScalingIntelligence/KernelBench",
        bibtex="""@misc{ouyang2025,
  author = {Ouyang, Anne and Guo, Simon and Arora, Simran and Zhang, Alex L. and Hu, William
            and R{\\'e}, Christopher and Mirhoseini, Azalia},
  title  = {{KernelBench}: Can {LLMs} Write Efficient {GPU} Kernels?},
  note   = {arXiv:2502.10517},
  year   = {2025}
}""",
    ),
    read,
    {"level": "static"},
)
