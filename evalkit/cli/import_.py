"""The command ``evalkit import``, which writes profilers' exports as one table."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit._support.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_ROWS = 10
_US_PER_S = 1e6
_LARGEST_EXACT = 2**53  # a float holds every whole number below this exactly
_UNWRITTEN_SUFFIXES = (".xlsx", ".xls", ".json", ".gz")


def command(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Exports of a profiler, a tuner or a benchmark harness."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="TABLE.csv", help="The table to write. [default: only show it]"
        ),
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="The GPU, where an export does not say.")
    ] = None,
) -> None:
    """Turn profilers' exports into a measurements table."""
    from evalkit._support.formatting import count
    from evalkit.cli._console import reporting, say
    from evalkit.data.checks.audit import tool_findings
    from evalkit.data.profilers import import_exports
    from evalkit.data.readers.gpu_table import load_catalogue
    from evalkit.spec.schema import DataSpec

    if out is not None:
        _check_destination(out, files)
    catalogue = load_catalogue()
    with reporting() as terminal:
        data = import_exports(files, DataSpec(source=list(map(str, files)), gpu=gpu), catalogue)
        frame = data.frame
        for finding in [*data.findings, *tool_findings(frame, catalogue)]:
            terminal.say(finding.message, finding.level)
        if untimed := frame["time_s"].isna().sum():
            advice = "Import the same program's trace together with its counters."
            terminal.say(
                f"{untimed:,} of {len(frame):,} workloads have no time. {advice}", "warning"
            )
    if out is not None:
        _write(frame, out)
    _show_longest(frame)
    size = f"{count(len(frame), 'row')} and {frame.shape[1]} columns"
    if out is None:
        say(f"The table has {size}. Write it with `-o TABLE.csv`.")
    else:
        say(f"Wrote {size} to {out}.")


def _check_destination(out: Path, files: list[Path]) -> None:
    if any(out.resolve() == file.resolve() for file in files):
        raise InputError(
            f"{out}: is one of the exports, and would be overwritten. Give another name after -o."
        )
    if out.suffix.lower() in _UNWRITTEN_SUFFIXES:
        raise InputError(
            f"{out}: the table is written as CSV or Parquet. End its name in .csv or .parquet."
        )


def _show_longest(frame: "pd.DataFrame") -> None:
    from evalkit.cli._console import say, show_table

    if "total_time_s" in frame:
        frame = frame.sort_values("total_time_s", ascending=False, kind="stable")
    rows = []
    for row in frame.head(_SHOWN_ROWS).to_dict("records"):
        time_us = "-" if math.isnan(row["time_s"]) else f"{row['time_s'] * _US_PER_S:,.2f}"
        rows.append((row["kernel"], row["config"], row["gpu"], f"{row['launches']:,.0f}", time_us))
    header = ["Kernel", "Config", "GPU", "Launches", "Time (us)"]
    show_table(header, rows, right=header[3:])
    if len(frame) > _SHOWN_ROWS:
        say(f"... and {len(frame) - _SHOWN_ROWS:,} more, with less total time.")


def _write(frame: "pd.DataFrame", out: Path) -> None:
    from evalkit._support.storage import atomic
    from evalkit._support.text import write_csv

    try:
        if out.suffix.lower() == ".parquet":
            with atomic(out) as temporary:
                frame.to_parquet(temporary, index=False)
        else:
            write_csv(_with_integers(frame), out)
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written: {error.strerror}. Give another path after -o."
        ) from None


def _with_integers(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Convert the columns of whole numbers to integers, to write them without a decimal point."""
    numbers = frame.select_dtypes("number")
    is_whole = numbers.isna() | ((numbers % 1 == 0) & (numbers.abs() < _LARGEST_EXACT))
    return frame.astype(dict.fromkeys(numbers.columns[is_whole.all()], "Int64"))
