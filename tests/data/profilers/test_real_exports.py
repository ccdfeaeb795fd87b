"""Other people's exports, against the answers that came with them."""

import json

import pandas as pd
import pytest

from evalkit.data.kernel_names import without_suffix
from evalkit.data.profilers import import_exports, is_export
from evalkit.data.profilers._export import Export, LaunchBatch, ProfiledLaunch
from evalkit.data.profilers._import import read_launches
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.spec.schema import DataSpec


def table(*paths):
    return import_exports(paths, DataSpec(source=["x"]), load_catalogue()).frame


def first_launch(export):
    (_, first), *_ = read_launches(export)
    if isinstance(first, LaunchBatch):
        columns = {"time_s": first.time_s, **first.counters}
        values = {name: column[0] for name, column in columns.items() if pd.notna(column[0])}
        return ProfiledLaunch(first.symbol, first.gpu, first.shape, values)
    return first


def answer(expected, *keys):
    """The first of these that is given, as it is or derived from other figures."""
    for key in keys:
        if value := expected.get(key) or expected.get(f"derived_{key}"):
            return pytest.approx(value, rel=1e-6, abs=0)
    return None


@pytest.mark.parametrize("tool", ["ncu", "nvprof", "nsys", "rocprof", "kernel_tuner", "torch"])
def test_every_export_gives_its_expected_answers(shared_data, tool):
    folder = shared_data / "profiles"
    answers = json.loads((folder / "expected.json").read_text())
    # This trace's kernels have no grid, but the calls that launched them do.
    answers["torch/mi250-rocm.json"] |= {"first_blocks": 3, "first_threads_per_block": 128}
    paths = sorted((folder / tool).iterdir())
    assert paths
    for path in paths:
        expected = answers[f"{tool}/{path.name}"]
        frame = table(path)
        export = Export(path)
        first = first_launch(export)
        total_s = frame["total_time_s"].sum() if "total_time_s" in frame else None
        first_time_s = answer(expected, "first_duration_s", "first_mean_duration_s")
        first_shape = expected["first_blocks"], expected["first_threads_per_block"]
        first_name = without_suffix(expected["first_kernel_name"] or "unnamed kernel")

        assert is_export(path)
        assert frame["launches"].sum() == expected["launches"], path
        assert total_s == answer(expected, "sum_duration_s"), path
        assert first.values.get("time_s") == first_time_s, path
        assert first.shape.totals == first_shape, path
        assert first.values.get("dram_read_bytes") == answer(expected, "first_dram_bytes_read")
        assert frame.at[0, "full_name"] == first_name, path
        if "first_dram_bytes_total" in expected:
            assert frame.at[0, "counted_bytes"] == answer(expected, "first_dram_bytes_total"), path
        if "distinct_kernels" in expected:
            assert frame["kernel"].nunique() == expected["distinct_kernels"], path
        if skipped := expected.get("non_kernel_rows") or expected.get("failed_configurations"):
            assert skipped in export.skipped.values(), path


@pytest.mark.parametrize("tool", ["ncu", "nsys", "rocprof", "torch"])
def test_newer_exports_give_their_launches_and_totals(shared_data, tool):
    folder = shared_data / "more-profiles"
    answers = json.loads((folder / "expected.json").read_text())
    paths = sorted((folder / tool).iterdir())
    assert paths
    for path in paths:
        expected = answers[f"{tool}/{path.name}"]
        frame = table(path)
        assert is_export(path)
        assert frame["launches"].sum() == expected["launches"], path
        assert frame["total_time_s"].sum() == answer(expected, "sum_duration_s"), path
        if "gpu" in expected:
            assert set(frame["gpu"]) == {expected["gpu"]}, path


def test_a_real_copy_on_an_mi300x_reads_what_it_writes(shared_data):
    row = table(shared_data / "more-profiles" / "rocprof" / "compute-pmc-mi300x.csv").iloc[0]
    copied_bytes = 8 * row["blocks"] * row["threads_per_block"]  # a double in each thread
    assert row["dram_write_bytes"] == copied_bytes
    assert row["dram_read_bytes"] == pytest.approx(copied_bytes, rel=0.01)


def test_a_real_trace_joins_its_counters(shared_data):
    folder = shared_data / "profiles" / "nvprof"
    row = (
        table(folder / "metrics-1080ti.csv", folder / "trace-1080ti.csv")
        .set_index("kernel")
        .loc["generatePaths<float>"]
    )
    assert (row["gpu"], row["launches"], row["blocks"], row["dram_read_bytes"]) == (
        "GTX 1080 Ti",
        1,
        391,
        2401088,
    )
    assert row["time_s"] == pytest.approx(116.419e-6)


def test_one_report_reads_the_same_in_three_locales_and_two_pages(shared_data):
    frames = [table(path) for path in (shared_data / "profiles" / "ncu").glob("reexport-*")]
    assert len(frames) == 3
    for name in ("clock_mhz", "counted_flops", "achieved_occupancy", "dram_throughput_bytes_s"):
        assert [frame.at[0, name] for frame in frames] == pytest.approx(
            [frames[0].at[0, name]] * 3, rel=1e-4
        )
    assert {frame.at[0, "gpu"] for frame in frames} == {"L20"}


def test_the_measured_clock_sets_the_peak(shared_data, loaded):
    data = loaded((shared_data / "profiles" / "ncu" / "details-t4-full-rules.csv").read_bytes())
    assert data.frame.at[0, "gpu"] == "T4"
    assert data.frame.at[0, "peak_flops"] == pytest.approx(2 * 2560 * 585e6, rel=1e-4)
    assert "585 MHz" in data.said["clock"]
    assert data.roles["dram_throughput_bytes_s"] == "timing"
    assert "counted_bytes" not in data.frame


def test_a_real_export_is_predicted_in_one_command(shared_data, quick_cli, tmp_path):
    export = shared_data / "profiles" / "ncu" / "details-t4-full-rules.csv"
    assert quick_cli("predict", export, "--on", "B200", "-o", "b200.csv").returncode == 0
    # The copy moved 4.14 GB in 21.06 ms, and the B200's 7,700 GB/s allow no less than 0.537 ms.
    assert 0.537e-3 < pd.read_csv(tmp_path / "b200.csv").at[0, "predicted_s"] < 21e-3 / 4
