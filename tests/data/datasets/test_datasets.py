"""The public datasets, against their authors' files and against arithmetic."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from evalkit._support.errors import InputError
from evalkit.data.datasets import DATASETS, fetch_dataset, get_dataset, hiding_sources, read_dataset
from evalkit.data.load import load_measurements
from evalkit.data.steps import parts_of
from evalkit.results.regret import regret
from evalkit.spec.schema import DataSpec

# Rows, kernels and GPUs, once repeats are merged.
DOWNLOADED = {
    "amaris2016": (9390, 9, 9),
    "amaris2016-copies": (1194, 2, 9),
    "amaris2016-published": (9688, 9, 10),
    "autotuning": (25_261, 1, 6),
    "deepbench": (4251, 4, 10),
    "ginkgo": (2340, 5, 8),
    "gpu-benches": (2148, 6, 10),
    "gpu-benches-power": (289, 1, 5),
    "kernelbench": (2249 - 250 - 5, 250, 9),  # less a second L40S, and five repeats
    "llm-layers": (4560, 10, 5),
    "llm-steps": (22, 2, 11),
    "moe": (33_264, 1, 11),
    "neusight": (38_592 - 6, 15, 10),
    "neusight-steps": (113, 18, 11),
    "opendwarfs": (1144, 37, 11),
    "rodinia": (4684, 6, 9),
    "timm": (6326, 1284, 4),
    "zeus": (1609, 5, 4),
}
ACCUSATIONS = {
    "hidden-timing",
    "unknown-gpu",
    "no-peak",
    "ignored-columns",
    "too-fast",
    "dropped",
    "unit",
}


@pytest.fixture(scope="module")
def audited(mirror):
    """Each dataset as a run loads it, read once. Do not change it."""
    return cache(lambda name: load_measurements(DataSpec(source=[name])))


@pytest.fixture(scope="module")
def load(audited):
    return lambda name: audited(name).frame


@pytest.mark.parametrize("name", DOWNLOADED)
def test_a_dataset_loses_no_row_and_the_audit_finds_no_fault(audited, name):
    data = audited(name)
    table = data.frame
    assert (len(table), table["kernel"].nunique(), table["gpu"].nunique()) == DOWNLOADED[name]
    assert (table["time_s"] > 0).all()
    assert table["peak_flops"].notna().all()
    assert [found.message for found in data.findings if found.kind in ACCUSATIONS] == []
    (credit,) = data.credits
    assert credit.licence in ("MIT", "Apache-2.0", "CC BY 4.0", "GPL-3.0")


def test_every_dataset_is_tested_and_five_are_sealed():
    names = set(DATASETS.built_in())
    assert names == {*DOWNLOADED, "datacenter", "datacenter-vllm"}
    sealed = {name for name in names if get_dataset(name).sealed}
    assert sealed == {"deepbench", "ginkgo", "gpu-benches", "gpu-benches-power", "timm"}


def test_datasets_from_the_same_authors_are_one_source():
    sources = {name: get_dataset(name).source for name in DATASETS.built_in()}
    assert {name: source for name, source in sources.items() if source != name} == {
        "amaris2016-copies": "amaris2016",
        "amaris2016-published": "amaris2016",
        "rodinia": "amaris2016",
        "datacenter-vllm": "datacenter",
        "gpu-benches-power": "gpu-benches",
        "neusight-steps": "neusight",
        "llm-steps": "moe",
    }


def test_only_the_autotuners_configs_do_the_same_work(load):
    def regret_of_a_constant(name):
        return regret(load(name).rename(columns={"time_s": "measured_s"}).assign(predicted_s=1.0))

    assert regret_of_a_constant("autotuning") > 100
    for name in ("moe", "neusight", "deepbench", "opendwarfs", "amaris2016", "rodinia"):
        assert np.isnan(regret_of_a_constant(name)), name


def test_the_slow_strides_of_amaris2016_are_no_spikes(load):
    rows = load("amaris2016").query("kernel == 'MAU' and gpu == 'GTX 680'")
    times = rows.query("threads_per_block == 256").set_index("problem_size")["time_s"]
    assert times[7680] > 4 * times[7936]


def test_amaris_counters_have_one_name_on_both_architectures(load):
    rows = load("amaris2016").query("kernel == 'MMGC' and problem_size == 256")
    assert rows["architecture"].nunique() == 2
    assert (rows["global_load_requests"] == 2 * 256**3 / 32).all()
    assert (rows["counted_flops"] == 2 * 256**3).all()


def test_rodinia_tells_launches_apart_by_their_work(load):
    table = load("rodinia")
    configs = table.groupby("kernel")["config"].nunique()
    assert (configs["lud_diagonal"], configs["heartwall"], configs["hotspot"]) == (1, 3, 5)
    assert table["launches"].sum() == 241_000
    assert set(table.query("kernel == 'hotspot'")["precision"]) == {"fp64"}
    assert table.groupby("kernel")["shared_bytes_per_block"].nunique().max() == 1


def test_the_reduction_that_neusight_calls_n_is_k(load):
    rows = load("neusight").query("kernel == 'bmm'")
    theirs = rows["config"].str.extract(r"b=(\d+) m=(\d+) n=(\d+) k=(\d+)").astype(float)
    batch, height, reduction, width = theirs.to_numpy().T
    assert (rows["k"] == reduction).all()
    assert (rows["n"] == width).all()
    assert (rows["flops"] == 2 * batch * height * reduction * width).all()
    elements = height * reduction + reduction * width + height * width
    assert (rows["bytes"] == 4 * batch * elements).all()


def test_the_work_of_a_mixture_of_experts(load):
    rows = load("moe")
    tokens, experts, topk, hidden, inner = (
        rows[name]
        for name in ("num_tokens", "num_experts", "topk", "hidden_size", "intermediate_size")
    )
    weights = 2 * np.minimum(experts, tokens * topk) * inner * hidden
    assert (rows["flops"] == 4 * tokens * topk * hidden * inner).all()
    assert (rows["bytes"] == 2 * (tokens * hidden + weights + 2 * tokens * topk * inner)).all()


def test_the_autotuners_rankings_barely_cross_vendors(load):
    times = load("autotuning").pivot(index="config", columns="gpu", values="time_s")
    assert len(times.dropna()) == 3832
    from_a100 = times.corr("spearman")["A100 PCIe 40GB"]
    others = ["RTX A4000", "MI250X", "Radeon PRO W7800"]
    assert from_a100[others].tolist() == pytest.approx([0.89, 0.46, 0.08], abs=0.005)


def test_deepbench_has_the_same_shapes_on_sheets_whose_columns_are_swapped(load):
    rows = load("deepbench")
    gpus = rows.groupby(["kernel", "config"])["gpu"].nunique()
    assert (gpus["gemm"] == 10).sum() == 149
    assert (gpus["conv_forward"] == 10).sum() == 90
    # DeepSpeech's first layer: a 5 by 20 filter, in strides of 2, gives 79 by 341 results.
    first = rows.query("kernel == 'conv_forward' and width == 700 and batch_size == 4")
    assert set(first["flops"]) == {2 * 4 * 32 * 5 * 20 * 79 * 341}


def test_opendwarfs_features_are_the_same_on_every_gpu(load):
    rows = load("opendwarfs")
    workloads = rows.groupby(["kernel", "config"])
    assert workloads.ngroups == 104
    assert (workloads[["opcode", "workitems", "application"]].nunique() == 1).all(axis=None)
    assert rows.query("application == 'hmm'")["kernel"].nunique() == 17


def test_kernelbench_goes_by_each_rows_hardware(load):
    programs = load("kernelbench")["gpu"].value_counts()
    assert programs[["A10", "A10G", "A100 SXM 40GB", "L40S"]].tolist() == [140, 110, 245, 250]
    assert not any("matx3" in str(path) for path in fetch_dataset("kernelbench"))


def test_two_llm_layers_line_up_on_all_five_gpus(load):
    rows = load("llm-layers")
    gpus = rows.groupby(["kernel", "config"])["gpu"].nunique()
    assert gpus[gpus == 5].groupby("kernel").size().to_dict() == {"down_proj": 152, "o_proj": 152}
    one_token = rows.query("m == 1").set_index(["kernel", "gpu"])
    head = one_token.loc["lm_head", "H100 SXM"]
    assert head["flops"] == 2 * 128_256 * 4096
    assert head["bytes"] / head["time_s"] == pytest.approx(2.9e12, rel=0.03)
    assert one_token.loc[("act_fn", "RTX 4090"), "bytes"] == 3 * 14_336 * 2


def test_ginkgos_times_are_in_one_unit_and_its_work_follows_the_format(load):
    rows = load("ginkgo")
    assert rows.groupby("gpu")["time_s"].min().between(1e-6, 1e-4).all()
    assert "hybrid" not in set(rows.query("gpu == 'P100 PCIe 16GB'")["kernel"])
    nonzeros, height, width = rows["nonzeros"], rows["rows"], rows["cols"]
    indices = nonzeros.where(rows["kernel"] == "coo", height)
    assert (rows["bytes"] == 12 * nonzeros + 4 * indices + 8 * (height + width)).all()
    assert (rows["flops"] == 2 * nonzeros).all()
    assert (rows.groupby("config")["row_length_variance"].nunique() == 1).all()


def test_a_streaming_kernels_time_gives_back_its_whole_rate(load):
    rows = load("gpu-benches")
    rates = rows["bytes"] / rows["time_s"] / 1e9
    np.testing.assert_allclose(rates, rates.round())
    assert (rates / rows["bandwidth_gb_s"]).groupby(rows["gpu"]).max().between(0.55, 1.05).all()
    assert set(rows.query("kernel == 'triad'")["bytes"]) == {4 * 8 * 2**28}


@pytest.mark.parametrize("name", ["gpu-benches-power", "zeus"])
def test_power_and_energy_are_outcomes_that_no_model_sees(audited, name):
    data = audited(name)
    assert {"power_w", "energy_j"} <= set(data.having("timing"))
    np.testing.assert_allclose(data.frame.eval("energy_j / time_s"), data.frame["power_w"])


def test_the_clock_under_load_is_no_setting(audited):
    data = audited("gpu-benches-power")
    rows = data.frame.query("gpu == 'L40'")
    assert data.roles["loaded_clock_mhz"] == "timing"
    assert rows["loaded_clock_mhz"].agg(["min", "max"]).tolist() == pytest.approx(
        [1800, 2505], 0.01
    )
    assert rows["clock_mhz"].nunique() == 1
    assert (rows["flops"] / rows["bytes"] == (1 + rows["its"]) / 4).all()


def test_timm_lines_up_by_model_and_image_size(load):
    rows = load("timm")
    assert (rows.groupby(["kernel", "config"])["gpu"].nunique() == 4).sum() == 1440
    assert rows["flops"].isna().sum() == 1
    families = rows.groupby("kernel")["family"].first()
    assert families[["resnet50", "vit_base_patch16_224"]].tolist() == ["resnet", "vit"]
    assert rows["family"].notna().all()


def test_a_power_limit_is_part_of_a_zeus_workload(load):
    rows = load("zeus")
    assert (rows.groupby(["kernel", "config"])["gpu"].nunique() == 4).sum() == 216
    assert rows["config"].str.contains(r"power_limit_w=\d+$").all()


def parts(steps, name):
    found = parts_of(steps[steps["kernel"] == name].head(1))
    return found.rows.assign(count=found.count)


def test_a_step_of_bert_repeats_its_layer(load):
    products = parts(load("neusight-steps"), "bert_large-inf-512-8").query("kernel == 'bmm'")
    layers, batch, heads, length, head_dim = 24, 8, 16, 512, 64
    assert products["count"].tolist() == [layers, layers]
    assert set(products["flops"]) == {2 * batch * heads * length**2 * head_dim}


def test_serving_multiplies_every_token_by_every_weight(load):
    products = parts(load("llm-steps"), "Qwen2.5-14B-arxiv_8").query("operator == 'gemm'")
    hidden, inner, vocabulary, layers = 5120, 13_824, 152_064, 48
    weights = layers * hidden * (2 * hidden + 2 * 8 * 128 + 3 * inner)
    requests, prompt_tokens, iterations = 8, 27_966, 122
    tokens = prompt_tokens + requests * (iterations - 1)
    expected = 2 * (tokens * weights + requests * iterations * hidden * vocabulary)
    assert products["flops"] @ products["count"] == pytest.approx(expected)


def test_a_served_batchs_time_is_the_median_of_its_repeats(load):
    (path,) = (path for path in fetch_dataset("llm-steps") if path.name == "e2e_A40.jsonl")
    medians = pd.read_json(path, lines=True).groupby("run_name")["total_latency"].median()
    ours = load("llm-steps").query("gpu == 'A40'").set_index("kernel")["time_s"]
    assert ours.to_dict() == pytest.approx(medians.to_dict())


def test_hiding_a_source_hides_each_of_its_datasets(mirror):
    with hiding_sources(["amaris2016"]), pytest.raises(InputError, match="may not load"):
        read_dataset("rodinia")
    with hiding_sources(["amaris2016"]):
        assert len(read_dataset("llm-layers").frame) == 4560
    with hiding_sources(["llm-layers"]):
        pass
    assert len(read_dataset("llm-layers").frame) == 4560
