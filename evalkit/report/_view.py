"""A run as the report sees it: the chosen models and protocols, and the rows behind their scores."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from evalkit.data.columns import KEY
from evalkit.errors import InputError, listing
from evalkit.report._looks import Look, looks_of
from evalkit.report._options import is_chosen
from evalkit.report._words import shorten
from evalkit.results.folder import Run
from evalkit.spec.report import COLUMN_INCHES, ReportSpec

PARTIAL = "†"
_SETTINGS = ("split", "counters", "calibration", "reserve", "n_folds", "repeats", "group", "known_share", "data_id")


class View:
    def __init__(self, run: Run, options: ReportSpec, aggregate_only: bool = False) -> None:
        self.run, self.options, self.aggregate_only = run, options, aggregate_only
        self.width = options.width or COLUMN_INCHES["two-column"]
        self.entries = {(m["protocol"], m["model"]): m for m in run.info["models"] if is_chosen(m, options)}
        self.looks: dict[str, Look] = looks_of(run.info["models"])
        self.summary, self.metrics = self._chosen(run.summary), self._chosen(run.metrics)
        present = set(self.summary["protocol"])
        self.protocols: dict[str, dict[str, Any]] = {
            protocol["name"]: protocol for protocol in run.info["protocols"] if protocol["name"] in present
        }
        self.with_scores = [name for name in self.protocols if len(self.scored(name))]
        self._rows: dict[str, pd.DataFrame] = {}

    def _chosen(self, table: pd.DataFrame) -> pd.DataFrame:
        return table[[pair in self.entries for pair in zip(table["protocol"], table["model"], strict=True)]]

    def label(self, name: str) -> str:
        """What the user wants a model, protocol, kernel or GPU called."""
        return self.options.labels.get(name, name)

    def model_label(self, model: str, *protocols: str) -> str:
        """A model's label, marked if its score under any of these protocols is of only some of the rows."""
        return self.label(model) + PARTIAL * self.is_partial([model], protocols)

    def is_partial(self, models: Iterable[str], protocols: Iterable[str]) -> bool:
        return any((protocol, model) in self._partial for model in models for protocol in protocols)

    @cached_property
    def _partial(self) -> set[tuple[str, str]]:
        lines = self.summary[(self.summary["status"] == "ok") & (self.summary["coverage"] < 1)]
        return set(zip(lines["protocol"], lines["model"], strict=True))

    def lines(self, protocol: str) -> pd.DataFrame:
        """One protocol's leaderboard, best first."""
        return self.summary[self.summary["protocol"] == protocol]

    def scored(self, protocol: str) -> pd.DataFrame:
        lines = self.lines(protocol)
        return lines[lines["status"] == "ok"]

    def best(self, protocol: str, most: int) -> list[str]:
        """At most so many models, in rank order: the best of each family, and then the best of the rest."""
        lines = self.scored(protocol)
        follower = lines["family"].duplicated() | (lines["family"] == "baseline")
        follower.iloc[:1] = False
        return lines.loc[follower.sort_values(kind="stable").index[:most].sort_values(), "model"].tolist()

    def left_out(self, protocol: str, shown: Iterable[str]) -> str:
        """A caption's sentence about the scored models that there was no room for."""
        rest = len(set(self.scored(protocol)["model"]) - set(shown))
        return f" Not shown, for want of room: {rest} more of the models; `--model` chooses." if rest else ""

    def folds(self, protocol: str) -> pd.DataFrame:
        """Each scored model's MAPE in each fold, averaged over seeds."""
        table = self.metrics[(self.metrics["protocol"] == protocol) & (self.metrics["status"] == "ok")]
        table = table[table["model"].isin(self.scored(protocol)["model"])]
        return table.groupby(["model", "fold"], sort=False, as_index=False)["mape"].mean()

    def series(self, key: str) -> list[list[str]]:
        """Groups of protocols that differ only in ``key``, each in the order of its values."""
        groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
        for name in self.with_scores:
            protocol = self.protocols[name]
            if protocol[key] is not None:
                ignored = (key, "reserve") if key == "calibration" else (key,)
                folds = frozenset(self.metrics.loc[self.metrics["protocol"] == name, "fold"])
                alike = (*(protocol[s] for s in _SETTINGS if s not in ignored), key == "calibration" and folds)
                groups.setdefault(alike, []).append(protocol)
        found = []
        for group in groups.values():
            if len({protocol[key] for protocol in group}) < len(group):  # the reserve tells them apart
                reserves = [protocol["reserve"] for protocol in group]
                group = [p for p in group if p["reserve"] == max(reserves, key=reserves.count)]
            by_value = {protocol[key]: protocol["name"] for protocol in reversed(group)}
            found += [[by_value[value] for value in sorted(by_value)]] if len(by_value) > 1 else []
        return found

    @cached_property
    def featured(self) -> list[str]:
        """The protocols that get panels of their own. The first listed of a long series stands for the rest."""
        if self.options.protocols:
            return [name for name in dict.fromkeys(self.options.protocols) if name in self.with_scores]
        long = [some for key in ("calibration", "known_share") for some in self.series(key) if len(some) > 2]
        rest = {name for some in long for name in sorted(some, key=self.with_scores.index)[1:]}
        return [name for name in self.with_scores if name not in rest]

    def first(self, most: int, among: Iterable[str] | None = None) -> list[str]:
        """The protocols that a detailed figure is drawn for: the first few, or all that the user named."""
        names = list(self.featured if among is None else among)
        return names if self.options.protocols else names[:most]

    def rows(self, protocol: str) -> pd.DataFrame:
        """The predictions that the scored models made, with ``ratio`` to the measured time and ``error`` in percent."""
        if protocol not in self._rows:
            rows = self.read("predictions.parquet", protocol, ["model", "fold", *KEY], ["measured_s", "predicted_s"])
            rows = rows[rows["predicted_s"].notna()].reset_index(drop=True)
            with np.errstate(over="ignore"):
                ratio = rows["predicted_s"] / rows["measured_s"]
            self._rows = dict(list(self._rows.items())[-3:])
            self._rows[protocol] = rows.assign(ratio=ratio, error=100 * (ratio - 1).abs())
        return self._rows[protocol]

    def read(self, file: str, protocol: str, texts: list[str], numbers: list[str]) -> pd.DataFrame:
        """The scored models' rows of one protocol. Text comes as categories, to keep millions of rows small."""
        wanted = [("protocol", "=", protocol), ("model", "in", self.scored(protocol)["model"].tolist())]
        try:
            path, columns = self.run.path / file, [*texts, *numbers]
            rows = pq.read_table(path, columns=columns, filters=wanted, read_dictionary=texts).to_pandas()
        except (OSError, ValueError) as error:
            raise InputError(f"{self.run.path / file}: damaged ({error}). Run the spec again.") from None
        return rows

    def data(self, protocol: str) -> pd.DataFrame:
        table = self.run.measurements
        return table if len(self.run.info["data"]) == 1 else table[table["data_id"] == self._data_id(protocol)]

    def _data_id(self, protocol: str) -> int:
        return int(self.protocols[protocol]["data_id"])

    def model_tables(self, name: str) -> list[tuple[str, str, pd.DataFrame]]:
        """Protocol, model and table, for each scored model that wrote a table of this name."""
        order = [*self.featured, *(p for p in self.with_scores if p not in self.featured)]
        pairs = [(p, model) for p in order for model in self.scored(p)["model"]]
        having = [pair for pair in pairs if name in self.entries[pair]["tables"]]
        if not self.options.protocols:  # once for each model and table of measurements
            having = list({(self._data_id(p), m): (p, m) for p, m in reversed(having)}.values())[::-1]
            having.sort(key=pairs.index)
        return [(p, model, self.run.model_tables(p, model)[name]) for p, model in having]

    def device(self, protocols: Iterable[str]) -> str:
        """A sentence that names the OpenCL devices behind these protocols' rows, if there are any."""
        devices: dict[str, None] = {}
        for protocol in protocols:
            if "tool" in self.run.info["data"][self._data_id(protocol)]["roles"]:
                data = self.data(protocol)
                devices |= dict.fromkeys(data.loc[data["tool"] == "opencl", "gpu"].unique())
        names = listing((shorten(self.label(name), 100) for name in devices), 4)
        return f"Measured with OpenCL on {names}." if devices else ""

    def knew(self, protocols: Iterable[str]) -> str:
        """What the models knew, said once for the protocols that share it."""
        by_sentence: dict[str, list[str]] = {}
        for name in protocols:
            by_sentence.setdefault(self.protocols[name]["knew"], []).append(self.label(name))
        return " ".join(
            f"Under {' and '.join(names)}, {knew[:1].lower()}{knew[1:]}" for knew, names in by_sentence.items()
        )
