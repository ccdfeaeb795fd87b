"""Measuring on a real OpenCL device.

Times are checked only for being there: a test machine is never quiet.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import posix_only, run_bare, spec_for, wait_until, write
from ruamel.yaml import YAML

from evalkit._support.errors import InputError
from evalkit.data.columns import KNOWN_ROLES
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.hardware.device_file import read_device
from evalkit.hardware.source_counts import CLASSES, SOURCE_COUNTS
from evalkit.opencl import calibrate, local, measure
from evalkit.opencl.analysis import analyze
from evalkit.opencl.cases import Case
from evalkit.opencl.kernels import microbenchmarks
from evalkit.opencl.kernels.random_kernels import random_kernel
from evalkit.opencl.kernels.suite import suite
from evalkit.opencl.launch import parse_launch
from evalkit.opencl.session import DEVICE_VARIABLE, Session, _choose
from evalkit.opencl.source import Source
from evalkit.spec.loader import shipped_specs

SCALE = """
__kernel void scale(__global float *a, float by, int n) {
    if (get_global_id(0) < n) a[get_global_id(0)] *= by;
}
"""


def working_cpus():
    """The number of each CPU device that can build a kernel."""
    with contextlib.suppress(InputError), Session() as first:
        for number in (str(device.number) for device in first.devices if device.kind == "CPU"):
            with contextlib.suppress(InputError):
                with Session(number) as tried:
                    tried.ask("devices")
                yield number


@pytest.fixture(scope="module")
def session(common_folder):
    """On a CPU, since these tests crash kernels on purpose."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POCL_CACHE_DIR", str(common_folder / "pocl"))
        number = next(working_cpus(), None)
        if number is None:
            pytest.skip("needs pyopencl and an OpenCL driver that knows this CPU, such as PoCL")
        patch.setenv(DEVICE_VARIABLE, number)
        with Session() as opened:
            yield opened


def failures_of(session, cases):
    timings = [one for batch in measure.time_cases(session, cases, 256, "test", 5) for one in batch]
    assert len(timings) == len(cases)
    return [one.failure for one in timings if one.failure]


def test_a_wrong_result_is_caught(session):
    copy, generated = suite(64)[0], random_kernel(1, 64)
    spoiled = [
        replace(
            case,
            source=replace(
                case.source, text=case.source.text.replace("out[i] = ", "out[i] = 1.01f * ")
            ),
        )
        for case in (copy, generated)
    ]
    assert failures_of(session, spoiled) == ["gave a result that differs from NumPy's"] * 2


def test_the_analyser_computes_indices_as_the_device_does(session):
    """Each work item marks one element. The highest is the highest that the analyser reaches."""
    index = (
        "abs((i - 99) / 7 * ((i - 50) % 9) + (char)(i * 3) + (-i >> 2))"
        " + (uint)-i % 1000u + (int)(i * 0.3f)"
    )
    text = (
        f"__kernel void mark(__global float *out) {{ int i = get_global_id(0); out[{index}] = 0; }}"
    )
    case = Case(Source(Path("mark.cl"), text), "mark", parse_launch("256", None, None))
    length = analyze(case.program, "mark", case.launch).buffers["out"].length
    checked = replace(
        case, check=lambda _, after: np.flatnonzero(after["out"] == 0).max() == length - 1
    )
    assert failures_of(session, [checked]) == []


def test_random_kernels_are_seeded_and_varied():
    cases = [random_kernel(seed, 256) for seed in range(24)]
    assert [case.source for case in cases[:4]] == [
        random_kernel(seed, 256).source for seed in range(4)
    ]
    counts = pd.DataFrame(
        [analyze(case.program, case.kernel, case.launch).counts for case in cases]
    )
    assert not counts.duplicated().any()
    assert counts.filter(like="_read").any().all()
    assert not counts.filter(like="_div")[1::2].any().any()


def test_the_microbenchmarks_tell_every_class_apart():
    cases = microbenchmarks.microbenchmarks(256, 1024)
    counts = pd.DataFrame(
        [analyze(case.program, case.kernel, case.launch).counts for case in cases]
    )
    assert np.linalg.matrix_rank(counts.assign(base=1)) == len(CLASSES) + 1


@pytest.mark.parametrize(
    ("times", "size"),
    [
        ([1, 1, 1, 2.2, 4, 9], 8),
        ([1, 1, 1, 5, 1.1, 9], 16),
        ([1, 1, 1, 1.5, 1.6, 1.6], 4),
        ([1] * 6, 48 * 1024),
    ],
)
def test_the_cache_ends_where_reads_slow_for_good(times, size):
    assert calibrate.cache_size([1, 2, 4, 8, 16, 32], times) == size


def test_noise_is_the_gap_between_two_medians():
    assert measure.noise_of([9, 9, 500, 11, 1, 11]) == pytest.approx(0.2)


def test_choosing_a_device(session):
    cpu = replace(session.device, number=0, name="Some CPU")
    gpu = replace(cpu, number=1, name="Some GPU", kind="GPU")
    assert [_choose([cpu, gpu], wanted) for wanted in (None, "0", "gpu")] == [gpu, cpu, gpu]
    for wanted in ("some", "2"):
        with pytest.raises(InputError, match="0 for Some CPU, 1 for Some GPU"):
            _choose([cpu, gpu], wanted)
    with pytest.raises(InputError, match="pocl"):
        _choose([], None)


def test_devices_are_listed(session, quick_cli):
    assert session.device.name in quick_cli("opencl", "devices").stdout


def test_the_spec_calibrates_measures_and_keeps_the_measurements(
    session, quick_cli, tmp_path, monkeypatch
):
    """In miniature. A kernel whose result differs from NumPy's would be a missing row."""
    monkeypatch.setattr(calibrate, "_COPIES", (2**10, 2**16))
    monkeypatch.setattr(calibrate, "_SPANS", (2**10, 2**11, 2**12))
    monkeypatch.setattr(calibrate, "SMALLEST_SIDE", 256)
    monkeypatch.setattr(calibrate, "cache_size", lambda *_: 4096)
    monkeypatch.setattr(microbenchmarks, "_REPEATS", (10,))
    monkeypatch.setattr(local, "SEEDS", range(6))
    # Six noisy kernels are too few to train on, so the protocol that does is left out, and so is
    # the wildest model.
    spec = YAML(typ="safe").load(shipped_specs()["poppl2015-opencl"])
    spec |= {
        "protocols": spec["protocols"][:2],
        "models": [*spec["models"][:2], spec["models"][-1]],
    }
    write(tmp_path / "small.yaml", json.dumps(spec))
    done = quick_cli(
        "run", "small.yaml", "--no-report", "--no-tracking", "--jobs", 1, "--out", "run"
    )
    assert done.returncode == 0, done.stderr
    summary = pd.read_csv(tmp_path / "run" / "summary.csv").set_index(["model", "protocol"])
    assert summary["n"]["cache-aware"][["random-kernels", "suite"]].tolist() == [6, 24]

    monkeypatch.setattr(Session, "ask", None)
    device_file = local.DATASET.locate()[0].with_name("device.json")
    device = read_device(device_file)
    assert (device.name, device.kind) == (session.device.name, "CPU")
    assert set(device.costs.classes) == set(CLASSES)
    assert (
        load_catalogue(device_file).table.loc[device.name, "sm_count"]
        == session.device.compute_units
    )

    write(tmp_path / "scale.cl", SCALE)
    done = quick_cli(
        "opencl", "predict", "scale.cl", "--size", 2**16, "--device", device_file, "--json"
    )
    assert done.stderr == ""
    assert all(
        json.loads(done.stdout)[part] > 0 for part in ("copy_in_s", "kernel_s", "copy_out_s")
    )


@pytest.mark.filterwarnings("ignore:Not in the GPU catalogue")
def test_measuring_adds_only_what_is_missing(session, quick_cli, tmp_path):
    write(tmp_path / "scale.cl", SCALE)
    command = ["opencl", "measure", "scale.cl", "--local", 32, "--local", 64, "--size", 2**14]
    assert "2 measured, 0 already" in quick_cli(*command).stdout
    first = pd.read_csv(tmp_path / "measurements.csv")
    assert first[
        ["threads", "threads_per_block", "float_mul_per_item", "bytes"]
    ].values.tolist() == [[2**14, group, 1, 2**17] for group in (32, 64)]
    write(tmp_path / "scale.cl", "// a comment changes nothing" + SCALE)
    done = quick_cli(*command, "--size", 2**15, "--device", "k4000")
    assert "2 measured, 2 already" in done.stdout
    assert "8.78 us" in done.stdout  # 7.295 + 2**14 * (3.278e-5 + 0.190e-5 + 5.582e-5), predicted
    assert "Quadro K4000, which is not the device measured" in done.stderr
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "measurements.csv")[:2], first)

    run = run_bare(
        spec_for(tmp_path / "measurements.csv", ["cache-aware"], "larger-sizes"),
        tmp_path / "run",
        jobs=1,
    )
    assert run.summary[["status", "coverage"]].values.tolist() == [["ok", 1]]

    assert {KNOWN_ROLES[name] for name in first if not name.startswith("time_")} == {"static"}
    assert KNOWN_ROLES["time_noise"] == "timing"

    write(tmp_path / "scale.cl", SCALE.replace("*=", "+="))
    assert "2 measured, 0 already" in quick_cli(*command).stdout
    assert pd.read_csv(tmp_path / "measurements.csv")["float_add_per_item"].tolist()[:2] == [1, 1]


def test_kernels_that_fail_are_reported_and_the_rest_go_on(session, quick_cli, tmp_path):
    write(tmp_path / "unparsed.cl", "__kernel void unparsed( {")
    write(tmp_path / "unbuilt.cl", "__kernel void unbuilt(__global const float *a) { a[0] = 1; }")
    kernels = """
        __kernel void crashes(__global long *a) { *(volatile __global long *)(a[0] & 56) = 1; }
        __kernel void overruns(__global float *a) { a[(int)get_global_id(0) - 1] = 0; }
        __kernel void unspecified(__global float *a, int width) { a[0] = width; }
        __kernel void uncounted(__global int *a) { int i = get_global_id(0); while (a[i]) a[i]--; }
    """
    write(tmp_path / "mixed.cl", kernels + SCALE)
    done = quick_cli("opencl", "measure", "unparsed.cl", "unbuilt.cl", "mixed.cl", "--size", 64)
    assert done.returncode == 1
    for message in (
        "unparsed.cl, line 1",
        "unbuilt.cl:1:",
        "crashed",
        "index -1",
        "--arg width=",
        "without counts",
    ):
        assert message in done.stderr
    table = pd.read_csv(tmp_path / "measurements.csv").set_index("kernel")
    assert (table["time_s"] > 0).to_dict() == {"uncounted": True, "scale": True}
    assert table.loc["uncounted", list(SOURCE_COUNTS)].isna().all()


ENDLESS = "__kernel void endless(volatile __global int *a) { while (a[0] >= 0); }"


def test_a_kernel_that_never_ends_is_stopped(session):
    case = Case(Source(Path("endless.cl"), ENDLESS), "endless", parse_launch("1", None, None))
    with Session(timeout_s=1) as hasty:
        assert failures_of(hasty, [case]) == ["did not finish in 1 s"]


@posix_only
def test_an_interrupt_keeps_the_finished_rows(session, quick_cli, tmp_path):
    write(tmp_path / "k.cl", SCALE + ENDLESS)
    table = tmp_path / "measurements.csv"
    script = (
        "import evalkit.opencl.measure as m, evalkit.cli._main as cli; m._BATCH_S = 0; cli.main()"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "opencl",
        "measure",
        "k.cl",
        "--size",
        "64",
        "--timeout",
        "600",
    ]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            wait_until(table.exists)
        finally:
            os.killpg(process.pid, signal.SIGINT)
        assert "run the same command to resume" in process.communicate(timeout=60)[1]
    assert (
        "0 measured, 1 already"
        in quick_cli("opencl", "measure", "k.cl", "--size", 64, "--kernel", "scale").stdout
    )


@pytest.mark.parametrize(
    ("command", "name"), [(["calibrate"], "a.json"), (["measure", "k.cl", "--size", 64], "a.csv")]
)
def test_another_file_is_never_replaced(session, quick_cli, tmp_path, command, name):
    write(tmp_path / "k.cl", SCALE)
    done = quick_cli("opencl", *command, "-o", write(tmp_path / name, "mine"))
    assert (done.returncode, (tmp_path / name).read_text()) == (2, "mine")
    assert "exists, and is not" in done.stderr
    assert "cannot be written" in quick_cli("opencl", *command, "-o", f"{name}/{name}").stderr


def test_a_driver_that_builds_nothing_is_blamed_and_not_the_kernel(session, monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Dvoid=1")
    with Session() as broken, pytest.raises(InputError, match="even an empty kernel does not"):
        broken.ask("devices")
