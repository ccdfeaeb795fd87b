"""Read scores of format 1, in which the yardstick was the random forest."""

from typing import Any

import pandas as pd

from evalkit._support.fingerprint import digest

_YARDSTICK = "random-forest"
_COLUMNS = ["model", "task", "seed", "fold", "rows", "predicted", "log_error", "mape", "bias"]


def scores_hash(folds: pd.DataFrame) -> str:
    """Return the hash that format 1 stored. It covers ``scores.csv`` alone."""
    return digest(folds[_COLUMNS].to_dict("list"))


def migrated_index(content: dict[str, Any]) -> dict[str, Any]:
    """Add what ``scores.json`` did not state. What it never recorded keeps its empty default."""
    return content | {"yardstick": _YARDSTICK}
