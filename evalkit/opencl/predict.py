"""Predicting a kernel's time from its counts and a device's costs, without running it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.hardware.device_file import PUBLISHED_CACHE_BYTES, CalibratedDevice, Copy, read_device
from evalkit.hardware.source_counts import CLASSES, SOURCE_COUNTS
from evalkit.models.poppl_costs import copy_seconds, seconds_by_class
from evalkit.opencl.analysis import Analysis
from evalkit.opencl.launch import KernelLaunch

_SHIPPED = Path(__file__).with_name("devices")


@dataclass(frozen=True)
class Prediction:
    """The predicted seconds of one launch and of its copies.

    ``kernel`` has the launch's seconds by class of operation. ``uncharged`` lists the classes that
    the kernel uses and the device file has no cost for.
    """

    copy_in_s: float
    kernel: dict[str, float]
    copy_out_s: float
    bytes_in: int
    bytes_out: int
    uncharged: list[str]

    @property
    def kernel_s(self) -> float:
        return sum(self.kernel.values())

    @property
    def total_s(self) -> float:
        return self.copy_in_s + self.kernel_s + self.copy_out_s


def find_device(name: str) -> CalibratedDevice:
    """Read a device file, given its path or the name of one that ships with evalkit."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob("*.json"))}
    if Path(name).exists():
        return read_device(Path(name))
    if name.lower() not in shipped:
        raise InputError(
            f"--device {name}: no such file. "
            f"Make one with `evalkit opencl calibrate`, or use {listing(shipped)}."
        )
    return read_device(shipped[name.lower()])


def cache_size_of(device: CalibratedDevice | None) -> float:
    return device.cache_bytes if device else PUBLISHED_CACHE_BYTES


def predict_table(device: CalibratedDevice, rows: pd.DataFrame) -> pd.Series:
    """Predict the seconds of each row of a measurements table. A row with no counts gets NaN."""
    counts = rows[list(SOURCE_COUNTS)].set_axis(list(CLASSES), axis=1).astype(float)
    items = rows["threads"].to_numpy(float)
    group = rows["threads_per_block"].to_numpy(float)
    seconds = seconds_by_class(device.costs, counts, items, group).sum(axis=1)
    return seconds.where(counts.notna().all(axis=1))


def predict(device: CalibratedDevice, analysis: Analysis, launch: KernelLaunch) -> Prediction:
    """Predict one launch, with a copy in of each buffer read and a copy out of each written."""
    items = np.array([launch.items], float)
    group = np.array([launch.group_items], float)
    seconds = seconds_by_class(device.costs, pd.DataFrame([analysis.counts]), items, group).iloc[0]
    absent = [name for name, count in analysis.counts.items() if not count]
    buffers = [buffer for buffer in analysis.buffers.values() if not buffer.local]
    inward = [buffer.bytes for buffer in buffers if buffer.read]
    outward = [buffer.bytes for buffer in buffers if buffer.written]
    return Prediction(
        copy_in_s=_copying(device.copy_in, inward),
        kernel=seconds.dropna().drop(absent, errors="ignore").to_dict(),
        copy_out_s=_copying(device.copy_out, outward),
        bytes_in=sum(inward),
        bytes_out=sum(outward),
        uncharged=seconds.index[seconds.isna()].tolist(),
    )


def _copying(copy: Copy, sizes: list[int]) -> float:
    return float(np.sum(copy_seconds(copy, np.array(sizes, float))))
