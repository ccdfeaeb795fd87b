"""Compare several runs, and warn where their data, protocols or models differ."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from evalkit._support.errors import InputError, listing
from evalkit.report import captions
from evalkit.report.options import is_chosen
from evalkit.report.styles import PARTIAL, PlotOptions, model_styles
from evalkit.report.tables.table import (
    Table,
    number_column,
    score_formatter,
    score_heading,
    text_column,
    with_mape_and_rmse,
)
from evalkit.report.text import join_sentences
from evalkit.report.view import RunView
from evalkit.results.folder import Run
from evalkit.results.scores import Score
from evalkit.spec.schema import MODEL_KEYS, PROTOCOL_KEYS, ReportSpec

MOST_RUNS = 8
_COLUMNS = ["protocol", "model", "family", "status", "rank", "n", "coverage"]


class Comparison:
    """Several runs, with their protocols and models matched by name. Each is named by its folder.

    The score is the option ``metric``, or else the runs' common ``rank_by``, or else log error.
    """

    def __init__(self, runs: list[Run], options: ReportSpec) -> None:
        _check(runs, options)
        shared = {run.rank_by.name for run in runs}
        metric = options.metric or (shared.pop() if len(shared) == 1 else "log_error")
        self.options = options.model_copy(update={"metric": metric})
        self.names = _names([run.path.resolve() for run in runs])
        self.views = {
            self.label(name): RunView(run, self.options, aggregate_only=True)
            for name, run in zip(self.names, runs, strict=True)
        }
        entries = [entry for run in runs for entry in run.info["models"]]
        styles = model_styles(entries, options.colors)
        self.plot_options = PlotOptions(self.options, styles, options.labels)
        self.title = " against ".join(self.views)
        self.score = next(iter(self.views.values())).score
        parts = [view.summary.assign(run=name) for name, view in self.views.items()]
        columns = ["run", *_COLUMNS, *self.score.columns, runs[0].target.named("rmse")]
        self.scores = pd.concat(parts, ignore_index=True)[list(dict.fromkeys(columns))]
        self.protocols = list(self.scores["protocol"].unique())
        self.differences = {protocol: self._differences(protocol) for protocol in self.protocols}
        self.warnings = [text for texts in self.differences.values() for text in texts]

    def label(self, name: str) -> str:
        return self.options.labels.get(name, name)

    def views_with(self, protocol: str) -> dict[str, RunView]:
        return {name: view for name, view in self.views.items() if protocol in view.protocols}

    def _differences(self, protocol: str) -> list[str]:
        """List, as sentences, the ways in which the runs differ under a protocol."""
        views = self.views_with(protocol)
        under = self.label(protocol)
        found = []
        absent = [name for name in self.views if name not in views]
        if absent:
            found.append(f"The protocols differ: {under} is not in {listing(absent)}.")
        tables = {name: view.data_info(protocol) for name, view in views.items()}
        if _differing_keys(tables.values(), ["hash"]):
            each = "; ".join(_describe_data(name, table) for name, table in tables.items())
            found.append(
                f"The data differ under {under}, so the scores are not like for like: {each}."
            )
        settings = {name: view.protocols[protocol] for name, view in views.items()}
        for key in _differing_keys(settings.values(), PROTOCOL_KEYS):
            each = " and ".join(f"{given.get(key)} in {name}" for name, given in settings.items())
            found.append(f"The protocols named {under} differ: `{key}` is {each}.")
        fits = [view.metrics[view.metrics["protocol"] == protocol] for view in views.values()]
        for key in ("fold", "seed"):
            if len({frozenset(table[key]) for table in fits}) > 1:
                found.append(f"The runs have different {key}s under {under}.")
        for model in self.scores.loc[self.scores["protocol"] == protocol, "model"].unique():
            entries = filter(None, (view.entries.get((protocol, model)) for view in views.values()))
            keys = listing(_differing_keys(entries, ["kind", *MODEL_KEYS]))
            if keys:
                found.append(
                    f"The models named {self.label(model)} under {under} differ in {keys}."
                )
        return found

    def caption(self, protocol: str) -> str:
        views = self.views_with(protocol)
        knew = {name: captions.models_knew(view, [protocol]) for name, view in views.items()}
        said = list(dict.fromkeys(knew.values()))
        if len(said) > 1:
            said = [f"In {name}: {text}" for name, text in knew.items()]
        board = self.scores[(self.scores["protocol"] == protocol) & (self.scores["status"] == "ok")]
        if (board["coverage"] < 1).any():
            said.append(f"{PARTIAL} Scored on only some rows.")
        return join_sentences(*said, *self.differences[protocol])

    def tables(self) -> list[Table]:
        """Make a table of models by runs for each protocol, for the score, MAPE and RMSE."""
        return [
            self._table(str(protocol), data, score)
            for protocol, data in self.scores.groupby("protocol", sort=False)
            for score in with_mape_and_rmse(self.score)
        ]

    def _table(self, protocol: str, data: pd.DataFrame, score: Score) -> Table:
        to_text = score_formatter(score)
        marks = (data["coverage"] < 1).map({True: PARTIAL, False: ""})
        texts = data[score.name].map(to_text) + marks
        shown = data.assign(text=texts.where(data["status"] == "ok", data["status"]))
        grid = shown.pivot(index="model", columns="run").reindex(data["model"].unique())
        runs = data["run"].unique()
        unit = " (%)" if score.unit == "%" else ""
        columns = {"Model": text_column(map(self.label, grid.index))}
        for run in runs:
            columns[run + unit] = number_column(grid[score.name, run], grid["text", run].fillna(""))
        if len(runs) == 2:
            change = grid[score.name, runs[1]] - grid[score.name, runs[0]]
            change = change.where(grid["coverage"].min(axis=1) == 1)
            signs = change.map(lambda value: "-" if value < 0 else "+")
            texts = (signs + change.abs().map(to_text)).where(change.notna(), "")
            columns["Change (points)" if unit else "Change"] = number_column(change, texts)
        is_main = score.name == self.score.name
        return Table(
            title=f"{score_heading(score)}: {self.label(protocol)}",
            caption=f"{captions.score_name(score)} in each run. {self.caption(protocol)}",
            data=data if is_main else data[:0],
            columns=columns,
            collapsed=not is_main,
        )

    def findings(self) -> list[str]:
        found = []
        ranked = self.scores[self.scores["rank"].notna()]
        for protocol, board in ranked.groupby("protocol", sort=False):
            leaders = "; ".join(
                f"{self.label(row['model'])} leads {row['run']} "
                f"({self.score.label} {self.score.text(row[self.score.name])})"
                for _, row in board.drop_duplicates("run").iterrows()
            )
            caution = (
                "See the warnings before comparing them." if self.differences[protocol] else ""
            )
            found.append(join_sentences(f"Under {self.label(protocol)}, {leaders}.", caution))
        return found


def _check(runs: list[Run], options: ReportSpec) -> None:
    if not 2 <= len(runs) <= MOST_RUNS:
        raise InputError(
            f"a comparison takes from 2 to {MOST_RUNS} run folders, and {len(runs)} were given."
        )
    targets = list(dict.fromkeys(run.target.label for run in runs))
    if len(targets) > 1:
        raise InputError(f"these runs predict {listing(targets)}. Compare runs of one target.")
    if options.figures or options.by:
        raise InputError(
            "a comparison has one kind of figure, of whole protocols. Drop `--figure` and `--by`."
        )
    for run in runs:
        if not any(is_chosen(model, options) for model in run.info["models"]):
            raise InputError(
                f"{run.path}: has none of the chosen models and protocols. Widen the choice."
            )


def _describe_data(run: str, table: dict[str, Any]) -> str:
    source = listing(table["source"])
    return f"{run} has {table['rows']:,} rows of {source}, hash {table['hash'][:8]}"


def _differing_keys(entries: Iterable[dict[str, Any]], keys: Iterable[str]) -> list[str]:
    """List the keys whose values differ between entries. A missing key equals an empty one."""
    first, *rest = entries
    return [
        key
        for key in keys
        if any((other.get(key) or None) != (first.get(key) or None) for other in rest)
    ]


def _names(paths: list[Path]) -> list[str]:
    """Name each run by the shortest end of its path that tells the runs apart."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    raise InputError("the same run folder is given twice. Give each once.")
