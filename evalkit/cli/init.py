"""``evalkit init``."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit._support.errors import InputError

if TYPE_CHECKING:
    from evalkit.advice.guesses import Guesses


def command(
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DATA]...", help="Tables or exports. [default: a public dataset]"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="SPEC.yaml", help="The spec to write. [default: <name>.yaml]"
        ),
    ] = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="NAME", help="The GPU, where a file does not say.")
    ] = None,
) -> None:
    """Write a commented spec to start from."""
    from evalkit.advice.applicable import spec_for
    from evalkit.advice.guessing import Guesses, guessed_data
    from evalkit.cli._console import reporting, say
    from evalkit.data.load import load_measurements
    from evalkit.data.readers.values import UNFILLED
    from evalkit.spec.writing import STARTER, commented

    stem = data[0].name.partition(".")[0] if data else ""
    out = out or Path(f"{stem or 'experiment'}.yaml")
    if out.exists():
        raise InputError(
            f"{out}: exists already, and is left as it is. Give another name after -o."
        )
    guesses = Guesses()
    spec = STARTER | {"name": out.stem}
    if data:
        with reporting():
            guesses = guessed_data(data, gpu, boldly=True)
            table = load_measurements(guesses.provisional_spec(), audited=False)
            _start_paths_at(out.parent, guesses, data)
            spec = spec_for(out.stem, guesses.keys, table)
    comments = {
        key: f"CHECK {reason.text}" if reason.risky else reason.text
        for key, reason in guesses.reasons.items()
    }
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(commented(spec, comments, guesses.left_out), "utf-8")
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written: {error.strerror}. Give another path after -o."
        ) from None
    for (section, name), reason in guesses.reasons.items():
        if reason.risky:
            say(f"Warning: `{name}` under `{section}` is a guess. Check {reason.text}.", "yellow")
    first = f"Replace {UNFILLED} with the unit" if guesses.lacks_unit() else "Read its comments"
    say(f"Wrote {out}. {first}, then: evalkit run {out}")


def _start_paths_at(folder: Path, guesses: "Guesses", paths: list[Path]) -> None:
    """A spec's paths start at its folder."""
    given = guesses.keys["source"]
    sources = [given] if isinstance(given, str) else given
    moved = [_from(folder, path) for path in paths]
    guesses.keys["source"] = moved[0] if len(moved) == 1 else moved
    gpus = guesses.keys.get("gpu_of_file", {})
    reasons = {old: guesses.reasons.pop(("gpu_of_file", old)) for old in gpus}
    if gpus:
        new = dict(zip(sources, moved, strict=True))
        guesses.keys["gpu_of_file"] = {new[old]: gpu for old, gpu in gpus.items()}
        guesses.reasons |= {("gpu_of_file", new[old]): reason for old, reason in reasons.items()}


def _from(folder: Path, path: Path) -> str:
    if path.is_absolute():
        return path.as_posix()
    relative = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    return relative if path.suffix else f"./{relative}"
