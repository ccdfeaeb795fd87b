"""The ``hybrid`` model: it picks a method for each row, by what has been measured."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from evalkit._support.errors import InputError, NotApplicable, unknown
from evalkit._support.frames import column
from evalkit.data.checks.outliers import spike_ratios
from evalkit.data.columns import KEY, KNOWN_ROLES
from evalkit.data.steps import IN_STEP, launch_paid
from evalkit.models.adaptation import RunCorrection
from evalkit.models.base import Model, Times
from evalkit.models.hybrid.constants import (
    Calibration,
    calibration_without,
    pretrained_factors,
    pretraining_gpus,
    pretraining_vendor,
)
from evalkit.models.hybrid.physics import CAUSES, Factors, combine, demands, least_seconds
from evalkit.models.hybrid.rows import WORK_COLUMNS, RowFeatures, cell_weights, is_specified
from evalkit.models.hybrid.transfer import Prediction, Transfer
from evalkit.models.hybrid.unmeasured import FromShapes, KnownKernel, NewKernel, PowerLaws

PARTS = ("physics", "other-gpus", "nearness", "trees", "calibration")

# The methods. A row takes the first that its data allows.
OTHER_GPUS = "other GPUs"
KNOWN_KERNEL = "known kernel"
KNOWN_UNCOUNTED = "known kernel, uncounted"
NEW_KERNEL = "new kernel"
FROM_SHAPES = "from shapes"
NEW_UNCOUNTED = "new kernel, uncounted"
NO_METHOD = ""

_KNOWN_SIZES = ("problem_size", "blocks", "threads_per_block")
_TIMES = ["predicted_s", "low_s", "high_s"]
_SHARES = [*CAUSES, "other"]
_SLACK = 2.0  # time beyond this multiple of the usual physical time is reported as `other`
_KEPT_WIDTH = 0.7  # of an interval from shapes, after a few timed runs
_RUNS_TO_HALVE_KEPT_WIDTH = 256

# Limits that keep a fit to seconds, and a prediction to little memory, on any table.
_MOST_LEARNED_ROWS = 24_000
_MOST_ROWS_FOR_FACTORS = 2500
_MOST_RUNS = 2000
_ROWS_AT_ONCE = 20_000


class Hybrid(Model):
    """The rule of thumb and a physical model, each corrected by the measured rows.

    Parameters
    ----------
    without : str or sequence of str
        Any of ``PARTS`` to turn off, for an ablation study.
    pretrained : bool
        Whether to start from the shipped factors, as ``evalkit predict`` does. In a comparison, it
        then declines the GPUs that those were learned from.
    """

    family = "hybrid"
    needs = ("bandwidth_bytes_s", "peak_fp32_flops")
    fitted = "how alike the GPUs are, up to 19 factors for each kernel, and 40 trees"
    _last: tuple[pd.DataFrame, pd.DataFrame] | None = None  # the latest rows, and their outputs

    def __init__(self, *, without: Sequence[str] | str = (), pretrained: bool = False) -> None:
        self.without = without
        self.pretrained = pretrained

    def check_params(self) -> None:
        self._left_out()

    def fit(self, X: pd.DataFrame, y: Times) -> Self:
        self.training_rows_ = X
        self.training_times_ = times = np.asarray(y, float)
        rows = self._visible_columns(X)
        usable = is_specified(rows) & ~self._is_spike(rows, times)
        if not usable.any() and not self.pretrained:
            raise NotApplicable("needs training rows on a GPU with a known bandwidth and peak")
        # Timed runs correct the predictions afterwards, so nothing else is fitted to them.
        is_run = self.context.is_timed_run(X)[usable]
        self.rows_ = rows = rows[usable].reset_index(drop=True)
        self.times_ = times = times[usable]
        self.is_run_ = is_run & ~is_run.all()
        self.order_ = _random_order(rows, times, self.context.seed)
        self.size_columns_ = self._size_columns(rows)
        self.calibration_ = self._calibration()
        self._fit_methods(self.order_[~self.is_run_[self.order_]])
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
        return outputs[_SHARES].mul(outputs["predicted_s"], axis=0)

    def tables(self) -> dict[str, pd.DataFrame]:
        check_is_fitted(self)
        return {"factors": self.factors_.table()} if KNOWN_KERNEL in self.methods_ else {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the rows last predicted out of a saved model."""
        return {name: value for name, value in super().__getstate__().items() if name != "_last"}

    # Fitting

    def _fit_methods(self, order: np.ndarray) -> None:
        """Fit each method that the rows at these positions allow."""
        left_out = self._left_out()
        seed = None if "trees" in left_out else self.context.seed
        learned = order[:_MOST_LEARNED_ROWS]
        every = RowFeatures.of(self.rows_.take(learned), self.size_columns_)
        times = self.times_[learned]
        counted = every[every.is_counted]
        counted_times = times[every.is_counted]

        self.methods_: dict[str, Any] = {}
        sample = counted[:_MOST_ROWS_FOR_FACTORS]
        evidence = (sample, counted_times[: len(sample)], cell_weights(sample.labels))
        if self.pretrained:
            for_new_kernels = pretrained_factors()
            self.methods_[FROM_SHAPES] = FromShapes(for_new_kernels, pretraining_vendor())
        else:
            for_new_kernels = Factors().fitted("operator", *evidence, refit_shared=True)
        self.factors_ = for_new_kernels.fitted("kernel", *evidence)
        self.floor_s_ = 0.0
        self.over_roofline_ = _least_over_roofline(every, times)
        if not len(every):
            return

        misfits = pd.Series(np.log(counted_times / self.factors_.estimate(counted).seconds))
        transfer = Transfer(
            self.rows_,
            self.times_,
            order,
            library_factors=for_new_kernels if self.pretrained else None,
            factors=self.factors_,
            usual_misfits=misfits.groupby(counted.labels["kernel"]).median(),
            weights=self.calibration_.corrections,
            has_own_counters=self.context.protocol.counters == "own",
            by_nearness="nearness" not in left_out,
        )
        if "other-gpus" not in left_out:
            self.methods_[OTHER_GPUS] = transfer
        self.floor_s_ = float(transfer.measured["floor_s"].median())
        laws = PowerLaws(every, times, self.floor_s_, by_kernel=True)
        self.methods_[KNOWN_UNCOUNTED] = KnownKernel(laws, every, times)
        if len(counted):
            self.methods_[KNOWN_KERNEL] = KnownKernel(self.factors_, counted, counted_times)
        # A user's few kernels say less about a new one than the pretrained factors do.
        if len(counted) and not self.pretrained:
            self.methods_[NEW_KERNEL] = NewKernel(for_new_kernels, counted, counted_times, seed)
        if len(counted) < len(every) and not self.pretrained:
            median = PowerLaws(every, times, self.floor_s_, by_kernel=False)
            self.methods_[NEW_UNCOUNTED] = NewKernel(median, every, times, seed)

    def _calibration(self) -> Calibration:
        return calibration_without(self.context.sources)

    def _visible_columns(self, X: pd.DataFrame) -> pd.DataFrame:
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

    def _size_columns(self, rows: pd.DataFrame) -> list[str]:
        """List the numeric columns that give the size of the work."""
        own = [name for name in rows if name not in KNOWN_ROLES]
        static = [name for name in own if self.context.roles.get(name, "static") == "static"]
        numbers = rows.select_dtypes(["number", "bool"])
        return [name for name in (*static, *_KNOWN_SIZES) if name in numbers]

    def _left_out(self) -> frozenset[str]:
        names = [self.without] if isinstance(self.without, str) else self.without or ()
        for name in names:
            if name not in PARTS:
                raise InputError(unknown("part of the hybrid,", name, PARTS))
        return frozenset(names)

    # Predicting

    def predictions_by_method(self, X: pd.DataFrame) -> dict[str, tuple[np.ndarray, Prediction]]:
        """Return the positions of the rows that each method takes, and its raw prediction."""
        rows = self._visible_columns(X)
        positions = np.flatnonzero(is_specified(rows) & ~self._is_pretrained_on(rows))
        allowed = self._allowed_methods(rows.take(positions))
        chosen = np.select(list(allowed.values()), list(allowed), NO_METHOD)
        return {
            method: (at, self._predict_by(method, rows.take(at)))
            for method in allowed
            if len(at := positions[chosen == method])
        }

    def _allowed_methods(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        features = RowFeatures.of(rows, self.size_columns_)
        methods = self.methods_
        is_counted = features.is_counted
        tests = {
            OTHER_GPUS: lambda: methods[OTHER_GPUS].applies_to(rows),
            KNOWN_KERNEL: lambda: is_counted & methods[KNOWN_KERNEL].applies_to(features),
            KNOWN_UNCOUNTED: lambda: methods[KNOWN_UNCOUNTED].applies_to(features),
            NEW_KERNEL: lambda: is_counted,
            FROM_SHAPES: lambda: is_counted,
            NEW_UNCOUNTED: lambda: np.isfinite(features.sizes).any(axis=1),
        }
        return {method: test() for method, test in tests.items() if method in methods}

    def _predict_by(self, method: str, rows: pd.DataFrame) -> Prediction:
        inputs = rows if method == OTHER_GPUS else RowFeatures.of(rows, self.size_columns_)
        prediction: Prediction = self.methods_[method].predict(inputs)
        return prediction

    def _outputs(self, X: pd.DataFrame) -> pd.DataFrame:
        """Predict the rows once, for ``predict``, ``interval`` and ``causes`` called in turn."""
        check_is_fitted(self)
        if self._last is None or not self._last[0].equals(X):
            starts = range(0, max(len(X), 1), _ROWS_AT_ONCE)
            parts = [self._compute_outputs(X[at : at + _ROWS_AT_ONCE]) for at in starts]
            self._last = (X.copy(deep=False), pd.concat(parts, ignore_index=True))
        return self._last[1]

    def _compute_outputs(self, X: pd.DataFrame) -> pd.DataFrame:
        """Return the times and their intervals in seconds, and the causes as shares."""
        rows = self._visible_columns(X)
        log_time = np.full(len(rows), np.nan)
        half_width = np.full(len(rows), np.nan)
        for method, (at, prediction) in self.predictions_by_method(X).items():
            log_time[at] = prediction.log_time
            half_width[at] = self.calibration_.half_width(method, prediction.signs)
            for gpu, on_gpu in rows.take(at).groupby("gpu").indices.items():
                correction = self._correction_by_runs(method, str(gpu))
                if correction is not None:
                    asked = at[on_gpu]
                    change, narrowed = correction.predict(
                        _as_corrected(method, rows.take(asked)), np.exp(log_time[asked])
                    )
                    log_time[asked] += change
                    kept = _share_of_width_kept(method, correction.n_runs) * half_width[asked]
                    half_width[asked] = np.maximum(narrowed, kept)

        features = RowFeatures.of(rows)
        least = least_seconds(features) * self._share_of_roofline(rows["kernel"])
        seconds = np.maximum(np.exp(log_time), least)
        shares = self._cause_shares(features, seconds)
        launch = shares[:, CAUSES.index("launch")]  # a view, so that `shares` changes with it
        host_share = np.minimum(self._host_share(rows, features, seconds), launch)
        launch -= host_share
        seconds = seconds * (1 - host_share)

        low = np.minimum(np.maximum(seconds / np.exp(half_width), least), seconds)
        columns = [seconds, low, seconds * np.exp(half_width), shares / (1 - host_share)[:, None]]
        return pd.DataFrame(np.column_stack(columns), columns=[*_TIMES, *_SHARES])

    def _correction_by_runs(self, method: str, gpu: str) -> RunCorrection | None:
        """Fit the correction of a method by the rows on this GPU that it has not learned from."""
        on_gpu = (self.rows_["gpu"] == gpu).to_numpy()
        is_unseen = on_gpu if method in (OTHER_GPUS, FROM_SHAPES) else on_gpu & self.is_run_
        if method == FROM_SHAPES:
            # A hand-written kernel says little about how a library runs an operator.
            is_unseen = is_unseen & column(self.rows_, "operator").notna().to_numpy()
        if not is_unseen.any() or "calibration" in self._left_out():
            return None
        positions = self.order_[is_unseen[self.order_]][:_MOST_RUNS]
        positions = positions[self._allowed_methods(self.rows_.take(positions))[method]]
        if not len(positions):
            return None
        runs = self.rows_.take(positions)
        predicted = np.exp(self._predict_by(method, runs).log_time)
        # A row that is predicted from its shape ran on no other GPU, so their times do not help.
        others = ~on_gpu & (method != FROM_SHAPES)
        correction = RunCorrection(self.rows_[others], self.times_[others], self.context.roles)
        return correction.fit(_as_corrected(method, runs), self.times_[positions], predicted)

    def _share_of_roofline(self, kernels: pd.Series) -> np.ndarray:
        """Lower the bound for a kernel that beat it, since its work must have been overcounted."""
        of_table = self.over_roofline_.to_numpy().min(initial=1)
        of_new_kernel = 1.0 if self.pretrained else of_table
        return self.over_roofline_.reindex(kernels, fill_value=of_new_kernel).to_numpy()

    def _cause_shares(self, features: RowFeatures, seconds: np.ndarray) -> np.ndarray:
        """Split each time as the fitted physical model does, as far as the work can explain it."""
        estimate = self.factors_.estimate(features)
        shares = estimate.cause_shares
        launch_s = shares[:, CAUSES.index("launch")] * estimate.seconds
        usual_s = combine(demands(features.work, features.gpu)).seconds
        explicable_s = np.where(features.is_counted, _SLACK * (launch_s + usual_s), self.floor_s_)
        explained = np.minimum(explicable_s / seconds, 1)
        return np.column_stack([shares * explained[:, None], 1 - explained])

    def _host_share(
        self, rows: pd.DataFrame, features: RowFeatures, seconds: np.ndarray
    ) -> np.ndarray:
        """Return the share of a time that is the host's, for rows that are queued within a step."""
        if self.pretrained or (column(self.rows_, IN_STEP) > 0).any():
            return np.zeros(len(rows))
        floor_share = self.factors_.estimate(features).floor_share
        floor_s = pd.Series(floor_share * seconds)
        return np.asarray((floor_s - launch_paid(rows, floor_s)) / seconds)

    def _is_pretrained_on(self, X: pd.DataFrame) -> np.ndarray:
        """Flag the rows on a GPU of the pretraining data, which a comparison must not score.

        Only a comparison's protocols have a name. Under ``evalkit predict`` no row is flagged.
        """
        if not self.pretrained or self.context.protocol.name is None:
            return np.zeros(len(X), bool)
        return X["gpu"].isin(pretraining_gpus()).to_numpy()


def _as_corrected(method: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows as the correction by timed runs should see them.

    From shapes, all rows of one operator and precision run the same library kernel, whatever
    their own names are.
    """
    if method != FROM_SHAPES:
        return rows
    operator, precision = (column(rows, name).astype("str") for name in ("operator", "precision"))
    return rows.assign(kernel=(operator + " " + precision.fillna("")).fillna(rows["kernel"]))


def _share_of_width_kept(method: str, n_runs: int) -> float:
    """Return the least share of an interval's width that remains after so many timed runs.

    A library's speed jumps from one shape to the next, which a few runs of other shapes do not
    show. With the other methods, those jumps are known from the other GPUs' times.
    """
    if method != FROM_SHAPES:
        return 0.0
    return _KEPT_WIDTH / (1 + n_runs / _RUNS_TO_HALVE_KEPT_WIDTH)


def _random_order(rows: pd.DataFrame, times: np.ndarray, seed: int) -> np.ndarray:
    """Shuffle the rows by time and seed, never by name, so that renaming changes no prediction.

    The pairs of kernel and GPU take turns, so that a small pair is in any sample of the first rows.
    """
    by_time = np.argsort(times, kind="stable")
    order = by_time[np.random.default_rng(seed).permutation(len(times))]
    turns = rows[["kernel", "gpu"]].take(order).groupby(["kernel", "gpu"]).cumcount()
    return np.asarray(order[np.argsort(turns.to_numpy(), kind="stable")])


def _least_over_roofline(rows: RowFeatures, times: np.ndarray) -> pd.Series:
    """Return each kernel's least ratio of a measured time to its roofline, or 1 if that is less."""
    ratios = pd.Series(times / np.maximum(least_seconds(rows), times))
    return ratios.groupby(rows.labels["kernel"]).min()


MODEL = Hybrid
