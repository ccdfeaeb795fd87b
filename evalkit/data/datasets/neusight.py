"""Fifteen fp32 PyTorch operators on ten NVIDIA and AMD GPUs, from the NeuSight paper."""

from pathlib import Path

import numpy as np
import pandas as pd

from evalkit.data.datasets import SECONDS_PER_MS, SHAPE_ROLES, Dataset
from evalkit.data.table import Credit, config_from
from evalkit.operators.shapes import with_work

CREDIT = Credit(
    name="neusight",
    text="Measurements by Seonho Lee, Amar Phanishayee and Divya Mahajan (ASPLOS 2025)",
    licence="MIT",
    url="https://github.com/sitar-lab/NeuSight",
    bibtex="""@inproceedings{lee2025,
  author    = {Lee, Seonho and Phanishayee, Amar and Mahajan, Divya},
  title     = {Forecasting {GPU} Performance for Deep Learning Training and Inference},
  booktitle = {Architectural Support for Programming Languages and Operating Systems (ASPLOS)},
  year      = {2025}
}""",
)

GPUS = {
    "AMD Instinct MI100": "MI100",
    "AMD Instinct MI210": "MI210",
    "AMD Instinct MI250": "MI250",
    "NVIDIA A100 80GB PCIe": "A100 PCIe 80GB",
    "NVIDIA A100-PCIE-40GB": "A100 PCIe 40GB",
    "NVIDIA H100 80GB HBM3": "H100 SXM",
    "NVIDIA L4": "L4",
    "Tesla P100-PCIE-16GB": "P100 PCIe 16GB",
    "Tesla P4": "P4",
    "Tesla T4": "T4",
    "Tesla V100-PCIE-32GB": "V100 PCIe 32GB",
}

# The authors' letters. A product is (B, M, N) by (B, N, K), and any other operator is B by H.
LETTERS = ["b", "m", "n", "k", "h"]

_OPERATORS = {"bmm": "gemm", "linear": "gemm", "softmax": "softmax", "ln": "norm"}
_TWO_INPUTS = ("add", "mul", "div", "pow")  # with a trailing "u", the second operand is a scalar


def with_shapes(rows: pd.DataFrame) -> pd.DataFrame:
    """Add evalkit's operator, dimensions and work to rows of ``kernel`` and ``LETTERS``."""
    kernel = rows["kernel"]
    operator = kernel.map(_OPERATORS).fillna("elementwise")
    is_product = operator == "gemm"
    # A linear layer has one weight matrix, so its batch is only more rows.
    product_rows = rows["m"] * rows["b"].where(kernel == "linear", 1)
    tensors = pd.Series(np.where(kernel.isin(_TWO_INPUTS), 3.0, 2.0), index=rows.index)
    shapes = rows.assign(
        operator=operator,
        precision=np.where(is_product, "fp32_matrix", "fp32"),
        batch_size=rows["b"].where(kernel == "bmm"),
        m=product_rows.where(is_product, rows["b"]),
        n=rows["k"],
        k=rows["n"].where(is_product, rows["h"]),  # evalkit's k is the reduction
        tensors=tensors.where(operator == "elementwise"),
    )
    return with_work(shapes)


def read(files: list[Path]) -> pd.DataFrame:
    raw = pd.concat([pd.read_csv(path) for path in files], ignore_index=True)
    shape = raw[[letter.upper() for letter in LETTERS]].set_axis(LETTERS, axis=1).astype(float)
    rows = shape.assign(
        kernel=raw["OPName"],
        config=config_from(shape, LETTERS),
        gpu=raw["Device"].map(GPUS),
        time_s=raw["Latency"] * SECONDS_PER_MS,
        tool="pytorch-eager",
        blocks=raw["Grid x"] * raw["Grid y"] * raw["Grid z"],
        threads_per_block=raw["Block x"] * raw["Block y"] * raw["Block z"],
    )
    return with_shapes(rows)


DATASET = Dataset(
    "15 fp32 PyTorch operators on 10 NVIDIA and AMD GPUs",
    CREDIT,
    read,
    {
        **SHAPE_ROLES,
        **dict.fromkeys(LETTERS, "static"),
        # The library picks a launch for each GPU, so it is known only by running there.
        "blocks": "counter",
        "threads_per_block": "counter",
    },
)
