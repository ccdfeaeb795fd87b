"""Six irregular Rodinia kernels on nine GPUs, profiled by Marcos Amaris."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.datasets._gpuperfpredict import CREDIT, read_profile
from evalkit.data.table import config_from

_KERNELS = {
    "bpnn_adjust_weights_cuda": "backprop_adjust_weights",
    "bpnn_layerforward_CUDA": "backprop_layerforward",
    "calculate_temp": "hotspot",
    "kernel": "heartwall",
    "lud_diagonal": "lud_diagonal",
    "lud_perimeter": "lud_perimeter",
}
_SMALLEST_SHARED_BYTES = 64  # the smallest real figure is 1,024, so a smaller one is in KiB
_BYTES_PER_KIB = 1024
# A kernel of mixed precision is labelled by the part that takes longer. On the Tesla K20 and K40,
# an fp64 operation takes 3 times as long as an fp32 one.
_FP64_COST = 3


def read(files: list[Path]) -> pd.DataFrame:
    table = pd.concat([_launches(path) for path in files], ignore_index=True)
    totals = table.groupby("kernel")[["flops_fp32", "flops_fp64"]].transform("sum")
    mostly_fp64 = totals["flops_fp64"] * _FP64_COST > totals["flops_fp32"]
    return table.assign(
        kernel=table["kernel"].map(_KERNELS),
        config=config_from(table, ["blocks", "threads_per_block", "phase"]),
        precision=np.where(mostly_fp64, "fp64", "fp32"),
        # The size is the launch's threads, since LUD launches many grid sizes for one matrix.
        problem_size=table["blocks"] * table["threads_per_block"],
        # DRAM writes were not counted, and deriving them from a throughput would leak the time.
        counted_bytes=table["dram_read_bytes"],
        launches=1,
    ).drop(columns="phase")


def _launches(path: Path) -> pd.DataFrame:
    rows, raw = read_profile(path)
    shared = raw["staticsmem"]
    is_in_bytes = shared >= _SMALLEST_SHARED_BYTES
    rows["shared_bytes_per_block"] = shared.where(is_in_bytes, shared * _BYTES_PER_KIB)
    # Heartwall has one launch shape and three amounts of work. Its count of loads tells them apart.
    loads = rows.groupby(["blocks", "threads_per_block"])["global_load_requests"]
    rows["phase"] = loads.rank(method="dense").where(loads.transform("nunique") > 1)
    return rows


DATASET = Dataset(
    "6 irregular Rodinia kernels on 9 GPUs from Kepler to Pascal, with nvprof counters",
    replace(
        CREDIT,
        name="rodinia",
        text="Rodinia kernels profiled by Marcos Amaris, converted to evalkit's columns",
    ),
    read,
    source="amaris2016",
)
