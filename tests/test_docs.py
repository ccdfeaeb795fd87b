"""The README's examples run, and the docs' links lead somewhere."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import BARE, run_bare, write

import evalkit
from evalkit.benchmark.fold_scores import read_scores
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.pipeline import prepare
from evalkit.report.benchmark.findings import skill_text
from evalkit.spec.loader import read_spec, shipped_specs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)[1]


def without_code(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readmes_spec_and_model(mirror, quick_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write(tmp_path / "my_models.py", first_block("README.md", "python"))
    write(tmp_path / "new-gpu.yaml", first_block("README.md", "yaml"))
    assert quick_cli("run", "new-gpu.yaml", *BARE).returncode == 0
    run = evalkit.load_run(tmp_path / "runs" / "new-gpu")
    assert run.summary["rank"].count() == 6
    times = run.predictions.pivot(
        index=["protocol", "kernel", "config", "gpu"], columns="model", values="predicted_s"
    )
    assert (times["LaunchRoofline"] - times["roofline"]).to_numpy() == pytest.approx(5e-6, rel=1e-6)


def test_the_readmes_prediction(quick_cli):
    command, *shown = first_block("README.md", "console").splitlines()
    assert command == "$ evalkit predict examples/shapes.csv --on H200"
    said = quick_cli("predict", ROOT / "examples" / "shapes.csv", "--on", "H200").stdout
    lines = [line.split() for line in said.strip().splitlines()]
    assert [line.split() for line in shown] == lines[: len(shown)]


def test_each_score_in_the_readme_is_in_a_committed_table():
    families = pd.read_csv(ROOT / "reports/benchmark/figures/families.csv")
    families = families.query("track == 'all' and datasets == 'sealed'").set_index("family")
    sealed = Leaderboard(read_scores()).view.board("all", "sealed").set_index("model")
    lines = []
    for label, model in (
        ("the yardstick", "rule-of-thumb"),
        ("analytical", families.loc["analytical", "models"]),
        ("learned", families.loc["learned", "models"]),
        ("combined", families.loc["hybrid", "models"]),
    ):
        skill, error, tasks = sealed.loc[model, ["skill", "log_error", "tasks"]]
        lines.append(f"| {label} | `{model}` | {skill_text(skill)} | {error:.0f}% | {tasks:.0f} |")
    page = (ROOT / "docs/few-runs.md").read_text("utf-8")
    row = re.search(r"sealed ones \| as `suggest` does \| (.*) \|", page)[1]
    lines.append(
        "On the sealed datasets, eight runs cut the hybrid's error on a new GPU from {:.0f}% to "
        "{:.0f}%, and 32 runs cut it to {:.0f}%.".format(*map(float, row.split("|")))
    )
    for name, rival in (("neusight-steps", "neusight"), ("llm-steps", "pipeweave")):
        table = pd.read_csv(ROOT / "reports" / name / "tables/leaderboard.csv")
        errors = table.query("protocol == 'unseen-gpus'").set_index("model")["mape_pooled"]
        shown = errors[["hybrid", "calibrated-roofline", f"{rival}-published"]]
        lines.append(f"| `{name}` | {' | '.join(f'{error:.1f}' for error in shown)} |")

    prose = without_code(ROOT / "README.md").replace("Python 3.11", "Python")
    assert [line for line in prose.splitlines() if re.search(r"\d\.\d|\d%", line)] == lines


def test_the_spec_pages_example_is_valid(mirror, tmp_path):
    assert (
        len(prepare(write(tmp_path / "s.yaml", first_block("docs/spec.md", "yaml"))).fits)
        == 2 * 7 * 9
    )


@pytest.mark.parametrize("name", shipped_specs())
def test_a_shipped_spec_is_valid(name):
    assert read_spec(name)[0].name == name


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def test_the_spec_pages_second_example_selects_its_rows(mirror, tmp_path):
    (data,) = prepare(write(tmp_path / "s.yaml", blocks("docs/spec.md", "yaml")[1])).data
    assert "T4" not in set(data.frame["gpu"])
    assert (data.frame["flops"] / data.frame["bytes"]).between(10, 1e4).all()


def test_the_examples_of_extending_run(mirror, tmp_path):
    code = "\n".join(blocks("docs/extending.md", "python"))
    write(tmp_path / "mine.py", code)
    spec = write(tmp_path / "s.yaml", first_block("docs/extending.md", "yaml"))
    run = run_bare(spec, tmp_path / "run", jobs=1)
    assert run.summary["tail_error"].count() == 4
    assert set(run.metrics.query("protocol == 'ByYear'")["fold"]) == {"new GPUs"}
    assert "parameters" in run.model_tables("ByYear", "LaunchRoofline")
    exec(f"{code}\nevalkit.check_model(LaunchRoofline())", {})


def test_the_python_pages_examples_run_and_it_has_every_name(mirror, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("docs/python.md", "python")), {"__name__": "__main__"})
    assert capsys.readouterr().out.count("B200") == 3
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in evalkit.__all__ if not re.search(rf"`{name}[`(]", page)] == []
