"""``make pretrained``: learn the hybrid's constants from the development datasets.

Each set of constants is fitted once on all the sources of data, and once without each source. The
table that it prints scores each dataset with the constants that were fitted without its source.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

from evalkit._support.errors import InputError, NotApplicable
from evalkit.data.columns import COUNTERS, GPU, KEY
from evalkit.data.datasets import get_dataset
from evalkit.data.load import load_measurements
from evalkit.data.steps import IN_STEP
from evalkit.data.table import Measurements
from evalkit.hardware.roofline import roofline_time
from evalkit.models.analytical.rule_of_thumb import RuleOfThumb
from evalkit.models.base import with_context
from evalkit.models.hybrid import constants
from evalkit.models.hybrid.constants import ALL_SOURCES, Calibration
from evalkit.models.hybrid.model import FROM_SHAPES, OTHER_GPUS, Hybrid
from evalkit.models.hybrid.physics import Factors
from evalkit.models.hybrid.rows import RowFeatures, is_specified
from evalkit.models.hybrid.transfer import CORRECTIONS, LIBRARY_CORRECTIONS, Prediction, Transfer
from evalkit.models.hybrid.unmeasured import FromShapes
from evalkit.models.tiles import TILED_OPERATORS
from evalkit.protocols.folds import make_folds
from evalkit.protocols.views import FoldView, make_view
from evalkit.spec.schema import DataSpec, ProtocolSpec

SEED = 0
# The development datasets, with the configs of each kernel that give about 1,500 rows.
CONFIGS_PER_KERNEL = {
    "amaris2016": 20,
    "rodinia": 40,
    "neusight": 25,
    "datacenter": 25,
    "datacenter-vllm": 30,
    "moe": 120,
    "autotuning": 200,
    "opendwarfs": None,
    "kernelbench": None,
    "llm-layers": 40,
}
SOURCES = {name: get_dataset(name).source for name in CONFIGS_PER_KERNEL}
TRACKS: dict[str, dict[str, Any]] = {
    "from-one-gpu": {"split": "from-one-gpu", "counters": "reference"},
    "new-gpu": {"split": "leave-one-gpu-out", "counters": "reference"},
    "new-architecture": {"split": "leave-one-architecture-out", "counters": "reference"},
    "new-kernel": {"split": "leave-one-kernel-out", "counters": "own"},
    "new-size": {
        "split": "leave-one-group-out",
        "group": "config",
        "n_folds": 2,
        "counters": "none",
    },
}
MOST_FOLDS = {
    "from-one-gpu": 7,
    "new-gpu": 4,
    "new-architecture": 3,
    "new-kernel": 4,
    "new-size": 1,
}
# Users' tables often say less than these datasets, so each is also used with fewer columns.
DETAILS = ("all", "work", "times")
# The corrections get this share of their best weights. In full they gain a little more on average,
# but leave some datasets a third worse than the rule of thumb.
CAUTION = 0.5
COVERAGE = 0.9
HOST_TIMED_LEAST_S = 200e-6  # above this roofline, the host's share of a time is small
ROWS_OF_A_CASE = 80


class Case(NamedTuple):
    """One fold of a dataset at one level of detail, with its held-out rows' measured times."""

    dataset: str
    track: str
    detail: str
    view: FoldView
    measured: np.ndarray

    @property
    def source(self) -> str:
        return SOURCES[self.dataset]


class Calibrated(Hybrid):
    """The hybrid with the constants that are being fitted, and not the stored ones."""

    calibration = Calibration()

    def _calibration(self) -> Calibration:
        return self.calibration


def fitted_hybrid(case: Case, calibration: Calibration) -> Calibrated:
    model = with_context(
        Calibrated(without=() if case.track == "new-kernel" else "trees"), case.view.context
    )
    model.calibration = calibration
    return model.fit(case.view.train, case.view.times)


def load(name: str) -> Measurements:
    spec = DataSpec(source=[name], configs_per_kernel=CONFIGS_PER_KERNEL[name], drop=[])
    return load_measurements(spec, audited=False)


def cases_of(name: str, data: Measurements) -> Iterator[Case]:
    for track, keys in TRACKS.items():
        protocol = ProtocolSpec(**keys)
        try:
            folds = make_folds(data.frame, data.roles, protocol, SEED)
        except InputError:  # the dataset has one kernel, or one size of each
            continue
        folds = [fold for fold in folds if fold.scored.count]
        for turn, at in enumerate(
            np.random.default_rng(SEED).permutation(len(folds))[: MOST_FOLDS[track]]
        ):
            view = make_view(data.frame, data.roles, protocol, folds[at], SEED)
            measured = data.frame["time_s"].to_numpy()[folds[at].scored.positions]
            for detail in DETAILS if turn % 3 == 0 else DETAILS[:1]:
                if (reduced := with_detail(view, detail)) is not None:
                    yield Case(name, track, detail, reduced, measured)


def with_detail(view: FoldView, detail: str) -> FoldView | None:
    """Keep only FLOPs and bytes, or only times. Return None if the view has no more than that."""
    if detail == "all":
        return view
    more = COUNTERS if detail == "work" else ("flops", "bytes")
    if not view.held_out.reindex(columns=list(more)).notna().any(axis=None):
        return None
    kept = [*KEY, *GPU, "precision", *(("flops", "bytes") if detail == "work" else ())]
    columns = view.train.columns.intersection(kept)
    return replace(view, train=view.train[columns], held_out=view.held_out[columns])


def source_weights(sources: pd.Series, cases: pd.Series) -> np.ndarray:
    """Weight rows so that the sources count equally, as do the cases of each."""
    rows = cases.groupby(cases).transform("size")
    return np.asarray(1 / rows / cases.groupby(sources).transform("nunique"))


def sample_of(table: pd.DataFrame, case: Case, number: int) -> pd.DataFrame:
    rows = table.sample(min(len(table), ROWS_OF_A_CASE), random_state=SEED)
    return rows.assign(source=case.source, case=number)


def fit_corrections(
    cases: Sequence[Case], left_out: Sequence[str], factors_without: Mapping[str, Factors]
) -> dict[str, dict[str, float]]:
    """Fit the corrections' weights by least absolute error, on moves from one GPU to another.

    The library's corrections are fitted on each dataset with the factors of the other datasets.
    """
    plain, by_library = [], []
    for number, case in enumerate(cases):
        if case.track != "from-one-gpu":
            continue
        transfer = fitted_hybrid(case, Calibration()).methods_[OTHER_GPUS]
        plain.append(sample_of(moves_table(transfer, case), case, number))
        if "operator" in case.view.train and case.dataset in factors_without:
            transfer.library_factors = factors_without[case.dataset]
            by_library.append(sample_of(moves_table(transfer, case), case, number))
    return {
        source: weights_without(source, plain, CORRECTIONS, CAUTION)
        | weights_without(source, by_library, LIBRARY_CORRECTIONS, 1)
        for source in left_out
    }


def moves_table(transfer: Transfer, case: Case) -> pd.DataFrame:
    """Give each move's corrections, and the ``error`` of the rule of thumb."""
    moves = transfer.moves(case.view.held_out)
    errors = np.log(case.measured[moves.pairs.target_rows]) - moves.by_rule
    return pd.DataFrame(moves.corrections).assign(error=errors)


def weights_without(
    source: str, tables: list[pd.DataFrame], corrections: Sequence[str], share: float
) -> dict[str, float]:
    """Give this share of the corrections' best weights on every other source of data."""
    table = pd.concat(tables, ignore_index=True)
    # Errors count relative to the rule's on that source, as they do in a skill.
    scale = table["error"].abs().groupby(table["source"]).transform("mean")
    table["weight"] = source_weights(table["source"], table["case"]) / scale
    best = quantile_fit(table[table["source"] != source], corrections, "error", 0.5)
    return {name: round(share * weight, 3) for name, weight in best.items()}


def quantile_fit(
    table: pd.DataFrame, features: Sequence[str], target: str, quantile: float
) -> dict[str, float]:
    """Fit a quantile as a sum of features with no negative weight, by reweighted least squares."""
    values = table[list(features)].to_numpy(float)
    targets = table[target].to_numpy()
    weights = table["weight"].to_numpy()
    left = np.ones(len(table))
    for _ in range(60):
        slopes = np.where(left > 0, quantile, 1 - quantile)
        roots = np.sqrt(weights * slopes / np.maximum(np.abs(left), 0.003))
        found = nnls(values * roots[:, None], targets * roots)[0]
        left = targets - values @ found
    return dict(zip(features, found.round(3).tolist(), strict=True))


def errors_table(prediction: Prediction, measured: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(prediction.signs).assign(
        error=np.abs(np.log(measured) - prediction.log_time)
    )


def fit_half_widths(
    errors: dict[str, list[pd.DataFrame]], left_out: str
) -> dict[str, dict[str, float]]:
    """Fit each method's half-width as the 90th percentile of its errors on the other sources."""
    half_widths = {}
    for method, tables in sorted(errors.items()):
        table = pd.concat(tables, ignore_index=True).query("source != @left_out")
        if len(table):
            table["weight"] = source_weights(table["source"], table["case"])
            signs = table.columns.difference(["error", "source", "case", "weight"])
            half_widths[method] = quantile_fit(table, list(signs), "error", COVERAGE)
    return half_widths


def pretraining_rows(name: str, data: Measurements) -> pd.DataFrame:
    """Select the rows whose time is the GPU's own, and follows from their work."""
    rows = data.frame[is_specified(data.frame)]
    rows = rows[RowFeatures.of(rows).is_counted].assign(dataset=name)
    if name == "autotuning":  # its times differ a hundredfold for the same FLOPs and bytes
        return rows[:0]
    if name == "llm-layers":  # timed in place, so the weights come from DRAM
        return rows.assign(**{IN_STEP: (rows["operator"] == "gemm") * 1.0})
    # These were timed from the host, which adds tens of microseconds.
    is_host_timed = (name == "neusight") | (rows["vendor"] == "Intel")
    return rows[~is_host_timed | (roofline_time(rows) > HOST_TIMED_LEAST_S)]


def pretrain(frame: pd.DataFrame) -> Factors:
    """Fit factors for each operator, and then for each width of its elements."""
    rows = RowFeatures.of(frame)
    sources = frame["dataset"].map(SOURCES)
    # Each source of an operator is one opinion of it, and weighs as much as a few kernels would.
    opinions = frame.groupby([sources, rows.labels["operator"].fillna("").to_numpy()])["gpu"]
    evidence = (rows, frame["time_s"].to_numpy(), 5 / opinions.transform("size").to_numpy(float))
    factors = Factors().fitted("operator", *evidence, refit_shared=True)
    # A width that has only long times cannot tell its launch from its work, so it moves little.
    widths = rows.labels["operator_and_width"].fillna("")
    has_short = pd.Series(evidence[1]).groupby(widths).transform("min") < HOST_TIMED_LEAST_S
    weights = evidence[2] * np.where(has_short & (widths != ""), 5, 0.2)
    # DRAM's efficiency does not depend on the width. Fitted to a width whose rows are never limited
    # by DRAM, it would follow their noise, and be far out for a row that is.
    factors = factors.fitted("operator_and_width", *evidence[:2], weights, held_part="dram")
    # An operator with no short time says nothing of its launch, so it takes that of `elementwise`.
    by_operator = factors.by_label["operator"]
    shortest = pd.Series(evidence[1]).groupby(rows.labels["operator"]).min()
    for operator in shortest.index[shortest > HOST_TIMED_LEAST_S].difference(TILED_OPERATORS):
        by_operator.loc[operator, ["floor", "ramp"]] = by_operator.loc["elementwise"]
    # No development dataset has convolutions, which libraries run as matrix products.
    by_operator.loc["convolution"] = by_operator.loc["gemm"]
    return factors


def usual_vendor(frame: pd.DataFrame) -> str:
    return str(frame["vendor"].mode()[0])


def errors_from_shapes(
    frame: pd.DataFrame, factors_without: Mapping[str, Factors]
) -> Iterator[pd.DataFrame]:
    """Predict each dataset from its shapes, or its FLOPs and bytes, with the others' factors."""
    for number, (name, rows) in enumerate(frame.groupby("dataset")):
        factors = factors_without[str(name)]
        rows = rows.fillna({"flops": rows["counted_flops"], "bytes": rows["counted_bytes"]})
        rows = rows.drop(columns=[*COUNTERS, "blocks"], errors="ignore")
        prediction = FromShapes(factors, usual_vendor(frame)).predict(RowFeatures.of(rows))
        table = errors_table(prediction, rows["time_s"].to_numpy())
        yield table.assign(source=SOURCES[str(name)], case=number)


def log_error(errors: np.ndarray | pd.Series) -> float:
    return float(100 * np.expm1(np.abs(errors).mean()))


def report(
    scored: list[tuple[Case, dict[str, pd.DataFrame]]], fits: dict[str, Calibration]
) -> None:
    """Print the hybrid's log error over the rule's, and the share of times in its intervals."""
    lines = []
    for case, by_method in scored:
        view = case.view
        rule = RuleOfThumb().fit(view.train, view.times).predict(view.held_out)
        table = pd.concat(
            table.assign(width=fits[case.source].half_width(method, table))
            for method, table in by_method.items()
        )
        lines.append(
            {
                **{name: getattr(case, name) for name in ("detail", "dataset", "track")},
                "hybrid": log_error(table["error"]),
                "rule": log_error(np.log(rule / case.measured)[table.index]),
                "covered": 100 * (table["error"] <= table["width"]).mean(),
            }
        )
    tasks = pd.DataFrame(lines).groupby(["detail", "dataset", "track"]).mean()
    for title, values in (
        ("Error over the rule's", tasks["hybrid"] / tasks["rule"]),
        ("Covered, %", tasks["covered"]),
    ):
        print(f"{title}\n{values.unstack().round(2).to_string(na_rep='')}\n")


def main() -> int:
    datasets = {name: load(name) for name in CONFIGS_PER_KERNEL}
    cases = [case for name, data in datasets.items() for case in cases_of(name, data)]
    left_out = [ALL_SOURCES, *sorted({case.source for case in cases})]
    frame = pd.concat([pretraining_rows(*item) for item in datasets.items()], ignore_index=True)
    # Datasets are left out here, and not sources, because only one source has attention.
    factors_without = {
        name: pretrain(frame[frame["dataset"] != name]) for name in frame["dataset"].unique()
    }
    corrections = fit_corrections(cases, left_out, factors_without)

    scored = []
    errors = defaultdict(list)
    for number, case in enumerate(cases):
        try:
            model = fitted_hybrid(case, Calibration(corrections[case.source]))
        except NotApplicable:
            continue
        by_method = {
            method: errors_table(prediction, case.measured[at]).set_axis(at)
            for method, (at, prediction) in model.predictions_by_method(case.view.held_out).items()
        }
        for method, table in by_method.items():
            errors[method].append(sample_of(table, case, number))
        if by_method:
            scored.append((case, by_method))

    errors[FROM_SHAPES] = list(errors_from_shapes(frame, factors_without))
    fits = {
        name: Calibration(corrections[name], fit_half_widths(errors, name)) for name in left_out
    }
    stored = {
        "left_out": {name: asdict(calibration) for name, calibration in fits.items()},
        "gpus": sorted(frame["gpu"].unique()),
        "vendor": usual_vendor(frame),
        "factors": pretrain(frame).table().round(4).to_dict("list"),
    }
    constants.PATH.write_bytes(json.dumps(stored, indent=1).encode() + b"\n")
    report(scored, fits)
    return 0


if __name__ == "__main__":
    with threadpool_limits(1):  # the matrices are small
        sys.exit(main())
