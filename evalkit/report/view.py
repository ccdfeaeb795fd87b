"""The part of a run that a report shows: the chosen models, protocols and score, and their rows."""

import os
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from evalkit._support.errors import InputError
from evalkit.data.columns import KEY
from evalkit.report.options import is_chosen, resolve_options
from evalkit.report.styles import PlotOptions, model_styles
from evalkit.report.text import shorten
from evalkit.results.folder import Run, load_run
from evalkit.results.leaderboard import ranked, standings
from evalkit.results.scores import Score
from evalkit.spec.schema import PROTOCOL_KEYS, ReportSpec

RunLike = Run | str | os.PathLike[str]

_PROTOCOLS_IN_MEMORY = 4
_SERIES_KEYS = ("calibration", "known_share", "train_gpus", "budget")
_LONGEST_SERIES_IN_FULL = 2
_MOST_SOURCES = 3
_RANDOM_IN_FORMAT_1 = ("random-rows", "missing-cells")


def as_run(run: RunLike) -> Run:
    return run if isinstance(run, Run) else load_run(run)


class RunView:
    """A run, filtered and ranked by a report's options. Every figure and table reads from one.

    Attributes
    ----------
    score
        The score that is shown: the option ``metric``, or else the spec's ``rank_by``.
    ranking
        The score that orders the models. It is ``score``, unless that cannot rank, as bias cannot.
    fold_score, row_score
        The score to show for one fold, and for any group of rows. Each is the unpooled form of
        ``score`` if that can be computed there, and otherwise log error.
    entries
        The chosen entries of ``run.info["models"]``, by (protocol, model).
    summary, metrics
        The run's tables of those names, for the chosen models and protocols.
    protocols
        The chosen entries of ``run.info["protocols"]``, by name.
    with_scores
        The protocols under which at least one model has a score.
    """

    def __init__(
        self, run: Run, options: ReportSpec, aggregate_only: bool, own_score: Score | None = None
    ) -> None:
        self.run = run
        self.target = run.target
        self.options = options
        self.aggregate_only = aggregate_only
        self.own_score = own_score
        self.scores = run.scores | ({own_score.name: own_score} if own_score else {})
        self.score = self.score_named(options.metric or run.rank_by.name)
        self.ranking = self.score if self.score.best else self.score_named(run.rank_by.name)
        self.fold_score = self.score_named(self.score.fold_column or "log_error")
        is_computable = self.scores[self.fold_score.name].function is not None
        self.row_score = self.fold_score if is_computable else self.score_named("log_error")

        self.entries = {
            (entry["protocol"], entry["model"]): entry
            for entry in run.info["models"]
            if is_chosen(entry, options)
        }
        self.models = list(dict.fromkeys(model for _, model in self.entries))
        summary = run.summary
        if self.ranking.name != run.rank_by.name:
            summary = ranked(summary, run.metrics, self.ranking, run.info["spec"].get("compare_to"))
        self.summary = self._chosen(self._with_standings(summary))
        self.metrics = self._chosen(run.metrics)
        self.protocols: dict[str, dict[str, Any]] = {
            protocol["name"]: protocol
            for protocol in run.info["protocols"]
            if protocol["name"] in set(self.summary["protocol"])
        }
        self.with_scores = [name for name in self.protocols if len(self.scored(name))]
        self.plot_options = _plot_options(run, options)
        self.label = self.plot_options.label
        self._predictions: dict[str, pd.DataFrame] = {}

    @classmethod
    def open(cls, run: RunLike, aggregate_only: bool = False, **options: Any) -> Self:
        """Open a run or its folder, with keys of a spec's ``report`` section as ``options``."""
        run = as_run(run)
        resolved, own_score = resolve_options([run], options)
        return cls(run, resolved, aggregate_only, own_score)

    def score_named(self, name: str) -> Score:
        """Return a score without its function, which a drawing process may be unable to load."""
        return replace(self.scores[name], function=None)

    def _chosen(self, table: pd.DataFrame) -> pd.DataFrame:
        pairs = zip(table["protocol"], table["model"], strict=True)
        return table[[pair in self.entries for pair in pairs]]

    def _with_standings(self, summary: pd.DataFrame) -> pd.DataFrame:
        """Add the column ``standing``: each model's verdict in words, such as ``best``."""
        boards = summary.groupby("protocol", sort=False)
        words = [standings(board, self.ranking) for _, board in boards]
        return summary.assign(standing=pd.concat(words))

    # Models and their scores

    @cached_property
    def against_best(self) -> pd.DataFrame:
        """``summary`` ranked among the chosen models only, each tested against the best of them."""
        return self._with_standings(ranked(self.summary, self.metrics, self.ranking))

    def leaderboard(self, protocol: str) -> pd.DataFrame:
        """Return one protocol's rows of ``summary``, best model first."""
        return self.summary[self.summary["protocol"] == protocol]

    def scored(self, protocol: str) -> pd.DataFrame:
        """Return a protocol's leaderboard without the models that failed or did not apply."""
        summary = self.summary
        return summary[(summary["protocol"] == protocol) & (summary["status"] == "ok")]

    def leader(self, protocol: str) -> str:
        """Return the first model on a protocol's leaderboard."""
        return str(self.scored(protocol)["model"].iloc[0])

    def top_models(self, protocol: str, most: int) -> list[str]:
        """Pick up to ``most`` models, in rank order. Each family's best is picked first."""
        board = self.scored(protocol)
        can_wait = board["family"].duplicated() | (board["family"] == "baseline")
        can_wait.iloc[:1] = False
        picked = can_wait.sort_values(kind="stable").index[:most]
        return board.loc[picked.sort_values(), "model"].tolist()

    def top_models_across(
        self, protocols: list[str], most: int, among: Container[str] | None = None
    ) -> list[str]:
        """Pick up to ``most`` models, in the spec's order. The protocols take turns to add one."""
        picked: dict[str, None] = {}
        for turn in range(1, len(self.models) + 1):
            for protocol in protocols:
                top = self.top_models(protocol, turn)
                picked |= dict.fromkeys(name for name in top if among is None or name in among)
            if len(picked) >= most:
                break
        return [model for model in self.models if model in list(picked)[:most]]

    def scores_under(self, protocols: list[str]) -> pd.DataFrame:
        """Return ``score`` and its interval for each scored model under each of these protocols."""
        columns = ["protocol", "model", "coverage", *self.score.columns]
        return pd.concat([self.summary[:0], *map(self.scored, protocols)])[columns]

    def fold_scores(self, protocol: str) -> pd.DataFrame:
        """Return each scored model's MAPE and ``fold_score`` in each fold, averaged over seeds."""
        table = self.metrics[self.metrics["protocol"] == protocol]
        table = table[table["model"].isin(self.scored(protocol)["model"])]
        by_fold = table[table["status"] == "ok"].groupby(["model", "fold"], sort=False)
        return by_fold[list(dict.fromkeys(["mape", self.fold_score.name]))].mean().reset_index()

    # Protocols

    def is_random(self, protocol: str) -> bool:
        """Whether a protocol's folds were drawn at random, so that their names mean nothing."""
        entry = self.protocols[protocol]
        return bool(entry.get("random", entry["split"] in _RANDOM_IN_FORMAT_1))

    @cached_property
    def with_gpu_pairs(self) -> list[str]:
        """The protocols with scores whose folds each train on one GPU and predict another."""
        paired = set(self.metrics.loc[self.metrics["source_gpu"].notna(), "protocol"])
        return [name for name in self.with_scores if name in paired]

    def series(self, key: str) -> list[list[str]]:
        """Find groups of protocols that differ only in the setting ``key``, ordered by its value.

        A protocol without ``train_gpus`` trains on every GPU, so it comes last in that series.
        """
        folds = self.metrics.groupby("protocol")["fold"].unique()
        groups: dict[str, list[dict[str, Any]]] = {}
        for protocol in map(self.protocols.__getitem__, self.with_scores):
            if protocol.get(key) is None and key != "train_gpus":
                continue
            others = {name: protocol.get(name) for name in (*PROTOCOL_KEYS, "data_id")}
            others[key] = None
            if key == "calibration":  # `reserve` may grow with it, if the folds stay the same
                others |= {"reserve": None, "folds": sorted(folds[protocol["name"]])}
            groups.setdefault(repr(others), []).append(protocol)
        found = (_one_per_value(group, key) for group in groups.values())
        return [names for names in found if len(names) > 1]

    @cached_property
    def featured(self) -> list[str]:
        """The protocols that are drawn separately.

        They are those that the user named, or else all. Of a series that is longer than two, such
        as one of budgets, only the first is drawn.
        """
        if self.options.protocols:
            named = dict.fromkeys(self.options.protocols)
            return [name for name in named if name in self.with_scores]
        in_a_curve: set[str] = set()
        for key in _SERIES_KEYS:
            for names in self.series(key):
                if len(names) > _LONGEST_SERIES_IN_FULL:
                    in_a_curve.update(sorted(names, key=self.with_scores.index)[1:])
        return [name for name in self.with_scores if name not in in_a_curve]

    def first_protocols(self, most: int, among: Iterable[str] | None = None) -> list[str]:
        """Return the first ``most`` featured protocols, or all of them if the user named any."""
        names = list(self.featured if among is None else among)
        return names if self.options.protocols else names[:most]

    def with_same_data(self, protocol: str) -> list[str]:
        """Return the featured protocols that use the same measurements as this one."""
        return [name for name in self.featured if self.data_id(name) == self.data_id(protocol)]

    def one_per_source(self) -> list[str]:
        """Return the first protocol of each source of measurements, or all that the user named."""
        if self.options.protocols:
            return self.featured
        firsts: dict[str, str] = {}
        for name in self.featured:
            firsts.setdefault(str(self.data_info(name)["source"]), name)
        return list(firsts.values())[:_MOST_SOURCES]

    # Rows

    def data_id(self, protocol: str) -> int:
        return int(self.protocols[protocol]["data_id"])

    def data_info(self, protocol: str) -> dict[str, Any]:
        """Return the entry of ``run.info["data"]`` that describes a protocol's measurements."""
        return self.run.info["data"][self.data_id(protocol)]

    def measurements(self, protocol: str) -> pd.DataFrame:
        table = self.run.measurements
        if len(self.run.info["data"]) == 1:
            return table
        return table[table["data_id"] == self.data_id(protocol)]

    @property
    def uses_log_error(self) -> bool:
        return self.row_score.name == "log_error"

    def predictions(self, protocol: str, model: str | None = None) -> pd.DataFrame:
        """Return the predictions of every scored model, or of one, with ``ratio`` and ``error``.

        ``ratio`` is predicted over measured. ``error`` is in percent of the measured value or,
        where ``uses_log_error``, of the smaller of the two.
        """
        if protocol not in self._predictions:
            if len(self._predictions) == _PROTOCOLS_IN_MEMORY:
                del self._predictions[next(iter(self._predictions))]
            self._predictions[protocol] = self._read_predictions(protocol)
        rows = self._predictions[protocol]
        return rows if model is None else rows[rows["model"] == model]

    def _read_predictions(self, protocol: str) -> pd.DataFrame:
        texts = ["model", "fold", *KEY]
        numbers = ["seed", self.target.measured, self.target.predicted]
        if self.summary["interval_coverage"].notna().any():
            numbers += [self.target.named("low"), self.target.named("high")]
        models = self.scored(protocol)["model"].tolist()
        filters = [("protocol", "=", protocol), ("model", "in", models)]
        rows = self.read_parquet("predictions.parquet", texts, numbers, filters)
        rows = rows[rows[self.target.predicted].notna()].reset_index(drop=True)
        with np.errstate(over="ignore", divide="ignore"):
            ratio = rows[self.target.predicted] / rows[self.target.measured]
            factor = np.maximum(ratio, 1 / ratio) if self.uses_log_error else ratio
        return rows.assign(ratio=ratio, error=100 * (factor - 1).abs())

    @cached_property
    def with_causes(self) -> set[tuple[str, str]]:
        """The (protocol, model) pairs in which the model split its predictions by cause."""
        pairs = self.read_parquet("causes.parquet", ["protocol", "model"], [])
        return set(pairs.drop_duplicates().itertuples(index=False, name=None))

    def read_parquet(
        self, file: str, texts: list[str], numbers: list[str], filters: list[Any] | None = None
    ) -> pd.DataFrame:
        """Read columns of a file of the run. ``texts`` are read as categories, to save memory."""
        path = self.run.path / file
        try:
            columns = [*texts, *numbers]
            table = pq.read_table(path, columns=columns, filters=filters, read_dictionary=texts)
            return table.to_pandas()
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: damaged ({error}). Run the spec again.") from None

    def model_tables(
        self, name: str, *columns: str, per_kernel: bool = False
    ) -> list[tuple[str, str, pd.DataFrame]]:
        """Find the tables called ``name`` that models wrote, as (protocol, model, table).

        A table must have the ``columns``. Models that were fitted kernel by kernel are skipped,
        unless ``per_kernel``. A model gives one table for each table of measurements, or one for
        each protocol that the user named.
        """
        found = {}
        for protocol in dict.fromkeys([*self.featured, *self.with_scores]):
            scored = set(self.scored(protocol)["model"])
            for model in (model for model in self.models if model in scored):
                entry = self.entries[protocol, model]
                key = (protocol if self.options.protocols else self.data_id(protocol), model)
                if name not in entry["tables"] or key in found:
                    continue
                if entry["per_kernel"] and not per_kernel:
                    continue
                table = self.run.model_tables(protocol, model)[name]
                if len(table) and set(columns) <= set(table):
                    found[key] = (protocol, model, table)
        return list(found.values())

    def first_fit(self, table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
        """Return the rows of a model's table that come from its first fit, and that fold's label.

        Components and embeddings from different fits are not comparable, so they are not averaged.
        """
        first = table.iloc[0]
        rows = table[(table["seed"] == first["seed"]) & (table["fold"] == first["fold"])]
        return rows, shorten(self.label(first["fold"]), 80)


def _one_per_value(protocols: list[dict[str, Any]], key: str) -> list[str]:
    """Name a protocol for each value of ``key``, in order. The commonest ``reserve`` wins a tie."""
    if len({protocol.get(key) for protocol in protocols}) < len(protocols):
        ((usual, _),) = Counter(protocol["reserve"] for protocol in protocols).most_common(1)
        protocols = [protocol for protocol in protocols if protocol["reserve"] == usual]
    names: dict[float, str] = {}
    for protocol in protocols:
        value = protocol.get(key)
        names.setdefault(float("inf") if value is None else value, protocol["name"])
    return [names[value] for value in sorted(names)]


def _plot_options(run: Run, options: ReportSpec) -> PlotOptions:
    """Collect each model's label and style. Those given to a sweep apply to all of its models."""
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
    incomplete = run.summary[(run.summary["status"] == "ok") & (run.summary["coverage"] < 1)]
    partial = tuple(zip(incomplete["protocol"], incomplete["model"], strict=True))
    styles = model_styles(run.info["models"], colours)
    return PlotOptions(options, styles, labels, short_labels, partial, run.target)
