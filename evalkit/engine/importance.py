"""Permutation importance: how much a fitted model's score worsens when one column is shuffled."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from evalkit._support.errors import NotApplicable
from evalkit.data.columns import TARGET, Target
from evalkit.models.search import Scorer

TABLE = "permutation_importance"
_SHUFFLES = 3
_NOT_FEATURES = ("config", "reference_gpu")


def permutation_importance(
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    held_out: pd.DataFrame,
    measured: np.ndarray,
    objective: Scorer,
    seed: int,
    target: Target = TARGET,
) -> pd.DataFrame:
    """Return a row for each column that varies among the held-out rows, most important first.

    ``predict`` is that of a ``CheckedModel``. ``increase`` is how much the objective worsens, in
    its own unit, as a mean over the shuffles. Only rows that are predicted both with and without a
    shuffle count.
    """
    rows = held_out.assign(**{target.measured: measured})
    unshuffled = predict(held_out)
    sign = -1 if objective.best == "highest" else 1

    def worsening(shuffled: pd.DataFrame) -> float:
        try:
            changed = predict(shuffled)
        except NotApplicable:
            return np.nan
        if changed.equals(unshuffled):
            return 0.0
        both = unshuffled[target.predicted].notna() & changed[target.predicted].notna()
        if not both.any():
            return np.nan
        after, before = (objective.of(rows.assign(**part)[both]) for part in (changed, unshuffled))
        return sign * (after - before)

    generator = np.random.default_rng(seed)
    orders = [generator.permutation(len(held_out)) for _ in range(_SHUFFLES)]
    records = []
    for name, values in held_out.items():
        if name in _NOT_FEATURES or values.nunique(dropna=False) < 2:
            continue
        shuffles = (held_out.assign(**{name: values.array.take(order)}) for order in orders)
        increases = pd.Series(list(map(worsening, shuffles)), dtype=float)
        records.append((name, increases.mean(), increases.std(), objective.name))
    table = pd.DataFrame(records, columns=["feature", "increase", "increase_std", "score"])
    return table.sort_values("increase", ascending=False, kind="stable", ignore_index=True)
