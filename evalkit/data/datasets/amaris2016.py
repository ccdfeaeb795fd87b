"""Nine small CUDA kernels on nine Kepler and Maxwell GPUs, with nvprof's counters."""

from pathlib import Path

import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.datasets._gpuperfpredict import CREDIT, KERNELS, read_profile
from evalkit.data.table import config_from


def read(files: list[Path]) -> pd.DataFrame:
    """Read the profiles. The GTX 750's are not downloaded: they are copies of the GTX 680's."""
    parts = []
    for path in files:
        rows, raw = read_profile(path)
        rows["problem_size"] = raw["inputsize"]
        rows["shared_bytes_per_block"] = raw["staticsmem"] + raw["dynamicsmem"]
        parts.append(rows)
    table = pd.concat(parts, ignore_index=True)
    return table.assign(
        kernel=table["kernel"].map(KERNELS),
        config=config_from(table, ["problem_size", "threads_per_block"]),
        precision="fp32",
        counted_bytes=table["dram_read_bytes"] + table["dram_write_bytes"],
    )


DATASET = Dataset("9 CUDA kernels on 9 Kepler and Maxwell GPUs, with nvprof counters", CREDIT, read)
