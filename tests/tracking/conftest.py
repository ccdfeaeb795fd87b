"""A project that has been run and logged. The store, the server and the browser are real."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from helpers import small_table, write

import evalkit

PATCHY = Path(__file__).with_name("patchy.py")
SPEC = f"""
data: timings.csv
protocols: [leave-one-gpu-out, leave-one-kernel-out]
models:
  - roofline
  - bsp
  - {{model: constant, name: "<b>flat</b> [x=1]"}}
  - {{model: "{PATCHY.as_posix()}:Patchy", name: patchy}}
report: {{figures: leaderboard}}
"""


@pytest.fixture(scope="session")
def logged(tmp_path_factory):
    """The project's folder. Its ``runs`` were moved there after they were written."""
    first = tmp_path_factory.mktemp("before")
    small_table().to_csv(first / "timings.csv", index=False)
    write(first / "test.yaml", SPEC)
    with chdir(first):
        assert not evalkit.run("test.yaml", jobs=1).failed
    moved = shutil.copytree(first / "runs", tmp_path_factory.mktemp("after") / "runs")
    shutil.rmtree(first, ignore_errors=True)  # Windows keeps the database, which is still open
    return moved.parent
