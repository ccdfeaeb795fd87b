"""Progress and notices. The library never prints: it sends them to the current listener."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class Listener:
    """The default listener. It turns warnings into Python warnings, and ignores the rest."""

    def progress(self, task: str, done: float, total: float, detail: str = "") -> None:
        """Report that ``done`` of ``total`` units of ``task`` are finished."""

    def say(self, message: str, level: str = "notice") -> None:
        """Show the user a message, whose ``level`` is ``notice`` or ``warning``."""
        if level == "warning":
            warnings.warn(message, stacklevel=2)


_listeners = [Listener()]


def listener() -> Listener:
    """Return the current listener."""
    return _listeners[-1]


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    """Send the block's events to ``new``."""
    _listeners.append(new)
    try:
        yield
    finally:
        _listeners.remove(new)
