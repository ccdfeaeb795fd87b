"""``evalkit run``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from evalkit.results.folder import Run

# A narrow terminal loses these columns, in this order. `summary.csv` has them all.
_OPTIONAL = ("Pooled", "Seed sd")


def command(
    spec: Annotated[
        str, typer.Argument(help="A spec file, a shipped spec's name, or a data file.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder. [default: runs/<name>]")
    ] = None,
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
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and what is cached.")
    ] = False,
) -> None:
    """Cross-validate a spec's models, and write the results."""
    from evalkit import pipeline
    from evalkit.cli._console import reporting, say

    if dry_run:
        return _show_plan(spec, cache=not no_cache)
    with reporting():
        run = pipeline.run(
            spec,
            out=out,
            jobs=jobs,
            scheduler=scheduler,
            tracking=not no_tracking,
            report=not no_report,
            cache=not no_cache,
        )
    _show_leaderboard(run)
    say(f"Results: {run.path}")
    if not no_report:
        say(f"Report:  {run.path / 'report.html'}, with the figures in {run.path / 'figures'}")
    if run.logged_to:
        say(f"MLflow:  {run.logged_to}; open it with `evalkit ui`")
    if run.failed:
        raise typer.Exit(1)


def _show_leaderboard(run: "Run") -> None:
    """Print each protocol's models, best first, and why any of them has no rank."""
    from evalkit._support.formatting import count
    from evalkit.cli._console import say, show_table
    from evalkit.results import leaderboard_text
    from evalkit.results.folder import LEFT_OUT

    for protocol, lines in run.summary.groupby("protocol", sort=False):
        say()
        say(str(protocol), "bold")
        say(lines["knew"].iloc[0], "dim")
        cells = leaderboard_text.leaderboard_cells(lines, run.scores, run.rank_by)
        if not cells.empty:
            cells = leaderboard_text.fit_to_terminal(cells, _OPTIONAL)
            show_table(
                list(cells),
                cells.itertuples(index=False),
                right=leaderboard_text.number_headings(cells),
            )
        for label, note in leaderboard_text.unranked_notes(lines).items():
            say(note, "red" if lines.loc[label, "status"] == "failed" else "dim")
    say()
    say(leaderboard_text.legend(run.rank_by), "dim")
    if not run.left_out.empty:
        reasons = ", ".join(
            f"{name}: {n:,}" for name, n in run.left_out["reason"].value_counts().items()
        )
        say(
            f"The scores leave out {count(len(run.left_out), 'row')} ({reasons}), listed in "
            f"{run.path / LEFT_OUT}. `drop: []` under `data` keeps every row."
        )


def _show_plan(spec: str, cache: bool) -> None:
    """Print how many fits each protocol and model has, and how many of them are cached."""
    from evalkit import pipeline
    from evalkit.cli._console import reporting, say, show_table
    from evalkit.engine.cache import load_cached

    with reporting():
        plan = pipeline.prepare(spec)
        pipeline.announce(plan)
    n_cached = load_cached(plan) if cache else 0
    rows = []
    for (protocol, model), fits in plan.fits_by_model().items():
        n_pending = sum(fit.outcome.status == "pending" for fit in fits)
        rows.append((protocol, model, len(fits), len(fits) - n_pending, n_pending))
    header = ["Protocol", "Model", "Fits", "Cached", "To run"]
    show_table(header, rows, right=header[2:])
    say(f"{len(plan.fits):,} fits: {n_cached:,} cached, {len(plan.fits) - n_cached:,} to run.")
