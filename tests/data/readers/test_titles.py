"""What a title means: the time and its unit, or a setting of the GPU."""

from pathlib import Path

import pytest
from pytest import approx

import evalkit
from evalkit import InputError
from evalkit.data.readers.titles import is_time_title, match_title

CASES = Path(__file__).parents[2] / "cases"
DATA_CASES = Path(__file__).parents[1] / "cases"


def test_a_unit_inside_a_title():
    table = evalkit.load_dataset(CASES / "unit_inside_title.csv", gpu="L4")
    assert (len(table), table["time_s"].sum()) == (3, approx(4.5e-3))


@pytest.mark.parametrize("title", ["time_us_median", "us/call", "us_per_iter", "fwd_time_us"])
def test_the_only_column_with_a_unit_of_time_is_the_time(read_rows, title):
    frame = read_rows(f"kernel,gpu,{title},std_us\nk,T4,20,1\n").frame
    assert frame["time_s"].tolist() == [20e-6]


@pytest.mark.parametrize("title", ["compile_time_ms", "cpu_time_us", "max_ms_before", "timeout_ms"])
def test_a_time_of_something_else_is_not_the_kernels(read_rows, title):
    with pytest.raises(InputError, match="known to be the kernel's time"):
        read_rows(f"kernel,gpu,{title}\nk,T4,20\n")


@pytest.mark.parametrize("title", ["tokens_per_ms", "mean_ops_per_us", "ops/ms_mean", "ns_steps"])
def test_a_rate_or_a_name_states_no_unit_of_time(title):
    assert not is_time_title(title)


@pytest.mark.parametrize("name", ["min_as_minutes.csv", "time_min.csv"])
def test_a_minimum_is_not_taken_for_minutes(name):
    with pytest.raises(InputError, match="unit"):
        evalkit.load_dataset(DATA_CASES / name, gpu="L4")


@pytest.mark.parametrize(
    ("name", "titles"),
    [
        ("clock_mhz", "Core clock (MHz)|sm_clock|coreF|nvml_gr_clock|gpu_freq_mhz|Frequency (GHz)"),
        ("clock_mhz", "clocks.applications.graphics [MHz]|locked_sm_clk|sclk"),
        ("memory_clock_mhz", "Memory clock (MHz)|mem_freq|memF|nvml_mem_clock|mclk|mem_mhz"),
        ("power_limit_w", "power.limit [W]|Power cap|nvml_pwr_limit|power_limit_watts"),
        (None, "clock|frequency|power|Memory (MB)|pl"),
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
def test_a_swept_clock_is_read_in_mhz(read_rows, title, low, high):
    frame = read_rows(f"kernel,gpu,{title},time_us\nk,T4,{low},545\nk,T4,{high},400\n").frame
    assert sorted(frame["clock_mhz"]) == approx([1005, 1410])


def test_a_frequency_that_no_gpu_has_is_not_its_clock(read_rows):
    frame = read_rows("kernel,gpu,Frequency (Hz),time_us\nfilter,T4,44100,5\n").frame
    assert frame["clock_mhz"].tolist() == [1590]
