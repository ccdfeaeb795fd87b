"""The findings, each a sentence or two. Every number and every claim comes from the scores."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from evalkit._support.formatting import count, figures, share
from evalkit.report import captions, outliers
from evalkit.report.view import RunView
from evalkit.report.words import bias_text, sentences, series, shorten
from evalkit.results.verdicts import CLOSE

_FAMILIES = ("analytical", "learned", "hybrid")
_NOTABLE_GAP = 1.1  # a ratio of log errors, up to which two winners are no disagreement
_STANDINGS = {
    "better": "clearly better",
    "ahead, unproven": "ahead but unproven",
    CLOSE: "close",
    "behind, unproven": "behind but unproven",
    "worse": "clearly worse",
}


@dataclass
class Findings:
    """``headlines`` say who wins, and what puts that in doubt. ``details`` say the rest."""

    headlines: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)


def findings_of(view: RunView) -> Findings:
    found = Findings()
    doubts = []
    for protocol in view.featured:
        found.headlines.append(sentences(*verdict_of(view, protocol)))
        lines = view.against_best[view.against_best["protocol"] == protocol]
        ranked = lines[lines["rank"].notna()]
        if ranked.empty:
            continue
        best = ranked.iloc[0]
        doubts += [_disagreement(view, ranked), _few_rows(view, ranked)]
        found.details += [
            _families(view, ranked),
            _against_reference(view, protocol, best),
            _unranked(view, lines, best),
            _hardest_fold(view, best),
        ]
    found.headlines += [*doubts, *_of_the_run(view)]
    return Findings(list(filter(None, found.headlines)), list(filter(None, found.details)))


def verdict_of(view: RunView, protocol: str) -> list[str]:
    """Who wins under a protocol, and then how safely."""
    lines = view.against_best
    ranked = lines[(lines["protocol"] == protocol) & lines["rank"].notna()]
    if ranked.empty:
        return [_nobody_ranked(view, protocol)]
    return [_winner(view, ranked), _runner_up(view, ranked)]


def _of_the_run(view: RunView) -> list[str]:
    """What holds whatever the protocol."""
    found = [
        finding.without_times() if view.aggregate_only else finding.message
        for finding in captions.selections(view)
    ]
    for protocol in view.protocols:
        if protocol not in view.with_scores:
            found.append(f"No model has a score under {view.label(protocol)}.")
    failed = view.summary.loc[view.summary["status"] == "failed", "model"].unique()
    if len(failed):
        found.append(f"{count(len(failed), 'model')} failed: {series(map(view.label, failed))}.")
    device = captions.device(view, view.protocols)
    if device:
        found.append(f"{device} These results say nothing of any other device.")
    return found


def _under(view: RunView, line: pd.Series) -> str:
    return f"Under {view.label(line['protocol'])}"


def _value(view: RunView, line: Any) -> str:
    return view.ranking.text(line[view.ranking.name])


def _with_value(view: RunView, line: Any) -> str:
    return f"{view.label(line['model'])} ({_value(view, line)})"


def _a_score(view: RunView, line: pd.Series) -> str:
    """Such as ``a MAPE of 15.8%``."""
    label = view.ranking.label
    article = "an" if label.startswith((*"aeio", "RMSE", "NMSE")) else "a"
    return f"{article} {label} of {_value(view, line)}"


def _nobody_ranked(view: RunView, protocol: str) -> str:
    line = view.scored(protocol).iloc[0]
    if pd.isna(line[view.ranking.name]):
        return f"{_under(view, line)}, {view.ranking.label} has no value, so no model is ranked."
    return (
        f"{_under(view, line)}, no model predicted every row, so none is ranked. "
        f"{view.label(line['model'])} has {_a_score(view, line)} on "
        f"{share(line['coverage'])} of them."
    )


def _winner(view: RunView, ranked: pd.DataFrame) -> str:
    best = ranked.iloc[0]
    start = f"{_under(view, best)}, {view.label(best['model'])}"
    parts = [_a_score(view, best), f"a bias of {bias_text(best['bias'])}"]
    if view.ranking.fold_column == "log_error":  # MAPE is the score that papers quote
        parts.insert(1, f"a MAPE of {view.scores['mape'].text(best['mape'])}")
    scores = series(parts)
    if len(ranked) == 1:
        return f"{start} has {scores}."
    place = "joint first" if (ranked["rank"] == 1).sum() > 1 else "first"
    models = count(len(ranked), "ranked model") + (" shown" if view.options.models else "")
    return f"{start} is {place} of {models}, with {scores}."


def _runner_up(view: RunView, ranked: pd.DataFrame) -> str:
    """How safe the lead is. A gap that the test cannot prove is given its size, as it is no tie."""
    rivals = ranked.iloc[1:]
    if rivals.empty:
        return ""
    close = rivals[rivals["standing"] == CLOSE]
    if len(close):
        names = series((_with_value(view, line) for _, line in close.iterrows()), 2)
        return f"{names} {'is' if len(close) == 1 else 'are'} too close to call."
    second = rivals.iloc[0]
    if second["standing"] == "worse":
        return f"The next, {_with_value(view, second)}, is clearly worse."
    start = f"The next, {_with_value(view, second)},"
    if pd.isna(second["folds_won"]):
        return f"{start} cannot be tested against it."
    evidence = f"wins {second['folds_won']} of {count(int(second['n_folds']), 'fold')}"
    if pd.notna(second["error_ratio"]):
        ratio = figures(second["error_ratio"])
        evidence = f"has {ratio} times its error in a typical fold and {evidence}"
    return f"{start} {evidence}, which is not proof."


def _disagreement(view: RunView, ranked: pd.DataFrame) -> str:
    """MAPE rewards predicting low, and log error does not."""
    if view.ranking.fold_column not in ("mape", "log_error"):
        return ""
    ending = "_pooled" if view.ranking.pooled else ""
    mape, log_error = (view.scores[name + ending] for name in ("mape", "log_error"))
    by_mape = ranked.sort_values(mape.name, kind="stable").iloc[0]
    by_log = ranked.sort_values(log_error.name, kind="stable").iloc[0]
    is_slight = by_mape[log_error.name] <= _NOTABLE_GAP * by_log[log_error.name]
    if is_slight or by_log[mape.name] <= by_mape[mape.name]:
        return ""
    first, second = (view.label(line["model"]) for line in (by_mape, by_log))
    biases = f"{bias_text(by_mape['bias'])} and {bias_text(by_log['bias'])}"
    predicts_lower = by_mape["bias"] < min(1, by_log["bias"])
    return sentences(
        f"{_under(view, by_mape)}, MAPE and log error disagree: MAPE picks {first}, and log error "
        f"picks {second} ({log_error.text(by_log[log_error.name])} against "
        f"{log_error.text(by_mape[log_error.name])}).",
        f"MAPE rewards predicting low, and their biases are {biases}." if predicts_lower else "",
    )


def _few_rows(view: RunView, ranked: pd.DataFrame) -> str:
    """Whether a few rows decide who wins, or make much of the winner's error."""
    if not outliers.can_rescore(view):
        return ""
    best = ranked.iloc[0]
    name = view.label(best["model"])
    rows = view.rows_of(best["protocol"], best["model"])
    for rival in ranked["model"].iloc[1:3]:
        theirs = view.rows_of(best["protocol"], rival)
        for keys in outliers.worst_rows(view, theirs):
            their_score = outliers.score_of(view, outliers.without(theirs, keys))
            own_score = outliers.score_of(view, outliers.without(rows, keys))
            if their_score < own_score:
                return (
                    f"{_under(view, best)}, the lead of {name} rests on {count(len(keys), 'row')}. "
                    f"Without {_them(keys)}, {view.label(rival)} is ahead: "
                    f"{view.ranking.text(their_score)} against {view.ranking.text(own_score)}."
                )
    fall = _fall(view, rows, best[view.ranking.name])
    if not fall:
        return ""
    return f"{_under(view, best)}, the {view.ranking.label} of {name} {fall}."


def _fall(view: RunView, rows: pd.DataFrame, value: float) -> str:
    """Such as ``falls to 4.2% without its worst row``, if a few rows change a score so much."""
    for keys in outliers.worst_rows(view, rows):
        rest = outliers.score_of(view, outliers.without(rows, keys))
        if rest < (1 - outliers.NOTABLE_CHANGE) * value:
            worst = "worst row" if len(keys) == 1 else f"{len(keys)} worst rows"
            return f"falls to {view.ranking.text(rest)} without its {worst}"
    return ""


def _them(keys: pd.DataFrame) -> str:
    return "it" if len(keys) == 1 else "them"


def few_rows_note(view: RunView, pairs: list[tuple[str, str]]) -> str:
    """A sentence for a finding that quotes these protocols' and models' scores, if one is frail."""
    if not outliers.can_rescore(view):
        return ""
    for protocol, model in pairs:
        value = view.scored(protocol).set_index("model").loc[model, view.ranking.name]
        fall = _fall(view, view.rows_of(protocol, model), value)
        if fall:
            return f"The {view.ranking.text(value)} of {view.label(model)} {fall}."
    return ""


def _families(view: RunView, ranked: pd.DataFrame) -> str:
    leaders = ranked[ranked["family"].isin(_FAMILIES)].drop_duplicates("family")
    if len(leaders) < 2:
        return ""
    first, *rest = (line for _, line in leaders.iterrows())
    each = [f"the best {first['family']} model is {_with_value(view, first)}"]
    each += [f"the best {line['family']} one {_with_value(view, line)}" for line in rest]
    others = [(line.protocol, line.model) for line in leaders.itertuples() if line.rank > 1]
    return sentences(
        f"{_under(view, first)}, {series(each)}.",
        few_rows_note(view, others),
    )


def _against_reference(view: RunView, protocol: str, best: pd.Series) -> str:
    """The verdicts, where the spec's ``compare_to`` is not the winner."""
    lines = view.lines(protocol)
    reference = lines["compared_to"].dropna().iloc[0]
    if reference == best["model"]:
        return ""
    parts = []
    for standing, words in _STANDINGS.items():
        names = [view.label(model) for model in lines.loc[lines["standing"] == standing, "model"]]
        if names:
            parts.append(f"{series(names, 4)} {'is' if len(names) == 1 else 'are'} {words}")
    if not parts:
        return ""
    return f"{_under(view, best)}, against {view.label(reference)}: {'; '.join(parts)}."


def _unranked(view: RunView, lines: pd.DataFrame, best: pd.Series) -> str:
    """A model that would win, had it not declined some rows."""
    values = lines[view.ranking.name]
    winning = best[view.ranking.name]
    better = values < winning if view.ranking.best == "lowest" else values > winning
    if not (better & lines["rank"].isna()).any():
        return ""
    line = lines[better & lines["rank"].isna()].iloc[0]
    return (
        f"{_under(view, line)}, {view.label(line['model'])} has a better {view.ranking.label}, "
        f"{_value(view, line)}, but on {share(line['coverage'])} of the rows, so it is not ranked."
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
    if not outliers.can_rescore(view):
        return found
    rows = view.rows_of(protocol, best["model"])
    fall = _fall(view, rows[rows["fold"] == fold], folds[fold])
    return f"{found} That {fall}." if fall else found
