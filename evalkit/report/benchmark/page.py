"""List the sections and the figures of a benchmark's page."""

from dataclasses import replace

from evalkit.report.benchmark import (
    families_figure,
    findings,
    leaderboard_figure,
    ranks_figure,
    tables,
    tasks_figure,
)
from evalkit.report.benchmark.view import BenchmarkView
from evalkit.report.page import Page, Section, Source
from evalkit.report.render import FigureSpec
from evalkit.report.tables.latex import bibliography
from evalkit.report.text import join_sentences

_FIGURES = {
    "leaderboard": leaderboard_figure,
    "families": families_figure,
    "ranks": ranks_figure,
    "tasks": tasks_figure,
}
_NO_PAIR = "No two have a task in common."


def benchmark_page(view: BenchmarkView) -> Page:
    overall, *of_tracks = (tables.leaderboard(view, track) for track in view.tracks)
    of_families = {"families": tables.families(view), "family-pairs": tables.family_pairs(view)}
    summaries = {name: f"({of['family']}): {of['summary']}" for name, of in view.models.items()}
    cited = [source["bibtex"] for source in [*view.models.values(), *view.credits]]
    sections = [Section("leaderboard", "Leaderboard", {"leaderboard": [overall]})]
    if of_tracks:
        sections.append(
            Section("tracks", "Tracks", {"paper": [tables.by_track(view)], "tracks": of_tracks})
        )
    sections += [
        Section("families", "Families", of_families, "No family did a task."),
        Section("rivals", "Head to head", {"rivals": tables.rivals(view)}, _NO_PAIR),
        Section("tasks", "Tasks and models", {"tasks": [tables.tasks(view)]}, items=summaries),
    ]
    return Page(
        title=view.name,
        description=view.description,
        aggregate_only=True,
        headlines=findings.headlines(view),
        details=findings.details(view),
        method=join_sentences(findings.skill_note(view), findings.FAMILY_NOTE),
        sections=sections,
        sources=[Source(view.name, view.spec, [], view.credits, view.versions)],
        bibliography=bibliography(cited),
    )


def benchmark_figures(view: BenchmarkView) -> list[FigureSpec]:
    """List the figures that have something to show. Each module has a function ``figure_spec``."""
    specs = {name: module.figure_spec(view) for name, module in _FIGURES.items()}
    return [replace(spec, kind=name, name=name) for name, spec in specs.items() if len(spec.table)]
