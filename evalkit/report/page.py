"""Assemble ``report.html``, one file that works offline, and write the tables beside it."""

import base64
import io
import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from PIL import Image

from evalkit._support.text import write_csv
from evalkit.data.findings import Finding
from evalkit.report import captions
from evalkit.report.comparison import Comparison
from evalkit.report.findings import findings_of
from evalkit.report.registry import chosen_kinds, figure_modules
from evalkit.report.render import FigureSpec
from evalkit.report.tables.latex import bibliography, figure_floats, latex
from evalkit.report.tables.run import tables_of
from evalkit.report.tables.table import Table, Tables, markdown
from evalkit.report.text import join_names
from evalkit.report.view import RunView
from evalkit.results.folder import Run
from evalkit.results.scores import Score
from evalkit.spec.dump import plain_yaml

_NO_SCORE = "No model has a score."
_SCREEN_DPI = 130  # shows a figure's 7-point text about as large as the page's notes
_LARGEST_DOWNLOAD = 1_000_000  # bytes. A larger file is not embedded in the page
_LONGEST_TABLE_NAME = 60
_MEDIA_TYPES = {
    "png": "image/png",
    "pdf": "application/pdf",
    "csv": "text/csv",
    "tex": "application/x-tex",
    "bib": "application/x-bibtex",
}
_FIGURE_KEYS = ("name", "title", "caption", "finding", "protocols", "models", "width_inches")


@dataclass(frozen=True)
class Section:
    """A section of the page: its ``items`` as a list, then its tables or else ``if_empty``."""

    id: str
    title: str
    tables: Tables
    if_empty: str = ""
    items: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """A run or benchmark behind a page: its spec as YAML, its data, and the software's versions."""

    name: str
    spec: str
    data: list[dict[str, Any]]
    credits: list[dict[str, Any]]
    versions: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Page:
    """Everything that ``page.html`` shows except the figures, which follow the first section."""

    title: str
    description: str = ""
    aggregate_only: bool = False
    warnings: list[str] = field(default_factory=list)
    headlines: list[str]
    details: list[str] = field(default_factory=list)
    method: str
    figures_note: str = ""
    sections: list[Section]
    audit: list[Finding] | None = None
    sources: list[Source]
    bibliography: str


def run_page(view: RunView) -> Page:
    """Collect the findings, tables, audit and credits of one run."""
    headlines, details = findings_of(view)
    tables = tables_of(view)

    def named(*names: str) -> Tables:
        return {name: tables[name] for name in names}

    summaries = {
        view.label(entry["model"]): f"({entry['family']}): {entry['summary']}"
        for entry in view.entries.values()
    }
    audit = [Finding(**stored) for stored in view.run.audit["findings"]]
    if view.aggregate_only:
        audit = [replace(finding, message=finding.without_times()) for finding in audit]
    every_row = "Every model predicted every row."
    sections = [
        Section("leaderboard", "Leaderboard", named("paper", "leaderboard"), _NO_SCORE),
        Section(
            "worst",
            "Where the errors are",
            named("error-slices", "by", "steps", "worst"),
            _NO_SCORE,
        ),
        Section("unscored", "Failed or not applicable", named("unscored"), every_row),
        Section("models", "Models", named("effort", "nearest"), items=summaries),
    ]
    if tables["left-out"]:
        sections.append(Section("left-out", "Left out", named("left-out")))
    return Page(
        title=view.run.name,
        description=view.run.info["spec"].get("description", ""),
        aggregate_only=view.aggregate_only,
        headlines=headlines,
        details=details,
        method=_method(view.ranking),
        figures_note=_other_figures(view),
        sections=sections,
        audit=audit,
        sources=[_source(view.run.name, view.run)],
        bibliography=_references([view]),
    )


def comparison_page(comparison: Comparison) -> Page:
    """Collect the warnings, findings, tables and credits of several runs."""
    tables = {"comparison": comparison.tables()}
    return Page(
        title=comparison.title,
        warnings=comparison.warnings,
        headlines=comparison.findings(),
        method=_method(comparison.score),
        sections=[Section("leaderboard", "Leaderboard", tables, _NO_SCORE)],
        sources=[_source(name, view.run) for name, view in comparison.views.items()],
        bibliography=_references(list(comparison.views.values())),
    )


def _method(score: Score) -> str:
    taken = "taken over all rows" if score.pooled else "averaged over folds"
    return (
        f"{captions.score_name(score)} is {taken}. {captions.BIAS} Folds share training rows, so "
        "intervals and tests are a guide."
    )


def _other_figures(view: RunView) -> str:
    """Say how to get the figures that are not drawn by default."""
    if view.options.figures:
        return ""
    chosen = chosen_kinds(view)
    others = join_names(kind for kind in figure_modules() if kind not in chosen)
    return (
        f"More figures are drawn on request: {others}. Run evalkit report on the run's folder, "
        "with --figure NAME or --figure all."
    )


def _credits(run: Run) -> list[dict[str, Any]]:
    credits = (credit for table in run.info["data"] for credit in table["credits"])
    return list({credit["text"]: credit for credit in credits}.values())


def _source(name: str, run: Run) -> Source:
    info = run.info
    return Source(name, plain_yaml(info["spec"]), info["data"], _credits(run), info["versions"])


def _references(views: list[RunView]) -> str:
    of_models = [entry["bibtex"] for view in views for entry in view.entries.values()]
    of_data = [credit["bibtex"] for view in views for credit in _credits(view.run)]
    return bibliography([*of_models, *of_data])


def write_page(
    page: Page, figures: list[FigureSpec], formats: list[str], path: Path
) -> dict[str, Any]:
    """Write the page, and its tables and captions beside it. Return the content of ``report.json``.

    ``figures`` come from ``save_figures``, which wrote them in ``formats``.
    """
    of_figures = [figure.finding for figure in figures if figure.finding]
    page = replace(page, details=[*of_figures, *page.details], sections=_named(page.sections))
    entries = [_figure_entry(figure, formats) for figure in figures]
    if entries:
        (path.parent / "figures/captions.tex").write_bytes(figure_floats(entries).encode())
    tables = _write_tables(page, path.parent)
    path.write_bytes(_html(page, figures).encode())
    return {
        "name": page.title,
        "findings": page.headlines,
        "details": page.details,
        "warnings": page.warnings,
        "figures": entries,
        "tables": tables,
    }


def _named(sections: list[Section]) -> list[Section]:
    """Name each table: the first of a file after the file, and the others by their titles too."""
    taken: set[str] = set()

    def named(file: str, position: int, table: Table) -> Table:
        subject = re.findall("[a-z0-9]+", table.title.rpartition(": ")[2].lower())
        name = "-".join([file, *subject])[:_LONGEST_TABLE_NAME] if position > 1 else file
        if name in taken:
            name += f"-{position}"
        taken.add(name)
        return replace(table, name=name)

    def all_named(file: str, tables: list[Table]) -> list[Table]:
        return [named(file, position, table) for position, table in enumerate(tables, 1)]

    return [
        replace(
            section, tables={file: all_named(file, some) for file, some in section.tables.items()}
        )
        for section in sections
    ]


def _figure_entry(figure: FigureSpec, formats: list[str]) -> dict[str, Any]:
    files = [f"figures/{figure.name}.{suffix}" for suffix in (*formats, "csv")]
    words = {key: getattr(figure, key) for key in _FIGURE_KEYS}
    return {"figure": figure.kind, **words, "files": files}


def _write_tables(page: Page, folder: Path) -> list[str]:
    """Write each name's tables as CSV, Markdown and LaTeX. Return the paths within ``folder``."""
    (folder / "tables").mkdir(exist_ok=True)
    (folder / "tables/references.bib").write_bytes(page.bibliography.encode())
    files = []
    for name, tables in (item for section in page.sections for item in section.tables.items()):
        if not tables:
            continue
        data = pd.concat([table.data for table in tables], ignore_index=True)
        write_csv(data, folder / f"tables/{name}.csv")
        (folder / f"tables/{name}.md").write_bytes("\n".join(map(markdown, tables)).encode())
        (folder / f"tables/{name}.tex").write_bytes(latex(tables).encode())
        files += [f"tables/{name}.{suffix}" for suffix in ("csv", "md", "tex")]
    return files


def _html(page: Page, figures: list[FigureSpec]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    return template.render(
        page=page,
        figures=figures,
        largest_download=_LARGEST_DOWNLOAD,
        data_url=data_url,
        latex=latex,
        rows_of=_rows,
        screen_size=_screen_size,
    )


def data_url(content: bytes, suffix: str) -> str:
    """Embed a file in a ``data:`` URL."""
    return f"data:{_MEDIA_TYPES[suffix]};base64,{base64.b64encode(content).decode()}"


def _screen_size(png: bytes) -> list[int]:
    """Return the width and height, in CSS pixels, at which to show a PNG."""
    image = Image.open(io.BytesIO(png))
    return [round(pixels / image.info["dpi"][0] * _SCREEN_DPI) for pixels in image.size]


def _rows(table: Table) -> list[Any]:
    """List a table's rows. A cell is its text, its sort key or None, and whether it is bold."""
    columns = []
    for column in table.columns.values():
        values = column.values
        keys = [None] * len(column.texts) if values is None else map(_sort_key, values)
        columns.append(zip(column.texts, keys, column.bold, strict=True))
    return list(zip(*columns, strict=True))


def _sort_key(value: float) -> str:
    return "" if math.isnan(value) else f"{min(value, 1e308):.6g}"
