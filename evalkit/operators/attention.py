"""Fused attention, and its multi-head latent form (MLA).

The last ``query_len`` of ``seq_len`` tokens are the queries: all of them in prefill, and one in
decoding. ``causal`` is 0 for an encoder. ``window_size`` is the number of keys that a query may
see, its own included, or 0 for no limit. Without ``causal``, the window is centred on the query.
``cache_bytes`` is the size of one cached element. ``latent_cache`` is 1 if the values are a slice
of the keys, so that they are not read separately.
"""

import numpy as np
import pandas as pd

from evalkit.operators.operator import Operator, Work

# The head sizes of DeepSeek-V2 and V3
MLA_HEAD_DIM = 128.0
MLA_LATENT_DIM = 512.0
MLA_ROTARY_DIM = 64.0  # added to each key, for its rotary position embedding

_MOST_DECODED_TOKENS = 16  # speculative decoding checks a few tokens in one step


def window(shape: pd.DataFrame) -> pd.Series:
    """Return the largest number of keys that one query attends to."""
    length = shape["seq_len"]
    return np.minimum(shape["window_size"], length).where(shape["window_size"] > 0, length)


def scores(shape: pd.DataFrame) -> pd.Series:
    """Count the query-key pairs that the mask allows, for one head of one sequence."""
    keys = shape["seq_len"]
    queries = np.minimum(shape["query_len"], keys)
    before, after = _reach(shape)
    earlier = _neighbours(keys, before) - _neighbours(keys - queries, before)
    masked = queries + earlier + _neighbours(queries, after)
    is_masked = (shape["causal"] > 0) | (shape["window_size"] > 0)
    return masked.where(is_masked, shape["query_len"] * keys)


def _reach(shape: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Return how many keys a query may see before its own position, and how many after it."""
    others = (shape["window_size"] - 1).where(shape["window_size"] > 0, 2 * shape["seq_len"])
    after = np.floor(others / 2).mask(shape["causal"] > 0, 0.0)
    return others - after, after


def _neighbours(tokens: pd.Series, reach: pd.Series) -> pd.Series:
    """Count the pairs of different tokens that are at most ``reach`` positions apart."""
    reach = np.minimum(reach, tokens)
    return tokens * reach - reach * (reach + 1) / 2


def _attention(shape: pd.DataFrame) -> Work:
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
    forward=_attention,
    backward_flops=2.5,  # five products instead of two, as the scores are computed again
)


def mla_as_attention(shape: pd.DataFrame) -> pd.DataFrame:
    """Restate multi-head latent attention in the dimensions of the ``attention`` operator.

    Prefill, whole or in chunks, expands the cache to a key and a value for each head. Decoding
    attends to the one compressed cache that all heads share.
    """
    decoding = (shape["query_len"] < shape["seq_len"]) & (
        shape["query_len"] <= _MOST_DECODED_TOKENS
    )
    content = np.where(decoding, MLA_LATENT_DIM, MLA_HEAD_DIM)
    return shape.assign(
        head_dim=content + MLA_ROTARY_DIM,
        value_head_dim=content,
        num_key_value_heads=shape["num_heads"].mask(decoding, 1.0),
        latent_cache=decoding.astype(float),
        causal=1.0,
    )


def _mla(shape: pd.DataFrame) -> Work:
    return _attention(mla_as_attention(shape))


MLA = Operator(
    required=("batch_size", "seq_len", "num_heads"),
    defaults={"query_len": "seq_len", "window_size": 0, "cache_bytes": "element_bytes"},
    forward=_mla,
    backward_flops=ATTENTION.backward_flops,
)
