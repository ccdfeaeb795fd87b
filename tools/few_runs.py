"""What timed runs on a new GPU are worth to the hybrid, on the benchmark's datasets.

    python tools/few_runs.py

It runs each task of the track `few-runs` with several budgets and ways of picking. It prints the
geometric mean of the log error over the development datasets, and over the sealed ones.
"""

import os
import tempfile
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

import evalkit
from evalkit.benchmark.contestants import shipped_benchmark, shipped_path
from evalkit.cli._console import reporting
from evalkit.data.datasets import get_dataset

BUDGETS = [(0, "informative"), *((n, pick) for n in (8, 32) for pick in ("informative", "random"))]


def protocols() -> list[dict[str, object]]:
    """Vary the budget and the way of picking of each task."""
    tasks = [task for task in shipped_benchmark()[0].protocols if task.budget is not None]
    return [
        task.model_dump(include={"split", "data", "folds"}, exclude_unset=True)
        | {"name": f"{task.name}/{budget}/{pick}", "budget": budget, "pick": pick}
        for task in tasks
        for budget, pick in BUDGETS
    ]


def main() -> None:
    os.chdir(shipped_path().parent)  # a task names its table of GPUs relative to the spec
    spec = {"name": "few-runs", "protocols": protocols(), "models": ["hybrid"]}
    with tempfile.TemporaryDirectory() as folder, reporting():
        run = evalkit.run(spec, out=Path(folder, "run"), tracking=False, report=False)
        summary = run.summary
    table = summary["protocol"].str.split("/", expand=True)
    table.columns = pd.Index(["dataset", "track", "budget", "pick"])
    table = table.astype({"budget": int}).join(summary[["log_error", "interval_coverage"]])
    table["sealed"] = [get_dataset(name).sealed for name in table["dataset"]]
    print(table.pivot(index="dataset", columns=["budget", "pick"], values="log_error").round(1))
    means = table.groupby(["sealed", "budget", "pick"])
    print(means.agg({"log_error": gmean, "interval_coverage": "mean"}).round(3))


if __name__ == "__main__":
    main()
