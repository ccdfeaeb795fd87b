"""List the sections and the figures of a benchmark's page."""

from dataclasses import replace

from evalkit.report.benchmark import (
    cost_figure,
    families_figure,
    findings,
    leaderboard_figure,
    ranks_figure,
    tables,
    tasks_figure,
)
from evalkit.report.benchmark.view import ALL, SEALED, BenchmarkView
from evalkit.report.page import Page, Section, Source
from evalkit.report.render import FigureSpec
from evalkit.report.tables.latex import bibliography

_FIGURES = {
    "families": families_figure,
    "leaderboard": leaderboard_figure,
    "cost": cost_figure,
    "ranks": ranks_figure,
    "tasks": tasks_figure,
}


def benchmark_page(view: BenchmarkView) -> Page:
    verdicts = {
        "winners": [tables.winners(view)],
        "families": tables.families(view),
        "family-pairs": tables.family_pairs(view),
    }
    boards = {
        "leaderboard": [tables.leaderboard(view)],
        "by-inputs": tables.by_inputs(view),
    }
    of_tracks = {
        "paper-sealed": [tables.by_track(view, SEALED)] if SEALED in view.groups else [],
        "paper": [tables.by_track(view, ALL)],
        "tracks": [tables.leaderboard(view, track, collapsed=True) for track in view.real_tracks],
    }
    told = {
        track: findings.TRACKS[track][1] for track in view.real_tracks if track in findings.TRACKS
    }
    of_data = {"datasets": [tables.datasets(view)], "tasks": [tables.tasks(view)]}
    no_gpu = "No task holds out one GPU at a time."
    sections = [
        Section("winners", "Who wins", verdicts),
        Section("leaderboard", "Leaderboard", boards),
        Section("tracks", "Tracks", of_tracks, items=told),
        Section("by-dataset", "By dataset", {"by-dataset": [tables.by_dataset(view)]}),
        Section("by-gpu", "By GPU", {"by-gpu": tables.by_gpu(view)}, no_gpu),
        Section("rivals", "Head to head", {"rivals": tables.rivals(view)}, "No two share a task."),
        Section("datasets", "Datasets", of_data),
        Section("models", "Models", {"models": [tables.models(view)]}),
    ]
    cited = [source["bibtex"] for source in [*view.models.values(), *view.credits]]
    return Page(
        title=view.name,
        description=findings.introduction(view),
        headlines=findings.headlines(view),
        method=findings.method(view),
        sections=sections,
        sources=[Source(view.name, view.spec, [], view.credits, view.versions)],
        bibliography=bibliography(cited),
    )


def benchmark_figures(view: BenchmarkView) -> list[FigureSpec]:
    """List the chosen figures that have something to show. Each module has ``figure_spec``."""
    specs = {name: _FIGURES[name].figure_spec(view) for name in view.options.figures or _FIGURES}
    return [replace(spec, kind=name, name=name) for name, spec in specs.items() if len(spec.table)]
