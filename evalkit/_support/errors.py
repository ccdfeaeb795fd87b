"""The two exceptions that evalkit raises on purpose, and helpers for their messages."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evalkit._support.libraries import is_library_file

Key = tuple[str | int, ...]

_MAX_CAUSE_LENGTH = 400
_MAX_CHOICES = 20


class InputError(Exception):
    """Something that the user can put right. The message says where, what, and what to do.

    Parameters
    ----------
    message : str
        One sentence or two, for the user.
    key : tuple, optional
        The path to the offending part of the spec, from which the file and line are added.

    Examples
    --------
    >>> str(InputError("timings.csv: no such file."))
    'timings.csv: no such file.'
    """

    def __init__(self, message: str, key: Key | None = None) -> None:
        super().__init__(message)
        self.key = key


class NotApplicable(Exception):
    """Raised by a model that needs what the data or the protocol cannot give.

    The message is the reason, which the results show in place of a score.

    Examples
    --------
    >>> str(NotApplicable("needs at least two GPUs to learn from"))
    'needs at least two GPUs to learn from'
    """


@contextmanager
def under(*prefix: str | int) -> Iterator[None]:
    """Prepend ``prefix`` to the spec key of any ``InputError`` that the block raises with one."""
    try:
        yield
    except InputError as error:
        if error.key is not None:
            error.key = (*prefix, *error.key)
        raise


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas for a message. After ``most`` of them it says "and 3 more"."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(what: str, name: object, known: Iterable[object], hint: str = "") -> str:
    """Word the message for an unknown name, with the closest match, and ``hint`` or the choices."""
    by_lower = {str(choice).lower(): str(choice) for choice in known}
    close = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    guess = f' Did you mean "{by_lower[close[0]]}"?' if close else ""
    if not hint and by_lower:
        hint = f"Choose from: {listing(by_lower.values(), _MAX_CHOICES)}."
    return f'unknown {what} "{name}".{guess} {hint or "There are none here."}'


def describe(error: BaseException) -> str:
    """Describe an exception in one line, with the last line of the user's code in its traceback."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith("<frozen")
        and not frame.filename.endswith((".pyx", ".pxi"))  # compiled parts of libraries
        and not is_library_file(frame.filename)
    ]
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:_MAX_CAUSE_LENGTH]}"
    if not frames or isinstance(error, SyntaxError):  # which names its own place
        return cause
    return f"{cause} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
