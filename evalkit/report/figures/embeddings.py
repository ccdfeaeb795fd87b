"""The vectors that a model learned for kernels and GPUs (Salaria et al., 2019)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from evalkit._support.formatting import share
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences, shorten
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView

ORDER = 110
NEEDS = "a model with a table of `embeddings`, such as neural-cf"

_KINDS = {"kernel": "Kernels", "gpu": "GPUs"}
_ARCHITECTURE_MARKERS = "s^Dvp<>d*"
_MOST_FIGURES = 4


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    found = view.model_tables("embeddings", "kind", "name", "dim_1")
    for protocol, model, learned in found[:_MOST_FIGURES]:
        vectors, fold = view.first_fit(learned)
        parts = [
            _projected(own)
            for kind, own in vectors.groupby("kind", sort=False)
            if kind in _KINDS and len(own) > 1
        ]
        if not parts:
            continue
        table = pd.concat(parts, ignore_index=True)
        data = view.measurements(protocol)
        if "architecture" in data:
            architectures = data.drop_duplicates("gpu").set_index("gpu")["architecture"]
            table["architecture"] = table["name"].map(architectures).where(table["kind"] == "gpu")
        yield FigureSpec(
            title=f"Embeddings of {view.label(model)}",
            caption=join_sentences(
                f'The vectors that {view.label(model)} learned in the fold "{fold}", on their '
                "first two principal components.",
                "Points that lie close are alike to the model. Directions mean nothing.",
                axes.LABELS_NOTE,
            ),
            table=table,
            draw=partial(_draw, model=model),
            protocols=[protocol],
            models=[model],
            suffix=f"{model}-{protocol}",
        )


def _projected(vectors: pd.DataFrame) -> pd.DataFrame:
    """Project the vectors onto their first two principal components, as ``x`` and ``y``."""
    values = vectors.filter(regex=r"^dim_\d+$").dropna(axis=1).to_numpy(float)
    zeros = np.zeros(len(values))  # so that a single dimension has a second component
    centred = np.column_stack([values - values.mean(axis=0), zeros])
    _, lengths, directions = np.linalg.svd(centred, full_matrices=False)
    variance_shares = lengths**2 / (np.sum(lengths**2) or 1)
    table = vectors[["kind", "name"]].astype("str")
    for axis, direction in zip("xy", directions, strict=False):
        # The sign of a component varies between machines, so its largest entry is made positive.
        sign = np.sign(direction[np.abs(direction).argmax()])
        table[axis] = centred @ (sign * direction)
    return table.assign(x_variance_share=variance_shares[0], y_variance_share=variance_shares[1])


def _draw(options: PlotOptions, table: pd.DataFrame, *, model: str) -> PaperFigure:
    kinds = list(table.groupby("kind", sort=False))
    width = options.width_for(3.5 * len(kinds))
    figure, panels = layout.grid(width, len(kinds), narrowest=3, height=2.8, shared=False)
    architectures = table.get("architecture", pd.Series(index=table.index, dtype="str"))
    markers = dict(
        zip(sorted(architectures.dropna().unique()), _ARCHITECTURE_MARKERS, strict=False)
    )
    style: dict[str, Any] = options.styles[model].outlined() | {"markersize": 5.5}
    for ax, (kind, points) in zip(panels, kinds, strict=True):
        for marker, alike in points.groupby(architectures.map(markers).fillna("o")):
            style["marker"] = marker
            ax.plot(alike["x"], alike["y"], **style)
        _set_up_axes(ax, points)
        layout.set_title(ax, f"{_KINDS[kind]}: {shorten(options.label(model), 30)}")
        distances = np.hypot(points["x"], points["y"]).to_numpy()
        outermost = points.iloc[np.argsort(-distances, kind="stable")]
        axes.label_points(
            ax, outermost["x"], outermost["y"], list(map(options.label, outermost["name"]))
        )
    handles = {
        name: layout.handle(**style | {"marker": marker}) for name, marker in markers.items()
    }
    layout.add_legend(figure, handles)
    return figure


def _set_up_axes(ax: Axes, points: pd.DataFrame) -> None:
    # A component with no spread must not be stretched to look as if it had one.
    least_margin = np.ptp(points["x"]) / 8 or 1
    for number, axis in enumerate("xy", 1):
        margin = max(0.16 * np.ptp(points[axis]), least_margin)
        variance = share(points[f"{axis}_variance_share"].iloc[0])
        ax.set(**{f"{axis}lim": (points[axis].min() - margin, points[axis].max() + margin)})
        ax.set(**{f"{axis}label": f"Component {number} ({variance} of variance)"})
    ax.locator_params(nbins=5)
