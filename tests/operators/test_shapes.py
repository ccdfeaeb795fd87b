"""FLOPs and bytes, against closed forms and against counting by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evalkit.operators.shapes import with_work, work_of

M, N, K = 96, 640, 384
B, S, H, G, D, W = 3, 200, 16, 4, 64, 50
GEMM = {"operator": "gemm", "m": M, "n": N, "k": K}
ATTENTION = {
    "operator": "attention",
    "batch_size": B,
    "seq_len": S,
    "num_heads": H,
    "num_key_value_heads": G,
    "head_dim": D,
}
MLA = {"operator": "mla", "batch_size": B, "seq_len": S, "num_heads": H}
MOE = {"operator": "moe", "num_experts": 8, "topk": 2, "hidden_size": K, "intermediate_size": N}
# The first layer of ResNet-50, whose output is 112 by 112.
STEM = {
    "operator": "convolution",
    "batch_size": 1,
    "in_channels": 3,
    "out_channels": 64,
    "height": 224,
    "width": 224,
    "filter_height": 7,
    "stride_height": 2,
    "pad_height": 3,
}


def work(row):
    return tuple(work_of(pd.DataFrame([{"precision": "bf16", **row}])).iloc[0])


@pytest.mark.parametrize(
    ("row", "flops", "moved"),
    [
        (GEMM, 2 * M * N * K, 2 * (M * K + N * K + M * N)),
        (
            {**GEMM, "batch_size": 5, "precision": "fp32"},
            10 * M * N * K,
            20 * (M * K + N * K + M * N),
        ),
        (
            {**GEMM, "precision": "fp8", "quantize_passes": 2},
            2 * M * N * K,
            M * K + N * K + 2 * M * N + 5 * M * K,
        ),
        (
            {**GEMM, "precision": "fp4", "quantize_passes": 1},
            2 * M * N * K,
            0.5625 * (M * K + N * K) + 2 * M * N + 2.5625 * M * K,
        ),
        (
            {**ATTENTION, "window_size": W, "precision": "fp8"},
            4 * B * H * D * (S * W - W * (W - 1) / 2),
            B * S * D * (4 * H + 2 * G),
        ),
        (
            {**ATTENTION, "window_size": W, "query_len": 1, "cache_bytes": 1},
            4 * B * H * D * W,
            B * D * (4 * H + 2 * G * W),
        ),
        (
            {**ATTENTION, "causal": 0, "num_key_value_heads": None},
            4 * B * H * D * S**2,
            8 * B * S * H * D,
        ),
        (
            {**ATTENTION, "causal": 0, "num_key_value_heads": H, "backward": 1},
            10 * B * H * D * S**2,
            16 * B * S * H * D,
        ),
        (MLA, 320 * B * H * S * (S + 1), 1280 * B * S * H),
        ({**MLA, "query_len": 1}, 2176 * B * H * S, 2 * B * (576 * S + 1088 * H)),
        ({**MLA, "query_len": 1, "window_size": W}, 2176 * B * H * W, 2 * B * (576 * W + 1088 * H)),
        (
            {**STEM, "depth": 16, "filter_depth": 3, "stride_depth": 1, "pad_depth": 1},
            2 * 118_013_952 * 16 * 3,
            2 * (3 * 16 * 224**2 + 3 * 9408 + 64 * 16 * 112**2),
        ),
        (
            {**STEM, "depth": 224},
            2 * 64 * 112**3 * 3 * 7**3,
            2 * (3 * 224**3 + 7 * 9408 + 64 * 112**3),
        ),
        ({**MOE, "num_tokens": 3}, 24 * K * N, 2 * (3 * K + 12 * N * K + 12 * N)),
        ({**MOE, "num_tokens": 50}, 400 * K * N, 2 * (50 * K + 16 * N * K + 200 * N)),
        (STEM, 2 * 118_013_952, 2 * (3 * 224**2 + 9408 + 64 * 112**2)),
        ({"operator": "elementwise", "m": M, "tensors": 3}, M, 6 * M),
        ({"operator": "softmax", "m": M, "k": K}, 5 * M * K, 4 * M * K),
        ({"operator": "norm", "m": M, "k": K, "backward": 1}, 14 * M * K, 6 * M * K),
        ({"operator": "quantize", "m": M, "k": K, "precision": "fp32"}, M * K, 3 * M * K),
    ],
)
def test_work_matches_the_closed_form(row, flops, moved):
    assert work(row) == pytest.approx((flops, moved))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("seed", range(10))
def test_attention_counts_the_pairs_of_its_mask(seed, causal):
    random = np.random.default_rng(seed)
    length = random.integers(1, 40)
    queries = random.integers(1, length + 1)
    window = random.integers(1, 50)
    distance = np.arange(length - queries, length)[:, None] - np.arange(length)
    ahead = 0 if causal else (window - 1) // 2
    mask = (distance >= -ahead) & (distance < window - ahead)
    shape = {"seq_len": length, "query_len": queries, "window_size": window, "causal": causal}

    flops, moved = work(ATTENTION | shape)

    assert flops == 4 * B * H * D * mask.sum()
    assert moved == 4 * B * D * (H * queries + G * mask.any(axis=0).sum())


def test_only_decoding_uses_the_latent_heads():
    rows = pd.read_csv(Path(__file__).parents[1] / "cases" / "mla_chunked.csv")
    whole, all_but_one, chunk, decoding = work_of(rows)["flops"]
    expanded = rows.assign(operator="attention", head_dim=192, value_head_dim=128)

    assert chunk == pytest.approx(1.20e12, rel=0.005)
    assert [whole, all_but_one, chunk] == work_of(expanded)["flops"].tolist()[:3]
    assert decoding == 2176 * 128 * 8192


def test_given_work_is_kept_and_an_unknown_shape_has_none():
    rows = pd.DataFrame(
        [{**GEMM, "flops": 7}, {**GEMM, "k": None}, {**GEMM, "operator": "fft"}], index=[4, 4, 2]
    )

    filled = with_work(rows)

    np.testing.assert_array_equal(filled["flops"], [7, np.nan, np.nan])
    np.testing.assert_array_equal(filled["bytes"], [4 * (M * K + N * K + M * N), np.nan, np.nan])
