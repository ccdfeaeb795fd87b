"""One convolution under every setting of an autotuner, on three NVIDIA and three AMD GPUs."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.data.datasets import SECONDS_PER_MS, Dataset
from evalkit.data.table import Credit, config_from

# The GPU comes from the file's name, since the MI250X's cache names no device.
_GPUS = {
    "A100": "A100 PCIe 40GB",
    "A4000": "RTX A4000",
    "A6000": "RTX A6000",
    "MI250X": "MI250X",
    "W6600": "Radeon PRO W6600",
    "W7800": "Radeon PRO W7800",
}
_SETTINGS = [
    *("block_size_x", "block_size_y", "tile_size_x", "tile_size_y"),
    *("read_only", "use_padding", "use_shmem"),
]

# Every setting does the same work. The rows have no `operator`, since that implies a library's
# kernel. This one is written by hand, uses no matrix unit, and has its filter in constant memory.
_IMAGE_SIDE = 4096
_FILTER_SIDE = 15
_PADDED_SIDE = _IMAGE_SIDE + _FILTER_SIDE - 1
_FLOPS = 2 * _IMAGE_SIDE**2 * _FILTER_SIDE**2
_BYTES = 4 * (_PADDED_SIDE**2 + _IMAGE_SIDE**2)


def read(files: list[Path]) -> pd.DataFrame:
    rows = pd.concat([_settings_that_ran(path) for path in files], ignore_index=True)
    grid_x = np.ceil(_IMAGE_SIDE / (rows["block_size_x"] * rows["tile_size_x"]))
    grid_y = np.ceil(_IMAGE_SIDE / (rows["block_size_y"] * rows["tile_size_y"]))
    return rows.assign(
        kernel="convolution",
        config=config_from(rows, _SETTINGS),
        precision="fp32",
        flops=_FLOPS,
        bytes=_BYTES,
        threads_per_block=rows["block_size_x"] * rows["block_size_y"],
        blocks=grid_x * grid_y,
    )


def _settings_that_ran(path: Path) -> pd.DataFrame:
    cache = pd.DataFrame(json.loads(gzip.decompress(path.read_bytes()))["cache"].values())
    time_ms = pd.to_numeric(cache["time"], errors="coerce")  # a failed run has text here
    rows = cache[_SETTINGS].assign(
        gpu=_GPUS[path.name.removesuffix(".json.gz")], time_s=time_ms * SECONDS_PER_MS
    )
    return rows[time_ms.notna()]


DATASET = Dataset(
    "One convolution under 4,362 tuning settings, on 3 NVIDIA and 3 AMD GPUs",
    Credit(
        name="autotuning",
        text="Measurements by the contributors to the Auto-Tuning Association's benchmark hub",
        licence="MIT",
        url="https://github.com/AutoTuningAssociation/benchmark_hub",
        bibtex="""@misc{benchmarkhub,
  author       = {{Auto-Tuning Association}},
  title        = {Benchmark Hub for Auto-Tuning},
  howpublished = {https://github.com/AutoTuningAssociation/benchmark\\_hub}
}""",
    ),
    read,
    dict.fromkeys(_SETTINGS, "static"),
)
