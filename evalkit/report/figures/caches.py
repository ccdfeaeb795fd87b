"""Each kernel's score with and without caches in the model (Pöppl and Herz, 2015)."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from evalkit._support.formatting import count
from evalkit.report import captions, groups
from evalkit.report.plotting import axes, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.text import join_sentences
from evalkit.report.theme import PaperFigure, text_colour
from evalkit.report.view import RunView
from evalkit.results.scores import Score

ORDER = 130
NEEDS = "scores of both cache-aware and cache-unaware"

_KINDS = ("cache-aware", "cache-unaware")
_MOST_PROTOCOLS = 3
_MOST_ROWS = 24  # with more kernels, the figure is a scatter plot


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    score = view.row_score
    pairs = {protocol: _pair(view, protocol) for protocol in view.featured}
    with_both = [name for name, pair in pairs.items() if pair]
    for protocol in view.first_protocols(_MOST_PROTOCOLS, with_both):
        aware, unaware = pairs[protocol]
        table = _by_kernel(view, protocol, aware, unaware)
        if table.empty:
            continue
        draw = _draw_rows if len(table) <= _MOST_ROWS else _draw_scatter
        yield FigureSpec(
            title="With and without caches",
            caption=join_sentences(
                f"{captions.score_name(score)} on each kernel, with caches in the model "
                f"({view.label(aware)}) and without ({view.label(unaware)}).",
                captions.substitute_score(view, score),
            ),
            table=table,
            draw=partial(draw, score=score, protocol=protocol, aware=aware, unaware=unaware),
            protocols=[protocol],
            models=[aware, unaware],
            suffix=protocol,
            finding=_finding(view, protocol, _with_short_names(table, score)),
            uses_seaborn=False,
        )


def _pair(view: RunView, protocol: str) -> list[str]:
    """Return the best cache-aware and cache-unaware models, or nothing unless there are both."""
    best: dict[str, str] = {}
    for model in view.scored(protocol)["model"]:
        best.setdefault(view.entries[protocol, model]["kind"], model)
    return [best[kind] for kind in _KINDS] if set(_KINDS) <= set(best) else []


def _by_kernel(view: RunView, protocol: str, aware: str, unaware: str) -> pd.DataFrame:
    with_caches, without = (
        groups.score_groups(view, view.predictions(protocol, model), ["kernel"]).drop(columns="n")
        for model in (aware, unaware)
    )
    table = with_caches.merge(without, on="kernel", suffixes=("_with", "_without"))
    return table.dropna().astype({"kernel": "str"})


def _with_short_names(table: pd.DataFrame, score: Score) -> pd.DataFrame:
    """Copy the two models' scores to the columns ``aware`` and ``unaware``."""
    return table.assign(aware=table[f"{score.name}_with"], unaware=table[f"{score.name}_without"])


def _finding(view: RunView, protocol: str, table: pd.DataFrame) -> str:
    score = view.row_score
    gain = groups.badness(score, table["unaware"]) - groups.badness(score, table["aware"])
    gain = gain.where(gain.abs() > 1e-9 * table["aware"].abs(), 0)
    return (
        f"Under {view.label(protocol)}, modelling caches improves the {score.label} on "
        f"{(gain > 0).sum()} of {count(len(table), 'kernel')}, "
        f"and worsens it on {(gain < 0).sum()}."
    )


def _draw_rows(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    score: Score,
    protocol: str,
    aware: str,
    unaware: str,
) -> PaperFigure:
    table = _with_short_names(table, score).sort_values("unaware", ascending=False, kind="stable")
    figure, (ax,) = layout.stacked(options.width, [len(table)])
    axes.score_axis(ax, "x", score, table[["aware", "unaware"]])
    layout.name_rows(ax, list(map(options.label, table["kernel"])), options.label(protocol))
    for y, row in enumerate(table.itertuples()):
        axes.interval(ax, y, row.aware, row.unaware, "#aaaaaa")
    hollow: dict[str, Any] = {"markerfacecolor": "white", "markersize": 6.5, "markeredgewidth": 1}
    styles = {
        unaware: options.styles[unaware].point() | hollow,
        aware: options.styles[aware].point(),
    }
    axes.points(ax, table["unaware"], range(len(table)), **styles[unaware])
    axes.points(ax, table["aware"], range(len(table)), **styles[aware])
    texts = {"without": table["unaware"].map(score.text), "with": table["aware"].map(score.text)}
    layout.add_columns([ax], [pd.DataFrame(texts)])
    ax.set_xlabel(score.title)
    handles = {
        options.model_label(name, protocol): layout.handle(**style)
        for name, style in styles.items()
    }
    layout.add_legend(figure, handles)
    return figure


def _draw_scatter(
    options: PlotOptions,
    table: pd.DataFrame,
    *,
    score: Score,
    protocol: str,
    aware: str,
    unaware: str,
) -> PaperFigure:
    table = _with_short_names(table, score)
    figure, ax = layout.single(options.width_for(), height=2.9)
    axes.score_axis(ax, "x", score, table[["aware", "unaware"]])
    axes.score_axis(ax, "y", score, table[["aware", "unaware"]])
    (same,) = ax.plot(ax.get_xlim(), ax.get_xlim(), color=text_colour(), linewidth=0.5)
    style = options.styles[aware].point() | {"markersize": 3, "alpha": 0.6, "markeredgewidth": 0}
    axes.points(ax, table["unaware"], table["aware"], **style)
    ax.set(xlabel=f"{score.title} without caches", ylabel=f"{score.title} with caches")
    layout.set_title(ax, options.label(protocol))
    layout.add_legend(figure, {"one kernel": layout.handle(**style), "no change": same})
    return figure
