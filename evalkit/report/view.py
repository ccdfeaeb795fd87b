"""A run as the report sees it: the chosen models, protocols and score, and the rows behind them."""

import os
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from evalkit._support.errors import InputError
from evalkit.data.columns import KEY
from evalkit.report.canvas import Canvas
from evalkit.report.looks import looks_of
from evalkit.report.options import Choices, is_chosen
from evalkit.report.series import SERIES_KEYS, series_of
from evalkit.report.words import shorten
from evalkit.results.folder import Run, load_run
from evalkit.results.scores import Score
from evalkit.results.verdicts import ranked, standings

RunLike = Run | str | os.PathLike[str]

_PROTOCOLS_IN_MEMORY = 4
_LONGEST_SERIES_IN_FULL = 2
_MOST_TABLES = 3
_RANDOM_IN_FORMAT_1 = ("random-rows", "missing-cells")


def as_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else load_run(run)


class ModelTable(NamedTuple):
    """One of the tables that a model wrote under a protocol."""

    protocol: str
    model: str
    table: pd.DataFrame


class RunView:
    """What a report shows of a run.

    ``score`` is what the findings and figures are about: the option ``metric``, or else the spec's
    ``rank_by``. ``ranking`` orders the models, and is the same unless that has no better end, as
    bias has not. ``fold_score`` and ``row_score`` stand in where a value is needed for each fold or
    for any rows: they are the same score, not pooled, where it has such values, else log error.
    """

    def __init__(self, run: Run, choices: Choices) -> None:
        self.run = run
        self.options = choices.options
        self.aggregate_only = choices.aggregate_only
        self.scores = dict(run.scores)
        if choices.own_score is not None:
            self.scores[choices.own_score.name] = choices.own_score
        self.score = self.plain(self.options.metric or run.rank_by.name)
        self.ranking = self.score if self.score.best else self.plain(run.rank_by.name)
        self.fold_score = self.plain(self.score.fold_column or "log_error")
        of_any_rows = self.scores[self.fold_score.name].function is not None
        self.row_score = self.fold_score if of_any_rows else self.plain("log_error")

        self.entries = {
            (entry["protocol"], entry["model"]): entry
            for entry in run.info["models"]
            if is_chosen(entry, self.options)
        }
        self.summary = self._chosen(self._leaderboard())
        self.metrics = self._chosen(run.metrics)
        present = set(self.summary["protocol"])
        self.protocols: dict[str, dict[str, Any]] = {
            protocol["name"]: protocol
            for protocol in run.info["protocols"]
            if protocol["name"] in present
        }
        self.with_scores = [name for name in self.protocols if len(self.scored(name))]
        self.canvas = _canvas(run, choices)
        self.label = self.canvas.label
        self._rows: dict[str, pd.DataFrame] = {}

    def plain(self, name: str) -> Score:
        """A score without its function, as a figure's worker needs it."""
        return replace(self.scores[name], function=None)

    def _leaderboard(self) -> pd.DataFrame:
        """Every model's line, ranked by this report's score, with its ``standing`` in words."""
        summary = self.run.summary
        if self.ranking.name != self.run.rank_by.name:
            reference = self.run.info["spec"].get("compare_to")
            summary = ranked(summary, self.run.metrics, self.ranking, reference)
        return _with_standings(summary, self.ranking)

    def _chosen(self, table: pd.DataFrame) -> pd.DataFrame:
        pairs = zip(table["protocol"], table["model"], strict=True)
        return table[[pair in self.entries for pair in pairs]]

    @cached_property
    def against_best(self) -> pd.DataFrame:
        """``summary`` among the chosen models alone, each tested against the best of them."""
        return _with_standings(ranked(self.summary, self.metrics, self.ranking), self.ranking)

    @cached_property
    def models(self) -> list[str]:
        """The chosen models, in the spec's order."""
        return list(dict.fromkeys(model for _, model in self.entries))

    def lines(self, protocol: str) -> pd.DataFrame:
        """One protocol's leaderboard, best first."""
        return self.summary[self.summary["protocol"] == protocol]

    def scored(self, protocol: str) -> pd.DataFrame:
        """The same, without the models that failed or did not apply."""
        lines = self.lines(protocol)
        return lines[lines["status"] == "ok"]

    def best(self, protocol: str, most: int) -> list[str]:
        """At most so many models, in rank order: each family's best, then the best of the rest."""
        lines = self.scored(protocol)
        follows = lines["family"].duplicated() | (lines["family"] == "baseline")
        follows.iloc[:1] = False
        picked = follows.sort_values(kind="stable").index[:most]
        return lines.loc[picked.sort_values(), "model"].tolist()

    def leaders(
        self, protocols: list[str], most: int, among: Container[str] | None = None
    ) -> list[str]:
        """At most so many models for several protocols, each of which picks its best in turn."""
        picked: dict[str, None] = {}
        for turn in range(1, len(self.models) + 1):
            for protocol in protocols:
                wanted = (m for m in self.best(protocol, turn) if among is None or m in among)
                picked |= dict.fromkeys(wanted)
            if len(picked) >= most:
                break
        chosen = list(picked)[:most]
        return [model for model in self.models if model in chosen]

    def folds(self, protocol: str) -> pd.DataFrame:
        """Each scored model's MAPE and ``fold_score`` in each fold, averaged over seeds."""
        table = self.metrics[self.metrics["protocol"] == protocol]
        table = table[table["model"].isin(self.scored(protocol)["model"])]
        by_fold = table[table["status"] == "ok"].groupby(["model", "fold"], sort=False)
        return by_fold[list(dict.fromkeys(["mape", self.fold_score.name]))].mean().reset_index()

    def split(self, protocol: str) -> str:
        return str(self.protocols[protocol]["split"])

    def is_random(self, protocol: str) -> bool:
        """Whether a protocol's folds were drawn at random, so that none is hard in itself."""
        unstated = self.split(protocol) in _RANDOM_IN_FORMAT_1
        return bool(self.protocols[protocol].get("random", unstated))

    @cached_property
    def paired(self) -> list[str]:
        """The protocols with scores whose folds each train on one GPU and predict another."""
        having = set(self.metrics.loc[self.metrics["source_gpu"].notna(), "protocol"])
        return [name for name in self.with_scores if name in having]

    def pairs(self, protocol: str) -> pd.DataFrame:
        """The ``source_gpu`` and ``target_gpu`` of each ``fold`` of such a protocol."""
        sources = self.metrics.loc[self.metrics["protocol"] == protocol, ["fold", "source_gpu"]]
        targets = self.rows(protocol)[["fold", "gpu"]].drop_duplicates("fold").astype("str")
        return sources.drop_duplicates("fold").merge(targets.rename(columns={"gpu": "target_gpu"}))

    def series(self, key: str) -> list[list[str]]:
        """Groups of protocols that differ only in ``key``, each in the order of its values."""
        folds = self.metrics.groupby("protocol")["fold"].unique().to_dict()
        return series_of([self.protocols[name] for name in self.with_scores], key, folds)

    @cached_property
    def featured(self) -> list[str]:
        """The protocols that get panels of their own. A long series has only its first listed."""
        if self.options.protocols:
            named = dict.fromkeys(self.options.protocols)
            return [name for name in named if name in self.with_scores]
        in_a_curve: set[str] = set()
        for key in SERIES_KEYS:
            for names in self.series(key):
                if len(names) > _LONGEST_SERIES_IN_FULL:
                    in_a_curve.update(sorted(names, key=self.with_scores.index)[1:])
        return [name for name in self.with_scores if name not in in_a_curve]

    def first(self, most: int, among: Iterable[str] | None = None) -> list[str]:
        """The protocols that a detailed figure is drawn for: the first few, or all those named."""
        names = list(self.featured if among is None else among)
        return names if self.options.protocols else names[:most]

    def sharing_data(self, protocol: str) -> list[str]:
        """The featured protocols that use the same measurements as this one."""
        return [name for name in self.featured if self.data_id(name) == self.data_id(protocol)]

    def first_of_each_table(self) -> list[str]:
        """A protocol for each source of measurements, or all that the user named."""
        if self.options.protocols:
            return self.featured
        firsts: dict[str, str] = {}
        for name in self.featured:
            firsts.setdefault(str(self.described(name)["source"]), name)
        return list(firsts.values())[:_MOST_TABLES]

    @cached_property
    def explaining(self) -> set[tuple[str, str]]:
        """The protocols and models that have a time by cause."""
        names = ["protocol", "model"]
        pairs = self._parquet("causes.parquet", columns=names, read_dictionary=names)
        return set(pairs.drop_duplicates().itertuples(index=False, name=None))

    def rows(self, protocol: str) -> pd.DataFrame:
        """The scored models' predictions, with ``ratio`` to the measured time and ``error``.

        The error is in percent: of the measured time, or in a report about log error, of the
        shorter of the two times.
        """
        if protocol not in self._rows:
            if len(self._rows) == _PROTOCOLS_IN_MEMORY:
                del self._rows[next(iter(self._rows))]
            self._rows[protocol] = self._read_rows(protocol)
        return self._rows[protocol]

    def _read_rows(self, protocol: str) -> pd.DataFrame:
        numbers = ["seed", "measured_s", "predicted_s"]
        if self.summary["interval_coverage"].notna().any():
            numbers += ["low_s", "high_s"]
        models = self.scored(protocol)["model"].tolist()
        rows = self.read("predictions.parquet", protocol, ["model", "fold", *KEY], numbers, models)
        rows = rows[rows["predicted_s"].notna()].reset_index(drop=True)
        with np.errstate(over="ignore", divide="ignore"):
            ratio = rows["predicted_s"] / rows["measured_s"]
            factor = np.maximum(ratio, 1 / ratio) if self.is_about_log_error else ratio
        return rows.assign(ratio=ratio, error=100 * (factor - 1).abs())

    @property
    def is_about_log_error(self) -> bool:
        return self.row_score.name == "log_error"

    def rows_of(self, protocol: str, model: str) -> pd.DataFrame:
        rows = self.rows(protocol)
        return rows[rows["model"] == model]

    def leader(self, protocol: str) -> str:
        """The first model on a protocol's leaderboard."""
        return str(self.scored(protocol)["model"].iloc[0])

    def read(
        self, file: str, protocol: str, texts: list[str], numbers: list[str], models: list[str]
    ) -> pd.DataFrame:
        """Some models' rows of one protocol. Text comes as categories, to keep millions small."""
        wanted = [("protocol", "=", protocol), ("model", "in", models)]
        columns = [*texts, *numbers]
        return self._parquet(file, columns=columns, filters=wanted, read_dictionary=texts)

    def _parquet(self, file: str, **choices: Any) -> pd.DataFrame:
        path = self.run.path / file
        try:
            return pq.read_table(path, **choices).to_pandas()
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: damaged ({error}). Run the spec again.") from None

    def data(self, protocol: str) -> pd.DataFrame:
        """A protocol's measurements."""
        table = self.run.measurements
        if len(self.run.info["data"]) == 1:
            return table
        return table[table["data_id"] == self.data_id(protocol)]

    def described(self, protocol: str) -> dict[str, Any]:
        """What ``run.json`` says of a protocol's measurements."""
        return self.run.info["data"][self.data_id(protocol)]

    def data_id(self, protocol: str) -> int:
        return int(self.protocols[protocol]["data_id"])

    def first_fit(self, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        """One fit's part of a model's table, and its fold: one fit's axes are not another's."""
        first = table.iloc[0]
        rows = table[(table["seed"] == first["seed"]) & (table["fold"] == first["fold"])]
        return rows, shorten(self.label(first["fold"]), 80)

    def model_tables(self, name: str, *columns: str, per_kernel: bool = False) -> list[ModelTable]:
        """Each table of this name and these columns, of models fitted by kernel only if asked.

        Unless protocols are named, a model has one for each table of measurements.
        """
        found: dict[tuple[Any, str], ModelTable] = {}
        for protocol in dict.fromkeys([*self.featured, *self.with_scores]):
            scored = set(self.scored(protocol)["model"])
            for model in (model for model in self.models if model in scored):
                entry = self.entries[protocol, model]
                place = (protocol if self.options.protocols else self.data_id(protocol), model)
                if name not in entry["tables"] or place in found:
                    continue
                if entry["per_kernel"] and not per_kernel:
                    continue
                table = self.run.model_tables(protocol, model)[name]
                if len(table) and set(columns) <= set(table):
                    found[place] = ModelTable(protocol, model, table)
        return list(found.values())


def _with_standings(summary: pd.DataFrame, score: Score) -> pd.DataFrame:
    boards = summary.groupby("protocol", sort=False)
    return summary.assign(standing=pd.concat([standings(lines, score) for _, lines in boards]))


def _canvas(run: Run, choices: Choices) -> Canvas:
    """A sweep's label and colour go to each of its models."""
    options = choices.options
    labels = dict(options.labels)
    colours = dict(options.colors)
    short_labels = {}
    for entry in (entry for entry in run.info["models"] if entry["swept"]):
        model = entry["model"]
        sweep = entry["entry"]
        if sweep in colours:
            colours.setdefault(model, colours[sweep])
        if model in options.labels:
            continue
        label = options.labels.get(sweep, sweep)
        labels[model] = label + model.removeprefix(sweep)
        if len(entry["swept"]) > 1:
            short_labels[model] = f"{label} ({', '.join(map(str, entry['swept'].values()))})"
    lines = run.summary[(run.summary["status"] == "ok") & (run.summary["coverage"] < 1)]
    partial = tuple(zip(lines["protocol"], lines["model"], strict=True))
    return Canvas(options, looks_of(run.info["models"], colours), labels, short_labels, partial)
