"""Several runs side by side, and the ways in which they are not like for like."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.report import captions
from evalkit.report.canvas import PARTIAL
from evalkit.report.options import Choices, is_chosen
from evalkit.report.tables.leaderboards import heading, text_of, with_mape_and_rmse
from evalkit.report.tables.table import ReportTable
from evalkit.report.view import RunView
from evalkit.report.words import sentences
from evalkit.results.folder import Run
from evalkit.results.scores import Score
from evalkit.spec.schema import MODEL_KEYS, PROTOCOL_KEYS

MOST_RUNS = 8
_WHO = ["protocol", "model", "family", "status", "rank", "n", "coverage"]


class Comparison:
    """Protocols and models are matched by name. A run is called after its folder.

    The score is the option ``metric``, or else the one that ranks every run, or else log error.
    """

    def __init__(self, runs: list[Run], choices: Choices) -> None:
        _check(runs, choices)
        shared = {run.rank_by.name for run in runs}
        metric = choices.options.metric or (shared.pop() if len(shared) == 1 else "log_error")
        self.options = choices.options.model_copy(update={"metric": metric})
        self.names = _names([run.path.resolve() for run in runs])
        self.views = {
            self.label(name): RunView(run, Choices(self.options, aggregate_only=True))
            for name, run in zip(self.names, runs, strict=True)
        }
        self.title = " against ".join(self.views)
        self.score = next(iter(self.views.values())).score
        parts = [view.summary.assign(run=name) for name, view in self.views.items()]
        columns = ["run", *_WHO, *self.score.columns, "rmse_s"]
        self.scores = pd.concat(parts, ignore_index=True)[list(dict.fromkeys(columns))]
        self.protocols = list(self.scores["protocol"].unique())
        self.differences = {protocol: self._differences(protocol) for protocol in self.protocols}
        self.warnings = [text for texts in self.differences.values() for text in texts]

    def label(self, name: str) -> str:
        return self.options.labels.get(name, name)

    def having(self, protocol: str) -> dict[str, RunView]:
        return {name: view for name, view in self.views.items() if protocol in view.protocols}

    def _differences(self, protocol: str) -> list[str]:
        views = self.having(protocol)
        under = self.label(protocol)
        found = []
        absent = [name for name in self.views if name not in views]
        if absent:
            found.append(f"The protocols differ: {under} is not in {listing(absent)}.")
        tables = {name: view.described(protocol) for name, view in views.items()}
        if _differing(tables.values(), ["hash"]):
            each = "; ".join(_table_words(name, table) for name, table in tables.items())
            found.append(
                f"The data differ under {under}, so the scores are not like for like: {each}."
            )
        settings = {name: view.protocols[protocol] for name, view in views.items()}
        for key in _differing(settings.values(), PROTOCOL_KEYS):
            each = " and ".join(f"{given.get(key)} in {name}" for name, given in settings.items())
            found.append(f"The protocols named {under} differ: `{key}` is {each}.")
        fits = [view.metrics[view.metrics["protocol"] == protocol] for view in views.values()]
        for key in ("fold", "seed"):
            if len({frozenset(table[key]) for table in fits}) > 1:
                found.append(f"The runs have different {key}s under {under}.")
        for model in self.scores.loc[self.scores["protocol"] == protocol, "model"].unique():
            entries = filter(None, (view.entries.get((protocol, model)) for view in views.values()))
            keys = listing(_differing(entries, ["kind", *MODEL_KEYS]))
            if keys:
                found.append(
                    f"The models named {self.label(model)} under {under} differ in {keys}."
                )
        return found

    def caption(self, protocol: str) -> str:
        views = self.having(protocol)
        knew = {name: captions.knew(view, [protocol]) for name, view in views.items()}
        said = list(dict.fromkeys(knew.values()))
        if len(said) > 1:
            said = [f"In {name}: {text}" for name, text in knew.items()]
        lines = self.scores[(self.scores["protocol"] == protocol) & (self.scores["status"] == "ok")]
        if (lines["coverage"] < 1).any():
            said.append(f"{PARTIAL} Scored on only some rows.")
        return sentences(*said, *self.differences[protocol])

    def tables(self) -> list[ReportTable]:
        by_protocol = self.scores.groupby("protocol", sort=False)
        return [
            self._table(str(protocol), data, score)
            for protocol, data in by_protocol
            for score in with_mape_and_rmse(self.score)
        ]

    def _table(self, protocol: str, data: pd.DataFrame, score: Score) -> ReportTable:
        is_main = score.name == self.score.name
        text = text_of(score)
        unit = " (%)" if score.unit == "%" else ""
        marks = (data["coverage"] < 1).map({True: PARTIAL, False: ""})
        scored = data[score.name].map(text) + marks
        shown = data.assign(text=scored.where(data["status"] == "ok", data["status"]))

        def by_run(column: str) -> pd.DataFrame:
            grid = shown.pivot(index="model", columns="run", values=column)
            grid = grid.reindex(index=data["model"].unique(), columns=data["run"].unique())
            return grid.add_suffix(unit)

        values = by_run(score.name)
        cells = by_run("text").fillna("")
        numbers = dict(values.items())
        if len(values.columns) == 2:
            is_whole = by_run("coverage").min(axis=1) == 1
            change = (values.iloc[:, 1] - values.iloc[:, 0]).where(is_whole)
            head = "Change (points)" if unit else "Change"
            numbers[head] = change
            signs = change.map(lambda value: "-" if value < 0 else "+")
            cells[head] = (signs + change.abs().map(text)).where(change.notna(), "")
        cells.insert(0, "Model", [self.label(model) for model in cells.index], True)
        return ReportTable(
            title=f"{heading(score)}: {self.label(protocol)}",
            caption=f"{captions.spelt_out(score)} in each run. {self.caption(protocol)}",
            data=data if is_main else data[:0],
            collapsed=not is_main,
            cells=cells,
            numbers=numbers,
        )

    def findings(self) -> list[str]:
        found = []
        ranked = self.scores[self.scores["rank"].notna()]
        for protocol, lines in ranked.groupby("protocol", sort=False):
            leaders = "; ".join(
                f"{self.label(line['model'])} leads {line['run']} "
                f"({self.score.label} {self.score.text(line[self.score.name])})"
                for _, line in lines.drop_duplicates("run").iterrows()
            )
            caution = (
                "See the warnings before comparing them." if self.differences[protocol] else ""
            )
            found.append(sentences(f"Under {self.label(protocol)}, {leaders}.", caution))
        return found


def _check(runs: list[Run], choices: Choices) -> None:
    if not 2 <= len(runs) <= MOST_RUNS:
        raise InputError(
            f"a comparison takes from 2 to {MOST_RUNS} run folders, and {len(runs)} were given."
        )
    if choices.options.figures or choices.options.by:
        raise InputError(
            "a comparison has one kind of figure, of whole protocols. Drop `--figure` and `--by`."
        )
    for run in runs:
        if not any(is_chosen(model, choices.options) for model in run.info["models"]):
            raise InputError(
                f"{run.path}: has none of the chosen models and protocols. Widen the choice."
            )


def _table_words(run: str, table: dict[str, Any]) -> str:
    source = listing(table["source"])
    return f"{run} has {table['rows']:,} rows of {source}, hash {table['hash'][:8]}"


def _differing(entries: Iterable[dict[str, Any]], keys: Iterable[str]) -> list[str]:
    """A key that an earlier release did not write is the same as one that is empty."""
    first, *rest = entries
    return [
        key
        for key in keys
        if any((other.get(key) or None) != (first.get(key) or None) for other in rest)
    ]


def _names(paths: list[Path]) -> list[str]:
    """As much of the end of each path as tells them apart."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError("the same run folder is given twice. Give each once.")
