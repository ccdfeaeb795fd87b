"""One fp32 kernel at rising arithmetic intensity, with each GPU's power and clock under load."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.datasets.gpu_benches import CREDIT
from evalkit.data.table import config_from
from evalkit.hardware.precisions import GIGA

# `h200.txt` peaks at the bandwidth of a GH200, and may be one.
_GPUS = {
    "alex_a100_40": "A100 SXM 40GB",
    "alex_a40": "A40",
    "genoa_l40": "L40",
    "h200": "H200 SXM",
    "mi300x": "MI300X",
}
_RESULT = re.compile(r"(\d+) its +[\d.]+ Fl/B +(\d+) GB/s +(\d+) GF/s +(\d+) Mhz +(\d+) W")
_FIELDS = ["its", "gb_per_s", "gflops", "loaded_clock_mhz", "power_w"]
_ELEMENTS = 1e9  # the files hold rates, so any size will do
_BYTES_PER_ELEMENT = 8


def read(files: list[Path]) -> pd.DataFrame:
    """Read a row for each GPU and loop count, ``its``: the median over a node's cards."""
    cards = pd.concat(_results(path) for path in files)
    rows = cards.groupby(["gpu", "its"], as_index=False).median()
    flops = _ELEMENTS * (2 + 2 * rows["its"])
    traffic = _ELEMENTS * _BYTES_PER_ELEMENT
    # Both rates are rounded to whole numbers, so the larger gives the more exact time.
    gb_per_s = rows.pop("gb_per_s")
    gflops = rows.pop("gflops")
    time_s = (flops / gflops).where(gflops > gb_per_s, traffic / gb_per_s) / GIGA
    return rows.assign(
        kernel="roofline",
        config=config_from(rows, ["its"]),
        precision="fp32",
        flops=flops,
        bytes=traffic,
        time_s=time_s,
        energy_j=rows["power_w"] * time_s,
    )


def _results(path: Path) -> pd.DataFrame:
    """Read a file's lines of results, skipping the build output around them."""
    lines = _RESULT.findall(path.read_text("utf-8"))
    return pd.DataFrame(lines, columns=_FIELDS).astype(float).assign(gpu=_GPUS[path.stem])


DATASET = Dataset(
    "One kernel at rising arithmetic intensity on 5 GPUs, with power and energy",
    replace(CREDIT, name="gpu-benches-power"),
    read,
    {"its": "static"},
    sealed=True,
    source="gpu-benches",
)
