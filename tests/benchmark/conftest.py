"""A small benchmark in the place of the shipped one, with stored scores of its own."""

import pytest
from helpers import small_table, write

from evalkit.benchmark import contestants, sheet
from evalkit.benchmark.fitting import Engine
from evalkit.benchmark.storing import store_scores

TASKS = """
    name: benchmark
    protocols:
      - name: fast/new-gpu
        split: leave-one-gpu-out
        data: {{source: '{folder}/fast.csv', gpus: gpus.csv}}
      - {{name: slow/new-kernel, split: leave-one-kernel-out, data: '{folder}/slow.csv'}}
    models: [constant, roofline, random-forest]
"""


def write_small_benchmark(folder):
    write(folder / "gpus.csv", "gpu,bandwidth_gb_s\nT4,300\n")
    table = small_table()
    table.to_csv(folder / "fast.csv", index=False)
    table.assign(time_s=table["time_s"] + 2e-5).to_csv(folder / "slow.csv", index=False)
    return write(folder / "benchmark.yaml", TASKS.format(folder=folder.as_posix()))


@pytest.fixture
def shipped(tmp_path_factory, monkeypatch):
    """The folder of the small benchmark's spec, data and stored scores."""
    folder = tmp_path_factory.mktemp("shipped")
    spec = write_small_benchmark(folder)
    monkeypatch.setattr(contestants, "shipped_specs", lambda: {"benchmark": spec})
    monkeypatch.setattr(sheet, "STORED", folder)
    store_scores([], Engine(jobs=1))
    return folder
