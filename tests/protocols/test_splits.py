import numpy as np
import pandas as pd
import pytest
from helpers import calibration_for, protocol, table_for
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit._support.errors import InputError
from evalkit.data.columns import KEY
from evalkit.data.load import load_measurements
from evalkit.data.steps import STEP_PARTS
from evalkit.data.table import in_key_order
from evalkit.protocols.folds import halving_order, make_folds
from evalkit.protocols.protocol import find_protocol
from evalkit.protocols.splits import built_in_splits
from evalkit.protocols.views import make_view
from evalkit.spec.schema import DataSpec

HELD_OUT_GROUPS = {
    "leave-one-gpu-out": [["gpu"]],
    "from-one-gpu": [["gpu"]],
    "leave-one-architecture-out": [["architecture"]],
    "next-generation": [["architecture"]],
    "leave-one-kernel-out": [["kernel"]],
    "leave-one-group-out": [["threads_per_block"]],
    "leave-both-out": [["kernel"], ["gpu"]],
    "missing-cells": [["kernel", "gpu"]],
    "larger-sizes": [["kernel", "problem_size"]],
    "top-of-range": [["gpu", "threads_per_block"]],
    "whole-steps": [["kernel"], ["gpu"]],
    "random-rows": [["kernel", "config", "gpu"]],
}
SPLIT_COLUMNS = [*KEY, "architecture", "year", "problem_size", "threads_per_block", STEP_PARTS]


def folds_of(data, split, seed=0, **keys):
    return make_folds(data.frame, data.roles, protocol(split, **keys), seed)


def values(frame, rows, columns):
    return set(zip(*(frame[name].to_numpy()[rows] for name in columns), strict=True))


@pytest.mark.parametrize("split", built_in_splits())
@settings(max_examples=4)
@given(
    seed=st.integers(0, 10**6),
    kept=st.floats(0.5, 1),
    calibration=st.integers(0, 3),
    reserve=st.integers(0, 3),
)
def test_training_never_meets_what_is_held_out(simulated, split, seed, kept, calibration, reserve):
    simulated = table_for(split, simulated)
    calibration = calibration_for(split, calibration)
    needed = simulated.frame.filter(SPLIT_COLUMNS)
    frame = in_key_order(needed.sample(frac=kept, random_state=seed))
    plain = make_folds(frame, simulated.roles, protocol(split), seed)
    calibrated = make_folds(
        frame, simulated.roles, protocol(split, calibration=calibration, reserve=reserve), seed
    )
    assert plain
    for before, after in list(zip(plain, calibrated, strict=True))[::3]:
        for group in HELD_OUT_GROUPS[split]:
            assert values(frame, before.train.positions, group).isdisjoint(
                values(frame, before.scored.positions, group)
            )
        assert set(after.train.positions).isdisjoint(after.scored.positions)
        assert set(after.donors.positions).isdisjoint(before.scored.positions)
        moved = np.setdiff1d(after.train.positions, before.train.positions)
        assert set(moved) <= set(before.scored.positions)
        sizes = frame.iloc[before.scored.positions].groupby(["kernel", "gpu"]).size()
        assert len(moved) == sizes.clip(upper=calibration).sum()
        assert after.scored.count == (sizes - max(calibration, reserve)).clip(lower=0).sum()
        assert after.emptied_pairs == (sizes <= max(calibration, reserve)).sum()


def test_the_order_of_a_files_rows_changes_no_fold(simulated, simulated_csv, tmp_path):
    simulated.frame.sample(frac=1, random_state=1).to_csv(tmp_path / "shuffled.csv", index=False)
    a, b = (
        load_measurements(DataSpec(source=[str(path)], configs_per_kernel=6))
        for path in (simulated_csv, tmp_path / "shuffled.csv")
    )
    assert a.digest == b.digest
    for split in built_in_splits():
        keys = {"calibration": calibration_for(split, 1)}
        of_a, of_b = (folds_of(table_for(split, data), split, **keys) for data in (a, b))
        assert of_a == of_b


def test_picks_start_in_the_middle_and_halve_the_gaps():
    assert halving_order(8, 8) == [4, 2, 6, 1, 3, 5, 7, 0]
    assert halving_order(7, 3) == [3, 1, 5]
    assert halving_order(2, 5) == [1, 0]


@given(n=st.integers(1, 60), k=st.integers(1, 12))
def test_the_picks_for_k_contain_those_for_fewer(n, k):
    picks = halving_order(n, k)
    assert len(set(picks)) == min(n, k)
    assert picks[: k - 1] == halving_order(n, k - 1)


def test_calibration_takes_the_middle_size(simulated):
    fold = folds_of(simulated, "leave-one-gpu-out", calibration=1, folds=["Tesla T4"])[0]
    train = simulated.frame.iloc[fold.train.positions]
    assert set(train.loc[train["gpu"] == "T4", "problem_size"]) == {
        sorted(set(train["problem_size"]))[4]
    }


def test_a_reserve_keeps_the_scored_rows_the_same(simulated):
    scored = {
        folds_of(simulated, "leave-one-gpu-out", calibration=k, reserve=4)[0].scored
        for k in (0, 1, 4)
    }
    assert len(scored) == 1


def test_next_generation_trains_on_the_past_alone(simulated):
    trained = {
        fold.name: set(simulated.frame["architecture"].iloc[fold.train.positions])
        for fold in folds_of(simulated, "next-generation")
    }
    assert trained == {"Maxwell": {"Kepler"}, "Turing": {"Kepler", "Maxwell"}}


def test_from_one_gpu_has_each_ordered_pair(simulated):
    folds = folds_of(simulated, "from-one-gpu")
    assert len({fold.name for fold in folds}) == 5 * 4
    for fold in folds:
        assert set(simulated.frame["gpu"].iloc[fold.train.positions]) == {fold.source_gpu}


def test_larger_sizes_holds_out_the_top_quarter(simulated):
    sizes = simulated.frame["problem_size"]
    for fold in folds_of(simulated, "larger-sizes"):
        assert set(sizes.iloc[fold.scored.positions]) == set(sorted(set(sizes))[-2:])


@pytest.mark.parametrize(("share", "known"), [(0.75, 15), (0.5, 10), (0.35, 7)])
def test_missing_cells_leaves_every_kernel_and_gpu_one(simulated, share, known):
    folds = folds_of(simulated, "missing-cells", known_share=share, repeats=6)
    assert len(folds) == 6
    for fold in folds:
        cells = values(simulated.frame, fold.train.positions, ["kernel", "gpu"])
        assert (len(cells), len({k for k, _ in cells}), len({g for _, g in cells})) == (known, 4, 5)


@pytest.mark.parametrize("split", ["random-rows", "leave-one-kernel-out"])
def test_n_folds_scores_every_row_once(simulated, split):
    folds = folds_of(simulated, split, n_folds=2)
    assert len(folds) == 2
    assert sorted(np.concatenate([fold.scored.positions for fold in folds])) == list(
        range(len(simulated.frame))
    )


def test_random_folds_follow_the_seed(simulated):
    assert folds_of(simulated, "random-rows", 1) == folds_of(simulated, "random-rows", 1)
    assert folds_of(simulated, "random-rows", 1) != folds_of(simulated, "random-rows", 2)


@pytest.mark.parametrize(
    ("split", "fold", "reference_gpu"),
    [
        ("leave-one-gpu-out", "Tesla K20", "Tesla K40"),
        # The K40 is nearer in specifications, but is Kepler.
        ("leave-one-gpu-out", "GTX 980", "GTX Titan X"),
        ("leave-one-architecture-out", "Turing", "GTX Titan X"),
        ("from-one-gpu", "T4 -> Tesla K20", "T4"),
        ("leave-both-out", "dense on Tesla K40", "Tesla K20"),
    ],
)
def test_reference_counters_come_from_the_nearest_gpu(simulated, split, fold, reference_gpu):
    frame, chosen = simulated.frame, protocol(split, folds=[fold])
    rows = make_view(
        frame, simulated.roles, chosen, make_folds(frame, simulated.roles, chosen, 0)[0], 0
    ).held_out
    assert set(rows["reference_gpu"]) == {reference_gpu}
    expected = rows[["kernel", "config"]].merge(frame[frame["gpu"] == reference_gpu])
    pd.testing.assert_series_equal(rows["counted_bytes"], expected["counted_bytes"])


@pytest.mark.parametrize(
    ("counters", "shown"), [("own", True), ("reference", True), ("none", False)]
)
def test_counted_work_stands_in_only_where_counters_are_shown(simulated, counters, shown):
    frame, chosen = (
        simulated.frame.drop(columns=["flops", "bytes"]),
        protocol("leave-one-gpu-out", counters=counters),
    )
    view = make_view(
        frame, simulated.roles, chosen, make_folds(frame, simulated.roles, chosen, 0)[0], 0
    )
    assert view.held_out["bytes"].equals(view.held_out["counted_bytes"])
    assert view.held_out["bytes"].notna().all() == shown
    assert ("bytes" in view.context.hidden) != shown
    inner = next(view.context.inner_folds(view.train, view.times)).view.held_out
    assert inner["bytes"].equals(inner["counted_bytes"])


def test_a_key_that_the_split_would_ignore_is_refused():
    with pytest.raises(InputError, match="`known_share` means nothing"):
        protocol("leave-one-gpu-out", known_share=0.5)


def test_the_sentence_says_what_was_known(simulated):
    def sentence(split, **keys):
        found = find_protocol(protocol(split, **keys))
        return found.description(simulated, found.folds(simulated, [0])[0])["knew"]

    assert "no profiler counters" in sentence("leave-one-kernel-out", counters="reference")
    assert "(1% of pairs" not in sentence("missing-cells", known_share=0.01), (
        "each kernel and GPU keeps a pair"
    )
    assert sentence("leave-one-gpu-out", calibration=2) == (
        "Each model predicted a GPU left out of training, knowing the description of each "
        "workload and GPU, the same workload's measured time on other GPUs, the same workload's "
        "profiler counters from another GPU, and 2 timed runs of each held-out kernel and GPU pair."
    )
    assert "on other GPUs" not in sentence("leave-one-kernel-out")


@pytest.mark.parametrize("seed", range(5))
def test_missing_cells_scores_every_cell_of_a_narrow_matrix(simulated, seed):
    frame = simulated.frame[
        simulated.frame["gpu"].isin(simulated.frame["gpu"].unique()[:2])
    ].reset_index(drop=True)
    folds = make_folds(frame, simulated.roles, protocol("missing-cells", n_folds=3), seed)
    assert sorted(np.concatenate([fold.scored.positions for fold in folds])) == list(
        range(len(frame))
    )
