"""A user's table of GPUs, and the names in the catalogue."""

from pathlib import Path

import pytest

from evalkit import InputError
from evalkit.data.readers.gpu_table import load_catalogue

CASES = Path(__file__).parents[2] / "cases"


def test_remarks_in_a_table_of_gpus_are_passed_over():
    assert load_catalogue(CASES / "gpus_with_remarks.csv").table.at["Proto", "sm_count"] == 96


@pytest.mark.parametrize("title", ["memory_gib", "Memory (GiB)", "Memory (GB)"])
def test_a_table_of_gpus_gives_their_memory(saved, title):
    (path,) = saved(f"gpu,{title}\nProto,48\n")
    assert load_catalogue(path).table.at["Proto", "memory_gib"] == 48


@pytest.mark.parametrize("text", ["architectur\nProto,Ada", "SMs\nProto,96", "BW\nProto,900 GB/s"])
def test_an_unknown_specification_of_a_gpu_is_refused(saved, text):
    with pytest.raises(InputError, match="unknown column"):
        load_catalogue(*saved(f"gpu,{text}\n"))


@pytest.mark.parametrize(
    ("spelt", "gpu"),
    [
        ("NVIDIA GeForce RTX 3080", "RTX 3080"),
        ("rtx3080ti", "RTX 3080 Ti"),
        ("4090", "RTX 4090"),
        ("A6000", "RTX A6000"),
        ("NVIDIA A10G", "A10G"),
        ("A10", "A10"),
        ("Tesla V100-SXM2-32GB (1)", "V100 SXM 32GB"),
        ("A100 40 GB SXM4", "A100 SXM 40GB"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("AMD Instinct MI250X", "MI250X"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("GTX 1660", None),
        ("RTX 3080 12GB", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
    ],
)
def test_gpu_spellings(spelt, gpu):
    assert load_catalogue().resolve(spelt) == gpu


@pytest.mark.parametrize("spelt", ["A100", "A100 80GB", "H100", "RTX 6000", "GTX 1060"])
def test_ambiguous_gpus_are_refused(spelt):
    with pytest.raises(InputError, match="ambiguous"):
        load_catalogue().resolve(spelt)


def test_the_catalogue_agrees_with_itself_and_with_published_peaks():
    catalogue = load_catalogue()
    table = catalogue.table
    assert len(table) >= 60
    for gpu, row in table.fillna({"aliases": "", "unconfirmed": ""}).iterrows():
        assert {
            catalogue.resolve(name) for name in [gpu.upper(), *row["aliases"].split("|")] if name
        } == {gpu}
        assert set(filter(None, row["unconfirmed"].split("|"))) <= set(table)
    tflops = 2e-6 * table["sm_count"] * table["fp32_lanes_per_sm"] * table["clock_mhz"]
    published = {
        "A10": 31.2,
        "V100 SXM 16GB": 15.7,
        "V100S": 16.4,
        "H100 PCIe": 51.2,
        "RTX 3090": 35.6,
    }
    assert tflops[list(published)].tolist() == pytest.approx(list(published.values()), rel=0.005)
