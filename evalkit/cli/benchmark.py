"""``evalkit benchmark``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from evalkit.benchmark.run import BenchmarkResult

# A narrow terminal loses these columns, in this order. The files have them all.
_OPTIONAL = ("Development", "Family", "Win rate", "95% interval", "MAPE (%)")


def command(
    models: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL]...",
            help="A model's name, file.py:Class, a YAML file of models, a spec with tasks of your "
            "own, or the folder of another benchmark. With none, the stored leaderboard is shown.",
        ),
    ] = None,
    track: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Only this track: new-gpu, new-architecture, new-kernel, from-one-gpu or "
            "few-runs.",
        ),
    ] = None,
    seen: Annotated[
        list[str] | None,
        typer.Option(metavar="DATASET", help="A dataset that your models were designed on."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the results go. [default: runs/benchmark]"),
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Fit the built-in models too, and use no stored score.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Most workers. [default: all cores]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask cluster.")
    ] = None,
    no_tracking: Annotated[
        bool, typer.Option("--no-tracking", help="Do not log to MLflow.")
    ] = False,
    no_report: Annotated[bool, typer.Option("--no-report", help="Draw no figures.")] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Neither use nor store cached fits.")
    ] = False,
) -> None:
    """Rank your models among the built-in ones, on frozen tasks."""
    from evalkit.benchmark.run import run_benchmark
    from evalkit.cli._console import reporting, say

    with reporting():
        result = run_benchmark(
            models or [],
            tracks=track or [],
            seen=seen or [],
            out=out,
            refit=refit,
            jobs=jobs,
            scheduler=scheduler,
            cache=not no_cache,
            report=not no_report,
            tracking=not no_tracking,
        )
    _show(result)
    folder = result.folder
    say()
    say(f"Results: {folder / 'leaderboard.csv'}")
    if not no_report:
        say(f"Report:  {folder / 'report.html'}, with the figures in {folder / 'figures'}")
    if result.logged_to:
        say(f"MLflow:  {result.logged_to}; open it with `evalkit ui`")
    if result.failed:
        raise typer.Exit(1)


def _show(result: "BenchmarkResult") -> None:
    from evalkit.cli._console import say, show_table
    from evalkit.report.benchmark import findings, tables
    from evalkit.results.leaderboard_text import fit_to_terminal

    view = result.leaderboard.view
    table = tables.leaderboard(view)
    say()
    say(table.title, "bold")
    cells = fit_to_terminal(table.cells, _OPTIONAL)
    show_table(list(cells), cells.itertuples(index=False), right=table.numbers)
    say(table.caption, "dim")
    say()
    for finding in findings.verdicts(view):
        say(finding)
    if view.own or result.failed:
        say()
    for model in view.own:
        say(findings.standing(view, model), "bold")
        if model in result.declined:
            say(f"It first declined {result.declined[model]}", "dim")
    for model, reason in result.failed.items():
        say(f"{model} failed, which counts as declining those rows. First on {reason}", "red")
