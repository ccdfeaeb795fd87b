"""Migrate a run folder of format 1, which lacks the scores that format 2 added.

They are worked out from its predictions each time that it is opened. The folder is never changed.
"""

from typing import Any

import pandas as pd

from evalkit.data.columns import KEY
from evalkit.results.leaderboard import COMPARISON_COLUMNS, mean_scores, ranked, summary_columns
from evalkit.results.regret import groups_of
from evalkit.results.scores import SCORES, Score

_NEW_ON_FOLDS = ["log_error", "bias", "regret"]
_NEW_SCORES = {name: SCORES[name] for name in (*_NEW_ON_FOLDS, "log_error_pooled", "bias_pooled")}
_FIT = ["protocol", "model", "seed", "fold"]


def upgraded_info(info: dict[str, Any]) -> dict[str, Any]:
    """Add ``drop: []`` to each ``data`` section of the spec, since format 1 kept every row."""

    def keeping_rows(section: dict[str, Any]) -> dict[str, Any]:
        return section | {"data": {"drop": []} | section["data"]} if "data" in section else section

    spec = keeping_rows(info["spec"])
    return info | {"spec": spec | {"protocols": list(map(keeping_rows, spec["protocols"]))}}


def upgraded_metrics(
    metrics: pd.DataFrame,
    predictions: pd.DataFrame,
    measurements: pd.DataFrame,
    data_ids: dict[str, int],
) -> pd.DataFrame:
    """Add the newer scores to ``metrics.csv``. ``data_ids`` gives the table of each protocol."""
    groups = pd.concat(
        table[["data_id", *KEY]].join(groups_of(table))
        for _, table in measurements.groupby("data_id")
    )
    rows = predictions.assign(data_id=predictions["protocol"].map(data_ids).astype(int))
    rows = rows.merge(groups, on=["data_id", *KEY])
    records = [
        [*labels, *(SCORES[name].of(fold) for name in _NEW_ON_FOLDS)]
        for labels, fold in rows.groupby(_FIT, sort=False)
    ]
    added = pd.DataFrame(records, columns=[*_FIT, *_NEW_ON_FOLDS])
    added = added.astype(metrics.dtypes[_FIT].to_dict() | dict.fromkeys(_NEW_ON_FOLDS, float))
    return metrics.merge(added, on=_FIT, how="left")


def upgraded_summary(
    summary: pd.DataFrame, metrics: pd.DataFrame, predictions: pd.DataFrame, rank_by: Score
) -> pd.DataFrame:
    """Add the newer scores to ``summary.csv``, from the upgraded ``metrics``. Its ranks stay."""
    folds = metrics.groupby(["protocol", "model"])
    rows = predictions.groupby(["protocol", "model"])
    lines = []
    for line in summary.to_dict("records"):
        if line["status"] == "ok":
            entry = (line["protocol"], line["model"])
            by_seed = [part for _, part in rows.get_group(entry).groupby("seed")]
            line |= mean_scores(folds.get_group(entry), by_seed, _NEW_SCORES)
        lines.append(line)
    table = pd.DataFrame(lines).astype(summary.dtypes).reindex(columns=summary_columns(SCORES))

    boards = []
    for _, board in table.groupby("protocol", sort=False):
        reference = next(iter(board["compared_to"].dropna()), None)
        tested = ranked(board, metrics, rank_by, reference).set_index("model").loc[board["model"]]
        # Format 1 tested MAPE whatever it ranked by, so its verdicts are kept only under MAPE.
        stale = (
            ["folds_won", "error_ratio"] if rank_by.fold_column == "mape" else COMPARISON_COLUMNS
        )
        boards.append(board.assign(**tested[list(stale)].set_axis(board.index)))
    return pd.concat(boards, ignore_index=True)
