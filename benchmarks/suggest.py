"""`evalkit suggest`: 32 runs from 10,000 invented workloads, start-up included.

With three measured GPUs it also works out the error to expect.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import EVALKIT, measure, print_header, print_row

WORKLOADS = 10_000
KERNELS = 100
RUNS = 32
# The bytes and the FLOPs that each GPU gets through in a second.
RATES = {"T4": (320e9, 8e12), "L4": (300e9, 30e12), "A100 SXM 80GB": (2e12, 19e12)}


def invented_measurements(gpus: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    kernel = random.integers(KERNELS, size=WORKLOADS)
    moved = (10 ** random.uniform(4, 9, WORKLOADS)).round()
    flops = (moved * 10 ** random.uniform(-1, 2, KERNELS)[kernel]).round()
    rows = pd.DataFrame(
        {
            "kernel": [f"kernel_{number}" for number in kernel],
            "config": [f"case {number}" for number in range(WORKLOADS)],
            "launches": random.integers(1, 100, WORKLOADS),
            "flops": flops,
            "bytes": moved,
        }
    )
    parts = []
    for gpu, (bandwidth, peak) in list(RATES.items())[:gpus]:
        slowdown = random.uniform(1.5, 4, KERNELS)[kernel] * random.lognormal(0, 0.05, WORKLOADS)
        time_s = 4e-6 + np.maximum(flops / peak, moved / bandwidth) * slowdown
        parts.append(rows.assign(gpu=gpu, time_s=time_s))
    return pd.concat(parts)


def main() -> None:
    print_header()
    command = [*EVALKIT, "suggest", "rows.csv", "--on", "B200", "--runs", str(RUNS)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for gpus, measured in ((1, "one GPU"), (3, "three GPUs")):
            invented_measurements(gpus).to_csv(folder / "rows.csv", index=False)
            cost = measure(command, folder, memory=True)
            print_row(
                f"`suggest`, {RUNS} of {WORKLOADS:,} workloads",
                f"measured on {measured}; start-up included",
                f"{cost}, {cost.peak_gb:.2f} GB",
                "10 s or less, under 1 GB",
            )


if __name__ == "__main__":
    main()
