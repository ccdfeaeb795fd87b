"""Build a run's leaderboard, ``summary.csv``: each model's mean scores, rank and verdict.

The terminal, notebooks, the report and MLflow all take their ranks and verdicts from here.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from evalkit.results.scores import Score, fold_columns, rmse_name
from evalkit.results.statistics import ALPHA, PairedTest, bootstrap_intervals, holm, paired_test

COMPARISON_COLUMNS = {
    "compared_to": "str",
    "verdict": "str",
    "p_value": "float",
    "p_holm": "float",
    "folds_won": "Int64",
    "error_ratio": "float",
}

CLOSE = "too close to call"
BETTER = "clearly better"
WORSE = "clearly worse"
AHEAD = "ahead, not significant"
BEHIND = "behind, not significant"
# Models that the test cannot tell apart are `CLOSE` only if their scores are within this factor.
_CLOSE_FACTOR = 1.25
_SMALLEST_P = 0.001  # a smaller p-value is shown as under this

_FIRST_COLUMNS = ("protocol", "model", "status", "rank", "n", "coverage")
_LAST_COLUMNS = ("n_folds", "family", "reason", "knew")


def summary_columns(scores: Mapping[str, Score]) -> list[str]:
    """Return the columns of ``summary.csv``, in order."""
    intervals = [f"{name}_{end}" for name in fold_columns(scores) for end in ("low", "high")]
    spreads = [f"{name}_seed_std" for name in _with_seed_std(scores)]
    rmse = rmse_name(scores)
    main = ("mape", "mape_pooled", rmse, f"{rmse}_pooled", "log_error", "bias")
    first = [*_FIRST_COLUMNS, *main, *COMPARISON_COLUMNS]
    return list(dict.fromkeys([*first, *scores, *intervals, *spreads, *_LAST_COLUMNS]))


def _with_seed_std(scores: Mapping[str, Score]) -> tuple[str, ...]:
    return ("mape", rmse_name(scores), "log_error")


def summary_line(
    folds: pd.DataFrame, rows_by_seed: Sequence[pd.DataFrame], scores: Mapping[str, Score]
) -> dict[str, Any]:
    """Return one model's status, coverage and scores under one protocol.

    ``folds`` has its rows of ``metrics.csv``, and ``rows_by_seed`` its predictions under each seed.
    """
    done = folds[folds["status"] == "ok"]
    if (folds["status"] == "failed").any():
        status = "failed"
    elif done.empty:
        status = "not-applicable"
    else:
        status = "ok"
    line = {
        "status": status,
        "n": round(done["n"].sum() / folds["seed"].nunique()),
        "coverage": done["n"].sum() / folds["n_held_out"].sum(),
        "n_folds": done["fold"].nunique(),
        "reason": _reason(folds, status),
    }
    return line | mean_scores(folds, rows_by_seed, scores) if status == "ok" else line


def mean_scores(
    folds: pd.DataFrame, rows_by_seed: Sequence[pd.DataFrame], scores: Mapping[str, Score]
) -> dict[str, float]:
    """Average each score over the folds, with its interval, or a pooled one over the seeds."""
    names = fold_columns(scores)
    done = folds[folds["status"] == "ok"]
    by_seed = done.groupby("seed")[names].mean()
    means: dict[str, float] = by_seed.mean().to_dict()
    lows, highs = bootstrap_intervals(done.groupby("fold")[names].mean().to_numpy())
    for name, low, high in zip(names, lows, highs, strict=True):
        means[f"{name}_low"] = low
        means[f"{name}_high"] = high
        if name in _with_seed_std(scores):
            means[f"{name}_seed_std"] = by_seed[name].std()
    for name, score in scores.items():
        if score.pooled:
            means[name] = float(pd.Series([score.of(rows) for rows in rows_by_seed]).mean())
    return means


def _reason(folds: pd.DataFrame, status: str) -> str:
    """Say why a model did not predict every row. The text is empty if it did."""
    undone = folds[folds["status"] == ("failed" if status == "failed" else "not-applicable")]
    if not undone.empty:
        reason = str(undone["reason"].iloc[0])
        if len(undone) < len(folds):
            reason += f" (in {len(undone)} of {len(folds)} folds)"
        return reason
    held_out = folds["n_held_out"].sum()
    declined = held_out - folds["n"].sum()
    return f"gave no prediction for {declined:,} of {held_out:,} rows" if declined else ""


def ranked(
    summary: pd.DataFrame, metrics: pd.DataFrame, score: Score, compare_to: str | None = None
) -> pd.DataFrame:
    """Rank, sort and test the models of each protocol by ``score``, and return the new summary.

    Only models that predicted every row are ranked or tested. The reference is ``compare_to`` if
    it is one of them, and otherwise the best.
    """
    boards = []
    for protocol, lines in summary.groupby("protocol", sort=False):
        board = _with_ranks(lines, score)
        folds = metrics[metrics["protocol"] == protocol]
        boards.append(board.assign(**_comparisons(board, folds, score, compare_to)))
    return pd.concat(boards, ignore_index=True)


def _is_complete(lines: pd.DataFrame) -> pd.Series:
    return (lines["status"] == "ok") & (lines["coverage"] == 1)


def _with_ranks(lines: pd.DataFrame, score: Score) -> pd.DataFrame:
    """Add ``rank``, and sort: ranked models, then others with scores, then those with none."""
    lowest_first = score.best == "lowest"
    rank = lines[score.name].where(_is_complete(lines)).rank(method="min", ascending=lowest_first)
    keys = {
        "rank": rank,
        "unscored": lines["status"] != "ok",
        "score": lines[score.name] if lowest_first else -lines[score.name],
        "mape": lines["mape"],
    }
    order = pd.DataFrame(keys).sort_values(list(keys), kind="stable").index
    return lines.assign(rank=rank.astype("Int64")).loc[order]


def _comparisons(
    board: pd.DataFrame, folds: pd.DataFrame, score: Score, compare_to: str | None
) -> pd.DataFrame:
    """Test one protocol's sorted models against the reference, giving ``COMPARISON_COLUMNS``."""
    columns = pd.DataFrame(index=board.index, columns=list(COMPARISON_COLUMNS))
    columns.loc[board["status"] == "ok", "verdict"] = "untestable"
    models = board.loc[_is_complete(board), "model"]
    if models.empty:
        return columns.astype(COMPARISON_COLUMNS)
    reference = compare_to if compare_to in set(models) else models.iloc[0]
    columns.loc[models.index, "compared_to"] = reference
    columns.loc[board["model"] == reference, "verdict"] = np.nan
    rivals = models[models != reference]
    if score.fold_column is not None:
        # Seeds are averaged first: they repeat a fold, and are no new evidence about the data.
        by_fold = folds.groupby(["fold", "model"])[score.fold_column].mean().unstack()
        tests = [
            paired_test(
                by_fold[model].to_numpy(),
                by_fold[reference].to_numpy(),
                higher_is_better=score.best == "highest",
            )
            for model in rivals
        ]
        adjusted = holm(np.array([test.p_value for test in tests], float))
        columns.loc[rivals.index, "p_holm"] = adjusted
        columns.loc[rivals.index, "verdict"] = list(map(_verdict, tests, adjusted))
        for name in ("p_value", "folds_won", "error_ratio"):
            columns.loc[rivals.index, name] = [getattr(test, name) for test in tests]
    return columns.astype(COMPARISON_COLUMNS)


def _verdict(test: PairedTest, adjusted_p: float) -> str:
    """Return ``better``, ``worse``, ``not distinguishable`` or ``untestable``."""
    if np.isnan(adjusted_p):
        return "untestable"
    if adjusted_p >= ALPHA:
        return "not distinguishable"
    return "worse" if test.is_worse else "better"


def standings(lines: pd.DataFrame, score: Score) -> pd.Series:
    """Describe in a few words how each of one protocol's models compares with the reference.

    A test that is not significant does not show a tie: three folds may miss a hundredfold gap. So
    such a model is ``CLOSE`` only if its score is near the reference's, and otherwise it is
    ``AHEAD`` or ``BEHIND``. The reference is ``best`` or ``reference``, and a model that is not
    ranked gets an empty text.
    """
    words = pd.Series("", index=lines.index, dtype="str")
    tested = lines[lines["rank"].notna()]
    references = tested[tested["model"] == tested["compared_to"]]
    if references.empty:
        return words
    reference = references.iloc[0]
    for label, line in tested.iterrows():
        words[label] = _standing(line, reference, score)
    return words


def comparisons_in_words(lines: pd.DataFrame, rank_by: Score) -> pd.Series:
    """Return ``standings`` with the size of each gap and its p-value.

    An example is ``1.3 times the error; not significant (p = 0.21)``.
    """
    words = standings(lines, rank_by)
    for label, line in lines[(words != "") & (lines["model"] != lines["compared_to"])].iterrows():
        text = words[label]
        if text != CLOSE and pd.notna(line["error_ratio"]):
            verdict = "not significant" if text in (AHEAD, BEHIND) else text
            text = f"{_factor(line['error_ratio'])} times the error; {verdict}"
        words[label] = f"{text} ({p_value_text(line['p_holm'])})"
    return words


def p_value_text(p_value: float) -> str:
    """Format a p-value for a sentence. One under ``ALPHA`` is never rounded up to it.

    >>> [p_value_text(p) for p in (0.214, 0.0031, 0.04996, 1e-9, 1.0, float("nan"))]
    ['p = 0.21', 'p = 0.003', 'p = 0.049', 'p < 0.001', 'p = 1.00', 'not tested']
    """
    if pd.isna(p_value):
        return "not tested"
    if p_value < _SMALLEST_P:
        return f"p < {_SMALLEST_P}"
    if p_value < ALPHA:
        return f"p = {min(p_value, ALPHA - _SMALLEST_P):.3f}"
    return f"p = {p_value:.2f}"


def _standing(line: pd.Series, reference: pd.Series, score: Score) -> str:
    if line["model"] == reference["model"]:
        return "best" if line["rank"] == 1 else "reference"
    if line["verdict"] in ("better", "worse"):
        return BETTER if line["verdict"] == "better" else WORSE
    usual_ratio = 1.0 if np.isnan(line["error_ratio"]) else line["error_ratio"]
    if _are_close(line[score.name], reference[score.name]) and _are_close(usual_ratio, 1.0):
        return CLOSE
    return AHEAD if line["rank"] < reference["rank"] else BEHIND


def _are_close(first: float, second: float) -> bool:
    low, high = sorted([abs(first), abs(second)])
    return bool(np.sign(first) == np.sign(second) and high <= _CLOSE_FACTOR * low)


def _factor(ratio: float) -> str:
    return f"{ratio:#.2g}".removesuffix(".") if ratio < 10 or ratio >= 1e6 else f"{ratio:,.0f}"
