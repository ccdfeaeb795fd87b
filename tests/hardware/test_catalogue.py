"""The catalogue's figures, and its names."""

import numpy as np
import pytest

from evalkit.hardware.catalogue import built_in_catalogue

CATALOGUE = built_in_catalogue()
TABLE = CATALOGUE.table


@pytest.mark.parametrize(
    ("spelling", "gpu"),
    [
        ("NVIDIA H800", "H800"),
        ("NVIDIA H800 PCIe", "H800 PCIe"),
        ("NVIDIA GB10", "GB10"),
        ("NVIDIA GeForce RTX 4090 D", "RTX 4090 D"),
        ("4090", "RTX 4090"),
        ("A4500", "RTX A4500"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000"),
        ("NVIDIA RTX PRO 6000 Blackwell Workstation Edition", "RTX PRO 6000 Workstation"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTX PRO 6000 Max-Q"),
        ("AMD Instinct MI250X/MI250", "MI250X"),
        ("AMD Instinct MI355X", "MI355X"),
        ("AMD Radeon PRO W7800", "Radeon PRO W7800"),
        ("Intel(R) Arc(TM) Pro B60 Graphics", "Arc Pro B60"),
        ("NVIDIA A2", "A2"),
        ("NVIDIA A16", "A16"),
        ("A2000", "RTX A2000"),
        ("NVIDIA RTX A2000 12GB", "RTX A2000 12GB"),
        ("NVIDIA RTX 2000 Ada Generation", "RTX 2000 Ada"),
        ("NVIDIA RTX 4000 SFF Ada Generation", "RTX 4000 SFF Ada"),
        ("5000 Ada", "RTX 5000 Ada"),
        ("NVIDIA RTX PRO 4500 Blackwell", "RTX PRO 4500"),
        ("4060 Ti", "RTX 4060 Ti"),
        ("RTX 4060 Ti 8 GB", "RTX 4060 Ti 8GB"),
        ("Quadro RTX 4000", None),
        ("NVIDIA RTX 2000 Ada Generation Laptop GPU", None),
        ("AMD Radeon Graphics", None),
        ("AMD Radeon PRO", None),
        ("RTX 4090 Laptop GPU", None),
    ],
)
def test_a_drivers_name_is_found(spelling, gpu):
    assert CATALOGUE.resolve(spelling) == gpu


def test_every_name_and_alias_means_its_own_gpu():
    for gpu, aliases in TABLE["aliases"].fillna("").items():
        for spelling in filter(None, [gpu.lower(), *aliases.split("|")]):
            assert CATALOGUE.resolve(spelling) == gpu


def test_the_editions_of_the_rtx_pro_6000_differ_in_bandwidth():
    assert TABLE.at["RTX PRO 6000", "bandwidth_gb_s"] == 1597
    assert TABLE.at["RTX PRO 6000 Workstation", "bandwidth_gb_s"] == 1792


def test_every_gpu_has_what_the_roofline_needs():
    needed = ["sm_count", "fp32_lanes_per_sm", "clock_mhz", "bandwidth_gb_s", "fp64_gflops"]
    assert (TABLE[needed] > 0).all(axis=None)


def test_every_gpu_has_its_memory_and_a_name_that_gives_a_size_agrees():
    assert (TABLE["memory_gib"] > 0).all()
    spellings = TABLE.index.to_series() + "|" + TABLE["aliases"].fillna("")
    named = spellings.str.extract(r"(\d+)GB")[0].astype(float).dropna()
    assert len(named) > 20
    assert named.to_dict() == TABLE.loc[named.index, "memory_gib"].to_dict()


@pytest.mark.parametrize(
    ("gpu", "reported_bytes"),
    [("H100 NVL", 62914560), ("B300", 132644864), ("GB200", 135528448), ("GB300", 135528448)],
)
def test_the_l2_size_is_what_the_driver_reports(gpu, reported_bytes):
    assert TABLE.at[gpu, "l2_mib"] * 2**20 == reported_bytes


def test_only_filled_cells_are_marked_unconfirmed():
    for gpu, names in TABLE["unconfirmed"].dropna().items():
        assert TABLE.loc[gpu, names.split("|")].notna().all(), gpu


@pytest.mark.parametrize("rating", ["tf32_tflops", "bf16_tflops", "fp8_tflops", "int8_tops"])
def test_a_matrix_rating_is_near_a_power_of_two_for_each_sm_and_cycle(rating):
    """Hardware is built so, which catches a mistyped figure or a sparse one's clock."""
    clock_hz = 1e6 * TABLE["rated_clock_mhz"].fillna(TABLE["clock_mhz"])
    per_cycle = np.log2(1e12 * TABLE[rating] / TABLE["sm_count"] / clock_hz).dropna()
    assert per_cycle[(per_cycle - per_cycle.round()).abs() > 0.15].empty
