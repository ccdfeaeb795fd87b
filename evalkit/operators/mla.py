"""Multi-head latent attention, with the head sizes of DeepSeek-V2 and V3.

Prefill, whole or in chunks, expands the cache to a key and a value for each head. Decoding attends
to the one compressed cache that all heads share.
"""

import numpy as np
import pandas as pd

from evalkit.operators.attention import ATTENTION
from evalkit.operators.operator import Operator, Work

_HEAD_DIM = 128.0
_LATENT_DIM = 512.0
_ROTARY_DIM = 64.0  # keys carry their position beside their content
_MOST_DECODED_TOKENS = 16  # speculative decoding checks a few tokens in one step


def as_attention(shape: pd.DataFrame) -> pd.DataFrame:
    """The same work, in the dimensions of the ``attention`` operator."""
    decoding = (shape["query_len"] < shape["seq_len"]) & (
        shape["query_len"] <= _MOST_DECODED_TOKENS
    )
    content = np.where(decoding, _LATENT_DIM, _HEAD_DIM)
    return shape.assign(
        head_dim=content + _ROTARY_DIM,
        value_head_dim=content,
        num_key_value_heads=shape["num_heads"].mask(decoding, 1.0),
        latent_cache=decoding.astype(float),
        causal=1.0,
    )


def _forward(shape: pd.DataFrame) -> Work:
    return ATTENTION.forward(as_attention(shape))


MLA = Operator(
    required=("batch_size", "seq_len", "num_heads"),
    defaults={"query_len": "seq_len", "window_size": 0, "cache_bytes": "element_bytes"},
    forward=_forward,
    backward_flops=ATTENTION.backward_flops,
)
