"""Sentences that several captions share, for a paper's reader who has not seen evalkit.

Each function returns an empty string where it has nothing to say.
"""

from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePath

import pandas as pd

from evalkit._support.errors import listing
from evalkit._support.formatting import count
from evalkit.data.findings import Finding
from evalkit.hardware.source_counts import SOURCE_COUNTS
from evalkit.report.styles import PARTIAL
from evalkit.report.text import (
    capitalised,
    column_label,
    join_names,
    join_sentences,
    keys_by_value,
    shorten,
)
from evalkit.report.view import RunView
from evalkit.results.scores import Score

_SCORE_NAMES = {
    "mape": "mean absolute percentage error (MAPE)",
    "mape_pooled": "pooled mean absolute percentage error (MAPE)",
    "rmse": "root mean square error (RMSE)",
    "log_error": "log error (the typical factor by which a prediction is off: 100% is twofold)",
    "bias": "bias (the geometric mean of predicted over measured {label})",
    "regret": "regret (the {label} lost by running the configuration that is predicted best)",
    "rank_correlation": "rank correlation of a kernel's configurations",
}
_SELECTIONS = {
    "selected-by-time": "Rows were selected by a measured value.",
    "dropped": "Measurements that are spikes or physically impossible are left out.",
}
BIAS = "Bias is the geometric mean of predicted over measured values."


def score_name(score: Score) -> str:
    """Name a score at the start of a caption, and define it if the name is not well known."""
    name = "rmse" if score.name == score.target.named("rmse") else score.name
    text = _SCORE_NAMES.get(name, score.label)
    return capitalised(text.replace("{label}", score.target.label))


def markers_and_bars(score: Score) -> str:
    """Say what a marker and its error bar stand for."""
    if score.pooled:
        return "Each marker is taken over the rows of all folds."
    return "Each marker is the mean over folds, and its bar the 95% bootstrap interval."


def verdicts(score: Score, *, with_evidence: bool = True) -> str:
    """Say how a leaderboard's verdicts were reached, and explain its ``ratio`` and ``won``."""
    label = score.label.removeprefix("pooled ") if score.pooled else score.label
    test = (
        f"Verdicts are from a paired test of {label} over folds against the best or the "
        "reference model, with Holm's correction. A gap is significant if p is under 0.05."
    )
    if not with_evidence:
        return test
    return (
        f"{test} The ratio of errors to that model's is a geometric mean over folds, and won "
        "counts the folds on which a model beats it."
    )


def blank_cells(table: pd.DataFrame, rows: str, columns: str) -> str:
    """Explain the blank cells of a heat map, if it has any."""
    cells = table[rows].nunique() * table[columns].nunique()
    return "A blank cell has no score." if len(table) < cells else ""


def substitute_score(view: RunView, shown: Score) -> str:
    """Explain why a figure or table shows a different score from the report's own."""
    if shown.name in (view.score.name, view.score.fold_column):
        return ""
    return f"This is {shown.label}, as {view.score.label} has no value for such a part of the rows."


def models_not_shown(view: RunView, protocols: Collection[str], shown: Collection[str]) -> str:
    """Name the models that have a score under these protocols but are not among ``shown``."""
    summary = view.run.summary
    scored = summary[summary["protocol"].isin(protocols) & (summary["status"] == "ok")]
    rest = [model for model in scored["model"].unique() if model not in shown]
    if not rest:
        return ""
    return f"Not shown: {join_names((shorten(view.label(model), 40) for model in rest), 4)}."


def _swept_parameters(view: RunView, models: Iterable[str]) -> str:
    """Name the parameters whose values appear in swept models' short labels."""
    entries = {entry["model"]: entry for entry in view.entries.values()}
    sweeps = {
        view.label(entries[model]["entry"]): entries[model]["swept"]
        for model in models
        if model in view.plot_options.short_labels
    }
    return " ".join(
        f"The values given for {name} are of {join_names(map(column_label, swept))}."
        for name, swept in sweeps.items()
    )


def partial_scores(view: RunView, models: Collection[str], protocols: Collection[str]) -> str:
    """Explain the dagger on a model that predicted only some of the rows."""
    if not view.plot_options.is_partial(models, protocols):
        return ""
    where = ", under one or more of the protocols," if len(protocols) > 1 else ""
    return f"{PARTIAL} Scored{where} on only the rows that it predicted, and not ranked."


def selections(view: RunView) -> list[Finding]:
    """Return the audit's findings about rows that were left out or selected by their time."""
    findings = (Finding(**entry) for entry in view.run.audit["findings"])
    return [finding for finding in findings if finding.kind in _SELECTIONS]


def opencl_devices(view: RunView, protocols: Iterable[str]) -> str:
    """Name the OpenCL devices on which these protocols' rows were measured."""
    devices: dict[str, None] = {}
    for protocol in protocols:
        columns = view.data_info(protocol)["roles"]
        counts = [name for name in SOURCE_COUNTS if name in columns]
        if "tool" in columns:
            data = view.measurements(protocol)
            devices |= dict.fromkeys(data.loc[data["tool"] == "opencl", "gpu"].unique())
        elif counts:  # without a `tool`, counts from OpenCL source imply an OpenCL device
            data = view.measurements(protocol)
            devices |= dict.fromkeys(data.loc[data[counts[0]].notna(), "gpu"].unique())
    if not devices:
        return ""
    names = (shorten(view.label(name), 100) for name in devices)
    return f"Measured with OpenCL on {listing(names, 4)}."


def _which_protocol(view: RunView, protocols: Sequence[str]) -> str:
    """Name a figure's protocol, if it shows only one of the report's several."""
    if len(protocols) != 1 or len(view.protocols) == 1:
        return ""
    return f"The protocol is {view.label(protocols[0])}."


def models_knew(view: RunView, protocols: Iterable[str]) -> str:
    """Say what the models were told. What several protocols have in common is said once."""
    entries = {view.label(name): view.protocols[name] for name in protocols}
    whole = keys_by_value({name: entry["knew"] for name, entry in entries.items()})
    if len(whole) == 1:
        return next(iter(whole))
    if not all("knew_parts" in entry for entry in entries.values()):  # a folder of format 1
        return " ".join(f"Under {join_names(names)}: {text}" for text, names in whole.items())
    parts = {name: entry["knew_parts"] for name, entry in entries.items()}
    predicted = _alternatives({name: part["predicted"] for name, part in parts.items()})
    known = [part["known"] for part in parts.values()]
    common = [clause for clause in known[0] if all(clause in clauses for clauses in known)]
    own = {}
    for name, part in parts.items():
        clauses = [clause for clause in part["known"] if clause not in common]
        own[name] = join_names(clauses) if clauses else "no more"
    known_to = [join_names(common)] if common else []
    if len(set(own.values())) > 1:
        known_to.append(_alternatives(own))
    return f"Each model predicted {predicted}. It knew {'; and '.join(known_to)}."


def data_and_folds(view: RunView, protocols: Iterable[str]) -> str:
    """Name the measurements of these protocols, and count the folds that were scored."""
    data = {}
    folds = {}
    for protocol in protocols:
        info = view.data_info(protocol)
        sources = join_names((shorten(PurePath(name).name, 40) for name in info["source"]), 4)
        data[view.label(protocol)] = (
            f"{sources}, with {count(info['rows'], 'measurement')} of "
            f"{count(info['kernels'], 'kernel')} on {count(info['gpus'], 'GPU')}"
        )
        folds[view.label(protocol)] = count(int(view.scored(protocol)["n_folds"].max()), "fold")
    return f"The data are {_alternatives(data)}. The scores cover {_alternatives(folds)}."


def _external_models(view: RunView, protocols: Collection[str], models: Collection[str]) -> str:
    """Warn that imported predictions may not have followed the protocol."""
    board = view.summary[view.summary["protocol"].isin(protocols)]
    is_outside = (board["family"] == "external") & (board["status"] == "ok")
    names = [name for name in board.loc[is_outside, "model"].unique() if name in models]
    if not names:
        return ""
    labels = (shorten(view.label(name), 40) for name in names)
    return (
        f"That may not hold for {join_names(labels, 4)}, "
        "whose predictions were made elsewhere, perhaps after training on what is held out here."
    )


def _alternatives(texts: dict[str, str]) -> str:
    """Join protocols' texts as "a (under p), or b (under q)", or give the one that all share."""
    shared = keys_by_value(texts)
    if len(shared) == 1:
        return next(iter(shared))
    return ", or ".join(f"{text} (under {join_names(names)})" for text, names in shared.items())


def _data_origin(view: RunView, protocols: Collection[str]) -> str:
    """Say how the rows were selected, and where they were measured."""
    kinds = dict.fromkeys(finding.kind for finding in selections(view))
    return join_sentences(*(_SELECTIONS[kind] for kind in kinds), opencl_devices(view, protocols))


def table_context(view: RunView, protocols: Collection[str]) -> str:
    """End a table's caption: what the models were told, and where the rows came from."""
    return join_sentences(
        models_knew(view, protocols),
        _external_models(view, protocols, set(view.summary["model"])),
        _data_origin(view, protocols),
    )


def figure_context(
    view: RunView, protocols: Sequence[str], models: Sequence[str], compares_models: bool
) -> str:
    """End a figure's caption: which models it leaves out or marks, and what they were told."""
    return join_sentences(
        models_not_shown(view, protocols, models) if compares_models else "",
        _swept_parameters(view, models),
        partial_scores(view, models, protocols),
        _which_protocol(view, protocols) if models else "",
        models_knew(view, protocols) if models else "",
        _external_models(view, protocols, models),
        _data_origin(view, protocols),
    )
