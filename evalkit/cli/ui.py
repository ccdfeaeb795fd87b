"""``evalkit ui``."""

import contextlib
from typing import Annotated

import typer


def command(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="[default: the first free one from 5000]")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the addresses.")
    ] = False,
) -> None:
    """Open MLflow's UI on the latest leaderboard, in MLFLOW_TRACKING_URI or runs/mlflow.db."""
    import webbrowser

    from evalkit.cli._console import reporting, say
    from evalkit.tracking.server import serving

    with reporting() as terminal:
        terminal.say("Starting MLflow...")
    with contextlib.suppress(KeyboardInterrupt), serving(port) as server:
        for name, address in server.addresses.items():
            say(f"{name}: {address}")
        if not no_browser:
            webbrowser.open(next(iter(server.addresses.values())))
        if server.process:
            say("Press Ctrl-C to stop.")
            server.process.wait()
        else:
            say('To keep the columns after a reload, press "Override saved view" there.', "dim")
