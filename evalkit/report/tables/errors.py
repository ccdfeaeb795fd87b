"""The tables that say where the errors are: by a column, by step, and the worst rows."""

import pandas as pd

from evalkit._support.formatting import percent, seconds
from evalkit.data.columns import KEY
from evalkit.report import captions, groups
from evalkit.report.step_errors import step_errors
from evalkit.report.tables.leaderboards import heading, text_of
from evalkit.report.tables.table import ReportTable
from evalkit.report.view import RunView
from evalkit.report.words import bias_text, sentences, shorten_apart

_WORST = 10
_MOST_MODELS_ABREAST = 6
_MOST_GROUPS = 60  # the CSV file has them all
_KEY_HEADS = {"kernel": "Kernel", "config": "Configuration", "gpu": "GPU"}


def by_column(view: RunView, protocol: str, column: str) -> ReportTable:
    """A row for each value or range of a column, and a column for each of the best models."""
    data = groups.scores_by(view, protocol, column)
    score = view.fold_score if column == "fold" else view.row_score
    models = view.best(protocol, _MOST_MODELS_ABREAST)
    values = data.pivot(index="group", columns="model", values=score.name)
    values = values.reindex(index=data["group"].unique()[:_MOST_GROUPS], columns=models)
    values.columns = _heads(view, protocol, models)
    best = values.max(axis=1) if score.best == "highest" else values.min(axis=1)
    cells = values.map(text_of(score))
    cells.insert(0, groups.column_title(view, column), values.index.map(view.label), True)
    noun = view.canvas.column_label(column)
    is_cut = data["group"].nunique() > _MOST_GROUPS
    return ReportTable(
        title=f"{heading(score)} by {noun}: {view.label(protocol)}",
        caption=sentences(
            f"{captions.spelt_out(score)} of the rows in each group.",
            "The best is in bold." if score.best else "",
            f"Only the first {_MOST_GROUPS} groups are shown." if is_cut else "",
            captions.stand_in(view, score),
            _context(view, protocol, models),
        ),
        data=data,
        cells=cells,
        numbers=dict(values.items()),
        bold={head: values[head] == best for head in values if score.best},
    )


def steps(view: RunView, protocol: str) -> ReportTable:
    data = step_errors(view, protocol)
    models = view.best(protocol, _MOST_MODELS_ABREAST)
    values = data.pivot_table("ratio", ["gpu", "step"], "model").reindex(columns=models)
    values.columns = _heads(view, protocol, models)
    names = values.index.to_frame(index=False)
    values = values.reset_index(drop=True)
    cells = {"GPU": names["gpu"].map(view.label), "Step": names["step"]}
    return ReportTable(
        title=f"Each step: {view.label(protocol)}",
        caption=sentences(
            "Predicted over measured time of each whole step.", _context(view, protocol, models)
        ),
        data=data,
        cells=pd.DataFrame(cells | dict(values.map(bias_text).items())),
        numbers=dict(values.items()),
    )


def _heads(view: RunView, protocol: str, models: list[str]) -> pd.Index:
    return pd.Index(shorten_apart((view.canvas.marked(model, protocol) for model in models), 22))


def _context(view: RunView, protocol: str, models: list[str]) -> str:
    return sentences(
        captions.left_out(view, [protocol], models),
        captions.partial_scores(view, models, [protocol]),
        captions.conditions(view, [protocol]),
    )


def worst(view: RunView, protocol: str) -> ReportTable:
    """The leading model's worst rows, or in an aggregate report its worst kernels and GPUs."""
    model = view.leader(protocol)
    rows = view.rows_of(protocol, model)
    if view.aggregate_only:
        score = view.row_score if view.is_about_log_error else view.plain("mape")
        data = groups.score_groups(view, rows, ["kernel", "gpu"]).nlargest(_WORST, score.name)
        shown = {"Predictions": ("n", "{:,}".format), heading(score): (score.name, percent)}
        shown.setdefault("MAPE (%)", ("mape", percent))
        caption = "The kernel and GPU pairs with the highest error, for the leading model."
    else:
        data = rows.sort_values("error", ascending=False, kind="stable").drop_duplicates(list(KEY))
        data = data.head(_WORST)[[*KEY, "measured_s", "predicted_s", "error"]]
        shown = {
            "Measured": ("measured_s", seconds),
            "Predicted": ("predicted_s", seconds),
            "Error (%)": ("error", percent),
        }
        caption = "The rows with the highest error, for the leading model."
        if view.is_about_log_error:
            caption += " An error is in percent of the shorter of the two times."
    keys = [name for name in _KEY_HEADS if name in data]
    data = data.astype(dict.fromkeys(keys, "str"))
    cells = {_KEY_HEADS[name]: data[name].map(view.label) for name in keys}
    cells |= {head: data[name].map(text) for head, (name, text) in shown.items()}
    return ReportTable(
        title=f"Worst predictions of {view.canvas.marked(model, protocol)}: {view.label(protocol)}",
        caption=sentences(
            caption,
            captions.partial_scores(view, [model], [protocol]),
            captions.conditions(view, [protocol]),
        ),
        data=data.assign(protocol=protocol, model=model)[["protocol", "model", *data]],
        cells=pd.DataFrame(cells),
        numbers={head: data[name] for head, (name, _) in shown.items()},
        prose={_KEY_HEADS["config"]: 0.25} if "config" in keys else {},
    )
