"""The analytical models against their sources' worked examples, and arithmetic done by hand."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit import NotApplicable, added
from evalkit.hardware.occupancy import block_limits, resident_blocks
from evalkit.models.analytical import kothapalli, mwp_cwp, zhang_owens
from evalkit.models.analytical.bandwidth_scaling import BandwidthScaling
from evalkit.models.analytical.idioms import Idioms, idioms_of
from evalkit.models.analytical.quantitative_roofline import QuantitativeRoofline, roofline_terms
from evalkit.models.analytical.wave_scaling import WaveScaling
from evalkit.models.analytical.work_flow_graph import WorkFlowGraph
from evalkit.models.counters import uncoalesced_share

# Hong and Kim's tiled matrix multiplication
TILED = {
    "bandwidth": 80,
    "sms": 16,
    "issue": 4,
    "mem_ld": 420,
    "dd_u": 10,
    "dd_c": 4,
    "k": 32,
    "bytes": 128,
}
TILED |= {"blocks": 80, "active_blocks": 5, "n": 20, "comp": 27, "uncoal": 6, "coal": 0, "sync": 6}
COUNTED = [
    mwp_cwp.MwpCwp,
    kothapalli.Kothapalli,
    zhang_owens.ZhangOwens,
    WorkFlowGraph,
    QuantitativeRoofline,
]


def row(values=(), **more):
    return pd.DataFrame([dict(values) | more])


def launch(blocks=80, instructions=100, loads=4, l2_bytes=128, shared=0, conflicts=1, **more):
    """An invented launch with counts for each warp, on ten 1 GHz SMs.

    Eighty blocks are one wave of 64 warps an SM.
    """
    warps = 8 * blocks
    gpu = {"compute_capability": 5.2, "sm_count": 10, "fp32_lanes_per_sm": 128, "clock_mhz": 1000}
    counts = {
        "warp_instructions": warps * instructions,
        "global_load_requests": warps * loads,
        "shared_load_requests": warps * shared,
        "shared_load_transactions": warps * shared * conflicts,
        "load_store_instructions": 32 * warps * (loads + shared),
        **dict.fromkeys(("l2_bytes", "counted_bytes"), warps * loads * l2_bytes),
        **dict.fromkeys(("fp32_instructions", "fp32_fma_instructions"), 16 * warps * instructions),
        **dict.fromkeys(
            ("global_store_requests", "shared_store_requests", "shared_store_transactions"), 0
        ),
    }
    rest = {
        "kernel": "k",
        "gpu": "g",
        "blocks": blocks,
        "threads_per_block": 256,
        "integer_instructions": 0,
    }
    return row(
        gpu | counts | rest | {"bandwidth_bytes_s": 1e11, "peak_fp32_flops": 2.56e12}, **more
    )


@pytest.mark.parametrize(
    ("capability", "threads", "registers", "shared", "limits", "blocks"),
    [(9.0, 256, 40, 8192, [32, 8, 6, 25], 6), (8.6, 96, 72, 0, [16, 16, 9, 100], 9)],
)
def test_occupancy_matches_the_cuda_header(capability, threads, registers, shared, limits, blocks):
    work = row(
        compute_capability=capability, threads_per_block=threads, registers_per_thread=registers
    )
    work["shared_bytes_per_block"] = shared
    assert block_limits(work).iloc[0].tolist() == limits
    assert resident_blocks(work).item() == blocks


@pytest.mark.parametrize("variant", ["published", "corrected"])
def test_mwp_cwp_gives_the_papers_example(variant):
    terms = mwp_cwp.cycles(row(TILED), variant)
    assert terms.time.item() == 50728.1875
    assert terms.time.item() == pytest.approx(50738, rel=1e-3)
    assert terms.parts["synchronisation"].item() == 12300


def test_mwp_cwp_gives_the_papers_intermediate_values():
    expected = {
        "mem_l": 730,
        "departure": 320,
        "mwp": 2.28125,
        "mwp_bandwidth": 28.515625,
        "cwp": 20,
        "rep": 1,
    }
    expected |= {"comp_cycles": 132, "mem_cycles": 4380}
    assert mwp_cwp.parallelism(row(TILED)).iloc[0][list(expected)].to_dict() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("comp", "blocks", "active", "published", "corrected"),
    [(27, 16, 1, 2718, 2718), (200, 80, 5, 16900, 16900), (2000, 80, 5, 23675.29, 160900)],
)
def test_mwp_cwp_in_each_of_its_cases(comp, blocks, active, published, corrected):
    x = row(
        TILED,
        coal=6,
        uncoal=0,
        sync=0,
        comp=comp,
        blocks=blocks,
        active_blocks=active,
        n=4 * active,
    )
    got = [mwp_cwp.cycles(x, variant).time.item() for variant in ("published", "corrected")]
    assert got == pytest.approx([published, corrected], abs=0.01)


def test_mwp_cwp_from_counters():
    mwp = 100 / (128 / 379 * 10)  # limited by a bandwidth of 100 bytes a cycle
    cycles = 4 * 379 * 64 / mwp + 25 / 4 * (mwp - 1)
    assert mwp_cwp.MwpCwp().predict(launch(blocks=160)) == pytest.approx(2 * cycles * 1e-9)
    assert mwp_cwp.MwpCwp().predict(launch(loads=0)) == pytest.approx(25 * 64 * 1e-9)


@pytest.mark.parametrize(("variant", "ms"), [("max", 0.11225), ("sum", 0.14769)])
def test_kothapalli_gives_the_matrix_product_on_a_gtx_280(variant, ms):
    work = row(blocks=64, threads_per_block=256, sm_count=30, fp32_lanes_per_sm=8, clock_mhz=1300)
    cycles = kothapalli.thread_cycles(
        pd.Series([760 * 8]), added(global_memory=pd.Series([240 * 8])), variant
    )
    assert 1e3 * (cycles * kothapalli.threads_in_turn(work)).time.item() == pytest.approx(
        ms, abs=5e-6
    )


def test_kothapalli_from_counters():
    turns = 8 * 8 * 32 / (128 * 4) * 1e-9
    causes = (
        kothapalli.Kothapalli(variant="sum").causes(launch(shared=10, conflicts=2)).iloc[0] / turns
    )
    assert causes.to_dict() == pytest.approx(
        {"compute": 4 * 86, "global_memory": 4 * 532 / 32, "shared_memory": 80}
    )
    assert kothapalli.Kothapalli().predict(launch(l2_bytes=1024)) == pytest.approx(4 * 501 * turns)


def test_zhang_owens_gives_the_peaks_of_a_gtx_285():
    assert zhang_owens.warp_rate(8, 30, 1480) == pytest.approx(11.1e9)
    assert zhang_owens.shared_bandwidth(8, 30, 1480) == pytest.approx(1420.8e9)


@pytest.mark.parametrize(
    ("work", "cause", "seconds"),
    [
        (launch(), "global_memory", 640 * 512 / 1e11),
        (launch(instructions=1000), "compute", 640 * 1000 / 40e9),
        (launch(shared=50, conflicts=4), "shared_memory", 640 * 200 / 10e9),
        (launch(blocks=1, instructions=1000), "compute", 8 * 1000 / 4e9 * 24 / 8),
    ],
)
def test_zhang_owens_names_the_slowest_part(work, cause, seconds):
    causes = zhang_owens.ZhangOwens().causes(work).iloc[0]
    assert causes[causes > 0].to_dict() == pytest.approx({cause: seconds})


def test_work_flow_graph_by_hand():
    # A warp issues for 25 cycles, its 512 bytes take 51.2, and 63 others run for 5 each
    # during a latency of 379.
    per_warp = {
        "compute": 25,
        "shared_memory": 0,
        "global_memory": 26.2,
        "latency": 4 * (379 - 315) / 64,
    }
    assert (WorkFlowGraph().causes(launch()).iloc[0] / 64e-9).to_dict() == pytest.approx(per_warp)


def test_the_uncoalesced_share_runs_from_one_line_to_a_sector_for_each_thread():
    assert [uncoalesced_share(launch(l2_bytes=size)).item() for size in (64, 128, 576, 1024)] == [
        0,
        0,
        0.5,
        1,
    ]


def test_idioms_are_told_apart():
    kinds = [
        launch(global_store_requests=640),
        launch(l2_bytes=1024),
        launch(counted_bytes=100),
        launch(),
    ]
    assert [idioms_of(work)["idiom"].item() for work in kinds] == [
        "stream",
        "gather/scatter",
        "stencil",
        "reduction",
    ]


def test_idioms_interpolate_bandwidth_in_log_size_and_clamp_it():
    def launches(*blocks, **more):
        return pd.concat([launch(blocks=count, **more) for count in blocks], ignore_index=True)

    model = Idioms().fit(launches(16, 256), 4096 * np.array([16 / 20e9, 256 / 60e9]))
    expected = 4096 * np.array([1 / 20e9, 64 / 40e9, 4096 / 60e9])
    assert model.predict(launches(1, 64, 4096)) == pytest.approx(expected)
    assert model.predict(
        launches(1, 64, 4096, gpu="twice", bandwidth_bytes_s=2e11)
    ) == pytest.approx(expected / 2)


def test_quantitative_roofline_gives_the_authors_example():
    kernel = row(
        operations=1048576000,
        instructions=524288000,
        operation_share=0.3473,
        load_store_share=0.4780,
    )
    device = 1e9 * row(
        fp32=1863.569, peak=1863.569, int_add=414.935, load_store=179.729, bandwidth=115.943
    )
    compute = roofline_terms(kernel.assign(bytes=72716160), device).parts["compute"].item()
    assert compute == pytest.approx(5.21397e-3, rel=1e-3)
    assert compute == pytest.approx(5.21316e-3, rel=1e-5)
    assert roofline_terms(kernel.assign(bytes=727161600), device).parts[
        "dram"
    ].item() == pytest.approx(6.2717e-3, 1e-4)


def test_quantitative_roofline_from_counters():
    # Of 1,000 instructions, 996 issue at four a cycle and 4 at one a cycle,
    # for each of an SM's 64 warps.
    assert QuantitativeRoofline().predict(launch(instructions=1000)) == pytest.approx(
        64 * (996 / 4 + 4) * 1e-9
    )


def gpus(**work):
    work = {
        "kernel": "k",
        "config": "c",
        "flops": 5e9,
        "bytes": 1e9,
        "compute_capability": 7.0,
    } | work
    origin = row(
        work, gpu="o", bandwidth_bytes_s=320e9, clock_mhz=1500, sm_count=40, peak_flops=8e12
    )
    return origin, row(
        work, gpu="d", bandwidth_bytes_s=900e9, clock_mhz=1400, sm_count=80, peak_flops=14e12
    )


def test_wave_scaling_over_many_waves():
    origin, destination = gpus()
    causes = WaveScaling().fit(origin, [1.0]).causes(destination).iloc[0]
    assert (causes.sum(), causes["dram"] / causes.sum()) == pytest.approx(
        (0.379768, 0.839286), abs=1e-6
    )


def test_wave_scaling_within_one_wave():
    origin, destination = gpus(blocks=80, threads_per_block=128)
    assert WaveScaling().fit(origin, [1.0]).predict(destination) == pytest.approx(
        (15 / 14 / 2) ** 0.160714
    )


def test_bandwidth_scaling_starts_from_the_nearest_gpu_that_ran_the_workload():
    origin, destination = gpus()
    model = BandwidthScaling().fit(
        pd.concat([origin, origin.assign(gpu="near", bandwidth_bytes_s=810e9)]), [5.0, 1.0]
    )
    assert model.predict(destination) == pytest.approx(0.9)
    with pytest.raises(NotApplicable, match="training has none"):
        model.predict(destination.assign(config="other"))


@pytest.mark.parametrize("model", COUNTED)
def test_a_missing_counter_gives_no_time(model):
    complete = launch(shared=2)
    blanked = pd.concat(
        [complete, *(complete.assign(**{name: np.nan}) for name in model.needs)], ignore_index=True
    )
    first, *rest = model().predict(blanked)
    assert first > 0
    assert all(
        np.isnan(time) or time == first for time in rest
    )  # unless this row's time does not use it


@pytest.mark.parametrize("model", COUNTED)
@given(
    waves=st.integers(1, 500),
    instructions=st.integers(60, 5000),
    loads=st.integers(1, 30),
    fast=st.floats(1, 3),
)
def test_time_grows_with_the_waves_and_falls_with_the_speed(
    model, waves, instructions, loads, fast
):
    work = pd.concat(
        [launch(80 * count, instructions, loads) for count in (1, waves, 1)], ignore_index=True
    )
    for name in ("clock_mhz", "bandwidth_bytes_s", "peak_fp32_flops"):
        work[name] *= np.array([1, 1, fast])
    one, many, faster = model().predict(work)
    assert (many / one, one / faster) == pytest.approx((waves, fast))
