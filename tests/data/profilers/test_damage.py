"""Damaged input gives a table or a clear error, and input past a limit is refused."""

import gzip
import io
import os
import random
import zipfile

import pandas as pd
import pytest
from helpers import small_table

from evalkit._support.errors import InputError
from evalkit.data.readers import files
from evalkit.spec.loader import read_spec

ROUNDS = int(os.environ.get("EVALKIT_FUZZ_ROUNDS", "24"))
EXPORTS = [
    *("ncu", "ncu raw", "ncu text", "nvprof", "nsys", "nsys text", "nsys sqlite"),
    *("rocprof", "rocprof trace", "rocprof json", "pytorch", "gzip", "key_averages"),
    *("tuner", "t4", "nvbench json", "nvbench csv", "google benchmark", "cutlass"),
    *("trtexec json", "trtexec log"),
]
SCRAPS = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\0",
    b"\xff",
    b"-",
    b"0",
    b"1e999",
    b"9" * 400,
    b"{",
    b"[",
    b"}",
    b"null",
    b"(",
    b"<",
    b"nan",
    b"%",
    b"\\",
    "²".encode(),
]


def damaged(content, seed):
    draw = random.Random(seed)
    lines, at = content.splitlines(keepends=True), draw.randrange(len(content))
    match seed % 6:
        case 0:
            return content[:at]
        case 1:
            return b"".join(draw.sample(lines, len(lines)))
        case 2:
            return b"".join(
                draw.choices(lines, k=2)
                if len(lines) < 3
                else [lines[0], *draw.choices(lines, k=len(lines))]
            )
        case 3:
            return content[:at] + content[at + draw.randrange(1, 30) :]
    garbled = bytearray(content)
    for _ in range(draw.randrange(1, 5)):
        at = draw.randrange(len(garbled))
        garbled[at : at + draw.randrange(3)] = (
            draw.choice(SCRAPS) if seed % 6 == 4 else draw.randbytes(1)
        )
    return bytes(garbled)


def samples(make, case):
    metrics = [
        ("Duration", "us", "1.50"),
        ("dram__bytes.sum", "byte", "1,024"),
        ("SM Frequency", "Ghz", "1.20"),
    ]
    raw = make.quoted(
        "ID", "Process ID", "Kernel Name", "gpu__time_duration.sum", "launch__grid_size"
    )
    table, book = small_table().head(6), io.BytesIO()
    table.to_excel(book, index=False)
    return {
        "ncu": make.ncu(("void k<4>(int)", metrics), ("j()", metrics)),
        "ncu raw": raw
        + make.quoted("", "", "", "us", "")
        + make.quoted(0, 9, "k", "2.500000", "8") * 2,
        "nvprof": make.nvprof_trace(("k()", 3, 8), ("_Z1jPf", 4, 8))
        + make.nvprof_metrics("k()", {"flop_count_sp": 5}),
        "nsys": make.nsys(("k", 5), ("j", 6))
        + "Time (%),Total Time (ns),Instances,Name\n100,3000,2,k\n",
        "rocprof": make.rocprof((1, "FETCH_SIZE", 2), (2, "FETCH_SIZE", 3)),
        "pytorch": make.torch(("k", 0, 5, 7), ("j", 9, 5, 7)),
        "gzip": gzip.compress(make.torch(("k", 0, 5, 7)).encode(), mtime=0),
        "tuner": make.tuner(1.5, 2.5),
        "t4": make.t4(1.5, 2.5),
        "ncu text": make.ncu_text(("void k<4>(int)", metrics), ("j()", metrics)),
        "nsys text": make.nsys_text(("k(int)", 2, 3000), ("void j<(int)4, flo…", 1, 50)),
        "nsys sqlite": make.nsys_sqlite(("k", 5, 0), ("j", 6, 0)),
        "rocprof trace": "Kernel_Name,Grid_Size,Workgroup_Size,Start_Timestamp,End_Timestamp\n"
        + "k,1024,256,1000,1700\n" * 3,
        "rocprof json": make.rocprof_json(700, 800, fetched_kib=4),
        "nvbench json": make.nvbench_json((8, 2e-5), (16, None), (32, 4e-5)),
        "nvbench csv": make.nvbench_csv(),
        "google benchmark": make.google_benchmark(("k/8", 2, {}), ("k/n:16/manual_time", 3, {})),
        "cutlass": make.cutlass(
            ("CUTLASS", "passed", "f16:row", "tensorop", 0.5),
            ("cuBLAS", "passed", "f32:row", "simt", 0.4),
        ),
        "key_averages": case("key_averages.txt"),
        "trtexec json": case("trtexec_profile.json"),
        "trtexec log": make.trtexec_log(("conv + relu", 0.5), ("pool", 0.25)),
        "table": table.to_csv(index=False),
        "wide table": "kernel,T4 (ms),L4 (us)\nsaxpy,1.5,750\ndot,0.5,250\n",
        "xlsx": book.getvalue(),
        "parquet": table.to_parquet(),
    }


@pytest.fixture(scope="module")
def contents(make, case):
    texts = samples(make, case)
    return {
        kind: text if isinstance(text, bytes) else text.encode() for kind, text in texts.items()
    }


def check_damaged(read, content, seed):
    """Return the times that a damaged copy gives, or None if it is refused by name."""
    try:
        frame = read(damaged(content, seed)).frame
    except InputError as error:
        refusal = error
    else:
        assert len(frame), seed
        assert frame["time_s"].dropna().between(0, float("inf"), inclusive="neither").all(), seed
        return frame["time_s"]
    assert "file0.dat" in str(refusal) or refusal.key, seed
    return None


@pytest.mark.parametrize("kind", EXPORTS)
def test_damaged_exports(contents, imported, loaded, kind):
    whole = imported(contents[kind]).frame["time_s"]
    assert whole.notna().all()
    for seed in range(ROUNDS):
        times = check_damaged(imported, contents[kind], seed)
        # Loading is slow, so it is tried where the damage got through as a new or missing time.
        if times is not None and not times.isin(whole).all():
            loaded_times = check_damaged(loaded, contents[kind], seed)
            assert loaded_times is None or loaded_times.notna().all(), seed


@pytest.mark.parametrize("kind", ["table", "wide table", "xlsx", "parquet"])
def test_damaged_tables(contents, loaded, kind):
    assert len(loaded(contents[kind]).frame)
    for seed in range(ROUNDS):
        times = check_damaged(loaded, contents[kind], seed)
        assert times is None or times.notna().all(), seed


def test_damaged_specs(saved):
    text = b"name: a\ndata: {source: t.csv, where: {gpu: [T4]}}\n"
    text += b"protocols:\n  - split: random-rows\nmodels: [linear]\n"
    for seed in range(4 * ROUNDS):
        try:
            assert read_spec(saved(damaged(text, seed))[0])[0].protocols
        except InputError as error:
            assert "file0.dat" in str(error), seed


def test_limits_on_data(make, loaded, monkeypatch):
    monkeypatch.setattr(files, "FREE_EXPANSION", 2**20)
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", b" " * 2**23)
    for content, message in (
        (gzip.compress(b"\n" * 2**23), "expands to more than 500 times"),
        (bomb.getvalue(), "expands to more than 500 times"),
        ('{"traceEvents": ' + "[" * 100_000, "nested more than 100 levels"),
        ("x" * (files.MAX_LINE + 1), "line of more than 16 MiB"),
        ("a," * 30_000, "more than 20,000 columns"),
    ):
        with pytest.raises(InputError, match=message):
            loaded(content)
    assert loaded(make.torch(('k["\\' + "[" * 500, 0, 5, 7))).frame["time_s"].tolist() == [5e-6]


def test_limits_on_a_spec(saved):
    aliases = "a0: &a0 [x, x]\n" + "".join(
        f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
    )
    for text, message in (
        (aliases, "aliases expand"),
        ("a: " + "[" * 5000, "nested more"),
        ("#" * 300_000, "larger than"),
    ):
        with pytest.raises(InputError, match=message):
            read_spec(saved(text)[0])


def test_a_last_row_cut_short_is_skipped_with_a_warning(make, imported):
    data = imported(make.nsys(("k", 5), ("long_name", 6))[:-6])
    pd.testing.assert_series_equal(data.frame["kernel"], pd.Series(["k"], name="kernel"))
    assert "line 4 is cut short" in data.said["cut-short"]
