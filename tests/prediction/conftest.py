from pathlib import Path

import pandas as pd
import pytest

from evalkit._support.text import read_csv


@pytest.fixture
def predict(quick_cli, tmp_path):
    """Run the command on rows or a file. It gives the table that -o wrote, and what was said."""

    def run(rows, *arguments):
        if not isinstance(rows, str | Path):
            pd.DataFrame(rows).to_csv(tmp_path / "in.csv", index=False)
            rows = "in.csv"
        done = quick_cli("predict", rows, *arguments, "-o", "out.csv")
        assert done.returncode == 0, done.stderr
        table = read_csv(tmp_path / "out.csv", ["kernel", "config", "gpu", "assumed"])
        assert (table["low_s"] > 0).all()
        assert table["predicted_s"].between(table["low_s"], table["high_s"]).all()
        width = table["high_s"] / table["low_s"]
        return table.fillna({"assumed": ""}).assign(width=width), done

    return run
