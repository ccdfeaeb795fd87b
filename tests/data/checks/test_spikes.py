"""Which times are spikes, and which are slow for a reason."""

from itertools import product

import pandas as pd
import pytest

import evalkit
from evalkit.data.load import load_measurements
from evalkit.spec.schema import DataSpec

SIZES = (64, 128, 256, 512, 1024)
LAUNCH_S = 1e-5
SECONDS_PER_FLOP = 1e-12
ROLES = {"m": "static", "n": "static"}

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def grid():
    """A time for each ``m`` and ``n``, which grows with the work."""
    rows = pd.DataFrame(product(SIZES, SIZES), columns=["m", "n"])
    flops = rows["m"] * rows["n"]
    config = rows["m"].astype(str) + "x" + rows["n"].astype(str)
    times = LAUNCH_S + flops * SECONDS_PER_FLOP
    return rows.assign(kernel="outer", gpu="T4", config=config, flops=flops, time_s=times)


def scaled(rows, where, factor):
    return rows.assign(time_s=rows["time_s"].mask(rows.eval(where), rows["time_s"] * factor))


def spikes(rows):
    kept = evalkit.load_dataset(rows, roles=ROLES)
    return set(rows["config"]) - set(kept["config"])


@pytest.mark.parametrize("factor", [10, 1 / 10], ids=["too long", "too short"])
def test_a_time_far_from_all_its_neighbours_is_a_spike(factor):
    assert spikes(scaled(grid(), "m == 256 and n == 128", factor)) == {"256x128"}


@pytest.mark.parametrize(
    ("where", "factor"),
    [("m == 256 and n == 128", 3), ("n == 128", 100), ("m == 1024 and n == 1024", 100)],
    ids=["under the limit", "a width that is always slow", "the largest shape"],
)
def test_other_slow_times_are_kept(where, factor):
    assert spikes(scaled(grid(), where, factor)) == set()


def test_rows_that_lack_a_size_are_compared_along_the_others():
    line = grid().query("n == 64").drop(columns="n").assign(kernel="copy")
    line = scaled(line, "m == 256", 10).assign(config="copy " + line["m"].astype(str))
    assert spikes(pd.concat([line, grid()], ignore_index=True)) == {"copy 256"}


def test_drop_can_keep_a_spike_and_the_audit_then_warns_of_it():
    rows = scaled(grid(), "m == 256 and n == 128", 10)
    data = load_measurements(DataSpec(source=[rows], roles=ROLES, drop=[]))
    assert len(data.frame) == len(rows)
    (found,) = [found for found in data.findings if found.kind == "spikes"]
    assert found.fields["config"] == "256x128"


def test_a_shape_that_is_slow_on_two_gpus_is_real():
    rows = scaled(grid(), "m == 256 and n == 128", 10)
    assert len(evalkit.load_dataset(pd.concat([rows, rows.assign(gpu="L4")]), roles=ROLES)) == 50
    assert len(evalkit.load_dataset(pd.concat([rows, grid().assign(gpu="L4")]), roles=ROLES)) == 49


def test_a_sawtooth_is_real():
    m = pd.Series(range(1000, 1020))
    times = LAUNCH_S * (1 + 9 * (m % 2))
    rows = pd.DataFrame({"kernel": "k", "gpu": "T4", "config": m.astype(str), "m": m, "n": 1})
    assert spikes(rows.assign(time_s=times)) == set()
