"""Counts and classes from source, against ones worked out by hand."""

import re
from pathlib import Path

import numpy as np
import pytest

from evalkit._support.errors import InputError
from evalkit.opencl.analysis import analyze, loops
from evalkit.opencl.kernels.suite import SUITE, suite
from evalkit.opencl.launch import parse_launch
from evalkit.opencl.source import Source, parse, read_source

HEAD = (
    "__kernel void k(__global float *a, __global int *order, __global float *out, int n) "
    "{ int i = get_global_id(0);\n"
)


def analysis_of(body, *, before="", size="2**16", grid=None, local=None, arguments=(), trips=None):
    """``body`` starts on line 2, unless something comes before."""
    program = parse(Source(Path("k.cl"), f"{before}{HEAD}{body}\n}}"))
    return analyze(program, "k", parse_launch(size, grid, local, arguments, trips))


def occurring(analysis):
    return {name: count for name, count in analysis.counts.items() if count}


def counts_of(body, **options):
    return occurring(analysis_of(body, **options))


def written(counts):
    return {name: float(count) for name, count in (pair.split("=") for pair in counts.split())}


# On 64 by 64 elements, with a cache of 64 floats. Each writes one element, unless it says so.
INSIDE, NOT_FIRST = 62**2 / 64**2, 63**2 / 64**2
BY_HAND = {
    "copy": "continuous_read=1",
    "saxpy": "float_mul=1 float_add=1 continuous_read=2",
    "sigmoid": "float_sub=1 special=1 float_add=1 float_div=1 continuous_read=1",
    "gather": "continuous_read=1 complex_read=1",
    # 9 iterations of k++ and i + k, and 10 tests
    "convolve": "loop=9 logic=10 int_add=18 float_mul=9 float_add=9 "
    "interval_read=9 continuous_read=9",
    # 9 shifts, 9 loop tests and 8 branch tests.
    # 255 of 256 items add once, with 3 local accesses; one writes.
    "reduce": f"loop=8 barrier=8 logic={9 + 9 + 8 + 1} int_add={255 / 256} "
    f"float_add={255 / 256} continuous_read=1 "
    f"local={1 + (3 * 255 + 1) / 256} continuous_write={1 / 256}",
    "transpose": "int_mul=2 int_add=2 complex_read=1",
    "standardize": "int_mul=1 int_add=1 float_sub=1 float_div=1 "
    "continuous_read=1 interval_read=1 constant_read=1",
    # min, == and || for all; max, == and n - 1 away from the first row and column
    "stencil": f"logic={3 + 2 * NOT_FIRST} int_mul=1 int_add={1 + 2 * INSIDE} "
    f"int_sub={NOT_FIRST + 2 * INSIDE} "
    f"float_add={3 * INSIDE} float_mul={INSIDE} float_sub={INSIDE} "
    f"continuous_read={1 + 4 * INSIDE}",
    # row * n is the same in every iteration
    "matvec": "loop=64 logic=65 int_mul=1 int_add=128 float_mul=64 float_add=64 "
    "complex_read=64 interval_read=64",
    # The products are 16 by 16.
    "matmul": "loop=16 logic=17 int_mul=17 int_add=49 float_mul=16 float_add=16 continuous_read=32",
    # One tile: 4 additions in its indices, one step, 16 of k++, and one in the last index
    "matmul_tiled": "loop=17 logic=19 int_mul=2 int_add=22 float_mul=16 float_add=16 "
    "barrier=2 local=34 continuous_read=2",
}


@pytest.mark.parametrize("case", suite(64), ids=lambda case: case.kernel)
def test_the_suite_by_hand(case):
    analysis = analyze(case.program, case.kernel, case.launch, cache_bytes=256)
    assert occurring(analysis) == pytest.approx(
        {"continuous_write": 1} | written(BY_HAND[case.kernel])
    )
    assert not analysis.notes + analysis.overruns


def test_renaming_and_reformatting_change_nothing():
    text = re.sub(r"//.*", "", SUITE.read_text())
    defines, _, kernels = text.partition("__kernel")
    names = {
        "i": "gid",
        "x": "y",
        "y": "x",
        "k": "step",
        "sum": "acc",
        "l": "me",
        "__global": "global",
    }
    kernels = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), " ".join(kernels.split()))
    program = parse(
        Source(SUITE, f"{defines}kernel {kernels.replace('(', chr(10) + '( /* ; */ ')}")
    )
    for case in suite(64):
        assert (
            analyze(program, case.kernel, case.launch).counts
            == analyze(case.program, case.kernel, case.launch).counts
        )


@pytest.mark.parametrize(
    ("before", "body"),
    [
        ("", "out[i] = a[i * n + 1] + a[1 + n * i];"),
        ("", "int j = i * n + 1; out[i] = a[j] + a[j];"),
        ("", "size_t j; j = get_global_id(0) * n; j++; out[i] = a[j] + a[i * n + 1];"),
        ("", "__global float *p = a + (i * n + 1); *(out + i) = *p + p[0];"),
        ("#define AT(r) a[(r) * n + (3 - 2)]\n", "out[i] = AT(i) + AT(i);"),
        ("int at(int r, int w) { return r * w + 1; }", "out[i] = a[at(i, n)] + a[at(i, n)];"),
        (
            "void at(int *j, int w) { *j = *j * w + 1; }",
            "int j = i; at(&j, n); out[i] = a[j] + a[j];",
        ),
        (
            "typedef struct { int r, w; } P;",
            "P p = {i, n}; P q = p; int j = q.r * q.w + 1; out[i] = a[j] + a[j];",
        ),
        (
            "",
            "int2 p = (int2)(i, n); int js[2] = {0, p.x * p.s1 + 1}; out[i] = a[js[1]] + a[js[1]];",
        ),
        (
            "enum { NONE, ONE }; __constant int UNO = 1;",
            "out[i] = a[i * n + ONE] + a[i * n + UNO];",
        ),
    ],
)
def test_the_way_an_index_is_written_changes_nothing(before, body):
    expected = written("int_mul=1 int_add=1 float_add=1 complex_read=1 continuous_write=1")
    assert counts_of(body, before=before, size="4096") == expected


@pytest.mark.parametrize(
    ("read", "expected"),
    [
        ("a[7]", "constant_read=1"),
        ("a[n / 2]", "constant_read=1"),
        ("a[i % 12288]", "interval_read=1"),
        ("a[i % 16384]", "continuous_read=1"),
        ("a[i * 17 & 255]", "interval_read=1"),
        ("a[get_group_id(0)]", "interval_read=1"),
        ("a[n - 1 - i]", "continuous_read=1"),
        ("a[2 * i]", "continuous_read=1"),
        ("a[8 * i]", "complex_read=1"),
        ("a[i % 256 * 256 + i / 256]", "complex_read=1"),
        ("a[i] * a[i] * a[i]", "continuous_read=1 identical_read=2"),
        ("a[i] * a[i + 1]", "continuous_read=2"),
        ("(a[i] += 1, a[i])", "continuous_read=2"),
        ("a[order[i] & 3]", "continuous_read=1 complex_read=1"),
        ("a[(int)(i * 0.5f)]", "continuous_read=1"),
        ("a[((int2)(i, 0) + (int2)(1, 2)).x]", "continuous_read=1"),
        ("a[convert_int2((float2)(i, 3) * 2).y]", "constant_read=1"),
        ("a[((int2)(3, i * n)).yx.x]", "complex_read=1"),
        ("vload4(i, a).y", "continuous_read=4"),
        ("((__global float8 *)a)[i].s7 * 2", "complex_read=1"),
    ],
)
def test_classes_of_read(read, expected):
    assert {
        k: v for k, v in counts_of(f"out[i] = {read};").items() if k.endswith("read")
    } == written(expected)


def test_a_small_transposed_read_is_still_complex():
    body = "out[0] = a[i * n + get_global_id(1)];"
    assert counts_of(body, size="32", grid="n,n")["complex_read"] == 1


@pytest.mark.parametrize(
    ("body", "square_roots"),
    [
        ("if (i < n / 4) S else { S S }", 1.75),
        ("if (i & 1) return; S", 0.5),
        ("for (int k = 0; k < i; k++) S", 127.5),
        ("for (int k = 1; k < n; k *= 2) S", 8),
        ("for (int k = i; k < 100 * n; k += get_global_size(0)) S", 100),
        ("int k = 0; do { S } while (k);", 1),
        ("for (int k = 0; k < 10; k++) { if (k % 2) continue; if (k == 6) break; S }", 3),
        ("int k = 0; while (1) { if (k++ >= i % 4) break; S }", 1.5),
        ("switch (i % 4) { case 0: S case 1: S break; case 2: break; default: S S S }", 1.5),
        ("v = i < 64 ? sqrt(v) : v;", 0.25),
        ("out[0] = i < 64 && sqrt(v) > 1;", 0.25),
        ("for (float t = 0; t < 1; t += 0.25f) S", 4),
        ("for (int k = -7 / 2; k < -7 % 4 + 3; k++) S", 3),
        ("for (uchar k = 250; k != 4; k++) S", 10),
        ("if (i - 1 < 5u) S", 5 / 256),
        ("float4 w = sqrt((float4)(v));", 4),
        ("for (int k = 0; k < 1000000; k++) for (long j = 3000; j >= 1; j -= 3) S", 1e9),
    ],
)
def test_control_flow(body, square_roots):
    analysis = analysis_of("float v = a[i];" + body.replace("S", "v = sqrt(v);"), size="256")
    assert analysis.counts["sqrt"] == pytest.approx(square_roots)
    assert not analysis.notes


@pytest.mark.parametrize("seed", range(5))
def test_a_sampled_loop_counts_as_the_whole_one_does(seed, monkeypatch):
    random = np.random.default_rng(seed)
    start, step, end = (
        random.choice(["0", "i", "i % 7"]),
        random.integers(1, 4),
        random.integers(600, 700),
    )
    test = random.choice([f"k < {end}", f"{end} >= k", f"k <= {end} - i"])
    body = f"""__global float *p = a + i; int j; float v = 0;
        for (int k = {start}; {test}; k += {step}) {{
            j = k * n; v += *p * a[3] + order[j + i] + a[i]; p += n; }}
        out[p - a] = v;"""
    monkeypatch.setattr(loops, "_MAX_ITERATIONS", 0)
    sampled = analysis_of(body, size="64")
    monkeypatch.setattr(loops, "_MAX_ITERATIONS", 10**9)
    whole = analysis_of(body, size="64")
    assert sampled.counts == pytest.approx(whole.counts)
    for name, buffer in whole.buffers.items():
        assert sampled.buffers[name].length == pytest.approx(buffer.length, rel=1e-3)


@pytest.mark.parametrize("local", ["16,16", "256,1", "1,1"])
def test_a_sample_of_work_items_gives_the_share_that_branch(local):
    body = "int y = get_global_id(1); if (i < y) out[y * n + i] = sqrt(a[y * n + i]);"
    analysis = analysis_of(body, size="4096", grid="n,n", local=local)
    assert analysis.sampled < 4096**2 / 20
    assert analysis.counts["sqrt"] == pytest.approx(0.5, abs=0.02)
    assert analysis.buffers["a"].length == 4096**2 - 1


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("if (a[i] > 0) out[i] = 1;", "a branch depends on data"),
        ("out[i] = a[i] > 0 ? 1 : 2;", "a choice depends on data"),
        (
            "for (int k = 0; k < 4; k++) if (a[k]) break;",
            "`break` is counted as if it were never taken",
        ),
        ("out[i] = a[order[i]];", "how much of `a` is used"),
        ("out[i] = a[clz(i)];", "the index of `a` depends on `clz`"),
        ("atomic_inc(order);", "without contention"),
        ("out[i] = (double)i * 2;", "double precision"),
        ("out[get_global_id(1)] = 0;", "no dimension 1"),
        ("for (int k = 0; k < n; k++) if (k % 3) out[i] = 0;", "estimated from a sample"),
        (
            "int j = 0; for (int k = 0; k < n; k++) { out[j] = 0; j = (j + 1) % 9; }",
            "carried through a long loop",
        ),
        ("if (order[i] && i) out[i] = a[i - 1];", "`a` may be used at index -1"),
        ("out[i] = a[i - 1];", "`a` is used at index -1"),
    ],
)
def test_every_assumption_names_its_line(body, note):
    analysis = analysis_of(body)
    assert any(
        found.startswith("k.cl, line 2: ") and note in found
        for found in analysis.notes + analysis.overruns
    )


@pytest.mark.parametrize(
    "body",
    [
        "int j = i; if (a[i] > 0) j++; out[j] = 0;",
        "int j = 0; for (; j < 4; j++) if (a[j] > 0) break; out[i + j] = 0;",
        "int j = 0; for (int k = 0; k < 4; k++) { if (a[k] > 0) continue; j++; } out[i + j] = 0;",
        "out[pick(a[i], i)] = 0;",
    ],
)
def test_an_index_that_a_branch_on_data_decides_is_complex(body):
    helper = "int pick(float v, int i) { if (v > 0) return 0; return i; }"
    assert counts_of(body, before=helper)["complex_write"] == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "for (int k = 0; k < order[i]; k++);",
            "depends on data, so it cannot be counted.*--trips",
        ),
        ("if (i < n) out[i] = 0;", "depends on `n`. Give its value with --arg n="),
        ("out[i * n] = 0;", "--arg n="),
        ("while (1);", "never ends"),
        ("goto end; end: ;", "`goto`"),
        ("out[i] = mystery(i);", "`mystery` cannot be counted"),
        ("out[i] = WIDTH;", "-D WIDTH"),
        ("out[i] = = 1;", "cannot be read as OpenCL C"),
        ("k(a, order, out, n);", "calls itself"),
        ('#include "absent.h"', "cannot find"),
        ("#error too wide", "too wide"),
    ],
)
def test_what_cannot_be_counted_names_its_line(body, message, monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", 1000)
    with pytest.raises(InputError, match=f"^k.cl, line 2: .*{message}"):
        analysis_of(body, size=None, grid="256")


def test_an_uncountable_declaration_matters_only_where_it_is_used():
    sampler = "__constant sampler_t nearest = CLK_FILTER_NEAREST;"
    assert counts_of("out[i] = 0;", before=sampler) == {"continuous_write": 1}
    with pytest.raises(InputError, match="line 1: the type `sampler_t`"):
        analysis_of("out[i] = nearest;", before=sampler)


def test_trips_stand_in_for_a_bound_that_is_data():
    counts = counts_of("for (int k = order[i]; k < order[i + 1]; k++) out[i] += a[k];", trips=7)
    assert (counts["loop"], counts["complex_read"]) == (7, 7)


def test_headers_and_defines(tmp_path):
    (tmp_path / "at.h").write_text(
        "/* two\nlines */\n#if STRIDE > 1\n"
        "float at(global float *a, int i) {\nreturn a[i * STRIDE]; }\n#endif\n"
    )
    (tmp_path / "k.cl").write_text(
        f'#include "at.h"\n#pragma OPENCL EXTENSION all : enable\n{HEAD}out[i] = at(a, i); }}'
    )
    analysis = analyze(
        parse(read_source(tmp_path / "k.cl", ["STRIDE=64"])), "k", parse_launch("1024", None, None)
    )
    assert [(access.place, access.counts) for access in analysis.accesses] == [
        (f"{tmp_path / 'at.h'}, line 5", {"complex_read": 1}),
        (f"{tmp_path / 'k.cl'}, line 4", {"continuous_write": 1}),
    ]
    assert analysis.buffers["a"].length == 1023 * 64 + 1


def mutated(seed):
    """One kernel of the suite, with a few of its tokens dropped, repeated or replaced."""
    random = np.random.default_rng(seed)
    defines, *kernels = re.sub(r"//.*", "", SUITE.read_text()).split("__kernel")
    tokens = re.findall(r"[\w.]+|[<>=!+|-]+|\n|\S", kernels[random.integers(len(kernels))])
    strays = (
        "& * - ~ ! ++ , ? : / % << && 0 1e99 99999999999 'c' \"s\" .x -> sizeof (float4) (int*) "
        "(char) [0] {} # break;"
    )
    names = [token for token in tokens if token.isidentifier()]
    for _ in range(random.integers(1, 3)):
        at, stray = random.integers(len(tokens)), random.choice(strays.split())
        alike = random.choice(names) if tokens[at] in names else tokens[at]
        tokens[at] = random.choice(
            ["", stray, f"{stray} {tokens[at]}", f"{tokens[at]} {stray}", alike, alike]
        )
    return f"{defines}__kernel {' '.join(tokens)}"


def test_fuzzing_gives_a_result_or_a_clear_error(monkeypatch):
    monkeypatch.setattr(loops, "MAX_STEPS", 2000)
    results = 0
    for seed in range(250):
        try:
            program = parse(Source(Path("k.cl"), mutated(seed)))
            counts = analyze(program, program.kernels[0], parse_launch("16", "n,n", "4,4")).counts
        except InputError as error:
            assert re.match(r"k\.cl(, line \d+: |: has no `__kernel`)", str(error)), mutated(seed)
        else:
            assert all(0 <= count < np.inf for count in counts.values()), mutated(seed)
            results += 1
    assert 20 < results < 230
