"""A GPU that the catalogue does not know by name is taken from what its export says of it."""

import json

import pytest
from pytest import approx


def nvbench(make, **device):
    document = json.loads(make.nvbench_json((8, 2e-5)))
    return json.dumps(document | {"devices": [{"id": 1, **device}]})


def described(name, version, sms, gib=0):
    facts = {"sm_version": version, "number_of_sms": sms, "global_memory_size": gib * 2**30}
    return facts | {"name": name}


def test_a_trace_of_a_v100_in_a_workstation(imported, case):
    frame = imported(case("v100_dgxs.json")).frame
    assert set(frame["gpu"]) == {"V100 SXM 32GB"}
    assert (frame["launches"].sum(), frame["total_time_s"].sum()) == (2, approx(9.6e-3))


@pytest.mark.parametrize(
    ("device", "gpu"),
    [
        (described("Tesla V100-DGXS-16GB", 700, 80), "V100 SXM 16GB"),
        (described("NVIDIA PG506-Z", 800, 108, 39.4), "A100 PCIe 40GB"),
        (described("NVIDIA H100", 900, 114), "H100 PCIe"),
        (described("NVIDIA Graphics Device", 890, 58, 22), "L4"),
        # These could be cards of very different speeds.
        (described("NVIDIA PG506-Z", 800, 108), "NVIDIA PG506-Z"),
        (described("RTX 4090 Laptop GPU", 890, 128, 24), "RTX 4090 Laptop GPU"),
    ],
)
def test_the_catalogue_serves_only_where_it_fits(make, imported, device, gpu):
    assert imported(nvbench(make, **device)).frame["gpu"].tolist() == [gpu]


def test_two_cards_do_not_become_one(make, imported):
    names = ["Tesla V100-DGXS-32GB", "Tesla V100-SXM2-32GB"]
    frame = imported(*(nvbench(make, **described(name, 700, 80)) for name in names)).frame
    assert frame["gpu"].tolist() == [names[0], "V100 SXM 32GB"]


def test_nvbench_describes_its_gpu(loaded, case):
    frame = loaded(case("nvbench_own_gpu.json")).frame
    columns = ["gpu", "sm_count", "clock_mhz", "bandwidth_gb_s", "l2_mib", "peak_flops"]
    expected = ["Quadro Z900", 72, 1500, 800, 6, 2 * 72 * 64 * 1.5e9]
    assert frame[columns].to_numpy().tolist() == [expected] * 2


def test_trtexec_describes_its_gpu(make, loaded):
    facts = "X9\nCompute Clock Rate: 2.04 GHz\nMemory Bus Width: 192 bits (ECC enabled)\n"
    text = make.trtexec_log(("conv", 1)).replace("L4\n", facts + "Memory Clock Rate: 6.25 GHz\n")
    row = loaded(text).frame.iloc[0]
    assert [row["bandwidth_gb_s"], row["peak_flops"]] == approx([300, 2 * 58 * 128 * 2.04e9])


@pytest.mark.parametrize(
    ("context", "gpu"),
    [({"gpu_name": "NVIDIA L4"}, "L4"), ({"hdp_name": "AMD Instinct MI300X"}, "MI300X")],
)
def test_google_benchmark_may_name_its_gpu(make, imported, context, gpu):
    document = json.loads(make.google_benchmark(("add/64/manual_time", 9, {})))
    assert imported(json.dumps(document | {"context": context})).frame.at[0, "gpu"] == gpu
