"""Score groups of predictions: by kernel and GPU, by any column or formula, or by whole step."""

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from evalkit._support.errors import InputError
from evalkit._support.formatting import number, seconds
from evalkit.data.columns import KEY
from evalkit.data.derived import Formula
from evalkit.data.steps import STEP_PARTS, is_step
from evalkit.report.text import capitalised, tick_text
from evalkit.report.view import RunView
from evalkit.results.scores import Score

_MOST_RANGES = 12
_NO_VALUE = "no value"
# In an aggregate report. More decimals would reveal a time to whoever has its prediction.
_RATIO_DECIMALS = 3


def is_ratio(score: Score) -> bool:
    """Whether a score is a ratio of predicted to measured, and so is best at 1."""
    return score.fold_column in ("bias", "ratio")


def badness(score: Score, values: pd.Series) -> pd.Series:
    """Transform a score's values so that higher always means worse."""
    if is_ratio(score):
        return np.log(values).abs()
    return -values if score.best == "highest" else values


def column_title(view: RunView, column: str) -> str:
    label = view.plot_options.column_label(column)
    is_formula = _inputs(view, column) != [column]
    return label if is_formula else capitalised(label)


def chosen_splits(view: RunView) -> list[tuple[str, str]]:
    """List the (protocol, column) pairs that the option ``by`` asks for."""
    return [
        (protocol, column)
        for column in dict.fromkeys(view.options.by or ())
        for protocol in view.featured
        if has_column(view, protocol, column)
    ]


def _inputs(view: RunView, column: str) -> list[str]:
    """List the columns that an entry of ``by`` uses: itself, or those of its formula."""
    is_column = column == "fold" or any(column in data["roles"] for data in view.run.info["data"])
    return [column] if is_column else Formula.parse(column).inputs


def has_column(view: RunView, protocol: str, column: str) -> bool:
    """Whether a protocol's measurements have a column, or every column of a formula."""
    return set(_inputs(view, column)) <= {"fold", *view.data_info(protocol)["roles"]}


def values_of(view: RunView, protocol: str, column: str) -> pd.Series:
    """Return a column of a protocol's measurements, or a formula's value on each row."""
    data = view.measurements(protocol)
    if column in data:
        return data[column]
    formula = Formula.parse(column)
    for name in formula.inputs:
        if not is_numeric_dtype(data[name]):
            raise InputError(f"`{name}` is text, so a formula cannot use it.", ("report", "by"))
    return formula.of(data)


def is_number(view: RunView, protocol: str, column: str) -> bool:
    if column == "fold":
        return False
    values = values_of(view, protocol, column)
    return is_numeric_dtype(values) and not is_bool_dtype(values)


def is_timing(view: RunView, protocol: str, column: str) -> bool:
    """Whether a column or formula holds the measured time, or a quantity that reveals it."""
    roles = view.data_info(protocol)["roles"]
    return any(roles.get(name) == "timing" for name in _inputs(view, column))


def score_groups(view: RunView, rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Group predictions by ``keys``. Return each group's size ``n``, ``mape`` and ``row_score``."""
    errors = rows.assign(mape=100 * (rows["ratio"] - 1).abs())
    groups = errors.groupby(keys, observed=True)
    table = groups.agg(n=("mape", "size"), mape=("mape", "mean"))
    if view.row_score.name != "mape":
        score = view.scores[view.row_score.name]
        table[score.name] = [score.of(group) for _, group in groups]
    return table.reset_index()


def ranges_of(values: pd.Series, *, hide_values: bool = False) -> pd.DataFrame:
    """Bin numbers into ranges. Return the ``low``, ``high`` and ``middle`` of each one's range.

    If there are few distinct values, each is its own range. Otherwise ranges end at round numbers,
    and ``middle`` is the median of a range's values. With ``hide_values``, no actual value may be
    revealed, so the values are always binned and ``middle`` is the range's centre.
    """
    known = values[np.isfinite(values)].astype(float)
    if known.empty or (known.nunique() <= _MOST_RANGES and not hide_values):
        return pd.DataFrame({"low": known, "high": known, "middle": known})
    if (known > 0).all():
        base = 10.0 if hide_values else 2.0  # decimal edges suit times, and binary ones sizes
        powers = np.log(known) / np.log(base) + 1e-9  # a power of the base starts its own range
        step = max(1, np.ceil((powers.max() - powers.min()) / _MOST_RANGES))
        low = base ** (np.floor(powers / step) * step)
        high = low * base**step
        centre = np.sqrt(low) * np.sqrt(high)
    else:
        step = 10.0 ** np.ceil(np.log10((np.ptp(known) or 1) / _MOST_RANGES))
        low = np.floor(known / step) * step
        high = low + step
        centre = low + step / 2
    middle = centre if hide_values else known.groupby(low).transform("median")
    return pd.DataFrame({"low": low, "high": high, "middle": middle})


def _with_groups(view: RunView, protocol: str, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Add a column ``group`` to predictions: the value or range of ``column``, as ordered text."""
    if column in ("fold", *KEY):
        return rows.assign(group=_in_order(rows[column].astype("str")))
    data = view.measurements(protocol)
    if is_number(view, protocol, column):
        groups = _range_names(
            values_of(view, protocol, column), column, is_timing(view, protocol, column)
        )
    else:
        groups = _in_order(values_of(view, protocol, column).astype("str"))
    joined = rows.merge(data[list(KEY)].assign(group=groups), on=list(KEY), how="left")
    if joined["group"].isna().any():
        names = dict.fromkeys([*joined["group"].cat.categories, _NO_VALUE])
        joined["group"] = joined["group"].cat.set_categories(list(names)).fillna(_NO_VALUE)
    return joined


def _in_order(texts: pd.Series) -> pd.Series:
    return texts.astype(pd.CategoricalDtype(sorted(texts.dropna().unique()), ordered=True))


def _range_names(values: pd.Series, column: str, hide_values: bool) -> pd.Series:
    ranges = ranges_of(values, hide_values=hide_values)
    text = seconds if column.isidentifier() and column.endswith("time_s") else _number
    names = {}
    for low, high in sorted(set(zip(ranges["low"], ranges["high"], strict=True))):
        names[low] = f"{low:,.10g}" if low == high else f"{text(low)} to {text(high)}"
    order = pd.CategoricalDtype(list(dict.fromkeys(names.values())), ordered=True)
    return ranges["low"].map(names).reindex(values.index).astype(order)


def _number(value: float) -> str:
    return number(value) if 0.001 <= abs(value) < 1e6 else tick_text(value)


def scores_by(view: RunView, protocol: str, column: str) -> pd.DataFrame:
    """Score each model on each value or range of a column. In a ``group``, the best is first."""
    rows = view.predictions(protocol)
    if column == "fold":  # the run has each fold's scores, including the user's own
        sizes = rows.groupby(["model", "fold"], observed=True).size().rename("n")
        table = view.fold_scores(protocol).join(sizes, on=["model", "fold"])
        table = table.rename(columns={"fold": "group"})
    else:
        table = score_groups(view, _with_groups(view, protocol, rows, column), ["model", "group"])
    positions = {model: position for position, model in enumerate(view.scored(protocol)["model"])}
    table = table.assign(position=table["model"].astype("str").map(positions))
    table = table.sort_values(["group", "position"], ignore_index=True).drop(columns="position")
    table = table.astype({"model": "str", "group": "str"})
    names = ["protocol", "model", "column", "group", "n"]
    table = table.assign(protocol=protocol, column=column)
    return table[[*names, *table.columns.drop(names)]]


def step_protocols(view: RunView) -> list[str]:
    """List the featured protocols that score whole steps."""
    with_steps = [name for name in view.featured if STEP_PARTS in view.measurements(name)]
    return [name for name in with_steps if len(step_ratios(view, name))]


def step_ratios(view: RunView, protocol: str) -> pd.DataFrame:
    """Return the ``ratio`` of predicted to measured time for each model, step and GPU.

    It is a mean over seeds. The two times are included, unless the report is aggregate.
    """
    data = view.measurements(protocol)
    rows = view.predictions(protocol).merge(data.loc[is_step(data), list(KEY)], on=list(KEY))
    rows = rows.astype(dict.fromkeys(["model", *KEY], "str"))
    values = (
        ["ratio"] if view.aggregate_only else [view.target.measured, view.target.predicted, "ratio"]
    )
    table = rows.groupby(["gpu", "kernel", "config", "model"], as_index=False)[values].mean()
    table["step"] = table["kernel"].map(view.label) + ", " + table["config"].map(view.label)
    table = table.assign(protocol=protocol)[["protocol", "gpu", "step", "model", *values]]
    return table.round(_RATIO_DECIMALS) if view.aggregate_only else table
