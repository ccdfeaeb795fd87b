"""Printing text, tables and progress. Users' text is never read as markup or control codes."""

import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from evalkit._support.events import Listener, listening

_PLAIN_LINE_EVERY_S = 10
_MAX_CELL_LENGTH = 200
_TRUNCATED_LENGTH = 100  # what is shown of a longer one
_PIPED_WIDTH = 400
_ESTIMATE_AFTER_S = 2
_MAX_SECONDS_SHOWN = 90


def printable(text: str) -> str:
    """Replace each control character by its escape, such as ``\\x1b``."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def _console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "", style: str = "") -> None:
    """Print one line of a command's result to standard output."""
    _console().print(Text(printable(text), style), soft_wrap=True)


def show_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, right: Iterable[str] = ()
) -> None:
    """Print a table to standard output. The columns named in ``right`` are right-aligned."""
    numeric = set(right)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in header:
        table.add_column(
            Text(printable(name)), justify="right" if name in numeric else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*map(_cell, row))
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _cell(value: object) -> Text:
    text = printable(str(value))
    return Text(text if len(text) <= _MAX_CELL_LENGTH else text[:_TRUNCATED_LENGTH] + "...")


class _Terminal(Listener):
    """Notices and progress, on standard error: a bar on a terminal, and plain lines elsewhere."""

    def __init__(self) -> None:
        self._console = _console(stderr=True)
        self._bar: Progress | None = None
        self._started_at: dict[str, float] = {}
        self._last_line_at = 0.0

    def say(self, message: str, level: str = "notice") -> None:
        if level == "warning":
            text = Text(f"Warning: {printable(message)}", "yellow")
        else:
            text = Text(printable(message), "dim")
        self._console.print(text, soft_wrap=True)

    def progress(self, task: str, done: float, total: float, detail: str = "") -> None:
        now = time.monotonic()
        is_new = task not in self._started_at
        spent_s = now - self._started_at.setdefault(task, now)
        left = ""
        if done and spent_s > _ESTIMATE_AFTER_S:
            left = f", about {_duration(spent_s * (total - done) / done)} left"

        if done >= total:
            self.close()
            del self._started_at[task]
            self.say(f"{task}: done in {_duration(spent_s)}.")
        elif self._console.is_terminal:
            bar = self._new_bar(task) if is_new or self._bar is None else self._bar
            shown = printable(detail + left)
            bar.update(bar.task_ids[0], completed=done, total=total, detail=shown)
        elif is_new or now - self._last_line_at > _PLAIN_LINE_EVERY_S:
            self._last_line_at = now
            self.say(f"{task}: {detail or f'{done / total:.0%}'}{left}")

    def _new_bar(self, task: str) -> Progress:
        self.close()
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(24),
            TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
        )
        self._bar.add_task(printable(task), detail="")
        self._bar.start()
        return self._bar

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
            self._bar = None


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < _MAX_SECONDS_SHOWN else f"{seconds / 60:.0f} min"


@contextmanager
def reporting() -> Iterator[Listener]:
    """Show the library's notices and progress while the block runs."""
    terminal = _Terminal()
    try:
        with listening(terminal):
            yield terminal
    finally:
        terminal.close()
