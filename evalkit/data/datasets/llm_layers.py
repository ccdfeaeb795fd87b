"""The layers of Llama 3.1 8B, timed in place on five GPUs by LLMServingSim's profilers."""

from pathlib import Path

import pandas as pd

from evalkit.data.datasets import SECONDS_PER_NS, SECONDS_PER_US, SHAPE_ROLES, Dataset
from evalkit.data.table import Credit, config_from
from evalkit.operators.shapes import with_work

CREDIT = Credit(
    name="llm-layers",
    text="Measurements by the CASYS Lab at KAIST, from LLMServingSim",
    licence="MIT",
    url="https://github.com/casys-kaist/LLMServingSim",
    bibtex="""@misc{llmservingsim,
  author       = {{CASYS Lab, KAIST}},
  title        = {{LLMServingSim}},
  howpublished = {https://github.com/casys-kaist/LLMServingSim}
}""",
)

# The files do not say which H100. Its `lm_head` reads 2.9 TB/s, so it is the SXM board.
_GPUS = {
    "A6000": "RTX A6000",
    "H100": "H100 SXM",
    "RTX3090": "RTX 3090",
    "RTX4090": "RTX 4090",
    "RTXPRO6000": "RTX PRO 6000",
}
# Each layer's shape, apart from `m`, the number of tokens.
_LAYERS = {
    "q_proj": {"operator": "gemm", "n": 4096, "k": 4096},
    "k_proj": {"operator": "gemm", "n": 1024, "k": 4096},
    "qkv_proj": {"operator": "gemm", "n": 6144, "k": 4096},
    "o_proj": {"operator": "gemm", "n": 4096, "k": 4096},
    "gate_proj": {"operator": "gemm", "n": 14336, "k": 4096},
    "gate_up_proj": {"operator": "gemm", "n": 28672, "k": 4096},
    "down_proj": {"operator": "gemm", "n": 4096, "k": 14336},
    "lm_head": {"operator": "gemm", "n": 128256, "k": 4096},
    "act_fn": {"operator": "elementwise", "k": 14336, "tensors": 3},
    "layernorm": {"operator": "norm", "k": 4096},
}


def read(files: list[Path]) -> pd.DataFrame:
    """Read both profilers' files, at the token counts that the newer one measured."""
    newer = pd.concat(_newer_profile(path) for path in files if path.name == "dense.csv")
    older = pd.concat(_older_profile(path) for path in files if path.name == "layers.csv")
    shapes = pd.DataFrame.from_dict(_LAYERS, orient="index")
    # Only the older profiler's matrix products are used, since its norms are several kernels each.
    products = shapes.index[shapes["operator"] == "gemm"]
    older = older[older["kernel"].isin(products) & older["m"].isin(newer["m"])]
    rows = pd.concat([newer, older]).join(shapes, on="kernel", how="inner").reset_index(drop=True)
    # The precision is no part of `config`, so that a layer lines up between fp16 and bf16.
    return with_work(rows.assign(config=config_from(rows, ["m", "n", "k"])))


def _newer_profile(path: Path) -> pd.DataFrame:
    """Read ``<gpu>/meta-llama/Llama-3.1-8B/bf16/tp1/dense.csv``."""
    raw = pd.read_csv(path)
    rows = pd.DataFrame({"kernel": raw["layer"], "m": raw["tokens"], "precision": "bf16"})
    return rows.assign(gpu=_GPUS[path.parents[4].name], time_s=raw["time_us"] * SECONDS_PER_US)


def _older_profile(path: Path) -> pd.DataFrame:
    """Read ``<gpu>/meta-llama/Llama-3.1-8B/tp1/layers.csv``."""
    raw = pd.read_csv(path)
    rows = pd.DataFrame({"kernel": raw["layer_name"], "m": raw["input"], "precision": "fp16"})
    return rows.assign(gpu=_GPUS[path.parents[3].name], time_s=raw["latency(ns)"] * SECONDS_PER_NS)


DATASET = Dataset(
    "10 layers of Llama 3.1 8B at 152 token counts, on 5 NVIDIA GPUs", CREDIT, read, SHAPE_ROLES
)
