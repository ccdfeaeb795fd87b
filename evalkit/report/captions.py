"""The sentences that captions share. They are for a paper's reader, who has not seen evalkit."""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from evalkit._support.errors import listing
from evalkit.data.findings import Finding
from evalkit.hardware.source_counts import SOURCE_COUNTS
from evalkit.report.canvas import PARTIAL
from evalkit.report.view import RunView
from evalkit.report.words import capitalised, column_words, sentences, series, sharing, shorten
from evalkit.results.scores import Score

_SPELT_OUT = {
    "mape": "mean absolute percentage error (MAPE)",
    "mape_pooled": "pooled mean absolute percentage error (MAPE)",
    "rmse_s": "root mean square error (RMSE)",
    "log_error": "log error (the typical factor by which a prediction is off: 100% is twofold)",
    "bias": "bias (the geometric mean of predicted over measured time)",
    "regret": "regret (the time lost by running the configuration that is predicted fastest)",
    "rank_correlation": "rank correlation of a kernel's configurations",
}
_SELECTIONS = {
    "selected-by-time": "Rows were selected by their measured time.",
    "dropped": "Rows whose measured times are spikes or physically impossible are left out.",
}
BIAS = "Bias is the geometric mean of predicted over measured time."
CLIPPED = "An arrowhead marks a value beyond the axis."


def spelt_out(score: Score) -> str:
    """A score's name at the start of a caption, with its meaning where that is not plain."""
    return capitalised(_SPELT_OUT.get(score.name, score.label))


def means_and_intervals(score: Score) -> str:
    """What a marker and its bar stand for."""
    if score.pooled:
        return "Each marker is taken over the rows of all folds."
    return "Each marker is the mean over folds, and its bar the 95% bootstrap interval."


def verdicts(score: Score, *, with_evidence: bool = True) -> str:
    """How a leaderboard's verdicts were reached."""
    label = score.label.removeprefix("pooled ") if score.pooled else score.label
    test = (
        f"Verdicts are from a paired test of {label} over folds against the best or the "
        "reference model, with Holm's correction."
    )
    if not with_evidence:
        return test
    return (
        f"{test} The ratio of errors to that model's is a geometric mean over folds, and won "
        "counts the folds on which a model beats it."
    )


def blank_cells(table: pd.DataFrame, rows: str, columns: str) -> str:
    """What a blank cell of a heat map means, if it has one."""
    cells = table[rows].nunique() * table[columns].nunique()
    return "A blank cell has no score." if len(table) < cells else ""


def stand_in(view: RunView, shown: Score) -> str:
    """Why a part of the report shows another score than the rest, if it does."""
    if shown.name in (view.score.name, view.score.fold_column):
        return ""
    return f"This is {shown.label}, as {view.score.label} has no value for such a part of the rows."


def left_out(view: RunView, protocols: Collection[str], shown: Collection[str]) -> str:
    """The models that have a score under these protocols, and are not shown."""
    summary = view.run.summary
    scored = summary[summary["protocol"].isin(protocols) & (summary["status"] == "ok")]
    rest = [model for model in scored["model"].unique() if model not in shown]
    if not rest:
        return ""
    return f"Not shown: {series((shorten(view.label(model), 40) for model in rest), 4)}."


def swept_values(view: RunView, models: Iterable[str]) -> str:
    """The parameters whose values follow a swept model's short label."""
    entries = {entry["model"]: entry for entry in view.entries.values()}
    sweeps = {
        view.label(entries[model]["entry"]): entries[model]["swept"]
        for model in models
        if model in view.canvas.short_labels
    }
    return " ".join(
        f"The values given for {name} are of {series(map(column_words, swept))}."
        for name, swept in sweeps.items()
    )


def partial_scores(view: RunView, models: Collection[str], protocols: Collection[str]) -> str:
    """What the mark of a partial score means, if there is one."""
    if not view.canvas.is_partial(models, protocols):
        return ""
    where = ", under one or more of the protocols," if len(protocols) > 1 else ""
    return f"{PARTIAL} Scored{where} on only the rows that it predicted, and not ranked."


def selections(view: RunView) -> list[Finding]:
    """The audit's findings of rows that were selected by their time, or dropped."""
    findings = (Finding(**entry) for entry in view.run.audit["findings"])
    return [
        finding
        for finding in findings
        if finding.kind in _SELECTIONS and finding.fields.get("rows") != 0
    ]


def device(view: RunView, protocols: Iterable[str]) -> str:
    """The OpenCL devices behind these protocols' rows, if there are any."""
    devices: dict[str, None] = {}
    for protocol in protocols:
        columns = view.described(protocol)["roles"]
        counts = [name for name in SOURCE_COUNTS if name in columns]
        if "tool" in columns:
            data = view.data(protocol)
            devices |= dict.fromkeys(data.loc[data["tool"] == "opencl", "gpu"].unique())
        elif counts:  # where no tool is named, counts from OpenCL source say as much
            data = view.data(protocol)
            devices |= dict.fromkeys(data.loc[data[counts[0]].notna(), "gpu"].unique())
    if not devices:
        return ""
    names = (shorten(view.label(name), 100) for name in devices)
    return f"Measured with OpenCL on {listing(names, 4)}."


def which_protocol(view: RunView, protocols: Sequence[str]) -> str:
    """The protocol of a figure that shows one of several."""
    if len(protocols) != 1 or len(view.protocols) == 1:
        return ""
    return f"The protocol is {view.label(protocols[0])}."


def knew(view: RunView, protocols: Iterable[str]) -> str:
    """What the models knew. Of several protocols, each part that they share is said once."""
    entries = {view.label(name): view.protocols[name] for name in protocols}
    whole = sharing({name: entry["knew"] for name, entry in entries.items()})
    if len(whole) == 1:
        return next(iter(whole))
    if not all("knew_parts" in entry for entry in entries.values()):  # a folder of format 1
        return " ".join(f"Under {series(names)}: {text}" for text, names in whole.items())
    parts = {name: entry["knew_parts"] for name, entry in entries.items()}
    predicted = _alternatives({name: part["predicted"] for name, part in parts.items()})
    known = [part["known"] for part in parts.values()]
    common = [clause for clause in known[0] if all(clause in clauses for clauses in known)]
    own = {}
    for name, part in parts.items():
        clauses = [clause for clause in part["known"] if clause not in common]
        own[name] = series(clauses) if clauses else "no more"
    known_to = [series(common)] if common else []
    if len(set(own.values())) > 1:
        known_to.append(_alternatives(own))
    return f"Each model predicted {predicted}. It knew {'; and '.join(known_to)}."


def outsiders(view: RunView, protocols: Collection[str], models: Collection[str]) -> str:
    """Those of these models whose predictions were made elsewhere, where no protocol binds them."""
    lines = view.summary[view.summary["protocol"].isin(protocols)]
    is_outside = (lines["family"] == "external") & (lines["status"] == "ok")
    names = [name for name in lines.loc[is_outside, "model"].unique() if name in models]
    if not names:
        return ""
    return (
        f"That may not hold for {series((shorten(view.label(name), 40) for name in names), 4)}, "
        "whose predictions were made elsewhere, perhaps after training on what is held out here."
    )


def _alternatives(texts: dict[str, str]) -> str:
    """The text, if every protocol has the same, and otherwise each with its protocols."""
    shared = sharing(texts)
    if len(shared) == 1:
        return next(iter(shared))
    return ", or ".join(f"{text} (under {series(names)})" for text, names in shared.items())


def provenance(view: RunView, protocols: Collection[str]) -> str:
    """How the rows were selected, and where they were measured."""
    kinds = dict.fromkeys(finding.kind for finding in selections(view))
    return sentences(*(_SELECTIONS[kind] for kind in kinds), device(view, protocols))


def conditions(view: RunView, protocols: Collection[str]) -> str:
    """What the models knew, and where the rows are from."""
    return sentences(
        knew(view, protocols),
        outsiders(view, protocols, set(view.summary["model"])),
        provenance(view, protocols),
    )
