import numpy as np
import pandas as pd
import pytest
from helpers import small_table

import evalkit
from evalkit.data.checks.leakage import find_leaks
from evalkit.data.columns import GPU, KEY, KNOWN_ROLES
from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec


def leaks(frame):
    return {leak.column: leak.evidence for leak in find_leaks(frame, KNOWN_ROLES) if leak.certain}


def copies(gpus=3, noise=0.02, seed=0):
    """A copy kernel: its bytes are its time, but for noise and a constant on each GPU."""
    sizes = np.geomspace(1e7, 1e10, 40)
    frame = pd.DataFrame(
        [
            ("copy", f"n={at}", f"gpu{gpu}", size, size / (2e11 * (1 + gpu)))
            for at, size in enumerate(sizes)
            for gpu in range(gpus)
        ],
        columns=[*KEY, "moved", "time_s"],
    )
    return frame.assign(
        time_s=frame["time_s"] * np.exp(np.random.default_rng(seed).normal(0, noise, len(frame)))
    )


@pytest.fixture(params=["five GPUs", "one GPU"])
def table(simulated, request):
    frame = simulated.frame[[*KEY, "time_s", "flops", "bytes", "problem_size", "clock_mhz"]]
    return frame if request.param == "five GPUs" else frame[frame["gpu"] == "T4"]


def test_the_time_rescaled_differently_on_each_gpu(table):
    assert list(leaks(table.assign(ticks=table["time_s"] * table["clock_mhz"]))) == ["ticks"]
    assert list(leaks(table.assign(per_second=1 / table["time_s"]))) == ["per_second"]


@pytest.mark.parametrize("count", ["flops", "work"])
def test_the_rate_is_blamed_and_not_the_count(table, count):
    table = table.assign(score=table["flops"] / table["time_s"] / table["clock_mhz"]).rename(
        columns={"flops": count}
    )
    found = leaks(table)
    assert list(found) == ["score"]
    assert f"gives `{count}`" in found["score"]


def test_a_product_with_the_time_is_blamed_and_not_its_factor(table):
    assert list(leaks(table.assign(cost=table["flops"] * table["time_s"]))) == ["cost"]


def test_a_rate_whose_count_is_not_in_the_table(simulated):
    frame = simulated.frame
    assert list(leaks(frame[[*KEY, "time_s"]].assign(tflops=frame["flops"] / frame["time_s"]))) == [
        "tflops"
    ]


def test_a_rate_under_an_honest_name(simulated):
    frame = simulated.frame[[*KEY, "time_s", "flops"]]
    assert list(leaks(frame.assign(bytes=frame["flops"] / frame["time_s"]))) == ["bytes"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("gpus", "noise"), [(1, 0.02), (2, 0.02), (3, 0.001), (5, 0.0)])
def test_a_copys_bytes_pass(gpus, noise, seed):
    frame = copies(gpus, noise, seed)
    counted = frame["moved"] * np.exp(np.random.default_rng(seed + 9).normal(0, 0.01, len(frame)))
    assert leaks(frame.assign(squared=frame["moved"] ** 2, counted=counted)) == {}


def test_a_copys_bandwidth_does_not():
    frame = copies()
    assert list(leaks(frame.assign(rate=frame["moved"] / frame["time_s"]))) == ["rate"]


def test_throughput_ipc_and_efficiency_are_caught_under_other_names(mirror):
    disguises = {
        "dram_read_throughput_bytes_s": "a",
        "dram_write_throughput_bytes_s": "b",
        "ipc": "c",
        "flop_efficiency": "d",
    }
    assert set(leaks(evalkit.load_dataset("amaris2016").rename(columns=disguises))) == set(
        disguises.values()
    )


@pytest.mark.parametrize(
    "name", ["amaris2016", "amaris2016-published", "rodinia", "neusight", "datacenter"]
)
def test_no_valid_column_is_accused_even_without_its_name(mirror, datacenter, name):
    data = load_measurements(
        DataSpec(source=[name], configs_per_kernel=300, drop=[]), audited=False
    )
    frame = data.frame.drop(columns=[name for name in data.having("timing") if name != "time_s"])
    assert leaks(frame) == {}
    assert (
        leaks(frame.rename(columns=lambda c: c if c in (*KEY, *GPU, "time_s") else f"x_{c}")) == {}
    )


@pytest.mark.parametrize("role", ["static", "counter"])
def test_a_spec_that_shows_a_leak_is_refused_with_the_evidence(table, tmp_path, role):
    table.assign(score=table["flops"] / table["time_s"]).assign(config=table["config"]).to_csv(
        tmp_path / "t.csv", index=False
    )
    with pytest.raises(
        evalkit.InputError, match=r"`score` is the measured time in disguise: .*`flops`.*timing"
    ):
        load_measurements(DataSpec(source=["t.csv"], roles={"score": role}), tmp_path)
    unused = load_measurements(DataSpec(source=["t.csv"]), tmp_path)
    assert "score" not in unused.frame
    assert "hidden-timing" in [finding.kind for finding in unused.findings]


def test_a_known_timing_column_cannot_be_given_a_looser_role(simulated_csv):
    with pytest.raises(evalkit.InputError, match="`elapsed_cycles` cannot be counter"):
        load_measurements(
            DataSpec(source=[str(simulated_csv)], roles={"elapsed_cycles": "counter"})
        )


def loaded(frame, folder, **keys):
    frame.to_csv(folder / "t.csv", index=False)
    return load_measurements(DataSpec(source=[folder / "t.csv"], **keys))


def leak_warnings(data):
    return [finding.message for finding in data.findings if finding.kind == "hidden-timing"]


@pytest.mark.parametrize("with_bytes", [True, False])
def test_an_achieved_bandwidth_cannot_pass_for_the_gpus_own(table, tmp_path, with_bytes):
    table = table.assign(bandwidth_gb_s=table["bytes"] / table["time_s"] / 1e9)
    table = table if with_bytes else table.drop(columns=["bytes", "flops", "problem_size"])
    with pytest.raises(
        evalkit.InputError, match="`bandwidth_gb_s` is the measured time in disguise"
    ):
        loaded(table, tmp_path)
    rows = loaded(table, tmp_path, roles={"bandwidth_gb_s": "timing"}).frame
    assert set(rows.query("gpu == 'T4'")["bandwidth_gb_s"]) == {320}


def test_a_small_sample_does_not_hide_a_leak_and_a_small_table_warns(tmp_path):
    frame = small_table().assign(config=lambda rows: rows["problem_size"])
    frame["time_s"] *= np.random.default_rng(0).uniform(1, 2, len(frame))
    frame["best"] = frame["time_s"] * np.random.default_rng(1).uniform(0.95, 1, len(frame))
    with pytest.raises(evalkit.InputError, match="`best` is the measured time"):
        loaded(frame, tmp_path, roles={"best": "static"}, configs_per_kernel=1)
    for part in (frame.query("kernel != 'exp'"), frame.query("gpu == 'T4'")):
        assert (
            "`best` may be the measured time"
            in leak_warnings(loaded(part, tmp_path, roles={"best": "static"}))[0]
        )


def test_a_steady_copy_on_one_gpu_is_not_refused(tmp_path):
    n = 2 ** np.arange(24, 32)
    times = (n * 8 / 250e9 + 3e-6) * np.exp(np.random.default_rng(0).normal(0, 0.002, len(n)))
    frame = pd.DataFrame({"kernel": "copy", "gpu": "T4", "n": n, "time_s": times})
    assert loaded(frame, tmp_path, roles={"n": "static"}).roles["n"] == "static"


def test_a_trusted_column_is_shown_and_the_audit_says_so(table, tmp_path):
    data = loaded(
        table.assign(ms=table["time_s"] * 1e3), tmp_path, roles={"ms": "counter"}, trust=["ms"]
    )
    assert data.roles["ms"] == "counter"
    assert "lists it under `trust`" in leak_warnings(data)[0]
