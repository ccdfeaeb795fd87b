"""Copies to and from nine GPUs, from nvprof's traces of a vector sum."""

import csv
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from evalkit.data.datasets import Dataset
from evalkit.data.datasets._gpuperfpredict import CREDIT, GPUS
from evalkit.data.table import config_from

_DIRECTIONS = {"[CUDA memcpy HtoD]": "copy in", "[CUDA memcpy DtoH]": "copy out"}
_FLOAT_BYTES = 4


def read(files: list[Path]) -> pd.DataFrame:
    table = pd.DataFrame([copy for path in files for copy in _copies(path)])
    return table.assign(config=config_from(table, ["bytes"]))


def _copies(trace: Path) -> Iterator[dict[str, str | float]]:
    """Yield the memory copies in ``<gpu>/block_16/vectorAdd-traces.csv``.

    The size comes from the vector's length, since the printed one's unit differs by machine.
    """
    for line in csv.reader(trace.read_text("utf-8").splitlines()):
        if line and line[-1] in _DIRECTIONS:
            length, _start, duration_s, *_, name = line
            yield {
                "kernel": _DIRECTIONS[name],
                "gpu": GPUS[trace.parents[1].name],
                "bytes": _FLOAT_BYTES * float(length),
                "time_s": float(duration_s),
            }


DATASET = Dataset(
    "Copies to and from 9 Kepler and Maxwell GPUs, of 0.5 MiB to 1 GiB",
    CREDIT,
    read,
    source="amaris2016",
)
