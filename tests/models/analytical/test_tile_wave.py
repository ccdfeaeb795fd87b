"""Tiles and waves, against arithmetic on an invented GPU."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit import NotApplicable, check_model, load_dataset
from evalkit.models.analytical.tile_wave import TileWave
from evalkit.models.tiles import tiled_work

GPU = {
    "sm_count": 100,
    "clock_mhz": 1000,
    "peak_flops": 2e14,
    "bandwidth_bytes_s": 1e12,
    "l2_mib": 64,
}
L2_BYTES_S = 64 * 100 * 1e9  # 64 bytes a cycle into each SM


def rows(operator="gemm", **shape):
    return pd.DataFrame([GPU | {"operator": operator, "precision": "bf16"} | shape])


def tiling(**shape):
    return tiled_work(rows(**shape)).iloc[0]


def test_a_worked_example():
    """2560 by 2560 is 10 by 20 tiles of 256 by 128: two full waves, of 128 steps each."""
    shape = {"m": 2560, "n": 2560, "k": 4096}
    found = tiling(**shape)
    assert found[["tile_m", "tile_n", "splits", "blocks", "waves"]].tolist() == [
        256,
        128,
        1,
        200,
        2,
    ]

    compute_s = 2 * 2560 * 2560 * 4096 / 2e14 / 0.8
    l2_s = 200 * 4096 * (256 + 128) * 2 / L2_BYTES_S / 0.7
    dram_s = 2 * (2 * 2560 * 4096 + 2560 * 2560) / 1e12 / 0.85
    main_loop_s = (compute_s**3 + l2_s**3 + dram_s**3) ** (1 / 3)
    expected_s = 4e-6 + 2 * 0.3e-6 + 128 * 20 / 1e9 + main_loop_s
    assert expected_s == pytest.approx(351.5e-6, rel=1e-3)
    at_starting_values = TileWave().terms(tiled_work(rows(**shape)))
    assert at_starting_values.time.item() == pytest.approx(expected_s)


def test_a_last_wave_that_is_not_full_leaves_sms_idle():
    found = tiling(m=2561, n=2560, k=4096)
    assert found["blocks"] % 100
    assert found["busy_share"] == pytest.approx(found["blocks"] / (100 * found["waves"]))


def test_a_deep_product_with_one_tile_splits_its_reduction():
    found = tiling(m=16, n=16, k=2**20)
    assert (found["splits"], found["blocks"]) == (32, 32)
    assert found["reduction_s"] == pytest.approx(2 * 32 * 16 * 16 * 4 / L2_BYTES_S)


def test_operands_are_read_again_only_where_l2_cannot_hold_them():
    assert tiling(m=4096, n=4096, k=4096)["reread_s"] == 0  # exactly 64 MiB
    assert tiling(m=16384, n=16384, k=4096)["reread_s"] > 0


def test_a_causal_mask_saves_nearly_half_of_long_attention():
    shape = {"batch_size": 4, "num_heads": 32, "seq_len": 8192, "head_dim": 128}
    masked, whole = (tiling(operator="attention", causal=flag, **shape) for flag in (1, 0))
    assert whole["tensor_s"] == pytest.approx(4 * 4 * 32 * 8192**2 * 128 / 2e14)
    assert masked["tensor_s"] / whole["tensor_s"] == pytest.approx(0.5, abs=0.01)


@given(*[st.integers(1, 20_000)] * 3)
def test_padding_never_takes_work_away(m, n, k):
    found = tiling(m=m, n=n, k=k)
    assert found["tensor_s"] >= 2 * m * n * k / 2e14 * (1 - 1e-9)
    assert 0 < found["busy_share"] <= 1 + 1e-9


def test_it_declines_other_operators():
    other = rows("elementwise", m=1e6)
    both = pd.concat([other, rows(m=64, n=64, k=64)], ignore_index=True)
    both = both.assign(kernel="k", gpu="g", architecture="a")
    model = TileWave().fit(both, [1e-5, 1e-5])
    with pytest.raises(NotApplicable, match="covers only"):
        model.predict(other)
    assert np.isnan(model.predict(both)).tolist() == [True, False]


def timed_products():
    """The simulated table has no operator, so the checks of every model pass this one by."""
    cells = product(["fp16", "fp32"], ["T4", "L4", "A100 SXM 80GB"], [64, 256, 1024, 4096])
    table = pd.DataFrame(cells, columns=["precision", "gpu", "m"])
    table = table.assign(kernel=table["precision"], operator="gemm", n=table["m"], k=table["m"])
    speeds = table["gpu"].map({"T4": 2e12, "L4": 5e12, "A100 SXM 80GB": 8e12})
    return table.assign(time_s=(1e7 + table["m"] ** 3) / speeds)


def test_it_passes_the_model_check():
    check_model(TileWave(), load_dataset(timed_products()))


def test_no_prediction_moves_with_the_scored_times(fit_folds):
    table = timed_products()
    other = table.assign(time_s=table["time_s"] * np.where(table["gpu"] == "L4", 3, 1))
    first, second = (
        next(fit_folds(data, {"model": "tile-wave"}, folds=["L4"]))[0] for data in (table, other)
    )
    assert first["predicted_s"].count() == 8
    assert first["predicted_s"].equals(second["predicted_s"])
    assert not first["time_s"].equals(second["time_s"])
