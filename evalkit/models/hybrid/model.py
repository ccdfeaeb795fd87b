"""The ``hybrid`` model, as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import InputError, NotApplicable, unknown
from evalkit._support.frames import column
from evalkit.data.checks.outliers import spike_ratios
from evalkit.data.columns import KEY, KNOWN_ROLES, WORKLOAD
from evalkit.data.steps import IN_STEP, launch_paid
from evalkit.models.base import Model, Times
from evalkit.models.hybrid.physics import CAUSES
from evalkit.models.hybrid.pretrained import (
    architecture_shrinkage,
    keep_above_roofline,
    load_pretrained,
)
from evalkit.models.hybrid.rows import WORK_COLUMNS, RowFeatures, is_specified
from evalkit.models.hybrid.submodels import NO_SUBMODEL, OUTPUTS, SubModels
from evalkit.operators.shapes import DIMENSIONS

PARTS = ("physics", "other-gpus", "nearness", "trees", "calibration")
_KNOWN_SIZES = ("problem_size", "blocks", "threads_per_block")
_TIMES = ["predicted_s", "low_s", "high_s"]


class Hybrid(Model):
    """A physical model, corrected by trees and by kriging from the nearest measured rows.

    Parameters
    ----------
    without : str or sequence of str
        Any of ``PARTS`` to turn off, for an ablation study.
    pretrained : bool
        Whether to start from the shipped parameters, as ``evalkit predict`` does. In a comparison,
        it then declines the GPUs that those were learned from.
    """

    family = "hybrid"
    needs = ("bandwidth_bytes_s", "peak_fp32_flops")
    fitted = "up to 17 factors for each kernel, and 80 trees for a new kernel"
    _last: tuple[pd.DataFrame, pd.DataFrame] | None = None  # the latest rows, and their outputs

    def __init__(self, *, without: Sequence[str] | str = (), pretrained: bool = False) -> None:
        self.without = without
        self.pretrained = pretrained

    def check_params(self) -> None:
        self._left_out()

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        times = np.asarray(y, float)
        self.training_rows_ = X
        self.training_times_ = times
        rows = self.visible_columns(X)
        usable = is_specified(rows) & ~self._is_spike(rows, times)
        if not usable.any() and not self.pretrained:
            raise NotApplicable("needs training rows on a GPU with a known bandwidth and peak")
        self.timed_alone_ = not self.pretrained and not (column(rows, IN_STEP) > 0).any()
        self.submodels_ = SubModels(
            _fill_counts_from_other_gpus(rows[usable]),
            times[usable],
            shape_columns=self._shape_columns(rows),
            pretrained=load_pretrained() if self.pretrained else None,
            without=self._left_out(),
            seed=self.context.seed,
        )
        self._last = None
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        times = self._outputs(X)["predicted_s"].to_numpy(copy=True)
        if len(X) and np.isnan(times).all():
            if self._is_pretrained_on(X).all():
                raise NotApplicable("was pretrained on the held-out GPUs")
            raise NotApplicable(
                "needs a new kernel's `flops`, `bytes` or sizes, or its time on another GPU"
            )
        return times

    def interval(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._outputs(X)
        return outputs["low_s"].to_numpy(copy=True), outputs["high_s"].to_numpy(copy=True)

    def causes(self, X: pd.DataFrame) -> pd.DataFrame:
        outputs = self._outputs(X).set_axis(X.index)
        return outputs[[*CAUSES, "other"]].mul(outputs["predicted_s"], axis=0)

    def outside(self, X: pd.DataFrame) -> pd.DataFrame:
        """Flag each row whose ``shape``, ``precision`` or ``gpu`` is outside the training data."""
        check_is_fitted(self)
        every = self.submodels_.every
        rows = self.visible_columns(X)
        outside = self.submodels_.domain.outside(RowFeatures.of(rows, every.shape_columns))
        outside.loc[every.has_workload(rows), ["shape", "precision"]] = False
        return outside.set_axis(X.index)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return {"factors": self.submodels_.factors.table()} if len(self.submodels_.counted) else {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the rows last predicted out of a saved model."""
        return {name: value for name, value in super().__getstate__().items() if name != "_last"}

    def _outputs(self, X: pd.DataFrame) -> pd.DataFrame:
        """Predict the rows once, for ``predict``, ``interval`` and ``causes`` called in turn."""
        check_is_fitted(self)
        if self._last is None or not self._last[0].equals(X):
            self._last = (X.copy(deep=False), self._compute_outputs(self.visible_columns(X)))
        return self._last[1]

    def _compute_outputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        names = np.where(self._is_pretrained_on(rows), NO_SUBMODEL, self.submodels_.names_for(rows))
        outputs = pd.DataFrame(np.nan, rows.index, list(OUTPUTS))
        for name in set(names) - {NO_SUBMODEL}:
            outputs.loc[names == name] = self.submodels_.predict(
                name, rows[names == name]
            ).to_numpy()
        pretrained = self.submodels_.pretrained
        if pretrained is not None:
            counted = self.submodels_.counted
            times = outputs["predicted_s"].to_numpy()
            factors = architecture_shrinkage(rows, times, counted, pretrained)
            outputs[_TIMES] = outputs[_TIMES].mul(factors, axis=0)
            keep_above_roofline(outputs, rows, counted)
        if self.timed_alone_:
            _remove_host_launch_time(outputs, rows)
        return outputs

    def _is_pretrained_on(self, X: pd.DataFrame) -> np.ndarray:
        """Flag the rows on a GPU of the pretraining data, which a comparison must not score.

        Only a comparison's protocols have a name. Under ``evalkit predict`` no row is flagged.
        """
        if not self.pretrained or self.context.protocol.name is None:
            return np.zeros(len(X), bool)
        return X["gpu"].isin(load_pretrained().domain.gpus["gpu"]).to_numpy()

    def visible_columns(self, X: pd.DataFrame) -> pd.DataFrame:
        """Drop the columns that held-out rows will lack, so that the fit cannot depend on them."""
        hidden = set(self.context.hidden)
        if "physics" in self._left_out():
            hidden.update(WORK_COLUMNS)
        shown = X.drop(columns=list(hidden), errors="ignore").reset_index(drop=True)
        return shown.reindex(columns=list(dict.fromkeys([*KEY, *shown])))

    def _is_spike(self, rows: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        roles = dict.fromkeys(rows, "static") | self.context.roles
        ratios = spike_ratios(rows.assign(time_s=times), roles, np.arange(len(rows)))  # type: ignore[arg-type]
        return ~np.isnan(ratios)

    def _shape_columns(self, rows: pd.DataFrame) -> list[str]:
        """List the numeric columns that give the size of the work."""
        own = [name for name in rows if name not in KNOWN_ROLES]
        static = [name for name in own if self.context.roles.get(name, "static") == "static"]
        numbers = rows.select_dtypes(["number", "bool"])
        names = [name for name in (*static, *_KNOWN_SIZES) if name in numbers]
        return list(dict.fromkeys([*names, *DIMENSIONS])) if self.pretrained else names

    def _left_out(self) -> frozenset[str]:
        names = [self.without] if isinstance(self.without, str) else self.without or ()
        for name in names:
            if name not in PARTS:
                raise InputError(unknown("part of the hybrid,", name, PARTS))
        return frozenset(names)


def _fill_counts_from_other_gpus(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill a missing count of work with its median for the same workload on other GPUs."""
    patchy = [name for name in WORK_COLUMNS if name in rows and 0 < rows[name].count() < len(rows)]
    if not patchy:
        return rows
    usual = rows.groupby(list(WORKLOAD))[patchy].transform("median")
    return rows.assign(**rows[patchy].fillna(usual))


def _remove_host_launch_time(outputs: pd.DataFrame, rows: pd.DataFrame) -> None:
    """Subtract, in place, the host's launch cost from rows that are queued within a step."""
    floor_s = outputs["floor_share"] * outputs["predicted_s"]
    removed = (floor_s - launch_paid(rows, floor_s)) / outputs["predicted_s"]
    outputs[_TIMES] = outputs[_TIMES].mul(1 - removed, axis=0)
    outputs["launch"] = (outputs["launch"] - removed).clip(lower=0)
    shares = outputs[[*CAUSES, "other"]]
    outputs[shares.columns] = shares.div(shares.sum(axis=1), axis=0)


MODEL = Hybrid
