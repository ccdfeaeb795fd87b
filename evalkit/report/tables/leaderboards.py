"""The tables that rank the models: one for each protocol, and one across them for a paper."""

import math
from collections.abc import Callable

import pandas as pd

from evalkit._support.formatting import share
from evalkit.report import captions
from evalkit.report.canvas import PARTIAL
from evalkit.report.tables.table import ReportTable
from evalkit.report.view import RunView
from evalkit.report.words import bias_text, factor, folds_won, sentences
from evalkit.results.scores import SCORES, Score
from evalkit.results.verdicts import CLOSE

_TIE = "≈"
_MOST_PROTOCOLS_IN_A_COLUMN = 4
_NAMES_SHARE = 0.32  # of a paper's column


def leaderboard(view: RunView, protocol: str) -> ReportTable:
    """The verdict and the bias come straight after the score, so that a phone shows them."""
    lines = view.scored(protocol)
    score = view.score
    cells = {
        "#": lines["rank"].astype("str").fillna(""),
        "Model": [view.canvas.marked(model, protocol) for model in lines["model"]],
        heading(score): lines[score.name].map(text_of(score)),
        "Verdict": lines["standing"].replace("", "not ranked"),
    }
    numbers = {"#": lines["rank"], heading(score): lines[score.name]}

    def add(head: str, values: pd.Series, texts: pd.Series) -> None:
        if values.notna().any() and head not in cells:
            cells[head] = texts
            numbers[head] = values

    add("Bias", lines["bias"], lines["bias"].map(bias_text))
    if not score.pooled:
        low = lines[f"{score.name}_low"]
        ends = _intervals(low, lines[f"{score.name}_high"], score)
        add(f"95% interval of {score.label}", low, ends)
    add("Error ratio", lines["error_ratio"], lines["error_ratio"].map(factor))
    add("Folds won", lines["folds_won"], folds_won(lines))
    own = [name for name, other in view.scores.items() if name not in SCORES and not other.pooled]
    for name in ("mape", "log_error", "rmse_s", *own):
        other = view.scores[name]
        add(heading(other), lines[name], lines[name].map(text_of(other)))
    pooled = {"Pooled MAPE (%)": "mape_pooled", "Median (%)": "median_ape_pooled"}
    if score.name == "log_error":
        pooled = {"Pooled log error (%)": "log_error_pooled"} | pooled
    for head, name in pooled.items():
        add(head, lines[name], lines[name].map(view.scores[name].number))
    spread = lines.get(f"{score.name}_seed_std")
    if spread is not None:
        add("Seed sd", spread, spread.map(text_of(score)))
    if (lines["coverage"] < 1).any():
        add("Coverage", lines["coverage"], lines["coverage"].map(share))
    cells["Family"] = lines["family"]
    return ReportTable(
        title=f"Leaderboard: {view.label(protocol)}",
        caption=sentences(
            "Scores are means over folds. Pooled ones and the median error are over all rows.",
            captions.BIAS,
            captions.verdicts(view.ranking),
            captions.partial_scores(view, list(lines["model"]), [protocol]),
            captions.conditions(view, [protocol]),
        ),
        data=lines.drop(columns="reason").dropna(axis=1, how="all"),
        cells=pd.DataFrame(cells),
        numbers={head: values.astype(float) for head, values in numbers.items()},
    )


def heading(score: Score) -> str:
    """A time's cells carry their own units."""
    return score.title.removesuffix(" (s)")


def text_of(score: Score) -> Callable[[float], str]:
    """How a score is written in a cell under its ``heading``."""
    if score.fold_column == "bias":
        return bias_text
    return score.text if score.unit == "s" else score.number


def _intervals(low: pd.Series, high: pd.Series, score: Score) -> pd.Series:
    between = " to " if (low < 0).any() else "–"
    text = text_of(score)
    return (low.map(text).astype("str") + between + high.map(text).astype("str")).where(
        low.notna(), ""
    )


def paper_tables(view: RunView) -> list[ReportTable]:
    """Models by protocols, in as many tables as one column of a paper needs."""
    protocols = view.featured
    tables = math.ceil(len(protocols) / _MOST_PROTOCOLS_IN_A_COLUMN)
    step = math.ceil(len(protocols) / max(tables, 1)) or 1
    starts = range(0, len(protocols), step)
    return [
        _paper_table(view, protocols[start : start + step], score)
        for score in with_mape_and_rmse(view.ranking)
        for start in starts
    ]


def with_mape_and_rmse(score: Score) -> list[Score]:
    """Return a score, followed by MAPE and RMSE, which every ranking also reports."""
    return [score, *(SCORES[name] for name in ("mape", "rmse_s") if name != score.name)]


def _paper_table(view: RunView, protocols: list[str], score: Score) -> ReportTable:
    is_ranking = score.name == view.ranking.name
    lines = view.against_best
    lines = lines[lines["protocol"].isin(protocols) & (lines["status"] == "ok")]
    lines = lines.assign(best=lines["rank"].eq(1).fillna(False).astype(bool))
    lines = lines.assign(tied=(lines["standing"] == CLOSE) & ~lines["best"])
    names = [other.name for other in with_mape_and_rmse(score)]
    data = lines[["protocol", "model", "family", *names, "coverage", "best", "tied"]]
    if not is_ranking:
        values = lines[score.name].where(lines["rank"].notna())
        is_lowest = values == values.groupby(lines["protocol"]).transform("min")
        lines = lines.assign(best=is_lowest, tied=False)
    models = [model for model in view.models if model in set(lines["model"])]
    cells = {"Model": pd.Series([view.label(model) for model in models], models)}
    numbers = {}
    bold = {}
    for protocol in protocols:
        own = lines[lines["protocol"] == protocol].set_index("model")
        texts = own[score.name].map(text_of(score)).astype("str")
        texts = texts.mask(own["tied"], _TIE + texts).mask(own["coverage"] < 1, PARTIAL + texts)
        head = view.label(protocol)
        if head in cells:  # two protocols with one label
            head = f"{head} ({protocol})"
        cells[head] = texts.reindex(models).fillna("–")
        numbers[head] = own[score.name].reindex(models)
        bold[head] = own["best"].reindex(models, fill_value=False)
    unit = " in percent" if score.unit == "%" else ""
    taken = "over all rows" if score.pooled else "as a mean over folds"
    caption = sentences(
        f"{captions.spelt_out(score)}{unit}, {taken}. The best is in bold.",
        f"{_TIE} Too close to the best to call, by a paired test." if lines["tied"].any() else "",
        captions.partial_scores(view, models, protocols),
        "A dash is a model with no score." if len(lines) < len(models) * len(protocols) else "",
        captions.conditions(view, protocols),
    )
    return ReportTable(
        title=f"Models by protocol: {score.label}",
        caption=caption,
        data=data if is_ranking else data[:0],
        collapsed=not is_ranking,
        cells=pd.DataFrame(cells),
        numbers=numbers,
        bold=bold,
        prose={"Model": _NAMES_SHARE},
        one_column=True,
    )
