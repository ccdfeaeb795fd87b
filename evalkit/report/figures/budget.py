"""The score against the number of timed runs on the new GPU, for each way of picking them."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit.plugins import short_name
from evalkit.report import captions
from evalkit.report.plotting import axes, curves, layout
from evalkit.report.render import FigureSpec
from evalkit.report.styles import PlotOptions
from evalkit.report.theme import PaperFigure
from evalkit.report.view import RunView
from evalkit.results.scores import Score
from evalkit.spec.schema import PROTOCOL_KEYS

ORDER = 14
NEEDS = "protocols that differ only in `budget` or `pick`"

_PANEL_INCHES = 3.5
_NARROWEST_PANEL_INCHES = 2.2


def figure_specs(view: RunView) -> Iterator[FigureSpec]:
    for settings in _series(view):
        protocols = list(settings["protocol"].unique())
        table = view.scores_under(protocols).merge(settings, on="protocol")
        models = view.top_models_across(protocols[::-1], curves.MOST_CURVES, set(table["model"]))
        table = table[table["model"].isin(models)].reset_index(drop=True)
        yield FigureSpec(
            title="Error against timed runs",
            caption=f"{captions.score_name(view.score)}. {captions.markers_and_bars(view.score)} "
            "The same rows are scored throughout, and none of them was timed.",
            table=table,
            draw=partial(_draw, score=view.score, models=models),
            protocols=protocols,
            models=models,
            compares_models=True,
            suffix=protocols[0],
            finding=_finding(view, settings),
        )


def _series(view: RunView) -> Iterator[pd.DataFrame]:
    """Yield a table for each set of protocols that differ only in ``budget`` and ``pick``.

    With no runs there is nothing to pick, so a budget of 0 is listed under every ``pick``.
    """
    groups: dict[str, list[tuple[str, int, str]]] = {}
    for name in view.with_scores:
        protocol = view.protocols[name]
        if protocol.get("budget") is not None:
            rest = protocol | {"budget": None, "pick": None}
            key = repr([rest.get(key) for key in (*PROTOCOL_KEYS, "data_id")])
            groups.setdefault(key, []).append((name, protocol["budget"], protocol["pick"]))
    for members in groups.values():
        settings = pd.DataFrame(members, columns=["protocol", "budget", "pick"])
        timed = settings[settings["budget"] > 0]
        untimed = settings.loc[settings["budget"] == 0, ["protocol", "budget"]]
        starts = untimed.merge(timed[["pick"]].drop_duplicates(), how="cross")
        settings = pd.concat([starts, timed]).drop_duplicates(["budget", "pick"])
        if len(settings) > 1:
            yield settings.sort_values("budget", kind="stable", ignore_index=True)


def _finding(view: RunView, settings: pd.DataFrame) -> str:
    """Give the leading model's score under each budget and way of picking."""
    score = view.ranking
    leaders = view.top_models(settings["protocol"].iloc[-1], 1)
    sentences = []
    for pick, own in settings.groupby("pick", sort=False) if leaders else ():
        points = []
        for protocol, budget in zip(own["protocol"], own["budget"], strict=True):
            values = view.scored(protocol).set_index("model")[score.name]
            if leaders[0] in values.index:
                points.append(f"{score.text(values[leaders[0]])} with {budget}")
        if points:
            sentences.append(
                f"By the number of {short_name(str(pick))} runs, the {score.label} of "
                f"{view.label(leaders[0])} is {', '.join(points)}."
            )
    return " ".join(sentences)


def _draw(
    options: PlotOptions, table: pd.DataFrame, *, score: Score, models: list[str]
) -> PaperFigure:
    budgets = sorted(table["budget"].unique())
    table = axes.with_score_columns(table, score)
    table = table.assign(curve=table["model"], position=table["budget"].map(budgets.index))
    by_pick = dict(list(table.groupby("pick", sort=False)))
    width = options.width_for(_PANEL_INCHES * len(by_pick))
    figure, panels = layout.grid(width, len(by_pick), narrowest=_NARROWEST_PANEL_INCHES, height=2.1)
    styles = {name: options.styles[name] for name in models}
    for ax, (pick, own) in zip(panels, by_pick.items(), strict=True):
        layout.set_title(ax, f"Pick: {options.label(short_name(str(pick)))}")
        axes.score_axis(ax, "y", score, table["score"], table["low"], table["high"])
        curves.draw_settings(ax, own, list(map(str, budgets)), styles)
        ax.set(xlabel="Timed runs on the new GPU", ylabel=score.title)
    protocols = list(table["protocol"].unique())
    layout.add_legend(figure, layout.model_handles(options, models, protocols))
    return figure
