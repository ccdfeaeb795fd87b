"""The entry point, and the one place where errors become messages and exit statuses.

A command's module imports nothing heavy at its top, so that ``--help`` is quick.
"""

import atexit
import gc
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

import evalkit
from evalkit._support.errors import InputError
from evalkit.plugins import modules_of

_ORDER = (
    "run",
    "report",
    "ui",
    "check",
    "init",
    "import",
    "fit",
    "predict",
    "suggest",
    "benchmark",
    "list",
    "fetch",
    "log",
    "cache",
    "opencl",
)
# With Python's default of 700, the garbage collector runs thousands of times during imports.
_OBJECTS_PER_COLLECTION = 50_000


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"evalkit {evalkit.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Compare analytical and machine-learning models of GPU kernel time.

    Start with `evalkit run quickstart`.
    """


def build_app() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    modules = {name.rstrip("-"): module for name, module in modules_of("evalkit.cli").items()}
    for name in sorted(modules, key=lambda name: (*_ORDER, name).index(name)):
        module = import_module(modules[name])
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    return app


def main() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="evalkit")
    except InputError as error:
        from evalkit.cli._console import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    finally:
        # Collecting the libraries' objects on the way out would take a second or more.
        atexit.register(gc.freeze)
