"""A run's error slices: the features that are searched, and the slices' numbers and wording."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from evalkit._support.formatting import number, share
from evalkit._support.frames import column
from evalkit.data.columns import GPU, KEY, SETTINGS, WORKLOAD
from evalkit.data.steps import STEP_PARTS
from evalkit.hardware.occupancy import resident_blocks
from evalkit.hardware.roofline import BYTES_PER_MIB, roofline_time, roofline_times
from evalkit.report.slice_search import (
    FEWEST_WORKLOADS,
    ONE_WAY,
    Condition,
    Feature,
    confirming_half,
    find_slices,
)
from evalkit.report.text import join_names, miss_size, miss_text, shorten
from evalkit.report.view import RunView

OTHER_ROWS = "all other rows"
METHOD = (
    "A slice is the rows that meet one or two conditions, less those of an earlier slice. Slices "
    "were chosen on half of the workloads. The errors and the p-values are from the other half. A "
    "slice shows where to look for a cause, and does not prove one."
)
COLUMNS = [
    *("protocol", "model", "slice", "n", "share_of_rows", "share_of_error"),
    *("log_error", "bias", "ratio_low", "ratio_high", "p_value"),
]

_MOST_PROTOCOLS = 2
_MOST_MODELS = 3
_MOST_CHOSEN_MODELS = 8
_LARGEST_LOG_RATIO = 100  # stands in for a ratio that overflowed
_MIDDLE_80 = (0.1, 0.9)
_NOT_SEARCHED = ("config", "source_hash", "bandwidth_bytes_s", STEP_PARTS)
# With few GPUs, almost any specification tells them apart. So their names come first.
_SPECIFICATION_PREFERENCE = 0.85
_FLOOR_QUANTILE = 0.02
_LONGEST_FLOOR_S = 100e-6
_TILE = 128  # the side of a matrix product's usual output tile
# What each physical ratio divides, and by what.
_RATIOS = {
    "data/l2": ("bytes", "the L2's size"),
    "intensity/ridge": ("arithmetic intensity", "the roofline's ridge"),
    "blocks/wave": ("blocks", "a full wave"),
    "tiles/sms": (f"{_TILE}×{_TILE} output tiles", "the number of SMs"),
    "roofline/floor": ("roofline time", "the launch floor"),
    "time/floor": ("time on other GPUs", "the launch floor"),
}
_PLACES = ("gpu", "architecture", "vendor")
_MOST_GPUS_NAMED = 3

_found: "WeakKeyDictionary[RunView, dict[str, pd.DataFrame]]" = WeakKeyDictionary()


def searched_models(view: RunView, protocol: str) -> list[str]:
    """List the models whose errors are searched: the best few, or those that the user chose."""
    return view.top_models(protocol, _MOST_CHOSEN_MODELS if view.options.models else _MOST_MODELS)


def slices_of(view: RunView) -> dict[str, pd.DataFrame]:
    """Return a table of ``COLUMNS`` for each of the first protocols. The search runs once.

    Each model has a row for each confirmed slice, and then one for ``OTHER_ROWS``. A model that
    predicted too few workloads to search has no row.
    """
    if view not in _found:
        _found[view] = {}
        for protocol in view.first_protocols(_MOST_PROTOCOLS):
            models = searched_models(view, protocol)
            lines = [line for model in models for line in _lines(view, protocol, model)]
            _found[view][protocol] = pd.DataFrame(lines, columns=COLUMNS)
    return _found[view]


def _lines(view: RunView, protocol: str, model: str) -> list[dict[str, object]]:
    predictions = view.predictions(protocol, model)
    with np.errstate(divide="ignore"):
        logs = np.log(predictions["ratio"]).clip(-_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
    # A row that was scored under several seeds or folds counts once.
    by_row = logs.groupby([predictions[key].astype("str") for key in KEY]).mean()
    data = view.measurements(protocol).set_index(list(KEY), drop=False)
    floors = _floors(data) if view.target.is_time else pd.Series(dtype=float)
    rows = data.reindex(by_row.index).reset_index(drop=True)
    workloads = rows.groupby(list(WORKLOAD)).ngroup().to_numpy()
    if workloads.max(initial=0) + 1 < FEWEST_WORKLOADS:
        return []

    log_ratios = by_row.to_numpy()
    features = _features(rows, view.data_info(protocol)["roles"], floors)
    slices = find_slices(features, log_ratios, workloads)
    others = ~np.any([np.zeros(len(rows), bool), *(found.rows for found in slices)], axis=0)
    parts = [
        (_in_words(view, found.conditions, rows), found.rows, found.p_value) for found in slices
    ]
    confirms = confirming_half(workloads)
    total = np.abs(log_ratios[confirms]).sum() or 1
    lines = []
    for words, mask, p_value in [*parts, (OTHER_ROWS, others, np.nan)]:
        errors = log_ratios[mask & confirms]
        low, high = np.exp(np.quantile(errors, _MIDDLE_80))
        numbers = {
            "n": int(mask.sum()),
            "share_of_rows": mask.mean(),
            "share_of_error": np.abs(errors).sum() / total,
            "log_error": 100 * np.expm1(np.abs(errors).mean()),
            "bias": np.exp(errors.mean()),
            "ratio_low": low,
            "ratio_high": high,
            "p_value": p_value,
        }
        lines.append({"protocol": protocol, "model": model, "slice": words, **numbers})
    return lines


def _floors(data: pd.DataFrame) -> pd.Series:
    """Estimate each GPU's launch floor, the time of a kernel with no work, from its shortest.

    It is missing for a GPU that ran nothing short enough to show it.
    """
    times = column(data, "time_s").groupby(data["gpu"].to_numpy())
    shortest = times.quantile(_FLOOR_QUANTILE)
    return shortest.where(shortest <= _LONGEST_FLOOR_S)


def _features(rows: pd.DataFrame, roles: dict[str, str], floors: pd.Series) -> dict[str, Feature]:
    """Return the physical ratios, and every column that does not follow from the measured value."""
    features = {
        name: Feature(values.where(np.isfinite(values)), is_ratio=True)
        for name, values in _physical_ratios(rows, floors).items()
    }
    for name, role in roles.items():
        if role == "timing" or name in _NOT_SEARCHED:
            continue
        values = rows[name]
        if not is_numeric_dtype(values):
            features[name] = Feature(values.astype(object))
        else:
            is_specification = name in GPU and name not in SETTINGS
            preference = _SPECIFICATION_PREFERENCE if is_specification else 1.0
            features[name] = Feature(values.astype(float), preference=preference)
    return features


def _physical_ratios(rows: pd.DataFrame, floors: pd.Series) -> dict[str, pd.Series]:
    """Compute ``_RATIOS``. None uses a row's own time, whose noise would then look like a cause."""
    bounds = roofline_times(rows)
    traffic = column(rows, "bytes").fillna(column(rows, "counted_bytes"))
    sms = column(rows, "sm_count")
    floor_s = rows["gpu"].map(floors).astype(float)
    ratios = {
        "data/l2": traffic / (column(rows, "l2_mib") * BYTES_PER_MIB),
        "intensity/ridge": bounds["compute"] / bounds["dram"],
        "blocks/wave": column(rows, "blocks") / (sms * resident_blocks(rows)),
        "roofline/floor": roofline_time(rows) / floor_s,
    }
    if (is_product := column(rows, "operator") == "gemm").any():
        tiles = np.ceil(column(rows, "m") / _TILE) * np.ceil(column(rows, "n") / _TILE)
        ratios["tiles/sms"] = (tiles * column(rows, "batch_size").fillna(1) / sms).where(is_product)
    if ratios["roofline/floor"].isna().all():
        own = np.log(column(rows, "time_s"))
        by_workload = own.groupby([rows[key] for key in WORKLOAD])
        n_others = by_workload.transform("count") - 1
        others = (by_workload.transform("sum") - own) / n_others.where(n_others > 0)
        ratios["time/floor"] = np.exp(others) / floor_s
    return ratios


def _in_words(view: RunView, conditions: tuple[Condition, ...], rows: pd.DataFrame) -> str:
    """Word a slice, as in ``bytes under the L2's size, on Ada``.

    A specification that picks only a few GPUs may have nothing to do with their error, so they are
    named.
    """
    texts = []
    for each in sorted(conditions, key=lambda each: each.feature in (*_PLACES, *GPU)):
        text = _condition_in_words(view, each)
        if each.feature in GPU and each.feature not in _PLACES:
            holds = each.holds(rows[each.feature].to_numpy())
            gpus = sorted(set(rows["gpu"][holds]))
            if len(gpus) <= _MOST_GPUS_NAMED and not rows["gpu"][~holds].isin(gpus).any():
                names = join_names(shorten(view.label(gpu), 40) for gpu in gpus)
                text = f"on {names}" if len(gpus) == 1 else f"on {names} ({text})"
        texts.append(text)
    return ", ".join(texts)


def _condition_in_words(view: RunView, condition: Condition) -> str:
    name, value = condition.feature, condition.value
    if isinstance(value, str):
        text = shorten(view.label(value), 60)
    else:
        text = number(value) if abs(value) < 1e8 else f"{value:.3g}".replace("e+", "e")
    relation = {"<": "under", ">=": "at least", "==": "is", "!=": "is not"}[condition.relation]
    if name in _RATIOS:
        subject, reference = _RATIOS[name]
        return f"{subject} {relation} {'' if value == 1 else f'{text} times '}{reference}"
    if name in _PLACES:
        return f"on {text}" if condition.relation == "==" else f"not on {text}"
    return f"{view.plot_options.column_label(name)} {relation} {text}"


def effect_text(view: RunView, line: pd.Series) -> str:
    """Say how wrong a slice is: ``4.0 times too long``, or ``2.1 times off, both ways``."""
    factor = 1 + line["log_error"] / 100
    if abs(np.log(line["bias"])) >= ONE_WAY * np.log(factor):
        return miss_text(line["bias"], view.target)
    return f"{miss_size(factor)} off, both ways"


def no_slice_text(lines: pd.DataFrame) -> str:
    """Say why a model, whose rows of ``slices_of`` these are, has no slice."""
    if lines.empty:
        return f"too few workloads to search (under {FEWEST_WORKLOADS})"
    return "no simple condition explains its errors"


def slice_finding(view: RunView, protocol: str, model: str) -> str:
    """Describe a model's first slice, or say that it has none."""
    table = slices_of(view)[protocol]
    lines = table[table["model"] == model]
    start = f"Under {view.label(protocol)}, {view.label(model)}"
    if len(lines) < 2:
        return f"{start} has no error slice: {no_slice_text(lines)}."
    first = lines.iloc[0]
    return (
        f"{start} errs most in this slice: {first['slice']}. There its predictions are "
        f"{effect_text(view, first)}: {share(first['share_of_rows'])} of the rows, and "
        f"{share(first['share_of_error'])} of its error."
    )
