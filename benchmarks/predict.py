"""`evalkit predict` on 1,000 invented shapes or measurements, a config.json and a CPU's trace.

Each is timed from the start of the process, with an empty cache, beside `import pandas`.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _measure import EVALKIT, measure, print_header, print_row

ROWS = 1000
REPEATS = 5
ROOT = Path(__file__).resolve().parent.parent


def invented_shapes() -> pd.DataFrame:
    """Half are matrix products and half attention."""
    random = np.random.default_rng(0)
    half = ROWS // 2
    products = {name: 64 * random.integers(1, 256, half) for name in ("m", "n", "k")}
    attention = {
        "batch_size": random.integers(1, 32, half),
        "seq_len": 128 * random.integers(1, 64, half),
        "num_heads": 32,
        "head_dim": 128,
    }
    parts = [
        pd.DataFrame({"operator": "gemm", **products}),
        pd.DataFrame({"operator": "attention", **attention}),
    ]
    return pd.concat(parts).assign(precision="bf16")


def invented_measurements() -> pd.DataFrame:
    """Every workload is a kernel of its own, which is the most to fit."""
    random = np.random.default_rng(0)
    moved = 10 ** random.uniform(4, 9, ROWS)
    flops = moved * 10 ** random.uniform(-1, 2, ROWS)
    time = 4e-6 + np.maximum(flops / 8e12, moved / 320e9) * random.uniform(1.2, 5, ROWS)
    kernels = [f"kernel_{at}" for at in range(ROWS)]
    return pd.DataFrame(
        {"kernel": kernels, "gpu": "T4", "time_s": time, "flops": flops, "bytes": moved}
    )


def median_seconds(command: list[str], folder: Path) -> float:
    return statistics.median(measure(command, folder).seconds for _ in range(REPEATS))


def main() -> None:
    print_header()
    cases = [
        (f"{ROWS:,} shapes", "shapes.csv", "3 s or less"),
        (f"{ROWS:,} measurements", "measurements.csv", "5 s or less"),
        ("a config.json", ROOT / "examples/config.json", "3 s or less"),
        ("a meta trace of a block", ROOT / "tests/cases/torch/block-meta.json.gz", "3 s or less"),
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        invented_shapes().to_csv(folder / "shapes.csv", index=False)
        invented_measurements().to_csv(folder / "measurements.csv", index=False)
        for what, data, target in cases:
            start_up = median_seconds([sys.executable, "-c", "import pandas"], folder)
            seconds = median_seconds([*EVALKIT, "predict", str(data), "--on", "B200"], folder)
            print_row(
                f"`predict`, {what}",
                f"start-up included; median of {REPEATS}",
                f"{seconds:.1f} s, {seconds / start_up:.1f} times `import pandas`",
                target,
            )


if __name__ == "__main__":
    main()
