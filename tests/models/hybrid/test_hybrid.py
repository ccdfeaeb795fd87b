"""The hybrid as a whole, on simulated tables whose truth is known, and on one public fold."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import protocol

from evalkit._support.errors import InputError, NotApplicable
from evalkit.data.columns import COUNTERS, GPU, KNOWN_ROLES
from evalkit.data.load import load_measurements
from evalkit.data.readers.gpu_table import load_catalogue
from evalkit.data.specifications import with_specifications
from evalkit.data.steps import QUEUED_LAUNCH_S
from evalkit.data.table import in_key_order
from evalkit.engine.fit import run_model
from evalkit.models.analytical.bandwidth_scaling import BandwidthScaling
from evalkit.models.analytical.rule_of_thumb import RuleOfThumb
from evalkit.models.base import with_context
from evalkit.models.hybrid.constants import Calibration
from evalkit.models.hybrid.model import PARTS, Hybrid
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import Context, make_view
from evalkit.spec.schema import DataSpec

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def predicted(model, frame, split, fold=None, roles=None, **keys):
    """The fold's held-out rows, with the model's answers and ``error``."""
    frame, chosen = in_key_order(frame), protocol(split, folds=fold and [fold], **keys)
    roles = roles or {name: KNOWN_ROLES.get(name, "static") for name in frame}
    first = make_folds(frame, roles, chosen, 0)[0]
    view = make_view(frame, roles, chosen, first, 0)
    model.context = view.context
    outcome = run_model(model, view)
    rows = frame.take(first.scored.positions).reset_index(drop=True).join(outcome.values)
    return rows.assign(
        error=(rows["predicted_s"] / rows["time_s"] - 1).abs(),
        limit=None if outcome.causes is None else outcome.causes.fillna(0).idxmax(axis=1),
    )


def test_it_finds_the_simulated_roofline_on_a_new_gpu(simulated):
    rows = predicted(Hybrid(), simulated.frame, "leave-one-gpu-out", "GTX Titan X")
    assert rows["error"].mean() < 0.2  # the simulation's own noise is 0.15 for each kernel and GPU
    assert (rows["low_s"] < rows["predicted_s"]).all() and (
        rows["predicted_s"] < rows["high_s"]
    ).all()
    largest = rows.sort_values("problem_size").groupby("kernel")["limit"].last()
    assert (largest["stream"], largest["dense"]) == ("dram", "compute")


@pytest.mark.parametrize("split", ["leave-one-gpu-out", "leave-one-kernel-out"])
def test_renaming_everything_moves_no_prediction(simulated, split):
    frame, renamed = simulated.frame, simulated.frame.copy()
    for name in ("kernel", "config", "gpu"):
        codes = pd.factorize(frame[name], sort=True)[0]
        renamed[name] = [f"{name} {999 - code}" for code in codes]
    held = "gpu" if "gpu" in split else "kernel"
    first, second = (
        predicted(Hybrid(), table, split, table[held].iloc[0]).sort_values("time_s")
        for table in (frame, renamed)
    )
    for name in ("predicted_s", "low_s", "high_s"):
        assert first[name].to_numpy() == pytest.approx(second[name].to_numpy(), rel=1e-9)


def erratic_table(counted=False):
    """Each architecture has its own opinion of every config."""
    gpus = [
        "Tesla K20",
        "Tesla K40",
        "GTX 970",
        "GTX 980",
        "A100 PCIe 40GB",
        "A100 SXM 80GB",
        "T4",
        "MI100",
    ]
    rows = pd.DataFrame(
        product(["tuned"], map(str, range(120)), gpus), columns=["kernel", "config", "gpu"]
    )
    if counted:
        rows["bytes"] = 1e9
    rows = with_specifications(rows, load_catalogue())[0]
    random = np.random.default_rng(0)
    opinion = random.normal(0, 0.7, len(rows))[rows.groupby(["config", "architecture"]).ngroup()]
    return rows.assign(
        time_s=1e9 / rows["bandwidth_bytes_s"] * np.exp(opinion + random.normal(0, 0.03, len(rows)))
    )


def test_on_erratic_kernels_it_follows_the_nearest_gpu_and_not_the_average():
    errors = [
        predicted(model, erratic_table(), "leave-one-gpu-out", "A100 SXM 80GB")["error"].mean()
        for model in (Hybrid(), BandwidthScaling(), Hybrid(without="nearness"))
    ]
    assert errors[0] < errors[1] + 0.05
    assert errors[2] > 4 * errors[0]


def test_with_one_gpu_and_only_times_it_is_close_to_the_rule_of_thumb(simulated):
    frame = simulated.frame[["kernel", "config", "gpu", "time_s", *GPU]]
    hybrid, rule = (
        predicted(model, frame, "from-one-gpu", "GTX 980 -> GTX Titan X")["predicted_s"]
        for model in (Hybrid(), RuleOfThumb())
    )
    assert hybrid.to_numpy() == pytest.approx(rule.to_numpy(), rel=0.03)


def test_a_development_dataset_is_scored_with_constants_fitted_without_it(simulated):
    def constants(*sources):
        model = with_context(Hybrid(without="trees"), Context(sources=sources))
        return model.fit(simulated.frame[:5], simulated.frame["time_s"][:5]).calibration_

    assert constants("a user's table") == constants() != constants("datacenter")
    assert constants("datacenter") != constants("moe")
    assert constants("datacenter", "moe") == Calibration()


def test_one_calibration_run_finds_a_slow_gpu(simulated):
    frame = simulated.frame.assign(
        time_s=simulated.frame["time_s"] * np.where(simulated.frame["gpu"] == "T4", 2.5, 1)
    )
    blind, calibrated = (
        predicted(Hybrid(), frame, "leave-one-gpu-out", "T4", calibration=k, reserve=1)[
            "error"
        ].mean()
        for k in (0, 1)
    )
    assert blind > 0.5
    assert calibrated < blind / 2


def test_without_any_count_of_work_it_extrapolates_a_known_kernel(simulated):
    frame = simulated.frame.drop(columns=["flops", "bytes", *COUNTERS], errors="ignore")
    assert predicted(Hybrid(), frame, "larger-sizes", "dense")["error"].mean() < 0.3


def test_it_declines_a_new_kernel_of_which_nothing_is_known(simulated):
    frame = simulated.frame[["kernel", "config", "gpu", "time_s", *GPU]]
    with pytest.raises(NotApplicable, match="`flops`, `bytes` or sizes"):
        predicted(Hybrid(), frame, "leave-one-kernel-out")


@pytest.mark.parametrize(
    ("split", "fold", "columns"),
    [
        ("leave-one-gpu-out", "GTX Titan X", ["flops", "bytes", "problem_size"]),
        ("leave-one-gpu-out", "GTX Titan X", []),
        ("from-one-gpu", "GTX 980 -> GTX Titan X", ["flops", "bytes"]),
        ("from-one-gpu", "GTX 980 -> GTX Titan X", ["problem_size"]),
    ],
)
def test_one_wild_source_time_is_not_carried_over(simulated, split, fold, columns):
    frame = simulated.frame[["kernel", "config", "gpu", "time_s", *GPU, *columns]]
    of_sibling = frame[(frame["gpu"] == "GTX 980") & (frame["kernel"] == "dense")]
    wild = frame.index == of_sibling["time_s"].sort_values().index[len(of_sibling) // 2]
    clean = predicted(Hybrid(), frame, split, fold)["predicted_s"]
    for factor in (200, 1 / 200):
        spoilt = frame.assign(time_s=frame["time_s"].mask(wild, frame["time_s"] * factor))
        moved = predicted(Hybrid(), spoilt, split, fold)["predicted_s"]
        assert np.abs(np.log(moved / clean)).max() < np.log(1.5), factor


def test_a_row_of_a_step_does_not_pay_for_the_host():
    sizes = pd.DataFrame({"bytes": np.geomspace(1e3, 1e9, 40), "flops": 0.0, "kernel": "copy"})
    rows = sizes.assign(config=sizes.index.astype(str), gpu="T4")
    rows = with_specifications(rows, load_catalogue())[0]
    on_device_s = rows["bytes"] / rows["bandwidth_bytes_s"] / 0.8
    model = Hybrid().fit(rows, 30e-6 + on_device_s)
    assert model.predict(rows) == pytest.approx(30e-6 + on_device_s, rel=0.03)
    in_step = rows.assign(in_step=1)
    assert model.predict(in_step) == pytest.approx(QUEUED_LAUNCH_S + on_device_s, rel=0.2)
    assert model.causes(in_step).sum(axis=1).to_numpy() == pytest.approx(model.predict(in_step))


def test_rows_beyond_those_that_it_learns_from_are_still_looked_up(monkeypatch):
    monkeypatch.setattr("evalkit.models.hybrid.model._MOST_LEARNED_ROWS", 100)
    rows = predicted(Hybrid(), erratic_table(counted=True), "leave-one-gpu-out", "A100 SXM 80GB")
    assert rows["error"].mean() < 0.3  # from the other configs alone, it would be 0.6


def test_counters_that_held_out_rows_lack_are_not_relied_on(simulated):
    frame = simulated.frame
    with_counters, without = (
        predicted(Hybrid(), table, "leave-one-kernel-out", counters="none")[
            "predicted_s"
        ].to_numpy()
        for table in (frame, frame.drop(columns=list(COUNTERS), errors="ignore"))
    )
    assert with_counters == pytest.approx(without, rel=1e-9)


def test_a_gpu_without_specifications_is_neither_learned_from_nor_predicted(simulated):
    frame = simulated.frame.copy()
    frame.loc[frame["gpu"] == "T4", ["bandwidth_bytes_s", "peak_fp32_flops"]] = np.nan
    rows = predicted(Hybrid(), frame, "random-rows")
    assert rows["predicted_s"].isna().equals(rows["gpu"] == "T4")


@pytest.mark.parametrize("seed", range(12))
def test_any_small_ragged_table_gets_finite_times(simulated, seed):
    random = np.random.default_rng(seed)
    frame = simulated.frame.sample(random.choice([6, 15, 50]), random_state=seed)
    optional = [
        name
        for name in frame
        if name in (*COUNTERS, "flops", "blocks", "l2_mib", "sm_count", "architecture")
    ]
    frame[optional] = frame[optional].mask(random.random(frame[optional].shape) < 0.4)
    frame = frame.assign(flops=frame["flops"] * random.integers(0, 2, len(frame)))
    split = ["leave-one-gpu-out", "from-one-gpu", "random-rows", "leave-both-out"][seed % 4]
    rows = predicted(Hybrid(), frame, split, counters=["own", "none", "reference"][seed % 3])
    assert np.isfinite(rows[["low_s", "predicted_s", "high_s"]]).all(axis=None)
    assert rows["error"].max() < 10


def test_each_part_can_be_left_out_and_a_misspelt_one_is_refused(simulated):
    def times(without):
        rows = predicted(
            Hybrid(without=without), simulated.frame, "leave-one-gpu-out", "T4", calibration=1
        )
        return rows["predicted_s"].to_numpy()

    usual = times(())
    for part in set(PARTS) - {"trees"}:
        assert not np.allclose(usual, times(part), rtol=1e-4, atol=0), part
    with_trees, without = (
        predicted(Hybrid(without=parts), simulated.frame, "leave-one-kernel-out")["predicted_s"]
        for parts in ((), "trees")
    )
    assert not np.allclose(with_trees, without, rtol=1e-4, atol=0)
    with pytest.raises(InputError, match='Did you mean "trees"'):
        times("tree")


def test_on_real_counters_it_beats_bandwidth_scaling_and_its_intervals_cover(mirror):
    data = load_measurements(DataSpec(source=["amaris2016"], configs_per_kernel=30), audited=False)
    hybrid, plain = (
        pd.concat(
            predicted(model(), data.frame, "leave-one-gpu-out", gpu, data.roles)
            for gpu in data.frame["gpu"].unique()
        )
        for model in (Hybrid, BandwidthScaling)
    )
    assert hybrid["error"].mean() < plain["error"].mean()
    assert 0.85 < hybrid["time_s"].between(hybrid["low_s"], hybrid["high_s"]).mean() < 0.99
