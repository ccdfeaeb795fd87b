"""``evalkit log``."""

from pathlib import Path
from typing import Annotated

import typer


def command(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Log a finished run to MLflow: to MLFLOW_TRACKING_URI, or runs/mlflow.db."""
    from evalkit._support.formatting import count
    from evalkit.cli._console import reporting, say
    from evalkit.results.folder import load_run
    from evalkit.tracking.log import log_run

    run = load_run(folder)
    with reporting():
        store = log_run(run)
    say(
        f"MLflow at {store.label} has the {count(len(run.summary), 'run')} of {run.name}. "
        "Open it with `evalkit ui`."
    )
