"""The usual spellings of each operator's dimensions, such as ``batch``, ``q_len`` or ``stride``.

A spelling depends on the operator: ``h`` is the heads of attention, and a convolution's height.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from evalkit._support.frames import column
from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.findings import Finding
from evalkit.data.readers.titles import title_key
from evalkit.operators.shapes import DIMENSIONS, OPERATORS
from evalkit.spec.schema import DataSpec

# For each dimension, its other titles. Case and punctuation do not matter.
_BATCH = "batch b bs bsz batches num_batches n_batch batch_count"
_MATRIX = {
    "m": "rows num_rows n_rows tokens num_tokens n_tokens batch_size batch bs",
    "k": "n cols columns num_cols n_cols num_columns hidden hidden_size hidden_dim d_model dim",
}
_ATTENTION = {
    "batch_size": f"{_BATCH} z num_seqs",
    "seq_len": "s seq sequence_length seq_length n_ctx context context_len context_length ctx_len "
    "kv_len kv_length kv_seq_len k_len key_len seq_len_k seq_len_kv seq_k seq_kv s_k s_kv",
    "query_len": "q_len qo_len q_length query_length q_seq_len seq_len_q seq_q s_q",
    "num_heads": "h heads n_heads n_head num_attention_heads q_heads num_q_heads num_qo_heads "
    "num_query_heads n_q_heads n_heads_q h_q",
    "num_key_value_heads": "kv_heads num_kv_heads n_kv_heads n_head_kv n_heads_kv n_heads_k "
    "num_heads_kv num_heads_k key_value_heads h_kv h_k",
    "head_dim": "d head_size d_head dim_head h_dim head_dim_qk qk_head_dim d_qk d_k",
    "value_head_dim": "v_head_dim head_dim_v head_dim_vo head_size_v d_v",
    "window_size": "window sliding_window sliding_window_size",
    "causal": "is_causal",
}
_CONVOLUTION = {
    "batch_size": f"{_BATCH} n",
    "in_channels": "c c_in in_c ic in_ch input_channels channels_in",
    "out_channels": "k c_out out_c oc out_ch output_channels channels_out filters num_filters",
    "height": "h h_in in_h ih in_height input_height input_h image_size input_size",
    "width": "w w_in in_w iw in_width input_width input_w",
    "filter_height": "r kh fh kernel_size k_size filter_size kernel_h kernel_height filter_h",
    "filter_width": "s kw fw kernel_w kernel_width filter_w",
    "stride_height": "stride strides stride_h h_stride",
    "stride_width": "stride_w w_stride",
    "pad_height": "pad padding pad_h padding_h padding_height",
    "pad_width": "pad_w padding_w padding_width",
    "dilation_height": "dilation dilation_rate dilation_h",
    "dilation_width": "dilation_w",
    "depth": "d d_in in_depth input_depth",
    "filter_depth": "kd kernel_d kernel_depth",
    "stride_depth": "stride_d",
    "pad_depth": "pad_d padding_d",
    "groups": "g group num_groups n_groups group_count",
}
_MOE = {
    "num_tokens": "m tokens n_tokens",
    "num_experts": "e experts n_experts num_local_experts n_routed_experts",
    "topk": "num_experts_per_tok num_experts_per_token experts_per_token",
    "hidden_size": "hidden hidden_dim d_model",
    "intermediate_size": "intermediate inter_size intermediate_dim moe_intermediate_size ffn_dim "
    "ffn_size ffn_hidden_size d_ff",
}
_TITLES_BY_OPERATOR = {
    "gemm": {"batch_size": _BATCH},
    "attention": _ATTENTION,
    "mla": _ATTENTION,
    "convolution": _CONVOLUTION,
    "moe": _MOE,
    "norm": _MATRIX,
    "softmax": _MATRIX,
    "quantize": _MATRIX,
    "elementwise": _MATRIX | {"m": f"{_MATRIX['m']} numel elements num_elements n_elements"},
}
_BACKWARD = "bwd is_backward"
# A title that means both axes gives one number for the two, or a pair such as "3x5" or "(3, 5)".
_WIDTH_OF = {name: name.replace("height", "width") for name in _CONVOLUTION if "height" in name}
_SQUARE_IMAGE = ("imagesize", "inputsize")
_ONE_OR_TWO_NUMBERS = r"^[(\[]?\s*(\d+)(?:\s*[x,\s]\s*(\d+))?\s*[)\]]?$"


def dimensions_of(operator: str) -> list[str]:
    """List every dimension that an operator takes, required or not."""
    return [*OPERATORS[operator].required, *OPERATORS[operator].defaults, "backward"]


def _spellings_of(operator: str) -> dict[str, str]:
    """Map each title that an operator accepts to the dimension that it means."""
    titles = _TITLES_BY_OPERATOR.get(operator, {}) | {"backward": _BACKWARD}
    return {
        title: dimension
        for dimension in dimensions_of(operator)
        for title in (dimension, *titles.get(dimension, "").split())
    }


SPELLINGS = tuple(dict.fromkeys(title for name in OPERATORS for title in _spellings_of(name)))
"""Every title that means a dimension of some operator."""


def implied_operators(frame: pd.DataFrame) -> pd.Series:
    """Give each row's operator: its own, else its kernel's name, else gemm for `m`, `n` and `k`."""
    kernels = column(frame, "kernel").astype("str").str.lower()
    named = column(frame, "operator").astype("str").fillna(kernels.where(kernels.isin(OPERATORS)))
    sizes = [title for title in frame if title_key(title) in ("m", "n", "k")]
    return named.mask(named.isna() & (frame[sizes].count(axis=1) == len("mnk")), "gemm")


def with_dimension_names(
    frame: pd.DataFrame, spec: DataSpec, labels: Collection[str] = ()
) -> tuple[pd.DataFrame, list[Finding]]:
    """Fill each row's dimensions from the columns that spell them in another way.

    Such a column is removed once all its values are read, unless the spec or ``labels`` name it. A
    value that contradicts the row's dimension is not read, so its column stays. A table with no
    `operator` is left alone, unless ``labels`` ask for that column.
    """
    if "operator" not in (*frame, *labels):
        return frame, []
    keep = {*spec.roles, *spec.columns, *spec.where, *spec.require, *({*labels} - {*DIMENSIONS})}
    frame = frame.copy(deep=False)
    unread: dict[str, pd.Series] = {}
    renamed = []
    for title, dimension, values in _dimension_cells(frame.copy(deep=False)):
        if title == dimension or not pd.api.types.is_numeric_dtype(column(frame, dimension)):
            continue
        frame[dimension] = column(frame, dimension).fillna(values)
        is_read = frame[dimension] == values
        unread[title] = unread.get(title, frame[title]).mask(is_read)
        if is_read.any() and title.lower() != dimension:
            renamed.append(f'"{title}" is `{dimension}`')
    for title, values in unread.items():
        if title not in keep and values.isna().all():
            del frame[title]
        elif title not in keep and title in DIMENSIONS:
            frame[title] = values  # it is a true dimension of the other rows' operator
    wording = "Dimensions: {pairs:20}."
    pairs = list(dict.fromkeys(renamed))
    return frame, [Finding.of("dimensions", wording, pairs=pairs)] if pairs else []


def unread_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark the filled cells that give no dimension of their row's operator.

    ``frame`` has been through ``with_dimension_names``. evalkit's other columns are left out.
    """
    unread = frame[[title for title in frame if title not in KNOWN_ROLES]].notna()
    for title, dimension, values in _dimension_cells(frame):
        unread[title] &= column(frame, dimension) != values
    return unread


def _dimension_cells(frame: pd.DataFrame) -> Iterator[tuple[str, str, pd.Series]]:
    """Yield a title, the dimension that it means, and its numbers on one operator's rows."""
    operators = implied_operators(frame)
    titles = {title: title_key(title) for title in frame if title not in KNOWN_ROLES}
    for operator in operators[operators.isin(OPERATORS)].unique():
        meanings = {title_key(title): name for title, name in _spellings_of(operator).items()}
        if operator == "convolution" and "r" not in titles.values():
            del meanings["s"]  # without cuDNN's R beside it, S may be the stride
        for title, key in titles.items():
            dimension = meanings.get(key)
            if dimension is None:
                continue
            first, second = _numbers(frame[title].where(operators == operator))
            if dimension in _WIDTH_OF:
                yield title, dimension, first
                widths = second.fillna(first) if key in _SQUARE_IMAGE else second
                if widths.notna().any():
                    yield title, _WIDTH_OF[dimension], widths
            else:
                yield title, dimension, first.where(second.isna())


def _numbers(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Read each cell's first number, and its second if it holds a pair."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells, pd.Series(np.nan, index=cells.index)
    numbers = cells.str.extract(_ONE_OR_TWO_NUMBERS).astype(float)
    return numbers[0], numbers[1]
