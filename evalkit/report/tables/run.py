"""The tables of a run's report. To add one, write its function and list it in ``tables_of``."""

import math
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import percent, seconds, share
from evalkit.data.columns import KEY
from evalkit.report import captions, groups, slices
from evalkit.report.styles import PARTIAL
from evalkit.report.tables.table import (
    Column,
    Table,
    Tables,
    leaderboard_columns,
    number_column,
    score_columns,
    score_formatter,
    score_heading,
    text_column,
    with_mape_and_rmse,
)
from evalkit.report.text import (
    bias_text,
    factor_text,
    folds_won_text,
    join_sentences,
    miss_text,
    shorten_uniquely,
    without_numbers,
)
from evalkit.report.view import RunView
from evalkit.results.leaderboard import CLOSE, p_value_text
from evalkit.results.scores import Score

_TIE = "≈"
_MOST_PROTOCOLS_IN_A_COLUMN = 4
_NAMES_SHARE = 0.32  # of a paper's column, for the models' names
_MOST_MODEL_COLUMNS = 6
_MOST_ROWS = 60  # in a table that is shown. Its CSV file has them all
_WORST_ROWS = 10
_KEY_HEADINGS = {"kernel": "Kernel", "config": "Configuration", "gpu": "GPU"}
_STATUSES = {"ok": "not ranked", "not-applicable": "not applicable"}


def tables_of(view: RunView) -> Tables:
    """Make every table of a run's report, by the name of its file."""
    neighbours = view.model_tables("nearest", "kernel", "nearest", "distance")
    return {
        "paper": _paper_tables(view),
        "leaderboard": [_leaderboard(view, name) for name in view.with_scores],
        "by": [_by_column(view, *split) for split in groups.chosen_splits(view)],
        "steps": [_steps(view, name) for name in groups.step_protocols(view)],
        "error-slices": [_error_slices(view, *found) for found in slices.slices_of(view).items()],
        "worst": [_worst(view, name) for name in view.first_protocols(2)],
        "effort": [_effort(view, name) for name in view.first_protocols(1)],
        "nearest": [_nearest(view, *found) for found in neighbours[:2]],
        "unscored": _unscored(view),
        "left-out": _left_out(view),
    }


def _model_labels(view: RunView, protocol: str, models: Any) -> list[str]:
    return [view.plot_options.model_label(model, protocol, short=False) for model in models]


def _context(view: RunView, protocols: list[str], models: Any) -> str:
    """End a caption: explain any dagger, and say what the models were told."""
    partial = captions.partial_scores(view, list(models), protocols)
    return join_sentences(partial, captions.table_context(view, protocols))


def _leaderboard(view: RunView, protocol: str) -> Table:
    """Rank one protocol's models. The verdict and the bias come early, so a phone shows them."""
    board = view.scored(protocol)
    score = view.score
    to_text = score_formatter(score)
    ranking = score_columns(board, [score])
    verdicts = board["standing"].replace("", "not ranked")
    is_compared = board["rank"].notna() & (board["model"] != board["compared_to"])
    p_values = " (" + board["p_holm"].map(p_value_text).astype("str") + ")"
    ranking["Verdict"] = text_column(verdicts.mask(is_compared, verdicts + p_values))
    ranking["Bias"] = number_column(board["bias"], bias_text)
    if not score.pooled:
        low, high = (board[f"{score.name}_{end}"] for end in ("low", "high"))
        between = " to " if (low < 0).any() else "–"
        texts = low.map(to_text).astype("str") + between + high.map(to_text).astype("str")
        ranking[f"95% interval of {score.label}"] = number_column(low, texts.where(low.notna(), ""))
    ranking["Error ratio"] = number_column(board["error_ratio"], factor_text)
    ranking["Folds won"] = number_column(board["folds_won"], folds_won_text(board))

    own = [other for other in view.scores.values() if not (other.is_built_in or other.pooled)]
    pooled = ["log_error_pooled"] if score.name == "log_error" else []
    extra = score_columns(board, [*own, *(view.scores[name] for name in [*pooled, "mape_pooled"])])
    extra["Median (%)"] = number_column(board["median_ape_pooled"], percent)
    if f"{score.name}_seed_std" in board:
        extra["Seed sd"] = number_column(board[f"{score.name}_seed_std"], to_text)
    if (board["coverage"] < 1).any():
        extra["Coverage"] = number_column(board["coverage"], share)
    models = text_column(_model_labels(view, protocol, board["model"]))
    return Table(
        title=f"Leaderboard: {view.label(protocol)}",
        caption=join_sentences(
            "Scores are means over folds. Pooled ones and the median error are over all rows.",
            captions.BIAS,
            captions.verdicts(view.ranking),
            _context(view, [protocol], board["model"]),
        ),
        data=board.drop(columns="reason").dropna(axis=1, how="all"),
        columns=leaderboard_columns(board, models, ranking, extra, view.target),
    )


def _paper_tables(view: RunView) -> list[Table]:
    """Tabulate models by protocols, split evenly so that each table fits one column of a paper."""
    protocols = view.featured
    n_tables = math.ceil(len(protocols) / _MOST_PROTOCOLS_IN_A_COLUMN)
    step = math.ceil(len(protocols) / max(n_tables, 1)) or 1
    return [
        _paper_table(view, protocols[start : start + step], score)
        for score in with_mape_and_rmse(view.ranking)
        for start in range(0, len(protocols), step)
    ]


def _paper_table(view: RunView, protocols: list[str], score: Score) -> Table:
    is_ranking = score.name == view.ranking.name
    board = view.against_best
    board = board[board["protocol"].isin(protocols) & (board["status"] == "ok")]
    ranked = board[score.name].where(board["rank"].notna()).groupby(board["protocol"])
    is_best = ranked.rank(method="min", ascending=score.best == "lowest") == 1
    board = board.assign(best=is_best, tied=(board["standing"] == CLOSE) & ~is_best & is_ranking)
    models = [model for model in view.models if model in set(board["model"])]
    columns = {"Model": text_column(map(view.label, models), _NAMES_SHARE)}
    for protocol in protocols:
        own = board[board["protocol"] == protocol].set_index("model")
        texts = own[score.name].map(score_formatter(score)).astype("str")
        texts = texts.mask(own["tied"], _TIE + texts).mask(own["coverage"] < 1, PARTIAL + texts)
        heading = view.label(protocol)
        if heading in columns:  # two protocols have the same label
            heading = f"{heading} ({protocol})"
        column = number_column(own[score.name].reindex(models), texts.reindex(models).fillna("–"))
        columns[heading] = column.with_bold(own["best"].reindex(models, fill_value=False))
    unit = " in percent" if score.unit == "%" else ""
    taken = "over all rows" if score.pooled else "as a mean over folds"
    caption = join_sentences(
        f"{captions.score_name(score)}{unit}, {taken}. The best is in bold.",
        f"{_TIE} Too close to the best to call (p of 0.05 or more in a paired test)."
        if board["tied"].any()
        else "",
        "A dash is a model with no score." if len(board) < len(models) * len(protocols) else "",
        captions.data_and_folds(view, protocols),
        _context(view, protocols, models),
    )
    scores = [other.name for other in with_mape_and_rmse(view.ranking)]
    data = board[["protocol", "model", "family", *scores, "coverage", "best", "tied"]]
    return Table(
        title=f"Models by protocol: {score.label}",
        caption=caption,
        data=data if is_ranking else data[:0],
        columns=columns,
        one_column=True,
        collapsed=not is_ranking,
    )


def _model_columns(
    view: RunView, protocol: str, values: pd.DataFrame, to_text: Any
) -> dict[str, Column]:
    """Make a column of numbers for each of the models that are the columns of ``values``."""
    headings = shorten_uniquely(_model_labels(view, protocol, values.columns), 22)
    columns = (number_column(values[model], to_text) for model in values)
    return dict(zip(headings, columns, strict=True))


def _by_column(view: RunView, protocol: str, column: str) -> Table:
    """Score the top models on each value or range of a column."""
    data = groups.scores_by(view, protocol, column)
    score = view.fold_score if column == "fold" else view.row_score
    models = view.top_models(protocol, _MOST_MODEL_COLUMNS)
    values = data.pivot(index="group", columns="model", values=score.name)
    values = values.reindex(index=data["group"].unique()[:_MOST_ROWS], columns=models)
    columns = _model_columns(view, protocol, values, score_formatter(score))
    if score.best:
        best = values.max(axis=1) if score.best == "highest" else values.min(axis=1)
        columns = {name: own.with_bold(own.values == best) for name, own in columns.items()}
    heading = groups.column_title(view, column)
    if heading in columns:  # a model has the same label
        heading = f"{heading} (column)"
    noun = view.plot_options.column_label(column)
    is_cut = data["group"].nunique() > _MOST_ROWS
    return Table(
        title=f"{score_heading(score)} by {noun}: {view.label(protocol)}",
        caption=join_sentences(
            f"{captions.score_name(score)} of the rows in each group.",
            "The best is in bold." if score.best else "",
            f"Only the first {_MOST_ROWS} groups are shown." if is_cut else "",
            captions.substitute_score(view, score),
            captions.models_not_shown(view, [protocol], models),
            _context(view, [protocol], models),
        ),
        data=data,
        columns={heading: text_column(map(view.label, values.index)), **columns},
    )


def _steps(view: RunView, protocol: str) -> Table:
    """Give the top models' predicted over measured time for each whole step and GPU."""
    data = groups.step_ratios(view, protocol)
    models = view.top_models(protocol, _MOST_MODEL_COLUMNS)
    values = data.pivot_table("ratio", ["gpu", "step"], "model").reindex(columns=models)
    return Table(
        title=f"Each step: {view.label(protocol)}",
        caption=join_sentences(
            "Predicted over measured time of each whole step.",
            captions.models_not_shown(view, [protocol], models),
            _context(view, [protocol], models),
        ),
        data=data,
        columns={
            "GPU": text_column(view.label(gpu) for gpu, _ in values.index),
            "Step": text_column(step for _, step in values.index),
            **_model_columns(view, protocol, values, bias_text),
        },
    )


def _key_columns(view: RunView, data: pd.DataFrame) -> dict[str, Column]:
    """Make the columns for whichever of kernel, configuration and GPU ``data`` has."""
    return {
        heading: text_column(data[key].map(view.label), 0.25 if key == "config" else None)
        for key, heading in _KEY_HEADINGS.items()
        if key in data
    }


def _error_slices(view: RunView, protocol: str, table: pd.DataFrame) -> Table:
    """List each searched model's slices, or say why it has none. The CSV file has only slices."""
    models = slices.searched_models(view, protocol)
    lines = []
    for model in models:
        own = table[table["model"] == model]
        if len(own) < 2:
            lines.append({"model": model, "slice": f"none: {slices.no_slice_text(own)}"})
        else:
            lines += [
                {**line, "effect": slices.effect_text(view, line)} for _, line in own.iterrows()
            ]
    shown = pd.DataFrame(lines, columns=[*slices.COLUMNS, "effect"])
    p_values = shown["p_value"].map(p_value_text).where(shown["p_value"].notna(), "")
    return Table(
        title=f"Error slices: {view.label(protocol)}",
        caption=join_sentences(
            "The simple conditions that explain the most of each model's error.",
            slices.METHOD,
            captions.models_not_shown(view, [protocol], models),
            _context(view, [protocol], models),
        ),
        data=table[table["p_value"].notna()],
        columns={
            "Model": text_column(_model_labels(view, protocol, shown["model"]), 0.14),
            "Slice": text_column(shown["slice"], 0.32),
            "Predictions are": text_column(shown["effect"].astype("str").fillna(""), 0.16),
            "Share of rows": number_column(shown["share_of_rows"], share),
            "Share of error": number_column(shown["share_of_error"], share),
            "Log error (%)": number_column(shown["log_error"], percent),
            "Confirmed at": number_column(shown["p_value"], p_values),
        },
    )


def _worst_both_ways(rows: pd.DataFrame, sizes: pd.Series, is_over: pd.Series) -> pd.DataFrame:
    """Pick the rows with the largest errors, half of them from each side if it has enough."""
    turns = sizes.groupby(is_over).rank(method="first", ascending=False)
    picked = sizes[turns.nsmallest(_WORST_ROWS).index]
    return rows.loc[picked.sort_values(ascending=False, kind="stable").index]


def _worst(view: RunView, protocol: str) -> Table:
    """List the leader's worst rows, or in an aggregate report its worst (kernel, GPU) pairs."""
    model = view.leader(protocol)
    rows = view.predictions(protocol, model)
    target = view.target
    with np.errstate(divide="ignore"):
        logs = np.log(rows["ratio"])
    if view.aggregate_only:
        errors = rows.assign(log=logs, size=logs.abs(), ape=100 * (rows["ratio"] - 1).abs())
        pairs = errors.groupby(["kernel", "gpu"], observed=True)
        data = pairs.agg(n=("log", "size"), mape=("ape", "mean"))
        data["log_error"] = 100 * np.expm1(pairs["size"].mean())
        data["bias"] = np.exp(pairs["log"].mean())
        data = data.reset_index()
        data = _worst_both_ways(data, data["log_error"], data["bias"] > 1)
        numbers = {"Predictions": number_column(data["n"], "{:,}".format)}
        numbers |= score_columns(
            data, [view.scores[name] for name in ("log_error", "bias", "mape")]
        )
        caption = "The kernel and GPU pairs with the highest log error, for the leading model:"
    else:
        rows = rows.loc[logs.abs().sort_values(ascending=False, kind="stable").index]
        rows = rows.drop_duplicates(list(KEY))
        data = _worst_both_ways(rows, logs[rows.index].abs(), rows["ratio"] > 1)
        data = data[[*KEY, target.measured, target.predicted, "error", "ratio"]]
        misses = [miss_text(ratio, target) for ratio in data["ratio"]]
        numbers = {
            "Measured": number_column(data[target.measured], target.text),
            "Predicted": number_column(data[target.predicted], target.text),
            "Prediction is": number_column(data["ratio"], misses),
        }
        caption = "The rows that the leading model misses by the largest factor:"
    caption += " the worst overestimates, and the worst underestimates."
    data = data.astype({key: "str" for key in KEY if key in data})
    (label,) = _model_labels(view, protocol, [model])
    return Table(
        title=f"Worst predictions of {label}: {view.label(protocol)}",
        caption=join_sentences(caption, _context(view, [protocol], [model])),
        data=data.assign(protocol=protocol, model=model)[["protocol", "model", *data]],
        columns=_key_columns(view, data) | numbers,
    )


def _effort(view: RunView, protocol: str) -> Table:
    """Set what each model needs from its user beside its error (Madougou et al., 2014)."""
    by_model = view.summary[view.summary["status"] == "ok"].groupby("model", sort=False)
    data = pd.DataFrame([_effort_row(view, protocol, rows) for _, rows in by_model])
    inputs = [
        listing(map(view.plot_options.column_label, names), 6) or "none in particular"
        for names in data["inputs"]
    ]
    elsewhere = "A model with no score here has one under another protocol."
    return Table(
        title=f"Effort and error: {view.label(protocol)}",
        caption=join_sentences(
            "What each model needs and fits, whether it splits its prediction by cause and so "
            "names a bottleneck, and its error and time to fit and predict, as means over folds.",
            elsewhere if data["mape"].isna().any() else "",
            _context(view, [protocol], data["model"]),
        ),
        data=data.assign(inputs=data["inputs"].map(", ".join)),
        columns={
            "Model": text_column(_model_labels(view, protocol, data["model"]), 0.15),
            "Fidelity": text_column(data["fidelity"], 0.08),
            "Required inputs": text_column(inputs, 0.27),
            "Fitted": text_column(data["fitted"], 0.21),
            "Causes": text_column(data["gives_causes"].map({True: "yes", False: "no"})),
            "Time per fold": number_column(data["fit_s"] + data["predict_s"], seconds),
            **score_columns(data, with_mape_and_rmse(view.score)),
        },
    )


def _effort_row(view: RunView, protocol: str, rows: pd.DataFrame) -> dict[str, Any]:
    """Describe one model, given its ``rows`` of the summary under every protocol."""
    model = rows["model"].iloc[0]
    entry = view.entries.get((protocol, model)) or view.entries[rows["protocol"].iloc[0], model]
    roles = view.data_info(entry["protocol"])["roles"]
    inputs = entry["features"] or entry["needs"]
    scores = list(
        dict.fromkeys(["mape", view.score.name, view.target.named("rmse"), "fit_s", "predict_s"])
    )
    return {
        "protocol": protocol,
        "model": model,
        "family": entry["family"],
        "fidelity": entry["fidelity"],
        "inputs": list(inputs),
        "counters": sum(roles.get(name) == "counter" for name in inputs),
        "fitted": _what_is_fitted(entry),
        "gives_causes": any(model == other for _, other in view.with_causes),
        **rows.loc[rows["protocol"] == protocol, scores].max(),
    }


def _what_is_fitted(entry: dict[str, Any]) -> str:
    own = entry["fitted"] or ("" if entry["family"] == "analytical" else "its own parameters")
    parts = [] if own in ("", "nothing") else [own]
    if parts and entry["params"]:  # a model's description assumes its default parameters
        given = ", ".join(f"{name}={value}" for name, value in entry["params"].items())
        parts = [f"{own} by default, here with {given}"]
    if entry["fit_scale"]:
        parts.append("a scale factor")
    parts += [f"{name}, by search" for name in entry["tune"]]
    return "; ".join(parts) or "nothing"


def _nearest(view: RunView, protocol: str, model: str, found: pd.DataFrame) -> Table:
    """List the training kernel that a model finds most similar to each held-out kernel."""
    data = found.sort_values("distance", kind="stable").drop_duplicates("kernel")
    data = data.sort_values("kernel")[["kernel", "nearest", "distance"]]
    data = data.astype({"kernel": "str", "nearest": "str"})
    return Table(
        title=f"Nearest kernels of {view.label(model)}: {view.label(protocol)}",
        caption=join_sentences(
            "The training kernel that the model finds most like each held-out one: the nearest in "
            "any fold.",
            captions.table_context(view, [protocol]),
        ),
        data=data.assign(protocol=protocol, model=model)[["protocol", "model", *data]],
        columns={
            "Kernel": text_column(data["kernel"].map(view.label)),
            "Nearest known kernel": text_column(data["nearest"].map(view.label)),
            "Distance": number_column(data["distance"], "{:.3g}".format),
        },
    )


def _unscored(view: RunView) -> list[Table]:
    """List the models that have no rank, with the reason. If there are none, return no table."""
    columns = ["protocol", "model", "status", "coverage", "reason"]
    data = view.summary.loc[view.summary["reason"].notna(), columns]
    if data.empty:
        return []
    if view.aggregate_only:  # a model's error message may quote a time that it was trained on
        data["reason"] = data["reason"].map(without_numbers)
    table = Table(
        title="Models without a rank",
        caption=join_sentences(
            "Models that failed, did not apply, or predicted only some of the rows.",
            captions.models_knew(view, data["protocol"].unique()),
        ),
        data=data,
        columns={
            "Protocol": text_column(data["protocol"].map(view.label), 0.2),
            "Model": text_column(data["model"].map(view.label), 0.2),
            "Status": text_column(data["status"].replace(_STATUSES)),
            "Reason": text_column(data["reason"], 0.4),
        },
    )
    return [table]


def _left_out(view: RunView) -> list[Table]:
    """List the measurements that ``drop`` left out. An aggregate report only counts them."""
    data = view.run.left_out
    data = data[data["data_id"].isin(map(view.data_id, view.protocols))]
    data = data.drop(columns="data_id").drop_duplicates()
    if data.empty:
        return []
    if view.aggregate_only:
        data = data.groupby(["kernel", "gpu", "reason"]).size().reset_index(name="n")
        numbers = {"Rows": number_column(data["n"].head(_MOST_ROWS), "{:,}".format)}
    else:
        numbers = {
            "Measured": number_column(data[view.target.column].head(_MOST_ROWS), view.target.text)
        }
    shown = data.head(_MOST_ROWS)
    table = Table(
        title="Measurements that were left out",
        caption=join_sentences(
            "No model was trained or scored on these. A spike is far from its neighbours in size, "
            "and an impossible measurement is faster than its GPU's peaks allow.",
            f"Only the first {_MOST_ROWS} are shown." if len(data) > len(shown) else "",
        ),
        data=data,
        columns={**_key_columns(view, shown), **numbers, "Reason": text_column(shown["reason"])},
    )
    return [table]
