"""The formats of long runs: Nsight Systems' database, rocprofv3's JSON, and CSV read by blocks."""

import gzip

import pytest
from pytest import approx

from evalkit._support.errors import InputError
from evalkit.data.profilers import _scanner, _table


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_the_database_is_read_and_left_as_it_was(make, imported, tmp_path, packed):
    content = packed(make.nsys_sqlite(("k(int)", 1001, 0), ("k(int)", 1003, 0)))
    (row,) = imported(content).frame.to_dict("records")
    assert (row["gpu"], row["config"], row["launches"]) == ("T4", "grid=40x2 block=128", 2)
    assert (row["total_time_s"], row["shared_bytes_per_block"]) == approx(
        (2004e-9, 1040), rel=1e-9, abs=0
    )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_kernel_gets_the_gpu_that_cuda_numbered(make, imported):
    script = """
        CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId);
        INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (1, 0);
    """
    content = make.nsys_sqlite(("k", 5, 0), gpus=["Tesla T4", "NVIDIA L4"], script=script)
    assert imported(content).frame["gpu"].tolist() == ["L4"]


def test_graphs_that_hide_their_kernels_are_warned_of(make, imported):
    script = "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE AS SELECT 1 AS start"
    data = imported(make.nsys_sqlite(("k", 5, 0), script=script))
    assert "--cuda-graph-trace=node" in data.said["cuda-graphs"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("DROP TABLE StringIds", "not one that Nsight Systems wrote"),
        ("DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL", "traced no kernel"),
        ("CREATE TABLE rocpd_info_agent (id)", "rocpd convert"),
        ("CREATE TABLE CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL (id)", "nvprof --import-profile"),
    ],
)
def test_another_database_is_refused_for_its_true_cause(make, imported, script, cause):
    with pytest.raises(InputError, match=cause):
        imported(make.nsys_sqlite(("k", 5, 0), script=f"{script}; VACUUM"))


@pytest.mark.parametrize("traced", [True, False])
def test_rocprofv3_json_with_counters(make, imported, traced):
    text = make.rocprof_json(701, 703, fetched_kib=4, traced=traced)
    (row,) = imported(text).frame.to_dict("records")
    assert (row["kernel"], row["gpu"], row["config"]) == ("scale", "MI300X", "grid=4x2 block=256")
    assert (row["launches"], row["dram_read_bytes"]) == (2, 4096)
    assert row["total_time_s"] == approx(1404e-9, rel=1e-9, abs=0)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(_scanner, "_BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(_table, "_SAMPLE_CELLS", 50)


@pytest.mark.usefixtures("small_blocks")
def test_blocks_lose_no_launch_around_other_lines(make, imported):
    launches = [(f"k{at % 3}(int, int)", 1000 + at) for at in range(200)]
    lines = make.nsys(*launches).splitlines(keepends=True)
    lines[50:50] = ["\n", "==WARNING== 1, 2, 3\n"]
    summary = "Total Time (ns),Instances,Name\n7,1,only_summarised\n"
    frame = imported("".join(lines) + make.nsys(*launches) + summary).frame
    assert frame["launches"].tolist() == [134, 134, 132, 1]
    assert frame["total_time_s"].sum() == approx(
        (2 * sum(range(1000, 1200)) + 7) / 1e9, rel=1e-9, abs=0
    )


@pytest.mark.usefixtures("small_blocks")
def test_an_error_in_a_block_names_its_line(make, imported):
    text = make.nsys(*[("k", 5)] * 100, ("k", "5x7"), *[("k", 5)] * 100)
    with pytest.raises(InputError, match='line 103: "5x7"'):
        imported(text)


@pytest.mark.usefixtures("small_blocks")
def test_ncu_rows_without_their_rule_cells_are_read_in_blocks(make, imported, monkeypatch):
    rule = make.quoted(
        0, 9, "app", "h", "k", 1, 7, "(128, 1, 1)", "(40, 2, 1)", 0, "7.5", *"S   Rd"
    )
    launches = [("k", [("Duration", "ns", f"1,{at:03}.5")]) for at in range(60)]
    _, _, header, *rows = make.ncu(*launches).splitlines()
    text = header + ',"Rule Name","Rule Description"\n' + ",\n".join([*rows, rule])
    lines_split = []
    split_line = _scanner.split_line
    monkeypatch.setattr(_scanner, "split_line", lambda *a: lines_split.append(a) or split_line(*a))

    (row,) = imported(text).frame.to_dict("records")

    assert (row["launches"], row["total_time_s"]) == (60, approx(60 * 1030e-9))
    assert len(lines_split) < 20


def test_the_rows_of_two_launches_may_alternate(make, imported):
    launches = [
        (name, [("Duration", "ns", ns), ("dram__bytes.sum", "byte", ns)])
        for name, ns in (("a", 5), ("b", 7))
    ]
    *start, a_time, a_bytes, b_time, b_bytes = make.ncu(*launches).splitlines(keepends=True)
    frame = imported("".join([*start, a_time, b_time, b_bytes, a_bytes])).frame
    assert frame[["launches", "time_s", "counted_bytes"]].to_numpy().tolist() == [
        [1, 5e-9, 5],
        [1, 7e-9, 7],
    ]


@pytest.mark.usefixtures("small_blocks")
def test_a_launch_keeps_its_metrics_across_blocks(make, imported):
    others = [(f"Other {at}", "%", 1) for at in range(5)]
    metrics = [("Duration", "ns", 10), *others, ("dram__bytes.sum", "byte", 64)]
    frame = imported(make.ncu(*((f"k{at}", metrics) for at in range(40)))).frame
    assert (
        frame[["launches", "time_s", "counted_bytes"]].to_numpy().tolist() == [[1, 1e-8, 64]] * 40
    )
