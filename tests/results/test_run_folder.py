import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import run_bare, small_table, spec_for, write
from hypothesis import given
from hypothesis import strategies as st

import evalkit
from evalkit._support.text import file_name, protect, unprotect

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_folder_of_format_1_opens_whole():
    run = evalkit.load_run(FORMAT_1)
    assert run.info["format"] == 1
    assert (len(run.summary), len(run.metrics), len(run.predictions), len(run.measurements)) == (
        8,
        24,
        216,
        36,
    )
    assert set(run.causes["cause"]) == {"dram"}
    assert run.audit["findings"]
    assert set(run.model_tables("leave-one-gpu-out", "linear")["coefficients"]["fold"]) == {
        "T4",
        "L4",
        "H100 SXM",
    }
    rows = run.predictions.query("protocol == 'leave-one-gpu-out' and model == 'roofline'")
    line = run.summary.query("protocol == 'leave-one-gpu-out' and model == 'roofline'")
    assert line["mape_pooled"].item() == pytest.approx(
        100 * (rows["predicted_s"] / rows["measured_s"] - 1).abs().mean()
    )


def test_a_folder_of_format_1_gives_a_report(quick_cli, tmp_path):
    assert quick_cli("report", FORMAT_1, "--to", "report").returncode == 0
    assert "roofline" in (tmp_path / "report" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("format", [1, 2])
def test_a_released_folder_keeps_its_ranking_and_is_ours_to_replace(format, tmp_path):
    folder = shutil.copytree(FORMAT_1.with_name(f"format-{format}"), tmp_path / "run")
    run = evalkit.load_run(folder)
    stored = pd.read_csv(folder / "summary.csv")
    assert run.rank_by.name == "mape"
    assert run.summary["model"].tolist() == stored["model"].tolist()
    assert run.summary["rank"].astype(float).equals(stored["rank"].astype(float))
    assert run.info["spec"]["data"]["drop"] == []
    assert run.left_out.empty

    write(folder / "notes.txt", "mine")
    spec = {"data": small_table(), "protocols": "leave-one-gpu-out", "models": ["constant"]}
    assert run_bare(spec, folder).rank_by.name == "log_error"
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_newer_format_is_refused(tmp_path):
    write(tmp_path / "run.json", json.dumps({"format": 99}))
    with pytest.raises(evalkit.InputError, match="format 99 by a newer evalkit"):
        evalkit.load_run(tmp_path)


def test_half_a_folder_is_not_taken_for_whole(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "run")
    (tmp_path / "run" / "predictions.parquet").unlink()
    with pytest.raises(evalkit.InputError, match="incomplete"):
        evalkit.load_run(tmp_path / "run")


def test_a_rerun_replaces_the_results_and_keeps_the_users_files(simulated_csv, tmp_path):
    run_bare(spec_for(simulated_csv, ["bsp"]), tmp_path / "run")
    write(tmp_path / "run" / "notes.txt", "mine")
    run = run_bare(spec_for(simulated_csv, ["constant"]), tmp_path / "run")
    assert run.summary["model"].tolist() == ["constant"]
    assert (run.path / "notes.txt").read_text() == "mine"
    assert not (run.path / "models").exists()
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["run"]


def test_odd_names_come_back_as_they_went_in(tmp_path):
    names = {"add": "=1+1", "poly": "NA", "exp": "007"}
    small_table().replace(names).to_parquet(tmp_path / "t.parquet")
    models = [{"model": "linear", "name": "../x"}]
    run = run_bare(
        spec_for(tmp_path / "t.parquet", models, "leave-one-kernel-out"), tmp_path / "run"
    )
    assert set(run.metrics["fold"]) == set(run.predictions["kernel"]) == set(names.values())
    assert set(run.model_tables("leave-one-kernel-out", "../x")["coefficients"]["fold"]) == set(
        names.values()
    )
    assert ",'=1+1," in (run.path / "metrics.csv").read_text()


@given(st.text("'=+-@\ta/.\\ A", max_size=6))
def test_protected_text_is_no_formula_and_is_restored(text):
    assert unprotect(protect(text)) == text
    assert not protect(text).startswith(tuple("=+-@\t"))
    assert file_name(text).replace("-", "").isalnum() or set(text) <= {"-"}


def test_statuses_seeds_and_comparisons(simulated_csv, tmp_path):
    write(
        tmp_path / "mine.py",
        """
        import numpy as np

        class Partial:
            def fit(self, X, y):
                pass
            def predict(self, X):
                return np.where(X["kernel"] == "dense", np.nan, 1e-9)

        class NeedsPower(Partial):
            needs = ("power_w",)
        """,
    )
    models = ["roofline", "constant", {"model": "random-forest", "params": {"n_estimators": 5}}]
    models += [f"{tmp_path}/mine.py:Partial", f"{tmp_path}/mine.py:NeedsPower"]
    spec = spec_for(simulated_csv, models, seeds=[0, 1], compare_to="roofline", rank_by="within_25")
    run = run_bare(spec, tmp_path / "run")
    summary = run.summary.set_index("model")
    assert len(run.metrics) == 5 * 2 * 5
    assert summary.loc["Partial", ["status", "coverage", "n"]].tolist() == ["ok", 0.75, 120]
    assert pd.isna(summary.loc["Partial", "rank"])
    assert summary.loc["NeedsPower", "status"] == "not-applicable"
    assert "power_w" in summary.loc["NeedsPower", "reason"]
    assert summary["within_25"].dropna()[:3].is_monotonic_decreasing
    assert summary.loc["random-forest", ["verdict", "compared_to"]].tolist() == [
        "better",
        "roofline",
    ]
    by_seed = run.metrics.query("model == 'random-forest'").groupby("seed")["mape"].mean()
    assert summary.loc["random-forest", "mape"] == pytest.approx(by_seed.mean())
    assert summary.loc["random-forest", "mape_seed_std"] == pytest.approx(np.std(by_seed, ddof=1))
    assert (
        summary.loc["random-forest", "mape_seed_std"]
        > 0
        == summary.loc["roofline", "mape_seed_std"]
    )
    assert not run.failed


def test_what_the_spec_asked_for_and_did_not_get_is_said(tmp_path):
    table = (
        small_table()
        .replace({"gpu": {"L4": "Prototype"}})
        .query("gpu != 'T4' or problem_size == 2**16")
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    protocol = {"split": "leave-one-gpu-out", "calibration": 1}
    spec = spec_for(tmp_path / "t.csv", ["roofline", "constant"], protocol, compare_to="roofline")
    with pytest.warns(UserWarning) as said:
        run = run_bare(spec, tmp_path / "run")
    messages = " ".join(str(warning.message) for warning in said)
    assert "leaves nothing of T4" in messages
    assert "roofline did not predict every row, so models are compared to constant" in messages
    assert (
        run.metrics.query("fold == 'T4'")[["status", "n"]].to_numpy().tolist()
        == [["not-applicable", 0]] * 2
    )
    assert run.summary.query("model == 'constant'")["rank"].item() == 1


def test_a_run_keeps_its_own_rows_when_a_later_one_takes_its_folder(simulated_csv, tmp_path):
    first = run_bare(spec_for(simulated_csv, ["bsp"]), tmp_path / "run")
    opened = evalkit.load_run(tmp_path / "run")
    run_bare(spec_for(simulated_csv, ["constant"]), tmp_path / "run")
    assert set(first.predictions["model"]) == {"bsp"}
    with pytest.raises(evalkit.InputError, match="a later run has replaced this one"):
        _ = opened.predictions


def test_a_cut_summary_is_neither_loaded_nor_overwritten(simulated_csv, tmp_path):
    spec = spec_for(simulated_csv, ["bsp", "constant"])
    path = run_bare(spec, tmp_path / "run").path / "summary.csv"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(evalkit.InputError, match=r"summary\.csv: missing, damaged or edited"):
        evalkit.load_run(tmp_path / "run")
    with pytest.raises(evalkit.InputError, match=r"summary\.csv: has been changed"):
        run_bare(spec, tmp_path / "run")


def test_another_tools_run_json_does_not_make_a_folder_ours(simulated_csv, tmp_path):
    (tmp_path / "theirs" / "models").mkdir(parents=True)
    write(tmp_path / "theirs" / "run.json", json.dumps({"format": 1, "name": "training"}))
    weights = write(tmp_path / "theirs" / "models" / "weights.bin", "a month of work")
    with pytest.raises(evalkit.InputError, match="is not a run folder of evalkit's"):
        run_bare(spec_for(simulated_csv, ["constant"]), tmp_path / "theirs")
    assert weights.read_text() == "a month of work"
