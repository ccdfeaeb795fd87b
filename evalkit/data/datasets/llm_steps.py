"""Qwen2.5-14B serving two batches of requests on eleven GPUs, with PipeWeave's predictions."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evalkit.data.datasets import SECONDS_PER_MS, Dataset
from evalkit.data.datasets.moe import CREDIT, GPUS
from evalkit.data.steps import STEP_PARTS, step_of
from evalkit.operators.shapes import with_work

PREDICTORS = ("pipeweave", "neusight", "habitat", "linear", "roofline")

_MODEL = "Qwen2.5-14B"
# Hopper ran the `fa3` files, which differ from these only in the attention kernel's name.
_WORKLOAD_SUFFIX = "_fa2_tp1_pp1.json"


def read(files: list[Path]) -> pd.DataFrame:
    """Read a row for each timed repeat of a batch. Its time is the prefill plus all decoding."""
    steps = {}
    for path in files:
        if path.name.endswith(_WORKLOAD_SUFFIX):
            batch = path.name.removeprefix(f"{_MODEL}_").removesuffix(_WORKLOAD_SUFFIX)
            steps[f"{_MODEL}-{batch}"] = step_of(_launches(path))
    rows = [
        {
            "kernel": repeat["run_name"],
            "config": "step",
            "gpu": _gpu(path.stem.removeprefix("e2e_")),
            "time_s": repeat["total_latency"],
            **steps[repeat["run_name"]],
        }
        for path in files
        if path.suffix == ".jsonl"
        for repeat in map(json.loads, path.read_bytes().splitlines())
    ]
    return pd.DataFrame(rows)


def published(files: list[Path], predictor: str) -> pd.DataFrame:
    """Read one predictor's published predictions, as keys and times.

    The file's `real_*` columns are the repeat nearest to each prediction, so they are not used.
    """
    (path,) = (path for path in files if path.name == f"{predictor}_comparison.csv")
    table = pd.read_csv(path)
    table = table[table["TP"] == 1]  # the others ran on several GPUs
    return pd.DataFrame(
        {
            "kernel": table["Model"] + "-" + table["Workload"],
            "config": "step",
            "gpu": table["Hardware"].map(_gpu),
            "time_s": table["pred_total_ms"] * SECONDS_PER_MS,
        }
    )


def _gpu(name: str) -> str:
    return GPUS[name.replace("_", " ")]


def _launches(workload_file: Path) -> pd.DataFrame:
    iterations = json.loads(workload_file.read_bytes())["iterations"]
    launches = [launch for iteration in iterations for launch in _operators(iteration)]
    return with_work(pd.DataFrame(launches).assign(precision="bf16"))


def _operators(iteration: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield one iteration's workloads, under ``datacenter``'s kernel names where it has them."""
    operators = iteration["operators"]
    for gemm in operators["gemm"]:
        shape = {"m": gemm["M"], "n": gemm["N"], "k": gemm["K"]}
        yield {"kernel": "gemm_bf16", "operator": "gemm", "count": gemm["count"]} | shape

    yield _attention(operators["attention"], iteration["phase"])

    norm = operators["rmsnorm"]
    shape = {"m": norm["seq"], "k": norm["dim"]}
    yield {"kernel": "rms_norm", "operator": "norm", "count": norm["count"]} | shape

    gate = operators["siluandmul"]  # it multiplies the two halves of each row
    shape = {"m": gate["seq"], "k": gate["dim"] / 2, "tensors": 3}
    yield {"kernel": "silu_and_mul", "operator": "elementwise", "count": gate["count"]} | shape


def _attention(attention: dict[str, Any], phase: str) -> dict[str, Any]:
    """Model requests of unequal lengths as a batch of one length that has the same FLOPs."""
    lengths = np.array(attention["kv_lengths"], float)
    if phase == "prefill":  # its work grows with the square of the length
        shape = {"seq_len": round(np.sqrt(np.mean(lengths**2)))}
    else:
        shape = {"seq_len": round(np.mean(lengths)), "query_len": 1, "cache_bytes": 2}
    return shape | {
        "kernel": f"{phase}_attention_bf16",
        "operator": "attention",
        "batch_size": attention["bs"],
        "num_heads": attention["nh"],
        "num_key_value_heads": attention["nkv"],
        "head_dim": attention["hd"],
        "window_size": 0,
        "count": attention["count"],
    }


DATASET = Dataset(
    "Qwen2.5-14B serving 2 batches of requests, prefill and decoding, on 11 NVIDIA GPUs",
    replace(CREDIT, name="llm-steps"),
    read,
    {STEP_PARTS: "static"},
    source="moe",
)
