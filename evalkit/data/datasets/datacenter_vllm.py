"""The GEMMs and attention of ``datacenter`` under another library, vLLM, and on an Intel GPU."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from evalkit.data.datasets import SHAPE_ROLES, Dataset
from evalkit.data.datasets._aiconfigurator import (
    CREDIT,
    DECODE_ATTENTION,
    gpu_of,
    read_tables,
    tables_of,
    version_of,
)
from evalkit.operators.shapes import with_work

_ON_EVERY_GPU = ("gemm_perf", "context_attention_perf", DECODE_ATTENTION)
# NVIDIA's collector/vllm/collect_gemm.py runs this one type without a CUDA graph, so its times are
# the host's: small products take 61 to 378 us, where plain fp8 takes 5 to 6.
_TIMED_ON_HOST = "gemm_fp8_block"


def locate() -> list[Path]:
    """List each GPU's tables from the newest version of vLLM that it was measured under."""
    tables = [t for t in tables_of("vllm", "datacenter-vllm") if t.stem in _ON_EVERY_GPU]
    newest = _newest_versions(tables)
    return [table for table in tables if version_of(table) == newest[gpu_of(table)]]


def read(files: list[Path]) -> pd.DataFrame:
    rows = read_tables(files).drop(columns=["flops", "bytes"])
    rows = rows[rows["kernel"] != _TIMED_ON_HOST]
    # With `datacenter`'s two passes over the input, some fp8 products would beat the roofline. So
    # one is counted, and none on the B60, which computes them in bf16.
    passes = rows["quantize_passes"].clip(upper=1).mask(rows["gpu"] == "Arc Pro B60")
    versions = rows["gpu"].map(_newest_versions(files))
    return with_work(rows.assign(quantize_passes=passes, library_version=versions))


def _newest_versions(tables: list[Path]) -> dict[str, str]:
    oldest_first = sorted(tables, key=lambda table: list(map(int, version_of(table).split("."))))
    return {gpu_of(table): version_of(table) for table in oldest_first}


DATASET = Dataset(
    "GEMM and attention under vLLM, on 9 NVIDIA GPUs and Intel's B60 "
    "(needs the `datacenter` extra)",
    replace(CREDIT, name="datacenter-vllm"),
    read,
    SHAPE_ROLES | {"library_version": "static"},
    locate,
    source="datacenter",
)
