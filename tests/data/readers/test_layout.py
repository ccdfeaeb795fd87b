"""Finding the header and the rows, and refusing a file that is not one table."""

from pathlib import Path

import pytest
from pytest import approx

import evalkit
from evalkit import InputError

CASES = Path(__file__).parents[2] / "cases"
DATA_CASES = Path(__file__).parents[1] / "cases"
TIMES = "kernel,gpu,time_ms\nfold,T4,2.5\n"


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
def test_a_refusal_names_the_true_cause(read_rows, content, message):
    with pytest.raises(InputError, match=f"file0.dat.*{message}"):
        read_rows(content, gpu="T4")


def test_a_table_without_times_may_stand_above(read_rows):
    assert read_rows(f"host,driver\ndesk,550\n\n{TIMES}").frame["time_s"].tolist() == [2.5e-3]


def test_markdown_tables_with_one_header_are_joined_unless_they_overlap(read_rows):
    table = "## {}\n\n| kernel | n | time (ms) |\n|---|---|---|\n| {} | 64 | {} |\n\n"
    first = table.format("fp32", "fold", 2.5)
    assert len(read_rows(first + table.format("More", "spin", 1.5), gpu="T4").frame) == 2
    with pytest.raises(InputError, match="start at line 3, 9 list the same workloads"):
        read_rows(first + table.format("fp16", "fold", 1.5), gpu="T4")


def test_a_row_of_units_may_hold_only_the_first_columns(read_rows):
    frame = read_rows("Time,kernel\nus,\n1.5,saxpy\n", gpu="L4").frame
    assert frame["time_s"].tolist() == [1.5e-6]


def test_a_title_with_a_space_keeps_its_unit():
    table = evalkit.load_dataset(DATA_CASES / "stream_log.txt", gpu="L4")
    assert table[["kernel", "time_s"]].to_numpy().tolist() == [["Copy", 0.002], ["Triad", 0.003]]


def test_a_real_benchmarks_log(shared_data):
    path = shared_data / "more-profiles" / "tables" / "babelstream-v100.txt"
    table = evalkit.load_dataset(path, gpu="V100 SXM 16GB")
    assert (len(table), table["time_s"].sum()) == (5, approx(0.06144))
