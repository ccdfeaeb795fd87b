"""Write a run's findings: who wins, how sure that is, and what casts doubt on it."""

from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.formatting import count, share
from evalkit.data.columns import KEY
from evalkit.report import captions
from evalkit.report.slices import searched_models, slice_finding, slices_of
from evalkit.report.text import bias_text, factor_text, join_names, join_sentences, shorten
from evalkit.report.view import RunView
from evalkit.results.leaderboard import AHEAD, BEHIND, BETTER, CLOSE, WORSE, p_value_text

_FAMILIES = ("analytical", "learned", "hybrid")
_NOTABLE_GAP = 1.1  # MAPE's winner is mentioned if its log error is over this many times the best
# "A few rows" is one in a hundred, and from one to five.
_ROWS_PER_OUTLIER = 100
_MOST_OUTLIERS = 5
_FEWEST_ROWS = 20  # with fewer, every single row affects the score, which is not worth saying
_NOTABLE_FALL = 0.2  # the share of a score that a few rows must cause to be mentioned
_STANDINGS = {
    BETTER: BETTER,
    AHEAD: "ahead, but not significantly",
    CLOSE: CLOSE,
    BEHIND: "behind, but not significantly",
    WORSE: WORSE,
}


def findings_of(view: RunView) -> tuple[list[str], list[str]]:
    """Return the headlines, which say who wins and warn of weak leads, and the other findings."""
    headlines = []
    warnings = []
    details = []
    for protocol in view.featured:
        headlines.append(join_sentences(*verdict_of(view, protocol)))
        board = view.against_best[view.against_best["protocol"] == protocol]
        ranked = board[board["rank"].notna()]
        if ranked.empty:
            continue
        best = ranked.iloc[0]
        warnings += [_disagreement(view, ranked), _outliers(view, ranked)]
        details += [
            _families(view, ranked),
            _against_reference(view, protocol, best),
            _unranked(view, board, best),
            _hardest_fold(view, best),
        ]
    for position, (protocol, table) in enumerate(slices_of(view).items()):
        for rank, model in enumerate(searched_models(view, protocol)):
            has_slice = (table["model"] == model).sum() > 1
            if has_slice or rank == 0:
                is_headline = has_slice and position == rank == 0
                (headlines if is_headline else details).append(slice_finding(view, protocol, model))
    headlines += [*warnings, *_run_findings(view)]
    return list(filter(None, headlines)), list(filter(None, details))


def verdict_of(view: RunView, protocol: str) -> list[str]:
    """Return a sentence on who wins under a protocol, and one on how sure that is."""
    board = view.against_best
    ranked = board[(board["protocol"] == protocol) & board["rank"].notna()]
    if ranked.empty:
        return [_nobody_ranked(view, protocol)]
    return [_winner(view, ranked), _runner_up(view, ranked)]


def _run_findings(view: RunView) -> list[str]:
    """Report rows that were left out, models that failed, and protocols with no score."""
    found = [
        finding.without_times() if view.aggregate_only else finding.message
        for finding in captions.selections(view)
    ]
    for protocol in view.protocols:
        if protocol not in view.with_scores:
            found.append(f"No model has a score under {view.label(protocol)}.")
    failed = view.summary.loc[view.summary["status"] == "failed", "model"].unique()
    if len(failed):
        found.append(
            f"{count(len(failed), 'model')} failed: {join_names(map(view.label, failed))}."
        )
    device = captions.opencl_devices(view, view.protocols)
    if device:
        found.append(f"{device} These results say nothing of any other device.")
    return found


def _under(view: RunView, row: pd.Series) -> str:
    return f"Under {view.label(row['protocol'])}"


def _value(view: RunView, row: Any) -> str:
    return view.ranking.text(row[view.ranking.name])


def _with_value(view: RunView, row: Any) -> str:
    return f"{view.label(row['model'])} ({_value(view, row)})"


def _a_score(view: RunView, row: pd.Series) -> str:
    """Return a phrase such as ``a log error of 15.8%``."""
    label = view.ranking.label
    article = "an" if label.startswith((*"aeio", "RMSE", "NMSE")) else "a"
    return f"{article} {label} of {_value(view, row)}"


def _nobody_ranked(view: RunView, protocol: str) -> str:
    row = view.scored(protocol).iloc[0]
    if pd.isna(row[view.ranking.name]):
        return f"{_under(view, row)}, {view.ranking.label} has no value, so no model is ranked."
    return (
        f"{_under(view, row)}, no model predicted every row, so none is ranked. "
        f"{view.label(row['model'])} has {_a_score(view, row)} on "
        f"{share(row['coverage'])} of them."
    )


def _winner(view: RunView, ranked: pd.DataFrame) -> str:
    best = ranked.iloc[0]
    start = f"{_under(view, best)}, {view.label(best['model'])}"
    parts = [_a_score(view, best), f"a bias of {bias_text(best['bias'])}"]
    if view.ranking.fold_column == "log_error":  # MAPE is the score that papers quote
        parts.insert(1, f"a MAPE of {view.scores['mape'].text(best['mape'])}")
    scores = join_names(parts)
    if len(ranked) == 1:
        return f"{start} has {scores}."
    place = "joint first" if (ranked["rank"] == 1).sum() > 1 else "first"
    models = count(len(ranked), "ranked model") + (" shown" if view.options.models else "")
    return f"{start} is {place} of {models}, with {scores}."


def _runner_up(view: RunView, ranked: pd.DataFrame) -> str:
    """Say how sure the lead is. A large gap that is not significant is given with its size."""
    rivals = ranked.iloc[1:]
    if rivals.empty:
        return ""

    def described(row: pd.Series) -> str:
        return f"{view.label(row['model'])} ({_value(view, row)}, {p_value_text(row['p_holm'])})"

    close = rivals[rivals["standing"] == CLOSE]
    if len(close):
        names = join_names((described(row) for _, row in close.iterrows()), 2)
        return f"{names} {'is' if len(close) == 1 else 'are'} {CLOSE}."
    second = rivals.iloc[0]
    start = f"The next, {_with_value(view, second)},"
    if pd.isna(second["p_holm"]):
        return f"{start} cannot be tested against it, so the lead is not proven."
    p_value = p_value_text(second["p_holm"])
    if second["standing"] == WORSE:
        return f"{start} is {WORSE} ({p_value})."
    evidence = f"wins {second['folds_won']} of {count(int(second['n_folds']), 'fold')}"
    if pd.notna(second["error_ratio"]):
        ratio = factor_text(second["error_ratio"]).removesuffix("×")
        evidence = f"has {ratio} times its error in a typical fold and {evidence}"
    if second["standing"] == BETTER:  # by fold, where the ranking is by a mean or over all rows
        return f"{start} {evidence}, so fold by fold it is {BETTER} ({p_value})."
    return f"{start} {evidence}; the gap is not significant ({p_value})."


def _disagreement(view: RunView, ranked: pd.DataFrame) -> str:
    """Say if MAPE and log error pick different winners. Only MAPE rewards predicting low."""
    if view.ranking.fold_column not in ("mape", "log_error"):
        return ""
    ending = "_pooled" if view.ranking.pooled else ""
    mape, log_error = (view.scores[name + ending] for name in ("mape", "log_error"))
    by_mape = ranked.sort_values(mape.name, kind="stable").iloc[0]
    by_log = ranked.sort_values(log_error.name, kind="stable").iloc[0]
    is_slight = by_mape[log_error.name] <= _NOTABLE_GAP * by_log[log_error.name]
    if is_slight or by_log[mape.name] <= by_mape[mape.name]:
        return ""
    first, second = (view.label(row["model"]) for row in (by_mape, by_log))
    biases = f"{bias_text(by_mape['bias'])} and {bias_text(by_log['bias'])}"
    predicts_lower = by_mape["bias"] < min(1, by_log["bias"])
    return join_sentences(
        f"{_under(view, by_mape)}, MAPE and log error disagree: MAPE picks {first}, and log error "
        f"picks {second} ({log_error.text(by_log[log_error.name])} against "
        f"{log_error.text(by_mape[log_error.name])}).",
        f"MAPE rewards predicting low, and their biases are {biases}." if predicts_lower else "",
    )


def _families(view: RunView, ranked: pd.DataFrame) -> str:
    """Name the best analytical, learned and hybrid models."""
    leaders = ranked[ranked["family"].isin(_FAMILIES)].drop_duplicates("family")
    if len(leaders) < 2:
        return ""
    first, *rest = (row for _, row in leaders.iterrows())
    each = [f"the best {first['family']} model is {_with_value(view, first)}"]
    each += [f"the best {row['family']} one {_with_value(view, row)}" for row in rest]
    others = [(row.protocol, row.model) for row in leaders.itertuples() if row.rank > 1]
    return join_sentences(
        f"{_under(view, first)}, {join_names(each)}.",
        outlier_note(view, others),
    )


def _against_reference(view: RunView, protocol: str, best: pd.Series) -> str:
    """List the verdicts against the spec's ``compare_to`` model, if that is not the winner."""
    board = view.leaderboard(protocol)
    reference = board["compared_to"].dropna().iloc[0]
    if reference == best["model"]:
        return ""
    parts = []
    for standing, words in _STANDINGS.items():
        names = [
            f"{view.label(row.model)} ({p_value_text(row.p_holm)})"
            for row in board[board["standing"] == standing].itertuples()
        ]
        if names:
            parts.append(f"{join_names(names, 4)} {'is' if len(names) == 1 else 'are'} {words}")
    if not parts:
        return ""
    return f"{_under(view, best)}, against {view.label(reference)}: {'; '.join(parts)}."


def _unranked(view: RunView, board: pd.DataFrame, best: pd.Series) -> str:
    """Name a model that scores better than the winner, but predicted only some of the rows."""
    values = board[view.ranking.name]
    winning = best[view.ranking.name]
    better = values < winning if view.ranking.best == "lowest" else values > winning
    if not (better & board["rank"].isna()).any():
        return ""
    row = board[better & board["rank"].isna()].iloc[0]
    return (
        f"{_under(view, row)}, {view.label(row['model'])} has a better {view.ranking.label}, "
        f"{_value(view, row)}, but on {share(row['coverage'])} of the rows, so it is not ranked."
    )


def _hardest_fold(view: RunView, best: pd.Series) -> str:
    protocol = best["protocol"]
    column = view.ranking.fold_column
    if column is None or view.is_random(protocol):
        return ""
    metrics = view.metrics[view.metrics["protocol"] == protocol]
    folds = metrics[metrics["model"] == best["model"]].groupby("fold")[column].mean().dropna()
    if len(folds) < 2:
        return ""
    fold = folds.idxmax() if view.ranking.best == "lowest" else folds.idxmin()
    found = (
        f"{_under(view, best)}, the hardest fold for {view.label(best['model'])} is "
        f"{shorten(view.label(fold), 80)}, at {view.ranking.text(folds[fold])}."
    )
    rows = view.predictions(protocol, best["model"])
    fall = _fall_without_outliers(view, rows[rows["fold"] == fold], folds[fold])
    return f"{found} That {fall}." if fall else found


def _outliers(view: RunView, ranked: pd.DataFrame) -> str:
    """Say whether a few rows decide who wins, or cause much of the winner's error."""
    if not _can_rescore(view):
        return ""
    best = ranked.iloc[0]
    name = view.label(best["model"])
    rows = view.predictions(best["protocol"], best["model"])
    for rival in ranked["model"].iloc[1:3]:
        rival_rows = view.predictions(best["protocol"], rival)
        keys = _worst_rows(view, rival_rows)
        scores = (_scores_without(view, some, keys) for some in (rival_rows, rows))
        for n_rows, (rival_score, own_score) in enumerate(zip(*scores, strict=True), 1):
            if rival_score < own_score:
                return (
                    f"{_under(view, best)}, the lead of {name} rests on {count(n_rows, 'row')}. "
                    f"Without {'it' if n_rows == 1 else 'them'}, {view.label(rival)} is ahead: "
                    f"{view.ranking.text(rival_score)} against {view.ranking.text(own_score)}."
                )
    fall = _fall_without_outliers(view, rows, best[view.ranking.name])
    return f"{_under(view, best)}, the {view.ranking.label} of {name} {fall}." if fall else ""


def outlier_note(view: RunView, pairs: list[tuple[str, str]]) -> str:
    """Warn of the first of these (protocol, model) pairs whose score rests on a few rows."""
    for protocol, model in pairs:
        value = view.scored(protocol).set_index("model").loc[model, view.ranking.name]
        fall = _fall_without_outliers(view, view.predictions(protocol, model), value)
        if fall:
            return f"The {view.ranking.text(value)} of {view.label(model)} {fall}."
    return ""


def _fall_without_outliers(view: RunView, rows: pd.DataFrame, value: float) -> str:
    """Return ``falls to 4.2% without its worst row``, if a few rows add much to this score."""
    if not _can_rescore(view):
        return ""
    for n_rows, rest in enumerate(_scores_without(view, rows, _worst_rows(view, rows)), 1):
        if rest < (1 - _NOTABLE_FALL) * value:
            worst = "worst row" if n_rows == 1 else f"{n_rows} worst rows"
            return f"falls to {view.ranking.text(rest)} without its {worst}"
    return ""


def _can_rescore(view: RunView) -> bool:
    """Whether the ranking score is an error that can be recomputed from some of the rows."""
    return view.ranking.fold_column == view.row_score.name and view.ranking.best == "lowest"


def _worst_rows(view: RunView, rows: pd.DataFrame) -> list[tuple[str, ...]]:
    """List the (kernel, config, GPU) of a model's few worst rows, worst first."""
    seeds = rows["seed"].nunique()
    n_rows = len(rows) // seeds
    if n_rows < _FEWEST_ROWS:
        return []
    few = int(np.clip(n_rows // _ROWS_PER_OUTLIER, 1, _MOST_OUTLIERS))
    errors = rows["error"]
    if view.row_score.name == view.target.named("rmse"):
        errors = (rows[view.target.predicted] - rows[view.target.measured]).abs()
    repeats = seeds * rows["fold"].nunique()  # the most times that one row can have been scored
    keys = rows.loc[errors.nlargest(few * repeats).index, list(KEY)].drop_duplicates()
    return list(keys.head(few).itertuples(index=False))


def _scores_without(view: RunView, rows: pd.DataFrame, keys: list[tuple[str, ...]]) -> list[float]:
    """Recompute a model's ranking score without the first of ``keys``, the first two, and so on."""
    score = view.scores[view.row_score.name]
    part = rows.groupby(["seed"] if view.ranking.pooled else ["seed", "fold"]).ngroup().to_numpy()
    of_parts = pd.Series([score.of(own) for _, own in rows.groupby(part)], dtype=float)
    is_kept = np.ones(len(rows), bool)
    scores = []
    for kernel, config, gpu in keys:
        is_row = (rows["kernel"] == kernel) & (rows["config"] == config) & (rows["gpu"] == gpu)
        is_kept &= ~is_row.to_numpy()
        for changed in np.unique(part[is_row]):
            of_parts[changed] = score.of(rows[is_kept & (part == changed)])
        scores.append(float(of_parts.mean()))
    return scores
