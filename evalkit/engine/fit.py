"""Fit a model and check its predictions. Runs, `fit`, `predict` and the benchmark all use this."""

import hashlib
import random
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from evalkit._support.errors import NotApplicable, describe
from evalkit._support.fingerprint import digest
from evalkit.data.columns import TARGET, Target
from evalkit.engine import importance
from evalkit.models.base import (
    call_optional,
    check_needs,
    in_row_order,
    pretrain_model,
    with_context,
)
from evalkit.models.entry import ModelEntry
from evalkit.models.whole_steps import for_steps
from evalkit.protocols.folds import RowSet
from evalkit.protocols.views import Context, FoldView

_MAX_WARNINGS = 5
_MAX_WARNING_LENGTH = 300


class BadPrediction(Exception):
    """A model returned something that breaks the contract. The message completes "it ..."."""


@dataclass(frozen=True)
class CheckedModel:
    """A fitted estimator whose answers are checked. A bad one raises ``BadPrediction``.

    The estimator gets its own copy of the rows for each call, which it may change. Results are in
    the order of the rows, with a fresh index.
    """

    estimator: Any
    target: Target = TARGET

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return ``predicted_s`` for each row, with ``low_s`` and ``high_s`` if it has intervals.

        ``predicted_s`` is positive and finite, or NaN where the model declines a row. For another
        ``target`` than time, the columns end in its unit.
        """
        return self.with_interval(rows, self.times(rows))

    def times(self, rows: pd.DataFrame) -> np.ndarray:
        """Return ``predicted_s`` alone."""
        returned = in_row_order(self.estimator.predict(rows.reset_index(drop=True).copy()))
        times = _one_per_row(returned, len(rows), "predict")
        for wrong, what in (
            (np.isinf(times), "infinity"),
            (times <= 0, f"a {self.target.label} of zero or less"),
        ):
            if wrong.any():
                raise BadPrediction(f"predicted {what} for {wrong.sum():,} of {len(times):,} rows")
        return times

    def with_interval(self, rows: pd.DataFrame, times: np.ndarray) -> pd.DataFrame:
        """Return what ``predict`` does, given the ``times`` that were predicted for these rows."""
        predictions = pd.DataFrame({self.target.predicted: times})
        ends = self._call_optional("interval", rows)
        if ends is not None:
            low, high = (_one_per_row(end, len(rows), "interval") for end in ends)
            if (low > high).any():
                raise BadPrediction("gave an interval whose low end is above its high end")
            predictions[self.target.named("low")] = low
            predictions[self.target.named("high")] = high
        return predictions

    def causes(self, rows: pd.DataFrame) -> pd.DataFrame | None:
        """Return each row's seconds by cause, a column for each, if the model explains them."""
        causes = self._call_optional("causes", rows)
        if causes is None:
            return None
        if not isinstance(causes, pd.DataFrame) or len(causes) != len(rows):
            raise BadPrediction("`causes` must return a DataFrame with one row for each row")
        return causes.astype(float).rename(columns=str).reset_index(drop=True)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the model's tables of what it learned, by name, as numbers and text only."""
        tables = call_optional(self.estimator, "tables") or {}
        return {str(name): _storable(table) for name, table in tables.items()}

    def _call_optional(self, method: str, rows: pd.DataFrame) -> Any:
        return call_optional(self.estimator, method, rows.reset_index(drop=True).copy())


def fit_model(estimator: Any, view: FoldView, *, in_worker: bool = False) -> CheckedModel:
    """Fit an estimator on a view's training rows, and return it ready to be asked.

    It raises ``NotApplicable`` if ``view.held_out`` lacks columns that the model needs, and passes
    on whatever the model raises. The fit is seeded and single-threaded, so equal rows give the
    same model in any process.

    A worker has set its seed and threads already, and has no further use for the view. So with
    ``in_worker`` the view gives up its training rows, and the model can free them while it fits.
    """
    check_needs(estimator, view.held_out, view.context)
    if in_worker:
        estimator.fit(_take_training_rows(view), view.times.copy())
    else:
        with seeded(view.context.seed), threadpool_limits(1):
            estimator.fit(view.train.copy(), view.times.copy())
    return CheckedModel(estimator, view.context.target)


@dataclass(frozen=True)
class Outcome:
    """The result of one model on one fold.

    Attributes
    ----------
    reason
        Why the status is not ``ok``.
    values, causes, tables
        What ``CheckedModel`` gave for the held-out rows.
    inputs
        The files that the fit read, other than the table, with their hashes.
    uncached_reason
        What else the fit depended on, such as another program. It completes "it ...".
    """

    status: Literal["pending", "ok", "not-applicable", "failed"]
    reason: str = ""
    values: pd.DataFrame | None = None
    causes: pd.DataFrame | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    fit_s: float = np.nan
    predict_s: float = np.nan
    inputs: dict[str, str] = field(default_factory=dict)
    uncached_reason: str = ""


def run_model(estimator: Any, view: FoldView, *, in_worker: bool = False) -> Outcome:
    """Fit an estimator on a fold, predict the held-out rows, and time both. Errors are raised."""
    started = time.perf_counter()
    model = fit_model(estimator, view, in_worker=in_worker)
    fitted = time.perf_counter()
    times = model.times(view.held_out)
    predicted = time.perf_counter()
    if np.isnan(times).all():
        raise BadPrediction("predicted nothing but NaN")
    return Outcome(
        "ok",
        values=model.with_interval(view.held_out, times),
        causes=model.causes(view.held_out),
        tables=model.tables(),
        fit_s=fitted - started,
        predict_s=predicted - fitted,
    )


def fit_and_predict(
    entry: ModelEntry,
    view: FoldView,
    *,
    in_worker: bool = False,
    measured: np.ndarray | None = None,
    pretrained: Any = None,
) -> Outcome:
    """Build an entry's model and run it on a fold. Its errors and warnings go into the outcome.

    Given the held-out rows' ``measured`` values, which the model never sees, the outcome gains a
    table of permutation importance. Given a ``pretrained`` model of the entry, it fits that.
    """

    def run() -> Outcome:
        model = entry.build(view.context) if pretrained is None else pretrained
        estimator = for_steps(with_context(model, view.context), view)
        outcome = run_model(estimator, view, in_worker=in_worker)
        if measured is not None:
            checked = CheckedModel(estimator, view.context.target)
            outcome.tables.update(_importance(checked, entry, view, measured))
        return outcome

    return outcome_of(run, view.context.seed)


@dataclass(frozen=True)
class PretrainingRows:
    """The rows that one fold may pretrain on: some of each table, by that table's digest."""

    parts: tuple[tuple[str, RowSet], ...]

    @cached_property
    def key(self) -> str:
        """A hash that is equal for folds with the same rows."""
        return digest(
            [(table, hashlib.sha256(rows.bits).hexdigest()) for table, rows in self.parts]
        )

    def take(self, frames: dict[str, pd.DataFrame]) -> tuple[pd.DataFrame, pd.Series]:
        """Return the ``X`` and ``y`` of ``pretrain``, given the tables by their digests."""
        chosen = [frames[table].take(rows.positions) for table, rows in self.parts]
        X = pd.concat(chosen, ignore_index=True)
        return X, X.pop(TARGET.column)


def build_pretrained(
    entry: ModelEntry, X: pd.DataFrame, y: pd.Series, seed: int, target: Target = TARGET
) -> Any:
    """Build an entry's model and pretrain it. Folds share it, so its context tells of no fold."""
    with seeded(seed), threadpool_limits(1):
        model = entry.build(Context(seed=seed, target=target))
        pretrain_model(model, X, y)
    return model


def outcome_of(run: Callable[[], Outcome], seed: int) -> Outcome:
    """Call a function that runs a model, and put its error or its warnings into the outcome."""
    with warnings.catch_warnings(record=True) as caught, seeded(seed):
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", ResourceWarning)
        try:
            outcome = run()
        except NotApplicable as reason:
            outcome = Outcome("not-applicable", str(reason))
        except BadPrediction as error:
            outcome = Outcome("failed", str(error))
        except (Exception, SystemExit) as error:
            outcome = Outcome("failed", describe(error))
    messages = (" ".join(str(warning.message).split())[:_MAX_WARNING_LENGTH] for warning in caught)
    return replace(outcome, warnings=list(dict.fromkeys(messages))[:_MAX_WARNINGS])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed Python's and NumPy's global generators for the block, and restore them afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _take_training_rows(view: FoldView) -> pd.DataFrame:
    """Move the training rows out of the view, so that the caller has the only reference."""
    rows = view.train.copy(deep=False)
    view.train.drop(columns=rows.columns, inplace=True)
    return rows


def _importance(
    model: CheckedModel, entry: ModelEntry, view: FoldView, measured: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Return the table of permutation importance by its name, or warn if the model fails.

    Shuffled rows may be impossible ones, so an error on them must not fail the fit.
    """
    assert entry.objective is not None
    try:
        table = importance.permutation_importance(
            model.predict, view.held_out, measured, entry.objective, view.context.seed, model.target
        )
    except (Exception, SystemExit) as error:
        warnings.warn(f"no permutation importance: {describe(error)}", stacklevel=1)
        return {}
    return {importance.TABLE: _storable(table)}


def _one_per_row(returned: Any, n_rows: int, method: str) -> np.ndarray:
    times = np.array(returned, float)
    if times.shape not in ((n_rows,), (n_rows, 1)):
        raise BadPrediction(
            f"`{method}` returned shape {times.shape} for {n_rows:,} rows; "
            "it must give one value for each"
        )
    return times.ravel()


def _storable(table: Any) -> pd.DataFrame:
    """Convert a model's table to numbers and text. An index of labels becomes a column."""
    table = pd.DataFrame(table)
    is_row_number = table.index.names == [None] and pd.api.types.is_integer_dtype(table.index)
    table = table.reset_index(drop=is_row_number).rename(columns=str).infer_objects()
    if table.columns.has_duplicates:
        raise BadPrediction("one of its tables has two columns with the same name")
    return table.astype({name: "str" for name in table if table[name].dtype.kind not in "biuf"})
