"""Calibrating a device: measuring the cost of copies, launches, operations and accesses."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.events import listener
from evalkit.hardware.device_file import PUBLISHED_CACHE_BYTES, CalibratedDevice, Copy
from evalkit.hardware.source_counts import CLASSES, SOURCE_COUNTS
from evalkit.models.poppl_costs import fit_copies, fit_costs, seconds_by_class
from evalkit.opencl.cases import Case
from evalkit.opencl.kernels.microbenchmarks import cache_probe, microbenchmarks, usual_group
from evalkit.opencl.measure import (
    ROUNDS,
    Timing,
    check_writable,
    time_cases,
    warn_if_busy,
    warn_if_noisy,
)
from evalkit.opencl.session import DeviceInfo, KernelFailure, Session

SMALLEST_SIDE = 2048
_COPIES = tuple(4**power for power in range(5, 14))  # 1 KiB to 64 MiB
_SPANS = tuple(2**power for power in range(14, 29))  # 16 KiB to 256 MiB
_LARGEST_CPU_SPAN = 2**26  # enough for a CPU's cache, and larger spans are slow to time there
_FLOAT_BYTES = 4
_ARRAYS_AT_ONCE = 12  # the buffers of the largest microbenchmark, and their spares
_FASTEST_SPANS = 3  # the first so many are taken to fit in any cache
_LEAST_STEP = 1.1  # a smaller rise in time than this shows no cache

ExtraCases = Callable[[int], list[Case]]


@dataclass(frozen=True)
class Calibration:
    """The fitted device, the microbenchmarks' rows, and the timings of any extra cases."""

    device: CalibratedDevice
    microbenchmarks: pd.DataFrame
    others: list[Timing]


def calibrate(session: Session, extra_cases: ExtraCases = lambda side: []) -> Calibration:
    """Time the microbenchmarks, and fit a cost to each class of operation and access.

    ``extra_cases`` takes the side of the square arrays and returns more kernels to time. They run
    in the same rounds as the microbenchmarks, so that a drift in the machine's speed is not
    mistaken for a model's error.
    """
    hardware = session.device
    warn_if_busy(hardware)
    copy_in, copy_out = _copies(session)
    cache_bytes = _cache(session)
    side = _side(hardware, cache_bytes)
    cases = microbenchmarks(side, hardware.largest_group)
    [results] = time_cases(session, cases + extra_cases(side), cache_bytes, "Timing kernels")
    rows = _rows(results[: len(cases)], hardware, cache_bytes)

    counts = rows[list(SOURCE_COUNTS)].set_axis(list(CLASSES), axis=1)
    items = rows["threads"].to_numpy(float)
    group = rows["threads_per_block"].to_numpy(float)
    times = rows["time_s"].to_numpy(float)
    costs = fit_costs(counts, items, group, times, shapes=True)
    fitted = seconds_by_class(costs, counts, items, group).sum(axis=1)
    streaming = rows["kernel"].str.startswith("read_continuous")
    warn_if_noisy(rows["time_noise"].median())
    device = CalibratedDevice(
        name=hardware.name,
        kind=hardware.kind,
        origin=f"calibrated on {date.today()} with {hardware.driver}",
        vendor=hardware.vendor,
        compute_units=hardware.compute_units or None,
        clock_mhz=hardware.clock_mhz or None,
        reported_cache_bytes=hardware.cache_bytes or None,
        peak_fp32_flops=(rows["flops"] / times).max(),
        bandwidth_bytes_s=(rows["bytes"] / times)[streaming].median(),
        cache_bytes=cache_bytes,
        noise=rows["time_noise"].median(),
        fit_error=(fitted / times - 1).abs().median(),
        copy_in=copy_in,
        copy_out=copy_out,
        costs=costs,
    )
    return Calibration(device, rows, results[len(cases) :])


def check_device_file(path: Path) -> None:
    """Refuse, before calibrating, a path that cannot be written or holds another kind of file."""
    check_writable(path, ".json")
    if path.exists() and path.stat().st_size and not _is_device_file(path):
        raise InputError(f"{path}: exists, and is not a device file. Choose another with -o.")


def _is_device_file(path: Path) -> bool:
    try:
        return "costs" in json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def _side(hardware: DeviceInfo, cache_bytes: float) -> int:
    """Choose the side of the square arrays: twice the cache's size, if memory allows."""
    room = min(hardware.largest_buffer, hardware.memory_bytes // _ARRAYS_AT_ONCE)
    side = SMALLEST_SIDE
    while _FLOAT_BYTES * side**2 < 2 * cache_bytes and _FLOAT_BYTES * (2 * side) ** 2 <= room:
        side *= 2
    return side


def cache_size(spans: Sequence[int], times: Sequence[float]) -> int:
    """Estimate the cache's size in bytes from the times of scattered reads over growing spans.

    It is the last span before the reads become slow and stay slow. A read is slow if its time is
    above the geometric mean of the fastest and slowest times.
    """
    fastest = float(np.median(times[:_FASTEST_SPANS]))
    limit = math.sqrt(fastest * max(times))
    stays_slow = [all(later > limit for later in times[at:]) for at in range(len(times))]
    if not any(stays_slow) or limit <= _LEAST_STEP * fastest:
        return PUBLISHED_CACHE_BYTES
    return spans[max(stays_slow.index(True) - 1, 0)]


def _copies(session: Session) -> tuple[Copy, Copy]:
    """Measure the cost of copying to the device, and of copying back."""
    sizes = [size for size in _COPIES if size <= session.device.largest_buffer]
    rounds = []
    for turn in range(ROUNDS):
        listener().progress("Timing copies", turn, ROUNDS)
        try:
            rounds.append([session.ask("time_copies", size) for size in sizes])
        except KernelFailure as failure:
            name = session.device.name
            raise InputError(f"{name} cannot be calibrated: copying {failure}.") from None
    listener().progress("Timing copies", ROUNDS, ROUNDS)
    inward, outward = np.median(rounds, axis=0).T
    return fit_copies(np.array(sizes, float), inward), fit_copies(np.array(sizes, float), outward)


def _cache(session: Session) -> int:
    """Measure the cache's size in bytes. The size that drivers report is often of no use."""
    hardware = session.device
    largest = min(hardware.largest_buffer, hardware.memory_bytes // 4)
    if hardware.kind == "GPU":
        side = SMALLEST_SIDE * 2  # its cache can be large, and it takes many items to overflow it
    else:
        side = SMALLEST_SIDE // 2
        largest = min(largest, _LARGEST_CPU_SPAN)
    spans = [span for span in _SPANS if span <= largest]
    group = usual_group(side, hardware.largest_group)
    probes = [cache_probe(span // _FLOAT_BYTES, side, group) for span in spans]
    [results] = time_cases(session, probes, PUBLISHED_CACHE_BYTES, "Sizing the cache")
    return cache_size(spans, _rows(results, hardware, PUBLISHED_CACHE_BYTES)["time_s"].tolist())


def _rows(results: list[Timing], hardware: DeviceInfo, cache_bytes: float) -> pd.DataFrame:
    failed = next((timing for timing in results if timing.failure), None)
    if failed:
        raise InputError(
            f"{hardware.name} cannot be calibrated: the microbenchmark {failed.case.kernel} "
            f"{failed.failure}. Check the driver, or choose another device with --on."
        )
    return pd.DataFrame([timing.row(hardware, cache_bytes) for timing in results])
