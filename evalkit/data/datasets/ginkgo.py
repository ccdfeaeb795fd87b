"""Sparse matrix-vector products of the Ginkgo library, on five NVIDIA and three AMD GPUs."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit.data.datasets import SECONDS_PER_NS, Dataset
from evalkit.data.table import Credit

CREDIT = Credit(
    name="ginkgo",
    text="Measurements by the Ginkgo project, converted to evalkit's columns",
    licence="CC BY 4.0",
    url="https://github.com/ginkgo-project/ginkgo-data",
    bibtex="""@misc{ginkgodata,
  author       = {{The Ginkgo project}},
  title        = {{Ginkgo} performance data},
  howpublished = {https://github.com/ginkgo-project/ginkgo-data}
}""",
)

# For each folder: its GPU, and the seconds in one unit of its `time`.
_GPUS = {
    "K20Xm": ("Tesla K20X", SECONDS_PER_NS),
    "K40m": ("Tesla K40", SECONDS_PER_NS),
    "MI100": ("MI100", 1.0),
    "MI250X-spmv": ("MI250X", 1.0),
    "P100": ("P100 PCIe 16GB", SECONDS_PER_NS),
    "RadeonVII": ("Radeon VII", SECONDS_PER_NS),
    "V100_SXM2": ("V100 SXM 16GB", 1.0),
    "titanV": ("Titan V", SECONDS_PER_NS),
}
_FORMATS = ("csr", "coo", "ell", "sellp", "hybrid")
_FEATURES = ("rows", "cols", "nonzeros", "row_length_max", "row_length_variance")
_VALUE_BYTES = 8
_INDEX_BYTES = 4


def read(files: list[Path]) -> pd.DataFrame:
    table = pd.DataFrame([row for path in sorted(files) for row in _products(path)])
    # The GPUs' files differ in the last digits of a variance. One matrix gets one value.
    variance = table.groupby("config")["row_length_variance"].transform("first")
    nonzeros = table["nonzeros"]
    # This is the least traffic: it leaves out ELL's padding, and reads the input vector once.
    row_indices = np.where(table["kernel"] == "coo", nonzeros, table["rows"])
    values = nonzeros + table["rows"] + table["cols"]
    return table.assign(
        row_length_variance=variance,
        precision="fp64",
        flops=2.0 * nonzeros,
        bytes=_VALUE_BYTES * values + _INDEX_BYTES * (nonzeros + row_indices),
    )


def _products(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a row for each format in ``<gpu>/<backend>/SuiteSparse/<group>/<matrix>.json``."""
    gpu, seconds_per_unit = _GPUS[path.parents[3].name]
    (result,) = json.loads(path.read_bytes())
    matrix = result["problem"]
    for name, timing in result["spmv"].items():
        if name.lower() in _FORMATS:
            yield {
                "kernel": name.lower(),
                "config": f"{path.parent.name}/{path.stem}",
                "gpu": gpu,
                "time_s": timing["time"] * seconds_per_unit,
                "rows": matrix["rows"],
                "cols": matrix["cols"],
                "nonzeros": matrix["nonzeros"],
                "row_length_max": matrix["row_distribution"]["max"],
                "row_length_variance": matrix["row_distribution"]["variance"],
            }


DATASET = Dataset(
    "Sparse matrix-vector products: 60 matrices in 5 formats, on 5 NVIDIA and 3 AMD GPUs",
    CREDIT,
    read,
    dict.fromkeys(_FEATURES, "static"),
    sealed=True,
)
