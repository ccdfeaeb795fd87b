"""Scores for choosing by a model: the best config of a kernel, or the fastest GPU for a workload.

Each function takes prediction rows, all of which have a measured and a predicted value. The best
choice is the one with the least of the target, so for energy "fastest" means most frugal.
"""

import numpy as np
import pandas as pd

from evalkit.data.columns import TARGET, WORKLOAD, Target
from evalkit.data.conditions import AMOUNTS_OF_WORK, has_opaque_configs, is_swept, jobs_of

# Keeps the columns of ``groups_of`` apart from any of the user's.
GROUP_PREFIX = "evalkit."
_PAIR = ["kernel", "gpu"]
_MIN_CONFIGS = 3  # two configs correlate at 1 or -1, whatever the model
_AMOUNTS_OF_WORK = ("flops", "problem_size")
# Padding and recomputation make the counted flops of equal work differ, but by less than this.
_MAX_FLOPS_RATIO = 2
_TUNER = "kernel-tuner"  # the `tool` of every row that is imported from an auto-tuner


def groups_of(table: pd.DataFrame, target: Target = TARGET) -> pd.DataFrame:
    """Label each row of a table with the groups within which these scores choose.

    ``pair`` numbers its (kernel, GPU), and ``workload`` its (kernel, config). ``options`` numbers
    the rows that are ways to do the same work on one GPU, and is -1 where that is not known. A run
    adds these columns once, from the whole table. Given rows without them, a score works them out
    from those rows alone.
    """
    groups = {
        "pair": table.groupby(_PAIR, sort=False).ngroup(),
        "workload": table.groupby(list(WORKLOAD), sort=False).ngroup(),
    }
    pairs = groups["pair"]
    # No model is needed to see that the highest clock is the fastest, so for time it is no choice.
    others = -1 if target.is_time else _settings_of_one_job(table, pairs)
    groups["options"] = pairs.where(_does_same_work(table, pairs), others)
    return pd.DataFrame(groups).add_prefix(GROUP_PREFIX)


def _group(rows: pd.DataFrame, name: str, target: Target = TARGET) -> np.ndarray:
    column = GROUP_PREFIX + name
    return (rows if column in rows else groups_of(rows, target))[column].to_numpy()


def _settings_of_one_job(table: pd.DataFrame, pairs: pd.Series) -> pd.Series:
    """Number the rows of a pair that differ only in clocks or limit, after the pairs' numbers."""
    is_option = is_swept(table)
    by_work = has_opaque_configs(table)
    if by_work:
        is_option &= table.reindex(columns=list(AMOUNTS_OF_WORK)).notna().any(axis=1)
    numbers = pairs.groupby([pairs, jobs_of(table, by_work=by_work)]).ngroup()
    return (numbers + pairs.max() + 1).where(is_option, -1)


def _does_same_work(table: pd.DataFrame, pairs: pd.Series) -> pd.Series:
    """Return whether all the configs of each row's pair have the same work and precision.

    The amount of work must be stated, unless the rows come from an auto-tuner. Bytes are compared
    only if no other amount is stated, since tiling changes the traffic of equal work. Without
    ``flops``, configs whose ``counted_flops`` are far apart differ in work, whatever their size.
    """
    amounts = [name for name in _AMOUNTS_OF_WORK if name in table and table[name].notna().any()]
    if not amounts and "bytes" in table:
        amounts = ["bytes"]
    same = table[amounts].notna().any(axis=1)
    if "tool" in table:
        same |= table["tool"] == _TUNER
    for name in table.columns.intersection([*amounts, "precision"]):
        same &= table[name].groupby(pairs).transform("nunique", dropna=False) == 1
    if "flops" not in amounts and "counted_flops" in table:
        counted = table["counted_flops"].groupby(pairs)
        same &= ~(counted.transform("max") > _MAX_FLOPS_RATIO * counted.transform("min"))
    return same.groupby(pairs).transform("all")


def rank_correlation(rows: pd.DataFrame, target: Target = TARGET) -> float:
    """Return Spearman's correlation among the configs of a (kernel, GPU), as a mean over pairs.

    A pair whose predictions are all equal scores 0. One with under three configs, or whose
    measured values are all equal, is left out.
    """
    pairs = pd.factorize(_group(rows, "pair"))[0]
    configs = np.bincount(pairs)
    measured = _centred_ranks(rows[target.measured].to_numpy(), pairs)
    predicted = _centred_ranks(rows[target.predicted].to_numpy(), pairs)
    measured_spread = np.bincount(pairs, measured**2)
    predicted_spread = np.bincount(pairs, predicted**2)
    usable = (configs >= _MIN_CONFIGS) & (measured_spread > 0)
    if not usable.any():
        return np.nan
    covariance = np.bincount(pairs, measured * predicted)[usable]
    scale = np.sqrt(measured_spread * predicted_spread)[usable]
    return float(np.divide(covariance, scale, out=np.zeros(len(scale)), where=scale > 0).mean())


def _centred_ranks(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Rank the values within each group, and subtract the mean. Ties share their average rank."""
    from scipy.stats import rankdata

    # Each group gets a range of its own, so that one ranking serves them all.
    ranks = rankdata(groups * len(values) + rankdata(values, method="dense"))
    return ranks - (np.bincount(groups, ranks) / np.bincount(groups))[groups]


def regret(rows: pd.DataFrame, target: Target = TARGET) -> float:
    """Return what is lost, in percent, by running the config that is predicted to take the least.

    It is the mean over the (kernel, GPU) pairs that have several configs, all doing the same work.
    For a target other than time, each job that ran at several clocks or limits counts too.
    """
    options = _group(rows, "options", target)
    is_known = options >= 0
    if not is_known.any():
        return np.nan
    choices = _choices(rows[is_known], options[is_known], target)
    if choices.empty:
        return np.nan
    return float(100 * np.average(choices["loss"], weights=choices["weight"]))


def fastest_gpu_hit(rows: pd.DataFrame, target: Target = TARGET) -> float:
    """Return the share of workloads for which the GPU that is predicted fastest is the fastest."""
    choices = _choices_of_gpu(rows, target)
    if choices.empty:
        return np.nan
    return float(np.average(choices["loss"] == 0, weights=choices["weight"]))


def fastest_gpu_loss(rows: pd.DataFrame, target: Target = TARGET) -> float:
    """Return the mean time lost, in percent, where the GPU predicted fastest is the wrong one."""
    choices = _choices_of_gpu(rows, target)
    if choices.empty:
        return np.nan
    misses = choices[choices["loss"] > 0]
    if misses.empty:
        return 0.0
    return float(100 * np.average(misses["loss"], weights=misses["weight"]))


def _choices_of_gpu(rows: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Choose a GPU for each workload. A row from several folds takes its median prediction."""
    times = rows[[target.measured, target.predicted]]
    times = times.groupby([_group(rows, "workload"), _group(rows, "pair")], sort=False).median()
    return _choices(times, times.index.get_level_values(0).to_numpy(), target)


def _choices(rows: pd.DataFrame, groups: np.ndarray, target: Target) -> pd.DataFrame:
    """Return the rows that are predicted fastest in their group, for each group of two or more.

    ``loss`` is a row's extra time, as a share of the fastest's. Rows that are tied in the
    prediction share a ``weight`` of one, so that predicting a constant is choosing at random.
    """
    grouped = rows.groupby(groups, sort=False)
    chosen = (rows[target.predicted] == grouped[target.predicted].transform("min")).to_numpy()
    chosen = chosen & (np.bincount(groups)[groups] > 1)
    loss = rows[target.measured] / grouped[target.measured].transform("min") - 1
    tied = np.bincount(groups[chosen])[groups[chosen]]
    return pd.DataFrame({"loss": loss.to_numpy()[chosen], "weight": 1 / tied})
