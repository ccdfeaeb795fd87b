"""The findings follow the scores, and say what puts a win in doubt."""

import numpy as np
import pandas as pd
from helpers import run_bare, small_table
from report.inspecting import view_of

import evalkit
from evalkit.report.findings import findings_of
from evalkit.report.page.contents import run_page
from evalkit.report.pictures import pictures_of


def headlines(tmp_path, rank_by="mape", **ratios):
    """Of models that predict 40 rows on each of two GPUs, each at its ratios to the true time."""
    rows = pd.DataFrame({"gpu": ["T4", "L4"]}).merge(pd.Series(range(40), name="config"), "cross")
    rows = rows.assign(kernel="copy", time_s=1e-3)
    models = []
    for name, ratio in ratios.items():
        predicted = rows.drop(columns="time_s").assign(predicted_s=1e-3 * np.resize(ratio, 80))
        predicted.to_csv(tmp_path / f"{name}.csv", index=False)
        params = {"table": str(tmp_path / f"{name}.csv")}
        models.append({"name": name, "model": "external", "params": params})
    spec = {"name": "test", "data": rows, "protocols": "leave-one-gpu-out", "models": models}
    spec["rank_by"] = rank_by
    return findings_of(view_of(run_bare(spec, tmp_path / "run", jobs=1))).headlines


def test_the_winner_comes_first_with_its_bias_and_how_safe_its_lead_is(small):
    found = findings_of(view_of(small))
    assert found.headlines[1] == (
        "Under leave-one-kernel-out, linear is first of 3 ranked models, with a MAPE of 45.3% and "
        "a bias of 0.93. roofline (52.9%) is too close to call."
    )
    assert all(text.count(". ") <= 1 for text in found.headlines[:2] + found.details)


def test_models_that_failed_or_declined_rows_are_named(awkward):
    found = findings_of(view_of(awkward, models=["scaled", "patchy", "broken"]))
    assert "1 model failed: broken." in found.headlines
    assert "patchy has a better MAPE, 19.0%, but on 50% of the rows" in " ".join(found.details)


def test_mape_and_log_error_disagree_about_a_model_that_predicts_low(tmp_path):
    found = " ".join(headlines(tmp_path, low=0.25, high=2))
    assert "low is first of 2 ranked models, with a MAPE of 75.0% and a bias of 0.25" in found
    assert "MAPE picks low, and log error picks high (100% against 300%)" in found


def test_a_winner_by_log_error_is_given_with_its_mape(tmp_path):
    found = " ".join(headlines(tmp_path, "log_error", low=0.25, high=2))
    assert "high is first of 2 ranked models, with a log error of 100%, a MAPE of 100%" in found
    assert "MAPE picks low, and log error picks high" in found


def test_rows_that_were_left_out_are_on_the_page(tmp_path):
    rows = small_table()
    spec = {"name": "test", "protocols": "leave-one-gpu-out", "models": "roofline"}
    spec["data"] = {"source": rows, "drop": ["spikes", "impossible"]}
    clean = run_page(view_of(run_bare(spec, tmp_path / "clean", jobs=1)))
    assert "left out" not in " ".join(clean.headlines).lower()
    rows.loc[3, "time_s"] /= 1000
    page = run_page(view_of(run_bare(spec, tmp_path / "mistyped", jobs=1)))
    assert "1 of 36" in page.headlines[-1]
    assert "physically impossible are left out" in page.tables()["paper"][0].caption


def test_a_lead_that_rests_on_one_row_says_so(tmp_path):
    found = headlines(tmp_path, steady=1.2, spiky=[41, *[1.1] * 79])
    assert found[-1] == (
        "Under leave-one-gpu-out, the lead of steady rests on 1 row. Without it, spiky is ahead: "
        "10.0% against 20.0%."
    )


def test_a_caption_does_not_vouch_for_predictions_made_elsewhere(tmp_path, small):
    headlines(tmp_path, theirs=1.1)
    (outside,) = pictures_of(view_of(evalkit.load_run(tmp_path / "run")), "leaderboard")
    (inside,) = pictures_of(view_of(small), "leaderboard")
    assert "may not hold for theirs, whose predictions were made elsewhere" in outside.plot.caption
    assert "elsewhere" not in inside.plot.caption
