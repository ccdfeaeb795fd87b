"""What ``check`` finds, and what it leaves alone."""

import pandas as pd
import pytest
from helpers import small_table

from evalkit._support.text import read_csv
from evalkit.data.datasets._gpuperfpredict import read_profile


def scaled(table, gpus, factor):
    return table.assign(
        time_s=table["time_s"].mask(table["gpu"].isin(gpus), table["time_s"] * factor)
    )


def test_a_sound_table_has_no_warning(loaded):
    data = loaded(small_table().to_csv(index=False))
    assert [finding for finding in data.findings if finding.level == "warning"] == []
    assert "Of 12 workloads, 12 line up" in data.said["line-up"]


def test_the_copied_gtx_750_files_are_found(mirror, quick_cli, tmp_path):
    parts = []
    for gpu in ("GTX-680", "GTX-750", "Tesla-K40"):
        for path in mirror.glob(f"marcosamaris/*/*/Datasets/Apps-Gpus/[dv]*-{gpu}.csv"):
            rows, raw = read_profile(path)
            parts.append(
                rows[["kernel", "gpu", "time_s", "threads_per_block"]].assign(
                    problem_size=raw["inputsize"]
                )
            )
    pd.concat(parts).to_csv(tmp_path / "all.csv", index=False)
    done = quick_cli("check", "all.csv")
    assert "GTX 680 and GTX 750 have identical times" in done.stdout
    assert done.stdout.count("identical times") == 1


@pytest.mark.parametrize("columns", [[], ["flops", "bytes"]], ids=["with work", "times only"])
@pytest.mark.parametrize("gpus", [("T4", "L4", "H100 SXM"), ("T4", "H100 SXM")])
@pytest.mark.parametrize("wrong", ["T4", "H100 SXM"])
def test_one_gpu_in_milliseconds(loaded, columns, gpus, wrong):
    table = small_table().query("gpu in @gpus").drop(columns=columns)
    said = loaded(scaled(table, [wrong], 1e3).to_csv(index=False)).said["unit"]
    assert said.startswith(f"The times of {wrong} are")
    assert said.count("They may be in ms") == said.count("The times of") == 1


def test_every_gpu_in_microseconds(loaded):
    table = small_table()
    assert (
        "may be in us" in loaded(scaled(table, table["gpu"], 1e6).to_csv(index=False)).said["unit"]
    )


def test_faster_than_the_hardware(loaded):
    # A T4 moves 320 GB/s, so 3.2 GB take 10 ms. A megabyte may come from its L2.
    table = "kernel,gpu,bytes,time_s\ncopy,T4,3.2e9,0.002\nsmall,T4,1e6,1.5e-6\n"
    said = loaded(table, drop=[]).said["too-fast"]
    assert said.startswith("1 of 2 times")
    assert "by 5.0 times" in said


def test_repeats_and_names_that_are_suspect(loaded):
    said = loaded("kernel,config,gpu,flops,time_s\nk,a,T4,1,1\nk,a,T4,2,9\nK,b,L4,1,1\n").said
    assert "from 1 to 9 s" in said["repeats-disagree"]
    assert "differ in flops" in said["repeats-differ"]
    assert '"K" and "k"' in said["look-alike"]
    assert "0 line up" in said["line-up"]


def test_check_says_what_to_collect_and_run_shows_its_warnings(quick_cli, tmp_path):
    table = small_table().query("gpu == 'T4'")
    table.drop(columns=["flops", "bytes"]).assign(score=1 / table["time_s"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    checked = quick_cli("check", "t.csv")
    assert checked.returncode == 0
    assert "leave-one-gpu-out: measure a second GPU" in checked.stdout
    assert "roofline: collect flops, bytes" in checked.stdout
    (warning,) = [line for line in checked.stdout.splitlines() if line.startswith("Warning")]
    assert "`score` is the measured time in disguise" in warning
    assert warning in quick_cli("run", "t.csv", "--dry-run").stderr


def test_odd_names_stay_text(make, quick_cli, loaded, tmp_path):
    names = ["../x", "<b>", "=1+1", "[bold]k[/bold]\x1b[2J"]
    (tmp_path / "trace.json").write_text(
        make.torch(*((name, 10 * at, 5, 7) for at, name in enumerate(names)))
    )
    done = quick_cli("import", "trace.json", "-o", "table.csv")
    assert all(name.replace("\x1b", "\\x1b") in done.stdout for name in names)
    assert "\n'=1+1," in (tmp_path / "table.csv").read_text()
    assert read_csv(tmp_path / "table.csv", ["kernel"])["kernel"].tolist() == names
    again, direct = (
        loaded((tmp_path / name).read_bytes()).frame for name in ("table.csv", "trace.json")
    )
    pd.testing.assert_frame_equal(again, direct)
    assert sorted(again["kernel"]) == sorted(names)


def test_import_never_overwrites_its_input(make, quick_cli, tmp_path):
    (tmp_path / "a.csv").write_text(text := make.nsys(("k", 5)))
    assert quick_cli("import", "a.csv", "-o", "./a.csv").returncode == 2
    assert (tmp_path / "a.csv").read_text() == text


def test_predict_keeps_the_sizes_of_a_bare_table_apart(quick_cli, tmp_path):
    (tmp_path / "t.csv").write_text(
        "kernel,gpu,rows,cols,Time (ms)\n=1+1,T4,64,8,1\n=1+1,T4,4096,16,50\n"
    )
    assert quick_cli("predict", "t.csv", "--on", "L4", "-o", "l4.csv").returncode == 0
    assert sorted(read_csv(tmp_path / "l4.csv", ["config"])["config"]) == [
        "rows=4096 cols=16",
        "rows=64 cols=8",
    ]
    assert "\n'=1+1," in (tmp_path / "l4.csv").read_text()
