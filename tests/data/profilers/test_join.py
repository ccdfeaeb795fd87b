"""Counters join the times of another file, and never change its launches."""

import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from evalkit._support.errors import InputError
from evalkit.data.profilers import import_exports
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.spec.schema import DataSpec

COUNTED = [("Duration", "us", "60"), ("dram__bytes.sum", "byte", "4096")]
# How nsys and ncu spell some kernels. ncu cannot tell the last two apart.
SPELLINGS = {
    "plain(float *)": "plain(float *)",
    "void lib::<unnamed>::fill<(int)4>(T1 *)": "void unnamed>::fill<4>(T1 *)",
    "void lib::<unnamed>::fill<(int)8>(T1 *)": "fill",
    "void lib::run<float>(T1)": "void run<float>(T1)",
    "void other::run<float>(T1)": "void run<float>(T1)",
}
LAUNCH = st.tuples(st.sampled_from(list(SPELLINGS)), st.integers(1, 3), st.integers(1, 10**6))


def trace(launches):
    text = "Duration (ns),GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Name\n"
    return text + "".join(f'{ns},{blocks},1,1,64,1,1,"{name}"\n' for name, blocks, ns in launches)


def summary(launches):
    times = defaultdict(list)
    for name, _, ns in launches:
        times[name].append(ns)
    text = "Total Time (ns),Instances,Name\n"
    return text + "".join(f'{sum(ns)},{len(ns)},"{name}"\n' for name, ns in times.items())


def counters(launches, timed):
    text = "ID,Process ID,Kernel Name,Grid Size,Block Size,sm__inst_executed.sum"
    text += ",gpu__time_duration.sum [ns]\n" if timed else "\n"
    for at, (name, blocks, amount) in enumerate(launches):
        text += f'{at},9,"{SPELLINGS.get(name, name)}","({blocks}, 1, 1)","(64, 1, 1)",{amount}'
        text += ",77\n" if timed else "\n"
    return text


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(LAUNCH, min_size=1, max_size=8), st.lists(LAUNCH, max_size=4), st.data())
def test_counters_never_change_launches_or_total_time(launches, strays, data):
    sample = data.draw(
        st.just(launches) | st.lists(st.sampled_from(launches), min_size=1, max_size=8)
    )
    extra = data.draw(st.sampled_from([[], strays, [("never_traced(int)", 1, 5)]]))
    timed = data.draw(st.booleans())
    times = data.draw(st.sampled_from([[trace], [summary], [trace, summary]]))
    texts = [*(write(launches) for write in times), counters(sample + extra, timed)]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{at}.csv") for at in range(len(texts))]
        for path, text in zip(paths, data.draw(st.permutations(texts)), strict=True):
            path.write_text(text)
        try:
            frame = import_exports(paths, DataSpec(source=["x"], gpu="T4"), load_catalogue()).frame
        except InputError as error:
            refusal = str(error)
        else:
            assert frame["launches"].sum() == len(launches)
            assert frame["total_time_s"].sum() == approx(sum(ns for *_, ns in launches) / 1e9)
            return
    assert not timed
    assert "none of its counters join a time" in refusal


def test_a_summary_keeps_its_launches_and_gains_the_counters_of_a_sample(make, imported):
    data = imported(make.nsys_text(("k(int)", 10_000, 20_000_000)), make.ncu(("k(int)", COUNTED)))
    (row,) = data.frame.to_dict("records")
    assert (row["launches"], row["tool"], row["counted_bytes"]) == (10_000, "nsys", 4096)
    assert (row["time_s"], row["total_time_s"]) == approx((2e-6, 0.02))
    assert "sampled" in data.said


@pytest.mark.parametrize(
    ("traced", "counted"),
    [
        ("void demo::Runner<tile>(T1::Params)", "void Runner<tile>(Params)"),
        ("void a::b::c::k<(int)2>(int)", "void c::k<2>(int)"),
        ("void a::<unnamed>::k<a::<unnamed>::W<(int)2>>()", "void unnamed>::k<unnamed>::W<2>>()"),
        ("void a::k<(int)2>(int)", "k"),
        ("a::k(const float *, const fl…", "k(const float *, const float *)"),
        ("void k<(int)2, lib::Functor<fl…", "void k<2, Functor<float>>(int)"),
        ("void a::k<(int)2, lib::Functor<fl…", "void k<2, Functor<float>>(int)"),
    ],
)
def test_shortened_names_join(make, imported, traced, counted):
    frame = imported(make.nsys((traced, 500)), make.ncu((counted, COUNTED))).frame
    assert frame[["launches", "time_s", "counted_bytes"]].to_numpy().tolist() == [[1, 5e-7, 4096]]


@pytest.mark.parametrize(
    ("traced", "counted"),
    [
        (["a::k()", "b::k()"], ["k()"]),
        (["a::k()"], ["b::k()"]),
        (["void a::k<(int)2>()"], ["void k<3>()"]),
        (["void k<(int)2, Fu…"], ["void k<2, Functor>()", "void k<2, Fused>()"]),
        (["void k<(int)2, Fu…"], ["void k<24, Functor>()"]),
    ],
)
def test_a_doubtful_match_is_left_over(make, imported, traced, counted):
    data = imported(
        make.nsys(*((name, 500) for name in traced)),
        make.ncu(*((name, COUNTED) for name in counted)),
    )
    assert data.frame["launches"].sum() == len(traced)
    assert "counted_bytes" not in data.frame
    assert "left-over" in data.said


def test_each_kernel_that_is_left_over_is_named(make, imported):
    names = [f"kernel_{at}" for at in range(30)]
    data = imported(make.nsys(("k", 5)), make.ncu(*((name, COUNTED) for name in ["k", *names])))
    assert ", ".join(names) in data.said["left-over"]


def test_two_traces_keep_namespaces_apart(make, imported):
    frame = imported(make.nsys(("a::k()", 5)), make.nsys(("k()", 7))).frame
    assert frame["kernel"].tolist() == ["a::k", "k"]


def test_a_file_of_another_program_is_kept_with_a_warning(make, imported):
    data = imported(make.nsys(("a", 5)), make.ncu(("b", COUNTED)))
    assert data.frame["kernel"].tolist() == ["a", "b"]
    assert "file1.dat" in data.said["other-program"]


def test_the_summaries_of_one_report_count_each_launch_once(make, imported):
    text = make.nsys_text(("k", 2, 3000))
    text += make.printed(
        ("Total Time (ns)", "Instances", "Category", "Operation"),
        (3000, 2, "CUDA_KERNEL", "k"),
        (900, 1, "MEMORY_OPER", "[CUDA memset]"),
    )
    text += make.printed(
        ("Total Time (ns)", "Instances", "GridXYZ", "BlockXYZ", "Name"),
        (1000, 1, "   4    1    1", " 128    1    1", "k"),
        (2000, 1, "   8    1    1", " 128    1    1", "k"),
    )
    frame = imported(text).frame
    assert frame[["blocks", "launches", "time_s"]].to_numpy().tolist() == [
        [4, 1, 1e-6],
        [8, 1, 2e-6],
    ]


def test_a_nameless_tuning_run_is_not_taken_for_the_same_gpu(make, imported):
    nameless = make.tuner(7.0).replace("NVIDIA A40", "")
    frame = imported(make.tuner(2.0), nameless).frame
    assert frame[["gpu", "time_s"]].to_numpy().tolist() == [["A40", 2e-3], ["unnamed GPU", 7e-3]]
