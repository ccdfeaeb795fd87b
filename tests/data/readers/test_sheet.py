"""Tables in every format, locale and encoding give the same rows, or a refusal that says why."""

import gzip
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit import InputError
from evalkit.data.readers.quantities import to_number

CLEAN = "kernel,gpu,flops,time_s\ncafé,T4,1234567,0.0015\nscan,L4,2000,0.25\n"
ROWS = [["café", "T4", 1234567, 0.0015], ["scan", "L4", 2000, 0.25]]


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        for name, rows in sheets.items():
            pd.DataFrame([[*row, *[None] * (4 - len(row))] for row in rows]).to_excel(
                writer, sheet_name=name, header=False, index=False
            )
    return file.getvalue()


SHEET = [
    ["Timings"],
    [],
    ["Kernel", "GPU", "FLOPs", "Time (ms)"],
    ["café", "T4", 1234567, 1.5],
    ["scan", "L4", 2000, 250],
]
FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "markdown": "| kernel | gpu | flops | time_s |\n|---|---|---|---|\n"
    "| café | T4 | 1234567 | 0.0015 |\n| scan | L4 | 2e3 | .25 |\n",
    "aligned": CLEAN.replace(",", "   "),
    "german": (
        "sep=;\nKernel;GPU;FLOPs;Time [ms]\ncafé;T4;1.234.567;1,500\nscan;L4;2.000;250\n"
    ).encode("cp1252"),
    "french": "kernel;gpu;flops;time_s\ncafé;T4;1\u202f234\u202f567;1,5E-03\nscan;L4;2 000;0,25\n",
    "thousands": "kernel,gpu,flops,time_us\n"
    'café,T4,"1,234,567","1,500"\nscan,L4,"2,000","250,000"\n',
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "colour codes": CLEAN.replace("0.25", "\x1b[32m0.25\x1b[0m"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title, blanks and a total": "My runs,,,\nDate,2024-01-01,,\n,,,\n"
    + CLEAN.replace("\nscan", "\n\n,,,\nscan")
    + "Total,,1236567,0.2515\n",
    "joined files": CLEAN.replace("\nscan", "\nkernel,gpu,flops,time_s\nscan"),
    "units in cells": "Kernel Name,Device,flops,Duration\n"
    "café,Tesla T4,1234567,1.5 ms\nscan,l4,2000,250000 µs\n",
    "units row": "kernel,gpu,flops,latency\n,,,ms\ncafé,T4,1234567,1.5\nscan,L4,2000,250\n",
    "xlsx": workbook(notes=[["Read me"]], runs=SHEET),
    "parquet": pd.read_csv(io.StringIO(CLEAN)).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_as_the_clean_one(read_rows, form):
    assert (
        read_rows(FORMS[form]).frame[["kernel", "gpu", "flops", "time_s"]].to_numpy().tolist()
        == ROWS
    )


@pytest.mark.parametrize(
    ("content", "message", "keys", "seconds"),
    [
        ("kernel;gpu;time_s\nk;T4;1.250\n", 'line 2: "1.250".*`decimal', {"decimal": "."}, 1.25),
        ('kernel,gpu,time_s\nk,T4,"1,250"\n', 'line 2: "1,250".*`decimal', {"decimal": ","}, 1.25),
        (
            "kernel,gpu,time\nk,T4,2\n",
            "has no unit.*`columns",
            {"columns": {"time_s": {"from": "Time", "unit": "ms"}}},
            2e-3,
        ),
        (
            "kernel,gpu,time_ms,latency_us\nk,T4,2,3\n",
            "any of time_ms, latency_us",
            {"columns": {"time_s": "latency_us"}},
            3e-6,
        ),
        ("kernel,time_s\nk,2\n", "no column `gpu`", {"gpu": "T4"}, 2),
        (
            "kernel,gpu,time_s\nk,V100,2\n",
            "ambiguous.*`gpu_names",
            {"gpu_names": {"V100": "V100 SXM 16GB"}},
            2,
        ),
        (workbook(a=SHEET, b=SHEET), "the sheets a, b.*`sheet`", {"sheet": "b"}, 1.5e-3),
    ],
    ids=["point", "comma", "unit", "two times", "no gpu", "which gpu", "sheets"],
)
def test_an_ambiguity_names_the_key_that_settles_it(read_rows, content, message, keys, seconds):
    with pytest.raises(InputError, match=message):
        read_rows(content)
    assert read_rows(content, **keys).frame.at[0, "time_s"] == seconds


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("kernel,gpu,time_s\nk,T4,1,5\n", {}, "line 2: the row has more cells"),
        ("title\n\nkernel,gpu,time_s\nk,T4,1\nk,L4,fast\n", {}, 'line 5: "fast"'),
        ("kernel;gpu;time_s\na;T4;0,5\nb;T4;0,6\nc;T4;0.7\n", {}, "line 4.*decimal comma"),
        ('kernel,gpu,time_s\n"k,T4,1\n', {}, "line 2: a quote opens"),
        (
            "kernel,gpu,Time (us)\nk,T4,1\n",
            {"columns": {"time_s": {"from": "time", "unit": "ms"}}},
            "Correct one",
        ),
        ("kernel,gpu,Time (us)\nk,T4,1\n", {"columns": {"flops": "Time (us)"}}, "cannot come from"),
    ],
)
def test_what_would_be_misread_is_refused(read_rows, content, keys, message):
    with pytest.raises(InputError, match=message):
        read_rows(content, **keys)


@given(st.integers(0, 10**13), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_grouped_numbers_come_back(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert to_number(text, marks[1]) == hundredths / 100


def test_one_gpu_is_not_forced_on_a_table_of_several(read_rows):
    data = read_rows(CLEAN, gpu="A10")
    assert data.frame["gpu"].tolist() == ["T4", "L4"]
    assert "`gpu` is not applied" in data.said["gpu-names"]
