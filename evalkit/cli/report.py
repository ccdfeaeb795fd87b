"""``evalkit report``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evalkit._support.errors import InputError

Repeated = list[str] | None


def _repeatable(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeat it for more.")


def _single(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def command(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="A run's or a benchmark's folder, or several runs to compare."
        ),
    ],
    to: Annotated[
        Path | None, _single("--to", "DIR", "Where to write. [default: the run folder]")
    ] = None,
    aggregate_only: Annotated[
        bool, typer.Option("--aggregate-only", help="Leave out every row-level measured time.")
    ] = False,
    figure: Annotated[
        Repeated, _repeatable("--figure", "NAME", "Draw only this figure, or `all` of them.")
    ] = None,
    model: Annotated[Repeated, _repeatable("--model", "NAME", "Show only this model.")] = None,
    protocol: Annotated[
        Repeated, _repeatable("--protocol", "NAME", "Show only this protocol, in full.")
    ] = None,
    metric: Annotated[
        str | None, _single("--metric", "NAME", "The score to show. [default: the spec's rank_by]")
    ] = None,
    by: Annotated[
        Repeated,
        _repeatable("--by", "COLUMN", "Split the scores by a column, or by a formula of columns."),
    ] = None,
    label: Annotated[
        Repeated, _repeatable("--label", "NAME=TEXT", "Show a name as other text.")
    ] = None,
    color: Annotated[
        Repeated, _repeatable("--color", "NAME=COLOR", "Give a model or a family a colour.")
    ] = None,
    width: Annotated[
        str | None, _single("--width", "WIDTH", "one-column, two-column, or inches.")
    ] = None,
    style: Annotated[
        str | None, _single("--style", "STYLE", "A matplotlib style's name or file.")
    ] = None,
    formats: Annotated[
        Repeated, _repeatable("--format", "FORMAT", "Write only pdf, png or svg.")
    ] = None,
    dpi: Annotated[
        int | None, _single("--dpi", "N", "Dots per inch of a PNG. [default: 200]")
    ] = None,
) -> None:
    """Make figures, tables and report.html from a run or a benchmark, or compare runs."""
    import json

    from evalkit.cli._console import reporting, say
    from evalkit.report import write_comparison, write_report
    from evalkit.results.folder import load_run

    is_benchmark = any(map(_is_benchmark, folders))
    if is_benchmark and len(folders) > 1:
        raise InputError(
            "a benchmark's folder is reported alone. To rank the models of several, give the "
            "folders to `evalkit benchmark`."
        )
    runs = [] if is_benchmark else [load_run(folder) for folder in folders]
    entries = [entry for run in runs for entry in run.info["models"]]
    names = [entry[key] for entry in entries for key in ("model", "protocol")]
    options: dict[str, Any] = {
        "figures": figure or None,
        "models": model or None,
        "protocols": protocol or None,
        "metric": metric,
        "by": by or None,
        "labels": _pairs("--label", label, names, "its text, such as --label xgboost=XGBoost"),
        "colors": _pairs("--color", color, names, "its colour, such as --color xgboost=navy"),
        "width": width,
        "style": style,
        "formats": formats or None,
        "dpi": dpi,
    }
    with reporting():
        if is_benchmark:
            from evalkit.benchmark.run import report_benchmark

            if "all" in (figure or ()):  # a benchmark draws them all by default
                options["figures"] = None
            page = report_benchmark(folders[0], to, **options)
        elif len(runs) == 1:
            page = write_report(runs[0], to, aggregate_only, **options)
        else:
            page = write_comparison(runs, to, **options)
    index = json.loads(page.with_suffix(".json").read_bytes())
    for finding in index["findings"]:
        say(finding)
    figures = f", with the figures in {page.with_name('figures')}" if index["figures"] else ""
    say(f"Report: {page}{figures}")


def _is_benchmark(folder: Path) -> bool:
    if (folder / "run.json").exists():  # a run's report is spared importing the models
        return False
    from evalkit.benchmark.folder import is_benchmark_folder

    return is_benchmark_folder(folder)


def _pairs(flag: str, texts: Repeated, names: list[str], wanted: str) -> dict[str, str]:
    """Parse NAME=VALUE flags. ``names`` are tried first, as a swept model's name contains "="."""
    pairs = {}
    for text in texts or ():
        known = [name for name in names if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        value = text[len(name) + 1 :]
        if not name or not value:
            raise InputError(f'{flag} "{text}": give a name and {wanted}.')
        pairs[name] = value
    return pairs
