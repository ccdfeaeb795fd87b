"""The usual spellings of an operator's dimensions give the same work as evalkit's names."""

import pandas as pd
import pytest

import evalkit

ATTENTION = {"batch_size": 4, "seq_len": 512, "num_heads": 16, "head_dim": 64}
IMAGES = {"batch_size": 8, "in_channels": 16, "out_channels": 32, "height": 56, "width": 56}


def loaded(operator, dimensions):
    row = {"operator": operator, "gpu": "H100 SXM", "time_s": 1.0} | dimensions
    return evalkit.load_dataset(pd.DataFrame([row])).iloc[0]


@pytest.mark.parametrize(
    ("operator", "spelt", "canonical"),
    [
        ("gemm", {"B": 3, "M": 4, "N": 5, "K": 6}, {"batch_size": 3, "m": 4, "n": 5, "k": 6}),
        ("attention", {"B": 4, "S": 512, "H": 16, "D": 64}, ATTENTION),
        (
            "attention",
            {"bs": 4, "seqlen_k": 512, "seqlen_q": 1, "nheads": 16, "nheads_k": 2, "headdim": 64},
            ATTENTION | {"query_len": 1, "num_key_value_heads": 2},
        ),
        (
            "attention",
            ATTENTION | {"is_causal": 0, "Sliding window": 128},
            ATTENTION | {"causal": 0, "window_size": 128},
        ),
        (
            "convolution",
            {"N": 8, "C": 16, "K": 32, "H": 56, "W": 56, "R": 3, "S": 5},
            IMAGES | {"filter_height": 3, "filter_width": 5},
        ),
        (
            "convolution",
            IMAGES | {"kernel_size": "3x5", "stride": "(2, 1)", "padding": 1},
            IMAGES
            | {"filter_height": 3, "filter_width": 5}
            | {"stride_height": 2, "stride_width": 1, "pad_height": 1},
        ),
        (
            "moe",
            {"tokens": 9, "experts": 8, "top_k": 2, "hidden": 64, "inter_size": 32},
            {"num_tokens": 9, "num_experts": 8, "topk": 2, "hidden_size": 64}
            | {"intermediate_size": 32},
        ),
        ("softmax", {"m": 10, "n": 20}, {"m": 10, "k": 20}),
        ("norm", {"rows": 10, "hidden_size": 20}, {"m": 10, "k": 20}),
        ("elementwise", {"numel": 1000}, {"m": 1000}),
    ],
)
def test_a_spelling_gives_the_same_row(operator, spelt, canonical):
    expected = loaded(operator, canonical)
    assert expected["flops"] > 0
    pd.testing.assert_series_equal(loaded(operator, spelt), expected, check_like=True)


def test_one_title_means_each_operators_own_dimension():
    rows = [
        {"operator": "gemm", "m": 2, "n": 3, "k": 4},
        {"operator": "softmax", "m": 2, "n": 3},
    ]
    table = evalkit.load_dataset(pd.DataFrame(rows).assign(gpu="T4", time_s=1.0))
    assert table["flops"].tolist() == [2 * 2 * 3 * 4, 5 * 2 * 3]
    assert table["n"].isna().tolist() == [False, True]
