"""The table that Amaris et al. trained on, as it is, for reproducing their results."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.datasets._gpuperfpredict import CREDIT, GPUS, KERNELS
from evalkit.data.table import config_from

# The authors divide requests by transactions per request. evalkit has no such columns of its own.
_MEMORY = {
    "totalLoadGM": "total_load_gm",
    "totalStoreGM": "total_store_gm",
    "totalLoadSM": "total_load_sm",
    "totalStoreSM": "total_store_sm",
}
_FEATURES = _MEMORY | {
    "num_of_cores": "cores",
    "max_clock_rate": "clock_mhz",
    "bandwith": "bandwidth_gb_s",
    "Input.Size": "problem_size",
    "Floating.Point.Operations.Single.Precision.": "flops_fp32",
    "blockSize": "threads_per_block",
    "GridSize": "blocks",
    "totalThreads": "threads",
    "Achieved.Occupancy": "achieved_occupancy",
}


def read(files: list[Path]) -> pd.DataFrame:
    raw = pd.read_csv(files[0])
    features = raw[list(_FEATURES)].rename(columns=_FEATURES).astype(float)
    kernel = raw["AppName"].map(KERNELS)
    features.loc[kernel == "dotP", ["total_load_sm", "total_store_sm"]] = np.nan
    features.loc[kernel == "MSA", "flops_fp32"] = np.nan
    table = features.assign(
        kernel=kernel, gpu=raw["gpu_name"].map(GPUS), time_s=raw["Duration"], precision="fp32"
    )
    config = config_from(table, ["problem_size", "threads_per_block"])
    repeat = table.groupby([kernel, table["gpu"], config]).cumcount()
    table["config"] = config.where(repeat == 0, config + " repeat=" + repeat.astype("str"))
    # As in the paper, drop a row that lacks a feature which other rows of its kernel have.
    expected = features.notna().groupby(kernel).transform("any")
    return table[(features.notna() == expected).all(axis=1)]


DATASET = Dataset(
    "The authors' own training table, with its own specifications and repeats",
    CREDIT,
    read,
    dict.fromkeys(_MEMORY.values(), "counter"),
    source="amaris2016",
)
