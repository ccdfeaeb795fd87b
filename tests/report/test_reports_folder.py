"""``reports/``, and ``make reports``, which writes it."""

import base64
import importlib.util
import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import write
from PIL import Image
from report.row_level import row_level_columns, times_in

import evalkit
from evalkit._support.formatting import percent
from evalkit.benchmark.fold_scores import read_scores, write_scores
from evalkit.report.benchmark import families_figure
from evalkit.report.options import FIGURE_MODULES
from evalkit.spec.loader import shipped_specs

ROOT = Path(__file__).parents[2]
REPORTS = ROOT / "reports"
PAPERS = {"amaris2016", "karami2015", "madougou2014", "poppl2015", "salaria2019"}
ENERGY = {"energy", "energy-time", "energy-power"}
KEPT = PAPERS | ENERGY | {"quickstart", "protocols", "benchmark", "neusight-steps", "llm-steps"}


@pytest.fixture
def tool(monkeypatch):
    spec = importlib.util.spec_from_file_location("reports_tool", ROOT / "tools/reports.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, spec.name, module)
    spec.loader.exec_module(module)
    return module


def check_folder(reports, names):
    """Each report is aggregate, each figure has its table, and each link leads somewhere."""
    assert {path.name for path in reports.iterdir() if path.is_dir()} == names
    index = (reports / "README.md").read_text("utf-8")
    assert len(re.findall(r"(?m)^## .*\?\n\n.+\n\n!\[.*\.png\)$", index)) == len(names)
    for name in names:
        page = (reports / name / "report.html").read_text("utf-8")
        # A benchmark is given no single rows, so its page needs no such note.
        assert name == "benchmark" or "This report holds aggregates only" in page
        audit = page.partition('id="audit"')[2].partition('id="spec"')[0]
        assert not re.search(r"\d (?:[mµun]?s|seconds)\b", audit)
    for picture in reports.rglob("*.png"):
        assert picture.with_suffix(".csv").is_file()
    for readme in reports.rglob("README.md"):
        for link in re.findall(r"\]\((?!\.\./)([^)]+)\)", readme.read_text("utf-8")):
            assert (readme.parent / link).exists(), (readme, link)
    assert not row_level_columns(reports)


def test_the_folder_has_the_reports_that_people_come_for_and_is_small():
    check_folder(REPORTS, KEPT)
    assert sum(path.stat().st_size for path in REPORTS.rglob("*") if path.is_file()) < 9e6


def test_it_quotes_no_measured_time(mirror):
    assert list(REPORTS.glob("*/tables/worst.csv"))
    assert times_in(REPORTS, evalkit.load_dataset("amaris2016")["time_s"]) == []


def test_the_tool_names_specs_and_figures_that_exist(tool):
    assert set(tool.TOPICS) == KEPT <= set(shipped_specs())
    assert {kind for topic in tool.TOPICS.values() for kind in topic.figures} <= set(FIGURE_MODULES)


def test_the_index_says_how_sure_a_win_is_whatever_the_figure_found(tool):
    figure = {"figure": "caches", "finding": "Caches help.", "name": "caches", "title": "Caches"}
    verdict = ["A is first.", "B is too close to call."]
    summary = tool.summarise(tool.Topic("Do they?", ("caches",)), [figure], verdict)
    assert summary.answer == "Caches help. A is first. B is too close to call."


def test_the_tool_writes_what_it_can_and_removes_only_old_reports(tool, opencl, tmp_path, capsys):
    topic = tool.Topic("Which is best?", ("leaderboard",))
    tool.TOPICS = {"quickstart": topic, "protocols": topic}
    out = tmp_path / "out"
    for file in ("old/report.html", "old/README.md", "mine/report.html"):
        (out / file).parent.mkdir(parents=True, exist_ok=True)
        write(out / file, "earlier")

    assert tool.main(["--from-runs", f"--runs={opencl.path.parent}", f"--to={out}"]) == 1
    assert "protocols is left as it was" in capsys.readouterr().err
    (out / "mine/report.html").unlink()
    (out / "mine").rmdir()
    check_folder(out, {"quickstart"})
    index = (out / "README.md").read_text("utf-8")
    log_error = opencl.summary.set_index("model")["log_error"]["roofline"]
    assert f"Roof has a log error of {percent(log_error)}%" in index
    picture = out / "quickstart/figures/leaderboard.png"
    assert Image.open(picture).mode == "P"
    page = (out / "quickstart/report.html").read_text("utf-8")
    assert base64.b64encode(picture.read_bytes()).decode() in page


def test_the_benchmarks_report_comes_from_its_stored_scores(tool, tmp_path, monkeypatch):
    monkeypatch.setattr(evalkit, "run", None)
    # The benchmark's own tests draw the other figures.
    monkeypatch.setattr("evalkit.report.benchmark.page._FIGURES", {"families": families_figure})
    assert tool.main(["benchmark", f"--to={tmp_path}"]) == 0
    check_folder(tmp_path, {"benchmark"})
    index = (tmp_path / "README.md").read_text("utf-8")
    answer = index.partition("datasets?\n\n")[2].partition("\n")[0]
    winners = pd.read_csv(tmp_path / "benchmark/tables/winners.csv")
    assert "Analytical or learned?" in answer
    assert any(model in answer for model in winners["model"])


def test_a_benchmarks_folder_becomes_a_papers_table(quick_cli, tmp_path):
    (tmp_path / "benchmark").mkdir()
    write_scores(read_scores().of_models(["roofline"]), tmp_path / "benchmark")
    chosen = ["--model=linear", "--model=constant", "--figure=leaderboard", "--format=png"]
    done = quick_cli("report", "benchmark", "--to=paper", "--width=one-column", *chosen)
    assert done.returncode == 0, done.stderr
    table = (tmp_path / "paper/tables/paper.tex").read_text("utf-8")
    assert "linear" in table and "xgboost" not in table
    assert Image.open(tmp_path / "paper/figures/leaderboard.png").width == 680
    assert "reported alone" in quick_cli("report", "benchmark", "benchmark").stderr
