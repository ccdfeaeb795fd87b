"""A small benchmark in the place of the shipped one, with stored scores of its own."""

import pytest
from helpers import small_table, write

from evalkit.benchmark import contestants, fold_scores
from evalkit.benchmark.stored_scores import store_scores

TASKS = """
    name: benchmark
    protocols:
      - name: fast/new-gpu
        split: leave-one-gpu-out
        data: {{source: '{folder}/fast.csv', gpus: gpus.csv}}
      - {{name: slow/new-kernel, split: leave-one-kernel-out, data: '{folder}/slow.csv'}}
      - name: fast/few-runs
        split: leave-one-gpu-out
        budget: 2
        folds: [T4]
        data: {{source: '{folder}/fast.csv', gpus: gpus.csv}}
        models: [rule-of-thumb, {{name: scaled, model: roofline, fit_scale: true}}]
    models: [rule-of-thumb, constant, roofline]
"""


def use_benchmark_in(folder, monkeypatch):
    spec = folder / "benchmark.yaml"
    monkeypatch.setattr(contestants, "shipped_specs", lambda: {"benchmark": spec})
    monkeypatch.setattr(fold_scores, "STORED", folder)


@pytest.fixture(scope="session")
def small_benchmark(tmp_path_factory):
    """Its folder, and the content of each file there."""
    folder = tmp_path_factory.mktemp("shipped")
    table = small_table()
    table.to_csv(folder / "fast.csv", index=False)
    table.assign(time_s=table["time_s"] + 2e-5).to_csv(folder / "slow.csv", index=False)
    write(folder / "gpus.csv", "gpu,bandwidth_gb_s\nT4,300\n")
    write(folder / "benchmark.yaml", TASKS.format(folder=folder.as_posix()))
    with pytest.MonkeyPatch.context() as patch:
        use_benchmark_in(folder, patch)
        store_scores(jobs=1)
    return folder, {path: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def shipped(small_benchmark, monkeypatch):
    """The folder of the small benchmark's spec, data and stored scores, which a test may change."""
    folder, files = small_benchmark
    for path, content in files.items():
        path.write_bytes(content)
    use_benchmark_in(folder, monkeypatch)
    return folder
