"""Tables and specs as people save them."""

import gzip
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit._support.errors import InputError
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.readers.quantities import to_number
from evalkit.spec.reading import read_spec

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
def test_a_table_reads_as_the_clean_one(loaded, form):
    assert (
        loaded(FORMS[form]).frame[["kernel", "gpu", "flops", "time_s"]].to_numpy().tolist() == ROWS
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
def test_an_ambiguity_names_the_key_that_settles_it(loaded, content, message, keys, seconds):
    with pytest.raises(InputError, match=message):
        loaded(content)
    assert loaded(content, **keys).frame.at[0, "time_s"] == seconds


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
def test_what_would_be_misread_is_refused(loaded, content, keys, message):
    with pytest.raises(InputError, match=message):
        loaded(content, **keys)


def test_a_table_with_its_own_names_and_gpus(loaded, tmp_path):
    (tmp_path / "gpus.csv").write_text(
        "GPU;SM count;fp32_lanes_per_sm;clock_mhz;bandwidth_gb_s\nMine;10;64;1000;99,5\n"
    )
    data = loaded(
        "OP,card,M,dtype,latency,mb,FLOP/s\ngemm,Mine,64.0,half,2,3,9\ngemm,A100,64,half,1,3,9\ngemm,A100,128,half,,3,9\n",
        columns={
            "kernel": "op",
            "gpu": "card",
            "config": ["m", "dtype"],
            "time_s": {"from": "latency", "unit": "ms"},
            "bytes": {"from": "mb", "unit": "MiB"},
        },
        roles={"m": "static"},
        gpu_names={"A100": "A100 SXM 80GB"},
        gpus=str(tmp_path / "gpus.csv"),
    )
    assert data.frame[["config", "m", "bytes", "bandwidth_gb_s", "time_s"]].to_numpy().tolist() == [
        ["m=64 dtype=half", 64, 3 * 2**20, 2039, 1e-3],
        ["m=64 dtype=half", 64, 3 * 2**20, 99.5, 2e-3],
    ]
    assert "flops" not in data.frame
    assert "line 4" in data.said["no-time"]


@given(st.integers(0, 10**13), st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]))
def test_grouped_numbers_come_back(hundredths, marks):
    text = f"{hundredths / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert to_number(text, marks[1]) == hundredths / 100


@pytest.mark.parametrize(
    "saving",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("cp1252"),
        lambda text: f"```yaml\n{text}```\n".encode(),
        lambda text: text.replace(": ", ":\u00a0").encode("utf-8-sig"),
    ],
)
def test_a_spec_reads_as_the_clean_one(saved, saving):
    text = "name: café\ndata: a.csv\nprotocols: [random-rows]\nmodels: [linear]\n"
    clean, other = saved(text, saving(text))
    assert read_spec(other)[0] == read_spec(clean)[0]


@pytest.mark.parametrize(
    ("spelt", "gpu"),
    [
        ("NVIDIA GeForce RTX 3080", "RTX 3080"),
        ("rtx3080ti", "RTX 3080 Ti"),
        ("4090", "RTX 4090"),
        ("A6000", "RTX A6000"),
        ("NVIDIA A10G", "A10G"),
        ("A10", "A10"),
        ("Tesla V100-SXM2-32GB (1)", "V100 SXM 32GB"),
        ("A100 40 GB SXM4", "A100 SXM 40GB"),
        ("NVIDIA H100 80GB HBM3", "H100 SXM"),
        ("AMD Instinct MI250X", "MI250X"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("GTX 1660", None),
        ("RTX 3080 12GB", None),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", None),
    ],
)
def test_gpu_spellings(spelt, gpu):
    assert load_catalogue().resolve(spelt) == gpu


@pytest.mark.parametrize("spelt", ["A100", "A100 80GB", "H100", "RTX 6000", "GTX 1060"])
def test_ambiguous_gpus_are_refused(spelt):
    with pytest.raises(InputError, match="ambiguous"):
        load_catalogue().resolve(spelt)


def test_the_catalogue_agrees_with_itself_and_with_published_peaks():
    catalogue = load_catalogue()
    table = catalogue.table
    assert len(table) >= 60
    for gpu, row in table.fillna({"aliases": "", "unconfirmed": ""}).iterrows():
        assert {
            catalogue.resolve(name) for name in [gpu.upper(), *row["aliases"].split("|")] if name
        } == {gpu}
        assert set(filter(None, row["unconfirmed"].split("|"))) <= set(table)
    tflops = 2e-6 * table["sm_count"] * table["fp32_lanes_per_sm"] * table["clock_mhz"]
    published = {
        "A10": 31.2,
        "V100 SXM 16GB": 15.7,
        "V100S": 16.4,
        "H100 PCIe": 51.2,
        "RTX 3090": 35.6,
    }
    assert tflops[list(published)].tolist() == pytest.approx(list(published.values()), rel=0.005)


def test_one_gpu_is_not_forced_on_a_table_of_several(loaded):
    data = loaded(CLEAN, gpu="A10")
    assert data.frame["gpu"].tolist() == ["T4", "L4"]
    assert "`gpu` is not applied" in data.said["gpu-names"]
