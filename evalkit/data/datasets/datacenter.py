"""Twelve kernels of language-model inference on nine current GPUs, under TensorRT-LLM."""

from pathlib import Path

from evalkit.data.datasets import SHAPE_ROLES, Dataset
from evalkit.data.datasets._aiconfigurator import (
    CREDIT,
    DECODE_ATTENTION,
    gpu_of,
    read_tables,
    tables_of,
)

# These rows are left out: when they were measured, NVIDIA's collector cached keys but no values.
_NOT_REAL = ("A100 SXM 80GB", DECODE_ATTENTION)


def locate() -> list[Path]:
    tables = tables_of("trtllm", "datacenter")
    return [table for table in tables if (gpu_of(table), table.stem) != _NOT_REAL]


DATASET = Dataset(
    "12 inference kernels on 9 current NVIDIA GPUs, 1.86 million rows "
    "(needs the `datacenter` extra)",
    CREDIT,
    read_tables,
    SHAPE_ROLES,
    locate,
    read_sample=read_tables,
)
