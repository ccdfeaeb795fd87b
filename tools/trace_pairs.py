"""How well ``evalkit predict`` moves a trace's kernel total to another GPU.

    python tools/trace_pairs.py FOLDER

FOLDER has traces named PROGRAM-GPU.json or .json.gz. Each is predicted on the GPU of every other
trace of its program, and compared with that trace.
"""

import sys
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import pandas as pd

import evalkit
from evalkit.prediction.forecast import forecast
from evalkit.prediction.workloads import make_request


def pairs_in(folder: Path) -> list[tuple[Path, ...]]:
    programs = defaultdict(list)
    for trace in sorted(folder.glob("*-*.json*")):
        programs[trace.name.rpartition("-")[0]].append(trace)
    return [pair for traces in programs.values() for pair in permutations(traces, 2)]


def compared(source: Path, target: Path) -> dict[str, object]:
    """The errors are in percent. "No change" takes the source's total as the prediction."""
    measured = evalkit.load_dataset(str(target))
    (gpu,) = measured["gpu"].unique()
    total_s = measured["total_time_s"].sum()
    (moved,) = forecast(make_request([str(source)]), [gpu]).totals.itertuples()
    return {
        "trace": source.name,
        "on": gpu,
        "error": 100 * (moved.predicted_s / total_s - 1),
        "no_change": 100 * (moved.source_s / total_s - 1),
        "in_interval": moved.low_s <= total_s <= moved.high_s,
    }


def main() -> None:
    pairs = pairs_in(Path(sys.argv[1])) if len(sys.argv) == 2 else []
    if not pairs:
        sys.exit(__doc__)
    table = pd.DataFrame([compared(*pair) for pair in pairs])
    print(table.round(1).to_string(index=False))
    means = table[["error", "no_change"]].abs().mean()
    print(f"Mean error {means['error']:.1f}%, against {means['no_change']:.1f}% for no change.")


if __name__ == "__main__":
    main()
