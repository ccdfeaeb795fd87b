"""No row-level measured time is in an aggregate report."""

import json
import shutil

import pandas as pd
from report.inspecting import contents
from report.row_level import row_level_columns, times_in

import evalkit
from evalkit._support.fingerprint import file_digest
from evalkit._support.formatting import seconds
from evalkit.report import write_report

SMALL = {"formats": "svg", "dpi": 50, "jobs": 1}


def test_the_flag_removes_the_times_from_tables_and_messages(awkward, awkward_report, tmp_path):
    times = awkward.measurements["time_s"]
    write_report(awkward, tmp_path, aggregate_only=True, figures="roofline", **SMALL)
    assert times_in(awkward_report, times) and row_level_columns(awkward_report)
    assert times_in(tmp_path, times) == [] and not row_level_columns(tmp_path)
    worst = pd.read_csv(awkward_report / "tables/worst.csv")["measured_s"][0]
    # By its three shown digits alone, some other number could match by chance.
    cell = f'data-value="{worst:g}">{seconds(worst)}<'
    for folder, is_shown in ((awkward_report, True), (tmp_path, False)):
        page = (folder / "report.html").read_text("utf-8")
        assert "arithmetic peak" in page
        assert (cell in page, "The worst is" in page) == (is_shown, is_shown)


def test_steps_and_a_split_by_time_give_no_time_away(stepped, learning, tmp_path):
    write_report(stepped, tmp_path / "steps", aggregate_only=True, figures="steps", **SMALL)
    assert (tmp_path / "steps/tables/steps.csv").is_file()
    options = {"figures": "error-size", "by": "time_s"}
    write_report(learning, tmp_path / "by", aggregate_only=True, **options, **SMALL)
    assert (tmp_path / "by/tables/by.csv").is_file()
    assert not row_level_columns(tmp_path)
    assert times_in(tmp_path, learning.measurements["time_s"]) == []


def test_a_picture_does_not_move_with_the_times_behind_it(small, tmp_path):
    moved = shutil.copytree(small.path, tmp_path / "moved")
    for name, column in (("measurements", "time_s"), ("predictions", "measured_s")):
        rows = pd.read_parquet(moved / f"{name}.parquet")
        rows[column] *= 1.00001
        rows.to_parquet(moved / f"{name}.parquet")
    manifest = json.loads((moved / "run.json").read_bytes())
    manifest["files"] = {name: file_digest(moved / name) for name in manifest["files"]}
    (moved / "run.json").write_text(json.dumps(manifest))
    assert not evalkit.load_run(moved).measurements.equals(small.measurements)
    figures = []
    options = {"figures": ["predicted-measured", "roofline"], "models": "roofline", **SMALL}
    for name, run in (("first", small), ("second", moved)):
        write_report(run, tmp_path / name, aggregate_only=True, **options)
        figures.append(contents(tmp_path / name / "figures"))
    assert len(figures[0]) == 5 and figures[0] == figures[1]
