"""Each format's variations, and the mistakes that other importers have made."""

import gzip

import pytest
from pytest import approx

from evalkit._support.errors import InputError

TIME = ("gpu__time_duration.sum", "usecond", "11.15")


def flops(add, mul, fma, letter="f"):
    counts = {"add": add, "mul": mul, "fma": fma}
    return [
        (f"smsp__sass_thread_inst_executed_op_{letter}{op}_pred_on.sum", "inst", n)
        for op, n in counts.items()
    ]


@pytest.mark.parametrize("old", [True, False])
def test_ncu_is_read_by_header_with_twelve_columns_or_fifteen(make, imported, old):
    geometry = [("Grid Size", "", "80"), ("Block Size", "", "128")]
    row = imported(make.ncu(("axpy(float *)", [TIME, *geometry]), old=old)).frame.iloc[0]
    assert (row["kernel"], row["time_s"], row["blocks"], row["threads_per_block"]) == (
        "axpy",
        approx(11.15e-6),
        80,
        128,
    )


@pytest.mark.parametrize("kind", ["ncu", "nsys", "nvprof_trace", "rocprof", "torch", "tuner"])
def test_no_launches_is_an_error(make, imported, kind):
    with pytest.raises(InputError, match="has no kernel launch"):
        imported(getattr(make, kind)())


def test_the_tool_is_kept_and_a_mix_is_warned_of(make, loaded):
    data = loaded(make.ncu(("a", [TIME])), make.nsys(("b", 7000)))
    assert data.frame[["kernel", "gpu", "tool"]].to_numpy().tolist() == [
        ["a", "T4", "ncu"],
        ["b", "T4", "nsys"],
    ]
    assert "ncu (1 rows), nsys (1 rows)" in data.said["mixed-tools"]
    assert "cold-cache" in data.said["cold-cache"]


def test_a_trace_gives_the_time_and_ncu_the_counters(make, imported):
    metrics = [
        TIME,
        ("SM Frequency", "Mhz", "585.00"),
        ("Memory Throughput", "Gbyte/s", "100.00"),
        *flops(1, 2, 3),
    ]
    data = imported(
        make.ncu(("void k<4, 1>(T1 *)", metrics)),
        make.nsys(("void k<(int)4, (bool)1>(T1 *)", 7000)),
    )
    (row,) = data.frame.to_dict("records")
    assert (row["tool"], row["time_s"], row["launches"], row["counted_flops"]) == (
        "nsys",
        approx(7e-6),
        1,
        9,
    )
    assert row["dram_throughput_bytes_s"] * row["time_s"] == approx(100e9 * 11.15e-6)
    assert "clock_mhz" not in row
    assert "mixed-tools" in data.said


def test_zero_counted_flops_is_not_taken_for_no_work(make, imported):
    tensor = "sm__inst_executed_pipe_tensor.sum", "inst"
    data = imported(
        make.ncu(
            ("hgemm", [TIME, *flops(0, 0, 0), (*tensor, 512)]),
            ("unsure", [TIME, *flops(0, 0, 0)]),
            ("copy", [TIME, *flops(0, 0, 0), (*tensor, 0)]),
        )
    )
    assert data.frame["counted_flops"].fillna(-1).tolist() == [-1, -1, 0]
    assert "hgemm, unsure" in data.said["zero-flops"]


def test_executed_tensor_work_is_a_counter_and_never_flops(make, loaded):
    path = "sm__ops_path_tensor_src_bf16_dst_fp32"
    metrics = [
        TIME,
        *flops(0, 10, 0),
        (f"{path}.sum", "", 6400),
        (f"{path}_sparsity_off.sum", "", 6400),
    ]
    data = loaded(make.ncu(("thin_gemm", metrics)), gpu="T4")
    row = data.frame.iloc[0]
    assert (row["flops_tensor"], row["counted_flops"], row["precision"]) == (6400, 6410, "bf16")
    assert data.roles["counted_flops"] == "counter"
    assert "flops" not in row


def test_traffic_below_the_output_stays_as_measured(make, loaded):
    metrics = [
        TIME,
        ("dram__bytes_op_read.sum", "Kbyte", "40.96"),
        ("dram__bytes_op_write.sum", "byte", "0"),
    ]
    data = loaded(make.ncu(("copy", metrics)), gpu="T4")
    assert data.frame.loc[0, ["dram_write_bytes", "counted_bytes"]].tolist() == [0, 40960]
    assert data.roles["counted_bytes"] == "counter"
    assert "bytes" not in data.frame


def test_rows_narrower_than_their_header_are_refused(make, imported):
    text = make.rocprof((1, "SQ_WAVES", 4), (2, "SQ_WAVES", 4)).replace(
        '"Grid_Size"', '"Queue","Sig","Grid_Size"'
    )
    with pytest.raises(InputError, match="line 2: the row has 8 cells under a header of 10"):
        imported(text)


def test_counter_rows_are_pivoted_by_dispatch(make, imported):
    rows = [
        (1, "FETCH_SIZE", 2),
        (2, "FETCH_SIZE", 2),
        (1, "WRITE_SIZE", "0.500"),
        (2, "WRITE_SIZE", "0.500"),
    ]
    (row,) = imported(make.rocprof(*rows), gpu="MI300X").frame.to_dict("records")
    assert (row["kernel"], row["launches"], row["blocks"], row["counted_bytes"]) == (
        "scale",
        2,
        4,
        2560,
    )
    assert (row["time_s"], row["total_time_s"]) == (1001e-9, 2002e-9)


@pytest.mark.parametrize("category", ["Kernel", "kernel"])
def test_pytorch_kernels_in_either_case_and_gzipped(make, imported, category):
    data = imported(gzip.compress(make.torch(("relu", 0, 2.5, 7), category=category).encode()))
    assert data.frame.loc[0, ["gpu", "config", "time_s"]].tolist() == [
        "A10",
        "grid=4x2 block=32",
        2.5e-6,
    ]


def test_a_decimal_comma_in_a_trace_is_named(make, imported):
    with pytest.raises(
        InputError, match=r'line \d+: .*decimal comma: "blocks per SM": 7,5.*LC_ALL=C'
    ):
        imported(make.torch(("relu", 0, 2, 7)).replace("7.5", "7,5"))


@pytest.mark.parametrize("events_before", [0, 2000])
def test_an_unescaped_quote_is_named_with_its_line(imported, case, events_before):
    lines = case("unescaped_quote.json").splitlines(keepends=True)
    lines[5:5] = [lines[5]] * events_before
    with pytest.raises(InputError, match=f"line {7 + events_before}: .*with_stack=False"):
        imported("".join(lines))


@pytest.mark.parametrize(("stream", "flagged"), [(7, True), (8, False)])
def test_overlap_is_flagged_within_a_stream(make, imported, stream, flagged):
    assert (
        "overlap" in imported(make.torch(("b", 10, 5, stream), ("a", 0, 900, 7))).said
    ) == flagged


def test_an_empty_join_fails_loudly(make, imported):
    with pytest.raises(
        InputError, match="none of its counters join a time: its kernels are other, and the timed"
    ):
        imported(
            make.nvprof_trace(("k(int)", 3, 8)),
            make.nvprof_metrics("other(int)", {"flop_count_sp": 5}),
        )


def test_counters_of_another_gpu_are_not_joined(make, imported):
    trace = make.nvprof_trace(("k(int)", 3, 8), device="GeForce RTX 2060 (0)")
    with pytest.raises(InputError, match="from RTX 2080 Ti, and the times from RTX 2060"):
        imported(
            trace, make.nvprof_metrics("k(int)", {"inst_executed": 5}, "GeForce RTX 2080 Ti (0)")
        )
    with pytest.raises(
        InputError,
        match=r"from unnamed GPU \(NVIDIA, compute capability 8.0\), and the times from T4",
    ):
        imported(make.nsys(("k", 5)), make.ncu(("k", flops(1, 1, 1)), cc="8.0"))


def test_nvprof_joins_and_keeps_warps_apart_from_threads(make, imported):
    metrics = {
        "inst_executed": 100,
        "thread_inst_executed": 3200,
        "dram_read_throughput": "2.000000GB/s",
    }
    metrics |= {
        "gld_efficiency": "50.000000%",
        "dram_utilization": '"Low (2)"',
        "flop_count_sp": "<OVERFLOW>",
    }
    trace = make.nvprof_trace(("k(int)", 3, 8), ("k(int)", 4, 8))
    (row,) = imported(make.nvprof_metrics("k(int)", metrics), trace).frame.to_dict("records")
    assert (row["warp_instructions"], row["thread_instructions"], row["launches"]) == (100, 3200, 2)
    assert (row["time_s"], row["total_time_s"], row["shared_bytes_per_block"]) == approx(
        (3.5e-6, 7e-6, 1552)
    )
    assert (row["dram_read_throughput_bytes_s"], row["global_load_efficiency"]) == (2 * 2**30, 0.5)
    assert row["dram_utilization"] == 0.2
    assert "counted_flops" not in row


def test_a_mean_over_two_shapes_is_not_given_to_either(make, imported):
    trace = make.nvprof_trace(("k(int)", 3, 8), ("k(int)", 40, 800), ("j()", 1, 1))
    data = imported(
        trace,
        "".join(make.nvprof_metrics(name, {"flop_count_sp": 5}) for name in ("k(int)", "j()")),
    )
    assert data.frame["counted_flops"].fillna(-1).tolist() == [-1, -1, 5]
    assert "Counters of k were not joined" in data.said["unjoined"]


def test_unequal_work_is_told_apart_by_counts_and_joined_by_order(make, imported):
    counters = '"Device","Context","Stream","Kernel","inst_executed","gld_efficiency"\n,,,,,%\n'
    counters += "".join(
        f'"Tesla K40c (0)","1","7","k(int)",{count},50\n' for count in (9000, 100, 9010)
    )
    frame = imported(make.nvprof_trace(*(("k(int)", us, 8) for us in (5, 70, 7))), counters).frame
    assert frame["config"].tolist() == ["grid=8 block=64 phase=1", "grid=8 block=64 phase=2"]
    assert frame["time_s"].tolist() == approx([6e-6, 70e-6])
    assert frame["warp_instructions"].tolist() == [9005, 100]


def test_a_collective_is_marked_whichever_tool_saw_it(make, imported):
    frame = imported(make.nsys(("ncclDevKernel_AllReduce_Sum_f32(Args)", 9), ("k", 5))).frame
    assert frame["communication"].fillna(0).tolist() == [1, 0]


def test_time_alone_never_splits_a_workload(make, imported):
    data = imported(make.nsys(("k", 1000), ("k", 90000), ("k", 1200)))
    assert data.frame["time_s"].tolist() == approx([1.2e-6])
    assert "repeats-disagree" in data.said


@pytest.mark.parametrize(
    ("time", "share"),
    [
        ("1,234,567", "12.50"),
        ("1.234.567", "12,50"),
        ("1 234 567", "12,50"),
        ("1\u202f234\u202f567", "12,5"),
    ],
)
def test_ncu_locales(make, imported, time, share):
    metrics = [
        ("Duration", "ns", time),
        ("Achieved Occupancy", "%", share),
        ("dram__bytes.sum", "byte", time[:5]),
    ]
    row = imported(make.ncu(("k", metrics))).frame.iloc[0]
    assert row[["time_s", "achieved_occupancy", "counted_bytes"]].tolist() == approx(
        [1.234567e-3, 0.125, 1234]
    )


def test_a_comma_that_nothing_settles_is_refused(make, imported):
    text = make.ncu(("k", [("Duration", "us", "1,250")]))
    with pytest.raises(InputError, match="`decimal"):
        imported(text)
    assert imported(text, decimal=",").frame.at[0, "time_s"] == 1.25e-6


def test_summaries(make, imported):
    ncu = make.quoted(
        "Process ID",
        "Kernel Name",
        "Block Size",
        "Grid Size",
        "Invocations",
        "Section Name",
        "Metric Name",
        "Metric Unit",
        "Minimum",
        "Maximum",
        "Average",
    )
    ncu += make.quoted(
        9, "k()", "(64, 1, 1)", "(2, 1, 1)", 4, "Speed", "Duration", "us", "1.00", "9.00", "2.50"
    )
    nvprof = "Type,Time(%),Time,Calls,Avg,Min,Max,Name\n,%,ms,,us,us,us,\n"
    nvprof += "GPU activities,90,0.010000,4,2.5,1,9,k()\n"
    nvprof += (
        "GPU activities,10,0.001,1,1,1,1,[CUDA memcpy HtoD]\nAPI calls,100,5,1,5,5,5,cudaMalloc\n"
    )
    nvprof += "==7== NVTX result:\n" + nvprof.replace(
        "GPU activities,90", "Range:,100,1,1,1,1,1,step\nGPU activities,90"
    )
    nsys = "Processing [a.sqlite]...\n"
    nsys += "Time (%),Total Time (ns),Num Calls,Avg (ns),Name\n100,5,1,5,cudaMalloc\n\n"
    nsys += "Time (%),Total Time (ns),Instances,Avg (ns),Name\n100,10000,4,2500,k()\n\n"
    nsys += "Time (%),Total Time (ns),Count,Avg (ns),Operation\n100,7,1,7,[CUDA memset]\n"
    rocprof = "Name,Calls,TotalDurationNs,AverageNs,Percentage\nk().kd,4,10000,2500,100\n"
    for text in (ncu, nvprof, nsys, rocprof):
        (row,) = imported(text).frame.to_dict("records")
        assert (row["kernel"], row["launches"], row["time_s"], row["total_time_s"]) == (
            "k",
            4,
            approx(2.5e-6),
            approx(1e-5),
        )


def test_a_summary_beside_its_trace_is_not_counted_again(make, imported):
    summary = "Time (%),Total Time (ns),Instances,Avg (ns),Name\n100,3000,2,1500,k\n"
    assert imported(summary + make.nsys(("k", 1000), ("k", 2000))).frame["launches"].tolist() == [2]


def test_an_unknown_gpu_is_described_by_its_export(make, loaded):
    attributes = {
        "display_name": "NVIDIA X9",
        "multiprocessor_count": 50,
        "clock_rate": 2000000,
        "memory_clock_rate": 5000000,
        "global_memory_bus_width": 256,
    }
    text = make.quoted(
        "ID",
        "Process ID",
        "Kernel Name",
        "CC",
        TIME[0],
        *(f"device__attribute_{n}" for n in attributes),
    )
    text += make.quoted("", "", "", "", "us", *[""] * 5) + make.quoted(
        0, 9, "k", "8.9", "3.000000", *attributes.values()
    )
    data = loaded(text)
    assert data.frame.loc[0, ["gpu", "architecture", "bandwidth_gb_s", "peak_flops"]].tolist() == [
        "NVIDIA X9",
        "Ada",
        320,
        2 * 50 * 128 * 2e9,
    ]
    assert "unknown-gpu" not in data.said


def test_rocprof_takes_its_gpu_from_the_agents(make, imported):
    agents = (
        "Node_Id,Agent_Type,Cu_Count,Product_Name\n0,CPU,64,EPYC\n1,GPU,304,AMD Instinct MI300X\n"
    )
    assert imported(make.rocprof((1, "SQ_WAVES", 4)), agents).frame.at[0, "gpu"] == "MI300X"


def test_tuners(make, imported):
    data = imported(make.tuner(1.5, "CompilationFailedConfig", 2.5).removesuffix("}}") + ",")
    assert data.frame[["time_s", "threads_per_block", "problem_size"]].to_numpy().tolist() == [
        [1.5e-3, 32, 512],
        [2.5e-3, 128, 512],
    ]
    assert data.roles["unroll"] == "static"
    assert "failed or have no time (1)" in data.said["import"]
    assert "cut-short" in data.said
    assert imported(make.t4(4, 8)).frame["time_s"].tolist() == [4e-6, 8e-6]


def test_different_kernels_keep_different_names(make, imported):
    long = "void k<" + "Layout<int>, " * 30
    symbols = ["f(float*)", "f(double*)", "a::g()", "b::g()", long + "1>()", long + "2>()"]
    names = imported(make.nsys(*((symbol, 5) for symbol in symbols))).frame["kernel"]
    assert names.nunique() == len(symbols)
    assert names.str.len().max() <= 100


@pytest.mark.parametrize(
    ("content", "command"),
    [(b"NVR\0\1\2", "ncu --import"), (b"NVIDIA Tegra Profiler Report 2\0", "nsys export")],
)
def test_a_binary_report_gets_the_command_that_exports_it(loaded, content, command):
    with pytest.raises(InputError, match=command):
        loaded(content)


def test_reads_and_writes_from_separate_passes_add_up(make, imported):
    frame = imported(make.rocprof((1, "FETCH_SIZE", 2)), make.rocprof((1, "WRITE_SIZE", 1))).frame
    assert frame[["launches", "counted_bytes"]].to_numpy().tolist() == [[1, 3072]]
