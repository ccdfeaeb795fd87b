"""The measured rows under each GPU's roofline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from evalkit._support.formatting import count
from evalkit._support.frames import column
from evalkit.report.plotting import axes, density, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView

ORDER = 91
NEEDS = "times, with `flops` and `bytes` or their counters, on a GPU whose peaks are known"
ON_REQUEST = True

_MOST_GPUS = 9
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))  # one for each precision
_COLOUR = "#3f6f8f"
_MARK = ["flops_per_byte", "flops_per_s"]
_ROOF = ["peak_flops", "bandwidth_bytes_s"]


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    if not view.target.is_time:
        return
    for protocol in view.one_per_source():
        data = view.measurements(protocol)
        placeable = _rates(data)
        if placeable.empty:
            continue
        gpus = placeable["gpu"].value_counts(sort=False).nlargest(_MOST_GPUS).index
        rows = placeable[placeable["gpu"].isin(gpus)]
        precisions = rows["precision"].value_counts().index[: len(_DASHES)]
        by_roof = rows[rows["precision"].isin(precisions)].groupby(["gpu", "precision"])
        marks = rows[["gpu", *_MARK]]
        if view.aggregate_only or density.is_crowded(marks["gpu"]):
            marks = density.binned(marks, "gpu", *_MARK, spread_of="flops_per_s")
        yield FigureSpec(
            title="Roofline chart",
            caption=_caption(len(data) - len(placeable), placeable["gpu"].nunique()),
            table=pd.concat([by_roof[_ROOF].median().reset_index(), marks], ignore_index=True),
            draw=_draw,
            protocols=view.with_same_data(protocol),
            models=[],
            suffix=protocol,
            uses_seaborn=False,
        )


def _rates(data: pd.DataFrame) -> pd.DataFrame:
    """Return each row's arithmetic intensity, rate and peaks. Rows that lack one are dropped."""
    flops = column(data, "flops").fillna(column(data, "counted_flops"))
    moved = column(data, "bytes").fillna(column(data, "counted_bytes"))
    numbers = pd.DataFrame({name: column(data, name) for name in _ROOF})
    numbers["flops_per_byte"] = flops / moved
    numbers["flops_per_s"] = flops / data["time_s"]
    rows = numbers.assign(gpu=data["gpu"], precision=data.get("precision", "fp32"))
    return rows[((numbers > 0) & np.isfinite(numbers)).all(axis=1)].fillna({"precision": "fp32"})


def _caption(rows_left_out: int, gpus: int) -> str:
    missing = f"Left out, lacking operations, bytes or a peak: {count(rows_left_out, 'row')}."
    some = f"Of {gpus} GPUs, the {_MOST_GPUS} with the most rows are shown."
    return join_sentences(
        "The measured rate of each row against its arithmetic intensity. No model is involved.",
        "The lines are the GPU's memory bandwidth, and its peak for each precision.",
        missing if rows_left_out else "",
        some if gpus > _MOST_GPUS else "",
    )


def _draw(options: PlotOptions, table: pd.DataFrame) -> PaperFigure:
    is_roof = table["peak_flops"].notna()
    roofs = table[is_roof]
    marks = table[~is_roof]
    gpus = sorted(marks["gpu"].unique())
    dashes = dict(zip(sorted(roofs["precision"].unique()), _DASHES, strict=False))
    ridges = roofs["peak_flops"] / roofs["bandwidth_bytes_s"]
    intensities = [*density.values_of(marks, "flops_per_byte"), *ridges * 3]
    rates = [*density.values_of(marks, "flops_per_s"), *roofs["peak_flops"]]
    x_limits = axes.log_limits(intensities, floor=ridges.min() / 1e6)
    y_limits = axes.log_limits(rates, floor=roofs["peak_flops"].min() / 1e9)

    height = 1.45 if len(gpus) > 2 else 2
    figure, panels = layout.grid(
        options.width_for(2.4 * len(gpus)), len(gpus), narrowest=1.5, height=height
    )
    point = {"color": _COLOUR, "marker": "o", "linestyle": "none"}
    line: dict[str, Any] = {"color": text_colour(), "linewidth": 0.7}
    levels = density.shade_levels(marks)
    for ax, gpu in zip(panels, gpus, strict=True):
        axes.log_axis(ax, "x", x_limits)
        axes.log_axis(ax, "y", y_limits, spacing=1.4)
        layout.set_title(ax, options.label(gpu))
        density.draw(ax, marks[marks["gpu"] == gpu], "flops_per_byte", "flops_per_s", point, levels)
        for roof in roofs[roofs["gpu"] == gpu].itertuples():
            x = np.array([x_limits[0], roof.peak_flops / roof.bandwidth_bytes_s, x_limits[1]])
            y = np.minimum(x * roof.bandwidth_bytes_s, roof.peak_flops)
            ax.plot(x, y, **line, linestyle=dashes[roof.precision], marker="")
    xlabel = "Arithmetic intensity (operations / byte)"
    layout.label_axes(figure, xlabel, "Measured rate (operations / s)")
    handles = {name: layout.handle(**line, linestyle=style) for name, style in dashes.items()}
    layout.add_legend(figure, handles | density.legend_handles(marks, _COLOUR))
    return figure
