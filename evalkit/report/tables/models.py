"""The tables about the models themselves: what they need, what they found, and why some failed."""

from typing import Any

import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import seconds
from evalkit.report import captions
from evalkit.report.tables.leaderboards import heading, text_of, with_mape_and_rmse
from evalkit.report.tables.table import ReportTable
from evalkit.report.view import ModelTable, RunView
from evalkit.report.words import sentences, without_numbers

_STATUSES = {"ok": "not ranked", "not-applicable": "not applicable"}


def effort(view: RunView, protocol: str) -> ReportTable:
    """What each model asks of its user, beside what it gives (Madougou et al., 2014)."""
    scored = view.summary[view.summary["status"] == "ok"]
    by_model = scored.groupby("model", sort=False)
    data = pd.DataFrame([_effort_of(view, protocol, lines) for _, lines in by_model])
    # Some models put off fitting until they are asked about a kernel.
    cost = data["fit_s"] + data["predict_s"]
    inputs = [
        listing(map(view.canvas.column_label, names), 6) or "none in particular"
        for names in data["inputs"]
    ]
    scores = with_mape_and_rmse(view.score)
    cells = {
        "Model": [view.canvas.marked(model, protocol) for model in data["model"]],
        "Fidelity": data["fidelity"],
        "Required inputs": inputs,
        "Fitted": data["fitted"],
        "Causes": data["gives_causes"].map({True: "yes", False: "no"}),
        "Time per fold": cost.map(seconds),
        **{heading(score): data[score.name].map(text_of(score)) for score in scores},
    }
    elsewhere = "A model with no score here has one under another protocol."
    return ReportTable(
        title=f"Effort and error: {view.label(protocol)}",
        caption=sentences(
            "What each model needs and fits, whether it splits its time by cause and so names a "
            "bottleneck, and its error and time to fit and predict, as means over folds.",
            elsewhere if data["mape"].isna().any() else "",
            captions.partial_scores(view, list(data["model"]), [protocol]),
            captions.conditions(view, [protocol]),
        ),
        data=data.assign(inputs=data["inputs"].map(", ".join)),
        cells=pd.DataFrame(cells),
        numbers={"Time per fold": cost} | {heading(score): data[score.name] for score in scores},
        prose={"Model": 0.15, "Fidelity": 0.08, "Required inputs": 0.27, "Fitted": 0.21},
    )


def _effort_of(view: RunView, protocol: str, lines: pd.DataFrame) -> dict[str, Any]:
    """One model's row, from its lines under every protocol."""
    model = lines["model"].iloc[0]
    entry = view.entries.get((protocol, model)) or view.entries[lines["protocol"].iloc[0], model]
    roles = view.described(entry["protocol"])["roles"]
    inputs = entry["features"] or entry["needs"]
    names = list(dict.fromkeys(["mape", view.score.name, "rmse_s", "fit_s", "predict_s"]))
    return {
        "protocol": protocol,
        "model": model,
        "family": entry["family"],
        "fidelity": entry["fidelity"],
        "inputs": list(inputs),
        "counters": sum(roles.get(name) == "counter" for name in inputs),
        "fitted": _fitted(entry),
        "gives_causes": any(model == explains for _, explains in view.explaining),
        **lines.loc[lines["protocol"] == protocol, names].max(),
    }


def _fitted(entry: dict[str, Any]) -> str:
    own = entry["fitted"] or ("" if entry["family"] == "analytical" else "its own parameters")
    parts = [] if own in ("", "nothing") else [own]
    if parts and entry["params"]:  # a model describes itself as it is by default
        given = ", ".join(f"{name}={value}" for name, value in entry["params"].items())
        parts = [f"{own} by default, here with {given}"]
    if entry["fit_scale"]:
        parts.append("a scale factor")
    parts += [f"{name}, by search" for name in entry["tune"]]
    return "; ".join(parts) or "nothing"


def nearest(view: RunView, found: ModelTable) -> ReportTable:
    data = found.table.sort_values("distance", kind="stable").drop_duplicates("kernel")
    data = data.sort_values("kernel")[["kernel", "nearest", "distance"]]
    data = data.astype({"kernel": "str", "nearest": "str"})
    cells = {
        "Kernel": data["kernel"].map(view.label),
        "Nearest known kernel": data["nearest"].map(view.label),
        "Distance": data["distance"].map("{:.3g}".format),
    }
    return ReportTable(
        title=f"Nearest kernels of {view.label(found.model)}: {view.label(found.protocol)}",
        caption=sentences(
            "The training kernel that the model finds most like each held-out one: the nearest in "
            "any fold.",
            captions.conditions(view, [found.protocol]),
        ),
        data=data.assign(protocol=found.protocol, model=found.model)[["protocol", "model", *data]],
        cells=pd.DataFrame(cells),
        numbers={"Distance": data["distance"]},
    )


def unscored(view: RunView) -> list[ReportTable]:
    columns = ["protocol", "model", "status", "coverage", "reason"]
    data = view.summary.loc[view.summary["reason"].notna(), columns]
    if data.empty:
        return []
    if view.aggregate_only:  # a model's own words may quote a time that it was trained on
        data["reason"] = data["reason"].map(without_numbers)
    cells = {
        "Protocol": data["protocol"].map(view.label),
        "Model": data["model"].map(view.label),
        "Status": data["status"].replace(_STATUSES),
        "Reason": data["reason"],
    }
    table = ReportTable(
        title="Models without a rank",
        caption=sentences(
            "Models that failed, did not apply, or predicted only some of the rows.",
            captions.knew(view, data["protocol"].unique()),
        ),
        data=data,
        cells=pd.DataFrame(cells),
        prose={"Protocol": 0.2, "Model": 0.2, "Reason": 0.4},
    )
    return [table]
