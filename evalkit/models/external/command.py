"""Running the user's own program on one fold."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError
from evalkit._support.processes import describe_exit, supervised

_SHELL_WORDS = {"|", ">", ">>", "<", "&&", "||", ";", "2>", "2>&1"}
_LAST_BYTES = 250  # how much of a failed program's output is searched for its last line


def arguments_of(command: Any, folder: Path) -> list[str]:
    """Turn a command, as a list or one line, into arguments, and check that its program exists."""
    if isinstance(command, str):
        command = _split(command)
    is_list = isinstance(command, list | tuple) and len(command) > 0
    if not is_list or not all(isinstance(argument, str | int | float) for argument in command):
        raise InputError(
            "`command` must be a program and its arguments, "
            'such as [python, tool.py, "{held_out}"].'
        )
    program, *rest = map(str, command)
    if program.startswith("~"):
        program = str(Path(program).expanduser())
    is_bare_name = Path(program).name == program
    found = shutil.which(program if is_bare_name else folder / program)
    if found is None:
        raise InputError(
            f'`command`: no program "{program}" can be run. Write ./NAME for one beside the spec.'
        )
    return [str(Path(found).absolute()), *rest]


def _split(line: str) -> list[str]:
    try:
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split = True
        lexer.commenters = ""
        if sys.platform == "win32":
            lexer.escape = ""  # a backslash separates folders there
        words = list(lexer)
    except ValueError as error:
        raise InputError(
            f"`command` cannot be split into arguments: {error}. Give it as a list."
        ) from None
    for_a_shell = sorted(_SHELL_WORDS.intersection(words))
    if for_a_shell:
        raise InputError(
            f"`command` runs without a shell, so `{for_a_shell[0]}` would do nothing. "
            "Put it in a script."
        )
    return words


def run_command(
    arguments: list[str], folder: Path, scratch: Path, tables: dict[str, pd.DataFrame]
) -> Path:
    """Run the command in ``folder``, and return the path of its predictions.

    Each of ``tables`` that an argument names, as in ``{train}``, is first written to ``scratch``.
    """
    files = {name: scratch / f"{name}.csv" for name in (*tables, "output")}
    named = [name for name in files if any(f"{{{name}}}" in argument for argument in arguments)]
    for name in named:
        arguments = [argument.replace(f"{{{name}}}", str(files[name])) for argument in arguments]
        if name in tables:
            tables[name].to_csv(files[name], index=False)

    output = files["output"]
    messages = scratch / "messages.txt"
    printed = messages if "output" in named else output
    with (
        printed.open("ab") as stdout,
        messages.open("ab") as stderr,
        supervised(
            arguments,
            cwd=folder,
            env=_environment(),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        ) as process,
    ):
        status = process.wait()

    program = Path(arguments[0]).name
    if status:
        raise InputError(f"{program} {describe_exit(status)}: {_last_line(messages)}")
    if not output.is_file() or not output.stat().st_size:
        where = "to {output}" if "output" in named else "to its standard output"
        raise InputError(
            f"{program} wrote nothing {where}. It must write a CSV table of predictions there."
        )
    return output


def _last_line(messages: Path) -> str:
    with messages.open("rb") as file:
        file.seek(max(messages.stat().st_size - _LAST_BYTES, 0))
        end = file.read().decode(errors="replace")
    return end.strip().rpartition("\n")[2] or "it gave no message"


def _environment() -> dict[str, str]:
    """Copy the environment, but keep this Python's libraries out of the command's PYTHONPATH.

    A worker process has them there, and they would break a command that runs another Python.
    """
    environment = dict(os.environ)
    paths = filter(None, environment.pop("PYTHONPATH", "").split(os.pathsep))
    libraries = [
        Path(prefix, part)
        for prefix in (sys.prefix, sys.base_prefix)
        for part in ("lib", "lib64", "DLLs")
    ]
    theirs = [path for path in paths if not any(map(Path(path).is_relative_to, libraries))]
    if theirs:
        environment["PYTHONPATH"] = os.pathsep.join(theirs)
    return environment
