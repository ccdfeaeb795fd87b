"""The findings follow the scores, and say what puts a win in doubt."""

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table
from report.inspecting import view_of

from evalkit.report.findings import findings_of
from evalkit.report.registry import figures_of_kind
from evalkit.report.tables.run import tables_of
from evalkit.report.view import RunView


@pytest.fixture(scope="module")
def external(tmp_path_factory):
    """Models that predict 40 rows on each of two GPUs, each at its ratios to the true time."""
    folder = tmp_path_factory.mktemp("external")
    rows = pd.DataFrame({"gpu": ["T4", "L4"]}).merge(pd.Series(range(40), name="config"), "cross")
    rows = rows.assign(kernel="copy", time_s=1e-3)
    ratios = {"low": 0.25, "high": 2, "steady": 1.2, "spiky": [41, *[1.1] * 79]}
    models = []
    for name, ratio in ratios.items():
        predicted = rows.drop(columns="time_s").assign(predicted_s=1e-3 * np.resize(ratio, 80))
        predicted.to_csv(folder / f"{name}.csv", index=False)
        params = {"table": str(folder / f"{name}.csv")}
        models.append({"name": name, "model": "external", "params": params})
    spec = {"name": "test", "data": rows, "protocols": "leave-one-gpu-out", "models": models}
    return run_bare(spec, folder / "run", jobs=1)


def headlines(run, *models, **options):
    return findings_of(view_of(run, models=list(models), **options))[0]


def test_the_winner_comes_first_with_its_bias_and_how_safe_its_lead_is(small):
    found, details = findings_of(view_of(small))
    assert found[1] == (
        "Under leave-one-kernel-out, linear is first of 3 ranked models, with a MAPE of 45.3% and "
        "a bias of 0.93. roofline (52.9%, p = 0.47) is too close to call."
    )
    assert all(text.count(". ") <= 1 for text in found[:2] + details)


def test_models_that_failed_or_declined_rows_are_named(awkward):
    found, details = findings_of(view_of(awkward, models=["scaled", "patchy", "broken"]))
    assert "1 model failed: broken." in found
    assert "patchy has a better MAPE, 19.0%, but on 50% of the rows" in " ".join(details)


def test_mape_and_log_error_disagree_about_a_model_that_predicts_low(external):
    found = " ".join(headlines(external, "low", "high", metric="mape"))
    assert "low is first of 2 ranked models shown, with a MAPE of 75.0% and a bias of 0.25" in found
    assert "MAPE picks low, and log error picks high (100% against 300%)" in found


def test_the_default_winner_is_by_log_error_and_is_given_with_its_mape(external):
    found = " ".join(headlines(external, "low", "high"))
    assert (
        "high is first of 2 ranked models shown, with a log error of 100%, a MAPE of 100%" in found
    )
    assert "MAPE picks low, and log error picks high" in found


def test_rows_that_were_left_out_are_on_the_page(opencl, small):
    page = (opencl.path / "report.html").read_text("utf-8")
    assert "1 of 12" in page.partition('id="findings"')[2].partition("</section>")[0]
    assert "physically impossible are left out" in (opencl.path / "tables/paper.md").read_text(
        "utf-8"
    )
    assert "Measurements that were left out" in page.partition('id="left-out"')[2]
    row = small_table().query("gpu == 'T4'").iloc[3]
    (listed,) = pd.read_csv(opencl.path / "tables/left-out.csv").itertuples()
    assert (listed.kernel, listed.time_s) == (row["kernel"], pytest.approx(row["time_s"] / 1000))
    (counted,) = tables_of(RunView.open(opencl, aggregate_only=True))["left-out"]
    assert counted.data.to_numpy().tolist() == [[row["kernel"], "T4", "impossible", 1]]
    assert "left out" not in " ".join(findings_of(view_of(small))[0]).lower()


def test_a_lead_that_rests_on_one_row_says_so(external):
    found = headlines(external, "steady", "spiky", metric="mape")
    assert found[-1] == (
        "Under leave-one-gpu-out, the lead of steady rests on 1 row. Without it, spiky is ahead: "
        "10.0% against 20.0%."
    )


def test_a_caption_does_not_vouch_for_predictions_made_elsewhere(external, small):
    (outside,) = figures_of_kind(view_of(external, models="low"), "leaderboard")
    (inside,) = figures_of_kind(view_of(small), "leaderboard")
    assert "may not hold for low, whose predictions were made elsewhere" in outside.caption
    assert "elsewhere" not in inside.caption
