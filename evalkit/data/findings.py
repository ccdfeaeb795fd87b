"""Notices and warnings about data, as structured records with a message."""

import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from evalkit._support.errors import listing

Level = Literal["notice", "warning"]

# Run folders of format 1 stored only a finding's full message. In these kinds it has no time.
_TIMELESS_IN_FORMAT_1 = frozenset(
    {
        "achieved-rates",
        "clock",
        "cold-cache",
        "columns",
        "config",
        "copied-gpu",
        "emptied-pairs",
        "gpu-names",
        "hidden-timing",
        "ignored-columns",
        "leaderboard",
        "line-up",
        "look-alike",
        "missing-values",
        "mixed-tools",
        "no-peak",
        "no-time",
        "precision",
        "repeats",
        "repeats-differ",
        "require",
        "skipped-rows",
        "unit",
        "unknown-gpu",
    }
)


@dataclass(frozen=True)
class Finding:
    """A notice or warning about the data. Create one with ``Finding.of``.

    Code should test ``kind`` and ``fields``, and never parse the message. ``dataclasses.asdict``
    gives the form in ``audit.json``, and ``Finding(**stored)`` reads that of any release.
    """

    kind: str
    message: str
    level: Level = "notice"
    fields: dict[str, Any] = field(default_factory=dict, compare=False)
    # The message without any measured time. It is None in run folders of format 1.
    aggregate_message: str | None = None

    @classmethod
    def of(
        cls,
        kind: str,
        wording: str,
        level: Level = "notice",
        /,
        *,
        measured: str = "",
        advice: str = "",
        **fields: Any,
    ) -> Self:
        """Create a finding, formatting its message from templates and fields.

        Parameters
        ----------
        kind : str
            What was found, such as ``too-fast``.
        wording, measured, advice : str
            The sentences, in this order, as ``str.format`` templates over ``fields``. Only
            ``measured`` may quote a measured time, or a figure that gives one away. A list is
            formatted as a listing, and ``{names:4}`` shows its first four.
        level : {"notice", "warning"}
        **fields
            Text, numbers, paths and lists of them. Users' text goes here, never in a template.

        Examples
        --------
        >>> found = Finding.of(
        ...     "slow", "{gpus} are slow.", measured="One took {time_s} s.", gpus=["T4", "L4"],
        ...     time_s=9,
        ... )
        >>> found.message
        'T4, L4 are slow. One took 9 s.'
        >>> found.without_times()
        'T4, L4 are slow.'
        """
        fields = {name: _as_json(value) for name, value in fields.items()}

        def formatted(*templates: str) -> str:
            return _ListFormatter().vformat(" ".join(filter(None, templates)), (), fields)

        return cls(
            kind, formatted(wording, measured, advice), level, fields, formatted(wording, advice)
        )

    def without_times(self) -> str:
        """Return the message for a report that must not disclose any measured time."""
        if self.aggregate_message is not None:
            return self.aggregate_message
        if self.kind in _TIMELESS_IN_FORMAT_1:
            return self.message
        return f'A finding of the kind "{self.kind}" is withheld, as it may quote a measured time.'


class _ListFormatter(string.Formatter):
    """Formats a list as its items with commas. ``{names:4}`` shows only the first four."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list):
            return listing(value, int(format_spec)) if format_spec else listing(value)
        return super().format_field(value, format_spec)


def _as_json(value: Any) -> Any:
    """Convert a field to a value that JSON can hold."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {str(key): _as_json(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Index | pd.Series):
        return [_as_json(inner) for inner in value]
    if value is None or isinstance(value, str | int | float):
        return value
    return str(value)
