"""``make reports``: run the specs that people come for, and write their reports to ``reports/``."""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import evalkit
from evalkit.benchmark.fold_scores import read_scores
from evalkit.benchmark.leaderboard import Leaderboard
from evalkit.cli._console import reporting
from evalkit.data.table import Credit
from evalkit.report import write_report
from evalkit.report.benchmark.findings import answer
from evalkit.report.findings import verdict_of
from evalkit.report.output import write_benchmark_report
from evalkit.report.page import data_url
from evalkit.report.tables.table import markdown_text
from evalkit.report.view import RunView
from evalkit.spec.schema import ReportSpec

ROOT = Path(__file__).parent.parent
MOST_BYTES = 9_000_000
SUMMARY = "summary.json"  # in each report's folder: its part of the index
_DPI = 130
_PNG_COLOURS = 256
_INTRODUCTION = """# Reports

Each answers one question, and `make reports` writes them all. They hold aggregates only: no single
measured time. Each figure has its table beside it. Download a `report.html` for the whole report,
with each figure as a PDF and each table as LaTeX. `evalkit run NAME` runs one again, or any of
the [other specs](../experiments). Then `evalkit report runs/NAME --figure all` draws every figure.
""".strip()


@dataclass(frozen=True)
class Topic:
    """The question that a spec answers, and the kinds of figure to keep, the main one first."""

    question: str
    figures: tuple[str, ...]


TOPICS = {
    "benchmark": Topic("Analytical or learned, over fourteen datasets?", ("families",)),
    "quickstart": Topic(
        "Which model best predicts a current GPU that it has not seen?",
        ("leaderboard", "error-slices", "families", "predicted-measured", "kernel-gpu", "cost"),
    ),
    "neusight-steps": Topic(
        "Who best predicts a whole step of training or inference on a new GPU?",
        ("leaderboard", "predicted-measured"),
    ),
    "llm-steps": Topic(
        "Who best predicts a language model's serving time on a new GPU?",
        ("leaderboard", "steps"),
    ),
    "protocols": Topic(
        "How much does the choice of split decide a model's score?",
        ("protocols", "families", "source-target"),
    ),
    "energy": Topic(
        "Which model predicts a training epoch's energy at a higher power limit?",
        ("leaderboard", "predicted-measured"),
    ),
    "energy-time": Topic(
        "Which model predicts a training epoch's time at a higher power limit?", ("leaderboard",)
    ),
    "energy-power": Topic("Which family predicts power on a new GPU?", ("leaderboard",)),
    "amaris2016": Topic(
        "What is a timed run on the new GPU worth (Amaris et al., 2016)?",
        ("calibration", "leaderboard", "accuracy-boxes", "predicted-measured"),
    ),
    "karami2015": Topic(
        "Do profiler counters show a kernel's bottleneck and its time (Karami et al., 2015)?",
        ("bottlenecks", "leaderboard", "scree", "loadings", "coefficients"),
    ),
    "madougou2014": Topic(
        "How do the models surveyed by Madougou et al. (2014) compare on the same rows?",
        ("protocols", "families", "cost"),
    ),
    "poppl2015": Topic(
        "Does modelling the caches help (Pöppl and Herz, 2015)?",
        ("caches", "leaderboard"),
    ),
    "salaria2019": Topic(
        "How few measured pairs of kernel and GPU fill in the rest (Salaria et al., 2019)?",
        ("known-share", "leaderboard", "embeddings"),
    ),
}


@dataclass(frozen=True)
class Summary:
    """A report's entry in the index. ``figure`` is the file stem of its main figure."""

    question: str
    answer: str
    figure: str
    figure_title: str


def report_of_run(run: evalkit.Run, folder: Path) -> tuple[list[str], list[Credit]]:
    """Write a run's report. Returns its first protocol's verdict, and its data's credits."""
    if run.failed:
        raise evalkit.InputError(f"a model failed. See {run.path / 'summary.csv'}.")
    figures = list(TOPICS[run.name].figures)
    write_report(run, folder, aggregate_only=True, figures=figures, formats=["png"], dpi=_DPI)
    view = RunView.open(run, aggregate_only=True)
    credits = [Credit(**credit) for table in run.info["data"] for credit in table["credits"]]
    return verdict_of(view, view.featured[0]), credits


def report_of_benchmark(folder: Path) -> tuple[list[str], list[Credit]]:
    """Write the benchmark's report from its stored scores. Return its verdict and credits."""
    leaderboard = Leaderboard(read_scores())
    write_benchmark_report(leaderboard.view, folder, ReportSpec(formats=["png"], dpi=_DPI))
    return [answer(leaderboard.view)], list(leaderboard.scores.index.credits)


def write_one(name: str, runs: Path, to: Path, *, fit: bool, jobs: int | None) -> None:
    """Write one report in a temporary folder, and then replace ``to / name`` with it."""
    with tempfile.TemporaryDirectory() as temporary:
        made = Path(temporary, name)
        if name == "benchmark":
            verdict, credits = report_of_benchmark(made)
        elif fit:
            run = evalkit.run(name, out=runs / name, jobs=jobs, tracking=False, report=False)
            verdict, credits = report_of_run(run, made)
        else:
            verdict, credits = report_of_run(evalkit.load_run(runs / name), made)
        index = json.loads((made / "report.json").read_bytes())
        summary = summarise(TOPICS[name], index["figures"], verdict)
        # The page holds the LaTeX, and the index would change with every edit to the code.
        for path in [made / "report.json", *made.glob("*/*.tex")]:
            path.unlink()
        shrink_images(made)
        (made / SUMMARY).write_bytes((json.dumps(asdict(summary), indent=1) + "\n").encode())
        (made / "README.md").write_bytes(readme(name, summary, index, credits).encode())
        shutil.rmtree(to / name, ignore_errors=True)
        shutil.copytree(made, to / name)


def shrink_images(folder: Path) -> None:
    """Reduce each PNG, and its copy in the page, to 256 colours: a third of the size."""
    page = (folder / "report.html").read_bytes().decode()
    for path in folder.glob("figures/*.png"):
        original = path.read_bytes()
        with Image.open(path) as opened:
            image = opened.convert("RGB")
        _with_palette(image).save(path, dpi=(_DPI, _DPI))
        page = page.replace(data_url(original, "png"), data_url(path.read_bytes(), "png"))
    (folder / "report.html").write_bytes(page.encode())


def _with_palette(image: Image.Image) -> Image.Image:
    """Convert an image to a palette, in which its commonest colours stay exact.

    Pillow's own palette keeps rare markers, but tints flat areas such as a heat map's cells. So
    each of its entries is moved to the commonest colour near it.
    """
    reduced = image.quantize(_PNG_COLOURS, Image.Quantize.MAXCOVERAGE)
    palette = np.reshape(reduced.getpalette() or [], (-1, 3))
    commonest = sorted(image.getcolors(image.width * image.height) or [])[-_PNG_COLOURS:]
    colours = np.array([colour for _, colour in commonest])
    entries = np.square(colours[:, None] - palette).sum(axis=2).argmin(axis=1)
    for entry, colour in zip(entries, colours, strict=True):
        palette[entry] = colour
    reduced.putpalette(palette.ravel().tolist())
    return reduced


def summarise(topic: Topic, figures: list[dict[str, Any]], verdict: list[str]) -> Summary:
    """Answer the topic's question by the main figure's finding, who wins, and how sure that is."""
    main = next((figure for figure in figures if figure["figure"] == topic.figures[0]), None)
    if main is None:
        raise evalkit.InputError(f"its main figure, {topic.figures[0]}, was not drawn.")
    texts = [text for text in (main["finding"], *verdict) if text]
    return Summary(topic.question, " ".join(texts), main["name"], main["title"])


def readme(name: str, summary: Summary, index: dict[str, Any], credits: list[Credit]) -> str:
    """Write a report as Markdown, which a repository's web view can show."""
    tables = [Path(file) for file in index["tables"] if file.endswith(".md")]
    parts = [
        f"# {name}",
        f"**{markdown_text(summary.question)}** {markdown_text(summary.answer)}",
        "## Findings",
        _bullets(map(markdown_text, index["findings"])),
        "Tables: " + ", ".join(f"[{path.stem}]({path.as_posix()})" for path in tables) + ".",
        "## Figures",
    ]
    for figure in index["figures"]:
        title = markdown_text(figure["title"])
        stem = f"figures/{figure['name']}"
        caption = f"**{title}.** {markdown_text(figure['caption'])} [Its table]({stem}.csv)."
        parts += [f"![{title}]({stem}.png)", f"<sub>{caption}</sub>"]
    sources = [
        f"{markdown_text(credit.text)}. Licence: {markdown_text(credit.licence)}. <{credit.url}>"
        for credit in credits
    ]
    if sources:
        parts += ["## Data", _bullets(dict.fromkeys(sources))]
    return "\n\n".join(parts) + "\n"


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {text}" for text in texts)


def write_index(to: Path) -> None:
    """Write ``README.md``, with the question, answer and main figure of each report."""
    parts = [_INTRODUCTION]
    for name in (name for name in TOPICS if (to / name / SUMMARY).is_file()):
        summary = Summary(**json.loads((to / name / SUMMARY).read_bytes()))
        parts += [
            f"## {markdown_text(summary.question)}",
            f"{markdown_text(summary.answer)} The report: [{name}]({name}).",
            f"![{markdown_text(summary.figure_title)}]({name}/figures/{summary.figure}.png)",
        ]
    (to / "README.md").write_bytes(("\n\n".join(parts) + "\n").encode())


def remove_others(to: Path) -> None:
    """Remove the reports that this tool once wrote, and no longer does."""
    for page in list(to.glob("*/report.html")):
        if page.parent.name not in TOPICS and page.with_name("README.md").is_file():
            shutil.rmtree(page.parent)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SPEC", help="write only these reports")
    parser.add_argument("--from-runs", action="store_true", help="use runs/, and fit nothing")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs", help="where the runs are")
    parser.add_argument("--to", type=Path, default=ROOT / "reports", help="where the reports go")
    parser.add_argument("--jobs", type=int, help="the most workers that fit")
    given = parser.parse_args(arguments)
    strangers = [name for name in given.names if name not in TOPICS]
    if strangers:
        parser.error(f"no report is kept of {strangers[0]}. Choose from: {', '.join(TOPICS)}.")

    given.to.mkdir(parents=True, exist_ok=True)
    troubles = []
    for name in given.names or TOPICS:
        print(name, flush=True)
        try:
            with reporting():
                write_one(name, given.runs, given.to, fit=not given.from_runs, jobs=given.jobs)
        except evalkit.InputError as error:
            troubles.append(f"{name} is left as it was: {error}")
    if not given.names:
        remove_others(given.to)
    write_index(given.to)

    size = sum(path.stat().st_size for path in given.to.rglob("*") if path.is_file())
    print(f"{given.to} holds {size / 1e6:.1f} MB.")
    if size > MOST_BYTES:
        troubles.append(f"That is over {MOST_BYTES / 1e6:.0f} MB. Keep fewer figures in TOPICS.")
    for trouble in troubles:
        print(trouble, file=sys.stderr)
    return 1 if troubles else 0


if __name__ == "__main__":
    sys.exit(main())
