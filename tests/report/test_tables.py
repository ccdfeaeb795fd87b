"""Tables hold the run's numbers, say what the models knew, and compile."""

import re
import shutil
import subprocess

import pandas as pd
import pytest
from report.inspecting import AWKWARD, view_of

from evalkit._support.text import read_csv
from evalkit.report.page import run_page
from evalkit.report.tables.latex import latex
from evalkit.report.tables.run import tables_of
from evalkit.report.tables.table import markdown

PREAMBLE = (
    r"\documentclass[twocolumn]{article}\usepackage[margin=0.75in]{geometry}"
    r"\usepackage{booktabs,graphicx}"
)


def typeset(body, folder):
    """The text of a two-column paper, in which nothing may overrun its column or its page."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    lines = [PREAMBLE, r"\begin{document}", *body, r"\end{document}"]
    (folder / "paper.tex").write_text("\n".join(lines))
    command = ["pdflatex", "-halt-on-error", "paper"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Overfull \\hbox.*|Float too large.*", done.stdout)
    return subprocess.check_output(["pdftotext", "-layout", folder / "paper.pdf", "-"], text=True)


def test_latex_compiles_within_the_page_and_names_stay_text(awkward_report, tmp_path):
    shutil.copytree(awkward_report, tmp_path, dirs_exist_ok=True)
    files = [path.relative_to(tmp_path).as_posix() for path in sorted(tmp_path.glob("*/*.tex"))]
    assert len(files) == 7
    text = typeset([rf"\input{{{file}}}" for file in files], tmp_path)
    assert re.search(r"a.b & 5% \$x\$ \\y.* 18.4 +best", text)  # TeX draws an underscore as a rule
    assert "<b>z</b>" in text
    labels = re.findall(r"newlabel\{(tab:.*?)\}", (tmp_path / "paper.aux").read_text())
    assert {"tab:paper", "tab:paper-rmse", "tab:leaderboard"} <= set(labels)
    page = (tmp_path / "report.html").read_text("utf-8")
    downloads = re.findall(r'download="(.*?)\.tex"', page)
    assert sorted(labels) == sorted(f"tab:{name}" for name in set(downloads))
    assert len(downloads) == page.count("<table")


def test_the_papers_table_has_the_best_in_bold_and_ties_marked(small):
    table = tables_of(view_of(small))["paper"][0]
    assert markdown(table).splitlines()[4:] == [
        "| Model | leave-one-gpu-out | leave-one-kernel-out |",
        "| --- | ---: | ---: |",
        "| constant | 545 | 217 |",
        "| roofline | **52.9** | ≈52.9 |",
        "| linear | 965 | **45.3** |",
    ]


def test_the_papers_table_fits_one_column_with_five_protocols(rich, tmp_path):
    tables = tables_of(view_of(rich, labels={"new-gpu": "leave-one-architecture-out"}))["paper"]
    tables = tables[:2]
    source = latex(tables)
    assert [table.cells.shape[1] - 1 for table in tables] == [3, 2]
    assert source.count(r"\begin{table}") == 2 and "table*" not in source
    assert "matrix-" in typeset([source], tmp_path)


def test_csv_has_the_summarys_numbers_and_no_formula(awkward, awkward_report):
    table = read_csv(awkward_report / "tables/leaderboard.csv", ["model"])
    scored = awkward.summary[awkward.summary["status"] == "ok"].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        table[["model", "mape", "mape_low", "knew"]], scored[["model", "mape", "mape_low", "knew"]]
    )
    assert "'=$my_gpu$" in (awkward_report / "figures/kernel-gpu.csv").read_text("utf-8")
    assert r"a\_b \& 5% \$x\$ \\y \<b\>z\</b\>" in (
        awkward_report / "tables/leaderboard.md"
    ).read_text("utf-8")


def test_the_worst_predictions_are_the_worst(awkward, awkward_report):
    worst = pd.read_csv(awkward_report / "tables/worst.csv").query(
        "protocol == 'leave-one-gpu-out'"
    )
    rows = awkward.predictions.query("protocol == 'leave-one-gpu-out' and model == @AWKWARD")
    ratios = (rows["predicted_s"] / rows["measured_s"]).sort_values().tolist()
    assert ratios[4] < 1 < ratios[-5]
    assert sorted(worst["ratio"]) == pytest.approx(ratios[:5] + ratios[-5:])
    assert worst["kernel"].tolist()[:5] == [AWKWARD] * 5


def test_cells_are_rounded_from_the_summary_and_every_caption_says_what_the_models_knew(small):
    tables = tables_of(view_of(small))
    assert "| 1 | roofline | analytical | 52.9 | best | 0.42 | 43.0–66.0 |" in markdown(
        tables["leaderboard"][0]
    )
    knew = {protocol["name"]: protocol["knew"] for protocol in small.info["protocols"]}
    for table in (table for some in tables.values() for table in some):
        for protocol in table.data["protocol"].unique():
            assert knew[protocol].partition(",")[0][21:] in table.caption, table.title


def test_every_table_that_ranks_by_log_error_has_mape_and_rmse_too(small):
    tables = tables_of(view_of(small, metric="log_error"))
    line = small.summary.query("protocol == 'leave-one-gpu-out' and model == 'roofline'").iloc[0]
    expected = line[["log_error", "mape", "rmse_s"]].tolist()
    assert [table.numbers["leave-one-gpu-out"]["roofline"] for table in tables["paper"]] == expected
    for table in (tables["leaderboard"][0], tables["effort"][0]):
        row = table.cells.index[table.cells["Model"] == "roofline"][0]
        heads = ["Log error (%)", "MAPE (%)", "RMSE"]
        assert [table.numbers[head].iloc[row] for head in heads] == expected


def test_the_bibliography_has_each_source_once(small):
    keys = re.findall(r"@\w+\{(\w+),", run_page(view_of(small)).bibliography)
    assert keys == ["amaris2016", "evalkit", "williams2009"]
