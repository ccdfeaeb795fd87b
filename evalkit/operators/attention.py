"""Fused attention: the last ``query_len`` of ``seq_len`` tokens attend to the keys that they see.

Prefill has ``query_len`` equal to ``seq_len``, decoding has 1, and an encoder has ``causal`` 0.
``window_size`` counts all the keys that a query may see, its own too, and 0 is no window. Without
``causal`` the window is centred on the query. ``cache_bytes`` is the size of a cached element.
``latent_cache`` is 1 where the values are a slice of the keys, and so are not read again.
"""

import numpy as np
import pandas as pd

from evalkit.operators.operator import Operator, Work


def window(shape: pd.DataFrame) -> pd.Series:
    """The most keys that one query sees."""
    length = shape["seq_len"]
    return np.minimum(shape["window_size"], length).where(shape["window_size"] > 0, length)


def scores(shape: pd.DataFrame) -> pd.Series:
    """The pairs of a query and a key that one head of one sequence scores."""
    keys = shape["seq_len"]
    queries = np.minimum(shape["query_len"], keys)
    before, after = _reach(shape)
    earlier = _neighbours(keys, before) - _neighbours(keys - queries, before)
    masked = queries + earlier + _neighbours(queries, after)
    is_masked = (shape["causal"] > 0) | (shape["window_size"] > 0)
    return masked.where(is_masked, shape["query_len"] * keys)


def _reach(shape: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """How many keys before its own position a query may see, and how many after it."""
    others = (shape["window_size"] - 1).where(shape["window_size"] > 0, 2 * shape["seq_len"])
    after = np.floor(others / 2).mask(shape["causal"] > 0, 0.0)
    return others - after, after


def _neighbours(tokens: pd.Series, reach: pd.Series) -> pd.Series:
    """Count the pairs of different tokens that are at most ``reach`` positions apart."""
    reach = np.minimum(reach, tokens)
    return tokens * reach - reach * (reach + 1) / 2


def _forward(shape: pd.DataFrame) -> Work:
    width = shape["head_dim"] + shape["value_head_dim"]
    cached_width = shape["head_dim"].where(shape["latent_cache"] > 0, width)
    before, _ = _reach(shape)
    keys_read = np.minimum(shape["seq_len"], before + shape["query_len"])

    queries_and_results = shape["query_len"] * shape["num_heads"] * width * shape["result_bytes"]
    cache = keys_read * shape["num_key_value_heads"] * cached_width * shape["cache_bytes"]
    return Work(
        flops=shape["batch_size"] * shape["num_heads"] * 2 * width * scores(shape),
        bytes=shape["batch_size"] * (queries_and_results + cache),
    )


ATTENTION = Operator(
    required=("batch_size", "seq_len", "num_heads", "head_dim"),
    defaults={
        "num_key_value_heads": "num_heads",
        "query_len": "seq_len",
        "value_head_dim": "head_dim",
        "window_size": 0,
        "causal": 1,
        "cache_bytes": "element_bytes",
        "latent_cache": 0,
    },
    forward=_forward,
    backward_flops=2.5,  # five products for the forward pass's two: the scores are made again
)
