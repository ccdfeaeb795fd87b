"""The leak guard with many counters, and planning with many folds, at two sizes each."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from _measure import print_header, print_row

from evalkit.data.checks.leakage import find_leaks
from evalkit.data.columns import KNOWN_ROLES
from evalkit.pipeline import prepare

GPUS = {"T4": 320e9, "L4": 300e9, "A100 SXM 80GB": 2039e9, "H100 SXM": 3352e9}  # bytes per second
COUNTERS = 500
KERNELS = 20_000


def invented(kernels: int, sizes: int) -> pd.DataFrame:
    """Each kernel at each size on every GPU, with a time that follows its bytes loosely."""
    random = np.random.default_rng(0)
    levels = [[f"k{number}" for number in range(kernels)], range(sizes), list(GPUS)]
    rows = pd.MultiIndex.from_product(levels, names=["kernel", "config", "gpu"]).to_frame(False)
    rows["config"] = rows["config"].astype(str)
    rows["bytes"] = np.repeat(10 ** random.uniform(6, 9, kernels * sizes), len(GPUS))
    slowdown = 2 * random.lognormal(0, 0.2, len(rows))
    return rows.assign(time_s=slowdown * rows["bytes"] / rows["gpu"].map(GPUS))


def guard_s(counters: int) -> float:
    """Honest counters, each a noisy multiple of the bytes, and one throughput to be found."""
    rows = invented(kernels=25, sizes=20)
    random = np.random.default_rng(1)
    own = {
        f"counter_{number}": rows["bytes"]
        * np.repeat(random.lognormal(0, 1, 25), len(rows) // 25)
        * random.lognormal(0, 0.03, len(rows))
        for number in range(counters - 1)
    }
    own["hidden"] = own["counter_7"] / rows["time_s"]
    rows = pd.concat([rows, pd.DataFrame(own)], axis=1)
    start = time.process_time()
    leaks = find_leaks(rows, KNOWN_ROLES | dict.fromkeys(own, "counter"))
    seconds = time.process_time() - start
    assert [leak.column for leak in leaks] == ["hidden"], leaks
    return seconds


def planning(kernels: int) -> tuple[float, float]:
    """The seconds, and the whole process's peak megabytes, to plan a fold for each kernel."""
    spec = {"data": invented(kernels, 1), "protocols": "leave-one-kernel-out", "models": "constant"}
    start = time.process_time()
    plan = prepare(spec)
    seconds = time.process_time() - start
    assert len(plan.fits) == kernels
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def main() -> None:
    print_header()
    small_s = guard_s(COUNTERS // 10)
    large_s = guard_s(COUNTERS)
    print_row(
        f"the leak guard on 2,000 rows, {COUNTERS // 10} counters and {COUNTERS}",
        f"{small_s:.2f} s; {large_s:.2f} s",
        f"{large_s / small_s:.1f} times the time",
        "under 10 s",
    )
    # A new process for each, as a peak of memory never falls.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (small_s, small_mb), (large_s, large_mb) = pool.map(planning, [KERNELS // 10, KERNELS])
    print_row(
        f"planning {KERNELS // 10:,} folds and {KERNELS:,}, of 4 rows each",
        f"{small_mb:.0f} MB in {small_s:.1f} s; {large_mb:.0f} MB in {large_s:.1f} s",
        f"{large_mb / small_mb:.1f} times the memory",
        "under 500 MB",
    )


if __name__ == "__main__":
    main()
