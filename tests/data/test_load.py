"""Rows to predict are prepared as measured rows are."""

import pandas as pd
import pytest
from helpers import small_table

import evalkit
from evalkit.data.load import load_measurements, prepare_rows
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import held_out_rows, make_view
from evalkit.spec.schema import DataSpec, ProtocolSpec


def test_a_row_gets_the_same_columns_with_or_without_its_time():
    table = small_table().assign(blocks=8, threads_per_block=128, tile=4)
    derive = {"ridge": "peak_flops / bandwidth_bytes_s", "per_tile": "threads / tile"}
    spec = DataSpec(source=[table], derive=derive, roles={"tile": "static"})
    measured = load_measurements(spec)
    prepared = prepare_rows(table.drop(columns="time_s"), spec)

    assert prepared.roles == measured.roles
    assert prepared.frame["time_s"].isna().all()
    in_order = prepared.frame.sort_values(["kernel", "config", "gpu"], ignore_index=True)
    pd.testing.assert_frame_equal(
        in_order.drop(columns="time_s"), measured.frame.drop(columns="time_s"), check_like=True
    )


def test_rows_may_name_no_gpu_if_the_caller_says_so():
    rows = pd.DataFrame({"operator": "gemm", "m": 2, "n": 3, "k": 4, "gpu": [None, "Tesla T4"]})
    with pytest.raises(evalkit.InputError, match="row 0: names no GPU"):
        prepare_rows(rows)
    frame = prepare_rows(rows, needs_gpu=False).frame
    assert frame["flops"].tolist() == [48, 48]
    assert frame["gpu"].fillna("").tolist() == ["", "T4"]
    assert frame["bandwidth_gb_s"].fillna(0).tolist() == [0, 320]
    assert prepare_rows(rows.drop(columns="gpu"), needs_gpu=False).frame["gpu"].isna().all()


def test_a_loaded_table_keeps_its_roles():
    table = evalkit.load_dataset(small_table().assign(waves=3), roles={"waves": "counter"})
    assert prepare_rows(table).roles["waves"] == "counter"


@pytest.mark.parametrize("counters", ["own", "reference", "none"])
def test_new_rows_are_shown_as_a_fold_shows_its_held_out_rows(simulated, counters):
    frame = simulated.frame.drop(columns="bytes")
    protocol = ProtocolSpec(split="leave-one-gpu-out", counters=counters, folds=["T4"])
    (fold,) = make_folds(frame, simulated.roles, protocol, 0)
    is_new = frame["gpu"] == "T4"
    pd.testing.assert_frame_equal(
        held_out_rows(frame[is_new], simulated.roles, counters, frame[~is_new]),
        make_view(frame, simulated.roles, protocol, fold, 0).held_out,
    )
