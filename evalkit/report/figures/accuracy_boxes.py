"""Box plots of predicted over measured time, by kernel, model and GPU (Amaris et al., 2016)."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences, shorten_uniquely
from evalkit.report.theme import (
    GREY,
    LETTER_EMS,
    POINTS_PER_INCH,
    PaperFigure,
    em,
    letters_in,
    new_figure,
    text_colour,
)
from evalkit.report.view import RunView

ORDER = 100
NEEDS = "scored rows on two or more GPUs"
ON_REQUEST = True

_QUANTILES = {"p05": 0.05, "p25": 0.25, "median": 0.5, "p75": 0.75, "p95": 0.95}
_KEYS = ["kernel", "model", "gpu"]
_MOST_KERNELS = 10  # with more, only three are shown
_MOST_MODELS = 4
_FEWEST_SLOTS = 9  # the least width of a model, in boxes, so that its name fits
_SLOT_EMS = 1.25  # the width of a box and the gap beside it
_MARGIN_INCHES = 0.8
_PANEL_INCHES = 0.82
_BOX_WIDTH = 0.66  # of a slot
_CAPTION = (
    "Predicted over measured values, which Amaris et al. call accuracy: 1 is perfect. "
    "A box spans the quartiles, with a line at the median, and whiskers reach the 5th and 95th "
    "percentiles."
)


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    slots = int((view.plot_options.width - _MARGIN_INCHES) / (_SLOT_EMS * em()))
    for protocol in _protocols(view):
        rows = view.predictions(protocol)
        every_gpu = rows["gpu"].nunique()
        if every_gpu < 2:
            continue
        gpus = rows["gpu"].value_counts().index[: min(every_gpu, slots - 1)]
        room = slots // max(len(gpus) + 1, _FEWEST_SLOTS)
        models = view.top_models(protocol, int(np.clip(room, 1, _MOST_MODELS)))
        kernels, note = _kernels(view, protocol)
        is_shown = (
            rows["model"].isin(models) & rows["kernel"].isin(kernels) & rows["gpu"].isin(gpus)
        )
        table = _quantiles(rows[is_shown])
        kernels = [name for name in kernels if name in set(table["kernel"])]
        some = f"Of {every_gpu} GPUs, the {len(gpus)} with the most rows are shown."
        yield FigureSpec(
            title="Accuracy by kernel, model and GPU",
            caption=join_sentences(_CAPTION, note, some if len(gpus) < every_gpu else ""),
            table=table,
            draw=partial(_draw, protocol=protocol, kernels=kernels, models=models),
            protocols=[protocol],
            models=models,
            compares_models=True,
            suffix=protocol,
        )


def _protocols(view: RunView) -> list[str]:
    """Return the user's protocols, or else the leave-one-gpu-out one with the most models."""
    if view.options.protocols:
        return view.featured
    by_gpu = [
        name for name in view.featured if view.protocols[name]["split"] == "leave-one-gpu-out"
    ]
    return sorted(by_gpu or view.featured[:1], key=lambda name: -len(view.scored(name)))[:1]


def _kernels(view: RunView, protocol: str) -> tuple[list[str], str]:
    """Choose the kernels to show. Also return a note for the caption if some are left out."""
    rows = view.predictions(protocol, view.leader(protocol))
    kernels = list(rows.groupby("kernel")["error"].mean().sort_values(kind="stable").index)
    if len(kernels) <= _MOST_KERNELS:
        return sorted(kernels), ""
    note = f"Of {len(kernels):,} kernels, the leading model's best, middle and worst are shown."
    return [kernels[0], kernels[len(kernels) // 2], kernels[-1]], note


def _quantiles(rows: pd.DataFrame) -> pd.DataFrame:
    ratios = rows["ratio"].clip(upper=1e300).groupby([rows[key] for key in _KEYS])
    table = ratios.size().to_frame("n")
    for name, quantile in _QUANTILES.items():
        table[name] = ratios.quantile(quantile)
    return table.reset_index().astype(dict.fromkeys(_KEYS, "str"))


def _draw(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    protocol: str,
    kernels: list[str],
    models: list[str],
) -> PaperFigure:
    """Draw one panel for each kernel. A separate panel for each model would be much slower."""
    gpus = sorted(table["gpu"].unique())
    names = shorten_uniquely(map(options.label, gpus), 22)
    stride = len(gpus) + 1
    width = options.width_for(_MARGIN_INCHES + 0.3 * stride * len(models))
    names_ems = LETTER_EMS * max(map(len, names))
    figure = new_figure(width, _PANEL_INCHES * len(kernels) + em() * (names_ems + 5))
    panels = figure.subplots(len(kernels), squeeze=False)[:, 0]
    titles = shorten_uniquely(map(options.label, kernels), letters_in(width - _MARGIN_INCHES))
    for ax, kernel, title in zip(panels, kernels, titles, strict=True):
        boxes = table[table["kernel"] == kernel]
        _set_up_axes(ax, boxes, stride, len(models))
        ax.set_title(title, pad=2)
        for place, model in enumerate(models):
            own = boxes[boxes["model"] == model]
            if own.empty:
                centre = (stride * (place + 0.5) - 1, np.sqrt(ax.get_ylim()[1]))
                ax.text(*centre, "no prediction", ha="center", va="center", color=GREY)
            else:
                x = stride * place + own["gpu"].map(gpus.index).to_numpy()
                _boxes(ax, x, own, options.styles[model].colour)
    slots = [stride * place + gpu for place in range(len(models)) for gpu in range(len(gpus))]
    panels[-1].set_xticks(slots, names * len(models), rotation=90)
    heads = [options.model_label(model, protocol) for model in models]
    _name_models(panels[0], heads, (width - _MARGIN_INCHES) / len(models))
    space = " " if len(kernels) > 1 else "\n"
    ylabel = f"Predicted /{space}measured {options.target.label}"
    layout.label_axes(figure, "", ylabel)
    return figure


def _set_up_axes(ax: Axes, boxes: pd.DataFrame, stride: int, models: int) -> None:
    """Fit the y axis to the boxes, cutting off very long whiskers, and divide the models."""
    low = max(boxes["p05"].min(), boxes["p25"].min() / 3)
    high = min(boxes["p95"].max(), boxes["p75"].max() * 3)
    limits = axes.log_limits([0.8, 1.25, *np.clip([low, high], 0.01, 100)])
    axes.log_axis(ax, "y", limits)
    ax.set(xlim=(-1, stride * models - 1), xticks=[], yticks=_ticks(*limits))
    ax.axhline(1, color=text_colour(), linewidth=0.5)
    ax.vlines(stride * np.arange(1, models + 1) - 1, *limits, color=GREY, linewidth=0.5)


def _name_models(ax: Axes, names: list[str], inches_each: float) -> None:
    above = (0, 1.9 * POINTS_PER_INCH * em())
    for place, name in enumerate(shorten_uniquely(names, letters_in(inches_each) - 2)):
        centre = ((place + 0.5) / len(names), 1)
        ax.annotate(
            name, centre, above, "axes fraction", "offset points", ha="center", size="large"
        )


def _ticks(low: float, high: float) -> list[float]:
    """Return 1, and on each side the furthest round ratio that is not too close to 1."""
    least = (high / low) ** 0.24
    below = [ratio for ratio in (0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.8) if low <= ratio <= 1 / least]
    above = [ratio for ratio in (100, 30, 10, 5, 3, 2, 1.5, 1.25) if least <= ratio <= high]
    return [*below[:1], 1, *above[:1]]


def _boxes(ax: Axes, x: np.ndarray, boxes: pd.DataFrame, colour: str) -> None:
    """Draw a box at each ``x`` from a row of five quantiles.

    The minimum, quartiles and maximum of five values are the values themselves. So seaborn, given
    just those, draws the same box as it would from all of the rows.
    """
    quantiles = boxes[list(_QUANTILES)].to_numpy()
    axes.arrowheads(ax, np.repeat(x, 2), quantiles[:, [0, -1]], color=colour)
    spacing = np.diff(np.sort(x)).min() if len(x) > 1 else 1  # seaborn's unit of width
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "vert: bool")  # seaborn passes it to matplotlib
        sns.boxplot(
            x=np.repeat(x, len(_QUANTILES)),
            y=quantiles.clip(*ax.get_ylim()).ravel(),
            orient="x",
            native_scale=True,
            whis=(0, 100),
            width=_BOX_WIDTH / spacing,
            color=tuple(1 - 0.4 * (1 - np.array(to_rgb(colour)))),
            saturation=1,
            linecolor=colour,
            linewidth=0.6,
            medianprops={"linewidth": 1.1},
            showcaps=False,
            showfliers=False,
            ax=ax,
        )
