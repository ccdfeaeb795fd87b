"""How well ``evalkit predict`` gives a trace's kernel total. Errors are in percent.

    python tools/trace_pairs.py FOLDER

FOLDER has traces named PROGRAM-GPU.json or .json.gz. Each is predicted on the GPU of every other
trace of its program, and compared with that trace. Each of those is also predicted on its own GPU,
from its kernels' shapes alone, and from its operators with the GPU's events taken out.
"""

import json
import sys
import tempfile
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import pandas as pd

import evalkit
from evalkit.data.readers.files import open_bytes
from evalkit.operators.shapes import DIMENSIONS
from evalkit.prediction.forecast import forecast
from evalkit.prediction.workloads import make_request

HOST_CATEGORIES = ("cpu_op", "user_annotation")


def pairs_in(folder: Path) -> list[tuple[Path, ...]]:
    programs = defaultdict(list)
    for trace in sorted(folder.glob("*-*.json*")):
        programs[trace.name.rpartition("-")[0]].append(trace)
    return [pair for traces in programs.values() for pair in permutations(traces, 2)]


def compared(source: Path, target: Path) -> dict[str, object]:
    """Move one trace to the other's GPU. "No change" takes the source's total as the prediction."""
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


def without_times(trace: Path) -> dict[str, object]:
    """Predict a trace on its own GPU, with none of its times."""
    measured = evalkit.load_dataset(str(trace)).dropna(subset="operator")
    (gpu,) = measured["gpu"].unique()
    columns = ["kernel", "config", "operator", "precision", "launches", *DIMENSIONS]
    from_shapes = evalkit.predict(measured.filter(columns), on=gpu)["total_s"].sum()

    with open_bytes(trace) as file:
        events = json.load(file)["traceEvents"]
    on_host = [event for event in events if event.get("cat") in HOST_CATEGORIES]
    # A trace may start with kernels of the step before, whose operators it does not have.
    operators = {event["args"]["External id"] for event in on_host}
    kernels = [event for event in events if event.get("cat") == "kernel"]
    launched = [event for event in kernels if event["args"].get("External id") in operators]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        path.write_bytes(json.dumps({"traceEvents": on_host}).encode())
        from_operators = evalkit.predict(path, on=gpu)
    launched_s = 1e-6 * sum(event["dur"] for event in launched)
    return {
        "trace": trace.name,
        "from_shapes": 100 * (from_shapes / measured["total_time_s"].sum() - 1),
        "from_operators": 100 * (from_operators["total_s"].sum() / launched_s - 1),
        "launches": 100 * (from_operators["launches"].sum() / len(launched) - 1),
    }


def main() -> None:
    pairs = pairs_in(Path(sys.argv[1])) if len(sys.argv) == 2 else []
    if not pairs:
        sys.exit(__doc__)
    table = pd.DataFrame([compared(*pair) for pair in pairs])
    print(table.round(1).to_string(index=False))
    means = table[["error", "no_change"]].abs().mean()
    print(f"Mean error {means['error']:.1f}%, against {means['no_change']:.1f}% for no change.")

    table = pd.DataFrame([without_times(trace) for trace in dict(pairs)]).set_index("trace")
    table.loc["mean error"] = table.abs().mean()
    print(f"\n{table.round(1).to_string()}")


if __name__ == "__main__":
    main()
