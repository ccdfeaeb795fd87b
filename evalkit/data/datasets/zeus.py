"""Epochs of six training jobs under several power limits, on four NVIDIA GPUs."""

from pathlib import Path

import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.table import Credit, config_from

CREDIT = Credit(
    name="zeus",
    text="Measurements by the authors of Zeus (NSDI 2023)",
    licence="Apache-2.0",
    url="https://github.com/ml-energy/zeus",
    bibtex="""@misc{zeus,
  author       = {{The ML.ENERGY Initiative}},
  title        = {{Zeus}},
  howpublished = {https://github.com/ml-energy/zeus}
}""",
)

# The files do not say which P100 and V100 boards these are.
_GPUS = {
    "a40": "A40",
    "p100": "P100 PCIe 16GB",
    "rtx6000": "Quadro RTX 6000",
    "v100": "V100 PCIe 32GB",
}
_COLUMNS = {
    "network": "kernel",
    "dataset": "training_set",
    "power_limit": "power_limit_w",
    "time_per_epoch": "time_s",
    "average_power": "power_w",
}
_JOB = ["training_set", "batch_size", "optimizer"]


def read(files: list[Path]) -> pd.DataFrame:
    tables = [pd.read_csv(path).assign(gpu=_GPUS[path.stem.rpartition("_")[2]]) for path in files]
    rows = pd.concat(tables, ignore_index=True).rename(columns=_COLUMNS)
    return rows.assign(
        config=config_from(rows, [*_JOB, "power_limit_w"]),
        energy_j=rows["power_w"] * rows["time_s"],
    )


DATASET = Dataset(
    "Training epochs by batch size and power limit on 4 NVIDIA GPUs, with power and energy",
    CREDIT,
    read,
    dict.fromkeys(_JOB, "static"),
)
