"""Reading PyTorch traces whose records are lost or damaged. Times are in microseconds."""

import json

import pytest
from traces import A100, CASES, H100, Trace, load

from evalkit import InputError
from evalkit.data.profilers.pytorch import is_host_only_trace

DAMAGE = ("no-timestamps", "lost-kernels", "overlap")


def damage_of(data):
    return {found.kind: found.message for found in data.findings if found.kind in DAMAGE}


@pytest.fixture
def trace():
    return Trace()


@pytest.fixture
def read(trace, tmp_path):
    """The total microseconds of each kernel, and the warnings of damage."""

    def run(gpu=A100):
        data = load(trace.write(tmp_path / "trace.json", gpu))
        totals = data.frame.groupby("kernel")["total_time_s"].sum().mul(1e6).round(3)
        return totals.to_dict(), list(damage_of(data))

    return run


@pytest.mark.parametrize(
    ("case", "launches", "warning"),
    [
        ("control_whole", 16, None),
        ("control_graph", 12, None),
        ("zero_timestamps", 8, "8 of 16 launches have no timestamps"),
        ("dropped_kernels", 8, "8 of 16 launch calls have no kernel"),
        ("overlong_duration", 16, "duration of 1 launch runs past the next launch"),
    ],
)
def test_every_launch_that_is_kept_has_its_true_time(case, launches, warning):
    data = load(CASES / f"{case}.json")
    (row,) = data.frame.itertuples()
    expected = [launches, 1.2e-3, launches * 1.2e-3]
    assert [row.launches, row.time_s, row.total_time_s] == pytest.approx(expected)
    assert [warning in said for said in damage_of(data).values()] == ([True] if warning else [])


@pytest.mark.parametrize(("start", "duration"), [(0, 1_000_300), (-5e12, 0), (1_000_200, 0)])
def test_a_kernel_that_lost_its_start_or_its_end_is_left_out(trace, read, start, duration):
    trace.kernel("layer", 1_000_010, 100, launched=1_000_000)
    trace.kernel("layer", start, duration, launched=1_000_005)
    assert read() == ({"layer": 100}, ["no-timestamps"])


def test_a_kernel_too_short_for_whole_microseconds_is_kept(trace, read):
    for at, duration in enumerate([1, 0, 1]):
        trace.kernel("tiny", 100 + 10 * at, duration, launched=10 * at)
    assert read() == ({"tiny": 2}, [])


@pytest.mark.parametrize("rewritten_as", [float, str])
def test_ids_and_sizes_that_another_tool_rewrote_give_the_same_table(tmp_path, rewritten_as):
    original = CASES / "dropped_kernels.json"
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(json.loads(original.read_text(), parse_int=rewritten_as)))
    data = load(path)
    assert data.frame.equals(load(original).frame)
    assert list(damage_of(data)) == ["lost-kernels"]


def test_launches_that_rightly_have_no_kernel_are_not_lost(trace, read):
    trace.call("cudaStreamBeginCapture", 0, 1)
    trace.lost_kernel(5)
    trace.call("cudaStreamEndCapture", 10, 1)
    trace.lost_kernel(20, "cudaLaunchHostFunc")
    trace.lost_kernel(30)  # the runtime's call, around the driver's
    trace.kernel("layer", 40, 1000, launched=31, call_us=2)
    trace.lost_kernel(50)  # still queued when profiling stopped
    assert read() == ({"layer": 1000}, [])


def test_the_last_kernel_is_cut_where_the_device_was_synchronized(trace, read):
    trace.kernel("layer", 10, 900_000, launched=0)
    trace.call("cudaDeviceSynchronize", 5, 1005)
    assert read() == ({"layer": 1000}, ["overlap"])


@pytest.mark.parametrize(
    ("gpu", "first", "kept"), [(A100, 150, 100), (H100, 150, 150), (H100, 9000, 100)]
)
def test_only_newer_gpus_start_a_kernel_before_the_last_has_ended(trace, read, gpu, first, kept):
    trace.kernel("first", 10, first, launched=0)
    trace.kernel("second", 110, 200, launched=5)
    assert read(gpu) == ({"first": kept, "second": 200}, [] if kept == first else ["overlap"])


def test_an_overlong_copy_is_cut_too(trace, tmp_path):
    trace.add("gpu_memcpy", "Memcpy HtoD", 10, 900_000, device=0, stream=7)
    trace.kernel("layer", 110, 200, launched=5)
    (timeline,) = load(trace.write(tmp_path / "trace.json")).timelines
    assert timeline.activities["end"].tolist() == pytest.approx([100e-6, 300e-6])


def test_a_trace_that_lost_its_kernels_is_not_a_host_only_one(trace, tmp_path):
    trace.operator("aten::add", 0, 10, [4], [4])
    assert is_host_only_trace(trace.write(tmp_path / "host.json"))
    assert not is_host_only_trace(CASES / "launches_without_kernels.json")
    assert not is_host_only_trace(CASES / "nvbench_own_gpu.json")


def test_the_kernels_of_one_graph_may_run_side_by_side(trace, read):
    trace.lost_kernel(0, "hipGraphLaunch")
    for name, start, duration in [("long", 10, 500), ("short", 20, 50)]:
        trace.add("kernel", name, start, duration, device=0, stream=7, correlation=trace.launches)
    assert read() == ({"long": 500, "short": 50}, [])


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("launches_without_kernels", "8 launch calls have no GPU record.*the profiler failed"),
        ("onnxruntime_profile", "ONNX Runtime profile. Its Node events are host times"),
    ],
)
def test_a_trace_without_kernels_is_refused_with_its_true_cause(case, cause):
    with pytest.raises(InputError, match=cause):
        load(CASES / f"{case}.json")


def test_real_traces_are_not_taken_for_damaged(shared_data):
    names = ["qwen-h100", "vit-mi300"]
    data = load(*(shared_data / f"more-profiles/torch/{name}.json.gz" for name in names))
    assert damage_of(data) == {}
