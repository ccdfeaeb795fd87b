"""Learning the parameters that ``evalkit predict`` starts from, and cases to calibrate them on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from calibration.cases import FEWEST_ROWS, ROWS_OF_A_TASK, SEED, Case
from evalkit.data.columns import COUNTERS
from evalkit.data.load import load_measurements
from evalkit.data.steps import QUEUED_LAUNCH_S
from evalkit.models.hybrid.domain import TrainingDomain
from evalkit.models.hybrid.factors import GROUPINGS, Factors, PhysicalBase
from evalkit.models.hybrid.pretrained import Pretrained, pretrained_features
from evalkit.models.hybrid.rows import RowFeatures, is_counted, is_specified, kernel_weights
from evalkit.models.hybrid.submodels import SubModels
from evalkit.models.hybrid.trees import fit_trees
from evalkit.operators.shapes import DIMENSIONS
from evalkit.spec.schema import DataSpec


class Source(NamedTuple):
    """A dataset's sample size. ``host_timed`` times include the host's launch cost."""

    configs_per_kernel: int
    host_timed: bool = False


# `autotuning` is left out: its times differ a hundredfold for reasons that no shape tells.
SOURCES = {
    "datacenter": Source(600),
    "neusight": Source(200, host_timed=True),
    "moe": Source(400),
    "amaris2016": Source(40),
    "rodinia": Source(40),
}
TREES = 300
DEPTH = 6
ROWS_FOR_FACTORS = 20_000
MOST_HOST_SHARE = 0.5  # a row with more host time than this is dropped


def rows_of(name: str, source: Source) -> pd.DataFrame:
    spec = DataSpec(source=[name], configs_per_kernel=source.configs_per_kernel, drop=["spikes"])
    frame = load_measurements(spec).frame
    frame = frame[is_specified(frame) & is_counted(frame)].sample(frac=1, random_state=SEED)
    frame = frame.assign(dataset=name, kernel=f"{name} " + frame["kernel"])
    return on_the_device(frame) if source.host_timed else frame


def on_the_device(frame: pd.DataFrame) -> pd.DataFrame:
    """Subtract the host's launch cost from the times, to match what a profiler would report."""
    rows = RowFeatures.of(frame, [])
    times = frame["time_s"].to_numpy()
    factors = Factors().fitted_to(rows, times, [*GROUPINGS, "gpu"], ROWS_FOR_FACTORS)
    estimate = PhysicalBase(factors).estimate(rows)
    host_share = np.maximum(estimate.floor_s - QUEUED_LAUNCH_S, 0) / np.exp(estimate.log_time)
    return frame.assign(time_s=times * (1 - host_share))[host_share < MOST_HOST_SHARE]


def development_rows() -> pd.DataFrame:
    frames = [rows_of(name, source) for name, source in SOURCES.items()]
    return pd.concat(frames, ignore_index=True).sample(frac=1, random_state=SEED)


def pretrain(frame: pd.DataFrame) -> Pretrained:
    rows = RowFeatures.of(frame, DIMENSIONS)
    times = frame["time_s"].to_numpy()
    factors = Factors().fitted_to(rows, times, ["operator", "architecture"], ROWS_FOR_FACTORS)
    estimate = PhysicalBase(factors).estimate(rows)
    # Trees learn from libraries' operators only. Fifteen hand-written kernels on old GPUs would not
    # generalise to a user's.
    of_library = rows.labels["operator"].notna().to_numpy()
    features = pretrained_features(rows, estimate, DIMENSIONS)[of_library]
    errors = (np.log(times) - estimate.log_time)[of_library]
    weights = kernel_weights(rows.labels["kernel"][of_library])
    trees = fit_trees(features, errors, weights, TREES, DEPTH, SEED)
    return Pretrained(factors, trees, list(DIMENSIONS), TrainingDomain.of(rows))


FOLDS = 4


def pretrained_cases(frame: pd.DataFrame) -> Iterator[Case]:
    """Cross-validate pretraining. Each fold leaves out some GPUs, kernels and workloads at once."""
    random = np.random.default_rng(SEED)
    keys = {"gpu": ["gpu"], "kernel": ["kernel"], "workload": ["kernel", "config"]}
    folds = {}
    for name, columns in keys.items():
        groups = frame.groupby(columns).ngroup().to_numpy()
        folds[name] = random.permutation(groups.max() + 1)[groups] % FOLDS
    for fold in range(FOLDS):
        is_new = pd.DataFrame(folds, frame.index) == fold
        submodels = SubModels(
            frame[:0],
            np.empty(0),
            shape_columns=list(DIMENSIONS),
            pretrained=pretrain(frame[~is_new.any(axis=1)]),
            without=frozenset(),
            seed=SEED,
        )
        held_out = frame.assign(task=is_new.idxmax(axis=1))[is_new.any(axis=1)]
        for (dataset, task), rows in held_out.groupby(["dataset", "task"]):
            if len(rows) >= FEWEST_ROWS:
                rows = _as_users_ask(rows[:ROWS_OF_A_TASK])
                query = submodels.query("new kernel", rows)
                errors = np.log(rows["time_s"].to_numpy()) - query.log_time
                yield Case(
                    dataset, f"{dataset}/{task}", query.neighbourhoods, query.indicators, errors
                )


def _as_users_ask(rows: pd.DataFrame) -> pd.DataFrame:
    """Drop the counters, since a user with no GPU has only a shape, or FLOPs and bytes."""
    rows = rows.fillna({"flops": rows["counted_flops"], "bytes": rows["counted_bytes"]})
    return rows.drop(columns=list(COUNTERS), errors="ignore").dropna(subset=["flops", "bytes"])
