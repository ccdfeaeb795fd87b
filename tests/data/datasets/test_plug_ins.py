"""Datasets that another package adds by entry point."""

import sys

import pytest
from helpers import write

import evalkit

MODULE = """
    import pandas as pd
    from evalkit.data.datasets import Dataset

    def rows(**changes):
        table = {"kernel": "copy", "config": [1, 1, 2], "gpu": "Tesla T4", "time_s": [1, 3, 5]}
        return lambda files: pd.DataFrame(table | {"tile": [8, 8, 16]} | changes)

    good = Dataset("Invented copies", None, rows(), {"tile": "static"})
    raising = Dataset("", None, lambda files: 1 / 0)
    blank = Dataset("", None, rows(gpu=None))
    negative = Dataset("", None, rows(time_s=-1))
    other = "no dataset"
"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    write(tmp_path / "lab_data.py", MODULE)
    info = tmp_path / "lab_data-1.0.dist-info"
    info.mkdir()
    write(info / "METADATA", "Metadata-Version: 2.1\nName: lab-data\nVersion: 1.0\n")
    names = ("good", "raising", "blank", "negative", "other", "absent")
    entries = [f"lab-{name} = lab_data:{name}" for name in names]
    write(info / "entry_points.txt", "\n".join(["[evalkit.datasets]", *entries]))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("lab_data", None)


def test_its_rows_are_merged_named_and_given_specifications():
    table = evalkit.load_dataset("lab-good")
    shown = table[["config", "gpu", "time_s", "tile", "bandwidth_gb_s"]]
    assert shown.to_numpy().tolist() == [["1", "T4", 2, 8, 320], ["2", "T4", 5, 16, 320]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("raising", "cannot be read: ZeroDivisionError"),
        ("blank", "must give gpu on every row"),
        ("negative", "in seconds above zero"),
        ("other", "is not a dataset"),
        ("absent", "of the package lab-data, cannot be loaded"),
    ],
)
def test_a_broken_one_says_why(name, cause):
    with pytest.raises(evalkit.InputError, match=cause):
        evalkit.load_dataset(f"lab-{name}")
