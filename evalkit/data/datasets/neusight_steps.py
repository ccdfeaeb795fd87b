"""Eighteen steps of inference and training, from the NeuSight paper, with its predictions."""

import ast
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit.data.datasets import SECONDS_PER_MS, Dataset
from evalkit.data.datasets.neusight import CREDIT, GPUS, LETTERS, with_shapes
from evalkit.data.steps import STEP_PARTS, step_of

PREDICTORS = ("neusight", "habitat", "micro", "roofline")  # `micro` is Li et al.'s regression

# A graph holds one layer. These are its first and last nodes, by the start of the step's name.
_LAYER = {
    "bert": ("bert_encoder_layer_0_attention_self_query", "bert_encoder_layer_0_output_layer_norm"),
    "gpt": ("transformer_h_0_ln_1", "add_15"),
    "opt": ("model_decoder_layers_0_self_attn_layer_norm", "view_11"),
}
_PASSES = ("FwOps", "BwOps", "AccOps")  # forward, backward, and adding up the gradients
_VIEWS = ("getitem",)  # they launch no kernel


def read(files: list[Path]) -> pd.DataFrame:
    """Read a row from each ``label/<gpu>/<step>.json``, and its parts from ``opgraph/``."""
    graphs = {path.stem: path for path in files if path.parent.name == "opgraph"}
    labels = [path for path in files if path.parents[1].name == "label"]
    steps = {}
    rows = []
    for path in labels:
        if path.stem not in steps:
            layers = json.loads(path.read_bytes())["num_layer"]
            steps[path.stem] = step_of(_launches(graphs[path.stem], layers))
        rows.append(_timed(path, gpu_folder=path.parent) | steps[path.stem])
    return pd.DataFrame(rows).assign(tool="pytorch-eager")


def published(files: list[Path], predictor: str) -> pd.DataFrame:
    """Read one predictor's ``prediction/<gpu>/<predictor>/<step>.json`` as keys and times."""
    answers = [path for path in files if path.parent.name == predictor]
    return pd.DataFrame(_timed(path, gpu_folder=path.parents[1]) for path in answers)


def _timed(path: Path, gpu_folder: Path) -> dict[str, Any]:
    return {
        "kernel": path.stem,
        "config": "step",
        "gpu": GPUS[gpu_folder.name.replace("_", " ")],
        "time_s": json.loads(path.read_bytes())["e2e_latency"] * SECONDS_PER_MS,
    }


def _launches(graph_file: Path, layers: int) -> pd.DataFrame:
    """List a step's workloads with their counts, repeating the graph's one layer."""
    graph = pd.read_csv(graph_file, index_col="Name")
    first, last = next(ends for model, ends in _LAYER.items() if graph_file.stem.startswith(model))
    graph["count"] = 1
    graph.loc[first:last, "count"] = layers
    launches = [
        _workload(operation, shape) | {"count": node["count"]}
        for _, node in graph[~graph["OpName"].isin(_VIEWS)].iterrows()
        for name in _PASSES
        for operation, shape in ast.literal_eval(node[name])
    ]
    rows = pd.DataFrame(launches, columns=["kernel", *LETTERS, "count"])
    return with_shapes(rows.astype(dict.fromkeys(LETTERS, float)))


def _workload(operation: str, shape: Any) -> dict[str, Any]:
    """Describe one operation as a kernel of the dataset ``neusight``, in the authors' letters."""
    if operation == "Linear":
        return {"kernel": "linear", "b": 1} | dict(zip("mnk", shape, strict=True))
    if operation == "BMM":
        return {"kernel": "bmm"} | dict(zip("bmnk", shape, strict=True))
    if operation == "MEM":
        # No memory copy was timed alone, so it is modelled as adding a scalar to a tensor, with the
        # same traffic. `shape` lists each tensor that the copy touches.
        width = max(shape, key=math.prod)[-1]
        elements = sum(map(math.prod, shape))
        return {"kernel": "addu", "b": math.ceil(elements / 2 / width), "h": width}
    return {"kernel": operation.removeprefix("VEC")} | dict(zip("bh", shape, strict=True))


DATASET = Dataset(
    "18 whole steps of 5 language models, on 11 NVIDIA and AMD GPUs",
    replace(CREDIT, name="neusight-steps"),
    read,
    {STEP_PARTS: "static"},
    source="neusight",
)
