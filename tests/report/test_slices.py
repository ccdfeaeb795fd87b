"""Error slices find a planted cause and none in noise, and ``by`` takes a formula."""

import numpy as np
import pandas as pd
import pytest
from report.inspecting import faults, view_of

import evalkit
from evalkit import report
from evalkit.report.findings import findings_of
from evalkit.report.registry import chosen_kinds, figures_of_kind
from evalkit.report.slice_search import Condition, Feature, find_slices
from evalkit.report.tables.run import tables_of

OVER_L2 = "bytes / (l2_mib * 2**20)"


def test_a_planted_cause_is_found_and_worded_and_noise_has_none(planted):
    view = view_of(planted)
    (table,) = tables_of(view)["error-slices"]
    (found,) = table.data.itertuples()
    rows = planted.measurements
    fits = rows["gpu"].isin(["L4", "L40S"]) & (rows["bytes"] < rows["l2_mib"] * 2**20)
    assert (found.model, found.slice) == ("cacheless", "bytes under the L2's size, on Ada")
    assert (found.n, found.bias) == (fits.sum(), pytest.approx(4, rel=0.05))
    assert table.cells["Slice"][0] == "none: no simple condition explains its errors"
    said = " ".join(findings_of(view)[1])
    assert (
        "noisy has no error slice" in said
        and "on Ada. There its predictions are 4.0 times too long" in said
    )


@pytest.mark.parametrize("width", ["one-column", "two-column"])
def test_the_figure_is_legible(planted, width):
    assert faults(report.error_slices(planted, width=width)) == []


def random_table(random, n_workloads=120, n_gpus=4):
    workloads = np.repeat(np.arange(n_workloads), n_gpus)
    columns = {f"x{at}": random.lognormal(size=n_workloads)[workloads] for at in range(6)}
    columns["gpu"] = np.tile(list("abcdefgh"[:n_gpus]), n_workloads).astype(object)
    return {name: Feature(pd.Series(values)) for name, values in columns.items()}, workloads


def test_noise_gives_no_slice_even_if_a_workloads_rows_share_it():
    for seed in range(20):
        random = np.random.default_rng(seed)
        features, workloads = random_table(random)
        errors = random.standard_t(3, 120)[workloads] + random.normal(0.5, 0.2, len(workloads))
        assert find_slices(features, errors, workloads) == []


@pytest.mark.parametrize("cause", ["too short", "most rows", "biased the other way", "scatter"])
def test_each_kind_of_cause_is_found(cause):
    random = np.random.default_rng(0)
    features, workloads = random_table(random)
    on_b = (features["gpu"].values == "b").to_numpy()
    errors = random.normal(0, 0.1, len(workloads))
    errors += {
        "too short": -1.0 * on_b,
        "most rows": 1.0 * ~on_b,
        "biased the other way": np.where(on_b, 0.7, -0.7),
        "scatter": on_b * random.choice([-1, 1], len(workloads)),
    }[cause]
    first = find_slices(features, errors, workloads)[0]
    assert first.conditions == (Condition("gpu", "!=" if cause == "most rows" else "==", "b"),)


def test_by_takes_a_formula(planted):
    view = view_of(planted, by=OVER_L2, models="cacheless")
    (table,) = tables_of(view)["by"]
    assert next(iter(table.columns)) == OVER_L2
    over_l2 = planted.measurements.eval(OVER_L2)
    starts = table.data["group"].str.partition(" to ")[0]
    assert table.data["n"][starts.eq("1").cummax()].sum() == (over_l2 >= 1).sum()
    assert [spec.kind for spec in figures_of_kind(view, "error-size")] == ["error-size"]


@pytest.mark.parametrize(
    ("by", "message"),
    [("byts / 2", 'Did you mean "bytes"'), ("kernel * 2", "is text"), ("bytes /", "arithmetic")],
)
def test_a_bad_formula_is_refused(planted, by, message):
    with pytest.raises(evalkit.InputError, match=message):
        view_of(planted, by=by)


def test_some_figures_are_drawn_only_on_request(planted):
    default = chosen_kinds(view_of(planted))
    assert {"leaderboard", "error-slices", "predicted-measured"} <= set(default)
    assert "roofline" not in default and "roofline" in chosen_kinds(view_of(planted, figures="all"))
