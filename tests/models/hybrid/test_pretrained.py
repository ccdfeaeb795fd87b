"""The pretrained hybrid, and the physical rules that its times from shapes obey."""

import numpy as np
import pandas as pd
import pytest
from helpers import small_table

from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.specifications import with_specifications
from evalkit.models.hybrid.model import Hybrid
from evalkit.operators.shapes import OPERATORS, with_work

NO_ROWS = pd.DataFrame(columns=["kernel", "config", "gpu"], dtype="str")


def gemms(gpu, sizes, **changes):
    rows = pd.DataFrame({"m": sizes, "n": sizes, "k": sizes, "config": map(str, sizes)})
    rows = rows.assign(**{"kernel": "gemm", "operator": "gemm", "precision": "bf16"} | changes)
    return with_specifications(with_work(rows.assign(gpu=gpu)), load_catalogue())[0]


@pytest.fixture(scope="module")
def model():
    return Hybrid(pretrained=True).fit(NO_ROWS, [])


@pytest.mark.parametrize("gpu", ["A100 SXM 80GB", "H200 SXM", "B200", "RTX 4090", "MI300X"])
def test_a_large_gemm_reaches_a_usual_share_of_the_peak(model, gpu):
    rows = gemms(gpu, [8192])
    share = rows["flops"] / rows["peak_flops"] / model.predict(rows)
    assert 0.4 < share[0] < 1.05


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp8"])
@pytest.mark.parametrize("gpu", ["H100 SXM", "L40S", "B200"])
def test_work_that_streams_from_dram_reaches_a_usual_share_of_the_bandwidth(model, gpu, precision):
    shapes = [
        {"operator": name, "m": 2**16, "k": 4096} for name in ("norm", "softmax", "elementwise")
    ]
    shapes.append({"operator": "gemm", "m": 16, "n": 2**15, "k": 2**14})
    decoding = {"batch_size": 64, "seq_len": 8192, "query_len": 1, "num_heads": 8, "head_dim": 128}
    shapes.append({"operator": "attention", **decoding})
    rows = pd.DataFrame(shapes).assign(kernel="k", config="", gpu=gpu, precision=precision)
    rows = with_specifications(with_work(rows), load_catalogue())[0]
    share = rows["bytes"] / rows["bandwidth_bytes_s"] / model.predict(rows)
    assert share.between(0.4, 1).all()


def test_a_strided_operand_costs_about_an_sm_cycle_for_each_element(model):
    rows = gemms("H100 SXM", [4096], operator="elementwise").drop(columns="n")
    addressing_s = 4096**2 / (132 * 1.98e9)
    assert model.predict(rows) < addressing_s < model.predict(rows.assign(strided=1))


def test_a_librarys_small_loss_carries_over_less_to_another_architecture(model):
    measured = gemms("H100 SXM", [4096])
    slowed = Hybrid(pretrained=True).fit(measured, 1.4 * model.predict(measured))
    sibling, other = (
        (slowed.predict(rows) / model.predict(rows)).item()
        for rows in (gemms("H200 SXM", [4096]), gemms("A100 SXM 80GB", [4096]))
    )
    assert sibling == pytest.approx(1.4, rel=0.05)
    assert 1 < other < 1.25


def test_the_interval_from_shapes_is_wider_for_another_vendors_libraries(model):
    nvidia, amd = (
        (model.interval(rows)[1] / model.predict(rows)).item()
        for rows in (gemms("H100 SXM", [4096]), gemms("MI300X", [4096]))
    )
    assert amd > 1.2 * nvidia


def test_it_adapts_to_what_the_user_measured(model):
    measured = gemms("H100 SXM", [1024, 2048, 4096, 8192])
    adapted = Hybrid(pretrained=True).fit(measured, 3 * model.predict(measured))
    for asked in (gemms("H100 SXM", [3072]), gemms("H200 SXM", [4096])):
        assert adapted.predict(asked) == pytest.approx(3 * model.predict(asked), rel=0.2)


LARGEST = {"m": 2**15, "n": 2**14, "k": 2**14, "seq_len": 2**15, "batch_size": 64, "topk": 8}
LARGEST |= {"num_tokens": 2**13, "hidden_size": 2**13, "intermediate_size": 2**13}
SPECIFICATIONS = ["sm_count", "clock_mhz", "bandwidth_bytes_s", "l2_mib", "tdp_w", "peak_flops"]


def random_shapes(seed):
    """Two shapes of every operator, with its required dimensions only."""
    random = np.random.default_rng(seed)
    shapes = []
    for name, operator in OPERATORS.items():
        for precision in ("fp32", "fp16"):
            shape = {
                dimension: np.round(LARGEST.get(dimension, 128) ** random.uniform(0.3, 1))
                for dimension in operator.required
            }
            shape |= {"filter_height": 3} if name == "convolution" else {}
            shapes.append(shape | {"operator": name, "precision": precision})
    shapes = pd.DataFrame(shapes)
    return shapes.assign(kernel=shapes["operator"], config=shapes.index.astype(str))


def on_every_gpu(shapes):
    catalogue = load_catalogue()
    rows = with_work(shapes).merge(pd.Series(catalogue.table.index, name="gpu"), how="cross")
    rows = with_specifications(rows, catalogue)[0]
    return rows.assign(peak_flops=rows["peak_flops"].fillna(rows["peak_fp32_flops"]))


@pytest.fixture(scope="module")
def everywhere():
    return on_every_gpu(random_shapes(0))


def test_more_work_never_takes_less_time(model, everywhere):
    times = model.predict(everywhere)
    assert np.isfinite(times).all()
    for name in ("m", "n", "k", "batch_size", "seq_len", "num_heads", "num_tokens", "out_channels"):
        larger = everywhere.drop(columns=["flops", "bytes"]).assign(**{name: everywhere[name] + 7})
        assert (model.predict(with_work(larger)) >= times * (1 - 1e-9)).all(), name


def test_of_any_two_gpus_the_one_with_no_worse_specification_is_no_slower(model, everywhere):
    first_years = load_catalogue().table.groupby("architecture")["year"].min()
    years = everywhere["architecture"].map(first_years)
    rows = everywhere.assign(time=model.predict(everywhere), year=years)
    compared = 0
    for _, of_shape in rows.groupby("config"):
        facts = of_shape[[*SPECIFICATIONS, "year"]].to_numpy(float)
        better, worse = np.nonzero((facts[:, None] >= facts).all(axis=2))
        times = of_shape["time"].to_numpy()
        assert (times[better] <= times[worse] * (1 + 1e-9)).all(), of_shape["operator"].iloc[0]
        compared += (better != worse).sum()
    assert compared > 10_000


@pytest.mark.parametrize("name", SPECIFICATIONS)
def test_a_better_specification_never_takes_longer(model, everywhere, name):
    better = everywhere.assign(**{name: 1.5 * everywhere[name]})
    assert (model.predict(better) <= model.predict(everywhere) * (1 + 1e-9)).all()


def test_nothing_beats_dram_on_data_of_several_l2s_or_within_a_step(model, everywhere):
    from_dram_s = everywhere["bytes"] / everywhere["bandwidth_bytes_s"]
    is_large = everywhere["bytes"] > 3 * 2**20 * everywhere["l2_mib"]
    assert (model.interval(everywhere)[0] >= from_dram_s)[is_large].all()
    assert (model.interval(everywhere.assign(in_step=1))[0] >= from_dram_s).all()


def test_bare_work_in_16_bits_is_a_matrix_product(model):
    rows = gemms("H100 SXM", [8192], precision="fp16")
    bare = rows.drop(columns=["operator", "m", "n", "k"])
    assert model.predict(bare) == pytest.approx(model.predict(rows), rel=0.05)
    low, high = model.interval(bare)
    assert high[0] / low[0] < 3


def test_in_a_comparison_it_declines_the_gpus_that_it_was_pretrained_on(fit_folds):
    table = small_table().replace({"gpu": {"L4": "RTX 4080"}})
    folds = fit_folds(table, {"model": "hybrid", "params": {"pretrained": True}})
    assert {rows["gpu"][0]: outcome.status for rows, outcome in folds} == {
        "H100 SXM": "not-applicable",
        "RTX 4080": "ok",
        "T4": "not-applicable",
    }
