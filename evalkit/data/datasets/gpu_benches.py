"""Six fp64 streaming kernels at rising occupancy, on five NVIDIA and five AMD GPUs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.table import Credit, config_from
from evalkit.hardware.precisions import GIGA

CREDIT = Credit(
    name="gpu-benches",
    text="Measurements by RRZE-HPC, from its GPU benchmarks",
    licence="GPL-3.0",
    url="https://github.com/RRZE-HPC/gpu-benches",
    bibtex="""@misc{gpubenches,
  author       = {{RRZE-HPC}},
  title        = {{gpu-benches}},
  howpublished = {https://github.com/RRZE-HPC/gpu-benches}
}""",
)

# The files do not say which A100, GH200 and V100 boards these are.
_GPUS = {
    "a100_80": "A100 SXM 80GB",
    "a40": "A40",
    "gh200": "GH200 96GB",
    "l40": "L40",
    "mi100": "MI100",
    "mi210": "MI210",
    "mi300a": "MI300A",
    "mi300x": "MI300X",
    "rx6900xt": "RX 6900 XT",
    "v100": "V100 PCIe 32GB",
}
# How many arrays each kernel reads or writes, in the order of the files' columns.
_ARRAYS = {"init": 1, "read": 1, "scale": 2, "triad": 4, "stencil_3pt": 2, "stencil_5pt": 2}
_ARRAY_BYTES = 8 * 2**28


def read(files: list[Path]) -> pd.DataFrame:
    table = pd.DataFrame([row for path in files for row in _launches(path)])
    config = config_from(table, ["threads_per_block", "blocks_per_sm"])
    return table.assign(config=config, precision="fp64")


def _launches(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a row for each rate in a file. Its second column depends on the GPU, and is skipped."""
    for line in path.read_text("utf-8").splitlines()[1:]:
        launch, _, rates = line.partition("GB/s:")
        block, _threads, blocks_per_sm, *_ = launch.split()
        for (kernel, arrays), gb_per_s in zip(_ARRAYS.items(), rates.split(), strict=True):
            yield {
                "kernel": kernel,
                "gpu": _GPUS[path.stem],
                "threads_per_block": int(block),
                "blocks_per_sm": int(blocks_per_sm),
                "bytes": arrays * _ARRAY_BYTES,
                "time_s": arrays * _ARRAY_BYTES / (float(gb_per_s) * GIGA),
            }


DATASET = Dataset(
    "6 streaming kernels by block size and occupancy, on 5 NVIDIA and 5 AMD GPUs",
    CREDIT,
    read,
    {"blocks_per_sm": "static"},
    sealed=True,
)
