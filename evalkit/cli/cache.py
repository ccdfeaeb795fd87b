"""``evalkit cache``."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Show or clear the cache of fits and datasets.")


@app.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    from evalkit._support.storage import cache_dir
    from evalkit.cli._console import say

    if context.invoked_subcommand is None:
        for part in ("fits", "datasets", "downloads", "opencl"):
            folder = cache_dir(part)
            say(f"{part:<10}{_megabytes(_files_in(folder)):>9.1f} MB  {folder}")


@app.command()
def clear(
    downloads: Annotated[
        bool, typer.Option("--downloads", help="Remove downloaded files too.")
    ] = False,
) -> None:
    """Remove cached fits and parsed datasets. Run folders and OpenCL measurements stay."""
    from evalkit.data.datasets import cached_files
    from evalkit.engine.cache import cached_fit_files

    _remove("fits", cached_fit_files())
    _remove("datasets", cached_files(downloads=False))
    if downloads:
        _remove("downloads", cached_files(downloads=True))


def _remove(part: str, files: list[Path]) -> None:
    """Delete only these files, since EVALKIT_CACHE_DIR may be a folder with the user's too."""
    from evalkit._support.errors import InputError
    from evalkit._support.formatting import count
    from evalkit._support.storage import cache_dir
    from evalkit.cli._console import say

    folder = cache_dir(part)
    megabytes = _megabytes(files)
    for path in files:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{path}: cannot be removed: {error.strerror}.") from None
        for parent in path.relative_to(folder).parents:
            with contextlib.suppress(OSError):  # it holds other files
                (folder / parent).rmdir()
    say(f"Removed {megabytes:.1f} MB of {part}.")
    if others := _files_in(folder):
        say(f"Left {count(len(others), 'file')} in {folder} that evalkit may not have written.")


def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _megabytes(files: Iterable[Path]) -> float:
    return sum(path.stat().st_size for path in files) / 1e6
