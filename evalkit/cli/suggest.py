"""``evalkit suggest``: list the workloads to time on a new GPU."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.predict import (
    Batch,
    Generate,
    Precision,
    Prompt,
    check_outputs,
    split_arguments,
    write_table,
)

if TYPE_CHECKING:
    from evalkit.prediction.suggestions import Suggestion

_ABRIDGED_ROWS = 32  # shown when `-o` writes them all


def command(
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Anything that `evalkit predict` takes.")
    ],
    on: Annotated[
        list[str] | None, typer.Option(metavar="GPU", help="The GPU that you will time them on.")
    ] = None,
    runs: Annotated[int, typer.Option(metavar="N", help="How many workloads to list.")] = 8,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="TODO.csv", help="Write them here, to fill in."),
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="The measured GPU, where DATA does not say.")
    ] = None,
    gpus: Annotated[
        Path | None, typer.Option(metavar="GPUS.csv", help="Specifications of your own GPUs.")
    ] = None,
    precision: Precision = None,
    batch: Batch = None,
    prompt: Prompt = None,
    generate: Generate = None,
) -> None:
    """List the few workloads to time on a new GPU, so that `predict` learns most from them."""
    from evalkit.cli._console import reporting, say
    from evalkit.prediction.programs import ProgramOptions
    from evalkit.prediction.suggestions import make_suggestion
    from evalkit.prediction.timed_runs import refuse_overwriting_times
    from evalkit.prediction.workloads import make_request

    files, targets, _ = split_arguments(data, on or [], [])
    with reporting() as terminal:
        request = make_request(files, gpu, gpus, ProgramOptions(precision, batch, prompt, generate))
        check_outputs({"-o": out}, [*request.paths(), *map(Path, files)])
        if out is not None:
            refuse_overwriting_times(out)
        result = make_suggestion(request, targets, runs)
        for finding in result.findings:
            terminal.say(finding.message, finding.level)
    written = write_table(result.table, out)
    _show_runs(result, _ABRIDGED_ROWS if written else len(result.table))
    _show_expected_errors(result)
    say()
    if written:
        say(f"{written} Fill in `time_s`, and give the file to `evalkit predict` beside the data.")
    else:
        say("Add `-o TODO.csv` to write these as a table to fill in.")


def _show_runs(result: "Suggestion", most: int) -> None:
    from evalkit._support.formatting import share
    from evalkit.cli._console import say, show_table

    rows = result.table.head(most)
    columns = {"Run": range(1, len(rows) + 1), "Kernel": rows["kernel"], "Config": rows["config"]}
    if result.shares is not None:
        columns["Share of the time"] = list(map(share, result.shares[:most]))
    say(f"Time these on {rows['gpu'].iloc[0]}, the most useful first", "bold")
    cells = zip(*columns.values(), strict=True)
    show_table(list(columns), cells, right=["Run", "Share of the time"])
    if len(rows) < len(result.table):
        say(f"... and {len(result.table) - len(rows):,} more.")


def _show_expected_errors(result: "Suggestion") -> None:
    from evalkit._support.formatting import percent
    from evalkit.cli._console import say, show_table

    if result.expected.empty:
        return
    say()
    say("The error to expect on the workloads that you do not time", "bold")
    header = ["Timed runs", "Log error", "Over your GPUs"]
    cells = [
        (runs, f"{percent(mean)}%", f"{percent(lowest)}% - {percent(highest)}%")
        for runs, mean, lowest, highest in result.expected.itertuples(index=False)
    ]
    show_table(header, cells, right=header)
