"""``evalkit init``, which writes a commented spec for the user to review."""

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
    from evalkit.advice.default_spec import complete_spec
    from evalkit.advice.guesses import Guesses, guess_data_spec
    from evalkit.cli._console import reporting, say
    from evalkit.data.load import load_measurements
    from evalkit.data.readers.user_table import UNFILLED
    from evalkit.spec.dump import STARTER_SPEC, commented_yaml

    stem = data[0].name.partition(".")[0] if data else ""
    out = out or Path(f"{stem or 'experiment'}.yaml")
    if out.exists():
        raise InputError(
            f"{out}: exists already, and is left as it is. Give another name after -o."
        )
    guesses = Guesses()
    spec = STARTER_SPEC | {"name": out.stem}
    if data:
        with reporting():
            guesses = guess_data_spec(data, gpu, for_review=True)
            table = load_measurements(guesses.provisional_spec(), audited=False)
            _make_paths_relative(out.parent, guesses, data)
            spec = complete_spec(out.stem, guesses.keys, table)
    comments = {
        key: f"CHECK {reason}" if key in guesses.risky else reason
        for key, reason in guesses.reasons.items()
    }
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(commented_yaml(spec, comments, guesses.excluded), "utf-8")
    except OSError as error:
        raise InputError(
            f"{out}: cannot be written: {error.strerror}. Give another path after -o."
        ) from None
    for section, name in guesses.risky:
        reason = guesses.reasons[section, name]
        say(f"Warning: `{name}` under `{section}` is a guess. Check {reason}.", "yellow")
    first = f"Replace {UNFILLED} with the unit" if guesses.lacks_unit() else "Read its comments"
    say(f"Wrote {out}. {first}, then: evalkit run {out}")


def _make_paths_relative(folder: Path, guesses: "Guesses", paths: list[Path]) -> None:
    """Rewrite the guessed paths to start at the spec's folder, as paths in a spec do."""
    given = guesses.keys["source"]
    moved = [_relative_path(folder, path) for path in paths]
    new = dict(zip([given] if isinstance(given, str) else given, moved, strict=True))
    guesses.keys["source"] = moved[0] if len(moved) == 1 else moved
    for old, gpu in guesses.keys.pop("gpu_of_file", {}).items():
        guesses.risky.remove(("gpu_of_file", old))
        reason = guesses.reasons.pop(("gpu_of_file", old))
        guesses.add("gpu_of_file", new[old], gpu, reason, risky=True)


def _relative_path(folder: Path, path: Path) -> str:
    if path.is_absolute():
        return path.as_posix()
    relative = Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    return relative if path.suffix else f"./{relative}"  # else it would be a dataset's name
