"""Find and read the timing tables in NVIDIA's aiconfigurator package."""

from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from evalkit._support.errors import InputError
from evalkit._support.frames import column, mapped
from evalkit.data.datasets import SECONDS_PER_MS
from evalkit.data.selection import IN_SAMPLE, rows_for_sample
from evalkit.data.table import Credit, config_from
from evalkit.operators.operator import ELEMENT_BYTES
from evalkit.operators.shapes import DIMENSIONS, with_work

_PACKAGE = "aiconfigurator-core"
_VERSION = "0.12.0"

CREDIT = Credit(
    name="datacenter",
    text=f"Measurements by NVIDIA, from {_PACKAGE} {_VERSION}",
    licence="Apache-2.0",
    url="https://github.com/ai-dynamo/aiconfigurator",
    bibtex="""@misc{aiconfigurator,
  author       = {{NVIDIA}},
  title        = {aiconfigurator, version 0.12.0},
  howpublished = {https://github.com/ai-dynamo/aiconfigurator}
}""",
)

_GPUS = {
    "a100_sxm": "A100 SXM 80GB",
    "b200_sxm": "B200",
    "b300_sxm": "B300",
    "b60": "Arc Pro B60",
    "gb200": "GB200",
    "gb300": "GB300",
    "h100_sxm": "H100 SXM",
    "h200_sxm": "H200 SXM",
    "l40s": "L40S",
    "rtx_pro_6000_server": "RTX PRO 6000",
}

# For each of the package's data types: its part of a kernel's name, and its precision.
_LABEL = {"bfloat16": "bf16", "fp8": "fp8", "fp8_block": "fp8_block", "nvfp4": "nvfp4"}
_PRECISION = {"bfloat16": "bf16", "fp8": "fp8", "fp8_block": "fp8", "nvfp4": "fp4"}
# The collector times the quantising of a bf16 input too. Plain fp8 first scans it for its scale.
_QUANTIZE_PASSES = {"fp8": 2, "fp8_block": 1, "nvfp4": 1}

_CONFIG = (
    *("m", "n", "k"),
    *("batch_size", "seq_len", "num_heads", "num_key_value_heads", "head_dim", "window_size"),
)
# These columns say where the times came from. They are most of a table's size, and are not read.
_PROVENANCE = ("framework", "version", "device", "op_name", "kernel_source")


def _gemm(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["gemm_dtype"].isin(_LABEL)]
    dtype = rows["gemm_dtype"]
    return rows.assign(
        kernel="gemm_" + mapped(dtype, _LABEL),
        operator="gemm",
        precision=mapped(dtype, _PRECISION),
        quantize_passes=mapped(dtype, _QUANTIZE_PASSES),
    )


def _prefill_attention(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["attn_dtype"] == rows["kv_cache_dtype"]]
    dtype = rows["attn_dtype"]
    return _with_window(rows).assign(
        kernel="prefill_attention_" + mapped(dtype, _LABEL),
        operator="attention",
        precision=mapped(dtype, _PRECISION),
    )


def _decode_attention(rows: pd.DataFrame) -> pd.DataFrame:
    cache = rows["kv_cache_dtype"]
    return _with_window(rows).assign(
        kernel="decode_attention_" + mapped(cache, _LABEL),
        operator="attention",
        precision="bf16",
        query_len=1,
        cache_bytes=mapped(mapped(cache, _PRECISION), ELEMENT_BYTES),
    )


def _with_window(rows: pd.DataFrame) -> pd.DataFrame:
    """Set `window_size` to 0, full attention, where an older table has no such column."""
    return rows.assign(window_size=column(rows, "window_size").fillna(0))


def _encoder_attention(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(kernel="encoder_attention", operator="attention", precision="bf16", causal=0)


def _mla_prefill(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["kv_cache_dtype"] == "bfloat16"]
    return rows.assign(kernel="mla_prefill", operator="mla", precision="bf16")


def _mla_decode(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["kv_cache_dtype"] == "bfloat16"]
    return rows.assign(kernel="mla_decode", operator="mla", precision="bf16", query_len=1)


def _quantize(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(kernel="quantize", operator="quantize", precision="fp32")


DECODE_ATTENTION = "generation_attention_perf"
TABLES: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "gemm_perf": _gemm,
    "context_attention_perf": _prefill_attention,
    DECODE_ATTENTION: _decode_attention,
    "encoder_attention_perf": _encoder_attention,
    "context_mla_perf": _mla_prefill,
    "generation_mla_perf": _mla_decode,
    "scale_matrix_perf": _quantize,
}


def tables_of(library: str, dataset: str) -> list[Path]:
    """List the files of ``TABLES`` measured under a library, without importing the package.

    Each is ``<gpu>/<folder>/<library>/<version>/<table>.parquet``.
    """
    fix = (
        'Install evalkit with its `datacenter` extra: `pip install ".[datacenter]"` in the '
        "checkout. That package exists for Linux and macOS, on Python 3.11 to 3.13."
    )
    try:
        package = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError:
        raise InputError(
            f"the dataset `{dataset}` comes in {_PACKAGE}, which is not installed. {fix}"
        ) from None
    if package.version != _VERSION:
        raise InputError(
            f"the dataset `{dataset}` needs {_PACKAGE} {_VERSION}, not {package.version}. {fix}"
        )
    root = Path(str(package.locate_file("aiconfigurator_core/systems/data")))
    files = [path for gpu in _GPUS for path in root.glob(f"{gpu}/*/{library}/*/*.parquet")]
    return sorted(path for path in files if path.stem in TABLES)


def gpu_of(table: Path) -> str:
    """Return the catalogue's name for the GPU that a table was measured on."""
    return _GPUS[table.parents[3].name]


def version_of(table: Path) -> str:
    """Return the version of the library that a table was measured under."""
    return table.parent.name


def read_tables(files: list[Path], sample: tuple[int, int] | None = None) -> pd.DataFrame:
    """Read these files into rows, each with its operator, shape, FLOPs and bytes.

    With a ``sample``, only the rows that ``rows_for_sample`` keeps are parsed.
    """
    parts = []
    for name, describe in TABLES.items():
        tables = [_read_table(path) for path in files if path.stem == name]
        if tables:
            parts.append(_measurements(describe(pd.concat(tables, ignore_index=True)), sample))
    return pd.concat(parts, ignore_index=True)


def _read_table(path: Path) -> pd.DataFrame:
    columns = [name for name in pq.read_schema(path).names if name not in _PROVENANCE]
    return pd.read_parquet(path, columns=columns).assign(gpu=gpu_of(path))


def _measurements(rows: pd.DataFrame, sample: tuple[int, int] | None) -> pd.DataFrame:
    if "isl" in rows:  # the input's length, and the tokens decoded since
        rows = rows.assign(seq_len=rows["isl"] + rows.get("step", 0))
    shape = [name for name in DIMENSIONS if name in rows]
    rows = rows.astype(dict.fromkeys(shape, float))
    sizes = [name for name in _CONFIG if name in rows]
    columns = ["kernel", "config", "gpu", "time_s", "precision", "operator", *shape]
    if sample:  # no kernel is in two tables, so each table can be sampled alone
        rows = rows_for_sample(rows, sizes, *sample)
        columns.append(IN_SAMPLE)
    rows = rows.assign(config=config_from(rows, sizes), time_s=rows["latency"] * SECONDS_PER_MS)
    return with_work(rows[columns])
