"""``evalkit fit``: train one model on all rows, and save it."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    import pandas as pd

    from evalkit.data.columns import Target

_SCORES_SHOWN = ("log_error", "mape", "bias")


def command(
    spec: Annotated[
        str, typer.Argument(help="A spec file, a shipped spec's name, or a data file.")
    ],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="DIR", help="The folder for the saved model.")
    ],
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The model to fit. [default: the spec's only one]"),
    ] = None,
    protocol: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The protocol to fit it for. [default: the first]"),
    ] = None,
    no_cross_validate: Annotated[
        bool, typer.Option("--no-cross-validate", help="Save it without scores.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Most workers. [default: all cores]")
    ] = None,
) -> None:
    """Fit one model on all rows, and save it as an MLflow model."""
    from evalkit._support.formatting import count
    from evalkit.cli._console import reporting, say
    from evalkit.data.columns import target_named
    from evalkit.prediction.fit import fit
    from evalkit.saved.folder import model_folder

    model_folder(out).check()
    with reporting():
        fitted = fit(
            spec, model, protocol=protocol, cross_validate=not no_cross_validate, jobs=jobs
        )
        fitted.save(out)
    target = target_named(fitted.info.get("target"))
    if not fitted.summary.empty:
        _show_scores(fitted.summary, target)
    rows = count(fitted.info["rows"], "row")
    say(f"Saved {fitted.name} in {out}, fitted on {rows} for {fitted.info['protocol']}.")
    if target.is_time:
        say(f"Use it with `evalkit predict ROWS --model {shlex.quote(str(out))}`.")
    else:
        say(f"It predicts {target.label}. Use it in Python, with `evalkit.load_model`.")


def _show_scores(summary: "pd.DataFrame", target: "Target") -> None:
    from evalkit._support.formatting import share
    from evalkit.cli._console import show_table
    from evalkit.results.scores import scores_for

    scores = [scores_for(target)[name] for name in (*_SCORES_SHOWN, target.named("rmse"))]
    header = ["Cross-validated under", *(score.title for score in scores), "Coverage"]
    rows = [
        [line["protocol"], *(s.number(line[s.name]) for s in scores), share(line["coverage"])]
        for line in summary.to_dict("records")
    ]
    show_table(header, rows, right=header[1:])
