"""What a forecast assumed: a word in the ``assumed`` column, and one finding for each word."""

from typing import Any

import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import count
from evalkit.data.columns import WORKLOAD
from evalkit.data.findings import Finding, Level

_LONGEST_NAME = 60
_NAMES_SHOWN = 3


def note(
    rows: pd.DataFrame,
    chosen: pd.Series,
    kind: str,
    wording: str,
    level: Level = "warning",
    **fields: Any,
) -> list[Finding]:
    """Add ``kind`` to the chosen rows' ``assumed``, and give a finding if there are any.

    ``{workloads}`` in the wording stands for those rows.
    """
    if not chosen.any():
        return []
    rows.loc[chosen, "assumed"] = (rows.loc[chosen, "assumed"] + f" {kind}").str.strip()
    workloads = rows.loc[chosen, list(WORKLOAD)].drop_duplicates()
    kernels = listing(map(_short, workloads["kernel"].unique()), _NAMES_SHOWN)
    which = f"{count(len(workloads), 'workload')} ({kernels})"
    return [Finding.of(kind, wording, level, workloads=which, **fields)]


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..."
