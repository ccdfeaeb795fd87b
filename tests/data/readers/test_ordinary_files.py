"""Units, settings and booleans as people write them, and files that are not one table."""

from pathlib import Path

import pytest
from pytest import approx

import evalkit
from evalkit import InputError
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.titles import is_time_title, match_title

CASES = Path(__file__).parents[2] / "cases"
TIMES = "kernel,gpu,time_ms\nfold,T4,2.5\n"


def test_a_unit_inside_a_title():
    table = evalkit.load_dataset(CASES / "unit_inside_title.csv", gpu="L4")
    assert (len(table), table["time_s"].sum()) == (3, approx(4.5e-3))


@pytest.mark.parametrize("title", ["time_us_median", "us/call", "us_per_iter", "fwd_time_us"])
def test_the_only_column_with_a_unit_of_time_is_the_time(loaded, title):
    frame = loaded(f"kernel,gpu,{title},std_us\nk,T4,20,1\n").frame
    assert frame["time_s"].tolist() == [20e-6]


@pytest.mark.parametrize("title", ["compile_time_ms", "cpu_time_us", "max_ms_before", "timeout_ms"])
def test_a_time_of_something_else_is_not_the_kernels(loaded, title):
    with pytest.raises(InputError, match="known to be the kernel's time"):
        loaded(f"kernel,gpu,{title}\nk,T4,20\n")


@pytest.mark.parametrize("title", ["tokens_per_ms", "mean_ops_per_us", "ops/ms_mean", "ns_steps"])
def test_a_rate_or_a_name_states_no_unit_of_time(title):
    assert not is_time_title(title)


def test_a_column_of_units(loaded):
    data = loaded("kernel,gpu,time,unit\na,T4,2,ms\nb,T4,30,us\nb,T4,512,MB\n")
    assert data.frame["time_s"].tolist() == [2e-3, 30e-6]
    assert "left out 1 rows that hold no time" in data.said["skipped-rows"]


def test_a_flop_rate_as_the_time(loaded):
    time = {"from": "speed", "unit": "TFLOPS"}
    frame = loaded("kernel,gpu,flops,speed\nk,T4,8e9,4\n", columns={"time_s": time}).frame
    assert frame["time_s"].tolist() == [2e-3]


@pytest.mark.parametrize(
    ("title", "yes", "no"),
    [("causal", "True", "False"), ("causal", "YES", "no"), ("is_causal", "true", "0")],
)
def test_booleans_are_one_and_zero(loaded, title, yes, no):
    row = "attention,T4,0.1,1,128,2,64"
    header = f"operator,gpu,time_s,batch_size,seq_len,num_heads,head_dim,{title}"
    frame = loaded(f"{header}\n{row},{yes}\n{row},{no}\n").frame
    assert frame["causal"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("clock_mhz", "Core clock (MHz)|sm_clock|coreF|nvml_gr_clock|gpu_freq_mhz|Frequency (GHz)"),
        ("clock_mhz", "clocks.applications.graphics [MHz]|locked_sm_clk|sclk"),
        ("memory_clock_mhz", "Memory clock (MHz)|mem_freq|memF|nvml_mem_clock|mclk|mem_mhz"),
        ("power_limit_w", "power.limit [W]|Power cap|nvml_pwr_limit|power_limit_watts"),
        (None, "clock|frequency|power|Power (W)|Memory (MB)|pl"),
    ],
)
def test_the_titles_of_settings(name, titles):
    meanings = {title: match_title(title) for title in titles.split("|")}
    assert {title: found and found.name for title, found in meanings.items()} == dict.fromkeys(
        meanings, name
    )


@pytest.mark.parametrize(
    ("title", "low", "high"),
    [
        ("Core clock (GHz)", 1.005, 1.41),
        ("core_clock", 1005, 1410),
        ("core_clock", 1.005, 1.41),
        ("clocks.sm", "1005 MHz", "1410 MHz"),
    ],
)
def test_a_swept_clock_is_read_in_mhz(loaded, title, low, high):
    frame = loaded(f"kernel,gpu,{title},time_us\nk,T4,{low},545\nk,T4,{high},400\n").frame
    assert sorted(frame["clock_mhz"]) == approx([1005, 1410])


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
    ("content", "message"),
    [
        ((CASES / "no_header.csv").read_text(), 'line 1: the table has no header.*"0.0410ms"'),
        ("saxpy,T4,0.52\nscan,T4,0.61\n", "line 1: the table has no header"),
        ("saxpy,T4,520\nscan,T4,610\n", "line 1: the table has no header"),
        ("1024 0.5\n2048 0.9\n", "line 1: the table has no header"),
        ((CASES / "two_tables.md").read_text(), "two tables, which start at line 5 and line 12"),
        (f"{TIMES}\ngpu,driver\nT4,550\n", "two tables, which start at line 1 and line 4"),
        (f"op,time_us\nspin,3\n\n{TIMES}", "two tables, which start at line 1 and line 4"),
        (TIMES + "k,T4,1\n" * 300 + "\nkernel,gpu,time_us\nk,L4,1\n", "line 1 and line 304"),
        ((CASES / "inductor_bandwidth.txt").read_text(), "line 2.*not a table.*Record a trace"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_true_cause(loaded, content, message):
    with pytest.raises(InputError, match=f"file0.dat.*{message}"):
        loaded(content, gpu="T4")


def test_a_table_without_times_may_stand_above(loaded):
    assert loaded(f"host,driver\ndesk,550\n\n{TIMES}").frame["time_s"].tolist() == [2.5e-3]


def test_markdown_tables_with_one_header_are_joined_unless_they_overlap(loaded):
    table = "## {}\n\n| kernel | n | time (ms) |\n|---|---|---|\n| {} | 64 | {} |\n\n"
    first = table.format("fp32", "fold", 2.5)
    assert len(loaded(first + table.format("More", "spin", 1.5), gpu="T4").frame) == 2
    with pytest.raises(InputError, match="start at line 3, 9 list the same workloads"):
        loaded(first + table.format("fp16", "fold", 1.5), gpu="T4")
